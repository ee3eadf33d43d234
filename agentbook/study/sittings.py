"""One sitting of questions or of cards, as pages that a widget or plain text can show."""

import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from fsrs import Rating

from agentbook.study.bank import Card, Item, Question
from agentbook.study.progress import Progress
from agentbook.views import labels

LETTERS = "abcd"
NEXT, STOP = "", "q"


@dataclass(frozen=True)
class Choice:
    key: str
    text: str
    mark: Literal["right", "wrong"] | None = None
    why: str = ""
    is_chosen: bool = False


@dataclass(frozen=True)
class Page:
    """Its texts are Markdown."""

    caption: str
    ask: str
    choices: Sequence[Choice] = ()
    answer: str = ""
    remark: str = ""
    buttons: dict[str, str] = field(default_factory=dict)
    """Their labels, by key."""

    def key_for(self, typed: str) -> str | None:
        """A key may be typed as the first word of its label too."""
        labelled = self.buttons | {STOP: "Stop"}
        keys = {key: key for key in [*(one.key for one in self.choices if not one.mark), *labelled]}
        keys |= {label.split()[0].lower(): key for key, label in labelled.items()}
        # What a student says to the front of a card is their own answer.
        turns = NEXT if NEXT in self.buttons else None
        return keys.get(typed.strip(" \t.)").lower(), turns)


def pick(items: Sequence[Item], progress: Progress, count: int) -> list[Item]:
    """Those that are due, then new ones. Only questions are asked again before their time."""
    mixed = random.sample(items, len(items))
    due = [item for item in mixed if progress[item.id].is_due]
    new = [item for item in mixed if progress[item.id].last is None]
    early = [item for item in mixed if isinstance(item, Question) and item not in due + new]
    for seen in (due, early):
        seen.sort(key=lambda item: progress[item.id].card.due)
    return [*due, *new, *early][:count]


def front_of(item: Item, caption: str) -> Page:
    if isinstance(item, Card):
        return Page(caption, item.front, buttons={NEXT: "Show the answer"})
    assert isinstance(item, Question)
    options = random.sample([item.right, *item.wrong], len(LETTERS))
    return Page(
        caption,
        item.scenario,
        [Choice(key, option.text) for key, option in zip(LETTERS, options, strict=True)],
    )


def back_of(item: Item, front: Page, chosen: str | None = None) -> Page:
    if isinstance(item, Card):
        return replace(front, answer=item.back, buttons={})
    assert isinstance(item, Question)
    whys = {option.text: option.why for option in (item.right, *item.wrong)}
    choices = [
        Choice(
            one.key,
            one.text,
            "right" if one.text == item.right.text else "wrong",
            whys[one.text],
            one.key == chosen,
        )
        for one in front.choices
    ]
    return replace(front, choices=choices, remark=item.today and f"**Today:** {item.today}")


class Sitting:
    def __init__(self, items: Sequence[Item], progress: Progress) -> None:
        self._progress = progress
        self._waiting = deque(items)
        self.ratings: dict[Item, Rating] = {}
        """The first that each item got."""
        self.done, self.total = 0, len(items)
        self.page: Page | None = None
        """None once the sitting is over."""
        self._next()

    def press(self, key: str) -> None:
        """`key` is one of the page's."""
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
            is_right = any(one.is_chosen and one.mark == "right" for one in back.choices)
            self._rate(Rating.Good if is_right else Rating.Again)
            answer = "**Right.**" if is_right else "**Not this one.** It will come up again."
            self.page = replace(
                back, answer=answer, buttons={NEXT: "Next" if self._waiting else "Finish"}
            )

    def _rate(self, rating: Rating) -> None:
        self._progress.record(self._item.id, rating)
        self.ratings.setdefault(self._item, rating)
        self.done += 1

    def _next(self) -> None:
        self.page = None
        if self._waiting:
            self._item = item = self._waiting.popleft()
            caption = f"{type(item).__name__} {self.done + 1} of {self.total} · {item.topic}"
            self.page = front_of(item, caption)

    def _rating_buttons(self) -> dict[str, str]:
        standing, now = self._progress[self._item.id], datetime.now(UTC)
        waits = {one: roughly(standing.after(one, now).card.due - now) for one in Rating}
        waits[Rating.Again] = "now"
        return {str(rating.value): f"{rating.name} · {wait}" for rating, wait in waits.items()}


def roughly(wait: timedelta) -> str:
    for unit, size in (("day", timedelta(days=1)), ("hour", timedelta(hours=1))):
        if wait >= 0.98 * size:
            return labels.count(round(wait / size), unit)
    return f"{max(1, round(wait / timedelta(minutes=1)))} min"
