"""A diagnosis rule's input (`RunFacts`) and output (`Diagnosis`), and helpers that rules share.

`rules.py` explains how to add a rule.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

from agentbook.analysis.graph import data_edges, words_of
from agentbook.core.records import RunRecord, TaskRecord
from agentbook.models.offline.quotes import NOTICE

Kind = Literal[
    "sequential",
    "started-early",
    "missing-context",
    "sources-dropped",
    "invented-citation",
    "cannot-delegate",
    "script",
    "shared-workspace",
    "unused-tools",
]
"""The id of each rule. docs/diagnosis.md has a row for each."""
MAX_NAMED = 4
"""A diagnosis names at most this many tasks, and counts the rest."""
MIN_WORD_CHARS = 5
_STOP_WORDS = frozenset(
    "about after answer before being could their there these those which while would".split()
)


@dataclass(frozen=True, init=False)
class Diagnosis:
    """One problem that `run.diagnose()` found in how a run's work was shared out."""

    kind: Kind
    """The rule that found the problem, such as "sequential"."""
    problem: str
    """What went wrong, in one sentence."""
    evidence: str
    """What the rule saw in the run."""
    fix: str
    """What the user can change. `mend` is the older name of this field."""
    tasks: list[TaskRecord] = field(repr=False)
    """The tasks that are involved. The explorer links to them."""
    heuristic: bool = True
    """Whether the rule guessed from the wording of a text, and so may be wrong."""
    seconds_lost: float | None = None
    """How much wall time the problem cost, if the rule can measure that."""

    def __init__(
        self,
        kind: Kind,
        problem: str,
        evidence: str,
        fix: str = "",
        tasks: Sequence[TaskRecord] = (),
        heuristic: bool = True,
        seconds_lost: float | None = None,
        *,
        mend: str | None = None,
    ) -> None:
        # `dataclasses.replace(diagnosis, mend=...)` also passes the old `fix`, so `mend` must win.
        if mend is not None:
            fix = mend
        # A frozen dataclass refuses assignment. `mend` is stored for programs that read `vars()`.
        vars(self).update(
            kind=kind,
            problem=problem,
            evidence=evidence,
            fix=fix,
            mend=fix,
            tasks=list(tasks),
            heuristic=heuristic,
            seconds_lost=seconds_lost,
        )

    @property
    def mend(self) -> str:
        """The older name of `fix`."""
        return self.fix

    def __str__(self) -> str:
        mark = " (heuristic)" if self.heuristic else ""
        return f"{self.problem}{mark}\n  Evidence: {self.evidence}\n  Fix: {self.fix}"


@dataclass(frozen=True)
class RunFacts:
    """The finished run to diagnose, with the derived facts that several rules need."""

    record: RunRecord
    earlier: Sequence[RunRecord]
    """The runs of the session's earlier turns."""

    @cached_property
    def parents(self) -> list[TaskRecord]:
        """The tasks that started subagents, the top agent's included."""
        return [task for task in self.record.everyone if task.children]

    @cached_property
    def feeders(self) -> defaultdict[TaskRecord, list[TaskRecord]]:
        """For each task, the sibling tasks whose results are in its prompt."""
        feeders = defaultdict(list)
        for parent in self.parents:
            for feeder, task in data_edges(parent):
                feeders[task].append(feeder)
        return feeders

    def name(self, *tasks: TaskRecord) -> str:
        """Name the tasks as the graph labels them, as in "reader #1 and writer #2"."""
        names = [
            f"{task.agent} #{self._numbers[task]}" if task in self._numbers else task.agent
            for task in tasks[:MAX_NAMED]
        ]
        if len(tasks) > MAX_NAMED:
            names.append(f"{len(tasks) - MAX_NAMED} more")
        *others, last = names
        return f"{', '.join(others)} and {last}" if others else last

    @cached_property
    def _numbers(self) -> dict[TaskRecord, int]:
        return {task: number for number, task in enumerate(self.record.tasks, 1)}


@lru_cache(maxsize=256)
def telling_words(text: str) -> frozenset[str]:
    """The distinctive words of a text, by which the rules trace where it came from.

    These are long words and numbers, because they survive a paraphrase and seldom recur by chance.
    """
    return frozenset(
        word
        for word in set(words_of(text.replace(NOTICE, ""))) - _STOP_WORDS
        if len(word) >= MIN_WORD_CHARS or (len(word) > 1 and word.isdecimal())
    )


def words_added_by(task: TaskRecord) -> frozenset[str]:
    """The distinctive words of a task's result that were not in its own or its parent's prompts."""
    parent = task.parent or task
    prompts = (task.prompt, parent.prompt, parent.system)
    return telling_words(task.text).difference(*map(telling_words, prompts))
