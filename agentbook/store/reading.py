"""The SQL that reads sessions, runs and replay cache entries from the store."""

import json
import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import fields
from itertools import starmap
from typing import Any

from agentbook.core import stored_names
from agentbook.core.cache_entries import CacheEntry, CacheKey, match_of
from agentbook.core.comparison_rows import ComparisonRow, TrialRow
from agentbook.core.definitions import AgentDefinition
from agentbook.core.events import RunLog, SessionRow
from agentbook.core.messages import Json
from agentbook.store.encoding import HistoryLoader, cache_entry_from, definition_from, event_from

MAX_COMPARED = 200
"""The most stored entries that are compared with a request, to explain why it did not replay."""
EventPosition = tuple[int, int]
"""The number of a run, and the position of an event in it."""


class StoreReader:
    """Reads within one transaction. A session's "head" is the id of its newest run."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._histories = histories_in(database)
        self._definitions: dict[str, list[tuple[AgentDefinition, str | None]]] = {}
        # A store is upgraded only when it is written to, so an older one is read as it is.
        self._has_comparisons = database.execute("PRAGMA user_version").fetchone()[0] >= 3

    def entries(self) -> list[SessionRow]:
        """Return the row of every session."""
        column_of = {attribute: name for name, attribute in stored_names.SESSION.required.items()}
        if not self._has_comparisons:
            column_of["comparison"] = "NULL"
        columns = ", ".join(column_of[field.name] for field in fields(SessionRow))
        return list(starmap(SessionRow, self._database.execute(f"SELECT {columns} FROM sessions")))

    def comparisons(self) -> list[ComparisonRow]:
        names = stored_names.COMPARISON
        rows = (
            self._select(f"{', '.join(names.required)} FROM comparisons")
            if self._has_comparisons
            else []
        )
        return [ComparisonRow(**names.load(row)) for row in rows]

    def setup_of(self, comparison: str) -> Json:
        """Return a comparison's `stored_names.ComparisonSetup`."""
        (row,) = self._select("setup FROM comparisons WHERE id = ?", comparison)
        setup: Json = json.loads(row["setup"])
        return setup

    def trials_of(self, comparison: str, *, only_stored_runs: bool = False) -> list[TrialRow]:
        condition = " AND run IN (SELECT id FROM runs)" if only_stored_runs else ""
        rows = self._select(f"* FROM trials WHERE comparison = ?{condition}", comparison)
        read = (row | {"outcome": json.loads(row["outcome"] or "null")} for row in rows)
        return [TrialRow(**stored_names.TRIAL.load(row)) for row in read]

    def has_trial_in(self, session: str) -> bool:
        """Return whether the session began as a trial of a stored comparison."""
        query = "run FROM trials WHERE session = ? AND role = 'trial' LIMIT 1"
        return self._has_comparisons and bool(self._select(query, session))

    def states(self) -> dict[str, tuple[str | None, str]]:
        """Return, for each session's head, its status (None until it ends) and its writer's id."""
        query = "SELECT head, status, writer FROM sessions JOIN runs ON runs.id = head"
        return {head: (status, writer) for head, status, writer in self._database.execute(query)}

    def state_of(self, session: str) -> tuple[str | None, str | None, str]:
        """Return a session's head, along with that run's status and its writer's id."""
        query = "SELECT head, status, writer FROM sessions JOIN runs ON runs.id = head"
        row = self._database.execute(f"{query} WHERE sessions.id = ?", (session,)).fetchone()
        return row or (None, None, "")

    def leads_to(self, run: str, head: str | None) -> bool:
        """Return whether `head` is the run `run`, or a later turn that builds on it."""
        query = (
            "WITH RECURSIVE turns(id) AS "
            "(SELECT ? UNION SELECT previous FROM runs JOIN turns USING (id)) "
            "SELECT 1 FROM turns WHERE id = ?"
        )
        return bool(self._database.execute(query, (head, run)).fetchone())

    def log(
        self, id: str, known: dict[str, RunLog], variables: Callable[[], Mapping[str, Any]]
    ) -> RunLog:
        """Load a run, linked to the turns before it.

        Runs that are in `known` are reused, and newly loaded ones are added to it. `variables`
        gives the notebook's variables, in which an agent's `steps` function is looked up by name.
        """
        missing: dict[str, Any] = {}
        earlier: str | None = id
        while earlier and earlier not in known and earlier not in missing:
            query = "SELECT previous, number, session, turn, agents FROM runs WHERE id = ?"
            missing[earlier] = self._database.execute(query, (earlier,)).fetchone()
            earlier = missing[earlier][0]
        definitions = self._definitions
        definitions |= {
            agents: [
                (definition_from(item["definition"], variables), item["file"])
                for item in self._histories(agents).messages()
            ]
            for agents in {row[4] for row in missing.values()} - definitions.keys()
        }
        for run_id, (previous, number, session, turn, agents) in reversed(missing.items()):
            rows = self._database.execute(
                "SELECT kind, body FROM events WHERE run = ? ORDER BY position", (number,)
            )
            events = [event_from(kind, json.loads(body), self._histories) for kind, body in rows]
            known[run_id] = RunLog(
                events, session, definitions[agents], previous and known[previous], turn, run_id
            )
        return known[id]

    def cache_keys(self, wanted: CacheEntry) -> dict[CacheKey, EventPosition]:
        """Return the keys of the entries that can answer `wanted`, each with its newest event."""
        key = wanted.key
        rows = self._database.execute(
            "SELECT task, occurrence, run, position FROM takes "
            "WHERE request = ? AND trial = ? AND exact IN (?, ?) ORDER BY rowid",
            (key.request, key.trial, wanted.match, match_of(wanted.model, None)),
        )
        return {CacheKey(key.request, key.trial, *row[:2]): (row[2], row[3]) for row in rows}

    def cache_entry(self, position: EventPosition) -> CacheEntry:
        query = "SELECT body FROM events WHERE run = ? AND position = ?"
        (body,) = self._database.execute(query, position).fetchone()
        return cache_entry_from(json.loads(body)["take"], self._histories)

    def cache_entries_of(self, task: str) -> list[CacheEntry]:
        """Return the cache entries of the task with this key, newest first."""
        positions = self._database.execute(
            "SELECT run, position FROM takes WHERE task = ? ORDER BY rowid DESC LIMIT ?",
            (task, MAX_COMPARED),
        )
        return list(map(self.cache_entry, positions.fetchall()))

    def _select(self, query: str, *values: object) -> list[Json]:
        cursor = self._database.execute(f"SELECT {query}", values)
        columns = [column[0] for column in cursor.description]
        return [dict(zip(columns, row, strict=True)) for row in cursor]


def histories_in(database: sqlite3.Connection) -> HistoryLoader:
    def fetch(id: str) -> tuple[str, Json]:
        query = "SELECT earlier, body FROM links WHERE id = ?"
        earlier, body = database.execute(query, (id,)).fetchone()
        return earlier, json.loads(body)

    return HistoryLoader(fetch)
