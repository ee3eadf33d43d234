"""%agentbook changes the options of the notebook's book."""

from collections.abc import Mapping
from functools import wraps
from typing import Any, TypeVar

from agentbook.api.book import Book
from agentbook.api.handles import state_of
from agentbook.core.callables import Function
from agentbook.core.paths import path_from
from agentbook.core.schemas import ValidatedModel
from agentbook.magics import flags
from agentbook.magics.parsing import parse_whole, value_of
from agentbook.models.choice import ModelOptions
from agentbook.models.connection import root_of
from agentbook.models.local.server import template_in
from agentbook.store.recordings import load_recording

Settings = TypeVar("Settings", bound=ValidatedModel)


def configure(book: Book, line: str, variables: Mapping[str, Any]) -> None:
    given = parse_whole(
        line, flags.AGENTBOOK, 0, "%agentbook --model MODEL --workspace FOLDER"
    ).options
    old = state_of(book).engine.options
    given["aliases"] = {**old.models.aliases, **dict(given.pop("alias", []))}
    given["prices"] = {**old.models.prices, **dict(given.pop("price", []))}
    if given.get("chat_template"):
        given["chat_template"] = template_in(given["chat_template"])
    plugins = given.pop("plugin", None)
    for name in ("client", "approve", "after_tool", "mcp_servers"):
        text = given.get(name)
        is_path = name == "mcp_servers" and text and not (text.isidentifier() or text[0] in "{[")
        if text and not is_path:
            given[name] = value_of(f"--{name.replace('_', '-')}", text, variables)
            if name in ("approve", "after_tool") and callable(given[name]):
                given[name] = _looked_up_each_call(text, variables)
    given = {
        name: None if isinstance(value, str) and not value else value
        for name, value in given.items()
    }
    if old.models.api_key_env and _changes_server(old.models, given):
        # The key was named for the old server, and must not follow the book to another.
        given.setdefault("api_key_env", None)
    # The flag --context is a local model's window, so `Limits.context` has a flag of another name.
    limits = given | {"context": given.get("compact_at", old.limits.context) or None}
    given |= {"limits": _updated(old.limits, limits), "models": _updated(old.models, given)}
    if plugins:
        # The known plugins are kept as they were resolved, since the working folder may change.
        known = [] if "" in plugins else state_of(book).engine.registry.plugins
        given["plugins"] = [*known, *filter(None, plugins)]
    recording = load_recording(path_from(given["recording"])) if given.get("recording") else None
    state_of(book).engine.configure(_updated(old, given), given)
    if recording:
        state_of(book).engine.replay_cache.add_recording(recording)


def _changes_server(old: ModelOptions, given: Mapping[str, Any]) -> bool:
    base_url = given.get("base_url", old.base_url)
    return bool(given.get("client")) or not base_url or root_of(base_url) != old.base_url


def _looked_up_each_call(name: str, variables: Mapping[str, Any]) -> Function:
    """Return the function of that name, in a form that follows when the user redefines it."""
    return wraps(variables[name])(lambda *arguments: variables[name](*arguments))


def _updated(old: Settings, given: Mapping[str, Any]) -> Settings:
    return type(old)(**{name: given.get(name, value) for name, value in old})
