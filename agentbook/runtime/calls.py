"""Serving a response's tool calls."""

import asyncio
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from agentbook.core import events
from agentbook.core.errors import AgentbookError, unknown
from agentbook.core.grants import (
    BUILT_IN_TOOLS,
    COMMAND_TOOLS,
    DELEGATION_TOOLS,
    WRITING_TOOLS,
    tool_name,
)
from agentbook.core.messages import Json
from agentbook.core.protocols import ToolError
from agentbook.runtime import bridge
from agentbook.runtime.approvals import permit
from agentbook.runtime.served import Served, failure, tool_result
from agentbook.runtime.tree import now
from agentbook.tools.tool import Output, Tool

if TYPE_CHECKING:
    from agentbook.runtime.agent import Agent

INTERRUPTED = "This call was cancelled before it ended."


async def serve(agent: "Agent", calls: list[Json]) -> list[Served]:
    """Run the calls at the same time. Each is answered, even on cancellation.

    Where one of them can change files, all but the delegating ones run in the order asked.
    """
    served = [failure(INTERRUPTED)] * len(calls)
    names = [tool_name(call["name"]) for call in calls]
    in_order = asyncio.Lock() if set(names) & set(WRITING_TOOLS) else nullcontext()

    async def serve_one(index: int, name: str) -> None:
        async with nullcontext() if name in DELEGATION_TOOLS else in_order:
            started, given = now(), calls[index]["input"]
            one = served[index] = await _attempt(agent, name, given, index)
        agent.emit(events.Called(agent.key, now(), started, name, given, one.text, one.is_error))

    try:
        # Even when cancelled, this waits for every call, so no process outlives its agent.
        await asyncio.gather(*map(serve_one, range(len(calls)), names), return_exceptions=True)
    finally:
        agent.history = agent.history.add("user", list(map(tool_result, calls, served)))
    return served


async def _attempt(agent: "Agent", name: str, given: Json, index: int) -> Served:
    try:
        tool = _tool(agent, name)
        if tool and tool.check:
            tool.check(given)
        await permit(agent, name, given)
        if tool is None:
            return await agent.delegation.serve(name, given, index)
        output = await _run(agent, tool, given)
    except (ToolError, AgentbookError) as error:
        return failure(str(error))
    except Exception as error:
        return failure(f"{type(error).__name__}: {error}")
    for artifact in output.artifacts:
        agent.emit(events.Produced(agent.key, now(), artifact))
    return Served.of_output(output)


def _tool(agent: "Agent", name: str) -> Tool | None:
    """None for a delegation tool."""
    kit = agent.kit
    if name in kit.names and name not in kit.web:
        return kit.tools.get(name)
    if name in kit.web:
        problem = f"{name} runs only inside a model's response. Yield STEP for one."
    elif name in BUILT_IN_TOOLS:
        problem = f"{name} is not among this agent's tools."
    else:
        problem = unknown("tool", name, kit.names)
    agent.note("refusal", problem)
    raise ToolError(problem)


async def _run(agent: "Agent", tool: Tool, given: Json) -> Output:
    if tool.name in COMMAND_TOOLS:
        # The sandbox can hide only a store that is there.
        agent.tree.site.store.make()
    run: Any = partial(tool.run, agent.desk, given)
    loop = agent.tree.caller_loop if tool.runs_on == "caller's loop" else None
    output: Output = await (
        bridge.in_thread(run) if tool.runs_on == "thread" else bridge.on_loop(loop, run)
    )
    return output
