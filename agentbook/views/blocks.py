"""The HTML building blocks of every output: notes, tables, diffs, images and Markdown.

Styles are inline, because Jupyter strips style sheets from a notebook that is not trusted. Colours
are inherited or translucent, so that they suit any theme.

nbconvert's sanitizer is stricter still. It drops styles, and prints as text every tag but a, b,
blockquote, code, div, em, i, li, ol, pre, span, strong, table, td, tr and ul. So the blocks are
made of those, and any other tag goes through `with_fallback`.
"""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentbook.analysis.diffs import Piece, file_name_in, with_readable_names
from agentbook.views import theme
from agentbook.views.escaping import Markup, element, joined
from agentbook.views.labels import truncate
from agentbook.views.markdown import tokens

if TYPE_CHECKING:
    from markdown_it.token import Token

    from agentbook.views.picture import Picture

MAX_NOTE_CHARS = 2_000

RULE = "1px solid rgba(128,128,128,0.28)"
FAINT = "opacity:0.72;font-size:12px"
_CELL = "text-align:left;vertical-align:top;background:transparent;font-size:13px;max-width:none"
_PRE = (
    "white-space:pre-wrap;overflow-wrap:anywhere;font-size:12px;margin:4px 0 8px 0;padding:8px;"
    "border-radius:6px;background:rgba(128,128,128,0.1)"
)
_TINTS = {
    "done": "26,135,84",
    "running": "70,110,230",
    **dict.fromkeys(["failed", "refusal"], "209,52,63"),
    **dict.fromkeys(["limited", "limit", "warning"], "220,140,0"),
}
_HIDDEN_BY_NBCONVERT = "lm-Widget lm-mod-hidden hide"
"""The style sheets of nbconvert's lab and classic templates hide an element with these classes."""
_STRUCK = "text-decoration:line-through"
_BLOCK = "margin:4px 0 8px 0"
_LIST = f"{_BLOCK};padding-left:32px"
_LIST_NUMBER = "display:inline-block;min-width:32px;margin-left:-32px;text-align:right"
_MARKDOWN_ELEMENTS: dict[str, tuple[str, dict[str, str]]] = {
    "p": ("div", {"style": _BLOCK}),
    "ol": ("ol", {"style": _LIST}),
    "blockquote": ("blockquote", {"style": f"{_BLOCK};padding:0 12px;border-left:{RULE}"}),
    "table": ("table", {"style": f"{_BLOCK};border-collapse:collapse;table-layout:auto"}),
    "tr": ("tr", {"style": f"background:none;border-bottom:{RULE}"}),
}
"""The elements that stand for Markdown's own, where those need a style or would not survive."""


def frame(*parts: str) -> Markup:
    """Wrap the parts in the outermost element of an output."""
    # The classes keep MathJax from reading the text between two prices as a formula.
    style = f"font-family:{theme.FONT};font-size:13px;line-height:1.5"
    whole = element("div", *parts, class_="tex2jax_ignore mathjax_ignore", style=style)
    # A notebook that is exported as Markdown holds this HTML as it is. There a blank line would end
    # it, so that the rest is read as Markdown, and a dollar or a backslash would begin a formula.
    pieces = re.split("(<script>.*?</script>)", whole, flags=re.DOTALL)
    pieces[::2] = [
        piece.replace("\n", "&#10;").replace("$", "&#36;").replace("\\", "&#92;")
        for piece in pieces[::2]
    ]
    return Markup("".join(pieces))


def fallback(*parts: str) -> Markup:
    """Parts that are shown only in a sanitized export, which drops the attribute `hidden`."""
    # Jupyter would drop it too, from a notebook that is not trusted, if its value were empty.
    return element("span", *parts, hidden="hidden")


def gap() -> Markup:
    """An empty line in a sanitized export, which has no margins to set two blocks apart."""
    return element("div", "\u00a0", hidden="hidden")


def with_fallback(markup: Markup, *instead: str) -> Markup:
    """Markup with tags that a sanitized export would print as text, and what it shows instead."""
    # The style overrides the classes wherever it is kept, and the sanitizer keeps only the classes.
    shown = element("div", markup, class_=_HIDDEN_BY_NBCONVERT, style="display:block !important")
    return joined(shown, element("div", *instead, hidden="hidden") if any(instead) else "")


def page(title: str, body: str, scripts: Sequence[str]) -> str:
    """A standalone HTML page, whose policy lets it load nothing and run only `scripts`."""
    digests = (
        base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts
    )
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    policy += "script-src " + " ".join(f"'sha256-{digest}'" for digest in digests)
    document = element(
        "html",
        element("meta", charset="utf-8"),
        element("meta", name="viewport", content="width=device-width"),
        element("meta", name="color-scheme", content="light dark"),
        element("meta", http_equiv="Content-Security-Policy", content=policy),
        element("title", title),
        element("body", body, style="max-width:1000px;margin:24px auto;padding:0 16px"),
    )
    return f"<!doctype html>{document}"


