# The mock exam's questions, which practice never asks. Model-written and unofficial.
# Ids are stored in students' progress, so an id must never change.
# A sitting has the proportions of this file, so each domain's share must stay that of the exam.

- id: exam-text-is-no-stop-signal
  topic: "1.1"
  scenario: >-
    A freight firm's agent loop ends as soon as a response holds any text. Dispatchers complain that
    the agent says "I'll look up that container" and then does nothing. In the log, those responses
    also hold a `tool_use` block. What should decide whether the loop goes on?
  right:
    text: >-
      The response's `stop_reason`: run the tools on `tool_use`, and finish on `end_turn`.
    why: >-
      The API says there why the model stopped. Text and tool calls can share one response.
  wrong:
    - text: >-
        The response's first block: run the tools if it is a call, and finish if it is text.
      why: >-
        Narration often comes before the call, so this ends the loop on the very same responses.
    - text: >-
        The response's wording: go on if it announces an action, and finish if not.
      why: >-
        Wording varies without limit. The response already carries an exact signal.
    - text: >-
        The response's number: go on for five rounds, and then take the latest text as the answer.
      why: >-
        A cap is a safety net. It cuts long jobs short, and keeps asking after short ones are done.

- id: exam-answer-every-call
  topic: "1.1"
  scenario: >-
    A travel agent's response calls `find_flights` and `find_hotels`. Your loop runs the first,
    appends its result and sends the next request, planning to run the second afterwards. The API
    answers 400. What should the next user message hold?
  right:
    text: >-
      A `tool_result` for each of the two calls, under that call's id
    why: >-
      Every `tool_use` must be answered in the very next message, and the id says which result is
      which.
  wrong:
    - text: >-
        One `tool_result` under the first id, with both outputs joined inside it
      why: >-
        The second call's id would still have no result, so the request is still refused.
    - text: >-
        The flights result, and a text block to say that the other tools will follow
      why: >-
        Text does not answer a call. The hotel call is still open.
    - text: >-
        A text block with each call's output, its id and its tool's name
      why: >-
        The API pairs results with calls by `tool_result` blocks and their ids, and does not read
        labels.

- id: exam-cut-off-call
  topic: "1.1"
  scenario: >-
    An agent writes product pages through a `save_page` tool. For the longest products the response
    ends with `stop_reason` `max_tokens`, partway through the call's input. The loop runs whatever
    calls it finds, and half-written pages go live. How should it treat such a response?
  right:
    text: >-
      Discard it, then ask again at a higher limit.
    why: >-
      The call was cut off, so its input cannot be trusted. With more room the model can write it
      whole.
  wrong:
    - text: >-
        Run the call if its input parses, since valid JSON shows that it is complete.
      why: >-
        A streaming parser can return a plausible object with the unfinished part missing.
    - text: >-
        Treat it as the end of the turn, and report the output as saved.
      why: >-
        The model was interrupted. Nothing has been saved, and the report would be false.
    - text: >-
        Summarise the history to free up context, and send the request again.
      why: >-
        `max_tokens` limits one response's length. A shorter history does not raise it.

- id: exam-loop-keeps-history
  topic: "1.1"
  scenario: >-
    A stock agent must check three warehouses and then total them. To save tokens, your loop builds
    each request from the user's question, the latest tool call and its result. The agent checks the
    first warehouse, then the second, then the first again, without end. What fixes the cause?
  right:
    text: >-
      Put all of the earlier turns in every request.
    why: >-
      The API keeps no state. The model knows of an earlier check only if it is in the request.
  wrong:
    - text: >-
        Reuse one client, and send each request with the id of the last response.
      why: >-
        The Messages API continues nothing by id. Each request is read on its own.
    - text: >-
        Have the tool return an error for a warehouse that has been checked before.
      why: >-
        The repeats would fail, and the model would still lack the figures to total.
    - text: >-
        Turn on caching, and let the server supply what was sent before.
      why: >-
        A cache makes a repeated prefix cheaper. It adds nothing that the request leaves out.

- id: exam-cap-is-no-success
  topic: "1.1"
  scenario: >-
    A helpdesk agent's loop runs for at most six rounds, and then marks the ticket as resolved.
    Simple tickets take two rounds. Hard ones need about ten, and are being closed while the last
    `stop_reason` is still `tool_use`. You must also guard against a runaway. What is the best
    design?
  right:
    text: >-
      Finish on `end_turn`, under a generous cap at which the ticket is marked as unfinished.
    why: >-
      The model signals when it is done. The cap is for emergencies, and reaching it is no success.
  wrong:
    - text: >-
        Finish only on `end_turn`, and drop the cap, as the model knows when it is done.
      why: >-
        Hard tickets would finish, but nothing would stop an agent that goes round in circles.
    - text: >-
        Raise the cap to twelve rounds, and record the ticket as resolved after that.
      why: >-
        This moves the fault to harder tickets. An interrupted job is still called resolved.
    - text: >-
        Keep the cap at six rounds, and state in the task that it must be done by then.
      why: >-
        Work that takes ten dependent steps does not fit in six. The agent would skip some.

- id: exam-route-through-the-hub
  topic: "1.2"
  scenario: >-
    In a due-diligence system, the finance subagent leaves notes in a shared file for the legal
    subagent, which leaves notes for the writer. When the finance step failed last week, the others
    worked from old notes, and the coordinator's log showed nothing wrong. Which design prevents
    that?
  right:
    text: >-
      All results go back to the coordinator, so that it briefs whichever agent comes next.
    why: >-
      With one hub, one place sees each result and each failure, and decides what goes on.
  wrong:
    - text: >-
        Each subagent calls the next one directly, and passes its notes in the call.
      why: >-
        The notes would be fresh, but handoffs and failures would still bypass the coordinator.
    - text: >-
        Each subagent has a notes file of its own, which the later ones read.
      why: >-
        After a failure that file is just as old, and the coordinator still does not know.
    - text: >-
        Each subagent copies its notes to an audit log, which a person reviews weekly.
      why: >-
        That explains a bad report afterwards. It does not stop the run from using old notes.

- id: exam-choose-subagents-by-need
  topic: "1.2"
  scenario: >-
    A library's research coordinator sends every request through its searcher, analyst, fact checker
    and writer. Half of the requests are simple, such as the year a book came out, and still take
    three minutes. Requests vary too much to list by kind. What is the best change?
  right:
    text: >-
      Have the coordinator pick subagents to suit the request.
    why: >-
      Choosing whom to involve is the coordinator's job, and it has already read the request.
  wrong:
    - text: >-
        Start the four subagents together, and combine what they return.
      why: >-
        The later three need the earlier results, and a simple request would still pay for all four.
    - text: >-
        Move the four subagents to a smaller model, and keep each task short.
      why: >-
        Hard requests would get worse, and simple ones would keep three needless stages.
    - text: >-
        Route requests by keyword in code, with a fixed list of subagents for each.
      why: >-
        The requests do not fall into kinds that can be listed, so the rules would misroute many.

