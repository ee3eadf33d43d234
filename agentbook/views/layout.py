"""Where everything in the picture goes. Time runs down, and what was asked together is a row.

An agent's flow is a stack of rows: a response, the tasks that it asked for, the next response.
A subagent that delegates holds a flow of its own, so the whole layout is one recursion.
"""

from statistics import fmean

from agentbook.analysis.graph import graph_of, joins, response_indexes, response_key
from agentbook.core.records import TaskRecord
from agentbook.views import labels
from agentbook.views.geometry import Block, Box, Link, Port, Router
from agentbook.views.measure import fit, text_width
from agentbook.views.panels import Panel

CARD_WIDTH, CARD_HEIGHT, TRAITS_HEIGHT = 216, 82, 18
PILL_HEIGHT, PILL_FONT = 26, 12
GAP, ROW_GAP, PLAN_ROW_GAP, PADDING, BAND_LABEL = 12, 28, 44, 10, 16

# Past these sizes, parts are folded so that the picture stays readable and small.
MOST_IN_BAND = 12
MOST_ROWS, FIRST_ROWS, LAST_ROWS = 17, 7, 5
MOST_CARDS = 60


class Layout:
    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._graph = graph_of(panel.record)
        self._open_levels = _levels_that_fit(panel.record.top)

    def whole(self, width: float) -> Block:
        top = self._panel.record.top
        if self._panel.record.is_plan:
            return self._plan(top, width)
        return self._flow(top, width, 1) if top.children else _card(top)

    def _flow(self, parent: TaskRecord, width: float, level: int) -> Block:
        stages = {stage[0].asked_in: stage for stage in parent.stages}
        indexes = response_indexes(parent)
        rows = []
        for index in indexes:
            stage = stages.get(index, [])
            rows.append(_pill(parent, index, _doing(parent, index, stage, index == indexes[-1])))
            if stage:
                rows.append(self._stage(stage, width, level))
        return self._stack(_folded(rows, parent), ROW_GAP)

    def _plan(self, top: TaskRecord, width: float) -> Block:
        rows = []
        centres: dict[str, float] = {}
        for stage in top.stages:
            # Each task as nearly under its inputs as an order allows, for fewer crossings.
            stage.sort(key=lambda task: fmean([centres[key] for key in task.inputs] or [0]))
            rows.append(row := self._stage(stage, width, 1))
            centres |= {key: box.x + (box.width - row.width) / 2 for key, box in row.ports.items()}
        return self._stack(_folded(rows, top), PLAN_ROW_GAP)

    def _stack(self, rows: list[Block], gap: float) -> Block:
        y = 0.0
        for row in rows:
            row.move(2 * GAP if row.aside else -row.width / 2, y)
            y += row.height + gap
        links = self._links(rows)
        xs = [x for link in links for x, _ in link.points]
        xs += [x for row in rows for x in (row.x, row.x + row.width)]
        stack = _gathered(max(xs) - min(xs), y - gap, rows, {})
        stack.links += links
        stack.move(-min(xs), 0)
        return stack

    def _stage(self, stage: list[TaskRecord], width: float, level: int) -> Block:
        troubled_first = sorted(stage, key=lambda task: task.status not in ("failed", "limited"))
        shown = set(troubled_first[: MOST_IN_BAND - 1] if len(stage) > MOST_IN_BAND else stage)
        blocks = [self._task(task, width - 2 * PADDING, level) for task in stage if task in shown]
        if hidden := [task for task in stage if task not in shown]:
            blocks.append(_more(f"{stage[0].key}+", hidden, [task.key for task in hidden]))
        label = self._panel.stage_label(stage)
        row = _band(blocks, f"{stage[0].key}=", label, width) if len(stage) > 1 else blocks[0]
        row.aside = all(task.background for task in stage)
        return row

    def _task(self, task: TaskRecord, width: float, level: int) -> Block:
        card = _card(task)
        if not task.children or level >= self._open_levels:
            return card
        inner = self._flow(task, width - 2 * PADDING, level + 1)
        width = max(inner.width, card.width) + 2 * PADDING
        nest = Box("nest", f"{task.key}[]", width, card.height + GAP + inner.height + 2 * PADDING)
        card.move((width - card.width) / 2, PADDING)
        inner.move((width - inner.width) / 2, PADDING + card.height + GAP)
        return _gathered(nest.width, nest.height, [_alone(nest, []), card, inner], {task.key: nest})

    def _links(self, rows: list[Block]) -> list[Link]:
        ports = {
            key: Port(index, box)
            for index, row in enumerate(rows)
            for key, box in row.ports.items()
        }
        has_responses = rows[0].boxes[0].kind == "response"
        router = Router(rows)
        links: dict[str, Link] = {}
        for source, target, edge in self._graph.edges(list(ports), data=True):
            start, end, kind = ports[source], ports.get(target), edge["kind"]
            if (
                end
                and end.row > start.row
                and (key := f"{start.box.key}>{end.box.key}") not in links
            ):
                points = router.route(start, end, off_centre=has_responses and kind == "data")
                links[key] = Link(key, kind if has_responses else "input", end.box.pending, points)
        return list(links.values())


