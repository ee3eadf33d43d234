"""Waiting for runs, such that an interrupt stops them and keeps what had finished."""

import asyncio
from collections.abc import Callable, Sequence
from threading import Event
from typing import Protocol

from agentbook.runtime import questions
from agentbook.runtime.bridge import SLICE_SECONDS, block_until

STOP_SECONDS = 0.8


class Cancellable(Protocol):
    @property
    def _ended(self) -> Event: ...

    def _stop(self) -> None: ...


def block(runs: Sequence[Cancellable], timeout: float | None = None) -> None:
    try:
        for run in runs:
            block_until(run._ended, timeout)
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
    for run in runs:
        run._ended.wait(STOP_SECONDS)
