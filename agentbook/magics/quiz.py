"""%quiz gives exam practice and mock exams, in a widget or as text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, TypeVar

from agentbook.api.book import Book
from agentbook.api.handles import state_of
from agentbook.core.errors import UsageError, unknown
from agentbook.core.paths import path_from
from agentbook.magics import flags
from agentbook.magics.notebook import Notebook
from agentbook.magics.parsing import parse_whole
from agentbook.study import bank_files, exam, pages
from agentbook.study.bank import Bank, Item, built_in, topic_order
from agentbook.study.exam import ExamSession
from agentbook.study.quiz import Progress, QuizSession, pick, roughly
from agentbook.views import bundles, labels
from agentbook.views.escaping import printable

DEFAULT_COUNT = 10
DEFAULT_DECK = "agentbook.apkg"
MAX_MINUTES = 7 * 24 * 60
USAGE = "%quiz [cards|exam|results|progress] [TOPIC …] or %quiz export [FILE.apkg] [TOPIC …]"

_ACTIONS = ["questions", *flags.QUIZ_ACTIONS]
_SAME_AS = {
    ("cards", "export"): "export",
    ("cards", "progress"): "progress",
    ("cards", "questions"): "cards",
    ("exam", "progress"): "progress",
    ("exam", "questions"): "exam",
    ("exam", "results"): "results",
    ("progress", "questions"): "progress",
}
"""The pairs of actions that make sense together, in alphabetical order."""
_USED_BY = {"count": ("questions", "cards", "exam"), "minutes": ("exam",)}

SomeItem = TypeVar("SomeItem", bound=Item)


@dataclass(frozen=True)
class Request:
    """What a `%quiz` line asks for."""

    bank: Bank
    action: str
    topics: list[str]
    deck: str | None
    options: dict[str, Any]

    def among(self, items: Sequence[SomeItem]) -> list[SomeItem]:
        return [item for item in items if item.topics & {*self.topics} or not self.topics]

    @property
    def exam_topics(self) -> list[str]:
        """The topics, with each name as the numbers that it spans. An exam has only numbers."""
        return [item.main_topic for item in self.among(self.bank.items)] if self.topics else []

    def nothing_found(self, kind: str) -> UsageError:
        about = f" on {' or '.join(self.topics)}" if self.topics else ""
        return UsageError(
            f"There are no {kind}{about}. `%quiz progress{self.bank.option}` shows what there is "
            f"to practise, and `%quiz exam{self.bank.option}` asks any that are kept for the exam."
        )


def quiz(book: Book, notebook: Notebook, line: str) -> None:
    folder = state_of(book).engine.store.folder
    parsed = parse_whole(line, flags.QUIZ, len(line), USAGE)
    file = parsed.options.get("bank")
    bank = bank_files.read(file, folder.path.parent) if file else built_in()
    request = _request(bank, parsed.words, parsed.options)
    for option, actions in _USED_BY.items():
        if option in request.options and request.action not in actions:
            notebook.warn(f"--{option} is ignored. It is for: {', '.join(actions)}.")
    if request.action == "export":
        return notebook.show(_export(request))
    progress = Progress(folder)
    if request.action == "progress":
        questions, cards = request.among(bank.questions), request.among(bank.cards)
        sittings = exam.sittings_of(progress, bank)
        return notebook.show(pages.standings(progress, questions, cards, sittings))
    if request.action == "results":
        return notebook.show(_results(request, progress))
    if request.action == "exam":
        return _sit_exam(request, progress, notebook)
    return _practise(request, progress, notebook)


def _request(bank: Bank, words: list[str], options: dict[str, Any]) -> Request:
    """Sort the words, which may come in any order, into an action, topics and a deck's name."""
    known = sorted({topic for item in bank.items for topic in item.topics}, key=topic_order)
    words = list(takewhile(lambda word: not word.startswith("#"), words))
    actions = sorted({word.lower() for word in words} & {*_ACTIONS})
    if len(actions) > 1 and tuple(actions) not in _SAME_AS:
        raise UsageError(f"`%quiz` does one thing at a time. Choose {' or '.join(actions)}.")
    action = _SAME_AS[actions[0], actions[1]] if actions[1:] else [*actions, "questions"][0]
    topics, decks = [], []
    for word in (word for word in words if word.lower() not in actions):
        if (topic := bank_files.topic_from(word)) in known:
            topics.append(topic)
        elif re.search(r"\.[^\W\d]+$", word):
            decks.append(word)
        else:
            listed = filter(None, map(bank_files.topic_from, word.split(",")))
            topics += [_checked(topic, known, action) for topic in listed]
    if decks and action != "export":
        raise UsageError(
            f"{decks[0]!r} is no topic. To ask its questions, write --bank before it. "
            "To write a deck for Anki, add `export`."
        )
    if decks[1:]:
        raise UsageError(f"`%quiz export` writes one file. Choose {' or '.join(decks)}.")
    if options.get("count", 1) < 1:
        raise UsageError(f"--count is {options['count']}. Ask for 1 or more.")
    if not 0 < options.get("minutes", 1) <= MAX_MINUTES:
        raise UsageError(
            f"--minutes is {options['minutes']:g}. Give more than 0, and at most {MAX_MINUTES}."
        )
    return Request(bank, action, topics, decks[0] if decks else None, options)


