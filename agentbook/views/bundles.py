"""What a notebook is sent for each of our objects: HTML, with plain text beside it."""

from collections.abc import Sequence
from pathlib import Path

from agentbook.core.errors import UsageError, shorten
from agentbook.core.records import RunRecord
from agentbook.views import blocks, html, labels, text
from agentbook.views.escaping import Markup, joined, printable
from agentbook.views.panels import Panel
from agentbook.views.picture import WIDTH, Picture, draw

NARROWEST_COLUMN = 500

Bundle = dict[str, str]
Origin = tuple[str, int]
"""The session that a fork came from, and the turns that it kept."""


def of_runs(panels: list[Panel]) -> Bundle:
    drawn = [draw(panel) for panel in panels]
    bundle = _bundle(joined(*map(html.run, panels, drawn)), "\n\n".join(map(text.run, panels)))
    if len(drawn) == 1:
        bundle["image/svg+xml"] = drawn[0].svg()  # For viewers that show no HTML.
    return bundle


def of_comparison(panels: list[Panel], origin: Origin) -> Bundle:
    caption = f"{labels.count(len(panels), 'fork')} of {_origin(origin)}"
    drawn = side_by_side(panels)
    return _bundle(html.comparison(panels, drawn, caption), text.comparison(panels, caption))


def side_by_side(panels: list[Panel]) -> list[Picture]:
    """Pictures for one column each, on one time scale."""
    width = max(WIDTH / min(len(panels), html.COLUMNS), NARROWEST_COLUMN)
    span = max(panel.seconds for panel in panels)
    return [draw(panel, width, span) for panel in panels]


def of_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], caption: str = "", body: str = ""
) -> Bundle:
    below = blocks.preformatted(body, blocks.LONGEST_ANSWER)
    plain = "\n".join(filter(None, [caption, text.table(header, rows), body]))
    return _bundle(joined(blocks.faint(caption), blocks.table(header, rows), below), plain)


def of_remark(message: str) -> Bundle:
    return _bundle(blocks.faint(message), message)


def of_warning(message: str) -> Bundle:
    return _bundle(blocks.note("warning", message), message)


def of_session(
    name: str, origin: Origin | None, model: str | None, records: list[RunRecord]
) -> Bundle:
    caption = [
        f"Session {name}",
        origin and f"a fork of {_origin(origin)}",
        model and f"on {model}",
    ]
    rows = [
        [
            str(turn),
            one.top.agent,
            one.status,
            shorten(one.top.description, 70),
            labels.spending(one),
        ]
        for turn, one in enumerate(records, 1)
    ]
    header = ["turn", "agent", "status", "prompt", "used"]
    return of_table(header, rows, ", ".join(filter(None, caption)))


def of_book(model: str, facts: dict[str, str]) -> Bundle:
    offline = f"{labels.OFFLINE_NOTE}. For Claude, set ANTHROPIC_API_KEY."
    rows = {"model": offline if model == "offline" else model} | facts
    return of_table([], [[name, shorten(fact, 300)] for name, fact in rows.items() if fact])


def of_changes(title: str, diff: str) -> Bundle:
    return _bundle(joined(blocks.faint(title), blocks.diff(diff)), f"{title}\n{diff}")


def save(bundle: Bundle, path: Path) -> None:
    contents = {".html": blocks.page(path.stem, Markup(bundle["text/html"]))}
    if "image/svg+xml" in bundle:
        contents[".svg"] = bundle["image/svg+xml"]
    if path.suffix.lower() not in contents:
        raise UsageError(f"Cannot save as {path.name!r}. End the name in {' or '.join(contents)}.")
    try:
        path.expanduser().write_text(contents[path.suffix.lower()], encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def _origin(origin: Origin) -> str:
    return f"{origin[0]} after {labels.count(origin[1], 'turn')}"


def _bundle(markup: Markup, plain: str) -> Bundle:
    return {"text/html": str(blocks.frame(markup)), "text/plain": printable(plain)}
