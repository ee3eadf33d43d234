"""The one agent loop. It serves coordinators and subagents alike."""

import asyncio
import inspect
from dataclasses import replace
from functools import partial
from typing import Any

from agentbook.core import events
from agentbook.core.errors import AgentbookError, shorten, unknown
from agentbook.core.events import Outcome
from agentbook.core.grants import DELEGATION_TOOLS, tool_name
from agentbook.core.messages import Json, calls_in, reminder, text_block, text_of
from agentbook.core.protocols import ToolError
from agentbook.core.results import Result
from agentbook.core.schemas import MismatchError, Schema
from agentbook.runtime import bridge
from agentbook.runtime.briefs import Brief
from agentbook.runtime.delegation import Delegation
from agentbook.runtime.job import Halt, Job
from agentbook.runtime.memory import Memory
from agentbook.runtime.requests import next_response
from agentbook.runtime.served import Served, failure, tool_result
from agentbook.runtime.steps import run_steps
from agentbook.runtime.tree import Tree, now

REPAIRS = 2
INTERRUPTED = "This call was cancelled before it ended."


class Agent(Job):
    def __init__(
        self,
        tree: Tree,
        brief: Brief,
        key: str,
        parent: Job | None = None,
        *,
        id: str | None = None,
        inputs: tuple[str, ...] = (),
    ) -> None:
        definition = brief.definition
        # These two can refuse, so they come before the agent joins the tree.
        self.kit = tree.kits.of(definition, brief.denied)
        self.model = tree.model(brief.model_name)
        super().__init__(tree, key, parent)
        self.id = id or key
        self.brief = brief
        self.system = brief.system
        self.history = brief.memory.history
        self.delegation = Delegation(self)
        self.turns = 0
        self.has_responded = False
        self.said = Outcome("running")
        """The newest text of its own."""

        self.emit(
            events.Asked(
                key,
                now(),
                self.id,
                parent.key if parent else None,
                definition.name,
                brief.description,
                brief.background,
                brief.inherits,
                inputs,
            )
        )

    async def work(self) -> Outcome:
        self.history = self.brief.memory.history_for((self.system, self.kit.specs))
        self.emit(events.Briefed(self.key, now(), self.system, self.brief.message, self.kit.names))
        self.tell(self.brief.message)
        if steps := self.brief.definition.steps:
            await run_steps(self, steps)
        else:
            await self.converse()
        return replace(self.said, status="done", output=await self._typed_answer())

    async def converse(self) -> None:
        """Take steps until the model is done and has seen every background result."""
        while True:
            while not await self.step():
                pass
            if not (news := await self.delegation.collect_remaining()):
                return
            self.tell(news)

    async def step(self) -> bool:
        """One response, and the calls that it asks for. True when the model is done."""
        content, is_last = await next_response(self)
        if calls := calls_in(content):
            await self.serve(calls)
        return is_last

    async def serve(self, calls: list[Json]) -> list[Served]:
        """Run a response's calls at the same time. Each is answered, even on cancellation."""
        served = [failure(INTERRUPTED)] * len(calls)

        async def serve_one(index: int) -> None:
            served[index] = await self._serve(calls[index], index)

        try:
            await asyncio.gather(*map(serve_one, range(len(calls))))
        finally:
            self.history = self.history.add("user", list(map(tool_result, calls, served)))
        return served

    def say(self, content: list[Json], *, scripted: bool) -> None:
        self.history = self.history.add("assistant", content)
        self.has_responded = True
        self.emit(events.Responded(self.key, now(), content, scripted))
        if text := text_of(content):
            self.said = Outcome("running", text, scripted=scripted)

    def tell(self, text: str) -> None:
        self.history = self.history.add("user", [text_block(text)])

    def count_turn(self) -> None:
        own = self.brief.definition.max_turns
        if self.turns >= (own or self.tree.limits.max_turns):
            reason = (
                f"The agent's max_turns={own} was reached. Raise `max_turns` in its definition."
            )
            raise Halt("limited", reason if own else self.tree.limits.reached("max_turns"))
        self.turns += 1

    def spawn(self, brief: Brief, key: str, id: str, inputs: tuple[str, ...]) -> "Agent":
        child = Agent(self.tree, brief, key, self, id=id, inputs=inputs)
        child.start()
        return child

    def partial(self) -> Outcome:
        return self.said

    @property
    def result(self) -> Result:
        return Result.of(self.outcome, id=self.id, agent=self.brief.definition.name)

    @property
    def memory(self) -> Memory:
        if self.history is self.brief.memory.history:
            return self.brief.memory
        return Memory(self.history, (self.system, self.kit.specs), self.delegation.subagents())

    async def _serve(self, call: Json, index: int) -> Served:
        started, name = now(), tool_name(call["name"])
        try:
            served = await self._dispatch(name, call["input"], index)
        except (ToolError, AgentbookError) as error:
            served = failure(str(error))
        except Exception as error:
            served = failure(f"{type(error).__name__}: {error}")
        self.emit(
            events.Called(
                self.key, now(), started, name, call["input"], served.text, served.is_error
            )
        )
        return served

    async def _dispatch(self, name: str, given: Json, index: int) -> Served:
        if name not in self.kit.names:
            exists = name in DELEGATION_TOOLS
            problem = (
                f"{name} is not among this agent's tools."
                if exists
                else unknown("tool", name, self.kit.names)
            )
            self.note("refusal", problem)
            raise ToolError(problem)
        if name in DELEGATION_TOOLS:
            return await self.delegation.serve(name, given, index)
        run: Any = partial(self.kit.tools[name].run, given)
        if inspect.iscoroutinefunction(run):
            return Served.of(
                Result.of(Outcome("done", await bridge.on_loop(self.tree.caller_loop, run)))
            )
        return Served.of(Result.of(Outcome("done", await bridge.in_thread(run))))

    async def _typed_answer(self) -> Any:
        if (shape := self.brief.definition.output_schema) is None:
            return self.said.output
        repairs = 0
        while True:
            try:
                return Schema(shape).parse(self.said.text)
            except MismatchError as error:
                problem = f"The answer does not fit the output schema: {error}"
            # No model can mend what the user's own code wrote.
            if repairs == REPAIRS or self.said.scripted:
                raise Halt("failed", f"{problem} It was: {shorten(self.said.text, 200)}")
            repairs += 1
            self.note("warning", f"Sent back for repair. {problem}")
            self.tell(reminder(f"{problem} Answer again, with only the corrected JSON."))
            await self.converse()
