"""%%agent defines an agent, and %agents lists, searches, checks and saves them."""

from agentbook.api.book import Book
from agentbook.api.handles import state_of
from agentbook.core import templates
from agentbook.core.definitions import INHERIT, AgentDefinition
from agentbook.core.errors import UsageError, shorten
from agentbook.core.paths import as_typed, path_from
from agentbook.engine import exporting
from agentbook.formats.agent_files import AGENTS, parse_agent_text
from agentbook.magics import flags
from agentbook.magics.notebook import Notebook
from agentbook.magics.parsing import parse, parse_whole, value_of
from agentbook.runtime.toolsets import rules_of
from agentbook.tools.inserting import holds_pictures
from agentbook.views import bundles, labels

MAX_ROWS = 100
MAX_NAMES = 1000


def define(book: Book, notebook: Notebook, line: str, body: str) -> None:
    parsed = parse_whole(line, flags.AGENT, 1, '%%agent NAME --description "…" --tools Read,Grep')
    fields = (
        parse_agent_text(body, notebook.warn)
        | parsed.options
        | dict(zip(["name"], parsed.words, strict=False))
    )
    if "name" not in fields:
        raise UsageError(
            "The agent has no name. Write `%%agent NAME`, or `name:` in the front matter."
        )
    for name in ("input_schema", "output_schema", "steps"):
        if isinstance(fields.get(name), str) and fields[name] != "findings":
            fields[name] = value_of(
                f"--{name.replace('_', '-')}", fields[name], notebook.variables()
            )
    verb = "Redefined" if fields["name"] in state_of(book).engine.registry.given else "Defined"
    agent = book.define(AgentDefinition(**fields))
    _warn_of_pictures(notebook, agent)
    model = "" if agent.model == INHERIT else f", on {agent.model}"
    notebook.show(bundles.of_remark(f"{verb} {agent.name}, with {_tools(agent)}{model}."))


def _warn_of_pictures(notebook: Notebook, agent: AgentDefinition) -> None:
    for reference in templates.references(agent.prompt):
        if holds_pictures(notebook.variables().get(reference), or_files=True):
            notebook.warn(
                f"{{{{{reference}}}}} stays as typed, because a system prompt holds only text. "
                f"To show it to {agent.name}, insert it in the prompt of %spawn."
            )


def agents(book: Book, notebook: Notebook, line: str) -> None:
    action, _, rest = line.strip().partition(" ")
    notebook.show(ACTIONS[action](book, rest) if action in ACTIONS else _search(book, line))


def _name_or_path(text: str, usage: str) -> str:
    """A name or a path may hold spaces, with or without quotes."""
    if not (word := text.strip().strip("\"'")):
        raise UsageError(f"Say what to {usage.split()[0]}: %agents {usage}.")
    return word


def _show(book: Book, line: str) -> bundles.Bundle:
    agent = book.agents[_name_or_path(line, "show NAME")]
    fields = {name: value for name, value in agent if value and name != "prompt"}
    fields |= {"tools": _tools(agent)} | ({"vars": ", ".join(agent.vars)} if agent.vars else {})
    fields["source"] = _sources(book, [agent])[0]
    rows = [[name, str(getattr(value, "__name__", value))] for name, value in fields.items()]
    return bundles.of_table([], rows, body=agent.prompt)


def _load(book: Book, line: str) -> bundles.Bundle:
    # The files are read first, because the listing says which of them the new agents shadow.
    state_of(book).engine.registry.refresh()
    loaded = book.load_agents(path := _name_or_path(line, "load PATH"))
    return _listing(book, loaded, f"Loaded {labels.count(len(loaded), 'agent')} from {path}.")


def _remove(book: Book, line: str) -> bundles.Bundle:
    state_of(book).engine.registry.remove(name := _name_or_path(line, "remove NAME"))
    return bundles.of_remark(f"Removed {name}.")


def _check(book: Book, line: str) -> bundles.Bundle:
    from agentbook.analysis.linting import lint

    names, known = parse(line, [], MAX_NAMES).words, book.agents
    chosen = [known[name] for name in names or known]
    registry = state_of(book).engine.registry
    rows = [["", "file", one] for one in registry.problems if not names]
    rows += [[one.name, *problem] for one in chosen for problem in registry.unknowns(one.name)]
    rows += map(list, lint(chosen, list(known.values())))
    caption = f"{labels.count(len(rows), 'remark')} on {labels.count(len(chosen), 'agent')}."
    if rows[MAX_ROWS:]:
        caption += f" Showing {MAX_ROWS}: narrow it with %agents check NAME."
    caption += " The rules are heuristics."
    return bundles.of_table(["agent", "rule", "remark"], rows[:MAX_ROWS], caption)


def _save(book: Book, line: str) -> bundles.Bundle:
    parsed = parse_whole(line, flags.AGENTS, MAX_NAMES, "%agents save [NAME …] --to FOLDER")
    folder = path_from(parsed.options.get("to", AGENTS)).absolute()
    paths = exporting.save(
        state_of(book).engine.registry,
        parsed.words,
        folder,
        overwrite="overwrite" in parsed.options,
    )
    return bundles.of_remark(f"Saved {', '.join(map(as_typed, paths))}.")


def _search(book: Book, line: str) -> bundles.Bundle:
    from agentbook.models.offline.words import stems

    found = list(book.agents.values())
    if not (words := parse(line, [], 0).rest.lower().split()):
        return _listing(book, found, "" if found else "No agents yet. Define one with %%agent.")
    # A word matches as typed or by its stem, so that "testing" also finds "tests".
    forms = [[word, *stems(word)[:1]] for word in words]

    def hits(text: str) -> int:
        return sum(any(form in text for form in some) for some in forms)

    found = [one for one in found if hits(f"{one.name} {one.description}".lower()) == len(words)]
    found.sort(key=lambda agent: -hits(agent.name.lower()))
    return _listing(book, found, "" if found else f"No agent matches {line.strip()!r}.")


ACTIONS = {
    "list": _search,
    "show": _show,
    "load": _load,
    "remove": _remove,
    "check": _check,
    "save": _save,
}


def _listing(book: Book, found: list[AgentDefinition], caption: str) -> bundles.Bundle:
    shown = found[:MAX_ROWS]
    rows = [
        [one.name, shorten(_tools(one), 60), one.model, shorten(one.description, 160), source]
        for one, source in zip(shown, _sources(book, shown), strict=True)
    ]
    if len(rows) < len(found):
        caption += f" Showing {len(rows)} of {len(found):,}: search with %agents WORD."
    header = ["agent", "tools", "model", "description", "source"]
    return bundles.of_table(header, rows, caption.strip())


def _sources(book: Book, shown: list[AgentDefinition]) -> list[str]:
    entries, shadowed = (
        state_of(book).engine.registry.entries,
        state_of(book).engine.registry.shadowed(),
    )
    chains = ([entries[agent.name], *shadowed.get(agent.name, [])] for agent in shown)
    return [", shadows ".join(entry.source for entry in chain) for chain in chains]


def _tools(agent: AgentDefinition) -> str:
    rules = (
        rule.name + (f"({', '.join(rule.scope)})" if rule.scope is not None else "")
        for rule in rules_of(agent)
    )
    return ", ".join(rules) or "no tools"
