"""%tasks lists and acts on background runs, and on the worktrees that are left."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from agentbook.api.book import Book
from agentbook.api.displaying import date_note
from agentbook.api.handles import state_of
from agentbook.api.session import run_handle
from agentbook.core.errors import UsageError, shorten, unknown
from agentbook.core.records import TaskRecord
from agentbook.engine import archive, waiting
from agentbook.engine.changes import ChangeSet
from agentbook.engine.state import RunState, SessionState
from agentbook.magics.notebook import Notebook
from agentbook.magics.parsing import parse_whole
from agentbook.magics.subjects import Launch, find_subject
from agentbook.views import bundles, labels

ON_RUNS = ("list", "wait", "cancel")
ON_WORKTREES = ("diff", "apply", "discard")


def tasks(
    book: Book, notebook: Notebook, line: str, body: str | None, variables: Mapping[str, Any]
) -> Launch:
    usage = "%tasks [wait|cancel] [RUN], or %tasks diff|apply|discard WORKTREE"
    action, *names = parse_whole(line, [], 2, usage).words or ["list"]
    if action in ON_WORKTREES:
        return _on_worktree(book, notebook, action, names)
    if action not in ON_RUNS:
        raise UsageError(unknown("action", action, ON_RUNS + ON_WORKTREES))
    sessions = state_of(book).sessions
    runs = _runs_named(book, names[0], variables) if names else list(sessions.background)
    if action == "cancel":
        waiting.cancel(runs)
    if action == "wait":
        return Launch(run_handle(sessions, runs[-1]) if names and runs else None, awaited=runs)
    show_listing(book, notebook)
    return Launch()


def show_listing(book: Book, notebook: Notebook) -> None:
    runs = [
        [str(number), *_run_row(run)]
        for number, run in enumerate(state_of(book).sessions.background, 1)
    ]
    left = [state_of(changes) for changes in book.changes]
    sources = _sources(book, {changes.worktree.claim.owner for changes in left}) if left else {}
    worktrees = [_worktree_row(changes, sources) for changes in left]
    if runs or not worktrees:
        nothing = "No background runs. Start one with `%spawn AGENT --background …`."
        header = ["run", "agent", "session", "status", "tasks", "used", "prompt"]
        caption = date_note(state_of(book).sessions.background) if runs else nothing
        notebook.show(bundles.of_table(header, runs, caption))
    if worktrees:
        caption = "Worktrees that are left, for `%tasks diff|apply|discard WORKTREE`"
        header = ["worktree", "from", "agent", "task", "files"]
        notebook.show(bundles.of_table(header, worktrees, caption))


def _on_worktree(book: Book, notebook: Notebook, action: str, names: list[str]) -> Launch:
    left = {state_of(changes).name: changes for changes in book.changes}
    if not names:
        raise UsageError(f"Say which: `%tasks {action} WORKTREE`. %tasks lists them.")
    if names[0] not in left:
        raise UsageError(unknown("worktree", names[0], left, "%tasks lists those that are left."))
    changes = left[names[0]]
    if action == "diff":
        return Launch(changes)
    if action == "discard":
        notebook.show(bundles.of_remark(_discard(state_of(changes))))
        return Launch()
    changes.apply()
    files, left_out = _listed(changes.files), _listed(state_of(changes).left_out(), 200)
    remark = f"Applied the changes to {files}." if files else "There was nothing to apply."
    notebook.show(bundles.of_remark(remark))
    if left_out:
        holds = "also holds" if files else "holds"
        notebook.warn(f"{changes.path} is kept until you discard it. It {holds} {left_out}.")
    return Launch()


def _discard(changes: ChangeSet) -> str:
    """Discard the worktree, and say what went with it."""
    files, diff = changes.files_and_diff()
    is_applied = changes.fate_of(diff) == "applied"
    lost = [f"the changes to {_listed(files)}"] if files and not is_applied else []
    lost += filter(None, [_listed(changes.left_out(), 200)])
    changes.discard()
    remark = f"Discarded {', and '.join(lost) or f'the worktree {changes.name}'}."
    return f"{remark} What you had applied stays." if is_applied else remark


def _runs_named(book: Book, name: str, variables: Mapping[str, Any]) -> list[RunState]:
    runs = state_of(book).sessions.background
    if not name.isdecimal():
        subject = find_subject(book, name, variables)
        return subject.turns if isinstance(subject, SessionState) else subject.all_runs
    if not 1 <= int(name) <= len(runs):
        raise UsageError(f"There is no background run {name}. %tasks lists their numbers.")
    return [runs[int(name) - 1]]


def _run_row(run: RunState) -> list[str]:
    view = run.view()
    tasks = view.record.tasks
    is_asking = any(task.questions for task in view.record.everyone)
    return [
        view.title,
        view.detail,
        "waits for approval" if is_asking else labels.run_status(view.record),
        _progress(tasks),
        " · ".join(view.figures[-3:]),
        shorten(view.record.top.description, 50),
    ]


def _progress(tasks: list[TaskRecord]) -> str:
    """How many tasks are done, and how any others have ended."""
    ended = Counter(labels.status(task) for task in tasks if task.finished is not None)
    done = f"{ended.pop('done', 0):,} of {len(tasks):,} done"
    others = (f"{number:,} {status}" for status, number in ended.items())
    return ", ".join([done, *others]) if tasks else "none"


def _sources(book: Book, owners: set[str]) -> dict[str, str]:
    """By its id, a name for each session that owns a worktree. A trial has its branch and case."""
    state = state_of(book)
    rows = [row for row in archive.all_rows(state.sessions) if row.id in owners]
    sources = {row.id: f"{shorten(row.name, 40)} ({row.id[: archive.SHORT_ID]})" for row in rows}
    wanted = {row.comparison for row in rows}
    for stored in (row for row in state.experiments.rows() if row.id in wanted):
        name = shorten(stored.name, 40) + (f", version {stored.version}" * (stored.version > 1))
        for session, title in state.experiments.trial_titles(stored).items():
            sources[session] = f"{name}: {title}"
    return sources


def _worktree_row(changes: ChangeSet, sources: Mapping[str, str]) -> list[str]:
    claim, (files, diff) = changes.worktree.claim, changes.files_and_diff()
    is_applied = changes.fate_of(diff) == "applied"
    work = [_listed(files) + " (applied)" * is_applied]
    # Finding the other work takes git a while, so it is named only if it is why the row is there.
    if (is_applied or not files) and (left_out := _listed(changes.left_out())):
        work.append(f"not in the diff: {left_out}")
    return [
        changes.name,
        sources.get(claim.owner, ""),
        claim.agent,
        shorten(claim.description, 50),
        "; ".join(filter(None, work)) or "unchanged",
    ]


def _listed(names: list[str], max_chars: int = 80) -> str:
    return shorten(", ".join(names), max_chars)
