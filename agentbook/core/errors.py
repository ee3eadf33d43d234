"""The errors that users see, and helpers that word a message about a wrong name or value."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from pydantic import ValidationError

MAX_NAMES_LISTED = 12


class AgentbookError(Exception):
    """The base of every error that agentbook raises. Catch it to handle both kinds.

    Example:
        >>> from agentbook import AgentbookError, Book
        >>> try:
        ...     Book(model="offline").spawn("nobody", "Hello.")
        ... except AgentbookError as error:
        ...     print(error)
        Unknown agent 'nobody'. ...
    """


class UsageError(AgentbookError):
    """A mistake in how agentbook was called. The message names the bad value and the fix.

    Example:
        >>> from agentbook import Limits, UsageError
        >>> try:
        ...     Limits(dept=1)
        ... except UsageError as error:
        ...     print(error)
        Unknown Limits field 'dept'. Did you mean 'depth'?
    """


class RunError(AgentbookError):
    """The top agent of a run failed.

    Args:
        message: Why it failed.
        run: The `Run`, with everything that happened until then. It is kept as `error.run`.

    Example:
        >>> from agentbook import AgentDefinition, Book, RunError, StepText
        >>> def steps(context):
        ...     yield StepText("Starting.")
        ...     raise ValueError("no data")
        >>> book = Book(model="offline", pace=0)
        >>> _ = book.define(AgentDefinition(name="broken", description="Fails.", steps=steps))
        >>> try:
        ...     book.spawn("broken", "Go.")
        ... except RunError as error:
        ...     print(error.run.status)
        failed
    """

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


@contextmanager
def errors_about(subject: str) -> Iterator[None]:
    """Begin the message of any UsageError with `subject`, unless that is empty."""
    try:
        yield
    except UsageError as error:
        if subject:
            raise UsageError(f"{subject}: {error}") from None
        raise


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known name that is most like `name`, ignoring case, or None if none is close."""
    # `%load_ext` imports this module, and needs no suggestions.
    from difflib import get_close_matches

    by_lowercase = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_lowercase, n=1, cutoff=cutoff)
    return by_lowercase[matches[0]] if matches else None


def unknown(kind: str, name: str, known: Iterable[str], fix: str = "") -> str:
    """Return the message for a `name` that is not a known `kind`, such as "agent" or "tool".

    It suggests the closest known name. If none is close, it lists the choices and ends with `fix`.
    """
    names = sorted(name for name in known if not name.startswith("_"))
    if guess := closest(name, names):
        return f"Unknown {kind} {name!r}. Did you mean {guess!r}?"
    listed = ", ".join(names[:MAX_NAMES_LISTED]) + (", …" if names[MAX_NAMES_LISTED:] else "")
    choices = f" Choose from: {listed}." if names else ""
    return f"Unknown {kind} {name!r}.{choices} {fix}".rstrip()


def some_of(names: Sequence[str]) -> str:
    """Join the first few names with commas, and say how many more there are."""
    more = len(names) - MAX_NAMES_LISTED
    return ", ".join(names[:MAX_NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def explain(error: "ValidationError") -> str:
    """Return pydantic's report on one line, each problem with its field and its value."""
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


def request_id_note(id: str) -> str:
    return f" (request-id: {id})"


def without_request_id(message: str) -> str:
    """Return an error for a model to read. The id differs each time, which would spoil replay."""
    return re.sub(r" \(request-id: [^)]*\)", "", message)


def shorten(text: str, length: int) -> str:
    """Return `text` on one line of at most `length` characters."""
    line = " ".join(text[: 20 * length].split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


Value = TypeVar("Value")


class UnknownNameError(UsageError, KeyError):
    """A failed lookup by name. It is also a KeyError, so that `Mapping.get` works."""

    __str__ = UsageError.__str__  # KeyError would print the message in quotes.


class NameLookup(Mapping[str, Value]):
    """A read-only mapping, such as `book.agents`, whose KeyError suggests the right name."""

    def __init__(
        self, kind: str, fix: str, listed: Mapping[str, Value], unlisted: Mapping[str, Value]
    ) -> None:
        """`kind` and `fix` are used in the error message, as in `unknown`.

        The `unlisted` values can be looked up by name, but iteration and `len` leave them out.
        """
        self._kind, self._fix = kind, fix
        self._listed, self._unlisted = listed, unlisted

    def __getitem__(self, name: str) -> Value:
        if name in self._listed:
            return self._listed[name]
        if name in self._unlisted:
            return self._unlisted[name]
        raise UnknownNameError(unknown(self._kind, str(name), self._listed, self._fix))

    def __contains__(self, name: object) -> bool:
        return name in self._listed or name in self._unlisted

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)

    def __repr__(self) -> str:
        return repr(dict(self._listed))
