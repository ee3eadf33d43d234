"""The front door."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentbook import waiting
from agentbook.comparison import Branch, Comparison
from agentbook.core.actions import Task
from agentbook.core.definitions import AgentDefinition
from agentbook.core.errors import UsageError
from agentbook.core.limits import Limits
from agentbook.engine import Engine
from agentbook.models.choice import DEFAULT_PACE, ModelOptions
from agentbook.run import Run
from agentbook.session import Session, Sessions
from agentbook.views import bundles


class Book:
    """A set of agents, their sessions, and the options that their runs share.

    Args:
        model: An alias, a full id or "offline". With None: `AGENTBOOK_MODEL`, else "sonnet" where
            there are credentials or a base URL, else "offline".
        base_url: Another server that speaks the Messages API.
        client: A ready async client of the anthropic package, such as `AsyncAnthropicBedrock()`.
        workspace: The folder that file tools are confined to.
        limits: What a run may use.
        aliases: Model ids by alias, over the built-in ones.
        prices: By model, the dollars for a million input, output and cache-read tokens.
        pace: The seconds that each response of the `offline` model takes.
    """

    def __init__(
        self,
        *,
        model: str | None = None,
        base_url: str | None = None,
        client: Any = None,
        workspace: str | Path = ".",
        limits: Limits | None = None,
        aliases: Mapping[str, str] | None = None,
        prices: Mapping[str, tuple[float, float, float]] | None = None,
        pace: float = DEFAULT_PACE,
    ) -> None:
        models = ModelOptions(
            model=model,
            base_url=base_url,
            client=client,
            aliases=aliases or {},
            prices=prices or {},
            pace=pace,
        )
        self._engine = Engine(models, workspace, limits or Limits())
        self._sessions = Sessions(self._engine)

    @property
    def model(self) -> str:
        """The model of agents that name none."""
        return self._engine.models.default()

    @property
    def workspace(self) -> Path:
        return self._engine.workspace

    @property
    def limits(self) -> Limits:
        return self._engine.limits

    @property
    def agents(self) -> Mapping[str, AgentDefinition]:
        return self._engine.roster.agents

    @property
    def sessions(self) -> Mapping[str, Session]:
        return self._sessions.by_name

    def define(self, definition: AgentDefinition) -> AgentDefinition:
        """Add an agent, or replace the one of that name from the next run on."""
        if not isinstance(definition, AgentDefinition):
            raise UsageError(
                f"define() got a {type(definition).__name__}. Pass an AgentDefinition."
            )
        self._engine.roster.define(definition)
        return definition

    def load_agents(self, path: str | Path) -> list[AgentDefinition]:
        """Define the agents in a Claude Code agent file, or in a folder of them."""
        return self._engine.roster.load(Path(path).expanduser())

    def spawn(
        self,
        agent: str,
        prompt: str = "",
        *,
        session: str | None = None,
        at: int | None = None,
        params: Any = None,
        model: str | None = None,
        background: bool = False,
    ) -> Run:
        """Run an agent on a prompt, in a fresh session or as the next turn of the named one.

        `at` first rewinds the session to that many turns. `model` holds for this turn alone.
        """
        run = self._start_turn(agent, prompt, session, at, params, model, background)
        return run if background else run.wait()

    def plan(self, tasks: Mapping[str, Task], *, background: bool = False) -> Run:
        """Run tasks with no coordinator. Each starts when its prompt's `{{label}}`s are ready."""
        run = self._sessions.start(
            Run(self._engine.plan(tasks, None, raw=False)), background=background
        )
        return run if background else run.wait()

    def compare(
        self, branches: Mapping[str, str | Branch], *, base: str, at: int | None = None
    ) -> Comparison:
        """Fork `base` once for each branch, and run them all at once under one `usd` limit."""
        comparison = Comparison(self._sessions, self.sessions[base], branches, at)
        waiting.block(list(comparison._runs.values()))
        return comparison

    def __repr__(self) -> str:
        return f"<Book: {len(self.agents)} agents, {len(self.sessions)} sessions>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        engine = self._engine
        model = engine.models.full_name(self.model)
        return bundles.of_book(
            model, engine.workspace_name, self.limits, list(self.agents), list(self.sessions)
        )

    def _start_turn(
        self,
        agent: str,
        prompt: str,
        session: str | None,
        at: int | None,
        params: Any,
        model: str | None,
        background: bool,
    ) -> Run:
        target = self._sessions.open(session, self.agents[agent].name)
        run = target._prepare(agent, prompt, params=params, model=model, at=at)
        self._sessions.add(target)
        return self._sessions.start(run, background=background)
