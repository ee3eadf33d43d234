"""What a run's events add up to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import groupby
from operator import attrgetter
from typing import Any

from agentbook.core import events
from agentbook.core.errors import shorten
from agentbook.core.events import Status
from agentbook.core.gc_tuning import gc_paused
from agentbook.core.media import Media
from agentbook.core.messages import Json
from agentbook.core.outputs import Artifacts, Finding, findings_in
from agentbook.core.protocols import Usage, context_tokens_of, total_cost


@dataclass(slots=True, eq=False, repr=False)
class TaskRecord:
    """One agent's work on one task, as it stood when the record was taken."""

    key: str
    """It names the task in the run's events."""
    id: str
    """It names the agent to its parent. It equals `key` unless the task resumes an agent."""
    agent: str
    description: str
    asked: float
    """When it was asked for, in seconds since the epoch, like `started` and `finished`."""
    parent: "TaskRecord | None" = None
    background: bool = False
    early: bool = False
    """Whether it started while the response that asked for it was still being written."""
    inherits: tuple[str, ...] = ()
    """What it took over from its parent: "history", "prompt", both or neither."""
    inputs: tuple[str, ...] = ()
    """The keys of the tasks whose results are written into its prompt."""
    call: Json = field(default_factory=dict)
    """The input of its Task call, as the parent wrote it. The top agent has its `RunSpec` here."""
    book: Json = field(default_factory=dict)
    system: str = ""
    prompt: str = ""
    """Its whole first message, with the params and the attached results."""
    media: Media = field(default_factory=dict)
    """By label, the pictures and PDFs that went with that message."""
    tools: tuple[str, ...] = ()
    status: Status = "queued"
    started: float | None = None
    finished: float | None = None
    text: str = ""
    output: Any = None
    error: str | None = None
    scripted: bool = False
    """Whether the user or their steps, and no model, wrote the answer."""
    asked_in: int = 0
    """Which of the parent's responses asked for this task. In a plan, its generation."""
    collected_in: int | None = None
    """Which of the parent's responses was the first to see the result."""
    retrying: events.Retrying | None = None
    log: list[events.Event] = field(default_factory=list)
    """Its own events after the one that asked for it."""
    responses: list[events.Responded] = field(default_factory=list)
    requests: list[events.Requested] = field(default_factory=list)
    wasted: list[events.Requested] = field(default_factory=list)
    """The requests of the tasks that it withdrew."""
    calls: list[events.Called] = field(default_factory=list)
    questions: dict[int, events.Questioned] = field(default_factory=dict)
    """Those that are still open."""
    decisions: list[events.Decided] = field(default_factory=list)
    artifacts: Artifacts = field(default_factory=Artifacts)
    cited: tuple[Finding, ...] = ()
    isolated: bool = False
    is_outage: bool = False
    imported: bool = False
    chosen_model: str | None = None
    """The model that was chosen for this task alone, if any."""
    reused: bool = False
    """Whether a rerun kept it as it was, at no cost."""
    edit: events.Edit | None = None
    """What the user changed in it, in this rerun or in an earlier one."""
    messages: list[events.Messaged] = field(default_factory=list)
    """What the user told it while it ran."""
    messages_read: int = 0
    compactions: list[events.Compacted] = field(default_factory=list)
    context_limit: int | None = None
    """The tokens at which its history is compacted, where that is known."""
    tool_chars: int = 0
    changed: events.Changed | None = None
    changes: Any = None
    """The `Changes` that act on what `changed` describes. The Run fills this in."""
    children: list["TaskRecord"] = field(default_factory=list)
    spans: Any = None
    """Its timeline, which `spans_of` in `analysis/timing.py` caches here."""

    @property
    def known_at(self) -> float:
        """When its parent could first know its result. That is never during a response."""
        if not (self.early and self.parent and self.finished):
            return self.finished or math.inf
        asking = self.parent.responses[self.asked_in : self.asked_in + 1]
        return max(self.finished, asking[0].at if asking else self.parent.finished or math.inf)

    @property
    def billed(self) -> list[events.Requested]:
        """The requests that count towards its usage and cost."""
        return [request for request in self.requests + self.wasted if not request.reused]

    @property
    def subtree(self) -> list["TaskRecord"]:
        """It and every task below it, each before its own subtasks."""
        return [self, *(task for child in self.children for task in child.subtree)]

    @property
    def is_supposed(self) -> bool:
        """Whether the user gave its answer in a rerun."""
        return self.edit is not None and self.edit.result is not None

    @property
    def usage(self) -> Usage:
        """Its own tokens, without its subagents'."""
        return sum((request.usage for request in self.billed), Usage())

    @property
    def cost(self) -> float | None:
        """Its own dollars, or None where the model's price is unknown."""
        return total_cost(request.cost for request in self.billed)

    @property
    def context_tokens(self) -> int:
        """The size of its context after its newest response, or 0 if no server has counted it."""
        for event in reversed(self.log):
            if isinstance(event, events.Compacted):
                break
            if isinstance(event, events.Requested) and event.usage.total_tokens:
                return context_tokens_of(event.usage)
        return 0

    @property
    def findings(self) -> list[Finding]:
        found = findings_in([self.output, self.cited])
        return [finding.model_copy(update={"agent": self.agent}) for finding in found]

    @property
    def starts_blank(self) -> bool:
        """Whether its prompt is all that it knows, because it has no earlier history."""
        return self.key == self.id and "history" not in self.inherits

    @property
    def replayed(self) -> bool:
        """Whether every response came from the store or a recording, at no cost."""
        return bool(self.requests) and all(request.replayed for request in self.requests)

    @property
    def has_no_tools(self) -> bool:
        return not (self.tools or self.imported)

    @property
    def has_steps(self) -> bool:
        return not self.is_supposed and any(response.scripted for response in self.responses)

    @property
    def stages(self) -> list[list["TaskRecord"]]:
        asked_in = attrgetter("asked_in")
        return [list(group) for _, group in groupby(sorted(self.children, key=asked_in), asked_in)]

    def __repr__(self) -> str:
        return f"<Task {self.id} {self.agent}: {self.status}, {shorten(self.prompt, 40)!r}>"


