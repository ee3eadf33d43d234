"""Rendering the pages and tables of quizzes and exams, as HTML and as plain text."""

import math
import re
import textwrap
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from fsrs import Rating

from agentbook.core.paths import as_typed
from agentbook.study.bank import EXAM_TOPICS, Bank, Card, Item, Question, title_of, topic_order
from agentbook.study.exam import ExamQuestion, ExamSession, Sitting
from agentbook.study.quiz import (
    NEXT,
    STOP,
    Choice,
    Jump,
    Page,
    Progress,
    QuizSession,
    back_of,
    front_of,
)
from agentbook.views import blocks, bundles, text
from agentbook.views.escaping import Markup, element, joined, printable

Session = QuizSession | ExamSession

WIDTH = 88
_MARKS = {"right": "✓", "wrong": "✗", None: ""}
_BOX = f"border:{blocks.RULE};border-radius:8px;color:inherit;font:inherit"
_ROW = "display:flex;flex-wrap:wrap"


def with_code(source: str) -> Markup:
    """The text as it was typed, with what is between backticks as code.

    Markdown would change a teacher's `2*3*4` and `__init__`.
    """
    pieces = re.split(r"(?:```(?:\w*\n)?|`)([^`]+)(?:```|`)", source)
    parts = (element("code", piece) if index % 2 else piece for index, piece in enumerate(pieces))
    return element("span", *parts, style="white-space:pre-wrap;overflow-wrap:anywhere")


def live(session: Session, error: str) -> Markup:
    """The session's current page for the widget.

    Each button has a `data-key`, which quiz.js sends.
    """
    page = session.page
    assert page
    buttons = [_button(key, label) for key, label in (page.buttons | {STOP: page.stop}).items()]
    jumps = element("nav", *map(_jump, page.jumps), style=f"{_ROW};gap:4px;margin:12px 0 8px")
    return blocks.frame(
        element("div", blocks.faint(page.caption), _clock(page), style=f"{_ROW};align-items:end"),
        blocks.progress(session.done, session.total),
        _question(page),
        _choices_and_answer(page, can_press=True),
        blocks.note("failed", error) if error else "",
        element("div", *buttons, style=f"{_ROW};gap:8px;margin:12px 0 8px"),
        jumps if page.jumps else "",
        blocks.faint(session.bank.notice),
    )


def _clock(page: Page) -> Markup:
    if page.deadline is None:
        return Markup()
    style = "margin-left:auto;font-variant-numeric:tabular-nums"
    # Without `aria-live`, a screen reader would read out every second.
    timer = {"role": "timer", "aria_live": "off", "data_deadline": str(page.deadline)}
    return element("b", time_left(page.deadline), style=style, **timer)


def time_left(deadline: float) -> str:
    minutes, seconds = divmod(max(0, math.ceil(deadline - time.time())), 60)
    return f"{minutes}:{seconds:02} left"


def _question(page: Page) -> Markup:
    return element("div", with_code(page.ask), style="font-size:15px;margin:10px 0")


def _choices_and_answer(page: Page, *, can_press: bool) -> Markup:
    texts = [
        page.verdict and element("b", page.verdict),
        page.answer and with_code(page.answer),
        page.today and joined(element("b", "Today: "), with_code(page.today)),
    ]
    return joined(
        *(_choice(choice, can_press=can_press) for choice in page.choices),
        *(element("div", one, style="font-size:14px;margin:10px 0") for one in texts if one),
    )


