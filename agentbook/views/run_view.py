"""The view model of one run: the figures, labels and notes that every renderer shows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from agentbook.analysis.diagnosis.facts import Diagnosis
from agentbook.analysis.diagnosis.rules import diagnose
from agentbook.analysis.graph import edges_of, graph_of
from agentbook.analysis.timing import (
    ACTIVE,
    WORK,
    Phase,
    Span,
    critical_path,
    peak_overlap,
    seconds,
    spans_of,
)
from agentbook.core.errors import shorten
from agentbook.core.events import CANCELLED_BY_USER, Changed
from agentbook.core.outputs import Artifact
from agentbook.core.protocols import Meter
from agentbook.core.records import RunRecord, TaskRecord
from agentbook.models.catalog import OFFLINE
from agentbook.views import labels
from agentbook.views.escaping import Markup

if TYPE_CHECKING:
    from networkx import DiGraph

MAX_NOTES = 20
MAX_QUOTED_CHARS = 300

Note = tuple[str, str]
"""A note's kind and its text."""


@dataclass(frozen=True)
class RunAddress:
    """Where a run is found in its book."""

    id: str
    session_id: str
    session_name: str | None
    """None if `book.sessions` does not have the session, as for a plan or a comparison's trial."""
    turn: int

    def expression(self, book: str = "book") -> str:
        """The Python that gives the run, if `book` is the Python that gives its book."""
        if self.session_name is None:
            return f'{book}.open("{self.session_id}").runs[{self.turn - 1}]'
        return f"{book}.sessions[{labels.literal(self.session_name)}].runs[{self.turn - 1}]"


