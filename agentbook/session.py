"""A conversation with a top agent, and its forks."""

from copy import copy, deepcopy
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

from agentbook.changes import Changes
from agentbook.core.errors import UsageError
from agentbook.core.messages import Json
from agentbook.core.registry import Registry
from agentbook.engine import Ask, Engine
from agentbook.run import Run
from agentbook.runtime.bridge import block_until
from agentbook.runtime.turns import Turn
from agentbook.views import bundles, exports, labels
from agentbook.views.scenes import Line, Scene


class Session:
    """A chain of turns. A fork shares the chain so far, and nothing after."""

    def __init__(self, sessions: "Sessions", name: str, agent: str) -> None:
        self.name = name
        self._id = uuid4().hex
        self._sessions = sessions
        self._agent = agent
        self._model: str | None = None
        self._head: Run | None = None
        self._origin: tuple[str, int] | None = None
        """For a fork, the session that it came from and the turns that it kept."""
        self._forks: dict[str, Session] = {}

    @property
    def runs(self) -> list[Run]:
        """One for each turn, those from before a fork included."""
        return self._head._chain() if self._head else []

    @property
    def messages(self) -> list[Json]:
        """A copy of the history of the turns that have ended, in the API's shape."""
        turn = _turn_of(self._head)
        return deepcopy(turn.remembered.history.messages()) if turn else []

    @property
    def changes(self) -> Changes | None:
        """What its turns have changed in a worktree of its own, and that waits to be applied."""
        own = (run.changes for run in reversed(self.runs) if run.session is self)
        return next((changes for changes in own if changes and changes._is_waiting), None)

    def send(self, prompt: str, *, params: Any = None, background: bool = False) -> Run:
        """Add a turn. If the session is busy, it starts when the turn before it has ended."""
        ask = Ask(self._agent, prompt, params, background=background)
        run = self._sessions.start(self._prepare(ask), background=background)
        return run if background else run.wait()

    def fork(self, name: str, *, at: int | None = None, model: str | None = None) -> "Session":
        """A new session with the first `at` turns, or all. It replaces any of that name."""
        if name == self.name:
            raise UsageError(f"A fork of {name!r} needs another name, such as {name + '-alt'!r}.")
        fork = self._branch(name, at=at, model=model)
        if fork._head:
            block_until(fork._head._ended)
        turn = _turn_of(fork._head)
        if (worktree := turn and turn.remembered.worktree) and worktree.exists:
            # Now, since this session may go on writing before the fork's first turn.
            worktree.duplicate(replace(worktree.claim, owner=fork._id, description=f"Fork {name}"))
        self._sessions.add(fork)
        self._forks[name] = fork
        return fork

    def save(self, path: str | Path) -> None:
        """Write the session, with its forks, as one `.html` page."""
        exports.save(self._scene(), Path(path))

    def __repr__(self) -> str:
        return f"<Session {self.name!r}: {self._agent}, {labels.count(self._length, 'turn')}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return bundles.of_session(
            self.name, self._origin, self._model, [run._record for run in self.runs]
        )

    @property
    def _length(self) -> int:
        return self._head._turn if self._head else 0

    @property
    def _runs(self) -> list[Run]:
        """Its own, and its forks'."""
        return [run for _, _, runs in self._family() for run in runs]

    def _scene(self) -> Scene:
        if not (runs := self._runs):
            raise UsageError(f"The session {self.name!r} has no turn yet. Send it a prompt.")
        places = count()
        lines = [
            Line(one.name, parent, one._length - len(own), [next(places) for _ in own])
            for one, parent, own in self._family()
        ]
        forks = f", with {labels.count(len(lines) - 1, 'fork')}" if lines[1:] else ""
        return Scene(
            "session", [run._panel() for run in runs], f"Session {self.name}{forks}", lines
        )

    def _family(self) -> list[tuple["Session", int | None, list[Run]]]:
        """It and the forks below it, each with its parent's place and the runs that it adds."""
        family: list[tuple[Session, int | None, list[Run]]] = []

        def add(session: Session, parent: int | None) -> None:
            shared = set() if parent is None else set(family[parent][0].runs)
            family.append((session, parent, [run for run in session.runs if run not in shared]))
            place = len(family) - 1
            for fork in session._forks.values():
                add(fork, place)

        add(self, None)
        return family

    def _branch(self, name: str, *, at: int | None, model: str | None) -> "Session":
        if model:
            self._sessions.engine.options.models.full_name(model)
        fork = Session(self._sessions, name, self._agent)
        fork._head, fork._model = self._turn_number(at), model or self._model
        fork._agent = fork._head._record.top.agent if fork._head and at is not None else self._agent
        fork._origin = (self.name, fork._length)
        return fork

    def _turn_number(self, at: int | None) -> Run | None:
        if at is None:
            return self._head
        if not isinstance(at, int) or not 0 <= at <= self._length:
            raise UsageError(
                f"at={at!r} is not a number of turns of {self.name!r}. Use 0 to {self._length}."
            )
        return self.runs[at - 1] if at else None

    def _prepare(self, ask: Ask) -> Run:
        """The next turn, checked but not started. The session is still as it was."""
        previous, ask = self._turn_number(ask.at), replace(ask, model=ask.model or self._model)
        turn = self._sessions.engine.turn(
            ask, _turn_of(previous), self._id, is_fork=bool(self._origin)
        )
        return Run(turn, self, previous)

    def _append(self, run: Run) -> None:
        if run._previous is not self._head:
            self._cut_off(run._turn - 1)
        self._head, self._agent = run, run._record.top.agent

    def _cut_off(self, kept: int) -> None:
        for run in self.runs[kept:]:
            if run.session is self:
                run._stop()
        turns = (
            f"turn {self._length}"
            if kept + 1 == self._length
            else f"turns {kept + 1} to {self._length}"
        )
        backup = self._sessions.set_aside(self)
        files = " Changes to files are not undone." * any(run.changes for run in self.runs[kept:])
        self._sessions.engine.host.warn(
            f"This replaces {turns} of {self.name!r}. The session as it was is kept as {backup!r}."
            + files
        )


