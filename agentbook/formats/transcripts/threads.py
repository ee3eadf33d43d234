"""The lines of a file as conversations: whole replies, their calls' results, and what was said."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from agentbook.core.messages import Json, calls_in, text_of
from agentbook.formats.transcripts.lines import Billed, Line, blocks_of

NOTIFICATION = "<task-notification>"
_NO_PROMPT = re.compile(
    r"\[Request interrupted|<(task-notification|system-reminder|local-command-\w+|bash-\w+)>"
)


@dataclass(frozen=True, slots=True)
class Returned:
    at: float
    blocks: list[Json]
    is_error: bool
    agent: str | None = None
    is_receipt: bool = False
    """Whether it says only that a background task has started."""


@dataclass(slots=True)
class Call:
    block: Json
    at: float
    returned: Returned | None = None


@dataclass(slots=True, eq=False)
class Reply:
    at: float
    """When its last line was written."""
    model: str
    billed: Billed | None = None
    blocks: list[Json] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


@dataclass(frozen=True, slots=True, eq=False)
class Said:
    """Anything that no model wrote."""

    at: float
    blocks: list[Json]
    kind: Literal["prompt", "aside", "summary", "error"]

    @property
    def text(self) -> str:
        return "\n\n".join(text_of([block]) for block in self.blocks).strip()


Thread = list[Reply | Said]


class Threads:
    def __init__(self, lines: Iterable[Line]) -> None:
        self._parents: dict[str, str | None] = {}
        self._steps: dict[str, Reply | Said] = {}
        self._side_roots: dict[str, str] = {}
        self._replies: dict[str, Reply] = {}
        self._calls: dict[str, Call] = {}
        self._results: dict[str, Returned] = {}
        last: dict[bool, str] = {}
        for line in lines:
            if line.uuid in self._parents:
                continue
            parent, is_side = line.parent_uuid or line.logical_parent_uuid, bool(line.is_sidechain)
            if parent and parent not in self._parents:
                # Its parent was a line that could not be read.
                parent = last.get(is_side)
            self._parents[line.uuid], last[is_side] = parent, line.uuid
            if is_side:
                self._side_roots[line.uuid] = self._side_roots.get(parent or "", line.uuid)
            if step := self._step(line):
                self._steps[line.uuid] = step
        # Over the whole file, since each result of parallel calls is on a branch of its own.
        for id, call in self._calls.items():
            call.returned = self._results.get(id)

    def whole(self) -> Thread:
        """In the order written. A subagent's file has no branches that matter."""
        return list(dict.fromkeys(self._steps.values()))

    def sidechains(self) -> list[Thread]:
        """The subagents that early versions wrote into the session's own file."""
        by_root: dict[str, Thread] = defaultdict(list)
        for uuid, step in self._steps.items():
            if uuid in self._side_roots:
                by_root[self._side_roots[uuid]].append(step)
        return [list(dict.fromkeys(steps)) for steps in by_root.values()]

    def branches(self) -> Iterator[Thread]:
        """The live conversation, and then each that a rewind left behind, newest first."""
        walked: set[str] = set()
        told: set[Reply | Said] = set()
        for leaf in reversed([uuid for uuid in self._steps if uuid not in self._side_roots]):
            own = list(self._upwards(leaf, walked))
            walked.update(own)
            steps = (self._steps.get(uuid) for uuid in own)
            if not told or any(isinstance(step, Reply) and step not in told for step in steps):
                chain = [uuid for uuid in self._upwards(leaf, set()) if uuid in self._steps]
                thread = list(dict.fromkeys(self._steps[uuid] for uuid in reversed(chain)))
                told.update(thread)
                yield thread

    def _upwards(self, uuid: str | None, stop: set[str]) -> Iterator[str]:
        while uuid and uuid not in stop:
            yield uuid
            uuid = self._parents[uuid]

    def _step(self, line: Line) -> Reply | Said | None:
        at, message = line.timestamp.timestamp() if line.timestamp else 0, line.message
        if message is None:
            return Said(at, _words(line.queued), "aside") if line.queued and at else None
        if line.type == "user":
            return self._from_user(line, message.content, at)
        if line.is_api_error_message or message.model == "<synthetic>":
            return Said(at, _words(message.content), "error") if line.is_api_error_message else None
        # Each block of a reply has its own line, and each line repeats the usage so far.
        reply = self._replies.setdefault(message.id or line.uuid, Reply(at, message.model))
        reply.at, reply.billed = at, message.usage or reply.billed
        for block in blocks_of(message.content):
            if block["type"] == "text" and block not in reply.blocks:
                reply.blocks.append(block)
            elif block["type"] == "tool_use" and block["id"] not in self._calls:
                reply.blocks.append(block)
                reply.calls.append(self._calls.setdefault(block["id"], Call(block, at)))
        return reply

    def _from_user(self, line: Line, content: object, at: float) -> Said | None:
        has_results = False
        for block in content if isinstance(content, list) else ():
            match block:
                case {"type": "tool_result", "tool_use_id": str(id)}:
                    has_results = True
                    self._results[id] = Returned(
                        at,
                        _words(block.get("content")),
                        block.get("is_error") is True,
                        line.spawned if isinstance(line.spawned, str) else None,
                        line.spawn_status in ("async_launched", "remote_launched"),
                    )
        if not (blocks := _words(content)):
            return None
        if line.is_compact_summary:
            return Said(at, blocks, "summary")
        is_aside = has_results or line.is_meta or _NO_PROMPT.match(text_of(blocks[-1:]))
        return Said(at, blocks, "aside" if is_aside else "prompt")


def _words(content: object) -> list[Json]:
    return [block for block in blocks_of(content) if not calls_in([block])]


def turns_of(thread: Thread) -> list[Thread]:
    """A prompt starts a turn, unless the one before it has had no answer."""
    turns: list[Thread] = [[]]
    is_answered = False
    for step in thread:
        if isinstance(step, Said) and step.kind == "prompt" and is_answered:
            turns.append([])
            is_answered = False
        is_answered = is_answered or isinstance(step, Reply) or step.kind == "error"
        turns[-1].append(step)
    # A last command, such as /exit, asks nothing of a model.
    first = turns[-1][0] if turns[-1] else None
    is_command = not is_answered and isinstance(first, Said) and first.text.startswith("<command-")
    return turns[:-1] if is_command or not first else turns
