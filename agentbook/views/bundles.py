"""The MIME bundle that a notebook is sent for each of our objects: HTML and plain text."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from agentbook.analysis.diagnosis.facts import Diagnosis
from agentbook.core.errors import shorten
from agentbook.core.records import RunRecord
from agentbook.models.catalog import OFFLINE
from agentbook.views import blocks, labels, text
from agentbook.views.escaping import Markup, joined, printable
from agentbook.views.labels import truncate
from agentbook.views.output_view import (
    MAX_BYTES,
    MAX_UNFOLDED_TASKS,
    SIZE_BUDGETS,
    TYPICAL_BUDGETS,
    TYPICAL_BYTES,
    TYPICAL_TASKS,
    OutputView,
    SizeBudget,
)
from agentbook.views.run_view import RunView

MAX_DIFF_CHARS = 50_000
MAX_RUNS_LISTED = 50

Item = TypeVar("Item")
Bundle = dict[str, str]
Origin = tuple[str, int]
"""The name of the session that a fork came from, and the number of turns that it kept."""


def of_output(output: OutputView) -> Bundle:
    """Render a run, comparison or session under the largest size budget with which it fits."""
    tasks = sum(len(view.record.tasks) for view in output.panels)
    in_grid = len(output.grid.standings.rows) if output.grid else 0
    is_typical = max(tasks, in_grid) <= TYPICAL_TASKS
    for attempt, budget in enumerate(SIZE_BUDGETS, 1):
        if tasks > MAX_UNFOLDED_TASKS and budget.unfolds:
            continue
        bundle = _render(_first_runs(output, budget.runs), budget)
        size = _size(bundle)
        if size <= (TYPICAL_BYTES if is_typical and attempt < TYPICAL_BUDGETS else MAX_BYTES):
            break
    if is_typical and size > TYPICAL_BYTES:
        # The explorer has the same details, so they are the first to go, if that is enough.
        brief = _render(_first_runs(output, budget.runs), replace(budget, has_static_details=False))
        return brief if _size(brief) <= TYPICAL_BYTES else bundle
    return bundle


def _size(bundle: Bundle) -> int:
    return len(json.dumps(bundle, ensure_ascii=False).encode())


def _render(output: OutputView, budget: SizeBudget) -> Bundle:
    from agentbook.views.explorer.embedding import embedded

    if output.board:
        title = output.trial_groups[0].title if output.trial_groups else ""
        plain = text.comparison(output.board, output.grid, output.in_front, output.caption, title)
    else:
        plain = "\n\n".join(filter(None, [output.caption, *map(text.run, output.panels)]))
    bundle = of_markup(embedded(output, budget), truncate(plain, 2 * budget.answer))
    if len(output.panels) == 1 and not output.grid:
        # Some viewers show no HTML, but do show an image.
        bundle["image/svg+xml"] = output.pictures[0].svg()
    return bundle


def _first_runs(output: OutputView, max_runs: int) -> OutputView:
    """The output with only its first `max_runs` runs, and a caption that says so."""
    if len(output.panels) <= max_runs:
        return output
    caption = (
        f'{output.caption}. Cut: {max_runs} of its runs are shown. save("x.html") keeps them all.'
    )
    lines = [
        replace(line, panels=[index for index in line.panels if index < max_runs])
        for line in output.lines[:max_runs]
    ]
    groups = [
        replace(group, panels=[index for index in group.panels if index < max_runs])
        for group in output.trial_groups
        if group.panels[0] < max_runs
    ]
    return replace(
        output, panels=output.panels[:max_runs], caption=caption, lines=lines, trial_groups=groups
    )


class Shown(str):
    """Text that a notebook shows as HTML."""

    bundle: Bundle

    def _repr_mimebundle_(self, **_: object) -> Bundle:
        return self.bundle


class ShownList(list[Item]):
    """A list that a notebook shows as HTML. A subclass supplies the bundle."""

    def _repr_mimebundle_(self, **_: object) -> Bundle:
        raise NotImplementedError

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """Keep IPython's own list formatter from replacing the bundle's plain text."""
        printer.text(self._repr_mimebundle_()["text/plain"])


def of_difference(first: RunView, second: RunView) -> Shown:
    from agentbook.views import html

    shown = Shown(text.difference(first, second))
    shown.bundle = of_markup(html.difference(first, second, MAX_DIFF_CHARS), shown)
    return shown


def of_runs(records: Sequence[RunRecord]) -> Bundle:
    """A table of runs, in which those that did not end as `done` come first."""
    statuses = Counter(labels.run_status(record) for record in records)
    caption = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    caption += f" · {labels.cost(*records)}"
    ordered = sorted(enumerate(records), key=lambda pair: pair[1].status == "done")
    rows = [
        [
            str(index),
            f"{labels.MARKS[record.status]}\u00a0{labels.run_status(record)}",
            shorten(record.top.description or record.top.prompt, 60),
            shorten(record.top.error or record.top.text, 100),
            labels.count(len(record.top.changed.files), "file") if record.top.changed else "",
        ]
        for index, record in ordered[:MAX_RUNS_LISTED]
    ]
    if any(OFFLINE in record.models for record in records):
        caption += f" · {labels.OFFLINE_NOTE}"
    if len(rows) < len(records):
        caption += f". Showing {len(rows)}."
    caption = "\n".join([caption, *labels.cost_warnings(records), *labels.tool_warnings(records)])
    return of_table(["run", "status", "objective", "answer", "changed"], rows, caption)


def of_diagnoses(found: list[Diagnosis]) -> Bundle:
    from agentbook.views import html

    if not found:
        return of_remark("No rule found a problem.")
    return of_markup(html.diagnoses(found), "\n\n".join(map(str, found)))


def of_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], caption: str = "", body: str = ""
) -> Bundle:
    """A table, with `body` below it. Any lines of the caption after the first become warnings."""
    title, *warnings = caption.split("\n")
    above = joined(blocks.faint(title), *(blocks.note("warning", line) for line in warnings))
    below = blocks.preformatted(body)
    plain = "\n".join(filter(None, [caption, text.table(header, rows), body]))
    return of_markup(joined(above, blocks.table(header, rows), below), plain)


def of_remark(message: str) -> Bundle:
    return of_markup(blocks.faint(message), message)


def of_warning(message: str) -> Bundle:
    return of_markup(blocks.note("warning", message), message)


def of_session(
    name: str, origin: Origin | None, model: str | None, records: list[RunRecord]
) -> Bundle:
    caption = [
        f"Session {name}",
        origin and f"a fork of {origin_of(origin)}",
        model and f"on {model}",
    ]
    rows = [
        [
            str(turn),
            record.top.agent,
            labels.run_status_with_failures(record),
            shorten(record.top.description, 70),
            labels.spending(record),
        ]
        for turn, record in enumerate(records, 1)
    ]
    header = ["turn", "agent", "status", "prompt", "used"]
    return of_table(header, rows, ", ".join(filter(None, caption)))


def of_book(model: str, facts: dict[str, str]) -> Bundle:
    offline = f"{labels.OFFLINE_NOTE}. For Claude, set ANTHROPIC_API_KEY."
    rows = {"model": offline if model == OFFLINE else model} | facts
    return of_table([], [[name, shorten(fact, 300)] for name, fact in rows.items() if fact])


def of_changes(title: str, diff: str) -> Bundle:
    if len(diff) > MAX_DIFF_CHARS:
        diff = f"{diff[:MAX_DIFF_CHARS]}\n[Cut. All of it is in changes.diff.]"
    return of_markup(joined(blocks.faint(title), blocks.diff(diff)), f"{title}\n{diff}")


def of_widget(model_id: str, plain: str) -> dict[str, object]:
    view = {"model_id": model_id, "version_major": 2, "version_minor": 0}
    return {"application/vnd.jupyter.widget-view+json": view, "text/plain": printable(plain)}


def origin_of(origin: Origin) -> str:
    return f"{origin[0]} after {labels.count(origin[1], 'turn')}"


def of_markup(markup: Markup, plain: str) -> Bundle:
    return {"text/html": str(blocks.frame(markup)), "text/plain": printable(plain)}
