"""A quiz or an exam as a widget. Python renders each page, and the browser reports each press."""

import time
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.display import DisplayHandle

from agentbook.core.errors import UsageError
from agentbook.study import pages
from agentbook.study.exam import ExamSession
from agentbook.views import blocks, bundles


class Quiz(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("quiz.js").read_text(encoding="utf-8")
    _css = (
        ".agentbook-quiz button:hover{cursor:pointer;border-color:#466ee6!important}"
        ".agentbook-quiz-warning{max-width:740px;padding:4px 10px;border-radius:6px;"
        f"color:var(--jp-content-font-color1,inherit);{blocks.tinted('warning')}}}"
    )

    page = traitlets.Dict().tag(sync=True)

    def __init__(self, session: pages.Session) -> None:
        self._session, self._handle, self._hint = session, DisplayHandle(), DisplayHandle()
        super().__init__(page={"number": 0, "html": pages.live(session, "")})
        self.on_msg(lambda _, message, __: self._on_message(message))

    def show(self) -> None:
        plain = "A quiz was open here. Run the cell again, or use `%quiz --text`."
        self._handle.display(bundles.of_widget(self.model_id, plain), raw=True)
        if isinstance(self._session, ExamSession):
            # This is an output of its own, because it is for when the widget cannot be shown.
            hint = "If no exam shows here, run this cell again. Your answers and clock are kept."
            self._hint.display(bundles.of_remark(hint), raw=True)

    def _on_message(self, message: dict[str, Any]) -> None:
        session, number, error_text = self._session, self.page["number"], ""
        shown = session.page
        # Clicks queue up while the kernel is busy. Ignore those that were meant for an earlier
        # page, or they would answer pages that the student has not seen.
        if message["number"] != number or not shown:
            return
        try:
            if message["key"] is not None:
                session.press(message["key"])
            elif isinstance(session, ExamSession):
                session.refresh()
        except UsageError as error:
            error_text = str(error)
        number += session.page != shown
        if session.page:
            self._draw(number, pages.live(session, error_text))
            return
        # Static output replaces the widget, or a reopened notebook would show "model not found".
        # A page that was reloaded has forgotten the handle, so the widget shows the same.
        summary = pages.summary(session)
        self._draw(number, summary["text/html"])
        self._handle.update(summary, raw=True)
        self._hint.update({"text/plain": "", "text/html": ""}, raw=True)

    def _draw(self, number: int, html: str) -> None:
        self.page = {"number": number, "html": html, "sent": time.time()}
