"""One agent's work on one task: it sets the task up, runs the agent loop, and checks the answer."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentbook.core import events, phrases
from agentbook.core.errors import shorten
from agentbook.core.events import Outcome
from agentbook.core.limits import is_about_limit
from agentbook.core.media import blocks_of
from agentbook.core.messages import calls_in, text_block, text_of
from agentbook.core.protocols import ToolError
from agentbook.core.records import TaskRecord
from agentbook.core.results import Result
from agentbook.core.schemas import MismatchError, Schema
from agentbook.runtime import recovery, restore
from agentbook.runtime.agent_loop import AgentLoop, with_usable_tools
from agentbook.runtime.approvals import Approver
from agentbook.runtime.context import RunContext
from agentbook.runtime.context_window import context_limit, has_signed_summary
from agentbook.runtime.conversation import Conversation
from agentbook.runtime.delegation import Delegation
from agentbook.runtime.following import Follower
from agentbook.runtime.isolation import Isolation
from agentbook.runtime.jobs import Halt, Job
from agentbook.runtime.original import was_interrupted
from agentbook.runtime.python_state import PythonState
from agentbook.runtime.replay import cache_cancellation, reusable_entries
from agentbook.runtime.steps import run_steps
from agentbook.runtime.task_spec import AgentState, RequestSettings, TaskSpec, paragraphs
from agentbook.tools.tool import ToolContext

MAX_REPAIRS = 2


class Agent:
    def __init__(
        self,
        context: RunContext,
        spec: TaskSpec,
        parent: Job | None = None,
        parent_isolation: Isolation | None = None,
    ) -> None:
        definition = spec.definition
        # These two lines can refuse the task, so they come before its job joins the run.
        model = context.model_named(spec.model_name)
        toolset = context.toolsets.of(definition, spec.denied).for_model(model)
        self.spec = spec
        self.id, self.background, self.chosen_model = spec.id, spec.background, spec.chosen_model
        self.job = job = Job(context, spec.key, parent, definition.timeout)
        self.conversation = Conversation(job, definition, spec.state)
        schema = definition.output_schema
        self._settings = RequestSettings(
            model,
            spec.model_name,
            spec.system,
            toolset,
            definition.effort,
            definition.max_tokens,
            None if schema is None else Schema(schema).json_schema,
        )
        self._isolation = Isolation(job, spec, parent_isolation)
        self._delegation = Delegation(job, spec, toolset, self.conversation, self._start_child)
        self._python = PythonState(job, spec.id)
        job.takes_messages = not definition.steps
        if not spec.starts_early:
            job.confirm()
        if spec.key not in context.recovered:
            job.emit(
                events.Asked,
                id=spec.id,
                parent=parent.key if parent else None,
                agent=definition.name,
                description=spec.description,
                background=spec.background,
                inherits=spec.inherits,
                inputs=spec.inputs,
                call=spec.call,
                media=spec.media,
                book=spec.book_settings,
                early=spec.starts_early,
                order=context.original.order if context.original and not parent else (),
            )
            if spec.edit:
                job.emit(events.Edited, spec.edit)
        else:
            past = context.recovered[spec.key]
            job.inbox += [message.text for message in past.messages[past.messages_read :]]

    @property
    def result(self) -> Result:
        name, remark = self.spec.definition.name, self._isolation.remark
        return Result.of(self.job.outcome, id=self.spec.id, agent=name, remark=remark)

    @property
    def state(self) -> AgentState:
        """What the agent remembers for its next task."""
        history, subagents = self.conversation.history, self._delegation.subagents()
        if history is self.conversation.start.history:
            return replace(self.conversation.start, subagents=subagents)
        prefix, tokens = self.conversation.prefix, self.conversation.context_tokens
        return AgentState(history, prefix, subagents, self._isolation.next_worktree, tokens)

    def start(self, when_ended: Callable[[], None] | None = None) -> None:
        self.job.start(self, when_ended)

    async def run(self) -> Outcome:
        spec = self.spec
        if spec.edit and spec.edit.result is not None:
            return self._supposed(spec.edit.result)
        earlier_try = self._restore_earlier_try()
        loop = await self._set_up()
        if earlier_try:
            await self._continue_earlier_try(loop, earlier_try)
        elif spec.past and spec.follows_past and not spec.past.has_steps:
            if outcome := await self._follow(loop, spec.past):
                return outcome
        else:
            await self._start_afresh(loop)
        first_answer = self.conversation.answer
        output = await self._validated_output(loop)
        if self.job.parent and self.conversation.is_from_recording and loop.replays_first_release:
            # Release 0.1.0 gave a parent the answer from before any repair. The parent's next
            # response is recorded for that text alone.
            return replace(first_answer, status="done", output=output)
        return replace(self.conversation.answer, status="done", output=output)

    def partial_outcome(self) -> Outcome:
        return self.conversation.answer

    async def clean_up(self) -> None:
        if self.job.is_cancelled_by_user:
            cache_cancellation(self.job, self.conversation.answer.text)
        await self._python.leave(self.conversation.history)
        await self._isolation.leave(self._settings, self.conversation.history)

    def _start_child(self, spec: TaskSpec) -> "Agent":
        child = Agent(self.job.context, spec, self.job, self._isolation)
        child.start()
        return child

    async def _start_afresh(self, loop: AgentLoop) -> None:
        spec = self.spec
        message = paragraphs(spec.message, self._isolation.notice)
        if spec.past and spec.follows_past:
            # Steps have to run from their start. Their calls are answered from the original run
            # for as long as the history is the same, so the first message must be the same too.
            message, self.job.reusable = spec.past.prompt, reusable_entries(self.job, spec.past)
        self._emit_briefed(message)
        self.conversation.add_prompt(message, spec.media)
        self._warn_of_unseen_media()
        await (run_steps(loop, spec.definition.steps) if spec.definition.steps else loop.run())

    async def _follow(self, loop: AgentLoop, past: TaskRecord) -> Outcome | None:
        """Take over the task's past, and go on from there. If nothing differs, give its outcome."""
        worktree = self._isolation.next_worktree
        name = worktree.folder.name if worktree else None

        def go_live() -> None:
            self._delegation.stop_following()
            self.conversation.fit_to(self._settings.prefix)
            self._emit_briefed(past.prompt)

        self.job.leave_queue()
        follower = Follower(self.job, past, self.conversation, self._delegation, name)
        if not await follower.follow(go_live):
            # What stopped the agent through no fault of its own need not stop it again.
            was_stopped = past.is_outage or is_about_limit("usd", past.error or "")
            if not (was_stopped or was_interrupted(past) or self.job.inbox):
                self.job.emit(events.Reused)
                return restore.outcome_of(past)
            go_live()
        await loop.run(is_done=self._has_answered)
        return None

    def _supposed(self, text: str) -> Outcome:
        """End the task with the answer that the user gave for it."""
        self.job.takes_messages = False
        self.job.leave_queue()
        self.conversation.fit_to(self._settings.prefix)
        self._emit_briefed(self.spec.message)
        self.conversation.add_user_message(
            [*blocks_of(self.spec.media), text_block(self.spec.message)]
        )
        self.conversation.add_response([text_block(text)], scripted=True)
        schema = self.spec.definition.output_schema
        output = None if schema is None else Schema(schema).parse(text, is_strict=False)
        return replace(self.conversation.answer, status="done", output=output)

    @property
    def _has_answered(self) -> bool:
        last = self.conversation.history.last
        if last is None or last["role"] != "assistant":
            return False
        return bool(text_of(last["content"])) and not calls_in(last["content"])

    async def _set_up(self) -> AgentLoop:
        """Settle the task's files, tools and history."""
        job, conversation, name = self.job, self.conversation, self.spec.definition.name
        await self._isolation.enter(conversation.start.worktree)
        approver = Approver(job, name, self.spec.description, self._isolation.workspace)
        allowed = []
        # The server runs the web tools, so they can be approved only before they are offered.
        for tool in self._settings.toolset.web:
            with suppress(ToolError):
                await approver.check(tool, {})
                allowed.append(tool)
        settings = replace(self._settings, toolset=self._settings.toolset.with_web(allowed))
        self._settings = with_usable_tools(settings, conversation.history)
        conversation.fit_to(self._settings.prefix)
        if not settings.model.capabilities.compaction and has_signed_summary(conversation.history):
            # This model is sent the summary as text, for which the later thinking is not signed.
            conversation.history = conversation.history.without_thinking()
        tools = ToolContext(name, self._isolation.workspace, job.context.guards.sandbox)
        python = self._settings.toolset.tools.get("Python")
        tools = await self._python.enter(tools, python, conversation.start.history)
        return AgentLoop(
            job,
            self.spec,
            self._settings,
            conversation,
            self._delegation,
            approver,
            tools,
            self._python,
        )

    def _warn_of_unseen_media(self) -> None:
        model, is_played = self._settings.model, self.job.context.replay.cache.has_recording
        if self.spec.media and not (model.capabilities.vision or is_played):
            problem = f"{model.name} reads only text, so it got no pictures or PDFs"
            self.job.note("warning", f"{problem}. Use a Claude model for those.")

    def _emit_briefed(self, prompt: str) -> None:
        worktree = self._isolation.next_worktree
        self.job.emit(
            events.Briefed,
            system=self._settings.system,
            prompt=prompt,
            tools=self._settings.toolset.names,
            isolated=self._isolation.has_own_worktree,
            prefix=self._settings.prefix,
            worktree=worktree.folder.name if worktree else None,
            model=self.spec.chosen_model,
            context_limit=context_limit(self._settings.model.capabilities, self.job.context.limits),
            tool_chars=self._settings.toolset.chars,
        )

    def _restore_earlier_try(self) -> TaskRecord | None:
        """In a recovered run, the task's record so far. None if the task had not begun."""
        context = self.job.context
        past = context.recovered.get(self.spec.key)
        if past is None or restore.history_of(past) is None:
            return None
        state = restore.own_state_of(past, self.conversation.start, context.store.folder.worktrees)
        self.conversation.restore(state, past.responses)
        return past

    async def _continue_earlier_try(self, loop: AgentLoop, past: TaskRecord) -> None:
        self._emit_briefed(past.prompt)
        self.job.leave_queue()
        for child in past.children:
            self._delegation.recover(child)
        last = self.conversation.history.last
        assert last
        if calls := calls_in(last["content"]):
            await loop.run_tools(calls, recovery.known_results(self.job, past, calls))
        await loop.run(is_done=self._has_answered)

    async def _validated_output(self, loop: AgentLoop) -> Any:
        """The answer as its output schema describes it. One that does not fit is sent back."""
        conversation = self.conversation
        if (schema := self.spec.definition.output_schema) is None:
            return conversation.answer.output
        repairs = 0
        while True:
            try:
                answer = conversation.answer
                if loop.replays_first_release and not answer.scripted:
                    return Schema(schema).parse_as_first_release(answer.text)
                return Schema(schema).parse(answer.text, is_strict=not answer.scripted)
            except MismatchError as error:
                mismatch = str(error)
            # A model cannot repair an answer that the user's own steps wrote.
            if repairs == MAX_REPAIRS or conversation.answer.scripted:
                was = shorten(conversation.answer.text, 200)
                raise Halt("failed", phrases.MISFIT(problem=mismatch) + was)
            repairs += 1
            problem = f"The answer does not fit the output schema: {mismatch}"
            self.job.note("warning", f"Sent back for repair. {problem}")
            conversation.add_user_message(phrases.REPAIR(problem=mismatch))
            await loop.run()