def _checked(topic: str, known: list[str], action: str) -> str:
    if topic in known:
        return topic
    if topic.isdecimal():
        raise UsageError(f"{topic} is no topic. For that many, write --count {topic}.")
    if re.fullmatch(r"[\d.]+", topic):
        # A number that looks like it is no use as a suggestion.
        raise UsageError(f"There is nothing on topic {topic}. Choose from: {', '.join(known)}.")
    fix = "If it is the deck's name, end it with .apkg." if action == "export" else ""
    names = [name for name in known if not re.fullmatch(r"[\d.]+", name)]
    numbers = [name for name in known if name not in names]
    fix = f"Or give a topic's number, such as {numbers[0]}. {fix}" if numbers else fix
    raise UsageError(unknown("word", topic, [*flags.QUIZ_ACTIONS, *names], fix))


def _export(request: Request) -> bundles.Bundle:
    from agentbook.study import anki

    if not (cards := request.among(request.bank.cards)):
        raise request.nothing_found("cards")
    deck = request.deck or DEFAULT_DECK
    anki.export(request.bank, cards, path_from(deck))
    count = labels.count(len(cards), "card")
    return bundles.of_remark(f"Wrote {count} to {deck}. Open it in Anki. {request.bank.notice}")


def _results(request: Request, progress: Progress) -> bundles.Bundle:
    if not (sittings := exam.sittings_of(progress, request.bank)):
        return bundles.of_remark(f"No results yet. `%quiz exam{request.bank.option}` starts one.")
    last = sittings[-1]
    if last.ended is None:
        # Looking at a sitting ends it if its time has run out.
        last = _exam_session(request, progress).sitting or last
    return pages.results(request.bank, last, request.exam_topics)


def _exam_session(request: Request, progress: Progress) -> ExamSession:
    topics = request.exam_topics
    pool = [one for one in request.bank.exam_questions if one.main_topic in topics or not topics]
    if not pool:
        raise request.nothing_found("exam questions")
    count = min(request.options.get("count", exam.DEFAULT_COUNT), len(pool))
    minutes = request.options.get("minutes", count * exam.MINUTES_PER_QUESTION)
    session = ExamSession(request.bank, progress, pool, count, minutes)
    session.refresh()
    return session


def _sit_exam(request: Request, progress: Progress, notebook: Notebook) -> None:
    session = _exam_session(request, progress)
    if not session.page:
        return notebook.show(pages.summary(session))
    if not notebook.can_ask():
        return notebook.show(pages.exam_notice(session))
    if session.sitting and not session.is_as_asked:
        notebook.warn("This exam was already under way, so it kept its own questions and time.")
    return _ask(session, request, notebook)


def _practise(request: Request, progress: Progress, notebook: Notebook) -> None:
    bank = request.bank
    source: Sequence[Item] = bank.cards if request.action == "cards" else bank.questions
    if not (items := request.among(source)):
        raise request.nothing_found(request.action)
    if not (picked := pick(items, progress, request.options.get("count", DEFAULT_COUNT))):
        wait = roughly(min(progress[item.id].wait for item in items))
        return notebook.show(bundles.of_remark(f"No card is due. The next is in {wait}."))
    if not notebook.can_ask():
        return notebook.show(pages.worksheet(bank, picked))
    return _ask(QuizSession(bank, progress, picked), request, notebook)


def _ask(session: pages.Session, request: Request, notebook: Notebook) -> None:
    if request.options.get("text") or not notebook.can_redraw:
        return _ask_in_text(session)
    from agentbook.study.widget import Quiz

    return Quiz(session).show()


def _ask_in_text(session: pages.Session) -> None:
    print(printable(session.bank.notice))
    with suppress(KeyboardInterrupt, EOFError):
        while page := session.page:
            print(pages.page_text(page))
            prompt = pages.prompt_of(page)
            while (key := page.key_for(input(prompt))) is None:
                prompt = f"Type one of these. {pages.prompt_of(page)}"
            session.press(key)
    print(f"\n{pages.summary(session)['text/plain']}")
