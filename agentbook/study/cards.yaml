# Flashcards on multi-agent design with Claude. Model-written and unofficial.
# Ids are stored in students' progress, so an id must never change.

- id: card-description-or-prompt
  topic: defining
  exam_topic: "1.2"
  front: >-
    Which part of an agent's definition does a coordinator choose it by?
  back: >-
    The description, which should say when to use the agent. The prompt tells the agent how to work
    once it is chosen.

- id: card-tool-to-delegate
  topic: defining
  exam_topic: "1.3"
  front: >-
    Which tool must an agent have in order to delegate?
  back: >-
    `Task`, which today's SDK names `Agent`. No prompt can stand in for it.

- id: card-least-privilege
  topic: defining
  exam_topic: "2.3"
  front: >-
    Which tools should a subagent get?
  back: >-
    The fewest that its job needs. One that only reviews code can do with `Read`, `Grep` and `Glob`.

- id: card-model-inherit
  topic: defining
  exam_topic: "1.2"
  front: >-
    What does `model: inherit` mean?
  back: >-
    The subagent runs on the same model as its parent.

- id: card-project-or-user
  topic: defining
  exam_topic: "1.3"
  front: >-
    A project agent and a user agent have the same name. Which wins?
  back: >-
    The project's, in `.claude/agents/`, wins over the user's, in `~/.claude/agents/`.

- id: card-output-contract
  topic: defining
  exam_topic: "1.3"
  front: >-
    A system prompt has `<role>` and `<constraints>` sections. Which third section tells
    the agent what its caller expects?
  back: >-
    An output contract: what to hand back, and in what form.

- id: card-subagent-needs-answer
  topic: defining
  exam_topic: "1.2"
  front: >-
    What should a subagent do with a question that only the user can answer?
  back: >-
    Return it to the coordinator. A subagent cannot ask the user.

- id: card-what-subagent-sees
  topic: context
  exam_topic: "1.3"
  front: >-
    How much of its parent's conversation does an ordinary subagent see?
  back: >-
    None. Whatever it needs from there must be written into its task.

- id: card-what-comes-back
  topic: context
  exam_topic: "1.3"
  front: >-
    What part of a subagent's work enters its parent's context?
  back: >-
    Only its final answer. What it read on the way stays in its own context.

- id: card-hand-over-findings
  topic: context
  exam_topic: "1.3"
  front: >-
    What should a coordinator hand to the agent that writes the report?
  back: >-
    The complete findings, with their sources. The writer cannot recover what a summary left out.

- id: card-claim-and-source
  topic: context
  exam_topic: "5.6"
  front: >-
    What form keeps a claim tied to its source across handoffs?
  back: >-
    A record with the claim in one field and its URL, document or page in others.

- id: card-why-dates
  topic: context
  exam_topic: "5.6"
  front: >-
    Why should a finding carry a date?
  back: >-
    So that figures from different times are not mistaken for a contradiction.

- id: card-real-conflict
  topic: context
  exam_topic: "5.6"
  front: >-
    Two credible sources disagree about the same period. What should the report do?
  back: >-
    Give both figures, each with its source, and say that they conflict.

- id: card-trace-a-citation
  topic: context
  exam_topic: "5.6"
  front: >-
    How do you find where a citation was lost or changed?
  back: >-
    Compare what each agent received with what it passed on. The fault is at the first step where
    the source goes in right and does not come out right.

- id: card-run-together
  topic: parallel
  exam_topic: "1.3"
  front: >-
    How does a coordinator make foreground subagents run at the same time?
  back: >-
    It makes all the `Task` calls in one response.

- id: card-when-to-wait
  topic: parallel
  exam_topic: "1.6"
  front: >-
    When must a task wait for another, even with separate files?
  back: >-
    When it needs the other's result. Start it afterwards, with that result in its prompt.

- id: card-parallel-time
  topic: parallel
  exam_topic: "1.6"
  front: >-
    Three subagents run in parallel and take 20, 30 and 50 seconds. How long is the wait?
  back: >-
    About 50 seconds, the time of the slowest. One after another they would take 100.

- id: card-when-background
  topic: parallel
  exam_topic: "1.6"
  front: >-
    When is a background subagent better than a foreground one?
  back: >-
    When the caller has useful work to do before it needs the result.