@dataclass(slots=True, eq=False)
class RunRecord:
    top: TaskRecord
    tasks: list[TaskRecord]
    """Every subagent's task, in the order asked. A rerun keeps the order of its original."""
    notes: list[tuple[TaskRecord, events.Noted]]
    is_plan: bool
    withdrawn: int = 0
    """How many tasks were dropped with the response that had asked for them."""

    @property
    def everyone(self) -> list[TaskRecord]:
        return [self.top, *self.tasks]

    @property
    def status(self) -> Status:
        if self.top.status == "done" and any(note.kind == "limit" for _, note in self.notes):
            return "limited"
        return self.top.status

    @property
    def usage(self) -> Usage:
        return sum((task.usage for task in self.everyone), Usage())

    @property
    def cost(self) -> float | None:
        return total_cost(task.cost for task in self.everyone)

    @property
    def artifacts(self) -> Artifacts:
        made = [(one, task.id) for task in self.everyone for one in task.artifacts]
        return Artifacts((one for one, _ in made), dict(made))

    @property
    def models(self) -> list[str]:
        used = (request.model for task in self.everyone for request in task.requests + task.wasted)
        return list(dict.fromkeys(used))

    @property
    def findings(self) -> list[Finding]:
        """Each finding once. One that was passed on is credited to the agent that had it first."""
        first: dict[Finding, tuple[TaskRecord, Finding]] = {}
        for task in sorted(self.everyone, key=lambda task: task.finished or 0):
            for finding in task.findings:
                first.setdefault(finding.model_copy(update={"agent": None}), (task, finding))
        # In the order asked, which does not depend on who happened to finish first.
        position = {task: index for index, task in enumerate(self.everyone)}
        return [found for _, found in sorted(first.values(), key=lambda pair: position[pair[0]])]


