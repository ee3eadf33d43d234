"""The making of a run from a book's options and agents."""

import asyncio
import json
import sys
import warnings
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from agentbook.core.actions import Task
from agentbook.core.definitions import INHERIT, AgentDefinition
from agentbook.core.errors import UsageError, shorten
from agentbook.core.events import Event
from agentbook.core.grants import COMMAND_TOOLS, WEB_TOOLS, WRITING_TOOLS
from agentbook.core.protocols import Host, Model
from agentbook.core.schemas import to_json
from agentbook.models.catalog import OFFLINE
from agentbook.models.choice import ModelChoice
from agentbook.models.connection import Connections
from agentbook.options import Options
from agentbook.roster import Roster
from agentbook.runtime import bridge, loop, recovery
from agentbook.runtime.briefs import Brief, checked_params
from agentbook.runtime.kits import Kits
from agentbook.runtime.plan import Plan
from agentbook.runtime.servers import Servers
from agentbook.runtime.tape import Tape
from agentbook.runtime.tree import Budget, Replay, Site, Tree
from agentbook.runtime.turns import Legacy, Turn
from agentbook.store.folder import StoreFolder
from agentbook.store.journal import Journal
from agentbook.toolbox import Toolbox
from agentbook.tools.sandbox import working_bubblewrap
from agentbook.tools.workspace import Workspace


class ScriptHost:
    """The host of a book that no magic made."""

    cell: tuple[str, object] | None = None

    def variables(self) -> Mapping[str, Any]:
        return vars(sys.modules["__main__"])

    def warn(self, message: str) -> None:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("agentbook."):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, stacklevel=level)

    def can_ask(self) -> bool:
        # A kernel puts its own method in the place of input(), and says whether it is answered.
        kernel = getattr(input, "__self__", None)
        return bool(getattr(kernel, "_allow_stdin", sys.stdin and sys.stdin.isatty()))


@dataclass(frozen=True)
class Ask:
    """What a turn is asked for with."""

    agent: str
    prompt: str
    params: Any = None
    model: str | None = None
    at: int | None = None
    background: bool = False
    budget: Budget | None = None
    trial: int = 0
    recovers: list[Event] | None = None
    """The events of the try that this one completes."""


