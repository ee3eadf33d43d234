"""The width of a label. The reader's font is unknown, so these estimates err on the wide side."""

import unicodedata
from functools import cache

from agentbook.core.errors import shorten


def text_width(text: str, size: float) -> float:
    return size * sum(map(_width, text))


def fit(text: str, width: float, size: float) -> str:
    """`text` on one line, ending in an ellipsis if it is wider than `width`."""
    line = shorten(text, 200)
    if text_width(line, size) <= width:
        return line
    return line[: _fitting(line, width - size, size)].rstrip() + "…"


def wrap(text: str, width: float, size: float) -> tuple[str, str]:
    """`text` on two lines."""
    line = shorten(text, 200)
    end = _fitting(line, width, size)
    if end < len(line) and (space := line.rfind(" ", end // 2, end + 1)) > 0:
        end = space
    return line[:end], fit(line[end:], width, size)


def _fitting(line: str, width: float, size: float) -> int:
    for index, character in enumerate(line):
        width -= size * _width(character)
        if width < 0:
            return index
    return len(line)


@cache
def _width(character: str) -> float:
    if character in " \nfijlrtI.,:;'|!()·":
        return 0.34
    if character in "mwMW@%…":
        return 0.95
    if unicodedata.combining(character):
        return 0
    if unicodedata.east_asian_width(character) in "WF":
        return 1.25 if ord(character) >= 0x1F000 else 1
    return 0.74 if character.isupper() else 0.59
