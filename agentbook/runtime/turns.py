"""The top agent of a session's turn."""

from dataclasses import replace

from agentbook.core.events import Outcome
from agentbook.runtime.agent import Agent
from agentbook.runtime.briefs import Brief
from agentbook.runtime.memory import Memory
from agentbook.runtime.tree import Tree, agent_id


class Turn(Agent):
    """It queues behind the turn before it, so a busy session never blocks the caller."""

    def __init__(self, tree: Tree, brief: Brief, previous: "Turn | None") -> None:
        super().__init__(tree, brief, agent_id("session"))
        self._previous = previous

    async def work(self) -> Outcome:
        if self._previous:
            self.brief = replace(self.brief, memory=await self._previous.settled())
        return await super().work()

    async def settled(self) -> Memory:
        """What the session remembers after this turn, once it and those before it have ended."""
        turn: Turn | None = self
        while turn:
            await turn.ended.wait()
            if turn.counts:
                break
            turn = turn._previous
        return self.remembered

    @property
    def counts(self) -> bool:
        """A prompt that got no response leaves no trace, or the next turn would send it again."""
        return self.ended.is_set() and self.has_responded

    @property
    def remembered(self) -> Memory:
        turn: Turn | None = self
        while turn and not turn.counts:
            turn = turn._previous
        return turn.memory if turn else Memory()
