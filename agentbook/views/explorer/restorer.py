"""Keeps live outputs in their cells when JupyterLab or Notebook 7 loses track of them.

A page that was reloaded ignores updates to the outputs that it read from the file, and a widget in
a saved notebook is lost with its kernel. So `restorer.js` writes to the notebook itself.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import anywidget
from IPython.core.getipython import get_ipython

MAX_UNSAVED = 50
"""This many finished outputs are kept for a page that has not yet saved them."""

Bundle = Mapping[str, object]
Widget = Callable[[], Bundle]
"""It makes sure that an output's widget is whole in every page, and returns its MIME bundle."""


@dataclass(frozen=True)
class Origin:
    """The cell that an output belongs to, and the request that made it."""

    cell: str | None
    """The cell's id. It is None once the cell has been run again."""
    page: str
    """The id of the connection that sent the request."""
    execution: str | None = None
    """The request's id. An output that a click started has none, and no source."""
    source: str | None = None


def origin_of_request() -> Origin:
    """Where an output belongs that is displayed now."""
    request = getattr(get_ipython(), "parent_header", {})
    header, cell = request.get("header", {}), request.get("metadata", {}).get("cellId")
    source = request.get("content", {}).get("code")
    return Origin(cell, header.get("session", ""), header.get("msg_id"), source)


@dataclass
class _Output:
    origin: Origin
    is_first: bool
    """Whether no other output has come from the same execution before it."""
    saved: Bundle
    """What the notebook's file is to hold."""
    widget: Widget | None
    """None once the runs have ended."""
    view: Bundle | None


class OutputRestorer(anywidget.AnyWidget):
    """A widget that is never displayed. Each page runs its script, also after a reload."""

    _esm = Path(__file__).with_name("restorer.js").read_text(encoding="utf-8")
    _only: ClassVar[OutputRestorer | None] = None

    def __init__(self) -> None:
        self._outputs: dict[str, _Output] = {}
        self._lock = threading.Lock()
        self._has_page = False
        super().__init__()
        self.on_msg(lambda _, message, __: self._receive(message))

    @classmethod
    def of_kernel(cls) -> OutputRestorer:
        if cls._only is None or cls._only.comm is None:
            cls._only = cls()
        return cls._only

    def add(
        self,
        id: str,
        origin: Origin,
        saved: Bundle,
        widget: Widget,
        view: Bundle | None,
    ) -> None:
        """Keep a live output. `view` is its widget's bundle, if it has made a widget yet."""
        with self._lock:
            self._outputs.pop(id, None)
            others = [one for one in self._outputs.values() if one.origin.cell == origin.cell]
            is_first = bool(origin.execution) and all(
                one.origin.execution != origin.execution for one in others
            )
            for earlier in others if is_first else []:
                earlier.origin = replace(earlier.origin, cell=None)
            self._outputs[id] = _Output(origin, is_first, saved, widget, view)
            self._announce(id)

    def update(self, id: str, saved: Bundle) -> None:
        with self._lock:
            # A page misses what is sent before its script starts, and cannot ask a blocked kernel.
            if self._outputs[id].saved != saved or not self._has_page:
                self._outputs[id].saved = saved
                self._announce(id)

    def finish(self, id: str, saved: Bundle) -> None:
        with self._lock:
            output = self._outputs[id]
            output.saved, output.widget, output.view = saved, None, None
            self._announce(id)
            ended = [key for key, one in self._outputs.items() if one.widget is None]
            for key in ended[:-MAX_UNSAVED]:
                del self._outputs[key]

    def _receive(self, message: dict[str, Any]) -> None:
        if message["type"] == "saved":
            with self._lock:
                for id in message["outputs"]:
                    self._outputs.pop(id, None)
            return
        with self._lock:
            self._has_page = True
            widgets = {id: output.widget for id, output in self._outputs.items()}
        for id, widget in widgets.items():
            # This takes the output's own lock, under which its thread calls `update`.
            view = widget and widget()
            with self._lock:
                if output := self._outputs.get(id):
                    output.view = view if output.widget else None
                    self._announce(id)

    def _announce(self, id: str) -> None:
        output = self._outputs[id]
        message = asdict(output.origin) | {
            "id": id,
            "isFirst": output.is_first,
            "isLive": output.widget is not None,
            "saved": output.saved,
            "view": output.view,
        }
        # Messages travel as JSON text, which can hold a lone surrogate where UTF-8 cannot.
        self.send({"json": json.dumps(message)})