- id: card-task-output-or-resume
  topic: parallel
  exam_topic: "1.7"
  front: >-
    In the classic tool set, how does `TaskOutput` differ from `resume`?
  back: >-
    `TaskOutput` collects the result of work already started. `resume` gives an earlier subagent
    more work, with its history intact.

- id: card-goal-not-script
  topic: parallel
  exam_topic: "1.3"
  front: >-
    What should an open-ended task give in place of a list of steps?
  back: >-
    The goal and the criteria for a good result, so that the subagent can adapt its method.

- id: card-function-or-agent
  topic: parallel
  exam_topic: "1.6"
  front: >-
    When does a plain function beat an agent?
  back: >-
    When an exact rule gives the answer, as in adding, sorting or checking a format.

- id: card-pipeline
  topic: orchestration
  exam_topic: "1.4"
  front: >-
    Which pattern fits fixed steps that each need the result of the one before?
  back: >-
    A pipeline. When the order must hold, let code run it.

- id: card-fan-out
  topic: orchestration
  exam_topic: "1.6"
  front: >-
    Which pattern fits many independent pieces that feed one answer?
  back: >-
    A fan-out: run the pieces in parallel, then join their results in one step.

- id: card-conditional
  topic: orchestration
  exam_topic: "1.2"
  front: >-
    Which pattern fits a costly specialist that few inputs need?
  back: >-
    Conditional spawning: run a cheap check first, and start the specialist only if it is called
    for.

- id: card-loop-bound
  topic: orchestration
  exam_topic: "4.4"
  front: >-
    What does a review loop need besides a test for passing?
  back: >-
    A cap on rounds, enforced in code. A draft that reaches the cap is reported as not passed.

- id: card-typed-result
  topic: orchestration
  exam_topic: "4.4"
  front: >-
    What should a subagent return when code will branch on its answer?
  back: >-
    A typed result, validated against a schema. That checks its shape, though not its truth.

- id: card-failure-or-empty
  topic: orchestration
  exam_topic: "5.3"
  front: >-
    Why must a failed search not return an empty list?
  back: >-
    The coordinator would take it for "nothing exists". It needs to know of the failure to retry or
    to report the gap.

- id: card-narrow-split
  topic: orchestration
  exam_topic: "1.2"
  front: >-
    Every subagent did its task well, yet whole subjects are missing. Where do you look first?
  back: >-
    At how the coordinator divided the question. Nobody researches what was never assigned.

- id: card-when-resume
  topic: sessions
  exam_topic: "1.7"
  front: >-
    When should you resume a session?
  back: >-
    When you are continuing the same work and its history is still mostly true.

- id: card-when-fork
  topic: sessions
  exam_topic: "1.7"
  front: >-
    When should you fork a session?
  back: >-
    When you want to try alternatives from one shared history, without their seeing each other.

- id: card-when-fresh
  topic: sessions
  exam_topic: "1.7"
  front: >-
    When is a new session with a summary better than resuming?
  back: >-
    When much of the history is stale or clutter, and only its conclusions are worth keeping.

- id: card-fork-and-original
  topic: sessions
  exam_topic: "1.7"
  front: >-
    What does a turn in a fork add to the original session's history?
  back: >-
    Nothing. The fork is a separate session with its own id.

- id: card-stale-files
  topic: sessions
  exam_topic: "1.7"
  front: >-
    A few files changed since a session read them. What do you tell it on resuming?
  back: >-
    Which files changed, so that it reads them again. Its history still holds the old contents.

- id: card-fair-comparison
  topic: sessions
  exam_topic: "1.7"
  front: >-
    What may differ between the branches of a fair comparison?
  back: >-
    Only the thing that you are testing. The starting history, the cases and the scoring stay the
    same.

- id: card-why-repeat
  topic: sessions
  exam_topic: "1.7"
  front: >-
    Why run each strategy more than once before you pick a winner?
  back: >-
    A model's output varies from run to run, so a single win may be chance.

- id: card-what-worktree-gives
  topic: safety
  exam_topic: "1.6"
  front: >-
    What does a worktree give an agent?
  back: >-
    Its own copy of the repository's files, so that its edits stay apart until you merge them.

