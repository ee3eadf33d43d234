"""A run is an append-only list of these. Everything shown about it is derived from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import uuid4

from agentbook.core.cache_entries import CacheEntry
from agentbook.core.definitions import AgentDefinition
from agentbook.core.history import History
from agentbook.core.media import Media
from agentbook.core.messages import Json
from agentbook.core.outputs import Artifact, Finding
from agentbook.core.protocols import Usage

Status = Literal["queued", "running", "done", "failed", "cancelled", "limited"]
Decider = Literal["callback", "user", "nobody"]
NoteKind = Literal["log", "refusal", "limit", "warning", "replay"]

CANCELLED_BY_USER = "The user cancelled this task."
CUT_SHORT = (
    "The store has no end of this run. If its kernel has died, `session.recover()` completes it."
)
"""The error of a task that was cancelled on its own. It is stored, and compared when read."""


@dataclass(frozen=True, slots=True)
class Edit:
    """What the user changed in a task for a rerun. A field that is None stays as it was."""

    prompt: str | None = None
    model: str | None = None
    agent: str | None = None
    result: str | None = None
    """An answer to suppose, in place of running the task."""

    def on_top_of(self, earlier: "Edit | None") -> "Edit":
        """This edit of a task that was edited before. An earlier supposed result does not stay."""
        if earlier is None:
            return self
        prompt = earlier.prompt if self.prompt is None else self.prompt
        return Edit(prompt, self.model or earlier.model, self.agent or earlier.agent, self.result)


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Status
    text: str = ""
    output: Any = None
    error: str | None = None
    scripted: bool = False
    """Whether the user's steps, and no model, wrote the text."""
    cited: tuple[Finding, ...] = ()
    """What the text cites from the web tools' results."""
    is_outage: bool = False
    """Whether it failed because the model's service did, through no fault of its own."""


@dataclass(frozen=True, slots=True)
class Event:
    task: str
    """The task's key: its agent's id, except where the task resumes an earlier agent."""
    at: float
    """Seconds since the epoch."""


@dataclass(frozen=True, slots=True)
class Asked(Event):
    """A task has been asked for. This is its first event."""

    id: str
    parent: str | None
    agent: str | None
    """None for the top of a plan, which the user coordinates."""
    description: str
    background: bool = False
    inherits: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    """The keys of the tasks whose results are written into this one's prompt."""
    call: Json = field(default_factory=dict)
    """What it was asked for with, so that it can be started again."""
    book: Json = field(default_factory=dict)
    """For a turn: the book's `model`, its `workspace` as seen from the store, and its callbacks."""
    early: bool = False
    """Whether the response that asks for it was still being written."""
    order: tuple[str, ...] = ()
    """For the top of a rerun, the keys of the original's tasks, so that they keep their numbers."""
    media: Media = field(default_factory=dict)
    """The pictures and PDFs whose labels are in its prompt."""


@dataclass(frozen=True, slots=True)
class Withdrawn(Event):
    """The agent's response failed or was cut, so the tasks that it started early are dropped."""


@dataclass(frozen=True, slots=True)
class Briefed(Event):
    """The task has been given its system prompt, its first message and its tools."""

    system: str
    prompt: str
    tools: tuple[str, ...]
    isolated: bool = False
    prefix: str = ""
    """A digest of the system prompt and the tools, to which thinking blocks are bound."""
    worktree: str | None = None
    """The name of the worktree that the agent's next task goes on in."""
    model: str | None = None
    """The model that was chosen for this task alone."""
    imported: bool = False
    """Whether it comes from a transcript, which has neither its system prompt nor its tools."""
    context_limit: int | None = None
    """The tokens at which its history is compacted, where that is known."""
    tool_chars: int = 0
    """The length of its tools' definitions, which every request repeats."""


@dataclass(frozen=True, slots=True)
class Edited(Event):
    """A rerun does the task otherwise than its parent asked."""

    edit: Edit


