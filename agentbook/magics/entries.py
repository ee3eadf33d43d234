"""The body of a plan or of `%%fork`: entries of the form `@label [options]: prompt`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentbook.core.errors import UsageError, shorten
from agentbook.magics.options import Option, parse_whole, unnested

FORM = "@label [options]: prompt"


@dataclass
class Entry:
    options: dict[str, Any]
    prompt: str


def parse_entries(body: str, known: Sequence[Option]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    current = None
    for number, line in enumerate(body.split("\n"), 2):
        try:
            if line.startswith("@"):
                label, current = _open(line, known)
                if entries.setdefault(label, current) is not current:
                    raise UsageError(f"@{label} is used twice. Give each entry its own label.")
            elif current:
                current.prompt += "\n" + (line[1:] if line.startswith("\\@") else line)
            elif line.strip() and not line.startswith("#"):
                raise UsageError(
                    f"{shorten(line, 40)!r} is outside any entry. Start it in column 0 as `{FORM}`."
                )
        except UsageError as error:
            raise UsageError(f"Line {number}: {error}") from None
    for entry in entries.values():
        entry.prompt = entry.prompt.strip()
    return entries


def _open(line: str, known: Sequence[Option]) -> tuple[str, Entry]:
    colons = (
        index
        for index in unnested(line)
        if line[index] == ":" and not line[index + 1 : index + 2].strip()
    )
    if (colon := next(colons, None)) is None:
        raise UsageError(
            f"{shorten(line, 40)!r} has no `: ` after its label. "
            f"Write `{FORM}`, or \\@ for a plain @."
        )
    header = parse_whole(line[1:colon], known, 1, FORM)
    if not header.words or not re.fullmatch(r"\w[\w-]*", header.words[0]):
        raise UsageError(
            f"{shorten(line[:colon], 40)!r} is no label. Use letters, digits, - and _."
        )
    return header.words[0], Entry(header.options, line[colon + 1 :])
