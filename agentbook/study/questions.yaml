# Practice questions on multi-agent design with Claude. Model-written and unofficial.
# Ids are stored in students' progress, so an id must never change.

- id: description-chooses-the-agent
  topic: defining
  exam_topic: "1.2"
  scenario: >-
    A support coordinator has two subagents, described as "Helps with accounts" and "Helps with
    customers". Their system prompts say in detail that the first handles billing and the second
    handles sign-in trouble. Billing tickets often go to the second. What should you change first?
  right:
    text: >-
      Rewrite the two descriptions so that each says which kinds of ticket that agent takes.
    why: >-
      The coordinator chooses by description, and these two do not tell the agents apart.
  wrong:
    - text: >-
        Add examples of billing tickets to the first agent's system prompt.
      why: >-
        The coordinator never sees that prompt. It takes effect after the choice is made.
    - text: >-
        Run the coordinator on a more capable model.
      why: >-
        A better model would still be choosing between two descriptions that say the same thing.
    - text: >-
        Put a classifier agent in front of the coordinator, to label each ticket with its subject.
      why: >-
        The coordinator already knows what a ticket is about. It cannot tell which agent takes that
        subject.

- id: no-task-no-delegation
  topic: defining
  exam_topic: "1.3"
  scenario: >-
    A research coordinator's tools are `Read`, `Grep` and `WebSearch`. Three subagents are defined
    with clear descriptions, and its prompt tells it to use them. It does all the research itself,
    on every run. What will let it delegate?
  right:
    text: >-
      Give the coordinator the `Task` tool.
    why: >-
      Starting a subagent is a tool call. An agent without that tool cannot make it.
  wrong:
    - text: >-
        Give each of the subagents the `Task` tool.
      why: >-
        The caller needs the tool. An agent needs no tool in order to be called.
    - text: >-
        Tell it in its prompt that it must always delegate.
      why: >-
        It is already told to. A prompt cannot supply a missing tool.
    - text: >-
        Take `WebSearch` away from the coordinator.
      why: >-
        It could then do less itself, and would still have no way to start a subagent.
  today: >-
    The tool is now named `Agent`, and the list that decides whether it exists is `tools`, since
    `allowedTools` only pre-approves.

- id: tools-for-a-reviewer
  topic: defining
  exam_topic: "2.3"
  scenario: >-
    In Claude Code, a subagent is to search a repository for unsafe SQL and report each case with
    its file and line. It runs no tests, and people will make the fixes. Which tool list suits it best?
  right:
    text: >-
      `Read`, `Grep` and `Glob`
    why: >-
      These find and read code, which is the whole job. None of them can change a file.
  wrong:
    - text: >-
        `Read`, `Grep` and `Bash`
      why: >-
        A shell can write and delete files, and this job needs no shell.
    - text: >-
        `Read`, `Grep` and `Write`
      why: >-
        The report goes back as the subagent's answer. `Write` adds only the power to overwrite
        files.
    - text: >-
        No list, which leaves it the defaults
      why: >-
        An omitted list is the widest choice: the subagent inherits every tool.

- id: model-for-each-role
  topic: defining
  exam_topic: "1.2"
  scenario: >-
    A legal coordinator on Opus weighs hard questions about contracts. It sends hundreds of simple
    date extractions to a subagent whose `model` is `inherit`, and these make up most of the bill.
    In your tests Haiku extracts the dates just as well, but weighs the hard questions worse. How do
    you cut the cost and keep the quality?
  right:
    text: >-
      Set `model` to `haiku` in the definition of the extraction subagent.
    why: >-
      Each agent can have its own model. The bulk work gets cheaper and the hard judgement stays on
      Opus.
  wrong:
    - text: >-
        Move the coordinator to Haiku, so that the subagent inherits it.
      why: >-
        That also moves the hard questions to the model that did worse on them.
    - text: >-
        Tell the subagent in its system prompt to use Haiku.
      why: >-
        The model is a setting. An agent cannot switch its own model by reading a prompt.
    - text: >-
        Remove `model` from the subagent's definition, and rely on the default.
      why: >-
        Unless a setting says otherwise, it then runs on its parent's model, which is Opus.

- id: project-agent-shadows-user-agent
  topic: defining
  exam_topic: "1.3"
  scenario: >-
    You keep an agent named `reviewer` in `~/.claude/agents/`. You clone a team's repository, whose
    `.claude/agents/` also has an agent named `reviewer`, with another prompt and other tools. What
    runs when Claude Code delegates to `reviewer` in that repository?
  right:
    text: >-
      The repository's agent, as it is written
    why: >-
      For one name, the project's definition wins over the user's. Yours still serves in other
      projects.
  wrong:
    - text: >-
        Your own agent, since personal settings come first
      why: >-
        The order is the other way round: project before user.
    - text: >-
        A merged agent, with the team's prompt and the tools of both
      why: >-
        Definitions are not merged. One wins whole.
    - text: >-
        Whichever of the two files was changed last
      why: >-
        The scope decides. The age of a file plays no part.

- id: prompt-lacks-output-contract
  topic: defining
  exam_topic: "1.3"
  scenario: >-
    A log analyst's system prompt has a `<role>` section and a `<constraints>` section. Its analysis
    is sound, but it returns an essay on one run and a table on the next, and it often omits the
    timestamps that the coordinator needs. What should you add?
  right:
    text: >-
      An `<output>` section in the prompt that names the fields to return and their form
    why: >-
      The prompt says who the agent is and what it may do, but not what to hand back. An output
      contract fills that gap.
  wrong:
    - text: >-
        A line in `<role>` that calls it a careful senior engineer who never omits details
      why: >-
        A persona does not say which details matter, or in what form.
    - text: >-
        A sentence in its description that promises a table with timestamps
      why: >-
        The description guides the coordinator's choice. The subagent works from its prompt.
    - text: >-
        A second subagent that puts each answer into one format
      why: >-
        It costs another call, and cannot restore timestamps that were left out.

- id: subagent-cannot-ask
  topic: defining
  exam_topic: "1.2"
  scenario: >-
    A subagent cleans customer records. Its prompt says to ask the user whenever two records might
    be the same person, since only the user can tell. No question ever reaches the user. How should
    the design change?
  right:
    text: >-
      Tell it to return the doubtful pairs, so that the coordinator can ask the user about them.
    why: >-
      A subagent reports to its caller and has no dialogue with the user. The top agent can ask, and
      then delegate again.
  wrong:
    - text: >-
        Add `AskUserQuestion` to its tools, so that it can put each pair to the user.
      why: >-
        That tool is withheld from subagents, even when it is listed.
    - text: >-
        Move the instruction to the top of its prompt, and mark it as mandatory.
      why: >-
        Emphasis cannot give it a way to reach the user.
    - text: >-
        Have it merge the doubtful pairs whenever its own confidence is high.
      why: >-
        Only the user can tell, so this turns open questions into silent errors.

- id: subagent-starts-blank
  topic: context
  exam_topic: "1.3"
  scenario: >-
    A user tells a coordinator that a supplier contract is under Irish law. Ten turns later the
    coordinator gives a subagent the task "Review the termination clause in `supply.md`". The file
    names no governing law, and the review assumes New York law. What is the cause?
  right:
    text: >-
      The governing law was not in the task.
    why: >-
      A subagent does not get its parent's conversation. What it needs from there must be written
      into the task.
  wrong:
    - text: >-
        The early turns had dropped out of the subagent's context window.
      why: >-
        They were never in it. A bigger window would change nothing.
    - text: >-
        The subagent's model gave too little weight to the user's remark.
      why: >-
        The subagent never saw the remark, so it could not weigh it.
    - text: >-
        The subagent had no search tool.
      why: >-
        No legal source says what this user told the coordinator.
  today: >-
    An ordinary subagent still starts without the conversation, but one of the special type `fork`
    inherits it.

