"""Short texts that all views share, such as times and costs, and fitting them to a width."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence, Sized
from functools import cache
from typing import Literal

from agentbook.analysis.diagnosis.rules import unused_tools_in
from agentbook.core import phrases
from agentbook.core.errors import shorten
from agentbook.core.events import CANCELLED_BY_USER, CUT_SHORT, Decided, Status
from agentbook.core.protocols import total_cost
from agentbook.core.records import RunRecord, TaskRecord
from agentbook.models.catalog import OFFLINE

OFFLINE_NOTE = "offline: rules that quote, not a language model"
NOTABLE_CONTEXT_SHARE = 0.5
FAILURES: tuple[Status, ...] = ("failed", "limited")
"""The endings that a run's headline and every task above report."""

MARKS: dict[Status, str] = {
    "queued": "○",
    "running": "◐",
    "done": "✓",
    "failed": "✗",
    "cancelled": "⊘",
    "limited": "!",
}

Fate = Literal["pending", "applied", "gone", "recorded"]
"""What has become of a worktree's changes. An "applied" one is kept for work outside its diff."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def rest(items: Sized, shown: int, where: str) -> str:
    """A note on how many items were not shown and `where` they are, or "" if all were shown."""
    return f"… and {len(items) - shown:,} more, in {where}." if len(items) > shown else ""


def truncate(text: str, max_chars: int) -> str:
    """Cut the text to `max_chars`, and add a note on how much is missing."""
    if len(text) <= max_chars:
        return text
    rest = len(text) - max_chars
    return f'{text[:max_chars]}\n\n[Cut: {rest:,} more characters. save("x.html") keeps them all.]'


def literal(text: str) -> str:
    """The text as a Python string literal."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)


def duration(seconds: float) -> str:
    if seconds < 0.0995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "price unknown"
    if cost == 0:
        return "$0"
    return "<$0.0001" if cost < 0.00005 else f"${cost:.4f}" if cost < 0.995 else f"${cost:,.2f}"


def cost(*subjects: RunRecord | TaskRecord) -> str:
    """The total cost of runs or tasks, marked with "≈" if any part of it is an estimate."""
    billed = [request for one in subjects for task in _tasks_of(one) for request in task.billed]
    total = total_cost(request.cost for request in billed)
    is_estimate = total and any(request.usage.estimated for request in billed)
    return f"≈{dollars(total)}" if is_estimate else dollars(total)


def saving(*tasks: TaskRecord) -> str:
    """What the tasks' reused requests first cost, or "" if that is nothing or is unknown."""
    reused = [request for task in tasks for request in task.requests if request.reused]
    if not (total := total_cost(request.cost for request in reused)):
        return ""
    return f"{'≈' if any(request.usage.estimated for request in reused) else ''}{dollars(total)}"


def cost_warnings(records: Iterable[RunRecord]) -> list[str]:
    """Warnings that the cost of these runs is an estimate, or that no `usd` limit applied."""
    tasks = (task for record in records for task in record.everyone if not task.imported)
    requests, warnings = [request for task in tasks for request in task.billed], []
    for model in dict.fromkeys(request.model for request in requests if request.cost is None):
        warnings.append(
            f"No usd limit held for {model}, because its price is unknown. Give it with "
            f"`%agentbook --price {model}=INPUT,OUTPUT,CACHE_READ`."
        )
    if cut_off := sum(request.usage.estimated for request in requests if request.cost):
        warnings.append(
            f"The cost is an estimate: it counts {count(cut_off, 'cut-off response')} by what "
            "had arrived."
        )
    return warnings


def tool_warnings(records: Iterable[RunRecord]) -> list[str]:
    """Warnings about the tools that many runs, such as those of a map, have paid for in vain."""
    return [f"{one.problem} {one.evidence} {one.fix}" for one in unused_tools_in(records)]


def context_share(task: TaskRecord) -> float | None:
    """How near the agent's context is to being compacted, where that is known."""
    return task.context_tokens / task.context_limit if task.context_limit else None