def _choice(choice: Choice, *, can_press: bool) -> Markup:
    if choice.mark == "right":
        look = blocks.tinted("done")
    elif choice.is_chosen:
        look = blocks.tinted("failed" if choice.mark else "running")
    else:
        look = "background:none"
    style = f"{_BOX};display:flex;gap:10px;width:100%;box-sizing:border-box;margin:6px 0;"
    style += f"padding:8px 12px;text-align:left;{look}"
    label = element("b", f"{choice.key} {_MARKS[choice.mark]}", style="flex:0 0 28px")
    yours = blocks.badge("", "your answer") if choice.is_chosen else ""
    why = element("span", with_code(choice.why), style=f"display:block;{blocks.FAINT}")
    body = element("span", with_code(choice.text), yours, why if choice.why else "")
    if can_press and not choice.mark:
        return element("button", label, body, data_key=choice.key, style=style)
    return element("div", label, body, style=style)


def _button(key: str, label: str) -> Markup:
    look = "background:none;margin-left:auto" if key == STOP else blocks.tinted("running")
    hint = element("span", key or "↵", aria_hidden="true", style=f"{blocks.FAINT};margin-left:8px")
    return element("button", label, hint, data_key=key, style=f"{_BOX};padding:5px 14px;{look}")


def _jump(jump: Jump) -> Markup:
    look = blocks.tinted("running") if jump.chosen else "background:none"
    if jump.is_marked:
        look += ";border-color:rgb(220,140,0)"
    if jump.is_current:
        look += ";box-shadow:0 0 0 2px #466ee6"
    label = f"Question {jump.key}, {'answered' if jump.chosen else 'not answered'}"
    return element(
        "button",
        f"{jump.key}{jump.chosen or ''}{'⚑' if jump.is_marked else ''}",
        data_key=jump.key,
        aria_label=f"{label}, marked" if jump.is_marked else label,
        style=f"{_BOX};font-size:12px;min-width:44px;padding:2px 0;{look}",
    )


def page_text(page: Page) -> str:
    """What to print for a page. The back of an item does not repeat its question."""
    return _back_text(page) if page.verdict or page.answer else f"\n{_front_text(page)}"


def _front_text(page: Page) -> str:
    caption = f"{page.caption} · {time_left(page.deadline)}" if page.deadline else page.caption
    return "\n".join([printable(caption), _wrapped(page.ask), *map(_choice_text, page.choices)])


def _back_text(page: Page) -> str:
    texts = (page.verdict, page.answer, page.today and f"Today: {page.today}")
    return "\n".join([*map(_choice_text, page.choices), *map(_wrapped, filter(None, texts))])


def prompt_of(page: Page) -> str:
    """The text of the `input()` prompt, which lists the keys that the page accepts."""
    keys = page.open_keys
    parts = [f"{', '.join(keys[:-1])} or {keys[-1]}"] if keys else []
    parts += [f"{'Enter' if key == NEXT else key}: {label}" for key, label in page.buttons.items()]
    if page.jumps:
        parts.append(f"1-{len(page.jumps)}: Go to")
    return f"{', '.join(parts)}, {STOP}: {page.stop} > "


def _choice_text(choice: Choice) -> str:
    start = f"  {choice.key}) {_MARKS[choice.mark]}".rstrip() + " "
    why = [_wrapped(choice.why, " " * len(start))] if choice.why else []
    yours = " (your answer)" if choice.is_chosen else ""
    return "\n".join([_wrapped(choice.text + yours, start), *why])


def _wrapped(source: str, start: str = "") -> str:
    indent = " " * len(start)
    return "\n".join(
        textwrap.fill(
            line, WIDTH, initial_indent=indent if number else start, subsequent_indent=indent
        )
        for number, line in enumerate(printable(source).split("\n"))
    )


def worksheet(bank: Bank, items: Sequence[Item]) -> bundles.Bundle:
    """All items on one page, for where no input can be read.

    The HTML folds each answer away, and the plain text lists the answers at the end.
    """
    fronts = [
        front_of(item, f"{type(item).__name__} {number} · {title_of(item.main_topic)}")
        for number, item in enumerate(items, 1)
    ]
    backs = list(map(back_of, items, fronts))
    parts = (
        element(
            "div",
            blocks.faint(front.caption),
            _question(front),
            _choices_and_answer(front, can_press=False),
            blocks.folded("The answer", _choices_and_answer(back, can_press=False)),
            style="margin:14px 0;max-width:760px",
        )
        for front, back in zip(fronts, backs, strict=True)
    )
    key = (f"{back.caption}\n{_back_text(back)}" for back in backs)
    plain = "\n\n".join([bank.notice, *map(_front_text, fronts), "The answers", *key])
    return bundles.of_markup(joined(blocks.faint(bank.notice), *parts), plain)


