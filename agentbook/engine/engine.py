"""Checks a `RunSpec` against a book's options and agents, and makes it ready to run.

Whatever is wrong with a run is refused here, before anything is spent.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from agentbook.core import phrases
from agentbook.core.actions import Task
from agentbook.core.definitions import AgentDefinition
from agentbook.core.errors import UsageError, shorten
from agentbook.core.events import Asked, RunLog
from agentbook.core.media import check_fits, named_in, with_short_labels
from agentbook.core.paths import path_from
from agentbook.core.protocols import Host, Model
from agentbook.core.records import TaskRecord
from agentbook.core.stored_names import BookSettings, FollowUp
from agentbook.core.tool_rules import COMMAND_TOOLS, WEB_TOOLS, WRITING_TOOLS
from agentbook.engine.changes import recover_apply
from agentbook.engine.host import ScriptHost
from agentbook.engine.options import Options
from agentbook.engine.registry import AgentRegistry
from agentbook.engine.run_spec import Batch, PlanSpec, RunSpec
from agentbook.engine.toolbox import McpServers, Toolbox, warn_of_bad_servers
from agentbook.engine.waiting import asker
from agentbook.models.catalog import OFFLINE
from agentbook.models.choice import ModelChoice
from agentbook.models.connection import Connections
from agentbook.runtime import recovery, threads
from agentbook.runtime.budget import Budget
from agentbook.runtime.context import TOP, Guards, ReplaySettings, RunContext
from agentbook.runtime.idle_interpreters import IdleInterpreters
from agentbook.runtime.rate_limiter import RateLimiter
from agentbook.runtime.replay_cache import ReplayCache
from agentbook.runtime.restore import had_policy
from agentbook.runtime.task_spec import (
    Checkpoint,
    TaskSpec,
    checked_params,
    model_name_for,
    paragraphs,
)
from agentbook.runtime.toolsets import Toolsets, has_bare_task
from agentbook.runtime.user_code import UserCode
from agentbook.store.folder import StoreFolder
from agentbook.store.store import Store
from agentbook.tools.inserting import Inserter
from agentbook.tools.processes import working_bubblewrap
from agentbook.tools.workspace import Workspace

# The agent loop is imported by the first run, since defining agents does not need it.
if TYPE_CHECKING:
    from agentbook.runtime.plan import Plan
    from agentbook.runtime.turns import Turn


class Engine:
    options: Options
    workspace: Path
    store: Store

    def __init__(self, options: Options) -> None:
        self.registry = AgentRegistry(ScriptHost(), options.models)
        self.replay_cache = ReplayCache()
        self._connections, self._mcp_servers = Connections(), McpServers()
        self.interpreters = IdleInterpreters()
        self._rate_limiters: dict[int, RateLimiter] = {}
        self._warned_of_price: set[str] = set()
        self.window_warnings: set[str] = set()
        self.configure(options, Options.model_fields)
        for resource in (self._connections, self._mcp_servers, self.interpreters):
            threads.close_with(self, resource.close)

    @property
    def host(self) -> Host:
        return self.registry.host

    @property
    def worktrees(self) -> Path:
        return self.store.folder.worktrees

    def configure(self, options: Options, given: Collection[str]) -> None:
        """Change all of the options or, if one is bad, none. Runs under way keep theirs.

        Only paths that are `given` are resolved anew, since the working folder may have changed.
        """
        for name in (*filter(None, [options.models.model]), *options.models.prices):
            options.models.full_name(name)
        root = path_from(options.workspace).resolve() if "workspace" in given else self.workspace
        store = Store(StoreFolder(options.store)) if "store" in given else self.store
        if not root.is_dir():
            raise UsageError(
                f"The workspace {str(options.workspace)!r} is not a folder. Check the path."
            )
        if root.is_relative_to(store.folder.path):
            raise UsageError(
                f"The store {str(options.store)!r} holds the workspace. Give it its own folder."
            )
        if "plugins" in given:
            plugins = [path_from(plugin).resolve() for plugin in options.plugins]
            for plugin in plugins:
                if not plugin.is_dir():
                    raise UsageError(f"The plugin {str(plugin)!r} is not a folder. Check the path.")
            self.registry.plugins = plugins
        if "workspace" in given:
            self.registry.search_paths = [root, Path.cwd()]
        self.options, self.workspace, self.store = options, root, store
        self.registry.models = options.models
        store.secrets = options.secrets
        if "mcp_servers" in given:
            warn_of_bad_servers(self.host, options.mcp_servers)
        recover_apply(self.worktrees, self.host.warn)

    def close(self) -> None:
        for resource in (self._connections, self._mcp_servers, self.interpreters):
            threads.call_soon(lambda close: threads.start_task(close()), resource.close)

    def mismatches(self, log: RunLog) -> list[str]:
        """How this book differs from the one that a run was made in, each with its fix."""
        first = log.events[0]
        then, found = first.book if isinstance(first, Asked) else {}, []
        if then.get("model", OFFLINE) != OFFLINE == self.options.models.default():
            found.append(
                f"It ran on {then['model']}, and this book is on offline. Set a key, "
                "--base-url or --model."
            )
        folder = (self.store.folder.path / then.get("workspace", self.workspace)).resolve()
        # If the old folder is gone, the book's workspace is most likely where it has moved to.
        if folder != self.workspace and folder.is_dir():
            found.append(
                f"It worked in another folder. Set it with `%agentbook --workspace {folder}`."
            )
        return found

    def lacking_callback(self, top: TaskRecord) -> str | None:
        """Say which callback guarded a run and is not set now, as the end of a sentence."""
        for name, described, was_set in (
            ("approve", "approve policy", had_policy(top)),
            ("after_tool", "after_tool callback", top.book.get("after_tool")),
        ):
            if was_set and getattr(self.options, name) is None:
                return (
                    f"under an {described}, and this book has none. Set it with "
                    f"`%agentbook --{name.replace('_', '-')} FUNCTION` or `Book({name}=…)`."
                )
        return None

    def new_batch(self) -> Batch:
        """A fresh `usd` allowance, for one run or for many."""
        store = self.store.folder.path
        is_same_drive = self.workspace.anchor == store.anchor
        folder = os.path.relpath(self.workspace, store) if is_same_drive else str(self.workspace)
        settings = BookSettings(
            model=self.options.models.default(),
            workspace=folder,
            approve=self.options.approve is not None,
        )
        if self.options.after_tool:
            settings["after_tool"] = True
        return Batch(Budget(self.options.limits), settings)

    def prepare(
        self, spec: RunSpec, previous: Checkpoint | None, session_id: str, batch: Batch
    ) -> "Turn | Plan":
        """A run that is ready to start.

        Its agents are those of the last `registry.refresh()`, which a caller makes once for all
        of its runs.
        """
        from agentbook.runtime.turns import Turn

        if spec.plan:
            return self._plan(spec, spec.plan, session_id, batch)
        assert spec.agent
        agent = spec.judge or self.registry.agents[spec.agent]
        if spec.follow_up:
            agent = _for_follow_up(agent, spec.follow_up)
        spec = _checked(spec, agent)
        context = self._context_of_turn(spec, agent, session_id, batch)
        agent = context.toolsets.agents[agent.name]
        if spec.recovers:
            recovery.continue_from(context, spec.recovers.events)
        if not (agent.steps or spec.judge or spec.original):
            self.registry.warn_if_it_cannot_delegate(agent, spec.prompt.partition("\n")[0])
        context.media = spec.media
        original = spec.original
        task = TaskSpec(
            TOP,
            TOP,
            agent,
            spec.prompt,
            description=with_short_labels(spec.prompt.partition(phrases.CELLS_START())[0]).rstrip(),
            params=spec.params,
            media=named_in(spec.prompt, spec.media),
            chosen_model=spec.model,
            avoids_shared_files=spec.is_isolated,
            call=spec.stored(),
            book_settings=dict(batch.book_settings),
            past=original.record.top if original else None,
            follows_past=bool(original and original.can_follow(original.record.top)),
        )
        if spec.judge:
            # A judge runs here and at once. In a queue, the trials could use up the money first.
            return Turn(context, task, previous)
        return Turn(context, task, previous, batch.admission, batch.run_remotely)

    def new_inserter(self) -> Inserter:
        # In the release that made recordings of format 1, a prompt got only a file's name.
        return Inserter(self.host.warn, sends_files=1 not in self.replay_cache.recording_versions)

    def _plan(self, spec: RunSpec, plan: PlanSpec, owner: str, batch: Batch) -> "Plan":
        from agentbook.runtime.plan import Plan

        tasks = (task for task in plan.tasks.values() if isinstance(task, Task))
        starters = [
            (task.agent, task.model) for task in tasks if task.agent in self.registry.agents
        ]
        context = self._new_context(self.registry.runnable(), starters, batch, {}, None)
        context.owner, context.original, context.media = owner, spec.original, spec.media
        context.replay = replace(context.replay, trial=spec.trial, task_prefix=spec.task_prefix)
        return Plan(
            context,
            plan.tasks,
            plan.variables,
            raw=plan.raw,
            background=spec.background,
            inserted=plan.inserted,
            inserter=self.new_inserter(),
        )

    def _context_of_turn(
        self, spec: RunSpec, agent: AgentDefinition, owner: str, batch: Batch
    ) -> RunContext:
        strategy = (
            agent.name,
            spec.model,
            spec.effort,
            spec.system,
            *spec.swap.items(),
            spec.starters,
        )
        if strategy not in batch.contexts:
            agents, starters = (
                self._agents_for(spec, agent),
                [(agent.name, spec.model), *spec.starters],
            )
            context = self._new_context(agents, starters, batch, spec.swap, spec.model)
            batch.contexts[strategy] = context
            if has_bare_task(agent) and not spec.original:
                reached = (other.name for other, _ in context.agents)
                self.registry.warn_of_left_out(agent, spec.prompt, reached)
        shared = batch.contexts[strategy]
        replay = replace(shared.replay, trial=spec.trial, task_prefix=spec.task_prefix)
        if spec.recovers and (earlier := spec.recovers.context):
            # Its cache entries belong to the cell that first asked, for when that is run again.
            replay = replace(replay, cell=earlier.replay.cell)
        stored = shared.agents + self.registry.as_stored(spec.swap.values())
        return replace(shared, owner=owner, replay=replay, agents=stored, original=spec.original)

    def _agents_for(self, spec: RunSpec, top: AgentDefinition) -> dict[str, AgentDefinition]:
        """The book's agents, with the run's swaps, system prompt and effort."""
        runnable, known = self.registry.runnable(), self.registry.agents
        agents = runnable | ({top.name: top} if spec.judge or spec.follow_up else {})
        for name, other in spec.swap.items():
            # It keeps the name and the description, so that its parent chooses it as before.
            kept = {"name": name, "description": known[name].description}
            agents[name] = runnable[known[other].name].model_copy(update=kept)
        if spec.system:
            agents[top.name] = agents[top.name].model_copy(update={"prompt": spec.system})
        if spec.effort:
            agents[top.name] = AgentDefinition(**dict(agents[top.name]) | {"effort": spec.effort})
        toolsets = Toolsets(agents, self.registry.offered, lambda *_: [])
        reached = toolsets.reachable(agents[top.name]) if spec.swap else ()
        for name in spec.swap.keys() - {agent.name for agent, _ in reached}:
            raise UsageError(
                f"{top.name} cannot delegate to {name}, so swapping it changes nothing."
            )
        return agents

    def _new_context(
        self,
        agents: dict[str, AgentDefinition],
        starters: Iterable[tuple[str, str | None]],
        batch: Batch,
        swap: Mapping[str, str],
        model: str | None,
    ) -> RunContext:
        """`starters` are the agents that the run begins with, each with its chosen model."""
        options, limits, registry = self.options, self.options.limits, self.registry
        in_files = {
            name for name in registry.entries if registry.entries[swap.get(name, name)].file
        }
        toolbox = Toolbox(self.host, in_files, limits, self._mcp_servers, options.mcp_servers)
        toolsets = Toolsets(agents, registry.offered, toolbox.find)
        may_need_no_key = bool(
            options.replay != "off" or self.replay_cache.has_recording or batch.run_remotely
        )
        models = ModelChoice(
            options.models.for_turn(model), self._connections, replays=may_need_no_key
        )
        reached: dict[str, list[str]] = {}
        for name, chosen in dict.fromkeys(starters):
            reached |= self._preflight(toolsets, models, agents[name], chosen)
        models.is_prepared = True
        registry.warn_of_unknowns([*reached, *swap.values()])
        self.replay_cache.begin_cell(self.host.cell)
        recover_apply(self.worktrees, self.host.warn)
        return RunContext(
            workspace=Workspace(self.workspace, self.workspace, self.store.folder.path),
            store=self.store,
            guards=self._guards({tool for tools in reached.values() for tool in tools}),
            toolsets=toolsets,
            model_named=models,
            limits=limits,
            rate_limiter=self._rate_limiters.setdefault(
                limits.concurrency, RateLimiter(limits.concurrency)
            ),
            replay=ReplaySettings(self.replay_cache, options.replay, self.host.cell),
            user_code=UserCode(),
            budget=batch.budget,
            cache_warm_ups=batch.cache_warm_ups,
            window_warnings=self.window_warnings,
            agents=registry.as_stored(reached),
            interpreters=self.interpreters,
        )

    def _preflight(
        self, toolsets: Toolsets, models: ModelChoice, top: AgentDefinition, chosen: str | None
    ) -> dict[str, list[str]]:
        """Make the tools and models of all that could run below `top`, and list each one's tools.

        A fault in an agent that is named in a `Task(a, b)` refuses the run. A fault in any other
        agent fails only a task that is given to it.
        """
        named = {agent.name for agent in toolsets.named_by(top)}
        top_model, tools, warnings = model_name_for(top, chosen), {}, []
        for agent, names in toolsets.reachable(top):
            tools[agent.name] = names
            with suppress(*([] if agent.name in named else [UsageError])):
                toolsets.tools_for(agent, names)
                model = models(
                    top_model if agent is top else model_name_for(agent, None, top_model)
                )
                warnings += _unusable_settings(agent, names, model)
                if agent.name in named and not model.priced:
                    self._warn_of_price(model.name)
        if warnings and not self.replay_cache.has_recording:
            self.host.warn(shorten(" ".join(warnings), 600))
        return tools

    def warn_of_windows(self) -> None:
        """Give the warnings about Ollama's window that have come up since the last call."""
        while self.window_warnings:
            self.host.warn(self.window_warnings.pop())

    def _warn_of_price(self, model: str) -> None:
        if model not in self._warned_of_price:
            self._warned_of_price.add(model)
            self.host.warn(
                f"The price of {model} is unknown, so the usd limit cannot hold. Give it with "
                f"`%agentbook --price {model}=INPUT,OUTPUT,CACHE_READ` or `Book(prices=…)`."
            )

    def _guards(self, tools: set[str]) -> Guards:
        wants_sandbox = self.options.sandbox == "on"
        runs_commands = not tools.isdisjoint(COMMAND_TOOLS)
        sandbox = working_bubblewrap() if wants_sandbox and runs_commands else None
        callbacks = self.options.approve, self.options.after_tool
        asks_for_commands = wants_sandbox and not sandbox
        may_ask = self.options.approve or (asks_for_commands and runs_commands)
        place = asker.add_place() if may_ask and self.host.can_ask() else None
        return Guards(sandbox, asks_for_commands, *callbacks, place)


