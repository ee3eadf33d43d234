"""Embedding the explorer in a saved output or an HTML file.

The output is static HTML, with a script that replaces it with the explorer where scripts may run.
"""

import base64
import gzip
import hashlib
import json
import re
from functools import cache
from pathlib import Path

from agentbook.views import blocks, html, theme
from agentbook.views.escaping import Markup, element, joined
from agentbook.views.explorer.answers import with_answers
from agentbook.views.explorer.entries import StateBuilder
from agentbook.views.explorer.grid_entry import grid_entry
from agentbook.views.output_view import FILE_BUDGET, MAX_BYTES, OutputView, SizeBudget

PARTS = (
    "dom unpack graph timeline search actions inspector handoff overview explorer frames".split()
)


def embedded(output: OutputView, budget: SizeBudget) -> Markup:
    """The static HTML, the explorer's packed state, and the script that starts the explorer."""
    if not output.panels:
        return html.static_html(output, budget)
    entries = StateBuilder(budget).entries(output, unfolded=budget.unfolds)
    if output.grid:
        entries["output/grid/"] = grid_entry(output.grid, budget.grid_text)
    if output.grid and output.group_at and budget.has_every_case:
        places = {(row.case, row.repeat) for row in output.grid.standings.rows}
        for case, repeat in sorted(places - {group.place for group in output.trial_groups}):
            entries[f"output/packed/{case},{repeat}"] = packed_runs(output.group_at(case, repeat))
    state = _packed(json.dumps(entries))
    # A state that is too large already is thrown away, so its answers are not worth formatting.
    may_fit = budget is FILE_BUDGET or len(state) <= MAX_BYTES
    if may_fit and len(formatted := with_answers(entries)) > len(entries):
        state = _packed(json.dumps(formatted))
    has_grid = output.grid is not None
    tag, (loader, explorer) = _tag(has_grid), _scripts(has_grid)
    starter = blocks.with_fallback(joined(element(tag), element("script", Markup(loader))))
    # The packed texts are attributes of a div, which a sanitizer drops. It would print those of any
    # tag that it does not know.
    attributes = f'data-state="{state}" data-{tag}="{_packed_script(explorer)}"'
    return element(
        "div", html.static_html(output, budget), Markup(f"<div {attributes}>{starter}</div>")
    )


def packed_runs(output: OutputView) -> str:
    """One case's whole runs, which the explorer unpacks and adds once the reader opens the case."""
    entries = with_answers(StateBuilder(FILE_BUDGET).entries(output, unfolded=True))
    slots = {name: blocks.frame(part) for name, part in html.slots(output, FILE_BUDGET).items()}
    return _packed(json.dumps({"entries": entries, "slots": slots}))


@cache
def program(entry_point: str, has_grid: bool = False) -> str:
    """The explorer's JavaScript, ending with the entry point "live" or "saved".

    The files are simply concatenated into one scope, so there is no build step and nothing to
    fetch. Every saved output holds this code, so the grid's is left out where it is not needed.
    """
    grid = ["grid"] if has_grid else []
    names = ("explorer", "inspector", *grid)
    sheets = (_minified(f"{name}.css").replace("\n", "") for name in names)
    style = theme.explorer_style() + "".join(sheets)
    parts = (_minified(f"{part}.js") for part in (*PARTS, *grid, entry_point))
    return "\n".join([f"const STYLE = {json.dumps(style)};", *parts])


def scripts() -> list[str]:
    """Every script that a saved output may run, for a page's content security policy."""
    return [*_scripts(has_grid=False), *_scripts(has_grid=True)]


@cache
def _scripts(has_grid: bool) -> tuple[str, str]:
    """The loader script that an output holds, and the explorer script that it unpacks and runs."""
    tag = _tag(has_grid)
    explorer = f'(() => {{\nconst TAG = "{tag}";\n{program("saved", has_grid)}\n}})();'
    packed = f'document.querySelector("[data-{tag}]").getAttribute("data-{tag}")'
    loader = (
        f'if (!customElements.get("{tag}")) unpack({packed}).then((text) => '
        'document.head.append(Object.assign(document.createElement("script"), { text })));'
    )
    return f"(() => {{ {_minified('unpack.js')} {loader} }})();".replace("\n", " "), explorer


def _packed(text: str) -> str:
    """Compress the text as base64, which keeps outputs small and cannot be mistaken for markup."""
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


_packed_script = cache(_packed)


@cache
def _tag(has_grid: bool) -> str:
    """The name of the explorer's custom element, which holds a hash of its code.

    A notebook may have outputs of several agentbook versions, and each must run its own code.
    """
    return f"agentbook-{hashlib.sha256(program('saved', has_grid).encode()).hexdigest()[:8]}"


def _minified(name: str) -> str:
    """The text of a JavaScript or CSS file, without indentation and whole-line comments."""
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return "\n".join(line.strip() for line in lines if not re.match(r"\s*(//|/\*|$)", line))
