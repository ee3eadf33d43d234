"""A book's sessions: starting their runs, forking them, and keeping their names in the store."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from uuid import uuid4

from agentbook.analysis.summary import summary_of
from agentbook.core import events
from agentbook.core.errors import NameLookup, UsageError, errors_about, shorten
from agentbook.core.events import RunLog, SessionRow
from agentbook.core.history import History
from agentbook.core.messages import reminder, text_block
from agentbook.core.stored_names import BACKUP_SUFFIX
from agentbook.engine import waiting
from agentbook.engine.engine import Engine
from agentbook.engine.run_spec import Batch, EarlierTry, PlanSpec, RunSpec
from agentbook.engine.state import RunState, SessionState
from agentbook.runtime import threads
from agentbook.runtime.context import TOP, now
from agentbook.runtime.recovery import NO_STEPS
from agentbook.store import writing

MAX_LISTED_PROMPT = 200


class Sessions:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.background: list[RunState] = []
        self.starts = 0
        """How many times it has begun to start runs. The magics hold back interrupts from then."""
        self.by_id: dict[str, SessionState] = {}
        self.rows: dict[str, SessionRow] = {}
        """By id, what it has asked the store to keep. With no store, this is all that there is."""
        self._listed: dict[str, SessionState] = {}
        self._unlisted: dict[str, SessionState] = {}
        """Backups and the forks of opened sessions, which are found by name but not listed."""
        self._unnamed_count = 0
        self.by_name = NameLookup(
            "session",
            "Start one with `%spawn AGENT --session NAME …`, or see %sessions for stored ones.",
            self._listed,
            self._unlisted,
        )

    def start(
        self,
        due: Sequence[tuple[SessionState, RunSpec]],
        batch: Batch | None = None,
        *,
        lists: bool = False,
        when_accepted: Callable[[list[RunState]], None] | None = None,
    ) -> list[RunState]:
        """Start each run as the next turn of its session. If any is refused, none starts.

        The runs share the `usd` limit of `batch`, or else each has its own. With `lists`, the
        book lists the sessions under their names. `when_accepted` is given the runs once all are
        checked, and before the first starts.
        """
        by_session: defaultdict[SessionState, list[tuple[RunSpec, RunState]]] = defaultdict(list)
        runs = []
        for session, spec in due:
            with errors_about(spec.label):
                queued = by_session[session]
                previous = queued[-1][1] if queued else session.turn_number(spec.at)
                runs.append(self._prepare(session, spec, previous, batch))
            queued.append((spec, runs[-1]))
        self.starts += 1
        started: list[RunState] = []
        try:
            if when_accepted:
                when_accepted(runs)
            for session, queued in by_session.items():
                if lists:
                    self.add(session)
                started += self._launch(session, queued)
        except KeyboardInterrupt:
            waiting.cancel(started)
            raise
        return runs

    def start_turn(self, spec: RunSpec, name: str | None) -> RunState:
        """Start a turn in the session of that name, or in a new one."""
        assert spec.agent
        return self.start([(self.named(name, spec.agent), spec)], lists=True)[0]

    def start_plan(self, plan: PlanSpec, *, background: bool) -> RunState:
        self.engine.registry.refresh()
        spec = RunSpec(None, background=background, plan=plan)
        return self.start([(SessionState("plan", None), spec)])[0]

    def recover(self, session: SessionState, *, background: bool, without_policy: bool) -> RunState:
        runs = _runs_to_recover(session)
        if runs[0].is_cut_short:
            self._check_idle_elsewhere(session)
            with self.engine.store.reading() as reader:
                head, status, _ = reader.state_of(session.id)
            if status or head != runs[-1].log.id:
                raise UsageError(f"{session.name!r} has changed in the store. Open it again.")
        if mismatches := self.engine.mismatches(runs[0].log):
            raise UsageError(f"{session.name!r} cannot be recovered yet. {' '.join(mismatches)}")
        for run in [] if without_policy else runs:
            if problem := self.engine.lacking_callback(run.record.top):
                raise UsageError(
                    f"{session.name!r} ran {problem} To let every call run, add "
                    "`--without-policy`, or use `recover(without_policy=True)`."
                )
        agents, due = self.engine.registry.refresh(), []
        for run in runs:
            top = run.record.top
            asked = run.events[0]
            if isinstance(asked, events.Asked) and asked.order and not top.children:
                raise UsageError(
                    f"{session.name!r} is a rerun that stopped before it came to its change. "
                    "Rerun the original again."
                )
            if agents[top.agent].steps:
                raise UsageError(
                    f"{top.agent}: {NO_STEPS} Send the prompt again, with --replay on."
                )
            spec = replace(
                RunSpec.from_stored(top.agent, top.call),
                media=top.media,
                at=run.turn - 1,
                background=background and run is runs[-1],
                recovers=EarlierTry(run.log.events, run.context),
            )
            due.append((session, spec))
        return self.start(due)[-1]

    def fork(
        self, session: SessionState, name: str, at: int | None, model: str | None, *, compact: bool
    ) -> SessionState:
        if name == session.name:
            raise UsageError(f"A fork of {name!r} needs another name, such as {name + '-alt'!r}.")
        if model:
            self.engine.options.models.full_name(model)
        fork = session.branch(name, at, model)
        if fork.head:
            waiting.block_until(fork.head.ended)
            worktree = fork.head.checkpoint.state.worktree
            if worktree and worktree.exists:
                # It is copied now, since the session may write more before the fork's first turn.
                claim = replace(worktree.claim, owner=fork.id, description=f"Fork {name}")
                worktree.duplicate(claim)
            if compact:
                fork.head = self._compacting_turn(fork, fork.head)
        self.add(fork)
        self.save(fork, fork.head)
        session.forks[name] = fork
        return fork

    def named(self, name: str | None, agent: str) -> SessionState:
        """The session of that name, or a new one that is not listed yet."""
        if name is not None and name in self.by_name:
            return self.by_name[name]
        while name is None or name in self._listed:
            self._unnamed_count += 1
            name = f"{agent.replace(' ', '-')}-{self._unnamed_count}"
        return SessionState(_checked_name(name), agent)

    def add(self, session: SessionState) -> None:
        """List a session. One that had its name is kept as a backup."""
        old = self._listed.get(_checked_name(session.name))
        if old is not None and old is not session and old.head and old.head.session is old:
            self._cut_off(old, old.kept, is_replaced=True)
        self.list_by_name(session)

    def list_by_name(self, session: SessionState) -> None:
        self._listed[session.name] = session

    def add_forks(self, session: SessionState, taken: Collection[str] = ()) -> None:
        """Let the forks of an opened session be found by name, unless the book has that name.

        A comparison's trial does not get a name that is `taken` by a stored session either.
        """
        for name, fork in session.forks.items():
            if name not in self.by_name and not (fork.comparison_id and name in taken):
                self._unlisted[name] = fork
            self.add_forks(fork, taken)

    def save(self, session: SessionState, replaces: RunState | None) -> None:
        """Queue its row for the store. `replaces` is the newest turn that the row has so far."""
        log = session.head.log if session.head else None
        row = SessionRow(
            id=session.id,
            name=session.name,
            agent=session.agent,
            model=session.model,
            parent=session.parent_id,
            kept=session.kept,
            head=log.id if log else None,
            turns=session.length,
            prompt=_prompt_of(session.head),
            updated=time.time(),
            comparison=session.comparison_id,
        )
        self.by_id[row.id], self.rows[row.id] = session, row
        self.engine.store.save(row, log, replaces.log.id if replaces else None)

    def rename(self, session: SessionState, name: str) -> None:
        if self._listed.get(_checked_name(name), session) is not session:
            raise UsageError(f"The book has a session {name!r}. Choose another name.")
        self._check_idle_elsewhere(session)
        self._unlist(session)
        for other in self.by_id.values():
            if other.origin and other.parent_id == session.id:
                other.origin = (name, other.kept)
        session.name, session.comparison_id = name, None
        if parent := self.by_id.get(session.parent_id or ""):
            parent.forks[name] = session
        self.list_by_name(session)
        if session.id in self.rows:
            self.rows[session.id] = replace(self.rows[session.id], name=name, comparison=None)
        self.engine.store.change(partial(writing.rename, session=session.id, name=name))

    def delete(self, session: SessionState) -> None:
        self._check_idle_elsewhere(session)
        waiting.cancel(own := session.own_turns)
        self.engine.store.change(partial(writing.delete, session=session.id))
        for run in own:
            self.engine.replay_cache.forget(events.cache_entries_in(run.events))
        self.forget(session)

    def forget(self, session: SessionState) -> None:
        """Take it out of the book. The store is not changed."""
        self._unlist(session)
        self.by_id.pop(session.id, None)
        self.rows.pop(session.id, None)
        close = partial(self.engine.interpreters.close, session.id)
        threads.call_soon(lambda: threads.start_task(close()))

    def _prepare(
        self, session: SessionState, spec: RunSpec, previous: RunState | None, batch: Batch | None
    ) -> RunState:
        """A run that is checked but not started. The session is still as it was."""
        # A recovery and a rerun repeat a turn with the settings that it had.
        if not (spec.recovers or spec.original):
            spec = session.with_settings(spec)
        work = self.engine.prepare(
            spec,
            previous.checkpoint_for(spec.follow_up) if previous else None,
            session.id,
            batch or self.engine.new_batch(),
        )
        work.job.context.title = session.name if spec.plan else f"session {session.name}"
        work.job.context.batch_grant = batch.grant if batch else None
        if previous and (earlier := previous.media):
            work.job.context.media = {**earlier, **work.job.context.media}
        return RunState(self.engine, work, None if spec.plan else session, previous)

    def _launch(
        self, session: SessionState, queued: list[tuple[RunSpec, RunState]]
    ) -> list[RunState]:
        (first_spec, first), (last_spec, last) = queued[0], queued[-1]
        first.give_new_warnings()
        before = session.head
        if before and before.session is session:
            # The user goes on with it, so it is no longer just one of a comparison's trials.
            session.comparison_id = None
        # A recovered run holds all that still counts of its earlier try, so that needs no backup.
        if first.previous is not before and not first_spec.recovers:
            self._cut_off(session, first.turn - 1, is_replaced=False)
        session.head, session.agent = last, last_spec.agent
        self.save(session, before)
        if last_spec.background:
            self.background.append(last)
        for _, run in queued:
            run.start()
        return [run for _, run in queued]

    def _cut_off(self, session: SessionState, kept: int, *, is_replaced: bool) -> None:
        """Stop the turns after the first `kept`, back the session up, and tell the user."""
        dropped = session.turns[kept:]
        for run in dropped:
            if run.session is session:
                run.stop()
        backup = replace(session, name=session.name + BACKUP_SUFFIX, comparison_id=None)
        if is_replaced:
            # The backup takes over the stored row. If the old handle is used, it gets a new row.
            session.id = uuid4().hex
        else:
            backup.id = uuid4().hex
        self._unlisted[backup.name] = backup
        self.save(backup, backup.head)
        last = session.length
        turns = f"turn {last}" if kept + 1 == last else f"turns {kept + 1} to {last}"
        message = (
            f"This replaces {turns} of {session.name!r}. "
            f"The session as it was is kept as {backup.name!r}."
        )
        if any(run.record.top.changed for run in dropped):
            message += " Changes to files are not undone."
        self.engine.host.warn(message)

    def _compacting_turn(self, session: SessionState, head: RunState) -> RunState:
        """A turn in which no model speaks, and after which the history is one summary."""
        text, at = summary_of([run.record for run in session.turns]), now()
        history = History().add("user", [text_block(reminder(text))])
        worktree = head.checkpoint.state.worktree
        turn = [
            events.Asked(TOP, at, TOP, None, session.top_agent, "Compact the history."),
            events.Briefed(
                TOP, at, "", "", (), worktree=worktree.folder.name if worktree else None
            ),
            events.Started(TOP, at),
            events.Responded(TOP, at, [], True, history),
            events.Ended(TOP, at, events.Outcome("done", text, scripted=True)),
        ]
        log = RunLog(turn, session.id, head.log.agents, head.log, head.turn + 1)
        return RunState(self.engine, log, session, head)

    def _unlist(self, session: SessionState) -> None:
        parent = self.by_id.get(session.parent_id or "")
        for names in (self._listed, self._unlisted, parent.forks if parent else {}):
            if names.get(session.name) is session:
                del names[session.name]

    def _check_idle_elsewhere(self, session: SessionState) -> None:
        store = self.engine.store
        with store.reading() as reader:
            head, status, writer = reader.state_of(session.id)
        if head and not status and writer != store.id and store.is_writing(writer):
            raise UsageError(
                f"{session.name!r} is running in another kernel. Open it again when that ends."
            )


def _runs_to_recover(session: SessionState) -> list[RunState]:
    """Its last run, or all that a crash left, since turns may have queued behind each other."""
    runs = session.own_turns
    if cut_short := [*takewhile(lambda run: run.is_cut_short, reversed(runs))]:
        return cut_short[::-1]
    if not runs or runs[-1].record.status not in ("cancelled", "failed"):
        state = f"its last run is {runs[-1].record.status}" if runs else "it has no run of its own"
        raise UsageError(f"{session.name!r} has nothing to recover: {state}. Send it a prompt.")
    if runs[-1].record.top.imported:
        raise UsageError(f"{session.name!r} ran in Claude Code, not here. Send it a prompt.")
    return runs[-1:]


def _prompt_of(run: RunState | None) -> str:
    """What `%sessions` shows of a run: its prompt, or the first labels of a plan."""
    asked = [one for one in run.events[:4] if isinstance(one, events.Asked)] if run else []
    labels = (one.description for one in asked[1:])
    return shorten(asked[0].description or ", ".join(labels), MAX_LISTED_PROMPT) if asked else ""


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise UsageError(f"{name!r} cannot name a session. Use a word, such as 'base'.")
    return name
