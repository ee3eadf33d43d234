"""A book's agents."""

from collections.abc import Iterable
from pathlib import Path

from agentbook.analysis.wording import asks_to_delegate
from agentbook.core.definitions import AgentDefinition, general_purpose
from agentbook.core.errors import UsageError
from agentbook.core.protocols import Host
from agentbook.core.registry import Registry
from agentbook.formats.agent_files import NoFrontMatterError, read_agent_file
from agentbook.runtime.kits import can_delegate
from agentbook.toolbox import missing_tools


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
        if missing := missing_tools(self.host, agent, is_loaded=file is not None):
            self.host.warn(
                f"{agent.name} goes without {', '.join(missing)}: agentbook has no such tool."
            )
        if not agent.steps:
            self.warn_if_it_cannot_delegate(agent, agent.prompt)
        self._defined[agent.name] = agent
        self.files.pop(agent.name, None)
        if file:
            self.files[agent.name] = file

    def restore(self, agent: AgentDefinition, file: str | None, *, replaces: bool = False) -> None:
        """An agent that was checked when it was first defined. Its functions may come later."""
        if replaces or agent.name not in self.agents:
            self._defined[agent.name] = agent
            if file:
                self.files[agent.name] = Path(file)

    def as_stored(self, names: Iterable[str]) -> list[tuple[AgentDefinition, str | None]]:
        return [
            (self.agents[name], self.files[name].name if name in self.files else None)
            for name in names
            if name in self.agents
        ]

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

    @property
    def everyone(self) -> dict[str, AgentDefinition]:
        """The agents as they stand now, the built-in ones too."""
        return self._defined | {name: self.agents[name] for name in self._built_in}
