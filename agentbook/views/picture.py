"""Drawing SVG: a run's graph (`draw`), and a comparison's plot of score against cost (`plot`).

A picture is a set of keyed fragments. The live widget replaces those that changed, and a saved
output joins them all, so both show the same drawing.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from agentbook.analysis.standings import Estimate
from agentbook.analysis.timing import seconds
from agentbook.core.errors import shorten
from agentbook.core.events import Status
from agentbook.core.records import TaskRecord
from agentbook.views import labels, theme
from agentbook.views.escaping import Markup, element, joined
from agentbook.views.labels import fit, text_width, wrap
from agentbook.views.layout import (
    GROUP_LABEL,
    PADDING,
    TRAITS_HEIGHT,
    Block,
    Box,
    Layout,
    Link,
    band_label_end,
    tile_grid,
)
from agentbook.views.run_view import RunView
from agentbook.views.scoreboard import Scoreboard

WIDTH = 740
MARGIN = 8
INSET = 11
BEHIND, LINKS, IN_FRONT = "012"

PLOT_WIDTH, PLOT_HEIGHT = 520, 210
PLOT_LEFT, PLOT_RIGHT, PLOT_TOP, PLOT_BOTTOM = 44, 96, 28, 38
LINE_HEIGHT = 13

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


# Each status has its own shape, so that a tile can be read without its colour.
_TILES: dict[Status, str] = {
    "queued": "m{half} {half}m-1 -1h2v2h-2z",
    "running": "h{side}v{side}h-{side}zm1.5 1.5v{inside}l{inside} -{inside}z",
    "done": "h{side}v{side}h-{side}z",
    "failed": "l{side} {side}m0 -{side}l-{side} {side}",
    "cancelled": "m0 {half}h{side}",
    "limited": "m{half} 0l{half} {side}h-{side}z",
}


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    fragments: dict[str, Markup]
    """The parts of the SVG, by key. A key's first character is the layer that it is drawn in."""
    description: str
    folds: bool
    """Whether some tasks are folded away and have no card."""

    def svg(self) -> str:
        shapes = joined(
            element("rect", class_="paper", width="100%", height="100%", rx=8),
            *(self.fragments[key] for key in sorted(self.fragments, key=lambda key: key[0])),
        )
        classes = " ".join(set(re.findall(r'class="([^"]*)"', shapes))).split()
        drawing = element(
            "svg",
            element("style", Markup(theme.picture_style({"agentbook", *classes}))),
            shapes,
            xmlns="http://www.w3.org/2000/svg",
            class_="agentbook",
            role="img",
            aria_label=self.description,
            width=self.width,
            height=self.height,
            viewBox=f"0 0 {self.width} {self.height}",
        )
        return str(drawing)


def draw(view: RunView, width: float, span: float, *, unfolded: bool) -> Picture:
    """Draw a run's graph. `span` is the seconds that a card's whole time bar stands for."""
    layout = Layout(view, unfolded=unfolded)
    block = layout.whole(width - 2 * MARGIN)
    legend = _legend_of(block, view)
    legend_width = sum(text_width(label, 11) + 46 for label in legend.values())
    total_width = max(block.width, min(legend_width, width - 2 * MARGIN)) + 2 * MARGIN
    block.move((total_width - block.width) / 2, MARGIN)
    # The critical path is drawn last, so that no other link covers its arrowheads.
    links = sorted(block.links, key=lambda link: link.critical)
    fragments = {LINKS + link.key: _link(link) for link in links}
    for box in block.boxes:
        layer = BEHIND if box.kind in ("band", "nest") else IN_FRONT
        fragments[layer + box.key] = _drawn(box, view, span)
        if box.kind == "band":
            fragments[IN_FRONT + box.key] = _placed(box, _band_label(box), view)
    height = block.height + 2 * MARGIN
    if legend:
        fragments[IN_FRONT + "legend"] = _legend(
            legend, (total_width - legend_width) / 2, height + 8
        )
        height += 22
    return Picture(
        math.ceil(total_width), math.ceil(height), fragments, _alt_text(view), layout.folds
    )


