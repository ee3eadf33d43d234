"""Every name that agentbook writes to disk, so that no Python name is a stored name.

A stored name never changes. To rename an attribute, change only the right side of its entry. To
add a field, give it a default, list it under `optional`, and raise the format's version, with a
step in `store/migrations.py`. docs/store.md describes the tables.

Two kinds of stored text are parsed again, and are kept elsewhere: the sentence "The limit usd=…"
(`core/limits.py`), and every wording that agentbook has sent to models (`core/phrases.py`).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NotRequired, TypedDict

from agentbook.core import events
from agentbook.core.cache_entries import CacheEntry
from agentbook.core.messages import Json
from agentbook.core.outputs import Artifact, Finding
from agentbook.core.protocols import Usage

STORE_VERSION = 5
RECORDING_VERSION = 3


@dataclass(frozen=True)
class FieldNames:
    """How an object is stored as JSON. Each table maps a stored name to its attribute."""

    required: Mapping[str, str]
    """There are at least two of these, so that `attrgetter` returns a tuple."""
    optional: Mapping[str, str] = field(default_factory=dict)
    """These are written only where their value is true."""

    @cached_property
    def _required_values(self) -> Callable[[object], Any]:
        return attrgetter(*self.required.values())

    def dump(self, value: object) -> Json:
        stored = dict(zip(self.required, self._required_values(value), strict=True))
        for name, attribute in self.optional.items():
            if item := getattr(value, attribute):
                stored[name] = item
        return stored

    def load(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """The values by attribute. An unknown name raises a KeyError."""
        return {self.required.get(name) or self.optional[name]: stored[name] for name in stored}


def _same(names: str) -> dict[str, str]:
    """Stored names whose attributes are spelled the same today."""
    return {name: name for name in names.split()}


def _event(names: str = "", **renamed: str) -> FieldNames:
    return FieldNames(_same(f"task at {names}") | renamed)


EVENTS: dict[str, tuple[type[events.Event], FieldNames]] = {
    "Asked": (
        events.Asked,
        FieldNames(
            _same("task at id parent agent description background inherits inputs call book early"),
            _same("order media"),
        ),
    ),
    "Withdrawn": (events.Withdrawn, _event()),
    "Briefed": (
        events.Briefed,
        FieldNames(
            _same("task at system prompt tools isolated prefix worktree model imported"),
            _same("context_limit tool_chars"),
        ),
    ),
    "Started": (events.Started, _event()),
    "Requested": (
        events.Requested,
        FieldNames(_same("task at started model usage cost replayed"), _same("reused")),
    ),
    "Retrying": (events.Retrying, _event("reason wait")),
    "Responded": (events.Responded, _event("content scripted history")),
    "Told": (events.Told, _event("history")),
    "Compacted": (events.Compacted, _event("history tokens")),
    "Taped": (events.Cached, _event(take="entry")),
    "Stopping": (events.Stopping, _event()),
    "Called": (events.Called, _event("started name input result is_error")),
    "Questioned": (events.Questioned, _event("number text")),
    "Decided": (events.Decided, _event("agent name input allowed by question")),
    "Produced": (events.Produced, _event("artifact")),
    "Changed": (events.Changed, _event("folder files diff left_out")),
    "Collected": (events.Collected, _event()),
    "Noted": (events.Noted, _event("kind text")),
    "Ended": (events.Ended, _event("outcome")),
    "Edited": (events.Edited, _event("edit")),
    "Reused": (events.Reused, _event()),
    "Messaged": (events.Messaged, _event("text")),
    "MessagesRead": (events.MessagesRead, _event()),
}

OUTCOME = FieldNames(_same("status text output error scripted cited"), _same("is_outage"))
EDIT = FieldNames(_same("prompt model agent result"))
USAGE = FieldNames(
    _same("input_tokens output_tokens cache_read_tokens cache_write_tokens web_searches"),
    _same("estimated"),
)
ARTIFACT = FieldNames(_same("name agent kind code data preview"))
FINDING = FieldNames(_same("claim source_url document page line published agent"))
CACHE_ENTRY = FieldNames(
    {"slot": "key", "exact": "prefix"} | _same("point setting history model seconds value"),
    _same("user_tools"),
)
CACHE_KEY = ("request", "trial", "task", "occurrence")
"""The attributes of a `CacheKey`, in the order of the stored list and of the columns of `takes`."""

VALUES: dict[type, FieldNames] = {
    events.Outcome: OUTCOME,
    events.Edit: EDIT,
    Usage: USAGE,
    Artifact: ARTIFACT,
    Finding: FINDING,
    CacheEntry: CACHE_ENTRY,
}


class CachedSetting(TypedDict):
    """A cache entry's `setting`. Its digest is part of the key, so the order must stay too."""

    system: str
    tools: str
    effort: str | None
    model: str
    max_tokens: NotRequired[int]
    context: NotRequired[int]
    """This and `max_tokens` are there only where the user has set them."""