- id: exam-partition-the-scope
  topic: "1.2"
  scenario: >-
    A coordinator gives three researchers the same task: "Investigate the market for heat pumps."
    They return nearly the same five articles, and the run costs three times as much as one
    researcher for little more coverage. What should the coordinator do differently?
  right:
    text: >-
      Assign each a distinct part of the question, and say what the others cover.
    why: >-
      Subagents cannot see each other. Only the coordinator can keep their work from overlapping.
  wrong:
    - text: >-
        Tell each to check what the others have found, and to open only new articles.
      why: >-
        Each has its own context, and has no way to know what the others opened.
    - text: >-
        Remove the duplicate articles, and send the writer only what is left.
      why: >-
        The report gets tidier, but the work has been paid for and the coverage is no wider.
    - text: >-
        Ask each for fifteen articles, so that their lists are more likely to differ at the end.
      why: >-
        They would still run the same searches, and overlap more in absolute terms.

- id: exam-close-the-gaps
  topic: "1.2"
  scenario: >-
    A coordinator is to compare pension rules in five countries. The writer's draft is sound on
    three, and says that the findings on Chile and Japan are too thin to use. There is time and
    budget left. What should the coordinator do next?
  right:
    text: >-
      Order new research on Chile and Japan, and then a revised draft.
    why: >-
      A coordinator checks the result against the goal, and delegates again for just what is
      missing.
  wrong:
    - text: >-
        Send researchers after all five countries again, and get a new draft.
      why: >-
        Three countries are done. Repeating them costs money, and does not aim at the gaps.
    - text: >-
        Ask the writer to fill in the two sections with what it knows.
      why: >-
        The sections would look like the others, and rest on no source.
    - text: >-
        Deliver the draft now, with a note on the two gaps.
      why: >-
        That is right when nothing more can be done. Here there is time and budget to finish.

- id: exam-coordinator-reconciles
  topic: "1.2"
  scenario: >-
    A wedding planner's coordinator delegates the venue, the catering and the music, and pastes the
    three answers into its reply. Each is good alone. Together they exceed the couple's budget, and
    the band is booked for a venue that bans amplifiers. Which responsibility is being neglected?
  right:
    text: >-
      The coordinator's, to check the parts against one another and against the goal
    why: >-
      It alone sees all three results and the whole request, so combining them is more than pasting.
  wrong:
    - text: >-
        The music subagent's, to read what the venue subagent chose before it books
      why: >-
        It cannot see another subagent's work unless the coordinator passes that on.
    - text: >-
        The venue subagent's, to pick a place that can suit any band and any menu
      why: >-
        It cannot foresee the other choices, and that would not keep the total within the budget.
    - text: >-
        The catering subagent's, to keep the total cost within the budget
      why: >-
        It sees only its own costs, and has no say over the venue or the band.

- id: exam-task-must-stand-alone
  topic: "1.3"
  scenario: >-
    After twenty turns with an engineer, a coordinator has narrowed a fault to one of two caches,
    and has ruled out the network. It delegates with the prompt "Look into the second one, as
    discussed." The subagent starts by testing the network. What should change?
  right:
    text: >-
      The prompt should spell out the cache at issue and the causes that have been ruled out.
    why: >-
      A subagent starts with a fresh context. "As discussed" refers to a conversation that it never
      saw.
  wrong:
    - text: >-
        The task should tell the subagent to reread the discussion, and see what was found.
      why: >-
        The discussion is in the coordinator's context, out of the subagent's reach.
    - text: >-
        The subagent should run on the coordinator's model, so that they share a context.
      why: >-
        Two agents on one model still have separate histories.
    - text: >-
        The subagent's description should say that it specialises in cache faults.
      why: >-
        A description helps the coordinator choose. It carries no facts about this incident.

- id: exam-second-call-starts-fresh
  topic: "1.3"
  scenario: >-
    A coordinator has its `translator` subagent translate chapter one, and the subagent settles on
    terms for forty legal concepts. A new `Task` call to `translator` handles chapter two, and uses
    different terms. Ten chapters remain, and should run in parallel. How do you keep the terms
    consistent?
  right:
    text: >-
      Add the first run's glossary to every later prompt.
    why: >-
      Each call starts a new instance. What they must share has to be in each one's task.
  wrong:
    - text: >-
        Use the same `subagent_type` for each task, and let its memory carry over.
      why: >-
        That is what happened. A type is a definition, and two calls to it share no history.
    - text: >-
        Add "Use the same terms as before" to the translator's system prompt.
      why: >-
        A new instance has no "before" to consult.
    - text: >-
        Make the ten calls in one response, so that they can share a context.
      why: >-
        Calls in one response run at the same time, each in a context of its own.

- id: exam-standing-rules-in-definition
  topic: "1.3"
  scenario: >-
    A coordinator sends dozens of press releases a day to an `editor` subagent. The house style
    never changes, and the coordinator restates it in each task, a little differently each time. The
    edits are inconsistent. The audience differs from one release to the next. Where should each
    piece of information go?
  right:
    text: >-
      The style in the editor's system prompt, and the audience in the task
    why: >-
      What holds for every call belongs in the definition. What varies belongs in the call.
  wrong:
    - text: >-
        The style in the editor's description, and the audience in the task
      why: >-
        The description is for the coordinator's choice of agent. It is not the editor's
        instructions.
    - text: >-
        The style in the coordinator's system prompt, and the audience in the task
      why: >-
        The editor does not see that prompt, so it would still get a retelling.
    - text: >-
        The style in the task, and the audience in the editor's system prompt
      why: >-
        This is backwards. The style would go on drifting, and the audience would be fixed.

- id: exam-only-the-answer-returns
  topic: "1.3"
  scenario: >-
    A subagent searches a code base for uses of a retired API, and its trace shows that it found
    eleven. It ends with "Search complete; several uses found." The coordinator then cannot say
    which files need changing. What is the best fix?
  right:
    text: >-
      Have the subagent list the files in its last message.
    why: >-
      Only the subagent's final message returns to the coordinator, so the findings must be in it.
  wrong:
    - text: >-
        Tell the coordinator to open the subagent's tool output, and see what it found.
      why: >-
        That output stays in the subagent's context. The coordinator receives the final message
        alone.
    - text: >-
        Raise the subagent's turn limit, and give it the same task again.
      why: >-
        It did finish, and found all eleven. The loss is in what it reported.
    - text: >-
        Give the coordinator `Grep`, so that it can repeat the search afterwards.
      why: >-
        The work would be done twice, and would fill the context that delegating was meant to spare.

