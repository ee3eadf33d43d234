"""Building HTML and SVG. Every string is escaped unless it is `Markup`.

All markup is built here, so that text from users, models and tools can never become markup.
"""

import html
import re
from functools import lru_cache

# These are the characters that XML forbids, and the control codes that a terminal would obey.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_UNCACHED_ATTRIBUTES = ("src", "d", "transform", "data_task")
"""The values of these attributes seldom repeat, so they would only flush the cache."""


class Markup(str):
    """HTML or SVG that is safe to insert as it is. Any other string is escaped."""


def printable(text: str) -> str:
    """Replace each control character with U+FFFD."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def joined(*children: str) -> Markup:
    """Concatenate the children, escaping those that are not `Markup`."""
    return Markup(
        "".join([child if isinstance(child, Markup) else _escape(child) for child in children])
    )


def element(tag: str, *children: str, **attributes: str | float) -> Markup:
    """Build an element.

    Write `class_` for the attribute `class`, and `aria_label` for `aria-label`.
    """
    rendered = "".join(
        [
            (_attribute if name in _UNCACHED_ATTRIBUTES else _cached_attribute)(name, value)
            for name, value in attributes.items()
        ]
    )
    end = "" if tag in ("br", "img", "meta") else f"</{tag}>"
    return Markup(f"<{tag}{rendered}>{joined(*children) if children else ''}{end}")


def _attribute(name: str, value: str | float) -> str:
    text = _escape(value) if isinstance(value, str) else f"{value:.1f}".removesuffix(".0")
    return f' {name.rstrip("_").replace("_", "-")}="{text}"'


_cached_attribute = lru_cache(maxsize=1024)(_attribute)


def _escape(text: str) -> str:
    return html.escape(printable(text))