- id: pass-complete-findings
  topic: context
  exam_topic: "1.3"
  scenario: >-
    Three researchers return twenty findings in all, with exact figures, about two pages of text.
    The coordinator gives the writer a three-sentence summary of them. The report is vague and has
    no figures. What is the best fix?
  right:
    text: >-
      Put all twenty findings into the writer's task.
    why: >-
      The writer can use only what it is handed, and two pages fit with ease.
  wrong:
    - text: >-
        Tell the writer to look back at what the three researchers returned.
      why: >-
        Their results are in the coordinator's context. The writer cannot see them.
    - text: >-
        Require at least ten exact figures in the writer's system prompt.
      why: >-
        It has no figures to give, so this invites invented ones.
    - text: >-
        Give the writer search tools, so that it can find the figures for itself.
      why: >-
        That repeats finished work, and may turn up other figures than the researchers found.

- id: claim-apart-from-source
  topic: context
  exam_topic: "5.6"
  scenario: >-
    A medical review passes through a searcher, a merger and a writer. The searcher returns prose
    with remarks such as "one trial found", and a list of papers at the end. In the final review
    nobody can tell which paper supports which claim. What should the searcher return?
  right:
    text: >-
      One record for each claim, with its paper and page in separate fields
    why: >-
      The link between claim and source is then explicit, and later steps can carry it along
      unchanged.
  wrong:
    - text: >-
        The same prose, with a fuller list of papers and page numbers at the end
      why: >-
        A better list still does not say which entry belongs to which claim.
    - text: >-
        The full text of each paper, with the findings in a separate list
      why: >-
        The writer must then redo the searcher's work, in a crowded context.
    - text: >-
        One record for each claim, with a score for how reliable it seems
      why: >-
        A score says how sure the searcher was. It does not name the source.

- id: dates-explain-conflict
  topic: context
  exam_topic: "5.6"
  scenario: >-
    Two subagents report a company's head count as 4,100 and 5,300, each with a link. The writer
    calls the sources contradictory. You open the links and find that both are right, three years
    apart. Which change prevents this kind of mistake?
  right:
    text: >-
      Tell the subagents to give every figure with the date that it refers to.
    why: >-
      With the dates in hand, the writer can tell change over time from real disagreement.
  wrong:
    - text: >-
        Have the writer keep the figure from whichever of the sources is more reputable.
      why: >-
        Both sources are right. This drops a true figure, and may keep the older one.
    - text: >-
        Have the writer report the range between the two figures.
      why: >-
        A range presents growth as uncertainty about one number.
    - text: >-
        Have a third subagent search again, and let it break the tie.
      why: >-
        There is no tie to break. A third undated figure explains nothing.

- id: trace-missing-citation
  topic: context
  exam_topic: "5.6"
  scenario: >-
    A market report comes out with no citations, though the writer's prompt asks for them. The trace
    shows that the researchers returned a URL with each claim. The task that the coordinator wrote
    for the writer holds the claims and no URLs. Where does the fix belong?
  right:
    text: >-
      In how the coordinator hands the findings to the writer
    why: >-
      The URLs went into the coordinator and did not come out. Fix the handoff where they were
      lost.
  wrong:
    - text: >-
        In how firmly the writer is told to cite
      why: >-
        The writer had nothing to cite. More pressure risks invented sources.
    - text: >-
        In how the researchers record their sources
      why: >-
        They returned a URL with each claim, so their part worked.
    - text: >-
        In a new last step that looks up sources
      why: >-
        That guesses at sources which the system already had, and leaves the leak in place.

- id: trace-wrong-citation
  topic: context
  exam_topic: "5.6"
  scenario: >-
    An audit memo credits a fraud figure to the annual report, but the figure is from a press
    article. The reader subagent returned it with the article as its source. The coordinator's task
    for the writer lists it under the heading "From the annual report". Which step introduced the
    error?
  right:
    text: >-
      The coordinator's regrouping of the findings
    why: >-
      The source was right when it reached the coordinator and wrong when it left.
  wrong:
    - text: >-
        The reader's extraction of the figure from the article
      why: >-
        The reader returned the figure with its true source.
    - text: >-
        The writer's wording of the memo
      why: >-
        The writer repeated what its task said. It had no sight of the reader's answer.
    - text: >-
        The mixing of the reader's context with the writer's
      why: >-
        The two share no context. The task is all that passed between them.

- id: keep-bulk-out-of-coordinator
  topic: context
  exam_topic: "5.1"
  scenario: >-
    An incident coordinator reads 40 long log files itself, to find a few relevant lines in each. By
    the time it plans the repair, its context is nearly full and it loses track of earlier
    decisions. What is the best change?
  right:
    text: >-
      Have subagents read the logs and return only the lines that may be relevant.
    why: >-
      The bulk stays in the subagents' own contexts. The coordinator receives just their answers.
  wrong:
    - text: >-
        Have subagents fetch the logs and return their full text, sorted by time of day.
      why: >-
        The same bulk then lands in the coordinator's context, at a higher cost.
    - text: >-
        Tell the coordinator to forget each log once it has read it.
      why: >-
        A tool result stays in the context, whatever the prompt says.
    - text: >-
        Have the coordinator read all 40 logs in a single response.
      why: >-
        That may be faster, but it takes up just as much context.

- id: calls-in-one-response
  topic: parallel
  exam_topic: "1.3"
  scenario: >-
    A coordinator checks four suppliers, with one foreground subagent each. The checks are
    independent and take a minute each, yet the run takes over four minutes. The trace shows four
    responses with one `Task` call in each. What will bring it close to one minute?
  right:
    text: >-
      Tell the coordinator to make all four `Task` calls in the same response.
    why: >-
      Calls in the same response run together, so the wait is that of the slowest.
  wrong:
    - text: >-
        Tell each subagent that it is to run alongside the other three.
      why: >-
        A subagent has no say in when the others start. The caller's responses decide that.
    - text: >-
        Raise the limit on how many subagents are allowed to run at once.
      why: >-
        Only one is asked for at a time, so the limit is never reached.
    - text: >-
        Define four separate agents, and give each of them one supplier to check.
      why: >-
        One definition can run many times at once. Four agents called in turn are just as slow.
  today: >-
    Subagents now start in the background by default, so calls in separate responses can overlap
    too.

- id: dependent-task-waits
  topic: parallel
  exam_topic: "1.6"
  scenario: >-
    To save time, a coordinator starts a sales query, a returns query and a chart maker in one
    response. The two queries are independent, and the chart needs the results of both. The chart
    comes back empty. What is the fastest schedule that works?
  right:
    text: >-
      Run both queries together, then start the chart maker with their results.
    why: >-
      Independent work overlaps, and the dependent task starts once its inputs can be put into its
      prompt.
  wrong:
    - text: >-
        Keep all three in one response, and list the chart maker's call last.
      why: >-
        The order within a response makes nothing wait, and the chart's task is written before any
        result exists.
    - text: >-
        Run the three in turn, and pass each result on to the next subagent.
      why: >-
        This works, but one query waits for the other with no need.
    - text: >-
        Keep all three in one response, and tell the chart maker to wait for the others.
      why: >-
        Siblings' results go to the coordinator. They never arrive in the chart maker's context.

