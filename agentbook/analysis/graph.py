"""A run as a directed acyclic graph: who started whom, and whose result is in whose prompt."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING

from agentbook.analysis.sources import places_in
from agentbook.core.records import RunRecord, TaskRecord

if TYPE_CHECKING:
    from networkx import DiGraph

PHRASE_WORDS = 6
"""A prompt that repeats this many consecutive words of a result is taken to use that result."""
MIN_ANSWER_CHARS = 12
"""A shorter answer, such as "yes", is not traced, because it turns up in prompts by chance."""
MAX_OWNERS = 50
"""A phrase that more results than this share is boilerplate, and is ignored."""

Edge = tuple[str, str, str]
"""The keys of an edge's source and target, and its kind."""

Shingle = tuple[str, ...] | str
"""A piece of text by which a result is recognised: consecutive words, or a cited source."""


def graph_of(record: RunRecord) -> "DiGraph[str]":
    """Build a graph with a node for each task, and for each response that delegates or collects.

    Every edge points forward in time, so the graph has no cycle.
    """
    import networkx

    graph: DiGraph[str] = networkx.DiGraph()
    for task in record.tasks:
        graph.add_node(
            task.key,
            kind="task",
            id=task.id,
            agent=task.agent,
            description=task.description,
            status=task.status,
            started=task.started,
            finished=task.finished,
            background=task.background,
            inherits=task.inherits,
            resumed=task.key != task.id,
        )
    for parent in _responders(record):
        for index in response_indexes(parent):
            graph.add_node(
                response_key(parent, index),
                kind="response",
                id=parent.id,
                agent=parent.agent,
                index=index,
            )
    graph.add_edges_from(
        (source, target, {"kind": kind}) for source, target, kind in edges_of(record)
    )
    return graph


def edges_of(record: RunRecord) -> Iterator[Edge]:
    """The edges of `graph_of`. A live view needs only these, and building a graph is slow."""
    for parent in _responders(record):
        yield from _response_edges(parent)
    for parent in record.everyone:
        if parent.children:
            yield from ((feeder.key, fed.key, "data") for feeder, fed in data_edges(parent))


def _responders(record: RunRecord) -> list[TaskRecord]:
    """The agents whose responses get nodes."""
    parents = [task for task in record.tasks if task.children]
    return parents if record.is_plan else [record.top, *parents]


def _response_edges(parent: TaskRecord) -> Iterator[Edge]:
    keys = {index: response_key(parent, index) for index in response_indexes(parent)}
    if parent.parent:
        yield parent.key, keys[min(keys)], "next"
    bridged = set()
    for child, joined in joins(parent).items():
        yield keys[child.asked_in], child.key, "spawn"
        yield child.key, keys[joined], "result"
        if child.children:
            yield response_key(child, response_indexes(child)[-1]), keys[joined], "result"
        if not child.background:
            bridged.add((child.asked_in, joined))
    # Consecutive responses need an edge of their own only if no awaited child connects them.
    for earlier, later in (pair for pair in pairwise(keys) if pair not in bridged):
        yield keys[earlier], keys[later], "next"


def response_key(task: TaskRecord, index: int) -> str:
    """The graph's node for the task's response with this index."""
    return f"{task.key}/{index}"


def joins(parent: TaskRecord) -> dict[TaskRecord, int]:
    """Map each child to the index of the parent's first response that saw its result.

    Children that have not been collected map to the parent's last response, which may be yet to
    come.
    """
    asked = max((child.asked_in for child in parent.children), default=0)
    last = max([asked + 1, *(child.collected_in or 0 for child in parent.children)])
    return {
        child: last if child.collected_in is None else child.collected_in
        for child in parent.children
    }


def response_indexes(parent: TaskRecord) -> list[int]:
    """The indexes of the parent's responses that get a node: those that delegate or collect."""
    delegating = {child.asked_in for child in parent.children}
    return sorted(delegating | set(joins(parent).values())) or [0]


def data_edges(parent: TaskRecord) -> Iterator[tuple[TaskRecord, TaskRecord]]:
    """Pairs of the parent's tasks where the first one's result is in the second one's prompt.

    `attach` and a plan's labels say so exactly. Where the coordinator retyped a result, a
    heuristic looks for six words in a row, or a cited source, that the first task brought in.
    """
    by_key = {task.key: task for task in parent.children}
    results = _ResultIndex(parent)
    # Only a result that came before the last task was asked for can be in a prompt.
    last = max((task.asked for task in parent.children), default=0)
    known = [task for task in parent.children if task.known_at <= last]
    if not (known or any(task.inputs for task in parent.children)):
        return
    waiting = sorted(known, key=attrgetter("known_at"), reverse=True)
    for task in parent.children:
        while waiting and waiting[-1].known_at <= task.asked:
            results.add(waiting.pop())
        attached = [by_key[key] for key in task.inputs if key in by_key]
        feeders = {*attached, *results.retyped_in(task.prompt, attached)}
        for feeder in sorted(feeders, key=lambda feeder: (feeder.asked, feeder.key)):
            yield feeder, task


class _ResultIndex:
    """The results that a coordinator has received so far, indexed to find them in later prompts."""

    def __init__(self, parent: TaskRecord) -> None:
        self._parent = parent
        self._owners: defaultdict[Shingle, list[TaskRecord]] = defaultdict(list)
        self._whole: defaultdict[Shingle, dict[str, TaskRecord]] = defaultdict(dict)
        """The results that count only if a prompt holds their whole text, by their first words."""

    def add(self, task: TaskRecord) -> None:
        if len(task.text.split()) >= PHRASE_WORDS:
            new = _shingles(task.text) - _shingles(task.prompt)
            for shingle in new - _shingles(self._parent.prompt):
                self._owners[shingle].append(task)
            # If the task only rearranged its prompt, it has no shingles of its own. It is then
            # recognised by its whole text.
            counts_whole = not new
        else:
            counts_whole = (
                len(task.text) >= MIN_ANSWER_CHARS and task.text not in self._parent.prompt
            )
        if counts_whole:
            self._whole[words_of(task.text)[:PHRASE_WORDS]][task.text] = task

    def retyped_in(self, prompt: str, attached: list[TaskRecord]) -> Iterator[TaskRecord]:
        """The tasks whose results `prompt` repeats, ignoring the text of the `attached` results."""
        if self._owners:
            for shingle in _shingles(prompt).difference(
                *(_shingles(task.text) for task in attached)
            ):
                if len(owners := self._owners.get(shingle, ())) <= MAX_OWNERS:
                    yield from owners
        words = words_of(prompt) if self._whole else ()
        lengths = range(1, PHRASE_WORDS + 1)
        for opening in {words[at : at + length] for at in range(len(words)) for length in lengths}:
            yield from (
                task for text, task in self._whole.get(opening, {}).items() if text in prompt
            )


def words_of(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.lower()))


@lru_cache(maxsize=4096)
def _shingles(text: str) -> frozenset[Shingle]:
    phrases = (
        phrase
        for words in map(words_of, text.splitlines())
        for phrase in zip(*(words[start:] for start in range(PHRASE_WORDS)), strict=False)
    )
    return frozenset([*phrases, *map(str, places_in(text))])
