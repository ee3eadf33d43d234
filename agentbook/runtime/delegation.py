"""Runs an agent's Task, TaskOutput and TaskStop calls, and keeps track of its subagents."""

import asyncio
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from agentbook.core import events
from agentbook.core.definitions import DEFAULT_AGENT, AgentDefinition
from agentbook.core.errors import UsageError, shorten, unknown
from agentbook.core.history import History
from agentbook.core.limits import limit_reached
from agentbook.core.media import named_in
from agentbook.core.messages import Json, text_block, text_of
from agentbook.core.protocols import ToolError
from agentbook.core.records import TaskRecord
from agentbook.core.results import Result, notification, report
from agentbook.core.schemas import parse_input
from agentbook.core.tool_rules import READING_TOOLS, tool_name
from agentbook.runtime.context import agent_id
from agentbook.runtime.conversation import Conversation
from agentbook.runtime.delegation_tools import (
    SpawnAgentsInput,
    TaskInput,
    TaskOutputInput,
    TaskStopInput,
)
from agentbook.runtime.jobs import Job
from agentbook.runtime.original import EarlierCalls, call_of
from agentbook.runtime.reuse import EndedTask, has_same_input
from agentbook.runtime.task_spec import AgentState, SubagentState, TaskSpec, checked_params
from agentbook.runtime.tool_calls import ToolResult, ToolUse
from agentbook.runtime.toolsets import Toolset

_PASSED_ON = re.compile(r"\{\{\s*(agent-[0-9a-f]{12})\s*\}\}")


class Child(Protocol):
    """A subagent as its parent sees it: an `Agent`, or an `EndedTask`."""

    job: Job
    id: str
    background: bool
    chosen_model: str | None

    @property
    def state(self) -> AgentState: ...

    @property
    def result(self) -> Result: ...


class LimitError(ToolError):
    """The run's limits have no room for another task."""


