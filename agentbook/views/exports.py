"""Runs as files, by the ending of the name."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from agentbook.core.errors import UsageError, shorten
from agentbook.core.paths import path_from, writing_to
from agentbook.views import blocks, labels
from agentbook.views.allowances import WHOLE
from agentbook.views.escaping import printable
from agentbook.views.explorer.embedding import embedded, scripts
from agentbook.views.panels import Panel
from agentbook.views.scenes import Scene


def save(scene: Scene, path: Path, more: Mapping[str, Callable[[], str]] = {}) -> None:
    writers: dict[str, Callable[[], str]] = {
        ".html": lambda: blocks.page(path.stem, blocks.frame(embedded(scene, WHOLE)), scripts()),
        **more,
    }
    if scene.kind == "run":
        writers |= {
            ".svg": lambda: scene.unfolded[0].svg(),
            ".mmd": lambda: mermaid(scene.panels[0]),
            ".graphml": lambda: graphml(scene.panels[0]),
        }
    if path.suffix.lower() not in writers:
        raise UsageError(f"Cannot save as {path.name!r}. End the name in {' or '.join(writers)}.")
    text = writers[path.suffix.lower()]()
    with writing_to(path):
        path_from(path).write_text(text, encoding="utf-8", newline="")


def mermaid(panel: Panel) -> str:
    graph, lines = panel.graph, ["flowchart TD"]
    names = {key: f"n{index}" for index, key in enumerate(graph)}
    for key, node in graph.nodes(data=True):
        if node["kind"] == "response":
            lines.append(f'  {names[key]}(["{_literal(node["agent"])}"])')
    for stage in (stage for parent in panel.record.everyone for stage in parent.stages):
        cards = [
            f'  {names[task.key]}["{labels.MARKS[task.status]} '
            f'{_literal(f"{task.agent} #{panel.numbers[task]}")}<br>{_literal(task.description)}"]'
            for task in stage
        ]
        band = f'  subgraph band_{names[stage[0].key]}["{panel.stage_label(stage)}"]'
        lines += [band, *(f"  {card}" for card in cards), "  end"] if stage[1:] else cards
    for source, target, edge in graph.edges(data=True):
        arrow = "-.->" if edge["kind"] == "data" else "-->"
        lines.append(f"  {names[source]} {arrow} {names[target]}")
    return "\n".join(lines) + "\n"


def _literal(text: str) -> str:
    """As character codes, nothing can end the label or be read as Markdown or a formula."""
    # Mermaid looks for formulas and icons after decoding, so an invisible joiner breaks those up.
    line = re.sub(r"\$|:(?=fa-)", "\\g<0>\u2060", shorten(printable(text), 60))
    return re.sub(r"[^\w ,?]|_", lambda match: f"#{ord(match[0])};", line) or " "


def graphml(panel: Panel) -> str:
    import networkx

    graph = panel.graph.copy()
    for _, node in graph.nodes(data=True):
        node["inherits"] = ",".join(node.get("inherits", ())) or None
        for name, value in list(node.items()):
            if value is None:
                del node[name]
            elif isinstance(value, str):
                node[name] = printable(value)
    return "\n".join(networkx.generate_graphml(graph)) + "\n"
