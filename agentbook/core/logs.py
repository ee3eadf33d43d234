"""A run and a session, as the store takes them and gives them back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import uuid4

from agentbook.core.definitions import AgentDefinition
from agentbook.core.events import Ended, Event


@dataclass(eq=False)
class Log:
    events: list[Event]
    """It grows while the run goes."""
    session: str
    agents: Sequence[tuple[AgentDefinition, str | None]]
    """Those that could run in it, each with the file that it was loaded from."""
    previous: "Log | None" = field(repr=False)
    turn: int
    id: str = field(default_factory=lambda: uuid4().hex)

    def ends_at(self, count: int) -> bool:
        """Whether its first `count` events are the whole of a run that has ended."""
        last = self.events[count - 1]
        return isinstance(last, Ended) and last.task == self.events[0].task


@dataclass(frozen=True, slots=True)
class Entry:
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
