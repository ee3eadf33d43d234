"""The formatted answers that the inspector shows, as entries named `PANEL/answer/NUMBER`.

Parsing Markdown takes about a millisecond for each answer, so it is left out of the tasks' own
entries. A task that has no entry here is shown with its raw text.
"""

from collections.abc import Iterable
from functools import lru_cache

from agentbook.views import blocks
from agentbook.views.explorer.entries import Entries
from agentbook.views.markdown import may_have_markup

MAX_LIVE_ANSWERS = 25
"""A live run formats the answers of this many tasks unasked, since a busy kernel hears no click."""


def with_answers(entries: Entries) -> Entries:
    """Add every answer next to its task, where compression stores little but the markup."""
    added: Entries = {}
    for name, entry in entries.items():
        added[name] = entry
        added |= _answers(entries, [name] if name.split("/")[1] == "task" else [])
    return added


def live_answers(entries: Entries, panels: int, chosen: str) -> Entries:
    """The answers of the first tasks, and of the task whose entry is named `chosen`."""
    numbers = range(MAX_LIVE_ANSWERS // panels + 1)
    first = (f"{panel}/task/{number}" for panel in range(panels) for number in numbers)
    return _answers(entries, [*first, chosen])


def _answers(entries: Entries, names: Iterable[str]) -> Entries:
    texts = {name: entries.get(name, {}).get("answer", "") for name in names}
    return {
        name.replace("/task/", "/answer/"): markup
        for name, text in texts.items()
        if (markup := _formatted(text))
    }


@lru_cache(maxsize=4 * MAX_LIVE_ANSWERS)
def _formatted(text: str) -> str:
    return blocks.markdown(text) if may_have_markup(text) else ""