class Engine:
    options: Options
    workspace: Path
    journal: Journal

    def __init__(self, options: Options) -> None:
        self.roster = Roster(ScriptHost())
        self._connections, self._servers = Connections(), Servers()
        self.tape = Tape()
        self._unpriced: set[str] = set()
        self._slots: dict[int, asyncio.Semaphore] = {}
        self.configure(options, Options.model_fields)
        for resource in (self._connections, self._servers):
            loop.close_with(self, resource.close)

    @property
    def host(self) -> Host:
        return self.roster.host

    @property
    def store(self) -> StoreFolder:
        return self.journal.folder

    def configure(self, options: Options, given: Collection[str]) -> None:
        """Change all of the options or, if one is bad, none. Runs under way keep theirs.

        Only paths that are `given` are resolved anew, since the working folder may have changed.
        """
        for name in (*filter(None, [options.models.model]), *options.models.prices):
            options.models.full_name(name)
        root = (
            Path(options.workspace).expanduser().resolve()
            if "workspace" in given
            else self.workspace
        )
        journal = Journal(StoreFolder(options.store)) if "store" in given else self.journal
        if not root.is_dir():
            raise UsageError(
                f"The workspace {str(options.workspace)!r} is not a folder. Check the path."
            )
        if root.is_relative_to(journal.folder.path):
            raise UsageError(
                f"The store {str(options.store)!r} holds the workspace. Give it its own folder."
            )
        self.options, self.workspace, self.journal = options, root, journal
        journal.secrets = options.secrets

    def turn(self, ask: Ask, previous: Legacy | None, session: str, *, is_fork: bool) -> Turn:
        """A turn that is ready to start. Whatever is wrong with it is refused here, at no cost."""
        definition = self.roster.agents[ask.agent]
        if not isinstance(ask.prompt, str):
            raise UsageError(f"The prompt is a {type(ask.prompt).__name__}. Pass text.")
        if not (prompt := ask.prompt.strip()) and ask.params is None:
            raise UsageError(f"The prompt is empty. Say what {ask.agent} is to do.")
        params = checked_params(definition, ask.params)
        tree = self._tree([(ask.agent, ask.model)], ask.budget or Budget(), session, ask.trial)
        if ask.recovers:
            recovery.take_over(tree, ask.recovers)
        if not definition.steps:
            self.roster.warn_if_it_cannot_delegate(definition, prompt.partition("\n")[0])
        apart = is_fork or ask.background
        plain = None if params is None else json.loads(to_json(params))
        call = {"prompt": prompt, "params": plain, "model": ask.model, "background": ask.background}
        brief = Brief(
            definition, prompt, INHERIT, ask.model, prompt, params, apart=apart, call=call
        )
        return Turn(tree, brief, previous)

    def plan(
        self,
        tasks: Mapping[str, Task],
        variables: Mapping[str, Any] | None,
        *,
        raw: bool,
        background: bool,
    ) -> Plan:
        known = (
            task
            for task in tasks.values()
            if isinstance(task, Task) and task.agent in self.roster.agents
        )
        tree = self._tree([(task.agent, task.model) for task in known], Budget(), uuid4().hex, 0)
        return Plan(tree, tasks, variables, raw=raw, background=background)

    def _tree(
        self, starters: Iterable[tuple[str, str | None]], budget: Budget, owner: str, trial: int
    ) -> Tree:
        """A tree for agents that start on these models."""
        options, limits = self.options, self.options.limits
        toolbox = Toolbox(
            self.host, set(self.roster.files), limits, self._servers, options.mcp_servers
        )
        kits = Kits(self.roster.everyone, toolbox.find)
        replays = options.replay != "off" or self.tape.has_recording
        choice = ModelChoice(options.models, self._connections, replays=replays)
        reached: dict[str, list[str]] = {}
        for name, chosen in dict.fromkeys(starters):
            reached |= self._prepare(kits, choice, Brief(kits.agents[name], "", INHERIT, chosen))
        tools = {tool for names in reached.values() for tool in names}
        is_guarded = options.sandbox == "on" and not tools.isdisjoint(COMMAND_TOOLS)
        sandbox = working_bubblewrap() if is_guarded else None
        workspace = Workspace(self.workspace, self.workspace, self.store.path)
        asks = options.sandbox == "on" and not sandbox
        site = Site(
            workspace, self.journal, owner, sandbox, asks, options.approve, self.host.can_ask()
        )
        slots = self._slots.setdefault(limits.concurrency, asyncio.Semaphore(limits.concurrency))
        self.tape.begin(self.host.cell)
        replay = Replay(self.tape, options.replay, self.host.cell, trial)
        files = {name: file.name for name, file in self.roster.files.items() if name in reached}
        agents = [(kits.agents[name], files.get(name)) for name in reached]
        return Tree(
            site, kits, choice, limits, slots, budget, bridge.running_loop(), replay, agents
        )

    def _prepare(self, kits: Kits, choice: ModelChoice, first: Brief) -> dict[str, list[str]]:
        """Make ready all that could run below `first`, and return each one's tools.

        A fault in an agent that is named refuses the run. In any other, it fails only its task.
        """
        top = first.definition
        named = {agent.name for agent in kits.named_by(top)}
        tools, unserved = {}, []
        for agent, names in kits.reach(top):
            tools[agent.name] = names
            with suppress(*([] if agent.name in named else [UsageError])):
                kits.tools_for(agent, names)
                model = choice(
                    (first if agent is top else Brief(agent, "", first.model_name)).model_name
                )
                unserved += _unserved(agent, names, model)
                if agent.name in named and not model.priced and model.name not in self._unpriced:
                    self._unpriced.add(model.name)
                    self.host.warn(_unpriced(model.name))
        if unserved and not self.tape.has_recording:
            self.host.warn(shorten(" ".join(unserved), 600))
        return tools


def _unserved(agent: AgentDefinition, tools: list[str], model: Model) -> list[str]:
    sentences = []
    if absent := [name for name in tools if name in WEB_TOOLS and name not in model.web_tools]:
        listed = " and ".join(absent)
        sentences.append(f"{agent.name} goes without {listed}, which {model.name} cannot serve.")
    if (
        model.name == OFFLINE
        and not agent.steps
        and (idle := [name for name in tools if name in WRITING_TOOLS])
    ):
        sentences.append(
            f"{agent.name} will not use {', '.join(idle)}: offline writes no code and no files. "
            "Use a real model, or steps."
        )
    return sentences


def _unpriced(model: str) -> str:
    return (
        f"The price of {model} is unknown, so the usd limit cannot hold. Give it with "
        f"`%agentbook --price {model}=INPUT,OUTPUT,CACHE_READ` or `Book(prices=…)`."
    )
