"""Converting the turns of a Claude Code transcript into the events of a run.

`Subagents` finds the conversation that belongs to each Task call. `TranscriptConverter` then writes
the events that agentbook would have logged for the same work.
"""

import json
import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from operator import add
from pathlib import Path

from agentbook.core import events
from agentbook.core.definitions import DEFAULT_AGENT
from agentbook.core.errors import shorten
from agentbook.core.events import Outcome, Status
from agentbook.core.history import History
from agentbook.core.messages import Json, digest, reminder, text_block, text_of
from agentbook.core.tool_rules import tool_name
from agentbook.formats.transcripts.clock import Interval, seconds_worked
from agentbook.formats.transcripts.threads import (
    INTERRUPTED,
    NOTIFICATION,
    Billed,
    Tally,
    Thread,
    Threads,
    TranscriptCall,
    TranscriptInput,
    TranscriptReply,
    TranscriptResult,
    lines_of,
)

SPAWN_TOOLS = ("Task", "Agent")


NO_RESULT = "The transcript has no result of this call."
NO_END = "It was interrupted, or the transcript ends here."
_STATUSES: dict[str, Status] = {"completed": "done", "failed": "failed"}


@dataclass(eq=False)
class TranscriptSubagent:
    id: str
    thread: Thread
    sidecar: Json = field(default_factory=dict)
    """The contents of the `.meta.json` file beside the subagent's transcript."""
    resumes: bool = False
    """Whether this thread continues an earlier conversation of the same subagent."""


class Subagents:
    """A transcript's subagents, each matched to the tool call that started or resumed it."""

    def __init__(self, path: Path, main: list[Thread], inline: list[Thread], tally: Tally) -> None:
        self.by_call: dict[str, TranscriptSubagent] = {}
        self._tally = tally
        # List the files and look them up by id, so that no text from a transcript becomes a path.
        self._beside = {_agent_id(file): file for file in path.parent.glob("agent-*.jsonl")}
        files = sorted((path.parent / path.stem).rglob("agent-*.jsonl"))
        self._by_id = {_agent_id(file): self._read(file) for file in files}
        self._by_sidecar = {
            str(subagent.sidecar.get("toolUseId")): subagent for subagent in self._by_id.values()
        }
        self._by_prompt = defaultdict(list)
        for subagent in [
            *(TranscriptSubagent("", thread) for thread in inline),
            *self._by_id.values(),
        ]:
            if subagent.thread and isinstance(first := subagent.thread[0], TranscriptInput):
                self._by_prompt[first.text].append(subagent)
        self._linked: set[TranscriptSubagent] = set()
        unlinked = [subagent for group in self._by_prompt.values() for subagent in group]
        self._link([*main, *(subagent.thread for subagent in unlinked)])
        self.orphans = [
            subagent
            for subagent in unlinked
            if subagent not in self._linked and _has_worked(subagent)
        ]
        """The subagents that did work but that no call started, such as a workflow's agents."""

    def _link(self, threads: list[Thread]) -> None:
        """Match the calls of these threads to subagents, and those subagents' calls in turn."""
        seen: set[str] = set()
        for thread in threads:
            for call in [call for call in calls_of(thread) if call.block["id"] not in seen]:
                seen.add(call.block["id"])
                if subagent := self._resumed(call) or self._spawned(call):
                    self.by_call[call.block["id"]] = subagent
                    self._linked.add(subagent)
                    threads.append(subagent.thread)

    def _spawned(self, call: TranscriptCall) -> TranscriptSubagent | None:
        if call.block["name"] not in SPAWN_TOOLS:
            return None
        returned = call.returned
        named = re.findall(r"agentId: ([\w-]+)", text_of(returned.blocks)) if returned else []
        id = (returned and returned.agent) or (named[-1] if named else "")
        if id in self._beside and id not in self._by_id:
            self._by_id[id] = self._read(self._beside[id])
        found = (
            self._by_sidecar.get(call.block["id"])
            or self._by_id.get(id)
            or self._find_by_prompt(call)
        )
        if found is None or found in self._linked:
            return None
        if name := call.block["input"].get("name"):
            self._by_id[str(name)] = found
        return found

    def _find_by_prompt(self, call: TranscriptCall) -> TranscriptSubagent | None:
        """The first free subagent with the call's prompt, unless it began after the call failed."""
        failed_at = call.returned.at if call.returned and call.returned.is_error else math.inf
        for subagent in self._by_prompt.get(str(call.block["input"].get("prompt")).strip(), []):
            is_taken = subagent in self._linked or "toolUseId" in subagent.sidecar
            if not is_taken and subagent.thread[0].at <= failed_at:
                return subagent
        return None

    def _resumed(self, call: TranscriptCall) -> TranscriptSubagent | None:
        """If the call resumed an earlier subagent, split off the part of its thread from
        then on.
        """
        arguments, name = call.block["input"], call.block["name"]
        target = (
            arguments.get("resume")
            if name in SPAWN_TOOLS
            else name == "SendMessage" and arguments.get("to")
        )
        text = str(arguments.get("prompt") or arguments.get("message")).strip()
        if not (earlier := target and self._by_id.get(str(target))):
            return None
        for index, step in enumerate(earlier.thread):
            if (
                index
                and isinstance(step, TranscriptInput)
                and step.at >= call.at
                and text in step.text
            ):
                prompt = TranscriptInput(step.at, step.blocks, "prompt")
                rest = TranscriptSubagent(
                    "", [prompt, *earlier.thread[index + 1 :]], earlier.sidecar, True
                )
                earlier.thread = earlier.thread[:index]
                self._by_id |= {
                    id: rest for id, subagent in self._by_id.items() if subagent is earlier
                }
                return rest
        return None

    def _read(self, file: Path) -> TranscriptSubagent:
        subagent = TranscriptSubagent(_agent_id(file), Threads(lines_of(file, self._tally)).whole())
        with suppress(OSError, ValueError, TypeError):
            subagent.sidecar = dict(json.loads(file.with_suffix(".meta.json").read_bytes()))
        return subagent


