"""The view model of a comparison as a whole: its verdict, table, spending and notes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from agentbook.analysis.standings import Estimate, Standing, Standings, score_text
from agentbook.core.errors import shorten
from agentbook.core.records import RunRecord
from agentbook.models.catalog import OFFLINE
from agentbook.views import labels

MAX_ERRORS = 5
Cell = tuple[str, str]
"""A table cell: a figure, and the interval or remark that is shown below it."""


@dataclass(frozen=True)
class Scoreboard:
    standings: Standings
    has_ended: bool
    changes: Mapping[str, str]
    """For each branch, a description of what it changes besides the prompt."""
    trials: Sequence[RunRecord]
    """The trials that have ended."""
    replaced: Sequence[RunRecord]
    """The trials that were stopped or lost, and then run again."""
    base: Sequence[RunRecord]
    """The runs of the session that all branches were forked from."""
    judged: Sequence[RunRecord]
    """The runs in which a judge scored the trials."""

    @property
    def progress(self) -> tuple[int, int]:
        """The number of trials that have ended, and the number of all trials."""
        rows = self.standings.rows
        return sum(row.state != "pending" for row in rows), max(
            self.standings.planned, len(rows), 1
        )

    @property
    def verdict(self) -> str:
        ended, total = self.progress
        if not self.has_ended:
            scoring = " Scoring…" if ended == total else ""
            return f"{ended:,} of {labels.count(total, 'run')} have ended.{scoring}"
        if not self.standings.rows:
            return f"It was cut short before any of its {total:,} runs. `.resume()` starts them."
        return self.standings.verdict[1]

    @property
    def winner(self) -> str | None:
        return self.standings.winner if self.has_ended else None

    @cached_property
    def table(self) -> tuple[list[str], list[list[Cell]]]:
        branches = self.standings.branches
        has_leads = any(standing.lead for standing in branches)
        lead = [f"against {shorten(branches[0].branch, 20)}"] if has_leads else []
        first, rest = self.standings.scorers[:1], self.standings.scorers[1:]
        header = ["branch", "runs", *first, *lead, *rest, "latency", "tokens", "cost a run"]
        return header, [self._row(standing, has_leads) for standing in branches]

    @property
    def spending(self) -> str:
        parts = [f"{labels.cost(*self.trials, *self.replaced)} on the branches"]
        if self.base:
            parts.append(f"{labels.cost(*self.base)} on the base, once")
        if self.judged:
            parts.append(f"{labels.cost(*self.judged)} on the judge")
        cases, repeats = self.standings.cases, self.standings.repeats
        over = f"over {cases} cases" if cases > 1 else f"over {repeats} repeats"
        method = f" Means, with 95% intervals {over}." if cases * repeats > 1 else ""
        return f"Spent: {'; '.join(parts)}.{method}"

    @property
    def notes(self) -> list[tuple[str, str]]:
        on_cost = labels.cost_warnings([*self.trials, *self.replaced, *self.judged])
        on_cost += labels.tool_warnings(self.trials) if self.has_ended else []
        return [*(("warning", text) for text in on_cost), *self._caveats(), *self._errors()]

    def _caveats(self) -> list[tuple[str, str]]:
        tasks = (task for record in self.trials for task in record.everyone)
        requests, notes = [request for task in tasks for request in task.requests], []
        if OFFLINE in (models := {request.model for request in requests}):
            which = "Some of these" if len(models) > 1 else "These"
            notes.append(
                ("warning", f"{which} ran on offline, so they show mechanics, not quality.")
            )
        if any(record.top.scripted for record in self.trials):
            notes.append(("warning", "Some answers were given by your steps, and not by a model."))
        if any(request.replayed for request in requests):
            notes.append(
                ("log", "Replayed requests cost nothing, so compare tokens and not dollars.")
            )
        fix = "`%fork --resume` or `.resume()` runs them again."
        if cut_short := sum(row.is_cut_short for row in self.standings.rows):
            notes.append(("warning", f"{cut_short:,} of the runs were cut short. {fix}"))
        if stopped := sum(row.state == "unfinished" for row in self.standings.rows) - cut_short:
            notes.append(
                (
                    "warning",
                    f"{stopped:,} of the runs were stopped, by you or the usd limit. {fix}",
                )
            )
        if lost := sum(row.state == "lost" for row in self.standings.rows):
            tasks = (task for record in self.trials for task in record.everyone)
            cause = shorten(next(task.error or "" for task in tasks if task.is_outage), 200)
            problem = f"{lost:,} of the runs were lost to an outage, and have no score. {cause}"
            notes.append(("warning", f"{problem} `.resume()` runs them again."))
        if (race := self.standings.race) and min(
            race.dropped_after.values(), default=race.count
        ) < race.count:
            notes.append(("log", "A branch that was dropped has a mean over fewer cases."))
        return notes

    def _errors(self) -> list[tuple[str, str]]:
        rows = self.standings.rows
        errors = Counter(
            f"{name} failed: {error}" for row in rows for name, error in row.errors.items()
        )
        consequence = ", and counts as the lowest score" if self.standings.scorers else ""
        # With one run to a branch, the runs themselves are shown, along with their errors.
        for record in self.trials if len(rows) > len(self.changes) else ():
            if record.status == "failed" and not record.top.is_outage:
                cause = (record.top.error or "").partition("\n")[0]
                errors[f"A run failed{consequence}: {shorten(cause, 200)}"] += 1
            elif not any(task.is_outage for task in record.everyone):
                causes = labels.task_errors(record)
                errors.update(f"A task failed in a run. {shorten(one, 200)}" for one in causes)
        shown = errors.most_common(MAX_ERRORS)
        notes = [("failed", f"{text} (×{times})" if times > 1 else text) for text, times in shown]
        if any(row.errors for row in rows):
            notes.append(("log", "To score these runs again at no cost, use `.rescore(score)`."))
        if more := labels.rest(errors, MAX_ERRORS, "to_pandas()"):
            notes.append(("log", more))
        return notes

    def _row(self, standing: Standing, has_leads: bool) -> list[Cell]:
        states = Counter(row.state for row in standing.rows)
        cut_short = sum(row.is_cut_short for row in standing.rows)
        problems = {
            "failed": states["failed"],
            "with a failed task": sum(row.has_failed_task for row in standing.rows),
            "stopped": states["unfinished"] - cut_short,
            "cut short": cut_short,
            "lost": states["lost"],
            "unscored": sum(bool(row.errors) for row in standing.rows),
        }
        remark = ", ".join(f"{count} {name}" for name, count in problems.items() if count)
        scores = [_cell(score, self._format_of(name)) for name, score in standing.scores.items()]
        lead = (
            [_cell(standing.lead, self._format_of(self.standings.scorers[0], "+"))]
            if has_leads
            else []
        )
        return [
            (standing.branch, self.changes[standing.branch]),
            (f"{states['answered']} of {len(standing.rows)}", remark),
            *scores[:1],
            *lead,
            *scores[1:],
            _cell(standing.seconds, labels.duration),
            _cell(standing.tokens, labels.size),
            _cell(standing.cost, labels.dollars),
        ]

    def _format_of(self, scorer: str, sign: str = "") -> Callable[[float], str]:
        """All figures of one scorer get the digits that it takes to tell its means apart."""
        estimates = (standing.scores[scorer] for standing in self.standings.branches)
        means = [estimate.mean for estimate in estimates if estimate]
        return lambda value: score_text(value, means, sign)


def _cell(estimate: Estimate | None, format_value: Callable[[float], str]) -> Cell:
    if estimate is None:
        return "–", ""
    mean, low, high = estimate
    if low is None or high is None or format_value(low) == format_value(high):
        return format_value(mean), ""
    return format_value(mean), f"{format_value(low)} to {format_value(high)}"
