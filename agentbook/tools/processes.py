"""A child process that cannot outlive its call, or fill the disk."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

from agentbook.core.protocols import ToolError
from agentbook.tools.desk import Desk
from agentbook.tools.sandbox import command_for, environment_for

Value = TypeVar("Value")

LONGEST_OUTPUT = 30_000
LARGEST_LOG_MB = 100
LONGEST_REPLY = 256 * 2**20
WATCH_SECONDS = 0.05


class OverrunError(Exception):
    """The process took too long, or printed too much."""


@dataclass
class Child:
    process: asyncio.subprocess.Process
    log: BinaryIO
    _reported: int = 0

    async def watch(self, work: Awaitable[Value], milliseconds: float) -> Value:
        deadline = time.monotonic() + milliseconds / 1000
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=WATCH_SECONDS))[0]:
                if time.monotonic() > deadline:
                    raise OverrunError(
                        f"Stopped after {milliseconds:g} ms. Raise `timeout`, or do less."
                    )
                if self._size > LARGEST_LOG_MB * 2**20:
                    raise OverrunError(f"Stopped after {LARGEST_LOG_MB} MB of output. Print less.")
            return task.result()
        finally:
            task.cancel()

    def new_output(self) -> str:
        """What it has printed since the last time. Of a long output, the start and the end."""
        start, end = self._reported, self._size
        self._reported = end
        if end - start <= LONGEST_OUTPUT:
            return self._text(start, end)
        half = LONGEST_OUTPUT // 2
        name = Path(self.log.name).name
        cut = f"[Cut: {end - start - 2 * half:,} bytes. All is in $TMPDIR/{name}.]"
        return "\n".join([self._text(start, start + half), cut, self._text(end - half, end)])

    @property
    def _size(self) -> int:
        return os.fstat(self.log.fileno()).st_size

    def _text(self, start: int, end: int) -> str:
        self.log.seek(start)
        data = self.log.read(end - start)
        # The child shares this position, and goes on writing from it.
        self.log.seek(0, os.SEEK_END)
        return data.decode(errors="replace").rstrip()


@asynccontextmanager
async def running(desk: Desk, arguments: list[str], *, talks: bool) -> AsyncIterator[Child]:
    """With `talks`, its input and output are pipes, and only its errors go to the log."""
    with desk.new_log() as log:
        try:
            process = await asyncio.create_subprocess_exec(
                *await asyncio.to_thread(command_for, desk, arguments),
                stdin=asyncio.subprocess.PIPE if talks else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE if talks else log,
                stderr=log,
                cwd=desk.workspace.root,
                env=environment_for(desk),
                start_new_session=True,
                limit=LONGEST_REPLY,
            )
        except OSError as error:
            raise ToolError(f"{Path(arguments[0]).name} cannot be run: {error.strerror}.") from None
        try:
            yield Child(process, log)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL)
            # Not communicate(): a process that left the group could hold the pipes open. Nor
            # the transport's close(), which reaps the process behind asyncio's back.
            for descriptor in (0, 1) if talks else ():
                process._transport.get_pipe_transport(descriptor).close()  # type: ignore[attr-defined]
            await process.wait()
