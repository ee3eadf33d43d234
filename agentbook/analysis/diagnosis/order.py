"""Diagnosis rules on when tasks ran: too early, needlessly in sequence, or writing at once.

`rules.py` explains how to add a rule.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from agentbook.analysis.diagnosis.facts import Diagnosis, RunFacts, telling_words, words_added_by
from agentbook.analysis.linting import asks_for_write_up, builds_on_others
from agentbook.core.records import TaskRecord

Stage = list[TaskRecord]
"""The tasks that a parent asked for in one response."""
_WRITE_PATTERNS = {
    "Bash": re.compile(
        r"(?<![-=\d])>>? *(?![&=>]|/dev/|/tmp|\$TMPDIR)[\w./]|\bsed +-\w*i"
        r"|(?:^|[;&|\n]) *(?:rm|mv|cp|touch|tee|mkdir|patch)\b"
    ),
    "Python": re.compile(
        r"\bopen\([^)]*, *(?:mode=)?['\"][wax]|\.(?:write_text|write_bytes|savefig|unlink)\("
        r"|\.to_(?:csv|excel|json|parquet)\( *f?['\"]"
    ),
}
"""For each tool that runs code, a pattern for code that probably changes a file."""


def early_starts(facts: RunFacts) -> Iterator[Diagnosis]:
    """Find tasks that started before the sibling whose work they needed had finished."""
    for parent in facts.parents:
        if found := started_early(facts, parent):
            task, (source, evidence) = next(iter(found.items()))
            yield Diagnosis(
                "started-early",
                f"{facts.name(*found)} started before the work to build on was done.",
                f"{evidence}, and the result of {facts.name(source)} came only "
                f"{source.known_at - task.asked:.2f} s after it was asked for.",
                f"Have {parent.agent} ask for it in a later response, and attach the results."
                if parent.responses
                else f"Write {{{{{source.description}}}}} in its prompt, so that it waits.",
                [*found, source],
            )


def started_early(facts: RunFacts, parent: TaskRecord) -> dict[TaskRecord, tuple[TaskRecord, str]]:
    """Map each child that started too early to the sibling that it needed, and the evidence."""
    ran = [
        task for task in parent.children if task.started and task.finished and not task.is_supposed
    ]
    requests = {task: words for task in ran if (words := _request_for_results(task))}
    sources = [task for task in ran if task not in requests]
    writers = {path: (task, at) for task in ran for path, at in _paths_of(task, "Write")}
    found = {}
    for task in ran:
        if task in requests and task.starts_blank and not facts.feeders[task]:
            running = (source for source in sources if _was_pending(source, task))
            if source := next(running, None):
                found[task] = (source, f"{facts.name(task)} was told “{requests[task]}”")
        for path, at in _paths_of(task, "Read", failed=True):
            writer, written = writers.get(path, (task, at))
            if writer is not task and written > at and _was_pending(writer, task):
                found[task] = (writer, f"{facts.name(task)} looked for {path} in vain")
    return found


def _was_pending(source: TaskRecord, task: TaskRecord) -> bool:
    """Whether `source` had been asked for, but had no result yet, when `task` was asked for."""
    return source.asked_in <= task.asked_in and source.known_at > task.asked


def _request_for_results(task: TaskRecord) -> str | None:
    """The words with which the prompt asks for work on results that it does not hold, if any."""
    if task.has_no_tools and asks_for_write_up(task.prompt):
        return " ".join(task.prompt.split()[:8])
    return builds_on_others(task.prompt)


def needless_sequences(facts: RunFacts) -> Iterator[Diagnosis]:
    """Find independent tasks that a parent ran one after another instead of in parallel."""
    for parent in (parent for parent in facts.parents if parent.responses):
        for stages in (found for found in _independent_stages(facts, parent) if len(found) > 1):
            tasks = [task for stage in stages for task in stage]
            took, longest = _wall_seconds(tasks), max(map(_wall_seconds, stages))
            yield Diagnosis(
                "sequential",
                f"{len(tasks)} independent tasks ran in sequence, and lost {took - longest:.2f} s.",
                f"{parent.agent} asked for {facts.name(*tasks)} in {len(stages)} responses, and no "
                f"prompt uses another's result. They took {took:.2f} s, and the slowest "
                f"{longest:.2f} s.",
                "Yield them as one list."
                if parent.has_steps
                else f"Tell {parent.agent} to ask for independent tasks in one response.",
                tasks,
                seconds_lost=took - longest,
            )


def _independent_stages(facts: RunFacts, parent: TaskRecord) -> list[list[Stage]]:
    """Split the parent's stages into consecutive groups that could each have run in parallel."""
    groups: list[list[Stage]] = [[]]
    seen: set[TaskRecord] = set()
    new_words: set[str] = set()
    asked: set[tuple[str, str]] = set()
    for stage in parent.stages:
        # Later tasks may depend on this stage in ways that their prompts do not show: they may
        # react to a failure, or read a file that it wrote. A supposed task takes no time, so none
        # is lost by waiting for it.
        stands_alone = any(
            task.background or task.status != "done" or _has_written(task) for task in stage
        ) or all(task.is_supposed for task in stage)
        # An agent's Python steps may have chosen this stage from an earlier result. Only repeated
        # calls to the same agent are taken for a loop that could be parallel.
        branches = parent.has_steps and any(
            task.agent != earlier[0].agent for task in stage for earlier in groups[-1][-1:]
        )
        # A model that asks for a task again is retrying it, because of the earlier result.
        requests = {(task.agent, task.prompt) for task in stage}
        is_retry = not (parent.has_steps or asked.isdisjoint(requests))
        asked |= requests
        if (
            stands_alone
            or branches
            or is_retry
            or any(_depends(facts, task, seen, new_words) for task in stage)
        ):
            groups.append([])
            seen, new_words = set(), set()
        if not stands_alone:
            groups[-1].append(stage)
            seen.update(stage)
            new_words.update(*map(words_added_by, stage))
    return groups


