"""Whose result is in whose prompt."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter

from agentbook.analysis.sources import places_in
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
    results = _Results(parent)
    waiting = sorted(parent.children, key=attrgetter("known_at"), reverse=True)
    for task in parent.children:
        while waiting and waiting[-1].known_at <= task.asked:
            results.add(waiting.pop())
        attached = [by_key[key] for key in task.inputs if key in by_key]
        feeders = {*attached, *results.retyped_in(task.prompt, attached)}
        for feeder in sorted(feeders, key=lambda one: (one.asked, one.key)):
            yield feeder, task


class _Results:
    """An index of the results that a coordinator has had."""

    def __init__(self, parent: TaskRecord) -> None:
        self._parent = parent
        self._owners: defaultdict[Mark, list[TaskRecord]] = defaultdict(list)
        self._whole: defaultdict[Mark, dict[str, TaskRecord]] = defaultdict(dict)
        """By their first words, the results that count only when they are passed on whole."""

    def add(self, task: TaskRecord) -> None:
        if len(task.text.split()) >= PHRASE_WORDS:
            new = _marks(task.text) - _marks(task.prompt)
            for mark in new - _marks(self._parent.prompt):
                self._owners[mark].append(task)
            # A task that only rearranged what it was given is still the source of its whole text.
            counts_whole = not new
        else:
            counts_whole = (
                len(task.text) >= SHORTEST_ANSWER and task.text not in self._parent.prompt
            )
        if counts_whole:
            self._whole[words_of(task.text)[:PHRASE_WORDS]][task.text] = task

    def retyped_in(self, prompt: str, attached: list[TaskRecord]) -> Iterator[TaskRecord]:
        if self._owners:
            for mark in _marks(prompt).difference(*(_marks(task.text) for task in attached)):
                if len(owners := self._owners.get(mark, ())) <= MOST_OWNERS:
                    yield from owners
        words = words_of(prompt) if self._whole else ()
        lengths = range(1, PHRASE_WORDS + 1)
        for opening in {words[at : at + length] for at in range(len(words)) for length in lengths}:
            yield from (one for text, one in self._whole.get(opening, {}).items() if text in prompt)


def words_of(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.lower()))


@lru_cache(maxsize=4096)
def _marks(text: str) -> frozenset[Mark]:
    phrases = (
        phrase
        for words in map(words_of, text.splitlines())
        for phrase in zip(*(words[start:] for start in range(PHRASE_WORDS)), strict=False)
    )
    return frozenset([*phrases, *map(str, places_in(text))])
