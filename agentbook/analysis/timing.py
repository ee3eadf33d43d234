"""What overlapped in time, as measured."""

from collections.abc import Iterable

from agentbook.core.records import TaskRecord


def seconds(task: TaskRecord, now: float) -> float:
    return 0.0 if task.started is None else (task.finished or now) - task.started


def peak_overlap(tasks: Iterable[TaskRecord], now: float) -> int:
    """The most of these tasks that were running at one moment."""
    changes = [
        change
        for task in tasks
        if task.started is not None
        for change in ((task.started, 1), (task.finished or now, -1))
    ]
    peak = running = 0
    for _, change in sorted(changes):
        running += change
        peak = max(peak, running)
    return peak
