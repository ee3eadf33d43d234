"""A run as a directed acyclic graph."""

from itertools import pairwise
from typing import TYPE_CHECKING

from agentbook.analysis.flow import data_edges
from agentbook.core.records import RunRecord, TaskRecord

if TYPE_CHECKING:
    from networkx import DiGraph


def graph_of(record: RunRecord) -> "DiGraph[str]":
    """A node for each task, and for each response that delegates or joins.

    Every edge points forward in time, which is why there can be no cycle.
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
    for task in record.everyone:
        if task.children or task is record.top:
            if not (record.is_plan and task is record.top):
                _add_responses(graph, task, is_top=task is record.top)
            for feeder, fed in data_edges(task):
                graph.add_edge(feeder.key, fed.key, kind="data")
    return graph


def response_key(task: TaskRecord, index: int) -> str:
    return f"{task.key}/{index}"


def joins(parent: TaskRecord) -> dict[TaskRecord, int]:
    """The response that takes each child's result. One still to come takes all that are out."""
    asked = max((child.asked_in for child in parent.children), default=0)
    last = max([asked + 1, *(child.collected_in or 0 for child in parent.children)])
    return {
        child: last if child.collected_in is None else child.collected_in
        for child in parent.children
    }


def response_indexes(parent: TaskRecord) -> list[int]:
    return sorted({child.asked_in for child in parent.children} | set(joins(parent).values())) or [
        0
    ]


def _add_responses(graph: "DiGraph[str]", parent: TaskRecord, *, is_top: bool) -> None:
    indexes = response_indexes(parent)
    for index in indexes:
        graph.add_node(
            response_key(parent, index),
            kind="response",
            id=parent.id,
            agent=parent.agent,
            index=index,
        )
    if not is_top:
        graph.add_edge(parent.key, response_key(parent, indexes[0]), kind="next")
    bridged = set()
    for child, joined in joins(parent).items():
        graph.add_edge(response_key(parent, child.asked_in), child.key, kind="spawn")
        graph.add_edge(child.key, response_key(parent, joined), kind="result")
        if child.children:
            graph.add_edge(
                response_key(child, response_indexes(child)[-1]),
                response_key(parent, joined),
                kind="result",
            )
        if not child.background:
            bridged.add((child.asked_in, joined))
    for earlier, later in (pair for pair in pairwise(indexes) if pair not in bridged):
        graph.add_edge(response_key(parent, earlier), response_key(parent, later), kind="next")
