"""The positions of the boxes and links in a run's picture. `picture.py` draws them.

Time runs down the page, and the tasks that one response asked for share a row. The kinds of box
are:

- card: one task.
- response: a pill for a parent's response that delegates or collects.
- band: the frame around the tasks of one row.
- nest: the frame around a subagent and its own subagents.
- more: a group of small tiles, which stands for tasks that are folded away.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import Literal

from agentbook.analysis.graph import joins, response_indexes, response_key
from agentbook.core.records import TaskRecord
from agentbook.views import labels
from agentbook.views.labels import fit, text_width
from agentbook.views.run_view import RunView

CARD_WIDTH, MIN_CARD_WIDTH, CARD_HEIGHT, TRAITS_HEIGHT = 216, 140, 82, 18
PILL_HEIGHT, PILL_FONT = 26, 12
GAP, ROW_GAP, PLAN_ROW_GAP, PADDING, BAND_LABEL = 12, 28, 44, 10, 16
GROUP_LABEL = 32

# Past these sizes, parts are folded so that the picture stays readable and small.
MAX_IN_BAND, MAX_FAILED_SHOWN = 12, 8
MAX_ROWS, FIRST_ROWS, LAST_ROWS = 17, 7, 5
MAX_CARDS = 30
MAX_TILE_ROWS = 20

CLEARANCE = 12
LANE = 8
MAX_LANES = 8
BANDED_OFFSET = 2 * LANE
MAX_OFFSET = 70

Point = tuple[float, float]


@dataclass(eq=False)
class Box:
    """One rectangle of the picture."""

    kind: Literal["card", "nest", "response", "band", "more"]
    key: str
    width: float
    height: float
    label: str = ""
    tasks: list[TaskRecord] = field(default_factory=list)
    pending: bool = False
    entry: float = 0
    """How far from the box's left edge a link must come in, to miss the label of its band."""
    x: float = 0
    y: float = 0


@dataclass(eq=False)
class Link:
    """An arrow between two boxes, along `points`."""

    key: str
    kind: str
    pending: bool
    critical: bool
    points: list[Point]


@dataclass
class Block:
    """Boxes and links that move together. A new block has its top left corner at the origin."""

    width: float
    height: float
    boxes: list[Box]
    ports: dict[str, Box]
    """For each node of the graph, the box at which its edges end."""
    links: list[Link] = field(default_factory=list)
    x: float = 0
    y: float = 0
    aside: bool = False
    """Whether these are background tasks, which sit to the side of their parent's own links."""

    def move(self, x: float, y: float) -> None:
        self.x, self.y = self.x + x, self.y + y
        for box in self.boxes:
            box.x, box.y = box.x + x, box.y + y
        for link in self.links:
            link.points = [(old_x + x, old_y + y) for old_x, old_y in link.points]


@dataclass(frozen=True)
class Port:
    """One end of a link: a box, and the index of its row."""

    row: int
    box: Box


class Router:
    """Routes links down between rows that are centred on x = 0, and around the rows they skip."""

    def __init__(self, rows: list[Block]) -> None:
        self._rows = rows
        self._lanes: defaultdict[int, set[tuple[float, Port]]] = defaultdict(set)
        """For each row, the x position and the target of every link that passes beside it."""

    def route(self, start: Port, end: Port, *, off_centre: bool) -> list[Point]:
        """The points of a link.

        `off_centre` keeps it clear of links that use the boxes' middles.
        """
        start_x, end_x = (port.box.x + port.box.width / 2 for port in (start, end))
        end_x = max(end_x, end.box.x + end.box.entry)
        side = 1 if start_x >= 0 else -1
        above, below = self._rows[start.row], self._rows[end.row]
        if off_centre:
            start_x += side * min(MAX_OFFSET, start.box.width / 3)
            # A band has its label at the upper left, so a link into a band always shifts right.
            is_banded = below.boxes[0].kind == "band"
            end_x += BANDED_OFFSET if is_banded else side * min(MAX_OFFSET, end.box.width / 3)
        points = [(start_x, start.box.y + start.box.height), (start_x, above.y + above.height)]
        if between := self._rows[start.row + 1 : end.row]:
            lane = self._lane(start_x, side, between, start, end)
            points += [(lane, between[0].y), (lane, between[-1].y + between[-1].height)]
        return [*points, (end_x, below.y), (end_x, end.box.y)]

    def _lane(self, x: float, side: int, between: list[Block], start: Port, end: Port) -> float:
        """Choose a free x position at which a link can pass the rows `between` its ends."""
        left = min(row.x for row in between) - CLEARANCE
        right = max(row.x + row.width for row in between) + CLEARANCE
        if left < x < right:
            x = right if side > 0 else left
        # Links to the same box may share a lane.
        passed = [self._lanes[row] for row in range(start.row + 1, end.row)]
        taken = {lane for lanes in passed for lane, target in lanes if target != end}
        for _ in range(MAX_LANES):
            if any(abs(x - lane) < LANE for lane in taken):
                x += side * LANE
        for lanes in passed:
            lanes.add((x, end))
        return x