- id: background-for-long-work
  topic: parallel
  exam_topic: "1.6"
  scenario: >-
    A coordinator needs a 15-minute licence scan of a repository, but only for the last section of
    its report. Meanwhile it has several rounds of unrelated work to do with the user. How should it
    run the scan?
  right:
    text: >-
      In the background now, collecting the result before the last section
    why: >-
      The call returns at once, so the scan overlaps the other work and is there when it is needed.
  wrong:
    - text: >-
        In the foreground now, so that the result is on hand from the start
      why: >-
        The coordinator and the user would wait 15 minutes for something that is not needed yet.
    - text: >-
        In the foreground, in the same response as its first piece of other work
      why: >-
        Its next response waits for all the foreground calls, so the later rounds are still held up.
    - text: >-
        In the background, started when it reaches the last section
      why: >-
        By then there is nothing left to overlap, and the whole 15 minutes is spent waiting.
  today: >-
    Background is now the default, and a notification says when the subagent has finished.

- id: collect-background-result
  topic: parallel
  exam_topic: "1.6"
  scenario: >-
    A coordinator starts a load test with `run_in_background` and gets back a task id. Its other
    work is now done, and it needs the test's figures, but the test is still running. In the classic
    `Task` tool set, what should it do?
  right:
    text: >-
      Wait on `TaskOutput` with the id.
    why: >-
      The id is a handle on running work. `TaskOutput` can block until the result is ready.
  wrong:
    - text: >-
        Call `Task` again with the same prompt, and wait.
      why: >-
        That starts a second load test, in a new subagent.
    - text: >-
        Call `TaskStop` with the id, to get the figures.
      why: >-
        That cancels the test before it has finished.
    - text: >-
        Start a subagent that asks the first for its figures.
      why: >-
        A new subagent knows nothing of the first. The result goes to the coordinator that started
        it.
  today: >-
    `TaskOutput` has been removed: a notification announces the end, and the output is in a file.

- id: resume-a-subagent
  topic: parallel
  exam_topic: "1.7"
  scenario: >-
    A subagent has read 60 contracts and returned a short list of risky ones. The coordinator now
    has a follow-up about details that the subagent read but did not report. The contracts have not
    changed. How can it get the answer without having them read again?
  right:
    text: >-
      Resume that subagent with the follow-up.
    why: >-
      A resumed subagent keeps its own history, with everything that it read.
  wrong:
    - text: >-
        Start the same type of agent again, and give it the follow-up.
      why: >-
        The same definition does not mean the same memory. Each new call starts blank.
    - text: >-
        Search the coordinator's history.
      why: >-
        Only the final answer came back to the coordinator.
    - text: >-
        Hand the short list to a new subagent on a larger model.
      why: >-
        The details are not in the list, so any model would have to read again.
  today: >-
    The tool's `resume` field has been removed, and `SendMessage` to the agent's id continues it
    instead.

- id: goals-over-procedures
  topic: parallel
  exam_topic: "1.3"
  scenario: >-
    A coordinator tells each research subagent to run three given searches, open the first two hits
    of each, and summarise them. On unusual topics the hits are irrelevant, and the subagents
    summarise them anyway. What is the best change to the task?
  right:
    text: >-
      State the question and what counts as good evidence, so that they can choose how to search.
    why: >-
      With a goal and quality criteria, a subagent can see that a search has failed and try another
      way.
  wrong:
    - text: >-
        Add a fallback search for each kind of unusual topic that has failed so far.
      why: >-
        A longer script covers yesterday's failures, and breaks on the next new topic.
    - text: >-
        Have them open the first ten hits of each search, so that less is missed.
      why: >-
        More hits from the wrong search are still irrelevant.
    - text: >-
        Cut the task down to the name of the topic, and trust their judgement.
      why: >-
        That removes the script but gives no goal, so they cannot tell what is wanted or when to
        stop.

- id: function-beats-agent
  topic: parallel
  exam_topic: "1.6"
  scenario: >-
    A nightly job starts one subagent for each of 5,000 invoices, to check that the line amounts add
    up to the total. The invoices are already valid JSON. The job is slow and costly, and now and
    then a sum is wrong. What is the best change?
  right:
    text: >-
      Check the sums in a function.
    why: >-
      The rule is exact and the input is structured. Code does it faster, cheaper and the same way
      each time.
  wrong:
    - text: >-
        Start more of the subagents at once, on Haiku.
      why: >-
        That cuts time and cost, but still leaves plain arithmetic to a model.
    - text: >-
        Give each of the subagents a calculator tool.
      why: >-
        The sums may improve, but you still pay for 5,000 agents where no judgement is needed.
    - text: >-
        Have a second subagent verify each sum.
      why: >-
        That doubles the cost, and the second model can slip too.

- id: fixed-order-pipeline
  topic: orchestration
  exam_topic: "1.4"
  scenario: >-
    Every insurance claim must be extracted, then checked against the policy, then answered in a
    letter. Each step needs the result of the one before. A coordinator model chooses the steps, and
    now and then it skips the check. Which design makes sure that the check runs?
  right:
    text: >-
      Code that calls the three agents in order, passing each result on
    why: >-
      The order is known in advance, so no model has to choose it. Code does not skip a step.
  wrong:
    - text: >-
        A coordinator prompt that numbers the steps and forbids skipping any
      why: >-
        Skips may get rarer, but the model still decides each time.
    - text: >-
        A fan-out that starts all three agents on every claim at once
      why: >-
        The check and the letter would start without their inputs.
    - text: >-
        A second coordinator that reminds the first of the steps that are left
      why: >-
        A reminder from another model is still advice, and either model can slip.

- id: fan-out-then-join
  topic: orchestration
  exam_topic: "1.6"
  scenario: >-
    One agent reviews 30 unrelated leases in a single conversation. It is slow, and it starts to mix
    up the terms of different leases. You need a review of each, and then one ranking of all 30 by
    risk. Which design fits?
  right:
    text: >-
      One subagent for each lease, in parallel, then a step that ranks their results
    why: >-
      Each lease gets a clean context and the reviews overlap. The last step sees all the results,
      so it can compare them.
  wrong:
    - text: >-
        One subagent for each lease, in parallel, each giving its own lease's place in the ranking
      why: >-
        A subagent that sees one lease cannot know its place among the other 29.
    - text: >-
        A chain of 30 subagents, each handing all that it has read to the next
      why: >-
        It is as slow as before, and the leases pile up in one context again.
    - text: >-
        Three agents that each review all 30 leases, then a vote on the ranking
      why: >-
        Each of the three has the crowded context that caused the mix-ups.

- id: spawn-only-when-needed
  topic: orchestration
  exam_topic: "1.2"
  scenario: >-
    Every pull request goes to a costly subagent that reviews database migrations. Migrations always
    live under `migrations/`, and about one request in twenty touches that folder. How do you cut
    the cost without missing a migration?
  right:
    text: >-
      Start the reviewer only if a script finds a changed path under that folder.
    why: >-
      The condition is exact and nearly free to test, so the subagent runs just when it has work.
  wrong:
    - text: >-
        Tell the reviewer to stop early when it finds no migration in the request.
      why: >-
        Each run gets shorter, but nineteen in twenty still start an agent for nothing.
    - text: >-
        Have a small model read each request's title and decide whether to review.
      why: >-
        A title may not mention the migration. The paths give a sure answer with no model.
    - text: >-
        Run the reviewer on the largest tenth of the requests.
      why: >-
        A migration can be one line long. Size is the wrong condition.

- id: bound-the-review-loop
  topic: orchestration
  exam_topic: "4.4"
  scenario: >-
    A writer and a reviewer pass a help article back and forth until the reviewer approves. The
    reviewer has a clear checklist, and most articles pass by the second round. A few can never meet
    it, and loop until the budget is gone. What should you add?
  right:
    text: >-
      A cap on rounds in code, after which a person gets the draft and its open faults
    why: >-
      The loop then always ends, and an article that failed is not mistaken for one that passed.
  wrong:
    - text: >-
        A cap on rounds in code, after which the latest draft is marked as approved
      why: >-
        The loop ends, but the articles that failed review go out as if they had passed.
    - text: >-
        A second reviewer, whose approval the code requires as well as the first one's
      why: >-
        That makes approval harder, and still puts no bound on the loop.
    - text: >-
        A line in the writer's prompt that tells it to fix every fault in a single round
      why: >-
        These articles cannot meet the checklist, so the loop goes on as before.

