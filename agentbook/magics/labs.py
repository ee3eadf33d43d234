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
        runs = [run for run in runs if _lab_of(run) in (name, None)]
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


def _lab_of(run: RunState) -> str | None:
    """The lab that a run is an attempt at, if that is known."""
    labels = {task.description for task in run.record.top.children if run.record.is_plan}
    return next((one.name for one in LABS.values() if one.label in labels), _checked_by.get(run))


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
