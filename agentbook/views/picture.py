"""The one renderer: keyed SVG fragments, which the widget patches and a saved picture joins."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from agentbook.analysis.timing import seconds
from agentbook.core.errors import shorten
from agentbook.core.events import Status
from agentbook.core.records import TaskRecord
from agentbook.views import labels, theme
from agentbook.views.escaping import Markup, element, joined
from agentbook.views.geometry import Box, Link
from agentbook.views.layout import Layout
from agentbook.views.measure import fit, text_width, wrap
from agentbook.views.panels import Panel

WIDTH = 940
MARGIN = 8
INSET = 11
BEHIND, LINKS, IN_FRONT = "012"

_DISC = '<circle r="7" class="tint"/>'
_RING = '<circle r="6" class="stroke"/>'
_GLYPHS: dict[Status, str] = {
    "queued": '<circle r="6" class="stroke" stroke-dasharray="2 2.7"/>',
    "running": f'{_RING}<path class="tint" d="M0-6A6 6 0 0 1 0 6Z"/>',
    "done": f'{_DISC}<path class="mark" d="M-3.2 .2-1 2.5 3.2-2.3"/>',
    "failed": f'{_DISC}<path class="mark" d="M-2.6-2.6 2.6 2.6M2.6-2.6-2.6 2.6"/>',
    "cancelled": f'{_RING}<path class="stroke" d="M-4 4 4-4"/>',
    "limited": f'{_DISC}<path class="mark" d="M0-3.5V.5M0 3.4v.1"/>',
}


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    fragments: dict[str, Markup]
    """Each key starts with the fragment's layer."""
    description: str

    def svg(self) -> str:
        drawing = element(
            "svg",
            element("style", Markup(theme.picture_style())),
            element("rect", class_="paper", width="100%", height="100%", rx=8),
            *(self.fragments[key] for key in sorted(self.fragments, key=lambda key: key[0])),
            xmlns="http://www.w3.org/2000/svg",
            class_="agentbook",
            role="img",
            aria_label=self.description,
            width=self.width,
            height=self.height,
            viewBox=f"0 0 {self.width} {self.height}",
        )
        return str(drawing)


def draw(panel: Panel, width: float = WIDTH, span: float | None = None) -> Picture:
    """`span` is the seconds that a card's whole time bar stands for."""
    block = Layout(panel).whole(width - 2 * MARGIN)
    block.move(MARGIN, MARGIN)
    span = span or panel.seconds or 1
    if panel.record.top.finished is None:
        # In doublings, so that finished cards seldom have to be sent again.
        span = 2 ** math.ceil(math.log2(max(span, 2)))
    fragments = {LINKS + link.key: _link(link) for link in block.links}
    for box in block.boxes:
        layer = BEHIND if box.kind in ("band", "nest") else IN_FRONT
        fragments[layer + box.key] = _placed(box, _body(box, panel, span))
        if box.kind == "band":
            fragments[IN_FRONT + box.key] = _placed(box, _band_label(box))
    height = block.height + 2 * MARGIN
    if not panel.record.is_plan and any(link.kind == "data" for link in block.links):
        fragments[IN_FRONT + "legend"] = _legend(height + 4)
        height += 18
    return Picture(
        math.ceil(block.width + 2 * MARGIN), math.ceil(height), fragments, _in_words(panel)
    )


def _in_words(panel: Panel) -> str:
    top = panel.record.top
    stages = [" and ".join(task.agent for task in stage[:4]) for stage in top.stages[:8]]
    return f"The run of {top.agent}: {', then '.join(stages) or 'no subagents'}"


def _placed(box: Box, body: Markup) -> Markup:
    classes = ["pending"] if box.pending else []
    if box.kind == "card":
        classes += [box.tasks[0].status, "background" if box.tasks[0].background else ""]
    place = f"translate({box.x:.1f} {box.y:.1f})"
    return element(
        "g", body, class_=" ".join([box.kind + "-box", *classes]).strip(), transform=place
    )


def _body(box: Box, panel: Panel, span: float) -> Markup:
    if box.kind == "card":
        return joined(_card(box, box.tasks[0], panel), _time_bar(box, box.tasks[0], panel, span))
    if box.kind == "more":
        return _more(box)
    if box.kind == "response":
        agent, doing = box.label.split("\n")
        label = joined(element("tspan", agent, class_="strong"), f" {doing}")
        return joined(
            _frame(box, "pill", box.height / 2), _text(label, box.width / 2, 17, "on-pill middle")
        )
    return _frame(box, box.kind, 12)


