"""Waiting for runs, such that an interrupt stops them and keeps what had finished."""

import asyncio
import time
from collections.abc import Callable, Sequence
from threading import Event
from typing import Protocol

from agentbook.runtime import questions
from agentbook.runtime.bridge import SLICE_SECONDS, block_until

STOP_SECONDS = 0.8
SECONDS_A_RUN = 0.01


class Cancellable(Protocol):
    @property
    def _ended(self) -> Event: ...

    def _stop(self) -> None: ...


def block(runs: Sequence[Cancellable], timeout: float | None = None) -> None:
    try:
        for run in runs:
            if not block_until(run._ended, timeout):
                return
    except KeyboardInterrupt:
        cancel(runs)
        raise


async def until_ended(
    runs: Sequence[Cancellable], is_interrupted: Callable[[], bool] = bool
) -> None:
    # In slices: a kernel notices an interrupt only when its loop wakes up.
    try:
        while not all(run._ended.is_set() for run in runs):
            await asyncio.sleep(SLICE_SECONDS / 2)
            questions.ask_at_prompt(clicks_arrive=True)
            if is_interrupted():
                raise KeyboardInterrupt
    except (asyncio.CancelledError, KeyboardInterrupt):
        cancel(runs)
        raise


def cancel(runs: Sequence[Cancellable]) -> None:
    for run in runs:
        run._stop()
    deadline = time.monotonic() + STOP_SECONDS + len(runs) * SECONDS_A_RUN
    for run in runs:
        run._ended.wait(max(deadline - time.monotonic(), 0))
