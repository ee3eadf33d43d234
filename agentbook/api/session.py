"""`Run` and `Session`. They share a file because each hands out the other."""

import threading
from collections.abc import Generator
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from agentbook.analysis.citations import Citations, check_citations
from agentbook.analysis.diagnosis.facts import Diagnosis
from agentbook.analysis.graph import graph_of
from agentbook.analysis.timing import unqueued_seconds
from agentbook.api.changes import Changes
from agentbook.api.displaying import Explorable, date_note, dated
from agentbook.api.handles import Handle, state_of
from agentbook.core import templates
from agentbook.core.errors import RunError, UsageError
from agentbook.core.events import Decided, Status
from agentbook.core.messages import Json
from agentbook.core.outputs import Artifacts, Finding
from agentbook.core.protocols import Usage
from agentbook.core.records import RunRecord, TaskRecord
from agentbook.core.schemas import to_json
from agentbook.engine import reruns, steering, waiting
from agentbook.engine.changes import changes_of
from agentbook.engine.run_spec import RunSpec
from agentbook.engine.sessions import Sessions
from agentbook.engine.state import RunState, SessionState
from agentbook.views import bundles, exports, labels

if TYPE_CHECKING:
    from networkx import DiGraph

    from agentbook.api.reports import Blame, RunDiff

_making_handles = threading.Lock()


class _Diagnoses(bundles.ShownList[Diagnosis]):
    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return bundles.of_diagnoses(self)