- id: typed-result-for-code
  topic: orchestration
  exam_topic: "4.4"
  scenario: >-
    Your code deploys a release if a checker subagent's answer contains the word "pass". Yesterday
    it deployed on the answer "Two tests did not pass". What is the most reliable fix?
  right:
    text: >-
      Tell the checker to return a boolean field, which you validate against a schema.
    why: >-
      Code then branches on a typed value. An answer of the wrong shape is caught instead of
      misread.
  wrong:
    - text: >-
        Extend the code so that it rejects "not pass" and "fail" as well.
      why: >-
        Prose has endless forms. "All but two pass" would still deploy.
    - text: >-
        Tell the checker never to write "pass" unless the release is good to go.
      why: >-
        One stray word in free text would still deploy a bad release.
    - text: >-
        Have a second subagent read the answer and restate it more clearly.
      why: >-
        The code would still be searching prose for a word.

- id: report-partial-results
  topic: orchestration
  exam_topic: "5.3"
  scenario: >-
    Five subagents each gather prices for one region. Four succeed, and the fifth still times out
    after its retries. The user needs a briefing today and can use an incomplete one. What should
    the failed task give the coordinator?
  right:
    text: >-
      An error that explains the failure, plus any prices so far
    why: >-
      The coordinator can then use what there is and name the gap in the briefing.
  wrong:
    - text: >-
        An empty list of prices, which lets the run continue
      why: >-
        An empty success reads as "this region has no prices". The failure is hidden.
    - text: >-
        An exception that ends the run, so that nothing incomplete goes out
      why: >-
        That throws away four good results which the user could use.
    - text: >-
        A set of prices, estimated from what was found in the other regions
      why: >-
        Guesses would pass for gathered data, and nobody would know of the gap.

- id: decomposition-too-narrow
  topic: orchestration
  exam_topic: "1.2"
  scenario: >-
    Asked how a city can cut its transport emissions, a coordinator assigns three tasks: electric
    cars, car chargers and car subsidies. Each subagent covers its task well, and the writer uses
    all that they found. The report says nothing of buses, cycling or freight. What should you fix?
  right:
    text: >-
      How the coordinator divides the question
    why: >-
      The missing subjects were never assigned. The coordinator should check its tasks against the
      breadth of the question.
  wrong:
    - text: >-
        How widely the subagents search within their tasks
      why: >-
        They did what they were asked. A wider search on car chargers does not cover freight.
    - text: >-
        How much of the findings the writer keeps
      why: >-
        The writer used everything. Nothing on those subjects was gathered.
    - text: >-
        How results are passed to the writer
      why: >-
        Nothing was lost on the way. The gap was there before any subagent started.

- id: resume-to-continue
  topic: sessions
  exam_topic: "1.7"
  scenario: >-
    Yesterday an agent traced a billing bug through a dozen files, and its session has plenty of
    room left. Nothing in the repository has changed. Today you want it to go on with the same
    inquiry, keeping every detail in one history. What should you do?
  right:
    text: >-
      Resume yesterday's session by its id.
    why: >-
      The history is still true and you want one line of work. That is the case for resuming.
  wrong:
    - text: >-
        Fork yesterday's session and work in the fork.
      why: >-
        That keeps the details but makes a second history, with no alternative to explore.
    - text: >-
        Start a new session with a summary of yesterday.
      why: >-
        A summary loses detail, and here nothing is stale or crowded enough to justify that.
    - text: >-
        Start a new session with the same agent.
      why: >-
        An agent's definition holds no conversation. It would have to trace the bug again.

- id: fork-for-alternatives
  topic: sessions
  exam_topic: "1.7"
  scenario: >-
    An agent has spent an hour studying a data warehouse. You want two migration plans from it, one
    gradual and one all at once. Both should draw on the whole study, and neither should be
    influenced by the other. What is the best way?
  right:
    text: >-
      Fork the session twice, and ask for one plan in each fork.
    why: >-
      Both forks start with the whole study, and neither sees what is said in the other.
  wrong:
    - text: >-
        Ask for one plan, then tell the agent to disregard it and write the other.
      why: >-
        The first plan stays in the context, and can still shape the second.
    - text: >-
        Start two new sessions, and ask for one plan in each.
      why: >-
        They are independent, but neither has the study.
    - text: >-
        Ask for one plan, then fork the session and ask for the other.
      why: >-
        The fork comes too late. It inherits the first plan.

- id: fresh-session-with-summary
  topic: sessions
  exam_topic: "1.7"
  scenario: >-
    A long session from last month is full of file contents and test output. Since then most of that
    code has been rewritten. A few design decisions from the session still hold, and you want to
    build on them. How should you continue?
  right:
    text: >-
      Start a new session with a summary of those decisions.
    why: >-
      That keeps what is still true and leaves the stale tool results behind.
  wrong:
    - text: >-
        Resume the session, and have it read the new code too.
      why: >-
        The old and new code would sit side by side in a crowded context, and are easily confused.
    - text: >-
        Fork the session, so that the work starts on a clean branch.
      why: >-
        A fork copies the history, with all its stale contents.
    - text: >-
        Start a new session with the old transcript pasted in.
      why: >-
        That carries the stale contents over into the new session.

- id: tell-resumed-session-what-changed
  topic: sessions
  exam_topic: "1.7"
  scenario: >-
    An agent has analysed 50 policy documents, and its session has plenty of room left. Overnight a
    colleague revised two of them. You want an up-to-date analysis with the least repeated work.
    What should you do?
  right:
    text: >-
      Resume, and tell it which two documents to read again.
    why: >-
      Nearly all of the history still holds. The agent needs only to learn what changed.
  wrong:
    - text: >-
        Resume as it is, since the session reloads any file that has changed.
      why: >-
        A session stores what the tools returned at the time. Resuming does not run them again.
    - text: >-
        Start a new session, and have it analyse all 50 documents.
      why: >-
        The result would be current, but 48 analyses are repeated for nothing.
    - text: >-
        Fork the session, so that it takes a new snapshot of the documents.
      why: >-
        A fork copies the conversation, with the old text in it. It reads no files.

- id: compare-one-change-at-a-time
  topic: sessions
  exam_topic: "1.7"
  scenario: >-
    You fork one session to learn whether a writer cites better from full records or from a summary.
    The records branch runs on Opus and the summary branch on Haiku. Over twenty runs each, the
    records branch scores clearly higher. What should you do before you credit the records?
  right:
    text: >-
      Run both branches again on the same model.
    why: >-
      The branches differ in two ways. Holding the model fixed leaves the handoff as the one
      difference.
  wrong:
    - text: >-
        Run each branch another eighty times.
      why: >-
        More runs reduce noise. They cannot separate the handoff's effect from the model's.
    - text: >-
        Have a stronger model score the same runs again.
      why: >-
        Better scoring does not show which of the two differences caused the gap.
    - text: >-
        Swap the two branches' order and run them again.
      why: >-
        Forks do not see each other, so order is not the trouble. The models would still differ.

