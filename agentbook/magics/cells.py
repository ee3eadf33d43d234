"""Getting our cells to the magics as typed.

IPython would take a closing `?` for a call for help, and strip `>>>` from a body. So our magics
are turned into calls before IPython's own transformers see them. Other cells pass untouched.
"""

import io
import re
import textwrap
import tokenize

from IPython.core.inputtransformer2 import TransformerManager

# An IPython magic's line is one argument, and the rest of its cell is another.
_CELL = re.compile(r"(?P<indent>[ \t]*)%%(?P<name>agent|spawn|fork)(?:\s+(?P<line>.*))?")
_LINE = re.compile(
    r"(?P<start>[ \t]*(?:[^\W\d][\w.]*(?:\[[^\]\n]*\])*[ \t]*=[ \t]*)?)"
    r"%(?P<name>agentbook|agents|spawn|fork|dag|tasks|sessions|lab|quiz)"
    r"\s+(?P<line>(?!\?\??\s*$)\S.*|)"
)


def protect(lines: list[str]) -> list[str]:
    cell = "".join(lines)
    if "%" not in cell:
        return lines
    # Not splitlines(): a prompt may hold a form feed or U+2028.
    physical = cell.replace("\r\n", "\n").split("\n")
    first = next(
        (index for index, line in enumerate(physical) if line.strip()[:1] not in ("", "#")), 0
    )
    if physical[first].lstrip().startswith("%%"):
        return _cell_magic(physical[first:]) or lines
    changed = _line_magics(physical)
    return lines if changed == physical else "\n".join(changed).splitlines(keepends=True)


def _cell_magic(lines: list[str]) -> list[str] | None:
    line, *rest = _joined(lines)
    if not (match := _CELL.fullmatch(line.rstrip())):
        return None
    body = "\n".join(rest)
    # IPython refuses an empty body before the magic can say what is missing.
    body = (textwrap.dedent(body) if match["indent"] else body) or "\n"
    return [f"get_ipython().run_cell_magic({match['name']!r}, {match['line'] or ''!r}, {body!r})\n"]


def _line_magics(lines: list[str]) -> list[str]:
    done: list[str] = []
    while lines:
        if _LINE.fullmatch(lines[0]) and _starts_statement(done):
            lines = _joined(lines)
            match = _LINE.fullmatch(lines[0])
            assert match
            start, name, line = match.groups()
            done.append(f"{start}get_ipython().run_line_magic({name!r}, {line.rstrip()!r})")
        else:
            done.append(lines[0])
        lines = lines[1:]
    return done


def _joined(lines: list[str]) -> list[str]:
    """A backslash after a space continues the first line. One that ends `C:\\` does not."""
    first, *rest = lines
    while first.endswith(" \\") and any(rest):
        first = first[:-1] + rest.pop(0).lstrip()
    return [first, *rest]


def _starts_statement(before: list[str]) -> bool:
    """False inside a string or brackets, where `%spawn` is text or a remainder."""
    python = TransformerManager().transform_cell("\n".join(before) + "\n")
    try:
        list(tokenize.generate_tokens(io.StringIO(python).readline))
    except (tokenize.TokenError, SyntaxError):
        return False
    return not (before and before[-1].endswith("\\"))