class CachedReply(TypedDict):
    """The `value` of a cache entry for a model's response."""

    content: list[Json]
    stop_reason: str | None
    refusal_category: str | None
    usage: Json
    strips_thinking: bool
    is_followed_by_message: NotRequired[bool]
    """Whether the user sent a message while it was being written."""


class CachedMessages(TypedDict):
    """The `value` in place of a response, where the agent read the user's messages first."""

    messages: list[str]


class CachedCompaction(TypedDict):
    """The `value` in place of a response, where the history was compacted first."""

    summary: Json
    """A `compaction` block."""
    prompts: str
    """The user's earlier messages, which are repeated after the summary."""
    kept: int
    """How many of the newest messages stay as they are."""
    tokens: int
    usage: Json


class CachedCancellation(TypedDict):
    """The `value` in place of a task's first response, if the user cancelled that task."""

    cancelled_with: str
    """What it had written by then."""


class CachedToolResult(TypedDict):
    """The `value` of a cache entry for a tool call. The last four describe a polled task."""

    text: str
    is_error: bool
    images: tuple[Json, ...]
    artifacts: tuple[Artifact, ...]
    status: NotRequired[events.Status]
    answer: NotRequired[str]
    id: NotRequired[str]
    agent: NotRequired[str | None]


class CachedChanges(TypedDict):
    """The `value` of a cache entry for what a task changed in its worktree."""

    files: list[str]
    diff: str
    left_out: list[str]


class BookSettings(TypedDict):
    """A turn's `Asked.book`: what a later book must have in common with this one to go on."""

    model: str
    workspace: str
    """The path from the store's folder, so that the two can be moved together."""
    approve: bool
    after_tool: NotRequired[bool]


class PlannedCall(TypedDict):
    """The `Asked.call` of a task in a plan. Format 1 has none."""

    prompt: str
    """The template, with its references."""
    params: Any
    model: str | None
    isolation: str | None
    inserted: dict[str, str]
    """By reference, the text of each variable in the template."""
    earlier_inputs: NotRequired[list[str]]
    """The labels that the template held before a rerun's edit took them out."""


class FollowUp(TypedDict):
    """How the subagent that `run.ask` questions stood below its parent."""

    inherited_prompt: str
    denied: list[str]
    task: NotRequired[str]
    """The key of its task in the turn before. Only the fork's first turn has this."""


RUN_SPEC = FieldNames(
    {"params": "params", "apart": "is_isolated"}
    | _same("swap prompt model effort trial")
    | {"lane": "task_prefix", "cell": "cell"},
    _same("follow_up system"),
)
"""A turn's `Asked.call`."""

DEFINITION = FieldNames(
    _same(
        "name description prompt tools disallowed_tools model effort max_turns timeout background "
        "isolation vars input_schema output_schema include_message_history "
        "inherit_parent_system_prompt steps"
    ),
    _same("max_tokens"),
)
SESSION = FieldNames(_same("id name agent model parent kept head turns prompt updated comparison"))
"""The columns of the table `sessions`."""

COMPARISON = FieldNames(_same("id name version kind updated status runs verdict winner writer"))
"""The columns of the table `comparisons`, besides `setup`."""
TRIAL = FieldNames(
    _same("comparison run role session branch") | {"case_number": "case"} | _same("repeat outcome")
)
"""The columns of the table `trials`."""
TRIAL_OUTCOME = FieldNames(_same("state seconds tokens cost scores errors is_limited"))
BRANCH = FieldNames(_same("prompt model effort agent swap system task result"))
COMPARISON_START = FieldNames(
    _same("name agent model effort swap system follow_up") | {"session": "parent_id"}
)
"""The settings of a comparison's base session."""


class StoredCases(TypedDict):
    """Every value in it is written by `store/values.py`."""

    items: list[Any]
    columns: list[Any]
    index: list[Any] | None
    index_names: list[Any]


class StoredDesign(TypedDict):
    branches: dict[str, Json]
    cases: StoredCases | None
    prompts: dict[str, list[str]]
    repeats: int
    stop_early: bool
    start: Json | None
    media: NotRequired[dict[str, Json]]
    """By label, the pictures and PDFs in the prompts."""


class StoredScorer(TypedDict):
    name: str
    kind: str
    """The name of one of `agentbook.scorers`, or "function" for the user's own."""
    arguments: list[Any]


class ComparisonSetup(TypedDict):
    """The column `setup`. The last three say what has changed from one version to the next."""

    design: StoredDesign
    scorers: list[StoredScorer]
    model: str
    base: str | None
    """The id of the base session's history."""
    agents: dict[str, dict[str, str]]
    """By branch and agent, a digest of its definition."""


WORKTREE_OWNER = FieldNames(_same("owner agent description"))
WORKTREE_ORIGIN = FieldNames(_same("workspace branch commit tree known borrowed"))
"""With `WORKTREE_OWNER`, the parts "origin" and "claim" of a worktree's about.json."""
WORKTREE_BASE = "base"
"""The folder beside a checkout that holds the git objects of its first files."""

BACKUP_SUFFIX = "~"
"""It ends the name of a session that was replaced."""