def tokens(subject: RunRecord | TaskRecord) -> str:
    """The token count, marked with "≈" if the model is `offline` or a response was cut off."""
    tasks = _tasks_of(subject)
    is_offline = any(request.model == OFFLINE for task in tasks for request in task.requests)
    used = [request.usage for task in tasks for request in task.billed]
    mark = "≈" if is_offline or any(usage.estimated for usage in used) else ""
    return f"{mark}{size(sum(usage.total_tokens for usage in used))} tokens"


def _tasks_of(subject: RunRecord | TaskRecord) -> list[TaskRecord]:
    """The tasks whose requests count for it. A task that has made none is left out, for speed."""
    tasks = subject.everyone if isinstance(subject, RunRecord) else [subject]
    return [task for task in tasks if task.requests or task.wasted]


def size(total: float) -> str:
    """A number in short form, such as "1.2k"."""
    if total < 999.5:
        return f"{total:.0f}"
    return f"{total / 1e3:.1f}k" if total < 999_950 else f"{total / 1e6:.2f}M"


def spending(subject: RunRecord | TaskRecord) -> str:
    return f"{tokens(subject)} · {cost(subject)}"


def status(task: TaskRecord) -> str:
    """The word for how a task stands. One whose kernel died was not cancelled by anyone."""
    if task.error == CUT_SHORT:
        return "cut short"
    return "cancelled by you" if task.error == CANCELLED_BY_USER else task.status


def allowed(decision: Decided) -> str:
    who = "policy" if decision.by == "callback" else decision.by
    return f"{decision.name} was allowed by the {who}."


def run_status(record: RunRecord) -> str:
    """The word for a run. It is "limited" even if its top agent finished in spite of a limit."""
    return status(record.top) if record.status == record.top.status else record.status


def run_status_with_failures(record: RunRecord) -> str:
    """Such as "done, 1 failed below", where no card can show what went wrong."""
    return ", ".join(filter(None, [run_status(record), failures_below(record.top)]))


def task_errors(record: RunRecord) -> list[str]:
    """For each subagent that failed, its name and the first line of its error."""
    failed = (task for task in record.tasks if task.status == "failed")
    return [f"{task.agent}: {task.error}".partition("\n")[0] for task in failed]


def failures_in(tasks: Iterable[TaskRecord]) -> dict[Status, int]:
    """How many of the tasks failed, and how many hit a limit. A count of 0 is left out."""
    counts = Counter(task.status for task in tasks)
    return {status: counts[status] for status in FAILURES if counts[status]}


def failures_below(*tasks: TaskRecord) -> str:
    """What went wrong at any depth below the tasks, such as "2 failed below", or ""."""
    if not (below := [child for task in tasks for child in task.children]):
        return ""
    # The loop also reaches the tasks that it adds.
    for task in below:
        below += task.children
    listed = ", ".join(f"{number:,} {status}" for status, number in failures_in(below).items())
    return listed and f"{listed} below"


def description(task: TaskRecord) -> str:
    """What a task is about. The parent's words for it are out of date once its prompt is edited."""
    is_label = task.parent is not None and not task.parent.responses
    edited = task.edit and task.edit.prompt
    return edited if edited and not is_label else task.description


def sent_along(task: TaskRecord) -> str:
    """What went with the words of a task's prompt, such as "with 2 cells, 1 picture"."""
    kinds = [block["type"] for block in task.media.values()]
    cells = task.prompt.partition(phrases.CELLS_START())[2].count("\n<cell number=")
    numbers = {"cell": cells, "picture": kinds.count("image"), "PDF": kinds.count("document")}
    listed = ", ".join(count(number, noun) for noun, number in numbers.items() if number)
    return listed and f"with {listed}"


def edited_parts(task: TaskRecord) -> list[str]:
    """Which of its prompt, model and agent the user changed. A supposed task uses none of them."""
    if task.edit is None or task.is_supposed:
        return []
    parts = {"prompt": task.edit.prompt, "model": task.edit.model, "agent": task.edit.agent}
    return [name for name, value in parts.items() if value]


def was_acted_on(task: TaskRecord) -> bool:
    """Whether the user reran, told or cancelled it. A view that leaves tasks out keeps these."""
    return bool(task.edit or task.messages or task.error == CANCELLED_BY_USER)


