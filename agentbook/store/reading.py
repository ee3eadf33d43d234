"""Getting sessions, runs and takes back out of the store."""

import json
import sqlite3
from collections.abc import Callable, Mapping
from typing import Any

from agentbook.core.logs import Entry, Log
from agentbook.core.messages import Json
from agentbook.core.takes import Slot, Take
from agentbook.store.encoding import Chains, definition_from, event_from, take_from

MOST_COMPARED = 200
_TAKE = "SELECT body FROM events WHERE run = ? AND position = ?"


class Reading:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._chains = Chains(self._link)

    def entries(self) -> list[Entry]:
        return [Entry(*row) for row in self._database.execute("SELECT * FROM sessions")]

    def states(self) -> dict[str, tuple[str | None, str]]:
        """For the newest run of each session: its status if it has ended, and who wrote it."""
        query = "SELECT head, status, writer FROM sessions JOIN runs ON runs.id = head"
        return {head: (status, writer) for head, status, writer in self._database.execute(query)}

    def state_of(self, session: str) -> tuple[str | None, str | None, str]:
        """Its newest run, with that run's status and writer."""
        query = "SELECT head, status, writer FROM sessions JOIN runs ON runs.id = head"
        row = self._database.execute(f"{query} WHERE sessions.id = ?", (session,)).fetchone()
        return row or (None, None, "")

    def leads_to(self, run: str, head: str | None) -> bool:
        """Whether `head` is that run, or a later turn after it."""
        query = (
            "WITH RECURSIVE turns(id) AS "
            "(SELECT ? UNION SELECT previous FROM runs JOIN turns USING (id)) "
            "SELECT 1 FROM turns WHERE id = ?"
        )
        return bool(self._database.execute(query, (head, run)).fetchone())

    def log(
        self, id: str, known: dict[str, Log], variables: Callable[[], Mapping[str, Any]]
    ) -> Log:
        """A run with the turns before it. Those that are not `known` are added to that."""
        missing: dict[str, Any] = {}
        earlier: str | None = id
        while earlier and earlier not in known and earlier not in missing:
            query = "SELECT previous, number, session, turn, agents FROM runs WHERE id = ?"
            missing[earlier] = self._database.execute(query, (earlier,)).fetchone()
            earlier = missing[earlier][0]
        rosters = {
            agents: [
                (definition_from(one["definition"], variables), one["file"])
                for one in self._chains(agents).messages()
            ]
            for agents in {row[4] for row in missing.values()}
        }
        for one, (previous, number, session, turn, agents) in reversed(missing.items()):
            rows = self._database.execute(
                "SELECT kind, body FROM events WHERE run = ? ORDER BY position", (number,)
            )
            events = [event_from(kind, json.loads(body), self._chains) for kind, body in rows]
            known[one] = Log(
                events, session, rosters[agents], previous and known[previous], turn, one
            )
        return known[id]

    def slots(self, request: str, trial: int, exact: str) -> dict[Slot, tuple[int, int]]:
        """Where the newest take of each slot is."""
        rows = self._database.execute(
            "SELECT task, occurrence, run, position FROM takes "
            "WHERE request = ? AND trial = ? AND exact = ? ORDER BY rowid",
            (request, trial, exact),
        )
        return {Slot(request, trial, row[0], row[1]): (row[2], row[3]) for row in rows}

    def take(self, place: tuple[int, int]) -> Take:
        (body,) = self._database.execute(_TAKE, place).fetchone()
        return take_from(json.loads(body)["take"], self._chains)

    def takes_of(self, task: str) -> list[Take]:
        """The newest, first."""
        places = self._database.execute(
            "SELECT run, position FROM takes WHERE task = ? ORDER BY rowid DESC LIMIT ?",
            (task, MOST_COMPARED),
        )
        return list(map(self.take, places.fetchall()))

    def _link(self, id: str) -> tuple[str, Json]:
        query = "SELECT earlier, body FROM links WHERE id = ?"
        earlier, body = self._database.execute(query, (id,)).fetchone()
        return earlier, json.loads(body)
