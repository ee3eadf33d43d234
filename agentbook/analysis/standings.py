"""The statistics of a comparison: each branch's means and intervals, and whether one wins."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, pairwise
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from agentbook.analysis.early_stopping import Race

SIGNIFICANCE_LEVEL = 0.025
"""The level of the one-sided test.

Of two equal branches, one is named the winner at most 5% of the time. With more branches it is
rarer still, because a winner must beat each of the others.
"""
MIN_CASES, MIN_REPEATS = 6, 4
"""With fewer cases or repeats, even a branch that wins every time cannot pass the test."""
MAX_ARRANGEMENTS = 4096
"""The permutation test is exact up to this many arrangements, and samples `SHUFFLES` beyond."""
SHUFFLES = 1999
EARLY_STOPPING_COST = 1.6
"""About how many times more cases a test needs if it may stop at any point."""
MAX_SUGGESTED = 10_000
_Z, _Z_POWER = 1.96, 0.84
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179)
"""Student's t for a 95% interval, by degrees of freedom from 1.

Beyond this table, `estimate` uses a series that is exact to two decimals.
"""


class Estimate(NamedTuple):
    """A mean, with the ends of its 95% interval if it has one."""

    mean: float
    low: float | None = None
    high: float | None = None


def estimate(values: Sequence[float]) -> Estimate:
    """The mean, with its 95% interval where there are two values or more."""
    mean, count = fmean(values), len(values)
    if count < 2:
        return Estimate(mean)
    degrees = count - 1
    factor = _T[degrees - 1] if degrees <= len(_T) else _Z + 2.372 / degrees + 2.82 / degrees**2
    margin = factor * stdev(values) / math.sqrt(count)
    return Estimate(mean, mean - margin, mean + margin)


def estimate_score(values: Sequence[float]) -> Estimate:
    """Like `estimate`, but pass/fail values get Wilson's interval.

    A t interval would have no width for five passes out of five, as if that were certain.
    """
    mean, count = fmean(values), len(values)
    if count < 2 or not set(values) <= {0, 1}:
        return estimate(values)
    centre, scale = mean + _Z**2 / (2 * count), 1 + _Z**2 / count
    margin = _Z * math.sqrt(mean * (1 - mean) / count + _Z**2 / (4 * count**2))
    return Estimate(mean, max((centre - margin) / scale, 0), min((centre + margin) / scale, 1))


def beats(scores: Sequence[float], rival_scores: Sequence[float], *, paired: bool) -> bool:
    """Whether `scores` are significantly higher than `rival_scores`, by a permutation test."""
    rng = random.Random(0)
    sums: Iterable[float]
    if paired:
        leads = [lead for a, b in zip(scores, rival_scores, strict=True) if (lead := a - b)]
        observed, arrangements = sum(leads), 2 ** len(leads)
        if arrangements <= MAX_ARRANGEMENTS:
            sums = [0.0]
            for lead in leads:
                sums = [total + sign * lead for total in sums for sign in (1, -1)]
        else:
            sums = (sum(x if rng.random() < 0.5 else -x for x in leads) for _ in range(SHUFFLES))
    else:
        both = [*scores, *rival_scores]
        observed, arrangements = sum(scores), math.comb(len(both), len(scores))
        if arrangements <= MAX_ARRANGEMENTS:
            sums = map(sum, combinations(both, len(scores)))
        else:
            sums = (sum(rng.sample(both, len(scores))) for _ in range(SHUFFLES))
    # A sampled test also counts the observed arrangement, so that its p-value is never zero.
    as_large, tried = (0, arrangements) if arrangements <= MAX_ARRANGEMENTS else (1, SHUFFLES + 1)
    tolerance = 1e-9 * max(map(abs, [*scores, *rival_scores]))
    for total in sums:
        as_large += total >= observed - tolerance
        if as_large > SIGNIFICANCE_LEVEL * tried:
            return False
    return True


State = Literal["pending", "answered", "failed", "unfinished", "lost"]
"""An interrupt or the `usd` limit leaves a trial "unfinished", and an outage makes it "lost"."""


@dataclass(frozen=True)
class Row:
    """The outcome of one trial, which is one branch on one case in one repeat."""

    branch: str
    case: int
    repeat: int
    state: State
    seconds: float = 0
    tokens: int = 0
    cost: float | None = 0
    scores: Mapping[str, float] = field(default_factory=dict)
    errors: Mapping[str, str] = field(default_factory=dict)
    """The error of each scorer that gave no score, by the scorer's name."""
    is_limited: bool = False
    """Whether it answered only as far as a limit of its own, such as `max_turns`, let it."""
    is_cut_short: bool = False
    """Whether it is unfinished because its kernel died."""
    has_failed_task: bool = False
    """Whether it answered although one of its subagents, at any depth, failed."""


