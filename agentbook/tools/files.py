"""The file tools Read, Glob, Write and Edit, and the table that lists them along with Grep.

Their input fields are Claude Code's, so that prompts written for it work here. The docstring of
each input class is the description that a model is sent.
"""

import json
import re
import threading
import unicodedata
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import cache
from itertools import accumulate, islice
from pathlib import Path, PurePath

from pydantic import Field

from agentbook.core.errors import some_of
from agentbook.core.messages import Json
from agentbook.core.protocols import ToolError
from agentbook.core.read_format import numbered_line, numbered_page
from agentbook.core.schemas import Input, ToolInput, describe, parse_input
from agentbook.tools import documents
from agentbook.tools.grep import GrepInput, grep
from agentbook.tools.listing import FileFilter, files_in
from agentbook.tools.text import Change, TextFile, with_decomposed
from agentbook.tools.tool import (
    MAX_OUTPUT_LENGTH,
    Tool,
    ToolContext,
    ToolOutput,
    cut_line,
    lines_that_fit,
)
from agentbook.tools.workspace import MAX_FILE_BYTES, SEARCH_SECONDS, Workspace, new_deadline

MAX_PATHS = 500
MAX_LINE_PART = 20_000
MAX_PAGES = 20
MAX_PAGE_PICTURES = 5
NO_TEXT = "[It has no text, so its picture follows.]"

_WORD = re.compile(r"(?as)\r\n|\w+(?![\u0300-\u036f])|.[\u0300-\u036f]*")
"""A word in ASCII, a line ending, or any other character with its combining accents."""

# Without this lock, two agents that edit one file at once could lose one of the edits.
_editing = threading.Lock()


class ReadInput(ToolInput):
    """Reads a file in the workspace: text, a notebook, Word or Excel with line numbers, a PDF by
    page, or an image. For a folder, lists its files.
    """

    file_path: str = Field(description="Relative to the workspace.")
    offset: int = Field(1, description="The first line to read. -50 reads the last 50.")
    limit: int = Field(2000, ge=1, description="How many lines to read.")
    column: int | None = Field(
        None, ge=1, description="Reads on in the long line at offset, from this character."
    )
    pages: str | None = Field(None, description="Of a PDF, such as 3 or 1-5. Up to 20.")


class GlobInput(ToolInput):
    """Lists the files in the workspace whose paths match a pattern, sorted."""

    pattern: str = Field(description="Such as docs/*.{md,txt} or **/*.py !tests. A ! excludes.")
    path: str = Field(".", description="The folder to search.")
    no_ignore: bool = Field(False, description="Include what .gitignore lists.")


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


@cache
def file_tools() -> dict[str, Tool]:
    """Return the built-in tools that need nothing but the workspace, by name."""
    tools = [
        _file_tool("Read", ReadInput, read),
        _file_tool("Glob", GlobInput, glob),
        _file_tool("Grep", GrepInput, grep),
        _file_tool("Write", WriteInput, write),
        _file_tool("Edit", EditInput, edit),
    ]
    return {tool.name: tool for tool in tools}


def _file_tool(
    name: str, input_class: type[Input], function: Callable[[Workspace, Input], ToolOutput]
) -> Tool:
    def run(context: ToolContext, given: Json) -> ToolOutput:
        try:
            return function(context.workspace, parse_input(input_class, given))
        except TimeoutError:
            raise ToolError(
                f"The search took more than {SEARCH_SECONDS:g} s. "
                "Narrow the path or simplify the pattern."
            ) from None

    return Tool(name, *describe(input_class), run)


def read(workspace: Workspace, given: ReadInput) -> ToolOutput:
    path = workspace.locate(given.file_path)
    if path.is_dir():
        return _list_files(workspace, path, FileFilter())
    name = workspace.name_of(path)
    if name.lower().endswith(documents.IMAGE_SUFFIXES):
        data = workspace.read(path, documents.MAX_IMAGE_FILE_BYTES)
        return ToolOutput(f"{name} is an image.", images=(documents.image_block(name, data),))
    if documents.is_pdf(name):
        return _read_pdf(name, workspace.read(path), given.pages)
    first = max(given.offset, 1)
    if given.offset < 0:
        total = sum(map(_line_count, documents.text_blocks(workspace, path)))
        first = max(total + given.offset + 1, 1)
    return ToolOutput(_read_text(documents.text_blocks(workspace, path), first, given))


