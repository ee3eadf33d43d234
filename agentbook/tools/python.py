"""The Python tool: the agent's code, on private copies of variables, in a process of its own."""

import asyncio
import pickle
import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Base64Bytes, BaseModel, Field

from agentbook.core.limits import Limits, limit_reached
from agentbook.core.messages import Json
from agentbook.core.outputs import Artifact, Kind
from agentbook.core.schemas import ToolInput, describe, parse_input
from agentbook.tools.documents import image_block
from agentbook.tools.processes import (
    MAX_REPLY_BYTES,
    ChildProcess,
    ProcessLimitError,
    start_process,
    surroundings_of,
)
from agentbook.tools.tool import Tool, ToolContext, ToolOutput
from agentbook.tools.variables import Variable

RESTART_NOTICE = "The next call starts anew, with fresh copies of the variables."
WAKE_MILLISECONDS = 10_000
SAVE_MILLISECONDS = 60_000

_PROCESS_ERRORS = (ProcessLimitError, ValueError, ConnectionError)


class PythonInput(ToolInput):
    """Runs Python in the workspace, and returns what it prints and the value of its last
    expression. State is kept between your calls, in later turns too, unless you are told that it
    is gone. Expect no network. To give the user a DataFrame, a Series, a matplotlib figure or JSON
    data, call hand_back(value, "name").
    """

    code: str
    timeout: float = Field(120_000, gt=0, le=600_000, description="In milliseconds.")


class _HandedBack(BaseModel, defer_build=True):
    name: str
    kind: Kind
    data: Base64Bytes
    preview: list[list[str]]


class _WorkerReply(BaseModel, defer_build=True):
    """The worker's answer to a request. It is validated, since the agent's code could forge it."""

    lines_run: int = 0
    failure: Literal["memory", "error"] | None
    handed_back: list[_HandedBack] = []
    not_saved: list[str] = []


@dataclass(frozen=True)
class PythonRunner:
    """The Python tool's `run`, with what one run gives the agent."""

    variables: Mapping[str, Variable]
    limits: Limits

    async def __call__(self, context: ToolContext, given: Json) -> ToolOutput:
        if "Python" not in context.state:
            context.state["Python"] = Interpreter(context, self)
        interpreter: Interpreter = context.state["Python"]
        return await interpreter.run(parse_input(PythonInput, given))


def python_tool(variables: Mapping[str, Variable], limits: Limits) -> Tool:
    """Make the Python tool. Each agent that calls it gets its own process and its own copies."""
    description, schema = describe(PythonInput)
    if variables:
        listed = "\n".join(f"- {variable.description}" for variable in variables.values())
        description += f"\n\nYou have private copies of the user's variables:\n{listed}"
    return Tool(
        "Python",
        description,
        schema,
        PythonRunner(variables, limits),
        "agents' loop",
        partial(parse_input, PythonInput),
        user_text=[variable.description for variable in variables.values()],
    )


