"""One output of a cell: a live graph while runs go, and a static picture once they have ended."""

import contextvars
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol
from uuid import uuid4

from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle, display

from agentbook.core.gc_tuning import gc_paused
from agentbook.views import bundles, unfinished
from agentbook.views.escaping import printable
from agentbook.views.output_view import OutputView

if TYPE_CHECKING:
    from agentbook.views.explorer.restorer import Origin, OutputRestorer
    from agentbook.views.explorer.widget import LiveExplorer

FRAME_SECONDS = 0.08
MIN_PAUSE_SECONDS = 0.01
UNFINISHED_SECONDS = 0.5
"""How often the output that stands in for a live one is brought up to date."""

Viewer = Callable[[], OutputView]
"""It returns how a subject stands now."""


class Part(Protocol):
    """A run, or the scoring of a comparison."""

    @property
    def ended(self) -> threading.Event: ...

    def stop(self) -> None: ...


class Run(Part, Protocol):
    @property
    def is_going(self) -> bool: ...


class Subject(Protocol):
    """The run, session or comparison that an output shows."""

    @property
    def parts(self) -> Sequence[Part]: ...

    @property
    def all_runs(self) -> Sequence[Run]: ...

    def output_view(self) -> OutputView: ...


def can_redraw() -> bool:
    """False in a terminal, and under `%%capture`."""
    shell = get_ipython()
    return hasattr(shell, "kernel") and hasattr(getattr(shell, "display_pub", None), "session")


def has_page() -> bool:
    """False under nbclient, which sends no metadata with a cell, and allows no input."""
    request = getattr(get_ipython(), "parent_header", {})
    return bool(request.get("metadata") or request.get("content", {}).get("allow_stdin", True))


class CellOutput(ABC):
    def __init__(self, subject: Subject, view: Viewer) -> None:
        self.subject, self._view = subject, view
        self._lock = threading.Lock()
        self._finished = False
        # The thread gets an empty context, since nbclient drops an update with an ended cell's id.
        threading.Thread(
            target=contextvars.Context().run,
            args=[self._follow],
            name="agentbook view",
            daemon=True,
        ).start()

    @abstractmethod
    def _draw(self, output: OutputView) -> None: ...

    @abstractmethod
    def _draw_last(self) -> None: ...

    @property
    def has_ended(self) -> bool:
        return all(run.ended.is_set() for run in self.subject.parts)

    def finish(self) -> None:
        with self._lock:
            if not self._finished:
                self._finished = True
                self._draw_last()

    def _follow(self) -> None:
        pause = FRAME_SECONDS
        for run in self.subject.parts:
            while not run.ended.wait(pause):
                started, cpu_before = time.monotonic(), time.thread_time()
                with self._lock, gc_paused():
                    if not self._finished:
                        self._draw(self._view())
                # Drawing shares the GIL with the agents, so it takes half of the time at most.
                # The time that they had while the frame was drawn counts towards their half.
                cpu = time.thread_time() - cpu_before
                pause = max(FRAME_SECONDS, cpu) - (time.monotonic() - started - cpu)
                pause = max(pause, MIN_PAUSE_SECONDS)
        self._after_end()

    def _after_end(self) -> None:
        self.finish()


class LiveOutput(CellOutput):
    """An output that is redrawn, and whose buttons stop its runs."""

    was_stopped = False
    """Whether the user has clicked Stop."""
    _unfinished: bundles.Bundle
    """What is shown and saved in its place where the kernel cannot be reached."""
    _unfinished_due = 0.0

    def _update_unfinished(self, output: OutputView) -> bool:
        """Bring `_unfinished` up to date if that is due, and return whether it was."""
        if is_due := time.monotonic() >= self._unfinished_due:
            self._unfinished = unfinished.bundle(output)
            self._unfinished_due = time.monotonic() + UNFINISHED_SECONDS
        return is_due

    def _listen(self, message: dict[str, Any]) -> None:
        if message["type"] == "stop":
            self.was_stopped = True
            for run in self.subject.parts:
                run.stop()


class JupyterOutput(LiveOutput):
    """A live output that comes back to its cell when the page is reloaded."""

    _widget: "LiveExplorer | None" = None
    _restorer: "OutputRestorer | None" = None

    def __init__(self, subject: Subject, view: Viewer) -> None:
        self.subject, self._id = subject, uuid4().hex
        self._update_unfinished(output := view())
        self._draw_first(output)
        super().__init__(subject, view)

    @abstractmethod
    def show_again(self, warning: str) -> None:
        """Show it in the current cell too, unless its runs have ended or are being stopped."""

    @abstractmethod
    def _draw_first(self, output: OutputView) -> None: ...

    @abstractmethod
    def _replace_with(self, bundle: bundles.Bundle) -> None:
        """Put the finished output in the live one's place, in the page that asked for it."""

    def _draw(self, output: OutputView) -> None:
        if self._update_unfinished(output) and self._restorer:
            self._restorer.update(self._id, self._unfinished)
        self._show_in_widget(output)

    def _draw_last(self) -> None:
        # A large run's saved output takes a moment, so the widget shows the end first.
        output = self._view()
        if self._widget:
            self._widget.show(output, None)
        # No widget stays behind: a reopened notebook would show "model not found" for it.
        self._replace_with(bundle := bundles.of_output(output))
        if self._restorer:
            self._restorer.finish(self._id, bundle)
        if self._widget:
            self._widget.close()

    def _show_in_widget(self, output: OutputView) -> None:
        if self._widget:
            self._widget.show(output, self._unfinished["text/html"])

    def _widget_view(self) -> Mapping[str, object]:
        return bundles.of_widget(self._widget.model_id, "") if self._widget else {}

    def _keep_in(self, origin: "Origin") -> None:
        from agentbook.views.explorer.restorer import OutputRestorer

        self._restorer = self._restorer or OutputRestorer.of_kernel()
        view = self._widget_view() or None
        self._restorer.add(self._id, origin, self._unfinished, self._widget_for_new_page, view)

    def _widget_for_new_page(self) -> Mapping[str, object]:
        from agentbook.views.explorer.widget import LiveExplorer

        with self._lock:
            if self._finished:
                return {}
            if self._widget:
                # A page misses the frames that are sent while it reads the widgets' state.
                self._widget.send_all()
            else:
                self._widget = LiveExplorer(self._listen)
                self._show_in_widget(self._view())
            return self._widget_view()