@dataclass(frozen=True)
class RunView:
    """A run's record at the time `now`, with what the renderers derive from it."""

    record: RunRecord
    title: str
    detail: str
    """The start of the subtitle: the session and the turn, or a trial's scores."""
    now: float
    earlier: Sequence[RunRecord] = ()
    """The runs of the session's earlier turns."""
    in_flight: Mapping[str, Meter] = field(default_factory=dict)
    """The model requests that are still streaming, by task key."""
    address: RunAddress | None = None
    """Without it, the explorer offers no action on the run."""
    fate_of: Callable[[Changed], labels.Fate] = lambda _: "pending"
    """It says what has become of a worktree since the run, which the record cannot know."""
    cards: dict[str, tuple[object, Markup]] = field(default_factory=dict, init=False)
    """By task key, each card that is drawn and what it depends on. A live view passes them on."""

    @cached_property
    def numbers(self) -> dict[TaskRecord, int]:
        """The number on each task's card. The top agent's number is 0."""
        return {task: number for number, task in enumerate(self.record.everyone)}

    @cached_property
    def graph(self) -> "DiGraph[str]":
        return graph_of(self.record)

    @cached_property
    def edges(self) -> Mapping[str, Mapping[str, str]]:
        """The kind of each edge of the graph, by the keys of its source and then its target."""
        edges: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for source, target, kind in edges_of(self.record):
            edges[source][target] = kind
        return dict(edges)

    def feeders(self, task: TaskRecord) -> list[int]:
        """The numbers of the tasks whose results are in this task's prompt."""
        return self._feeders.get(task.key, [])

    @cached_property
    def spans(self) -> dict[TaskRecord, list[Span]]:
        sent = {key: meter.started for key, meter in self.in_flight.items()}
        everyone = self.record.tasks if self.record.is_plan else self.record.everyone
        return {
            task: [] if task.is_supposed else spans_of(task, sent.get(task.key))
            for task in everyone
        }

    @cached_property
    def critical_path(self) -> Collection[TaskRecord]:
        """The critical path in order. It is a dict, so that a membership test is quick."""
        return dict.fromkeys(critical_path(self.record))

    @property
    def critical(self) -> Collection[TaskRecord]:
        """The tasks to highlight as critical. There are none if every task is on the path."""
        return self.critical_path if len(self.critical_path) < len(self.record.tasks) else ()

    @cached_property
    def diagnoses(self) -> list[Diagnosis]:
        return diagnose(self.record, self.earlier) if self.record.top.finished else []

    @property
    def origin(self) -> float:
        """The time at which the run's timeline starts."""
        return self.record.top.started or self.record.top.asked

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
            labels.cost(record),
        ]

    @cached_property
    def headline(self) -> list[tuple[str, str]]:
        """The figures above the picture, each as a value and its label."""
        record = self.record
        tokens = labels.tokens(record).removesuffix(" tokens")
        spent = [(tokens, "tokens"), (labels.cost(record), "cost"), *self._savings()]
        wall = (labels.duration(self.seconds), "wall time")
        if not record.tasks:
            return [wall, *spent]
        in_sequence = sum(end - start for start, end in self._times(self.spans, WORK))
        ended = sum(task.finished is not None for task in record.tasks)
        done = "" if record.top.finished else f"{ended:,} of "
        return [
            (f"{done}{len(record.tasks):,}", "task" if len(record.tasks) == 1 else "tasks"),
            *((f"{count:,}", status) for status, count in labels.failures_in(record.tasks).items()),
            wall,
            (labels.duration(in_sequence), "in sequence"),
            (f"{peak_overlap(self._times(record.tasks, ACTIVE)):,}", "at peak"),
            *spent,
        ]

    @property
    def subtitle(self) -> str:
        models = (labels.OFFLINE_NOTE if name == OFFLINE else name for name in self.record.models)
        requests = [request for task in self.record.everyone for request in task.requests]
        new = [request for request in requests if not request.reused]
        replayed = sum(request.replayed for request in new)
        share = "" if replayed == len(requests) else f"{replayed} of {len(requests)} requests "
        marks = [
            labels.sent_along(self.record.top),
            f"{share}replayed, with times as recorded" if replayed else "",
            "reused work keeps its original times" if self._savings() else "",
        ]
        return " · ".join(filter(None, [self.detail, ", ".join(models), *marks]))

    @property
    def answer_title(self) -> str:
        top = self.record.top
        if self.record.is_plan and top.status == "done":
            # A plan's answer is made of the results of the tasks that no other task needs.
            needed = {key for task in top.children for key in task.inputs}
            last = [task for task in top.children if task.key not in needed]
            if supposed := [task for task in last if task.is_supposed]:
                return f"Answer, {'' if supposed == last else 'partly '}supposed by you"
        return labels.answer_title(top)

    def stage_label(self, stage: list[TaskRecord]) -> str:
        """Label tasks that were asked for together.

        It says "in parallel" only if all overlapped.
        """
        peak = peak_overlap(self._times(stage, (*ACTIVE, "subagents")))
        if peak == len(stage):
            return f"{len(stage)} in parallel"
        if peak and all(task.finished and not task.is_supposed for task in stage):
            return f"{len(stage)} together, {peak} at a time"
        return f"{len(stage)} together"

    @property
    def notes(self) -> dict[Note, int | None]:
        """The run's errors, warnings and log messages, each with the number of its task.

        A note about the top agent or the whole run has none. One that several tasks gave has the
        number of the first.
        """
        everyone = self.record.everyone
        notes = [(self.record.top, "warning", text) for text in labels.cost_warnings([self.record])]
        notes += [
            (task, "failed", f"{self._name(task)}: {task.error}")
            for task in everyone
            if self._shows_error(task)
        ]
        for task in everyone:
            if task.retrying:
                waiting = labels.waiting(task, self.now)
                notes.append((task, "warning", f"{task.agent}: {task.retrying.reason} ({waiting})"))
        acted_on = filter(labels.was_acted_on, everyone)
        notes += [(task, "note", text) for task in acted_on for text in self._user_actions(task)]
        notes += [
            (task, "log", f"{task.agent}: {labels.allowed(decision)}")
            for task in everyone
            for decision in task.decisions
            if decision.allowed
        ]
        notes += [(task, one.kind, f"{task.agent}: {one.text}") for task, one in self.record.notes]
        givers: defaultdict[Note, list[TaskRecord]] = defaultdict(list)
        for task, kind, text in sorted(notes, key=lambda note: note[1] == "log"):
            givers[kind, text].append(task)
        shown = {
            (kind, f"{text} (×{len(tasks)})" if tasks[1:] else text): self.numbers[tasks[0]] or None
            for (kind, text), tasks in islice(givers.items(), MAX_NOTES)
        }
        if rest := labels.rest(givers, MAX_NOTES, "run.tasks and run.logs"):
            shown["log", rest] = None
        return shown

    @property
    def artifacts(self) -> list[tuple[str, Artifact]]:
        """Each artifact of the run, with a caption."""
        found = self.record.artifacts
        keys = {index: labels.literal(name) for name, index in found.positions().items()}
        return [
            (f"{one.name}, from {one.agent}: run.artifacts[{keys.get(index, index)}].value", one)
            for index, one in enumerate(found)
        ]

    @property
    def changes(self) -> list[tuple[str, str]]:
        """A caption and the diff, for each worktree that was kept."""
        changes = []
        for task in self.record.everyone:
            if kept := task.changed:
                caption = labels.changes(kept.folder, kept.files, kept.left_out, self.fate_of(kept))
                changes.append((f"{self._name(task)}: {caption}", kept.diff))
        return changes

    def _savings(self) -> list[tuple[str, str]]:
        """The headline's figure for what a rerun took over from the original run, if anything."""
        record = self.record
        tasks = sum(task.reused for task in record.tasks)
        requests = sum(request.reused for task in record.everyone for request in task.requests)
        counts = {"task": tasks, "request": requests}
        reused = ", ".join(labels.count(number, noun) for noun, number in counts.items() if number)
        if saved := labels.saving(*record.everyone):
            return [(saved, f"saved by reusing {reused}")]
        return [(reused, "reused")] if reused else []

    def _user_actions(self, task: TaskRecord) -> Iterator[str]:
        """A sentence for each thing that the user did to the task."""
        if task.is_supposed:
            result = shorten(task.text, MAX_QUOTED_CHARS)
            yield f"You supposed the result of {self._name(task)}: {result}"
        if task.edit:
            for part in labels.edited_parts(task):
                value = shorten(getattr(task.edit, part), MAX_QUOTED_CHARS)
                yield f"You changed the {part} of {self._name(task)} to: {value}"
        for index, message in enumerate(task.messages):
            is_lost = task.finished and index >= task.messages_read
            remark = ", which ended before it read this" if is_lost else ""
            yield f"You told {self._name(task)}{remark}: {shorten(message.text, MAX_QUOTED_CHARS)}"
        if task.error == CANCELLED_BY_USER:
            yield f"You cancelled {self._name(task)}."

    def _times(
        self, tasks: Iterable[TaskRecord], phases: Sequence[Phase]
    ) -> list[tuple[float, float]]:
        spans, now = self.spans, self.now
        return [
            (start, end if end and end < now else now)
            for task in tasks
            for phase, start, end in spans[task]
            if phase in phases
        ]

    @cached_property
    def _feeders(self) -> dict[str, list[int]]:
        feeders = defaultdict(list)
        for task, number in self.numbers.items():
            for target, kind in self.edges.get(task.key, {}).items():
                if kind == "data":
                    feeders[target].append(number)
        return feeders

    def _name(self, task: TaskRecord) -> str:
        return f"{task.agent} (task {self.numbers[task]})" if task.parent else task.agent

    def _shows_error(self, task: TaskRecord) -> bool:
        if task is self.record.top:
            return task.status == "cancelled" or (
                task.status == "failed" and not self.record.is_plan
            )
        return task.status == "failed"