def calls_of(thread: Thread) -> Iterator[TranscriptCall]:
    return (call for step in thread if isinstance(step, TranscriptReply) for call in step.calls)


def _agent_id(file: Path) -> str:
    return file.stem.removeprefix("agent-")


def _has_worked(subagent: TranscriptSubagent) -> bool:
    """Whether the subagent replied to a real task, and not to Claude Code's "Warmup" prompt."""
    first = subagent.thread[0]
    is_warm_up = isinstance(first, TranscriptInput) and first.text == "Warmup"
    return not is_warm_up and any(isinstance(step, TranscriptReply) for step in subagent.thread)


@dataclass
class _Task:
    """The state of one agent while its thread is being converted."""

    key: str
    history: History
    clock: float
    waiting: dict[str, str] = field(default_factory=dict)
    """The keys of its uncollected background tasks, each under its call's id and its own key."""


class TranscriptConverter:
    """Writes the events of a run for each turn of a transcript."""

    def __init__(
        self,
        live: Thread,
        subagents: Subagents,
        cost_of: Callable[[str, Billed], float | None],
        sendable: Callable[[Json], Json],
    ) -> None:
        """`sendable` turns an image block into a block that the API accepts."""
        self.missing = 0
        """The number of subagents that ran, but whose transcript files are missing."""
        self.work: list[Interval] = []
        """The times at which a model or a tool was working, in the last turn that was converted."""
        self._subagents, self._cost_of, self._sendable = subagents, cost_of, sendable
        self._log: list[events.Event] = []
        self._keys: set[str] = set()
        self._counted: set[TranscriptReply] = set()
        self._notices: dict[str, tuple[float, str]] = {}
        for thread in [live, *(subagent.thread for subagent in subagents.by_call.values())]:
            for step in (step for step in thread if isinstance(step, TranscriptInput)):
                for notice in _notices_in(step.text):
                    self._notices |= dict.fromkeys(_ids_in(notice), (step.at, notice))
        self._orphans: dict[TranscriptReply, list[TranscriptSubagent]] = defaultdict(list)
        replies = [step for step in live if isinstance(step, TranscriptReply)]
        for orphan in subagents.orphans if replies else ():
            before = bisect_right(replies, orphan.thread[0].at, key=lambda reply: reply.at)
            self._orphans[replies[max(before - 1, 0)]].append(orphan)

    def turn(self, key: str, agent: str, thread: Thread, history: History) -> list[events.Event]:
        """The events of one turn, which continues `history`. `key` is the top task's key."""
        prompt, at = _prompt_of(thread), thread[0].at
        self._log, self._keys = [events.Asked(key, at, key, None, agent, prompt)], {key}
        self.work = []
        outcome = self._convert_thread(_Task(key, history, at), prompt, thread)
        # The turn ends only when its background tasks have ended, as a run of agentbook does.
        self._log.append(events.Ended(key, max(event.at for event in self._log), outcome))
        return self._log

    def _convert_thread(self, task: _Task, prompt: str, thread: Thread) -> Outcome:
        self._log.append(events.Briefed(task.key, task.clock, "", prompt, (), imported=True))
        self._log.append(events.Started(task.key, task.clock))
        outcome = Outcome("cancelled", error=NO_END)
        for earlier, step in pairwise([None, *thread]):
            assert step
            if _ends_request(step, earlier):
                self.work.append((task.clock, step.at))
            if isinstance(step, TranscriptReply):
                outcome = self._add_reply(task, step)
            elif step.kind == "error":
                task.clock = max(task.clock, step.at)
                outcome = Outcome("failed", outcome.text, error=step.text)
            else:
                self._add_input(task, step)
        return outcome

    def _add_input(self, task: _Task, message: TranscriptInput) -> None:
        task.clock = max(task.clock, message.at)
        for notice in _notices_in(message.text):
            self._collect(task, _ids_in(notice))
        history = History() if message.kind == "summary" else task.history
        self._add_user_message(task, history, self._with_sendable_images(message.blocks))

    def _with_sendable_images(self, blocks: list[Json]) -> list[Json]:
        return [self._sendable(block) if block["type"] == "image" else block for block in blocks]

    def _add_user_message(self, task: _Task, history: History, blocks: list[Json]) -> None:
        task.history = history.add("user", blocks)
        self._log.append(events.Told(task.key, task.clock, task.history))

    def _collect(self, task: _Task, ids: list[str]) -> None:
        for key in {task.waiting[id] for id in ids if id in task.waiting}:
            task.waiting = {id: other for id, other in task.waiting.items() if other != key}
            self._log.append(events.Collected(key, task.clock))

    def _add_reply(self, task: _Task, reply: TranscriptReply) -> Outcome:
        if not task.history.length:
            self._add_user_message(
                task, task.history, [text_block(reminder("The start is missing."))]
            )
        # A reply that two branches share was paid for once, so only its first use is billed.
        billed = (reply not in self._counted and reply.billed) or Billed()
        self._counted.add(reply)
        started, task.clock = task.clock, max(task.clock, reply.at)
        usage = reduce(add, (part.usage for part in billed.parts))
        cost = self._cost_of(reply.model, billed)
        task.history = task.history.add("assistant", reply.blocks)
        self._log += [
            events.Requested(task.key, task.clock, started, reply.model, usage, cost),
            events.Responded(task.key, task.clock, reply.blocks, False, task.history),
        ]
        for orphan in self._orphans.pop(reply, []):
            self._add_subagent(
                task, TranscriptCall({"id": orphan.id, "input": {}}, orphan.thread[0].at), orphan
            )
        if not reply.calls:
            return Outcome("done", text_of(reply.blocks))
        self._add_calls(task, reply.calls)
        if (last := reply.calls[-1].block)["name"] == "SubagentHandback":
            return Outcome("done", str(last["input"].get("message", "")))
        return Outcome("cancelled", text_of(reply.blocks), error=NO_END)

    def _add_calls(self, task: _Task, calls: list[TranscriptCall]) -> None:
        asked, results, ended = task.clock, [], []
        for call in calls:
            name, arguments = call.block["name"], call.block["input"]
            subagent = self._subagents.by_call.get(call.block["id"])
            if subagent or name in SPAWN_TOOLS:
                self._add_subagent(task, call, subagent)
            returned = call.returned or TranscriptResult(asked, [text_block(NO_RESULT)], True)
            at, text = max(returned.at, asked), text_of(returned.blocks)
            task.clock = max(task.clock, at)
            if subagent and subagent.thread:
                # The subagent's own thread says when it worked, and when it waited for the user.
                self.work.append((asked, min(subagent.thread[0].at, at)))
                if not returned.is_error:
                    self.work.append((min(subagent.thread[-1].at, at), at))
            else:
                self.work.append((at - seconds_worked(call.block, returned, at - asked), at))
            if name in ("TaskOutput", "AgentOutputTool") and "<status>running" not in text:
                self._collect(task, [str(arguments.get("task_id") or arguments.get("agentId"))])
            ended.append(
                events.Called(
                    task.key, at, asked, tool_name(name), arguments, text, returned.is_error
                )
            )
            result = {"type": "tool_result", "tool_use_id": call.block["id"]}
            content = self._with_sendable_images(returned.blocks) or [text_block("(no output)")]
            results.append(result | {"content": content, "is_error": returned.is_error})
        self._log += sorted(ended, key=lambda event: event.at)
        self._add_user_message(task, task.history, results)

    def _add_subagent(
        self, parent: _Task, call: TranscriptCall, subagent: TranscriptSubagent | None
    ) -> None:
        arguments, returned = call.block["input"], call.returned
        sidecar, thread = (subagent.sidecar, subagent.thread) if subagent else ({}, [])
        key = (subagent.id if subagent else returned and returned.agent) or ""
        if not re.fullmatch(r"[\w-]{1,40}", key, re.ASCII) or key in self._keys:
            key = "a" + digest(call.block["id"], len(self._log))[:16]
        self._keys.add(key)
        prompt = str(arguments.get("prompt") or arguments.get("message") or _prompt_of(thread))
        is_background = bool(
            returned.is_launch_notice or call.block["name"] == "SendMessage"
            if returned
            else arguments.get("run_in_background") or "name" not in call.block
        )
        agent = str(arguments.get("subagent_type") or sidecar.get("agentType") or DEFAULT_AGENT)
        description = (
            arguments.get("description") or sidecar.get("description") or shorten(prompt, 80)
        )
        inherits = ("history",) if agent == "fork" or (subagent and subagent.resumes) else ()
        self._log.append(
            events.Asked(
                key, call.at, key, parent.key, agent, str(description), is_background, inherits
            )
        )
        task = _Task(key, History(), call.at)
        outcome = self._convert_thread(task, prompt, thread)
        notice = self._notices.get(call.block["id"]) or self._notices.get(key)
        at, reported = _as_reported(
            notice if is_background else None, None if is_background else returned
        )
        if reported and (not thread or reported.status != "done"):
            outcome = reported
        if not thread and not (returned and returned.is_error):
            self.missing += 1
        if is_background and not thread:
            self.work.append((call.at, at))
        self._log.append(events.Ended(key, task.clock if thread else max(at, call.at), outcome))
        if is_background:
            parent.waiting |= {call.block["id"]: key, key: key}
        elif returned:
            self._log.append(events.Collected(key, max(returned.at, task.clock)))


