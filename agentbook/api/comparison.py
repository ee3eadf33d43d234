"""`Comparison`, and the list of runs that `map` returns."""

from collections.abc import Generator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

from agentbook.analysis.versions import BranchVersion, history_of
from agentbook.api.displaying import Explorable, dated
from agentbook.api.handles import state_of
from agentbook.api.session import Run, Session, run_handle
from agentbook.core.errors import NameLookup, UsageError
from agentbook.engine import tables, waiting
from agentbook.engine.comparisons import ComparisonState
from agentbook.engine.experiments import Experiments
from agentbook.views import bundles, exports, versions
from agentbook.views.run_view import RunView


class Comparison(Explorable[ComparisonState]):
    """The runs of `book.compare` or `%%fork`, with their scores. Failed runs are among them.

    `await comparison` waits for its end.

    Example:
        >>> from agentbook import Book
        >>> book = Book(model="offline", pace=0)
        >>> _ = book.spawn("general-purpose", "What is here?", session="base")
        >>> result = book.compare({"short": "Be brief.", "long": "Say more."}, base="base")
        >>> result.runs["short"][0].status
        'done'
    """

    def __init__(self, experiments: Experiments, state: ComparisonState) -> None:
        super().__init__(state)
        self._experiments, self._sessions = experiments, experiments.sessions

    @property
    def name(self) -> str:
        """What it is stored under, for `book.open_comparison`."""
        return self._state.name

    @property
    def version(self) -> int:
        """Which version of that name it is, from 1."""
        return self._state.version

    @property
    def runs(self) -> Mapping[str, list[Run]]:
        """The runs of each branch, case by case and within that repeat by repeat."""
        runs: dict[str, list[Run]] = {label: [] for label in self._state.design.branches}
        for key, trial in sorted(self._state.trials.items()):
            runs[key.branch].append(run_handle(self._sessions, trial.run))
        return NameLookup("branch", "", runs, {})

    @property
    def winner(self) -> str | None:
        """The label of the branch that the first score shows to be best, if it shows one."""
        return self._state.standings().winner if self._state.has_ended else None

    @property
    def verdict(self) -> str:
        """Who wins, or why nobody does."""
        return self._state.scoreboard().verdict

    def pick(self, label: str | None) -> Session:
        """Go on from a branch: list the session of its first run that is done, under its label.

        Args:
            label: The branch, such as `comparison.winner`.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> _ = book.spawn("general-purpose", "What is here?", session="base")
            >>> result = book.compare({"short": "Be brief.", "long": "Say more."}, base="base")
            >>> result.pick("short")
            <Session 'short': general-purpose, 2 turns>
        """
        if label is None:
            raise UsageError(
                f"There is no winner to pick. {self.verdict} To go on all the same, name a branch: "
                f"{', '.join(self.runs)}."
            )
        if not (runs := self.runs[label]):
            raise UsageError(f"{label} has not run yet. Use `resume()` first.")
        session = next((run for run in runs if run.status == "done"), runs[0]).session
        assert session
        self._experiments.pick(self._state, state_of(session))
        return session

    def diff(self, first: str | Run, second: str | Run) -> bundles.Shown:
        """Show how two answers, and the files behind them, differ.

        Args:
            first: A run, or a label, which stands for the first run of that branch.
            second: The run or label to set against it.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> _ = book.spawn("general-purpose", "What is here?", session="base")
            >>> result = book.compare({"short": "Be brief.", "long": "Say more."}, base="base")
            >>> difference = result.diff("short", "long")
        """

        def view_of(given: str | Run, title: str) -> RunView:
            if isinstance(given, Run):
                return state_of(given).view(title)
            return state_of(self.runs[given][0]).view(given)

        return bundles.of_difference(view_of(first, "first"), view_of(second, "second"))

    def resume(self, *, background: bool = False) -> Self:
        """Run the trials again that a crash, an interrupt, `usd` or an outage stopped.

        They get a new `usd` allowance. No run that has finished is paid for again.

        Args:
            background: Return at once, while the runs go on.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0.1)
            >>> result = book.compare({"general-purpose": "What is here?"}, background=True)
            >>> result.cancel()
            >>> result.resume().runs["general-purpose"][0].status
            'done'
        """
        self._experiments.resume(self._state)
        return self if background else self.wait()

    def rescore(self, score: Any) -> "Comparison":
        """Score the same runs anew, as the next version of its name. Only a judge makes requests.

        Args:
            score: A scorer or a list of them, as `compare` takes.

        Example:
            >>> from agentbook import Book, scorers
            >>> book = Book(model="offline", pace=0)
            >>> result = book.compare({"general-purpose": "What is the fee?"})
            >>> list(result.rescore(scorers.contains("fee")).to_pandas()["contains fee"])
            [1.0]
        """
        rescored = self._experiments.rescore(self._state, score)
        return comparison_handle(self._experiments, rescored).wait()

    def history(self) -> "History":
        """Show every version of its name: the scores, what changed, and the cases that got worse.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> _ = book.compare({"general-purpose": "What is here?"}, name="survey")
            >>> result = book.compare({"general-purpose": "What is missing?"}, name="survey")
            >>> [(row.version, row.changes) for row in result.history()]
            [(1, ''), (2, 'prompt')]
        """
        return History(history_of(self._experiments.versions(self._state)))

    def delete(self) -> None:
        """Erase this version and its runs. Other versions and picked sessions keep what they share.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> book.compare({"general-purpose": "What is here?"}).delete()
            >>> book.comparisons
            []
        """
        self._experiments.delete(self._state.id)

    def wait(self, timeout: float | None = None) -> Self:
        """Block until every run has ended and is scored.

        Args:
            timeout: The seconds after which this returns, while the runs go on.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> result = book.compare({"general-purpose": "What is here?"}, background=True)
            >>> result.wait().runs["general-purpose"][0].status
            'done'
        """
        waiting.block(self._state.parts, timeout)
        self._state.give_new_warnings()
        return self

    def cancel(self) -> None:
        """Stop every run, and keep those that have finished.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=60)
            >>> result = book.compare({"general-purpose": "What is here?"}, background=True)
            >>> result.cancel()
            >>> result.wait().runs["general-purpose"][0].status
            'cancelled'
        """
        waiting.cancel(self._state.parts)

    def to_pandas(self) -> Any:
        """Return a DataFrame with a row for each run, under your cases' own index and columns.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> result = book.compare({"general-purpose": "What is here?"}, repeats=2)
            >>> list(result.to_pandas()["repeat"])
            [0, 1]
        """
        return tables.comparison_table(self._state).data_frame()

    def save(self, path: str | Path) -> None:
        """Write the comparison to a file.

        Args:
            path: `.html` for one page with the board and every run, `.csv` for a row a run, or
                `.json` for the verdict, the branches, the cases and the runs.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> book.compare({"general-purpose": "What is here?"}).save("result.csv")
        """
        writers = {
            ".csv": lambda: tables.comparison_table(self._state).csv(),
            ".json": lambda: tables.comparison_json(self._state),
        }
        exports.save(dated(self._state.output_view(), self._state), Path(path), writers)

    def __await__(self) -> Generator[Any, None, Self]:
        yield from waiting.until_ended(self._state.parts).__await__()
        return self

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self._state.design.branches)}: {self.verdict}>"


