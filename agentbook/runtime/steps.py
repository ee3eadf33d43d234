"""Drives an agent from the user's `steps` generator."""

import traceback
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from agentbook.core import phrases
from agentbook.core.actions import STEP, STEP_ALL, StepText, Task, ToolCall
from agentbook.core.errors import shorten
from agentbook.core.events import Outcome
from agentbook.core.messages import Json, text_block
from agentbook.core.results import Result
from agentbook.core.schemas import to_json
from agentbook.runtime.agent_loop import AgentLoop
from agentbook.runtime.context import agent_id
from agentbook.runtime.conversation import Conversation
from agentbook.runtime.jobs import Halt

PACKAGE = Path(__file__).parent.parent
Steps = Generator[Any, Any, Any]


@dataclass(frozen=True)
class Context:
    """What a steps generator is given: the task's `prompt` and `params`."""

    prompt: str
    params: Any
    _note: Callable[[str], None] = field(repr=False)

    def log(self, *values: object) -> None:
        """Write a line into the run, as `print` would."""
        self._note(" ".join(map(str, values)))


@dataclass(frozen=True)
class _Returned:
    value: Any


async def run_steps(loop: AgentLoop, function: Callable[[Context], Steps]) -> None:
    loop.job.leave_queue()
    prompt = replace(loop.spec, params=None, inherits_history=False).message
    steps = _call_lazily(function, Context(prompt, loop.spec.params, partial(loop.job.note, "log")))
    result: Any = None
    # The generator runs in a thread, so that the user's slow code holds up no other agent.
    call = partial(loop.job.context.user_code.call, function)
    while not isinstance(action := await call(partial(_advance, steps, result)), _Returned):
        result = await _perform(loop, action)
    conversation = loop.conversation
    if results := await loop.delegation.collect_remaining():
        conversation.add_user_message(results)
    if action.value is not None:
        _answer_with(conversation, action.value)
    elif result is not None and not conversation.answer.text:
        _answer_with(conversation, "\n\n".join(result) if isinstance(result, list) else result)


def _call_lazily(function: Callable[[Context], Steps], context: Context) -> Steps:
    """Call `function` on the first step, so that a wrong signature fails like any other mistake."""
    return (yield from function(context))


def _advance(steps: Steps, result: Any) -> Any:
    try:
        return steps.send(result)
    except StopIteration as stop:
        return _Returned(stop.value)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        trace = traceback.TracebackException.from_exception(error)
        trace.stack[:] = [
            frame for frame in trace.stack if not Path(frame.filename).is_relative_to(PACKAGE)
        ]
        summary = f"Its steps raised {type(error).__name__}: {shorten(str(error), 200)}"
        raise Halt("failed", f"{summary}\n{''.join(trace.format()).rstrip()}") from None


async def _perform(loop: AgentLoop, action: object) -> Any:
    """Do what the generator yielded, and give what is sent back into it."""
    conversation = loop.conversation
    if action is STEP or action is STEP_ALL:
        earlier, is_done = conversation.answer, True
        if action is STEP:
            is_done = await loop.step()
        else:
            await loop.run()
        text = "" if conversation.answer is earlier else conversation.answer.text
        return Result.of(Outcome("done" if is_done else "running", text))
    conversation.count_turn()
    if isinstance(action, StepText):
        conversation.add_response([text_block(str(action.text))], scripted=True)
        return Result.of(Outcome("done", str(action.text)))
    if isinstance(action, list | tuple):
        return await _run_calls(loop, action) if action else []
    return (await _run_calls(loop, [action]))[0]


async def _run_calls(loop: AgentLoop, actions: Sequence[object]) -> list[Result | list[Result]]:
    calls = [_tool_use_block(loop, action, index) for index, action in enumerate(actions)]
    calls = loop.conversation.add_response(calls, scripted=True)
    return [result.value for result in await loop.run_tools(calls)]


def _tool_use_block(loop: AgentLoop, action: object, index: int) -> Json:
    if isinstance(action, Task):
        input = {
            "subagent_type": action.agent,
            "prompt": action.prompt,
            "params": action.params,
            "model": action.model,
            "isolation": action.isolation,
            "attach": list(action.attach) or None,
            "resume": action.resume,
            "run_in_background": action.background,
        }
        action = ToolCall("Task", {key: value for key, value in input.items() if value is not None})
    if not isinstance(action, ToolCall):
        raise Halt(
            "failed",
            f"Its steps yielded {shorten(repr(action), 60)}. Yield a Task, a ToolCall, a list of "
            "those, StepText, STEP or STEP_ALL.",
        )
    # A history can be inherited, so the id must differ from those of every other agent's calls.
    id = agent_id(loop.job.key, loop.conversation.history.length, loop.conversation.turns, index)
    return {
        "type": "tool_use",
        "id": id.replace("agent-", "toolu_steps_"),
        "name": action.name,
        "input": to_jsonable_python(action.input, by_alias=True, fallback=str),
    }


def _answer_with(conversation: Conversation, value: Any) -> None:
    if isinstance(value, Result) and value.error:
        raise Halt("failed", phrases.LAST_STEP_FAILED(status=value.status) + value.error)
    if isinstance(value, str):
        text, output = str(value), getattr(value, "output", None)
    else:
        text, output = to_json(value, indent=2), value
    conversation.add_response([text_block(text)], scripted=True)
    conversation.answer = replace(conversation.answer, output=output)
