"""The state of a comparison or a map: it starts the trials, and stores them as they are scored."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Literal
from uuid import uuid4

from agentbook.analysis.early_stopping import Race
from agentbook.analysis.standings import Standings, scores_for_race
from agentbook.core.cache_entries import RequestDigests
from agentbook.core.comparison_rows import ComparisonRow, Role, TrialRow
from agentbook.core.errors import UsageError, shorten
from agentbook.core.messages import Json, digest
from agentbook.core.records import RunRecord
from agentbook.core.stored_names import TRIAL_OUTCOME, ComparisonSetup
from agentbook.engine import waiting
from agentbook.engine.batches import shared_batch
from agentbook.engine.cases import Case, as_dict, as_written, is_blank
from agentbook.engine.design import Design, TurnMaker
from agentbook.engine.run_spec import Batch, RunSpec
from agentbook.engine.score_functions import Judge, Scorer, stored_scorer
from agentbook.engine.scoring import Scoring, Trial, TrialKey
from agentbook.engine.sessions import MAX_LISTED_PROMPT, Sessions
from agentbook.engine.state import RunState, SessionState
from agentbook.store.encoding import stored_definition
from agentbook.store.writing import StoreWriter
from agentbook.views import bundles, labels
from agentbook.views.case_grid import CaseGrid, Place
from agentbook.views.output_view import OutputView, TrialGroup
from agentbook.views.run_view import RunView
from agentbook.views.scoreboard import Scoreboard

MAX_RUNS_SHOWN = 12
MAX_SAMPLES_AHEAD = 20
"""With early stopping, how many cases may run beyond those that are scored. They may be wasted."""
RUN_AGAIN = ("unfinished", "lost")


class ComparisonState:
    def __init__(
        self,
        sessions: Sessions,
        as_handle: Callable[[RunState], object],
        design: Design,
        scorers: Mapping[str, Scorer],
        name: str,
        version: int,
    ) -> None:
        self.id, self.name, self.version = uuid4().hex, name, version
        self.design, self.scorers = design, scorers
        self.trials: dict[TrialKey, Trial] = {}
        self.replaced_runs: list[RunState] = []
        """The runs that were stopped or lost, and run again. They still count towards the cost."""
        self.judge_runs: list[RunState] = []
        self.cluster: Any = None
        self.row: ComparisonRow | None = None
        """What the store has of it. None until it has started."""
        self.setup: Json = {}
        """Its design and its scorers, as they are stored."""
        self.is_deleted = False
        self.handle: object = None
        """The `Comparison` that users hold, once somebody has asked for it."""
        self.store = sessions.engine.store
        self._sessions, self._as_handle = sessions, as_handle
        self._scoring: Scoring | None = None

    @property
    def all_runs(self) -> list[RunState]:
        return [trial.run for trial in self.trials.values()]

    @property
    def ordered_trials(self) -> list[Trial]:
        """They are in the design's order, whatever order they were started or loaded in."""
        trials = self.trials
        return [trials[key] for key in self.design.trial_keys() if key in trials]

    @property
    def parts(self) -> list[waiting.Cancellable]:
        return [*filter(None, [self._scoring]), *self.all_runs]

    @property
    def has_ended(self) -> bool:
        return self._scoring is None or self._scoring.ended.is_set()

    @property
    def lacks_marks(self) -> bool:
        """Whether a judge was stopped or failed, so that asking it again could help."""
        judges = [name for name, scorer in self.scorers.items() if isinstance(scorer, Judge)]
        answered = (trial for trial in self.trials.values() if trial.state == "answered")
        return any(name not in trial.scores for trial in answered for name in judges)

    def start(self, *, scores_only: bool = False) -> None:
        """Run the trials that have no answer yet, and score those that have no score.

        If a trial is refused, none starts. Call this only when it has ended.
        """
        design, engine = self.design, self._sessions.engine
        has_reruns = any(branch.task is not None for branch in design.branches.values())
        if self.cluster is not None and has_reruns:
            raise UsageError("A cluster cannot rerun a task. Leave out the cluster or the task.")
        maker = TurnMaker(self._sessions, design)
        keys = [] if scores_only else [key for key in design.trial_keys() if self._needs_run(key)]
        turns = {key: maker.turn_for(key) for key in keys}
        batch = shared_batch(engine, len(turns), self.cluster, design.kind)
        schedule = _Schedule(
            design, turns, next(iter(self.scorers), ""), engine.options.limits.concurrency
        )
        scoring = Scoring(self._sessions, batch, self.scorers, self._as_handle, self.id)

        def begin() -> None:
            self._scoring = scoring
            self._save_row("running")
            if design.start and design.start.head:
                self._save_runs("base", [design.start.head])
            scoring.add([trial for trial in self.trials.values() if trial.key not in turns])

        def go_on(trials: list[Trial], judge_runs: list[RunState]) -> None:
            self.judge_runs += judge_runs
            self._save_runs("judge", judge_runs)
            self._save_trials(trials)
            schedule.is_out_of_money |= any(
                trial.state == "unfinished" and trial.key in schedule.started for trial in trials
            )
            if not scoring.is_stopped and (due := schedule.take_due(self.trials)):
                # If an agent has been removed meanwhile, the rest is left for `resume` to refuse.
                with suppress(UsageError):
                    self._launch(due, batch, scoring, lambda: None)

        try:
            self._launch(schedule.take_due(self.trials), batch, scoring, begin)
        finally:
            if self._scoring is scoring:
                scoring.start(go_on, self._finish)

    def copy_with(self, scorers: Mapping[str, Scorer], version: int) -> "ComparisonState":
        """The same runs, with no scores yet."""
        copy = ComparisonState(
            self._sessions, self._as_handle, self.design, scorers, self.name, version
        )
        copy.trials = {key: Trial(key, one.case, one.run) for key, one in self.trials.items()}
        copy.replaced_runs, copy.cluster = self.replaced_runs[:], self.cluster
        return copy

    def trial_rows(self) -> list[TrialRow]:
        return list(map(self._trial_row, self.trials.values()))

    def standings(self) -> Standings:
        design = self.design
        rows = [trial.row for trial in self.ordered_trials]
        order = design.samples if design.stops_early else None
        planned = len(design.items) * design.repeats * len(design.branches)
        return Standings(rows, list(self.scorers), order, planned)

    def scoreboard(self) -> Scoreboard:
        # This is read first, so that a board that has ended is never made from older standings.
        has_ended, start = self.has_ended, self.design.start
        return Scoreboard(
            self.standings(),
            has_ended,
            changes=self.design.differences(),
            trials=_ended_records(self.all_runs),
            replaced=_ended_records(self.replaced_runs),
            base=_ended_records(start.turns if start else []),
            judged=_ended_records(self.judge_runs),
        )

    def output_view(self) -> OutputView:
        """The board, the grid of cases, and some of the runs.

        These are the runs of a case that is still going, or at the end those of the cases with
        most disagreement.
        """
        design, board = self.design, self.scoreboard()
        grid, trials = self._grid(board.standings), self.trials
        if board.has_ended:
            started = {(key.case, key.repeat) for key in trials}
            ranked = (at for row in grid.scores[0].by_disagreement for at in grid.rows[row].places)
            most = max(MAX_RUNS_SHOWN // len(design.branches), 1)
            places = list(islice((place for place in ranked if place in started), most))
        else:
            going = (key for key, trial in trials.items() if trial.state == "pending")
            shown = next(going, None) or next(reversed(trials), None)
            places = [(shown.case, shown.repeat)] if shown else []
        origin = design.start.origin if design.start else None
        version = f", version {self.version}" if self.version > 1 else ""
        source = f"From {bundles.origin_of(origin)}" if origin else "From a blank start"
        caption = f"{source}. Stored as {self.name}{version}" if self.store.is_on else source
        return replace(
            self._view_of_groups(places),
            caption=caption,
            board=board,
            grid=grid if len(design.items) * design.repeats > 1 else None,
            group_at=self.group_view,
        )

    def group_view(self, case: int, repeat: int) -> OutputView:
        """The runs of all branches on one case, in one repeat."""
        return self._view_of_groups([(case, repeat)])

    def give_new_warnings(self) -> None:
        for fault in self.store.new_faults():
            self._sessions.engine.host.warn(fault)
        self._sessions.engine.warn_of_windows()

    def _needs_run(self, key: TrialKey) -> bool:
        return key not in self.trials or self.trials[key].state in RUN_AGAIN

    def _launch(
        self,
        turns: Mapping[TrialKey, tuple[SessionState, RunSpec]],
        batch: Batch,
        scoring: Scoring,
        when_accepted: Callable[[], None],
    ) -> None:
        new: list[Trial] = []

        def accept(runs: list[RunState]) -> None:
            # The rows go to the store before the runs start, so that a crash orphans no run.
            new.extend(
                Trial(key, self.design.items[key.case], run)
                for key, run in zip(turns, runs, strict=True)
            )
            for trial in new:
                if (context := trial.run.context) and context.guards.questions_at is not None:
                    context.title = self._title_in_questions(trial)
            replaced = [self.trials[key].run for key in turns if key in self.trials]
            self.replaced_runs += replaced
            # The dict is replaced and not changed, since a live view may be reading it.
            self.trials = self.trials | {trial.key: trial for trial in new}
            when_accepted()
            self._save_runs("replaced", self.replaced_runs if replaced or not turns else [])
            self._save_trials(new if turns else self.trials.values())

        for session, _ in turns.values():
            session.comparison_id = self.id
        try:
            is_map = self.design.kind == "map"
            self._sessions.start(list(turns.values()), batch, lists=is_map, when_accepted=accept)
        finally:
            # An interrupt may have come between two starts.
            if unstarted := {trial.key for trial in new if not trial.run.has_started}:
                self.trials = {key: one for key, one in self.trials.items() if key not in unstarted}
            scoring.add([trial for trial in new if trial.run.has_started])
        self._show_as_forks(new)

    def _show_as_forks(self, trials: list[Trial]) -> None:
        """Hang each branch's first run below the base, unless the user has a fork so named."""
        start = self.design.start
        if base := start and self._sessions.by_id.get(start.parent_id or ""):
            for trial in trials:
                known = base.forks.get(trial.key.branch)
                is_free = known is None or known.comparison_id is not None
                if trial.run.session and trial.key.case == trial.key.repeat == 0 and is_free:
                    base.forks[trial.key.branch] = trial.run.session

    def _finish(self) -> None:
        standings = self.standings()
        is_done = not any(row.state in RUN_AGAIN for row in standings.rows) and (
            len(standings.rows) == standings.planned or standings.has_stopped_early
        )
        self._save_row("done" if is_done else "stopped", standings)
        self.store.flushed().result()

    def _save_row(
        self, status: Literal["running", "stopped", "done"], standings: Standings | None = None
    ) -> None:
        winner, verdict = standings.verdict if standings else (None, "")
        if self.design.kind == "map":
            (prompts,) = self.design.prompts.values()
            verdict = shorten(prompts[0], MAX_LISTED_PROMPT) if prompts else ""
        self.setup = self.setup or self._stored_setup()
        self.row = ComparisonRow(
            id=self.id,
            name=self.name,
            version=self.version,
            kind=self.design.kind,
            updated=time.time(),
            status=status,
            runs=len(self.trials),
            verdict=verdict,
            winner=winner,
            writer=self.store.id,
        )
        self._write(partial(StoreWriter.write_comparison, row=self.row, setup=self.setup))

    def _stored_setup(self) -> Json:
        firsts = {key.branch: trial.run for key, trial in reversed(self.trials.items())}
        base = self.design.start.head if self.design.start else None
        setup = ComparisonSetup(
            design=self.design.stored(),
            scorers=[stored_scorer(name, scorer) for name, scorer in self.scorers.items()],
            model=self._sessions.engine.options.models.default(),
            base=RequestDigests().of_history(base.checkpoint.state.history) if base else None,
            agents={
                label: {agent.name: digest(stored_definition(agent)) for agent, _ in run.log.agents}
                for label, run in firsts.items()
            },
        )
        return dict(setup)

    def _trial_row(self, trial: Trial) -> TrialRow:
        run, row = trial.run, trial.row
        outcome = None if row.state == "pending" else TRIAL_OUTCOME.dump(row)
        return TrialRow(self.id, run.log.id, "trial", run.log.session, *trial.key, outcome)

    def _save_trials(self, trials: Iterable[Trial]) -> None:
        self._save_rows(list(map(self._trial_row, trials)))

    def _save_runs(self, role: Role, runs: list[RunState]) -> None:
        self._save_rows([TrialRow(self.id, run.log.id, role, run.log.session) for run in runs])

    def _save_rows(self, rows: list[TrialRow]) -> None:
        if rows:
            self._write(partial(StoreWriter.write_trials, rows=rows))

    def _write(self, write: Callable[[StoreWriter], None]) -> None:
        if not self.is_deleted:
            self.store.queue(write)

    def _view_of_groups(self, places: list[Place]) -> OutputView:
        views: list[RunView] = []
        groups, trials = [], self.trials
        for place in places:
            keys = (TrialKey(label, *place) for label in self.design.branches)
            group = [_view_of(trials[key]) for key in keys if key in trials]
            indexes = list(range(len(views), len(views) + len(group)))
            groups.append(TrialGroup(self.title_of(*place), indexes, place))
            views += group
        return OutputView("comparison", views, trial_groups=groups)

    def _grid(self, standings: Standings) -> CaseGrid:
        design = self.design
        return CaseGrid(
            self.id,
            f"book.open_comparison({labels.literal(self.name)}, version={self.version})",
            standings,
            list(design.branches),
            len(design.items),
            design.repeats,
            describe=lambda case: (self._label(case), _case_text(design.items[case])),
            record_of=lambda row: (
                self.trials[TrialKey(row.branch, row.case, row.repeat)].run.record
            ),
        )

    def _label(self, case: int) -> str:
        label = self.design.cases.label(case) if self.design.cases else case
        # A row of a MultiIndex has a tuple for its label.
        parts = label if isinstance(label, tuple) else [label]
        return ", ".join(map(_value_text, parts))

    def title_of(self, case: int, repeat: int) -> str:
        """What tells these runs from a branch's others. It is empty if a branch has only one."""
        parts = [f"case {shorten(self._label(case), 100)}"] if len(self.design.items) > 1 else []
        if self.design.repeats > 1:
            parts.append(f"repeat {repeat}")
        return ", ".join(parts)

    def _title_in_questions(self, trial: Trial) -> str:
        design, (branch, case, repeat) = self.design, trial.key
        parts = [f"branch {branch}"] if design.kind == "comparison" else []
        if design.cases:
            label, text = shorten(self._label(case), 40), shorten(_case_text(trial.case), 60)
            parts.append(f"case {label} ({text})")
        if design.repeats > 1:
            parts.append(f"repeat {repeat}")
        return " · ".join(parts)


class _Schedule:
    """Says which trials may start: all at once or, with early stopping, a few cases at a time."""

    def __init__(
        self,
        design: Design,
        turns: Mapping[TrialKey, tuple[SessionState, RunSpec]],
        score: str,
        concurrency: int,
    ) -> None:
        self.started: set[TrialKey] = set()
        self.is_out_of_money = False
        self._design, self._waiting, self._score = design, dict(turns), score
        self._race = Race(list(design.branches))
        self._concurrency = concurrency

    def take_due(
        self, trials: Mapping[TrialKey, Trial]
    ) -> dict[TrialKey, tuple[SessionState, RunSpec]]:
        keys = self._next_keys(trials) if self._design.stops_early else list(self._waiting)
        self.started.update(keys)
        return {key: self._waiting.pop(key) for key in keys}

    def _next_keys(self, trials: Mapping[TrialKey, Trial]) -> list[TrialKey]:
        race, samples = self._race, self._design.samples
        while not race.winner and race.count < len(samples):
            keys = self._keys_of(samples[race.count])
            if any(key in self._waiting or key not in trials for key in keys):
                break
            if not all(trials[key].has_outcome(self._score) for key in keys):
                break
            race.add(scores_for_race([trials[key].row for key in keys], self._score))
        if race.winner or self.is_out_of_money:
            return []
        runs_per_sample = len(race.active) * len(samples[0])
        ahead = min(max(math.ceil(self._concurrency / runs_per_sample), 2), MAX_SAMPLES_AHEAD)
        keys = [
            key for one in samples[race.count : race.count + ahead] for key in self._keys_of(one)
        ]
        return [key for key in keys if key in self._waiting]

    def _keys_of(self, sample: list[tuple[int, int]]) -> list[TrialKey]:
        return [TrialKey(label, *place) for place in sample for label in self._race.active]


def _ended_records(runs: list[RunState]) -> list[RunRecord]:
    return [run.record for run in runs if run.ended.is_set()]


def _case_text(case: Any) -> str:
    if isinstance(case, Case):
        return "\n".join(f"{name}: {_value_text(value)}" for name, value in as_dict(case).items())
    return "" if case is None else _value_text(case)


def _value_text(value: Any) -> str:
    return str(value if is_blank(value) else as_written(value))


def _view_of(trial: Trial) -> RunView:
    # Adding 0.0 turns a negative zero into a plain one.
    scores = [f"{name} {score + 0.0:.3g}" for name, score in dict(trial.scores).items()]
    errors = [f"{name} failed: {error}" for name, error in dict(trial.errors).items()]
    return replace(trial.run.view(trial.key.branch), detail=", ".join([*scores, *errors]))
