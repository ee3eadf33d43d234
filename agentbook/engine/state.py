"""The state of a run and of a session. `Run` and `Session` in `api/` are handles on these."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from secrets import token_hex
from typing import TYPE_CHECKING

from agentbook.core.errors import UsageError
from agentbook.core.events import CUT_SHORT, Changed, RunLog
from agentbook.core.media import Media
from agentbook.core.records import EventReducer, RunRecord, record_of
from agentbook.core.stored_names import FollowUp
from agentbook.engine.changes import changes_of
from agentbook.engine.engine import Engine
from agentbook.engine.run_spec import RunSpec
from agentbook.runtime import recovery, restore, threads
from agentbook.runtime.context import RunContext, now
from agentbook.runtime.jobs import Job
from agentbook.runtime.task_spec import AgentState, Checkpoint
from agentbook.views import labels
from agentbook.views.output_view import OutputView, SessionLine
from agentbook.views.run_view import RunAddress, RunView

if TYPE_CHECKING:
    from agentbook.runtime.plan import Plan
    from agentbook.runtime.turns import Turn


class RunState:
    def __init__(
        self,
        engine: Engine,
        source: "Turn | Plan | RunLog",
        session: "SessionState | None",
        previous: "RunState | None",
    ) -> None:
        """`source` is work that is yet to start, or the log of a run that will do no more."""
        from agentbook.runtime.turns import Turn

        # The engine closes its connections when it is collected, so a run keeps it alive.
        self._engine = engine
        self.store = engine.store
        self.session = session
        """The session that it is a turn of. A plan has none."""
        self.previous = previous
        self.turn: int = previous.turn + 1 if previous else 1
        self.ended = threading.Event()
        """It is set once the run has ended and all of it is in the store."""
        self.handle: object = None
        """The `Run` that users hold, once somebody has asked for it."""
        self._work = None if isinstance(source, RunLog) else source
        self.has_started = False
        self._is_stopping = False
        self._final_record: RunRecord | None = None
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], None]] = []
        self._reducers = threading.local()
        self.checkpoint: Checkpoint = (
            source.checkpoint if isinstance(source, Turn) else Checkpoint(None)
        )
        if not isinstance(source, RunLog):
            context, earlier = source.job.context, previous.log if previous else None
            source = RunLog(context.events, context.owner, context.agents, earlier, self.turn)
        self.log: RunLog = source
        self.events = source.events
        """The log's events, and made-up endings if the log has none because its kernel died."""
        if self._work is None:
            self._restore()

    @property
    def context(self) -> RunContext | None:
        """None for a run that was opened or imported."""
        return self._work.job.context if self._work else None

    @property
    def job(self) -> Job | None:
        return self._work.job if self._work else None

    @property
    def media(self) -> Media:
        """The pictures and PDFs in its prompts, and in those of the turns before it."""
        return self.context.media if self.context else self._stored_media

    @cached_property
    def _stored_media(self) -> Media:
        tasks = (task for run in self.chain for task in run.record.everyone)
        return {label: block for task in tasks for label, block in task.media.items()}

    @property
    def is_remote(self) -> bool:
        from agentbook.runtime.turns import Turn

        return isinstance(self._work, Turn) and self._work.is_remote

    @property
    def record(self) -> RunRecord:
        if self._final_record:
            return self._final_record
        has_ended = self.ended.is_set()
        record = record_of(self.events)
        if has_ended:
            self._final_record = record
        return record

    @property
    def error(self) -> str | None:
        record = self.record
        limits = (note.text for _, note in record.notes if note.kind == "limit")
        return record.top.error or next(limits, None)

    @property
    def is_going(self) -> bool:
        return not (self._is_stopping or self.ended.is_set())

    @property
    def is_cut_short(self) -> bool:
        """Whether the store has no end of it."""
        return len(self.events) > len(self.log.events)

    @property
    def chain(self) -> list["RunState"]:
        """The turns that led up to this one, and this one."""
        runs = [self]
        while earlier := runs[-1].previous:
            runs.append(earlier)
        return runs[::-1]

    @property
    def all_runs(self) -> list["RunState"]:
        """The runs that its output shows. Sessions and comparisons have this property too."""
        return [self]

    @property
    def parts(self) -> list["RunState"]:
        """What there is to wait for or to stop. Sessions and comparisons have this too."""
        return [self]

    def checkpoint_for(self, follow_up: FollowUp | None) -> Checkpoint:
        """Where the next turn starts: after this one, or after the task that it questions."""
        if not (follow_up and "task" in follow_up):
            return self.checkpoint
        task = next(task for task in self.record.tasks if task.key == follow_up["task"])
        checkpoint = Checkpoint(None)
        checkpoint.save(restore.state_of(task, AgentState(), self.store.folder.worktrees))
        return checkpoint

    def start(self) -> None:
        assert self._work
        self.has_started = True
        self.store.follow(self.log)
        threads.call_soon(self._work.start, self._finish)

    def stop(self) -> None:
        self._is_stopping = True
        if self._work:
            threads.call_soon(self._work.job.stop, "cancelled", "The run was cancelled.")

    def when_ended(self, callback: Callable[[], None]) -> None:
        """Call `callback` on any thread once the run has ended, or now if it has."""
        with self._lock:
            if not self.ended.is_set():
                self._callbacks.append(callback)
                return
        callback()

    def give_new_warnings(self) -> None:
        for fault in self.store.new_faults():
            self._engine.host.warn(fault)
        self._engine.warn_of_windows()

    def view(self, title: str | None = None) -> RunView:
        """How it stands now, for the views to draw."""
        detail = f"{self.session.name}, turn {self.turn}" if self.session and not title else ""
        earlier = [run.record for run in self.chain[:-1]]
        if self.ended.is_set():
            record = self.record
        else:
            # A thread draws each frame before it asks for the next, so its reducer can read on.
            record = vars(self._reducers).setdefault("own", EventReducer()).read(self.events)
        context = self.context
        in_flight = context.in_flight.copy() if context else {}
        moment = now() + context.clock_ahead if context else self.events[-1].at
        name = self.session.name if self.session and not title else None
        address = RunAddress(self.log.id, self.log.session, name, self.turn)
        title = title or record.top.agent
        return RunView(record, title, detail, moment, earlier, in_flight, address, self._fate_of)

    def output_view(self) -> OutputView:
        return OutputView("run", [self.view()])

    def _fate_of(self, changed: Changed) -> labels.Fate:
        return changes_of(changed, self.store.folder.worktrees).fate_of(changed.diff)

    def _restore(self) -> None:
        self.events = recovery.with_endings(self.log.events, CUT_SHORT)
        self.ended.set()
        top = self.record.top
        if self.previous:
            follow_up = RunSpec.from_stored(top.agent, top.call).follow_up
            self.checkpoint.previous = self.previous.checkpoint_for(follow_up)
        state = restore.state_of(top, self.checkpoint.state, self.store.folder.worktrees)
        self.checkpoint.save(state if top.responses else None)

    def _finish(self) -> None:
        def announce(_: object) -> None:
            with self._lock:
                self.ended.set()
            while self._callbacks:
                self._callbacks.pop()()

        self.store.flushed().add_done_callback(announce)