- id: card-worktree-limit
  topic: safety
  exam_topic: "2.3"
  front: >-
    Does a worktree keep an agent from a live database?
  back: >-
    No. It separates files, and leaves credentials and the network as they were.

- id: card-rule-that-must-hold
  topic: safety
  exam_topic: "1.4"
  front: >-
    Where does a rule belong if it must hold every time?
  back: >-
    In code: a tool list, a permission rule, a hook or the tool itself. A prompt only makes a breach
    less likely.

- id: card-hook-that-blocks
  topic: safety
  exam_topic: "1.5"
  front: >-
    Which hook can stop a tool call: `PreToolUse` or `PostToolUse`?
  back: >-
    `PreToolUse`. The other runs when the call has already had its effect.

- id: card-when-approval
  topic: safety
  exam_topic: "1.4"
  front: >-
    Which calls are worth a person's approval?
  back: >-
    Those that are costly or cannot be undone, and that no fixed rule can decide. Asking about
    everything teaches people to stop reading.

- id: card-prompt-injection
  topic: safety
  exam_topic: "2.3"
  front: >-
    What is prompt injection?
  back: >-
    Text in what an agent reads, such as a page or a ticket, that is written to be taken for
    instructions.

- id: card-contain-injection
  topic: safety
  exam_topic: "2.3"
  front: >-
    How do you limit the harm that an injected instruction can do?
  back: >-
    Keep secrets and powerful tools away from the agent that reads untrusted text. Treat its output
    as untrusted too.

- id: card-today-tool-name
  topic: today
  front: >-
    What is the `Task` tool called in today's SDK?
  back: >-
    `Agent`. The old name is still accepted in definitions.

- id: card-today-allowed-tools
  topic: today
  front: >-
    What does the `allowedTools` option do in today's SDK?
  back: >-
    It approves the listed tools in advance and removes none. Use `tools` or `disallowedTools` to
    restrict.

- id: card-today-default-mode
  topic: today
  front: >-
    In today's SDK, does a subagent start in the foreground or the background by default?
  back: >-
    In the background. The call confirms the launch, and the result comes later.

- id: card-today-task-output
  topic: today
  front: >-
    What takes the place of `TaskOutput` in today's SDK?
  back: >-
    Reading the task's output file. A notification says when the task has ended.

- id: card-today-which-resume
  topic: today
  front: >-
    Which `resume` is gone from today's SDK: the session's or the `Task` tool's?
  back: >-
    The tool's: `SendMessage` now continues a subagent. Sessions are still resumed with `resume`.

- id: card-today-fork-files
  topic: today
  front: >-
    In today's SDK, does a forked session get its own files?
  back: >-
    No. Only the conversation is copied, so forks in one directory see each other's edits.

- id: card-today-nesting
  topic: today
  front: >-
    In today's SDK, can a subagent start subagents?
  back: >-
    Yes, if it has `Agent`, which an omitted tool list includes. By default they nest to three
    levels below the main agent.

- id: card-loop-stop-reasons
  topic: "1.1"
  front: >-
    Which `stop_reason` keeps an agent loop going, and which ends it normally?
  back: >-
    On `tool_use`, run the calls and send their results. On `end_turn`, finish.

- id: card-loop-results
  topic: "1.1"
  front: >-
    A response makes three tool calls. What must the next message hold?
  back: >-
    Three `tool_result` blocks, each with its call's id, ahead of any text.

- id: card-loop-max-tokens
  topic: "1.1"
  front: >-
    A response stops with `max_tokens` in the middle of a tool call. Do you run the call?
  back: >-
    No. Its input may be incomplete. Ask again with a higher limit.

- id: card-loop-cap
  topic: "1.1"
  front: >-
    What is a cap on an agent's turns for?
  back: >-
    It is a safety net against a runaway. Reaching it means unfinished, and `end_turn` is the normal
    way to stop.

- id: card-hub
  topic: "1.2"
  front: >-
    Why do subagents report to the coordinator, and not to each other?
  back: >-
    So that one place sees every result and failure, and decides what each agent is told.

