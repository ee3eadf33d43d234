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
      __[a-z]\w{0,80}__ | __[A-Z][A-Z0-9_]{1,80}__              # __init__, __FILE__
    | (?<=[/\\.])_+(?=[^\W_])                                   # pkg/_private, self._name
    | _+(?=[/\\]|\.\w)                                          # _build_/html, name_.py
    | (?<=[A-Za-z0-9)\]/\\._-])\*(?=[A-Za-z0-9(/\\]|[._][\w*])  # 2*3*4, src/*/test_*.py
    | (?<=[A-Za-z0-9)])\*\*(?=\d)                               # x**2
    | \*(?=\.\w)                                                # *.py
    | (?<=/)\*\*(?=/|\.\w) | \*\*(?=/\*[^*])                    # src/**/tests, **/*.md
    | (?<![\w*])\*\*/[\w./*-]{1,80}/\*\*                        # **/node_modules/**
    | (?<=[(\[])\*(?=[)\],]) | (?<=["'])\*(?=["'])              # COUNT(*), items[*], "*"
    | (?<=[A-Za-z0-9\]])\[(?=[^\]\n]{0,80}\]\((?!https?:))      # handlers[name](event)
    | \\(?=\.\S|[(){}])                                         # 1\.5, \(x\)
    | (?<=\w)\\(?=__|\.\w+[\\/]|\*\.\w)                         # pkg\__init__.py
    """,
    re.VERBOSE,
)
_POWER = re.compile(r"(?<=[A-Za-z0-9)])\*\*(?=[A-Za-z0-9(])")
_PATH_OR_PATTERN = re.compile(r"(?<!\w)[A-Za-z]:\\|\\\\\w|\\[A-Za-z]\w|\\[bdswDSW]")
"""In a word like this, a Windows path or a regular expression, no backslash is an escape."""
_MAY_BE_MARKUP = re.compile(r"[*_`~|<\[\\&\t]|^(?:[ #>+=-]|\d+[.)])", re.MULTILINE)
_CODE_SPAN = re.compile(r"(?<!`)(`{1,3})[^`\n]+\1(?!`)")
_TABLE = re.compile(r"^.+\n(?=.*\|)[ \t>|:]*-[-|: \t]*$(?:\n[ \t>]*[^\s>#].*)*", re.MULTILINE)
"""A header, the line of dashes, and the lines up to a blank one or a heading."""
_BETWEEN_CELLS = re.compile(r"(?<!\\)\|")
_PIPE = "\x01"
"""It stands for a pipe inside a table's cell. `printable` leaves no such character in a text."""
MAX_WORD_CHARS = 200


def may_have_markup(text: str) -> bool:
    """A quick test, which spares parsing plain prose."""
    return bool(_MAY_BE_MARKUP.search(text))


def tokens(text: str, *, is_inline: bool = False) -> Iterator["Token"]:
    """The text's tokens in order, with the children of a block in place of its "inline" token."""
    source = _TABLE.sub(_with_whole_cells, printable(text))
    blocks = _parser().parseInline(source) if is_inline else _parser().parse(source)
    _note_numbers(blocks)
    for block in blocks:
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


def _with_whole_cells(table: re.Match[str]) -> str:
    """Hide the pipes that end no cell. The parser would drop the cells beyond the header's."""
    lines = table[0].split("\n")
    boundaries = len(_inner_pipes(lines[1]))

    def mended(line: str) -> str:
        line = _CODE_SPAN.sub(lambda code: _BETWEEN_CELLS.sub(_PIPE, code[0]), line)
        # A pipe with a space on each side is the likelier boundary, as in `| grep a|b | $5 |`.
        pipes = sorted(_inner_pipes(line), key=lambda at: line[at - 1 : at + 2] != " | ")
        surplus = set(pipes[boundaries:])
        return _BETWEEN_CELLS.sub(lambda pipe: _PIPE if pipe.start() in surplus else "|", line)

    return "\n".join(map(mended, lines))


def _inner_pipes(row: str) -> list[int]:
    """The positions of a row's pipes, without those at its ends."""
    start, end = len(row) - len(row.lstrip(" \t>")) + 1, len(row.rstrip(" \t|"))
    return [pipe.start() for pipe in _BETWEEN_CELLS.finditer(row, start, end)]


def _note_numbers(blocks: list["Token"]) -> None:
    """Mark each list that does not count 1, 2, 3, so that its numbers are shown as written.

    Such a list's own tokens get `meta["has_own_numbers"]`, and each number goes to `meta["number"]`
    of the token after which it is to stand.
    """
    open_lists: list[list[int]] = []
    for index, block in enumerate(blocks):
        if block.type == "ordered_list_open":
            open_lists.append([index])
        elif open_lists and block.level <= blocks[open_lists[-1][0]].level + 1:
            open_lists[-1].append(index)
        if block.type != "ordered_list_close":
            continue
        own = open_lists.pop()
        items = [at for at in own if blocks[at].type == "list_item_open"]
        numbers = [int(blocks[at].info) for at in items]
        if numbers in ([1] * len(items), [*range(1, len(items) + 1)]):
            continue
        for at in own:
            blocks[at].meta["has_own_numbers"] = True
        for at in items:
            first = blocks[at + 1] if blocks[at + 1].type == "paragraph_open" else blocks[at]
            first.meta["number"] = blocks[at].info + blocks[at].markup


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
    if source[start] not in "*_[\\":
        return False
    found = _LITERAL.match(source, start, state.posMax)
    # Inside a word, two stars can end bold text. If none has begun, they are a power.
    if not found and sum(one.marker == ord("*") for one in state.delimiters[-100:]) % 4 < 2:
        found = _POWER.match(source, start, state.posMax)
    if found:
        end = found.end()
    elif source[start] == "\\" and _PATH_OR_PATTERN.search(_word_at(source, start)):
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
