"""Events and definitions as JSON. Nothing is pickled, so reading a file runs no code."""

import base64
import json
import re
from collections.abc import Callable, Collection, Generator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel

from agentbook.core import events
from agentbook.core.artifacts import Artifact
from agentbook.core.definitions import AgentDefinition
from agentbook.core.findings import Finding
from agentbook.core.messages import History, Json
from agentbook.core.schemas import Schema, to_json
from agentbook.core.takes import Slot, Take
from agentbook.core.usage import Usage

SHORTEST_SECRET = 12
"""Characters. A shorter value is a placeholder, and would also match ordinary text."""
_ANTHROPIC_KEY = re.compile(r"sk-ant-[\w-]{16,}")
_KINDS = {name: kind for name, kind in vars(events).items() if is_dataclass(kind)}


class Encoder:
    """A history is written as its id, and left in `histories` for the caller to keep."""

    def __init__(self, secrets: Collection[str]) -> None:
        self.histories: list[History] = []
        self._secrets = [json.dumps(one)[1:-1] for one in secrets if len(one) >= SHORTEST_SECRET]
        self._encode = json.JSONEncoder(separators=(",", ":"), default=self._plain).encode

    def __call__(self, value: object) -> str:
        text = self._encode(value)
        for secret in self._secrets:
            text = text.replace(secret, "[key removed]")
        return _ANTHROPIC_KEY.sub("[key removed]", text) if "sk-ant-" in text else text

    def text(self, text: str) -> str:
        """For a column. SQLite takes only valid Unicode."""
        return str(json.loads(self(text))).encode(errors="replace").decode()

    def _plain(self, value: Any) -> object:
        if isinstance(value, History):
            self.histories.append(value)
            return value.id
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        if isinstance(value, Finding):
            return value.model_dump(exclude_none=True)
        if not (names := _field_names(type(value))):  # type: ignore[arg-type]
            return str(value)
        plain = {name: getattr(value, name) for name in names}
        if isinstance(value, events.Outcome):
            plain["output"] = _plain_output(value.output)
        return plain


@cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in fields(kind)] if is_dataclass(kind) else []


def _plain_output(output: Any) -> object:
    """The user's own classes become plain data. The findings in them stay findings."""
    if output is None or isinstance(output, str | int | float):
        return output
    if isinstance(output, Finding):
        return {"$finding": output.model_dump(exclude_none=True)}
    if isinstance(output, BaseModel | Mapping):
        return {str(name): _plain_output(value) for name, value in dict(output).items()}
    if isinstance(output, list | tuple):
        return list(map(_plain_output, output))
    try:
        return json.loads(to_json(output))
    except Exception:
        return f"<{type(output).__name__}>"


def _output_from(plain: Any) -> Any:
    if isinstance(plain, dict):
        found = {name: _output_from(value) for name, value in plain.items()}
        return Finding(**found["$finding"]) if "$finding" in found else found
    return list(map(_output_from, plain)) if isinstance(plain, list) else plain


class Chains:
    """Histories by id. Those that start alike share their links, as they did when written."""

    def __init__(self, fetch: Callable[[str], tuple[str, Json]]) -> None:
        """`fetch` gives the id of the link before one, and its message."""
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


def event_from(kind: str, plain: Json, history: Chains) -> events.Event:
    readers: dict[str, Callable[[Any], object]] = {
        **dict.fromkeys(["inherits", "inputs", "tools", "files", "left_out"], tuple),
        "history": history,
        "usage": lambda usage: Usage(**usage),
        "take": lambda take: take_from(take, history),
        "artifact": artifact_from,
        "outcome": _outcome_from,
    }
    read = {name: readers[name](one) if name in readers else one for name, one in plain.items()}
    event: events.Event = _KINDS[kind](**read)  # type: ignore[operator, assignment]
    return event


def take_from(plain: Json, history: Chains) -> Take:
    chains: Json = {name: history(plain[name]) for name in ("setting", "history")}
    chains["slot"] = Slot(*plain["slot"])
    return Take(**plain | chains)


def artifact_from(plain: Json) -> Artifact:
    read: Json = {"data": base64.b64decode(plain["data"])}
    return Artifact(**plain | read)


def _outcome_from(plain: Json) -> events.Outcome:
    cited = tuple(Finding(**finding) for finding in plain["cited"])
    read: Json = {"cited": cited, "output": _output_from(plain["output"])}
    return events.Outcome(**plain | read)


def plain_definition(agent: AgentDefinition) -> Json:
    """Functions and variables go by their names, and a class by its JSON Schema."""
    plain: Json = {name: value for name, value in agent if value is not None}
    if agent.tools:
        plain["tools"] = [getattr(tool, "__name__", tool) for tool in agent.tools]
    if agent.steps:
        plain["steps"] = getattr(agent.steps, "__name__", "steps")
    for name in plain.keys() & {"input_schema", "output_schema"}:
        plain[name] = "findings" if plain[name] == "findings" else Schema(plain[name]).json_schema
    return plain | {"vars": list(agent.vars)}


def definition_from(plain: Json, variables: Callable[[], Mapping[str, Any]]) -> AgentDefinition:
    def steps(context: object) -> Generator[Any, Any, Any]:
        if not callable(function := variables().get(name)):
            raise NameError(f"Code is not stored. Define the function {name} again.")
        return (yield from function(context))

    if name := plain.get("steps", ""):
        steps.__name__ = name
    return AgentDefinition(**plain | {"steps": steps if name else None})
