"""%lab: checking a student's runs."""

from collections.abc import Sequence

from agentbook.book import Book
from agentbook.comparison import Comparison
from agentbook.core.errors import UsageError
from agentbook.magics import flags
from agentbook.magics.names import find_subject
from agentbook.magics.notebook import Notebook
from agentbook.magics.options import parse_whole
from agentbook.run import Run
from agentbook.session import Session
from agentbook.study.labs import LABS, Lab
from agentbook.views import bundles


def lab(book: Book, notebook: Notebook, line: str, last: Run | Comparison | None) -> bundles.Bundle:
    parsed = parse_whole(line, flags.LAB, 3, "%lab NAME [RUN …] [--hint | --solution]")
    if not parsed.words:
        rows = [[one.name, one.fault] for one in LABS.values()]
        return bundles.of_table([], rows, "The labs of 08_labs.ipynb. %lab NAME checks one.")
    name, *names = parsed.words
    chosen = LABS[name]
    if parsed.options.get("solution"):
        return chosen.solved()
    if parsed.options.get("hint"):
        return chosen.hinted()
    named = [find_subject(book, one, notebook.variables()) for one in names]
    runs = _runs_for(chosen, named or _in_order(book, last))
    for run in runs:
        _check_is_current(book, run)
    return chosen.verdict(runs)


def _in_order(book: Book, last: Run | Comparison | None) -> list[Run | Comparison]:
    """With the runs that Python started, as by `fork.send()`."""
    turns = (run for session in book._sessions.by_id.values() for run in session.runs)
    return sorted([*turns, *filter(None, [last])], key=lambda one: one._runs[0]._events[0].at)


def _runs_for(chosen: Lab, subjects: Sequence[Run | Session | Comparison]) -> list[Run]:
    runs: list[Run] = []
    for subject in subjects:
        if isinstance(subject, Comparison):
            runs = [first for first, *_ in subject.runs.values()]
        else:
            runs += subject.runs[-1:] if isinstance(subject, Session) else [subject]
    if len(runs := list(dict.fromkeys(runs))) < chosen.runs:
        needed = "a run" if chosen.runs == 1 else f"{chosen.runs} runs"
        raise UsageError(f"The lab {chosen.name} looks at {needed}. Run its cells first.")
    return runs[-chosen.runs :]


def _check_is_current(book: Book, run: Run) -> None:
    for agent, _ in run._log.agents:
        if book.agents.get(agent.name, agent) != agent:
            raise UsageError(f"{agent.name} has changed since that run. Spawn it again first.")
