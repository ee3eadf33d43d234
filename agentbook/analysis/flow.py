"""Whose result is in whose prompt."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from agentbook.analysis.sources import SourceReader
from agentbook.core.records import TaskRecord

PHRASE_WORDS = 6
SHORTEST_ANSWER = 12
"""Characters. A shorter answer, such as "yes", turns up in prompts by chance."""
MOST_OWNERS = 50
"""A phrase that more results than this share is boilerplate."""

Mark = tuple[str, ...] | str


def data_edges(parent: TaskRecord) -> Iterator[tuple[TaskRecord, TaskRecord]]:
    """Pairs of the parent's tasks where the first one's result is in the second one's prompt.

    `attach` and a plan's labels say so exactly. Where the coordinator retyped a result, a
    heuristic looks for six words in a row, or a cited source, that the first task brought in.
    """
    by_key = {task.key: task for task in parent.children}
    owners: defaultdict[Mark, list[TaskRecord]] = defaultdict(list)
    short: dict[str, TaskRecord] = {}
    waiting = sorted(
        (task for task in parent.children if task.finished), key=lambda task: -(task.finished or 0)
    )
    for task in parent.children:
        while waiting and (waiting[-1].finished or 0) <= task.asked:
            _index(waiting.pop(), parent, owners, short)
        feeders = [by_key[key] for key in task.inputs if key in by_key]
        if owners or short:
            marks = _marks(task.prompt) - {
                mark for feeder in feeders for mark in _marks(feeder.text)
            }
            found = (owners[mark] for mark in marks if mark in owners)
            feeders += [owner for some in found if len(some) <= MOST_OWNERS for owner in some]
            feeders += [
                owner
                for text, owner in short.items()
                if re.search(rf"(?<!\w){re.escape(text)}(?!\w)", task.prompt)
            ]
        yield from (
            (feeder, task) for feeder in sorted(set(feeders), key=lambda one: (one.asked, one.key))
        )


def _index(
    task: TaskRecord,
    parent: TaskRecord,
    owners: defaultdict[Mark, list[TaskRecord]],
    short: dict[str, TaskRecord],
) -> None:
    if len(task.text.split()) >= PHRASE_WORDS:
        for mark in _marks(task.text) - _marks(task.prompt) - _marks(parent.prompt):
            owners[mark].append(task)
    elif len(task.text) >= SHORTEST_ANSWER and task.text not in parent.prompt:
        short[task.text] = task
    # A task that only rearranged what it was given is still the source of its whole text.
    if len(task.text.split()) >= PHRASE_WORDS and _marks(task.text) <= _marks(task.prompt):
        short[task.text] = task


@lru_cache(maxsize=4096)
def _marks(text: str) -> frozenset[Mark]:
    phrases = (
        phrase
        for words in (re.findall(r"\w+", line.lower()) for line in text.splitlines())
        for phrase in zip(*(words[start:] for start in range(PHRASE_WORDS)), strict=False)
    )
    places = (
        str(source)
        for source in SourceReader().cited_in(text)
        if source.line or source.page or "://" in source.document
    )
    return frozenset([*phrases, *places])
