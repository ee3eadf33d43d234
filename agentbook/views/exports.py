"""Exporting runs: as rows for pandas and CSV, and as HTML, SVG, Mermaid or GraphML files."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agentbook.analysis.timing import WORK, seconds
from agentbook.core.errors import UsageError, shorten
from agentbook.core.paths import path_from, writing_to
from agentbook.views import blocks, labels
from agentbook.views.escaping import printable
from agentbook.views.output_view import FILE_BUDGET, OutputView
from agentbook.views.run_view import RunView

TASK_COLUMNS = (
    "id agent parent stage description status background critical started seconds "
    "queued_seconds model_seconds tool_seconds retry_seconds input_tokens output_tokens "
    "cache_read_tokens cache_write_tokens cost prompt text error reused edited supposed messages "
    "approval_seconds"
).split()


def data_frame(columns: Sequence[str], rows: list[list[Any]], first: int = 0) -> Any:
    try:
        import pandas
    except ImportError:
        raise UsageError("to_pandas() needs pandas. Install it.") from None
    return pandas.DataFrame(rows, range(first, first + len(rows)), columns)


def csv_of(columns: Sequence[str], rows: list[list[Any]]) -> str:
    """The rows as CSV. It starts with a byte-order mark, without which Excel misreads UTF-8."""
    # Quote every text, so that a spreadsheet that splits at semicolons cannot split a cell.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_escape_formula(cell) for cell in row] for row in [columns, *rows])
    return f"\ufeff{text.getvalue()}"


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before a text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if re.match(r"\s*[=+\-@＝＋－＠]|[\t\r]", text) else text


def task_rows(view: RunView) -> list[list[Any]]:
    """A row for each task, with its values in the order of `TASK_COLUMNS`."""
    rows = []
    for task in view.record.tasks:
        usage, spans = task.usage, view.spans[task]
        *phases, approval = (
            sum((span.end or view.now) - span.start for span in spans if span.phase == phase)
            for phase in ("queued", *WORK, "approval")
        )
        rows.append(
            [
                *(task.id, task.agent, task.parent and task.parent.id, task.asked_in),
                *(task.description, task.status, task.background, task in view.critical_path),
                *(task.started and task.started - view.origin, seconds(task, view.now), *phases),
                *(usage.input_tokens, usage.output_tokens),
                *(usage.cache_read_tokens, usage.cache_write_tokens, task.cost),
                *(task.prompt, task.text, task.error),
                *(task.reused, bool(labels.edited_parts(task)), task.is_supposed),
                [message.text for message in task.messages],
                approval,
            ]
        )
    return rows


def save(output: OutputView, path: Path, more: Mapping[str, Callable[[], str]] = {}) -> None:
    """Write the format that the path's suffix names. `more` has writers for further suffixes."""
    from agentbook.views.explorer.embedding import embedded, scripts

    writers: dict[str, Callable[[], str]] = {
        ".html": lambda: blocks.page(
            path.stem, blocks.frame(embedded(output, FILE_BUDGET)), scripts()
        ),
        **more,
    }
    if output.kind == "run":
        writers |= {
            ".svg": lambda: output.unfolded[0].svg(),
            ".mmd": lambda: mermaid(output.panels[0]),
            ".graphml": lambda: graphml(output.panels[0]),
        }
    if path.suffix.lower() not in writers:
        raise UsageError(f"Cannot save as {path.name!r}. End the name in {' or '.join(writers)}.")
    text = writers[path.suffix.lower()]()
    with writing_to(path):
        path_from(path).write_text(text, encoding="utf-8", newline="")


def mermaid(view: RunView) -> str:
    graph, lines = view.graph, ["flowchart TD"]
    names = {key: f"n{index}" for index, key in enumerate(graph)}
    for key, node in graph.nodes(data=True):
        if node["kind"] == "response":
            lines.append(f'  {names[key]}(["{_mermaid_text(node["agent"])}"])')
    for stage in (stage for parent in view.record.everyone for stage in parent.stages):
        cards = []
        for task in stage:
            mark, title = labels.MARKS[task.status], f"{task.agent} #{view.numbers[task]}"
            texts = filter(None, [title, labels.description(task), ", ".join(labels.traits(task))])
            label = f"{mark} {'<br>'.join(map(_mermaid_text, texts))}"
            cards.append(f'  {names[task.key]}["{label}"]')
        band = f'  subgraph band_{names[stage[0].key]}["{view.stage_label(stage)}"]'
        lines += [band, *(f"  {card}" for card in cards), "  end"] if len(stage) > 1 else cards
    for source, target, edge in graph.edges(data=True):
        arrow = "-.->" if edge["kind"] == "data" else "-->"
        lines.append(f"  {names[source]} {arrow} {names[target]}")
    return "\n".join(lines) + "\n"


def _mermaid_text(text: str) -> str:
    """Write punctuation as character codes, so that it cannot end the label or act as Markdown."""
    # Mermaid looks for formulas and icons after it has decoded the codes. An invisible word joiner
    # after "$" and ":" keeps it from finding any.
    line = re.sub(r"\$|:(?=fa-)", "\\g<0>\u2060", shorten(printable(text), 60))
    return re.sub(r"[^\w ,?]|_", lambda match: f"#{ord(match[0])};", line) or " "


def graphml(view: RunView) -> str:
    import networkx

    graph = view.graph.copy()
    for task in view.record.tasks:
        edited = bool(labels.edited_parts(task))
        graph.nodes[task.key].update(reused=task.reused, edited=edited, supposed=task.is_supposed)
    for _, node in graph.nodes(data=True):
        node["inherits"] = ",".join(node.get("inherits", ())) or None
        for name, value in list(node.items()):
            if value is None:
                del node[name]
            elif isinstance(value, str):
                node[name] = printable(value)
    return "\n".join(networkx.generate_graphml(graph)) + "\n"