def _alt_text(view: RunView) -> str:
    top = view.record.top
    stages = [" and ".join(task.agent for task in stage[:4]) for stage in top.stages[:8]]
    return f"The run of {top.agent}: {', then '.join(stages) or 'no subagents'}"


def _drawn(box: Box, view: RunView, span: float) -> Markup:
    """Draw a box. Only a running task's card changes with time, so the others are kept."""
    if box.kind != "card" or (task := box.tasks[0]).status == "running" or task.retrying:
        return _placed(box, _body(box, view, span), view)
    facts = len(task.log), len(task.children), labels.failures_below(task), task in view.critical
    version = facts, view.numbers[task], box.x, box.y, box.width, span
    if task.key not in view.cards or view.cards[task.key][0] != version:
        view.cards[task.key] = version, _placed(box, _body(box, view, span), view)
    return view.cards[task.key][1]


def _placed(box: Box, body: Markup, view: RunView) -> Markup:
    classes = [f"{box.kind}-box"]
    if box.pending:
        classes.append("pending")
    if box.kind == "card":
        task = box.tasks[0]
        classes.append(task.status)
        if task.background:
            classes.append("background")
        if task.reused:
            classes.append("reused")
        if task.is_supposed or labels.edited_parts(task):
            classes.append("edited")
        if task in view.critical:
            classes.append("critical")
        if labels.failures_below(task):
            classes.append("over-failure")
    place = f"translate({box.x:.1f} {box.y:.1f})"
    numbers = [view.numbers[task] for task in box.tasks]
    data = {"data_task": str(min(numbers))} if numbers else {}
    if box.kind == "more":
        data["data_last"] = str(max(numbers))
    return element("g", body, class_=" ".join(classes), transform=place, **data)


def _body(box: Box, view: RunView, span: float) -> Markup:
    if box.kind == "card":
        return joined(_card(box, box.tasks[0], view), _time_bar(box, box.tasks[0], view, span))
    if box.kind == "more":
        return _more(box)
    if box.kind == "response":
        agent, action = box.label.split("\n")
        label = joined(element("tspan", agent, class_="strong"), f" {action}")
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
        element("rect", class_="band", x=8, y=5, width=band_label_end(box.label) - 8, height=15),
        element("path", class_="accent", d="M12 8h2v10h-2zM16.5 8h2v10h-2z"),
        _text(box.label, 24, 17, "accent strong"),
    )


def _card(box: Box, task: TaskRecord, view: RunView) -> Markup:
    inner = box.width - 2 * INSET
    number = f"#{view.numbers[task]}" if task.parent else ""
    room = inner - 24 - text_width(number, 11)
    style = "name strong" if text_width(task.agent, 14) <= room else "strong"
    first, second = wrap(labels.description(task), inner, 11)
    state = labels.waiting(task, view.now) or (
        "" if task.status in ("done", "running") else labels.status(task)
    )
    return joined(
        element("title", f"{task.agent}: {shorten(task.error or labels.description(task), 200)}"),
        _frame(box, "card", 8),
        element("g", Markup(_GLYPHS[task.status]), transform=f"translate({INSET + 7} 17)"),
        _text(fit(task.agent, room, 11.8), INSET + 20, 21, style),
        _text(number, box.width - INSET, 21, "faint end"),
        _text(first, INSET, 38),
        _text(second, INSET, 52),
        _text(fit(" · ".join(labels.traits(task)), inner, 11.5), INSET, 69, "accent strong"),
        _failures(labels.failures_below(task), inner, 69 + TRAITS_HEIGHT - 2),
        _text(
            _footer(task, state, view, inner), INSET, box.height - 14, "tint" if state else "faint"
        ),
    )


def _failures(text: str, width: float, y: float) -> Markup:
    if not text:
        return Markup()
    return _text(fit(f"{labels.MARKS['failed']} {text}", width, 11.5), INSET, y, "alarm")


def _footer(task: TaskRecord, state: str, view: RunView, width: float) -> str:
    """A card's last line: state, time, tokens and cost.

    Tokens are dropped first if it is too long.
    """
    if task.is_supposed:
        return "written by you"
    first = [state, labels.duration(seconds(task, view.now)) if task.started else ""]
    tokens, dollars = labels.tokens(task) if task.billed else "", labels.cost(task)
    options = [[tokens, dollars], [dollars]] if task.cost else [[tokens]]
    lines = (" · ".join(filter(None, first + more)) for more in [*options, []])
    return next((line for line in lines if text_width(line, 10.6) <= width), state)


