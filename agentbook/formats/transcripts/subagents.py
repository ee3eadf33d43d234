"""Which conversation each spawning call started, in any of the layouts on disk."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentbook.core.messages import Json, text_of
from agentbook.formats.transcripts.lines import Tally, lines_of
from agentbook.formats.transcripts.threads import Call, Reply, Said, Thread, Threads

SPAWNS = ("Task", "Agent")


@dataclass(eq=False)
class Subagent:
    id: str
    thread: Thread
    sidecar: Json = field(default_factory=dict)
    resumes: bool = False


class Subagents:
    def __init__(self, path: Path, main: list[Thread], inline: list[Thread], tally: Tally) -> None:
        self.by_call: dict[str, Subagent] = {}
        self._tally = tally
        # Looked up by id, so that no text from a transcript becomes a path.
        self._beside = {_id(file): file for file in path.parent.glob("agent-*.jsonl")}
        own = sorted((path.parent / path.stem).rglob("agent-*.jsonl"))
        self._by_id = {_id(file): self._read(file) for file in own}
        self._by_sidecar = {str(one.sidecar.get("toolUseId")): one for one in self._by_id.values()}
        self._by_prompt = defaultdict(list)
        for subagent in [*(Subagent("", thread) for thread in inline), *self._by_id.values()]:
            if subagent.thread and isinstance(first := subagent.thread[0], Said):
                self._by_prompt[first.text].append(subagent)
        self._linked: set[Subagent] = set()
        unlinked = [one for some in self._by_prompt.values() for one in some]
        self._link([*main, *(one.thread for one in unlinked)])
        self.orphans = [one for one in unlinked if one not in self._linked and _has_worked(one)]
        """Those that no call names, as a workflow's agents."""

    def _link(self, threads: list[Thread]) -> None:
        seen: set[str] = set()
        for thread in threads:
            for call in [call for call in calls_of(thread) if call.block["id"] not in seen]:
                seen.add(call.block["id"])
                if subagent := self._resumed(call) or self._spawned(call):
                    self.by_call[call.block["id"]] = subagent
                    self._linked.add(subagent)
                    threads.append(subagent.thread)

    def _spawned(self, call: Call) -> Subagent | None:
        if call.block["name"] not in SPAWNS:
            return None
        returned = call.returned
        named = re.findall(r"agentId: ([\w-]+)", text_of(returned.blocks)) if returned else []
        id = (returned and returned.agent) or (named[-1] if named else "")
        if id in self._beside and id not in self._by_id:
            self._by_id[id] = self._read(self._beside[id])
        found = self._by_sidecar.get(call.block["id"]) or self._by_id.get(id) or self._asked(call)
        if found is None or found in self._linked:
            return None
        if name := call.block["input"].get("name"):
            self._by_id[str(name)] = found
        return found

    def _asked(self, call: Call) -> Subagent | None:
        """The first that began with the call's prompt, unless the call had failed by then."""
        failed_at = call.returned.at if call.returned and call.returned.is_error else math.inf
        for subagent in self._by_prompt.get(str(call.block["input"].get("prompt")).strip(), []):
            is_taken = subagent in self._linked or "toolUseId" in subagent.sidecar
            if not is_taken and subagent.thread[0].at <= failed_at:
                return subagent
        return None

    def _resumed(self, call: Call) -> Subagent | None:
        """The part of a subagent's conversation that a later message to it began."""
        given, name = call.block["input"], call.block["name"]
        target = (
            given.get("resume") if name in SPAWNS else name == "SendMessage" and given.get("to")
        )
        text = str(given.get("prompt") or given.get("message")).strip()
        if not (earlier := target and self._by_id.get(str(target))):
            return None
        for index, step in enumerate(earlier.thread):
            if index and isinstance(step, Said) and step.at >= call.at and text in step.text:
                prompt = Said(step.at, step.blocks, "prompt")
                rest = Subagent("", [prompt, *earlier.thread[index + 1 :]], earlier.sidecar, True)
                earlier.thread = earlier.thread[:index]
                self._by_id |= {id: rest for id, one in self._by_id.items() if one is earlier}
                return rest
        return None

    def _read(self, file: Path) -> Subagent:
        subagent = Subagent(_id(file), Threads(lines_of(file, self._tally)).whole())
        with suppress(OSError, ValueError, TypeError):
            subagent.sidecar = dict(json.loads(file.with_suffix(".meta.json").read_bytes()))
        return subagent


def calls_of(thread: Thread) -> Iterator[Call]:
    return (call for step in thread if isinstance(step, Reply) for call in step.calls)


def _id(file: Path) -> str:
    return file.stem.removeprefix("agent-")


def _has_worked(subagent: Subagent) -> bool:
    """A warm-up has a greeting and no task."""
    first = subagent.thread[0]
    is_warm_up = isinstance(first, Said) and first.text == "Warmup"
    return not is_warm_up and any(isinstance(step, Reply) for step in subagent.thread)