class Sessions:
    """A book's sessions, and the runs that it has started."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.background: list[Run] = []
        self._named: dict[str, Session] = {}
        self._replaced: dict[str, Session] = {}
        self._unnamed = 0
        self.by_name = Registry(
            "session",
            "Start one with `%spawn AGENT --session NAME …`.",
            self._named,
            self._replaced,
        )

    def open(self, name: str | None, agent: str) -> Session:
        """The session of that name, or a new one, which `start` lists."""
        if name is not None and name in self.by_name:
            return self.by_name[name]
        while name is None or name in self._named:
            self._unnamed += 1
            name = f"{agent.replace(' ', '-')}-{self._unnamed}"
        return Session(self, _checked(name), agent)

    def start(self, run: Run, *, background: bool) -> Run:
        if run.session:
            run.session._append(run)
        if background:
            self.background.append(run)
        return run._start()

    def add(self, session: Session) -> None:
        old = self._named.get(_checked(session.name))
        if old is not None and old is not session and old._head and old._head.session is old:
            old._cut_off(old._origin[1] if old._origin else 0)
        self._named[session.name] = session

    def set_aside(self, session: Session) -> str:
        """Keep a session as it is now, under an unlisted name, in place of the last such copy."""
        backup = copy(session)
        backup._id = uuid4().hex
        backup.name = f"{session.name}~"
        self._replaced[backup.name] = backup
        return backup.name


def _checked(name: str) -> str:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise UsageError(f"{name!r} cannot name a session. Use a word, such as 'base'.")
    return name


def _turn_of(run: Run | None) -> Turn | None:
    return cast(Turn, run._job) if run else None
