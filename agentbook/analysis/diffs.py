"""How two runs differ: in the words of their answers, and in the files that they left."""

import difflib
import re
from collections.abc import Iterator
from typing import NamedTuple

from agentbook.core.records import RunRecord

MAX_WORDS = 1_500
"""Matching words takes quadratic time, so answers longer than this are compared line by line."""
Lines = dict[int, list[str]]
"""Maps a line's number in the original file to the lines that stand in its place."""
Piece = tuple[str, str]
"""A marker and a text: " " if both answers have it, "-" if only the first, "+" if the second."""
_HEADER = re.compile(r"^diff --git .*(?:\n(?!@@ |GIT binary|diff --git ).*)*", re.MULTILINE)
_QUOTED = re.compile(r'"(?:[^"\\\n]|\\.)*"')


class _Patch(NamedTuple):
    """One run's change to one file: the lines that its diff shows, before and after."""

    old: Lines
    new: Lines
    summary: str
    """A description of a change that has no lines, such as a change to a binary file."""


def answer_pieces(first: str, second: str) -> list[Piece]:
    """A word diff of two answers."""
    old, new = (re.findall(r"\S+\s*|\s+", text) for text in (first, second))
    if max(len(old), len(new)) > MAX_WORDS:
        old, new = first.splitlines(keepends=True), second.splitlines(keepends=True)
    matcher = difflib.SequenceMatcher(None, [*map(str.strip, old)], [*map(str.strip, new)])
    pieces = []
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        removed, added = "".join(old[start:end]), "".join(new[new_start:new_end])
        pieces += [(" ", added)] if kind == "equal" else [("-", removed), ("+", added)]
    return [piece for piece in pieces if piece[1]]


def file_diff(first: RunRecord, second: RunRecord) -> str:
    """A diff from the files that the first run left to those that the second left.

    Both runs start from the same files, so the diffs in their records are enough, and no file is
    read.
    """
    left, right = _patches(first), _patches(second)
    unchanged, lines = _Patch({}, {}, ""), []
    for name in sorted(left | right):
        left_patch, right_patch = left.get(name, unchanged), right.get(name, unchanged)
        known = left_patch.old | right_patch.old
        before, after = (
            list(_patched_lines(known, patch.new)) for patch in (left_patch, right_patch)
        )
        hunks = list(difflib.unified_diff(before, after, lineterm=""))[2:]
        if hunks or left_patch.summary != right_patch.summary:
            shown = ["@@" if line.startswith("@@") else line for line in hunks]
            lines += [
                f"▸ {name}",
                *(shown or [f"-{left_patch.summary}", f"+{right_patch.summary}"]),
            ]
    return "\n".join(lines)


def with_readable_names(diff: str) -> str:
    """The diff with `ü.txt` in its headers where git wrote `"\\303\\274.txt"`. Git reads both."""
    return _HEADER.sub(lambda header: _QUOTED.sub(_readable, header[0]), diff)


def file_name_in(title: str) -> str:
    """The file's new name, from what follows "diff --git " on the first line of its header."""
    old, new = title[: len(title) // 2], title[len(title) // 2 + 1 :]
    # A name can hold " b/" too. Unless the file was renamed, the two halves are alike.
    if old.replace("a/", "b/", 1) != new:
        new = re.split(r' (?="?b/)', title)[-1]
    if new.startswith('"'):
        new = re.sub(r'\\(["\\])', r"\1", new[1:-1])
    return new.removeprefix("b/")


def _readable(quoted: re.Match[str]) -> str:
    def decoded(escapes: re.Match[str]) -> str:
        if not escapes[1]:
            return escapes[0]
        try:
            text = bytes(int(code, 8) for code in escapes[1].split("\\")[1:]).decode()
        except UnicodeDecodeError:
            return escapes[0]
        return text if text.isprintable() else escapes[0]

    name = re.sub(r"((?:\\[23][0-7]{2})+)|\\.", decoded, quoted[0])
    return name if "\\" in name else name[1:-1]


def _patched_lines(known: Lines, changed: Lines) -> Iterator[str]:
    """The known lines of a file with `changed` applied, and "…" for each gap between them."""
    last = 0
    for number, lines in sorted((known | changed).items()):
        if number > last + 1:
            yield "…"
        yield from lines
        last = number


def _patches(record: RunRecord) -> dict[str, _Patch]:
    """The run's changes, by file name."""
    patches = {}
    for diff in (task.changed.diff for task in record.everyone if task.changed):
        for part in re.split(r"^diff --git ", with_readable_names(diff), flags=re.MULTILINE)[1:]:
            title, _, rest = part.partition("\n")
            head, *hunks = re.split(r"^(?=@@ -)", rest, flags=re.MULTILINE)
            header_lines = re.findall(r"^(?:new|deleted|rename|index) .*", head, re.MULTILINE)
            name = file_name_in(title)
            patches[name] = _Patch(*_parse_hunks(hunks), "" if hunks else "; ".join(header_lines))
    return patches


def _parse_hunks(hunks: list[str]) -> tuple[Lines, Lines]:
    old: Lines = {}
    new: Lines = {}
    for hunk in hunks:
        header, *lines = hunk.split("\n")
        first, _, count = header.split()[1].removeprefix("-").partition(",")
        # `number` is the line before the hunk. A hunk with no old lines names that line itself.
        number = int(first) if count == "0" else int(first) - 1
        for line in (line for line in lines if line[:1] in (" ", "-", "+")):
            if line[0] != "+":
                number += 1
                old[number], new[number] = [line[1:]], []
            if line[0] != "-":
                new.setdefault(number, []).append(line[1:])
    return old, new
