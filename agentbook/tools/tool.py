"""What a tool is, what it is given and what it returns, with helpers that cap its output."""

import tempfile
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, Literal

from agentbook.core.messages import Json
from agentbook.core.outputs import Artifact
from agentbook.core.tool_rules import ToolRule
from agentbook.tools.workspace import Workspace

MAX_OUTPUT_LENGTH = 60_000
MAX_LINE_LENGTH = 2_000


@dataclass
class ToolContext:
    """What a tool call is given besides its input. All the calls of one task share it."""

    agent: str
    workspace: Workspace
    sandbox: str | None
    """The bubblewrap program that commands run under, if any."""
    state: dict[str, Any] = field(default_factory=dict)
    """What each tool keeps between its calls, by the tool's name."""
    _log_numbers: "count[int]" = field(default_factory=lambda: count(1))

    @cached_property
    def cleanup(self) -> AsyncExitStack:
        """A tool registers here whatever must be closed when the task ends.

        It is made on first use, because an empty one takes nearly 1 kB in each waiting task.
        """
        return AsyncExitStack()

    @cached_property
    def scratch(self) -> Path:
        """The task's own temporary folder."""
        folder = tempfile.TemporaryDirectory(prefix="agentbook-", ignore_cleanup_errors=True)
        return Path(self.cleanup.enter_context(folder))

    def new_log(self) -> BinaryIO:
        """Open a file for a process's output. The agent can search it if a result was cut."""
        path = self.scratch / f"output-{next(self._log_numbers)}.txt"
        # An earlier command could have put a symlink at this path, to redirect our write.
        path.unlink(missing_ok=True)
        return path.open("x+b", buffering=0)


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """What a tool returns. The model gets the text and the images, and the user the artifacts."""

    text: str
    is_error: bool = False
    images: tuple[Json, ...] = ()
    artifacts: tuple[Artifact, ...] = ()


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that an agent can call. The model is sent its name, description and input schema."""

    name: str
    description: str
    input_schema: Json
    run: (
        Callable[[ToolContext, Json], ToolOutput]
        | Callable[[ToolContext, Json], Awaitable[ToolOutput]]
    )
    runs_on: Literal["thread", "agents' loop", "caller's loop"] = "thread"
    """A blocking `run` gets a thread. An async one runs on agentbook's own event loop, or on the
    loop of the code that started the run, where the user's async clients were made.
    """
    check: Callable[[Json], object] | None = None
    """An optional check that raises for bad input, before the user is asked to approve the call."""
    user_text: Sequence[str] | None = None
    """The part of a built-in tool's description that comes from the user, such as Bash's rules.

    Replay compares this, and ignores the rest of the description, so that we can reword that.
    """
    function: Callable[..., Any] | None = None
    """The user's callable that `run` calls, if any. It may have to run on the caller's thread."""
    aliases: tuple[str, ...] = ()
    """Other names by which a tool list may mean it, such as its name as an MCP server spells it."""
    instructions: str = ""
    """What its MCP server says about using all of that server's tools."""

    declared: tuple[str, Json] | None = None
    """Its description and input schema before we rewrote them for the API, if we did."""

    def is_covered_by(self, rule: ToolRule) -> bool:
        return any(map(rule.covers, (self.name, *self.aliases)))

    @property
    def spec(self) -> Json:
        """The tool's entry in a request to the Messages API."""
        return {
            "name": self.name,
            "description": self.description,
            "input_schema": self.input_schema,
        }

    @property
    def declared_spec(self) -> Json:
        """Replay compares this, so that we are free to change how a schema is rewritten."""
        description, schema = self.declared or (self.description, self.input_schema)
        return {"name": self.name, "description": description, "input_schema": schema}


def specs_of(tools: Iterable[Tool]) -> Iterator[Json]:
    """Yield the tools' entries in a request. A server's instructions go with its first tool.

    They stay out of the system prompt, since stored runs that lack them would no longer replay.
    """
    given = {""}
    for tool in tools:
        if tool.instructions in given:
            yield tool.spec
        else:
            given.add(tool.instructions)
            yield tool.spec | {"description": f"{tool.description}\n\n{tool.instructions}"}


def cut_line(line: str) -> str:
    if len(line) <= MAX_LINE_LENGTH:
        return line
    return f"{line[:MAX_LINE_LENGTH]} [… {len(line) - MAX_LINE_LENGTH:,} more characters]"


def lines_that_fit(lines: Sequence[str]) -> Sequence[str]:
    """Return as many of the first lines as fit into one result."""
    size = 0
    for index, line in enumerate(lines):
        size += len(line) + 1
        if size > MAX_OUTPUT_LENGTH:
            return lines[:index]
    return lines


def cut_text(text: str) -> str:
    if len(text) <= MAX_OUTPUT_LENGTH:
        return text
    rest = len(text) - MAX_OUTPUT_LENGTH
    return f"{text[:MAX_OUTPUT_LENGTH]}\n[Cut: {rest:,} more characters. Ask for a smaller part.]"