def faint(text: str) -> Markup:
    return element("div", text, style=FAINT) if text else Markup()


def badge(kind: str, text: str) -> Markup:
    style = "border-radius:10px;padding:1px 8px;margin:0 8px;font-size:12px;white-space:nowrap"
    return joined(
        fallback(" "), element("span", text, style=f"{tinted(kind)};{style}"), fallback(" ")
    )


def edits(pieces: Sequence[Piece]) -> Markup:
    """A word diff. Its tags need a fallback."""
    tags = {"-": ("del", "failed"), "+": ("ins", "done")}
    words = (
        element(tags[kind][0], piece, style=tinted(tags[kind][1])) if kind in tags else piece
        for kind, piece in pieces
    )
    return joined(*words)


def note(kind: str, text: str) -> Markup:
    """A tinted message. Any lines after the first, such as a traceback, are preformatted."""
    first, _, rest = truncate(text, MAX_NOTE_CHARS).partition("\n")
    style = "border-radius:6px;padding:4px 10px;margin:4px 0;font-size:12px"
    return element("div", first, preformatted(rest), style=f"{tinted(kind)};{style}")


def preformatted(text: str) -> Markup:
    return element("pre", text, style=_PRE) if text else Markup()


def diff(text: str) -> Markup:
    """A coloured git diff, without git's header lines and the contents of binary files."""
    styles = {
        "+": tinted("done"),
        "-": tinted("failed"),
        "@": "opacity:0.6",
        "▸": "font-weight:bold",
    }
    lines = (
        element("div", line or " ", **({"style": styles[line[0]]} if line[:1] in styles else {}))
        for line in plain_diff(text).split("\n")
    )
    return element("pre", *lines, style=_PRE) if text else Markup()


def plain_diff(text: str) -> str:
    """The lines that `diff` shows."""
    text = re.sub(
        r"^GIT binary patch\n(?:(?!diff --git).*\n)*", "(binary)\n", text, flags=re.MULTILINE
    )
    return re.sub(
        r"^diff --git (.*)\n((?:(?:new|old|deleted) .*\n)*)(?:index .*\n)?(?:--- .*\n\+\+\+ .*\n)?",
        lambda header: f"▸ {file_name_in(header[1])}\n{header[2]}",
        with_readable_names(text),
        flags=re.MULTILINE,
    ).rstrip("\n")


def image(
    kind: str, data: bytes, description: str, width: float | None = None, instead: str = ""
) -> Markup:
    """`instead` is what a sanitized export shows, since that can hold no image."""
    size = {} if width is None else {"width": width}
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    style = "max-width:100%;height:auto;margin:0"
    return with_fallback(element("img", src=source, alt=description, style=style, **size), instead)


def picture(drawing: "Picture") -> Markup:
    # Jupyter strips an inline <svg> from a notebook that is not trusted, but shows an <img>.
    return image("svg+xml", drawing.svg().encode(), drawing.description, drawing.width)


def progress(done: int, total: int) -> Markup:
    shape = "height:6px;border-radius:3px"
    width = f"width:{100 * done / total:.1f}%"
    bar = element("div", style=f"{shape};{width};background:rgb({_TINTS['running']})")
    counts = {"aria_valuenow": done, "aria_valuemax": total}
    return element(
        "div", bar, role="progressbar", style=f"{shape};margin:6px 0;{tinted('')}", **counts
    )


def markdown(text: str) -> Markup:
    """An answer as formatted text. Its line breaks are kept, and JSON is left as it is."""
    if _is_json(text):
        return preformatted(text)
    pieces: list[str] = []
    for token in tokens(text):
        if pieces and token.block and token.level == 0 and token.nesting >= 0:
            pieces.append(gap())
        pieces.append(element("div") if token.type == "softbreak" else _rendered(token))
        if number := token.meta.get("number"):
            pieces.append(element("span", f"{number}\u00a0", style=_LIST_NUMBER))
    return Markup("".join(pieces))


def inline(text: str) -> Markup:
    """Render Markdown without wrapping it in a paragraph."""
    return Markup("".join(map(_rendered, tokens(text, is_inline=True))))


def _is_json(text: str) -> bool:
    try:
        return text.lstrip()[:1] in ("{", "[") and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False


