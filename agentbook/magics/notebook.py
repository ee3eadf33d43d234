"""The notebook that a book lives in: its variables, its cells and its outputs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from agentbook.engine.host import ScriptHost
from agentbook.magics.executed import ExecutedCells

if TYPE_CHECKING:
    from agentbook.api.book import Book
    from agentbook.core.definitions import AgentDefinition
    from agentbook.engine.state import RunState, SessionState
    from agentbook.magics.actions import Actions
    from agentbook.magics.subjects import Subject
    from agentbook.views.bundles import Bundle
    from agentbook.views.live import BridgeOutput, JupyterOutput, Viewer, WidgetOutput


class Notebook(ScriptHost):
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.book: Book | None = None
        """The magics' book, once the first magic has made it."""
        self.last: Subject | None = None
        """What `%dag` shows."""
        self.executed = ExecutedCells(shell)
        self.not_redefined: dict[str, AgentDefinition | None] = {}
        """By name, the agent that stayed in place when its `%%agent` cell ended in an error."""
        self.shown: list[object] = []
        """What this cell's magics have drawn already, and its last line must not draw again."""
        self._made_by: WeakKeyDictionary[RunState | SessionState, tuple[str, object]] = (
            WeakKeyDictionary()
        )
        self._outermost: object = None
        self._live: dict[JupyterOutput, str] = {}
        """The live outputs, each with the id of its cell, or else that cell's source."""
        self._source = ""
        self._erased: list[JupyterOutput] = []
        """Those that the front end has erased, because their cell was run again or deleted."""
        self._shown_in: WeakKeyDictionary[RunState, str] = WeakKeyDictionary()
        """The cell that last showed each run."""
        self._actions: Actions | None = None
        self._click_warnings: list[str] | None = None
        """It is None except while a click is served."""

    def variables(self) -> Mapping[str, Any]:
        variables: Mapping[str, Any] = self.shell.user_ns
        return variables

    def warn(self, message: str) -> None:
        from agentbook.views import bundles

        if self._click_warnings is not None:
            self._click_warnings.append(message)
        # A warning is shown once in a cell, or every branch of a comparison would repeat it.
        elif message not in self.shown:
            self.shown.append(message)
            self.show(bundles.of_warning(message))

    def can_ask(self) -> bool:
        # A click has no stdin, but whoever clicked can also press Allow or Refuse.
        return self._click_warnings is not None or super().can_ask()

    @contextmanager
    def serving_click(self) -> Iterator[list[str]]:
        """Serve a click in an explorer. It has no cell to show warnings, so they are gathered."""
        self._click_warnings = []
        try:
            yield self._click_warnings
        finally:
            self._click_warnings = None

    def show(self, bundle: Bundle) -> None:
        display(bundle, raw=True)

    @property
    def can_redraw(self) -> bool:
        from agentbook.views.live import can_redraw

        return can_redraw()

    def before_cell(self, info: Any) -> None:
        # `%%capture` runs its body as a cell within the cell, with no id.
        if self._outermost is None:
            self._outermost = info
            self.cell = (info.cell_id, object()) if info.cell_id else None
            self._source = info.cell_id or info.raw_cell
            request = getattr(self.shell, "parent_header", {})
            gone = [self._source, *request.get("metadata", {}).get("deletedCells", [])]
            self._erased = [output for output, cell in self._live.items() if cell in gone]

    def after_cell(self, result: Any) -> None:
        if self.book and result and not result.success:
            self._note_failed(self.book, result.info.raw_cell)
        if result is None or result.info is self._outermost:
            self.show_erased()
            self._outermost = self.cell = None
            self.shown.clear()
            # nbclient stops listening after the last cell, so a picture that is due goes out now.
            for output in [output for output in self._live if output.has_ended]:
                output.finish()
                del self._live[output]

    def show_subject(self, subject: Subject) -> None:
        """Show what was started elsewhere: live if it is still going, or else as it stands."""
        from agentbook.api.displaying import dated, has_ended
        from agentbook.views import bundles

        if self.can_redraw and not has_ended(subject):
            self.show_live(subject, stoppable=True)
        else:
            self.show(bundles.of_output(dated(self._viewer_for(subject)(), subject)))

    def show_live(
        self, subject: Subject, *, stoppable: bool, assigned_to: str | None = None
    ) -> WidgetOutput:
        from agentbook.views.live import WidgetOutput

        # The same runs are about to be shown anew, as when a `%dag` cell is run again.
        for same in [output for output in self._erased if output.subject is subject]:
            self._erased.remove(same)
            del self._live[same]
        self.show_erased()
        output = WidgetOutput(subject, self._viewer_for(subject, assigned_to), stoppable=stoppable)
        self._live[output] = self._source
        return output

    def cell_showing(self, run: RunState) -> str:
        return self._shown_in.get(run, "")

    def add_below(self, output: BridgeOutput, run: RunState, cell: str) -> None:
        """Keep track of a run that a click has started, and that the original's cell shows."""
        self.last = run
        self._live[output] = self._shown_in[run] = cell

    def close_bridge(self) -> None:
        if self._actions:
            self._actions.close_bridge()

    def variable_assigned(self, magic: str, line: str) -> str | None:
        """The NAME in the running cell's `NAME = %magic line`, which is bound only afterwards."""
        pattern = rf"^(\w+) *= *%{magic} +{re.escape(line.strip())} *$"
        names = re.findall(pattern, getattr(self._outermost, "raw_cell", ""), re.MULTILINE)
        return names[0] if len(names) == 1 else None

    def show_erased(self) -> None:
        """Bring back the views of runs that would otherwise go on spending unseen."""
        while self._erased:
            output = self._erased.pop(0)
            self._live[output] = self._source
            output.show_again(
                "An earlier run is still going, and its output was erased. Here it is again: "
                "its own Stop button ends it."
            )

    def note_made_here(self, made: RunState | SessionState) -> None:
        """Remember that this execution of this cell made it."""
        if self.cell:
            self._made_by[made] = self.cell

    def turns_to_keep(self, session: SessionState) -> int | None:
        """The turns before those that an earlier execution of this cell added, if it added any."""
        return next((run.turn - 1 for run in session.own_turns if self._made_earlier(run)), None)

    def made_elsewhere(self, session: SessionState) -> bool:
        """Whether another cell made it, or an earlier line of this execution."""
        maker = self._made_by.get(session)
        return bool(maker and self.cell and not self._made_earlier(session))

    def _note_failed(self, book: Book, source: str) -> None:
        # The error may be a slip in the magic's own name.
        if named := re.match(r"\s*%%(?!spawn|fork)\w+ +([\w-]+)", source):
            self.not_redefined[named[1]] = book.agents.get(named[1])

    def _viewer_for(self, subject: Subject, assigned_to: str | None = None) -> Viewer:
        from agentbook.magics.actions import Actions

        self._actions = self._actions or Actions(self)
        # Only a front end with a user sends a cell's id. nbclient does not, and it would save the
        # bridge in the notebook's metadata.
        request = getattr(self.shell, "parent_header", {})
        if self.can_redraw and request.get("metadata", {}).get("cellId"):
            self._actions.open_bridge()
        self._shown_in.update(dict.fromkeys(subject.all_runs, self._source))
        return self._actions.viewer_for(subject, assigned_to)

    def _made_earlier(self, made: RunState | SessionState) -> bool:
        """Whether an earlier execution of the running cell made it."""
        from agentbook.engine.run_spec import RunSpec
        from agentbook.engine.state import RunState

        maker = self._made_by.get(made)
        if maker is None and isinstance(made, RunState):
            # The run was opened from the store or recovered, so only its stored cell id is known.
            top = made.record.top
            maker = (RunSpec.from_stored(top.agent, top.call).cell or "", None)
        return bool(maker and self.cell and maker[0] == self.cell[0] and maker != self.cell)
