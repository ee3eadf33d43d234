"""%sessions lists, opens, recovers, renames and deletes stored sessions and comparisons."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from agentbook.api.book import Book
from agentbook.api.comparison import Runs, comparison_handle, handle_of
from agentbook.api.handles import state_of
from agentbook.api.session import run_handle
from agentbook.core.comparison_rows import ComparisonRow
from agentbook.core.errors import UsageError, shorten, unknown
from agentbook.core.stored_names import BACKUP_SUFFIX
from agentbook.engine import archive
from agentbook.magics import flags
from agentbook.magics.notebook import Notebook
from agentbook.magics.parsing import parse_whole
from agentbook.magics.subjects import Launch
from agentbook.views import bundles, labels

ACTIONS = {"open": "SESSION", "recover": "SESSION", "rename": "SESSION NAME", "delete": "SESSION"}
MAX_LISTED = 50
MAX_WITH_ONE_NAME = 3


def sessions(
    book: Book, notebook: Notebook, line: str, body: str | None, variables: Mapping[str, Any]
) -> Launch:
    usage = "%sessions [list] [WORD], or %sessions open|recover|rename|delete SESSION"
    parsed = parse_whole(line, flags.SESSIONS, 3, usage)
    action, *names = parsed.words or [""]
    is_waived = "without_policy" in parsed.options
    if is_waived and action != "recover":
        raise UsageError("--without-policy is an option of `%sessions recover`. Remove it.")
    if action == "list":
        if names[1:]:
            raise UsageError(f"Search for one word, or put {' '.join(names)!r} in quotes.")
        notebook.show(listing(book, "".join(names)))
        return Launch()
    if action not in ACTIONS:
        if names:
            raise UsageError(unknown("action", action, ["list", *ACTIONS]))
        notebook.show(listing(book, action))
        return Launch()
    if len(names) != len(ACTIONS[action].split()):
        raise UsageError(f"Write `%sessions {action} {ACTIONS[action]}`. %sessions lists them.")
    if comparison := _comparison_named(book, names[0]):
        return _on_comparison(book, notebook, action, comparison, names)
    if action == "open":
        return Launch(book.open(names[0]))
    sessions = state_of(book).sessions
    if action == "recover":
        session = archive.open_session(sessions, names[0])
        run = sessions.recover(session, background=False, without_policy=is_waived)
        return Launch(run_handle(sessions, run))
    stored = [one.row for one in archive.listing(sessions)]
    ids = [row.id[: archive.SHORT_ID] for row in stored if row.name == names[0]]
    if action == "delete" and len(ids) > 1:
        listed = shorten(", ".join(ids), 100)
        raise UsageError(
            f"{len(ids)} sessions are named {names[0]!r}. Delete one by its id: {listed}"
        )
    session = archive.find(sessions, names[0], restores_agents=action == "rename")
    subject = f"{session.name} ({session.id[: archive.SHORT_ID]})"
    if action == "rename":
        sessions.rename(session, names[1])
        notebook.show(bundles.of_remark(f"Renamed {subject} to {names[1]}."))
    else:
        sessions.delete(session)
        backup = session.name + BACKUP_SUFFIX
        related = (row for row in stored if row.parent == session.id or row.name == backup)
        left = shorten(", ".join(dict.fromkeys(row.name for row in related)), 100)
        remark = f" Its forks and earlier states are still stored: {left}." if left else ""
        notebook.show(bundles.of_remark(f"Deleted {subject}.{remark}"))
    return Launch()


def _comparison_named(book: Book, name: str) -> ComparisonRow | None:
    """A session of the user's comes first, if both have that name."""
    state = state_of(book)
    rows = state.experiments.rows()
    if not any(row.name == name or row.id.startswith(name) for row in rows):
        return None
    if any(one.row.name == name for one in archive.listing(state.sessions)):
        return None
    try:
        return state.experiments.find(name)
    except UsageError:
        return None