def _levels_that_fit(top: TaskRecord) -> int:
    levels, cards, tasks = 0, 0, top.children
    while tasks and (cards := cards + len(tasks)) <= MOST_CARDS:
        levels, tasks = levels + 1, [child for task in tasks for child in task.children]
    return levels


def _alone(box: Box, keys: list[str]) -> Block:
    return Block(box.width, box.height, [box], dict.fromkeys(keys, box))


def _gathered(width: float, height: float, blocks: list[Block], ports: dict[str, Box]) -> Block:
    boxes = [box for block in blocks for box in block.boxes]
    return Block(width, height, boxes, ports, [link for block in blocks for link in block.links])


def _card(task: TaskRecord) -> Block:
    height = CARD_HEIGHT + (TRAITS_HEIGHT if labels.traits(task) else 0)
    box = Box("card", task.key, CARD_WIDTH, height, tasks=[task], pending=task.status == "queued")
    return _alone(box, [task.key])


def _more(key: str, tasks: list[TaskRecord], keys: list[str]) -> Block:
    return _alone(Box("more", key, CARD_WIDTH, CARD_HEIGHT, tasks=tasks), keys)


def _pill(parent: TaskRecord, index: int, doing: str) -> Block:
    response = parent.responses[index] if index < len(parent.responses) else None
    who = fit(parent.agent, 130, PILL_FONT) + (" (steps)" if response and response.scripted else "")
    label, key = f"{who}\n{doing}", response_key(parent, index)
    pending = response is None and parent.finished is None
    width = text_width(label, PILL_FONT) + 34
    return _alone(Box("response", key, width, PILL_HEIGHT, label, pending=pending), [key])


def _doing(parent: TaskRecord, index: int, stage: list[TaskRecord], is_last: bool) -> str:
    if stage:
        return f"delegates {len(stage)} at once" if len(stage) > 1 else "delegates 1"
    if is_last and parent.finished:
        ending = {"done": "answers", "limited": "hits a limit"}.get(parent.status, parent.status)
        # The top agent has no card to say what it used.
        return (
            ending
            if parent.parent or not parent.requests
            else f"{ending} · {labels.spending(parent)}"
        )
    awaited = (child for child, joined in joins(parent).items() if joined == index)
    return "waits" if any(child.finished is None for child in awaited) else "collects"


def _band(blocks: list[Block], key: str, label: str, width: float) -> Block:
    x, y, right, bottom = float(PADDING), float(PADDING + BAND_LABEL), 0.0, 0.0
    for block in blocks:
        if x > PADDING and x + block.width + PADDING > width:
            x, y = PADDING, bottom + GAP
        block.move(x, y)
        right, bottom = max(right, x + block.width), max(bottom, y + block.height)
        x += block.width + GAP
    band = Box("band", key, right + PADDING, bottom + PADDING, label)
    # Edges to a later line would have to cross the first, so they end at the band.
    wraps = blocks[-1].y > blocks[0].y
    ports = {key: band if wraps else box for block in blocks for key, box in block.ports.items()}
    return _gathered(band.width, band.height, [_alone(band, []), *blocks], ports)


def _folded(rows: list[Block], parent: TaskRecord) -> list[Block]:
    if len(rows) <= MOST_ROWS:
        return rows
    hidden = {key for row in rows[FIRST_ROWS:-LAST_ROWS] for key in row.ports}
    tasks = [task for task in parent.children if task.key in hidden]
    return [*rows[:FIRST_ROWS], _more(f"{parent.key}…", tasks, sorted(hidden)), *rows[-LAST_ROWS:]]
