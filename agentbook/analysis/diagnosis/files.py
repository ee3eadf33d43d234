"""The rule on agents that write in one folder."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from agentbook.analysis.diagnosis.case import Case, Diagnosis
from agentbook.core.records import TaskRecord

_WRITES = {
    "Bash": re.compile(
        r"(?<![-=\d])>>? *(?![&=>]|/dev/|/tmp|\$TMPDIR)[\w./]|\bsed +-\w*i"
        r"|(?:^|[;&|\n]) *(?:rm|mv|cp|touch|tee|mkdir|patch)\b"
    ),
    "Python": re.compile(
        r"\bopen\([^)]*, *(?:mode=)?['\"][wax]|\.(?:write_text|write_bytes|savefig|unlink)\("
        r"|\.to_(?:csv|excel|json|parquet)\( *f?['\"]"
    ),
}


def paths_of(task: TaskRecord, *tools: str, failed: bool = False) -> Iterator[tuple[str, float]]:
    for call in task.calls:
        if call.name in tools and call.is_error == failed:
            yield posixpath.normpath(str(call.input.get("file_path"))), call.at


def has_written(task: TaskRecord) -> bool:
    """Whether it, or an agent below it, changed the files that its parent sees."""
    return not task.isolated and (_writes_itself(task) or any(map(has_written, task.children)))


def shared_workspaces(case: Case) -> Iterator[Diagnosis]:
    by_place = defaultdict(list)
    for task in filter(_writes_itself, case.record.tasks):
        by_place[next((one for one in _upwards(task) if one.isolated), None)].append(task)
    for writers in by_place.values():
        if tasks := _overlapping(writers):
            paths = [{path for path, _ in paths_of(task, "Write", "Edit")} for task in tasks]
            counts = Counter(path for some in paths for path in some)
            both = ", ".join(sorted(path for path in counts if counts[path] > 1)[:3])
            yield Diagnosis(
                "shared-workspace",
                f"{len(tasks)} tasks wrote in one workspace at the same time.",
                f"{case.name(*tasks)} overlapped, and each changed files."
                + (f" More than one changed {both}." if both else ""),
                "Give each `isolation: worktree`, or run them one after another.",
                tasks,
                # Whether a command writes is read from its words.
                heuristic=not all(paths),
            )


def _writes_itself(task: TaskRecord) -> bool:
    commands = (
        (_WRITES[call.name], str(call.input.get("command") or call.input.get("code")))
        for call in task.calls
        if call.name in _WRITES and not call.is_error
    )
    return any(paths_of(task, "Write", "Edit")) or any(one.search(text) for one, text in commands)


def _overlapping(writers: list[TaskRecord]) -> list[TaskRecord]:
    """A parent that waits for its child does not run beside it."""
    found: set[TaskRecord] = set()
    running: list[TaskRecord] = []
    for task in sorted(writers, key=lambda task: task.started or 0):
        above = list(_upwards(task))
        running = [one for one in running if (one.finished or 0) > (task.started or 0)]
        if beside := [one for one in running if one not in above]:
            found.update([task, *beside])
        running.append(task)
    return [task for task in writers if task in found]


def _upwards(task: TaskRecord | None) -> Iterator[TaskRecord]:
    while task:
        yield task
        task = task.parent