- id: exam-describes-but-never-spawns
  topic: "1.3"
  scenario: >-
    You define `pricer` and `scheduler` subagents for a removals firm. The coordinator replies "I
    would now ask the pricer for a quote", and ends its turn. No subagent has ever run. The logged
    requests offer the model two tools, `Read` and `send_quote`. What is the most likely cause?
  right:
    text: >-
      The coordinator's tool list leaves out `Task`.
    why: >-
      Delegating is a tool call, and the requests show that no such tool is offered.
  wrong:
    - text: >-
        The subagents' descriptions are too vague to choose by.
      why: >-
        It names the right subagent, so it can choose. It has no means to start one.
    - text: >-
        The pricer's tool list leaves out `send_quote`.
      why: >-
        That could matter only once the pricer runs, and it never starts.
    - text: >-
        The loop stops too early.
      why: >-
        The model ended its turn with no call, so the loop was right to stop.
  today: >-
    The tool is now named `Agent`.

- id: exam-gate-on-recorded-state
  topic: "1.4"
  scenario: >-
    A pharmacy agent must call `check_interactions` before `dispense`. In an audit of 4,000 orders
    it skipped the check nine times, though its prompt demands it. The regulator accepts no
    exceptions. Which change meets that standard?
  right:
    text: >-
      Have `dispense` refuse an order for which the system holds no passed check.
    why: >-
      Code that reads its own record of the check holds every time, whatever the model does.
  wrong:
    - text: >-
        Have `dispense` require a `checked` argument, and refuse an order when it is false.
      why: >-
        The model supplies that argument, and can set it without having checked.
    - text: >-
        Show five worked examples in the prompt, so that it can see the check come first.
      why: >-
        Examples make a skip rarer. They cannot make it impossible.
    - text: >-
        List `check_interactions` ahead of `dispense`, and state that it is mandatory for an order.
      why: >-
        The order and wording of tools influence the model, and bind it to nothing.

- id: exam-handoff-stands-alone
  topic: "1.4"
  scenario: >-
    An energy supplier's agent passes billing disputes to staff, who work in another system and
    cannot open the chat. Its note reads "Customer unhappy with bill, please help", and customers
    have to explain everything again. What should the note hold?
  right:
    text: >-
      A summary of the account, the disputed amount and the steps taken so far
    why: >-
      The person can act at once on a summary that needs nothing else.
  wrong:
    - text: >-
        The customer's last message, its time, and a rating of how upset they seem
      why: >-
        Mood and one message do not say which bill is wrong, or what has been established.
    - text: >-
        The raw output of each tool, with its name, its input and when it was called
      why: >-
        The facts may be in there, but the person must redo the diagnosis, and the complaint is
        missing.
    - text: >-
        The chat's id, the time, and a reason for the handoff, chosen from a fixed list
      why: >-
        Staff cannot open the chat, and a category holds none of the case's facts.

- id: exam-prompt-for-preferences
  topic: "1.4"
  scenario: >-
    A hotel's agent has two rules. It should usually mention the spa when that suits the guest's
    plans. It must never charge a card before the guest has pressed Confirm on the price. Each is
    now broken in about one chat in fifty. How should the two be handled?
  right:
    text: >-
      Guide the spa mention in the prompt, and gate the charge in code.
    why: >-
      A matter of judgement suits a prompt, where a miss is cheap. A rule about money needs a
      guarantee.
  wrong:
    - text: >-
        Gate both in code, so that no reply goes out until it has named the spa.
      why: >-
        Code cannot tell when the spa suits, so guests would hear of it while reporting a leak.
    - text: >-
        Guide both in the prompt, with the rule on charges first and in capitals.
      why: >-
        Emphasis lowers the rate of wrong charges, and leaves it above zero.
    - text: >-
        Guide both in the prompt, and reverse wrong charges each night.
      why: >-
        The guest has still been charged without consent, which the rule forbids.

- id: exam-gate-the-same-version
  topic: "1.4"
  scenario: >-
    Code lets a release agent call `deploy` only once `run_tests` has passed in the session.
    Yesterday the agent ran the tests, edited a file and deployed, and the edit broke the site. How
    should the gate change?
  right:
    text: >-
      Note which commit passed the tests, and refuse to deploy any other one.
    why: >-
      The prerequisite must be about the thing that is deployed. Any later edit then needs a new
      pass.
  wrong:
    - text: >-
        Record when the tests passed, and allow a deploy only in the next five minutes.
      why: >-
        An edit takes seconds, so untested code fits easily into that window.
    - text: >-
        Require two passing runs of the tests in the session before a deploy.
      why: >-
        Both can come before the edit.
    - text: >-
        Require the agent to state that it has changed nothing since the tests.
      why: >-
        The gate would then rest on the model's word, which is what a gate is meant to avoid.

- id: exam-several-concerns
  topic: "1.4"
  scenario: >-
    A tenant writes to a property agent about a broken boiler, a double rent charge and a lost key.
    The agent books a boiler repair and closes the chat. Its tools can deal with all three, and such
    messages are common. Which workflow is best?
  right:
    text: >-
      Split the message into its concerns, and deal with all of them before sending a single reply.
    why: >-
      Splitting the message first keeps any part from being dropped, and the tenant gets one answer.
  wrong:
    - text: >-
        Deal with the most urgent concern, and ask for a separate message about each other one.
      why: >-
        This makes the tenant do the splitting, for work that the agent can do now.
    - text: >-
        Hand any message with more than one concern to a member of staff.
      why: >-
        Nothing here needs a person, and such messages are common.
    - text: >-
        Send the whole message to three subagents, and let each reply to the tenant.
      why: >-
        With no part assigned, all three may book the boiler, and the tenant gets three replies.

- id: exam-normalise-after-the-call
  topic: "1.5"
  scenario: >-
    A logistics agent reads parcel weights from three carriers' MCP servers, which you cannot
    change. One gives grams, one pounds and one kilograms, and the agent sometimes compares the bare
    numbers. What is the most reliable fix?
  right:
    text: >-
      Convert the weights to one unit in a `PostToolUse` hook.
    why: >-
      It runs on each result before the model reads it, so the model only ever sees one unit.
  wrong:
    - text: >-
        Convert the weights to one unit in a `PreToolUse` hook.
      why: >-
        That runs before the call, when there is no result to convert.
    - text: >-
        Add a `convert_weight` tool for the agent to call on the results.
      why: >-
        The agent has to remember to call it, and forgetting the units is the fault.
    - text: >-
        Put a table of the carriers' units in the system prompt.
      why: >-
        This helps, but each conversion is still left to the model.

- id: exam-block-before-the-call
  topic: "1.5"
  scenario: >-
    A marketing agent may email at most 200 people without a manager's consent. A `PostToolUse` hook
    on `send_campaign` returns an error when the list is longer. The log shows the error on a
    campaign to 9,000 people, and all 9,000 received it. What should you do?
  right:
    text: >-
      Deny long lists in `PreToolUse`, ahead of any sending.
    why: >-
      Only a hook that runs before the tool can keep it from having its effect.
  wrong:
    - text: >-
        Have the hook raise an exception, so that the call is rolled back.
      why: >-
        The mail has gone by then. No hook undoes a tool's effects.
    - text: >-
        Have the hook replace the result with a refusal.
      why: >-
        The model would believe that nothing was sent, while 9,000 people have the mail.
    - text: >-
        Move the check to `Stop`, and fail the whole turn there.
      why: >-
        That runs later still, when the agent is about to finish.