def _time_bar(box: Box, task: TaskRecord, view: RunView, span: float) -> Markup:
    """A bar for when the task ran. All cards share one scale, so parallel tasks' bars line up."""

    def bar(style: str, start: float, length: float) -> Markup:
        return element(
            "rect", class_=style, x=INSET + start, y=box.height - 8, width=length, height=3, rx=1.5
        )

    inner, origin = box.width - 2 * INSET, view.record.top.started
    if task.started is None or origin is None or task.is_supposed:
        return bar("track", 0, inner)
    start = min(max(task.started - origin, 0) / span * inner, inner - 3)
    length = min(max(seconds(task, view.now) / span * inner, 3), inner - start)
    return joined(bar("track", 0, inner), bar("tint", start, length))


def _more(box: Box) -> Markup:
    """Draw a group of folded tasks, with a tile for each."""
    pitch, columns, rows = tile_grid(len(box.tasks), box.width)
    side = pitch - 3
    sizes = {"side": side, "half": side / 2, "inside": side - 3}
    shapes = {status: shape.format(**sizes) for status, shape in _TILES.items()}
    paths: defaultdict[str, str] = defaultdict(str)
    for index, task in enumerate(box.tasks[: columns * rows]):
        row, column = divmod(index, columns)
        corner = f"M{PADDING + 1 + column * pitch} {GROUP_LABEL + row * pitch}"
        status = "failed" if task.children and labels.failures_below(task) else task.status
        paths[status + (" reused" if task.reused else "")] += corner + shapes[status]
    counts = Counter(
        "reused" if task.reused and task.status == "done" else labels.status(task)
        for task in box.tasks
    )
    title = labels.count(len(box.tasks), "more task")
    statuses = ", ".join(
        f"{number:,} {status}" for status, number in counts.items() if status not in labels.FAILURES
    )
    room = box.width - 2 * INSET - text_width(title, 14) - 26
    return joined(
        _frame(box, "group", 8),
        element("path", class_="accent", d=f"M{INSET} 12l7 4.5-7 4.5z"),
        _text(title, INSET + 13, 21, "name strong"),
        _text(fit(statuses, room, 11) if room > 40 else "", box.width - INSET, 21, "faint end"),
        *(element("path", class_=f"tiles {style}", d=path) for style, path in paths.items()),
        _failures(box.label, box.width - 2 * INSET, box.height - 11),
    )


def _link(link: Link) -> Markup:
    end_x, end_y = link.points[-1]
    # The line stops 6 pixels short, so that it is vertical where it meets the arrowhead.
    points = [(round(x, 1), round(min(y, end_y - 6), 1)) for x, y in link.points]
    path = f"M{points[0][0]} {points[0][1]}"
    for (from_x, from_y), (x, y) in pairwise(points):
        middle = round((from_y + y) / 2, 1)
        path += f"V{y}" if x == from_x else f"C{from_x} {middle} {x} {middle} {x} {y}"
    classes = f"link {link.kind}"
    if link.pending:
        classes += " pending"
    if link.critical:
        classes += " critical"
    return element(
        "g",
        element("path", class_="stroke", d=path),
        element("path", class_="tint", d=f"M{end_x:.1f} {end_y:.1f}l-3.6-6.5h7.2z"),
        class_=classes,
    )


def _legend_of(block: Block, view: RunView) -> dict[str, str]:
    entries = {}
    if view.critical:
        entries["critical"] = "critical path"
    if any(link.kind == "data" for link in block.links):
        entries["data"] = "a result, passed on"
    return entries


def _legend(entries: dict[str, str], x: float, y: float) -> Markup:
    parts = []
    for style, label in entries.items():
        line = element("path", class_="stroke", d=f"M{x + 8:.0f} {y:.0f}h22")
        parts += [element("g", line, class_=f"link {style}"), _text(label, x + 38, y + 4, "faint")]
        x += text_width(label, 11) + 46
    return joined(*parts)


