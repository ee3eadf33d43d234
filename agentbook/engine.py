"""A book's options, and the making of a run from them."""

import asyncio
import sys
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agentbook.core.actions import Task
from agentbook.core.errors import UsageError
from agentbook.core.limits import Limits
from agentbook.core.protocols import Host
from agentbook.models.choice import ModelChoice, ModelOptions
from agentbook.models.connection import Connections
from agentbook.roster import Roster
from agentbook.runtime import bridge, loop
from agentbook.runtime.briefs import Brief, checked_params
from agentbook.runtime.plan import Plan
from agentbook.runtime.tree import Budget, Tree
from agentbook.runtime.turns import Turn


class ScriptHost:
    """The host of a book that no magic made."""

    def variables(self) -> Mapping[str, Any]:
        return vars(sys.modules["__main__"])

    def warn(self, message: str) -> None:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("agentbook."):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, stacklevel=level)


class Engine:
    def __init__(self, models: ModelOptions, workspace: str | Path, limits: Limits) -> None:
        self.roster = Roster(ScriptHost())
        self._connections = Connections()
        self._unpriced: set[str] = set()
        self._slots: dict[int, asyncio.Semaphore] = {}
        self.configure(models, workspace, limits)
        loop.close_with(self, self._connections.close)

    @property
    def host(self) -> Host:
        return self.roster.host

    def configure(self, models: ModelOptions, workspace: str | Path | None, limits: Limits) -> None:
        """Change all of the options or, if one is bad, none. Runs under way keep theirs."""
        if not isinstance(limits, Limits):
            raise UsageError(f"limits is {limits!r}. Pass Limits(usd=…, depth=…).")
        for name in (*filter(None, [models.model]), *models.prices):
            models.full_name(name)
        if workspace is not None:
            root = Path(workspace).expanduser().resolve()
            if not root.is_dir():
                raise UsageError(
                    f"The workspace {str(workspace)!r} is not a folder. Check the path."
                )
            self.workspace, self.workspace_name = root, str(workspace)
        self.models, self.limits = models, limits

    def turn(
        self,
        agent: str,
        prompt: str,
        *,
        params: Any,
        model: str | None,
        previous: Turn | None,
        budget: Budget | None,
    ) -> Turn:
        """A turn that is ready to start. Whatever is wrong with it is refused here, at no cost."""
        definition = self.roster.agents[agent]
        if not isinstance(prompt, str):
            raise UsageError(f"The prompt is a {type(prompt).__name__}. Pass text.")
        if not prompt.strip() and params is None:
            raise UsageError(f"The prompt is empty. Say what {agent} is to do.")
        params = checked_params(definition, params)
        tree, default = self._tree([(agent, model)], budget or Budget())
        if not definition.steps:
            self.roster.warn_if_it_cannot_delegate(definition, prompt.partition("\n")[0])
        return Turn(
            tree,
            Brief(definition, prompt.strip(), default, model, prompt.strip(), params),
            previous,
        )

    def plan(
        self, tasks: Mapping[str, Task], variables: Mapping[str, Any] | None, *, raw: bool
    ) -> Plan:
        known = (
            task
            for task in tasks.values()
            if isinstance(task, Task) and task.agent in self.roster.agents
        )
        tree, default = self._tree([(task.agent, task.model) for task in known], Budget())
        return Plan(tree, tasks, default, variables, raw=raw)

    def _tree(self, starters: Iterable[tuple[str, str | None]], budget: Budget) -> tuple[Tree, str]:
        """A tree for agents that start on these models, with all that they name checked."""
        kits, choice = self.roster.kits(self.workspace), ModelChoice(self.models, self._connections)
        for name, chosen in dict.fromkeys(starters):
            top, *below = kits.named_by(kits.agents[name])
            for agent in (top, *below):
                kits.of(agent)
            first = Brief(top, "", choice.default, chosen).model_name
            for model in map(
                choice, [first, *(Brief(agent, "", first).model_name for agent in below)]
            ):
                if not model.priced and model.name not in self._unpriced:
                    self._unpriced.add(model.name)
                    self.host.warn(unpriced(model.name))
        slots = self._slots.setdefault(
            self.limits.concurrency, asyncio.Semaphore(self.limits.concurrency)
        )
        return Tree(kits, choice, self.limits, slots, budget, bridge.running_loop()), choice.default


def unpriced(model: str) -> str:
    return (
        f"The price of {model} is unknown, so the usd limit cannot hold. Give it with "
        f"`%agentbook --price {model}=INPUT,OUTPUT,CACHE_READ` or `Book(prices=…)`."
    )
