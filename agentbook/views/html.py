"""Runs and comparisons as static HTML, which needs no script.

Where scripts may run, the explorer shows the elements that have a `slot` attribute inside its own
view, and hides the rest.
"""

from itertools import groupby

from agentbook.analysis.diagnosis.facts import Diagnosis
from agentbook.analysis.diffs import answer_pieces, file_diff
from agentbook.analysis.timing import seconds
from agentbook.core.errors import shorten
from agentbook.core.outputs import Artifact, Finding, source_of
from agentbook.core.records import TaskRecord
from agentbook.core.schemas import to_json
from agentbook.views import blocks, labels, text
from agentbook.views.case_grid import CaseGrid, GridCell
from agentbook.views.escaping import Markup, element, joined
from agentbook.views.labels import truncate
from agentbook.views.markdown import words_in
from agentbook.views.output_view import OutputView, SizeBudget, TrialGroup
from agentbook.views.picture import Picture, plot
from agentbook.views.run_view import RunView
from agentbook.views.scoreboard import Cell, Scoreboard

MAX_FINDINGS = 200
MAX_ARTIFACTS = 8
MAX_DIAGNOSES = 12
MAX_GIST_CHARS = 200
MAX_CASE_CHARS = 80
MAX_UNWRAPPED_CHARS = 28
FIGURE_WIDTH = 480


_FIGURE_COLOURS = {"failed": ";color:#e5484d", "limited": ";color:#c77c02"}


def static_html(output: OutputView, budget: SizeBudget) -> Markup:
    """The whole output. Only the runs that are shown first get a picture and task details."""
    parts: list[list[str]] = [
        [
            joined(
                blocks.gap() if index else "",
                element("div", head(output, view), slot=f"head{index}"),
            ),
            _image(picture) if index < len(output.in_front) else "",
            element("div", _foot(view, budget), slot=f"foot{index}"),
            joined(_folded_diagnoses(view), _tasks(view, budget))
            if index < len(output.in_front)
            else "",
        ]
        for index, (view, picture) in enumerate(zip(output.panels, output.pictures, strict=True))
    ]
    if output.board:
        return _comparison(output, output.board, parts, budget)
    return joined(blocks.faint(output.caption), *(part for column in parts for part in column))


def slots(output: OutputView, budget: SizeBudget) -> dict[str, Markup]:
    """By slot, the parts of the runs' static HTML that the explorer shows."""
    heads = {f"head{index}": head(output, view) for index, view in enumerate(output.panels)}
    feet = {f"foot{index}": _foot(view, budget) for index, view in enumerate(output.panels)}
    return heads | feet | _differences(output, budget)


def _foot(view: RunView, budget: SizeBudget) -> Markup:
    return joined(notes(view), _answer_and_products(view, budget))


def _differences(output: OutputView, budget: SizeBudget) -> dict[str, Markup]:
    panels = output.panels
    return {
        f"diff{first}-{second}": difference(panels[first], panels[second], budget.text)
        for first, second in output.pairs
    }


def head(output: OutputView, view: RunView) -> Markup:
    """A run's title, status and headline figures."""
    status = view.record.status
    title = element(
        "div",
        element("b", shorten(view.title, 100), style="font-size:16px"),
        blocks.badge(status, f"{labels.MARKS[status]} {labels.run_status(view.record)}"),
        blocks.fallback("· ") if view.subtitle else "",
        element("span", shorten(view.subtitle, 300), style=blocks.FAINT),
    )
    size, gap = (17, 28) if output.columns == 1 else (14, 16)
    figures = (
        element(
            "span",
            blocks.fallback(" · ") if index else "",
            element(
                "b",
                value,
                style=f"display:block;font-size:{size}px{_FIGURE_COLOURS.get(label, '')}",
            ),
            blocks.fallback(" "),
            element("span", label, style="opacity:0.72;font-size:11px"),
            style=f"display:inline-block;margin:4px {gap}px 4px 0;line-height:1.2",
        )
        for index, (value, label) in enumerate(view.headline)
    )
    prompt = "" if output.kind == "run" else shorten(view.record.top.description, 300)
    return joined(title, element("div", *figures), element("i", prompt) if prompt else "")


def notes(view: RunView) -> Markup:
    """The run's notes. The explorer adds a link to each that `data-about` ties to a task."""
    parts = ((blocks.note(*note), number) for note, number in view.notes.items())
    return joined(
        *(element("div", note, data_about=number) if number else note for note, number in parts)
    )


