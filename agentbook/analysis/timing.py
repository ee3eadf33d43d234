"""Where a run's time went: each task's phases, the critical path, and time without waiting."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Literal, NamedTuple

from agentbook.core import events
from agentbook.core.messages import calls_in
from agentbook.core.records import RunRecord, TaskRecord
from agentbook.core.tool_rules import DELEGATION_TOOLS, WEB_TOOLS, WRITING_TOOLS, tool_name

Phase = Literal["queued", "model", "tool", "retry", "approval", "subagents"]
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
        task.spans = (len(task.log), sent), _with_approvals(_spans(task, sent), _waits(task))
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


def _waits(task: TaskRecord) -> list[Span]:
    """When each of the task's calls waited for the user's approval."""
    asked: dict[int, float] = {}
    waits, before = [], task.asked
    for event in task.log:
        if isinstance(event, events.Questioned):
            asked[event.number] = event.at
        elif isinstance(event, events.Decided) and event.question:
            # A rerun and a recovery keep answers but no questions, which followed the event before.
            waits.append(Span("approval", asked.pop(event.question, before), event.at))
        before = event.at
    return waits + [Span("approval", start, task.finished) for start in asked.values()]


def _merged(waits: Iterable[Span]) -> list[tuple[float, float]]:
    """The times that these cover, in order and with no overlap. An open end is infinite."""
    merged: list[tuple[float, float]] = []
    for start, end in sorted((wait.start, wait.end or math.inf) for wait in waits):
        if merged and start <= merged[-1][1]:
            start, earlier_end = merged.pop()
            merged.append((start, max(end, earlier_end)))
        else:
            merged.append((start, end))
    return merged


def _with_approvals(spans: list[Span], waits: list[Span]) -> list[Span]:
    """The timeline, with the phase "approval" in the place of whatever `waits` overlap."""
    if not (spans and waits):
        return spans
    times = _merged(waits)
    pieces: list[tuple[Phase, float, float]] = [
        ("approval", max(start, spans[0].start), end) for start, end in times
    ]
    gaps = list(pairwise([(-math.inf, -math.inf), *times, (math.inf, math.inf)]))
    for phase, start, end in spans:
        pieces += [
            (phase, max(start, opens), min(end or math.inf, closes))
            for (_, opens), (closes, _) in gaps
        ]
    return [
        Span(phase, start, None if end == math.inf else end)
        for phase, start, end in sorted(pieces, key=lambda piece: piece[1])
        if start < end
    ]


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
    """How long a finished task would have taken with no queue, and every approval given at once."""
    if task.children and not (task.parent or task.responses or task.requests):
        return _plan_seconds(task)
    clock, starts = 0.0, {}
    unasked, unfinished = task.children[::-1], sorted(task.children, key=_end, reverse=True)
    rounds = list(_rounds_with_questions(task))
    spans = _with_approvals(_spans(task, None), [one.span for one in rounds])
    for phase, start, open_end in spans:
        end = open_end or start
        while unasked and unasked[-1].asked <= end:
            child = unasked.pop()
            starts[child] = clock + (max(child.asked - start, 0) if phase in WORK else 0)
        own, joins = end - start if phase in WORK else 0, phase == "subagents"
        if phase == "approval":
            inside = [one for one in rounds if start <= one.span.start < end]
            own = sum(one.tool_seconds for one in inside)
            joins = any(one.waits_for_subagents for one in inside)
        elif phase == "tool" and task.has_steps and (held := _held_up_below(task, start, end)):
            # Steps wait for their background tasks in what looks like their own code.
            own, joins = own - held, True
        ends = []
        while joins and unfinished and _end(unfinished[-1]) <= end:
            child = unfinished.pop()
            ends.append(starts.get(child, clock) + unqueued_seconds(child))
        if phase == "subagents" and not ends:
            own = end - start - _held_up_below(task, start, end)
        clock = max([clock + own, *ends])
    # A background task may have ended while the user thought. It would else have been waited for.
    collected = [child for child in unfinished if rounds and child.collected_in is not None]
    return max([clock, *(starts.get(child, 0) + unqueued_seconds(child) for child in collected)])


def _plan_seconds(plan: TaskRecord) -> float:
    ends: dict[str, float] = {}
    for task in sorted(plan.children, key=lambda task: task.asked_in):
        start = max((ends.get(key, 0) for key in task.inputs), default=0)
        ends[task.key] = start + unqueued_seconds(task)
    return max(ends.values())


def _held_up_below(task: TaskRecord, start: float, end: float) -> float:
    """For how much of this time any task below it waited for the user."""
    waits = _merged(wait for below in task.subtree[1:] for wait in _waits(below))
    return sum(max(min(closes, end) - max(opens, start), 0) for opens, closes in waits)


class _Round(NamedTuple):
    """The calls of one response, from that response until their results."""

    span: Span
    tool_seconds: float
    """How long its tools would have taken if each had been approved at once."""
    waits_for_subagents: bool


def _rounds_with_questions(task: TaskRecord) -> Iterator[_Round]:
    response, was_asked, first = None, False, 0
    for index, event in enumerate(task.log):
        if isinstance(event, events.Responded):
            response, was_asked, first = event, False, index
        elif isinstance(event, events.Questioned | events.Decided):
            was_asked |= isinstance(event, events.Questioned) or bool(event.question)
        elif response and was_asked and isinstance(event, events.Told | events.Ended):
            yield _round(task, response, task.log[first : index + 1])
            response = None


def _round(task: TaskRecord, response: events.Responded, log: list[events.Event]) -> _Round:
    calls = [
        (tool_name(one["name"], task.tools), one["input"]) for one in calls_in(response.content)
    ]
    decided: list[events.Decided] = []
    times = []
    for event in log:
        if isinstance(event, events.Decided) and event.name not in DELEGATION_TOOLS:
            decided.append(event)
        elif isinstance(event, events.Called) and event.name not in DELEGATION_TOOLS + WEB_TOOLS:
            own = [one for one in decided if (one.name, one.input) == (event.name, event.input)]
            if own:
                decided.remove(own[0])
            times.append(event.at - (own[0].at if own and own[0].question else event.started))
    # A call that was allowed and has no end was cut short with its task.
    times += [log[-1].at - one.at for one in decided if one.allowed]
    are_in_order = any(name in WRITING_TOOLS for name, _ in calls)
    return _Round(
        Span("approval", response.at, log[-1].at),
        sum(times) if are_in_order else max(times, default=0),
        any(
            name in DELEGATION_TOOLS and not input.get("run_in_background") for name, input in calls
        ),
    )