def exam_notice(session: ExamSession) -> bundles.Bundle:
    """What `%quiz exam` shows where no input can be read. A worksheet would spoil the exam."""
    assert session.page
    if session.sitting:
        return summary(session)
    remark = f"Nobody can answer here, so it has not started. {session.bank.notice}"
    markup = joined(blocks.faint(session.page.caption), _question(session.page))
    markup = element("div", markup, blocks.faint(remark), style="max-width:760px")
    return bundles.of_markup(markup, f"{_front_text(session.page)}\n\n{_wrapped(remark)}")


def summary(session: Session) -> bundles.Bundle:
    """What stays in the cell once a session is over."""
    if isinstance(session, QuizSession):
        return _quiz_summary(session)
    if not session.sitting:
        return bundles.of_remark("The exam was not started.")
    return results(session.bank, session.sitting)


def _quiz_summary(session: QuizSession) -> bundles.Bundle:
    if not (ratings := session.ratings):
        return bundles.of_remark("Nothing was answered.")
    missed = [item for item, rating in ratings.items() if rating == Rating.Again]
    caption = f"{len(ratings) - len(missed)} of {len(ratings)} right at the first try."
    if missed:
        caption += " To remember:"
    rows = [(item.main_topic, *_ask_and_answer(item)) for item in missed]
    cells = [
        [topic, joined(with_code(ask), " ", element("b", with_code(answer)))]
        for topic, ask, answer in rows
    ]
    lines = [_wrapped(f"{ask} {answer}", f"  {topic}: ") for topic, ask, answer in rows]
    more = f"`%quiz progress{session.bank.option}` shows what is due."
    markup = joined(element("b", caption), blocks.table([], cells), blocks.faint(with_code(more)))
    return bundles.of_markup(markup, "\n".join([caption, *lines, more]))


def _ask_and_answer(item: Item) -> tuple[str, str]:
    if isinstance(item, Card):
        return item.front, item.back
    assert isinstance(item, Question)
    return item.scenario, item.right.text


def results(bank: Bank, sitting: Sitting, topics: Sequence[str] = ()) -> bundles.Bundle:
    """The score by topic, and each question explained, or else why there are no results."""
    total = len(sitting.questions)
    if sitting.ended is None or not sitting.answered:
        if sitting.ended is None:
            remark = f"An exam is under way, with {sitting.answered} of {total} answered and "
            remark += f"{time_left(sitting.deadline)}. `%quiz exam{bank.option}` goes on with it."
        else:
            remark = "The exam ended with nothing answered, so it does not count. "
            remark += f"`%quiz exam{bank.option}` offers another."
        return bundles.of_markup(blocks.faint(with_code(remark)), remark)
    how = "Time ran out" if sitting.ended == sitting.deadline else "Handed in"
    facts = f"{how} after {math.ceil((sitting.ended - sitting.started) / 60)} min"
    facts += f", with {sitting.answered} of {total} answered."
    caveat = "This is a plain count, and predicts no scaled score or pass."
    numbered = [
        (number, one)
        for number, one in enumerate(sitting.questions, 1)
        if one.question.topic in topics or not topics
    ]
    rows = _topic_rows([one for _, one in numbered])
    header = ["topic", "right", "go back to" if any(lesson for *_, lesson in rows) else ""]
    cells = [[_wrapping(topic), _unbroken(score), _link(lesson)] for topic, score, lesson in rows]
    backs = [_explained(number, one) for number, one in numbered]
    markup = element(
        "div",
        element("div", element("b", sitting.score), style="font-size:16px"),
        blocks.faint(f"{facts} {caveat}"),
        blocks.table(header, cells),
        *(
            blocks.folded(back.caption, _question(back), _choices_and_answer(back, can_press=False))
            for back in backs
        ),
        element("div", blocks.faint(bank.notice), style="margin-top:8px"),
        style="max-width:760px",
    )
    # The score comes last in the text, where a terminal leaves it in view.
    explained = [f"{back.caption}\n{_wrapped(back.ask)}\n{_back_text(back)}" for back in backs]
    totals = [f"{sitting.score}. {facts}", caveat, text.table(header, rows), bank.notice]
    return bundles.of_markup(markup, "\n\n".join([*explained, "\n".join(totals)]))