def _image(picture: Picture) -> Markup:
    return element("div", blocks.picture(picture), style="margin:8px 0;text-align:center")


def _outline(view: RunView, budget: SizeBudget) -> Markup:
    """The graph as nested lists: the stages, and their tasks with the start of each answer."""
    shown = text.with_ancestors(text.most_notable(view)[: budget.static_tasks])
    max_chars = budget.static_text // 3

    def stages(parent: TaskRecord) -> Markup:
        items = []
        by_presence = groupby(parent.stages, lambda stage: any(task in shown for task in stage))
        for is_shown, group in by_presence:
            if not is_shown:
                left_out = labels.count(sum(map(len, group)), "task")
                items.append(element("li", f"… {left_out}, in run.tasks"))
                continue
            for stage in group:
                lines = [line(task) for task in stage if task in shown]
                if rest := labels.rest(stage, len(lines), "run.tasks"):
                    lines.append(element("li", rest))
                title = text.stage_title(stage, view, is_first=not items)
                items.append(element("li", element("i", title), element("ul", *lines)))
        return element("ul", *items) if items else Markup()

    def line(task: TaskRecord) -> Markup:
        facts = [shorten(labels.description(task), 80), labels.duration(seconds(task, view.now))]
        facts += [labels.status(task)] * (task.status != "done") + labels.traits(task)
        if feeders := view.feeders(task):
            facts.append(shorten("uses " + ", ".join(f"#{number}" for number in feeders), 40))
        return element(
            "li",
            element("b", f"{labels.MARKS[task.status]} {task.agent} #{view.numbers[task]}"),
            f" {' · '.join(filter(None, facts))}",
            element("div", _gist(task, max_chars)),
            stages(task),
        )

    return stages(view.record.top)


def _gist(task: TaskRecord, max_chars: int) -> str:
    """The start of the task's answer, or its error without the traceback."""
    gist = (task.error or "").partition("\n")[0] or words_in(task.text[: 3 * MAX_GIST_CHARS])
    return shorten(gist, min(max_chars, MAX_GIST_CHARS))


def _answer_and_products(view: RunView, budget: SizeBudget) -> Markup:
    """The run's answer, its artifacts, and the diffs of the worktrees that it kept."""
    top, style = view.record.top, "margin-top:8px;overflow-wrap:anywhere"
    title = joined(blocks.gap(), blocks.faint(view.answer_title))
    answer = joined(title, _result(top, budget)) if top.text else ""
    artifacts, changes = view.artifacts, view.changes
    max_changes = budget.static_tasks
    max_diff_chars = budget.answer // max(min(len(changes), max_changes), 1)
    return joined(
        element("div", answer, style=style),
        *(_artifact(artifact, caption, budget) for caption, artifact in artifacts[:MAX_ARTIFACTS]),
        blocks.faint(labels.rest(artifacts, MAX_ARTIFACTS, "run.artifacts")),
        *(
            _change(caption, truncate(diff, max_diff_chars))
            for caption, diff in changes[:max_changes]
        ),
        blocks.faint(labels.rest(changes, max_changes, "%tasks")),
    )


def _change(caption: str, diff: str) -> Markup:
    plain = joined(element("div", caption), blocks.preformatted(blocks.plain_diff(diff)))
    return blocks.folded(caption, blocks.diff(diff), instead=plain)


