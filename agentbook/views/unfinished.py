"""What a notebook keeps of a run that has not ended: what had finished, and how to get the rest.

It may be read long after the kernel has gone, so it never says that anything is running.
"""

from collections.abc import Iterator

from agentbook.core.errors import shorten
from agentbook.core.records import TaskRecord
from agentbook.models.catalog import OFFLINE
from agentbook.views import blocks, bundles, labels
from agentbook.views.escaping import Markup, element, joined
from agentbook.views.output_view import OutputView, StoreAddress

MAX_LISTED = 40
MAX_ANSWER_CHARS = 20_000
"""The answers that are listed share this many characters."""

_Finished = tuple[str, str, TaskRecord]
"""A task that has ended, after its name and what it was about."""


def bundle(output: OutputView) -> bundles.Bundle:
    finished = sorted(_finished(output), key=lambda one: one[2].status == "done")
    listed = finished[:MAX_LISTED]
    rows = [_row(*one, MAX_ANSWER_CHARS // len(listed)) for one in listed]
    rest = labels.rest(finished, MAX_LISTED, "the store" if output.address else "the kernel")
    title, progress = _title(output), _progress(output)
    advice = list(_advice(output.address))
    markup = joined(
        element(
            "div",
            element("b", title, style="font-size:16px"),
            blocks.badge("warning", "unfinished"),
        ),
        blocks.faint(progress),
        element("div", *(_entry(*row) for row in rows), style="max-height:420px;overflow-y:auto"),
        blocks.faint(rest),
        *(_step(sentence, code) for sentence, code in advice),
    )
    plain = [
        f"{title}  unfinished",
        progress,
        *(f"{name}  {status}  {about}\n  {answer}" for name, about, status, answer in rows),
        rest,
        *(line for step in advice for line in step),
    ]
    return bundles.of_markup(markup, "\n".join(filter(None, plain)))


def _title(output: OutputView) -> str:
    if output.grid:
        return shorten(", ".join(output.grid.branches), 100)
    if output.kind == "session":
        return shorten(output.caption, 100)
    return shorten(", ".join(view.title for view in output.panels), 100)


def _progress(output: OutputView) -> str:
    records = [view.record for view in output.panels]
    if output.board:
        (ended, total), noun = output.board.progress, "run"
    else:
        is_run = output.kind == "run"
        tasks = records[0].tasks if is_run else [record.top for record in records]
        ended, total = sum(task.finished is not None for task in tasks), len(tasks)
        noun = "task" if is_run else "turn"
    count = f"{ended:,} of {labels.count(total, noun)} had" if total else "It had not"
    is_offline = any(OFFLINE in record.models for record in records)
    note = f" · {labels.OFFLINE_NOTE}" if is_offline else ""
    return f"{count} ended when this output last heard from the kernel{note}."


def _finished(output: OutputView) -> Iterator[_Finished]:
    if grid := output.grid:
        for row in grid.standings.rows:
            if row.state != "pending":
                label = grid.rows[row.case if grid.cases > 1 else row.repeat].label
                yield row.branch, f"{grid.unit} {label}", grid.record_of(row).top
        return
    for view in output.panels:
        owner = view.title if output.board else view.detail or view.title
        if (top := view.record.top).finished is not None:
            yield owner, top.description, top
            continue
        prefix = "" if output.kind == "run" else f"{owner}: "
        for task in view.record.tasks:
            if task.finished is not None:
                yield f"{prefix}#{view.numbers[task]} {task.agent}", labels.description(task), task


def _row(name: str, about: str, task: TaskRecord, max_chars: int) -> list[str]:
    status = f"{labels.MARKS[task.status]}\u00a0{labels.status(task)}"
    answer = shorten(task.error or task.text, max_chars)
    if not task.error and (title := labels.answer_title(task)) != "Answer":
        answer = f"{title}: {answer}"
    return [shorten(name, 40), shorten(about, 80), status, answer]


def _entry(name: str, about: str, status: str, answer: str) -> Markup:
    facts = element("span", f"{status} · {about}", style=blocks.FAINT)
    style = f"border-left:{blocks.RULE};padding-left:10px;margin:8px 0;overflow-wrap:anywhere"
    return element("div", element("b", name), " ", facts, element("div", answer), style=style)


def _advice(address: StoreAddress | None) -> Iterator[tuple[str, str]]:
    """Sentences, each with the code that it introduces."""
    if address is None:
        yield "This book stores nothing, so only the kernel that started the run has the rest.", ""
        return
    yield "This shows the rest, from the store:", address.show
    if address.complete:
        yield "If it was cut short, run the cells that set up the book, and then:", address.complete


def _step(sentence: str, code: str) -> Markup:
    return element("div", sentence, blocks.preformatted(code), style="margin-top:6px")
