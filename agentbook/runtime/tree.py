"""What all the agents of one run share."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from agentbook.core.events import Event
from agentbook.core.limits import Limits
from agentbook.core.protocols import Meter, Model
from agentbook.runtime.kits import Kits
from agentbook.store.folder import StoreFolder
from agentbook.tools.workspace import Workspace

# The wall clock can jump, and durations must not.
_EPOCH = time.time() - time.perf_counter()


def now() -> float:
    return _EPOCH + time.perf_counter()


def agent_id(parent: str, *position: object) -> str:
    """The same on every run, since a model sees it and requests must be repeatable."""
    return "agent-" + hashlib.sha256(repr((parent, *position)).encode()).hexdigest()[:12]


@dataclass
class Budget:
    """The dollars spent by a run, or by all the runs of a comparison."""

    spent: float = 0.0


@dataclass(frozen=True)
class Site:
    """Where a run works, and what guards it."""

    workspace: Workspace
    store: StoreFolder
    owner: str
    """The id of its session or plan, whose worktrees it may go on in."""
    sandbox: str | None
    asks_for_commands: bool
    approve: Callable[..., object] | None
    can_ask: bool


@dataclass
class Tree:
    site: Site
    kits: Kits
    model: Callable[[str], Model]
    limits: Limits
    slots: asyncio.Semaphore
    """The book's model requests in flight."""
    budget: Budget
    caller_loop: asyncio.AbstractEventLoop | None
    events: list[Event] = field(default_factory=list)
    in_flight: dict[str, Meter] = field(default_factory=dict)
    """By task, its request under way. It is no event, since only a live view has a use for it."""
    subagents: int = 0
