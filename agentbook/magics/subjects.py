"""The runs, sessions and comparisons that magics start, or are given by name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agentbook.api.book import Book
from agentbook.api.displaying import Explorable
from agentbook.api.displaying import Subject as Subject
from agentbook.api.handles import Handle, state_of
from agentbook.api.session import Session
from agentbook.core.errors import UsageError, unknown
from agentbook.engine import archive
from agentbook.engine.state import RunState


@dataclass
class Launch:
    """What a magic has started, and what the cell has still to do about it."""

    result: object = None
    """The magic's value."""
    bind: str | None = None
    """The variable that `--as` names."""
    background: bool = False
    awaited: list[RunState] = field(default_factory=list)
    """Runs to wait for that have an output of their own elsewhere."""


def find_subject(book: Book, name: str, variables: Mapping[str, Any]) -> Subject:
    """What the variable of that name holds, or else the session of that name."""
    handles = {
        key: value for key, value in variables.items() if isinstance(value, Explorable | Session)
    }
    if name in handles:
        return subject_of(handles[name])
    if name in book.sessions:
        return state_of(book.sessions[name])
    names = [*book.sessions, *handles]
    raise UsageError(
        unknown("run or session", name, names, "Open a stored one with `%sessions open NAME`.")
    )


def find_stored(book: Book, id: str) -> Subject | None:
    """The stored comparison or session with that id. It takes no name from the book's sessions."""
    state = state_of(book)
    if not re.fullmatch(f"[0-9a-f]{{{archive.SHORT_ID},}}", id):
        return None
    for row in state.experiments.rows():
        if row.id.startswith(id) and row.kind == "comparison":
            return state.experiments.open(row)
    session = archive.find(state.sessions, id, restores_agents=True)
    return runs[0] if len(runs := session.all_runs) == 1 else session


def everything_run(book: Book, last: Subject | None) -> list[Subject]:
    """Everything that has run, oldest first, with what Python started, as by `fork.send()`."""
    turns = (run for session in state_of(book).sessions.by_id.values() for run in session.turns)
    subjects = [*turns, *map(subject_of, book.comparisons), *filter(None, [last])]
    started = (subject for subject in subjects if subject.all_runs)
    return sorted(started, key=lambda one: one.all_runs[0].events[0].at)


def subject_of(handle: Handle[Any]) -> Subject:
    subject: Subject = state_of(handle)
    return subject