def _read_pdf(name: str, data: bytes, wanted: str | None) -> ToolOutput:
    """Return the text of the wanted pages. A scanned page has none, so its picture is sent."""
    pages = documents.pages_of(name, data)
    match = re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", wanted or f"1-{len(pages)}")
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 1 <= first <= min(last, len(pages)):
        raise ToolError(f"pages={wanted!r} is not a page or a range within 1-{len(pages)}.")
    numbers = range(first, min(last, len(pages), first + MAX_PAGES - 1) + 1)
    scanned = [number for number in numbers if not pages[number - 1]]
    if len(scanned) > MAX_PAGE_PICTURES:
        numbers = range(first, scanned[MAX_PAGE_PICTURES])
    texts = (pages[number - 1][: MAX_OUTPUT_LENGTH // 2] or NO_TEXT for number in numbers)
    shown = list(
        lines_that_fit([numbered_page(number, text) for number, text in enumerate(texts, first)])
    )
    next_number = first + len(shown)
    if next_number <= len(pages):
        shown.append(f"[It has {len(pages)} pages. Go on with pages={next_number}-{len(pages)}.]")
    pictures = (
        documents.picture_of(name, data, number) for number in scanned if number < next_number
    )
    return ToolOutput("\n".join(shown), images=tuple(pictures))


def _read_text(blocks: Iterator[str], first: int, given: ReadInput) -> str:
    """Return the lines from number `first` on. Only the blocks that hold them are kept."""
    lines: list[str] = []
    total = length_after = 0
    is_counted = True
    for block in blocks:
        # Counting to the end of a huge log would take far longer than reading a part of it.
        if length_after > MAX_FILE_BYTES:
            is_counted = False
            break
        skipped = max(first - 1 - total, 0)
        total += _line_count(block)
        if total >= first and len(lines) < min(given.limit, MAX_OUTPUT_LENGTH):
            # splitlines() would also split at form feeds, so the line numbers would differ from an
            # editor's.
            lines += block.removesuffix("\n").split("\n")[skipped:]
        length_after += len(block) if lines else 0
    if not total:
        return f"{given.file_path} is empty."
    if first > total:
        raise ToolError(f"{given.file_path} has only {total} lines. Use a lower offset.")
    if given.column:
        return _read_line(lines[0], first, given.column)
    chosen = enumerate(lines[: given.limit], first)
    shown = lines_that_fit([numbered_line(number, cut_line(line)) for number, line in chosen])
    next_number = first + len(shown)
    if not is_counted:
        shown = [*shown, f"[There is more. Go on with offset={next_number}.]"]
    elif rest := total - next_number + 1:
        shown = [*shown, f"[{rest} more lines. Go on with offset={next_number}.]"]
    return "\n".join(shown)


def _line_count(block: str) -> int:
    return block.count("\n") + (block[-1:] not in ("", "\n"))


def _read_line(line: str, number: int, column: int) -> str:
    if column > max(len(line), 1):
        raise ToolError(f"Line {number} has only {len(line):,} characters. Use a lower column.")
    end = column - 1 + MAX_LINE_PART
    shown = numbered_line(number, line[column - 1 : end])
    if end >= len(line):
        return shown
    return f"{shown}\n[{len(line) - end:,} more characters. Go on with column={end + 1}.]"


def glob(workspace: Workspace, given: GlobInput) -> ToolOutput:
    if PurePath(given.pattern).is_absolute() or ".." in PurePath(given.pattern).parts:
        raise ToolError(f"{given.pattern} leaves its folder. Give the folder as `path` instead.")
    wanted = FileFilter.parse(given.pattern, no_ignore=given.no_ignore)
    return _list_files(workspace, workspace.locate(given.path), wanted)


def _list_files(workspace: Workspace, folder: Path, wanted: FileFilter) -> ToolOutput:
    found = islice(files_in(workspace, folder, wanted, new_deadline()), MAX_PATHS + 1)
    names = [workspace.name_of(path) for path in found]
    if len(names) > MAX_PATHS:
        names[-1] = f"[Only the first {MAX_PATHS} files. Narrow the pattern or the path.]"
    return ToolOutput("\n".join(names) or "No files found.")


def write(workspace: Workspace, given: WriteInput) -> ToolOutput:
    path = path_to_write(workspace, given)
    with _editing:
        verb = "Replaced" if path.exists() else "Created"
        workspace.write(path, given.content.encode())
    return ToolOutput(f"{verb} {workspace.name_of(path)}.")


def path_to_write(workspace: Workspace, given: WriteInput) -> Path:
    """Return the file that a Write is for, or raise if that may not get this content."""
    path = workspace.locate_for_writing(given.file_path)
    name = workspace.name_of(path)
    _refuse_office_file(name)
    if documents.is_notebook(name) and (problem := documents.notebook_problem(given.content)):
        raise ToolError(
            f"{name} was not written, since the content is not a valid notebook: {problem}. "
            "Give the whole notebook as nbformat 4 JSON, or change a cell with Edit."
        )
    return path


def edit(workspace: Workspace, given: EditInput) -> ToolOutput:
    with _editing:
        path, data, count = edited(workspace, given)
        workspace.write(path, data)
    name = workspace.name_of(path)
    return ToolOutput(f"Edited {name}, in {count} {'place' if count == 1 else 'places'}.")


def edited(workspace: Workspace, given: EditInput) -> tuple[Path, bytes, int]:
    """Return the file that an Edit is for, what it would hold, and the number of replacements."""
    workspace.locate(given.file_path)  # This raises if the file does not exist.
    path = workspace.locate_for_writing(given.file_path)
    name = workspace.name_of(path)
    _refuse_office_file(name)
    if given.old_string == given.new_string:
        raise ToolError("old_string and new_string are the same.")
    change = _edit_cells if documents.is_notebook(name) else _edit_text
    return path, *change(name, workspace.read(path), given)


def _refuse_office_file(name: str) -> None:
    if documents.is_office_file(name):
        raise ToolError(
            f"{name} was not written, since Word and Excel files are not text. "
            "Write a .md or .csv file instead."
        )


def _edit_text(name: str, data: bytes, given: EditInput) -> tuple[bytes, int]:
    """Return the edited file, and the number of replacements."""
    file = TextFile(name, data)
    matches = list(_old_string_pattern(given).finditer(file.text))
    _check_count(name, len(matches), given)
    ending = _line_ending(file.text)
    differences = {
        old: _differences(old, _new_string(given, _line_ending(old + ending)))
        for old in {match[0] for match in matches}
    }
    changes = (
        Change(match.start() + start, match.start() + end, text)
        for match in matches
        for start, end, text in differences[match[0]]
    )
    return file.changed(changes), len(matches)


def _differences(old: str, new: str) -> list[Change]:
    """Return the changes that turn `old` into `new`, and leave alone what reads the same in both.

    Both hold context, whose bytes must stay even if it has a bad byte or mixed line endings.
    """

    def as_read(words: list[str]) -> list[str]:
        return ["\n" if word[0] == "\r" else unicodedata.normalize("NFC", word) for word in words]

    olds, news = _WORD.findall(old), _WORD.findall(new)
    starts = [0, *accumulate(map(len, olds))]
    edits = SequenceMatcher(None, as_read(olds), as_read(news)).get_opcodes()
    return [
        Change(starts[old_start], starts[old_end], "".join(news[new_start:new_end]))
        for kind, old_start, old_end, new_start, new_end in edits
        if kind != "equal"
    ] or [Change(0, len(old), new)]


def _edit_cells(name: str, data: bytes, given: EditInput) -> tuple[bytes, int]:
    """Return a notebook with its cells' sources edited, and the number of replacements."""
    shown, file = documents.notebook_text(name, data), TextFile(name, data)
    cells = json.loads(file.text.removeprefix("\ufeff"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells]
    edited, total = {}, 0
    for index, source in enumerate(sources):
        # Read shows a line break after a cell's last line, so old_string may end with one.
        ending = _line_ending(source)
        kept = _old_string_pattern(given).split(source + ending)
        if count := len(kept) - 1:
            edited[index] = _new_string(given, ending).join(kept).removesuffix(ending)
            total += count
    if not total:
        outputs = (output for cell in cells for output in documents.outputs_of(cell))
        causes = {
            "is only in an output, which changes when its cell is run": outputs,
            "spans more than one cell's source, or holds a [Cell] or [Output] line": [
                shown,
                "\n".join(sources),
            ],
            "is only in the notebook's JSON, and not in the cells that Read shows": [file.text],
        }
        for cause, places in causes.items():
            if any(map(_old_string_pattern(given).search, places)):
                raise ToolError(
                    f"In {name}, old_string {cause}. Give text from the source of one cell."
                )
    numbers = some_of([str(index + 1) for index in edited])
    _check_count(name, total, given, f", in {'cells' if len(edited) > 1 else 'cell'} {numbers}")
    return file.changed(documents.source_changes(file.text, edited)), total


def _check_count(name: str, count: int, given: EditInput, where: str = "") -> None:
    """Refuse an edit that matches nowhere, or in several places without `replace_all`."""
    if count == 0:
        raise ToolError(f"old_string is not in {name}. Read it again, and copy the text exactly.")
    if count > 1 and not given.replace_all:
        raise ToolError(
            f"old_string is in {name} {count} times{where}. Add text around it, or set replace_all."
        )


def _new_string(given: EditInput, line_ending: str) -> str:
    return line_ending.join(re.split(r"\r?\n", given.new_string))


def _old_string_pattern(given: EditInput) -> re.Pattern[str]:
    # Read shows every line ending as \n, so a \n in old_string must match any kind of ending.
    lines = re.split(r"\r?\n", given.old_string)
    return re.compile(r"(?:\r\n?+|\n)".join(with_decomposed(re.escape(line)) for line in lines))


def _line_ending(text: str) -> str:
    return found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