- id: one-run-is-no-verdict
  topic: sessions
  exam_topic: "1.7"
  scenario: >-
    You try two prompts for ticket triage, in two forks of one session, with the same model and
    tools. On one ticket, run once, the first scores 8 and the second 7. A colleague wants to adopt
    the first for all tickets. What is the best next step?
  right:
    text: >-
      Compare the two over several runs on the same varied tickets.
    why: >-
      Output varies between runs and between tickets. Repeats on shared cases show whether the gap
      is real.
  wrong:
    - text: >-
        Adopt the first, since the forks had the same history, model and tools.
      why: >-
        A fair start does not remove chance. One point on one run may be noise.
    - text: >-
        Run the first on many more tickets, and adopt it if its average stays above 7.
      why: >-
        The second's 7 came from one ticket. It might do better still on the new ones.
    - text: >-
        Ask each fork how confident it is in its answer, and adopt the surer one.
      why: >-
        A model's own confidence is no measure of how well a prompt works on other tickets.

- id: fork-before-the-wrong-turn
  topic: sessions
  exam_topic: "1.7"
  scenario: >-
    For eight turns an agent builds a sound picture of an outage. In turn nine you give it a false
    clue, and the next six turns chase it, changing no files. You want to go on with all of the
    sound work and none of the false trail in the context. What should you do?
  right:
    text: >-
      Continue in a fork made from the end of turn eight.
    why: >-
      The fork holds the history up to that point and nothing after it.
  wrong:
    - text: >-
        Fork from the latest turn, and give the fork a correct clue.
      why: >-
        That fork inherits the false clue and the six turns that followed it.
    - text: >-
        Resume, and tell the agent to ignore all that followed turn eight.
      why: >-
        The false trail would stay in the context, whatever the agent is told.
    - text: >-
        Start a new session from the original outage alert.
      why: >-
        That drops the false trail, and the eight sound turns with it.

- id: worktree-for-each-writer
  topic: safety
  exam_topic: "1.6"
  scenario: >-
    Three subagents each try a different refactoring of the same module, at the same time, in one
    checkout. They overwrite each other's edits, and their test runs fail at random. You want to
    keep them parallel and pick the best result. What should you do?
  right:
    text: >-
      Give each its own git worktree, so that it edits a separate checkout.
    why: >-
      Each then edits and tests its own copy of the files, and you merge only the one that you
      choose.
  wrong:
    - text: >-
        Have each create its own git branch in the shared checkout.
      why: >-
        A checkout has one set of files and one current branch, so they still collide.
    - text: >-
        Add code that locks a file while a subagent writes to it.
      why: >-
        The writes take turns, but three refactorings still end up mixed in one module.
    - text: >-
        Run each in its own fork of the session, in the same checkout.
      why: >-
        That separates their conversations. The files are still shared.

- id: worktree-is-no-sandbox
  topic: safety
  exam_topic: "2.3"
  scenario: >-
    An agent is to try out a schema migration, using `Bash` in its own worktree. The shell's
    environment holds credentials for the production database. What best keeps production safe?
  right:
    text: >-
      Give it a throwaway database, and remove its access to production.
    why: >-
      An agent cannot damage what it cannot reach, and it can still do the job.
  wrong:
    - text: >-
        Rely on the worktree, and discard it if the migration goes wrong.
      why: >-
        A worktree separates files. Discarding it does not undo a change to a database.
    - text: >-
        Tell it to wrap every statement in a transaction and then roll back.
      why: >-
        That rests on the agent getting it right each time, with live credentials in hand.
    - text: >-
        Review the worktree's diff, and merge only what is safe.
      why: >-
        The commands have run by then, and their effects on a database are not in the diff.

- id: prompt-is-no-guard
  topic: safety
  exam_topic: "1.5"
  scenario: >-
    A support agent's prompt says never to grant a discount above 20%. In a few chats out of a
    thousand, a customer talks it into more. The business says that this must not happen at all.
    What should you do?
  right:
    text: >-
      Reject larger discounts in a `PreToolUse` hook.
    why: >-
      Code checks each call before it runs, whatever the model has been talked into.
  wrong:
    - text: >-
        Check each discount in a `PostToolUse` hook.
      why: >-
        That hook runs after the tool, when the discount has been granted.
    - text: >-
        Add examples of firm refusals to the prompt.
      why: >-
        They may lower the rate, but a prompt cannot guarantee that it is zero.
    - text: >-
        Have a second model approve each discount.
      why: >-
        A second model can be misled too. A fixed number is better checked by code.

- id: approve-the-risky-call
  topic: safety
  exam_topic: "1.4"
  scenario: >-
    An operations agent makes hundreds of harmless read calls a day, and a few calls that delete
    storage volumes. Whether a deletion is right depends on plans that only the engineer on call
    knows. Deletions cannot be undone. Which control fits best?
  right:
    text: >-
      Let reads through, and hold each delete call until the engineer approves it.
    why: >-
      The gate is enforced, and it asks for a person's attention only where their knowledge is
      needed.
  wrong:
    - text: >-
        Hold every call, read or delete, until the engineer has approved it.
      why: >-
        Hundreds of needless requests stall the agent and train the engineer to approve without
        reading.
    - text: >-
        Let all calls through, and tell the agent to ask first when it is unsure.
      why: >-
        The agent does not know the plans, so it can be sure and wrong. Nothing makes it ask.
    - text: >-
        Let all calls through, and alert the engineer at once after each deletion.
      why: >-
        The alert comes after a step that cannot be undone.

- id: limit-what-injection-can-do
  topic: safety
  exam_topic: "2.3"
  scenario: >-
    A subagent summarises public web pages. It has inherited tools that read customer files and send
    email. One page holds hidden text that tells it to mail out the customer list, and it tries to.
    Which change best limits the harm from such pages?
  right:
    text: >-
      Cut its tools down to fetching pages.
    why: >-
      Text can still mislead it, but it can no longer read the customer files or send mail. Treat
      its summaries as untrusted too.
  wrong:
    - text: >-
        Tell it never to obey text in a page.
      why: >-
        That is worth saying, but a well-made page may still win, and the tools are still there.
    - text: >-
        Strip phrases such as "ignore your instructions" from pages.
      why: >-
        An attacker can use other words. A list of phrases catches only the known ones.
    - text: >-
        Run it on a model that resists injection better.
      why: >-
        Attacks may succeed less often, but one that does can do just as much harm.

- id: shell-defeats-read-only
  topic: safety
  exam_topic: "2.3"
  scenario: >-
    To make a code auditor read-only, you removed `Write` and `Edit`, which left `Read`, `Grep`,
    `Glob` and `Bash`. Its job is only to search and read. After a run you find that it changed a
    file with `sed -i`. What closes the gap?
  right:
    text: >-
      Remove `Bash` from its tools too.
    why: >-
      A shell can write files in countless ways, and the other three tools cover the job.
  wrong:
    - text: >-
        Add a hook that refuses commands containing `sed`.
      why: >-
        A redirect, `tee` or a script would write the file just as well.
    - text: >-
        Name `Write` and `Edit` in its `disallowedTools`.
      why: >-
        It already lacks both. The change was made through the shell.
    - text: >-
        State in its prompt that the shell is for reading only.
      why: >-
        That asks for good behaviour, and leaves the power to write in place.

- id: enforce-a-prerequisite
  topic: safety
  exam_topic: "1.4"
  scenario: >-
    A bank's agent has a `verify_identity` tool and a `change_address` tool. Its prompt says to
    verify first, but logs show a few address changes with no verification. What makes sure that
    this stops?
  right:
    text: >-
      Block `change_address` in code until `verify_identity` has succeeded for that customer.
    why: >-
      The gate rests on what really happened, as recorded by your code, and not on what the model
      says.
  wrong:
    - text: >-
        Give `change_address` a required `verified` flag, which the agent must set to true.
      why: >-
        The model fills in the flag, and can set it without having verified anyone.
    - text: >-
        Say in the description of `change_address` that `verify_identity` always comes first.
      why: >-
        A tool description is more prompt text. It guides the model and enforces nothing.
    - text: >-
        Move `change_address` to a subagent whose only job is to serve verified customers.
      why: >-
        Nothing stops the coordinator from calling that subagent too early.

