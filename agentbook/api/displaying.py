"""How a `Run` or a `Comparison` is shown as a cell's value, and how a later kernel finds it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Union

from agentbook.api.handles import Handle
from agentbook.engine.archive import SHORT_ID
from agentbook.engine.state import RunState, SessionState
from agentbook.engine.waiting import Cancellable
from agentbook.views import bundles
from agentbook.views.output_view import OutputView, StoreAddress

if TYPE_CHECKING:
    from agentbook.engine.comparisons import ComparisonState

Subject = Union[RunState, SessionState, "ComparisonState"]
"""What an output shows. Each has `all_runs`, `parts` and `output_view()`."""
State = TypeVar("State", RunState, "ComparisonState")


class Explorable(Handle[State]):
    """A handle that notebooks show as the explorer, live for as long as its runs go."""

    def _ipython_display_(self) -> None:
        from agentbook.views import live

        if has_ended(self._state) or not live.can_redraw():
            # IPython then goes on to `_repr_mimebundle_`.
            raise NotImplementedError
        live.WidgetOutput(self._state, self._live_view, stoppable=True)

    def _display_(self) -> object:
        """What marimo shows."""
        from agentbook.views import live

        return live.MarimoOutput(self._state, self._live_view).widget

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return bundles.of_output(dated(self._state.output_view(), self._state))

    def _live_view(self) -> OutputView:
        return replace(self._state.output_view(), address=store_address(self._state, magics=False))


def has_ended(subject: Subject) -> bool:
    return all(part.ended.is_set() for part in subject.parts)


def dated(output: OutputView, subject: Subject) -> OutputView:
    """The view for an output that is never redrawn. If runs are going, it gives the time."""
    caption = ". ".join(filter(None, [output.caption, date_note(subject.parts)]))
    return replace(output, caption=caption)


def date_note(parts: Sequence[Cancellable]) -> str:
    """The note for an output that is never redrawn, or "" if all of its runs have ended."""
    if all(part.ended.is_set() for part in parts):
        return ""
    return f"As it stood on {time.strftime('%Y-%m-%d at %H:%M:%S')}, and not updated"


def store_address(subject: Subject, *, magics: bool) -> StoreAddress | None:
    """The code that finds the subject in a later kernel, with the magics or with a `book`."""
    if not isinstance(subject, RunState | SessionState):
        store, id, can_complete = subject.store, subject.id[:SHORT_ID], True
        show = f'book.open_comparison("{id}")'
        complete = f"{show}.resume()"
    else:
        run = subject.head if isinstance(subject, SessionState) else subject
        if run is None:
            return None
        id = (subject.id if isinstance(subject, SessionState) else run.log.session)[:SHORT_ID]
        store, can_complete = run.store, run is subject and run.session is not None
        show, complete = f'book.open("{id}").runs[{run.turn - 1}]', f'book.open("{id}").recover()'
    if not store.is_on:
        return None
    if magics:
        show = f"%load_ext agentbook\n{_store_line(store.folder.path)}%dag {id}"
        complete = f"%sessions recover {id}"
    return StoreAddress(show, complete if can_complete else None)


def _store_line(folder: Path) -> str:
    """The magic that chooses this store, unless it is the one that a new book has."""
    if folder.is_relative_to(here := Path.cwd().resolve()):
        folder = folder.relative_to(here)
    if folder == Path(".agentbook"):
        return ""
    return f'%agentbook --store "{folder.as_posix()}"\n'