def _frame(box: Box, style: str, radius: float) -> Markup:
    return element("rect", class_=style, width=box.width, height=box.height, rx=radius)


def _text(text: str, x: float, y: float, style: str = "plain") -> Markup:
    return element("text", text, class_=style, x=x, y=y) if text else Markup()


def _band_label(box: Box) -> Markup:
    return joined(
        element("rect", class_="band", x=8, y=5, width=text_width(box.label, 11) + 22, height=15),
        element("path", class_="accent", d="M12 8h2v10h-2zM16.5 8h2v10h-2z"),
        _text(box.label, 24, 17, "accent strong"),
    )


def _card(box: Box, task: TaskRecord, panel: Panel) -> Markup:
    inner = box.width - 2 * INSET
    elapsed = labels.duration(seconds(task, panel.now)) if task.started else ""
    number = f" #{panel.numbers[task]}" if task.parent else ""
    name = fit(task.agent, inner - 30 - text_width(elapsed + number, 11), 14)
    title = joined(
        element("tspan", name, class_="name strong"), element("tspan", number, class_="faint")
    )
    first, second = wrap(task.description, inner, 11)
    state = labels.waiting(task, panel.now) or (
        "" if task.status in ("done", "running") else task.status
    )
    footer = " · ".join(filter(None, [state, labels.spending(task) if task.requests else ""]))
    return joined(
        element("title", shorten(task.error or task.prompt or task.description, 300)),
        _frame(box, "card", 8),
        element("g", Markup(_GLYPHS[task.status]), transform=f"translate({INSET + 7} 17)"),
        _text(title, INSET + 20, 21),
        _text(elapsed, box.width - INSET, 21, "faint end"),
        _text(first, INSET, 38),
        _text(second, INSET, 52),
        _text(fit(" · ".join(labels.traits(task)), inner, 11.5), INSET, 69, "accent strong"),
        _text(fit(footer, inner, 10.5), INSET, box.height - 14, "tint" if state else "faint"),
    )


def _time_bar(box: Box, task: TaskRecord, panel: Panel, span: float) -> Markup:
    """When the task ran, on the run's time scale: the bars of parallel tasks line up."""

    def bar(style: str, start: float, length: float) -> Markup:
        return element(
            "rect", class_=style, x=INSET + start, y=box.height - 8, width=length, height=3, rx=1.5
        )

    inner, origin = box.width - 2 * INSET, panel.record.top.started
    if task.started is None or origin is None:
        return bar("track", 0, inner)
    start = min(max(task.started - origin, 0) / span * inner, inner - 3)
    length = min(max(seconds(task, panel.now) / span * inner, 3), inner - start)
    return joined(bar("track", 0, inner), bar("tint", start, length))


def _more(box: Box) -> Markup:
    counts = Counter(task.status for task in box.tasks)
    statuses = ", ".join(f"{number} {status}" for status, number in counts.items())
    first, second = wrap(statuses, box.width - 2 * INSET, 11)
    return joined(
        _frame(box, "nest", 8),
        _text(labels.count(len(box.tasks), "more task"), box.width / 2, 36, "name strong middle"),
        _text(first, box.width / 2, 54, "faint middle"),
        _text(second, box.width / 2, 68, "faint middle"),
    )


def _link(link: Link) -> Markup:
    end_x, end_y = link.points[-1]
    # The line stops short, so that it meets the arrowhead upright.
    points = [(round(x, 1), round(min(y, end_y - 6), 1)) for x, y in link.points]
    path = f"M{points[0][0]} {points[0][1]}"
    for (from_x, from_y), (x, y) in pairwise(points):
        middle = round((from_y + y) / 2, 1)
        path += f"V{y}" if x == from_x else f"C{from_x} {middle} {x} {middle} {x} {y}"
    return element(
        "g",
        element("path", class_="stroke", d=path),
        element("path", class_="tint", d=f"M{end_x:.1f} {end_y:.1f}l-3.6-6.5h7.2z"),
        class_=f"link {link.kind}{' pending' if link.pending else ''}",
    )


def _legend(y: float) -> Markup:
    line = element("path", class_="stroke", d=f"M{MARGIN + 2} {y:.0f}h22")
    label = _text("a result, passed on in a prompt", MARGIN + 30, round(y) + 4, "faint")
    return joined(element("g", line, class_="link data"), label)
