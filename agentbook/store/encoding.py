"""Turns events and definitions into JSON and back. Nothing is pickled, so reading runs no code."""

import base64
import json
import re
from collections.abc import Callable, Collection, Generator, Mapping
from operator import attrgetter
from typing import Any

from pydantic import BaseModel

from agentbook.core import events, stored_names
from agentbook.core.cache_entries import CacheEntry, CacheKey
from agentbook.core.definitions import AgentDefinition
from agentbook.core.history import History
from agentbook.core.keys import MIN_SECRET_LENGTH, REMOVED
from agentbook.core.messages import Json
from agentbook.core.outputs import Artifact, Finding
from agentbook.core.protocols import Usage
from agentbook.core.schemas import Schema, to_json
from agentbook.core.tool_rules import entries_as_text

_ANTHROPIC_KEY = re.compile(r"sk-ant-[\w-]{16,}")

EVENT_KINDS = {kind: name for name, (kind, _) in stored_names.EVENTS.items()}
_LAYOUTS = dict(stored_names.EVENTS.values()) | stored_names.VALUES
stored_key = attrgetter(*stored_names.CACHE_KEY)


class Encoder:
    """Call it with a value to get its stored JSON, with any API keys removed.

    A history is written as its id alone. It is added to `histories`, and the caller must store it.
    """

    def __init__(self, secrets: Collection[str]) -> None:
        self.histories: list[History] = []
        self._secrets = [
            json.dumps(secret)[1:-1] for secret in secrets if len(secret) >= MIN_SECRET_LENGTH
        ]
        self._encode = json.JSONEncoder(separators=(",", ":"), default=self._to_json_value).encode

    def __call__(self, value: object) -> str:
        text = self._encode(value)
        for secret in self._secrets:
            text = text.replace(secret, REMOVED)
        return _ANTHROPIC_KEY.sub(REMOVED, text) if "sk-ant-" in text else text

    def text(self, text: str) -> str:
        """Clean a text for a column: remove API keys, and anything that is not valid Unicode."""
        return str(json.loads(self(text))).encode(errors="replace").decode()

    def _to_json_value(self, value: Any) -> object:
        # This runs for every object of every event, so it compares types and calls no isinstance.
        if (kind := type(value)) is History:
            self.histories.append(value)
            return value.id
        if kind is Finding or not (layout := _LAYOUTS.get(kind)):
            if isinstance(value, bytes):
                return base64.b64encode(value).decode()
            return _stored_finding(value) if isinstance(value, Finding) else str(value)
        stored = layout.dump(value)
        if kind is events.Outcome:
            stored["output"] = _stored_output(value.output)
        elif kind is CacheEntry:
            stored["slot"] = stored_key(value.key)
        elif kind is events.Asked and value.media:
            # As a link, a picture is stored once for all the tasks that were asked about it.
            stored["media"] = {label: History().linked(one) for label, one in value.media.items()}
        return stored


def _stored_finding(finding: Finding) -> Json:
    return _without_none(stored_names.FINDING.dump(finding))


def _without_none(stored: Json) -> Json:
    return {name: value for name, value in stored.items() if value is not None}


def _stored_output(output: Any) -> object:
    """Turn a typed result into plain data. Findings are tagged, so that they load as findings."""
    if output is None or isinstance(output, str | int | float):
        return output
    if isinstance(output, Finding):
        return {"$finding": _stored_finding(output)}
    if isinstance(output, BaseModel | Mapping):
        return {str(name): _stored_output(value) for name, value in dict(output).items()}
    if isinstance(output, list | tuple):
        return list(map(_stored_output, output))
    try:
        return json.loads(to_json(output))
    except Exception:
        return f"<{type(output).__name__}>"


def _output_from(stored: Any) -> Any:
    if isinstance(stored, dict):
        found = {name: _output_from(value) for name, value in stored.items()}
        return _finding_from(found["$finding"]) if "$finding" in found else found
    return list(map(_output_from, stored)) if isinstance(stored, list) else stored


class HistoryLoader:
    """Call it with an id to load a history. Histories that start alike share their links."""

    def __init__(self, fetch: Callable[[str], tuple[str, Json]]) -> None:
        """Given a link's id, `fetch` returns the id of the link before it, and its own message."""
        self._fetch = fetch
        self._known = {"": History()}

    def __call__(self, id: str) -> History:
        missing: dict[str, Json] = {}
        while id not in self._known:
            if id in missing:
                raise ValueError("a history leads back into itself")
            earlier, missing[id] = self._fetch(id)
            id = earlier
        history = self._known[id]
        for id, message in reversed(missing.items()):
            history = self._known[id] = History(message, history, history.length + 1, id)
        return history


def event_from(kind: str, stored: Json, history: HistoryLoader) -> events.Event:
    readers: dict[str, Callable[[Any], object]] = {
        **dict.fromkeys(["inherits", "inputs", "tools", "files", "left_out", "order"], tuple),
        "history": history,
        "media": lambda media: {label: history(link).last for label, link in media.items()},
        "usage": usage_from,
        "take": lambda entry: cache_entry_from(entry, history),
        "artifact": artifact_from,
        "outcome": _outcome_from,
        "edit": lambda edit: events.Edit(**stored_names.EDIT.load(edit)),
    }
    read = {
        name: readers[name](value) if name in readers else value for name, value in stored.items()
    }
    event_class, layout = stored_names.EVENTS[kind]
    return event_class(**layout.load(read))


def cache_entry_from(stored: Json, history: HistoryLoader) -> CacheEntry:
    read: Json = {name: history(stored[name]) for name in ("setting", "history")}
    read["slot"] = CacheKey(**dict(zip(stored_names.CACHE_KEY, stored["slot"], strict=True)))
    return CacheEntry(**stored_names.CACHE_ENTRY.load(stored | read))


def usage_from(stored: Json) -> Usage:
    return Usage(**stored_names.USAGE.load(stored))


def artifact_from(stored: Json) -> Artifact:
    return Artifact(
        **stored_names.ARTIFACT.load(stored | {"data": base64.b64decode(stored["data"])})
    )


def _finding_from(stored: Json) -> Finding:
    return Finding(**stored_names.FINDING.load(stored))


def _outcome_from(stored: Json) -> events.Outcome:
    cited = tuple(map(_finding_from, stored["cited"]))
    read: Json = {"cited": cited, "output": _output_from(stored["output"])}
    return events.Outcome(**stored_names.OUTCOME.load(stored | read))


def stored_definition(agent: AgentDefinition) -> Json:
    """Return a definition as JSON, with names for its code and variables, and JSON Schemas."""
    stored = _without_none(stored_names.DEFINITION.dump(agent))
    if agent.tools:
        stored["tools"] = entries_as_text(agent.tools)
    if agent.steps:
        stored["steps"] = getattr(agent.steps, "__name__", "steps")
    for name in stored.keys() & {"input_schema", "output_schema"}:
        stored[name] = (
            "findings" if stored[name] == "findings" else Schema(stored[name]).json_schema
        )
    return stored | {"vars": list(agent.vars)}


def definition_from(stored: Json, variables: Callable[[], Mapping[str, Any]]) -> AgentDefinition:
    """Load a definition. Its `steps` function is looked up in `variables` only when it runs."""

    def steps(context: object) -> Generator[Any, Any, Any]:
        if not callable(function := variables().get(name)):
            raise NameError(f"Code is not stored. Define the function {name} again.")
        return (yield from function(context))

    if name := stored.get("steps", ""):
        steps.__name__ = name
    return AgentDefinition(
        **stored_names.DEFINITION.load(stored | {"steps": steps if name else None})
    )