class Layout:
    """Lays out one run.

    Unless it is `unfolded`, the parts of a large run are folded into groups.
    """

    def __init__(self, view: RunView, *, unfolded: bool) -> None:
        self._view, self._unfolded = view, unfolded
        self._open_levels = math.inf if unfolded else _levels_that_fit(view.record.top)
        self._critical = {task.key for task in view.critical}
        self._critical_steps = set(
            pairwise(task.key for task in view.critical if task.parent is view.record.top)
        )
        self.folds = False
        """Whether any task was left without a card."""

    def whole(self, width: float) -> Block:
        """Lay out the whole run for a picture of this width."""
        top = self._view.record.top
        if self._view.record.is_plan:
            return self._plan(top, width)
        return self._flow(top, width, 1) if top.children else _card(top, 1.5 * CARD_WIDTH)

    def _flow(self, parent: TaskRecord, width: float, level: int) -> Block:
        """Lay out a parent's responses, each with the tasks that it asked for below it."""
        stages = {stage[0].asked_in: stage for stage in parent.stages}
        indexes = response_indexes(parent)
        awaited = {index for child, index in joins(parent).items() if child.known_at == math.inf}
        rows = []
        for index in indexes:
            stage = stages.get(index, [])
            action = _response_label(
                parent, stage, is_last=index == indexes[-1], waits=index in awaited
            )
            rows.append(_pill(parent, index, action, width))
            if stage:
                rows.append(self._stage(stage, width, level))
        return self._stack(self._folded(rows, parent, width), ROW_GAP)

    def _plan(self, top: TaskRecord, width: float) -> Block:
        rows = []
        centres: dict[str, float] = {}
        for stage in top.stages:
            # Sort the tasks by the mean position of their inputs, so that fewer links cross.
            stage.sort(key=lambda task: fmean([centres[key] for key in task.inputs] or [0]))
            rows.append(row := self._stage(stage, width, 1))
            centres |= {key: box.x + (box.width - row.width) / 2 for key, box in row.ports.items()}
        return self._stack(self._folded(rows, top, width), PLAN_ROW_GAP)

    def _stack(self, rows: list[Block], gap: float) -> Block:
        y = 0.0
        for row in rows:
            row.move(2 * GAP if row.aside else -row.width / 2, y)
            y += row.height + gap
        links = self._links(rows)
        xs = [x for link in links for x, _ in link.points]
        xs += [x for row in rows for x in (row.x, row.x + row.width)]
        stack = _merge_blocks(max(xs) - min(xs), y - gap, rows, {})
        stack.links += links
        stack.move(-min(xs), 0)
        return stack

    def _stage(self, stage: list[TaskRecord], width: float, level: int) -> Block:
        aside = all(task.background for task in stage)
        width = max(width * 0.7 - 2 * GAP, MIN_CARD_WIDTH + 2 * PADDING) if aside else width
        if len(stage) == 1:
            row = self._task(stage[0], width, level)
        else:
            row = self._band(stage, width, level)
        row.aside = aside
        return row

    def _band(self, stage: list[TaskRecord], width: float, level: int) -> Block:
        inner = width - 2 * PADDING
        has_nests = level < self._open_levels and any(task.children for task in stage)
        nest_padding = 4 * PADDING if has_nests else 0
        max_columns = max(int((inner + GAP) // (MIN_CARD_WIDTH + GAP + nest_padding)), 1)
        shown = (
            stage
            if self._unfolded or len(stage) <= MAX_IN_BAND
            else self._tasks_to_show(stage, max_columns)
        )
        columns = math.ceil(len(shown) / math.ceil(len(shown) / max_columns))
        column_width = (inner + GAP) / columns - GAP
        blocks = [self._task(task, column_width, level) for task in shown]
        lines = [blocks[start : start + columns] for start in range(0, len(blocks), columns)]
        if len(shown) < len(stage):
            carded = set(shown)
            hidden = [task for task in stage if task not in carded]
            keys = [task.key for task in hidden]
            lines.append([self._group(f"{stage[0].key}+", hidden, keys, _width_of(lines[0]))])
        return _band_of(lines, f"{stage[0].key}=", self._view.stage_label(stage))

    def _tasks_to_show(self, stage: list[TaskRecord], columns: int) -> list[TaskRecord]:
        """Choose the tasks of a large stage that get a card, enough to fill whole lines.

        Tasks that failed or hit a limit are chosen first, and those with such a task below them.
        Then come those that the user acted on or that a rerun ran again, and then those on the
        critical path.
        """
        failed = [task for task in stage if task.status in labels.FAILURES]
        failed += [task for task in stage if task.children and labels.failures_below(task)]
        acted_on = [task for task in stage if labels.was_acted_on(task)]
        if any(task.reused for task in stage):
            acted_on += [task for task in stage if not task.reused]
        critical = [task for task in stage if task.key in self._critical]
        wanted = dict.fromkeys(
            [*failed[:MAX_FAILED_SHOWN], *acted_on[:MAX_FAILED_SHOWN], *critical]
        )
        count = math.ceil(max(len(wanted), 1) / columns) * columns
        chosen = set([*dict.fromkeys([*wanted, *stage[:count]])][:count])
        return [task for task in stage if task in chosen]

    def _task(self, task: TaskRecord, width: float, level: int) -> Block:
        if not task.children or level >= self._open_levels:
            if task.children:
                self.folds = True
            return _card(task, min(width, CARD_WIDTH))
        room = max(width - 2 * PADDING, MIN_CARD_WIDTH + 2 * PADDING)
        card, inner = _card(task, min(room, CARD_WIDTH)), self._flow(task, room, level + 1)
        width = max(inner.width, card.width) + 2 * PADDING
        nest = Box("nest", f"{task.key}[]", width, card.height + GAP + inner.height + 2 * PADDING)
        card.move((width - card.width) / 2, PADDING)
        inner.move((width - inner.width) / 2, PADDING + card.height + GAP)
        return _merge_blocks(
            nest.width, nest.height, [_block_of(nest, []), card, inner], {task.key: nest}
        )

    def _folded(self, rows: list[Block], parent: TaskRecord, width: float) -> list[Block]:
        """Replace the middle rows of a long run with one group."""
        if self._unfolded or len(rows) <= MAX_ROWS:
            return rows
        hidden = {key for row in rows[FIRST_ROWS:-LAST_ROWS] for key in row.ports}
        tasks = [task for task in parent.children if task.key in hidden]
        group = self._group(f"{parent.key}…", tasks, sorted(hidden), min(width, 2 * CARD_WIDTH))
        return [*rows[:FIRST_ROWS], group, *rows[-LAST_ROWS:]]

    def _group(self, key: str, tasks: list[TaskRecord], keys: list[str], width: float) -> Block:
        self.folds = True
        pitch, _, rows = tile_grid(len(tasks), width)
        own = (f"{number:,} {status}" for status, number in labels.failures_in(tasks).items())
        failures = ", ".join(filter(None, [*own, labels.failures_below(*tasks)]))
        height = GROUP_LABEL + rows * pitch + 8 + (TRAITS_HEIGHT if failures else 0)
        return _block_of(Box("more", key, width, height, failures, tasks), keys)

    def _links(self, rows: list[Block]) -> list[Link]:
        ports: dict[str, Port] = {}
        for index, row in enumerate(rows):
            by_box = {box: Port(index, box) for box in set(row.ports.values())}
            ports |= {key: by_box[box] for key, box in row.ports.items()}
        has_responses = rows[0].boxes[0].kind == "response"
        router, edges = Router(rows), self._view.edges
        links: dict[tuple[Box, Box], Link] = {}
        for source, start in ports.items():
            for target, kind in edges.get(source, {}).items():
                if not (end := ports.get(target)) or end.row <= start.row:
                    continue
                if not (link := links.get((start.box, end.box))):
                    points = router.route(start, end, off_centre=has_responses and kind == "data")
                    key, style = (
                        f"{start.box.key}>{end.box.key}",
                        kind if has_responses else "input",
                    )
                    link = Link(key, style, end.box.pending, False, points)
                    links[start.box, end.box] = link
                if self._critical and link.kind != "data":
                    link.critical |= self._is_critical(source, target, kind)
        return list(links.values())

    def _is_critical(self, source: str, target: str, kind: str) -> bool:
        if kind == "data":
            return (source, target) in self._critical_steps
        # Any other edge has a response at one end or at both.
        return source in self._critical or target in self._critical


def tile_grid(count: int, width: float) -> tuple[int, int, int]:
    """The pitch, columns and rows of a group's tiles, one for each task as far as they fit."""
    pitch = 14 if count <= 400 else 9
    columns = int((width - 2 * PADDING) // pitch)
    return pitch, columns, min(math.ceil(count / columns), MAX_TILE_ROWS)


def band_label_end(label: str) -> float:
    """The distance from a band's left edge to the end of its label."""
    # The font size is 11, but the label is bold, and so about as wide as at size 13.
    return text_width(label, 13) + 28


def _levels_that_fit(top: TaskRecord) -> int:
    """How many levels of subagents can be shown with at most `MAX_CARDS` cards."""
    levels, cards, tasks = 0, 0, top.children
    while tasks and (cards := cards + len(tasks)) <= MAX_CARDS:
        levels, tasks = levels + 1, [child for task in tasks for child in task.children]
    return levels


def _block_of(box: Box, keys: list[str]) -> Block:
    return Block(box.width, box.height, [box], dict.fromkeys(keys, box))


def _merge_blocks(width: float, height: float, blocks: list[Block], ports: dict[str, Box]) -> Block:
    boxes = [box for block in blocks for box in block.boxes]
    return Block(width, height, boxes, ports, [link for block in blocks for link in block.links])


def _card(task: TaskRecord, width: float) -> Block:
    extra_lines = bool(labels.traits(task)) + bool(labels.failures_below(task))
    height = CARD_HEIGHT + extra_lines * TRAITS_HEIGHT
    box = Box("card", task.key, width, height, tasks=[task], pending=task.status == "queued")
    return _block_of(box, [task.key])


def _pill(parent: TaskRecord, index: int, action: str, room: float) -> Block:
    response = parent.responses[index] if index < len(parent.responses) else None
    steps = " (steps)" if response and response.scripted else ""
    # Only the top agent's pills need a name. A subagent's card stands right above its pills.
    who = "" if parent.parent else fit(parent.agent, room - 200, PILL_FONT)
    label, key = f"{who}{steps}\n{action}", response_key(parent, index)
    pending = response is None and parent.finished is None
    width = text_width(label, PILL_FONT) + 30
    return _block_of(Box("response", key, width, PILL_HEIGHT, label, [parent], pending), [key])


def _response_label(
    parent: TaskRecord, stage: list[TaskRecord], *, is_last: bool, waits: bool
) -> str:
    if stage and stage[0].early and stage[0].asked_in == len(parent.responses):
        return f"{'was' if parent.finished else 'is'} delegating: {len(stage):,} so far"
    if stage:
        return f"delegates {len(stage):,} at once" if len(stage) > 1 else "delegates 1"
    if is_last and parent.finished:
        return {"done": "answers", "limited": "hits a limit"}.get(
            parent.status, labels.status(parent)
        )
    return "waits" if waits else "collects"


def _width_of(line: list[Block]) -> float:
    return sum(block.width + GAP for block in line) - GAP


def _band_of(lines: list[list[Block]], key: str, label: str) -> Block:
    label_end = band_label_end(label) + 4
    width = max(label_end, *(_width_of(line) + 2 * PADDING for line in lines))
    y = float(PADDING + BAND_LABEL)
    for line in lines:
        x = (width - _width_of(line)) / 2
        for block in line:
            block.move(x, y)
            x += block.width + GAP
        y += max(block.height for block in line) + GAP
    band = Box("band", key, width, y - GAP + PADDING, label)
    blocks = [block for line in lines for block in line]
    first = next(iter(blocks[0].ports.values()))
    # Leave room at the card's right edge, because a data link comes in further right than this.
    first.entry = min(label_end - first.x, first.width - BANDED_OFFSET - LANE)
    # Links to a second line of cards would cross the first, so with several lines all links end at
    # the band.
    ports = {
        key: band if lines[1:] else box for block in blocks for key, box in block.ports.items()
    }
    return _merge_blocks(band.width, band.height, [_block_of(band, []), *blocks], ports)
