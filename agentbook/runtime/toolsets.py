"""What each agent may use: its tools, and the agents that it may delegate to."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from agentbook.core import web
from agentbook.core.definitions import AgentDefinition
from agentbook.core.errors import UsageError, unknown
from agentbook.core.messages import Json, digest
from agentbook.core.protocols import Model
from agentbook.core.tool_rules import (
    BUILT_IN_TOOLS,
    DEFAULT_TOOLS,
    DELEGATION_TOOLS,
    READING_TOOLS,
    WEB_TOOLS,
    WRITING_TOOLS,
    ToolRule,
    entries_as_text,
    parse_rule,
)
from agentbook.runtime.delegation_tools import (
    FOLLOW_UP_FIELDS,
    FOLLOW_UP_TOOLS,
    delegation_specs,
    describe_agent,
    max_description_length,
    traits_of,
    without_fields,
)
from agentbook.tools.tool import Tool, specs_of

FindTools = Callable[[AgentDefinition, ToolRule], list[Tool]]
"""Gives the tools that one entry of an agent's tool list stands for. There may be none."""

Denied = frozenset[ToolRule]
_READ_ONLY_TOOLS = frozenset(READING_TOOLS + DELEGATION_TOOLS + WEB_TOOLS)


@dataclass(frozen=True)
class Toolset:
    tools: Mapping[str, Tool]
    """The tools that run on this machine, besides those for delegation."""
    web: Mapping[str, Json]
    """The specs of the tools that the model's server runs."""
    denied: Denied
    """What is withheld from this agent and from every agent below it."""
    outline: str
    """The names of its tools and agents, for replay keys. It holds none of agentbook's wording."""
    delegates: Mapping[str, AgentDefinition] = field(default_factory=dict)
    delegation_specs: list[Json] = field(default_factory=list)
    delegate_traits: Mapping[str, object] = field(default_factory=dict)
    """By agent, what the Task tool says of it besides its description."""
    left_out: frozenset[str] = frozenset()
    """The delegation tools and fields that requests do not offer. Calls may still use them."""
    _variants: dict[frozenset[str], "Toolset"] = field(init=False, default_factory=dict)

    @cached_property
    def specs(self) -> list[Json]:
        """The `tools` of a request."""
        local = specs_of(self.tools.values())
        offered = (
            without_fields(spec, self.left_out)
            for spec in self.delegation_specs
            if spec["name"] not in self.left_out
        )
        return [*offered, *local, *self.web.values()]

    @cached_property
    def chars(self) -> int:
        """The length of the tools in a request."""
        return len(json.dumps(self.specs, separators=(",", ":"))) if self.specs else 0

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*(spec["name"] for spec in self.delegation_specs), *self.tools, *self.web)

    @cached_property
    def digest(self) -> str:
        return digest(self.specs)

    @cached_property
    def user_digest(self) -> str:
        """A digest of the user's part of the tools' text. Replay misses when this changes."""
        tools = {
            name: tool.user_text if name in BUILT_IN_TOOLS else tool.declared_spec
            for name, tool in self.tools.items()
        }
        domains = {name: spec.get("allowed_domains") for name, spec in self.web.items()}
        return digest(tools, domains, self.delegate_traits)

    def leaving_out(self, names: frozenset[str]) -> "Toolset":
        if names not in self._variants:
            self._variants[names] = replace(self, left_out=names)
        return self._variants[names]

    def for_model(self, model: Model) -> "Toolset":
        """The toolset as this model is first offered it.

        A small model fills in every field that it sees, so other models than Claude get a field
        only once it has a use. Claude gets them all, since a change of tools voids its thinking.
        """
        toolset = self.with_web(model.web_tools)
        if not (self.delegation_specs and model.is_live) or "claude" in model.name:
            return toolset
        return toolset.leaving_out(self.left_out | FOLLOW_UP_FIELDS | {"model"})

    def with_web(self, names: Collection[str]) -> "Toolset":
        """The toolset with only these of its web tools."""
        kept = {name: spec for name, spec in self.web.items() if name in names}
        return self if kept == self.web else replace(self, web=kept)