def _on_comparison(
    book: Book, notebook: Notebook, action: str, row: ComparisonRow, names: list[str]
) -> Launch:
    experiments = state_of(book).experiments
    if action == "rename":
        experiments.rename(row.name, names[1])
        notebook.show(bundles.of_remark(f"Renamed the {row.kind} {row.name} to {names[1]}."))
        return Launch()
    if action == "delete":
        versions = [one for one in experiments.rows() if one.name == names[0]]
        if len(versions) > 1:
            ids = ", ".join(
                f"{one.id[: archive.SHORT_ID]} (version {one.version})" for one in versions
            )
            raise UsageError(
                f"{row.name!r} has {len(versions)} versions. "
                f"Delete one by its id: {shorten(ids, 300)}"
            )
        experiments.delete(row.id)
        subject = f"the {row.kind} {row.name} ({row.id[: archive.SHORT_ID]})"
        notebook.show(bundles.of_remark(f"Deleted {subject}, with its runs."))
        return Launch()
    state = experiments.open(row)
    if action == "open":
        return Launch(handle_of(experiments, state))
    if row.kind == "map":
        return Launch(Runs(experiments, state).resume())
    return Launch(comparison_handle(experiments, state).resume(background=True))


def listing(book: Book, word: str) -> bundles.Bundle:
    state = state_of(book)
    found = [
        one
        for one in archive.listing(state.sessions)
        if word.lower() in f"{one.row.name} {one.row.agent} {one.row.prompt}".lower()
    ]
    newest = {row.name: row for row in state.experiments.rows()}.values()
    comparisons = [
        row for row in newest if word.lower() in f"{row.name} {row.kind} {row.verdict}".lower()
    ]
    if not (found or comparisons):
        nothing = "No sessions yet. Start one with `%spawn AGENT --session NAME …`."
        return bundles.of_remark(
            f"No session matches {word!r}. %sessions lists all." if word else nothing
        )
    total = len(found) + len(comparisons)
    in_book = {session.id for session in state.sessions.by_name.values()}
    comparisons.sort(key=lambda row: row.updated)
    rows = []
    for one in (found if word else _without_repeats(found))[:MAX_LISTED]:
        # Comparisons go between the families of sessions, in the order of time.
        while comparisons and not one.depth and comparisons[-1].updated > one.row.updated:
            rows.append(_comparison_row(book, comparisons.pop()))
        rows.append(_table_row(one, is_open=one.row.id in in_book, indents=not word))
    rows = [*rows, *(_comparison_row(book, row) for row in comparisons[::-1])][:MAX_LISTED]
    caption = (
        "● is open in this kernel. `%sessions open NAME` opens the newest of a name, or an id."
    )
    if len(rows) < total:
        caption += f" Showing {len(rows)} of {total:,}: search with %sessions WORD."
    header = ["session", "id", "agent", "turns", "status", "changed", "last prompt"]
    if any(row[header.index("status")] in ("cut short", "stopped") for row in rows):
        caption += " `%sessions recover NAME` completes one that was cut short."
    return bundles.of_table(header, rows, caption)


def _comparison_row(book: Book, row: ComparisonRow) -> list[str]:
    experiments = state_of(book).experiments
    return [
        f"{shorten(row.name, 40)}{' ●' if row.id in experiments.by_id else ''}",
        row.id[: archive.SHORT_ID],
        f"{row.kind}, version {row.version}" if row.version > 1 else row.kind,
        labels.count(row.runs, "run"),
        experiments.status_of(row),
        time.strftime("%Y-%m-%d %H:%M", time.localtime(row.updated)),
        shorten(row.verdict, 50),
    ]


def _without_repeats(found: list[archive.ListedSession]) -> list[archive.ListedSession]:
    """`blame` leaves a session for each run, as did comparisons before format 3.

    Those would crowd out all others. One that was cut short or has gone on is always kept.
    """
    parents = {one.row.parent for one in found}
    seen: Counter[tuple[str | None, str]] = Counter()
    kept = []
    for one in found:
        seen[kind := (one.row.parent, one.row.name)] += 1
        is_notable = one.status == "cut short" or one.row.turns > one.row.kept + 1
        if seen[kind] <= MAX_WITH_ONE_NAME or one.row.id in parents or is_notable:
            kept.append(one)
    return kept


def _table_row(listed: archive.ListedSession, *, is_open: bool, indents: bool) -> list[str]:
    row = listed.row
    branch = "\u00a0\u00a0\u00a0" * (listed.depth - 1) + "└ " if listed.depth and indents else ""
    return [
        f"{branch}{shorten(row.name, 40)}{' ●' * is_open}",
        row.id[: archive.SHORT_ID],
        row.agent or "",
        f"{row.kept}+{row.turns - row.kept}" if row.parent else str(row.turns),
        listed.status,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(row.updated)),
        shorten(row.prompt, 50),
    ]