class Run(Explorable[RunState]):
    """One prompt or plan, and everything that it set off. `spawn`, `send` and `plan` return it.

    While it goes, each attribute shows how things stand. `await run` waits for its end.

    Example:
        >>> from agentbook import AgentDefinition, Book
        >>> book = Book(model="offline", pace=0)
        >>> _ = book.define(AgentDefinition(
        ...     name="lead", description="Leads.", prompt="Delegate each part.", tools=["Task"]))
        >>> run = book.spawn("lead", "What does the ferry cost? When does the harbour open?")
        >>> run.status, len(run.tasks)
        ('done', 2)
    """

    def __init__(self, sessions: Sessions, state: RunState) -> None:
        super().__init__(state)
        self._sessions = sessions
        self._record_with_changes: RunRecord | None = None

    @property
    def session(self) -> "Session | None":
        """The session that it is a turn of. A plan has none."""
        session = self._state.session
        return session_handle(self._sessions, session) if session else None

    @property
    def status(self) -> Status:
        """`queued`, `running`, `done`, `failed`, `cancelled` or `limited`."""
        return self._record.status

    @property
    def text(self) -> str:
        """The final answer, or what there was of it when the run was cut short."""
        return self._record.top.text

    @property
    def output(self) -> Any:
        """The answer as a validated object, where the agent has an output schema."""
        return self._record.top.output

    @property
    def error(self) -> str | None:
        """Why the run is not `done`, and how to fix that."""
        return self._state.error

    @property
    def findings(self) -> list[Finding]:
        """The findings of the whole tree, each with the agent that found it."""
        return self._record.findings

    @property
    def usage(self) -> Usage:
        """The tokens of the whole tree."""
        return self._record.usage

    @property
    def cost(self) -> float | None:
        """The dollars of the whole tree, or None where a model's price is unknown."""
        return self._record.cost

    @property
    def seconds(self) -> float | None:
        """How long it took, less its waits in the queue and for approval. None until it ends."""
        top = self._record.top
        return unqueued_seconds(top) if top.finished else None

    @property
    def tasks(self) -> list[TaskRecord]:
        """Every subagent's record, at any depth, in the order asked."""
        return list(self._record.tasks)

    @property
    def stages(self) -> list[list[TaskRecord]]:
        """The top agent's tasks, grouped by the response that asked for them."""
        return self._record.top.stages

    @property
    def changes(self) -> Changes | None:
        """What the top agent changed in its worktree. Each task's record has its own."""
        changes: Changes | None = self._record.top.changes
        return changes

    @property
    def artifacts(self) -> Artifacts:
        """The tables, figures and data that the agents' Python handed back.

        It is a list, which also takes a name: `run.artifacts["totals"].value`.
        """
        return self._record.artifacts

    @property
    def decisions(self) -> list[Decided]:
        """Each call that the `approve` callback or the user decided on."""
        decided = (decision for task in self._record.everyone for decision in task.decisions)
        return sorted(decided, key=lambda decision: decision.at)

    @property
    def logs(self) -> list[str]:
        """What steps wrote with `context.log`."""
        return [note.text for _, note in self._record.notes if note.kind == "log"]

    @property
    def graph(self) -> "DiGraph[str]":
        """The run as a networkx DAG."""
        return graph_of(self._record)

    def check_citations(self, text: str | None = None) -> Citations:
        """Sort the sources that the answer cites into `backed`, `lost` and `invented`.

        Args:
            text: Another text to check against what this session's tools returned.

        Example:
            >>> from agentbook import Book
            >>> run = Book(model="offline", pace=0).spawn("general-purpose", "What is the fee?")
            >>> [one.source for one in run.check_citations("It is 5 (fees.md:3).").invented]
            ['fees.md:3']
        """
        records = [run.record for run in self._state.chain]
        return check_citations(self.text if text is None else text, records)

    def wait(self, timeout: float | None = None) -> Self:
        """Block until the run ends. Raises RunError if the top agent failed.

        Args:
            timeout: The seconds after which this returns, while the run goes on.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> book.spawn("general-purpose", "What is here?", background=True).wait().status
            'done'
        """
        waiting.block([self._state], timeout)
        raise_if_failed(self)
        return self

    def task(self, task: int | str) -> TaskRecord:
        """Return the record of one subagent's task.

        Args:
            task: The number on its card (from 1), its id, or its label in a plan.

        Example:
            >>> from agentbook import Book, Task
            >>> book = Book(model="offline", pace=0)
            >>> run = book.plan({"costs": Task("general-purpose", "What does it cost?")})
            >>> run.task(1).prompt, run.task("costs").reused
            ('What does it cost?', False)
        """
        return reruns.find_task(self._record, task)

    def rerun(
        self,
        task: int | str | None = None,
        *,
        prompt: str | None = None,
        model: str | None = None,
        agent: str | None = None,
        result: Any = None,
        background: bool = False,
    ) -> "Run":
        """Run it again in a new fork, with one task changed. This run stays as it is.

        Only that task is asked again, and each agent above it from where it got the result. All
        else is reused at no cost.

        Args:
            task: The number on its card, its id, or its label in a plan. With no task, those are
                run again whose agents you have redefined since.
            prompt: Another prompt for the task.
            model: Another model for the task.
            agent: Another agent for the task.
            result: An answer to suppose, in place of running the task.
            background: Return at once, while the run goes on.

        Example:
            >>> from agentbook import Book, Task
            >>> run = Book(model="offline", pace=0).plan({
            ...     "costs": Task("general-purpose", "What does it cost?"),
            ...     "risks": Task("general-purpose", "What are the risks?"),
            ...     "report": Task("general-purpose", "Write one line from {{costs}} {{risks}}"),
            ... })
            >>> fixed = run.rerun("costs", result="It costs 12 euros.")
            >>> [task.reused for task in fixed.tasks]
            [False, True, False]
        """
        edit = reruns.new_edit(prompt, model, agent, result)
        started = reruns.start_rerun(self._sessions, self._state, task, edit, background=background)
        run = run_handle(self._sessions, started)
        return run if background else run.wait()

    def ask(self, task: int | str, question: str, *, background: bool = False) -> "Run":
        """Put a question to a subagent that has finished, in a new fork. It remembers its work.

        Args:
            task: The number on its card, its id, or its label in a plan.
            question: What to ask. To ask more, use the answer's `session.send`.
            background: Return at once, while the run goes on.

        Example:
            >>> from agentbook import Book, Task
            >>> book = Book(model="offline", pace=0)
            >>> run = book.plan({"costs": Task("general-purpose", "What does it cost?")})
            >>> run.ask(1, "Where did you look?").status
            'done'
        """
        started = reruns.start_follow_up(
            self._sessions, self._state, task, question, background=background
        )
        run = run_handle(self._sessions, started)
        return run if background else run.wait()

    def diff(self, other: "Run") -> "RunDiff":
        """Line up two runs task by task, and show where they first part.

        Args:
            other: The run to set against this one, such as a rerun of it.

        Example:
            >>> from agentbook import Book, Task
            >>> book = Book(model="offline", pace=0)
            >>> run = book.plan({"costs": Task("general-purpose", "What does it cost?")})
            >>> fixed = run.rerun("costs", prompt="What does the ferry cost?")
            >>> [(pair.state, pair.changes) for pair in run.diff(fixed).tasks]
            [('changed', ['prompt', 'answer'])]
        """
        if not isinstance(other, Run):
            raise UsageError(f"diff() got a {type(other).__name__}. Pass another Run.")
        from agentbook.api.reports import RunDiff
        from agentbook.views.run_diff import RunDiffView

        return RunDiff(RunDiffView(self._state.record, state_of(other).record))

    def blame(self, score: Any, *, repeats: int = 4, model: str | None = None) -> "Blame":
        """Find the task that made the run go wrong, by rerunning tasks until the score is repaired.

        All reruns share one `usd` limit. This run stays as it is.

        Args:
            score: A function of a run that returns a number or a bool, or one of `scorers`. Higher
                is better.
            repeats: How many reruns clear a task. One that does better is rerun more often.
            model: A stronger model to rerun each task on. By default, its own.

        Example:
            >>> from agentbook import AgentDefinition, Book, StepText, Task
            >>> prices = iter([999])
            >>> def steps(context):
            ...     yield StepText(f"{next(prices, 12)} euros")
            >>> book = Book(model="offline", pace=0)
            >>> _ = book.define(AgentDefinition(name="pricer", description="Prices.", steps=steps))
            >>> run = book.plan({"risk": Task("general-purpose", "?"), "cost": Task("pricer", "?")})
            >>> run.blame(lambda run: "12 euros" in run.text).task.description
            'cost'
        """
        from agentbook.api.reports import Blame
        from agentbook.engine.blame import BlameExperiment

        as_handle = partial(run_handle, self._sessions)
        experiment = BlameExperiment(self._sessions, self._state, score, repeats, model, as_handle)
        view, best = experiment.find_culprit(), experiment.best_rerun()
        return Blame(view, as_handle(best) if best else None)

    def tell(self, message: str, *, task: int | str | None = None) -> None:
        """Give a running agent a message, which it reads before its next request.

        Args:
            message: What it should know.
            task: The number on its card, its id, or its label in a plan. By default, the top agent.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0.3)
            >>> live = book.spawn("general-purpose", "What does it cost?", background=True)
            >>> live.tell("Use euros.")
            >>> live.wait().status
            'done'
        """
        steering.tell(self._state, message, task)

    def cancel(self, *, task: int | str | None = None) -> None:
        """Stop the run, or one of its tasks, and keep what has finished.

        Args:
            task: Stop only this task and those below it. Its parent is told, and the rest go on.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=60)
            >>> run = book.spawn("general-purpose", "What is here?", background=True)
            >>> run.cancel()
            >>> run.wait().status
            'cancelled'
        """
        if task is None:
            waiting.cancel([self._state])
        else:
            steering.cancel_task(self._state, task)

    def save(self, path: str | Path) -> None:
        """Write the run to a file.

        Args:
            path: `.html` for the explorer, or `.svg`, `.mmd` (Mermaid) or `.graphml` for the graph.

        Example:
            >>> from agentbook import Book
            >>> run = Book(model="offline", pace=0).spawn("general-purpose", "What is here?")
            >>> run.save("run.html")
        """
        exports.save(dated(self._state.output_view(), self._state), Path(path))

    def diagnose(self) -> list[Diagnosis]:
        """Find what went wrong in how the work was shared out, with the evidence and the fix.

        Example:
            >>> from agentbook import Book
            >>> run = Book(model="offline", pace=0).spawn("general-purpose", "What is here?")
            >>> for diagnosis in run.diagnose():
            ...     print(diagnosis.evidence, diagnosis.fix)
        """
        return _Diagnoses(self._state.view().diagnoses)

    def to_pandas(self) -> Any:
        """Return a DataFrame with a row for each task, by its number in the graph.

        Example:
            >>> from agentbook import Book, Task
            >>> book = Book(model="offline", pace=0)
            >>> run = book.plan({"look": Task("general-purpose", "What is here?")})
            >>> run.to_pandas().loc[1, "status"]
            'done'
        """
        rows = exports.task_rows(self._state.view())
        return exports.data_frame(exports.TASK_COLUMNS, rows, first=1)

    def __await__(self) -> Generator[Any, None, Self]:
        yield from waiting.until_ended([self._state]).__await__()
        raise_if_failed(self)
        return self

    def __repr__(self) -> str:
        record = self._record
        return (
            f"<Run of {record.top.agent}: {labels.run_status(record)}, {len(record.tasks)} tasks>"
        )

    @property
    def _record(self) -> RunRecord:
        """The state's record, with a `Changes` on each task that has changed files."""
        record, worktrees = self._state.record, self._state.store.folder.worktrees
        if record is not self._record_with_changes:
            for task in record.everyone:
                task.changes = task.changed and Changes(changes_of(task.changed, worktrees))
            self._record_with_changes = record
        return record


