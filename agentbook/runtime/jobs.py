"""The life of one task: its clock and events, and how it ends.

No child outlives its parent, and cancellation travels down.
"""

import asyncio
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from agentbook.core import events
from agentbook.core.cache_entries import CacheEntry, Point
from agentbook.core.errors import AgentbookError
from agentbook.core.events import Outcome, Status
from agentbook.core.gc_tuning import fewer_collections
from agentbook.runtime import threads
from agentbook.runtime.context import RunContext, now

Fields = ParamSpec("Fields")
AnyEvent = TypeVar("AnyEvent", bound=events.Event)


class Halt(Exception):  # noqa: N818 (reaching a limit is no error)
    """Ends a job early, with the answer that it has so far."""

    def __init__(self, status: Status, reason: str, *, is_outage: bool = False) -> None:
        super().__init__(reason)
        self.status, self.is_outage = status, is_outage


class Work(Protocol):
    """What a job runs: an agent or a plan."""

    async def run(self) -> Outcome: ...

    def partial_outcome(self) -> Outcome:
        """What there is to keep when the work is cut short. Its status is ignored."""

    async def clean_up(self) -> None:
        """Called once the work and all of its children have ended, however they ended."""


class Job:
    def __init__(
        self, context: RunContext, key: str, parent: "Job | None", timeout: float | None = None
    ) -> None:
        self.context, self.key, self.parent = context, key, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.children: list[Job] = []
        self.clock_ahead: float = parent.clock_ahead if parent else 0.0
        self.outcome = Outcome("queued")
        self.ended = asyncio.Event()
        self.ended_at = 0.0
        self.is_confirmed = False
        """A task that starts early is confirmed once the response that asks for it is complete."""
        self.inbox: list[str] = []
        """The user's messages that the agent has not read yet."""
        self.takes_messages = False
        self.reusable: dict[tuple[str, Point], CacheEntry] = {}
        """In a rerun of steps, what followed each history in the original run."""
        self.first_request: CacheEntry | None = None
        self._warnings: set[str] = set()
        self._confirmation: asyncio.Event | None = None
        self._is_dismissed = False
        self._timeout = timeout
        self._seconds_left = timeout or 0.0
        self._pauses = 0
        self._timer: asyncio.TimerHandle | None = None
        self._halt: Halt | None = None
        self._running: asyncio.Task[None] | None = None
        if parent:
            parent.children.append(self)

    def now(self) -> float:
        """The job's own clock. Replayed work takes no time, and puts this clock ahead instead."""
        return now() + self.clock_ahead

    def advance_clock_to(self, moment: float) -> None:
        self.clock_ahead = max(self.clock_ahead, moment - now())
        self.context.clock_ahead = max(self.context.clock_ahead, self.clock_ahead)

    def emit(
        self,
        kind: Callable[Concatenate[str, float, Fields], AnyEvent],
        *fields: Fields.args,
        **named_fields: Fields.kwargs,
    ) -> AnyEvent:
        """Add an event to the run. Its task and its time are filled in here."""
        event = kind(self.key, self.now(), *fields, **named_fields)
        self.context.events.append(event)
        return event

    def note(self, kind: events.NoteKind, text: str) -> None:
        self.emit(events.Noted, kind, text)

    def warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self.note("warning", text)

    def warn_of_window(self, text: str) -> None:
        self.warn_once(text)
        self.context.window_warnings.add(text)

    def start(self, work: Work, when_ended: Callable[[], None] | None = None) -> None:
        threads.start_task(self._run_to_the_end(work, when_ended))

    def leave_queue(self) -> None:
        """Mark the job as running, and start its timeout. A second call does nothing."""
        if self.outcome.status != "queued":
            return
        self.outcome = Outcome("running")
        self.emit(events.Started)
        self._start_timer()

    @contextmanager
    def timeouts_paused(self) -> Iterator[None]:
        """Stop the timeouts of this job and of those above it, while it waits for the user."""
        if self._timer:
            self._seconds_left = self._timer.when() - asyncio.get_running_loop().time()
            self._timer.cancel()
            self._timer = None
        self._pauses += 1
        try:
            with self.parent.timeouts_paused() if self.parent else nullcontext():
                yield
        finally:
            self._pauses -= 1
            self._start_timer()

    def _start_timer(self) -> None:
        if self._timeout and not self._pauses and self.outcome.status == "running":
            reason = f"The timeout of {self._timeout:g} s was reached. Raise the agent's `timeout`."
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(self._seconds_left, self.stop, "limited", reason)

    def confirm(self) -> None:
        self.is_confirmed = True
        if self._confirmation:
            self._confirmation.set()

    async def wait_until_confirmed(self) -> None:
        if not self.is_confirmed:
            # An event takes nearly 1 kB, and few of the jobs in a large run ever wait here.
            self._confirmation = self._confirmation or asyncio.Event()
            await self._confirmation.wait()

    async def wait_for(self, other: "Job") -> None:
        await other.ended.wait()
        self.advance_clock_to(other.ended_at)

    def stop(self, status: Status, reason: str) -> None:
        if self._halt is None:
            self._halt = Halt(status, reason)
            self._mark_recovery_point()
            if self._running:
                self._running.cancel()

    def find(self, key: str) -> "Job | None":
        """The job with that key among this one and those below it, unless it has ended."""
        if self.key == key and not self.ended.is_set():
            return self
        return next(filter(None, (child.find(key) for child in reversed(self.children))), None)

    def tell(self, text: str) -> bool:
        """Leave the agent a message. False if it will make no further request."""
        if not self.takes_messages or self._halt:
            return False
        self.inbox.append(text)
        self.emit(events.Messaged, text)
        return True

    def dismiss(self) -> None:
        """Stop the job for its parent's TaskStop. A replay will stop it at the same point."""
        self._is_dismissed = True
        self.stop("cancelled", "Stopped with TaskStop.")

    @property
    def is_dismissed(self) -> bool:
        """Whether TaskStop has stopped this job, or one above it."""
        return self._is_dismissed or (self.parent is not None and self.parent.is_dismissed)

    @property
    def is_cancelled_by_user(self) -> bool:
        return self._halt is not None and str(self._halt) == events.CANCELLED_BY_USER

    async def _run_to_the_end(self, work: Work, when_ended: Callable[[], None] | None) -> None:
        with nullcontext() if self.parent else fewer_collections():
            outcome = await self._outcome_of(work)
        self.takes_messages = False
        self._timeout = None
        if self._timer:
            self._timer.cancel()
        if outcome.status != "done" and self._halt is None:
            self._mark_recovery_point()
        for child in self.children:
            child.stop("cancelled", "Cancelled, because the agent above it stopped.")
        for child in self.children:
            await self.wait_for(child)
        self.children.clear()
        try:
            await work.clean_up()
        except Exception as error:
            self.note("warning", f"Clearing up failed: {error}")
        if outcome.status == "limited":
            self.note("limit", outcome.error or "")
        self.outcome, self.ended_at = outcome, self.emit(events.Ended, outcome).at
        self.ended.set()
        if when_ended:
            when_ended()

    def _mark_recovery_point(self) -> None:
        if self.parent is None and not self.ended.is_set():
            self.emit(events.Stopping)

    async def _outcome_of(self, work: Work) -> Outcome:
        # A task that is cancelled before its first step never runs, and so would never end.
        # That is why `stop` can reach the task only from here on.
        self._running = asyncio.current_task()
        try:
            if self._halt is None:
                return await work.run()
            halt = self._halt
        except asyncio.CancelledError:
            halt = self._halt or Halt("cancelled", "Cancelled.")
        except Halt as raised:
            halt = raised
        except AgentbookError as error:
            halt = Halt("failed", str(error))
        except Exception as error:
            halt = Halt("failed", f"{type(error).__name__}: {error}\n{traceback.format_exc()}")
        finally:
            self._running = None
        return replace(
            work.partial_outcome(), status=halt.status, error=str(halt), is_outage=halt.is_outage
        )
