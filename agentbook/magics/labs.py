"""%lab checks a student's runs."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from agentbook.api.book import Book
from agentbook.core.errors import UsageError
from agentbook.engine.comparisons import ComparisonState
from agentbook.engine.state import RunState, SessionState
from agentbook.magics import flags
from agentbook.magics.notebook import Notebook
from agentbook.magics.parsing import parse_whole
from agentbook.magics.subjects import Subject, everything_run, find_subject
from agentbook.study.catalog import LABS
from agentbook.study.verdicts import Lab, Verdict, bundle_of
from agentbook.views import bundles

_checked_by: WeakKeyDictionary[RunState, str] = WeakKeyDictionary()
"""The lab that was the first to check each run."""


def lab(book: Book, notebook: Notebook, line: str) -> Verdict | None:
    parsed = parse_whole(line, flags.LAB, 3, "%lab NAME [RUN …] [--hint | --solution]")
    if not parsed.words:
        rows = [[one.name, one.fault] for one in LABS.values()]
        notebook.show(bundles.of_table([], rows, "The labs of the course. %lab NAME checks one."))
        return None
    name, *names = parsed.words
    chosen = LABS[name]
    if parsed.options:
        notebook.show(chosen.solved() if "solution" in parsed.options else chosen.hinted())
        return None
    named = [find_subject(book, one, notebook.variables()) for one in names]
    runs = _runs_in(named or everything_run(book, notebook.last))
    if chosen.has_own_cell and not named:
        lab_of = {**_checked_by, **_by_label(notebook, runs)}
        runs = [run for run in runs if lab_of.get(run, name) == name]
    checked = _last_of(runs, chosen)
    if not chosen.has_own_cell:
        for run in checked:
            _check_is_current(book, notebook, run)
    # Earlier runs of the same agents are attempts at this lab too, from a cell that was run twice.
    for run in runs:
        if _agents_of(run) in map(_agents_of, checked):
            _checked_by.setdefault(run, name)
    verdict = chosen.verdict(checked)
    notebook.show(bundle_of(verdict))
    notebook.shown.append(verdict)
    return verdict


def _by_label(notebook: Notebook, runs: list[RunState]) -> dict[RunState, str]:
    """The plans that come from a lab's own cell, each with the name of that lab.

    That is the cell in which the lab's label first appeared, since students copy it to others.
    """
    found = {}
    for one in LABS.values():
        plans = [run for run in runs if one.label in _labels_of(run)]
        for run in plans:
            # Without the ids of cells, only the first plan is known to be from that cell.
            is_same_cell = notebook.cell_showing(run) == notebook.cell_showing(plans[0])
            if run is plans[0] or (notebook.cell and is_same_cell):
                found[run] = one.name
    return found


def _labels_of(run: RunState) -> list[str]:
    return [task.description for task in run.record.top.children if run.record.is_plan]


def _runs_in(subjects: Sequence[Subject]) -> list[RunState]:
    runs: list[RunState] = []
    for subject in subjects:
        if isinstance(subject, ComparisonState):
            runs += [one.run for key, one in subject.trials.items() if key.case == key.repeat == 0]
        else:
            runs += subject.turns[-1:] if isinstance(subject, SessionState) else [subject]
    return list(dict.fromkeys(runs))


def _last_of(runs: list[RunState], chosen: Lab) -> list[RunState]:
    if len(runs) < chosen.runs:
        needed = "a run" if chosen.runs == 1 else f"{chosen.runs} runs"
        raise UsageError(
            f"The lab {chosen.name} looks at {needed} of its own. Run its cells first, "
            f"or name what to check: `%lab {chosen.name} RUN`."
        )
    return runs[-chosen.runs :]


def _agents_of(run: RunState) -> set[str]:
    return {task.agent for task in run.record.everyone}


def _check_is_current(book: Book, notebook: Notebook, run: RunState) -> None:
    for agent, _ in run.log.agents:
        # Otherwise a lab whose cell has a typo would be judged on the agent of the lab before it.
        if notebook.not_redefined.get(agent.name) is agent and agent.name in _agents_of(run):
            raise UsageError(
                f"The last cell that was to define {agent.name} ended in an error, so an older "
                f"{agent.name} ran. Mend that cell, run it, and spawn {agent.name} again."
            )
        if book.agents.get(agent.name, agent) != agent:
            raise UsageError(f"{agent.name} has changed since that run. Spawn it again first.")
