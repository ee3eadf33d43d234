"""Runs a turn as one Dask task. `Cluster` is the kernel's side, and `perform` the worker's."""

import asyncio
import pickle
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from agentbook.core import events
from agentbook.core.definitions import AgentDefinition
from agentbook.core.errors import UsageError, shorten
from agentbook.core.history import History
from agentbook.core.paths import STORE_NAME
from agentbook.core.records import record_of
from agentbook.core.tool_rules import READING_TOOLS, WRITING_TOOLS
from agentbook.engine.engine import Engine
from agentbook.engine.host import ScriptHost
from agentbook.engine.options import Options
from agentbook.engine.registry import RegisteredAgent
from agentbook.engine.run_spec import RunSpec
from agentbook.engine.state import RunState
from agentbook.engine.toolbox import with_its_functions
from agentbook.runtime.budget import Reservation
from agentbook.runtime.context import RunContext
from agentbook.runtime.jobs import Halt
from agentbook.runtime.recovery import moved
from agentbook.runtime.task_spec import AgentState, Checkpoint
from agentbook.runtime.threads import in_thread
from agentbook.runtime.turns import Turn
from agentbook.workspaces.worktree import Worktree

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class WorkOrder:
    """Everything that a worker needs to run one turn."""

    options: Options
    packed_agents: bytes
    spec: RunSpec
    start: AgentState
    needs_files: bool


class Cluster:
    def __init__(self, client: Any, engine: Engine, run_count: int) -> None:
        _check_can_run_on(client, engine)
        self._client, self._engine, options = client, engine, engine.options
        share = options.limits.usd / (run_count or 1)
        changes = {
            "models": options.models.model_copy(update={"model": options.models.default()}),
            "limits": options.limits.model_copy(update={"usd": share}),
            "workspace": engine.workspace,
            "store": None,
            "replay": "off",
            "plugins": [],
        }
        self._options = options.model_copy(update=changes)
        self._packed_agents: dict[int, bytes] = {}

    async def run(self, turn: Turn) -> list[events.Event]:
        # The worker may spend the run's whole share of `usd`, so a judge here must not use it.
        budget = turn.job.context.budget
        async with budget.holding(Reservation(self._options.limits.usd)):
            log = await self._submit(turn)
            budget.charge(record_of(log).cost)
        return log

    async def _submit(self, turn: Turn) -> list[events.Event]:
        worktree = turn.conversation.start.worktree
        if worktree and worktree.exists:
            raise Halt(
                "failed", "Its session has changes that no worker can see. Apply them first."
            )
        order = await in_thread(partial(self._packed_order, turn))
        future = self._client.submit(perform, order, key=f"agentbook-{uuid4().hex}")
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        future.add_done_callback(lambda _: loop.call_soon_threadsafe(ended.set))
        try:
            await ended.wait()
            log, patches = _unpack(await in_thread(future.result))
        except Exception as error:
            cause = shorten(f"{type(error).__name__}: {error}", 400)
            raise Halt("failed", f"The cluster could not run it. {cause}") from None
        finally:
            # Releasing the future frees its result, and makes a worker stop the run.
            future.release()
        log = await in_thread(lambda: list(_with_local_worktrees(log, patches, turn.job.context)))
        self._engine.replay_cache.add_opened(events.cache_entries_in(log))
        # The worker's clock may differ from ours.
        return list(moved(log, turn.job.now() - log[-1].at))

    def _packed_order(self, turn: Turn) -> bytes:
        toolsets, top, start = turn.job.context.toolsets, turn.spec, turn.conversation.start
        spec = RunSpec.from_stored(top.definition.name, top.call)
        spec = replace(spec, media=turn.job.context.media)
        reached = list(toolsets.reachable(top.definition))
        if id(toolsets) not in self._packed_agents:
            agents = [self._portable(agent, spec.swap) for agent, _ in reached]
            self._packed_agents[id(toolsets)] = _pack(agents)
        tools = {name for _, names in reached for name in names}
        order = WorkOrder(
            self._options,
            self._packed_agents[id(toolsets)],
            # The packed agents already have the run's settings.
            replace(spec, params=top.params, effort=None, swap={}, system=None, follow_up=None),
            start,
            needs_files=not tools.isdisjoint(READING_TOOLS + WRITING_TOOLS),
        )
        return _pack(order, start.history)

    def _portable(self, agent: AgentDefinition, swap: Mapping[str, str]) -> RegisteredAgent:
        entries = self._engine.registry.entries
        file = entries[swap.get(agent.name, agent.name)].file
        whole = with_its_functions(self._engine.host, agent, is_from_file=bool(file))
        return RegisteredAgent(whole, entries[agent.name].scope, file)


