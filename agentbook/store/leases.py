"""Whether the kernel that was writing a run is still alive.

It holds a lock on a file, which the system frees however it dies. The lock is SQLite's, since that
works on every platform and over NFS.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path


@contextmanager
def lease(file: Path) -> Iterator[None]:
    file.parent.mkdir(exist_ok=True)
    try:
        with closing(sqlite3.connect(file, isolation_level=None)) as held:
            held.execute("PRAGMA journal_mode = OFF")
            held.execute("BEGIN EXCLUSIVE")
            yield
    finally:
        with suppress(OSError):
            file.unlink()


def is_held(file: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", timeout=0, uri=True)) as probe:
            probe.execute("PRAGMA user_version")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorname == "SQLITE_BUSY"
    return False
