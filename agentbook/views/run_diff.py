"""Two runs side by side, task by task."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agentbook.analysis.alignment import TaskPair, align, first_difference
from agentbook.analysis.diffs import answer_pieces
from agentbook.analysis.timing import seconds
from agentbook.core.errors import shorten
from agentbook.core.records import RunRecord, TaskRecord
from agentbook.views import blocks, bundles, labels, text
from agentbook.views.escaping import Markup, element, joined

MAX_ROWS = 40
MAX_TEXTS = 8
MAX_TEXT_CHARS = 3_000
COLUMNS = (
    "state changes task_before task_after agent description prompt_before prompt_after text_before "
    "text_after cost_before cost_after seconds_before seconds_after"
).split()
_TINTS = {"same": "", "changed": "limited", "new": "done", "gone": "failed"}


@dataclass(frozen=True)
class RunDiffView:
    before: RunRecord
    after: RunRecord

    @cached_property
    def pairs(self) -> list[TaskPair]:
        return align(self.before, self.after)

    @cached_property
    def first(self) -> TaskPair | None:
        return first_difference(self.pairs)

    @property
    def summary(self) -> str:
        if self.first is None:
            return f"The runs are the same, in all {labels.count(len(self.pairs) - 1, 'task')}."
        states = Counter[str](pair.state for pair in self.pairs[1:])
        counts = ", ".join(f"{states[state]:,} {state}" for state in _TINTS if states[state])
        how = f"in its {' and '.join(self.first.changes)}"
        how = how if self.first.changes else f"which is {self.first.state}"
        sentence = f"They first part at {self._name(self.first)}, {how}."
        return f"{sentence} Tasks: {counts}." if counts else sentence

    def rows(self) -> list[list[Any]]:
        """A row of `COLUMNS` for each pair. The top agent's number is 0."""
        rows = []
        for pair in self.pairs:
            sides, task = (pair.before, pair.after), _task(pair)
            rows.append(
                [
                    *(pair.state, ", ".join(pair.changes), *self._numbers_of(pair)),
                    *(task.agent, task.description),
                    *(side and side.prompt for side in sides),
                    *(side and side.text for side in sides),
                    *(side and side.cost for side in sides),
                    *(side and _seconds(side) for side in sides),
                ]
            )
        return rows

    def bundle(self) -> bundles.Bundle:
        differing = [pair for pair in self.pairs if pair.state != "same"]
        shown = self.pairs if len(self.pairs) <= MAX_ROWS else differing[:MAX_ROWS]
        header = ["task", "", "differs in", "cost", "time"]
        rows = list(map(self._row, shown))
        totals = (
            f"Cost: {labels.cost(self.before)} → {labels.cost(self.after)}. Time: "
            f"{labels.duration(_seconds(self.before.top))} → "
            f"{labels.duration(_seconds(self.after.top))}. "
            + labels.rest(self.pairs, len(shown), "to_pandas()")
        ).strip()
        # The place where they first part comes first, since it explains the rest.
        explained = sorted(differing, key=lambda pair: pair is not self.first)[:MAX_TEXTS]
        texts = [(pair, title, pieces) for pair in explained for title, pieces in _texts(pair)]
        markup = joined(
            element("b", self.summary),
            blocks.table(
                header,
                [[name, blocks.badge(_TINTS[state], state), *rest] for name, state, *rest in rows],
            ),
            blocks.faint(totals),
            *(
                _section(f"The {title} of {self._name(pair)}", pieces, is_open=pair is self.first)
                for pair, title, pieces in texts
            ),
        )
        plain = [
            f"\nThe {title} of {self._name(pair)}:\n{text.word_diff(pieces)}"
            for pair, title, pieces in texts
        ]
        return bundles.of_markup(
            markup, "\n".join([self.summary, text.table(header, rows), totals, *plain])
        )

    @cached_property
    def _numbers(self) -> tuple[dict[TaskRecord | None, int], ...]:
        return tuple(
            {task: n for n, task in enumerate(one.everyone)} for one in (self.before, self.after)
        )

    def _numbers_of(self, pair: TaskPair) -> tuple[int | None, int | None]:
        return self._numbers[0].get(pair.before), self._numbers[1].get(pair.after)

    def _number(self, pair: TaskPair) -> str:
        numbers = (str(number) for number in self._numbers_of(pair) if number is not None)
        return "→".join(dict.fromkeys(numbers))

    def _name(self, pair: TaskPair) -> str:
        task = _task(pair)
        return f"task {self._number(pair)} ({task.agent})" if task.parent else task.agent

    def _row(self, pair: TaskPair) -> list[str]:
        task, sides = _task(pair), [side for side in (pair.before, pair.after) if side]
        name = f"{self._number(pair)} {task.agent}: {shorten(task.description, 40)}"
        costs = ["reused" if side.reused else labels.cost(side) for side in sides]
        times = [labels.duration(_seconds(side)) for side in sides]
        return [
            name if task.parent else task.agent,
            pair.state,
            ", ".join(pair.changes),
            *(" → ".join(dict.fromkeys(figures)) for figures in (costs, times)),
        ]


def _task(pair: TaskPair) -> TaskRecord:
    task = pair.after or pair.before
    assert task
    return task


def _seconds(task: TaskRecord) -> float:
    return seconds(task, task.log[-1].at if task.log else task.asked)


def _texts(pair: TaskPair) -> list[tuple[str, list[tuple[str, str]]]]:
    """Each text that differs, as pieces that are kept (" "), removed ("-") or added ("+")."""
    found = []
    for title, name in (("system prompt", "system"), ("prompt", "prompt"), ("answer", "text")):
        if title in pair.changes or (pair.state != "changed" and name != "system"):
            sides = (getattr(side, name, "") for side in (pair.before, pair.after))
            before, after = (_cut(side) for side in sides)
            found.append((title, list(answer_pieces(before, after))))
    return found


def _cut(whole: str) -> str:
    rest = len(whole) - MAX_TEXT_CHARS
    return f"{whole[:MAX_TEXT_CHARS]}\n[Cut: {rest:,} more characters.]" if rest > 0 else whole


def _section(title: str, pieces: list[tuple[str, str]], *, is_open: bool) -> Markup:
    words = blocks.edits(pieces)
    plain = joined(blocks.faint(title), blocks.preformatted(text.word_diff(pieces)))
    return blocks.folded(title, blocks.preformatted(words), instead=plain, is_open=is_open)
