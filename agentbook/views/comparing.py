"""A comparison's scoreboard, and the difference of two runs, as HTML that needs no script."""

from agentbook.analysis.diffs import answer_pieces, file_diff
from agentbook.core.errors import shorten
from agentbook.views import blocks
from agentbook.views.allowances import cut
from agentbook.views.escaping import Markup, element, joined
from agentbook.views.panels import Panel
from agentbook.views.plot import plot
from agentbook.views.scoreboard import Cell, Scoreboard

_MARKUP = {"-": ("del", "failed"), "+": ("ins", "done")}


def scoreboard(board: Scoreboard) -> Markup:
    header, rows = board.table
    picture = plot(board) if board.has_ended else None
    table = blocks.table(header, [[_cell(cell) for cell in row] for row in rows])
    return joined(
        element(
            "div",
            blocks.badge("done", "winner") if board.winner else "",
            element("b", board.verdict, style="font-size:16px"),
        ),
        "" if board.has_ended else blocks.progress(*board.progress),
        element("div", table, style="overflow-x:auto"),
        blocks.faint(board.spending),
        *(blocks.note(kind, text) for kind, text in board.notes),
        element("div", blocks.picture(picture), style="margin:8px 0") if picture else "",
    )


def _cell(cell: Cell) -> Markup:
    figure, below = (shorten(text, 60) for text in cell)
    small = element("span", below, style="opacity:0.72;font-size:11px;font-weight:normal")
    return element("span", figure, element("br"), small, style="white-space:nowrap;line-height:1.3")


def difference(first: Panel, second: Panel, longest: int) -> Markup:
    def marked(kind: str, text: str) -> str:
        tag, tint = _MARKUP.get(kind, ("", ""))
        return element(tag, text, style=blocks.tinted(tint)) if tag else text

    pieces = answer_pieces(*(cut(one.record.top.text, longest) for one in (first, second)))
    files = cut(file_diff(first.record, second.record), longest)
    key = joined(marked("-", f"only in {first.title}"), " ", marked("+", f"only in {second.title}"))
    is_same = all(kind == " " for kind, _ in pieces)
    return joined(
        blocks.faint("The answers are the same." if is_same else key),
        "" if is_same else blocks.preformatted(joined(*(marked(*piece) for piece in pieces))),
        blocks.faint(
            f"The files, from {first.title} to {second.title}"
            if files
            else "The files are the same."
        ),
        blocks.diff(files),
    )
