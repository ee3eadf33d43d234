"""The top agent of a session's turn, and what a turn leaves to the next."""

import asyncio
from dataclasses import replace

from agentbook.core.events import Outcome
from agentbook.runtime.agent import Agent
from agentbook.runtime.briefs import Brief
from agentbook.runtime.memory import Memory
from agentbook.runtime.tree import Tree, agent_id

TOP = agent_id("session")


class Legacy:
    """What a session remembers after a turn, whether that runs here or comes from the store."""

    def __init__(self, previous: "Legacy | None") -> None:
        self._previous = previous
        self._ended = asyncio.Event()
        self._memory: Memory | None = None

    def settle(self, memory: Memory | None) -> None:
        """None for a prompt that got no response. The next turn would otherwise send it again."""
        self._memory = memory
        self._ended.set()

    async def settled(self) -> Memory:
        """Once this turn and those before it have ended."""
        legacy: Legacy | None = self
        while legacy:
            await legacy._ended.wait()
            legacy = None if legacy._memory else legacy._previous
        return self.remembered

    @property
    def remembered(self) -> Memory:
        legacy: Legacy | None = self
        while legacy and not legacy._memory:
            legacy = legacy._previous
        return (legacy and legacy._memory) or Memory()


class Turn(Agent):
    """It queues behind the turn before it, so a busy session never blocks the caller."""

    def __init__(self, tree: Tree, brief: Brief, previous: Legacy | None) -> None:
        super().__init__(tree, brief, TOP)
        self._previous = previous
        self.legacy = Legacy(previous)

    async def work(self) -> Outcome:
        if self._previous:
            self.brief = replace(self.brief, memory=await self._previous.settled())
        return await super().work()

    async def clear_up(self) -> None:
        try:
            await super().clear_up()
        finally:
            self.legacy.settle(self.memory if self.has_responded else None)
