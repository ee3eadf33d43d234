"""What every view says about a run, whatever it is drawn in."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agentbook.analysis.timing import peak_overlap, seconds
from agentbook.core.artifacts import Artifact
from agentbook.core.records import RunRecord, TaskRecord
from agentbook.views import labels

MOST_NOTES = 20


@dataclass(frozen=True)
class Panel:
    record: RunRecord
    title: str
    place: str
    """The session and the turn."""
    now: float

    @cached_property
    def numbers(self) -> dict[TaskRecord, int]:
        return {task: number for number, task in enumerate(self.record.tasks, 1)}

    @property
    def seconds(self) -> float:
        return seconds(self.record.top, self.now)

    @property
    def figures(self) -> list[str]:
        record = self.record
        tasks = [labels.count(len(record.tasks), "task")] if record.tasks else []
        return [
            *tasks,
            labels.duration(self.seconds),
            labels.tokens(record),
            labels.dollars(record.cost),
        ]

    @property
    def subtitle(self) -> str:
        models = (labels.OFFLINE_NOTE if name == "offline" else name for name in self.record.models)
        return " · ".join(filter(None, [self.place, ", ".join(models)]))

    @property
    def answer_title(self) -> str:
        if self.record.top.status != "done":
            return "Partial answer"
        return "Answer, given by steps" if self.record.top.scripted else "Answer"

    def stage_label(self, stage: list[TaskRecord]) -> str:
        """Being asked together is one fact, and having overlapped in time is another."""
        peak = peak_overlap(stage, self.now)
        if peak == len(stage):
            return f"{len(stage)} in parallel"
        if peak and all(task.finished for task in stage):
            return f"{len(stage)} together, {peak} at a time"
        return f"{len(stage)} together"

    @property
    def notes(self) -> list[tuple[str, str]]:
        """The kind and text of what went wrong, what is being waited for, and what was logged."""
        record = self.record
        notes = [
            ("failed", f"{self._name(task)}: {task.error}")
            for task in record.everyone
            if self._shows_error(task)
        ]
        for task in record.everyone:
            if task.retrying:
                notes.append(
                    (
                        "warning",
                        f"{task.agent}: {task.retrying.reason} ({labels.waiting(task, self.now)})",
                    )
                )
        notes += [
            ("log", f"{task.agent}: {decision.name} was allowed by the {decision.by}.")
            for task in record.everyone
            for decision in task.decisions
            if decision.allowed
        ]
        notes += [(note.kind, f"{task.agent}: {note.text}") for task, note in record.notes]
        counted = sorted(Counter(notes).items(), key=lambda item: item[0][0] == "log")
        shown = [
            (kind, f"{text} (×{times})" if times > 1 else text) for (kind, text), times in counted
        ]
        if len(shown) > MOST_NOTES:
            shown[MOST_NOTES:] = [
                ("log", f"… and {len(shown) - MOST_NOTES} more, in run.tasks and run.logs.")
            ]
        return shown

    @property
    def artifacts(self) -> list[tuple[str, Artifact]]:
        found = [artifact for task in self.record.everyone for artifact in task.artifacts]
        return [
            (f"{artifact.name}, from {artifact.agent}: run.artifacts[{index}].value", artifact)
            for index, artifact in enumerate(found)
        ]

    @property
    def changes(self) -> list[tuple[str, str]]:
        """A caption and the diff, for each worktree that was kept."""
        return [
            (f"{self._name(task)}: {labels.changes(Path(kept.folder).name, kept.files)}", kept.diff)
            for task in self.record.everyone
            if (kept := task.changed)
        ]

    def _name(self, task: TaskRecord) -> str:
        return f"{task.agent} (task {self.numbers[task]})" if task.parent else task.agent

    def _shows_error(self, task: TaskRecord) -> bool:
        if task is self.record.top:
            return task.status == "cancelled" or (
                task.status == "failed" and not self.record.is_plan
            )
        return task.status == "failed"
