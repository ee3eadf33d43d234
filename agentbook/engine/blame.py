"""Makes and scores the reruns that a search for the task to blame asks for."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from agentbook.analysis.blame import FAILED, BlameSearch, StoppedError, mean_score
from agentbook.core.errors import UsageError
from agentbook.core.records import TaskRecord
from agentbook.engine import reruns, waiting
from agentbook.engine.batches import shared_batch
from agentbook.engine.run_spec import RunSpec
from agentbook.engine.score_functions import check_scorers, scorers_by_name
from agentbook.engine.scoring import Scoring, Trial, TrialKey
from agentbook.engine.sessions import Sessions
from agentbook.engine.state import RunState
from agentbook.views.blame import BlameView

BASELINE_SCORINGS = 3
"""The original is scored more than once, in case the score is noisy."""


class BlameExperiment:
    def __init__(
        self,
        sessions: Sessions,
        run: RunState,
        score: Any,
        repeats: int,
        model: str | None,
        as_handle: Callable[[RunState], object],
    ) -> None:
        """Check everything, and score the original. No task is rerun yet."""
        engine = sessions.engine
        self._sessions, self.run, self._as_handle = sessions, run, as_handle
        self._scorers = scorers_by_name(score)
        if len(self._scorers) != 1:
            raise UsageError("blame takes one score, such as `lambda run: '12' in run.text`.")
        if not isinstance(repeats, int) or repeats < 1:
            raise UsageError(f"repeats={repeats!r} is not a number of runs. Use 1 or more.")
        check_scorers(engine, self._scorers, None)
        self._edit = reruns.new_edit(None, model, None, None)
        if model:
            engine.options.models.full_name(model)
        engine.registry.refresh()
        reruns.check_can_rerun(engine, run)
        self.skipped: dict[TaskRecord, str] = {}
        """The tasks that are not tried, each with the reason."""
        candidates = [task for task in run.record.tasks if self._is_candidate(task)]
        if not run.record.tasks:
            raise UsageError("This run has no subagent, so there is no task to blame.")
        self._batch = shared_batch(engine, 0, None, "search")
        self._specs: dict[tuple[TaskRecord, bool], RunSpec] = {}
        self._trial_count = 0
        self.reruns: list[tuple[TaskRecord, bool, Trial]] = []
        """Each with the task that it tries, and whether it is a control."""
        self.judge_runs: list[RunState] = []
        width = engine.options.limits.concurrency
        self.search = BlameSearch(candidates, self._baseline(), repeats, width)

    @property
    def score_name(self) -> str:
        return next(iter(self._scorers))

    def find_culprit(self) -> BlameView:
        self.search.run(self._measure)
        reruns_of = defaultdict(list)
        for task, _, trial in self.reruns:
            reruns_of[task].append(trial.run.record)
        paid_for = [*chain(*reruns_of.values()), *(run.record for run in self.judge_runs)]
        return BlameView(
            self.run.record,
            self.search,
            self.score_name,
            self.skipped,
            reruns_of,
            paid_for,
            had_outage=any(trial.state == "lost" for *_, trial in self.reruns),
        )

    def best_rerun(self) -> RunState | None:
        """The culprit's rerun with the highest score."""
        culprit = self.search.culprit
        trials = [
            one for task, is_control, one in self.reruns if task is culprit and not is_control
        ]
        return max(trials, key=self._score_of).run if trials else None

    def _is_candidate(self, task: TaskRecord) -> bool:
        is_planned = self.run.record.is_plan and task.parent is self.run.record.top
        if task.parent in self.skipped or (task.collected_in is None and not is_planned):
            self.skipped[task] = "its result never reached the answer"
        elif problem := reruns.why_not_rerun(self._sessions.engine, task):
            self.skipped[task] = problem
        return task not in self.skipped

    def _baseline(self) -> float:
        trials = self._scored([self.run] * BASELINE_SCORINGS)
        if trials[0].state == "unfinished":
            raise UsageError(
                "This run was stopped before its end, so no task is to blame. Complete it first."
            )
        if trials[0].state == "lost":
            lost = [n for n, task in enumerate(self.run.record.everyone) if task.is_outage]
            fix = f"Use `run.rerun({lost[-1]})`." if lost[-1] else "Use `session.recover()`."
            raise UsageError(f"The model's service failed in this run, and no task. {fix}")
        if errors := [error for trial in trials for error in trial.errors.values()]:
            raise UsageError(f"The score {self.score_name} fails on this run: {errors[0]}")
        mean = mean_score([*map(self._score_of, trials)])
        return FAILED if mean is None else mean

    def _measure(self, tasks: Sequence[TaskRecord], is_control: bool) -> list[float]:
        if not tasks:
            return []
        due = []
        for number, task in enumerate(tasks, len(self.reruns)):
            spec = self._spec(task, is_control)
            fork = reruns.fork_for_rerun(self.run, "blame")
            due.append((fork, replace(spec, trial=spec.trial + number)))

        def name_runs(runs: list[RunState]) -> None:
            kind, everyone = "control" if is_control else "rerun", self.run.record.everyone
            for task, run in zip(tasks, runs, strict=True):
                assert run.context
                run.context.title = f"blame · {kind} of {task.agent} #{everyone.index(task)}"

        trials = self._scored(self._sessions.start(due, self._batch, when_accepted=name_runs))
        self.reruns += [(task, is_control, one) for task, one in zip(tasks, trials, strict=True)]
        if (
            any(trial.state in ("unfinished", "lost") for trial in trials)
            or self._is_judge_stopped()
        ):
            raise StoppedError
        return [*map(self._score_of, trials)]

    def _spec(self, task: TaskRecord, is_control: bool) -> RunSpec:
        if (task, is_control) not in self._specs:
            edits, control = ({}, task) if is_control else ({task: self._edit}, None)
            spec = reruns.rerun_spec(self._sessions.engine, self.run, edits, control=control)
            self._specs[task, is_control] = spec
        return self._specs[task, is_control]

    def _scored(self, runs: list[RunState]) -> list[Trial]:
        """Wait for the runs and their scores. Each is a repeat of its own, so a judge sees one."""
        first, self._trial_count = self._trial_count, self._trial_count + len(runs)
        trials = [Trial(TrialKey("", 0, n), None, run) for n, run in enumerate(runs, first)]
        scoring = Scoring(self._sessions, self._batch, self._scorers, self._as_handle)
        scoring.add(trials)
        scoring.start()
        waiting.block([scoring, *runs])
        self.judge_runs += scoring.judge_runs
        return trials

    def _is_judge_stopped(self) -> bool:
        return any(run.record.status == "limited" for run in self.judge_runs)

    def _score_of(self, trial: Trial) -> float:
        return trial.scores.get(self.score_name, FAILED)
