"""The labs of notebooks/labs.ipynb: each with its check, a hint and a solution."""

from collections.abc import Sequence
from itertools import permutations

from agentbook.analysis.citations import Citations, check_citations
from agentbook.analysis.diagnosis.context import MIN_BORROWED_WORDS
from agentbook.analysis.diagnosis.facts import news_in, telling_words
from agentbook.analysis.linting import (
    MIN_SCRIPT_STEPS,
    orders_in,
    picks_blindly,
    sets_a_standard,
    states_a_want,
)
from agentbook.analysis.sources import places_in
from agentbook.core.errors import shorten, some_of
from agentbook.core.records import TaskRecord
from agentbook.engine.state import RunState
from agentbook.models.catalog import OFFLINE
from agentbook.models.offline.prompts import Aspect, cues_in, sentences, split_prompt
from agentbook.study.verdicts import Doubt, Lab, Requirements, unless
from agentbook.views.labels import count


def delegation(run: RunState) -> Requirements:
    top = run.record.top
    yield (
        "The coordinator can delegate",
        unless("Task" in top.tools, f"{top.agent} has {some_of(top.tools) or 'no tools'}."),
    )
    yield from _readers_report(run)
    yield from _answer_uses_readers(run)


def context(run: RunState) -> Requirements:
    yield from _readers_report(run)
    yield from _writer_follows(run)
    writer = _later(run)[0]
    lacking = [reader for reader in _readers(run) if not _draws_on(writer.prompt, reader)]
    yield (
        "The writer is told what each reader found",
        unless(
            not lacking,
            f"Its message lacks {count(len(lacking), 'result')}. "
            f"It reads: “{shorten(writer.prompt, 200)}”",
        ),
    )
    yield from _answer_uses_readers(run)
    yield from _was_read(run, "handoff")


def parallel(run: RunState) -> Requirements:
    yield from _readers_report(run)
    readers = _readers(run)
    yield (
        "The work is shared out",
        unless(readers[1:], "One reader got all of it. Keep a question with several parts."),
    )
    responses = {reader.asked_in for reader in readers}
    overlap = max(one.asked for one in readers) < min(one.finished or 0 for one in readers)
    yield (
        "No reader waits for another",
        unless(
            len(responses) == 1 or overlap,
            f"{len(readers)} readers were asked for in {len(responses)} responses, "
            "and one had ended before the last began.",
        ),
    )
    yield from _writer_follows(run)
    yield from _answer_uses_readers(run)
    yield from _was_read(run, "timing")


def sources(run: RunState) -> Requirements:
    yield from _readers_report(run)
    found = {reader: places_in(reader.text) for reader in _readers(run)}
    bare = [reader for reader, places in found.items() if not places]
    yield (
        "Each reader gives its sources",
        unless(not bare, f"{_tasks(bare)} named no line or page."),
    )
    yield from _writer_follows(run)
    given = places_in(_later(run)[0].prompt)
    lost = [str(one) for some in found.values() if set(some).isdisjoint(given) for one in some]
    yield (
        "The sources reach the writer",
        unless(not lost, f"Its message lacks {some_of(lost)}."),
    )
    cited = _citations(run)
    yield (
        "The answer cites them, and nothing else",
        f"No tool returned {some_of([one.source for one in cited.invented])}."
        if cited.invented
        else unless(cited.backed, "It cites no source."),
    )
    yield from _was_read(run, "handoff")


def goals(run: RunState) -> Requirements:
    top = run.record.top
    orders = orders_in(prompt := top.system)
    quoted = ", ".join(f"“{shorten(order, 40)}”" for order in orders)
    yield (
        "The prompt is no script",
        unless(
            len(orders) < MIN_SCRIPT_STEPS, f"{top.agent} is given {len(orders)} steps: {quoted}."
        )
        or unless(not (blind := picks_blindly(prompt)), f"“{blind}” is a step of one."),
    )
    yield (
        "It says what is wanted",
        unless(states_a_want(prompt), "No sentence names a goal, or something to hand back."),
    )
    yield (
        "It says what a good result is",
        unless(sets_a_standard(prompt), "Nothing in it tells a good result from a bad one."),
    )
    yield (
        "The agent still finds its answer",
        unless(_citations(run).backed, "Its answer cites nothing that it has read."),
    )


def forks(*runs: RunState) -> Requirements:
    seen = [(first, second) for first, second in permutations(runs, 2) if first in second.chain]
    yield (
        "Neither strategy sees the other",
        next(
            (f"The history of {_named(late)} holds {_named(early)}." for early, late in seen), None
        ),
    )
    starts = {run.previous for run in runs}
    yield (
        "Both start from the one analysis",
        "One starts from nothing, so the analysis would be paid for again."
        if None in starts
        else unless(len(starts) == 1, "Their histories differ, so they cannot be compared."),
    )
    (analysis,) = starts
    assert analysis
    yield (
        "That history holds no earlier attempt",
        unless(
            analysis.turn == 1,
            f"It has {analysis.turn} turns, since the broken cell added to it. "
            "To keep only the first, add `--at 1` to your %fork or %%fork.",
        ),
    )
    prompts, agents = zip(
        *((run.record.top.prompt, run.record.top.agent) for run in runs), strict=True
    )
    yield (
        "They differ in the prompt, and only there",
        unless(len(set(prompts)) > 1, "Both have the same prompt.")
        or unless(len(set(agents)) == 1, f"They ran on {' and '.join(agents)}."),
    )
    inside = [run for run in runs if run.session is analysis.session]
    yield (
        "Each runs in a fork",
        next((f"{_named(run)} was sent to the original session." for run in inside), None),
    )