class Session(Handle[SessionState]):
    """A conversation with a top agent: a chain of turns, each of which is a `Run`.

    You get it from `book.sessions`, `book.open`, `run.session` or `fork`.

    Example:
        >>> from agentbook import Book
        >>> book = Book(model="offline", pace=0)
        >>> _ = book.spawn("general-purpose", "What is here?", session="base")
        >>> book.sessions["base"]
        <Session 'base': general-purpose, 1 turn>
    """

    def __init__(self, sessions: Sessions, state: SessionState) -> None:
        super().__init__(state)
        self._sessions = sessions

    @property
    def name(self) -> str:
        """Its key in `book.sessions`."""
        return self._state.name

    @property
    def runs(self) -> list[Run]:
        """One for each turn, those from before a fork included."""
        return [run_handle(self._sessions, run) for run in self._state.turns]

    @property
    def messages(self) -> list[Json]:
        """A copy of the history of the turns that have ended, in the API's shape."""
        head = self._state.head
        return deepcopy(head.checkpoint.state.history.messages()) if head else []

    @property
    def changes(self) -> Changes | None:
        """What its turns have changed in a worktree of its own, and that waits to be applied."""
        own = (run.changes for run in reversed(self.runs) if run.session is self)
        return next((changes for changes in own if changes and state_of(changes).is_pending), None)

    def send(self, prompt: str, *, params: Any = None, background: bool = False) -> Run:
        """Add a turn. If the session is busy, it starts when the turn before it has ended.

        Args:
            prompt: The next message to the session's agent.
            params: Data for an agent that has an input schema.
            background: Return at once, while the run goes on.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> session = book.spawn("general-purpose", "What is here?").session
            >>> _ = session.send("And what is missing?")
            >>> len(session.runs)
            2
        """
        spec = RunSpec(self._state.top_agent, prompt, params, background=background)
        self._sessions.engine.registry.refresh()
        (started,) = self._sessions.start([(self._state, spec)])
        run = run_handle(self._sessions, started)
        return run if background else run.wait()

    def fork(
        self, name: str, *, at: int | None = None, model: str | None = None, compact: bool = False
    ) -> "Session":
        """Make a new session that shares the turns so far, and nothing after them.

        Args:
            name: The fork's name. It replaces any session of that name.
            at: How many of the first turns to keep. By default, all.
            model: The model of the fork's turns.
            compact: Give its model a summary and the findings in place of the history.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> base = book.spawn("general-purpose", "What is here?").session
            >>> alt = base.fork("alt")
            >>> _ = alt.send("Say it in one line.")
            >>> len(base.runs), len(alt.runs)
            (1, 2)
        """
        fork = self._sessions.fork(self._state, name, at, model, compact=compact)
        return session_handle(self._sessions, fork)

    def recover(self, *, background: bool = False, without_policy: bool = False) -> Run:
        """Complete its last run, where a crash, an interrupt or a failure cut that short.

        Subagents that had finished are not run again, unless the response that asked for them
        had not. No other tool call is run again either.

        Args:
            background: Return at once, while the run goes on.
            without_policy: Go on although this book lacks the run's `approve` or `after_tool`.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0.1)
            >>> run = book.spawn("general-purpose", "What is here?", background=True)
            >>> run.cancel()
            >>> run.session.recover().status
            'done'
        """
        started = self._sessions.recover(
            self._state, background=background, without_policy=without_policy
        )
        run = run_handle(self._sessions, started)
        return run if background else run.wait()

    def rename(self, name: str) -> None:
        """Give it another name, in the book and in the store.

        Args:
            name: A name that no other session of the book has.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> book.spawn("general-purpose", "What is here?").session.rename("survey")
            >>> list(book.sessions)
            ['survey']
        """
        self._sessions.rename(self._state, name)

    def delete(self) -> None:
        """Remove it from the book and the store. Its forks keep the turns that they share.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> book.spawn("general-purpose", "What is here?").session.delete()
            >>> list(book.sessions)
            []
        """
        self._sessions.delete(self._state)

    def save(self, path: str | Path) -> None:
        """Write the session, with its forks, as one page.

        Args:
            path: A file whose name ends in `.html`.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> book.spawn("general-purpose", "What is here?").session.save("session.html")
        """
        exports.save(dated(self._state.output_view(), self._state), Path(path))

    def __repr__(self) -> str:
        turns = labels.count(self._state.length, "turn")
        return f"<Session {self.name!r}: {self._state.agent or 'a plan'}, {turns}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        state = self._state
        records = [run.record for run in state.turns]
        bundle = bundles.of_session(state.name, state.origin, state.model, records)
        if note := date_note(state.turns):
            return {
                kind: f"{bundle[kind]}\n{text}" for kind, text in bundles.of_remark(note).items()
            }
        return bundle