@dataclass(frozen=True, slots=True)
class Reused(Event):
    """A rerun has kept the task as it was in the original."""


@dataclass(frozen=True, slots=True)
class Messaged(Event):
    """The user has sent the agent a message, which it reads before its next request."""

    text: str


@dataclass(frozen=True, slots=True)
class MessagesRead(Event):
    """The user's messages so far have entered the agent's history."""


@dataclass(frozen=True, slots=True)
class Started(Event):
    """The task has left the queue."""


@dataclass(frozen=True, slots=True)
class Requested(Event):
    """One try of a model request has ended, well or badly."""

    started: float
    model: str
    usage: Usage
    cost: float | None
    replayed: bool = False
    reused: bool = False
    """Whether a rerun took it over. Its usage and cost are then the original's, and not billed."""


@dataclass(frozen=True, slots=True)
class Retrying(Event):
    reason: str
    wait: float


@dataclass(frozen=True, slots=True)
class Responded(Event):
    content: list[Json]
    scripted: bool
    history: History


@dataclass(frozen=True, slots=True)
class Told(Event):
    """The agent's history has gained a user message: a prompt, or the results of its calls."""

    history: History


@dataclass(frozen=True, slots=True)
class Compacted(Told):
    """The history has gained a summary, which later requests send in place of what precedes it."""

    tokens: int
    """The size of the context before that."""


@dataclass(frozen=True, slots=True)
class Cached(Event):
    """A response or a tool result has been kept for replay."""

    entry: CacheEntry


@dataclass(frozen=True, slots=True)
class Stopping(Event):
    """The run is being cut short. Recovery goes on from just before this."""


@dataclass(frozen=True, slots=True)
class Called(Event):
    """A tool call has ended."""

    started: float
    name: str
    input: Json
    result: str
    is_error: bool


@dataclass(frozen=True, slots=True)
class Questioned(Event):
    """A call waits for the user's approval."""

    number: int
    text: str


@dataclass(frozen=True, slots=True)
class Decided(Event):
    agent: str
    name: str
    input: Json
    allowed: bool
    by: Decider
    question: int | None = None


@dataclass(frozen=True, slots=True)
class Produced(Event):
    artifact: Artifact


@dataclass(frozen=True, slots=True)
class Changed(Event):
    """The task's worktree holds changes, and is kept."""

    folder: str
    """Its name in the store. Empty where the changes are a recording's."""
    files: tuple[str, ...]
    diff: str
    left_out: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Collected(Event):
    """The task's result was handed to its parent."""


@dataclass(frozen=True, slots=True)
class Noted(Event):
    kind: NoteKind
    text: str


@dataclass(frozen=True, slots=True)
class Ended(Event):
    outcome: Outcome


def cache_entries_in(log: Iterable[Event]) -> list[CacheEntry]:
    return [event.entry for event in log if isinstance(event, Cached)]


@dataclass(eq=False)
class RunLog:
    events: list[Event]
    """It grows while the run goes."""
    session: str
    agents: Sequence[tuple[AgentDefinition, str | None]]
    """The agents that could run in it, each with the file that it was loaded from."""
    previous: "RunLog | None" = field(repr=False)
    turn: int
    id: str = field(default_factory=lambda: uuid4().hex)

    def ends_at(self, count: int) -> bool:
        """Whether its first `count` events are the whole of a run that has ended."""
        last = self.events[count - 1]
        return isinstance(last, Ended) and last.task == self.events[0].task


@dataclass(frozen=True, slots=True)
class SessionRow:
    id: str
    name: str
    agent: str | None
    """None for a plan, which is kept as a session of one turn."""
    model: str | None
    parent: str | None
    kept: int
    """The turns that it took from its parent."""
    head: str | None
    turns: int
    prompt: str
    updated: float
    comparison: str | None = None
    """The id of the comparison that it is a trial of. None once the user goes on with it."""