class Interpreter:
    """One agent's Python. Its process starts with the first call, and again after a crash.

    Between the agent's tasks the process is paused. `runtime/python_state.py` decides whether a
    later task may go on with it.
    """

    def __init__(self, context: ToolContext, settings: PythonRunner) -> None:
        self._context, self._settings = context, settings
        self._child: ChildProcess | None = None
        self._exit_stack = AsyncExitStack()
        self._surroundings: object = None
        self._is_saved = False
        """Whether its variables wait in a file, for the next process to load."""
        self._digests: dict[str, str] = {}
        """By name, the `Variable.digest` of each copy that it was given."""
        self._code: list[str] = []
        self._tasks = 1
        self.not_moved: list[str] | None = None
        """If its variables have left their process since its last call, those that could not."""
        self.calls = 0
        """How many calls it has had in this task."""

    @property
    def has_state(self) -> bool:
        return self._child is not None or self._is_saved

    @property
    def changed_variables(self) -> list[str]:
        """The names whose copies the next call replaces or adds, as the user's have changed."""
        given = self._settings.variables
        return [name for name in given if given[name].digest != self._digests.get(name)]

    async def run(self, given: PythonInput) -> ToolOutput:
        self.calls += 1
        child = self._child or await self._start()
        variables = self._settings.variables
        request = {
            "action": "run",
            "code": given.code,
            "task": self._tasks,
            "call": self.calls,
            "loads": self._is_saved,
            "copies": {name: variables[name].pickled for name in self.changed_variables},
            "withdrawn": [name for name in self._digests if name not in variables],
        }
        self._digests = {name: variable.digest for name, variable in variables.items()}
        self._is_saved, self.not_moved = False, None
        try:
            reply = await self._ask(child, request, given.timeout)
        except _PROCESS_ERRORS as error:
            crash = (
                f"The process ended. It may have used up its {self._settings.limits.memory_mb} MB, "
                f"or handed back more than {MAX_REPLY_BYTES // 2**20} MB."
            )
            cause = str(error) if isinstance(error, ProcessLimitError) else crash
            text = f"{child.new_output()}\n{cause} {RESTART_NOTICE}".lstrip()
            await self._end_process()
            return ToolOutput(text, is_error=True)
        self._code += given.code.split("\n")[: reply.lines_run]
        return await self._output(child.new_output(), reply)

    async def pause(self) -> None:
        """End the task. Nothing that the agent's code has started runs until its next one."""
        # The copies are let go, since the process has its own.
        self._settings = PythonRunner({}, self._settings.limits)
        if self._child and self._context.sandbox:
            await self._child.pause()
        elif self._child and sys.platform == "win32" and not self._context.workspace.is_shared:
            # Windows could not remove a worktree that is a process's working folder.
            await self._save_and_end(self._child)

    async def resume(self, settings: PythonRunner) -> None:
        """Begin another task. Afterwards, `has_state` tells whether the state has lasted.

        A process is tied to the folders and limits that it started with. If those have changed, as
        they do with each new worktree, the variables move to a new process.
        """
        self._settings, self.calls = settings, 0
        self._tasks += 1
        if not (child := self._child):
            return
        stays = await self._current_surroundings() == self._surroundings
        await child.resume()
        if not stays:
            await self._save_and_end(child)
            return
        try:
            await self._ask(child, {"action": "wake"}, WAKE_MILLISECONDS)
        except _PROCESS_ERRORS:
            await self._end_process()

    async def _save_and_end(self, child: ChildProcess) -> None:
        with suppress(*_PROCESS_ERRORS):
            reply = await self._ask(child, {"action": "save"}, SAVE_MILLISECONDS)
            self._is_saved, self.not_moved = not reply.failure, reply.not_saved
        await self._end_process()

    async def _start(self) -> ChildProcess:
        worker = Path(__file__).with_name("python_worker.py").read_text(encoding="utf-8")
        arguments = [sys.executable, "-u", "-c", worker, str(self._settings.limits.memory_mb)]
        self._surroundings = await self._current_surroundings()
        self._child = await self._exit_stack.enter_async_context(
            start_process(self._context, arguments, interactive=True)
        )
        self._context.cleanup.push_async_exit(self._exit_stack)
        if not self._is_saved:
            self._code, self._digests = [], {}
        return self._child

    async def _current_surroundings(self) -> object:
        found = await asyncio.to_thread(surroundings_of, self._context)
        return found, self._settings.limits.memory_mb

    async def _ask(
        self, child: ChildProcess, request: dict[str, Any], milliseconds: float
    ) -> _WorkerReply:
        try:
            return await child.watch(_exchange(child, request), milliseconds)
        except asyncio.CancelledError:
            # The code would run on, and its reply would be taken for that of the next call.
            await self._end_process()
            raise

    async def _end_process(self) -> None:
        self._child = None
        await self._exit_stack.aclose()

    async def _output(self, printed: str, reply: _WorkerReply) -> ToolOutput:
        code = "\n".join(self._code)
        artifacts = tuple(
            Artifact(item.name, self._context.agent, item.kind, code, item.data, item.preview)
            for item in reply.handed_back
        )
        figures = (artifact for artifact in artifacts if artifact.kind == "figure")
        images = [
            await asyncio.to_thread(image_block, figure.name, figure.data) for figure in figures
        ]
        lines = [printed, *(f"Handed back: {artifact.name}" for artifact in artifacts)]
        if reply.failure == "memory":
            lines.append(limit_reached(self._settings.limits, "memory_mb"))
        return ToolOutput(
            "\n".join(filter(None, lines)), bool(reply.failure), tuple(images), artifacts
        )


async def _exchange(child: ChildProcess, request: dict[str, Any]) -> _WorkerReply:
    assert child.process.stdin
    assert child.process.stdout
    child.process.stdin.write(pickle.dumps(request))
    await child.process.stdin.drain()
    return _WorkerReply.model_validate_json(await child.process.stdout.readline())
