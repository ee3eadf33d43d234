"""The quiz's logic: a student's stored progress, which items are due, and one quiz session.

Items are scheduled by spaced repetition (the `fsrs` package). `pages.py` renders the pages.
"""

import random
import sqlite3
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

import fsrs
from fsrs import Rating

from agentbook.core.errors import UsageError
from agentbook.core.paths import as_typed
from agentbook.store.folder import StoreFolder
from agentbook.study.bank import LETTERS, AnswerOption, Bank, Card, Item, Question, title_of
from agentbook.views import labels

NEXT, STOP = "", "q"

VERSION = 1
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS answers "
    "(item TEXT NOT NULL, at REAL NOT NULL, rating INTEGER NOT NULL)"
)
# Only the answers are stored, and the schedule is computed from them each time. Fuzzing is off
# because it would make that schedule random.
_SCHEDULER = fsrs.Scheduler(enable_fuzzing=False)


@dataclass(frozen=True)
class ItemProgress:
    """A student's progress on one question or card."""

    # Give the card an id. Without one, fsrs sleeps for a millisecond to generate it.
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
        """Whether to ask the item now. A missed item is due at once, though fsrs would wait."""
        return self.last is not None and (not self.is_known or self.wait <= timedelta())

    def after(self, rating: fsrs.Rating, at: datetime) -> "ItemProgress":
        return ItemProgress(_SCHEDULER.review_card(self.card, rating, at)[0], rating)


class Progress:
    """A student's progress on every item, stored as a log of answers in study.sqlite."""

    def __init__(self, folder: StoreFolder) -> None:
        self._folder = folder
        self.file = folder.path / "study.sqlite"
        self._by_item: dict[str, ItemProgress] = {}
        if self.file.exists():
            with self.opened() as database:
                for item, at, rating in database.execute("SELECT * FROM answers ORDER BY at"):
                    self._apply(item, fsrs.Rating(rating), datetime.fromtimestamp(at, UTC))

    def __getitem__(self, item: str) -> ItemProgress:
        return self._by_item.get(item) or ItemProgress()

    def record(self, item: str, rating: fsrs.Rating) -> None:
        at = datetime.now(UTC)
        with self.changing() as database:
            database.execute("INSERT INTO answers VALUES (?, ?, ?)", (item, at.timestamp(), rating))
        self._apply(item, rating, at)

    def _apply(self, item: str, rating: fsrs.Rating, at: datetime) -> None:
        self._by_item[item] = self[item].after(rating, at)

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        """Open the file for one transaction, during which no other kernel can write."""
        self._folder.make()
        with self.opened() as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    @contextmanager
    def opened(self) -> Iterator[sqlite3.Connection]:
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


@dataclass(frozen=True)
class Choice:
    key: str
    text: str
    mark: Literal["right", "wrong"] | None = None
    why: str = ""
    is_chosen: bool = False


@dataclass(frozen=True)
class Jump:
    """A button that goes to one question of an exam."""

    key: str
    chosen: str | None
    is_marked: bool
    is_current: bool


@dataclass(frozen=True)
class Page:
    """One page of a quiz or an exam. Its texts are plain, but for code between backticks."""

    caption: str
    ask: str
    choices: Sequence[Choice] = ()
    verdict: str = ""
    answer: str = ""
    today: str = ""
    buttons: dict[str, str] = field(default_factory=dict)
    """The label of each button, by its key."""
    stop: str = "Stop"
    """The label of the button that every page has."""
    jumps: Sequence[Jump] = ()
    deadline: float | None = None
    """The Unix time at which an exam ends."""

    @property
    def open_keys(self) -> list[str]:
        """The letters of the options that can be chosen."""
        return [choice.key for choice in self.choices if not choice.mark]

    def key_for(self, typed: str) -> str | None:
        """The key that the typed text stands for, if any. A button's first word also counts."""
        labelled = self.buttons | {STOP: self.stop}
        keys = {key: key for key in [*self.open_keys, *labelled, *(one.key for one in self.jumps)]}
        keys |= {label.split()[0].lower(): key for key, label in labelled.items()}
        keys |= {label.lower(): key for key, label in labelled.items()}
        # Where there is nothing to choose, any other text means Next. A student may type their own
        # answer to a card before turning it over.
        fallback = NEXT if NEXT in self.buttons and not self.open_keys else None
        return keys.get(typed.strip(" \t.)").lower(), fallback)


