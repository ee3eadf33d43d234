"""Text from users, models and tools stays text: markup is built here, and escapes by default."""

import html
import re
from functools import lru_cache

# What XML forbids, and what a terminal would obey.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_SELDOM_ALIKE = ("src", "d", "transform", "data_task")


class Markup(str):
    """HTML or SVG of ours. Any other string is text."""


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def joined(*children: str) -> Markup:
    return Markup("".join(one if isinstance(one, Markup) else _escape(one) for one in children))


def element(tag: str, *children: str, **attributes: str | float) -> Markup:
    """`class_` stands for `class`, and `aria_label` for `aria-label`."""
    written = "".join(
        [
            (_attribute if name in _SELDOM_ALIKE else _usual_attribute)(name, value)
            for name, value in attributes.items()
        ]
    )
    end = "" if tag in ("br", "img", "meta") else f"</{tag}>"
    return Markup(f"<{tag}{written}>{joined(*children)}{end}")


def _attribute(name: str, value: str | float) -> str:
    text = _escape(value) if isinstance(value, str) else f"{value:.1f}".removesuffix(".0")
    return f' {name.rstrip("_").replace("_", "-")}="{text}"'


_usual_attribute = lru_cache(maxsize=1024)(_attribute)


def _escape(text: str) -> str:
    return html.escape(printable(text))
