"""What all the agents of one run share."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from agentbook.core.definitions import AgentDefinition
from agentbook.core.errors import shorten
from agentbook.core.events import Event
from agentbook.core.limits import Limits
from agentbook.core.media import Media
from agentbook.core.protocols import Meter, Model
from agentbook.core.records import TaskRecord
from agentbook.runtime.budget import Budget
from agentbook.runtime.idle_interpreters import IdleInterpreters
from agentbook.runtime.original import Original
from agentbook.runtime.rate_limiter import RateLimiter
from agentbook.runtime.replay_cache import Cell, ReplayCache
from agentbook.runtime.toolsets import Toolsets
from agentbook.runtime.user_code import UserCode
from agentbook.store.store import Store
from agentbook.tools.workspace import Workspace
from agentbook.workspaces.worktree import Ownership, Worktree

# The wall clock can jump, and durations must not.
_EPOCH = time.time() - time.perf_counter()


def now() -> float:
    return _EPOCH + time.perf_counter()


def agent_id(parent: str, *position: object) -> str:
    """An id that is the same on every run, since a model sees it and requests must repeat."""
    return "agent-" + hashlib.sha256(repr((parent, *position)).encode()).hexdigest()[:12]


TOP = agent_id("session")
"""The key of the top agent's task, in every turn."""


@dataclass(frozen=True)
class Guards:
    """What stands between a tool call and the user's machine."""

    sandbox: str | None
    """The bubblewrap program that commands run under, if any."""
    asks_for_commands: bool
    """Whether each command needs the user's approval, because there is no sandbox."""
    approve: Callable[..., object] | None
    after_tool: Callable[..., object] | None
    questions_at: str | None
    """It names the list for the run's questions. None if it has none, or nobody can answer."""


@dataclass(frozen=True)
class Grant:
    """The tools that the user has allowed from now on, in one run or in one batch of runs."""

    scope: str
    """How far it reaches, as the end of "Allow Edit …"."""
    tools: set[object] = field(default_factory=set)


@dataclass(frozen=True)
class ReplaySettings:
    cache: ReplayCache
    mode: Literal["off", "on", "strict"]
    cell: Cell | None
    trial: int = 0
    task_prefix: str = ""
    """It tells apart the tasks of a comparison's runs, which have the same keys."""


@dataclass
class RunContext:
    """`dataclasses.replace` gives another run the same settings, with a state of its own."""

    workspace: Workspace
    store: Store
    guards: Guards
    toolsets: Toolsets
    model_named: Callable[[str], Model]
    limits: Limits
    rate_limiter: RateLimiter
    replay: ReplaySettings
    user_code: UserCode
    budget: Budget
    cache_warm_ups: dict[object, asyncio.Event]
    """By prompt prefix, whether the server has cached it. A comparison's runs share this."""
    window_warnings: set[str]
    """The book's warnings about Ollama's window, for a caller that never displays the run."""
    agents: list[tuple[AgentDefinition, str | None]]
    """The agent definitions, in the form that is stored with the run."""
    interpreters: IdleInterpreters
    owner: str = ""
    """The id of the run's session or plan. The run may go on in that owner's worktrees."""
    original: Original | None = None
    """For a rerun, the run that it starts from."""
    media: Media = field(default_factory=dict)
    """The pictures and PDFs of the run and of its earlier turns, which a subagent can be given."""

    title: str = field(init=False, default="")
    """What its questions call the run: its session, or its branch and case."""
    grant: Grant = field(init=False, default_factory=lambda: Grant("for the rest of the run"))
    batch_grant: Grant | None = field(init=False, default=None)
    events: list[Event] = field(init=False, default_factory=list)
    in_flight: dict[str, Meter] = field(init=False, default_factory=dict)
    """By task, the request that is under way. Only live views use this, so it is no event."""
    subagent_count: int = field(init=False, default=0)
    clock_ahead: float = field(init=False, default=0.0)
    """The most that any agent's clock is ahead of the real one. See `Job.now`."""
    recovered: dict[str, TaskRecord] = field(init=False, default_factory=dict)
    """By key, the tasks as they stood when an earlier try of this run was cut short."""
    unfinished_calls: dict[str, dict[int, str]] = field(init=False, default_factory=dict)
    """By key and index, what a recovered task is told of the calls that it was making."""

    def ownership(self, agent: str, description: str) -> Ownership:
        return Ownership(self.owner, agent, shorten(description, 200))

    def new_worktree(
        self,
        id: str,
        owner: Ownership,
        parent: Worktree | None = None,
        restart: Worktree | None = None,
    ) -> Worktree:
        folder = self.store.folder
        folder.make()
        return Worktree.create(
            folder.worktrees, self.workspace.root, parent, f"agentbook/{id}", owner, restart
        )
