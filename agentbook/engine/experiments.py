"""A book's comparisons and maps: starting one, and finding, opening and deleting stored ones."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from agentbook.analysis.versions import Version
from agentbook.core.comparison_rows import ComparisonRow, TrialRow
from agentbook.core.errors import UsageError, shorten, unknown
from agentbook.core.events import cache_entries_in
from agentbook.core.stored_names import TRIAL_OUTCOME
from agentbook.engine import archive, reruns, waiting
from agentbook.engine.comparisons import ComparisonState
from agentbook.engine.design import Design
from agentbook.engine.score_functions import (
    NamedFunction,
    check_scorers,
    scorer_from,
    scorers_by_name,
)
from agentbook.engine.scoring import Trial, TrialKey
from agentbook.engine.sessions import Sessions
from agentbook.engine.state import RunState, SessionState
from agentbook.store import writing
from agentbook.store.reading import StoreReader

MAX_DEFAULT_NAME = 40


class Experiments:
    def __init__(self, sessions: Sessions, as_handle: Callable[[RunState], object]) -> None:
        self.sessions = sessions
        self.by_id: dict[str, ComparisonState] = {}
        """Those that this book has started or opened, oldest first."""
        self._engine, self._as_handle = sessions.engine, as_handle

    def start(self, design: Design, score: Any, name: str | None, cluster: Any) -> ComparisonState:
        scorers = scorers_by_name(score)
        check_scorers(self._engine, scorers, design.cases)
        if design.stops_early and not (scorers and len(design.branches) > 1):
            raise UsageError(
                "stop_early needs a score and two branches or more. Add what it lacks."
            )
        name = _default_name(design) if name is None else _checked_name(name)
        state = ComparisonState(
            self.sessions, self._as_handle, design, scorers, name, self._next_version(name)
        )
        state.cluster = cluster
        return self._started(state, scores_only=False)

    def rescore(self, old: ComparisonState, score: Any) -> ComparisonState:
        self._check_usable(old)
        if not (scorers := scorers_by_name(score)):
            raise UsageError("rescore needs a score, such as `scorers.contains('…')`.")
        check_scorers(self._engine, scorers, old.design.cases)
        return self._started(old.copy_with(scorers, self._next_version(old.name)), scores_only=True)

    def resume(self, state: ComparisonState) -> None:
        self._check_usable(state)
        if state.row and state.row.status == "done" and not state.lacks_marks:
            return
        if state.all_runs and (mismatches := self._engine.mismatches(state.all_runs[0].log)):
            raise UsageError(f"{state.name!r} cannot be resumed yet. {' '.join(mismatches)}")
        for run in state.all_runs[:1]:
            reruns.check_has_policy(self._engine, run)
        for name, scorer in state.scorers.items():
            if isinstance(scorer, NamedFunction) and not scorer.is_defined:
                if state.design.stops_early and name == next(iter(state.scorers)):
                    raise UsageError(
                        f"{state.name!r} stops early by {name}, whose code is not stored. Give the "
                        "function again: `rescore(function).resume()`."
                    )
                self._engine.host.warn(
                    f"Code is not stored, so new runs get no {name}. When they have ended, give "
                    "the function again: `rescore(function)`."
                )
        state.start()

    def pick(self, state: ComparisonState, session: SessionState) -> None:
        """List a trial's session under its label, or under a longer name if the label is taken."""
        if session.comparison_id is not None and self._is_users_session(session.name):
            base, number = f"{state.name}-{session.name}", 1
            while self._is_users_session(name := base if number == 1 else f"{base}-{number}"):
                number += 1
            self._engine.host.warn(
                f"You have a session {session.name!r} already, so this one is named {name!r}."
            )
            session.name = name
        session.comparison_id = None
        self.sessions.add(session)
        self.sessions.save(session, session.head)

    def rows(self) -> list[ComparisonRow]:
        """Every stored comparison and map, oldest first. With no store, the book's own."""
        store = self._engine.store
        store.catch_up()
        with store.reading() as reader:
            rows = {row.id: row for row in reader.comparisons()}
        if not store.is_on:
            rows |= {id: state.row for id, state in self.by_id.items() if state.row}
        return sorted(rows.values(), key=lambda row: (row.version, row.updated))

    def status_of(self, row: ComparisonRow) -> str:
        is_own = row.id in self.by_id and not self.by_id[row.id].has_ended
        if row.status == "running" and not (is_own or self._engine.store.is_writing(row.writer)):
            return "cut short"
        return row.status

    def find(self, name: str, version: int | None = None) -> ComparisonRow:
        """The newest of that name, or that version of it, or the one whose id starts so."""
        rows = self.rows()
        may_be_id = isinstance(name, str) and len(name) >= archive.SHORT_ID
        named = [row for row in rows if row.name == name]
        named = named or [row for row in rows if may_be_id and row.id.startswith(name)]
        if not named:
            fix = "%sessions lists them." if rows else "The store holds none."
            raise UsageError(unknown("comparison", str(name), {row.name for row in rows}, fix))
        if not (found := [row for row in named if version in (None, row.version)]):
            versions = shorten(", ".join(str(row.version) for row in named), 100)
            raise UsageError(f"{name!r} has no version {version!r}. Choose from: {versions}.")
        return found[-1]

    def open(self, row: ComparisonRow) -> ComparisonState:
        known = self.by_id.get(row.id)
        # It is read again only if another kernel has written it since, or may have.
        is_current = (
            known and known.row and known.row.updated == row.updated and row.status != "running"
        )
        if known and (is_current or not known.has_ended):
            return known
        with self._engine.store.reading() as reader:
            state = self._load(reader, row)
        archive.restore_agents(self.sessions, _one_of_each_branch(state))
        self.by_id[row.id] = state
        return state

    def versions(self, state: ComparisonState) -> list[Version]:
        """Every version of its name, oldest first."""
        found = []
        rows = [row for row in self.rows() if row.name == state.name and row.kind == "comparison"]
        with self._engine.store.reading() as reader:
            for row in rows:
                if (own := self.by_id.get(row.id)) and own.row:
                    found.append(Version(own.row, own.setup, own.trial_rows()))
                else:
                    found.append(Version(row, reader.setup_of(row.id), reader.trials_of(row.id)))
        return found

    def trial_titles(self, row: ComparisonRow) -> dict[str, str]:
        """By the id of its session, each trial's branch, case and repeat. No run is loaded."""
        if state := self.by_id.get(row.id):
            trials = state.trial_rows()
        else:
            with self._engine.store.reading() as reader:
                setup, trials = reader.setup_of(row.id), reader.trials_of(row.id)
            design = Design.from_stored(row.kind, setup["design"], None)
            state = ComparisonState(
                self.sessions, self._as_handle, design, {}, row.name, row.version
            )
        return {
            one.session: ", ".join(filter(None, [one.branch, state.title_of(one.case, one.repeat)]))
            for one in trials
            if one.role == "trial"
        }

    def rename(self, name: str, new_name: str) -> None:
        """Rename all versions."""
        if any(row.name == _checked_name(new_name) != name for row in self.rows()):
            raise UsageError(f"There is a comparison {new_name!r}. Choose another name.")
        self._engine.store.change(partial(writing.rename_comparisons, old=name, new=new_name))
        for state in self.by_id.values():
            if state.name == name and state.row:
                state.name, state.row = new_name, replace(state.row, name=new_name)

    def delete(self, id: str) -> None:
        """Erase one version, with the runs that no other version and no picked session has."""
        store, state = self._engine.store, self.by_id.get(id)
        if row := next((row for row in self.rows() if row.id == id), None):
            self._check_idle_elsewhere(row)
        if state:
            waiting.cancel(state.parts)
            state.is_deleted = True
            del self.by_id[id]
        store.change(partial(writing.delete_comparison, comparison=id))
        kept = {run for other in self.by_id.values() for run in _runs_of(other)}
        for run in set(_runs_of(state)) - kept if state else ():
            if run.session and run.session.comparison_id is not None:
                self.sessions.forget(run.session)
                self._engine.replay_cache.forget(cache_entries_in(run.events))

    def _started(self, state: ComparisonState, *, scores_only: bool) -> ComparisonState:
        try:
            state.start(scores_only=scores_only)
        finally:
            # One that is interrupted while it starts is kept too, so that it can be resumed.
            if state.row:
                self.by_id[state.id] = state
        return state

    def _next_version(self, name: str) -> int:
        rows = [state.row for state in self.by_id.values() if state.row]
        # A store that cannot be read says so when it is written to, and must not stop a run.
        with suppress(UsageError):
            rows += self.rows()
        return 1 + max((row.version for row in rows if row.name == name), default=0)

    def _is_users_session(self, name: str) -> bool:
        """Whether a session has this name that did not come from a comparison's branch."""
        listed = self.sessions.by_name.get(name)
        row = archive.newest_named(self.sessions, name)
        stored_id = row.id if row and row.comparison is None else None
        id = listed.id if listed and listed.comparison_id is None else stored_id
        if not id:
            return False
        picked = {run.log.session for state in self.by_id.values() for run in state.all_runs}
        with suppress(UsageError), self._engine.store.reading() as reader:
            picked |= {id} if reader.has_trial_in(id) else set()
        return id not in picked

    def _check_usable(self, state: ComparisonState) -> None:
        if state.is_deleted:
            raise UsageError(f"{state.name!r} has been deleted. Run the comparison again.")
        waiting.block(state.parts)
        rows = self.rows() if self._engine.store.is_on else []
        if (row := next((row for row in rows if row.id == state.id), None)) and state.row:
            self._check_idle_elsewhere(row)
            if row.updated != state.row.updated:
                raise UsageError(f"{state.name!r} has changed in the store. Open it again.")

    def _check_idle_elsewhere(self, row: ComparisonRow) -> None:
        if row.writer != self._engine.store.id and self.status_of(row) == "running":
            raise UsageError(
                f"{row.name!r} is running in another kernel. Open it again when that ends."
            )

    def _load(self, reader: StoreReader, row: ComparisonRow) -> ComparisonState:
        loader, setup = archive.Loader(self.sessions, reader), reader.setup_of(row.id)
        # After a crash, the store may list a trial whose run it never got.
        loaded = [
            (stored, loader.run(stored.run, stored.session, stored.branch or stored.role))
            for stored in reader.trials_of(row.id, only_stored_runs=True)
        ]
        by_role = {role: [run for one, run in loaded if one.role == role] for role in _OTHER_ROLES}
        design = Design.from_stored(row.kind, setup["design"], next(iter(by_role["base"]), None))
        variables = self._engine.host.variables
        scorers = {one["name"]: scorer_from(one, variables) for one in setup["scorers"]}
        state = ComparisonState(
            self.sessions, self._as_handle, design, scorers, row.name, row.version
        )
        state.id, state.row, state.setup = row.id, row, setup
        state.replaced_runs, state.judge_runs = by_role["replaced"], by_role["judge"]
        trials = (_trial(one, run, design) for one, run in loaded if one.role == "trial")
        by_key = {trial.key: trial for trial in trials}
        state.trials = {key: by_key[key] for key in design.trial_keys() if key in by_key}
        return state


_OTHER_ROLES = ("base", "replaced", "judge")


def _trial(row: TrialRow, run: RunState, design: Design) -> Trial:
    outcome = TRIAL_OUTCOME.load(row.outcome or {})
    key = TrialKey(row.branch, row.case, row.repeat)
    return Trial(
        key, design.items[key.case], run, outcome.get("scores", {}), outcome.get("errors", {})
    )


def _runs_of(state: ComparisonState) -> list[RunState]:
    return [*state.all_runs, *state.replaced_runs, *state.judge_runs]


def _one_of_each_branch(state: ComparisonState) -> list[RunState]:
    start = state.design.start
    by_branch = {key.branch: trial.run for key, trial in state.trials.items()}
    return [*(start.turns if start else []), *by_branch.values()]


def _default_name(design: Design) -> str:
    labels = [label.replace(" ", "-") for label in design.branches]
    name = f"map-{labels[0]}" if design.kind == "map" else "-vs-".join(labels)
    return name[:MAX_DEFAULT_NAME]


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise UsageError(f"{name!r} cannot name a comparison. Use a word, such as 'lead-prompt'.")
    return name
