"""The explorer as a live widget, for runs that are still going."""

import json
from collections.abc import Callable
from itertools import count
from typing import Any

import anywidget
import traitlets

from agentbook.views import blocks, html
from agentbook.views.explorer.answers import live_answers
from agentbook.views.explorer.embedding import program
from agentbook.views.explorer.entries import Entries, StateBuilder
from agentbook.views.output_view import LIVE_BUDGET, OutputView

Message = dict[str, Any]


class Frames:
    """Works out which entries each frame of a live explorer changes, and takes its clicks."""

    def __init__(self, listen: Callable[[Message], None] | None) -> None:
        """`listen` receives the user's clicks on Stop.

        Pass None where a click could not reach the kernel. That button is then hidden.
        """
        self._listen = listen
        self._is_stopping = self._unfolded = False
        self._state_builder = StateBuilder(LIVE_BUDGET)
        self._entries: Entries = {}
        self._chosen = ""

    def changes(self, output: OutputView, unfinished: str | None = None) -> Entries:
        """The entries that differ from the last frame's. One that is gone has the value None.

        `unfinished` is the HTML that takes the explorer's place if no further frame arrives.
        """
        entries = self._state_builder.entries(output, unfolded=self._unfolded)
        entries |= live_answers(entries, len(output.panels), self._chosen)
        for index, view in enumerate(output.panels):
            entries[f"output/slot/head{index}"] = blocks.frame(html.head(output, view))
            entries[f"output/slot/foot{index}"] = blocks.frame(html.notes(view))
        if output.board:
            entries["output/slot/scoreboard"] = blocks.frame(html.scoreboard(output.board))
        entries["output/unfinished/"] = unfinished
        entries["output/kernel/"] = self._listen and {"isStopping": self._is_stopping}
        changed = dict.fromkeys(self._entries.keys() - entries.keys())
        changed |= {
            name: value
            for name, value in entries.items()
            if (old := self._entries.get(name)) is not value and old != value
        }
        self._entries = entries
        return changed

    def receive(self, message: Message) -> None:
        if message["type"] == "unfold":
            self._unfolded = message["wanted"] is True
        elif message["type"] == "choose":
            self._chosen = message["entry"]
        elif self._listen:
            self._is_stopping |= message["type"] == "stop"
            self._listen(message)


class LiveExplorer(anywidget.AnyWidget):
    """Shows one frame after another, and sends the browser only the entries that changed.

    Each entry is a numbered key of the widget's state, and not a message. That way a view that
    opens late gets the whole state without asking the kernel, which may be busy.
    """

    _esm = program("live")

    frame = traitlets.Dict().tag(sync=True)

    def __init__(self, listen: Callable[[Message], None] | None) -> None:
        self._frames = frames = Frames(listen)
        self._parts: dict[str, str] = {}
        self._numbers: dict[str, int] = {}
        self._serials = count()
        super().__init__()
        self.on_msg(lambda _, message, __: frames.receive(message))

    def show(self, output: OutputView, unfinished: str | None) -> None:
        self._send_changes(self._frames.changes(output, unfinished), output.panels[0].now)

    def show_finished(self, html: str) -> None:
        """Put a finished output in the explorer's place."""
        self._send_changes({"output/finished/": html}, None)

    def send_all(self) -> None:
        self._send_frame(list(self._numbers.values()), self.frame["at"])

    def get_state(self, key: Any = None, drop_defaults: bool = False) -> dict[str, Any]:
        """Add the entries, which are not traits, to the state that ipywidgets sends."""
        if isinstance(key, list):
            return {name: self._parts[name] for name in key}
        state: dict[str, Any] = super().get_state(key, drop_defaults)
        return state | self._parts if key is None else state

    def close(self) -> None:
        self.layout.close()
        super().close()

    def _send_changes(self, changed: Entries, at: float | None) -> None:
        numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in changed]
        # Send each entry as a JSON string. Otherwise ipywidgets would walk through every nested
        # value, both here and in the browser.
        texts = map(json.dumps, changed.items())
        parts = {f"part{number}": text for number, text in zip(numbers, texts, strict=True)}
        self._parts = self._parts | parts
        self._send_frame(numbers, at)

    def _send_frame(self, numbers: list[int], at: float | None) -> None:
        self.send_state([f"part{number}" for number in numbers])
        # Without the serial, a frame that equals the last one would not be sent.
        serial = next(self._serials)
        self.frame = {"serial": serial, "at": at, "count": len(self._numbers), "changed": numbers}
