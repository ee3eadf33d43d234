"""The pipeline that takes a `ToolUse` to a `ToolResult`. Each part calls the next one below it:

    replay -> approval -> tool -> after_tool

A result is cut to size afterwards, when it enters the history (`History.add`).
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from agentbook.core import events, phrases
from agentbook.core.errors import AgentbookError, shorten, unknown
from agentbook.core.events import Outcome
from agentbook.core.history import History
from agentbook.core.keys import without_keys
from agentbook.core.messages import Json, text_block
from agentbook.core.outputs import Artifact
from agentbook.core.protocols import ToolError
from agentbook.core.results import Result, report
from agentbook.core.stored_names import CachedToolResult
from agentbook.core.tool_rules import (
    BUILT_IN_TOOLS,
    COMMAND_TOOLS,
    DELEGATION_TOOLS,
    READING_TOOLS,
    SPAWNING_TOOLS,
    WRITING_TOOLS,
    tool_name,
)
from agentbook.runtime.approvals import Approver, Call
from agentbook.runtime.jobs import Job
from agentbook.runtime.replay import look_up
from agentbook.runtime.task_spec import RequestSettings
from agentbook.runtime.threads import in_thread
from agentbook.store.encoding import artifact_from
from agentbook.tools.functions import output_of
from agentbook.tools.tool import MAX_OUTPUT_LENGTH, Tool, ToolContext, ToolOutput, cut_text


@dataclass(frozen=True, slots=True)
class ToolUse:
    name: str
    input: Json
    index: int
    """Its place among the calls of its response."""
    waits_for_end: bool = False
    """True for a replayed TaskOutput that once saw its task end. It then has no timeout."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    value: Result | list[Result]
    """What steps get back."""
    text: str
    """What a model gets back."""
    is_error: bool
    images: tuple[Json, ...] = ()
    artifacts: tuple[Artifact, ...] = ()

    @classmethod
    def of(cls, result: Result, offset: int = 0) -> Self:
        return cls(result, report(result, offset), result.error is not None)

    @classmethod
    def failure(cls, message: str) -> Self:
        return cls.of(Result.of(Outcome("failed", error=without_keys(message))))

    @classmethod
    def from_output(cls, output: ToolOutput) -> Self:
        failed, text = output.is_error, without_keys(output.text)
        result = Result.of(Outcome("failed", error=text) if failed else Outcome("done", text))
        return cls(result, report(result), failed, output.images, output.artifacts)

    @classmethod
    def from_cache(cls, value: Json) -> Self:
        artifacts = tuple(
            artifact if isinstance(artifact, Artifact) else artifact_from(artifact)
            for artifact in value["artifacts"]
        )
        output = ToolOutput(value["text"], value["is_error"], tuple(value["images"]), artifacts)
        if "status" not in value:
            return cls.from_output(output)
        task = Result.of(
            Outcome(value["status"], value["answer"]), id=value["id"], agent=value["agent"]
        )
        return replace(cls.from_output(output), value=task)

    def for_cache(self) -> Json:
        value = CachedToolResult(
            text=self.text, is_error=self.is_error, images=self.images, artifacts=self.artifacts
        )
        if isinstance(task := self.value, Result) and task.id:
            value.update(
                {"status": task.status, "answer": task.text, "id": task.id, "agent": task.agent}
            )
        return dict(value)

    def replaced_by(self, output: ToolOutput) -> Self:
        """Return the result with another text and other pictures. An error stays an error."""
        new = self.from_output(replace(output, is_error=self.is_error, artifacts=self.artifacts))
        if isinstance(task := self.value, Result) and task.id:
            # Steps can still resume the task, or wait for it.
            outcome = Outcome(task.status, output.text, error=task.error and output.text)
            return replace(new, value=Result.of(outcome, id=task.id, agent=task.agent))
        return replace(new, value=self.value) if isinstance(task, list) else new

    def block_for(self, call: Json) -> Json:
        """The `tool_result` block that answers a `tool_use` block."""
        # The API takes only text in an error result.
        has_images = self.images and not self.is_error
        content = [text_block(self.text), *self.images] if has_images else self.text
        block = {"type": "tool_result", "tool_use_id": call["id"], "content": content}
        return block | {"is_error": True} if self.is_error else block


@dataclass(frozen=True, slots=True)
class Caller:
    """What the tool calls of one response need from the agent that made them."""

    job: Job
    settings: RequestSettings
    history: History
    approver: Approver
    tool_context: ToolContext
    delegate: Callable[[ToolUse], Awaitable[ToolResult]]
    """Runs Task and the other delegation tools."""
    is_from_recording: bool
    """Whether the response came from a recording. Then none of its tools may really run."""
    has_steps: bool


class ResultText(str):
    """A result as `after_tool` is given it: the text that the model would read."""

    is_error: bool

    @property
    def text(self) -> str:
        return str(self)


class NotApprovedError(asyncio.CancelledError):
    """The run was cancelled while a call waited for its approval."""


