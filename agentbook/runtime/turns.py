"""The top agent of a session's turn, and what one turn hands on to the next."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext

from agentbook.core import events
from agentbook.core.events import Outcome
from agentbook.core.records import record_of
from agentbook.runtime import restore
from agentbook.runtime.agent import Agent
from agentbook.runtime.context import RunContext
from agentbook.runtime.task_spec import Checkpoint, TaskSpec

RunRemotely = Callable[["Turn"], Awaitable[list[events.Event]]]
"""Does a turn's work on another machine, and gives its events."""


class Turn(Agent):
    """It queues behind the turn before it, so a busy session never blocks the caller."""

    def __init__(
        self,
        context: RunContext,
        spec: TaskSpec,
        previous: Checkpoint | None,
        admission: asyncio.Semaphore | None = None,
        run_remotely: RunRemotely | None = None,
    ) -> None:
        """The turn holds a place in `admission` for as long as it runs on this machine."""
        super().__init__(context, spec)
        self.checkpoint = Checkpoint(previous)
        self._admission, self._run_remotely = admission, run_remotely

    @property
    def is_remote(self) -> bool:
        return self._run_remotely is not None

    async def run(self) -> Outcome:
        if previous := self.checkpoint.previous:
            self.conversation.start_from(await previous.final_state())
        if self._run_remotely:
            return self._adopt(await self._run_remotely(self))
        async with self._admission or nullcontext():
            return await super().run()

    async def clean_up(self) -> None:
        try:
            await super().clean_up()
            if (original := self.job.context.original) and original.not_yet_asked:
                text = "The changed task was not asked for again, so the change had no effect."
                self.job.note("warning", text)
        finally:
            self.checkpoint.save(self.state if self.conversation.has_responded else None)

    def _adopt(self, log: list[events.Event]) -> Outcome:
        """Take the events of a run on another machine as this turn's own."""
        top, context, conversation = record_of(log).top, self.job.context, self.conversation
        worktrees = context.store.folder.worktrees
        conversation.start_from(restore.state_of(top, conversation.start, worktrees))
        conversation.has_responded = bool(top.responses)
        # This turn's job emits the first and last events itself, and the note on a limit too.
        context.events += log[1 : -2 if top.status == "limited" else -1]
        return restore.outcome_of(top)
