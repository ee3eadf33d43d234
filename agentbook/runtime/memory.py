"""What an agent keeps between its tasks. It is immutable, so forks can share it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from agentbook.core.messages import History, Json
from agentbook.core.results import Result
from agentbook.core.web import without_open_uses
from agentbook.workspaces.worktree import Worktree

Prefix = tuple[str, list[Json]]
"""The system prompt and the tools, to which the history's thinking blocks are bound."""


@dataclass(frozen=True, slots=True)
class Memory:
    history: History = field(default_factory=History)
    prefix: Prefix | None = None
    subagents: Mapping[str, "Subagent"] = field(default_factory=dict)
    """Its own children by id. No agent can name a sibling or a stranger."""
    worktree: Worktree | None = None
    """Where the files are that its history speaks of."""

    def history_for(self, prefix: Prefix) -> History:
        history = without_open_uses(self.history)
        return history if prefix == self.prefix else history.without_thinking()


@dataclass(frozen=True, slots=True)
class Subagent:
    memory: Memory
    result: Result
    model: str | None