def _topic_rows(questions: Sequence[ExamQuestion]) -> list[list[str]]:
    """Each topic with its score, and its lesson if anything was missed. The weakest is first."""
    marks: dict[str, list[bool]] = {}
    for one in sorted(questions, key=lambda one: topic_order(one.question.topic)):
        marks.setdefault(one.question.topic, []).append(one.is_right)
    return [
        [
            title_of(topic),
            f"{sum(right)} of {len(right)}",
            EXAM_TOPICS[topic].lesson if topic in EXAM_TOPICS and not all(right) else "",
        ]
        for topic, right in sorted(marks.items(), key=lambda pair: sum(pair[1]) / len(pair[1]))
    ]


def _wrapping(title: str) -> Markup:
    return element("span", title, style="white-space:normal")


def _unbroken(score: str) -> Markup:
    return element("span", score, style="white-space:nowrap")


def _link(lesson: str) -> str:
    """A link to the lesson if it is beside the notebook, and otherwise its name."""
    if not Path(lesson).is_file():
        return lesson
    return element("a", lesson, href=lesson, style="color:var(--jp-content-link-color,#466ee6)")


def _explained(number: int, one: ExamQuestion) -> Page:
    mark = _MARKS["right" if one.is_right else "wrong"]
    caption = f"{mark} Question {number} · {title_of(one.question.topic)}"
    caption += "" if one.chosen else " · not answered"
    return back_of(one.question, front_of(one.question, caption), one.chosen)


def standings(
    progress: Progress,
    questions: Sequence[Item],
    cards: Sequence[Item],
    sittings: Sequence[Sitting],
) -> bundles.Bundle:
    """The table of `%quiz progress`, under a line for each mock exam."""

    def counts(items: Sequence[Item], topic: str | None) -> list[str]:
        states = [progress[item.id] for item in items if topic in (item.main_topic, None)]
        due, new = (
            sum(state.is_due for state in states),
            sum(state.last is None for state in states),
        )
        return [f"{sum(state.is_known for state in states)} of {len(states)}", str(due), str(new)]

    topics = sorted({item.main_topic for item in [*questions, *cards]}, key=topic_order)
    rows = [
        [title_of(topic) if topic else "all", *counts(questions, topic), *counts(cards, topic)]
        for topic in (*topics, None)
    ]
    header = ["topic", "questions right", "due", "new", "cards known", "due", "new"]
    lines = [
        f"Mock exam of {datetime.fromtimestamp(one.started):%Y-%m-%d %H:%M}: "
        + ("under way" if one.ended is None and time.time() < one.deadline else one.score)
        for one in sittings
        if one.answered or time.time() < one.deadline
    ]
    caption = f"By your last answer to each, in {as_typed(progress.file)}"
    cells = [[_wrapping(title), *map(_unbroken, numbers)] for title, *numbers in rows]
    markup = joined(
        *(element("div", line) for line in lines),
        blocks.faint(caption),
        blocks.table(header, cells),
    )
    return bundles.of_markup(markup, "\n".join([*lines, caption, text.table(header, rows)]))
