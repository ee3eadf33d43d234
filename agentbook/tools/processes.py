"""Runs the processes of Bash and Python, under bubblewrap where that works.

`start_process` is the way in. The functions after it decide what a process can see: its mounts and
its environment.
"""

import asyncio
import os
import shutil
import signal
import site
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeVar

from agentbook.core.keys import environment_without_keys
from agentbook.core.protocols import ToolError
from agentbook.tools.tool import ToolContext
from agentbook.tools.workspace import MOUNT

_ISOLATION_FLAGS = (
    "--unshare-all --die-with-parent --new-session --cap-drop ALL --proc /proc --dev /dev"
)
_SYSTEM_FOLDERS = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store".split()
_SYSTEM_FILES = [
    f"/etc/{name}" for name in "alternatives fonts group ld.so.cache localtime passwd".split()
]
# A command inherits only these variables, even with no sandbox, so that it gets no API keys.
_PASSED_VARIABLES = "HOME LANG LC_ALL LOGNAME PATH PATHEXT SYSTEMROOT TZ USER USERPROFILE".split()

Value = TypeVar("Value")

MAX_PRINTED_BYTES = 30_000
MAX_LOG_MB = 100
MAX_REPLY_BYTES = 256 * 2**20
POLL_SECONDS = 0.05


class ProcessLimitError(Exception):
    """The process took too long, or printed too much."""


@dataclass
class ChildProcess:
    """A running process, and the log file that its output goes to."""

    process: asyncio.subprocess.Process
    log: BinaryIO
    _reported: int = 0
    _is_paused: bool = False

    async def pause(self) -> None:
        """Freeze all that runs in its sandbox. The sandbox still ends with the kernel."""
        self._is_paused = True
        await asyncio.to_thread(self._signal_descendants, signal.SIGSTOP)

    async def resume(self) -> None:
        if self._is_paused:
            self._is_paused = False
            await asyncio.to_thread(self._signal_descendants, signal.SIGCONT)

    async def watch(self, work: Awaitable[Value], milliseconds: float) -> Value:
        """Await `work`, but raise if the process takes too long or prints too much meanwhile."""
        deadline = time.monotonic() + milliseconds / 1000
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=POLL_SECONDS))[0]:
                if time.monotonic() > deadline:
                    raise ProcessLimitError(
                        f"Stopped after {milliseconds:g} ms. Raise `timeout`, or do less."
                    )
                if self._size > MAX_LOG_MB * 2**20:
                    raise ProcessLimitError(f"Stopped after {MAX_LOG_MB} MB of output. Print less.")
            return task.result()
        finally:
            task.cancel()

    def new_output(self) -> str:
        """Return what it has printed since the last call, without the middle if that is long."""
        start, end = self._reported, self._size
        self._reported = end
        if end - start <= MAX_PRINTED_BYTES:
            return self._text(start, end)
        half = MAX_PRINTED_BYTES // 2
        name = Path(self.log.name).name
        cut = f"[Cut: {end - start - 2 * half:,} bytes. All is in $TMPDIR/{name}.]"
        return "\n".join([self._text(start, start + half), cut, self._text(end - half, end)])

    def _signal_descendants(self, number: int) -> None:
        import psutil

        # Its own id may be another process's once it has ended.
        if self.process.returncode is not None:
            return
        with suppress(psutil.Error):
            # The first is bubblewrap's own process inside the sandbox, which runs nothing else.
            for process in psutil.Process(self.process.pid).children(recursive=True)[1:]:
                with suppress(psutil.Error):
                    process.send_signal(number)

    @property
    def _size(self) -> int:
        return os.fstat(self.log.fileno()).st_size

    def _text(self, start: int, end: int) -> str:
        self.log.seek(start)
        data = self.log.read(end - start)
        # The child shares this file position and writes at it, so it is put back at the end.
        self.log.seek(0, os.SEEK_END)
        return data.decode(errors="replace").rstrip()


@asynccontextmanager
async def start_process(
    context: ToolContext, arguments: list[str], *, interactive: bool
) -> AsyncIterator[ChildProcess]:
    """Start a process, and kill it along with its process group when the block ends.

    If it is `interactive`, its input and output are pipes, and only its errors go to the log.
    """
    loop = asyncio.get_running_loop()
    command = await asyncio.to_thread(_sandboxed, context, arguments)
    with context.new_log() as log:
        # This is what create_subprocess_exec does, but that does not give us the transport.
        starting = asyncio.create_task(
            loop.subprocess_exec(
                lambda: asyncio.subprocess.SubprocessStreamProtocol(MAX_REPLY_BYTES, loop),
                *command,
                stdin=asyncio.subprocess.PIPE if interactive else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE if interactive else log,
                stderr=log,
                cwd=context.workspace.root,
                env=_environment(context),
                start_new_session=True,
            )
        )
        try:
            # If the start itself were cancelled, asyncio would kill the process but not its group.
            transport, protocol = await asyncio.shield(starting)
        except asyncio.CancelledError:
            with suppress(OSError):
                transport, protocol = await starting
                await _kill(asyncio.subprocess.Process(transport, protocol, loop), transport)
            raise
        except OSError as error:
            raise ToolError(f"{Path(arguments[0]).name} cannot be run: {error.strerror}.") from None
        process = asyncio.subprocess.Process(transport, protocol, loop)
        try:
            yield ChildProcess(process, log)
        finally:
            await _kill(process, transport)


