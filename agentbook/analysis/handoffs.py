"""What a parent knew when it asked for a task, and which of its sources the task was given."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from agentbook.analysis.sources import Source, SourceReader
from agentbook.core.grants import DELEGATION_TOOLS
from agentbook.core.records import RunRecord, TaskRecord


@dataclass(frozen=True, eq=False)
class Known:
    """A text that a parent has seen."""

    at: float
    text: str
    turn: int | None = None
    """The session's turn that it is from, if not from this one."""
    task: TaskRecord | None = None
    """The subagent whose result it is."""
    tool: str | None = None
    """The tool whose result it is. With neither, it is the parent's own prompt."""


class Knowledge:
    def __init__(self, parent: TaskRecord, earlier: Sequence[RunRecord]) -> None:
        """`earlier` are the session's turns before this one, which its top agent remembers."""
        self._is_plan = not (parent.responses or parent.tools)
        turns = enumerate(earlier if parent.parent is None else (), 1)
        self.items = [item for turn, record in turns for item in _seen_by(record.top, turn)]
        self.items += _seen_by(parent, None)
        self._times = [0 if item.turn else item.at for item in self.items]

    def before(self, child: TaskRecord) -> Sequence[int]:
        """The indexes of the items that were there to be passed on. In a plan, its inputs."""
        if self._is_plan:
            return [self._indexes[key] for key in child.inputs if key in self._indexes]
        return range(bisect_right(self._times, child.asked))

    def passed_on(self, text: str) -> set[Source]:
        """The known sources that `text` cites too."""
        return {
            source
            for cited in SourceReader().cited_in(text)
            for source in self._by_name.get(cited.document.rpartition("/")[2], ())
            if source.is_in(cited)
        }

    @cached_property
    def _indexes(self) -> dict[str, int]:
        return {item.task.key: index for index, item in enumerate(self.items) if item.task}

    @cached_property
    def _by_name(self) -> dict[str, set[Source]]:
        by_name = defaultdict(set)
        reader = SourceReader()
        for item in self.items:
            for source in reader.cited_in(item.text):
                by_name[source.document.rpartition("/")[2]].add(source)
        return by_name


def _seen_by(parent: TaskRecord, turn: int | None) -> list[Known]:
    prompt = [Known(parent.asked, parent.prompt, turn)] if parent.prompt else []
    return sorted([*prompt, *_results(parent, turn)], key=lambda item: item.at)


def _results(parent: TaskRecord, turn: int | None) -> Iterator[Known]:
    for call in parent.calls:
        if call.name not in DELEGATION_TOOLS and not call.is_error:
            yield Known(call.at, call.result, turn, tool=call.name)
    for child in parent.children:
        if not (child.finished and child.text):
            continue
        if not child.background:
            yield Known(child.known_at, child.text, turn, child)
        elif child.collected_in is not None:
            # A background task's result is known once it is collected, not once it exists.
            yield Known(child.log[-1].at, child.text, turn, child)
