"""Conversation history: an immutable chain, so that a fork is a pointer."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any, Literal

Json = dict[str, Any]
"""A message or a content block in the API's shape. Blocks of unknown type are kept whole."""

THINKING = ("thinking", "redacted_thinking")
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str).encode


@dataclass(frozen=True, slots=True, eq=False)
class History:
    last: Json | None = None
    earlier: "History | None" = field(default=None, repr=False)
    length: int = 0
    id: str = ""
    """A digest of all its messages. The store keeps each link once, and replay looks it up."""

    def add(self, role: Literal["user", "assistant"], blocks: Sequence[Json]) -> "History":
        """The history with one more message, less the blank parts that the API would reject."""
        kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        if all(block["type"] in THINKING for block in kept):
            return self
        return self.linked({"role": role, "content": kept})

    def linked(self, item: Json) -> "History":
        return History(item, self, self.length + 1, digest(self.id, item))

    def messages(self) -> list[Json]:
        found = []
        link: History | None = self
        while link and link.last:
            found.append(link.last)
            link = link.earlier
        return found[::-1]

    def blocks(self) -> list[Json]:
        return [block for message in self.messages() for block in message["content"]]

    def without(self, is_unwanted: Callable[[Json], bool]) -> "History":
        history = History()
        for message in self.messages():
            history = history.add(message["role"], [*filterfalse(is_unwanted, message["content"])])
        return history

    def without_thinking(self) -> "History":
        return self.without(lambda block: block["type"] in THINKING)


def digest(*values: object) -> str:
    return hashlib.sha256(_canonical(values).encode()).hexdigest()[:32]


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def reminder(text: str) -> str:
    """Words of the runtime's own in a user message, marked so that they are not the user's."""
    return f"<system-reminder>\n{text}\n</system-reminder>"


def text_of(blocks: Iterable[Json]) -> str:
    # No separator: the API splits a sentence into blocks wherever a citation starts.
    return "".join(block["text"] for block in blocks if block["type"] == "text").strip()


def calls_in(blocks: Iterable[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] == "tool_use"]