@dataclass(eq=False, repr=False, slots=True, weakref_slot=True)
class SessionState:
    name: str
    agent: str | None
    """The top agent of its next turn. None for a plan, which is stored as a session of one turn."""
    model: str | None = None
    effort: str | None = None
    swap: Mapping[str, str] = field(default_factory=dict)
    system: str | None = None
    follow_up: FollowUp | None = None
    """It is set in a fork that `run.ask` made, whose top agent was a subagent."""
    is_isolated: bool = False
    """Whether its turns keep out of the shared files, as those of a fork or a trial do."""
    head: RunState | None = None
    """Its newest turn."""
    origin: tuple[str, int] | None = None
    """For a fork, the name of the session that it came from and the turns that it kept."""
    parent_id: str | None = None
    comparison_id: str | None = None
    """The comparison that it is a trial of, until the user picks it or goes on with it."""
    id: str = field(default_factory=lambda: token_hex(16))
    forks: dict[str, "SessionState"] = field(init=False, default_factory=dict)
    handle: object = field(init=False, default=None)
    """The `Session` that users hold, once somebody has asked for it."""

    @property
    def turns(self) -> list[RunState]:
        """Its runs, those from before a fork included."""
        return self.head.chain if self.head else []

    @property
    def own_turns(self) -> list[RunState]:
        return [run for run in self.turns if run.session is self]

    @property
    def length(self) -> int:
        return self.head.turn if self.head else 0

    @property
    def kept(self) -> int:
        """How many turns it took from the session that it is a fork of."""
        return self.origin[1] if self.origin else 0

    @property
    def top_agent(self) -> str:
        if self.agent is None:
            raise UsageError("A plan has no conversation. Run it again, with --replay on.")
        return self.agent

    @property
    def all_runs(self) -> list[RunState]:
        """Its turns, and those of its forks."""
        return [run for _, _, runs in self._family() for run in runs]

    @property
    def parts(self) -> list[RunState]:
        return self.all_runs

    def turn_number(self, at: int | None) -> RunState | None:
        """The last of its first `at` turns, or of all."""
        if at is None:
            return self.head
        if not isinstance(at, int) or not 0 <= at <= self.length:
            raise UsageError(
                f"at={at!r} is not a number of turns of {self.name!r}. Use 0 to {self.length}."
            )
        run = self.head
        while run and run.turn > at:
            run = run.previous
        return run

    def branch(self, name: str, at: int | None = None, model: str | None = None) -> "SessionState":
        """A fork that is not yet listed or stored."""
        agent, head = self.top_agent, self.turn_number(at)
        return SessionState(
            name,
            head.record.top.agent if head and at is not None else agent,
            model or self.model,
            self.effort,
            self.swap,
            self.system,
            self._follow_up_of_fork(head),
            is_isolated=True,
            head=head,
            origin=(self.name, head.turn if head else 0),
            parent_id=self.id,
        )

    def with_settings(self, spec: RunSpec) -> RunSpec:
        """The spec of its next turn, with what the session has chosen for all of its turns."""
        is_own_agent = spec.agent == self.agent
        follow_up = self.follow_up.copy() if self.follow_up and is_own_agent else None
        if follow_up and (self.length if spec.at is None else spec.at) != self.kept:
            # Only the fork's first turn starts from the task. The later ones go on from that.
            follow_up.pop("task", None)
        return replace(
            spec,
            model=spec.model or self.model,
            effort=self.effort if is_own_agent else None,
            swap=self.swap if is_own_agent else {},
            system=self.system if is_own_agent else None,
            follow_up=follow_up,
            is_isolated=self.is_isolated or spec.background,
        )

    def output_view(self) -> OutputView:
        if not (runs := self.all_runs):
            raise UsageError(f"The session {self.name!r} has no turn yet. Send it a prompt.")
        indexes = count()
        lines = [
            SessionLine(one.name, parent, one.length - len(own), [next(indexes) for _ in own])
            for one, parent, own in self._family()
        ]
        forks = f", with {labels.count(len(lines) - 1, 'fork')}" if lines[1:] else ""
        views = [run.view() for run in runs]
        return OutputView("session", views, f"Session {self.name}{forks}", lines)

    def _follow_up_of_fork(self, head: RunState | None) -> FollowUp | None:
        if not (self.follow_up and head):
            return None
        # The fork questions the same subagent only if it keeps a turn that has done so.
        top = head.record.top
        if follow_up := RunSpec.from_stored(top.agent, top.call).follow_up:
            return FollowUp(
                inherited_prompt=follow_up["inherited_prompt"], denied=follow_up["denied"]
            )
        return None

    def _family(self) -> list[tuple["SessionState", int | None, list[RunState]]]:
        """It and the forks below it, each with its parent's index and the runs that it adds."""
        family: list[tuple[SessionState, int | None, list[RunState]]] = []

        def add(session: SessionState, parent: int | None) -> None:
            shared = set() if parent is None else set(family[parent][0].turns)
            family.append((session, parent, [run for run in session.turns if run not in shared]))
            index = len(family) - 1
            for fork in session.forks.values():
                add(fork, index)

        add(self, None)
        return family