def answer_title(task: TaskRecord) -> str:
    """The heading of a task's answer. It says who wrote the answer, unless a model did."""
    if task.status != "done":
        return "Partial answer"
    if task.is_supposed:
        return "Result, supposed by you"
    if task.scripted and not task.has_steps and task.requests:
        return "Answer, passed on from steps or from you"
    return "Answer, given by steps" if task.scripted else "Answer"


def traits(task: TaskRecord) -> list[str]:
    """Tags for how a task differs from a plain one, which starts blank and is waited for."""
    edits, share = edited_parts(task), context_share(task) or 0
    applies = {
        "reused": task.reused,
        "supposed result": task.is_supposed,
        f"edited {', '.join(edits)}": bool(edits),
        count(len(task.messages), "message"): bool(task.messages),
        "compacted": bool(task.compactions),
        f"context {share:.0%}": share >= NOTABLE_CONTEXT_SHARE,
        "background": task.background,
        "replayed": task.replayed and not task.reused,
        "worktree": task.isolated,
        "resumed": task.key != task.id,
        "steps": task.has_steps,
        f"inherits {', '.join(task.inherits)}": bool(task.inherits),
        count(len(task.children), "subagent"): bool(task.children),
    }
    return [trait for trait, is_true in applies.items() if is_true]


def changes(name: str, files: Sequence[str], left_out: Sequence[str], fate: Fate) -> str:
    """The caption of a worktree's changes, with what can still be done to them."""
    listed, others = shorten(", ".join(files), 80), shorten(", ".join(left_out), 200)
    discard = f"`%tasks discard {name}`"
    if fate == "recorded":
        return f"Changed {listed or others or 'nothing'}, in the recording."
    if fate == "gone":
        return f"Changed {listed or others or 'nothing'} in a worktree, since applied or discarded."
    if not files:
        holds = f"has nothing to apply, but holds {others}" if others else "has no changes"
        return f"A worktree {holds}. {discard} removes it."
    if fate == "applied":
        kept = f" It is kept for {others}." if others else ""
        return f"Changed {listed} in a worktree, since applied.{kept} {discard} removes it."
    more = f" Also there, but not in the diff: {others}." if others else ""
    return f"Changed {listed} in a worktree.{more} `%tasks apply {name}` or {discard}."


def waiting(task: TaskRecord, now: float) -> str | None:
    """What the task is waiting for, if that is an approval or a retry."""
    if task.questions:
        return "waits for approval"
    if task.retrying is None:
        return None
    left = task.retrying.at + task.retrying.wait - now
    return f"retry in {left:.0f} s" if left >= 0.5 else "retrying"


def text_width(text: str, size: float) -> float:
    """Estimate the text's width in pixels at this font size. No font is at hand to measure."""
    return size * sum(map(_width, text))


def fit(text: str, width: float, size: float) -> str:
    """Put `text` on one line, which ends in an ellipsis if it would be wider than `width`."""
    line = shorten(text, 200)
    if text_width(line, size) <= width:
        return line
    return line[: _chars_that_fit(line, width - size, size)].rstrip() + "…"


def wrap(text: str, width: float, size: float) -> tuple[str, str]:
    """Split `text` into two lines that fit `width`."""
    line = shorten(text, 200)
    end = _chars_that_fit(line, width, size)
    if end < len(line) and (space := line.rfind(" ", end // 2, end + 1)) > 0:
        end = space
    return line[:end], fit(line[end:], width, size)


def _chars_that_fit(line: str, width: float, size: float) -> int:
    for index, character in enumerate(line):
        width -= size * _width(character)
        if width < 0:
            return index
    return len(line)


@cache
def _width(character: str) -> float:
    if character in " \nfijlrtI.,:;'|!()·":
        return 0.34
    if character in "mwMW@%…":
        return 0.95
    if unicodedata.combining(character):
        return 0
    if unicodedata.east_asian_width(character) in "WF":
        return 1.25 if ord(character) >= 0x1F000 else 1
    return 0.74 if character.isupper() else 0.59
