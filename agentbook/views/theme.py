"""The picture's colours and styles, for light and dark surroundings."""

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
$root .paper{fill:$paper}$root text{fill:$ink}$root .faint{fill:$faint}
$root .card{fill:$card;stroke:$border}$root .nest{fill:$nest;stroke:$border}
$root .band{fill:$band}$root .accent{fill:$accent}$root .track{fill:$track}
$root .pill{fill:$pill}$root .on-pill{fill:$on_pill}$root .pending .pill{fill:$paper;stroke:$line}
$root .pending .on-pill{fill:$faint}$root .link{color:$line}$root .link.data{color:$data}
$root .done{color:$done}$root .running{color:$accent}$root .failed{color:$failed}
$root .limited{color:$limited}$root .queued,$root .cancelled{color:$faint}
$root .running .card,$root .failed .card,$root .limited .card{stroke:currentColor}
$root .tint{fill:currentColor}$root .mark{fill:none;stroke:$card}
""".replace("\n", "")
)

_SHAPES = (
    f".agentbook{{font-family:{FONT};font-size:11px}}"
    ".agentbook .strong{font-weight:600}.agentbook .name{font-size:13px}"
    ".agentbook .on-pill{font-size:12px}"
    ".agentbook .end{text-anchor:end}.agentbook .middle{text-anchor:middle}"
    ".agentbook .stroke{fill:none;stroke:currentColor;stroke-width:1.4}"
    ".agentbook .mark{stroke-width:1.7;stroke-linecap:round;stroke-linejoin:round}"
    ".agentbook .data .stroke{stroke-dasharray:1.5 4;stroke-linecap:round;stroke-width:1.8}"
    ".agentbook .pending{stroke-dasharray:3 3}.agentbook .link.pending{opacity:.6}"
    ".agentbook .background .card{stroke-dasharray:6 3}"
)
_STYLE = _SHAPES + _COLOURS.substitute(_LIGHT, root=".agentbook")


def picture_style() -> str:
    """For a picture on its own. In an `<img>`, the media query follows the page around it."""
    dark = _COLOURS.substitute(_DARK, root=".agentbook")
    return f"{_STYLE}@media(prefers-color-scheme:dark){{{dark}}}"


def widget_style() -> str:
    dark = _COLOURS.substitute(
        _DARK, root=':is([data-jp-theme-light="false"],.vscode-dark) .agentbook'
    )
    return _STYLE + dark