- id: exam-denial-gives-a-reason
  topic: "1.5"
  scenario: >-
    A `PreToolUse` hook denies purchase orders above 5,000 euros, with the message "Denied". Such
    orders should go to `request_approval`. The agent tries the same order again a few times, and
    then tells the user that purchasing is down. What is the best change?
  right:
    text: >-
      Have the denial state the limit, and name the route for larger orders.
    why: >-
      The model reads the reason, and can take the right route once it knows the rule.
  wrong:
    - text: >-
        Have the hook lower the amount to 5,000 euros, and let the order go through.
      why: >-
        That places an order which nobody asked for, and evades the approval.
    - text: >-
        Have the hook end the session at the first denial, so that nothing is retried.
      why: >-
        The retries stop, and the order still never reaches an approver.
    - text: >-
        Have the denial say that it is final, and is not worth trying again.
      why: >-
        The agent would give up sooner, and still not know to ask for approval.

- id: exam-hook-covers-every-route
  topic: "1.5"
  scenario: >-
    A `PreToolUse` hook with the matcher `Write` keeps a coding agent from changing files under
    `contracts/`. After a run, a file there has changed, and the hook's log is empty. The agent's
    tools are `Read`, `Write` and `Edit`. What is the most likely explanation?
  right:
    text: >-
      The agent changed the file through `Edit`, a tool that the hook's matcher leaves out.
    why: >-
      A hook sees only the tools that its matcher names. It must cover each tool that can do the
      harm.
  wrong:
    - text: >-
        The hook ran only after the write, and was too late to keep the file as it was.
      why: >-
        `PreToolUse` runs before the call, and a hook that ran would have left a log line.
    - text: >-
        The model judged the change to be necessary, and chose to skip the hook.
      why: >-
        Hooks are run by the program around the model. The model has no say in that.
    - text: >-
        The hook had dropped out of a long context.
      why: >-
        A hook is code, and is not kept in the context.

- id: exam-redact-before-the-model
  topic: "1.5"
  scenario: >-
    A clinic's scheduling agent calls a vendor's `get_patient` tool, which you cannot change. The
    result holds the appointment data that the agent needs, and also a national id number, which
    must never be sent to the model. Which control meets both needs?
  right:
    text: >-
      A hook that strips the number from the tool's result
    why: >-
      The result is changed before it joins the conversation, so the number is in no request.
  wrong:
    - text: >-
        A hook that strips the number from the agent's final reply
      why: >-
        The user would not see it, but the model has already read it.
    - text: >-
        A hook that checks the tool's input, and denies the call
      why: >-
        The number is in the output, and a denied call leaves the agent with no appointment data.
    - text: >-
        A system prompt that says what the number is, and forbids its use
      why: >-
        The number would still be sent, along with the instruction to ignore it.

- id: exam-chain-for-known-steps
  topic: "1.6"
  scenario: >-
    Every grant application gets the same three reviews: eligibility, budget and scientific merit.
    One long prompt asks for all three, and the budget review is often thin or missing. The steps
    never vary, and auditors want to see each one's result. How should the work be split?
  right:
    text: >-
      As a fixed series of three focused calls, each with an output of its own
    why: >-
      Known steps suit a prompt chain. Each gets full attention, and leaves a result to inspect.
  wrong:
    - text: >-
        As a coordinator that decides, for each application, which reviews it should get
      why: >-
        There is nothing to decide, and a coordinator could leave a review out.
    - text: >-
        As three runs of the long prompt, of which the fullest answer is kept
      why: >-
        Each run has the same divided attention, so all three may skimp on the budget.
    - text: >-
        As one call for each page, each asking for all three reviews
      why: >-
        Each call still does three jobs, and none sees the whole application.

- id: exam-adapt-to-findings
  topic: "1.6"
  scenario: >-
    An agent is to find out why a shop's sales fell last month. The cause could lie in prices,
    traffic, stock or something that nobody has thought of. Your pipeline runs the same six queries
    each time. The second showed a collapse in mobile checkouts, and the other four ignored it.
    Which approach fits better?
  right:
    text: >-
      Begin with a broad survey, and choose each new query by what has turned up.
    why: >-
      In an open inquiry the useful steps are not known in advance, so the plan has to follow the
      evidence.
  wrong:
    - text: >-
        Extend the pipeline with a seventh query, which breaks mobile checkouts down by device.
      why: >-
        That fits last month's cause. Next month's will be somewhere else.
    - text: >-
        Ask for a complete plan of what to query, and hold the agent to it.
      why: >-
        A plan made before any finding is one more fixed pipeline.
    - text: >-
        Run the six queries in parallel, and give their results to a stronger model.
      why: >-
        It would be faster, and still nobody would follow up the clue.

- id: exam-local-then-cross-pass
  topic: "1.6"
  scenario: >-
    An agent reviews a building project's 18 specifications in one pass. It is thorough on the first
    few and cursory on the rest. You need the faults within each document, and also the places where
    two documents disagree. How should you split the review?
  right:
    text: >-
      A pass for each document, then a second kind of pass that compares their requirements
    why: >-
      Each document gets full attention, and the last pass looks only at what spans them.
  wrong:
    - text: >-
        A pass for each document, and a script that joins what they found
      why: >-
        No step ever sees two documents together, so disagreements go unnoticed.
    - text: >-
        Three separate passes of six documents, each looking for both kinds of fault
      why: >-
        A disagreement between documents in different groups cannot be seen.
    - text: >-
        One pass as now, on a model with a larger context window
      why: >-
        The documents already fit. More room does not spread attention more evenly.

- id: exam-split-by-dependency
  topic: "1.6"
  scenario: >-
    A coordinator must move a service to a new database. The parts are: design the schema, rewrite
    the orders module, rewrite the users module, and run the integration tests. Both rewrites need
    the schema, and they touch separate files. Which schedule is the fastest that is sound?
  right:
    text: >-
      The schema, then the two rewrites together, then the tests
    why: >-
      Each part starts as soon as what it needs exists, and the independent two overlap.
  wrong:
    - text: >-
        The schema together with the two rewrites, then the tests
      why: >-
        The rewrites would have to guess at a schema that does not exist yet.
    - text: >-
        The schema, then the two rewrites and the tests together
      why: >-
        The tests would run against code that is half rewritten.
    - text: >-
        The schema, then orders, then users, then the tests
      why: >-
        This is sound, but one rewrite waits for the other without needing it.