def _rendered(token: "Token") -> str:
    """The HTML of one token, which may be only a start tag or an end tag."""
    match token.type:
        case "code_inline":
            return element("code", token.content)
        case "fence" | "code_block":
            code = token.content.removesuffix("\n")
            return preformatted(element("code", code, style="background:none;padding:0"))
        case "s_open":
            return element("span", fallback("~~"), style=_STRUCK).removesuffix("</span>")
        case "s_close":
            return f"{fallback('~~')}</span>"
        case "softbreak":
            return "\n"
        case "hardbreak":
            return element("div")
        case "hr":
            return element("div", fallback("———"), style=f"{_BLOCK};border-top:{RULE}")
    if not token.nesting:
        return joined(token.content)
    if token.hidden or token.tag in ("thead", "tbody"):
        return ""
    tag, attributes = _element_for(token)
    is_bold = token.tag == "th" or token.type.startswith("heading")
    if token.nesting < 0:
        return f"{'</b>' * is_bold}</{tag}>"
    return element(tag, **attributes).removesuffix(f"</{tag}>") + "<b>" * is_bold


def _element_for(token: "Token") -> tuple[str, dict[str, str]]:
    own = {name: str(value) for name, value in token.attrs.items()}
    if token.meta.get("has_own_numbers"):
        # An `ol` would be numbered anew, since the sanitizer drops `start` and `value`.
        if token.tag == "ol":
            return "div", {"role": "list", "style": _LIST}
        return "div", {"role": "listitem"}
    if token.tag in ("th", "td"):
        return "td", {"style": f"{own.get('style', 'text-align:left')};padding:3px 10px"}
    if token.type.startswith("heading"):
        size = {"h1": 18, "h2": 16}.get(token.tag, 14)
        style = f"margin:12px 0 4px 0;font-size:{size}px"
        return "div", {"role": "heading", "aria_level": token.tag[1], "style": style}
    if token.tag == "a":
        # In the same tab, a link would take the place of the notebook.
        return "a", own | {"target": "_blank", "rel": "noopener noreferrer"}
    return _MARKDOWN_ELEMENTS.get(token.tag, (token.tag, own))


def folded(summary: str, *body: str, instead: str | None = None, is_open: bool = False) -> Markup:
    """A section that is collapsed until the reader clicks on `summary`.

    A sanitized export shows it open, or shows `instead` in its place.
    """
    shown = joined(element("div", summary), *body) if instead is None else instead
    return with_fallback(details(summary, *body, is_open=is_open), shown)


def details(summary: str, *body: str, is_open: bool = False) -> Markup:
    """A collapsed section with no fallback, for use inside a `folded` one."""
    inside = element("div", *body, style="margin-left:14px")
    title = element("summary", summary, style="cursor:pointer")
    return element("details", title, inside, **({"open": ""} if is_open else {}))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Markup:
    """A table whose first column, which names the rows, is bold."""
    if not rows:
        return Markup()
    lines: list[list[str]] = [
        [element("b", name, style="white-space:nowrap"), *cells] for name, *cells in rows
    ]
    titles: list[list[str]] = [[faint(title) for title in header]] if header else []
    style = f"{_CELL};padding:3px 18px 3px 0;border-bottom:{RULE}"
    cells = ([element("td", cell, style=style) for cell in row] for row in [*titles, *lines])
    body = (element("tr", *row, style="background:transparent") for row in cells)
    return element("table", *body, style="border-collapse:collapse;margin:6px 0;table-layout:auto")


def columns(parts: Sequence[Sequence[str]], per_row: int) -> Markup:
    """Columns of equal width, `per_row` side by side, with their corresponding parts aligned.

    Without styles, each column follows the one before it.
    """
    cell = f"min-width:0;overflow-wrap:break-word;padding:0 12px;border-left:{RULE}"
    grids = []
    for start in range(0, len(parts), per_row):
        row = parts[start : start + per_row]
        style = "display:grid;grid-auto-flow:column;grid-auto-columns:1fr;margin:6px 0;"
        style += f"grid-template-rows:{' '.join(['auto'] * len(row[0]))}"
        cells = (element("div", part, style=cell) for column in row for part in column)
        grids.append(element("div", *cells, style=style))
    return joined(*grids)


def tinted(kind: str) -> str:
    """The CSS background for a status or a kind of note. Unknown kinds are grey."""
    return f"background:rgba({_TINTS.get(kind, '128,128,128')},0.16)"


def shaded(shade: float | None) -> str:
    """The CSS background for a score, from orange at 0 to blue at 1. No score is grey."""
    if shade is None:
        return tinted("")
    colour = "232,120,12" if shade < 0.5 else "59,130,246"
    return f"background:rgba({colour},{0.06 + 0.8 * abs(shade - 0.5):.2f})"
