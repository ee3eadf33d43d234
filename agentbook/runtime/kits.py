"""What each agent may use: its tools, and the agents that it may delegate to."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from agentbook.core.definitions import AgentDefinition
from agentbook.core.errors import UsageError, unknown
from agentbook.core.grants import DEFAULT_TOOLS, DELEGATION_TOOLS, Grant, parse_grant
from agentbook.core.messages import Json
from agentbook.core.protocols import Tool
from agentbook.runtime.delegation_tools import delegation_specs, menu_line

FindTool = Callable[[AgentDefinition, str], Tool | None]
"""The tool that an agent means by a name, or None where the agent goes without it."""


@dataclass(frozen=True)
class Kit:
    tools: Mapping[str, Tool]
    delegates: Mapping[str, AgentDefinition]
    delegation: list[Json]
    denied: frozenset[Grant]
    """What is withheld from this agent and from the whole tree below it."""

    @cached_property
    def specs(self) -> list[Json]:
        return self.delegation + [
            {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
            for tool in self.tools.values()
        ]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(spec["name"] for spec in self.specs)


class Kits:
    """The kits of one run, from the definitions as they stood when it started."""

    def __init__(self, agents: Mapping[str, AgentDefinition], find_tool: FindTool) -> None:
        self.agents = agents
        self._find_tool = find_tool
        self._kits: dict[tuple[str, frozenset[Grant]], Kit] = {}

    def of(self, agent: AgentDefinition, denied_above: frozenset[Grant] = frozenset()) -> Kit:
        if (agent.name, denied_above) not in self._kits:
            self._kits[agent.name, denied_above] = self._assemble(agent, denied_above)
        return self._kits[agent.name, denied_above]

    def named_by(self, agent: AgentDefinition) -> list[AgentDefinition]:
        """`agent` and all that it reaches through `Task(a, b)`. A wrong name is refused."""
        reached = {agent.name: agent}
        for current in (queue := [agent]):
            for name in _scope(grants_of(current)) or ():
                if name not in self.agents:
                    problem = unknown("agent", name, self.agents, "Define it with %%agent.")
                    raise UsageError(f"In the tools of {current.name!r}: {problem}")
                if name not in reached:
                    reached[name] = self.agents[name]
                    queue.append(reached[name])
        return list(reached.values())

    def _assemble(self, agent: AgentDefinition, denied_above: frozenset[Grant]) -> Kit:
        denied = denied_above | _denials(agent)
        names = _allowed(agent, denied)
        found = (self._find_tool(agent, name) for name in names if name not in DELEGATION_TOOLS)
        tools = {tool.name: tool for tool in found if tool}
        if "Task" not in names:
            return Kit(tools, {}, [], denied)
        scope = _scope(grants_of(agent))
        barred = {name for grant in denied if grant.name == "Task" for name in grant.scope or ()}
        delegates = {
            name: self.agents[name]
            for name in (self.agents if scope is None else scope)
            if name in self.agents and name not in barred
        }
        menu = [
            menu_line(other, _allowed(other, denied | _denials(other)), is_caller=other is agent)
            for other in delegates.values()
        ]
        return Kit(tools, delegates, delegation_specs(names, menu), denied)


def grants_of(agent: AgentDefinition) -> list[Grant]:
    entries = DEFAULT_TOOLS if agent.tools is None else agent.tools
    return [
        parse_grant(entry)
        if isinstance(entry, str)
        else Grant(getattr(entry, "__name__", repr(entry)))
        for entry in entries
    ]


def can_delegate(agent: AgentDefinition) -> bool:
    return "Task" in _allowed(agent, _denials(agent))


def _denials(agent: AgentDefinition) -> frozenset[Grant]:
    return frozenset(map(parse_grant, agent.disallowed_tools))


def _allowed(agent: AgentDefinition, denied: frozenset[Grant]) -> list[str]:
    names = [grant.name for grant in grants_of(agent)]
    # Denying `Task(a)` bars one agent. Any other denial with a scope takes the whole tool.
    withheld = {grant.name for grant in denied if grant.name != "Task" or grant.scope is None}
    if {"Task", "spawn_agents"} & set(names) and "Task" not in withheld:
        names += ["Task", "TaskOutput", "TaskStop"]
    else:
        withheld.update(DELEGATION_TOOLS)
    return [name for name in dict.fromkeys(names) if name not in withheld]


def _scope(grants: Iterable[Grant]) -> list[str] | None:
    """The agents that a tool list names, or None where it limits nothing."""
    scopes = [
        grant.scope
        for grant in grants
        if grant.name in ("Task", "spawn_agents") and grant.scope is not None
    ]
    return [name for scope in scopes for name in scope] if scopes else None