class History(bundles.ShownList[BranchVersion]):
    """A row for each branch of each version of a comparison, oldest first."""

    def to_pandas(self) -> Any:
        """Return the rows as a DataFrame."""
        columns = [field.name for field in fields(BranchVersion)]
        return exports.data_frame(columns, [list(vars(row).values()) for row in self])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return versions.bundle(self) if self else bundles.of_remark("It has been deleted.")


class Runs(bundles.ShownList[Run]):
    """The runs of `book.map`, in the order of its objectives."""

    def __init__(self, experiments: Experiments, state: ComparisonState) -> None:
        self._experiments, self._state = experiments, state
        self._fill()

    @property
    def name(self) -> str:
        """What it is stored under, for `book.open_comparison`."""
        return self._state.name

    def to_pandas(self) -> Any:
        """Return a DataFrame with a row for each objective, under its index if it had one.

        With an output schema, each of its fields has a column.
        """
        return tables.map_table(self._state).data_frame()

    def resume(self) -> Self:
        """Run the objectives again that a crash, an interrupt, `usd` or an outage stopped."""
        self._experiments.resume(self._state)
        try:
            waiting.block(self._state.parts)
        finally:
            self._fill()
        return self

    def delete(self) -> None:
        """Erase the map and its runs from the book and the store."""
        self._experiments.delete(self._state.id)

    def _fill(self) -> None:
        trials = sorted(self._state.trials.items())
        self[:] = [run_handle(self._experiments.sessions, trial.run) for _, trial in trials]

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return bundles.of_runs([state_of(run).record for run in self])


def comparison_handle(experiments: Experiments, state: ComparisonState) -> Comparison:
    """The one `Comparison` of a state."""
    if not isinstance(state.handle, Comparison):
        state.handle = Comparison(experiments, state)
    return state.handle


def handle_of(experiments: Experiments, state: ComparisonState) -> Comparison | Runs:
    is_map = state.design.kind == "map"
    return Runs(experiments, state) if is_map else comparison_handle(experiments, state)