- id: card-coordinator-jobs
  topic: "1.2"
  front: >-
    What are a coordinator's jobs?
  back: >-
    To divide the request, choose the subagents, brief them, check and combine their results, and
    delegate again for any gap.

- id: card-handoff-to-a-person
  topic: "1.4"
  front: >-
    What does a handoff to a person hold, if they cannot see the chat?
  back: >-
    Who and what it concerns, the exact figures, what was found and tried, and a proposed next step.

- id: card-hook-after
  topic: "1.5"
  front: >-
    What is a `PostToolUse` hook good for?
  back: >-
    Changing a result before the model reads it: converting units, trimming fields or removing
    secrets. Also for logging.

- id: card-hook-reason
  topic: "1.5"
  front: >-
    What should a hook say when it denies a call?
  back: >-
    Which rule applies, and what to do instead. The model reads the reason.

- id: card-hook-matcher
  topic: "1.5"
  front: >-
    A hook guards `Write`. What else can change a file?
  back: >-
    `Edit`, `Bash` and any other tool that writes. A hook runs only for the tools that it matches.

- id: card-chain-or-adapt
  topic: "1.6"
  front: >-
    When does a fixed chain of steps beat a plan that adapts?
  back: >-
    When the steps are known in advance. In an open inquiry, each finding decides the next step.

- id: card-tool-what-model-sees
  topic: "2.1"
  front: >-
    What does a model know about a tool?
  back: >-
    Its name, its description and its input schema. It never sees the code.

- id: card-tool-description
  topic: "2.1"
  front: >-
    What does a good tool description say?
  back: >-
    What the tool does and returns, the form of its inputs, its limits and side effects, and when to
    use another tool.

- id: card-tool-confused
  topic: "2.1"
  front: >-
    A model confuses two tools. What do you try first?
  back: >-
    Names and descriptions that tell them apart. Then look for wording in the system prompt that
    favours one.

- id: card-error-contents
  topic: "2.2"
  front: >-
    What should a tool's error tell the model?
  back: >-
    The kind of failure, whether a retry can help, and what to change or do next.

- id: card-error-kinds
  topic: "2.2"
  front: >-
    A timeout, a malformed input, a broken business rule and a denied permission: which is worth
    repeating unchanged?
  back: >-
    Only the timeout. Correct the input, explain the rule, and escalate the permission.

- id: card-error-flag
  topic: "2.2"
  front: >-
    How is a tool's result marked as a failure?
  back: >-
    With `is_error` on the `tool_result` in the Messages API, and `isError` in MCP.

- id: card-too-many-tools
  topic: "2.3"
  front: >-
    What happens as one agent is given more and more tools?
  back: >-
    It chooses among them less reliably, and strays from its role. Divide them among subagents by
    job.

- id: card-retry-contents
  topic: "4.4"
  front: >-
    What goes into a retry after a failed validation?
  back: >-
    The source, the failed output, and exactly what was wrong with it.

- id: card-retry-useless
  topic: "4.4"
  front: >-
    When can no retry mend an extraction?
  back: >-
    When the source lacks the information. Allow a null, or the model may invent a value.

- id: card-schema-limits
  topic: "4.4"
  front: >-
    Which errors does an enforced schema leave possible?
  back: >-
    Errors of meaning: a wrong value, swapped fields, or items that do not add up. Check those in
    code.

- id: card-summary-loses
  topic: "5.1"
  front: >-
    What do repeated summaries lose first, and how do you keep it?
  back: >-
    Exact figures, dates and ids. Keep them in a block of facts that is never summarised.

- id: card-long-input-middle
  topic: "5.1"
  front: >-
    Which part of a long input is most easily overlooked?
  back: >-
    The middle. Put the key findings first, and give the rest headings.

- id: card-trim-results
  topic: "5.1"
  front: >-
    Tool results are filling the context. What is the first remedy?
  back: >-
    Cut each to the fields that matter, before it enters the history.

- id: card-failure-report
  topic: "5.3"
  front: >-
    What should a subagent that failed give its coordinator?
  back: >-
    What failed and why, what it tried, any partial results, and what else might work.

- id: card-failure-local
  topic: "5.3"
  front: >-
    Which failures should a subagent handle itself?
  back: >-
    Temporary ones, with a few retries. It reports those that it cannot resolve.
