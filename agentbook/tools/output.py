"""How much of a result a model is sent."""

from collections.abc import Sequence

LONGEST_RESULT = 60_000
LONGEST_LINE = 2_000


def cut_line(line: str) -> str:
    if len(line) <= LONGEST_LINE:
        return line
    return f"{line[:LONGEST_LINE]} [… {len(line) - LONGEST_LINE:,} more characters]"


def fitting(lines: Sequence[str]) -> Sequence[str]:
    """As many of the first lines as fit into one result."""
    size = 0
    for count, line in enumerate(lines):
        size += len(line) + 1
        if size > LONGEST_RESULT:
            return lines[:count]
    return lines


def cut_text(text: str) -> str:
    if len(text) <= LONGEST_RESULT:
        return text
    rest = len(text) - LONGEST_RESULT
    return f"{text[:LONGEST_RESULT]}\n[Cut: {rest:,} more characters. Ask for a smaller part.]"