class Delegation:
    def __init__(
        self,
        job: Job,
        spec: TaskSpec,
        toolset: Toolset,
        conversation: Conversation,
        start_child: Callable[[TaskSpec], Child],
    ) -> None:
        """The first four arguments describe the parent."""
        self._job, self._spec, self._toolset = job, spec, toolset
        self._conversation, self._start_child = conversation, start_child
        self._children: dict[str, Child] = {}
        """By id, the newest task of each subagent in this run."""
        self._uncollected: dict[str, Child] = {}
        """By key, the background tasks whose results the parent has not seen."""
        self._ahead_of_call: dict[str, Child] = {}
        """By key, the tasks that were started early or recovered, until their calls run."""
        self._earlier_calls = EarlierCalls(spec.past) if spec.past and spec.past.children else None
        self._asked_again: dict[str, Child] = {}
        """By key, the tasks that a rerun has taken over along with the response that asked."""

    async def run_tool(self, use: ToolUse) -> ToolResult:
        if use.name == "Task":
            return await self._task(use.input, use.index)
        if use.name == "TaskOutput":
            return await self._task_output(
                parse_input(TaskOutputInput, use.input), use.waits_for_end
            )
        if use.name == "TaskStop":
            return await self._task_stop(parse_input(TaskStopInput, use.input).task_id)
        return await self._spawn_agents(parse_input(SpawnAgentsInput, use.input), use.index)

    async def collect_remaining(self) -> str:
        """Wait for the background tasks whose results nobody asked for, and report them."""
        if not (children := list(self._uncollected.values())):
            return ""
        for child in children:
            await self._job.wait_for(child.job)
        return notification([self.collect(child) for child in children])

    def collect(self, child: Child) -> Result:
        """Hand a child's result to the parent, and note when that happened."""
        if self._uncollected.pop(child.job.key, None) or not child.background:
            self._job.context.events.append(events.Collected(child.job.key, self._job.now()))
        return child.result

    def passed_on(self, answer: events.Outcome) -> tuple[events.Outcome, list[str]]:
        """Return the parent's answer with each `{{id}}` replaced, and the ids with no answer."""
        results, unknown = {}, []
        for id in dict.fromkeys(_PASSED_ON.findall(answer.text)):
            is_known = id in self._children or id in self._conversation.start.subagents
            if is_known and (result := self._subagent(id).result).status == "done":
                results[id] = result
            else:
                unknown.append(id)
        if not results:
            return answer, unknown
        whole = _PASSED_ON.fullmatch(answer.text)
        return replace(
            answer,
            text=_PASSED_ON.sub(lambda match: str(results.get(match[1], match[0])), answer.text),
            output=results[whole[1]].output if whole else None,
            scripted=any(result.is_scripted for result in results.values()),
        ), unknown

    def subagents(self) -> dict[str, SubagentState]:
        ids = [*self._conversation.start.subagents, *self._children]
        return {id: self._subagent(id) for id in ids}

    def recover(self, past: TaskRecord) -> None:
        """Bring back a subagent from an earlier try of this run."""
        if past.finished is None:
            child = self._start_child(self._spec_of(past, past.edit))
        else:
            child = self._ended_task(past)
        self._children[past.id] = self._ahead_of_call[past.key] = child
        if past.background and past.collected_in is None:
            self._uncollected[past.key] = child

    async def ask_again(self, past: TaskRecord, delay: float) -> Child:
        """In a rerun, reuse or start a task that a response of the original run asked for.

        `delay` is how much later it was asked for than the response's first task.
        """
        original = self._job.context.original
        assert original
        sources = [*map(self._asked_again.get, past.inputs), self._children.get(past.id)]
        redone = [child for child in sources if child and not isinstance(child, EndedTask)]
        for source in redone:
            await self._job.wait_for(source.job)
        if redone or not original.can_reuse(past):
            spec = self._spec_of(past, original.edit_of(past))
            child = self._in_rerun(spec, past, is_same_input=not redone)
        else:
            child = self._ended_task(past)
            child.add_to_run(past.description, past.inputs, delay)
        self._asked_again[past.key] = self._children[past.id] = child
        self._job.context.subagent_count += 1
        if past.background:
            self._uncollected[past.key] = child
        return child

    def stop_following(self) -> None:
        """From here on, only the original's later tasks can answer the parent's new calls."""
        if self._earlier_calls and self._spec.past:
            taken = {task for task in self._spec.past.children if task.key in self._asked_again}
            self._earlier_calls.discard(taken)

    def start_early(self, input: Json, index: int) -> Child | None:
        """Start a task if it is read-only. A bad call is reported later, when it runs."""
        # The key depends on the place of the response, which is not yet in the history.
        key = agent_id(self._spec.id, self._conversation.history.length + 1, index)
        if self._earlier_calls:
            # The task may be one to reuse, and a copy of a whole subtree cannot be withdrawn.
            return None
        with suppress(ToolError, UsageError):
            spec = self._spec_for(input, key)
            is_plain = spec.id == key and not (spec.inherits_history or spec.isolation)
            if is_plain and self._job.context.toolsets.is_read_only(spec.definition, spec.denied):
                child = self._ahead_of_call[key] = self._start(replace(spec, starts_early=True))
                return child
        return None

    def withdraw(self, child: Child) -> None:
        """Stop a task that was started early, as if it had never been asked for."""
        child.job.stop("cancelled", "The response that asked for it did not stand.")
        del self._children[child.id], self._ahead_of_call[child.job.key]
        self._job.context.subagent_count -= 1

    async def _task(self, input: Json, *position: int) -> ToolResult:
        # If this agent itself started early, it waits until its parent's response is complete.
        # Otherwise work that may yet be dropped could use up the run's limit on subagents.
        await self._job.wait_until_confirmed()
        key = agent_id(self._spec.id, self._conversation.history.length, *position)
        try:
            child = self._ahead_of_call.pop(key, None) or self._child_for(input, key)
        except (ToolError, UsageError) as error:
            self._job.note("limit" if isinstance(error, LimitError) else "refusal", str(error))
            return ToolResult.failure(str(error))
        child.job.confirm()
        if child.background:
            self._uncollected[key] = child
            running = events.Outcome("running")
            return ToolResult.of(Result.of(running, id=child.id, agent=child.result.agent))
        await self._job.wait_for(child.job)
        return ToolResult.of(self.collect(child))

    async def _spawn_agents(self, input: SpawnAgentsInput, index: int) -> ToolResult:
        tasks = [
            {
                "subagent_type": spawn.agent_type,
                "prompt": spawn.prompt,
                "params": spawn.params,
                "run_in_background": False,
            }
            for spawn in input.agents
        ]
        results = await asyncio.gather(
            *(self._task(task, index, item) for item, task in enumerate(tasks))
        )
        text = "\n\n".join(f"{number}. {result.text}" for number, result in enumerate(results, 1))
        values = [result.value for result in results if isinstance(result.value, Result)]
        return ToolResult(values, text, all(result.is_error for result in results))

    async def _task_output(self, input: TaskOutputInput, waits_for_end: bool) -> ToolResult:
        if not (child := self._children.get(input.task_id)):
            return ToolResult.of(self._subagent(input.task_id).result, input.offset)
        if waits_for_end or input.block:
            timeout = None if waits_for_end else input.timeout / 1000
            with suppress(TimeoutError):
                await asyncio.wait_for(child.job.ended.wait(), timeout)
        self._job.advance_clock_to(child.job.ended_at)
        result = self.collect(child) if child.job.ended.is_set() else child.result
        return ToolResult.of(result, input.offset)

    async def _task_stop(self, id: str) -> ToolResult:
        if child := self._children.get(id):
            child.job.dismiss()
            await child.job.ended.wait()
        result = self.collect(child) if child else self._subagent(id).result
        return ToolResult(result, report(result), is_error=False)

    def _child_for(self, input: Json, key: str) -> Child:
        """Start the task of a Task call. In a rerun, an equal call's old task may serve instead."""
        spec, context = self._spec_for(input, key), self._job.context
        past = self._earlier_calls.take(input, key) if self._earlier_calls else None
        if not (past and context.original):
            return self._start(spec)
        if edit := context.original.edit_of(past):
            spec = self._spec_for(input, key, edit)
        child = self._children[spec.id] = self._in_rerun(spec, past, is_same_input=False)
        context.subagent_count += 1
        return child

    def _in_rerun(self, spec: TaskSpec, past: TaskRecord, *, is_same_input: bool) -> Child:
        """Reuse, follow or redo a task. Unless `is_same_input`, the inputs are compared first."""
        context, original = self._job.context, self._job.context.original
        assert original
        is_same_input = is_same_input or has_same_input(context, spec, past)
        if is_same_input and original.can_reuse(past):
            child = EndedTask(self._job, spec.key, spec.id, past, spec.state, spec.background)
            child.add_to_run(spec.description, spec.inputs)
            return child
        follows = is_same_input and original.can_follow(past)
        return self._start_child(replace(spec, past=past, follows_past=follows))

    def _ended_task(self, past: TaskRecord) -> EndedTask:
        start = self._subagent(past.id).state if past.key != past.id else AgentState()
        return EndedTask(self._job, past.key, past.id, past, start, past.background)

    def _spec_of(self, past: TaskRecord, edit: events.Edit | None) -> TaskSpec:
        """The spec of a task that was asked for before, by a call that was valid then."""
        agents = self._job.context.toolsets.agents
        name = (edit and edit.agent) or past.agent
        if name not in agents and not past.imported:
            raise UsageError(unknown("agent", name, agents, "Define it with %%agent."))
        # Claude Code has agents, such as Explore, whose definitions no transcript holds.
        known = replace(edit or events.Edit(), agent=name if name in agents else DEFAULT_AGENT)
        spec = self._spec_for(call_of(past), past.key, known)
        return replace(spec, id=past.id, inputs=past.inputs, edit=edit, background=past.background)

    def _spec_for(self, input: Json, key: str, edit: events.Edit | None = None) -> TaskSpec:
        """What the subagent of a Task call is given. A bad call raises."""
        task, parent = parse_input(TaskInput, input), self._spec
        if edit:
            task.prompt = task.prompt if edit.prompt is None else edit.prompt
            task.model = edit.model or task.model
        resumed = self._ended_subagent(task.resume) if task.resume else None
        if edit and edit.agent:
            # The user may choose an agent that the parent is not allowed to.
            definition = self._job.context.toolsets.agents[edit.agent]
        else:
            definition = self._definition(task.subagent_type, resumed)
        inherits_history = definition.include_message_history and not resumed
        if not (task.prompt.strip() or task.params is not None or task.attach or inherits_history):
            raise ToolError(
                f"The prompt is empty, and {definition.name} sees nothing else. Write one."
            )
        state = resumed.state if resumed else AgentState()
        if inherits_history:
            state = AgentState(_without_open_calls(self._conversation.history))
        has_params_already = resumed and task.params is None
        background = task.run_in_background
        return TaskSpec(
            key,
            task.resume or key,
            definition,
            task.prompt.strip(),
            description=task.description or shorten(task.prompt, 80),
            params=None if has_params_already else _params_for(definition, task.params),
            media=named_in(task.prompt, self._job.context.media),
            attached=[self._ended_subagent(id).result for id in dict.fromkeys(task.attach)],
            inputs=tuple(self._children[id].job.key for id in task.attach if id in self._children),
            state=state,
            chosen_model=task.model or (resumed.chosen_model if resumed else None),
            parent_model=parent.model_name,
            parent_prompt=parent.instructions,
            denied=self._toolset.denied,
            inherits_history=inherits_history,
            background=definition.background if background is None else background,
            is_expected_in_recording=self._conversation.is_from_recording,
            isolation=task.isolation,
            call=input,
            edit=edit,
        )

    def _start(self, spec: TaskSpec) -> Child:
        context = self._job.context
        if self._job.depth >= context.limits.depth:
            raise LimitError(limit_reached(context.limits, "depth"))
        if context.subagent_count >= context.limits.agents:
            raise LimitError(limit_reached(context.limits, "agents"))
        child = self._children[spec.id] = self._start_child(spec)
        context.subagent_count += 1
        return child

    def _definition(self, name: str | None, resumed: SubagentState | None) -> AgentDefinition:
        if resumed and name not in (None, resumed.result.agent):
            raise ToolError(f"{resumed.result.id} is a {resumed.result.agent}, not a {name}.")
        name = (resumed.result.agent if resumed else name) or DEFAULT_AGENT
        delegates = self._toolset.delegates
        if name in delegates:
            return delegates[name]
        if name in self._job.context.toolsets.agents:
            raise ToolError(
                f"Delegating to {name!r} is not allowed. Choose from: {', '.join(delegates)}."
            )
        raise ToolError(unknown("agent", name, delegates))

    def _subagent(self, id: str) -> SubagentState:
        if child := self._children.get(id):
            return SubagentState(child.state, child.result, child.chosen_model)
        earlier = self._conversation.start.subagents
        if id not in earlier:
            known = ", ".join([*earlier, *self._children][-10:]) or "none yet"
            raise ToolError(f"{id!r} is not one of your tasks. Yours are: {known}.")
        return earlier[id]

    def _ended_subagent(self, id: str) -> SubagentState:
        if id in self._children and not self._children[id].job.ended.is_set():
            raise ToolError(f"{id} has not ended. Wait for it with TaskOutput first.")
        return self._subagent(id)