@dataclass(frozen=True)
class Standing:
    """One branch's trials and their means."""

    branch: str
    rows: list[Row]
    scores: dict[str, Estimate | None]
    lead: Estimate | None
    """How far this branch is ahead of the first branch on the first scorer, paired by case."""
    seconds: Estimate | None
    tokens: Estimate | None
    cost: Estimate | None


@dataclass(frozen=True)
class Standings:
    """All branches of a comparison. The first of `scorers` decides the winner."""

    rows: Sequence[Row]
    scorers: Sequence[str]
    samples: Sequence[Sequence[tuple[int, int]]] | None = None
    """With early stopping, the order in which cases and repeats are judged."""
    planned: int = 0
    """How many trials there are if all run."""

    @cached_property
    def branches(self) -> list[Standing]:
        return [self._standing(label, rows) for label, rows in self._by_branch.items()]

    @cached_property
    def cases(self) -> int:
        return len({row.case for row in self.rows})

    @cached_property
    def repeats(self) -> int:
        return len({row.repeat for row in self.rows})

    @property
    def winner(self) -> str | None:
        return self.verdict[0]

    @cached_property
    def verdict(self) -> tuple[str | None, str]:
        """The winner, if any, and the reason in words."""
        if reason := self._why_not_tested():
            return None, " ".join([reason, *self._gaps()])
        winner, sentence = self._early_verdict() if self.race else self._final_verdict()
        cause = self._decided_by_mishaps(winner) if winner else []
        return winner, " ".join([sentence, *cause, *([] if winner else self._gaps())])

    @cached_property
    def race(self) -> Race | None:
        """With early stopping, how the branches stand after all the cases that have run."""
        if self.samples is None or not self.scorers:
            return None
        by_place, race = defaultdict(list), Race(list(self._by_branch))
        for row in self.rows:
            by_place[row.case, row.repeat].append(row)
        for sample in self.samples:
            if rows := [row for place in sample for row in by_place[place]]:
                race.add(scores_for_race(rows, self.scorers[0]))
        return race

    @property
    def has_stopped_early(self) -> bool:
        """Whether every trial that has not run was left out on purpose."""
        if not (self.race and self.samples):
            return False
        each = sum(map(len, self.samples))
        is_whole = all(len(self._by_branch[label]) == each for label in self.race.active)
        return bool(self.race.winner) or is_whole

    def score_of(self, row: Row, name: str) -> float | None:
        """The trial's score. A failed run gets 0, or the scorer's lowest score if that is lower."""
        return self._lowest[name] if row.state == "failed" else row.scores.get(name)

    @cached_property
    def _means(self) -> dict[str, float]:
        """By branch, its mean on the first scorer, the best first."""
        means = {
            standing.branch: score.mean
            for standing in self.branches
            if (score := standing.scores[self.scorers[0]])
        }
        return dict(sorted(means.items(), key=lambda pair: -pair[1]))

    @property
    def _unit(self) -> str:
        return "case" if self.cases > 1 else "repeat"

    def _beats(self, branch: str, rival: str, *, at_worst: bool = True) -> bool:
        # A missing score could have been anything. At worst, the branch's own missing scores are
        # the lowest and its rival's are the highest.
        known = self._given_scores[self.scorers[0]]
        low, high = (min(0, *known), max(known)) if at_worst else (None, None)
        own, others = self._paired_scores(branch, rival, low, high)
        return bool(own) and beats(own, others, paired=self.cases > 1)

    def _final_verdict(self) -> tuple[str | None, str]:
        name, leader = self.scorers[0], next(iter(self._means))
        rivals = [label for label in self._by_branch if label != leader]
        unbeaten = [label for label in rivals if not self._beats(leader, label)]
        if not unbeaten:
            over = f"{self.cases if self.cases > 1 else self.repeats} {self._unit}s"
            return leader, f"{leader} wins on {name}, ahead of every other branch over {over}."
        if all(self._beats(leader, label, at_worst=False) for label in unbeaten):
            return None, f"Too close to call: the missing scores could undo the lead of {leader}."
        top = [label for label in self._by_branch if label == leader or label in unbeaten]
        rest = [label for label in rivals if label not in unbeaten]
        is_clear = all(self._beats(label, loser) for label in top for loser in rest)
        return None, self._without_winner(top, rest, all_are_ahead=is_clear)

    def _early_verdict(self) -> tuple[str | None, str]:
        race = self.race
        assert race
        if race.winner:
            saved = self.planned - len(self.rows)
            return race.winner, (
                f"{race.winner} wins on {self.scorers[0]}, which was clear after {race.count} "
                f"{self._unit}s. Stopping there saved {saved:,} of {self.planned:,} runs."
            )
        dropped = (
            f"{label} was dropped after {count} {self._unit}s."
            for label, count in race.dropped_after.items()
        )
        return None, " ".join(
            [self._without_winner(race.active, [], all_are_ahead=False), *dropped]
        )

    def _without_winner(self, top: list[str], rest: list[str], *, all_are_ahead: bool) -> str:
        """`top` are the branches that nobody has beaten, and `rest` the others."""
        name, means = self.scorers[0], self._means
        scored = [label for label in means if label in top]
        is_equal = len(scored) == len(top) and math.isclose(means[scored[0]], means[scored[-1]])
        if is_equal:
            who = _listed(top) if len(top) < len(self._by_branch) else "The branches"
            sentence = f"{who} tie on {name}, with an equal {score_text(means[top[0]], [])}"
        elif rest:
            sentence = f"Too close to call between {_listed(top)} on {name}"
        else:
            sentence = f"Too close to call: the differences in {name} could be chance"
        if rest and all_are_ahead:
            sentence += f", and {'both' if len(top) == 2 else 'all'} beat {_listed(rest)}"
        elif rest:
            sentence += f", and {next(iter(means))} beats {_listed(rest)}"
        return " ".join([f"{sentence}.", *([] if is_equal else self._cases_needed(scored))])

    def _cases_needed(self, ranked: list[str]) -> list[str]:
        """How many more would show the present lead, if it is real, four times out of five."""
        if len(ranked) < 2:
            return []
        own, others = self._paired_scores(ranked[0], ranked[1], None, None)
        leads = [a - b for a, b in zip(own, others, strict=True)]
        if len(leads) < 2 or not (lead := fmean(leads)):
            return []
        needed = ((_Z + _Z_POWER) * stdev(leads) / lead) ** 2 * (
            EARLY_STOPPING_COST if self.race else 1
        )
        more = float(f"{max(needed - len(leads), MIN_REPEATS):.2g}")
        if more > MAX_SUGGESTED:
            return [f"It would take over {MAX_SUGGESTED:,} more {self._unit}s to settle it."]
        return [f"About {math.ceil(more):,} more {self._unit}s would settle it."]

    def _decided_by_mishaps(self, winner: str) -> list[str]:
        """A sentence if the winner would not win on the runs that ended well."""
        failed = Counter(row.branch for row in self.rows if row.state == "failed")
        limited = Counter(row.branch for row in self.rows if row.is_limited)
        if not (failed + limited).keys() - {winner}:
            return []
        spoiled = {
            (row.case, row.repeat) for row in self.rows if row.state == "failed" or row.is_limited
        }
        rest = [row for row in self.rows if (row.case, row.repeat) not in spoiled]
        if rest and replace(self, rows=rest).winner == winner:
            return []
        causes = [
            f"{count:,} of the runs of {label} {what}"
            for counts, what in ((failed, "failed"), (limited, "hit a limit"))
            for label, count in counts.items()
            if label != winner
        ]
        subject = " and ".join(
            name for name, has in (("failures", failed), ("a limit", limited)) if has
        )
        return [f"That was decided by {subject}: {_listed(causes)}."]

    def _gaps(self) -> list[str]:
        """Sentences on the runs that are missing through no fault of their branches."""
        states = Counter(row.state for row in self.rows)
        unstarted = 0 if self.has_stopped_early else max(self.planned - len(self.rows), 0)
        gaps = {
            "lost to an outage": states["lost"],
            "stopped by an interrupt, a crash or the usd limit": states["unfinished"] + unstarted,
        }
        if states["pending"]:
            return []
        return [
            f"{count:,} of the runs {'was' if count == 1 else 'were'} {why}."
            for why, count in gaps.items()
            if count
        ]

    def _why_not_tested(self) -> str | None:
        if any(row.state == "pending" for row in self.rows):
            return "Running."
        if len(self._by_branch) < 2:
            is_whole = len(self.rows) >= self.planned
            return (
                "There is only one branch." if is_whole else "Too few runs have ended to compare."
            )
        if self.cases == self.repeats == 1:
            add_score = "" if self.scorers else "a --score, and "
            return f"One run is not enough to name a winner. Add {add_score}--repeats or --cases."
        if not self.scorers:
            return "There is no score to name a winner by. Add --score."
        if not self._given_scores[self.scorers[0]]:
            return f"No run got a score from {self.scorers[0]}."
        if self.race:
            return None
        if 1 < self.cases < MIN_CASES:
            return f"Too close to call: it takes at least {MIN_CASES} cases to show a winner."
        if self.cases == 1 and self.repeats < MIN_REPEATS:
            return f"Too close to call: it takes at least {MIN_REPEATS} repeats to show a winner."
        return None

    @cached_property
    def _by_branch(self) -> dict[str, list[Row]]:
        by_branch = defaultdict(list)
        for row in self.rows:
            by_branch[row.branch].append(row)
        return dict(by_branch)

    @cached_property
    def _given_scores(self) -> dict[str, list[float]]:
        return {
            name: [row.scores[name] for row in self.rows if name in row.scores]
            for name in self.scorers
        }

    @cached_property
    def _lowest(self) -> dict[str, float]:
        return {name: min([0.0, *known]) for name, known in self._given_scores.items()}

    def _units(self, rows: list[Row], value: Callable[[Row], float | None]) -> dict[int, float]:
        """The independent values that the statistics work on.

        The repeats of a case are correlated, so each case gives one value, their mean. If there is
        only one case, each repeat gives a value.
        """
        units = defaultdict(list)
        for row in rows:
            if (found := value(row)) is not None:
                units[row.case if self.cases > 1 else row.repeat].append(found)
        return {unit: fmean(values) for unit, values in units.items()}

    def _paired_scores(
        self, branch: str, rival: str, fill: float | None, rival_fill: float | None
    ) -> tuple[list[float], list[float]]:
        """Two branches' values on the first scorer, for the units that both have.

        `fill` and `rival_fill` replace each branch's missing scores. None leaves those out.
        """

        def units(label: str, missing: float | None) -> dict[int, float]:
            def score(row: Row) -> float | None:
                found = self.score_of(row, self.scorers[0])
                return missing if found is None else found

            return self._units(self._by_branch[label], score)

        left, right = units(branch, fill), units(rival, rival_fill)
        shared = [unit for unit in left if unit in right]
        return [left[unit] for unit in shared], [right[unit] for unit in shared]

    def _standing(self, label: str, rows: list[Row]) -> Standing:
        ended = [row for row in rows if row.state in ("answered", "failed")]

        def measured(value: Callable[[Row], float | None], rows: list[Row]) -> Estimate | None:
            units = list(self._units(rows, value).values())
            return _at_least_zero(estimate(units)) if units else None

        scores = {name: self._score(ended, name) for name in self.scorers}
        first = next(iter(self._by_branch))
        is_paired = self.scorers and self.cases > 1 and label != first
        leads = (
            [a - b for a, b in zip(*self._paired_scores(label, first, None, None), strict=True)]
            if is_paired
            else []
        )
        # Measure time and cost on the runs that answered. Otherwise a branch that fails at once
        # would look quick and cheap.
        answered = [row for row in ended if row.state == "answered"] or ended
        return Standing(
            branch=label,
            rows=rows,
            scores=scores,
            lead=estimate(leads) if leads else None,
            seconds=measured(lambda row: row.seconds, answered),
            tokens=measured(lambda row: row.tokens, answered),
            cost=measured(lambda row: row.cost, answered),
        )

    def _score(self, rows: list[Row], name: str) -> Estimate | None:
        if not (units := list(self._units(rows, lambda row: self.score_of(row, name)).values())):
            return None
        # If any branch scored outside 0 to 1, the scorer is not pass/fail, even if this branch has
        # only zeros and ones.
        if not all(0 <= score <= 1 for score in self._given_scores[name]):
            return estimate(units)
        mean, low, high = found = estimate_score(units)
        if low is None or high is None:
            return found
        return Estimate(mean, max(low, 0), min(high, 1))


def scores_for_race(rows: Iterable[Row], scorer: str) -> dict[str, list[float | None]]:
    """By branch, the scores that `Race.add` takes. A missing score is left out."""
    scores = defaultdict(list)
    for row in rows:
        if row.state == "failed" or scorer in row.scores:
            scores[row.branch].append(row.scores.get(scorer))
    return scores


def score_text(value: float, among: Sequence[float], sign: str = "") -> str:
    """A score with the digits that it takes to read the scores `among`, and to tell them apart."""
    values = sorted(set(among) or {value})
    largest = max(map(abs, values))
    decimals = 0 if largest >= 100 else max(2, 1 - math.floor(math.log10(largest or 1)))
    gaps = [high - low for low, high in pairwise(values) if not math.isclose(low, high)]
    if gaps:
        decimals = min(max(decimals, -math.floor(math.log10(min(gaps)))), decimals + 3)
    # Adding 0.0 turns a negative zero into a plain one.
    return f"{round(value, decimals) + 0.0:{sign},.{decimals}f}".replace("-", "−")


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _at_least_zero(found: Estimate) -> Estimate:
    return found._replace(low=found.low and max(found.low, 0))
