"""The SQL that changes the store.

Each write first looks at what is already there, because another kernel may have changed it.
"""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from itertools import chain
from uuid import uuid4

from agentbook.core import events, stored_names
from agentbook.core.comparison_rows import ComparisonRow, TrialRow
from agentbook.core.events import RunLog, SessionRow
from agentbook.core.history import History
from agentbook.core.messages import Json
from agentbook.core.records import status_of
from agentbook.store.encoding import EVENT_KINDS, Encoder, stored_definition, stored_key

MAX_VALUES = 999
"""The most values that every version of SQLite takes in one statement."""


class StoreWriter:
    """Writes sessions and runs within one transaction."""

    def __init__(self, database: sqlite3.Connection, encode: Encoder, writer: str) -> None:
        self._database, self._encode, self._writer = database, encode, writer
        self._known_links = {""}
        self.backed_up: list[str] = []
        """The names of the sessions of which `write_session` had to keep a backup."""

    def write_session(self, session: SessionRow, head: RunLog | None, replaces: str | None) -> None:
        """Write a session's row, along with its newest run, `head`.

        `replaces` is the id of the newest run that this kernel last saw stored. If the store has a
        different one, another kernel has continued the session, and its row is kept as a backup.
        """
        if head:
            self._run_number(head)
        backup = self._database.execute(
            "INSERT INTO sessions SELECT ?, name || ?, agent, model, parent, kept, head, turns, "
            "prompt, updated, NULL FROM sessions WHERE id = ? AND head NOT IN (?, ?)",
            (
                uuid4().hex,
                stored_names.BACKUP_SUFFIX,
                session.id,
                replaces or "",
                session.head or "",
            ),
        )
        if backup.rowcount:
            self.backed_up.append(session.name)
        self._replace("sessions", stored_names.SESSION.dump(session))

    def write_comparison(self, row: ComparisonRow, setup: Json) -> None:
        self._replace("comparisons", stored_names.COMPARISON.dump(row) | {"setup": setup})

    def write_trials(self, rows: list[TrialRow]) -> None:
        for row in rows:
            self._replace("trials", stored_names.TRIAL.dump(row))

    def write_run(self, log: RunLog) -> None:
        """Write the events of a run that are not stored yet."""
        self._write_events(log, self._run_number(log))

    def _replace(self, table: str, stored: Json) -> None:
        row = [
            self._encode.text(value)
            if isinstance(value, str)
            else self._encode(value)
            if isinstance(value, dict)
            else value
            for value in stored.values()
        ]
        columns, marks = ", ".join(stored), ", ".join("?" * len(row))
        self._database.execute(f"REPLACE INTO {table} ({columns}) VALUES ({marks})", row)

    def _run_number(self, log: RunLog) -> int:
        """Return a run's row number, after writing it and its earlier turns if they are missing."""
        missing: list[RunLog] = []
        known: RunLog | None = log
        number: int = 0
        while known and not (
            number := self._query_int("SELECT number FROM runs WHERE id = ?", known.id)
        ):
            missing.append(known)
            known = known.previous
        for run in reversed(missing):
            # The definitions are stored as a chain, like messages, so that runs can share them.
            agents = History()
            for agent, file in run.agents:
                agents = agents.linked({"definition": stored_definition(agent), "file": file})
            self._write_histories([agents])
            previous = run.previous and run.previous.id
            self._database.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)",
                (run.id, run.session, previous, run.turn, agents.id, self._writer),
            )
            number = self._query_int("SELECT last_insert_rowid()")
            self._write_events(run, number)
        return number

    def _write_events(self, log: RunLog, run: int) -> None:
        first = self._query_int("SELECT max(position) + 1 FROM events WHERE run = ?", run)
        rows, cache_rows, histories = [], [], self._encode.histories
        for position, event in enumerate(log.events[first:], first):
            collected = len(histories)
            body = self._encode(event)
            # Encoding the event has collected the histories that it refers to.
            links = " ".join([history.id for history in histories[collected:]])
            rows.append((run, position, EVENT_KINDS[type(event)], body, links))
            if isinstance(event, events.Cached):
                cache_rows.append((*stored_key(event.entry.key), event.entry.match, run, position))
            elif isinstance(event, events.Ended) and log.ends_at(position + 1):
                status = status_of(log.events[: position + 1])
                self._database.execute("UPDATE runs SET status = ? WHERE number = ?", (status, run))
        self._insert("events", rows)
        self._insert("takes", cache_rows)
        self._write_histories(histories)
        histories.clear()

    def _write_histories(self, histories: list[History]) -> None:
        """Write the messages that are not stored yet, from the newest of each history backwards.

        The histories go in step, since one statement for many rows costs far less than many.
        """
        while links := {one.id: one for one in histories if one.id not in self._known_links}:
            self._known_links.update(links)
            for id in self._stored_links(list(links)):
                del links[id]
            histories = [link.earlier or History() for link in links.values()]
            rows = [
                (id, earlier.id, self._encode(link.last))
                for (id, link), earlier in zip(links.items(), histories, strict=True)
            ]
            self._insert("links", rows)

    def _stored_links(self, ids: list[str]) -> Iterator[str]:
        for start in range(0, len(ids), MAX_VALUES):
            some = ids[start : start + MAX_VALUES]
            query = f"SELECT id FROM links WHERE id IN ({', '.join('?' * len(some))})"
            yield from (id for (id,) in self._database.execute(query, some).fetchall())

    def _insert(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Insert many rows with each statement.

        `executemany` gives up the GIL for every row, and during a run each time must win it back.
        """
        if not rows:
            return
        marks, step = f"({', '.join('?' * len(rows[0]))})", MAX_VALUES // len(rows[0])
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            statement = f"INSERT INTO {table} VALUES {', '.join([marks] * len(some))}"
            self._database.execute(statement, list(chain.from_iterable(some)))

    def _query_int(self, statement: str, *values: object) -> int:
        """Run a statement, and return the first value that it gives, or 0 if there is none."""
        row = self._database.execute(statement, values).fetchone()
        return (row and row[0]) or 0


def rename(database: sqlite3.Connection, session: str, name: str) -> None:
    """Rename a session, and mark it as updated so that it is the newest of that name."""
    query = "UPDATE sessions SET name = ?, updated = ?, comparison = NULL WHERE id = ?"
    database.execute(query, (name, time.time(), session))


def delete(database: sqlite3.Connection, session: str) -> None:
    """Delete a session, with the runs and messages that no other session shares."""
    database.execute("DELETE FROM sessions WHERE id = ?", (session,))
    _delete_unused(database)


def rename_comparisons(database: sqlite3.Connection, old: str, new: str) -> None:
    database.execute("UPDATE comparisons SET name = ? WHERE name = ?", (new, old))


def delete_comparison(database: sqlite3.Connection, comparison: str) -> None:
    """Delete a comparison, with the runs that no other comparison and no picked session has."""
    database.execute("DELETE FROM comparisons WHERE id = ?", (comparison,))
    database.execute("DELETE FROM trials WHERE comparison = ?", (comparison,))
    database.execute(
        "DELETE FROM sessions WHERE comparison NOT NULL "
        "AND comparison NOT IN (SELECT id FROM comparisons) "
        "AND id NOT IN (SELECT session FROM trials)"
    )
    _delete_unused(database)


def _delete_unused(database: sqlite3.Connection) -> None:
    database.execute(
        "WITH RECURSIVE kept(id) AS (SELECT head FROM sessions UNION SELECT run FROM trials "
        "UNION SELECT previous FROM runs JOIN kept USING (id)) "
        "DELETE FROM runs WHERE id NOT IN (SELECT id FROM kept WHERE id NOT NULL)"
    )
    for table in ("events", "takes"):
        database.execute(f"DELETE FROM {table} WHERE run NOT IN (SELECT number FROM runs)")
    unused = dict(database.execute("SELECT id, earlier FROM links"))
    for (used,) in database.execute("SELECT links FROM events UNION SELECT agents FROM runs"):
        for link in used.split():
            while link in unused:
                link = unused.pop(link)
    database.executemany("DELETE FROM links WHERE id = ?", [(link,) for link in unused])
