"""Lists the stored sessions beside the book's own, and opens one."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from agentbook.core import events
from agentbook.core.errors import UsageError, unknown
from agentbook.core.events import RunLog, SessionRow
from agentbook.core.stored_names import BACKUP_SUFFIX
from agentbook.engine.run_spec import RunSpec
from agentbook.engine.sessions import Sessions
from agentbook.engine.state import RunState, SessionState
from agentbook.store.reading import StoreReader

SHORT_ID = 6
"""How many characters of an id are shown, and are enough to name a session."""


@dataclass(frozen=True, slots=True)
class ListedSession:
    row: SessionRow
    depth: int
    """How many levels of forks are above it."""
    status: str


def listing(sessions: Sessions) -> list[ListedSession]:
    """The sessions as a tree: the newest family first, and each fork below its parent.

    The trials of comparisons are left out.
    """
    store = sessions.engine.store
    store.catch_up()
    with store.reading() as reader:
        rows, states = _rows(sessions, reader), reader.states()
    rows = {id: row for id, row in rows.items() if row.comparison is None}
    writers = {writer for status, writer in states.values() if not status}
    alive = set(filter(store.is_writing, writers))

    def status_of(row: SessionRow) -> str:
        if row.head in states:
            status, writer = states[row.head]
            return status or ("running" if writer in alive else "cut short")
        head = row.head and sessions.by_id[row.id].head
        return head.record.status if head else ""

    forks = defaultdict(list)
    for row in sorted(rows.values(), key=lambda row: row.updated):
        forks[row.parent if row.parent in rows else None].append(row)
    listed, due = [], [(row, 0) for row in forks[None]]
    while due:
        row, depth = due.pop()
        listed.append(ListedSession(row, depth, status_of(row)))
        due += [(fork, depth + 1) for fork in reversed(forks[row.id])]
    return listed


def all_rows(sessions: Sessions) -> list[SessionRow]:
    """Every session, the trials of comparisons among them."""
    store = sessions.engine.store
    store.catch_up()
    with store.reading() as reader:
        return list(_rows(sessions, reader).values())


def open_session(sessions: Sessions, name: str) -> SessionState:
    """Find a session, list it in the book, and warn if the book is not set up as it was."""
    session = find(sessions, name, restores_agents=True)
    sessions.list_by_name(session)
    with sessions.engine.store.reading() as reader:
        rows = _rows(sessions, reader).values()
    sessions.add_forks(session, {row.name for row in rows if row.comparison is None})
    if session.head and (mismatches := sessions.engine.mismatches(session.head.log)):
        sessions.engine.host.warn(f"Before you go on with {session.name!r}: {' '.join(mismatches)}")
    return session


def find(sessions: Sessions, name: str, *, restores_agents: bool) -> SessionState:
    """The newest session of that name, or the one whose id starts so, with its forks."""
    store = sessions.engine.store
    store.catch_up()
    with store.reading() as reader:
        rows = _rows(sessions, reader)
        # A trial is found by its label only if no session of the user's has that name.
        newest = sorted(rows.values(), key=lambda row: (row.comparison is not None, -row.updated))
        may_be_id = isinstance(name, str) and len(name) >= SHORT_ID
        found = [row for row in newest if row.name == name]
        found += [row for row in newest if may_be_id and row.id.startswith(name)]
        if not found:
            names = {row.name for row in newest}
            fix = "%sessions lists them." if names else f"{store.folder.path} holds none."
            raise UsageError(unknown("stored session", str(name), names, fix))
        session = Loader(sessions, reader).family(found[0])
    if restores_agents:
        restore_agents(sessions, [*session.all_runs, *session.turns])
    return session


def restore_agents(sessions: Sessions, runs: list[RunState]) -> None:
    """Define the agents of these runs that the book lacks. The last run's definition wins."""
    registry = sessions.engine.registry
    registry.refresh()
    for run in reversed(runs):
        for agent, file in run.log.agents:
            registry.restore(agent, file)


def newest_named(sessions: Sessions, name: str) -> SessionRow | None:
    """The session with a turn that `find` would give for this name, stored or the book's own."""
    rows = dict(sessions.rows)
    # A store that cannot be read says so when it is written to, and must not stop a run.
    with suppress(UsageError), sessions.engine.store.reading() as reader:
        rows |= {row.id: row for row in reader.entries()}
    named = (row for row in rows.values() if row.name == name and row.turns)
    return max(named, key=lambda row: (row.comparison is None, row.updated), default=None)