def _readers_report(run: RunState) -> Requirements:
    top = run.record.top
    yield (
        "Subagents do the reading",
        unless(_readers(run), "No subagent came back with anything new.")
        if top.children
        else f"{top.agent} started none.",
    )


def _writer_follows(run: RunState) -> Requirements:
    yield (
        "A writer works once the readers have ended",
        unless(_later(run), "No other agent was asked for after them."),
    )


def _answer_uses_readers(run: RunState) -> Requirements:
    unused = [reader for reader in _readers(run) if not _draws_on(run.record.top.text, reader)]
    yield (
        "The answer holds what they found",
        unless(not unused, f"It has nothing from {_tasks(unused)}."),
    )


def _readers(run: RunState) -> list[TaskRecord]:
    """The tasks of the agents that were the first to use a tool, where they brought news."""
    workers = [task for task in run.record.top.children if task.calls and task.status == "done"]
    first = {task.agent for task in workers if task.asked_in == workers[0].asked_in}
    return [task for task in workers if task.agent in first and _has_news(task)]


def _has_news(task: TaskRecord) -> bool:
    """A report that nothing was found has new words too, but none of them came from a tool."""
    returned = telling_words(" ".join(call.result for call in task.calls if not call.is_error))
    return len(news_in(task) & returned) >= MIN_BORROWED_WORDS


def _later(run: RunState) -> list[TaskRecord]:
    readers = _readers(run)
    ended = max(reader.known_at for reader in readers)
    others = (task for task in run.record.top.children if task.agent != readers[0].agent)
    return [task for task in others if (task.started or 0) >= ended]


def _citations(run: RunState) -> Citations:
    return check_citations(run.record.top.text, [turn.record for turn in run.chain])


def _draws_on(text: str, reader: TaskRecord) -> bool:
    return len(news_in(reader) & telling_words(text)) >= MIN_BORROWED_WORDS


def _tasks(tasks: Sequence[TaskRecord]) -> str:
    return some_of([f"“{shorten(task.description, 40)}”" for task in tasks])


def _named(run: RunState) -> str:
    return f"“{shorten(run.record.top.description, 50)}”"


def _was_read(run: RunState, aspect: Aspect) -> Requirements:
    top = run.record.top
    if OFFLINE in {request.model for request in top.requests}:
        cues = cues_in(sentences(top.system) + split_prompt(top.prompt)[0])
        doubt = Doubt("offline found no phrase that it knows, and did the right thing by default.")
        yield "Your prompt asks for this", unless(aspect in cues.sentences, doubt)


_LEAD = '%%agent lead --tools Task(reader, writer) --description "Plans research and delegates it."'

LABS = [
    Lab(
        "delegation",
        "A coordinator without Task",
        delegation,
        "The prompt is fine. A prompt can ask for anything, but what can an agent really call?",
        f"{_LEAD}\nDelegate each question to its own reader.",
        "Delegating is a tool call, so it takes `Task` in the list of tools.",
    ),
    Lab(
        "context",
        "A writer assumed to know what the readers found",
        context,
        "Click the writer's card in the graph. Its message is all that it knows. "
        "Which sentence of the lead's prompt keeps that message so short?",
        f"{_LEAD}\nGive each question to its own reader, in parallel.\n"
        "Then ask the writer for the answer, and attach the readers' results.\n"
        "Return its report unchanged.",
        "A subagent starts blank. What is not in its message does not exist for it.",
    ),
    Lab(
        "parallel",
        "Independent tasks spawned one a turn",
        parallel,
        "Open the Timeline tab. Does any reader need another's result? "
        "Calls run together only when they stand in one response.",
        f"{_LEAD}\nThe questions are independent, so ask for all their readers at once.\n"
        "Then hand the writer every finding with its source.\nReturn its report unchanged.",
        "Independent tasks go into one response. Only a task that needs a result waits for it.",
    ),
    Lab(
        "sources",
        "Findings flattened into prose",
        sources,
        "The readers had the sources, and the writer keeps all that it gets. "
        "Open the Handoff tab to see what happens between them.",
        f"{_LEAD}\nGive each question to its own reader, in parallel.\n"
        "Then hand the writer every finding with its source.\nReturn its report unchanged.",
        "A source survives only if it travels beside its claim, through every handoff.",
    ),
    Lab(
        "goals",
        "A step-by-step script for a prompt",
        goals,
        "What if the first file is the out-of-date one? Drop the steps. "
        "Say what you want to have in the end, and how you would judge it.",
        '%%agent researcher --tools Grep,Read --description "Answers a question from the papers."\n'
        "Your goal is an answer that the council can act on.\n"
        "A good answer gives each figure with its source and its date, and says what is missing.",
        "A model that knows the goal can adapt when a step fails. A fixed order belongs in code.",
    ),
    Lab(
        "forks",
        "Two strategies in one resumed session",
        forks,
        "`--session` resumes, so the second prompt is sent after the first one's answer. "
        "What makes a new session from the same history? Lesson 5 shows two ways.",
        "%%fork study --at 1\n"
        "@brief: Ask the writer again. Hand it only a short summary.\n"
        "@full: Ask the writer again. Hand it every finding with its source.",
        "Resume to go on with one line of work. Fork to try several from one starting point.",
        runs=2,
    ),
]
