"""A plan: the user is the coordinator, and `{{label}}` makes the dependency graph."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from agentbook.core import events, templates
from agentbook.core.actions import Task
from agentbook.core.definitions import INHERIT
from agentbook.core.errors import UsageError, unknown
from agentbook.core.events import Outcome
from agentbook.core.limits import limit_reached
from agentbook.runtime.agent import Agent
from agentbook.runtime.briefs import Brief, checked_params
from agentbook.runtime.job import Halt, Job
from agentbook.runtime.tree import Tree, agent_id


class Plan(Job):
    def __init__(
        self,
        tree: Tree,
        tasks: Mapping[str, Task],
        variables: Mapping[str, Any] | None,
        *,
        raw: bool,
        background: bool,
    ) -> None:
        """Refuses a bad plan before anything is spent. `raw` keeps other braces than labels'."""
        super().__init__(tree, agent_id("plan"), None)
        _check_size(tasks, tree)
        self._needs = {label: _labels_in(task.prompt, tasks) for label, task in tasks.items()}
        _check_order(self._needs)
        self._inserted = {
            reference: f"{{{{{reference}}}}}"
            if raw
            else _variable(reference, label, tasks, variables)
            for label, task in tasks.items()
            for reference in templates.references(task.prompt)
            if reference.partition(".")[0] not in tasks
        }
        self.emit(events.Asked(self.key, self.now(), self.key, None, None, ""))
        self._agents = {
            label: self._prepare(label, task, background) for label, task in tasks.items()
        }
        tree.subagents = len(tasks)

    def start(self, then: Callable[[], None] | None = None) -> None:
        # The plan waits for its children even when it is stopped at once, so they must run.
        super().start(then)
        for agent in self._agents.values():
            agent.start()

    async def work(self) -> Outcome:
        self.leave_queue()
        for agent in self._agents.values():
            await agent.ended.wait()
        for label, agent in self._agents.items():
            if agent.outcome.status == "failed":
                raise Halt("failed", f"@{label} failed: {agent.outcome.error}")
        return self.partial()

    def partial(self) -> Outcome:
        """The answers of the tasks that nothing depends on."""
        needed = {label for labels in self._needs.values() for label in labels}
        last = {
            label: agent.outcome for label, agent in self._agents.items() if label not in needed
        }
        if len(last) == 1:
            return replace(*last.values(), status="done", error=None)
        outputs = {
            label: outcome.output for label, outcome in last.items() if outcome.output is not None
        }
        texts = (outcome.text for outcome in last.values() if outcome.text)
        return Outcome("done", "\n\n".join(texts), outputs or None)

    async def prompt_for(self, agent: Agent) -> str:
        """The task's prompt, as soon as its own inputs are ready."""
        results, label, template = {}, agent.brief.description, agent.brief.prompt
        for needed in self._needs[label]:
            await agent.join(self._agents[needed])
            results[needed] = self._agents[needed].result
            if (status := results[needed].status) != "done":
                raise Halt("cancelled", f"Skipped, because @{needed} ended as {status}.")
        return templates.fill(
            template,
            lambda reference: (
                self._inserted[reference]
                if reference in self._inserted
                else templates.look_up(reference, results)
            ),
        )

    def _prepare(self, label: str, task: Task, background: bool) -> Agent:
        agents = self.tree.kits.agents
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
        definition = agents[task.agent]
        brief = Brief(
            definition,
            task.prompt,
            INHERIT,
            task.model,
            label,
            checked_params(definition, task.params),
            apart=background,
            isolation=task.isolation,
        )
        inputs = tuple(agent_id(self.key, needed) for needed in self._needs[label])
        return _PlannedAgent(self, brief, inputs)


class _PlannedAgent(Agent):
    def __init__(self, plan: Plan, brief: Brief, inputs: tuple[str, ...]) -> None:
        super().__init__(
            plan.tree, brief, agent_id(plan.key, brief.description), plan, inputs=inputs
        )
        self._plan = plan

    async def work(self) -> Outcome:
        prompt = await self._plan.prompt_for(self)
        self.brief = replace(self.brief, prompt=prompt)
        return await super().work()


def _check_size(tasks: Mapping[str, Task], tree: Tree) -> None:
    if not tasks:
        raise UsageError("The plan is empty. Give it a task: `@reader: What do the papers say?`")
    for label, task in tasks.items():
        if not isinstance(task, Task):
            raise UsageError(f'@{label} is a {type(task).__name__}. Write Task("agent", "prompt").')
    if len(tasks) > tree.limits.agents:
        raise UsageError(f"The plan has {len(tasks)} tasks. {limit_reached(tree.limits, 'agents')}")


def _labels_in(prompt: str, tasks: Mapping[str, Task]) -> list[str]:
    names = (reference.partition(".")[0] for reference in templates.references(prompt))
    return list(dict.fromkeys(name for name in names if name in tasks))


def _check_order(needs: Mapping[str, list[str]]) -> None:
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = " → ".join(f"@{label}" for label in error.args[1])
        raise UsageError(
            f"The plan has a cycle: {cycle}. Remove one of these references."
        ) from None


def _variable(
    reference: str, label: str, tasks: Mapping[str, Task], variables: Mapping[str, Any] | None
) -> str:
    name = reference.partition(".")[0]
    if variables is None or name not in variables:
        kind = "label" if variables is None else "label or variable"
        raise UsageError(f"@{label}: {unknown(kind, name, tasks)}")
    return templates.look_up(reference, variables)