def _result(task: TaskRecord, budget: SizeBudget) -> Markup:
    output = task.output
    if output is None or output == []:
        return blocks.markdown(truncate(task.text, budget.answer))
    if isinstance(output, list) and all(isinstance(item, Finding) for item in output):
        max_findings = min(MAX_FINDINGS, budget.answer // 250)
        rows = [
            [
                truncate(source_of(finding) or "none", budget.text),
                truncate(finding.claim, budget.text),
            ]
            for finding in output[:max_findings]
        ]
        rest = labels.rest(output, max_findings, "run.findings")
        return joined(blocks.table(["source", "finding"], rows), blocks.faint(rest))
    return blocks.preformatted(truncate(to_json(output, indent=2), budget.answer))


def _artifact(artifact: Artifact, caption: str, budget: SizeBudget) -> Markup:
    if artifact.kind != "json" and len(artifact.data) > budget.figure_bytes:
        shown = blocks.faint("It is too large to be kept in the notebook.")
    elif artifact.kind == "figure":
        remark = element("i", "A sanitized export leaves the figure out.")
        shown = blocks.image("png", artifact.data, artifact.name, FIGURE_WIDTH, remark)
    elif artifact.preview:
        shown = blocks.table(artifact.preview[0], [row for row in artifact.preview[1:] if row])
    else:
        shown = blocks.preformatted(
            truncate(artifact.data.decode(errors="replace"), budget.static_text)
        )
    code = blocks.folded(
        element("span", "The code that made it", style=blocks.FAINT),
        blocks.preformatted(truncate(artifact.code, budget.text)),
    )
    return element("div", blocks.faint(shorten(caption, 200)), shown, code, style="margin:10px 0")


def _tasks(view: RunView, budget: SizeBudget) -> Markup:
    """The tasks' details, failures first, and the outline where those cannot be shown."""
    if not (tasks := text.most_notable(view)):
        return Markup()
    listed = [task for task in tasks if budget.has_static_details or task.status != "done"]
    del listed[budget.static_tasks :]
    title = element("span", "What each subagent was told, and what it answered", style=blocks.FAINT)
    rest = blocks.faint(labels.rest(tasks, len(listed), "run.tasks"))
    details = [*(_task(task, view, budget.static_text) for task in listed), rest]
    outline = joined(blocks.gap(), blocks.faint("Tasks"), _outline(view, budget))
    if budget.has_static_details:
        return blocks.folded(title, *details, instead=outline)
    return joined(
        blocks.folded(title, *details, instead="") if listed else "",
        element("div", outline, style="max-height:240px;overflow:auto;font-size:12px"),
    )


def _task(task: TaskRecord, view: RunView, max_chars: int) -> Markup:
    number, description = view.numbers[task], shorten(labels.description(task), 80)
    facts = [labels.status(task), *labels.traits(task)]
    if not task.is_supposed:
        facts += [labels.duration(seconds(task, view.now)), labels.spending(task)]
    texts = [("Told", task.prompt), *(("Your message", one.text) for one in task.messages)]
    parts = [(name, blocks.preformatted(truncate(told, max_chars))) for name, told in texts]
    parts += [
        (labels.answer_title(task), blocks.markdown(truncate(task.text, max_chars))),
        ("Error", blocks.preformatted(truncate(task.error or "", max_chars))),
    ]
    status = f"{labels.MARKS[task.status]} {labels.status(task)}"
    badge = "" if task.status == "done" else blocks.badge(task.status, status)
    return blocks.details(
        joined(f"#{number} ", element("b", task.agent), f" {description}", badge),
        blocks.faint(" · ".join(facts)),
        *(joined(blocks.faint(name), part) for name, part in parts if part),
    )


def diagnoses(problems: list[Diagnosis]) -> Markup:
    entries = (
        element(
            "div",
            element("b", diagnosis.problem),
            blocks.badge("", "heuristic") if diagnosis.heuristic else "",
            element("div", diagnosis.evidence),
            element("div", element("i", "Fix: "), diagnosis.fix),
            style=f"border-left:{blocks.RULE};padding-left:10px;margin:8px 0",
        )
        for diagnosis in problems
    )
    return joined(*entries)


def _folded_diagnoses(view: RunView) -> Markup:
    if not (found := view.diagnoses):
        return Markup()
    return blocks.folded(
        element("span", f"Diagnosis: {labels.count(len(found), 'problem')}", style=blocks.FAINT),
        diagnoses(found[:MAX_DIAGNOSES]),
        blocks.faint(labels.rest(found, MAX_DIAGNOSES, "run.diagnose()")),
    )


def _comparison(
    output: OutputView, board: Scoreboard, parts: list[list[str]], budget: SizeBudget
) -> Markup:
    def columns(group: TrialGroup) -> Markup:
        return blocks.columns([parts[index] for index in group.panels], output.columns)

    def title(group: TrialGroup) -> str:
        if not (output.grid and output.grid.cases > 1):
            return group.title
        return f"{group.title}: {shorten(output.grid.rows[group.place[0]].text, MAX_CASE_CHARS)}"

    def in_brief(group: TrialGroup) -> Markup:
        runs = (_in_brief(output.panels[index], budget) for index in group.panels)
        return joined(blocks.gap(), element("div", title(group)), element("ul", *runs))

    differences = [
        element("div", part, slot=name) for name, part in _differences(output, budget).items()
    ]
    return joined(
        blocks.faint(output.caption),
        element("div", scoreboard(board), slot="scoreboard"),
        _excerpt(output.grid) if output.grid else "",
        *(
            joined(blocks.gap(), blocks.faint(title(first)), columns(first))
            for first in output.trial_groups[:1]
        ),
        *(
            blocks.folded(
                element("span", title(group), style=blocks.FAINT),
                columns(group),
                instead=in_brief(group),
            )
            for group in output.trial_groups[1:]
        ),
        blocks.faint(_runs_left_out(output)),
        blocks.folded(element("span", "Differences", style=blocks.FAINT), *differences, instead="")
        if differences
        else "",
    )


def _runs_left_out(output: OutputView) -> str:
    rows = output.grid.standings.rows if output.grid else []
    left_out = len(rows) - len(output.panels)
    return f"… and {labels.count(left_out, 'more run')}, in to_pandas()" if left_out > 0 else ""


def _in_brief(view: RunView, budget: SizeBudget) -> Markup:
    top = view.record.top
    facts = " · ".join([labels.run_status_with_failures(view.record), *view.figures])
    gist = element("div", _gist(top, budget.static_text))
    return element("li", element("b", shorten(view.title, 100)), f" {facts}", gist)


def _excerpt(grid: CaseGrid) -> Markup:
    """The cases with most disagreement, which stand for the grid where no script runs."""
    if not grid.excerpt:
        return Markup()

    def shaded(cell: GridCell) -> Markup:
        tint = blocks.shaded(grid.scores[0].shade(cell))
        style = f"{tint};padding:1px 10px;border-radius:4px;white-space:nowrap"
        return element("span", str(cell), style=style)

    title, header, rows = grid.excerpt
    lines = [[label, preview, *map(shaded, cells)] for label, preview, cells in rows]
    return joined(blocks.faint(title), blocks.table(header, lines))


def scoreboard(board: Scoreboard) -> Markup:
    """A comparison's verdict, table and notes, and its plot once it has ended."""
    header, rows = board.table
    picture = plot(board) if board.has_ended else None
    table = blocks.table(header, [[_cell(cell) for cell in row] for row in rows])
    return joined(
        element(
            "div",
            blocks.badge("done", "winner") if board.winner else "",
            element("b", board.verdict, style="font-size:16px;overflow-wrap:break-word"),
        ),
        "" if board.has_ended else blocks.progress(*board.progress),
        element("div", table, style="overflow-x:auto"),
        blocks.faint(board.spending),
        *(blocks.note(*note) for note in board.notes),
        element("div", blocks.picture(picture), style="margin:8px 0") if picture else "",
    )


def _cell(cell: Cell) -> Markup:
    figure, below = (shorten(text, 60) for text in cell)
    small = element("div", below, style="opacity:0.72;font-size:11px;font-weight:normal")
    # A branch's long label would otherwise push the figures out of sight.
    is_long = len(figure) > MAX_UNWRAPPED_CHARS
    fit = (
        "white-space:normal;width:200px;overflow-wrap:break-word"
        if is_long
        else "white-space:nowrap"
    )
    return element("div", figure, small, style=f"{fit};line-height:1.3")


def difference(first: RunView, second: RunView, max_chars: int) -> Markup:
    """How two runs differ in their answers and in their files."""
    pieces = answer_pieces(*(truncate(view.record.top.text, max_chars) for view in (first, second)))
    files = truncate(file_diff(first.record, second.record), max_chars)
    legend = [("-", f"only in {first.title}"), (" ", " "), ("+", f"only in {second.title}")]
    words = blocks.with_fallback(
        joined(blocks.faint(blocks.edits(legend)), blocks.preformatted(blocks.edits(pieces))),
        blocks.faint(text.word_diff(legend)),
        blocks.preformatted(text.word_diff(pieces)),
    )
    is_same = all(kind == " " for kind, _ in pieces)
    return joined(
        blocks.faint("The answers are the same.") if is_same else words,
        blocks.faint(
            f"The files, from {first.title} to {second.title}"
            if files
            else "The files are the same."
        ),
        blocks.diff(files),
    )