async def run_tools(caller: Caller, calls: list[Json], results: dict[int, ToolResult]) -> None:
    """Run the calls that have no result yet, and put each result into `results` by index.

    The dict is filled in place, so that the results so far survive a cancellation. Calls run at
    the same time. If one can change files, all but the delegating ones run in the order asked.
    """
    job, offered = caller.job, caller.settings.toolset.names
    uses = [
        ToolUse(tool_name(call["name"], offered), call["input"], index)
        for index, call in enumerate(calls)
    ]
    in_order = asyncio.Lock() if any(use.name in WRITING_TOOLS for use in uses) else nullcontext()

    async def run(use: ToolUse) -> None:
        async with nullcontext() if use.name in DELEGATION_TOOLS else in_order:
            started = job.now()
            try:
                result = results[use.index] = await _with_replay(caller, use)
            except NotApprovedError:
                results[use.index] = ToolResult.failure(phrases.CALL_NOT_RUN())
                raise
        for artifact in result.artifacts:
            job.emit(events.Produced, artifact)
        job.emit(events.Called, started, use.name, use.input, result.text, result.is_error)

    # Even when it is cancelled, gather waits for every call, so no process outlives its agent.
    due = [run(use) for use in uses if use.index not in results]
    await asyncio.gather(*due, return_exceptions=True)


async def _with_replay(caller: Caller, use: ToolUse) -> ToolResult:
    """A tool really runs, unless a recording has its result.

    What TaskOutput and TaskStop saw depends on timing, so the store replays that too.
    """
    if use.name in SPAWNING_TOOLS:
        return await _with_approval(caller, use)
    job, is_poll = caller.job, use.name in DELEGATION_TOOLS
    started = job.now()
    lookup = await look_up(
        job,
        caller.settings,
        caller.history,
        use.index,
        in_store=is_poll,
        in_recording=caller.is_from_recording or caller.has_steps,
    )
    if lookup.is_hit:
        value = lookup.replay(started)
        if not is_poll or value.get("status") in ("queued", "running"):
            return ToolResult.from_cache(value)
        real = await _with_approval(caller, replace(use, waits_for_end=True))
        return ToolResult.from_cache(value) if use.name == "TaskStop" else real
    if caller.is_from_recording and not is_poll:
        return ToolResult.failure(
            "The recording has no result of this call, and a recording runs no tool."
        )
    result = await _with_approval(caller, use)
    # A replay asks nobody, so it must not take the time that the user did.
    waited = caller.approver.waits.pop(use.index, 0)
    lookup.save(result.for_cache(), job.now() - started - waited)
    return result


async def _with_approval(caller: Caller, use: ToolUse) -> ToolResult:
    """Run a call if it is valid and approved. Any error becomes a result that the model reads."""
    try:
        tool = _find_tool(caller, use.name)
        if tool and tool.check:
            tool.check(use.input)
        try:
            await caller.approver.check(use.name, use.input, tool, use.index)
        except asyncio.CancelledError:
            raise NotApprovedError from None
    except Exception as error:
        return _failure_from(error)
    try:
        result = await (_run_tool(caller, tool, use.input) if tool else caller.delegate(use))
    except Exception as error:
        result = _failure_from(error)
    if after_tool := caller.job.context.guards.after_tool:
        result = await _after_tool(caller, after_tool, use, result)
    # A built-in tool cuts its own output, and says how to get the rest.
    if len(result.text) > MAX_OUTPUT_LENGTH and use.name not in BUILT_IN_TOOLS:
        return result.replaced_by(ToolOutput(cut_text(result.text), images=result.images))
    return result


def _failure_from(error: Exception) -> ToolResult:
    is_ours = isinstance(error, ToolError | AgentbookError)
    return ToolResult.failure(str(error) if is_ours else f"{type(error).__name__}: {error}")


async def _run_tool(caller: Caller, tool: Tool, input: Json) -> ToolResult:
    context = caller.job.context
    if tool.name in COMMAND_TOOLS:
        # The sandbox can hide the store's folder only if that exists.
        context.store.folder.make()
    if tool.name not in READING_TOOLS:
        # The call is stored before it runs. Otherwise recovery after a crash could run it twice.
        await asyncio.wrap_future(context.store.flushed())
    run: Any = partial(tool.run, caller.tool_context, input)
    output: ToolOutput
    if tool.function is None:
        output = await (in_thread(run) if tool.runs_on == "thread" else run())
    elif tool.runs_on == "thread":
        output = await context.user_code.call(tool.function, run)
    else:
        output = await context.user_code.call_async(tool.function, run)
    return ToolResult.from_output(output)


async def _after_tool(
    caller: Caller, after_tool: Callable[..., object], use: ToolUse, result: ToolResult
) -> ToolResult:
    """Show a result to the user's callback. If that fails, the result is withheld."""
    call = Call(caller.tool_context.agent, use.name, deepcopy(use.input))
    shown = ResultText(result.text)
    shown.is_error = result.is_error
    try:
        value = await caller.job.context.user_code.call_back(after_tool, call, shown)
        if value is None or (isinstance(value, str) and value == result.text):
            return result
        return result.replaced_by(await in_thread(partial(output_of, value)))
    except Exception as error:
        # The error's message may quote the result, so only the user is shown that.
        problem = f"{use.name} ran, but its result is withheld, because after_tool raised"
        caller.job.note("warning", f"{problem} {shorten(repr(error), 200)}.")
        return ToolResult.failure(f"{problem} {type(error).__name__}.")


def _find_tool(caller: Caller, name: str) -> Tool | None:
    """The agent's tool of that name, or None for a delegation tool."""
    toolset = caller.settings.toolset
    if name in toolset.web:
        problem = f"{name} runs only inside a model's response. Yield STEP for one."
    elif name in toolset.names:
        return toolset.tools.get(name)
    elif name in BUILT_IN_TOOLS:
        problem = f"{name} is not among this agent's tools."
    else:
        problem = unknown("tool", name, toolset.names)
    caller.job.note("refusal", problem)
    raise ToolError(problem)