def pick(items: Sequence[Item], progress: Progress, count: int) -> list[Item]:
    """Choose `count` items: first those that are due, and then new ones.

    If those are too few, questions that are not yet due fill the rest. Cards never come early.
    """
    shuffled = random.sample(items, len(items))
    due = [item for item in shuffled if progress[item.id].is_due]
    new = [item for item in shuffled if progress[item.id].last is None]
    early = [item for item in shuffled if isinstance(item, Question) and item not in due + new]
    for seen in (due, early):
        seen.sort(key=lambda item: progress[item.id].card.due)
    return [*due, *new, *early][:count]


def options_of(question: Question) -> list[AnswerOption]:
    """The options in the order in which to show them."""
    options = list(question.wrong)
    options.insert(question.right_index or 0, question.right)
    if question.right_index is None:
        random.shuffle(options)
    return options


def front_of(item: Item, caption: str) -> Page:
    if isinstance(item, Card):
        return Page(caption, item.front, buttons={NEXT: "Show the answer"})
    assert isinstance(item, Question)
    choices = [Choice(key, one.text) for key, one in zip(LETTERS, options_of(item), strict=False)]
    return Page(caption, item.scenario, choices)


def back_of(item: Item, front: Page, chosen: str | None = None) -> Page:
    if isinstance(item, Card):
        return replace(front, answer=item.back, buttons={})
    assert isinstance(item, Question)
    reasons = {option.text: option.why for option in (item.right, *item.wrong)}
    choices = [
        Choice(
            choice.key,
            choice.text,
            "right" if choice.text == item.right.text else "wrong",
            reasons[choice.text],
            choice.key == chosen,
        )
        for choice in front.choices
    ]
    return replace(front, choices=choices, today=item.today)


class QuizSession:
    """One pass through some items. `page` is what to show, and `press` moves on."""

    def __init__(self, bank: Bank, progress: Progress, items: Sequence[Item]) -> None:
        self.bank, self._progress = bank, progress
        self._waiting = deque(items)
        self.ratings: dict[Item, Rating] = {}
        """The first rating that each item got in this session."""
        self.done, self.total = 0, len(items)
        self.page: Page | None = None
        """The current page, or None once the session is over."""
        self._next()

    def press(self, key: str) -> None:
        """Act on `key`, which must be one that the current page accepts."""
        assert self.page
        item = self._item
        if key == STOP:
            self.page = None
        elif key == NEXT and isinstance(item, Card):
            self.page = replace(back_of(item, self.page), buttons=self._rating_buttons())
        elif key == NEXT:
            self._next()
        elif isinstance(item, Card):
            self._rate(rating := Rating(int(key)))
            if rating == Rating.Again:
                self._waiting.append(item)
                self.total += 1
            self._next()
        else:
            back = back_of(item, self.page, key)
            is_right = any(choice.is_chosen and choice.mark == "right" for choice in back.choices)
            self._rate(Rating.Good if is_right else Rating.Again)
            verdict = "Right." if is_right else "Not this one. It will come up again."
            self.page = replace(
                back, verdict=verdict, buttons={NEXT: "Next" if self._waiting else "Finish"}
            )

    def _rate(self, rating: Rating) -> None:
        self._progress.record(self._item.id, rating)
        self.ratings.setdefault(self._item, rating)
        self.done += 1

    def _next(self) -> None:
        self.page = None
        if self._waiting:
            self._item = item = self._waiting.popleft()
            caption = f"{type(item).__name__} {self.done + 1} of {self.total}"
            self.page = front_of(item, f"{caption} · {title_of(item.main_topic)}")

    def _rating_buttons(self) -> dict[str, str]:
        progress, now = self._progress[self._item.id], datetime.now(UTC)
        waits = {rating: roughly(progress.after(rating, now).card.due - now) for rating in Rating}
        waits[Rating.Again] = "now"
        return {str(rating.value): f"{rating.name} · {wait}" for rating, wait in waits.items()}


def roughly(wait: timedelta) -> str:
    for unit, size in (("day", timedelta(days=1)), ("hour", timedelta(hours=1))):
        if wait >= 0.98 * size:
            return labels.count(round(wait / size), unit)
    return f"{max(1, round(wait / timedelta(minutes=1)))} min"
