"""Intervals, and the test that a winner must pass. docs/comparing.md gives the reasons."""

import math
import random
from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import fmean, stdev
from typing import NamedTuple

LEVEL = 0.025
"""One-sided. Two equal strategies then get a winner 5% of the time at most, and more get fewer."""
MOST_ARRANGEMENTS = 4096
SHUFFLES = 1999
_Z = 1.96
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179)
"""Student's t for 95%, by degrees of freedom. From there on a series is exact to two decimals."""


class Estimate(NamedTuple):
    mean: float
    low: float | None = None
    high: float | None = None


def estimate(values: Sequence[float]) -> Estimate:
    """The mean, with its 95% interval where there are two values or more."""
    mean, count = fmean(values), len(values)
    if count < 2:
        return Estimate(mean)
    freedom = count - 1
    factor = _T[freedom - 1] if freedom <= len(_T) else _Z + 2.372 / freedom + 2.82 / freedom**2
    margin = factor * stdev(values) / math.sqrt(count)
    return Estimate(mean, mean - margin, mean + margin)


def estimate_score(values: Sequence[float]) -> Estimate:
    """Passes and fails get Wilson's interval, which does not take five of five for certainty."""
    mean, count = fmean(values), len(values)
    if count < 2 or not set(values) <= {0, 1}:
        return estimate(values)
    centre, scale = mean + _Z**2 / (2 * count), 1 + _Z**2 / count
    margin = _Z * math.sqrt(mean * (1 - mean) / count + _Z**2 / (4 * count**2))
    return Estimate(mean, max((centre - margin) / scale, 0), min((centre + margin) / scale, 1))


def beats(one: Sequence[float], other: Sequence[float], *, paired: bool) -> bool:
    """A permutation test: whether so large a lead is rare when the labels mean nothing."""
    dice = random.Random(0)
    sums: Iterable[float]
    if paired:
        leads = [lead for a, b in zip(one, other, strict=True) if (lead := a - b)]
        seen, arrangements = sum(leads), 2 ** len(leads)
        if arrangements <= MOST_ARRANGEMENTS:
            sums = [0.0]
            for lead in leads:
                sums = [total + sign * lead for total in sums for sign in (1, -1)]
        else:
            sums = (sum(x if dice.random() < 0.5 else -x for x in leads) for _ in range(SHUFFLES))
    else:
        both = [*one, *other]
        seen, arrangements = sum(one), math.comb(len(both), len(one))
        if arrangements <= MOST_ARRANGEMENTS:
            sums = map(sum, combinations(both, len(one)))
        else:
            sums = (sum(dice.sample(both, len(one))) for _ in range(SHUFFLES))
    # A sample of the arrangements counts the one that was seen as well.
    as_large, tried = (0, arrangements) if arrangements <= MOST_ARRANGEMENTS else (1, SHUFFLES + 1)
    slack = 1e-9 * max(map(abs, [*one, *other]))
    for total in sums:
        as_large += total >= seen - slack
        if as_large > LEVEL * tried:
            return False
    return True
