"""%fork makes one branch of a session, and %%fork compares several."""

from collections.abc import Mapping
from inspect import isfunction
from typing import Any

from agentbook import scorers
from agentbook.api.book import Book
from agentbook.api.comparison import Comparison, comparison_handle
from agentbook.api.handles import state_of
from agentbook.api.session import Session
from agentbook.core.errors import AgentbookError, UsageError, shorten, unknown
from agentbook.engine.design import Branch, Design
from agentbook.magics import flags
from agentbook.magics.notebook import Notebook
from agentbook.magics.parsing import Option, Parsed, parse_entries, parse_whole, value_of
from agentbook.magics.subjects import Launch

USAGE = "`%fork SESSION NAME`, or `%%fork [SESSION]` above entries `@label: prompt`"


def fork(
    book: Book, notebook: Notebook, line: str, body: str | None, variables: Mapping[str, Any]
) -> Launch:
    parsed = parse_whole(line, flags.FORK, 2 if body is None else 1, USAGE)
    result: Session | Comparison
    if body is not None:
        _refuse(parsed, [*flags.ONE_FORK, flags.RESUME], "%fork")
        result = _comparison(book, parsed, body, variables)
    elif "resume" in parsed.options:
        result = _resumed(book, parsed.words, variables)
    else:
        _refuse(parsed, flags.COMPARISON, "%%fork")
        result = _one_fork(book, notebook, parsed)
    return Launch(result, parsed.options.get("as"), "background" in parsed.options)


def _refuse(parsed: Parsed, options: list[Option], magic: str) -> None:
    for name in (
        option.name for option in options if option.name.replace("-", "_") in parsed.options
    ):
        raise UsageError(f"--{name} is an option of {magic}. The forms are {USAGE}.")


def _one_fork(book: Book, notebook: Notebook, parsed: Parsed) -> Session:
    if len(parsed.words) < 2:
        problem = "The fork needs a name" if parsed.words else "Name the session to fork"
        raise UsageError(f"{problem}: {USAGE}.")
    base, name, options = book.sessions[parsed.words[0]], parsed.words[1], parsed.options
    at, old = options.get("at"), state_of(book).sessions.by_name.get(name)
    is_refork = old and old.origin and old.origin[0] == base.name
    if at is None and old and is_refork and not notebook.made_elsewhere(old):
        # The cell is being run again, so the fork starts where it did the first time.
        at = min(old.kept, state_of(base).length)
    session = base.fork(name, at=at, model=options.get("model"), compact="compact" in options)
    notebook.note_made_here(state_of(session))
    return session


def _comparison(book: Book, parsed: Parsed, body: str, variables: Mapping[str, Any]) -> Comparison:
    options, branches = parsed.options, {}
    base = state_of(book.sessions[parsed.words[0]]) if parsed.words else None
    for label, entry in parse_entries(body, flags.FORK_ENTRY).items():
        given = options | entry.options
        swap = dict(options.get("swap", []) + entry.options.get("swap", []))
        chosen = {name: given.get(name) for name in ("model", "effort", "agent", "system", "task")}
        prompt, result = ("", entry.prompt) if "result" in given else (entry.prompt, None)
        branches[label] = Branch(prompt, swap=swap, result=result, **chosen)
    cases, cluster = (
        value_of(f"--{name}", options[name], variables) if name in options else None
        for name in ("cases", "cluster")
    )
    design = Design.of_comparison(
        branches,
        base=base,
        at=options.get("at"),
        repeats=options.get("repeats", 1),
        inputs=cases,
        stops_early="stop_early" in options,
        variables=None if "raw" in options else variables,
        inserter=state_of(book).engine.new_inserter(),
    )
    score = [one for text in options.get("score", []) for one in _scorers(text, variables)]
    experiments = state_of(book).experiments
    return comparison_handle(
        experiments, experiments.start(design, score, options.get("name"), cluster)
    )


def _scorers(text: str, variables: Mapping[str, Any]) -> list[Any]:
    """The option's value is the user's own Python, as the rest of the cell is."""
    names = {**{name: getattr(scorers, name) for name in scorers.__all__}, **variables}
    try:
        found = eval(text, names)
    except AgentbookError:
        raise
    except NameError as error:
        known = (name for name, value in names.items() if isfunction(value) and name != "open")
        fix = "Or define it first, as in `def fast(run): return -run.seconds`."
        raise UsageError(unknown("score", error.name or text, known, fix)) from None
    except Exception as error:
        raise UsageError(f"--score {shorten(text, 60)} cannot be read: {error}. Fix it.") from None
    return list(found) if isinstance(found, list | tuple) else [found]


def _resumed(book: Book, names: list[str], variables: Mapping[str, Any]) -> Comparison:
    """The comparison in that variable or of that name, or else the book's last one."""
    if not (names or book.comparisons):
        raise UsageError(
            "This kernel has no comparison. Name a stored one, as in `%fork --resume NAME`. "
            "%sessions lists them."
        )
    found = variables.get(names[0]) if names else book.comparisons[-1]
    if not isinstance(found, Comparison):
        found = book.open_comparison(names[0])
    if not isinstance(found, Comparison):
        raise UsageError(f"{names[0]!r} is a map. Use `%sessions recover {names[0]}`.")
    return found.resume(background=True)