def with_run(sessions: Sessions, name: str, run_id: str) -> SessionState | None:
    """The newest stored session of that name that has the run among its turns."""
    store = sessions.engine.store
    store.catch_up()
    with store.reading() as reader:
        named = [row for row in reader.entries() if row.name == name]
        found = [row for row in named if reader.leads_to(run_id, row.head)]
    if not found:
        return None
    return find(sessions, max(found, key=lambda row: row.updated).id, restores_agents=True)


def _rows(sessions: Sessions, reader: StoreReader) -> dict[str, SessionRow]:
    # If the store works, a session that the book has and the store lacks was deleted elsewhere.
    stored = {row.id: row for row in reader.entries()}
    return stored if sessions.engine.store.is_on else stored | sessions.rows


class Loader:
    """Loads sessions from one read of the store. It reuses the runs that the book already has."""

    def __init__(self, sessions: Sessions, reader: StoreReader) -> None:
        self._sessions, self._reader, self._rows = sessions, reader, _rows(sessions, reader)
        known: dict[str, RunState] = {}
        for session in list(sessions.by_id.values()):
            run = session.head
            while run and run.log.id not in known:
                known[run.log.id], run = run, run.previous
        # A run that had no end is read again, since another kernel may have gone on with it.
        self._runs = {id: run for id, run in known.items() if not run.is_cut_short}
        self._logs = {id: run.log for id, run in self._runs.items()}
        self._loaded: set[str] = set()

    def family(self, row: SessionRow) -> SessionState:
        session = self._session(row)
        forks = (other for other in self._rows.values() if other.parent == row.id)
        newest = {
            fork.name: fork
            for fork in sorted(forks, key=lambda fork: (fork.comparison is None, fork.updated))
        }
        for name, fork in newest.items():
            if not name.endswith(BACKUP_SUFFIX):
                session.forks[name] = self.family(fork)
        return session

    def run(self, id: str, session_id: str, name: str) -> RunState:
        """A stored run. If its session has been deleted, it gets a new one of that name."""
        row = self._rows.get(session_id)
        session = self._session(row) if row else None
        if id in self._runs:
            return self._runs[id]
        log = self._reader.log(id, self._logs, self._sessions.engine.host.variables)
        if session is None:
            asked = log.events[0]
            assert isinstance(asked, events.Asked)
            session = SessionState(name, asked.agent, is_isolated=True)
        run = self._run(log, session)
        session.head = session.head or run
        return run

    def _session(self, row: SessionRow) -> SessionState:
        new = SessionState(row.name, row.agent, id=row.id)
        session = self._sessions.by_id.setdefault(row.id, new)
        if row.id in self._loaded:
            return session
        self._loaded.add(row.id)
        session.agent, session.model, session.parent_id = row.agent, row.model, row.parent
        session.comparison_id = row.comparison
        if parent := self._rows.get(row.parent or ""):
            self._session(parent)
        if row.parent:
            session.origin = (parent.name if parent else "a deleted session", row.kept)
            session.is_isolated = True
        if row.head and (session.head is None or session.head.ended.is_set()):
            variables = self._sessions.engine.host.variables
            session.head = self._run(self._reader.log(row.head, self._logs, variables), session)
            top = session.head.record.top
            spec = RunSpec.from_stored(top.agent, top.call)
            session.effort, session.swap, session.follow_up = spec.effort, spec.swap, spec.follow_up
            session.system = spec.system
            # A trial's session stays isolated for good, and a background turn's only for that turn.
            session.is_isolated = bool(row.parent or spec.task_prefix)
        return session

    def _run(self, head: RunLog, session: SessionState) -> RunState:
        missing, log = [], head
        while log.id not in self._runs:
            missing.append(log)
            if not log.previous:
                break
            log = log.previous
        engine = self._sessions.engine
        for log in reversed(missing):
            owner = self._sessions.by_id.get(log.session, session) if session.agent else None
            previous = self._runs[log.previous.id] if log.previous else None
            self._runs[log.id] = RunState(engine, log, owner, previous)
            engine.replay_cache.add_opened(events.cache_entries_in(log.events))
        return self._runs[head.id]