- id: exam-fork-keeps-the-baseline
  topic: "1.7"
  scenario: >-
    An analyst's session has spent two hours learning a retailer's sales data. She wants to try a
    speculative pricing idea with all of that knowledge. Tomorrow she will go on with the main
    analysis, whose history must show no trace of the idea. What should she do?
  right:
    text: >-
      Try the idea in a fork, and resume the original session tomorrow.
    why: >-
      The fork starts with the whole history, and what happens in it is not added to the original.
  wrong:
    - text: >-
        Try the idea in the original session, and fork from its end tomorrow.
      why: >-
        That fork copies the whole history, which by then includes the idea.
    - text: >-
        Try the idea in a new session, and resume the original tomorrow.
      why: >-
        The original stays clean, but the new session lacks the two hours of knowledge.
    - text: >-
        Try the idea in the original session, and compact it before going on tomorrow.
      why: >-
        A summary would mention the idea, and lose detail from the main analysis too.

- id: exam-stale-history
  topic: "1.7"
  scenario: >-
    You resume a six-week-old session about a cloud network. Since then nearly every resource has
    been replaced. The agent keeps quoting addresses from its old tool results, even after fetching
    new ones. Three requirements that were agreed in that session still apply. What is the best way
    forward?
  right:
    text: >-
      Open a new session with the three requirements, and inspect the network anew.
    why: >-
      This keeps what is still true, and leaves the outdated results behind.
  wrong:
    - text: >-
        Fork the session from its last turn, and carry on the work in the new branch.
      why: >-
        A fork copies the history, old results included.
    - text: >-
        Stay in the session, and have the agent fetch every one of the resources once more.
      why: >-
        It already mixes old results with new ones. More fetching removes none of the old.
    - text: >-
        Open a new session, and paste in the old transcript as background.
      why: >-
        The outdated addresses come along with it.

- id: exam-resume-the-right-session
  topic: "1.7"
  scenario: >-
    A service runs one agent session for each insurance claim, all from one directory. When a
    claimant writes again, it continues the most recent session. Under load, agents have begun to
    discuss other people's claims. What should the service do?
  right:
    text: >-
      Store the session's id with the claim, and look it up each time.
    why: >-
      An id names one history. The most recent session is just whichever claim was handled last.
  wrong:
    - text: >-
        Fork the most recent session, so that every claimant has a private branch.
      why: >-
        The branch would start with a copy of someone else's claim.
    - text: >-
        Continue as now, and begin each message with the claim's number.
      why: >-
        The other claim is still in the context, and this claim's history is not.
    - text: >-
        Handle one message at a time, so that sessions never overlap.
      why: >-
        The most recent session would still be the previous claimant's.

- id: exam-forks-do-not-merge
  topic: "1.7"
  scenario: >-
    From one session about a slow query you make two forks. The first finds that an index halves the
    time, and the second that a rewrite does not help. You then resume the original session and ask
    which is better. It knows of neither experiment. What should you do?
  right:
    text: >-
      Give it both findings in your next message.
    why: >-
      Histories part at the fork, and nothing flows back. Findings have to be carried over.
  wrong:
    - text: >-
        End both forks, so that their turns are merged into it.
      why: >-
        Ending a fork merges nothing. It remains a separate session.
    - text: >-
        Fork it a third time, since a new fork sees its siblings.
      why: >-
        A fork gets its parent's history only, and that holds neither experiment.
    - text: >-
        Ask the first fork to compare the two.
      why: >-
        The first fork ran one experiment, and cannot see the second fork's.

