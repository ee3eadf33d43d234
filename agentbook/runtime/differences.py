"""Why a request was not found: how it differs from the nearest one that was taped."""

import difflib
import json
from collections.abc import Iterable
from itertools import zip_longest

from agentbook.core.errors import shorten
from agentbook.core.messages import THINKING, Json
from agentbook.core.takes import Take

MOST_LINES = 12
AROUND = 40
_NAMES = {"system": "system prompt", "tools": "tool list", "effort": "effort", "model": "model"}


def difference(new: Take, taped: Iterable[Take]) -> str:
    """A sentence, and below it the lines that differ."""
    messages = new.history.messages()

    def likeness(take: Take) -> tuple[int, int, bool]:
        shared = _shared(take.history.messages(), messages)
        return shared, -abs(take.history.length - len(messages)), take.setting.id == new.setting.id

    old = max((take for take in taped if take.point == new.point), key=likeness, default=None)
    if old is None:
        return "Nothing has been recorded for this task."
    before, after = old.setting.last or {}, new.setting.last or {}
    for name, label in _NAMES.items():
        if before.get(name) != after[name]:
            return _changed(f"Its {label}", str(before.get(name)), str(after[name]))
    if old.history.id != new.history.id:
        at = _shared(earlier := old.history.messages(), messages)
        texts = (_text(some[at]) if some[at:] else "" for some in (earlier, messages))
        return _changed(f"Its message {at + 1}", *texts)
    if old.model != new.model:
        return _changed("Its model", old.model, new.model)
    if old.exact != new.exact:
        return "The description or the schema of one of its tools differs."
    return "It is a repeat, and each sample that was recorded has been used."


def _shared(old: list[Json], new: list[Json]) -> int:
    pairs = enumerate(zip_longest(old, new))
    return next((index for index, (one, other) in pairs if one != other), len(new))


def _text(message: Json) -> str:
    parts = (
        block.get("text") or block.get("content") or block.get("input", "")
        for block in message["content"]
        if block["type"] not in THINKING
    )
    return "\n".join(part if isinstance(part, str) else json.dumps(part) for part in parts)


def _changed(subject: str, old: str, new: str) -> str:
    same = next((at for at, pair in enumerate(zip_longest(old, new)) if pair[0] != pair[1]), 0)
    was, now = (shorten(text[max(same - AROUND, 0) :], 2 * AROUND + 20) for text in (old, new))
    lines = [*difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")][2:]
    changed = [line[:200] for line in lines if not line.startswith("@@")][:MOST_LINES]
    return "\n".join([f"{subject} was “{was}”, and is now “{now}”.", *changed])
