"""The view model of one cell's output (a run, a comparison or a session), and its size budgets."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Literal

from agentbook.core.gc_tuning import gc_paused
from agentbook.views.case_grid import CaseGrid, Place
from agentbook.views.picture import WIDTH, Picture, draw
from agentbook.views.run_view import RunView
from agentbook.views.scoreboard import Scoreboard

TYPICAL_TASKS = 25
"""An output with at most this many tasks tries to fit into `TYPICAL_BYTES`."""
MAX_UNFOLDED_TASKS = 3_000
"""With more tasks, the unfolded picture cannot fit into a notebook, so it is not drawn."""
TYPICAL_BYTES = 98_000
MAX_BYTES = 980_000
UNLIMITED = sys.maxsize


MAX_COLUMNS = 3
MIN_COLUMN_WIDTH = 340
MAX_PAIRED = 8
"""Differences are shown between this many branches of a comparison at most."""


@dataclass(frozen=True)
class SizeBudget:
    """Limits on how much of a run an output holds."""

    answer: int
    """The most characters of the run's answer, or of its diffs."""
    text: int
    """The most characters of a prompt or of a subagent's answer."""
    result: int
    """The most characters of a tool's input or result."""
    static_text: int
    """The limit that takes the place of `text` in the static HTML."""
    static_tasks: int
    """The most tasks that the static HTML lists."""
    grid_text: int
    """The characters that the cases, answers and errors in a comparison's grid have in all."""
    tasks: int = UNLIMITED
    """The most tasks whose details the explorer gets."""
    calls: int = UNLIMITED
    """The most tool calls and other activity that the explorer lists for one task."""
    figure_bytes: int = UNLIMITED
    runs: int = UNLIMITED
    unfolds: bool = True
    """Whether the output also holds the unfolded picture, in which every task has a card."""
    has_every_case: bool = False
    """Whether the output holds the whole runs of all of a comparison's cases."""
    has_static_details: bool = True
    """If not, the static HTML has only a line for each task that is done."""


FILE_BUDGET = SizeBudget(
    UNLIMITED, UNLIMITED, UNLIMITED, 3_000, 200, 5_000_000, has_every_case=True
)
LIVE_BUDGET = SizeBudget(20_000, 20_000, 2_000, 0, 0, 0, calls=200)

SIZE_BUDGETS = [
    SizeBudget(100_000, 50_000, 4_000, 3_000, 40, 1_000_000),
    SizeBudget(50_000, 12_000, 1_000, 1_500, 40, 500_000),
    SizeBudget(20_000, 4_000, 300, 300, 40, 250_000, calls=50),
    SizeBudget(10_000, 1_000, 100, 300, 40, 120_000, calls=20, figure_bytes=100_000, runs=60),
    SizeBudget(4_000, 300, 60, 150, 20, 60_000, 2_000, 5, 30_000, runs=24, unfolds=False),
    SizeBudget(1_000, 100, 30, 60, 5, 0, 50, 2, figure_bytes=0, runs=4, unfolds=False),
]
"""The budgets for a notebook, largest first. An output uses the first under which it fits."""
TYPICAL_BUDGETS = 3
"""A typical output gives up on `TYPICAL_BYTES` at the third budget, and accepts `MAX_BYTES`."""


@dataclass(frozen=True)
class SessionLine:
    """One session's row in the map of a session and its forks."""

    name: str
    parent: int | None
    """The index of the row that this session was forked from."""
    kept: int
    """The number of turns that this session shares with its parent."""
    panels: Sequence[int]
    """The session's own turns, as indexes into `OutputView.panels`."""


@dataclass(frozen=True)
class TrialGroup:
    """The runs of a comparison's branches on one case, in one repeat."""

    title: str
    panels: Sequence[int]
    """The runs, as indexes into `OutputView.panels`."""
    place: Place


@dataclass(frozen=True)
class StoreAddress:
    """The code with which a later kernel finds an output's runs in the store."""

    show: str
    complete: str | None
    """It completes them if they were cut short. A plan has none."""


@dataclass(frozen=True)
class OutputView:
    """Everything that one cell shows. Each run in it is a panel."""

    kind: Literal["run", "comparison", "session"]
    panels: list[RunView]
    caption: str = ""
    lines: Sequence[SessionLine] = ()
    """The map of forks, if this is a session."""
    trial_groups: Sequence[TrialGroup] = ()
    """The runs by case and repeat, if this is a comparison."""
    board: Scoreboard | None = None
    grid: CaseGrid | None = None
    """A comparison has one if it has several cases or repeats."""
    group_at: "Callable[[int, int], OutputView] | None" = None
    """It gives the runs of any case and repeat, including those that `trial_groups` leaves out."""
    expressions: Mapping[str, str] = field(default_factory=dict)
    """By a run's id, the Python that gives it in this notebook."""
    bridge: str | None = None
    """The token of the bridge by which the explorer's actions reach the kernel."""
    address: StoreAddress | None = None
    """A live output has one, unless its book stores nothing."""

    @property
    def in_front(self) -> list[RunView]:
        """The panels that are shown before the reader chooses others."""
        return self.panels[: len(self.trial_groups[0].panels)] if self.trial_groups else self.panels

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The indexes of each two panels whose difference can be shown."""
        return [
            pair
            for group in self.trial_groups
            for pair in combinations(group.panels[:MAX_PAIRED], 2)
        ]

    @property
    def columns(self) -> int:
        # After early stopping, the first case that is shown may lack some of the branches.
        widest = max((len(group.panels) for group in self.trial_groups), default=1)
        return min(len(self.grid.branches) if self.grid else widest, MAX_COLUMNS)

    def span_of(self, view: RunView) -> float:
        """The seconds that a whole time bar stands for. Branches share one scale."""
        shared = self.panels if self.kind == "comparison" else [view]
        span = max(other.seconds for other in shared) or 1
        if all(other.record.top.finished for other in shared):
            return span
        # While runs are going, the scale grows by doubling, so that finished cards seldom have to
        # be drawn again.
        return float(2 ** math.ceil(math.log2(max(span, 2))))

    @cached_property
    def pictures(self) -> list[Picture]:
        return [self._draw(view, unfolded=False) for view in self.panels]

    @cached_property
    def unfolded(self) -> list[Picture]:
        pairs = zip(self.panels, self.pictures, strict=True)
        return [
            self._draw(view, unfolded=True) if folded.folds else folded for view, folded in pairs
        ]

    @gc_paused()
    def _draw(self, view: RunView, *, unfolded: bool) -> Picture:
        width = WIDTH if self.columns == 1 else max(900 / self.columns, MIN_COLUMN_WIDTH)
        return draw(view, width, self.span_of(view), unfolded=unfolded)
