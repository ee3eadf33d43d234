"""What a student has answered, and so what is due.

Only the answers are stored. The schedule is worked out from them again, so the file depends on no
version of fsrs, and two kernels can add to it at once.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import fsrs

from agentbook.core.errors import UsageError
from agentbook.core.paths import as_typed
from agentbook.store.folder import StoreFolder

VERSION = 1
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS answers "
    "(item TEXT NOT NULL, at REAL NOT NULL, rating INTEGER NOT NULL)"
)
# Fuzzing is random, and the same answers must give the same schedule each time they are read.
_SCHEDULER = fsrs.Scheduler(enable_fuzzing=False)


@dataclass(frozen=True)
class Standing:
    """Of one item."""

    # With no id of its own, a card sleeps a millisecond to make one.
    card: fsrs.Card = field(default_factory=lambda: fsrs.Card(card_id=0))
    last: fsrs.Rating | None = None

    @property
    def is_known(self) -> bool:
        return self.last not in (None, fsrs.Rating.Again)

    @property
    def wait(self) -> timedelta:
        return self.card.due - datetime.now(UTC)

    @property
    def is_due(self) -> bool:
        """What was missed is due at once, though fsrs would let it rest for some minutes."""
        return self.last is not None and (not self.is_known or self.wait <= timedelta())

    def after(self, rating: fsrs.Rating, at: datetime) -> "Standing":
        return Standing(_SCHEDULER.review_card(self.card, rating, at)[0], rating)


class Progress:
    def __init__(self, folder: StoreFolder) -> None:
        self._folder = folder
        self.file = folder.path / "study.sqlite"
        self._standings: dict[str, Standing] = {}
        if self.file.exists():
            with self._opened() as database:
                for item, at, rating in database.execute("SELECT * FROM answers ORDER BY at"):
                    self._take(item, fsrs.Rating(rating), datetime.fromtimestamp(at, UTC))

    def __getitem__(self, item: str) -> Standing:
        return self._standings.get(item) or Standing()

    def record(self, item: str, rating: fsrs.Rating) -> None:
        at = datetime.now(UTC)
        self._folder.make()
        with self._opened() as database:
            database.execute("INSERT INTO answers VALUES (?, ?, ?)", (item, at.timestamp(), rating))
        self._take(item, rating, at)

    def _take(self, item: str, rating: fsrs.Rating, at: datetime) -> None:
        self._standings[item] = self[item].after(rating, at)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        name = as_typed(self.file)
        try:
            with closing(sqlite3.connect(self.file, isolation_level=None)) as database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > VERSION:
                    raise UsageError(f"{name} is from a newer agentbook. Upgrade this one.")
                if version == 0:
                    database.executescript(f"{SCHEMA}; PRAGMA user_version = {VERSION}")
                yield database
        except sqlite3.Error as error:
            raise UsageError(
                f"Your progress in {name} cannot be used ({error}), and is left as it is. "
                "Move it away, or choose another folder with `%agentbook --store FOLDER`."
            ) from None
