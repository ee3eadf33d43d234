"""One run of one branch on one case, with what has been measured of it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentbook.analysis.standings import Row, State
from agentbook.analysis.timing import unqueued_seconds
from agentbook.core.limits import is_about_limit
from agentbook.run import Run


@dataclass(eq=False)
class Trial:
    branch: str
    number: int
    """Of its case."""
    repeat: int
    case: Any
    run: Run
    scores: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    @property
    def state(self) -> State:
        return self._measured[0] if self.run._ended.is_set() else "pending"

    @property
    def row(self) -> Row:
        place = (self.branch, self.number, self.repeat)
        if not self.run._ended.is_set():
            return Row(*place, "pending")
        state, seconds, tokens, cost = self._measured
        return Row(*place, state, seconds, tokens, cost, dict(self.scores), dict(self.errors))

    @cached_property
    def _measured(self) -> tuple[State, float, int, float | None]:
        """An interrupt and the shared spend limit say nothing about a strategy."""
        record = self.run._record
        state: State = "answered"
        if record.status == "failed":
            state = "failed"
        elif record.status == "cancelled" or any(
            note.kind == "limit" and is_about_limit("usd", note.text) for _, note in record.notes
        ):
            state = "unfinished"
        return state, unqueued_seconds(record.top), record.usage.total_tokens, record.cost
