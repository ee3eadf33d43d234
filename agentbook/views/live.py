"""One output of a cell: a live graph while runs go, and a static picture once they have ended."""

import contextvars
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from IPython.display import DisplayHandle, display

from agentbook.core.gc_tuning import gc_paused
from agentbook.magics.subjects import Subject
from agentbook.views import bundles
from agentbook.views.escaping import printable
from agentbook.views.output_view import OutputView

FRAME_SECONDS = 0.08

Viewer = Callable[[], OutputView]
"""It returns how a subject stands now."""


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
                started = time.thread_time()
                with self._lock, gc_paused():
                    if not self._finished:
                        self._draw(self._view())
                # Drawing shares the GIL with the agents, so it takes half of the time at most.
                pause = max(FRAME_SECONDS, time.thread_time() - started)
        self._after_end()

    def _after_end(self) -> None:
        self.finish()


class LiveOutput(CellOutput):
    """An output that is redrawn, and whose buttons stop its runs."""

    was_stopped = False
    """Whether the user has clicked Stop."""

    @abstractmethod
    def show_again(self, warning: str) -> None:
        """Show it in the current cell too, unless its runs have ended or are being stopped."""

    def _listen(self, message: dict[str, Any]) -> None:
        if message["type"] == "stop":
            self.was_stopped = True
            for run in self.subject.parts:
                run.stop()


class WidgetOutput(LiveOutput):
    def __init__(self, subject: Subject, view: Viewer, *, stoppable: bool) -> None:
        from agentbook.views.explorer.widget import LiveExplorer

        self.subject = subject
        self._widget = LiveExplorer(self._listen if stoppable else None)
        self._widget.show(output := view())
        self._plain = f"{', '.join(panel.title for panel in output.in_front)}: running…"
        self._handle = DisplayHandle()
        self._handle.display(bundles.of_widget(self._widget.model_id, self._plain), raw=True)
        super().__init__(subject, view)

    def show_again(self, warning: str) -> None:
        with self._lock:
            if not self._finished and any(run.is_going for run in self.subject.all_runs):
                display(bundles.of_warning(warning), raw=True)
                bundle = bundles.of_widget(self._widget.model_id, self._plain)
                self._handle.display(bundle, raw=True)

    def _draw(self, output: OutputView) -> None:
        self._widget.show(output)

    def _draw_last(self) -> None:
        # A large run's saved output takes a moment, so the widget shows the end first.
        self._widget.show(output := self._view())
        # No widget stays behind: a reopened notebook would show "model not found" for it.
        self._handle.update(bundles.of_output(output), raw=True)
        self._widget.close()


class BridgeOutput(LiveOutput):
    """A run that a click started. The explorer that was clicked shows what `reply` sends."""

    def __init__(
        self,
        subject: Subject,
        view: Viewer,
        reply: Callable[[dict[str, Any]], None],
        first_reply: dict[str, Any],
    ) -> None:
        """`first_reply` is sent along with the first frame."""
        from agentbook.views.explorer.widget import Frames

        self.subject, self._reply = subject, reply
        self.frames = Frames(self._listen)
        self._in_cell: WidgetOutput | None = None
        reply(first_reply | self._frame_of(view()))
        super().__init__(subject, view)

    def show_again(self, warning: str) -> None:
        if self._in_cell:
            self._in_cell.show_again(warning)
        elif any(run.is_going for run in self.subject.all_runs):
            display(bundles.of_warning(warning), raw=True)
            self._in_cell = WidgetOutput(self.subject, self._view, stoppable=True)

    def _draw(self, output: OutputView) -> None:
        self._reply(self._frame_of(output))

    def _draw_last(self) -> None:
        self._reply({"html": bundles.of_output(self._view())["text/html"], "isLast": True})

    def _frame_of(self, output: OutputView) -> dict[str, Any]:
        return {"changes": self.frames.changes(output), "at": output.panels[0].now}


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
