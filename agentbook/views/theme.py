"""The picture's colours and styles, for light and dark surroundings."""

import re
from string import Template

FONT = "system-ui,-apple-system,'Segoe UI',Helvetica,Arial,sans-serif"

_LIGHT = {
    "paper": "#ffffff",
    "card": "#ffffff",
    "border": "#cfd5df",
    "ink": "#1b2230",
    "faint": "#5c6677",
    "line": "#98a2b3",
    "track": "#e7eaf0",
    "band": "#eef3ff",
    "accent": "#3358d4",
    "nest": "#f7f8fa",
    "pill": "#273043",
    "on_pill": "#ffffff",
    "data": "#9a4bc9",
    "done": "#1a8754",
    "failed": "#d1343f",
    "limited": "#b26a00",
}
_DARK = {
    "paper": "#111111",
    "card": "#20242c",
    "border": "#3e4553",
    "ink": "#e9ecf2",
    "faint": "#a3acbb",
    "line": "#6f7a8c",
    "track": "#353b47",
    "band": "#171f36",
    "accent": "#8da6ff",
    "nest": "#181a1f",
    "pill": "#dde2ec",
    "on_pill": "#161a22",
    "data": "#cf95f2",
    "done": "#4cc38a",
    "failed": "#ff7b82",
    "limited": "#f0b355",
}

_COLOURS = Template(
    """
.paper{fill:$paper}text{fill:$ink}.faint{fill:$faint}
.card{fill:$card;stroke:$border}.nest{fill:$nest;stroke:$border}
.group{fill:$card;stroke:$border}.band{fill:$band}.accent{fill:$accent}.track{fill:$track}
.pill{fill:$pill}.on-pill{fill:$on_pill}.pending .pill{fill:$paper;stroke:$line}
.pending .on-pill{fill:$faint}.link{color:$line}.link.data{color:$data}
.done{color:$done}.running{color:$accent}.failed{color:$failed}
.limited{color:$limited}.queued,.cancelled{color:$faint}
.running .card,.failed .card,.limited .card{stroke:currentColor}
.link.critical{color:$ink}.critical.done .card{stroke:$ink}
.reused.done{color:$line}.reused .card{fill:$nest}.reused text{fill:$faint}
.edited .card{stroke:$data}.critical.done.edited .card{stroke:$data}.edited .accent{fill:$data}
.over-failure.done .card,.over-failure.done.critical .card{stroke:$failed}
text.alarm,.reused text.alarm{fill:$failed}
.tint{fill:currentColor}.mark{fill:none;stroke:$card}
""".replace("\n", "")
)

_SHAPES = (
    f".agentbook{{font-family:{FONT};font-size:11px}}"
    ".strong,.alarm{font-weight:600}.name{font-size:13px}"
    ".on-pill{font-size:12px}"
    ".end{text-anchor:end}.middle{text-anchor:middle}"
    ".stroke{fill:none;stroke:currentColor;stroke-width:1.4}"
    ".mark{stroke-width:1.7;stroke-linecap:round;stroke-linejoin:round}"
    ".data .stroke{stroke-dasharray:1.5 4;stroke-linecap:round;stroke-width:1.8}"
    ".pending{stroke-dasharray:3 3}.link.pending{opacity:.6}"
    ".background .card{stroke-dasharray:6 3}"
    ".link.critical .stroke{stroke-width:2.6}.critical .card,.edited .card{stroke-width:2}"
    ".tiles{fill:currentColor;fill-rule:evenodd}.tiles.done{opacity:.7}"
    ".tiles.failed,.tiles.cancelled{stroke:currentColor;stroke-width:2}"
)


def picture_style(classes: set[str]) -> str:
    """The CSS of a standalone picture. In an `<img>`, its dark mode follows the page around it.

    A notebook holds each picture twice, so it gets only the rules for the `classes` that it uses.
    """

    def applies(rule: str) -> bool:
        selectors = rule.partition("{")[0].split(",")
        return any(classes.issuperset(re.findall(r"\.([\w-]+)", one)) for one in selectors)

    sheets = (_SHAPES, _COLOURS.substitute(_LIGHT), _COLOURS.substitute(_DARK))
    shapes, light, dark = ("".join(filter(applies, re.findall(".*?}", one))) for one in sheets)
    return f"{shapes}{light}@media(prefers-color-scheme:dark){{{dark}}}"


def explorer_style() -> str:
    """The picture's CSS for the explorer. Colours are variables, which explorer.css uses too."""
    light, dark = (
        "".join(f"--{name}:{colour};" for name, colour in colours.items())
        for colours in (_LIGHT, _DARK)
    )
    colours = _COLOURS.substitute({name: f"var(--{name})" for name in _LIGHT})
    return f".explorer{{{light}font-family:{FONT}}}.explorer.dark{{{dark}}}{_SHAPES}{colours}"