def _checked(spec: RunSpec, agent: AgentDefinition) -> RunSpec:
    """The spec with its prompt stripped and its params validated."""
    if not isinstance(spec.prompt, str):
        raise UsageError(f"The prompt is a {type(spec.prompt).__name__}. Pass text.")
    if not spec.prompt.strip() and spec.params is None:
        raise UsageError(f"The prompt is empty. Say what {agent.name} is to do.")
    check_fits(named_in(spec.prompt, spec.media))
    return replace(spec, prompt=spec.prompt.strip(), params=checked_params(agent, spec.params))


def _for_follow_up(agent: AgentDefinition, follow_up: FollowUp) -> AgentDefinition:
    """A subagent as it stood below its parent, except that it takes and gives plain text."""
    changes = {
        "prompt": paragraphs(follow_up["inherited_prompt"], agent.prompt),
        "disallowed_tools": [*agent.disallowed_tools, *follow_up["denied"]],
        "input_schema": None,
        "output_schema": None,
    }
    return agent.model_copy(update=changes)


def _unusable_settings(agent: AgentDefinition, tools: list[str], model: Model) -> list[str]:
    """Warnings about the tools and the effort that an agent has, and that its model cannot use."""
    sentences = []
    if absent := [name for name in tools if name in WEB_TOOLS and name not in model.web_tools]:
        listed = " and ".join(absent)
        sentences.append(f"{agent.name} goes without {listed}, which {model.name} cannot serve.")
    if model.is_live and (effort := model.capabilities.effort_for(agent.effort)) != agent.effort:
        used = f"uses {effort}" if effort else "goes without"
        sentences.append(f"{model.name} has no effort {agent.effort}, so {agent.name} {used}.")
    writing = [name for name in tools if name in WRITING_TOOLS]
    if writing and model.name == OFFLINE and not agent.steps:
        sentences.append(
            f"{agent.name} will not use {', '.join(writing)}: offline writes no code and no files. "
            "Use a real model, or steps."
        )
    return sentences
