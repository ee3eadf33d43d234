"""Decides whether a tool call may run, by the user's `approve` callback or by asking the user."""

import asyncio
import json
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from agentbook.core import events
from agentbook.core.callables import identity_of
from agentbook.core.errors import shorten
from agentbook.core.messages import Json
from agentbook.core.protocols import ToolError
from agentbook.core.tool_rules import COMMAND_TOOLS
from agentbook.runtime.context import Grant
from agentbook.runtime.jobs import Job
from agentbook.runtime.threads import in_thread
from agentbook.tools.previews import PREVIEWED_TOOLS, Line, Preview, preview_of
from agentbook.tools.tool import Tool
from agentbook.tools.workspace import Workspace

VERDICTS = {"allow": "allow", "refuse": "refuse", "ask": "ask", True: "allow", False: "refuse"}
NO_SANDBOX = (
    "There is no sandbox here. Install bubblewrap, or let commands run unguarded with "
    '`%agentbook --sandbox off` or `Book(sandbox="off")`.'
)
FILE_CHANGED = "The file has changed since you were asked, so here is the call again."
ALLOW, REFUSE, ALLOW_IN_RUN, ALLOW_IN_BATCH = "y", "n", "r", "a"
"""The keys of the user's answers, as they are typed."""

_numbers = count(1)
_event_numbers = count(1)
"""A call that is asked about again has a new `Question`, but keeps its `Questioned` event."""


@dataclass(frozen=True)
class Call:
    """A tool call, as the `approve` and `after_tool` callbacks are given it."""

    agent: str
    name: str
    input: Json


@dataclass
class Question:
    """A call that waits for the user. Its texts are safe to print."""

    heading: str
    origin: str
    """The branch and case or the session that it comes from, and the subagent's task."""
    summary: str
    lines: list[Line]
    """The diff of a Write or an Edit. The lines of any other input have an empty marker."""
    choices: dict[str, str]
    """By key, the label of each answer."""
    place: str
    """It names the list that shows it, which is that of the cell that started its run."""
    tool: Hashable
    grants: Mapping[str, Grant]
    """By key, what the answers that allow the tool from now on add it to."""
    number: int = field(default_factory=lambda: next(_numbers))
    allowed: Future[bool] = field(default_factory=Future)

    @property
    def is_granted(self) -> bool:
        return any(self.tool in grant.tools for grant in self.grants.values())

    def settle(self, *, allowed: bool) -> None:
        # The question may have been answered in another view, or its run cancelled.
        with suppress(InvalidStateError):
            self.allowed.set_result(allowed)


_pending: dict[int, Question] = {}
watchers: list[Callable[[], None]] = []
"""Each is called on the agents' thread whenever a question comes or goes."""


def open_questions() -> list[Question]:
    """The questions of all runs, oldest first."""
    return [question for question in list(_pending.values()) if not question.allowed.done()]


def answer(number: int, key: str) -> None:
    """Answer a question, if it is still open. A key that is not among its choices refuses."""
    question = _pending.get(number)
    if question is None or question.allowed.done():
        return
    if key not in question.grants:
        question.settle(allowed=key == ALLOW)
        return
    question.grants[key].tools.add(question.tool)
    for other in open_questions():
        if other.is_granted:
            other.settle(allowed=True)


