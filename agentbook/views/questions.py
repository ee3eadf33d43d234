"""The questions that wait for the user's approval, as a list with buttons in each cell."""

import hashlib
import json
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Any
from uuid import uuid4

import anywidget
import traitlets
from IPython.core.getipython import get_ipython
from IPython.display import display

from agentbook.runtime import approvals
from agentbook.views import theme
from agentbook.views.escaping import element

MAX_LISTED = 20
"""A list has this many questions at a time, and counts the rest."""
GATHER_SECONDS = 0.03
"""Questions come and go in bursts, so the changes of this long are sent together."""


def _program() -> str:
    dom, script, sheet = (
        (Path(__file__).parent / name).read_text(encoding="utf-8")
        for name in ("explorer/dom.js", "questions.js", "questions.css")
    )
    return f"const STYLE = {json.dumps(theme.explorer_style() + sheet)};\n{dom}\n{script}"


class QuestionLists(anywidget.AnyWidget):
    """A widget that is never displayed, so that no saved output depends on it.

    A front end runs its script all the same, and again after a reload. The script draws each
    cell's list into an empty element that `add_place` has left in that cell.
    """

    _esm = _program()

    prefix = traitlets.Unicode().tag(sync=True)
    """The start of the class of each of this kernel's places."""
    lists = traitlets.Unicode("{}").tag(sync=True)
    """It is JSON text, so that ipywidgets need not walk through every line of every diff."""
    prompt = traitlets.Unicode().tag(sync=True)
    """What `input()` is asking now, if that is one of these questions."""
    pings = traitlets.Int().tag(sync=True)
    """A page that can show the lists replies whenever this changes."""

    def __init__(self) -> None:
        self.heard_at = 0.0
        """When a page last sent a message, on the monotonic clock."""
        self._placed_for: str | None = None
        self._is_due = False
        self._updating = threading.Lock()
        super().__init__(prefix=f"agentbook-questions-{uuid4().hex[:12]}-")
        self.on_msg(lambda _, message, __: self._receive(message))
        approvals.watchers.append(self._update_soon)
        self._update_soon()

    def add_place(self) -> str:
        """Leave a place for a list in the running cell, and return the class of its element.

        Each execution of a cell gets the same class, so its earlier runs' questions stay in it.
        """
        request = getattr(get_ipython(), "parent_header", {})
        execution = request.get("msg_id", "")
        cell = request.get("metadata", {}).get("cellId") or execution
        place = self.prefix + hashlib.sha256(str(cell).encode()).hexdigest()[:12]
        # A click has no cell, so the explorer that was clicked makes the element.
        is_cell = request.get("msg_type") == "execute_request"
        is_main = threading.current_thread() is threading.main_thread()
        if is_cell and is_main and execution != self._placed_for:
            self._placed_for = execution
            display({"text/html": element("div", class_=place), "text/plain": ""}, raw=True)
        return place

    def _receive(self, message: dict[str, Any]) -> None:
        self.heard_at = time.monotonic()
        if message["type"] == "answer":
            approvals.answer(message["number"], message["key"])

    def _update_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            timer = threading.Timer(GATHER_SECONDS, self._update)
            timer.daemon = True
            timer.start()

    def _update(self) -> None:
        with self._updating:
            self._is_due = False
            by_place = defaultdict(list)
            for question in approvals.open_questions():
                by_place[question.place].append(question)
            self.lists = json.dumps(
                {
                    place: {"count": len(own), "questions": [*map(_entry, own[:MAX_LISTED])]}
                    for place, own in by_place.items()
                }
            )


def _entry(question: approvals.Question) -> dict[str, object]:
    return {
        "number": question.number,
        "heading": question.heading,
        "origin": question.origin,
        "summary": question.summary,
        "lines": question.lines,
        "choices": question.choices,
    }
