"""The magics that set a book up and find what to show: %agentbook and %dag."""

import json
from collections.abc import Mapping
from functools import wraps
from typing import Any, TypeVar

from agentbook.book import Book
from agentbook.comparison import Comparison
from agentbook.core.checked import Checked
from agentbook.core.errors import UsageError, unknown
from agentbook.core.paths import path_from
from agentbook.magics import flags
from agentbook.magics.options import parse_whole
from agentbook.models.local.files import template_in
from agentbook.run import Run
from agentbook.session import Session
from agentbook.store.recordings import load_recording

Settings = TypeVar("Settings", bound=Checked)


def configure(book: Book, line: str, variables: Mapping[str, Any]) -> None:
    given = parse_whole(
        line, flags.AGENTBOOK, 0, "%agentbook --model MODEL --workspace FOLDER"
    ).options
    old = book._engine.options
    given["aliases"] = {**old.models.aliases, **dict(given.pop("alias", []))}
    given["prices"] = {**old.models.prices, **dict(given.pop("price", []))}
    if given.get("chat_template"):
        given["chat_template"] = template_in(given["chat_template"])
    plugins = given.pop("plugin", None)
    policy = given.get("approve", "")
    for name in ("client", "approve", "mcp_servers"):
        if given.get(name):
            given[name] = value_of(f"--{name.replace('_', '-')}", given[name], variables)
    if callable(given.get("approve")):
        # By name, so that a policy that is redefined holds from then on.
        given["approve"] = wraps(given["approve"])(lambda call: variables[policy](call))
    given = {
        name: None if isinstance(value, str) and not value else value
        for name, value in given.items()
    }
    given |= {"limits": _updated(old.limits, given), "models": _updated(old.models, given)}
    if plugins:
        # Those that it has were resolved when they were named.
        known = [] if "" in plugins else book._engine.roster.places[1]
        given["plugins"] = [*known, *filter(None, plugins)]
    takes = load_recording(path_from(given["recording"])) if given.get("recording") else []
    book._engine.configure(_updated(old, given), given)
    book._engine.tape.load(takes)


def _updated(old: Settings, given: Mapping[str, Any]) -> Settings:
    return type(old)(**{name: given.get(name, value) for name, value in old})


def find_subject(book: Book, name: str, variables: Mapping[str, Any]) -> Run | Session | Comparison:
    ours = {
        key: value
        for key, value in variables.items()
        if isinstance(value, Run | Session | Comparison)
    }
    if name in ours:
        return ours[name]
    if name in book.sessions:
        return book.sessions[name]
    names = [*book.sessions, *(key for key in ours if not key.startswith("_"))]
    raise UsageError(
        unknown("run or session", name, names, "Open a stored one with `%sessions open NAME`.")
    )


def value_of(flag: str, text: str, variables: Mapping[str, Any]) -> Any:
    """An option's value: JSON, or else the variable that it names."""
    if text.startswith(("{", "[")):
        try:
            return json.loads(text)
        except ValueError as error:
            raise UsageError(
                f"{flag} is not valid JSON ({error}). Mend it, or name a variable."
            ) from None
    if text not in variables:
        public = [name for name in variables if not name.startswith("_")] + ["findings"] * (
            "schema" in flag
        )
        raise UsageError(f"{flag}: {unknown('variable', text, public, 'Define it first.')}")
    return variables[text]
