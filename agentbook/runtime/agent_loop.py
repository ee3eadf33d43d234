"""The agent loop: ask the model, read the stop reason, run the tool calls, and repeat.

Coordinators and subagents run this same loop.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from agentbook.core import phrases
from agentbook.core.cache_entries import CacheEntry
from agentbook.core.history import History
from agentbook.core.messages import Json, calls_in, text_block, text_of
from agentbook.core.protocols import WAYS_ON, context_tokens_of
from agentbook.runtime import tool_calls
from agentbook.runtime.approvals import Approver
from agentbook.runtime.context_window import messages_for, prompt_tokens
from agentbook.runtime.conversation import Conversation, OutOfTurns
from agentbook.runtime.delegation import Delegation, EarlyStart
from agentbook.runtime.delegation_tools import newly_usable
from agentbook.runtime.jobs import Halt, Job
from agentbook.runtime.model_calls import HaltWithText, ModelCall, ModelResult
from agentbook.runtime.python_state import PythonState
from agentbook.runtime.responses import Compaction, next_response
from agentbook.runtime.task_spec import RequestSettings, TaskSpec
from agentbook.runtime.tool_calls import Caller, ToolResult
from agentbook.tools.tool import ToolContext

ENDINGS = ("end_turn", "stop_sequence", "tool_use")
PAUSES = ("pause_turn", "compaction")
TRUNCATIONS = {
    "max_tokens": phrases.CUT_AT_MAX_TOKENS(),
    "model_context_window_exceeded": "The answer was cut at the model's context window. " + WAYS_ON,
}


@dataclass
class AgentLoop:
    job: Job
    spec: TaskSpec
    settings: RequestSettings
    conversation: Conversation
    delegation: Delegation
    approver: Approver
    tool_context: ToolContext
    python: PythonState
    _replayed: CacheEntry | None = field(init=False, default=None)
    """The cache entry that the last response came from, if any."""

    @property
    def replays_first_release(self) -> bool:
        """Whether 0.1.0 stored the last response. No other release leaves out the date."""
        replayed = self._replayed
        return replayed is not None and not any(map(phrases.is_ambient, replayed.history.blocks()))

    async def run(self, *, is_done: bool = False) -> None:
        """Take steps until the model is done and has seen every result and message."""
        if is_done:
            self._pass_on_answers()
        while True:
            while not is_done:
                is_done = await self.step()
            if results := await self.delegation.collect_remaining():
                self.conversation.add_user_message(results)
            elif not (self.job.inbox or self.conversation.expects_message):
                return
            is_done = False

    async def step(self) -> bool:
        """Get one response and run the calls in it. True if it had none, so the model is done."""
        conversation, may_nudge = self.conversation, True
        if conversation.history.last and conversation.history.last["role"] == "assistant":
            # Current models reject a request that ends in their own words.
            conversation.add_user_message(phrases.GO_ON())
        conversation.remind(self.python.notices(conversation.history))
        while True:
            try:
                conversation.count_turn()
            except OutOfTurns:
                await self._take_last_turn()
                raise
            result = await self._ask_model()
            reply, content = result.reply, _usable_content(result)
            content = conversation.add_response(content, scripted=False, is_signed=result.is_signed)
            if reply.stop_reason in TRUNCATIONS:
                raise Halt("limited", TRUNCATIONS[reply.stop_reason])
            if reply.stop_reason in PAUSES:
                continue
            if calls := calls_in(content):
                await self.run_tools(calls)
                return False
            if text_of(content):
                if not ((unknown := self._pass_on_answers()) and may_nudge):
                    return True
                may_nudge = False
                conversation.add_user_message(phrases.NO_SUCH_ANSWER(id=unknown[0]))
                continue
            if not may_nudge:
                model = result.request.model
                raise Halt("failed", f"{model} gave an empty answer twice. Reword the prompt.")
            may_nudge = False
            conversation.add_user_message(phrases.EMPTY_REPLY())

    async def run_tools(
        self, calls: list[Json], known: Mapping[int, ToolResult] = {}
    ) -> list[ToolResult]:
        """Run the last response's calls, except those whose results are `known` by index."""
        caller = Caller(
            self.job,
            self.settings,
            self.conversation.history,
            self.approver,
            self.tool_context,
            self.delegation.run_tool,
            is_from_recording=self.conversation.is_from_recording,
            has_steps=bool(self.spec.definition.steps),
        )
        finished = dict(known)
        try:
            await tool_calls.run_tools(caller, calls, finished)
        finally:
            # The API rejects a history with an unanswered call, so a cancelled call gets one too.
            results = [
                finished.get(index) or ToolResult.failure(phrases.CALL_CANCELLED())
                for index in range(len(calls))
            ]
            self.conversation.add_user_message(list(map(ToolResult.block_for, results, calls)))
        return results

    async def _take_last_turn(self) -> None:
        """Let an agent that is out of turns report what it has. It can make no further call."""
        conversation = self.conversation
        # A paused response must be continued as it is, so no message can follow it.
        is_paused = not conversation.history.last or conversation.history.last["role"] != "user"
        # Release 0.1.0 gave no last turn, so a replay of its runs must ask for nothing more.
        if is_paused or self.replays_first_release:
            return
        conversation.add_user_message(phrases.LAST_TURN())
        try:
            result = await self._ask_model(is_last_turn=True)
            content = _usable_content(result)
        except Halt as halt:
            if halt.status == "cancelled":
                raise
            self.job.note("warning", f"It could not report what it had. {halt}")
            return
        # Some servers let a model call a tool although the request forbids that.
        content = [block for block in content if block["type"] != "tool_use"]
        conversation.add_response(content, scripted=False, is_signed=result.is_signed)
        self._pass_on_answers()

    def _pass_on_answers(self) -> list[str]:
        """Put subagents' answers in place of their ids. Return the ids that have no answer."""
        if self.settings.output_schema is not None or "Task" not in self.settings.toolset.names:
            return []
        self.conversation.answer, unknown = self.delegation.passed_on(self.conversation.answer)
        return unknown

    async def _ask_model(self, *, is_last_turn: bool = False) -> ModelResult:
        conversation = self.conversation
        try:
            while True:
                self._offer_what_can_be_used()
                result = await next_response(self._model_call(is_last_turn))
                if isinstance(result, ModelResult):
                    break
                if isinstance(result, Compaction):
                    conversation.compact(result.value)
                else:
                    conversation.read_messages(result.texts)
        except HaltWithText as halt:
            if halt.text:
                conversation.add_response([text_block(halt.text)], scripted=False)
            raise
        conversation.history = result.history
        conversation.is_from_recording = result.is_from_recording
        conversation.expects_message = result.is_followed_by_message
        conversation.context_tokens = context_tokens_of(result.request.usage)
        self._replayed = result.replayed
        return result

    def _offer_what_can_be_used(self) -> None:
        """Add the delegation tools that have become useful. None is taken away within a task."""
        settings = with_usable_tools(self.settings, self.conversation.history)
        if settings is not self.settings:
            self.settings = settings
            self.conversation.fit_to(settings.prefix)

    def _model_call(self, is_last_turn: bool) -> ModelCall:
        conversation, is_first = self.conversation, not self.conversation.has_responded
        early_start = partial(EarlyStart, self.job, self.settings.toolset, self.delegation)
        return ModelCall(
            self.job,
            self.settings,
            conversation.history,
            conversation.start.history,
            is_first,
            self.spec.is_expected_in_recording if is_first else conversation.is_from_recording,
            None if is_last_turn else early_start,
            prompt_tokens(self.settings, conversation.history, conversation.context_tokens),
            is_last_turn,
        )


def _usable_content(result: ModelResult) -> list[Json]:
    """What a reply adds to the history. A refusal or an unknown stop reason ends the task."""
    # In a replay, the model that wrote the reply need not be the book's.
    model, reply, reason = result.request.model, result.reply, result.reply.stop_reason
    if reason == "refusal":
        category = f" ({reply.refusal_category})" if reply.refusal_category else ""
        raise Halt("failed", f"{model} declined this request{category}. Reword it.")
    if reason not in (*ENDINGS, *PAUSES, *TRUNCATIONS):
        problem = f"{model} stopped early ({reason})."
        raise Halt("failed", f"{problem} None of its calls were run. Try again.")
    # Under any stop reason but "tool_use", a call may be cut short, so it is dropped.
    return [block for block in reply.content if reason == "tool_use" or block["type"] != "tool_use"]


def with_usable_tools(settings: RequestSettings, history: History) -> RequestSettings:
    """Return the settings with the delegation tools and fields that this history has a use for."""
    if not (toolset := settings.toolset).left_out:
        return settings
    usable = toolset.left_out & newly_usable(messages_for(settings.model.capabilities, history))
    if not usable:
        return settings
    return replace(settings, toolset=toolset.leaving_out(toolset.left_out - usable))
