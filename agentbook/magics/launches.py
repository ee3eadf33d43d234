"""The magics that start work, or wait for it: %spawn, %fork and %tasks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agentbook import waiting
from agentbook.book import Book
from agentbook.comparison import Branch, Comparison
from agentbook.core import templates
from agentbook.core.actions import Task
from agentbook.core.errors import UsageError, shorten, unknown
from agentbook.magics import flags
from agentbook.magics.commands import find_subject, value_of
from agentbook.magics.entries import FORM, parse_entries
from agentbook.magics.live import runs_of
from agentbook.magics.notebook import Notebook
from agentbook.magics.options import Parsed, parse, parse_whole
from agentbook.run import Run
from agentbook.session import Session
from agentbook.views import bundles


@dataclass
class Launch:
    """What a magic has set going, and what the cell has still to do about it."""

    result: Run | Comparison | Session | None = None
    bind: str | None = None
    background: bool = False
    awaited: list[Run] = field(default_factory=list)
    """Runs to wait for that have an output of their own elsewhere."""


def spawn(
    book: Book, notebook: Notebook, line: str, body: str | None, variables: Mapping[str, Any]
) -> Launch:
    parsed = parse(line, flags.SPAWN, 1)
    options = parsed.options
    background = options.get("background", False)
    if parsed.words:
        run = _turn(book, notebook, parsed, body, variables)
    elif body is not None and body.strip():
        run = book._sessions.start(_plan(book, parsed, body, variables), background=background)
    else:
        raise UsageError(
            f"Say who is to do what: `%spawn AGENT PROMPT`, or `%%spawn` above entries `{FORM}`."
        )
    return Launch(run, options.get("as"), background)


def _turn(
    book: Book, notebook: Notebook, parsed: Parsed, body: str | None, variables: Mapping[str, Any]
) -> Run:
    options, agent = parsed.options, book.agents[parsed.words[0]].name
    prompt = _expand("\n".join(filter(None, [parsed.rest, body])), options, variables)
    session, at = options.get("session"), options.get("at")
    if at is None and session and session in book.sessions:
        at = notebook.turns_to_keep(book.sessions[session])
    params = value_of("--params", options["params"], variables) if "params" in options else None
    run = book._start_turn(
        agent, prompt, session, at, params, options.get("model"), options.get("background", False)
    )
    notebook.claim(run)
    names = "|".join(option.name for option in flags.SPAWN)
    if late := re.search(rf"\s(--(?:{names}))(?:[ =]\S+)?$", parsed.rest):
        notebook.warn(f"{late[1]} was taken as part of the prompt. Put options before the prompt.")
    return run


def _plan(book: Book, parsed: Parsed, body: str, variables: Mapping[str, Any]) -> Run:
    if not re.search(r"^\s*@", body, re.MULTILINE):
        raise UsageError(
            f"Name the agent, as in `%%spawn lead`, or write a plan of entries `{FORM}`."
        )
    for name in parsed.options.keys() & {"session", "at", "params"}:
        raise UsageError(
            f"A plan has no --{name}. Remove it, or name an agent: `%%spawn AGENT --{name} …`."
        )
    tasks = {
        label: Task(
            entry.options.get("agent", label),
            entry.prompt,
            model=entry.options.get("model", parsed.options.get("model")),
            params=value_of("--params", entry.options["params"], variables)
            if "params" in entry.options
            else None,
        )
        for label, entry in parse_entries(body, flags.PLAN_ENTRY).items()
    }
    return Run(book._engine.plan(tasks, variables, raw=parsed.options.get("raw", False)))


def fork(
    book: Book, notebook: Notebook, line: str, body: str | None, variables: Mapping[str, Any]
) -> Launch:
    usage = "`%fork SESSION NAME`, or `%%fork SESSION` above entries `@label: prompt`"
    expected = 2 if body is None else 1
    parsed = parse_whole(line, flags.FORK, expected, usage)
    if len(parsed.words) < expected:
        raise UsageError(
            f"{'The fork needs a name' if parsed.words else 'Name the session to fork'}: {usage}."
        )
    base, options = book.sessions[parsed.words[0]], parsed.options
    if body is None:
        return Launch(_one_fork(book, notebook, base, parsed.words[1], options), options.get("as"))
    branches = {
        label: Branch(
            _expand(entry.prompt, options, variables),
            model=entry.options.get("model", options.get("model")),
            agent=entry.options.get("agent"),
        )
        for label, entry in parse_entries(body, flags.FORK_ENTRY).items()
    }
    return Launch(Comparison(book._sessions, base, branches, options.get("at")), options.get("as"))


def _one_fork(
    book: Book, notebook: Notebook, base: Session, name: str, options: dict[str, Any]
) -> Session:
    at, old = options.get("at"), book.sessions.get(name)
    if (
        at is None
        and old
        and old._origin
        and old._origin[0] == base.name
        and not notebook.made_elsewhere(old)
    ):
        at = min(old._origin[1], base._length)
    session = base.fork(name, at=at, model=options.get("model"))
    notebook.claim(session)
    return session


def tasks(
    book: Book, notebook: Notebook, line: str, body: str | None, variables: Mapping[str, Any]
) -> Launch:
    action, *names = parse_whole(line, [], 2, "%tasks [wait|cancel] [NUMBER]").words or ["list"]
    if action not in ("list", "wait", "cancel"):
        raise UsageError(unknown("action", action, ["list", "wait", "cancel"]))
    runs = _background(book, names[0], variables) if names else list(book._sessions.background)
    if action == "cancel":
        waiting.cancel(runs)
    if action == "wait":
        return Launch(runs[-1] if names and runs else None, awaited=runs)
    notebook.show(task_listing(book))
    return Launch()


def _background(book: Book, name: str, variables: Mapping[str, Any]) -> list[Run]:
    runs = book._sessions.background
    if not name.isdecimal():
        subject = find_subject(book, name, variables)
        return subject.runs if isinstance(subject, Session) else runs_of(subject)
    if not 1 <= int(name) <= len(runs):
        raise UsageError(f"There is no background run {name}. %tasks lists their numbers.")
    return [runs[int(name) - 1]]


def task_listing(book: Book) -> bundles.Bundle:
    rows = []
    for number, run in enumerate(book._sessions.background, 1):
        panel = run._panel()
        progress = f"{sum(task.finished is not None for task in run.tasks)} of {len(run.tasks)}"
        prompt = shorten(panel.record.top.description, 50)
        rows.append(
            [
                str(number),
                panel.title,
                panel.place,
                run.status,
                progress,
                " · ".join(panel.figures[-3:]),
                prompt,
            ]
        )
    nothing = "No background runs. Start one with `%spawn AGENT --background …`."
    return bundles.of_table(
        ["run", "agent", "session", "status", "tasks", "used", "prompt"],
        rows,
        "" if rows else nothing,
    )


def _expand(prompt: str, options: Mapping[str, Any], variables: Mapping[str, Any]) -> str:
    return (
        prompt
        if options.get("raw")
        else templates.fill(prompt, partial(templates.look_up, values=variables))
    )
