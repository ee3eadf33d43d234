"""What a Write or an Edit would do to its file, as a diff for the user to approve."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from typing import TYPE_CHECKING

from agentbook.core.messages import Json
from agentbook.core.protocols import ToolError
from agentbook.core.schemas import parse_input
from agentbook.tools.text import TextFile
from agentbook.tools.workspace import Workspace

# Every book imports this module, and the file tools are slow to import.
if TYPE_CHECKING:
    from agentbook.tools.files import EditInput, WriteInput

PREVIEWED_TOOLS = ("Write", "Edit")
CONTEXT_LINES = 3
MAX_LINES = 200
"""A diff shows this many lines from the file. What the model wrote is never cut."""
MAX_LINE_LENGTH = 500
MAX_MATCHED_LINES = 3_000
"""Matching lines takes quadratic time, so longer stretches that differ are not matched."""

_ENDINGS = {"\r\n": "CRLF", "\n": "LF", "\r": "CR"}

Line = tuple[str, str]
"""A marker and a text: "+" if added, "-" if removed, " " if kept, or "@" for a remark."""
Difference = tuple[int, int, int, int]
"""The start and the end of some old lines, and of the new lines that replace them."""


@dataclass(frozen=True)
class Preview:
    summary: str
    lines: Sequence[Line] = ()
    shows_input: bool = False
    """Whether the summary and the lines show all that the call's input holds."""
    effect: int = 0
    """A hash of the added and removed lines, which a change elsewhere in the file leaves alone."""


def preview_of(workspace: Workspace, tool: str, input: Json) -> Preview:
    """Nothing is written, and only a file that the tool itself may use is read."""
    from agentbook.tools.files import EditInput, WriteInput

    try:
        if tool == "Write":
            return _of_write(workspace, parse_input(WriteInput, input))
        return _of_edit(workspace, parse_input(EditInput, input))
    except (ToolError, OSError, ValueError) as error:
        return Preview(f"As things stand, it will fail: {error}")


def _of_write(workspace: Workspace, given: "WriteInput") -> Preview:
    from agentbook.tools.files import path_to_write

    path, new = path_to_write(workspace, given), given.content
    name = workspace.name_of(path)
    where = _located(workspace, name)
    if not path.exists():
        return _compared(f"Creates {where}", "", new, is_new_input=True)
    try:
        data = workspace.read(path)
        old = TextFile(name, data).text
    except ToolError:
        remark = f"The {path.stat().st_size:,} bytes that it holds now cannot be shown as text."
        return _compared(f"Replaces {where}", "", new, [remark], is_new_input=True)
    remarks = []
    if data != old.encode() or (old.startswith("\ufeff") and not new.startswith("\ufeff")):
        remarks.append("Its encoding changes to plain UTF-8.")
    before, after = _endings_in(old), _endings_in(new)
    if before and after and before != after:
        remarks.append(f"Its line endings change from {before} to {after}.")
    return _compared(f"Replaces {where}", old, new, remarks, is_new_input=True)


def _of_edit(workspace: Workspace, given: "EditInput") -> Preview:
    from agentbook.tools.files import edited

    path, data, _ = edited(workspace, given)
    name = workspace.name_of(path)
    old, new = TextFile(name, workspace.read(path)).text, TextFile(name, data).text
    return _compared(f"Changes {_located(workspace, name)}", old, new, is_new_input=False)


def _located(workspace: Workspace, name: str) -> str:
    return f"{name} in {'your workspace' if workspace.is_shared else 'a worktree'}"


def _endings_in(text: str) -> str:
    return " and ".join(_ENDINGS[ending] for ending in sorted(set(re.findall(r"\r\n?|\n", text))))


def _lines_of(text: str) -> list[str]:
    """Each line keeps a \\n for its ending, so that a last line that loses it has changed."""
    return re.findall(r".*\n|.+", re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))


def _compared(
    action: str, old_text: str, new_text: str, remarks: Sequence[str] = (), *, is_new_input: bool
) -> Preview:
    """`is_new_input` says that the model wrote all of the new text."""
    old, new = _lines_of(old_text), _lines_of(new_text)
    differences = _differences(old, new)
    removed = tuple(line for start, end, _, _ in differences for line in old[start:end])
    added = tuple(line for _, _, start, end in differences for line in new[start:end])
    counts = [
        f"{len(lines):,} {'line' if len(lines) == 1 else 'lines'} {verb}"
        for lines, verb in ((added, "added"), (removed, "removed"))
        if lines
    ]
    unchanged = "no line differs" if old else "no lines"
    summary = " ".join([f"{action}: {', '.join(counts) or unchanged}.", *remarks])
    whole = list(_diff(old, new, differences))
    shown = list(_cut(whole, uncut="+" if is_new_input else None))
    return Preview(summary, shown, is_new_input or shown == whole, hash((summary, removed, added)))


def _differences(old: list[str], new: list[str]) -> list[Difference]:
    start = _shared_start(old, new)
    tail = _shared_start(old[start:][::-1], new[start:][::-1])
    old, new = old[start : len(old) - tail], new[start : len(new) - tail]
    if max(len(old), len(new)) <= MAX_MATCHED_LINES:
        codes = SequenceMatcher(None, old, new).get_opcodes()
        found = [code[1:] for code in codes if code[0] != "equal"]
    elif len(old) == len(new):
        runs = groupby(range(len(old)), lambda index: old[index] != new[index])
        changed = (list(indexes) for differs, indexes in runs if differs)
        found = [(run[0], run[-1] + 1, run[0], run[-1] + 1) for run in changed]
    else:
        found = [(0, len(old), 0, len(new))]
    return [(start + a, start + b, start + c, start + d) for a, b, c, d in found]


def _shared_start(first: list[str], second: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def _diff(old: list[str], new: list[str], differences: list[Difference]) -> Iterator[Line]:
    shown_to = 0
    for index, (start, end, new_start, new_end) in enumerate(differences):
        first = max(start - CONTEXT_LINES, shown_to)
        if first > shown_to:
            yield "@", f"Line {first + 1:,}"
        following = differences[index + 1][0] if index + 1 < len(differences) else len(old)
        shown_to = min(end + CONTEXT_LINES, following)
        for marker, lines in (
            (" ", old[first:start]),
            ("-", old[start:end]),
            ("+", new[new_start:new_end]),
            (" ", old[end:shown_to]),
        ):
            yield from ((marker, line.removesuffix("\n")) for line in lines)
            if marker != " " and old and lines and not lines[-1].endswith("\n"):
                yield "@", "No line break at the end"


def _cut(lines: list[Line], uncut: str | None) -> Iterator[Line]:
    """Shorten the diff, except for the lines with the marker `uncut`, and say what is left out."""
    room = MAX_LINES
    for is_whole, group in groupby(lines, lambda line: line[0] == uncut):
        stretch = list(group)
        if is_whole:
            yield from stretch
            continue
        for marker, text in stretch[:room]:
            rest = len(text) - MAX_LINE_LENGTH
            ending = f" [… {rest:,} more characters]" if rest > 0 else ""
            yield marker, text[:MAX_LINE_LENGTH] + ending
        if hidden := [marker for marker, _ in stretch[room:]]:
            counts = f"{hidden.count('+'):,} added and {hidden.count('-'):,} removed lines"
            yield "@", f"Not shown: {counts.removeprefix('0 added and ')}"
        room = max(room - len(stretch), 0)
