"""Scoring trials as they end, on a thread of its own, so that a slow scorer holds up no agent."""

import asyncio
import contextvars
import inspect
import math
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any

from agentbook.core.errors import UsageError, shorten
from agentbook.engine import Ask
from agentbook.run import Run
from agentbook.runtime.tree import Batch
from agentbook.session import Session
from agentbook.sessions import Sessions
from agentbook.trials.cases import filled_for_score
from agentbook.trials.judging import Judge, marks_in, shuffled
from agentbook.trials.trial import Trial

Scorer = Callable[[Run, Any], Any] | Judge
TAKEN_NAMES = "branch case repeat status seconds tokens cost text error".split()


class Contains:
    """It keeps its text, which a comparison checks against every case before anything is spent."""

    def __init__(self, template: str) -> None:
        self.template, self.__name__ = template, f"contains {shorten(template, 30)}"

    def __call__(self, run: Run, case: Any) -> float:
        return _plain(filled_for_score(self.template, case)) in _plain(run.text)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def named(given: Any) -> dict[str, Scorer]:
    """Each scorer by its name, and each function as one of the run and the case."""
    many = [] if given is None else given if isinstance(given, list | tuple) else [given]
    scorers: dict[str, Scorer] = {}
    for scorer in many:
        is_judge = isinstance(scorer, Judge)
        name = "judge (model-labelled)" if is_judge else getattr(scorer, "__name__", "<lambda>")
        name = base = "score" if name == "<lambda>" else name
        for number in range(2, len(many) + 2):
            name = f"{base} {number}" if name in scorers or name in TAKEN_NAMES else name
        scorers[name] = scorer if is_judge else _of_run_and_case(scorer, name)
    return scorers


def _of_run_and_case(function: Any, name: str) -> Callable[[Run, Any], Any]:
    if not callable(function):
        raise UsageError(
            f"The score {shorten(repr(function), 40)} is no function. Pass one of the run."
        )
    if getattr(function, "__module__", "") == "agentbook.scorers" and name in (
        "contains",
        "matches",
        "judge",
    ):
        raise UsageError(f'The score {name} needs its text: {name}("…").')
    parameters = inspect.signature(function).parameters.values()
    plain = [one for one in parameters if one.kind < one.VAR_POSITIONAL]
    needed = [
        one for one in parameters if one.default is one.empty and one.kind < one.VAR_POSITIONAL
    ]
    if len(needed) > 2 or not parameters:
        raise UsageError(f"The score {name} must take (run) or (run, case).")
    takes_case = len(needed) == 2 or [one.name for one in plain[1:2]] == ["case"]
    return function if takes_case else lambda run, _: function(run)


class Scoring:
    def __init__(
        self,
        sessions: Sessions,
        scorers: Mapping[str, Scorer],
        batch: Batch,
        trials: Sequence[Trial],
    ) -> None:
        """Call it before those of the trials that have not ended are started."""
        self.judged: list[Run] = []
        self._sessions, self._scorers, self._batch = sessions, scorers, batch
        self._ended = threading.Event()
        self._is_stopped = False
        self._due: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._open = 0
        self._rounds: defaultdict[tuple[int, int], list[Trial]] = defaultdict(list)
        self._unscored = {trial for trial in trials if trial.state == "pending"}
        for trial in trials:
            self._rounds[trial.number, trial.repeat].append(trial)
            if trial in self._unscored:
                self._after(trial.run, partial(self._score, trial))
        self._open += 1
        self._due.put(self._judge_what_was_left)
        context = contextvars.copy_context()
        threading.Thread(
            target=context.run, args=[self._work], name="agentbook scores", daemon=True
        ).start()

    def _stop(self) -> None:
        self._is_stopped = True
        for run in self.judged[:]:
            run._stop()

    def _after(self, run: Run, work: Callable[[], None]) -> None:
        self._open += 1
        run._then = lambda _: self._due.put(work)

    def _work(self) -> None:
        try:
            while self._open:
                self._due.get()()
                self._open -= 1
        finally:
            self._ended.set()

    def _score(self, trial: Trial) -> None:
        for name, scorer in self._scorers.items():
            if trial.state == "answered" and not isinstance(scorer, Judge):
                try:
                    trial.scores[name] = _number(scorer(trial.run, trial.case))
                except BaseException as error:
                    trial.errors[name] = shorten(f"{type(error).__name__}: {error}", 300)
        self._unscored.remove(trial)
        self._judge(self._rounds[trial.number, trial.repeat])

    def _judge_what_was_left(self) -> None:
        for trials in self._rounds.values():
            self._judge(trials)

    def _judge(self, trials: list[Trial]) -> None:
        if any(trial in self._unscored or trial.state == "unfinished" for trial in trials):
            return
        answered = [trial for trial in trials if trial.state == "answered"]
        for name, judge in self._scorers.items():
            if (
                isinstance(judge, Judge)
                and any(name not in one.scores for one in answered)
                and not self._is_stopped
            ):
                self._ask(name, judge, answered)

    def _ask(self, name: str, judge: Judge, trials: list[Trial]) -> None:
        first = trials[0]
        order = shuffled([trial.run.text for trial in trials], (first.number, first.repeat))
        trials = [trials[index] for index in order]
        definition = judge.definition(len(trials))
        try:
            prompt = judge.prompt([trial.run.text for trial in trials], first.case)
            ask = Ask(
                definition.name,
                prompt,
                model=judge.model,
                guest=definition,
                batch=self._batch,
                trial=first.repeat,
                lane=f"judge/{first.number}/",
            )
            run = Session(self._sessions, "judge", definition.name)._prepare(ask)
        except UsageError as error:
            _give(trials, name, error)
            return
        self._after(run, partial(self._take_marks, name, trials, run))
        self.judged.append(self._sessions.start(run, background=False))
        if self._is_stopped:
            run._stop()

    def _take_marks(self, name: str, trials: list[Trial], run: Run) -> None:
        try:
            marks = marks_in(run._record)
        except ValueError as error:
            _give(trials, name, error)
            return
        for trial, mark in zip(trials, marks, strict=True):
            trial.scores[name] = mark
            trial.errors.pop(name, None)


def _give(trials: list[Trial], name: str, error: Exception) -> None:
    for trial in trials:
        trial.errors[name] = shorten(str(error), 300)


def _number(value: Any) -> float:
    value = asyncio.run(value) if inspect.iscoroutine(value) else value
    if isinstance(value, str) or not hasattr(value, "__float__") or not math.isfinite(value):
        raise TypeError(f"it gave {shorten(repr(value), 40)}, and no number or bool")
    return float(value)
