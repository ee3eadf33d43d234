"""How much of a run an output keeps. A notebook should stay small, and a saved page be whole."""

import sys
from dataclasses import dataclass

USUAL_TASKS = 25
ROOMY_TASKS = 3_000
"""With more than these, the unfolded picture cannot fit, and is not even tried."""
USUAL_BYTES = 98_000
MOST_BYTES = 980_000
ALL = sys.maxsize


@dataclass(frozen=True)
class Allowance:
    answer: int
    """Characters of the run's answer, or of a diff."""
    text: int
    """Characters of a prompt or of a subagent's answer."""
    result: int
    """Characters of a tool's input or result."""
    still_text: int
    """Like `text`, for a reader whose viewer runs no script."""
    still_tasks: int
    tasks: int = ALL
    calls: int = ALL
    figure_bytes: int = ALL
    runs: int = ALL
    unfolds: bool = True


WHOLE = Allowance(ALL, ALL, ALL, 3_000, 200)
LIVE = Allowance(20_000, 20_000, 2_000, 0, 0, calls=200)

LADDER = [
    Allowance(100_000, 50_000, 4_000, 3_000, 40),
    Allowance(50_000, 12_000, 1_000, 1_500, 40),
    Allowance(20_000, 4_000, 300, 600, 40, calls=50),
    Allowance(10_000, 1_000, 100, 300, 40, calls=20, figure_bytes=100_000, runs=60),
    Allowance(4_000, 300, 60, 150, 20, 2_000, 5, figure_bytes=30_000, runs=24, unfolds=False),
    Allowance(1_000, 100, 30, 60, 5, 50, 2, figure_bytes=0, runs=4, unfolds=False),
]
"""An output takes the first of these under which it fits."""
USUAL_RUNGS = 3
"""A usual run goes no further down than this to fit into `USUAL_BYTES`."""


def cut(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    rest = len(text) - longest
    return f'{text[:longest]}\n\n[Cut: {rest:,} more characters. save("x.html") keeps them all.]'
