"""Write and Edit, with Claude Code's input fields."""

import re
import threading

from pydantic import Field

from agentbook.core.inputs import ToolInput
from agentbook.core.protocols import ToolError
from agentbook.tools.documents import decoded
from agentbook.tools.tool import Output
from agentbook.tools.workspace import Workspace

# Two agents that edit one file at once must not lose either edit.
_editing = threading.Lock()


class WriteInput(ToolInput):
    """Writes a text file in the workspace, in place of any that is there."""

    file_path: str = Field(description="Relative to the workspace.")
    content: str


class EditInput(ToolInput):
    """Replaces an exact piece of text in a file. It must occur once, unless replace_all is set."""

    file_path: str = Field(description="Relative to the workspace.")
    old_string: str = Field(min_length=1)
    new_string: str
    replace_all: bool = False


def write(workspace: Workspace, given: WriteInput) -> Output:
    path = workspace.locate_for_writing(given.file_path)
    with _editing:
        verb = "Replaced" if path.exists() else "Created"
        workspace.write(path, given.content.encode())
    return Output(f"{verb} {workspace.name_of(path)}.")


def edit(workspace: Workspace, given: EditInput) -> Output:
    workspace.locate(given.file_path)
    path = workspace.locate_for_writing(given.file_path)
    name = workspace.name_of(path)
    if given.old_string == given.new_string:
        raise ToolError("old_string and new_string are the same.")
    # Read shows every line ending as \n, and the file keeps the ones that it has.
    old, new = (re.split(r"\r?\n", text) for text in (given.old_string, given.new_string))
    pattern = re.compile(r"(?:\r\n?|\n)".join(map(re.escape, old)))
    with _editing:
        text = decoded(name, workspace.read(path))
        ending = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
        edited, count = pattern.subn(lambda _: ending.join(new), text)
        if count == 0:
            raise ToolError(
                f"old_string is not in {name}. Read it again, and copy the text exactly."
            )
        if count > 1 and not given.replace_all:
            raise ToolError(
                f"old_string is in {name} {count} times. Add text around it, or set replace_all."
            )
        workspace.write(path, edited.encode())
    return Output(f"Edited {name}, in {count} {'place' if count == 1 else 'places'}.")
