"""The view model of a comparison case by case: a row for each case, and a cell for each branch."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from agentbook.analysis.standings import Row, Standings, score_text
from agentbook.core.errors import shorten
from agentbook.core.records import RunRecord

MAX_LABEL_CHARS = 40
MAX_PREVIEW_CHARS = 50
MAX_ROWS_LISTED = 5
"""Where no script runs, this many rows stand for the grid."""
DONE, NOT_RUN = "done", "not run"
_STATUSES = {"pending": "running", "failed": "failed", "unfinished": "stopped", "lost": "lost"}

Place = tuple[int, int]
"""The index of a case, and a repeat."""


class GridRow(NamedTuple):
    label: str
    text: str
    """The case itself."""
    places: Sequence[Place]


class GridCell(NamedTuple):
    """One branch on one case, with its repeats averaged."""

    score: float | None
    """With no scorer, it is the share of the runs that did not fail."""
    text: str
    remark: str
    """What went wrong in some of the runs, if `text` does not say it."""
    status: str
    """The most common status besides "done", if any run has one."""

    def __str__(self) -> str:
        return f"{self.text} ({self.remark})" if self.remark else self.text


@dataclass(frozen=True)
class ScoreGrid:
    """The cells for one scorer, by row and then by branch."""

    scorer: str | None
    cells: list[list[GridCell]]
    low: float
    high: float
    """The ends of the colour scale, which are 0 and 1 if all scores lie between those."""
    format: Callable[[float], str]

    def shade(self, cell: GridCell) -> float | None:
        """Where the cell's score lies on the colour scale, from 0 to 1."""
        if cell.score is None:
            return None
        # The halves are subtracted, since the range of two finite scores may not be finite.
        span = self.high / 2 - self.low / 2
        return (cell.score / 2 - self.low / 2) / span if span else 0.5

    @cached_property
    def gaps(self) -> list[float]:
        """For each row, how far its best score is above its worst. It is -1 with no score."""
        return [max(scores) - min(scores) if scores else -1 for scores in self._scores]

    @cached_property
    def by_disagreement(self) -> list[int]:
        """The rows by their gaps. Of those with equal gaps, the ones with a failure come first."""
        is_sound = [not any(cell.status.startswith("failed") for cell in row) for row in self.cells]
        return sorted(range(len(self.cells)), key=lambda row: (-self.gaps[row], is_sound[row]))

    @cached_property
    def by_worst_score(self) -> list[int]:
        """The rows by their lowest score, and then by their mean. Those with none come last."""
        keys = [(0, min(one), sum(one) / len(one)) if one else (1, 0, 0) for one in self._scores]
        return sorted(range(len(keys)), key=keys.__getitem__)

    @cached_property
    def _scores(self) -> list[list[float]]:
        return [[cell.score for cell in row if cell.score is not None] for row in self.cells]