class Toolsets:
    """The toolsets of one run, from the definitions as they stood when it started."""

    def __init__(
        self, agents: Mapping[str, AgentDefinition], offered: Sequence[str], find_tools: FindTools
    ) -> None:
        """`offered` are the agents that a bare `Task` can call."""
        self.agents, self._offered = agents, offered
        self._find_tools = find_tools
        self._toolsets: dict[tuple[str, Denied], Toolset] = {}
        self._is_read_only: dict[tuple[str, Denied], bool] = {}

    def of(self, agent: AgentDefinition, denied_above: Denied = frozenset()) -> Toolset:
        if (agent.name, denied_above) not in self._toolsets:
            self._toolsets[agent.name, denied_above] = self._assemble(agent, denied_above)
        return self._toolsets[agent.name, denied_above]

    def named_by(self, agent: AgentDefinition) -> list[AgentDefinition]:
        """`agent` and all that it reaches through `Task(a, b)`. A wrong name is refused."""
        reached = {agent.name: agent}
        for current in (queue := [agent]):
            for name in _named_delegates(current) or ():
                if name not in self.agents:
                    others = [other for other in self.agents if other != current.name]
                    problem = unknown("agent", name, others, "Define it with %%agent.")
                    raise UsageError(f"In the tools of {current.name!r}: {problem}")
                if name not in reached:
                    reached[name] = self.agents[name]
                    queue.append(reached[name])
        return list(reached.values())

    def reachable(
        self, top: AgentDefinition, denied: Denied = frozenset()
    ) -> Iterator[tuple[AgentDefinition, list[str]]]:
        """Every agent that could run in `top`'s tree, with the most tools that it could have."""
        denied |= _denials(top)
        seen = {top.name}
        for agent in (queue := [top]):
            names = _allowed_names(agent, denied | _denials(agent))
            yield agent, names
            if "Task" in names and len(seen) < len(self.agents):
                for name, delegate in self._delegates(agent, denied).items():
                    if name not in seen:
                        seen.add(name)
                        queue.append(delegate)

    def can_write(self, agent: AgentDefinition, denied: Denied) -> bool:
        """Whether it or any agent below it has a tool that changes files."""
        return any(set(names) & set(WRITING_TOOLS) for _, names in self.reachable(agent, denied))

    def is_read_only(self, agent: AgentDefinition, denied: Denied) -> bool:
        """Whether its whole tree can neither change anything nor run any of the user's code."""
        if (agent.name, denied) not in self._is_read_only:
            self._is_read_only[agent.name, denied] = all(
                _READ_ONLY_TOOLS.issuperset(names) and not (other.steps or other.isolation)
                for other, names in self.reachable(agent, denied)
            )
        return self._is_read_only[agent.name, denied]

    def tools_for(self, agent: AgentDefinition, names: list[str]) -> list[Tool]:
        local = (name for name in names if name not in DELEGATION_TOOLS + WEB_TOOLS)
        return [
            tool for name in local for tool in self._find_tools(agent, _merged_rule(agent, name))
        ]

    def _assemble(self, agent: AgentDefinition, denied_above: Denied) -> Toolset:
        denied = denied_above | _denials(agent)
        names = _allowed_names(agent, denied)
        tools = {
            tool.name: tool
            for tool in self.tools_for(agent, names)
            if not any(map(tool.is_covered_by, denied))
        }
        on_web = {
            name: web.spec_for(_merged_rule(agent, name)) for name in names if name in WEB_TOOLS
        }
        if "Task" not in names:
            return Toolset(tools, on_web, denied, ", ".join(names))
        delegates = self._delegates(agent, denied)
        length = max_description_length(delegates.values())
        outline, descriptions, traits = [", ".join(names)], [], {}
        for name, other in delegates.items():
            its_tools = _allowed_names(other, denied | _denials(other))
            outline.append(f"{other.name}: {other.description}")
            descriptions.append(describe_agent(other, its_tools, length, is_caller=other is agent))
            traits[name] = (its_tools, *traits_of(other))
        writes = any(self.can_write(one, denied) for one in delegates.values() if not one.isolation)
        specs = delegation_specs(agent, names, delegates, descriptions, writes=writes)
        # These two are offered from the start only where a background task is to be expected.
        listed = {rule.name for rule in rules_of(agent)}
        is_expected = listed & FOLLOW_UP_TOOLS or any(one.background for one in delegates.values())
        left_out = frozenset() if is_expected else FOLLOW_UP_TOOLS
        return Toolset(
            tools, on_web, denied, "\n".join(outline), delegates, specs, traits, left_out
        )

    def _delegates(self, agent: AgentDefinition, denied: Denied) -> dict[str, AgentDefinition]:
        named = _named_delegates(agent)
        barred = {name for rule in denied if rule.name == "Task" for name in rule.scope or ()}
        return {
            name: self.agents[name]
            for name in (self._offered if named is None else named)
            if name in self.agents and name not in barred
        }


def rules_of(agent: AgentDefinition) -> list[ToolRule]:
    """The entries of an agent's tool list, with the tools that it gets by default."""
    entries = DEFAULT_TOOLS if agent.tools is None else agent.tools
    rules = list(map(parse_rule, entries_as_text(entries)))
    if agent.vars:
        rules.append(ToolRule("Python"))
    return list(dict.fromkeys(rules))


def can_delegate(agent: AgentDefinition) -> bool:
    return "Task" in _allowed_names(agent, _denials(agent))


def has_bare_task(agent: AgentDefinition) -> bool:
    """Whether it lists `Task` with no agents in brackets."""
    return can_delegate(agent) and _named_delegates(agent) is None


def _denials(agent: AgentDefinition) -> Denied:
    """Denying `write` withholds both the built-in Write and a function called `write`."""
    rules = {entry.strip(): parse_rule(entry) for entry in agent.disallowed_tools}
    as_written = (ToolRule(entry) for entry, rule in rules.items() if rule.scope is None)
    return frozenset([*rules.values(), *as_written])


def _allowed_names(agent: AgentDefinition, denied: Denied) -> list[str]:
    names = [rule.name for rule in rules_of(agent)]
    # Denying `Task(a)` bars one agent. Any other denial with a scope takes the whole tool.
    withheld = [rule for rule in denied if rule.name != "Task" or rule.scope is None]
    if {"Task", "spawn_agents"} & set(names) and ToolRule("Task") not in withheld:
        names += ["Task", "TaskOutput", "TaskStop"]
    else:
        withheld += map(ToolRule, DELEGATION_TOOLS)
    return [
        name for name in dict.fromkeys(names) if not any(rule.covers(name) for rule in withheld)
    ]


def _merged_rule(agent: AgentDefinition, *names: str) -> ToolRule:
    """All entries for a tool as one rule. If one has a scope, a bare entry does not widen it."""
    scopes = [
        rule.scope for rule in rules_of(agent) if rule.name in names and rule.scope is not None
    ]
    return ToolRule(names[0], tuple(part for scope in scopes for part in scope) if scopes else None)


def _named_delegates(agent: AgentDefinition) -> tuple[str, ...] | None:
    """The agents in its `Task(a, b)`, or None if it names none."""
    return _merged_rule(agent, "Task", "spawn_agents").scope
