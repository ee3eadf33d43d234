"""The two kinds of error, and the wording that their messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError

MOST_NAMES_LISTED = 12


class AgentbookError(Exception):
    """The base of every error that agentbook raises."""


class UsageError(AgentbookError):
    """The caller's mistake. The message names the bad value and the mend."""


class RunError(AgentbookError):
    """The top agent failed. `run` holds everything that happened until then."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_lowercase, n=1, cutoff=cutoff)
    return by_lowercase[matches[0]] if matches else None


def unknown(kind: str, name: str, known: Iterable[str], mend: str = "") -> str:
    """Say that `name` is no `kind`, with the likeliest right name, or else the choices."""
    names = sorted(name for name in known if not name.startswith("_"))
    if guess := closest(name, names):
        return f"Unknown {kind} {name!r}. Did you mean {guess!r}?"
    listed = ", ".join(names[:MOST_NAMES_LISTED]) + (", …" if names[MOST_NAMES_LISTED:] else "")
    choices = f" Choose from: {listed}." if names else ""
    return f"Unknown {kind} {name!r}.{choices} {mend}".rstrip()


def some_of(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMES_LISTED
    return ", ".join(names[:MOST_NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def explain(error: "ValidationError") -> str:
    """Pydantic's report on one line, each problem with its field and its value."""
    problems = []
    for problem in error.errors()[:5]:
        field = ".".join(map(str, problem["loc"]))
        if problem["type"] == "missing":
            problems.append(f"{field} is missing")
        elif problem["type"] == "value_error":
            problems.append(str(problem["ctx"]["error"]).rstrip("."))
        else:
            value = shorten(repr(problem["input"]), 60)
            problems.append(f"{field or 'the value'} is {value}: {problem['msg']}")
    return "; ".join(problems) + "."


def shorten(text: str, length: int) -> str:
    """`text` on one line of at most `length` characters."""
    line = " ".join(text[: 20 * length].split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"
