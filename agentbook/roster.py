"""A book's agents, and what the names in their tool lists stand for."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentbook.analysis.wording import asks_to_delegate
from agentbook.core.definitions import AgentDefinition, general_purpose
from agentbook.core.errors import UsageError, unknown
from agentbook.core.grants import DEFAULT_TOOLS, DELEGATION_TOOLS
from agentbook.core.protocols import Host, Tool
from agentbook.core.registry import Registry
from agentbook.formats.agent_files import NoFrontMatterError, read_agent_file
from agentbook.runtime.kits import Kits, can_delegate, grants_of
from agentbook.tools import functions

# A pasted agent file should still work, with the tools that we do have.
FOREIGN_TOOLS = frozenset(
    "AskUserQuestion Bash BashOutput Edit ExitPlanMode KillShell LS MultiEdit NotebookEdit "
    "NotebookRead Skill SlashCommand TodoWrite WebFetch WebSearch Write".split()
)


class Roster:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.files: dict[str, Path] = {}
        """Where each loaded agent came from."""
        self._defined: dict[str, AgentDefinition] = {}
        self._built_in = {"general-purpose": general_purpose()}
        self.agents = Registry(
            "agent", "Define it with %%agent or book.define().", self._defined, self._built_in
        )

    def define(self, agent: AgentDefinition, file: Path | None = None) -> None:
        if missing := self._missing_tools(agent, is_loaded=file is not None):
            self.host.warn(
                f"{agent.name} goes without {', '.join(missing)}: agentbook has no such tool."
            )
        if not agent.steps:
            self.warn_if_it_cannot_delegate(agent, agent.prompt)
        self._defined[agent.name] = agent
        self.files.pop(agent.name, None)
        if file:
            self.files[agent.name] = file

    def load(self, path: Path) -> list[AgentDefinition]:
        """One bad file does not stop its folder."""
        if not path.is_dir():
            self.define(agent := read_agent_file(path, self.host.warn), path)
            return [agent]
        loaded: dict[str, AgentDefinition] = {}
        for file in sorted(path.rglob("*.md")):
            try:
                agent = read_agent_file(file, self.host.warn)
                if agent.name in loaded:
                    raise UsageError(
                        f"{file} is skipped: {self.files[agent.name]} has the same name."
                    )
                self.define(agent, file)
                loaded[agent.name] = agent
            except NoFrontMatterError:
                continue
            except UsageError as error:
                self.host.warn(str(error))
        return list(loaded.values())

    def remove(self, name: str) -> None:
        if self.agents[name] is not self._defined.get(name):
            raise UsageError(f"{name} is built in. Keep it from a coordinator with `Task(a, b)`.")
        del self._defined[name]
        self.files.pop(name, None)

    def warn_if_it_cannot_delegate(self, agent: AgentDefinition, prompt: str) -> None:
        if asks_to_delegate(prompt) and not can_delegate(agent):
            self.host.warn(f"{agent.name} is asked to delegate, but cannot: add Task to its tools.")

    def kits(self, workspace: Path) -> Kits:
        """The agents as they stand now, for one run."""
        from agentbook.tools.files import file_tools

        built_in, loaded = file_tools(workspace), set(self.files)

        def find_tool(agent: AgentDefinition, name: str) -> Tool | None:
            if name in built_in:
                return built_in[name]
            function = self._function(agent, name, is_loaded=agent.name in loaded)
            return functions.function_tool(name, function) if function else None

        return Kits(self._defined | {name: self.agents[name] for name in self._built_in}, find_tool)

    def tool_names(self) -> list[str]:
        own = (name for name, value in self.host.variables().items() if inspect.isfunction(value))
        public = (name for name in own if not name.startswith("_"))
        return list(
            dict.fromkeys([*DEFAULT_TOOLS, *DELEGATION_TOOLS, *functions.registered, *public])
        )

    def _missing_tools(self, agent: AgentDefinition, *, is_loaded: bool) -> list[str]:
        missing = []
        for grant in grants_of(agent):
            if grant.name in DELEGATION_TOOLS:
                continue
            function = (
                None
                if grant.name in DEFAULT_TOOLS
                else self._function(agent, grant.name, is_loaded=is_loaded)
            )
            if function:
                functions.function_tool(grant.name, function)
            elif grant.name not in DEFAULT_TOOLS:
                missing.append(grant.name)
                continue
            if grant.scope is not None:
                raise UsageError(
                    f"{agent.name}: {grant.name}(…) cannot be narrowed. "
                    f"List {grant.name} alone, or leave it out."
                )
        return missing

    def _function(
        self, agent: AgentDefinition, name: str, *, is_loaded: bool
    ) -> Callable[..., Any] | None:
        given = (entry for entry in agent.tools or () if getattr(entry, "__name__", None) == name)
        # A file must not reach the notebook's functions merely by naming them.
        variables = {} if is_loaded else self.host.variables()
        for candidate in (*given, variables.get(name), functions.registered.get(name)):
            if callable(candidate) and not inspect.isclass(candidate):
                return candidate
        if is_loaded or name in FOREIGN_TOOLS or name.startswith("mcp__"):
            return None
        problem = unknown(
            "tool", name, self.tool_names(), "Or define a function of that name first."
        )
        raise UsageError(f"{agent.name}: {problem}")