async def _kill(
    process: asyncio.subprocess.Process, transport: asyncio.SubprocessTransport
) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    # The pipes are closed directly. communicate() would hang if a process that left the group held
    # them open, and transport.close() would reap the process behind asyncio's back.
    for descriptor in (0, 1):
        if pipe := transport.get_pipe_transport(descriptor):
            pipe.close()
    await process.wait()


def surroundings_of(context: ToolContext) -> object:
    """Return what a process that started now would be tied to: its folders and its environment.

    A folder that was removed and made again is another folder to a process, so its inode counts.
    """
    mounts = list(_mounts(context)) if context.sandbox else []
    folders = (
        [context.workspace.root, *context.workspace.guarded] if mounts else [context.workspace.root]
    )
    inodes = {folder: folder.stat().st_ino for folder in folders if folder.exists()}
    return mounts, inodes, _environment(context)


def working_bubblewrap() -> str | None:
    """Return the path of bubblewrap, or None if it is missing or does not work here."""
    program = shutil.which("bwrap")
    return program if program and _works(program) else None


@cache
def _works(program: str) -> bool:
    """Try bubblewrap once. Many containers have it, but forbid the namespaces that it needs."""
    mounts = [part for path in _SYSTEM_FOLDERS for part in ("--ro-bind-try", path, path)]
    probe = [program, *_ISOLATION_FLAGS.split(), *mounts, "/bin/sh", "-c", ":"]
    ended = subprocess.run(probe, capture_output=True, env=environment_without_keys())
    return ended.returncode == 0


def _sandboxed(context: ToolContext, arguments: list[str]) -> list[str]:
    """Return the command line that runs `arguments` in the sandbox, if there is one."""
    if context.sandbox is None:
        return arguments
    mounts = [str(part) for mount in _mounts(context) for part in mount]
    last = ["--remount-ro", "/", "--chdir", str(MOUNT), "--"]
    return [context.sandbox, *_ISOLATION_FLAGS.split(), *mounts, *last, *arguments]


def _environment(context: ToolContext) -> dict[str, str]:
    """Return a command's environment variables.

    Bubblewrap itself gets no others, because a command could read them from /proc.
    """
    environment = {name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ}
    environment |= {
        "TMPDIR": str(context.scratch),
        "MPLBACKEND": "agg",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUTF8": "1",
        # A worktree may lie inside the user's repository, which git must not climb up into.
        "GIT_CEILING_DIRECTORIES": str(context.workspace.root.parent),
    }
    if context.sandbox:
        environment |= {"HOME": "/tmp", "TMPDIR": "/tmp", "PYTHONUSERBASE": site.getuserbase()}
        environment |= {"PATH": "/usr/local/bin:/usr/bin:/bin"}
    if imported := _imported_from_workspace(context):
        environment["PYTHONPATH"] = os.pathsep.join(imported)
    path = [str(Path(sys.executable).parent), environment.get("PATH", os.defpath)]
    return environment | {"PATH": os.pathsep.join(path)}


def _imported_from_workspace(context: ToolContext) -> list[str]:
    """Return the entries of `sys.path` that lie in the workspace, as the agent sees them.

    With these, a project that is installed as editable is imported from the agent's own files.
    """
    shared, root = context.workspace.shared, MOUNT if context.sandbox else context.workspace.root
    return [
        str(root / folder.relative_to(shared))
        for folder in map(Path, sys.path)
        if folder.is_relative_to(shared) and not any(map(folder.is_relative_to, _python_folders()))
    ]


def _mounts(context: ToolContext) -> Iterator[tuple[object, ...]]:
    """Yield bubblewrap's mount options. Their order matters: a later mount covers an earlier."""
    workspace = context.workspace
    python = _python_folders()
    readable = [*map(Path, _SYSTEM_FOLDERS + _SYSTEM_FILES), *python]
    yield "--bind", context.scratch, "/tmp"
    yield from (("--ro-bind-try", path, path) for path in readable)
    # In a container, the project is often under /usr, which was just mounted. Hide it there.
    for private in (workspace.shared, workspace.store):
        if any(private.is_relative_to(path) and private != path for path in readable):
            yield "--tmpfs", private
            yield from (
                ("--ro-bind", folder, folder) for folder in python if folder.is_relative_to(private)
            )
    yield from (("--ro-bind-try", path, path) for path in workspace.borrowed)
    if workspace.base:
        # The checkout names this folder by a relative path, so it must lie beside it here too.
        yield "--ro-bind-try", workspace.base, MOUNT.parent / workspace.base.name
    yield "--bind", workspace.root, MOUNT
    # What the kernel imports must not be writable, or a command could plant code in it.
    guarded = {*workspace.guarded, *(path for path in python if workspace.root in path.parents)}
    # The folders above a guarded one are mounted too. A mount point cannot be renamed, so a command
    # cannot move a guarded folder out from under its read-only mount.
    above = {
        parent for path in guarded for parent in path.parents if workspace.root in parent.parents
    }
    for path in sorted(above | guarded):
        inside = MOUNT / workspace.name_of(path)
        if workspace.is_store(path):
            yield "--tmpfs", inside, "--remount-ro", inside
        elif not guarded.intersection(path.parents):
            yield "--ro-bind" if path in guarded else "--bind", path, inside


def _python_folders() -> list[Path]:
    folders = [sys.prefix, sys.base_prefix, str(Path(sys.executable).resolve().parent.parent)]
    folders += [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    both = {form for folder in map(Path, folders) for form in (folder, folder.resolve())}
    return sorted(folder for folder in both if folder.is_dir() and folder != folder.parent)