class EventReducer:
    """Reads a log as it grows. Each `read` updates the records that the last one returned."""

    def __init__(self) -> None:
        self._tasks: dict[str, TaskRecord] = {}
        self._notes: list[tuple[TaskRecord, events.Noted]] = []
        self._read = self._withdrawn = 0

    def read(self, log: Sequence[events.Event]) -> RunRecord:
        # The loop thread only ever appends, so a slice is a consistent moment.
        tasks, new = self._tasks, log[self._read :]
        self._read += len(new)
        for event in new:
            if isinstance(event, events.Asked):
                tasks[event.task] = _new_task(event, tasks.get(event.parent or ""))
                continue
            tasks[event.task].log.append(event)
            if isinstance(event, events.Withdrawn):
                self._withdraw(tasks[event.task], event.at)
            if isinstance(event, events.Noted):
                self._notes.append((tasks[event.task], event))
            else:
                _apply(event, tasks[event.task])
        top, *rest = tasks.values()
        if isinstance(log[0], events.Asked) and log[0].order:
            rest = _in_order(rest, log[0].order)
        is_plan = isinstance(log[0], events.Asked) and log[0].agent is None
        if is_plan:
            order = TopologicalSorter({task.key: task.inputs for task in top.children})
            for task in (tasks[key] for key in order.static_order()):
                task.asked_in = max((tasks[key].asked_in + 1 for key in task.inputs), default=0)
        return RunRecord(top, rest, self._notes, is_plan, self._withdrawn)

    def _withdraw(self, parent: TaskRecord, at: float) -> None:
        written = len(parent.responses)
        if not (gone := [one for one in parent.children if one.early and one.asked_in == written]):
            return
        text = f"A response was cut short. The tasks that it had started ({len(gone)}) are dropped."
        text += " What they had used is counted."
        del parent.children[-len(gone) :]
        self._withdrawn += len(gone)
        for task in gone:
            parent.wasted += task.requests
            del self._tasks[task.key]
        self._notes = [pair for pair in self._notes if pair[0].key in self._tasks]
        self._notes.append((parent, events.Noted(parent.key, at, "warning", text)))


@gc_paused()
def record_of(log: Sequence[events.Event]) -> RunRecord:
    return EventReducer().read(log)


def status_of(log: Sequence[events.Event]) -> Status:
    """Return the status of a run that has ended. Unless it met a limit, its last event says it."""
    met_limit = any(type(event) is events.Noted and event.kind == "limit" for event in log)
    if isinstance(last := log[-1], events.Ended) and not met_limit:
        return last.outcome.status
    return record_of(log).status


def _in_order(tasks: list[TaskRecord], keys: Sequence[str]) -> list[TaskRecord]:
    """The tasks with these keys first, in that order. No task comes before its parent."""
    positions = {key: position for position, key in enumerate(keys)}
    ranks: dict[TaskRecord | None, int] = {}
    for task in tasks:
        ranks[task] = max(positions.get(task.key, len(keys)), ranks.get(task.parent, 0))
    return sorted(tasks, key=ranks.__getitem__)


def _new_task(event: events.Asked, parent: TaskRecord | None) -> TaskRecord:
    task = TaskRecord(
        key=event.task,
        id=event.id,
        agent=event.agent or "plan",
        description=event.description,
        asked=event.at,
        parent=parent,
        background=event.background,
        early=event.early,
        inherits=event.inherits,
        inputs=event.inputs,
        call=event.call,
        book=event.book,
        media=event.media,
    )
    if parent:
        task.asked_in = len(parent.responses) - (not event.early)
        parent.children.append(task)
    return task


def _apply(event: events.Event, task: TaskRecord) -> None:
    # The cases are tried in order, so those that make up most of a log come first.
    # `Compacted` is a kind of `Told`, so it must stay before that case.
    match event:
        case events.Requested():
            task.requests.append(event)
            task.retrying = None
        case events.Responded():
            task.responses.append(event)
        case events.Called():
            task.calls.append(event)
        case events.Compacted():
            task.compactions.append(event)
        case events.Told():
            pass
        case events.Briefed():
            task.system, task.prompt, task.tools = event.system, event.prompt, event.tools
            task.isolated, task.imported = event.isolated, event.imported
            task.chosen_model = event.model
            task.context_limit, task.tool_chars = event.context_limit, event.tool_chars
        case events.Edited():
            task.edit = event.edit
        case events.Reused():
            task.reused = True
        case events.Messaged():
            task.messages.append(event)
        case events.MessagesRead():
            task.messages_read = len(task.messages)
        case events.Started():
            task.status, task.started = "running", task.started or event.at
        case events.Retrying():
            task.retrying = event
        case events.Questioned():
            task.questions[event.number] = event
        case events.Decided():
            task.questions.pop(event.question or 0, None)
            task.decisions.append(event)
        case events.Produced():
            task.artifacts.append(event.artifact)
        case events.Changed():
            task.changed = event
        case events.Collected() if task.parent:
            task.collected_in = len(task.parent.responses)
        case events.Ended(outcome=outcome):
            task.status, task.text, task.output = outcome.status, outcome.text, outcome.output
            task.error, task.scripted = outcome.error, outcome.scripted
            task.finished, task.cited = event.at, outcome.cited
            task.is_outage = outcome.is_outage
            task.retrying, task.questions = None, {}
