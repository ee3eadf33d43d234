"""The gate through which all of a book's requests go, and how long a failed one waits."""

import asyncio
import random
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentbook.core.protocols import ModelError, RateLimitError

FIRST_BACKOFF = 0.25
LONGEST_BACKOFF = 8.0
LONGEST_WAIT = 60.0


def wait_after(error: ModelError, failures: int) -> float:
    """`failures` are those that came before this one."""
    if error.wait is not None:
        return max(0, min(error.wait, LONGEST_WAIT))
    return min(FIRST_BACKOFF * 2.0 ** min(failures, 16), LONGEST_BACKOFF) * random.uniform(0.75, 1)


class Gate:
    """Lets `width` requests in at a time, in the order that they came.

    A rate limit is the account's, so one 429 shuts the gate for everyone, and it reopens half as
    wide. Each answer widens it by one again.
    """

    def __init__(self, width: int) -> None:
        self._widest = self._width = width
        self._inside = 0
        self._waiting: deque[tuple[str, asyncio.Future[None]]] = deque()
        self._reopening: asyncio.TimerHandle | None = None
        self._shuttings = 0
        self._in_a_row: Counter[str] = Counter()
        """By model, the shuttings since its last answer."""

    @property
    def shut_for(self) -> float:
        """Seconds."""
        loop = asyncio.get_running_loop()
        return self._reopening.when() - loop.time() if self._reopening else 0.0

    @asynccontextmanager
    async def passage(self, model: str, retries: int) -> AsyncIterator[None]:
        await self._enter(model)
        shuttings = self._shuttings
        try:
            yield
        except RateLimitError as error:
            # Those that were already inside when it shut bring no news.
            if shuttings == self._shuttings:
                self._shut(error, model, retries)
            raise
        else:
            if shuttings == self._shuttings:
                self._width, self._in_a_row[model] = min(self._width + 1, self._widest), 0
        finally:
            self._leave()

    async def _enter(self, model: str) -> None:
        queue = self._waiting.append
        while True:
            queue((model, turn := asyncio.get_running_loop().create_future()))
            self._admit()
            try:
                await turn
            except asyncio.CancelledError:
                if not turn.cancelled() and not turn.exception():
                    self._leave()
                raise
            if not self._reopening:
                return
            # It shut between letting this one in and its waking.
            self._leave()
            queue = self._waiting.appendleft

    def _leave(self) -> None:
        self._inside -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._inside < self._width and not self._reopening:
            if not (turn := self._waiting.popleft()[1]).done():
                self._inside += 1
                turn.set_result(None)

    def _shut(self, error: RateLimitError, model: str, retries: int) -> None:
        self._shuttings += 1
        if self._in_a_row[model] >= max(1, min(error.retries, retries)):
            self._give_up(error, model)
            return
        self._width = max(1, self._width // 2)
        wait = wait_after(error, self._in_a_row[model])
        self._reopening = asyncio.get_running_loop().call_later(wait, self._reopen)
        self._in_a_row[model] += 1

    def _reopen(self) -> None:
        self._reopening = None
        self._admit()

    def _give_up(self, error: RateLimitError, model: str) -> None:
        """Or a queue of 200 would use up its retries one request at a time, for half an hour."""
        message = f"{error} The book was refused {self._in_a_row.pop(model) + 1} times in a row."
        for wanted, turn in self._waiting:
            if wanted == model and not turn.done():
                turn.set_exception(ModelError(message))
        self._width = self._widest
