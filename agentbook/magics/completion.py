"""Tab completion of flags, agents, sessions, tools and models."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import get_args

from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
)

from agentbook import scorers
from agentbook.api.book import Book
from agentbook.api.comparison import Comparison
from agentbook.api.handles import state_of
from agentbook.api.session import Run
from agentbook.core.definitions import Effort
from agentbook.core.errors import UsageError
from agentbook.core.tool_rules import BUILT_IN_TOOLS
from agentbook.engine import archive
from agentbook.engine.toolbox import tool_names
from agentbook.magics import agents, flags
from agentbook.magics.parsing import Option, parse
from agentbook.magics.sessions import ACTIONS
from agentbook.magics.tasks import ON_RUNS, ON_WORKTREES
from agentbook.models.catalog import ALIASES, OFFLINE

_MAGIC = re.compile(rf"\s*(?:[\w.]+\s*=\s*)?%%?({'|'.join(flags.OF_MAGIC)})\s(.*)")
_FRAGMENT = re.compile(r"[\w~-]*$")
_ACTIONS = {
    "agents": [*agents.ACTIONS],
    "tasks": [*ON_RUNS, *ON_WORKTREES],
    "sessions": ["list", *ACTIONS],
}


def completions(book: Book, context: CompletionContext) -> SimpleMatcherResult:
    lines = context.full_text.split("\n")
    line = lines[context.cursor_line][: context.cursor_position]
    fragment = _FRAGMENT.findall(line)[0]
    before = line.removesuffix(fragment)
    cell = (
        _MAGIC.match(f"{lines[0]} ") if lines[0].startswith("%%") and context.cursor_line else None
    )
    if cell:
        names = _in_body(book, cell[1], before, fragment)
    elif magic := _MAGIC.fullmatch(before):
        names = _in_line(book, magic[1], magic[2], fragment)
    else:
        names = []
    found = [SimpleCompletion(name, type="param") for name in names if name.startswith(fragment)]
    return {"completions": found, "suppress": bool(found), "matched_fragment": fragment}


def _in_line(book: Book, magic: str, before: str, fragment: str) -> Iterable[str]:
    options = flags.OF_MAGIC[magic]
    if (names := _option_or_value(book, options, before, fragment)) is not None:
        return names
    try:
        words = parse(before, options, 2).words
    except UsageError:
        return []
    # A fragment stops at a dot, so a name that is offered after `1.` would be appended to it.
    if magic == "quiz" and not before.endswith("."):
        from agentbook.study.bank import EXAM_TOPICS, TOPICS

        actions = [] if {*words} & {*flags.QUIZ_ACTIONS} else flags.QUIZ_ACTIONS
        return [*actions, *EXAM_TOPICS, *TOPICS]
    if magic == "lab" and not words:
        from agentbook.study.catalog import LABS

        return LABS
    if magic in _ACTIONS and not words:
        return _ACTIONS[magic]
    if (magic in ("spawn", "agent") and not words) or (
        magic == "agents" and words[0] in agents.ACTIONS and words[0] != "load"
    ):
        return book.agents
    if magic == "sessions" and len(words) == 1:
        with suppress(UsageError):
            names = [one.row.name for one in archive.listing(state_of(book).sessions)]
            return dict.fromkeys(names + [row.name for row in state_of(book).experiments.rows()])
    if magic == "fork" and not words:
        return book.sessions
    if magic == "tasks" and words[0] in ON_WORKTREES:
        return [state_of(changes).name for changes in book.changes]
    if magic in ("dag", "tasks", "lab"):
        variables = state_of(book).engine.host.variables().items()
        return [
            *book.sessions,
            *(
                name
                for name, value in variables
                if isinstance(value, Run | Comparison) and name[0] != "_"
            ),
        ]
    return []


def _in_body(book: Book, magic: str, before: str, fragment: str) -> Iterable[str]:
    if magic == "agent" and before.startswith("tools:"):
        return _values(book, "TOOLS", before)
    if magic == "agent" and before.startswith("model:"):
        return _values(book, "MODEL", before)
    if magic == "spawn" and before == "@":
        return book.agents
    if magic in flags.OF_ENTRY and before.startswith("@") and ": " not in before:
        return _option_or_value(book, flags.OF_ENTRY[magic], before, fragment) or []
    return []


def _option_or_value(
    book: Book, options: list[Option], before: str, fragment: str
) -> Iterable[str] | None:
    if fragment.startswith("-"):
        return [f"--{option.name}" for option in options]
    last = re.search(r"--([\w-]+)[ =]+[\"']?((?:[^\s(]*[,(]|(?<=,) +|(?<=[( ])[^\s(]*,)*)$", before)
    option = next((option for option in options if last and option.name == last[1]), None)
    return _values(book, option.value, before) if option and option.value else None


def _values(book: Book, kind: str, before: str) -> Iterable[str]:
    if kind == "AGENT" or (kind == "TOOLS" and before.count("(") > before.count(")")):
        return book.agents
    choices: dict[str, Iterable[str]] = {
        "TOOLS": tool_names(state_of(book).engine.host),
        "SESSION": book.sessions,
        "MODEL": [*ALIASES, *state_of(book).engine.options.models.aliases, OFFLINE],
        "LEVEL": get_args(Effort),
        "SCHEMA": ["findings"],
        "AGENT=OTHER": book.agents,
        "SCORES": [
            *scorers.__all__,
            *tool_names(state_of(book).engine.host)[len(BUILT_IN_TOOLS) :],
        ],
        "VARIABLES": [
            name for name in state_of(book).engine.host.variables() if not name.startswith("_")
        ],
        "worktree": ["worktree"],
        "on|off": ["on", "off"],
        "off|on|strict": ["off", "on", "strict"],
    }
    return choices.get(kind, [])
