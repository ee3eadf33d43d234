"""The grid of a comparison's cases, as the JSON that grid.js draws."""

from collections import Counter

from agentbook.analysis.standings import Row
from agentbook.core.history import fair_length
from agentbook.core.messages import Json
from agentbook.views import labels
from agentbook.views.case_grid import CaseGrid, ScoreGrid, status_of

MIN_CASE_CHARS = 60
"""Cases are cut no shorter than this while there is room, since they name the rows."""


def grid_entry(grid: CaseGrid, max_chars: int) -> Json:
    """The grid has every case and score. Its cases, answers and errors share `max_chars`."""
    texts = {id(trial): _texts_of(grid, trial) for trial in grid.standings.rows}
    # With one case every row has the same text, which is then sent once.
    cases = [row.text for row in grid.rows[: grid.cases]]
    lengths = [len(text) for one in texts.values() for text in one.values()]
    case_chars = max(
        fair_length([*lengths, *map(len, cases)], max_chars),
        min(MIN_CASE_CHARS, max_chars // len(cases)),
    )
    rest = max_chars - sum(min(len(text), case_chars) for text in cases)
    run_chars = fair_length(lengths, max(rest, 0))
    positions = Counter[str]()

    def run_entry(trial: Row | None) -> Json | None:
        if trial is None:
            return None
        positions[trial.branch] += 1
        scores = [(one, grid.score_of(trial, one.scorer)) for one in grid.scores]
        return {
            "position": positions[trial.branch] - 1,
            "statuses": [status_of(trial, one.scorer) for one, _ in scores],
            "scores": [None if score is None else one.format(score) for one, score in scores],
            **{name: _cut(text, run_chars) for name, text in texts[id(trial)].items()},
        }

    return {
        "id": grid.id,
        "expression": grid.expression,
        "unit": grid.unit,
        "branches": list(grid.branches),
        "literals": list(map(labels.literal, grid.branches)),
        "labels": [row.label for row in grid.rows],
        "cases": [_cut(text, case_chars) for text in cases],
        "runs": [
            [list(map(run_entry, grid.trials_at(place))) for place in row.places]
            for row in grid.rows
        ],
        "scorers": [_scorer_entry(grid, one) for one in grid.scores],
    }


def _texts_of(grid: CaseGrid, trial: Row) -> dict[str, str]:
    if trial.state == "pending":
        return {}
    record = grid.record_of(trial)
    outages = (task.error for task in record.everyone if task.is_outage)
    errors = [
        record.top.error or next(outages, None),
        *(labels.task_errors(record) if trial.has_failed_task else ()),
        *(note.text for _, note in record.notes if note.kind == "limit"),
        *(f"{name} failed: {error}" for name, error in trial.errors.items()),
    ]
    texts = {"answer": record.top.text, "error": "\n".join(dict.fromkeys(filter(None, errors)))}
    return {name: text for name, text in texts.items() if text}


def _scorer_entry(grid: CaseGrid, scores: ScoreGrid) -> Json:
    is_share = (scores.low, scores.high) == (0, 1)

    def is_failure(trial: Row) -> bool:
        has_failed = trial.state == "failed" or trial.has_failed_task
        return has_failed or (is_share and grid.score_of(trial, scores.scorer) == 0)

    def has_no_score(trial: Row) -> bool:
        return trial.state != "pending" and grid.score_of(trial, scores.scorer) is None

    trials = [
        [trial for place in row.places for trial in grid.trials_at(place) if trial]
        for row in grid.rows
    ]
    return {
        "name": scores.scorer,
        "ends": [scores.format(scores.low), scores.format(scores.high)],
        "isShare": is_share,
        "cells": [
            [[cell.text, cell.remark, cell.status, _rounded(scores.shade(cell))] for cell in row]
            for row in scores.cells
        ],
        "disagreement": scores.by_disagreement,
        "worst": scores.by_worst_score,
        "failures": [index for index, row in enumerate(trials) if any(map(is_failure, row))],
        "missing": [index for index, row in enumerate(trials) if any(map(has_no_score, row))],
    }


def _rounded(shade: float | None) -> float | None:
    return shade and round(shade, 2)


def _cut(text: str, max_chars: int) -> tuple[str, int]:
    """The start of the text, and the number of characters that are left out."""
    return text[:max_chars], max(len(text) - max_chars, 0)
