"""The mock exam: drawing its questions, storing a sitting, and moving through its pages.

Every press reads the sitting from study.sqlite and writes it back, and the clock is a stored
deadline. So a sitting needs nothing from the kernel or the page in which it began.
"""

import json
import random
import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agentbook.core.errors import UsageError
from agentbook.study.bank import LETTERS, AnswerOption, Bank, Question, topic_order
from agentbook.study.quiz import NEXT, STOP, Jump, Page, Progress, front_of, options_of
from agentbook.views import labels

DEFAULT_COUNT = 30
MINUTES_PER_QUESTION = 2
PREVIOUS, MARK, REVIEW, HAND_IN = "p", "m", "r", "h"

# The first exam adds these tables. They need no new version of the file, because a release that
# does not know them reads and writes `answers` as before.
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS exams (id INTEGER PRIMARY KEY, bank TEXT NOT NULL, "
    "started REAL NOT NULL, deadline REAL NOT NULL, ended REAL, position INTEGER NOT NULL)",
    "CREATE TABLE IF NOT EXISTS exam_questions (exam INTEGER NOT NULL, position INTEGER NOT NULL, "
    "item TEXT NOT NULL, topic TEXT NOT NULL, scenario TEXT NOT NULL, options TEXT NOT NULL, "
    "answer TEXT NOT NULL, today TEXT NOT NULL, chosen TEXT, marked INTEGER NOT NULL, "
    "PRIMARY KEY (exam, position))",
)


@dataclass
class ExamQuestion:
    """A question as it was set, with its options in a fixed order, and the student's answer."""

    question: Question
    chosen: str | None = None
    is_marked: bool = False

    @property
    def answer(self) -> str:
        assert self.question.right_index is not None
        return LETTERS[self.question.right_index]

    @property
    def is_right(self) -> bool:
        return self.chosen == self.answer


@dataclass
class Sitting:
    id: int
    started: float
    deadline: float
    ended: float | None
    position: int
    """The index of the question on show. One past the last is the review page."""
    questions: list[ExamQuestion] = field(default_factory=list)

    @property
    def answered(self) -> int:
        return sum(one.chosen is not None for one in self.questions)

    @property
    def score(self) -> str:
        right = sum(one.is_right for one in self.questions)
        return f"{right} of {len(self.questions)} right ({right / len(self.questions):.0%})"