@dataclass(frozen=True)
class _Axis:
    """Maps a value to its position in pixels, between `start` and `end`."""

    ticks: list[float]
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return self.start + share * (self.end - self.start)


def plot(board: Scoreboard) -> Picture | None:
    """Plot each branch's first score against its cost, or against its tokens if it has no price."""
    branches, scorers = board.standings.branches, board.standings.scorers
    costs = [standing.cost for standing in branches]
    is_priced = all(costs) and any(cost and cost.mean for cost in costs)
    points = [
        (standing.branch, cost, score)
        for standing in (branches if scorers else ())
        if (cost := standing.cost if is_priced else standing.tokens)
        and (score := standing.scores[scorers[0]])
    ]
    if len(points) < 2 or not any(cost.mean for _, cost, _ in points):
        return None
    x = _Axis(_ticks([cost for _, cost, _ in points], 3), PLOT_LEFT, PLOT_WIDTH - PLOT_RIGHT)
    y = _Axis(_ticks([score for *_, score in points], 4), PLOT_HEIGHT - PLOT_BOTTOM, PLOT_TOP)
    unit = "cost a run" if is_priced else "tokens a run"
    parts = _axes(x, y, (lambda cost: f"${cost:g}") if is_priced else labels.size)
    parts += [
        _plot_text(fit(scorers[0], PLOT_WIDTH - 16, 11), 8, 15, "faint"),
        _plot_text(unit, (x.start + x.end) / 2, PLOT_HEIGHT - 6, "faint middle"),
    ]
    taken: list[tuple[float, float, float]] = []
    for label, cost, score in sorted(points, key=lambda point: -point[2].mean):
        at_x, at_y = x(cost.mean), y(score.mean)
        name = fit(label, PLOT_WIDTH - at_x - 14, 11.5)
        left, right, line = at_x + 8, at_x + 8 + text_width(name, 11.5), at_y - 5
        # Move the label up or down until it overlaps none that is already placed.
        while any(
            left < b and a < right and abs(line - other) < LINE_HEIGHT for a, b, other in taken
        ):
            line += LINE_HEIGHT + 4 if at_y < PLOT_HEIGHT / 2 else -LINE_HEIGHT
        taken.append((left, right, line))
        (west, east), (south, north) = map(x, _interval(cost)), map(y, _interval(score))
        bars = f"M{west:.1f} {at_y:.1f}H{east:.1f}M{at_x:.1f} {south:.1f}V{north:.1f}"
        parts += [
            element("g", element("path", class_="stroke", d=bars), class_="link"),
            element(
                "g",
                element("circle", class_="tint", cx=at_x, cy=at_y, r=4.5),
                class_="done" if label == board.winner else "running",
            ),
            _plot_text(name, left, line, "strong"),
        ]
    fragments = {f"0{index}": part for index, part in enumerate(parts)}
    return Picture(PLOT_WIDTH, PLOT_HEIGHT, fragments, f"{scorers[0]} against {unit}", folds=False)


def _axes(x: _Axis, y: _Axis, format_x: Callable[[float], str]) -> list[Markup]:
    parts = [_plot_text(format_x(tick), x(tick), y.start + 16, "faint middle") for tick in x.ticks]
    for tick in y.ticks:
        line = element(
            "rect", class_="track", x=x.start, y=y(tick), width=x.end - x.start, height=1
        )
        parts += [line, _plot_text(f"{tick:g}", PLOT_LEFT - 8, y(tick) + 4, "faint end")]
    return parts


def _interval(estimate: Estimate) -> tuple[float, float]:
    mean, low, high = estimate
    return mean if low is None else low, mean if high is None else high


def _ticks(estimates: list[Estimate], max_steps: int) -> list[float]:
    """Round values for an axis that covers zero and every interval."""
    ends = [0, *(end for estimate in estimates for end in _interval(estimate))]
    low, high = min(ends), max(ends) if any(ends) else 1
    power = 10.0 ** math.floor(math.log10((high - low) / max_steps))
    step = next(
        factor * power
        for factor in (1, 2, 2.5, 5, 10)
        if (high - low) / (factor * power) <= max_steps
    )
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _plot_text(text: str, x: float, y: float, style: str) -> Markup:
    return element("text", text, class_=style, x=x, y=y)
