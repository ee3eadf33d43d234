"""The shapes that a layout is made of, and the way of a link between them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from agentbook.core.records import TaskRecord

CLEARANCE = 12
LANE = 8
MOST_LANES = 8
BANDED_OFFSET = 2 * LANE
LONGEST_OFFSET = 70

Point = tuple[float, float]


@dataclass(eq=False)
class Box:
    kind: Literal["card", "nest", "response", "band", "more"]
    key: str
    width: float
    height: float
    label: str = ""
    tasks: list[TaskRecord] = field(default_factory=list)
    pending: bool = False
    entry: float = 0
    """The leftmost x at which a link can come in without crossing a band's label."""
    x: float = 0
    y: float = 0


@dataclass(eq=False)
class Link:
    key: str
    kind: str
    pending: bool
    critical: bool
    points: list[Point]


@dataclass
class Block:
    """Boxes and links, with the top left corner at the origin until it is moved."""

    width: float
    height: float
    boxes: list[Box]
    ports: dict[str, Box]
    """For each node of the graph, the box at which its edges end."""
    links: list[Link] = field(default_factory=list)
    x: float = 0
    y: float = 0
    aside: bool = False
    """Whether its agent goes on meanwhile, so that it must leave the middle line free."""

    def move(self, x: float, y: float) -> None:
        self.x, self.y = self.x + x, self.y + y
        for box in self.boxes:
            box.x, box.y = box.x + x, box.y + y
        for link in self.links:
            link.points = [(old_x + x, old_y + y) for old_x, old_y in link.points]


@dataclass(frozen=True)
class Port:
    row: int
    box: Box


class Router:
    """Leads links down between rows that are centred on x = 0, and around the rows they skip."""

    def __init__(self, rows: list[Block]) -> None:
        self._rows = rows
        self._lanes: defaultdict[int, set[tuple[float, Port]]] = defaultdict(set)
        """By row, the links that pass it, each with its end."""

    def route(self, start: Port, end: Port, *, off_centre: bool) -> list[Point]:
        """`off_centre` keeps a link clear of those that use the middles of the same boxes."""
        start_x, end_x = (port.box.x + port.box.width / 2 for port in (start, end))
        end_x = max(end_x, end.box.x + end.box.entry)
        side = 1 if start_x >= 0 else -1
        above, below = self._rows[start.row], self._rows[end.row]
        if off_centre:
            start_x += side * min(LONGEST_OFFSET, start.box.width / 3)
            # The upper left of a band holds its label.
            is_banded = below.boxes[0].kind == "band"
            end_x += BANDED_OFFSET if is_banded else side * min(LONGEST_OFFSET, end.box.width / 3)
        points = [(start_x, start.box.y + start.box.height), (start_x, above.y + above.height)]
        if between := self._rows[start.row + 1 : end.row]:
            lane = self._lane(start_x, side, between, start, end)
            points += [(lane, between[0].y), (lane, between[-1].y + between[-1].height)]
        return [*points, (end_x, below.y), (end_x, end.box.y)]

    def _lane(self, x: float, side: int, between: list[Block], start: Port, end: Port) -> float:
        left = min(row.x for row in between) - CLEARANCE
        right = max(row.x + row.width for row in between) + CLEARANCE
        if left < x < right:
            x = right if side > 0 else left
        # Links to one box may share a lane.
        passed = [self._lanes[row] for row in range(start.row + 1, end.row)]
        taken = {lane for lanes in passed for lane, target in lanes if target != end}
        for _ in range(MOST_LANES):
            if any(abs(x - lane) < LANE for lane in taken):
                x += side * LANE
        for lanes in passed:
            lanes.add((x, end))
        return x
