"""The values that describe a task: what it is asked, what it remembers and what it sends."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from agentbook.core import phrases
from agentbook.core.definitions import INHERIT, AgentDefinition
from agentbook.core.errors import UsageError
from agentbook.core.events import Edit
from agentbook.core.history import History
from agentbook.core.media import Media
from agentbook.core.messages import Json, digest
from agentbook.core.protocols import Model
from agentbook.core.records import TaskRecord
from agentbook.core.results import Result, report
from agentbook.core.schemas import MismatchError, Schema, to_json
from agentbook.core.tool_rules import ToolRule
from agentbook.core.web import without_open_uses
from agentbook.runtime.toolsets import Toolset
from agentbook.workspaces.worktree import Worktree

_cached_digest = lru_cache(maxsize=256)(digest)


@dataclass(frozen=True, slots=True)
class AgentState:
    """What an agent keeps between its tasks. It is immutable, so forks can share it."""

    history: History = field(default_factory=History)
    prefix: str | None = None
    """The `RequestSettings.prefix` that the thinking blocks in its history are signed for."""
    subagents: Mapping[str, "SubagentState"] = field(default_factory=dict)
    """Its own children by id. An agent can resume or attach only these."""
    worktree: Worktree | None = None
    """Where the files are that its history speaks of."""
    context_tokens: int = 0
    """The size of its context after its last response, or 0 if no server has counted it."""

    def history_for(self, prefix: str) -> History:
        """The history in a form that the API accepts after this system prompt and these tools."""
        history = without_open_uses(self.history.repaired())
        return history if prefix == self.prefix else history.without_thinking()


@dataclass(frozen=True, slots=True)
class SubagentState:
    """What a parent keeps of a subagent, to resume it or to attach its result."""

    state: AgentState
    result: Result
    chosen_model: str | None


@dataclass(frozen=True, slots=True)
class TaskSpec:
    """Everything that an agent is given for one task."""

    key: str
    """It names the task in the run's events."""
    id: str
    """It names the agent to its parent. It equals `key` unless the task resumes an agent."""
    definition: AgentDefinition
    prompt: str
    description: str = ""
    params: Any = None
    media: Media = field(default_factory=dict)
    """The pictures and PDFs whose labels are in its prompt."""
    attached: Sequence[Result] = ()
    inputs: tuple[str, ...] = ()
    """The keys of the tasks whose results are written into its prompt."""
    state: AgentState = field(default_factory=AgentState)
    chosen_model: str | None = None
    """A choice made for this task alone, which wins over the definition's."""
    parent_model: str = INHERIT
    """At the top, `inherit` stands for the book's model."""
    parent_prompt: str = ""
    denied: frozenset[ToolRule] = frozenset()
    """The tools that the agents above it withhold."""
    inherits_history: bool = False
    background: bool = False
    starts_early: bool = False
    """Whether the response that asks for it is still being written."""
    is_expected_in_recording: bool = True
    """False if the response that asks for it did not come from a recording."""
    avoids_shared_files: bool = False
    """Whether it needs a worktree if it can write, as a fork or a background run does."""
    isolation: str | None = None
    call: Json = field(default_factory=dict)
    """The Task call or the stored `RunSpec` that it was made from."""
    book_settings: Json = field(default_factory=dict)
    """For a turn, the `stored_names.BookSettings` that a later book needs to go on with it."""
    past: TaskRecord | None = None
    """In a rerun, the same task in the original run."""
    follows_past: bool = False
    """Whether it takes over its past responses, rather than start afresh."""
    edit: Edit | None = None
    """What the user has changed. The fields above already reflect that."""

    @property
    def model_name(self) -> str:
        return model_name_for(self.definition, self.chosen_model, self.parent_model)

    @property
    def inherits(self) -> tuple[str, ...]:
        prompt = self.definition.inherit_parent_system_prompt and bool(self.parent_prompt)
        inherited = {"history": self.inherits_history, "prompt": prompt}
        return tuple(name for name, is_inherited in inherited.items() if is_inherited)

    @property
    def instructions(self) -> str:
        """The part of the system prompt that the user wrote."""
        inherited = self.parent_prompt if "prompt" in self.inherits else ""
        return paragraphs(inherited, self.definition.prompt)

    @property
    def system(self) -> str:
        if self.definition.output_schema is None:
            return self.instructions
        # The schema is asked for in words too, since the API cannot enforce every schema and other
        # servers ignore its structured output.
        schema = to_json(Schema(self.definition.output_schema).json_schema)
        return paragraphs(self.instructions, phrases.OUTPUT_SCHEMA(schema=schema))

    @property
    def message(self) -> str:
        """The user message that starts the task."""
        return paragraphs(
            phrases.INHERITED_HISTORY() if self.inherits_history else "",
            self.prompt,
            "" if self.params is None else phrases.PARAMS(params=to_json(self.params)),
            *map(report, self.attached),
        )


@dataclass(frozen=True, slots=True)
class RequestSettings:
    """What every request of a task has in common."""

    model: Model
    model_name: str
    """The name that the model was asked for by, such as an alias or `inherit`."""
    system: str
    toolset: Toolset
    effort: str | None
    max_tokens: int | None = None
    """The definition's own choice, which is never raised."""
    output_schema: Json | None = None

    @property
    def prefix(self) -> str:
        """A digest of the system prompt and the tools."""
        return _cached_digest(self.system, self.toolset.digest)


def model_name_for(agent: AgentDefinition, chosen: str | None, parent_model: str = INHERIT) -> str:
    wanted = chosen or agent.model
    return parent_model if wanted.lower() in (INHERIT, "") else wanted


def checked_params(definition: AgentDefinition, params: Any) -> Any:
    if definition.input_schema is None:
        return params
    try:
        return Schema(definition.input_schema).validate({} if params is None else params)
    except MismatchError as error:
        raise UsageError(f"Bad params for {definition.name!r}: {error}") from None


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


class Checkpoint:
    """What a session remembers after a turn. The next turn can wait for it."""

    def __init__(self, previous: "Checkpoint | None") -> None:
        self.previous = previous
        self.is_saved = asyncio.Event()
        self.own_state: AgentState | None = None

    def save(self, state: AgentState | None) -> None:
        """Pass None if the turn got no response. Otherwise the next would send its prompt again."""
        self.own_state = state
        self.is_saved.set()

    @property
    def state(self) -> AgentState:
        """The state after the newest turn, up to this one, that has ended with a response."""
        checkpoint: Checkpoint | None = self
        while checkpoint and not checkpoint.own_state:
            checkpoint = checkpoint.previous
        return (checkpoint and checkpoint.own_state) or AgentState()

    async def final_state(self) -> AgentState:
        """The state, once this turn and those before it have ended."""
        checkpoint: Checkpoint | None = self
        while checkpoint:
            await checkpoint.is_saved.wait()
            checkpoint = None if checkpoint.own_state else checkpoint.previous
        return self.state
