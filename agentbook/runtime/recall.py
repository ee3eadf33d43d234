"""What the agents of a run remember, worked out from its record."""

from dataclasses import replace
from pathlib import Path

from agentbook.core import events
from agentbook.core.messages import History, calls_in
from agentbook.core.records import TaskRecord
from agentbook.core.results import Result
from agentbook.runtime.memory import Memory, Subagent
from agentbook.runtime.places import remark_on
from agentbook.runtime.served import Served, failure, tool_result
from agentbook.runtime.tree import agent_id
from agentbook.workspaces.worktree import Worktree

UNKNOWN = (
    "The run was cut short during this call, so its outcome is unknown: it may or may not have "
    "taken effect. It has not been run again."
)


def history_of(task: TaskRecord) -> History | None:
    grown = (one for one in reversed(task.log) if isinstance(one, events.Told | events.Responded))
    return next((event.history for event in grown), None)


def own_memory(task: TaskRecord, start: Memory, worktrees: Path) -> Memory:
    """Without the subagents of this task. Its history may end in calls that have no results."""
    if (history := history_of(task)) is None:
        return start
    briefed = _briefed(task)
    assert briefed
    worktree = Worktree(worktrees / briefed.worktree) if briefed.worktree else None
    return Memory(history, briefed.prefix, start.subagents, worktree)


def memory_of(task: TaskRecord, start: Memory, worktrees: Path) -> Memory:
    """`start` is what the agent remembered before this task."""
    memory, subagents = own_memory(task, start, worktrees), dict(start.subagents)
    for child in task.children:
        earlier = subagents[child.id].memory if child.key != child.id else Memory()
        briefed = _briefed(child)
        subagents[child.id] = Subagent(
            memory_of(child, earlier, worktrees),
            result_of(child),
            briefed.model if briefed else None,
        )
    return replace(memory, history=_answered(memory.history, task), subagents=subagents)


def outcome_of(task: TaskRecord) -> events.Outcome:
    return events.Outcome(
        task.status, task.text, task.output, task.error, task.scripted, task.cited
    )


def result_of(task: TaskRecord) -> Result:
    return Result.of(outcome_of(task), id=task.id, agent=task.agent, remark=remark_on(task.changed))


def last_round(task: TaskRecord) -> list[events.Event]:
    """Its events since its history last grew."""
    grew = (
        at for at, one in enumerate(task.log) if isinstance(one, events.Told | events.Responded)
    )
    return task.log[max(grew, default=-1) + 1 :]


def finished_calls(task: TaskRecord) -> dict[int, Served]:
    """By index, the known results of the tools that its last response called."""
    takes = events.takes_in(last_round(task))
    return {take.point: Served.of_take(take.value) for take in takes if isinstance(take.point, int)}


def _answered(history: History, task: TaskRecord) -> History:
    if not (calls := calls_in(history.last["content"]) if history.last else []):
        return history
    known, children = finished_calls(task), {child.key: child for child in task.children}
    for index in range(len(calls)):
        if child := children.get(agent_id(task.id, history.length, index)):
            known[index] = Served.of(result_of(child))
    results = [tool_result(one, known.get(at) or failure(UNKNOWN)) for at, one in enumerate(calls)]
    return history.add("user", results)


def _briefed(task: TaskRecord) -> events.Briefed | None:
    return next((one for one in reversed(task.log) if isinstance(one, events.Briefed)), None)