- id: today-task-is-agent
  topic: today
  scenario: >-
    Your script counts delegations by looking for `tool_use` blocks named `Task` in session
    transcripts. After an upgrade to today's SDK it counts none, though subagents plainly run. Your
    agent files still list `Task`. What should you change?
  right:
    text: >-
      Have the script count the blocks that are named `Agent` as well.
    why: >-
      The tool was renamed. The old name still works in definitions, but calls are recorded under
      the new one.
  wrong:
    - text: >-
        Have the script count the blocks that are named `TaskCreate` as well.
      why: >-
        `TaskCreate` adds an item to a to-do list. It starts no subagent.
    - text: >-
        Replace `Task` with `Agent` in the agent files.
      why: >-
        The files work as they are, and the script would still look for the old name.
    - text: >-
        Have the subagents run in the foreground.
      why: >-
        The call has the same name in the foreground and the background.

- id: today-allowed-tools-pre-approves
  topic: today
  scenario: >-
    In today's SDK you set `allowed_tools=["Read", "Grep"]` and
    `permission_mode="bypassPermissions"` for a reporting job. The agent then runs a `Bash` command.
    Which change leaves it with just those two built-in tools?
  right:
    text: >-
      Set `tools=["Read", "Grep"]` in the options.
    why: >-
      `tools` decides which built-in tools exist. `allowed_tools` only spares the listed ones a
      permission prompt.
  wrong:
    - text: >-
        Set `permission_mode="default"` in the options.
      why: >-
        Some calls would then need approval, but the other tools would still be there.
    - text: >-
        Set `disallowed_tools=["Bash"]` in the options.
      why: >-
        That removes `Bash` and leaves the rest, among them `Write` and `Edit`.
    - text: >-
        Refuse other tools in a `can_use_tool` callback.
      why: >-
        The callback sees only calls that would prompt, and this mode approves them before that.

- id: today-background-by-default
  topic: today
  scenario: >-
    In today's SDK a coordinator calls `Agent` with a description, a prompt and a subagent type, and
    nothing else. The tool result arrives at once, with an agent id and an output file but no
    findings. What has happened?
  right:
    text: >-
      The subagent is at work in the background, and will report later.
    why: >-
      Background is the default. The first result only confirms the launch, and a notification
      follows at the end.
  wrong:
    - text: >-
        The subagent failed to start, and the call should be made again.
      why: >-
        An id and an output file mean that it started. A second call would do the work twice.
    - text: >-
        The subagent has finished, and found nothing that was worth reporting.
      why: >-
        This result confirms a launch. It says nothing yet about what will be found.
    - text: >-
        The subagent reached its turn limit before it could write an answer.
      why: >-
        A subagent that reaches its limit returns output marked as partial, after doing the work.

- id: today-no-task-output
  topic: today
  scenario: >-
    You are moving a coordinator to today's SDK. Its prompt says to poll `TaskOutput` until a
    background data check is done, but there is no such tool. What should the prompt say instead?
  right:
    text: >-
      Wait to be told that the check has ended, and read its output file if needed.
    why: >-
      `TaskOutput` was removed. The coordinator is told when the task ends, and the launch result
      names its output file.
  wrong:
    - text: >-
        Poll `TaskGet` with the agent's id until it returns the check's result.
      why: >-
        `TaskGet` belongs to the to-do list. It does not fetch a subagent's result.
    - text: >-
        Poll `AgentOutput`, since the tool was renamed along with `Task`.
      why: >-
        `TaskOutput` was removed. It did not get a new name.
    - text: >-
        Call `Agent` again with the same prompt, and collect the result.
      why: >-
        That starts a second check, in a new subagent.

- id: today-continue-a-subagent
  topic: today
  scenario: >-
    In today's SDK a custom subagent has finished reviewing a contract, and the coordinator holds
    its agent id. The coordinator has a follow-up that needs the subagent's own history. How does it
    continue that subagent?
  right:
    text: >-
      It calls `SendMessage`, with `to` set to the agent id.
    why: >-
      That continues the same agent, under the same id and with its history.
  wrong:
    - text: >-
        It calls `Agent`, with `resume` set to the agent id.
      why: >-
        Older material teaches this, but the field has been removed. The `resume` option for
        sessions remains.
    - text: >-
        It calls `Agent`, with the same `subagent_type` as before.
      why: >-
        That starts a new subagent of that type, with none of the history.
    - text: >-
        It calls `Agent`, with `subagent_type` set to `fork`.
      why: >-
        A fork inherits the coordinator's history, not the reviewer's.

- id: today-forks-share-files
  topic: today
  scenario: >-
    With today's SDK you fork a session twice, using `resume` and `fork_session=True`, in one
    working directory. The first fork rewrites `config.yaml` and finishes. Then the second fork
    reads that file from disk. What does it get?
  right:
    text: >-
      The rewritten file, since a fork copies the conversation and not the directory
    why: >-
      Both forks work on the same directory. To keep their edits apart, give each its own checkout.
  wrong:
    - text: >-
        The original file, since each fork gets its own worktree
      why: >-
        Forking a session makes no worktree. You have to arrange that yourself.
    - text: >-
        The original file, since edits stay pending until a fork is merged
      why: >-
        Edits go straight to disk, and sessions have no merge step.
    - text: >-
        An error, since the first fork now holds a lock on the file
      why: >-
        A fork does not own the files that it edits.

- id: today-subagents-can-nest
  topic: today
  scenario: >-
    In today's SDK the main agent starts a `researcher`, whose definition has no `tools` field. The
    researcher starts subagents of its own, and costs rise. You want it to do the work itself, while
    the main agent still delegates. What makes sure of that?
  right:
    text: >-
      Give the researcher a `tools` list that leaves out `Agent`.
    why: >-
      Subagents can now nest, and an omitted list inherits every tool. A list without `Agent` allows
      no delegation.
  wrong:
    - text: >-
        Take `Agent` out of the session's `allowed_tools` option.
      why: >-
        That option only pre-approves calls. The tool would still be there.
    - text: >-
        Add `Agent` to the session's `disallowed_tools` option.
      why: >-
        That takes the tool from the main agent too, so nothing could be delegated.
    - text: >-
        Say in the researcher's description that it always works alone.
      why: >-
        The description helps the caller choose. It does not limit the researcher's tools.

- id: results-go-in-a-user-message
  topic: "1.1"
  scenario: >-
    You are writing an agent loop by hand. A response has stopped with `tool_use`, and your code has
    run the weather tool that it asked for. How does the forecast get to the model?
  right:
    text: >-
      Append the response, then a user message with a `tool_result`, and send the history again.
    why: >-
      The model sees its own call and the answer to it, paired by the call's id.
  wrong:
    - text: >-
        Add the forecast to the system prompt, and send the user's question again.
      why: >-
        The model would not see that it had made a call, or that this is the answer.
    - text: >-
        Append a user message with a `tool_result`, and leave out the response that held the call.
      why: >-
        A result must follow the call that it answers, or the request is refused.
    - text: >-
        Write the forecast into the `tool_use` block, and send that response back.
      why: >-
        That block is the model's request. Results have a block of their own.

