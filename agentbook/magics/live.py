"""One output of a cell: a live graph while runs go, and a static picture once they have ended."""

import contextvars
import threading
import time
from abc import ABC, abstractmethod
from typing import Any

from IPython.display import DisplayHandle, display

from agentbook.comparison import Comparison
from agentbook.run import Run
from agentbook.runtime import questions
from agentbook.views.escaping import printable
from agentbook.views.panels import Panel

FRAME_SECONDS = 0.1


def runs_of(subject: Run | Comparison) -> list[Run]:
    return [subject] if isinstance(subject, Run) else list(subject._runs.values())


class Output(ABC):
    def __init__(self, subject: Run | Comparison) -> None:
        self.subject = subject
        self._lock = threading.Lock()
        self._finished = False
        # With no context, since nbclient drops an update that carries an ended cell's id.
        threading.Thread(
            target=contextvars.Context().run,
            args=[self._follow],
            name="agentbook view",
            daemon=True,
        ).start()

    @abstractmethod
    def _draw(self, panels: list[Panel]) -> None: ...

    @abstractmethod
    def _draw_last(self) -> None: ...

    @property
    def is_due(self) -> bool:
        return all(run._ended.is_set() for run in runs_of(self.subject))

    def finish(self) -> None:
        with self._lock:
            if not self._finished:
                self._finished = True
                self._draw_last()

    def _panels(self) -> list[Panel]:
        return [self.subject._panel()] if isinstance(self.subject, Run) else self.subject._panels()

    def _follow(self) -> None:
        pause = FRAME_SECONDS
        for run in runs_of(self.subject):
            while not run._ended.wait(pause):
                started = time.perf_counter()
                with self._lock:
                    if not self._finished:
                        self._draw(self._panels())
                # Drawing shares the GIL with the agents, so it takes a fifth of the time at most.
                pause = max(FRAME_SECONDS, 4 * (time.perf_counter() - started))
        self._ended()

    def _ended(self) -> None:
        self.finish()


class WidgetOutput(Output):
    def __init__(self, subject: Run | Comparison, *, stoppable: bool) -> None:
        from agentbook.views.widget import LiveGraph

        self.subject = subject
        self._widget = LiveGraph(self._listen if stoppable else None)
        self._widget.show(panels := self._panels())
        view = {"model_id": self._widget.model_id, "version_major": 2, "version_minor": 0}
        plain = printable(f"{', '.join(panel.title for panel in panels)}: running…")
        self._handle = DisplayHandle()
        self._handle.display(
            {"application/vnd.jupyter.widget-view+json": view, "text/plain": plain}, raw=True
        )
        super().__init__(subject)

    def _draw(self, panels: list[Panel]) -> None:
        self._widget.show(panels)

    def _draw_last(self) -> None:
        # No widget stays behind: a reopened notebook would show "model not found" for it.
        self._handle.update(self.subject._repr_mimebundle_(), raw=True)
        self._widget.close()

    def _listen(self, message: dict[str, Any]) -> None:
        if message["type"] == "stop":
            for run in runs_of(self.subject):
                run._stop()
        elif question := questions.waiting.get(message["number"]):
            question.has_buttons = True
            if message["type"] == "answer":
                question.answer(message["allowed"] is True)


class PlainOutput(Output):
    """For a terminal or a captured cell, where nothing can be redrawn. Waits are still shown."""

    def __init__(self, subject: Run | Comparison) -> None:
        self._announced: set[object] = set()
        super().__init__(subject)

    def _draw(self, panels: list[Panel]) -> None:
        for task in (task for panel in panels for task in panel.record.everyone):
            if (retry := task.retrying) and retry.wait >= 1 and retry not in self._announced:
                self._announced.add(retry)
                print(
                    printable(f"{task.agent}: {retry.reason} Trying again in {retry.wait:.0f} s.")
                )

    def _draw_last(self) -> None:
        display(self.subject._repr_mimebundle_(), raw=True)

    def _ended(self) -> None:
        """The magic shows the result itself, from the thread that owns the terminal."""
