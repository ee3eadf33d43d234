"""The magics that set things up and show them: %agentbook, %%agent, %agents and %dag."""

import json
from collections.abc import Mapping
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from agentbook.book import Book
from agentbook.comparison import Comparison
from agentbook.core.checked import Checked
from agentbook.core.definitions import AgentDefinition
from agentbook.core.errors import UsageError, shorten, unknown
from agentbook.formats.agent_files import parse_agent_text
from agentbook.magics import flags
from agentbook.magics.notebook import Notebook
from agentbook.magics.options import parse, parse_whole
from agentbook.run import Run
from agentbook.runtime.kits import grants_of
from agentbook.session import Session
from agentbook.store.recordings import load_recording
from agentbook.views import bundles, labels

MOST_AGENTS_LISTED = 100

Settings = TypeVar("Settings", bound=Checked)


def configure(book: Book, line: str, variables: Mapping[str, Any]) -> None:
    given = parse_whole(
        line, flags.AGENTBOOK, 0, "%agentbook --model MODEL --workspace FOLDER"
    ).options
    old = book._engine.options
    given["aliases"] = {**old.models.aliases, **dict(given.pop("alias", []))}
    given["prices"] = {**old.models.prices, **dict(given.pop("price", []))}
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
    takes = load_recording(Path(given["recording"]).expanduser()) if given.get("recording") else []
    book._engine.configure(_updated(old, given), given)
    book._engine.tape.load(takes)


def _updated(old: Settings, given: Mapping[str, Any]) -> Settings:
    return type(old)(**{name: given.get(name, value) for name, value in old})


def define(book: Book, notebook: Notebook, line: str, body: str) -> None:
    parsed = parse_whole(line, flags.AGENT, 1, '%%agent NAME --description "…" --tools Read,Grep')
    fields = (
        parse_agent_text(body, notebook.warn)
        | parsed.options
        | dict(zip(["name"], parsed.words, strict=False))
    )
    if "name" not in fields:
        raise UsageError(
            "The agent has no name. Write `%%agent NAME`, or `name:` in the front matter."
        )
    for name in ("input_schema", "output_schema", "steps"):
        if isinstance(fields.get(name), str) and fields[name] != "findings":
            fields[name] = value_of(
                f"--{name.replace('_', '-')}", fields[name], notebook.variables()
            )
    verb = "Redefined" if fields["name"] in list(book.agents) else "Defined"
    agent = book.define(AgentDefinition(**fields))
    model = "" if agent.model == "inherit" else f", on {agent.model}"
    notebook.show(bundles.of_remark(f"{verb} {agent.name}, with {_tools(agent)}{model}."))


def agents(book: Book, notebook: Notebook, line: str) -> None:
    action, _, rest = line.strip().partition(" ")
    name = rest.strip().strip("\"'")
    if action in ("load", "show", "remove") and not name:
        raise UsageError(
            f"Say what to {action}: %agents {action} {'PATH' if action == 'load' else 'NAME'}."
        )
    if action == "load":
        loaded = book.load_agents(name)
        notebook.show(_listing(loaded, f"Loaded {labels.count(len(loaded), 'agent')} from {name}."))
    elif action == "show":
        notebook.show(_details(book.agents[name]))
    elif action == "remove":
        book._engine.roster.remove(name)
        notebook.show(bundles.of_remark(f"Removed {name}."))
    else:
        words = parse(line, [], 0).rest.lower().split()
        found = [
            agent
            for agent in book.agents.values()
            if all(word in f"{agent.name} {agent.description}".lower() for word in words)
        ]
        nothing = (
            f"No agent matches {line.strip()!r}."
            if words
            else "No agents yet. Define one with %%agent."
        )
        notebook.show(_listing(found, "" if found else nothing))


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


def _tools(agent: AgentDefinition) -> str:
    grants = (
        grant.name + (f"({', '.join(grant.scope)})" if grant.scope is not None else "")
        for grant in grants_of(agent)
    )
    return ", ".join(grants) or "no tools"


def _listing(found: list[AgentDefinition], caption: str) -> bundles.Bundle:
    rows = [
        [agent.name, _tools(agent), agent.model, shorten(agent.description, 160)]
        for agent in found[:MOST_AGENTS_LISTED]
    ]
    if len(rows) < len(found):
        caption += f" Showing {len(rows)} of {len(found)}: search with %agents WORD."
    return bundles.of_table(["agent", "tools", "model", "description"], rows, caption.strip())


def _details(agent: AgentDefinition) -> bundles.Bundle:
    fields = {name: value for name, value in agent if value and name != "prompt"}
    fields |= {"tools": _tools(agent)} | ({"vars": ", ".join(agent.vars)} if agent.vars else {})
    rows = [[name, str(getattr(value, "__name__", value))] for name, value in fields.items()]
    return bundles.of_table([], rows, body=agent.prompt)
