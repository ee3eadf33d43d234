"""Where a run's time went: each task's phases, the critical path, and time without queueing."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Literal, NamedTuple

from agentbook.core import events
from agentbook.core.messages import calls_in
from agentbook.core.records import RunRecord, TaskRecord
from agentbook.core.tool_rules import DELEGATION_TOOLS, WEB_TOOLS, tool_name

Phase = Literal["queued", "model", "tool", "retry", "subagents"]
ACTIVE: tuple[Phase, ...] = ("model", "tool")
WORK: tuple[Phase, ...] = (*ACTIVE, "retry")
"""The phases that a task would also go through if it ran alone."""
MIN_WAIT_SECONDS = 0.005
"""A shorter pause is the runtime's own bookkeeping, and is merged into a neighbouring span."""


class Span(NamedTuple):
    """A stretch of time that a task spent in one phase."""

    phase: Phase
    start: float
    end: float | None
    """The end is None while the phase is still going on."""


def seconds(task: TaskRecord, now: float) -> float:
    """How long the task ran, or has been running at `now`."""
    return 0.0 if task.started is None else (task.finished or now) - task.started


def spans_of(task: TaskRecord, sent: float | None = None) -> list[Span]:
    """The task's timeline, with no gaps.

    `sent` is when the task's current model request left the queue, if it has one in flight. The
    result is cached on the record until the task's log grows.
    """
    if task.children or not task.spans or task.spans[0] != (len(task.log), sent):
        task.spans = (len(task.log), sent), _spans(task, sent)
    spans: list[Span] = task.spans[1]
    return spans


def _spans(task: TaskRecord, sent: float | None) -> list[Span]:
    starts = list(_phase_starts(task))
    if sent and starts and sent >= starts[-1][0] and task.finished is None:
        starts.append((sent, "model"))
    spans: list[Span] = []
    for (start, phase), (end, following) in pairwise([*starts, (task.finished, None)]):
        assert start is not None
        if phase in (None, "queued") and end is not None and end - start < MIN_WAIT_SECONDS:
            busy_phases = (later for _, later in starts if later not in (None, "queued"))
            phase = spans[-1].phase if spans else next(busy_phases, None)
        if phase is None:
            # Only steps run code of their own between calls. Any other agent is waiting for the
            # runtime, which a large fan-out keeps busy.
            # Steps that raise before their first yield leave no response, and no request either.
            has_code = task.has_steps or (end is not None and not task.requests)
            phase = "tool" if has_code and following != "model" else "queued"
        if spans and spans[-1].phase == phase:
            start = spans.pop().start
        spans.append(Span(phase, start, end))
    return spans


def _phase_starts(task: TaskRecord) -> Iterator[tuple[float, Phase | None]]:
    """Yield the time at which each phase began.

    The phase None is a pause whose cause `_spans` works out from what follows it.
    """
    is_planned = bool(task.inputs and task.parent and not task.parent.responses)
    if not is_planned:
        yield task.asked, "queued"
    open_calls = {"tool": 0, "subagents": 0}
    for event in task.log:
        match event:
            case events.Briefed() if is_planned:
                yield event.at, "queued"
            case events.Started() if not task.requests or task.has_steps:
                yield event.at, None
            case events.Requested():
                yield event.started, "model"
                yield event.at, None
            case events.Retrying():
                yield event.at, "retry"
                yield min(event.at + event.wait, task.finished or event.at + event.wait), "queued"
            case events.Responded():
                kinds = [_kind_of(call["name"], task) for call in calls_in(event.content)]
                open_calls = {kind: kinds.count(kind) for kind in open_calls}
                waits = not kinds and _has_running_children(task, event.at)
                yield event.at, "subagents" if waits else _busy_with(open_calls)
            case events.Called() if event.name not in WEB_TOOLS:
                open_calls[_kind_of(event.name, task)] -= 1
                yield event.at, _busy_with(open_calls)


def _kind_of(tool: str, task: TaskRecord) -> str:
    return "subagents" if tool_name(tool, task.tools) in DELEGATION_TOOLS else "tool"


def _busy_with(open_calls: Mapping[str, int]) -> Phase | None:
    return (
        "tool" if open_calls["tool"] > 0 else "subagents" if open_calls["subagents"] > 0 else None
    )


def _has_running_children(task: TaskRecord, at: float) -> bool:
    return any(child.asked < at < (child.finished or at + 1) for child in task.children)


def peak_overlap(times: Iterable[tuple[float, float]]) -> int:
    """The largest number of these (start, end) intervals that overlap at any moment."""
    peak = running = 0
    for _, change in sorted(pair for start, end in times for pair in ((start, 1), (end, -1))):
        running += change
        peak = max(peak, running)
    return peak


def critical_path(record: RunRecord) -> list[TaskRecord]:
    """The tasks that the end of a finished run waited for, one after another."""
    if record.top.finished is None:
        return []
    gating = _plan_critical_path(record.top) if record.is_plan else _waited_for(record.top)
    return [task for first in gating for task in _with_critical_descendants(first)]


def _with_critical_descendants(task: TaskRecord) -> Iterator[TaskRecord]:
    yield task
    for child in _waited_for(task):
        yield from _with_critical_descendants(child)


def _waited_for(parent: TaskRecord) -> list[TaskRecord]:
    """The chain of children that held the parent up, in order of time."""
    waits = [span for span in spans_of(parent) if span.phase == "subagents"]
    path: list[TaskRecord] = []
    for child in sorted(parent.children, key=_end, reverse=True):
        if path and (_end(child) > path[-1].asked or child.asked_in == path[-1].asked_in):
            continue
        if not child.background or any(
            wait.start <= _end(child) <= (wait.end or 0) for wait in waits
        ):
            path.append(child)
    return path[::-1]


def _plan_critical_path(plan: TaskRecord) -> list[TaskRecord]:
    """Follow the plan's last task back through whichever of its inputs finished last."""
    by_key = {task.key: task for task in plan.children}
    path = [max(plan.children, key=_end)]
    while path[-1].inputs:
        path.append(max((by_key[key] for key in path[-1].inputs), key=_end))
    return path[::-1]


def _end(task: TaskRecord) -> float:
    return task.finished or 0


def unqueued_seconds(task: TaskRecord) -> float:
    """How long a finished task would have taken if neither it nor a subagent had been queued."""
    clock, starts = 0.0, {}
    unasked, unfinished = task.children[::-1], sorted(task.children, key=_end, reverse=True)
    for phase, start, end in spans_of(task):
        end = end or start
        while unasked and unasked[-1].asked <= end:
            child = unasked.pop()
            starts[child] = clock + (max(child.asked - start, 0) if phase in WORK else 0)
        ends = []
        while phase == "subagents" and unfinished and _end(unfinished[-1]) <= end:
            child = unfinished.pop()
            ends.append(starts.get(child, clock) + unqueued_seconds(child))
        if ends:
            clock = max(clock, *ends)
        elif phase != "queued":
            clock += end - start
    return clock
