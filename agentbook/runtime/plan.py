"""A plan: the user is the coordinator, and each `{{label}}` in a prompt is a dependency."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from agentbook.core import events, templates
from agentbook.core.actions import Task
from agentbook.core.errors import UsageError, errors_about, unknown
from agentbook.core.events import Outcome
from agentbook.core.limits import Limits, limit_reached
from agentbook.core.media import check_fits, named_in
from agentbook.core.records import TaskRecord
from agentbook.core.results import Result
from agentbook.core.schemas import to_json
from agentbook.core.stored_names import PlannedCall
from agentbook.runtime import restore
from agentbook.runtime.agent import Agent
from agentbook.runtime.context import RunContext, agent_id
from agentbook.runtime.jobs import Halt, Job
from agentbook.runtime.reuse import copy_task, has_same_input
from agentbook.runtime.task_spec import TaskSpec, checked_params
from agentbook.tools.inserting import Inserter


class Plan:
    def __init__(
        self,
        context: RunContext,
        tasks: Mapping[str, Task],
        variables: Mapping[str, Any] | None,
        *,
        raw: bool,
        background: bool,
        inserted: Mapping[str, str],
        inserter: Inserter,
    ) -> None:
        """Refuse a bad plan before anything is spent.

        With `raw`, only labels are filled in, and the references whose text is in `inserted`.
        """
        self.job = Job(context, agent_id("plan"), None)
        _check_tasks(tasks, context.limits)
        self._needs = {label: _labels_in(task.prompt, tasks) for label, task in tasks.items()}
        _check_has_no_cycle(self._needs)
        self._variables = {
            reference: inserted.get(reference, f"{{{{{reference}}}}}")
            if raw
            else _variable_text(reference, label, tasks, variables, inserter)
            for label, task in tasks.items()
            for reference in templates.references(task.prompt)
            if reference.partition(".")[0] not in tasks
        }
        for task in tasks.values():
            own = [one for one in templates.references(task.prompt) if one in self._variables]
            whole = "\n".join(self._variables[one] for one in own)
            self._variables |= {one: inserter.fitted(self._variables[one], whole) for one in own}
        context.media = {**context.media, **inserter.media}
        earlier = context.original.record.top.children if context.original else []
        self._past_tasks = {task.key: task for task in earlier}
        self.job.emit(events.Asked, id=self.job.key, parent=None, agent=None, description="")
        self._agents = {
            label: _PlannedAgent(self._spec_for(label, task, background), self.job, self._prompt_of)
            for label, task in tasks.items()
        }
        context.subagent_count = len(tasks)

    def start(self, when_ended: Callable[[], None] | None = None) -> None:
        # A job waits for its children even if it is stopped at once, so they start here as well.
        self.job.start(self, when_ended)
        for agent in self._agents.values():
            agent.start()

    async def run(self) -> Outcome:
        self.job.leave_queue()
        for agent in self._agents.values():
            await agent.job.ended.wait()
        for label, agent in self._agents.items():
            if agent.job.outcome.status == "failed":
                raise Halt("failed", f"@{label} failed: {agent.job.outcome.error}")
        return self.partial_outcome()

    def partial_outcome(self) -> Outcome:
        """The answers of the tasks that nothing depends on."""
        needed = {label for labels in self._needs.values() for label in labels}
        # In a rerun, an edited prompt may hold the text of its inputs in place of their labels.
        needed = needed.union(*map(self._inputs_of, self._past_tasks.values()))
        outcomes = {label: agent.job.outcome for label, agent in self._agents.items()}
        last = {label: one for label, one in outcomes.items() if label not in needed}
        if len(last) == 1:
            return replace(*last.values(), status="done", error=None)
        outputs = {
            label: outcome.output for label, outcome in last.items() if outcome.output is not None
        }
        texts = (outcome.text for outcome in last.values() if outcome.text)
        return Outcome("done", "\n\n".join(texts), outputs or None)

    async def clean_up(self) -> None:
        """A plan has no next turn, so its agents' Python is not kept."""
        await self.job.context.interpreters.close(self.job.context.owner)

    def _inputs_of(self, past: TaskRecord) -> set[str]:
        """The labels that a task's prompt held in the original run, or in a run before that."""
        labels = {self._past_tasks[key].description for key in past.inputs}
        return labels.union(past.call.get("earlier_inputs", ()))

    async def _prompt_of(self, agent: Agent) -> str:
        """A task's prompt, as soon as the tasks that it needs have ended."""
        results = {}
        for label in self._needs[agent.spec.description]:
            await agent.job.wait_for(self._agents[label].job)
            results[label] = self._agents[label].result
            if (status := results[label].status) != "done":
                raise Halt("cancelled", f"Skipped, because @{label} ended as {status}.")

        def text_for(reference: str) -> str:
            if reference in self._variables:
                return self._variables[reference]
            return templates.look_up(reference, results)

        return templates.fill(agent.spec.prompt, text_for)

    def _spec_for(self, label: str, task: Task, background: bool) -> TaskSpec:
        agents = self.job.context.toolsets.agents
        if task.agent not in agents:
            raise UsageError(
                f"@{label}: {unknown('agent', task.agent, agents, 'Name one with --agent.')}"
            )
        if task.attach or task.resume or task.background:
            raise UsageError(
                f"@{label}: attach, resume and background are for steps. Write {{{{label}}}}."
            )
        if task.isolation not in (None, "worktree"):
            raise UsageError(f"@{label}: isolation is {task.isolation!r}. Use 'worktree'.")
        if not task.prompt.strip() and task.params is None:
            raise UsageError(f"@{label} has no prompt. Write what {task.agent} is to do.")
        key = agent_id(self.job.key, label)
        params = checked_params(agents[task.agent], task.params)
        references = filter(self._variables.__contains__, templates.references(task.prompt))
        call = PlannedCall(
            prompt=task.prompt,
            params=None if params is None else json.loads(to_json(params)),
            model=task.model,
            isolation=task.isolation,
            inserted={reference: self._variables[reference] for reference in references},
        )
        written = "\n".join([task.prompt, *call["inserted"].values()])
        media = named_in(written, self.job.context.media)
        with errors_about(f"@{label}"):
            check_fits(media)
        past, original = self._past_tasks.get(key), self.job.context.original
        if past and (dropped := self._inputs_of(past).difference(self._needs[label])):
            call["earlier_inputs"] = sorted(dropped)
        return TaskSpec(
            key,
            key,
            agents[task.agent],
            task.prompt,
            description=label,
            params=params,
            media=media,
            inputs=tuple(agent_id(self.job.key, needed) for needed in self._needs[label]),
            chosen_model=task.model,
            avoids_shared_files=background or past is not None,
            isolation=task.isolation,
            call=dict(call),
            past=past,
            edit=original.edit_of(past) if original and past else None,
        )


