"""A book's cache of model replies and tool results, and which entries have been used."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count

from agentbook.core.cache_entries import CacheEntry, CacheKey, RequestDigests, match_of
from agentbook.store.database import StoreError
from agentbook.store.recordings import Recording
from agentbook.store.store import Store

Cell = tuple[str, object]
"""A notebook cell's id, and a token of one execution of it."""
EntriesByRequest = defaultdict[str, dict[CacheKey, CacheEntry]]


class ReplayCache:
    """Each entry answers once in a book, so a request that is repeated gets another sample."""

    def __init__(self) -> None:
        self._own: EntriesByRequest = defaultdict(dict)
        self._recorded: EntriesByRequest = defaultdict(dict)
        self._opened: dict[CacheKey, CacheEntry] = {}
        self._used_by: dict[CacheKey, Cell | None] = {}
        self._executions: dict[str, object] = {}
        self._lock = threading.Lock()
        self.digests = RequestDigests()
        self.recording_versions: set[int] = set()

    @property
    def has_recording(self) -> bool:
        return bool(self._recorded)

    def add_recording(self, recording: Recording) -> None:
        self.recording_versions.add(recording.version)
        for entry in recording.entries:
            self._recorded[entry.key.request][entry.key] = entry

    def add(self, entry: CacheEntry) -> None:
        self._own[entry.key.request][entry.key] = entry

    def add_opened(self, entries: Iterable[CacheEntry]) -> None:
        """Keep the entries of runs that this book did not make, so that it can record them."""
        self._opened |= {entry.key: entry for entry in entries}

    def forget(self, entries: Iterable[CacheEntry]) -> None:
        for entry in entries:
            self._opened.pop(entry.key, None)
            if self._own[entry.key.request].get(entry.key) is entry:
                del self._own[entry.key.request][entry.key]

    def release(self, entries: list[CacheEntry]) -> None:
        """Forget work that was thrown away, so that the same requests get the same keys again."""
        self.forget(entries)
        with self._lock:
            for entry in entries:
                self._used_by.pop(entry.key, None)

    def current(self) -> list[CacheEntry]:
        """The entries of the book's runs and opened sessions, but not of a cell's earlier runs."""
        used = (self._own[key.request].get(key) for key in list(self._used_by))
        return list((self._opened | {entry.key: entry for entry in used if entry}).values())

    def begin_cell(self, cell: Cell | None) -> None:
        """Running a cell again is no repeat, so it may use its last execution's entries again."""
        if cell is None:
            return
        id, execution = cell
        if self._executions.setdefault(id, execution) is not execution:
            self._executions[id] = execution
            with self._lock:
                self._used_by = {
                    key: user for key, user in self._used_by.items() if not user or user[0] != id
                }

    def new_key(self, wanted: CacheKey, cell: Cell | None) -> CacheKey:
        with self._lock:
            keys = (wanted._replace(occurrence=number) for number in count())
            key = next(key for key in keys if key not in self._used_by)
            self._used_by[key] = cell
        return key

    def from_recording(
        self, wanted: CacheKey, cell: Cell | None, *, may_reuse: bool
    ) -> CacheEntry | None:
        """With `may_reuse`, an entry that has been used answers again if no other is left."""
        entries = self._recorded.get(wanted.request, {})
        key = self._use(entries, wanted, cell) or (may_reuse and _nearest(entries, wanted))
        return entries[key] if key else None

    def from_store(self, wanted: CacheEntry, cell: Cell | None, store: Store) -> CacheEntry | None:
        """This reads the disk, so keep it off the agents' loop."""
        matches = (wanted.match, match_of(wanted.model, None))
        candidates = self._own.get(wanted.key.request, {}).copy()
        own = {key: entry for key, entry in candidates.items() if entry.match in matches}
        try:
            with store.reading_cache() as reader:
                stored = reader.cache_keys(wanted)
                key = self._use({**stored, **own}, wanted.key, cell)
                return key and (own.get(key) or replace(reader.cache_entry(stored[key]), key=key))
        except StoreError as error:
            store.give_up(error)
            key = self._use(own, wanted.key, cell)
            return key and own[key]

    def entries_of(self, task: str, store: Store) -> list[CacheEntry]:
        groups = [*self._recorded.values(), *self._own.values()]
        found = [
            entry for group in groups for entry in list(group.values()) if entry.key.task == task
        ]
        with suppress(StoreError), store.reading() as reader:
            found += reader.cache_entries_of(task)
        return found

    def _use(
        self, keys: Mapping[CacheKey, object], wanted: CacheKey, cell: Cell | None
    ) -> CacheKey | None:
        """Pick one of the unused keys, and mark it as used."""
        with self._lock:
            if found := _nearest([key for key in keys if key not in self._used_by], wanted):
                self._used_by[found] = cell
        return found


def _nearest(keys: Iterable[CacheKey], wanted: CacheKey) -> CacheKey | None:
    """A task's own keys come first, so that the order in which tasks ask does not matter."""
    return min(
        (key for key in keys if key.trial == wanted.trial),
        key=lambda key: (key.task != wanted.task, key.occurrence, key.task),
        default=None,
    )