- id: exam-describe-the-boundary
  topic: "2.1"
  scenario: >-
    An HR agent has `search_policies` ("Searches documents") and `search_handbook` ("Searches
    company documents"). The first holds binding rules, and the second informal guides. Questions
    about leave entitlement go to either at random. What is the best first step?
  right:
    text: >-
      Rewrite both descriptions, so that they tell the model how the two collections differ.
    why: >-
      The model chooses by the descriptions, and these two give it nothing to go on.
  wrong:
    - text: >-
        Put a small classifier in front, which picks the tool for each question.
      why: >-
        This adds a component to make up for two sentences that nobody has written yet.
    - text: >-
        Add twenty sample questions to the system prompt, each with the tool to use.
      why: >-
        That costs tokens in every request, and leaves the tools as unclear for any other question.
    - text: >-
        Call both tools for each question, and merge what they return.
      why: >-
        It doubles the calls, and the agent still does not know which result is binding.

- id: exam-document-the-input
  topic: "2.1"
  scenario: >-
    An agent picks `get_shipment` at the right moments, but a third of its calls fail. It passes
    order numbers, tracking links and customers' names. The tool takes one parameter, `id`,
    described as "The id", and accepts only codes such as `SH-20417`. What should you change?
  right:
    text: >-
      The parameter's description, to give the format, an example and where such a code is found
    why: >-
      The model can only supply the right input if the definition says what that is.
  wrong:
    - text: >-
        The tool's name, to `get_shipment_details`, so that its purpose is harder to mistake
      why: >-
        The agent already picks the right tool. It is the input that it gets wrong.
    - text: >-
        The loop, to repeat a failed call up to three times before the agent sees the error
      why: >-
        The same wrong input fails each time.
    - text: >-
        The schema, to make `id` required, give it a type and allow no other parameters
      why: >-
        The agent does pass an `id`. It does not know which kind.

- id: exam-split-the-vague-tool
  topic: "2.1"
  scenario: >-
    A calendar agent has one tool, `manage`, with a free-text `instruction`. It can list, book and
    cancel meetings, and each action needs different details. Calls often lack a detail, and a
    request to "clear up Friday" cancelled meetings when a list was meant. What is the best
    redesign?
  right:
    text: >-
      Three tools of one action each, taking typed parameters
    why: >-
      Each purpose gets a clear contract, so the model knows what to supply and what will happen.
  wrong:
    - text: >-
        The same tool, and a separate model that works out what the instruction means
      why: >-
        The second model has to guess from the same vague text, with less context.
    - text: >-
        The same tool, with a description that asks for precise instructions
      why: >-
        Nothing would say which details each action needs, or keep reading apart from cancelling.
    - text: >-
        A tool for each calendar, all with the same free-text parameter
      why: >-
        This splits along the wrong line. Each tool is as vague as before.

- id: exam-prompt-overrides-description
  topic: "2.1"
  scenario: >-
    A shop's agent has well-described `search_catalog` and `get_order` tools, and chose between them
    well until last week. Now it calls `search_catalog` for "Where is the lamp I ordered?". The
    tools and the model are unchanged. The system prompt gained the line "Whenever a product is
    mentioned, search the catalog." What should you do?
  right:
    text: >-
      Reword that line, so that it applies to questions about what to buy.
    why: >-
      A keyword rule in the system prompt can outweigh good descriptions, and the fault began with
      this one.
  wrong:
    - text: >-
        Lengthen the description of `get_order`, with more examples of delivery questions.
      why: >-
        The descriptions worked before. This would set them against an instruction that is still
        there.
    - text: >-
        Merge the two tools into one, which searches products and orders alike.
      why: >-
        That redesigns two sound tools to get around one sentence.
    - text: >-
        Deny catalog searches in a hook when the message has the word "ordered".
      why: >-
        A second keyword rule would block fair searches, and miss "bought".

- id: exam-side-effects-in-description
  topic: "2.1"
  scenario: >-
    To answer "What would my bill be on the larger plan?", a telecom agent calls `plan_quote`,
    described as "Gets the price of a plan". With its default `apply=true`, the tool also moves the
    customer to that plan. Several were moved by mistake. You own the tool. What is the best fix?
  right:
    text: >-
      Move the change of plan into a second tool, so that a quote changes nothing.
    why: >-
      A tool should do what its name and description say. The model then chooses the effect
      knowingly.
  wrong:
    - text: >-
        Keep the tool, and tell the agent to use it only with care.
      why: >-
        The agent has no reason to think that getting a price is a risk.
    - text: >-
        Keep the default, and state in the output what was changed.
      why: >-
        The agent would learn of the change after it had been made.
    - text: >-
        Take the tool away, and let the agent estimate prices.
      why: >-
        The mistaken moves stop, and customers get guesses for prices.

- id: exam-errors-say-what-kind
  topic: "2.2"
  scenario: >-
    A ticketing tool answers "Operation failed" to a timeout, to a malformed date and to a sold-out
    show alike. The agent retries sold-out shows five times, and gives up on timeouts at once. What
    should the tool return?
  right:
    text: >-
      The kind of failure, with a flag for whether to retry
    why: >-
      The three cases call for retrying, correcting and explaining. The agent needs to tell them
      apart.
  wrong:
    - text: >-
        The server's stack trace, with the file, line and state at which the call failed
      why: >-
        A trace is long, may leak internals, and does not say what the caller should do.
    - text: >-
        The same message, with an instruction to retry exactly twice
      why: >-
        One policy cannot suit all three. Two of them never succeed on a retry.
    - text: >-
        A distinct internal number for each failure, such as 7014, and a request id
      why: >-
        A number means nothing to a model that has not been given its meaning.

- id: exam-outage-is-not-empty
  topic: "2.2"
  scenario: >-
    When its database is unreachable, a `find_recalls` tool catches the exception and returns `[]`.
    During an outage, the agent told a parent that a car seat had no recalls. It has two. How should
    the tool behave?
  right:
    text: >-
      Flag an outage as an error, and return `[]` for a search that ran and matched nothing.
    why: >-
      "Could not look" and "looked and found none" are different facts, and lead to different
      answers.
  wrong:
    - text: >-
        Flag both an outage and a search with no matches as errors, to be on the safe side.
      why: >-
        Then a product with no recalls looks like a fault, and the agent still cannot tell which it
        is.
    - text: >-
        Return `[]` in both cases, and write the outage to the server's log for the engineers on
        call.
      why: >-
        The agent does not read that log, and would give the same false assurance.
    - text: >-
        Retry in a loop until the database is back, and then return the matches.
      why: >-
        In a long outage the chat hangs, with no way to tell the parent why.

- id: exam-business-rule-error
  topic: "2.2"
  scenario: >-
    An airline's `change_seat` tool rejects exit-row seats for children, as the law requires. It
    returns an error with "Request failed, try again later". The agent tries repeatedly, and then
    advises the family to come back tomorrow. What should the error say?
  right:
    text: >-
      That a fixed rule bars children from the exit rows, though any other row is allowed
    why: >-
      The agent can then stop retrying, explain the rule, and offer a seat that is permitted.
  wrong:
    - text: >-
        That the failure is temporary, and how many seconds to wait before the next attempt
      why: >-
        It is not temporary. No wait makes the seat legal.
    - text: >-
        That the input is invalid, and that the seat number's format should be checked
      why: >-
        The input is well formed. The agent would try other spellings of the same seat.
    - text: >-
        That permission is lacking, and that the agent should sign in again
      why: >-
        No credentials lift the rule, so this sends the agent down another dead end.

- id: exam-tool-exception-goes-back
  topic: "2.2"
  scenario: >-
    In your own agent loop, a `read_invoice` tool raises an exception when the model mistypes a file
    name. The exception ends the run, and twenty minutes of work are lost. What should the loop do
    with it?
  right:
    text: >-
      Send a `tool_result` with `is_error` set, and a message that names the missing file.
    why: >-
      The call gets its answer, and the model can correct the name and carry on.
  wrong:
    - text: >-
        Send a `tool_result` with empty output, and let the run continue.
      why: >-
        The model would take the invoice to be blank, and build on that.
    - text: >-
        Leave that call unanswered, and send the next request with the results of the other calls.
      why: >-
        The API refuses a request in which a `tool_use` has no result.
    - text: >-
        Run the call again with the same input, pausing longer each time.
      why: >-
        A mistyped name is not a temporary fault. It fails on each attempt.

- id: exam-validation-error-guides
  topic: "2.2"
  scenario: >-
    An MCP tool books meeting rooms for at most 120 minutes. Given 180, it returns `isError` with
    the text "Invalid input". The agent then changes the room, the date and the title in turn, and
    never the length. Which change helps most?
  right:
    text: >-
      Have the error name the length as the fault, and give the limit.
    why: >-
      Knowing the field and its limit, the agent can correct the call, or tell the user, at the next
      step.
  wrong:
    - text: >-
        Flag the error as retryable, and say after what delay to try again.
      why: >-
        It already keeps trying. It does not know what to change.
    - text: >-
        Cut the length to 120 minutes, and send back a success.
      why: >-
        The user would believe that the room is theirs for three hours.
    - text: >-
        Raise a protocol error instead of `isError`.
      why: >-
        That is for faults of the protocol, and it says no more about which field is wrong.

- id: exam-too-many-tools
  topic: "2.3"
  scenario: >-
    An operations agent has 34 tools, for billing, shipping and stock. Their descriptions are clear
    and distinct. It chose well with 8 tools, and has chosen worse with each batch that was added.
    Nearly every request concerns just one of the three areas. What is the best change?
  right:
    text: >-
      Divide the tools among three subagents, by area.
    why: >-
      Each agent then chooses among a few tools that all bear on its job.
  wrong:
    - text: >-
        Give three subagents all 34 tools, so that each can focus on one area.
      why: >-
        Each still faces the same 34 choices, and can stray out of its area.
    - text: >-
        Fold the 34 into one tool, with a free-text argument for the operation.
      why: >-
        The choice is as large as before, and has lost its schemas.
    - text: >-
        Lengthen each description with examples of its input and output.
      why: >-
        They are clear already. The trouble grew with the number of tools.

- id: exam-narrow-tool-for-common-need
  topic: "2.3"
  scenario: >-
    A report writer has no tools. About thirty times a report it needs an exchange rate, and each
    time it returns to the coordinator, which starts a researcher. Once or twice a report it needs
    real research. The round trips double the run time. What is the best change?
  right:
    text: >-
      Give the writer a rate look-up, and keep research where it is.
    why: >-
      A narrow tool serves the frequent, simple need, and the writer's role stays as it was.
  wrong:
    - text: >-
        Give the writer the researcher's tools, and let it find what it needs.
      why: >-
        A writer with open search tends to do research of its own, outside the coordinator's view.
    - text: >-
        Have the writer use rates from its own knowledge, and mark them as approximate.
      why: >-
        This saves the time by giving up correct figures.
    - text: >-
        Keep the round trips, and give the researcher a faster model.
      why: >-
        Thirty round trips remain, each to start an agent for one number.

- id: exam-constrain-the-tool
  topic: "2.3"
  scenario: >-
    A subagent answers questions about sales, with a `run_sql` tool that has full rights on the
    database. Its questions vary too widely for fixed queries. It has twice read the salaries table,
    and once updated a row. What is the best way to keep it to its job?
  right:
    text: >-
      Connect it through a read-only account, limited to the sales tables.
    why: >-
      The tool keeps its flexibility, and loses the powers that the role does not need.
  wrong:
    - text: >-
        Reject any query whose text contains the word "UPDATE" or the word "salaries".
      why: >-
        A list of bad words misses `DELETE`, views and every other private table.
    - text: >-
        Rename the tool `read_sales`, and state that it is for sales data only.
      why: >-
        The model may stray less often, but the tool can do all that it could before.
    - text: >-
        Record its queries, and let the coordinator review them after each task.
      why: >-
        By then the data has been read or changed.

- id: exam-coordinator-does-it-all
  topic: "2.3"
  scenario: >-
    A coordinator has `Task`, and also the search and fetch tools of its researchers. Though told to
    delegate, it often searches by itself, fills its context with web pages, and plans badly
    afterwards. It has no need of the web for planning. What is the most dependable fix?
  right:
    text: >-
      Take search and fetch away from it, and let the researchers keep theirs.
    why: >-
      An agent cannot drift into work for which it has no tools. Delegating becomes its way to the
      web.
  wrong:
    - text: >-
        Take the web tools from the researchers, and leave them with one owner.
      why: >-
        The coordinator would then have to do all of the searching.
    - text: >-
        Repeat the instruction to delegate at the end of the coordinator's prompt.
      why: >-
        It may help, but the instruction is already being passed over.
    - text: >-
        Compact the coordinator's history, and keep only what the plan needs.
      why: >-
        This treats the symptom, and each summary loses some of the plan's detail.

- id: exam-retry-with-the-error
  topic: "4.4"
  scenario: >-
    An agent extracts bank statements to JSON. For 6% of them, your validator finds that the
    transactions do not add up to the closing balance, usually because a debit was read as a credit.
    Sending the same request again seldom helps. What should the retry hold?
  right:
    text: >-
      The statement, the failed extraction, and the amount by which the sum is off
    why: >-
      With the source, its own attempt and the exact fault, the model can find the line and mend it.
  wrong:
    - text: >-
        The failed extraction and the amount by which it is off, without the statement
      why: >-
        With no source to check, the model can only make the numbers agree by inventing a change.
    - text: >-
        The statement, and a warning that the last attempt was wrong and more care is needed
      why: >-
        It is not told what was wrong, so it is likely to read the line the same way.
    - text: >-
        The statement, a stricter schema for the amounts, and a sample output
      why: >-
        The amounts already have the right type. A schema does not check a sum.

- id: exam-retry-cannot-find-it
  topic: "4.4"
  scenario: >-
    A pipeline extracts a required `policy_number` from claim letters, and retries with the
    validator's message when it is missing. Some letters give no number at all. For those, the third
    or fourth retry returns a well-formed number that belongs to nobody. What should you change?
  right:
    text: >-
      Let the field be null when a letter has no number.
    why: >-
      No retry can extract what the source lacks. The model needs a truthful way to say so.
  wrong:
    - text: >-
        Allow more retries, and keep a number once two attempts have agreed on it.
      why: >-
        Two guesses can agree, and the number is still not in the letter.
    - text: >-
        Tighten the field's pattern, so that an invented number fails validation.
      why: >-
        The invented numbers are well formed, and would follow a tighter pattern too.
    - text: >-
        Send the retries, with the letter and the error, to a stronger model.
      why: >-
        No model can read a number that is not there.

- id: exam-schema-checks-shape
  topic: "4.4"
  scenario: >-
    Since you began to enforce a JSON schema, every lease extraction parses and has all of its
    fields. Yet some have a start date later than the end date, because the two were swapped. A
    colleague says that the schema rules out such errors. What is the right response?
  right:
    text: >-
      Compare the dates in code, and ask again when they are out of order.
    why: >-
      A schema guarantees the shape. Whether the values make sense together needs a check of its
      own.
  wrong:
    - text: >-
        Turn on strict mode, which checks the output against what the lease says.
      why: >-
        Strict mode holds the output to the schema, and knows nothing of what the lease says.
    - text: >-
        Mark both dates as required, and give them the `date` format.
      why: >-
        Swapped dates are both present, and both well formed.
    - text: >-
        Retry whenever the output fails to parse, quoting the parser's message.
      why: >-
        These outputs all parse, so that retry never runs.

- id: exam-bound-the-retries
  topic: "4.4"
  scenario: >-
    An extractor retries with the validator's message until its output passes. Of the documents that
    fail at first, 95% pass by the second retry. The rest are illegible scans, which almost never
    pass, and which now make up half of the bill. What is the best policy?
  right:
    text: >-
      Stop after the second retry, at which point the document goes to a person for review.
    why: >-
      Retries pay off early or not at all. What is left is marked as failed, and goes where it can
      be solved.
  wrong:
    - text: >-
        Stop after two retries, and store the last attempt with the records that passed.
      why: >-
        Data that is known to be invalid would be mixed with the good.
    - text: >-
        Stop retrying altogether, and queue every failure for a person.
      why: >-
        People would get twenty times as many documents, most of which a retry would have mended.
    - text: >-
        Keep retrying, and wait twice as long before each new attempt.
      why: >-
        Backing off helps with an overloaded service. A scan gets no clearer with time.

- id: exam-facts-outside-the-summary
  topic: "5.1"
  scenario: >-
    A mortgage agent's long chats are summarised whenever they near the context limit. After two
    summaries, "4.15% fixed until 30 June, reference M-2291" has become "a rate was discussed", and
    the agent quotes a wrong rate. What is the best fix?
  right:
    text: >-
      Keep such figures in a block of facts that is sent whole with every request.
    why: >-
      What must stay exact is held outside the part that is summarised, so no summary can blur it.
  wrong:
    - text: >-
        Summarise more often, so that each summary can cover less of the chat.
      why: >-
        Each pass is another chance to lose a detail.
    - text: >-
        Tell the agent to think back to the original messages before it quotes any figure.
      why: >-
        Those messages are no longer in the request.
    - text: >-
        Drop the oldest messages instead of summarising them.
      why: >-
        The rate would vanish outright once its message was the oldest.
  today: >-
    Current models tie each thinking block to all that came before it. If your code rewrites the
    history or the system prompt, strip the earlier thinking too.

- id: exam-trim-tool-results
  topic: "5.1"
  scenario: >-
    A car-rental agent's `get_booking` tool returns 90 fields, of which the agent uses six. In chats
    with fleet customers it looks up dozens of bookings. The context fills within fifteen turns,
    nine tenths of it with those results. What should you do first?
  right:
    text: >-
      Cut each result down to the useful fields before it enters the history.
    why: >-
      This removes the bulk at its source, and loses nothing that the agent uses.
  wrong:
    - text: >-
        Summarise the customer's messages every five turns, and keep the results whole.
      why: >-
        The messages are a small part of the context, and the part whose wording matters.
    - text: >-
        Cache the prompt, so that the earlier results stop counting towards the window.
      why: >-
        Cached tokens cost less, and take up just as much of the window.
    - text: >-
        State which six fields matter, and tell the agent to read only those.
      why: >-
        Ignored fields are still sent in every request.

- id: exam-lost-in-the-middle
  topic: "5.1"
  scenario: >-
    A writer gets twelve researchers' reports as one unbroken text, which fits well within its
    window. Its briefings draw on the first and last reports, and miss key findings from the middle
    ones. When you shuffle the reports, different findings go missing. What is the best change?
  right:
    text: >-
      Put a digest of the key points first, and a heading on every report.
    why: >-
      Material in the middle of a long input gets the least attention. This puts what matters where
      it is seen.
  wrong:
    - text: >-
        Move to a model with a larger window, so that the middle is not cut out.
      why: >-
        Nothing is being cut. The text fits already.
    - text: >-
        Ask the researchers in the middle for longer reports of what they found.
      why: >-
        The loss follows the position, and a longer input has a longer middle.
    - text: >-
        Sort the reports by date, so that the writer reads them in a natural order.
      why: >-
        Some reports would still be in the middle, as the shuffling showed.

- id: exam-recover-locally
  topic: "5.3"
  scenario: >-
    A patent searcher's API drops about one request in ten, and a second try nearly always works.
    The subagent reports each drop to the coordinator at once, which starts a new searcher from the
    beginning. Now and then the API also rejects the account's key. How should failures be handled?
  right:
    text: >-
      The subagent retries a drop a few times, but passes a rejected key up to the coordinator.
    why: >-
      Temporary faults are cheapest to mend where they occur. The coordinator hears of those that
      need a decision.
  wrong:
    - text: >-
        The subagent retries every failure until it succeeds, and reports only its findings.
      why: >-
        A rejected key never succeeds, so the subagent would hang.
    - text: >-
        The subagent skips any request that fails, and returns what it found as complete.
      why: >-
        A tenth of the search would be missing, and nobody would know.
    - text: >-
        The coordinator starts two searchers each time, and uses whichever has no failure.
      why: >-
        This doubles the cost, and in a long search both will meet a drop.

- id: exam-failure-with-context
  topic: "5.3"
  scenario: >-
    A subagent is to collect court rulings from three databases. It finishes two, and the third
    refuses its login. It returns "Search unavailable". The coordinator discards the task and starts
    it again, with the same outcome. What should the subagent have returned?
  right:
    text: >-
      The rulings that it has, plus the name of the third database and the cause of the failure
    why: >-
      The coordinator can keep the work that is done, and decide about the one gap.
  wrong:
    - text: >-
        The rulings that it found, presented as the result of its task
      why: >-
        The coordinator would take a partial search for a full one.
    - text: >-
        A standard failure code, which is the same for each task and each cause
      why: >-
        That is what it has now. It hides both the cause and the finished work.
    - text: >-
        Its whole transcript, with each request, each page and each error
      why: >-
        The cause would be buried in bulk that the coordinator's context should be spared.

- id: exam-report-the-gap
  topic: "5.3"
  scenario: >-
    Six subagents each check one supplier for safety violations. One fails for good, because a
    regulator's site is closed for the week. The coordinator knows this, but passes only the five
    results to the writer. The report, which is due today, says "No supplier has violations." What
    should happen?
  right:
    text: >-
      The writer is told of the failure, and the report marks that supplier as unchecked.
    why: >-
      The five results are delivered, and the reader can see how far the conclusion reaches.
  wrong:
    - text: >-
        The run ends with an error, and no report goes out until all six have been checked.
      why: >-
        Five sound results would be withheld, and the deadline missed.
    - text: >-
        The writer leaves that supplier's name out, and keeps the conclusion.
      why: >-
        The reader would still take "no supplier" to cover all six.
    - text: >-
        The report states that its findings are automated, and that errors are possible.
      why: >-
        That does not say which supplier is in doubt, and casts doubt on the five that were checked.

- id: exam-sources-survive-merging
  topic: "5.6"
  scenario: >-
    Researchers return each claim with its source. A merging step condenses their findings into
    flowing prose, with one list of sources at the end. The writer then attaches citations, and a
    third of them point to the wrong document. What is the best fix?
  right:
    text: >-
      Have the merging step keep each claim and its source together, as a record.
    why: >-
      The link is lost in that step, and nothing later can restore it except by guessing.
  wrong:
    - text: >-
        Ask the researchers to record a page and a quotation with their findings.
      why: >-
        Their output is sound. The merging step would detach the added detail too.
    - text: >-
        Have the writer cite the whole list at the end of every paragraph.
      why: >-
        No citation would be missing, and none would say what supports a claim.
    - text: >-
        Give the writer the titles, and let it work out which claim is from which.
      why: >-
        That is the guessing which gets a third of them wrong.

- id: exam-conflict-stays-visible
  topic: "5.6"
  scenario: >-
    For the same city and year, a census office reports 12% of homes as empty, and a university
    survey 19%. Both are credible, and they define "empty" differently. A subagent finds both while
    preparing figures for a housing report. What should it pass on?
  right:
    text: >-
      Both figures, each with its source and definition, marked as differing
    why: >-
      The disagreement is a finding. With the definitions, a reader can see why, and which figure
      suits.
  wrong:
    - text: >-
        Only the census figure, with its source, its date and its definition
      why: >-
        This hides a credible result, which may use the definition that the reader needs.
    - text: >-
        The mean of the two figures, with both of the sources cited for it
      why: >-
        Neither source says 15.5%, so both citations would be false.
    - text: >-
        Neither figure, until a third source has settled which is right
      why: >-
        They measure different things, so no third figure can settle it.

- id: exam-many-copies-one-source
  topic: "5.6"
  scenario: >-
    Four subagents each report that a battery plant will employ 8,000 people, and each cites a
    different news site. The writer calls the figure "confirmed by four independent sources". All
    four articles quote one press release. What should the findings have recorded?
  right:
    text: >-
      Where each article got the figure from, along with the passage that gives it
    why: >-
      Following a claim to its origin shows that there is one source, repeated four times.
  wrong:
    - text: >-
        How confident each subagent was in the figure, on a scale that all of them share
      why: >-
        All four could be confident, and it would still be one press release.
    - text: >-
        How many other sites were found with the same figure, and which they are
      why: >-
        More copies would make the one source look stronger still.
    - text: >-
        When each article was fetched, and by which of the subagents
      why: >-
        That traces your own system's work, and not where the claim came from.
