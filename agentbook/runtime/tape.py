"""A book's takes, and which of them have been used."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count

from agentbook.core.takes import Slot, Take
from agentbook.store.database import StoreError
from agentbook.store.journal import Journal

Cell = tuple[str, object]
Takes = defaultdict[str, dict[Slot, Take]]
"""By request."""


class Tape:
    """Each take answers once in a book, so a request that is repeated gets another sample."""

    def __init__(self) -> None:
        self._own: Takes = defaultdict(dict)
        self._recorded: Takes = defaultdict(dict)
        self._claims: dict[Slot, Cell | None] = {}
        self._executions: dict[str, object] = {}
        self._opened: dict[Slot, Take] = {}
        self._lock = threading.Lock()

    @property
    def has_recording(self) -> bool:
        return bool(self._recorded)

    def load(self, takes: Iterable[Take]) -> None:
        for take in takes:
            self._recorded[take.slot.request][take.slot] = take

    def add(self, take: Take) -> None:
        self._own[take.slot.request][take.slot] = take

    def add_opened(self, takes: Iterable[Take]) -> None:
        self._opened |= {take.slot: take for take in takes}

    def forget(self, takes: Iterable[Take]) -> None:
        for take in takes:
            self._opened.pop(take.slot, None)
            if self._own[take.slot.request].get(take.slot) is take:
                del self._own[take.slot.request][take.slot]

    def release(self, takes: list[Take]) -> None:
        """Of work that was thrown away. The same requests then get the same slots again."""
        self.forget(takes)
        with self._lock:
            for take in takes:
                self._claims.pop(take.slot, None)

    def current(self) -> list[Take]:
        """Those of the book's runs and opened sessions, less those of a cell's earlier runs."""
        used = (self._own[slot.request].get(slot) for slot in list(self._claims))
        return list((self._opened | {take.slot: take for take in used if take}).values())

    def begin(self, cell: Cell | None) -> None:
        """A cell that is run again is no repeat: it gets the takes of its last execution back."""
        if cell is None:
            return
        if self._executions.setdefault(*cell) is not cell[1]:
            self._executions[cell[0]] = cell[1]
            with self._lock:
                claims = self._claims.items()
                self._claims = {slot: by for slot, by in claims if not by or by[0] != cell[0]}

    def new_slot(self, wanted: Slot, cell: Cell | None) -> Slot:
        with self._lock:
            slots = (wanted._replace(occurrence=number) for number in count())
            slot = next(slot for slot in slots if slot not in self._claims)
            self._claims[slot] = cell
        return slot

    def from_recording(self, wanted: Slot, cell: Cell | None, *, again: bool) -> Take | None:
        """With `again`, one that has been used will do, where the other choice is no answer."""
        takes = self._recorded.get(wanted.request, {})
        slot = self._claim(takes, wanted, cell) or (again and _nearest(takes, wanted))
        return takes[slot] if slot else None

    def from_store(
        self, wanted: Slot, cell: Cell | None, exact: str, journal: Journal
    ) -> Take | None:
        """It reads the disk, so keep it off the agents' loop."""
        mine = self._own.get(wanted.request, {}).copy()
        own = {slot: take for slot, take in mine.items() if take.exact == exact}
        try:
            with journal.reading() as store:
                places = store.slots(wanted.request, wanted.trial, exact)
                slot = self._claim({**places, **own}, wanted, cell)
                return slot and (own.get(slot) or store.take(places[slot]))
        except StoreError as error:
            journal.give_up(error)
            slot = self._claim(own, wanted, cell)
            return slot and own[slot]

    def takes_of(self, task: str, journal: Journal) -> list[Take]:
        held = [*self._recorded.values(), *self._own.values()]
        found = [take for some in held for take in list(some.values()) if take.slot.task == task]
        with suppress(StoreError), journal.reading() as store:
            found += store.takes_of(task)
        return found

    def _claim(self, slots: Mapping[Slot, object], wanted: Slot, cell: Cell | None) -> Slot | None:
        with self._lock:
            if slot := _nearest([one for one in slots if one not in self._claims], wanted):
                self._claims[slot] = cell
        return slot


def _nearest(slots: Iterable[Slot], wanted: Slot) -> Slot | None:
    """The task's own come first, so that the order in which tasks ask does not matter."""
    return min(
        (slot for slot in slots if slot.trial == wanted.trial),
        key=lambda slot: (slot.task != wanted.task, slot.occurrence, slot.task),
        default=None,
    )