def draw(pool: Sequence[Question], seen: Counter[str], count: int) -> list[Question]:
    """Choose `count` of the questions that were set least often, in their topics' proportions.

    This is systematic sampling: with the questions in order of topic, every so many is taken. So
    each topic and each domain gets its share, to within one question.
    """
    drawn: list[Question] = []
    for times in sorted({seen[one.id] for one in pool}):
        equals = [one for one in pool if seen[one.id] == times]
        random.shuffle(equals)
        equals.sort(key=lambda one: topic_order(one.main_topic))
        wanted, offset = min(count - len(drawn), len(equals)), random.randrange(len(equals))
        drawn += [equals[(offset + index * len(equals)) // wanted] for index in range(wanted)]
    return random.sample(drawn, len(drawn))


def sittings_of(progress: Progress, bank: Bank) -> list[Sitting]:
    """The sittings that are under way or have an answer, oldest first."""
    if not progress.file.exists():
        return []
    with progress.opened() as database:
        return [one for one in _load(database, bank) if one.ended is None or one.answered]


class ExamSession:
    """A view of the sitting that is under way, or else the offer of a new one.

    As in `QuizSession`, `page` is what to show, and `press` moves on.
    """

    def __init__(
        self, bank: Bank, progress: Progress, pool: Sequence[Question], count: int, minutes: float
    ) -> None:
        self.bank, self._progress = bank, progress
        self._pool, self._count, self._minutes = pool, count, minutes
        self.earlier = sittings_of(progress, bank)
        self.sitting = next((one for one in self.earlier if one.ended is None), None)
        self.page: Page | None = self._page() if self.sitting else self._offer()
        """The current page, or None once the student has left or the sitting is over."""

    @property
    def done(self) -> int:
        return self.sitting.answered if self.sitting else 0

    @property
    def total(self) -> int:
        return len(self.sitting.questions) if self.sitting else self._count

    @property
    def is_as_asked(self) -> bool:
        """False if the sitting was begun with other topics, another length or another time."""
        assert self.sitting
        ids = {one.id for one in self._pool}
        minutes = (self.sitting.deadline - self.sitting.started) / 60
        return (
            self.total == self._count
            and abs(minutes - self._minutes) < 0.01
            and all(one.question.id in ids for one in self.sitting.questions)
        )

    def press(self, key: str) -> None:
        """Act on `key`, which must be one that the current page accepts."""
        if self.sitting or key != STOP:
            self._update(key)
        if key == STOP:
            self.page = None

    def refresh(self) -> None:
        """Catch up with the clock, and with any other view of the same sitting."""
        if self.sitting:
            self._update(None)

    def _update(self, key: str | None) -> None:
        with self._progress.changing() as database:
            for statement in _SCHEMA:
                database.execute(statement)
            stored = {one.id: one for one in _load(database, self.bank)}
            if self.sitting is None:
                under_way = [one for one in stored.values() if one.ended is None]
                sitting = under_way[0] if under_way else self._begin([*stored.values()])
            elif self.sitting.id not in stored:
                raise UsageError("This exam is no longer in your progress. Run the cell again.")
            else:
                sitting = stored[self.sitting.id]
                if sitting.ended is None and time.time() >= sitting.deadline:
                    sitting.ended = sitting.deadline
                if sitting.ended is None and key is not None:
                    # The key answers the question that this view shows, wherever another view is.
                    sitting.position = self.sitting.position
                    _act(sitting, key)
            _save(database, self.bank, sitting)
        self.sitting = sitting
        self.page = self._page()

    def _begin(self, earlier: Sequence[Sitting]) -> Sitting:
        questions = []
        for question in draw(self._pool, _times_set(earlier), self._count):
            options = options_of(question)
            index = options.index(question.right)
            del options[index]
            order = {"wrong": tuple(options), "right_index": index}
            questions.append(ExamQuestion(question.model_copy(update=order)))
        now = time.time()
        # An id from the clock is not used again after the file is deleted, as a counter would be.
        return Sitting(time.time_ns(), now, now + 60 * self._minutes, None, 0, questions)

    def _offer(self) -> Page:
        topics = labels.count(len({one.main_topic for one in self._pool}), "topic")
        lines = [
            f"{labels.count(self._count, 'question')} in {self._minutes:g} min, drawn from "
            f"{topics}. You can go back and change an answer. "
            "The right answers come when you hand in, or when the time is up.",
            "The clock starts when you do, and cannot be paused. After a reload or a restart of "
            "the kernel, run this cell again to go on.",
        ]
        seen = _times_set(self.earlier)
        if (repeats := self._count - sum(not seen[one.id] for one in self._pool)) > 0:
            lines.append(f"You have had {repeats} of these questions in an earlier sitting.")
        if self.earlier:
            command = f"`%quiz results{self.bank.option}`"
            lines.append(f"Last time you had {self.earlier[-1].score}. {command} shows it again.")
        return Page("Mock exam", "\n\n".join(lines), buttons={NEXT: "Start"})

    def _page(self) -> Page | None:
        sitting = self.sitting
        if sitting is None or sitting.ended is not None:
            return None
        if sitting.position == len(sitting.questions):
            page = _review_page(sitting)
        else:
            page = _question_page(sitting)
        jumps = [
            Jump(str(index + 1), one.chosen, one.is_marked, index == sitting.position)
            for index, one in enumerate(sitting.questions)
        ]
        return replace(page, jumps=jumps, deadline=sitting.deadline, stop="Leave")


def _times_set(sittings: Sequence[Sitting]) -> Counter[str]:
    """A sitting with no answer does not count, since its results reveal nothing."""
    return Counter(one.question.id for done in sittings if done.answered for one in done.questions)


def _question_page(sitting: Sitting) -> Page:
    current = sitting.questions[sitting.position]
    # The caption leaves out the topic, which would be a hint.
    caption = f"Question {sitting.position + 1} of {len(sitting.questions)}"
    page = front_of(current.question, caption)
    buttons = {PREVIOUS: "Previous"} if sitting.position else {}
    buttons |= {NEXT: "Next", MARK: "Unmark" if current.is_marked else "Mark", REVIEW: "Review"}
    choices = [replace(one, is_chosen=one.key == current.chosen) for one in page.choices]
    return replace(page, choices=choices, buttons=buttons)


def _review_page(sitting: Sitting) -> Page:
    numbered = list(enumerate(sitting.questions, 1))
    lists = {
        "Not answered": [str(number) for number, one in numbered if not one.chosen],
        "Marked": [str(number) for number, one in numbered if one.is_marked],
    }
    lines = [
        f"You have answered {sitting.answered} of {len(numbered)}.",
        *(f"{title}: {', '.join(numbers)}." for title, numbers in lists.items() if numbers),
        "Once you hand in, no answer can be changed.",
    ]
    return Page("Review", "\n".join(lines), buttons={PREVIOUS: "Previous", HAND_IN: "Hand in"})


def _act(sitting: Sitting, key: str) -> None:
    if key == HAND_IN:
        sitting.ended = time.time()
    elif key == REVIEW:
        sitting.position = len(sitting.questions)
    elif key == PREVIOUS:
        sitting.position -= 1
    elif key == NEXT:
        sitting.position += 1
    elif key.isdecimal():
        sitting.position = int(key) - 1
    elif key == MARK:
        current = sitting.questions[sitting.position]
        current.is_marked = not current.is_marked
    elif key != STOP:
        sitting.questions[sitting.position].chosen = key
        sitting.position += 1


def _load(database: sqlite3.Connection, bank: Bank) -> list[Sitting]:
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'exams'").fetchone():
        return []
    query = "SELECT id, started, deadline, ended, position FROM exams WHERE bank = ? ORDER BY id"
    sittings = [Sitting(*row) for row in database.execute(query, [bank.name])]
    query = (
        "SELECT item, topic, scenario, options, answer, today, chosen, marked "
        "FROM exam_questions WHERE exam = ? ORDER BY position"
    )
    for sitting in sittings:
        for row in database.execute(query, [sitting.id]):
            item, topic, scenario, stored, answer, today, chosen, marked = row
            options = [AnswerOption(text=text, why=why) for text, why in json.loads(stored)]
            right = options.pop(index := LETTERS.index(answer))
            question = Question(
                id=item,
                topic=topic,
                scenario=scenario,
                right=right,
                wrong=tuple(options),
                today=today,
                right_index=index,
            )
            sitting.questions.append(ExamQuestion(question, chosen, bool(marked)))
    return sittings


def _save(database: sqlite3.Connection, bank: Bank, sitting: Sitting) -> None:
    """Store the questions whole, so that editing the bank or upgrading changes no sitting."""
    database.execute(
        "INSERT OR REPLACE INTO exams VALUES (?, ?, ?, ?, ?, ?)",
        (sitting.id, bank.name, sitting.started, sitting.deadline, sitting.ended, sitting.position),
    )
    for position, one in enumerate(sitting.questions):
        question = one.question
        options = json.dumps([[option.text, option.why] for option in options_of(question)])
        as_set = (question.main_topic, question.scenario, options, one.answer, question.today)
        database.execute(
            "INSERT OR REPLACE INTO exam_questions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (sitting.id, position, question.id, *as_set, one.chosen, one.is_marked),
        )
