"""Read and Glob, with Claude Code's input fields."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path, PurePath

from pydantic import Field

from agentbook.core.inputs import Input, ToolInput, describe, parse_input
from agentbook.core.messages import Json
from agentbook.core.protocols import Tool, ToolError
from agentbook.tools.grep import GrepInput, grep
from agentbook.tools.output import cut_line, fitting
from agentbook.tools.workspace import SEARCH_SECONDS, Workspace, new_deadline

MOST_PATHS = 500


class ReadInput(ToolInput):
    """Reads a text file in the workspace, with line numbers. For a folder, lists its files."""

    file_path: str = Field(description="Relative to the workspace.")
    offset: int = Field(1, ge=0, description="The first line to read.")
    limit: int = Field(2000, ge=1, description="How many lines to read.")


class GlobInput(ToolInput):
    """Lists the files in the workspace whose paths match a pattern, sorted."""

    pattern: str = Field(description="Such as **/*.py or docs/*.{md,txt}.")
    path: str = Field(".", description="The folder to search.")


def read(workspace: Workspace, given: ReadInput) -> str:
    path = workspace.locate(given.file_path)
    if path.is_dir():
        return _list(workspace, path, None)
    if not (text := workspace.text_of(path)):
        return f"{given.file_path} is empty."
    # Not splitlines(): it also splits at form feeds, and the numbers would differ from an editor's.
    lines = text.removesuffix("\n").split("\n")
    first = max(given.offset, 1)
    if first > len(lines):
        raise ToolError(f"{given.file_path} has only {len(lines)} lines. Use a lower offset.")
    chosen = enumerate(lines[first - 1 : first - 1 + given.limit], first)
    shown = fitting([f"{number:>6}\t{cut_line(line)}" for number, line in chosen])
    following = first + len(shown)
    if rest := len(lines) - following + 1:
        shown = [*shown, f"[{rest} more lines. Go on with offset={following}.]"]
    return "\n".join(shown)


def glob(workspace: Workspace, given: GlobInput) -> str:
    if PurePath(given.pattern).is_absolute() or ".." in PurePath(given.pattern).parts:
        raise ToolError(f"{given.pattern} leaves its folder. Give the folder as `path` instead.")
    return _list(workspace, workspace.locate(given.path), given.pattern)


def _list(workspace: Workspace, folder: Path, pattern: str | None) -> str:
    found = islice(workspace.files(folder, pattern, new_deadline()), MOST_PATHS + 1)
    names = [workspace.name_of(path) for path in found]
    if len(names) > MOST_PATHS:
        names[-1] = f"[Only the first {MOST_PATHS} files. Narrow the pattern or the path.]"
    return "\n".join(names) or "No files found."


def file_tools(root: Path) -> dict[str, Tool]:
    workspace = Workspace(root)

    def tool(name: str, kind: type[Input], body: Callable[[Workspace, Input], str]) -> Tool:
        def run(given: Json) -> str:
            try:
                return body(workspace, parse_input(kind, given))
            except TimeoutError:
                raise ToolError(
                    f"The search took more than {SEARCH_SECONDS:g} s. "
                    "Narrow the path or simplify the pattern."
                ) from None

        return Tool(name, *describe(kind), run)

    tools = [
        tool("Read", ReadInput, read),
        tool("Glob", GlobInput, glob),
        tool("Grep", GrepInput, grep),
    ]
    return {tool.name: tool for tool in tools}