class WidgetOutput(JupyterOutput):
    def __init__(self, subject: Subject, view: Viewer, *, stoppable: bool) -> None:
        from agentbook.views.explorer.widget import LiveExplorer

        # nbclient would keep a widget's texts in the notebook's metadata, where clearing the
        # outputs does not reach them.
        self._widget = LiveExplorer(self._listen if stoppable else None) if has_page() else None
        self._handle = DisplayHandle()
        super().__init__(subject, view)

    def show_again(self, warning: str) -> None:
        with self._lock:
            if not self._finished and any(run.is_going for run in self.subject.all_runs):
                display(bundles.of_warning(warning), raw=True)
                self._display()

    def _draw_first(self, output: OutputView) -> None:
        self._show_in_widget(output)
        self._display()

    def _draw(self, output: OutputView) -> None:
        before = self._unfinished
        super()._draw(output)
        if not self._widget and self._unfinished != before:
            self._handle.update(self._unfinished, raw=True)

    def _display(self) -> None:
        from agentbook.views.explorer.restorer import origin_of_request

        bundle = {**self._widget_view(), **self._unfinished}
        self._handle.display(bundle, raw=True, metadata={"agentbook": {"output": self._id}})
        # Only a front end with a user sends a cell's id. nbclient does not, and it would save the
        # restorer in the notebook's metadata.
        if (origin := origin_of_request()).cell:
            self._keep_in(origin)

    def _replace_with(self, bundle: bundles.Bundle) -> None:
        self._handle.update(bundle, raw=True)


class BridgeOutput(JupyterOutput):
    """A run that a click started. The explorer that was clicked shows what `reply` sends."""

    def __init__(
        self,
        subject: Subject,
        view: Viewer,
        cell: str,
        reply: Callable[[dict[str, Any]], None],
        first_reply: dict[str, Any],
    ) -> None:
        """`cell` has the explorer. `first_reply` is sent along with the first frame."""
        from agentbook.views.explorer.widget import Frames

        self._cell, self._reply, self._first_reply = cell, reply, first_reply
        self.frames = Frames(self._listen)
        self._in_cell: WidgetOutput | None = None
        super().__init__(subject, view)

    def show_again(self, warning: str) -> None:
        if self._in_cell:
            self._in_cell.show_again(warning)
        elif any(run.is_going for run in self.subject.all_runs):
            display(bundles.of_warning(warning), raw=True)
            self._in_cell = WidgetOutput(self.subject, self._view, stoppable=True)

    def _draw_first(self, output: OutputView) -> None:
        from agentbook.views.explorer.restorer import Origin, origin_of_request

        self._reply(self._first_reply | self._frame_of(output))
        self._keep_in(Origin(self._cell, origin_of_request().page))

    def _draw(self, output: OutputView) -> None:
        super()._draw(output)
        self._reply(self._frame_of(output))

    def _replace_with(self, bundle: bundles.Bundle) -> None:
        self._reply({"html": bundle["text/html"], "isLast": True})

    def _frame_of(self, output: OutputView) -> dict[str, Any]:
        changes = self.frames.changes(output, self._unfinished["text/html"])
        return {"changes": changes, "at": output.panels[0].now}


class MarimoOutput(LiveOutput):
    """marimo runs no script of an HTML output, so its widget shows the finished output too."""

    def __init__(self, subject: Subject, view: Viewer) -> None:
        import marimo

        from agentbook.views.explorer.widget import LiveExplorer

        self.subject, self._view = subject, view
        self.widget = LiveExplorer(self._listen)
        # This thread is never started. It only learns when its cell is run again or deleted.
        self._cell = marimo.Thread()
        if self.has_ended:
            self._draw_last()
        else:
            self._draw(view())
            super().__init__(subject, view)

    def _draw(self, output: OutputView) -> None:
        if self._cell.should_exit:
            self._finished = True
            return
        self._update_unfinished(output)
        self.widget.show(output, self._unfinished["text/html"])

    def _draw_last(self) -> None:
        if not self._cell.should_exit:
            self.widget.show_finished(bundles.of_output(self._view())["text/html"])


class PlainOutput(CellOutput):
    """For a terminal or a captured cell, where nothing can be redrawn. Waits are still shown."""

    def __init__(self, subject: Subject) -> None:
        self._announced: set[object] = set()
        super().__init__(subject, subject.output_view)

    def _draw(self, output: OutputView) -> None:
        for task in (task for view in output.panels for task in view.record.everyone):
            if (retry := task.retrying) and retry.wait >= 1 and retry not in self._announced:
                self._announced.add(retry)
                print(
                    printable(f"{task.agent}: {retry.reason} Trying again in {retry.wait:.0f} s.")
                )

    def _draw_last(self) -> None:
        display(bundles.of_output(self._view()), raw=True)

    def _after_end(self) -> None:
        """The magic shows the result itself, from the thread that owns the terminal."""
