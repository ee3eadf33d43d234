"""Parsing the Markdown of an answer, so that nothing a model wrote is lost or changed.

Models write file names, globs and products without backticks. CommonMark takes some of their
characters for markup and drops them, which turns `pkg/__init__.py` into `pkg/init.py`.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from agentbook.views.escaping import printable

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

_LITERAL = re.compile(
    r"""
      __[a-z]\w{0,80}__                                         # __init__
    | (?<=[/\\.])_+(?=[^\W_])                                   # pkg/_private, self._name
    | _+(?=[/\\]|\.\w)                                          # _build_/html, name_.py
    | (?<=[A-Za-z0-9)\]/\\._-])\*(?=[A-Za-z0-9(/\\]|[._][\w*])  # 2*3*4, src/*/test_*.py
    | (?<=[A-Za-z0-9)])\*\*(?=\d)                               # x**2
    | \*(?=\.\w)                                                # *.py
    | (?<=/)\*\*(?=/|\.\w) | \*\*(?=/\*[^*])                    # src/**/tests, **/*.md
    | (?<=\w)\\(?=__|\.\w+[\\/]|\*\.\w)                         # pkg\__init__.py
    """,
    re.VERBOSE,
)
_POWER = re.compile(r"(?<=[A-Za-z0-9)])\*\*(?=[A-Za-z0-9(])")
_WINDOWS_PATH = re.compile(r"(?<!\w)[A-Za-z]:\\|\\\\\w|\\[A-Za-z]\w")
_MAY_BE_MARKUP = re.compile(r"[*_`~|<\[\\&\t]|^(?:[ #>+=-]|\d+[.)])", re.MULTILINE)
_CODE_SPAN = re.compile(r"(?<!`)(`{1,3})[^`\n]+\1(?!`)")
_PIPE = "\x01"
"""It stands for a pipe in a table's code. `printable` leaves no such character in a text."""
MAX_WORD_CHARS = 200


def may_have_markup(text: str) -> bool:
    """A quick test, which spares parsing plain prose."""
    return bool(_MAY_BE_MARKUP.search(text))


def tokens(text: str, *, is_inline: bool = False) -> Iterator["Token"]:
    """The text's tokens in order, with the children of a block in place of its "inline" token."""
    source = re.sub(r"(?m)^ *\|.*", _without_pipes_in_code, printable(text))
    for block in _parser().parseInline(source) if is_inline else _parser().parse(source):
        for token in block.children or () if block.type == "inline" else [block]:
            token.content = token.content.replace(_PIPE, "|")
            yield token


def words_in(text: str) -> str:
    """The text without its markup, for a preview."""
    if not may_have_markup(text):
        return text
    return "".join(
        token.content + " " * (token.block or token.type.endswith("break"))
        for token in tokens(text)
    )


def _without_pipes_in_code(row: re.Match[str]) -> str:
    """The pipe in `int | None` would end its cell, and the row's last cell would be dropped."""
    return _CODE_SPAN.sub(lambda code: re.sub(r"(?<!\\)\|", _PIPE, code[0]), row[0])


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Raw HTML and images are off. Loading an image would send its server whatever a model had put
    # in the URL. References are off, because a list of sources as "[1]: URL" would disappear.
    parser = MarkdownIt("js-default", {"html": False}).disable(["image", "reference"])
    parser.inline.ruler.before("escape", "literal", _literal)
    return parser


def _literal(state: "StateInline", silent: bool) -> bool:
    """An inline rule, which takes as text the characters that belong to a name or a formula."""
    source, start = state.src, state.pos
    if source[start] not in "*_\\":
        return False
    found = _LITERAL.match(source, start, state.posMax)
    # Inside a word, two stars can end bold text. If none has begun, they are a power.
    if not found and sum(one.marker == ord("*") for one in state.delimiters[-100:]) % 4 < 2:
        found = _POWER.match(source, start, state.posMax)
    if found:
        end = found.end()
    elif source[start] == "\\" and _WINDOWS_PATH.search(_word_at(source, start)):
        end = start + 1
    else:
        return False
    if not silent:
        state.pending += source[start:end]
    state.pos = end
    return True


def _word_at(source: str, position: int) -> str:
    before = source[max(position - MAX_WORD_CHARS, 0) : position + 1].split()[-1]
    return before + source[position : position + MAX_WORD_CHARS].split()[0][1:]
