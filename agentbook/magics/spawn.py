"""%spawn and %%spawn run an agent on a prompt, or run a plan."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from agentbook.api.book import Book
from agentbook.api.handles import state_of
from agentbook.api.session import run_handle
from agentbook.core import templates
from agentbook.core.actions import Task
from agentbook.core.errors import UsageError
from agentbook.core.media import named_in
from agentbook.engine import archive
from agentbook.engine.run_spec import PlanSpec, RunSpec
from agentbook.engine.state import RunState
from agentbook.magics import flags
from agentbook.magics.executed import MAX_CELLS
from agentbook.magics.notebook import Notebook
from agentbook.magics.parsing import ENTRY_FORM, Parsed, parse, parse_entries, value_of
from agentbook.magics.subjects import Launch
from agentbook.runtime.task_spec import paragraphs
from agentbook.tools.inserting import Inserter, holds_pictures


def spawn(
    book: Book, notebook: Notebook, line: str, body: str | None, variables: Mapping[str, Any]
) -> Launch:
    parsed = parse(line, flags.SPAWN, 1)
    options, sessions = parsed.options, state_of(book).sessions
    background = options.get("background", False)
    if parsed.words:
        run = _turn(book, notebook, parsed, body, variables)
    elif body is not None and body.strip():
        run = sessions.start_plan(_plan(parsed, body, variables), background=background)
    else:
        raise UsageError(
            "Say who is to do what: `%spawn AGENT PROMPT`, "
            f"or `%%spawn` above entries `{ENTRY_FORM}`."
        )
    return Launch(run_handle(sessions, run), options.get("as"), background)


def _turn(
    book: Book, notebook: Notebook, parsed: Parsed, body: str | None, variables: Mapping[str, Any]
) -> RunState:
    sessions = state_of(book).sessions
    options, agent = parsed.options, book.agents[parsed.words[0]].name
    prompt = typed = "\n".join(filter(None, [parsed.rest, body]))
    inserter = sessions.engine.new_inserter()
    if "raw" not in options:
        prompt = templates.fill(typed, partial(inserter.look_up, values=variables))
    if "cells" in options and (prompt.strip() or "params" in options):
        prompt = paragraphs(prompt.strip(), _last_cells(book, notebook, options["cells"], inserter))
    prompt = inserter.fitted(prompt)
    session, at = options.get("session"), options.get("at")
    if at is None and session and session in book.sessions:
        at = notebook.turns_to_keep(sessions.by_name[session])
    params = value_of("--params", options["params"], variables) if "params" in options else None
    spec = RunSpec(
        agent,
        prompt,
        params,
        options.get("model"),
        at,
        options.get("background", False),
        cell=notebook.cell[0] if notebook.cell else None,
        media=named_in(prompt, inserter.media),
    )
    namesake = None
    if session and session not in book.sessions:
        namesake = archive.newest_named(sessions, session)
    run = sessions.start_turn(spec, session)
    if namesake:
        notebook.warn(
            f"This starts a new session {session!r}. To go on with the earlier one of that name "
            f"instead, run `%sessions open {namesake.id[: archive.SHORT_ID]}` and then this line."
        )
    notebook.note_made_here(run)
    if holds_pictures(params) and not book.agents[agent].steps:
        notebook.warn("--params are sent as JSON, with no pictures. Insert those with {{name}}.")
    names = "|".join(option.name for option in flags.SPAWN)
    if late := re.search(rf"\s(--(?:{names}))(?:[ =]\S+)?$", parsed.rest):
        notebook.warn(f"{late[1]} was taken as part of the prompt. Put options before the prompt.")
    braced = re.findall(r"(?<!\{)\{(\w+)\}(?!\})", typed)
    if "raw" not in options and (meant := [name for name in braced if name in variables]):
        notebook.warn(f"{{{meant[0]}}} was sent as typed. To insert it, write {{{{{meant[0]}}}}}.")
    return run


def _last_cells(book: Book, notebook: Notebook, count: int, inserter: Inserter) -> str:
    if not 0 <= count <= MAX_CELLS:
        raise UsageError(f"--cells cannot be {count}. Give a number from 1 to {MAX_CELLS}.")
    if count == 0:
        return ""
    if not (cells := notebook.executed.last(count)):
        raise UsageError("--cells has nothing to send, since no other cell has run. Leave it out.")
    keys = state_of(book).engine.options.secrets()
    from agentbook.magics.cells import cells_for_prompt

    return cells_for_prompt(cells, inserter, keys, notebook.variables())


def _plan(parsed: Parsed, body: str, variables: Mapping[str, Any]) -> PlanSpec:
    if not re.search(r"^\s*@", body, re.MULTILINE):
        raise UsageError(
            f"Name the agent, as in `%%spawn lead`, or write a plan of entries `{ENTRY_FORM}`."
        )
    for name in parsed.options.keys() & {"session", "at", "params", "cells"}:
        raise UsageError(
            f"A plan has no --{name}. Remove it, or name an agent: `%%spawn AGENT --{name} …`."
        )
    tasks = {
        label: Task(
            entry.options.get("agent", label),
            entry.prompt,
            model=entry.options.get("model", parsed.options.get("model")),
            isolation=entry.options.get("isolation"),
            params=value_of("--params", entry.options["params"], variables)
            if "params" in entry.options
            else None,
        )
        for label, entry in parse_entries(body, flags.PLAN_ENTRY).items()
    }
    return PlanSpec(tasks, variables, raw="raw" in parsed.options)
