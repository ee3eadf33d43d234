"""A book's store, and the one thread that writes to it while there is something to write."""

import atexit
import shutil
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from agentbook.core.errors import UsageError
from agentbook.core.events import RunLog, SessionRow
from agentbook.core.stored_names import BACKUP_SUFFIX
from agentbook.store import writing
from agentbook.store.database import (
    StoreBusyError,
    StoreError,
    damaged_error,
    transaction,
    version_of,
)
from agentbook.store.encoding import Encoder
from agentbook.store.folder import StoreFolder, hold_lock, is_held
from agentbook.store.reading import StoreReader

BATCH_SECONDS = 0.1
"""The time between two writes. A killed kernel loses at most this, plus one write's duration."""
EXIT_SECONDS = 2.0

_stores: "weakref.WeakSet[Store]" = weakref.WeakSet()

REPLAY_INDEX_VERSION = 5
"""The format from which the index of cache entries has today's keys."""
Write = Callable[[writing.StoreWriter], None]


class Store:
    """The sessions and runs of one book, in an SQLite file that other kernels may share.

    `save` and `follow` only queue their work. A background thread writes it in batches, and ends
    when nothing is left. If a write fails, the store turns itself off and runs go on in memory.
    """

    def __init__(self, folder: StoreFolder) -> None:
        self.folder = folder
        self.file = folder.path / "sessions.sqlite"
        self.is_on = not folder.is_temporary
        """Whether anything is written. It is false for `store=None`, and after a write has failed.
        """
        self.secrets: Callable[[], Collection[str]] = tuple
        """This returns the API keys that must be removed from whatever is written."""
        self.id = uuid4().hex
        """The id that marks the runs written from here, and names this writer's lock file."""
        self._is_checked = False
        self._upgraded: Path | None = None
        self._upgrading = threading.Lock()
        self._faults: list[str] = []
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._followed: dict[RunLog, int] = {}
        """The runs under way, each with the number of its events that have been written."""
        self._queued: list[Write] = []
        self._waiting: list[Future[None]] = []

    def save(self, entry: SessionRow, head: RunLog | None, replaces: str | None) -> None:
        """Queue a session's row. `StoreWriter.write_session` explains the arguments."""
        self.queue(lambda writer: writer.write_session(entry, head, replaces))

    def queue(self, write: Write) -> None:
        """Have the next batch call `write`. Queued writes keep their order."""
        with self._changed:
            if self._ensure_thread():
                self._queued.append(write)

    def follow(self, log: RunLog) -> None:
        """Write a run's events as they come, until the run has ended."""
        with self._changed:
            if self._ensure_thread():
                self._followed[log] = 0

    def flushed(self) -> Future[None]:
        """Return a future that is done once all that is queued has been written, or has failed."""
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        with self._changed:
            if self._thread and self.is_on:
                self._waiting.append(future)
                self._changed.notify()
                return future
        future.set_result(None)
        return future

    def catch_up(self) -> None:
        """Wait until every book in this process has written what it has queued for this file."""
        for store in list(_stores):
            if store.file == self.file:
                store.flushed().result()

    def new_faults(self) -> list[str]:
        """Return the warnings for the user that have come up since the last call."""
        faults, self._faults = self._faults, []
        return faults

    def reading(self) -> AbstractContextManager[StoreReader]:
        """Open a read transaction."""
        return self._reading(self.file)

    @contextmanager
    def _reading(self, file: Path) -> Iterator[StoreReader]:
        with transaction(file, writes=False) as database:
            try:
                yield StoreReader(database)
            except (LookupError, TypeError, ValueError) as error:
                raise damaged_error(self.file, repr(error)) from None

    @contextmanager
    def reading_cache(self) -> Iterator[StoreReader]:
        """Like `reading`, but first bring the index of cache entries up to the current format."""
        with self._upgrading:
            self._upgraded = self._upgraded or self._upgraded_file()
        with self._reading(self._upgraded) as reading:
            yield reading

    def _upgraded_file(self) -> Path:
        with transaction(self.file, writes=False) as database:
            if version_of(database) >= REPLAY_INDEX_VERSION:
                return self.file
        with suppress(StoreError), transaction(self.file, writes=True, check_integrity=True):
            return self.file
        # The store is read-only or its disk is full, so a temporary copy is upgraded instead.
        folder = tempfile.mkdtemp(prefix="agentbook-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        copy = Path(shutil.copyfile(self.file, Path(folder, self.file.name)))
        with transaction(copy, writes=True):
            return copy

    def is_writing(self, writer: str) -> bool:
        """Return whether the store with the id `writer` is still writing, in any process."""
        return is_held(self.folder.path / "writers" / writer)

    def change(self, work: Callable[[sqlite3.Connection], None]) -> None:
        """Run `work` in a write transaction, after all that is queued. It blocks until then."""
        self.catch_up()
        if self.file.exists():
            with transaction(self.file, writes=True, check_integrity=True) as database:
                work(database)

    def give_up(self, error: Exception) -> None:
        """Stop writing for good, and leave a warning for the user."""
        with self._changed:
            if self.is_on:
                self.is_on = False
                self._faults.append(f"Runs go on in memory, and end with this kernel. {error}")

    def _ensure_thread(self) -> bool:
        """Start the writing thread if it is not running. Return whether the store is on."""
        if self.is_on and not self._thread:
            self._thread = threading.Thread(
                target=self._write_loop, name="agentbook store", daemon=True
            )
            self._thread.start()
            _stores.add(self)
        return self.is_on

    def _write_loop(self) -> None:
        with ExitStack() as held:
            holds_lock = False
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting, BATCH_SECONDS)
                    waiting, writes, logs = (
                        self._waiting,
                        self._queued[:],
                        dict(self._followed),
                    )
                    self._waiting = []
                    if not (waiting or (self.is_on and (writes or logs))):
                        held.close()
                        self._thread, self._queued, self._followed = None, [], {}
                        return
                try:
                    if self.is_on:
                        if not holds_lock:
                            self._prepare_to_write(held)
                            holds_lock = True
                        self._write_batch(writes, logs)
                except StoreBusyError:
                    pass  # Another kernel holds the file. Nothing is dropped, so try again.
                except Exception as error:
                    is_ours = isinstance(error, UsageError)
                    self.give_up(error if is_ours else StoreError(f"{self.file}: {error}."))
                # The wait for the next batch would keep all that these refer to in memory.
                del writes, logs
                for future in waiting:
                    future.set_result(None)

    def _prepare_to_write(self, held: ExitStack) -> None:
        """Make the folder, check the file once, and take the lock that `is_writing` looks for."""
        self.folder.make()
        if not self._is_checked:
            with transaction(self.file, writes=False, check_integrity=True):
                self._is_checked = True
        held.enter_context(hold_lock(self.folder.path / "writers" / self.id))

    def _write_batch(self, writes: list[Write], logs: dict[RunLog, int]) -> None:
        grown = {log: len(log.events) for log, written in logs.items() if len(log.events) > written}
        if not (writes or grown):
            return
        self.folder.make()
        with transaction(self.file, writes=True) as database:
            writer = writing.StoreWriter(database, Encoder(self.secrets()), self.id)
            for write in writes:
                write(writer)
            for log in grown:
                writer.write_run(log)
        with self._changed:
            for name in writer.backed_up:
                backup = name + BACKUP_SUFFIX
                self._faults.append(
                    f"Another kernel had gone on with {name!r}. Its turns are kept as {backup!r}."
                )
            self._followed |= grown
            for log, written in grown.items():
                if log.ends_at(written):
                    del self._followed[log]
            del self._queued[: len(writes)]


def close_all() -> None:
    """Write what is queued, and turn every store off.

    This runs at exit before the runs are cancelled, so they are stored as unfinished and can be
    recovered.
    """
    for store in list(_stores):
        with suppress(TimeoutError):
            store.flushed().result(EXIT_SECONDS)
        store.is_on = False


atexit.register(close_all)