- id: pause-turn-goes-on
  topic: "1.1"
  scenario: >-
    An agent uses the API's own web search. On long inquiries a response comes back with
    `stop_reason` `pause_turn`, and your loop shows the user a half-finished answer. What should the
    loop do with that response?
  right:
    text: >-
      Append it unchanged, and send the request again with the same tools.
    why: >-
      The server paused its own loop of searches, and carries on from that content.
  wrong:
    - text: >-
        Run the searches that it lists, and return a `tool_result` for each.
      why: >-
        The server runs its own tools. There is no call for your code to answer.
    - text: >-
        Discard it, and send the request again with a higher `max_tokens`.
      why: >-
        The output limit was not reached, and the searches so far would be thrown away.
    - text: >-
        Show it, and ask the user to rephrase.
      why: >-
        Nothing is wrong with the question. The turn is just not over.

- id: model-picks-the-next-tool
  topic: "1.1"
  scenario: >-
    A support program calls `find_account`, `list_invoices` and `check_outage` in that order for
    every message, and then has Claude word a reply. Many messages need other tools, or a second
    look-up that depends on the first. What would make it an agent that can handle them?
  right:
    text: >-
      Offer the tools to the model, and run the calls that it makes until it ends its turn.
    why: >-
      In an agent loop the model picks each next step from the results so far.
  wrong:
    - text: >-
        Call every tool for every message, and let the model pick out the results that it needs.
      why: >-
        A look-up that depends on another cannot be made in advance.
    - text: >-
        Add a branch in code for each kind of message that has been seen so far.
      why: >-
        A decision tree handles only the cases that its author foresaw.
    - text: >-
        Have the model list its calls once, and run that list with no further request.
      why: >-
        It could not use one result to decide on the next call.

- id: small-job-needs-no-team
  topic: "1.2"
  scenario: >-
    A team plans a coordinator and four subagents to answer questions about one ten-page policy.
    Each answer needs the whole policy and takes one short response. What should you advise?
  right:
    text: >-
      Use one agent with the policy in its context.
    why: >-
      Subagents pay off when work is parallel, bulky or needs different tools. This is none of
      those.
  wrong:
    - text: >-
        Give each subagent a quarter of the policy, and merge their answers.
      why: >-
        Each answer needs the whole text, which no subagent would have.
    - text: >-
        Give each subagent the policy, and take a vote.
      why: >-
        That is five agents' cost for a job that one does well.
    - text: >-
        Chain the subagents, each improving the last answer.
      why: >-
        Each handoff adds delay, and brings no new information.

- id: hook-or-prompt-for-a-log
  topic: "1.5"
  scenario: >-
    Auditors want a record of every tool call that an agent completes, with its input and result.
    The agent is told to call `write_log` after each one, and about one call in thirty goes
    unrecorded. What closes the gap?
  right:
    text: >-
      Write the record from hooks that run after each call.
    why: >-
      The program runs its hooks every time, whatever the model remembers.
  wrong:
    - text: >-
        Write the record from a hook that runs before each call.
      why: >-
        It would have the input, but there is no result yet.
    - text: >-
        Ask the agent what it called, and record that.
      why: >-
        That rests on the model again, and on a history that may have been summarised.
    - text: >-
        Add a reminder about `write_log` to each tool's description.
      why: >-
        Fewer calls would be missed, but not none.
  today: >-
    `PostToolUse` runs after a call that succeeds, and `PostToolUseFailure` after one that fails.

- id: hook-translates-codes
  topic: "1.5"
  scenario: >-
    A vendor's tool reports an order's state as a number from 1 to 14. The agent sometimes tells
    customers that state 9, "returned", means "delivered". You have the table of meanings, and
    cannot change the tool. Where is it best applied?
  right:
    text: >-
      In a `PostToolUse` hook, which puts the word in the place of the number
    why: >-
      The model then reads "returned", and has nothing to translate.
  wrong:
    - text: >-
        In a `PreToolUse` hook, which denies the call for an order that is in state 9
      why: >-
        The state is not known before the call, and customers with returns need answers too.
    - text: >-
        In a subagent, which is asked for the meaning of each number
      why: >-
        This is a table look-up, and a model adds cost and a chance of error.
    - text: >-
        In the tool's description, where the model can consult it
      why: >-
        That helps, but the model can still misread a table of fourteen rows.

- id: overlapping-tool-names
  topic: "2.1"
  scenario: >-
    An agent has `analyze_text` ("Analyses text") and `analyze_content` ("Analyses content"). The
    first scores the mood of a review, and the second pulls prices out of a web page. The agent
    confuses them daily. What is the best fix?
  right:
    text: >-
      Rename them `score_sentiment` and `extract_prices`, and describe each one's input and output.
    why: >-
      The model chooses a tool mainly by its name and description.
  wrong:
    - text: >-
        Explain the difference in comments at the top of each tool's source code.
      why: >-
        The model is sent the definition, and never the code.
    - text: >-
        Put the more frequently needed of the two first in the list, so that it is the usual choice.
      why: >-
        The other tool's jobs would then go wrong more often.
    - text: >-
        Have each tool return an error when its input looks meant for the other.
      why: >-
        The agent recovers after a wasted call, and chooses no better next time.

- id: description-states-limits
  topic: "2.1"
  scenario: >-
    A `search_news` tool covers the last 30 days. Its description is "Searches news articles". Asked
    about a merger two years ago, the agent searches, gets no hits, and says that the press never
    covered it. It also has `search_archive`. What should you change?
  right:
    text: >-
      State the 30 days in the description, and point to the archive for older events.
    why: >-
      A description should say where a tool's reach ends, and what to use beyond it.
  wrong:
    - text: >-
        Have the agent try three more wordings of a search before it concludes anything.
      why: >-
        No wording finds an article that the tool does not hold.
    - text: >-
        Return the closest recent articles when nothing is found, and give their dates.
      why: >-
        The agent would get irrelevant hits, and still not know why.
    - text: >-
        Remove `search_archive`, so that there is less to choose from.
      why: >-
        That is the one tool which could answer.

- id: what-the-model-sees-of-a-tool
  topic: "2.1"
  scenario: >-
    You turn a Python function into a tool. Its body treats `amount` as cents, and a comment there
    explains why. The tool's description is "Pays a supplier". The agent passes 25 for a bill of 25
    dollars. Why?
  right:
    text: >-
      The unit is in neither the description nor the schema.
    why: >-
      The model gets a tool's name, description and input schema, and nothing of its body.
  wrong:
    - text: >-
        The comment is too far down in the function for the model to notice it.
      why: >-
        The model sees no part of the function, wherever the comment is.
    - text: >-
        The type of `amount` is integer, where it should be number.
      why: >-
        Either type would accept 25, and neither says what it counts.
    - text: >-
        The model is too small to convert units.
      why: >-
        It had no reason to convert anything.

- id: transient-error-says-so
  topic: "2.2"
  scenario: >-
    A geocoding tool is limited to 60 calls a minute. Over the limit it returns "Error", and the
    agent tells the user that the address does not exist. What should the result say?
  right:
    text: >-
      That a rate limit was hit, and that the same call can be repeated after a stated wait
    why: >-
      The agent learns that the input was fine, and that waiting will help.
  wrong:
    - text: >-
        That the address could not be found, and that the user should check its spelling
      why: >-
        That is false, and sends the user to mend an address which is right.
    - text: >-
        The coordinates of the last address that worked, so that the agent can go on
      why: >-
        A wrong answer that looks right is worse than an error.
    - text: >-
        Nothing, with the error flag left off
      why: >-
        An empty success reads as "no such address".