class Approver:
    """Approves the calls of one agent."""

    def __init__(self, job: Job, agent: str, description: str, workspace: Workspace) -> None:
        self._job, self._agent = job, agent
        self._description, self._workspace = description, workspace
        self._one_at_a_time = asyncio.Lock()
        self.waits: dict[int, float] = {}
        """By its place in its response, the seconds that a call has waited for the user."""

    async def check(
        self, name: str, input: Json, tool: Tool | None = None, index: int = -1
    ) -> None:
        """Raise a ToolError unless the call may run. `index` is its key in `waits`."""
        job, guards = self._job, self._job.context.guards
        self.waits.pop(index, None)
        lacks_sandbox = name in COMMAND_TOOLS and guards.asks_for_commands
        if not (guards.approve or lacks_sandbox):
            return

        def decide(allowed: bool, by: events.Decider, why: str, number: int | None = None) -> None:
            job.emit(events.Decided, self._agent, name, input, allowed, by, number)
            if not allowed:
                job.note("refusal", problem := f"{name} was refused{why}")
                raise ToolError(problem)

        call = Call(self._agent, name, deepcopy(input))
        # Two agents may each have a function of the same name, and those are two tools.
        identity = name, identity_of(tool.function) if tool and tool.function else None
        # The callback sees one call at a time, so that a response's calls start in their order.
        async with self._one_at_a_time:
            verdict = await self._ask_callback(call) if guards.approve else "ask"
        if verdict == "refuse":
            decide(False, "callback", " by the user's policy.")
        elif verdict not in ("allow", "ask"):
            decide(False, "callback", f": {verdict}")
        elif verdict == "allow" and not lacks_sandbox:
            decide(True, "callback", "")
        elif guards.questions_at is None:
            fix = f" {NO_SANDBOX}" if lacks_sandbox else ""
            decide(False, "nobody", f": it needs the user's approval, and nobody can answer.{fix}")
        elif any(identity in grant.tools for grant in self._grants.values()):
            decide(True, "user", "")
        else:
            heading = f"{self._agent} wants to use {name}{', with no sandbox' * lacks_sandbox}."
            # The stored text has no diff, whose lines `after_tool` may be keeping from the store.
            text = "\n  ".join([_visible(heading), *map(_visible, _input_lines(input))])
            asked = job.emit(events.Questioned, next(_event_numbers), text)
            with job.timeouts_paused():
                allowed = await self._ask_user(heading, name, input, identity)
            self.waits[index] = job.now() - asked.at
            decide(allowed, "user", " by the user.", asked.number)

    @property
    def _grants(self) -> dict[str, Grant]:
        context = self._job.context
        grants = {ALLOW_IN_RUN: context.grant, ALLOW_IN_BATCH: context.batch_grant}
        return {key: grant for key, grant in grants.items() if grant}

    async def _ask_callback(self, call: Call) -> str:
        """One of VERDICTS, or else a sentence on what went wrong, which refuses the call."""
        context = self._job.context
        approve: Any = context.guards.approve
        try:
            verdict = await context.user_code.call_back(approve, call)
        except Exception as error:
            return f"the approve callback raised {shorten(repr(error), 200)}."
        if isinstance(verdict, str | bool) and verdict in VERDICTS:
            return VERDICTS[verdict]
        shown = shorten(repr(verdict), 40)
        return f"the approve callback gave {shown}, not 'allow', 'refuse' or 'ask'."

    async def _ask_user(self, heading: str, name: str, input: Json, tool: Hashable) -> bool:
        preview, remark = await self._preview(name, input), ""
        while True:
            question = self._question(heading, name, input, tool, preview, remark)
            allowed = await _answer_to(question)
            if not allowed or question.is_granted:
                return allowed
            # The user has allowed the change that was shown, and no other.
            shown, preview, remark = preview, await self._preview(name, input), FILE_CHANGED
            if preview.effect == shown.effect:
                return True

    async def _preview(self, name: str, input: Json) -> Preview:
        if name not in PREVIEWED_TOOLS:
            return Preview("")
        return await in_thread(partial(preview_of, self._workspace, name, input))

    def _question(
        self, heading: str, name: str, input: Json, tool: Hashable, preview: Preview, remark: str
    ) -> Question:
        job, grants = self._job, self._grants
        task = f"task: {shorten(self._description, 80)}" if job.parent and self._description else ""
        given = [] if preview.shows_input else [("", line) for line in _input_lines(input)]
        lasting = {key: f"Allow {name} {grant.scope}" for key, grant in grants.items()}
        return Question(
            heading=_visible(heading),
            origin=_visible(" · ".join(filter(None, [job.context.title, task]))),
            summary=_visible(f"{remark} {preview.summary}".strip()),
            lines=[(marker, _visible(text)) for marker, text in [*given, *preview.lines]],
            choices={ALLOW: "Allow", REFUSE: "Refuse"} | lasting,
            place=job.context.guards.questions_at or "",
            tool=tool,
            grants=grants,
        )


async def _answer_to(question: Question) -> bool:
    _pending[question.number] = question
    try:
        # The tool may have been allowed for good while this question was being prepared.
        if question.is_granted:
            return True
        _tell_watchers()
        return await asyncio.wrap_future(question.allowed)
    finally:
        del _pending[question.number]
        _tell_watchers()


def _tell_watchers() -> None:
    for watcher in watchers:
        watcher()


def _input_lines(input: Json) -> Iterator[str]:
    """The whole input. A value's later lines are indented, so that none passes for a field."""
    for key, value in input.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        first, *rest = text.split("\n")
        yield f"{key}: {first}"
        yield from (f"  {line}" for line in rest)


def _visible(line: str) -> str:
    """Escape control characters, since they could hide a part of the line."""
    if line.isprintable():
        return line
    return "".join(one if one.isprintable() or one == "\t" else ascii(one)[1:-1] for one in line)