def run_handle(sessions: Sessions, state: RunState) -> Run:
    """The one `Run` of a state, so that users can compare runs with `is`."""
    with _making_handles:
        if not isinstance(state.handle, Run):
            state.handle = Run(sessions, state)
        return state.handle


def session_handle(sessions: Sessions, state: SessionState) -> Session:
    """The one `Session` of a state."""
    with _making_handles:
        if not isinstance(state.handle, Session):
            state.handle = Session(sessions, state)
        return state.handle


def raise_if_failed(run: Run) -> None:
    """A plan raises nothing, because the answers of its other tasks are still of use."""
    state = state_of(run)
    state.give_new_warnings()
    top = state.record.top
    if top.status == "failed" and state.session:
        raise RunError(f"{top.agent} failed: {top.error}", run)


@templates.why_no_answer.register
def _why_run_has_no_answer(run: Run) -> str | None:
    waiting.block([state_of(run)])
    if run.status in ("cancelled", "failed") or not (run.text or run.output is not None):
        return f"it ended as {run.status}"
    return None


@templates.as_text.register
def _run_as_text(run: Run) -> str:
    """`{{run}}` inserts the answer, and the subagents' findings that the answer lacks."""
    own = state_of(run).record.top.findings
    others = [finding for finding in run.findings if finding not in own]
    return f"{run.text}\n\n<findings>\n{to_json(others)}\n</findings>" if others else run.text
