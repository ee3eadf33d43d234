"""Runs as HTML."""

from agentbook.analysis.timing import seconds
from agentbook.core.artifacts import Artifact
from agentbook.core.errors import shorten
from agentbook.core.findings import Finding, source_of
from agentbook.core.records import TaskRecord
from agentbook.core.schemas import to_json
from agentbook.views import blocks, labels
from agentbook.views.escaping import Markup, element, joined
from agentbook.views.panels import Panel
from agentbook.views.picture import Picture

MOST_TASKS = 40
MOST_FINDINGS = 200
MOST_ARTIFACTS = 8
FIGURE_WIDTH = 480
COLUMNS = 3


def run(panel: Panel, picture: Picture) -> Markup:
    return joined(
        headline(panel),
        _image(picture),
        notes(panel),
        _answer(panel),
        _products(panel),
        _tasks(panel),
    )


def comparison(panels: list[Panel], pictures: list[Picture], caption: str) -> Markup:
    parts = [
        [
            joined(headline(panel), element("i", shorten(panel.record.top.description, 300))),
            _image(picture),
            joined(notes(panel), _answer(panel), _products(panel)),
            _tasks(panel),
        ]
        for panel, picture in zip(panels, pictures, strict=True)
    ]
    return joined(blocks.faint(caption), blocks.columns(parts, COLUMNS))


def headline(panel: Panel) -> Markup:
    status = panel.record.status
    title = element(
        "div",
        element("b", panel.title, style="font-size:15px"),
        blocks.badge(status, f"{labels.MARKS[status]} {status}"),
        element("span", " · ".join(panel.figures), style="display:inline-block"),
        style="margin-top:4px",
    )
    return joined(title, blocks.faint(panel.subtitle))


def notes(panel: Panel) -> Markup:
    return joined(*(blocks.note(kind, text) for kind, text in panel.notes))


def _image(picture: Picture) -> Markup:
    # A notebook that is not trusted strips an inline <svg>, but shows this.
    image = blocks.image("svg+xml", picture.svg().encode(), picture.description, picture.width)
    return element("div", image, style="margin:8px 0;text-align:center")


def _answer(panel: Panel) -> Markup:
    top = panel.record.top
    if not top.text:
        return Markup()
    style = f"border-top:{blocks.RULE};padding-top:6px;overflow-wrap:anywhere"
    return element("div", blocks.faint(panel.answer_title), _result(top), style=style)


def _result(task: TaskRecord) -> Markup:
    output = task.output
    if output is None or output == []:
        return blocks.markdown(task.text)
    if isinstance(output, list) and all(isinstance(item, Finding) for item in output):
        rows = [[source_of(found) or "none", found.claim] for found in output[:MOST_FINDINGS]]
        rest = labels.rest(output, MOST_FINDINGS, "run.findings")
        return joined(blocks.table(["source", "finding"], rows), blocks.faint(rest))
    return blocks.preformatted(to_json(output, indent=2), blocks.LONGEST_ANSWER)


def _products(panel: Panel) -> Markup:
    """What the run left besides its answer."""
    parts = [_artifact(artifact, caption) for caption, artifact in panel.artifacts[:MOST_ARTIFACTS]]
    parts.append(blocks.faint(labels.rest(panel.artifacts, MOST_ARTIFACTS, "run.artifacts")))
    parts += [
        blocks.folded(caption, blocks.diff(diff)) for caption, diff in panel.changes[:MOST_TASKS]
    ]
    return joined(*parts, blocks.faint(labels.rest(panel.changes, MOST_TASKS, "%tasks")))


def _artifact(artifact: Artifact, caption: str) -> Markup:
    if artifact.kind == "figure":
        shown = blocks.image("png", artifact.data, artifact.name, FIGURE_WIDTH)
    elif artifact.preview:
        shown = blocks.table(artifact.preview[0], [row for row in artifact.preview[1:] if row])
    else:
        shown = blocks.preformatted(
            artifact.data[: 2 * blocks.LONGEST_DETAIL].decode(errors="replace")
        )
    code = blocks.folded(
        element("span", "The code that made it", style=blocks.FAINT),
        blocks.preformatted(artifact.code, blocks.LONGEST_DIFF),
    )
    return element("div", blocks.faint(caption), shown, code, style="margin:10px 0")


def _tasks(panel: Panel) -> Markup:
    if not (tasks := panel.record.tasks):
        return Markup()
    return blocks.folded(
        element("span", "What each subagent was told, and what it answered", style=blocks.FAINT),
        *(_task(task, panel) for task in tasks[:MOST_TASKS]),
        blocks.faint(labels.rest(tasks, MOST_TASKS, "run.tasks")),
    )


def _task(task: TaskRecord, panel: Panel) -> Markup:
    number, description = panel.numbers[task], shorten(task.description, 80)
    facts = [
        task.status,
        labels.duration(seconds(task, panel.now)),
        labels.spending(task),
        labels.count(len(task.calls), "tool call"),
        task.id,
    ]
    answered = "Answered, by steps" if task.scripted else "Answered"
    parts = {"Told": task.prompt, answered: task.text, "Error": task.error}
    return blocks.folded(
        joined(f"#{number} ", element("b", task.agent), f" {description}"),
        blocks.faint(" · ".join(facts)),
        *(
            joined(blocks.faint(name), blocks.preformatted(text))
            for name, text in parts.items()
            if text
        ),
    )