class _PlannedAgent(Agent):
    """It waits for its prompt, which holds the results of other tasks."""

    def __init__(
        self, spec: TaskSpec, plan: Job, prompt_of: Callable[[Agent], Awaitable[str]]
    ) -> None:
        super().__init__(plan.context, spec, plan)
        self._prompt_of = prompt_of
        self._reused: TaskRecord | None = None

    @property
    def result(self) -> Result:
        return restore.result_of(self._reused) if self._reused else super().result

    async def run(self) -> Outcome:
        self.spec = replace(self.spec, prompt=await self._prompt_of(self))
        context, past = self.job.context, self.spec.past
        if context.original and past and has_same_input(context, self.spec, past):
            if context.original.can_reuse(past):
                self._reused = past
                copy_task(self.job, past)
                return restore.outcome_of(past)
            self.spec = replace(self.spec, follows_past=context.original.can_follow(past))
        return await super().run()


def _check_tasks(tasks: Mapping[str, Task], limits: Limits) -> None:
    if not tasks:
        raise UsageError("The plan is empty. Give it a task: `@reader: What do the papers say?`")
    for label, task in tasks.items():
        if not isinstance(task, Task):
            raise UsageError(f'@{label} is a {type(task).__name__}. Write Task("agent", "prompt").')
    if len(tasks) > limits.agents:
        raise UsageError(f"The plan has {len(tasks)} tasks. {limit_reached(limits, 'agents')}")


def _labels_in(prompt: str, tasks: Mapping[str, Task]) -> list[str]:
    names = (reference.partition(".")[0] for reference in templates.references(prompt))
    return list(dict.fromkeys(name for name in names if name in tasks))


def _check_has_no_cycle(needs: Mapping[str, list[str]]) -> None:
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = " → ".join(f"@{label}" for label in error.args[1])
        raise UsageError(
            f"The plan has a cycle: {cycle}. Remove one of these references."
        ) from None


def _variable_text(
    reference: str,
    label: str,
    tasks: Mapping[str, Task],
    variables: Mapping[str, Any] | None,
    inserter: Inserter,
) -> str:
    name = reference.partition(".")[0]
    if variables is None or name not in variables:
        kind = "label" if variables is None else "label or variable"
        raise UsageError(f"@{label}: {unknown(kind, name, tasks)}")
    return inserter.look_up(reference, variables)
