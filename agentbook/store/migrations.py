"""Bringing a store of an older format up to date.

A step runs in the transaction of the first write, so it happens entirely or not at all. Reading
needs no step, so an old store on a read-only disk still opens.
"""

import json
import sqlite3
from collections.abc import Callable

from agentbook.core.cache_entries import KeyUpgrader
from agentbook.core.stored_names import STORE_VERSION
from agentbook.store.encoding import cache_entry_from
from agentbook.store.reading import histories_in

COMPARISON_TABLES = """
CREATE TABLE comparisons (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, version INTEGER NOT NULL, kind TEXT NOT NULL,
    updated REAL NOT NULL, status TEXT NOT NULL, runs INTEGER NOT NULL, verdict TEXT NOT NULL,
    winner TEXT, writer TEXT NOT NULL, setup TEXT NOT NULL
);
CREATE TABLE trials (
    comparison TEXT NOT NULL, run TEXT NOT NULL, role TEXT NOT NULL, session TEXT NOT NULL,
    branch TEXT NOT NULL, case_number INTEGER NOT NULL, repeat INTEGER NOT NULL, outcome TEXT,
    PRIMARY KEY (comparison, run)
)"""


def migrate(database: sqlite3.Connection, version: int) -> None:
    for old in range(version, STORE_VERSION):
        STEPS[old](database)
        database.execute(f"PRAGMA user_version = {old + 1}")


def _keep_rows(database: sqlite3.Connection) -> None:
    """Format 4 only allows new events and fields. Format 2's new keys come with format 5's."""


def _index_without_wording(database: sqlite3.Connection) -> None:
    """Give the index of cache entries today's keys, which hold what the user and model wrote."""
    histories, upgrade_key = histories_in(database), KeyUpgrader()
    rows = database.execute(
        "SELECT takes.rowid, writer, body FROM takes JOIN events USING (run, position) "
        "JOIN runs ON runs.number = run ORDER BY takes.rowid"
    )
    changes = []
    for row, writer, body in rows:
        entry = upgrade_key(cache_entry_from(json.loads(body)["take"], histories), writer)
        changes.append((entry.key.request, entry.key.occurrence, entry.match, row))
    database.executemany(
        "UPDATE takes SET request = ?, occurrence = ?, exact = ? WHERE rowid = ?", changes
    )


def _add_comparisons(database: sqlite3.Connection) -> None:
    """Format 3 stores comparisons. The trials of older ones stay ordinary sessions."""
    database.execute("ALTER TABLE sessions ADD COLUMN comparison TEXT")
    for statement in COMPARISON_TABLES.split(";"):
        database.execute(statement)


STEPS: dict[int, Callable[[sqlite3.Connection], None]] = {
    1: _keep_rows,
    2: _add_comparisons,
    3: _keep_rows,
    4: _index_without_wording,
}
"""The migration steps, by the format that each starts from."""