def _ends_request(
    step: TranscriptReply | TranscriptInput, earlier: TranscriptReply | TranscriptInput | None
) -> bool:
    """Whether a model was working from the line before `step` until `step`."""
    if isinstance(step, TranscriptReply) or step.kind == "error":
        return True
    if step.kind == "summary":
        # A compaction between a tool's result and the next reply is part of the work. One that the
        # user asked for later is not.
        calls = earlier.calls if isinstance(earlier, TranscriptReply) else []
        return any(call.returned and not call.returned.is_error for call in calls)
    return step.text.startswith(INTERRUPTED + " by user]")


def _as_reported(
    notice: tuple[float, str] | None, returned: TranscriptResult | None
) -> tuple[float, Outcome | None]:
    """When and how a subagent ended, according to what its parent was told."""
    if notice:
        at, text = notice
        status = _STATUSES.get(_tag("status", text), "cancelled")
        error = None if status == "done" else _tag("summary", text) or NO_END
        return at, Outcome(status, _tag("result", text), error=error)
    if not returned:
        return 0, None
    text = text_of(returned.blocks)
    if not returned.is_error:
        return returned.at, Outcome("done", text)
    status = "cancelled" if text.startswith(INTERRUPTED) else "failed"
    return returned.at, Outcome(status, error=_tag("tool_use_error", text) or text)


def _prompt_of(thread: Thread) -> str:
    prompts = (
        step for step in thread if isinstance(step, TranscriptInput) and step.kind == "prompt"
    )
    return "\n\n".join(prompt.text for prompt in prompts)


def _notices_in(text: str) -> list[str]:
    return text.split(NOTIFICATION)[1:]


def _ids_in(notice: str) -> list[str]:
    return [id for id in (_tag("tool-use-id", notice), _tag("task-id", notice)) if id]


def _tag(name: str, text: str) -> str:
    return text.partition(f"<{name}>")[2].partition(f"</{name}>")[0].strip()