def _depends(
    facts: RunFacts, task: TaskRecord, earlier: set[TaskRecord], new_words: set[str]
) -> bool:
    """Whether the task seems to need a result of `earlier`, whose results brought `new_words`."""
    return bool(
        not task.starts_blank
        or earlier.intersection(facts.feeders[task])
        or new_words & telling_words(task.prompt)
        or _request_for_results(task)
    )


def _wall_seconds(tasks: Stage) -> float:
    return max(task.finished or 0 for task in tasks) - min(task.asked for task in tasks)


def shared_workspaces(facts: RunFacts) -> Iterator[Diagnosis]:
    """Find tasks that changed files in the same workspace while they ran at the same time."""
    by_workspace = defaultdict(list)
    for task in filter(_writes_itself, facts.record.tasks):
        # A task writes in the nearest worktree at or above it. None stands for the main workspace.
        owner = next((above for above in _with_ancestors(task) if above.isolated), None)
        # A reused task did its writing in the original run, and so never beside a new one.
        by_workspace[owner, task.reused].append(task)
    for writers in by_workspace.values():
        if tasks := _overlapping(writers):
            paths = [{path for path, _ in _paths_of(task, "Write", "Edit")} for task in tasks]
            counts = Counter(path for task_paths in paths for path in task_paths)
            contested = ", ".join(sorted(path for path in counts if counts[path] > 1)[:3])
            yield Diagnosis(
                "shared-workspace",
                f"{len(tasks)} tasks wrote in one workspace at the same time.",
                f"{facts.name(*tasks)} overlapped, and each changed files."
                + (f" More than one changed {contested}." if contested else ""),
                "Give each `isolation: worktree`, or run them one after another.",
                tasks,
                # A Write or Edit call is certain. That a command wrote is a guess from its text.
                heuristic=not all(paths),
            )


def _overlapping(writers: list[TaskRecord]) -> list[TaskRecord]:
    """The tasks that ran at the same time as another of `writers`.

    Overlap with an ancestor does not count, because a parent waits for its child.
    """
    found: set[TaskRecord] = set()
    running: list[TaskRecord] = []
    for task in sorted(writers, key=lambda task: task.started or 0):
        above = list(_with_ancestors(task))
        running = [other for other in running if (other.finished or 0) > (task.started or 0)]
        if concurrent := [other for other in running if other not in above]:
            found.update([task, *concurrent])
        running.append(task)
    return [task for task in writers if task in found]


def _with_ancestors(task: TaskRecord | None) -> Iterator[TaskRecord]:
    while task:
        yield task
        task = task.parent


def _has_written(task: TaskRecord) -> bool:
    """Whether the task or one of its descendants changed files that the task's parent can see."""
    return not task.isolated and (_writes_itself(task) or any(map(_has_written, task.children)))


def _writes_itself(task: TaskRecord) -> bool:
    commands = (
        (_WRITE_PATTERNS[call.name], str(call.input.get("command") or call.input.get("code")))
        for call in task.calls
        if call.name in _WRITE_PATTERNS and not call.is_error
    )
    return any(_paths_of(task, "Write", "Edit")) or any(
        pattern.search(text) for pattern, text in commands
    )


def _paths_of(task: TaskRecord, *tools: str, failed: bool = False) -> Iterator[tuple[str, float]]:
    """The file path and time of each call to one of `tools` that succeeded, or that `failed`."""
    for call in task.calls:
        if call.name in tools and call.is_error == failed:
            yield posixpath.normpath(str(call.input.get("file_path"))), call.at
