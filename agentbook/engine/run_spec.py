"""The one description of a run, for spawn, fork, recover, compare and map alike."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from agentbook.core.actions import Task
from agentbook.core.definitions import AgentDefinition
from agentbook.core.events import Event
from agentbook.core.media import Media
from agentbook.core.messages import Json
from agentbook.core.schemas import to_json
from agentbook.core.stored_names import RUN_SPEC, BookSettings, FollowUp
from agentbook.runtime.budget import Budget
from agentbook.runtime.context import Grant, RunContext
from agentbook.runtime.original import Original

if TYPE_CHECKING:
    from agentbook.runtime.turns import RunRemotely


@dataclass(frozen=True)
class PlanSpec:
    tasks: Mapping[str, Task]
    variables: Mapping[str, Any] | None = None
    """What `{{name}}` can insert besides the labels. Only a magic has any."""
    raw: bool = False
    """Whether a `{{name}}` that is no label stays as typed."""
    inserted: Mapping[str, str] = field(default_factory=dict)
    """For a rerun, by reference, the text that each variable had in the original."""


@dataclass(frozen=True)
class EarlierTry:
    """A run that was cut short, for another to complete."""

    events: list[Event]
    context: RunContext | None
    """None if it ran in another kernel."""


@dataclass(frozen=True)
class RunSpec:
    agent: str | None
    """None for a plan."""
    prompt: str = ""
    params: Any = None
    model: str | None = None
    at: int | None = None
    """How many of the session's turns come before it. None stands for all."""
    background: bool = False
    effort: str | None = None
    swap: Mapping[str, str] = field(default_factory=dict)
    """By subagent, the agent that serves in its place."""
    system: str | None = None
    """Another system prompt for the top agent."""
    is_isolated: bool = False
    """Whether it must keep out of the shared files, as a fork or a background run must."""
    trial: int = 0
    """Which repeat of a comparison it is. Each repeat has cache entries of its own."""
    task_prefix: str = ""
    """It tells this run's cache entries from those of the other runs of its batch."""
    cell: str | None = None
    """The id of the cell whose magic asked for it, so that running that again replaces it."""
    follow_up: FollowUp | None = None
    """It is set where `agent` was a subagent, and is being questioned with `run.ask`."""
    original: Original | None = None
    """For a rerun, the run that it starts from, with the changes."""
    starters: tuple[tuple[str, str | None], ...] = ()
    """For a rerun, the agents and chosen models of the tasks that will not be reused."""
    plan: PlanSpec | None = None
    recovers: EarlierTry | None = None
    judge: AgentDefinition | None = None
    """The definition of `agent` if that is a comparison's judge, which the book does not list."""
    media: Media = field(default_factory=dict)
    """The pictures and PDFs whose labels are in its prompt, in its plan or in a rerun's edit."""
    label: str = ""
    """What an error calls it among many runs, such as "@short" or "Objective 3"."""

    @classmethod
    def from_stored(cls, agent: str, stored: Json) -> Self:
        return cls(agent, **RUN_SPEC.load(stored))

    def stored(self) -> Json:
        """The fields that it takes to ask for the run again, as plain JSON."""
        params = None if self.params is None else json.loads(to_json(self.params))
        return RUN_SPEC.dump(replace(self, params=params, swap=dict(self.swap)))


@dataclass
class Batch:
    """What the runs of a comparison or a map share. Any other run is a batch of one."""

    budget: Budget
    book_settings: BookSettings
    admission: asyncio.Semaphore | None = None
    """It lets in a few runs at a time, so that the `usd` limit leaves whole runs and not halves."""
    run_remotely: "RunRemotely | None" = None
    grant: Grant | None = None
    cache_warm_ups: dict[object, asyncio.Event] = field(default_factory=dict)
    contexts: dict[object, RunContext] = field(default_factory=dict)
    """By strategy, a context to copy. So variables are pickled, and warnings given, only once."""
