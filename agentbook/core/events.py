"""A run is an append-only list of these. Everything shown about it is derived from them."""

from dataclasses import dataclass
from typing import Any, Literal

from agentbook.core.artifacts import Artifact
from agentbook.core.findings import Finding
from agentbook.core.messages import Json
from agentbook.core.usage import Usage

Status = Literal["queued", "running", "done", "failed", "cancelled", "limited"]
Decider = Literal["callback", "user", "nobody"]
NoteKind = Literal["log", "refusal", "limit", "warning"]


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


@dataclass(frozen=True, slots=True)
class Event:
    task: str
    """The task's key: its agent's id, except where the task resumes an earlier agent."""
    at: float
    """Seconds since the epoch."""


@dataclass(frozen=True, slots=True)
class Asked(Event):
    id: str
    parent: str | None
    agent: str | None
    """None for the top of a plan, which the user coordinates."""
    description: str
    background: bool = False
    inherits: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    """The keys of the tasks whose results are written into this one's prompt."""


@dataclass(frozen=True, slots=True)
class Briefed(Event):
    system: str
    prompt: str
    tools: tuple[str, ...]
    isolated: bool = False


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


@dataclass(frozen=True, slots=True)
class Retrying(Event):
    reason: str
    wait: float


@dataclass(frozen=True, slots=True)
class Responded(Event):
    content: list[Json]
    scripted: bool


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
