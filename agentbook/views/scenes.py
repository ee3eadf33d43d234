"""What one output shows: a run, the branches of a comparison, or a session with its forks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal

from agentbook.core.collector import collector_paused
from agentbook.views.panels import Panel
from agentbook.views.picture import WIDTH, Picture, draw
from agentbook.views.scoreboard import Scoreboard

COLUMNS = 3
NARROWEST_COLUMN = 340
MOST_PAIRED = 8


@dataclass(frozen=True)
class Line:
    """A session in the map of a family of forks."""

    name: str
    parent: int | None
    """The line that it was forked from."""
    kept: int
    """The turns that it shares with that line."""
    panels: Sequence[int]
    """Its own turns, by their places in the scene."""


@dataclass(frozen=True)
class Round:
    """The runs of a comparison's branches on one case, in one repeat."""

    title: str
    panels: Sequence[int]


@dataclass(frozen=True)
class Scene:
    kind: Literal["run", "comparison", "session"]
    panels: list[Panel]
    caption: str = ""
    lines: Sequence[Line] = ()
    rounds: Sequence[Round] = ()
    board: Scoreboard | None = None

    @property
    def in_front(self) -> list[Panel]:
        """Those that are shown before the reader chooses others."""
        return self.panels[: len(self.rounds[0].panels)] if self.rounds else self.panels

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Those whose difference can be shown."""
        return [pair for one in self.rounds for pair in combinations(one.panels[:MOST_PAIRED], 2)]

    @property
    def columns(self) -> int:
        return min(len(self.in_front), COLUMNS) if self.kind == "comparison" else 1

    def span_of(self, panel: Panel) -> float:
        """The seconds that a whole time bar stands for. Branches share one scale."""
        shared = self.panels if self.kind == "comparison" else [panel]
        span = max(one.seconds for one in shared) or 1
        if all(one.record.top.finished for one in shared):
            return span
        # In doublings, so that what has finished seldom has to be drawn again.
        return float(2 ** math.ceil(math.log2(max(span, 2))))

    @cached_property
    def pictures(self) -> list[Picture]:
        return [self._draw(panel, unfolded=False) for panel in self.panels]

    @cached_property
    def unfolded(self) -> list[Picture]:
        pairs = zip(self.panels, self.pictures, strict=True)
        return [self._draw(panel, unfolded=True) if one.folds else one for panel, one in pairs]

    @collector_paused()
    def _draw(self, panel: Panel, *, unfolded: bool) -> Picture:
        width = WIDTH if self.columns == 1 else max(900 / self.columns, NARROWEST_COLUMN)
        return draw(panel, width, self.span_of(panel), unfolded=unfolded)
