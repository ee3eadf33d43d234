"""The live view of runs under way."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from agentbook.views import blocks, bundles, html, theme
from agentbook.views.panels import Panel
from agentbook.views.picture import draw

_STYLE = """
.agentbook-live{display:grid;gap:12px;position:relative;color:var(--jp-content-font-color1,inherit)}
.agentbook-live svg{display:block;margin:8px auto;max-width:100%;height:auto}
.agentbook-live button,.agentbook-question button{padding:2px 12px;border-radius:12px;
  border:1px solid #8888;background:none;color:inherit;font:inherit;font-size:12px;cursor:pointer}
.agentbook-live button:hover,.agentbook-question button:hover{background:#8882}
.agentbook-live button{position:absolute;top:2px;right:4px}
.agentbook-question{margin:6px 0;padding:8px 12px;border-radius:6px;background:#dc8c0029;
  color:var(--jp-content-font-color1,inherit)}
.agentbook-question pre{margin:0 0 8px;white-space:pre-wrap;overflow-wrap:anywhere;font-size:12px}
.agentbook-question button{margin-right:8px}
"""


class LiveGraph(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("widget.js").read_text(encoding="utf-8")
    _css = theme.widget_style() + _STYLE

    columns: "traitlets.List[dict[str, Any]]" = traitlets.List().tag(sync=True)
    questions: "traitlets.List[dict[str, Any]]" = traitlets.List().tag(sync=True)
    stoppable = traitlets.Bool().tag(sync=True)
    # State and not messages: a view that opens late must be whole without asking a busy kernel.
    base = traitlets.Dict().tag(sync=True)
    patch = traitlets.Dict().tag(sync=True)

    def __init__(self, listen: Callable[[dict[str, Any]], None] | None) -> None:
        """With no `listen`, as where a click could not reach the kernel, there are no buttons."""
        super().__init__(stoppable=listen is not None)
        if listen:
            self.on_msg(lambda _, message, __: listen(message))

    def show(self, panels: list[Panel]) -> None:
        pictures = bundles.side_by_side(panels) if len(panels) > 1 else [draw(panels[0])]
        fragments: dict[str, str] = {
            f"{column}:{key}": fragment
            for column, picture in enumerate(pictures)
            for key, fragment in picture.fragments.items()
        }
        patch = dict.fromkeys(self.base.keys() - fragments.keys(), "")
        patch |= {
            key: fragment for key, fragment in fragments.items() if self.base.get(key) != fragment
        }
        with self.hold_sync():
            self.base, self.patch = (
                (fragments, {}) if 2 * len(patch) > len(fragments) else (self.base, patch)
            )
            self.questions = [
                {"number": question.number, "text": question.text}
                for panel in panels
                for task in panel.record.everyone
                for question in task.questions.values()
            ]
            self.columns = [
                {
                    "head": blocks.frame(html.headline(panel)),
                    "foot": blocks.frame(html.notes(panel)),
                    "width": picture.width,
                    "height": picture.height,
                    "description": picture.description,
                }
                for panel, picture in zip(panels, pictures, strict=True)
            ]

    def close(self) -> None:
        self.layout.close()
        super().close()
