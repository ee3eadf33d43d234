"""Runs and tables as plain text, for terminals and logs."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from agentbook.analysis.diffs import Piece, answer_pieces, file_diff
from agentbook.analysis.timing import seconds
from agentbook.core.errors import shorten
from agentbook.core.records import TaskRecord
from agentbook.views import labels
from agentbook.views.case_grid import CaseGrid
from agentbook.views.run_view import RunView
from agentbook.views.scoreboard import Scoreboard

WIDTH = 100
BAR_WIDTH = 16
MAX_IN_STAGE = 12
MAX_LINES = 150


def run(view: RunView) -> str:
    answer = view.record.top.text
    title = "" if view.answer_title == "Answer" else f"{view.answer_title}:\n"
    return "\n\n".join(filter(None, [summary(view), answer and title + answer]))


def summary(view: RunView) -> str:
    """A run without its answer: the headline, the tree of tasks, and the notes."""
    figures = " · ".join(map(_figure, view.headline))
    status = f"{labels.MARKS[view.record.status]} {labels.run_status(view.record)}"
    head = f"{view.title}  {status} · {figures}"
    graph = list(_tree_lines(view.record.top, view, with_ancestors(most_notable(view))))
    if len(graph) > MAX_LINES:
        graph[MAX_LINES:] = [f"… and {len(graph) - MAX_LINES} more lines. See run.tasks."]
    notes = (f"{kind}: {text}" for kind, text in view.notes)
    products = (caption for caption, _ in [*view.artifacts, *view.changes])
    problems = (
        f"diagnosis: {diagnosis.problem}{' (heuristic)' if diagnosis.heuristic else ''}"
        for diagnosis in view.diagnoses
    )
    return "\n".join(filter(None, [head, view.subtitle, *graph, *notes, *problems, *products]))


def _figure(figure: tuple[str, str]) -> str:
    return figure[0] if figure[1] in ("wall time", "cost") else " ".join(figure)


def comparison(
    board: Scoreboard, grid: CaseGrid | None, views: list[RunView], caption: str, title: str
) -> str:
    """The scoreboard, the cases with most disagreement, and the runs of the case named `title`.

    Up to three answers are shown side by side.
    """
    header, cells = board.table
    rows = [[f"{figure} ({below})" if below else figure for figure, below in row] for row in cells]
    notes = (f"{kind}: {text}" for kind, text in board.notes)
    head = [f"{caption}. {board.verdict}", table(header, rows), board.spending, *notes]
    parts = ["\n".join(filter(None, head)), _excerpt(grid), title and f"The runs of {title}:"]
    parts = [*filter(None, parts), *map(summary, views)]
    if not 0 < len(views) <= 3:
        return "\n\n".join(parts + [f"{view.title}:\n{view.record.top.text}" for view in views])
    width = WIDTH // len(views) - 3
    columns = [
        [shorten(view.title, width), "─" * width, *_wrapped(view.record.top.text, width)]
        for view in views
    ]
    lines = (
        " │ ".join(cell.ljust(width) for cell in cells).rstrip()
        for cells in zip_longest(*columns, fillvalue="")
    )
    return "\n\n".join([*parts, "\n".join(lines)])


def _excerpt(grid: CaseGrid | None) -> str:
    if not (grid and grid.excerpt):
        return ""
    title, header, rows = grid.excerpt
    lines = [[label, preview, *map(str, cells)] for label, preview, cells in rows]
    return f"{title}\n{table(header, lines)}"


def difference(first: RunView, second: RunView) -> str:
    words = word_diff(answer_pieces(first.record.top.text, second.record.top.text))
    return f"{words}\n\n{file_diff(first.record, second.record)}".strip()


def word_diff(pieces: Sequence[Piece]) -> str:
    """Mark the words as `git diff --word-diff` does."""
    forms = {" ": "{}", "-": "[-{}-]", "+": "{{+{}+}}"}
    return "".join(forms[kind].format(piece) for kind, piece in pieces)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, *rows] if header and rows else rows
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _wrapped(text: str, width: int) -> list[str]:
    return [
        part
        for line in text.splitlines()
        for part in textwrap.wrap(line, width, break_on_hyphens=False) or [""]
    ]


def most_notable(view: RunView) -> list[TaskRecord]:
    """The run's tasks in the order in which a view that is short of room keeps them.

    Failures come first, then other tasks that did not end well, and those that the user acted on.
    """

    def rank(task: TaskRecord) -> tuple[bool, ...]:
        is_acted_on = labels.was_acted_on(task)
        return (
            task.status != "failed",
            task.status != "limited",
            not is_acted_on,
            task.status == "done",
        )

    return sorted(view.record.tasks, key=rank)


def with_ancestors(tasks: Iterable[TaskRecord]) -> dict[TaskRecord, int]:
    """These tasks and all above them, each with the position of the first that it stands for."""
    positions: dict[TaskRecord, int] = {}
    for position, first in enumerate(tasks):
        task: TaskRecord | None = first
        while task and task not in positions:
            positions[task], task = position, task.parent
    return positions


def stage_title(stage: list[TaskRecord], view: RunView, *, is_first: bool) -> str:
    alone = "1 in the background" if stage[0].background else "1 alone"
    label = view.stage_label(stage) if len(stage) > 1 else alone
    return label if is_first else f"then {label}"


def _tree_lines(parent: TaskRecord, view: RunView, ranks: dict[TaskRecord, int]) -> Iterator[str]:
    stages = parent.stages
    for index, stage in enumerate(stages):
        branch, trunk = ("└─ ", "   ") if stage is stages[-1] else ("├─ ", "│  ")
        yield branch + stage_title(stage, view, is_first=not index)
        shown = set(sorted(stage, key=ranks.__getitem__)[:MAX_IN_STAGE])
        for task in (task for task in stage if task in shown):
            yield trunk + _task_line(task, view, view.feeders(task))
            yield from (f"{trunk}  {line}" for line in _tree_lines(task, view, ranks))
        if len(stage) > MAX_IN_STAGE:
            yield f"{trunk}… and {len(stage) - MAX_IN_STAGE} more"


def _task_line(task: TaskRecord, view: RunView, feeders: list[int]) -> str:
    remarks = ([] if task.status == "done" else [labels.status(task)]) + labels.traits(task)
    if feeders:
        remarks.append(shorten("uses " + ", ".join(f"#{number}" for number in feeders), 40))
    name = f"{labels.MARKS[task.status]} #{view.numbers[task]} {task.agent}"
    elapsed = labels.duration(seconds(task, view.now))
    line = f"{time_bar(task, view)} {elapsed:>5}  {name}: {shorten(labels.description(task), 50)}"
    return f"{line} ({'; '.join(remarks)})" if remarks else line


def time_bar(task: TaskRecord, view: RunView) -> str:
    origin = view.record.top.started
    if task.started is None or origin is None or not view.seconds:
        return "·" * BAR_WIDTH
    start = min(round(max(task.started - origin, 0) / view.seconds * BAR_WIDTH), BAR_WIDTH - 1)
    length = max(round(seconds(task, view.now) / view.seconds * BAR_WIDTH), 1)
    return ("·" * start + "█" * length).ljust(BAR_WIDTH, "·")[:BAR_WIDTH]