@dataclass(frozen=True)
class CaseGrid:
    """It works nothing out until it is asked, so that a live frame pays nothing for it."""

    id: str
    """The comparison's id."""
    expression: str
    """The Python that gives the comparison, in any kernel."""
    standings: Standings
    branches: Sequence[str]
    cases: int
    repeats: int
    describe: Callable[[int], tuple[str, str]]
    """It gives a case's label and its text."""
    record_of: Callable[[Row], RunRecord]

    @property
    def unit(self) -> str:
        """What a row stands for. With one case it is a repeat, as in the statistics."""
        return "case" if self.cases > 1 else "repeat"

    @cached_property
    def rows(self) -> list[GridRow]:
        repeats = range(self.repeats)
        if self.cases == 1:
            text = self.describe(0)[1]
            return [GridRow(str(repeat), text, [(0, repeat)]) for repeat in repeats]
        return [
            GridRow(shorten(label, MAX_LABEL_CHARS), text, [(case, repeat) for repeat in repeats])
            for case, (label, text) in enumerate(map(self.describe, range(self.cases)))
        ]

    def trials_at(self, place: Place) -> list[Row | None]:
        """Each branch's trial, or None where it was never started."""
        return [self._trials.get((branch, *place)) for branch in self.branches]

    @cached_property
    def scores(self) -> list[ScoreGrid]:
        """The cells for each scorer. With no scorer, there is one grid of statuses."""
        return [self._score_grid(name) for name in self.standings.scorers] or [
            self._score_grid(None)
        ]

    def score_of(self, trial: Row | None, scorer: str | None) -> float | None:
        if trial is None or trial.state not in ("answered", "failed"):
            return None
        if scorer is None:
            return float(trial.state == "answered")
        return self.standings.score_of(trial, scorer)

    @cached_property
    def excerpt(self) -> tuple[str, list[str], list[tuple[str, str, list[GridCell]]]] | None:
        """A title, a header and the few rows with most disagreement, if any row has some.

        A row is its label, a preview of its case, and its cells.
        """
        first = self.scores[0]
        differing = [index for index in first.by_disagreement if first.gaps[index] > 0]
        if not differing:
            return None
        rows = [
            (self.rows[at].label, shorten(self.rows[at].text, MAX_PREVIEW_CHARS), first.cells[at])
            for at in differing[:MAX_ROWS_LISTED]
        ]
        title = (
            f"The branches differ in {first.scorer or 'status'} on {len(differing):,} of "
            f"{len(self.rows):,} {self.unit}s"
        )
        title += ", and most on these. All are in to_pandas()." if differing[len(rows) :] else "."
        return title, [self.unit, "", *self.branches], rows

    @cached_property
    def _trials(self) -> dict[tuple[str, int, int], Row]:
        return {(row.branch, row.case, row.repeat): row for row in self.standings.rows}

    def _score_grid(self, scorer: str | None) -> ScoreGrid:
        trials = [list(zip(*map(self.trials_at, row.places), strict=True)) for row in self.rows]
        means = [[self._mean(repeats, scorer) for repeats in row] for row in trials]
        known = [mean for row in means for mean in row if mean is not None]
        given = (self.score_of(row, scorer) for row in self.standings.rows)
        is_share = all(0 <= score <= 1 for score in given if score is not None)
        low, high = (0.0, 1.0) if is_share else (min(known), max(known))
        # The digits come from the lowest and highest score alone. Among thousands of scores, some
        # two are always so close that telling all apart would take too many digits.
        ends = [min(known, default=0), max(known, default=0)]

        def format_score(score: float) -> str:
            return score_text(score, ends)

        def cell(repeats: Sequence[Row | None], mean: float | None) -> GridCell:
            counts = Counter(status_of(trial, scorer) for trial in repeats)
            statuses = [name for name, _ in counts.most_common()]
            status = next((name for name in statuses if name != DONE), DONE)
            text = format_score(mean) if scorer and mean is not None else statuses[0]
            remarks = (
                name if len(counts) == 1 else f"{count} {name}"
                for name, count in counts.items()
                if name != text and (name != DONE or not scorer)
            )
            return GridCell(mean, text, ", ".join(remarks), status)

        cells = [list(map(cell, *row)) for row in zip(trials, means, strict=True)]
        return ScoreGrid(scorer, cells, low, high, format_score)

    def _mean(self, repeats: Sequence[Row | None], scorer: str | None) -> float | None:
        scores = [score for one in repeats if (score := self.score_of(one, scorer)) is not None]
        return fmean(scores) if scores else None


def status_of(trial: Row | None, scorer: str | None) -> str:
    """How a trial ended, in the words of the scoreboard."""
    if trial is None:
        return NOT_RUN
    if trial.is_cut_short:
        return "cut short"
    if trial.state != "answered":
        return _STATUSES[trial.state]
    if scorer is not None and scorer not in trial.scores:
        return "unscored"
    if trial.has_failed_task:
        return "failed below"
    return "limited" if trial.is_limited else DONE
