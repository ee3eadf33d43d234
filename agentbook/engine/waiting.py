"""Waits for runs, and asks the user their questions meanwhile.

An interrupt stops the runs, and keeps what had finished.
"""

from __future__ import annotations

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Sequence
from threading import Event
from typing import TYPE_CHECKING, Protocol

from agentbook.core.errors import UsageError
from agentbook.runtime import approvals, threads

if TYPE_CHECKING:
    from agentbook.views.questions import QuestionLists

BLOCKING_POLL_SECONDS = 0.01
AWAITING_POLL_SECONDS = 0.025
STOP_SECONDS = 0.8
STOP_SECONDS_PER_RUN = 0.01
BUTTON_SECONDS = 3.0
"""How long a page has to show that its clicks reach a cell that awaits, before `input()` asks."""
_WORDS = {"yes": approvals.ALLOW, "run": approvals.ALLOW_IN_RUN, "all": approvals.ALLOW_IN_BATCH}


class Cancellable(Protocol):
    """A run, or the scoring of a comparison."""

    @property
    def ended(self) -> Event: ...

    def stop(self) -> None:
        """Ask it to end, without waiting for that."""


class Asker:
    """Puts questions to the user: in a list with buttons, or at a prompt if no click can arrive."""

    def __init__(self) -> None:
        self._lists: QuestionLists | None = None
        self._clicks_arrive = False
        """Whether a page has ever reached a cell that awaits. With ipykernel 6, none does.

        It stays true, because a prompt would be lost if it came while the page is reloaded.
        """

    def add_place(self) -> str:
        """Get ready for the questions of a run that is starting, and name the list for them."""
        # A script must not pay for importing the widgets, or ipykernel itself.
        kernels = sys.modules.get("ipykernel.kernelbase")
        if not (kernels and kernels.Kernel.initialized()):
            return ""
        if not (self._lists and self._lists.comm):
            from agentbook.views.questions import QuestionLists

            self._lists = QuestionLists()
        return self._lists.add_place()

    def test_clicks(self) -> None:
        if self._lists and not self._clicks_arrive:
            self._lists.pings += 1

    def ask_while_awaiting(self, since: float) -> None:
        if self._lists:
            self._clicks_arrive |= self._lists.heard_at > since
            if self._clicks_arrive or time.monotonic() < since + BUTTON_SECONDS:
                return
        self.ask_at_prompt()

    def ask_at_prompt(self) -> None:
        """Ask the oldest question of any run. An answer that ends in a number is for that one."""
        questions = approvals.open_questions()
        if not questions or threading.current_thread() is not threading.main_thread():
            return
        first = questions[0]
        word, _, rest = self._typed(_prompt_for(first, len(questions))).partition(" ")
        key = _WORDS.get(word, word)
        if not rest.isdecimal():
            approvals.answer(first.number, approvals.REFUSE if rest else key)
            return
        for question in approvals.open_questions():
            if question.number == int(rest):
                if question is not first:
                    # The prompt stays in the cell, and this answer must not pass for one to it.
                    print(f"That answer was for {_title_of(question)}: {question.heading}")
                approvals.answer(question.number, key)

    def _typed(self, prompt: str) -> str:
        if self._lists:
            self._lists.prompt = prompt
        try:
            with threads.interruptible():
                return input(prompt).strip().lower()
        except (EOFError, NotImplementedError):
            return ""
        finally:
            if self._lists:
                self._lists.prompt = ""


asker = Asker()


def _title_of(question: approvals.Question) -> str:
    return " · ".join(filter(None, [f"Question {question.number}", question.origin]))


def _prompt_for(question: approvals.Question, waiting: int) -> str:
    marked = (f"{marker} {text}" if marker else text for marker, text in question.lines)
    lasting = (f"{key}: {question.choices[key]}." for key in question.grants)
    lines = [
        _title_of(question) + (f" ({waiting - 1:,} more waiting)" if waiting > 1 else ""),
        question.heading,
        question.summary,
        *(f"  {line}" for line in marked),
        *lasting,
        f"Allow it? [y/N/{'/'.join(question.grants)}] ",
    ]
    return "\n".join(filter(None, lines))


def block(runs: Sequence[Cancellable], timeout: float | None = None) -> None:
    try:
        for run in runs:
            if not block_until(run.ended, timeout):
                return
    except KeyboardInterrupt:
        cancel(runs)
        raise


def block_until(ended: Event, timeout: float | None = None) -> bool:
    """Wait for an event, and return False if the time runs out.

    This polls, so that an interrupt arrives, approvals are asked for, and the user's functions
    can run on the thread and the loop that this call blocks.
    """
    loop = threads.running_loop()
    if threads.is_agents_loop(loop):
        raise UsageError("An async tool cannot block. Use `await book.spawn(…, background=True)`.")
    deadline = None if timeout is None else time.monotonic() + timeout
    while not ended.is_set():
        if deadline is not None and time.monotonic() >= deadline:
            return False
        asker.ask_at_prompt()
        threads.run_calls_for_this_thread()
        if not threads.run_waiting_calls(loop, BLOCKING_POLL_SECONDS):
            ended.wait(BLOCKING_POLL_SECONDS)
    return True


async def until_ended(
    runs: Sequence[Cancellable], is_interrupted: Callable[[], bool] = lambda: False
) -> None:
    started = time.monotonic()
    asker.test_clicks()
    # This polls, because a kernel notices an interrupt only when its loop wakes up.
    try:
        while not all(run.ended.is_set() for run in runs):
            await asyncio.sleep(AWAITING_POLL_SECONDS)
            asker.ask_while_awaiting(started)
            if is_interrupted():
                raise KeyboardInterrupt
    except (asyncio.CancelledError, KeyboardInterrupt):
        cancel(runs)
        raise


def cancel(runs: Sequence[Cancellable]) -> None:
    """Stop the runs, and give them a moment to end. A tool that hangs is not waited for."""
    for run in runs:
        run.stop()
    deadline = time.monotonic() + STOP_SECONDS + len(runs) * STOP_SECONDS_PER_RUN
    for run in runs:
        run.ended.wait(max(deadline - time.monotonic(), 0))