def _with_local_worktrees(
    log: list[events.Event], patches: dict[str, bytes], context: RunContext
) -> Iterator[events.Event]:
    """The log, with a worktree on this machine for each one that was changed on the worker."""
    asked = {event.task: event for event in log if isinstance(event, events.Asked)}
    local_names = {}
    for changed in [event for event in log if isinstance(event, events.Changed)]:
        if changed.folder in local_names:
            continue
        task = asked[changed.task]
        ownership = context.ownership(task.agent or "", task.description)
        worktree = context.new_worktree(task.id, ownership)
        local_names[changed.folder] = worktree.folder.name
        if problem := worktree.take(patches[changed.folder]):
            log.insert(1, events.Noted(log[0].task, log[0].at, "warning", problem))
    for event in log:
        if isinstance(event, events.Changed):
            yield replace(event, folder=local_names[event.folder], left_out=())
        elif isinstance(event, events.Briefed):
            yield replace(event, worktree=local_names.get(event.worktree or ""))
        else:
            yield event


def _check_can_run_on(client: Any, engine: Engine) -> None:
    if not (hasattr(client, "submit") and hasattr(client, "scheduler_info")):
        raise UsageError(
            f"The cluster is a {type(client).__name__}. Pass a Dask client: `Client(cluster)`."
        )
    if engine.options.models.client:
        raise UsageError(
            "A client's credentials stay here. Give the workers their own, and no client."
        )
    if engine.options.replay == "strict" or engine.replay_cache.has_recording:
        raise UsageError("A cluster replays nothing. Leave it out, to use replay or a recording.")
    store = engine.store.folder.path
    if store.is_relative_to(engine.workspace) and STORE_NAME not in store.parts:
        raise UsageError(
            f"A worker would not know {store.name} for a store. Keep it outside the workspace, "
            f"or name it {STORE_NAME}."
        )


class _WorkerHost(ScriptHost):
    def variables(self) -> Mapping[str, Any]:
        return {}

    def warn(self, message: str) -> None:
        """The kernel has already given the same warnings."""

    def can_ask(self) -> bool:
        return False


def perform(packed: bytes) -> bytes:
    """Run a `WorkOrder` on a worker. The result is its events, and each worktree's patch."""
    order: WorkOrder = _unpack(packed)
    with tempfile.TemporaryDirectory() as empty_folder:
        options = order.options
        if not order.needs_files:
            options = options.model_copy(update={"workspace": empty_folder})
        elif not Path(options.workspace).is_dir():
            raise UsageError(
                f"The worker has no folder {options.workspace}. Mount or clone it there."
            )
        engine = Engine(options)
        try:
            log = _run_on_worker(engine, order)
            changed = {event.folder for event in log if isinstance(event, events.Changed)}
            patches = {name: Worktree(engine.worktrees / name).patch() for name in changed}
        finally:
            shutil.rmtree(engine.store.folder.path, ignore_errors=True)
            engine.close()
    first = next((event.history for event in log if isinstance(event, events.Told)), None)
    return _pack((log, patches), first)


def _run_on_worker(engine: Engine, order: WorkOrder) -> list[events.Event]:
    from distributed import get_worker

    engine.registry.host = _WorkerHost()
    # Only the kernel's agents count, whatever agent files this machine has.
    engine.registry.search_paths = ()
    for agent in _unpack(order.packed_agents):
        engine.registry.add(agent)
    (before := Checkpoint(None)).save(order.start)
    turn = engine.prepare(order.spec, before, "worker", engine.new_batch())
    (run := RunState(engine, turn, None, None)).start()
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    while not run.ended.wait(POLL_SECONDS):
        if task.state == "cancelled":
            run.stop()
    return run.events


def _pack(value: object, history: History | None = None) -> bytes:
    import cloudpickle

    # A long history is pickled first, oldest message first. Otherwise the stack would overflow.
    links = []
    while history:
        links.append(history)
        history = history.earlier
    packed: bytes = cloudpickle.dumps((links[::-1], value))
    return packed


def _unpack(packed: bytes) -> Any:
    # These bytes pass only between a kernel and its own workers, which Dask already trusts so.
    return pickle.loads(packed)[1]
