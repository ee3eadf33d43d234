"""Scores trials as they end, on a thread of its own, so that a slow scorer holds up no agent."""

import asyncio
import contextvars
import inspect
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from agentbook.analysis.standings import Row, State
from agentbook.analysis.timing import unqueued_seconds
from agentbook.core.errors import UsageError, shorten
from agentbook.core.events import CUT_SHORT
from agentbook.core.limits import is_about_limit
from agentbook.engine.run_spec import Batch, RunSpec
from agentbook.engine.score_functions import Judge, Scorer, marks_in, shuffled
from agentbook.engine.sessions import Sessions
from agentbook.engine.state import RunState, SessionState


class TrialKey(NamedTuple):
    branch: str
    case: int
    """The index of the case."""
    repeat: int


@dataclass(eq=False)
class Trial:
    """One run of one branch on one case, with what has been measured of it."""

    key: TrialKey
    case: Any
    run: RunState
    scores: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """By score, why the trial has none."""

    @property
    def state(self) -> State:
        return self._measured.state if self.run.ended.is_set() else "pending"

    @property
    def row(self) -> Row:
        if not self.run.ended.is_set():
            return Row(*self.key, "pending")
        return replace(self._measured, scores=dict(self.scores), errors=dict(self.errors))

    def has_outcome(self, scorer: str) -> bool:
        """Whether its score is known, or known to be missing."""
        if self.state != "answered":
            return self.state != "pending"
        return scorer in self.scores or scorer in self.errors

    @cached_property
    def _measured(self) -> Row:
        record = self.run.record
        limits = (note.text for _, note in record.notes if note.kind == "limit")
        state: State = "answered"
        # An outage, an interrupt and the shared `usd` limit say nothing about a strategy.
        if record.status == "cancelled" or any(is_about_limit("usd", text) for text in limits):
            state = "unfinished"
        elif any(task.is_outage and not task.reused for task in record.everyone):
            state = "lost"
        elif record.status == "failed":
            state = "failed"
        statuses = (task.status for task in record.tasks)
        return Row(
            *self.key,
            state,
            unqueued_seconds(record.top),
            record.usage.total_tokens,
            record.cost,
            is_limited=state == "answered" and record.status == "limited",
            is_cut_short=record.top.error == CUT_SHORT,
            has_failed_task=state == "answered" and "failed" in statuses,
        )


Progress = Callable[[list[Trial], list[RunState]], None]
"""It is given the trials whose scores have just changed, and the judges' runs that have begun."""


class Scoring:
    def __init__(
        self,
        sessions: Sessions,
        batch: Batch,
        scorers: Mapping[str, Scorer],
        as_handle: Callable[[RunState], object],
        comparison_id: str | None = None,
    ) -> None:
        """`as_handle` gives the `Run` that a user's function takes."""
        self._owner = comparison_id
        self.judge_runs: list[RunState] = []
        self.ended = threading.Event()
        self.is_stopped = False
        self._sessions, self._batch = sessions, batch
        self._scorers, self._as_handle = scorers, as_handle
        self._queue: SimpleQueue[Callable[[], list[Trial]]] = SimpleQueue()
        self._expected = 0
        """How many pieces of work are in the queue or will come when a run ends."""
        self._groups: defaultdict[tuple[int, int], list[Trial]] = defaultdict(list)
        self._unscored: set[Trial] = set()

    def add(self, trials: Collection[Trial]) -> None:
        """Give these the scores that they lack. A judge needs all trials of a case added at once.

        Call this before `start`, or from its `on_progress`.
        """
        self._unscored.update(trials)
        for trial in trials:
            self._groups[trial.key.case, trial.key.repeat].append(trial)
            self._after(trial.run, partial(self._score, trial))
            if self.is_stopped:
                trial.run.stop()

    def start(
        self, on_progress: Progress = lambda *_: None, on_end: Callable[[], None] = lambda: None
    ) -> None:
        """Both functions are called on the scoring thread."""
        context = contextvars.copy_context()
        threading.Thread(
            target=context.run,
            args=[self._work, on_progress, on_end],
            name="agentbook scores",
            daemon=True,
        ).start()

    def stop(self) -> None:
        self.is_stopped = True
        for run in [*self.judge_runs, *(trial.run for trial in self._unscored.copy())]:
            run.stop()

    def _after(self, run: RunState, work: Callable[[], list[Trial]]) -> None:
        self._expected += 1
        run.when_ended(partial(self._queue.put, work))

    def _work(self, on_progress: Progress, on_end: Callable[[], None]) -> None:
        try:
            while self._expected:
                known = len(self.judge_runs)
                changed = self._queue.get()()
                on_progress(changed, self.judge_runs[known:])
                self._expected -= 1
            on_end()
        finally:
            self.ended.set()

    def _score(self, trial: Trial) -> list[Trial]:
        for name, scorer in self._scorers.items():
            if trial.state != "answered" or name in trial.scores or isinstance(scorer, Judge):
                continue
            try:
                trial.scores[name] = _as_number(scorer(self._as_handle(trial.run), trial.case))
                trial.errors.pop(name, None)
            except BaseException as error:
                trial.errors[name] = shorten(f"{type(error).__name__}: {error}", 300)
        self._unscored.remove(trial)
        self._judge(self._groups[trial.key.case, trial.key.repeat])
        return [trial]

    def _judge(self, trials: list[Trial]) -> None:
        if any(trial in self._unscored or trial.state == "unfinished" for trial in trials):
            return
        answered = [trial for trial in trials if trial.state == "answered"]
        for name, judge in self._scorers.items():
            lacks_score = any(name not in trial.scores for trial in answered)
            if isinstance(judge, Judge) and lacks_score and not self.is_stopped:
                self._start_judge(name, judge, answered)

    def _start_judge(self, name: str, judge: Judge, trials: list[Trial]) -> None:
        _, case, repeat = trials[0].key
        answers = [trial.run.record.top.text for trial in trials]
        order = shuffled(answers, (case, repeat))
        definition = judge.definition(len(trials))
        try:
            spec = RunSpec(
                definition.name,
                judge.prompt([answers[index] for index in order], trials[0].case),
                model=judge.model,
                trial=repeat,
                task_prefix=f"judge/{case}/",
                judge=definition,
            )
            session = SessionState("judge", definition.name, comparison_id=self._owner)
            (run,) = self._sessions.start([(session, spec)], self._batch)
        except UsageError as error:
            _note_error(trials, name, error)
            return
        self.judge_runs.append(run)
        self._after(run, partial(_take_marks, name, [trials[index] for index in order], run))
        if self.is_stopped:
            run.stop()


def _take_marks(name: str, trials: list[Trial], judge_run: RunState) -> list[Trial]:
    try:
        marks = marks_in(judge_run.record)
    except ValueError as error:
        _note_error(trials, name, error)
        return trials
    for trial, mark in zip(trials, marks, strict=True):
        trial.scores[name] = mark
        trial.errors.pop(name, None)
    return trials


def _note_error(trials: list[Trial], name: str, error: Exception) -> None:
    for trial in trials:
        trial.errors[name] = shorten(str(error), 300)


def _as_number(value: Any) -> float:
    value = asyncio.run(value) if inspect.iscoroutine(value) else value
    if isinstance(value, str) or not hasattr(value, "__float__") or not math.isfinite(value):
        raise TypeError(f"it gave {shorten(repr(value), 40)}, and no number or bool")
    return float(value)
