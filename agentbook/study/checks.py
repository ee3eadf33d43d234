"""What each lab asks of a student's runs.

A check yields what it wants, each with None where that holds and else with what is wrong. It is
read no further than its first fault. No check knows an agent's name or the words of a solution.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations

from agentbook.analysis.diagnosis.case import news_in, telling_words
from agentbook.analysis.diagnosis.context import FEWEST_BORROWED
from agentbook.analysis.sources import places_in
from agentbook.analysis.wording import (
    FEWEST_STEPS,
    orders_in,
    picks_blindly,
    sets_a_standard,
    states_a_want,
)
from agentbook.core.errors import shorten, some_of
from agentbook.core.records import TaskRecord
from agentbook.run import Run
from agentbook.views.labels import count

Demands = Iterator[tuple[str, str | None]]


def delegation(run: Run) -> Demands:
    top = run._record.top
    yield (
        "The coordinator can delegate",
        _unless("Task" in top.tools, f"{top.agent} has {some_of(top.tools) or 'no tools'}."),
    )
    yield from _readers_report(run)
    yield from _answer_uses_readers(run)


def context(run: Run) -> Demands:
    yield from _readers_report(run)
    yield from _writer_follows(run)
    writer = _later(run)[0]
    lacking = [reader for reader in _readers(run) if not _draws_on(writer.prompt, reader)]
    yield (
        "The writer is told what each reader found",
        _unless(
            not lacking,
            f"Its message lacks {count(len(lacking), 'result')}. "
            f"It reads: “{shorten(writer.prompt, 200)}”",
        ),
    )
    yield from _answer_uses_readers(run)


def parallel(run: Run) -> Demands:
    yield from _readers_report(run)
    readers = _readers(run)
    yield (
        "The work is shared out",
        _unless(readers[1:], "One reader got all of it. Keep a question with several parts."),
    )
    responses = {reader.asked_in for reader in readers}
    overlap = max(one.asked for one in readers) < min(one.finished or 0 for one in readers)
    yield (
        "No reader waits for another",
        _unless(
            len(responses) == 1 or overlap,
            f"{len(readers)} readers were asked for in {len(responses)} responses, "
            "and one had ended before the last began.",
        ),
    )
    yield from _writer_follows(run)
    yield from _answer_uses_readers(run)


def sources(run: Run) -> Demands:
    yield from _readers_report(run)
    found = {reader: places_in(reader.text) for reader in _readers(run)}
    bare = [reader for reader, places in found.items() if not places]
    yield (
        "Each reader gives its sources",
        _unless(not bare, f"{_tasks(bare)} named no line or page."),
    )
    yield from _writer_follows(run)
    given = places_in(_later(run)[0].prompt)
    lost = [str(one) for some in found.values() if set(some).isdisjoint(given) for one in some]
    yield (
        "The sources reach the writer",
        _unless(not lost, f"Its message lacks {some_of(lost)}."),
    )
    cited = run.check_citations()
    yield (
        "The answer cites them, and nothing else",
        f"No tool returned {some_of([one.source for one in cited.invented])}."
        if cited.invented
        else _unless(cited.backed, "It cites no source."),
    )


def goals(run: Run) -> Demands:
    top = run._record.top
    orders = orders_in(prompt := top.system)
    quoted = ", ".join(f"“{shorten(order, 40)}”" for order in orders)
    yield (
        "The prompt is no script",
        _unless(len(orders) < FEWEST_STEPS, f"{top.agent} is given {len(orders)} steps: {quoted}.")
        or _unless(not (blind := picks_blindly(prompt)), f"“{blind}” is a step of one."),
    )
    yield (
        "It says what is wanted",
        _unless(states_a_want(prompt), "No sentence names a goal, or something to hand back."),
    )
    yield (
        "It says what a good result is",
        _unless(sets_a_standard(prompt), "Nothing in it tells a good result from a bad one."),
    )
    yield (
        "The agent still finds its answer",
        _unless(run.check_citations().backed, "Its answer cites nothing that it has read."),
    )


def forks(*runs: Run) -> Demands:
    seen = [(first, second) for first, second in permutations(runs, 2) if first in second._chain()]
    yield (
        "Neither strategy sees the other",
        next(
            (f"The history of {_named(late)} holds {_named(early)}." for early, late in seen), None
        ),
    )
    starts = {run._previous for run in runs}
    yield (
        "Both start from the one analysis",
        "One starts from nothing, so the analysis would be paid for again."
        if None in starts
        else _unless(len(starts) == 1, "Their histories differ, so they cannot be compared."),
    )
    (analysis,) = starts
    assert analysis
    yield (
        "That history holds no earlier attempt",
        _unless(
            analysis._turn == 1,
            f"It has {analysis._turn} turns, since the broken cell added to it. "
            "To keep only the first, add `--at 1` to your %fork or %%fork.",
        ),
    )
    prompts, agents = zip(
        *((run._record.top.prompt, run._record.top.agent) for run in runs), strict=True
    )
    yield (
        "They differ in the prompt, and only there",
        _unless(len(set(prompts)) > 1, "Both have the same prompt.")
        or _unless(len(set(agents)) == 1, f"They ran on {' and '.join(agents)}."),
    )
    inside = [run for run in runs if run.session is analysis.session]
    yield (
        "Each runs in a fork",
        next((f"{_named(run)} was sent to the original session." for run in inside), None),
    )


def _readers_report(run: Run) -> Demands:
    top = run._record.top
    yield (
        "Subagents do the reading",
        _unless(_readers(run), "No subagent came back with anything new.")
        if top.children
        else f"{top.agent} started none.",
    )


def _writer_follows(run: Run) -> Demands:
    yield (
        "A writer works once the readers have ended",
        _unless(_later(run), "No other agent was asked for after them."),
    )


def _answer_uses_readers(run: Run) -> Demands:
    unused = [reader for reader in _readers(run) if not _draws_on(run.text, reader)]
    yield (
        "The answer holds what they found",
        _unless(not unused, f"It has nothing from {_tasks(unused)}."),
    )


def _readers(run: Run) -> list[TaskRecord]:
    """The tasks of the agents that were the first to use a tool, where they brought news."""
    workers = [task for task in run._record.top.children if task.calls and task.status == "done"]
    first = {task.agent for task in workers if task.asked_in == workers[0].asked_in}
    return [task for task in workers if task.agent in first and _has_news(task)]


def _has_news(task: TaskRecord) -> bool:
    """A report that nothing was found has new words too, but none of them came from a tool."""
    returned = telling_words(" ".join(call.result for call in task.calls if not call.is_error))
    return len(news_in(task) & returned) >= FEWEST_BORROWED


def _later(run: Run) -> list[TaskRecord]:
    readers = _readers(run)
    ended = max(reader.known_at for reader in readers)
    others = (task for task in run._record.top.children if task.agent != readers[0].agent)
    return [task for task in others if (task.started or 0) >= ended]


def _draws_on(text: str, reader: TaskRecord) -> bool:
    return len(news_in(reader) & telling_words(text)) >= FEWEST_BORROWED


def _tasks(tasks: Sequence[TaskRecord]) -> str:
    return some_of([f"“{shorten(task.description, 40)}”" for task in tasks])


def _named(run: Run) -> str:
    return f"“{shorten(run._record.top.description, 50)}”"


def _unless(holds: object, fault: str) -> str | None:
    return None if holds else fault