class EarlyStart:
    """Starts subagents while one try of their parent's request is still streaming.

    Tools run only once a response has ended well. This is the one exception, and it is for work
    that can be thrown away.
    """

    def __init__(self, job: Job, toolset: Toolset, delegation: Delegation) -> None:
        self._job, self._delegation, self._offered = job, delegation, toolset.names
        self._calls = 0
        self._children: list[Child] = []
        self._events_before = len(job.context.events)
        # An `approve` callback must not be asked about a call that may yet be dropped.
        self._is_on = job.context.guards.approve is None and "Task" in toolset.names

    def offer(self, call: Json) -> None:
        """Called for each call of the response, as soon as it is complete."""
        index, name = self._calls, tool_name(call["name"], self._offered)
        self._calls += 1
        if not self._is_on or name in READING_TOOLS:
            return
        may_start = name == "Task" and self._job.is_confirmed
        if may_start and (child := self._delegation.start_early(call["input"], index)):
            self._children.append(child)
        else:
            # This call may write files, so no later task may start before it.
            self._is_on = False

    async def withdraw(self) -> None:
        """Undo all but the cost, so that another try can ask for the same tasks."""
        if not self._children:
            return
        for child in self._children:
            self._delegation.withdraw(child)
        for child in self._children:
            await child.job.ended.wait()
        self.release_cache_entries()
        self._job.emit(events.Withdrawn)

    def release_cache_entries(self) -> None:
        """Drop the tasks' cache entries. Otherwise a replay would pair them with another try."""
        context, keys = self._job.context, {child.job.key for child in self._children}
        if keys:
            since = context.events[self._events_before :]
            entries = events.cache_entries_in(event for event in since if event.task in keys)
            context.replay.cache.release(entries)


def _params_for(definition: AgentDefinition, given: object) -> object:
    """The params of a Task call, which a model may have sent as JSON inside a string."""
    try:
        return checked_params(definition, given)
    except UsageError:
        if not isinstance(given, str):
            raise
        with suppress(ValueError):
            given = json.loads(given)
        return checked_params(definition, given)


def _without_open_calls(history: History) -> History:
    """A parent's history with only the text of its last response, whose calls have no results."""
    if history.last is None or history.earlier is None:
        return history
    return history.earlier.add("assistant", [text_block(text_of(history.last["content"]))])