- id: permission-error-is-final
  topic: "2.2"
  scenario: >-
    An agent's `read_folder` tool fails on the board's folder, to which this user has no access. The
    error says "Could not read". The agent tries eight spellings of the path. Which error would
    serve best?
  right:
    text: >-
      Access is denied for this user, a retry will not help, and the folder's owner can grant it.
    why: >-
      It gives the kind of failure, ends the retries, and offers a way forward.
  wrong:
    - text: >-
        The folder was read, and the list of the files in it that are open to this user came back
        empty.
      why: >-
        This reports a failure as a success, and the agent will repeat the falsehood.
    - text: >-
        The service is busy at the moment, and the call should be made again later.
      why: >-
        The agent would retry something that can never work.
    - text: >-
        The path is not valid, and should be checked for typing mistakes.
      why: >-
        That invites the very guessing which you want to stop.

- id: mcp-error-flag
  topic: "2.2"
  scenario: >-
    Your MCP tool catches a failed payment, and returns the text "Card declined" as an ordinary
    result. Dashboards count the call as a success, and the agent sometimes goes on to ship the
    order. How should the tool report it?
  right:
    text: >-
      As a result that has `isError` set, with the reason in its text
    why: >-
      The flag marks the call as failed for both the program and the model, and the text guides
      recovery.
  wrong:
    - text: >-
        As an ordinary result, with the words "Card declined" in capitals
      why: >-
        The model may notice more often, but to the program it is still a success.
    - text: >-
        As a closed connection, so that the failure cannot be overlooked
      why: >-
        That looks like an outage, invites a retry, and loses the reason.
    - text: >-
        As a record in the server's log, with an empty output
      why: >-
        The agent would know even less than it does now.

- id: feedback-names-the-fault
  topic: "4.4"
  scenario: >-
    An extractor returns `"due": "next Friday"`, and your validator wants an ISO date. The letter is
    dated, so the day can be worked out. What should your code send next?
  right:
    text: >-
      The letter, the output, and the message that `due` must be an ISO date
    why: >-
      The fault is one of form and the facts are in the source, so specific feedback mends it.
  wrong:
    - text: >-
        The first request again, unchanged, in the hope of a different sample
      why: >-
        It may work by luck, but the model has learnt nothing of what was wrong.
    - text: >-
        The output alone, with the message that it failed validation
      why: >-
        It would know neither which field is wrong nor the letter's date.
    - text: >-
        Nothing, since a retry cannot add what the source lacks
      why: >-
        The source has what is needed. Only the form is wrong.

- id: source-disagrees-with-itself
  topic: "4.4"
  scenario: >-
    On some receipts the printed total really differs from the sum of the items. Your validator
    rejects the extraction, and on a retry the model alters a price to make the sum come out. What
    is the best design?
  right:
    text: >-
      Extract the items and the printed total as they stand, and flag a mismatch for review.
    why: >-
      A fault in the source is a finding. The output needs a way to show it without changing the
      data.
  wrong:
    - text: >-
        Retry with a firmer instruction that the items must add up to the printed total.
      why: >-
        That pressure is what makes the model alter a price.
    - text: >-
        Drop the check on the sum, and accept each extraction that matches the schema.
      why: >-
        Real misreadings would then pass unseen, along with the faulty receipts.
    - text: >-
        Replace the printed total with the computed one in code.
      why: >-
        The record would say something that the receipt does not.

- id: which-failures-to-retry
  topic: "4.4"
  scenario: >-
    Four extractions from company reports have failed validation. Each can be retried with the
    report and the validator's message. For which is a retry a waste?
  right:
    text: >-
      The auditor's name is missing, and is given only in a separate filing.
    why: >-
      Feedback cannot supply information that is not in the input.
  wrong:
    - text: >-
        The revenue is a string with a currency sign, where a number is wanted.
      why: >-
        The value is there, and the message says how to write it.
    - text: >-
        The directors are in one string, where a list is wanted.
      why: >-
        That is a fault of structure, which a retry mends well.
    - text: >-
        The profit and the turnover are in each other's fields.
      why: >-
        Both are in the report, so the model can put them right.

- id: api-keeps-no-conversation
  topic: "5.1"
  scenario: >-
    A chat service sends Claude the system prompt and the customer's newest message. Customers give
    their booking number, and two messages later are asked for it again. What is the cause?
  right:
    text: >-
      The earlier messages are not in the request.
    why: >-
      The Messages API is stateless. The model knows only what each request holds.
  wrong:
    - text: >-
        The context window is too small for three messages.
      why: >-
        Three short messages are a tiny part of any window.
    - text: >-
        The prompt cache expires between one message and the next.
      why: >-
        A cache changes the price of what is sent, and is not a memory.
    - text: >-
        The system prompt does not say to remember.
      why: >-
        No instruction can recall a message that was not sent.

- id: what-a-summary-must-keep
  topic: "5.1"
  scenario: >-
    A coding agent's history is compacted in mid-task. Afterwards it tries a fix that had already
    failed, and edits a file which the user had said to leave alone. What should the instructions
    for the summary ask for?
  right:
    text: >-
      The goal, the user's constraints and the attempts so far
    why: >-
      The summary is all that the agent will have, so it must hold whatever the next steps depend
      on.
  wrong:
    - text: >-
        The shortest account that is possible, so that the next compaction is a long way off
      why: >-
        Brevity is how the constraint and the failed attempt were lost.
    - text: >-
        The full text of every file that was read, in the order of reading
      why: >-
        Files can be read again, and they would fill the context at once.
    - text: >-
        Only the last five messages, with what each tool call returned
      why: >-
        The user's constraint came long before those.

- id: several-cases-in-one-chat
  topic: "5.1"
  scenario: >-
    In one long chat a customer disputes three orders, each with its own amount and state. Late in
    the chat, the agent begins to quote one order's amount for another. What is the best remedy?
  right:
    text: >-
      Add a table of the three orders' current facts to every request.
    why: >-
      The current facts are in one place, each tied to its order, however long the chat grows.
  wrong:
    - text: >-
        Summarise what was said in one paragraph, and send only that from then on.
      why: >-
        Prose summaries are where figures get blurred and merged.
    - text: >-
        Look all three orders up again on every turn, and keep all of the results.
      why: >-
        The history fills with near copies, which makes the mixing worse.
    - text: >-
        Raise `max_tokens`, and give the reply room for all three.
      why: >-
        That limits the reply's length, and has no bearing on what it recalls.

- id: one-failure-ends-all
  topic: "5.3"
  scenario: >-
    Your code starts twenty subagents, one for each shop, and waits for them all. When one raises an
    exception, the whole run ends, and nineteen finished results are lost. The shops do not depend
    on each other. What should the code do?
  right:
    text: >-
      Collect a result or a described failure from each, and pass all twenty on.
    why: >-
      One failure costs one shop, and the next step knows which it is.
  wrong:
    - text: >-
        Catch the exception, and pass on the nineteen results as the full set.
      why: >-
        The work is saved, and the gap is hidden.
    - text: >-
        Start all twenty again whenever one of them fails, up to three times.
      why: >-
        This pays again for nineteen results that were fine.
    - text: >-
        Run the shops one at a time, and stop at the first failure.
      why: >-
        It is slower, and the shops after the failure are never done.

- id: empty-is-a-finding
  topic: "5.3"
  scenario: >-
    One subagent searches a trademark register, and finds no match. Another cannot reach its
    register. Both return "No results", and the coordinator declares the name free in both
    countries. What should their reports distinguish?
  right:
    text: >-
      A search that ran and found nothing, from one that could not run
    why: >-
      The first is evidence, and the second is a gap that needs a retry or a warning.
  wrong:
    - text: >-
        A search that was quick, from one that took a long time to come back
      why: >-
        Time is a poor sign. A refused connection is quick too.
    - text: >-
        A search for the exact name, from a looser one
      why: >-
        That is useful detail, but it does not show that one search never took place.
    - text: >-
        A subagent that is sure of what it found, from one that is in doubt
      why: >-
        A feeling is no substitute for the known fact that the search failed.
