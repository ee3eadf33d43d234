"""The notebook that a book lives in: its variables, its cells and its outputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from agentbook.host import ScriptHost

if TYPE_CHECKING:
    from agentbook.magics.live import Subject, WidgetOutput
    from agentbook.run import Run
    from agentbook.session import Session
    from agentbook.views.bundles import Bundle


class Notebook(ScriptHost):
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.shown: list[object] = []
        """What this cell's magics have drawn already, and its last line must not draw again."""
        self._made_by: WeakKeyDictionary[Run | Session, tuple[str, object]] = WeakKeyDictionary()
        self._outermost: object = None
        self._live: list[WidgetOutput] = []

    def variables(self) -> Mapping[str, Any]:
        variables: Mapping[str, Any] = self.shell.user_ns
        return variables

    def warn(self, message: str) -> None:
        from agentbook.views import bundles

        # Each branch of a comparison would say the same.
        if message not in self.shown:
            self.shown.append(message)
            self.show(bundles.of_warning(message))

    def show(self, bundle: Bundle) -> None:
        display(bundle, raw=True)

    @property
    def can_redraw(self) -> bool:
        """False in a terminal, and under `%%capture`."""
        return hasattr(self.shell, "kernel") and hasattr(self.shell.display_pub, "session")

    def before_cell(self, info: Any) -> None:
        # `%%capture` runs its body as a cell within the cell, with no id.
        if self._outermost is None:
            self._outermost = info
            self.cell = (info.cell_id, object()) if info.cell_id else None

    def after_cell(self, result: Any) -> None:
        if result is None or result.info is self._outermost:
            self._outermost = self.cell = None
            self.shown.clear()
            # nbclient stops listening after the last cell, so a picture that is due goes out now.
            for output in [output for output in self._live if output.is_due]:
                output.finish()
                self._live.remove(output)

    def show_live(self, subject: Subject, *, stoppable: bool) -> WidgetOutput:
        from agentbook.magics.live import WidgetOutput

        self._live.append(output := WidgetOutput(subject, stoppable=stoppable))
        return output

    def claim(self, made: Run | Session) -> None:
        if self.cell:
            self._made_by[made] = self.cell

    def turns_to_keep(self, session: Session) -> int | None:
        """The turns before those that an earlier execution of this cell added, if it added any."""
        own = (run for run in session.runs if run.session is session)
        return next((run._turn - 1 for run in own if self._made_earlier(run)), None)

    def made_elsewhere(self, session: Session) -> bool:
        maker = self._made_by.get(session)
        return bool(maker and self.cell and not self._made_earlier(session))

    def _made_earlier(self, made: Run | Session) -> bool:
        from agentbook.run import Run

        maker = self._made_by.get(made)
        if maker is None and isinstance(made, Run):
            # It was opened from the store, or recovered.
            maker = (made._record.top.call.get("cell") or "", None)
        return bool(maker and self.cell and maker[0] == self.cell[0] and maker != self.cell)
