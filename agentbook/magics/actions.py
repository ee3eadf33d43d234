"""Serves the inspector's actions (rerun, ask, tell and cancel), and the cases that a grid opens.

An action makes the call that the line beside its button shows (`views/explorer/actions.js`).
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol
from uuid import uuid4
from weakref import WeakValueDictionary

from agentbook.api.book import Book
from agentbook.api.displaying import store_address
from agentbook.api.handles import state_of
from agentbook.api.session import Run, run_handle
from agentbook.core.errors import AgentbookError, UsageError
from agentbook.engine.state import RunState, SessionState
from agentbook.magics.expressions import book_of, expression_for
from agentbook.magics.subjects import Subject
from agentbook.views.explorer.embedding import packed_runs
from agentbook.views.explorer.entries import editable_texts
from agentbook.views.live import BridgeOutput, Viewer
from agentbook.views.output_view import OutputView

if TYPE_CHECKING:
    from agentbook.engine.comparisons import ComparisonState
    from agentbook.views.explorer.bridge import Bridge, Reply
    from agentbook.views.explorer.widget import Message


class ActionHost(Protocol):
    """What the actions need of the notebook."""

    book: Book | None

    def variables(self) -> Mapping[str, Any]: ...

    def serving_click(self) -> AbstractContextManager[list[str]]: ...

    def cell_showing(self, run: RunState) -> str: ...

    def add_below(self, output: BridgeOutput, run: RunState, cell: str) -> None: ...


class Actions:
    def __init__(self, notebook: ActionHost) -> None:
        self._notebook = notebook
        self._token = uuid4().hex
        self._bridge: Bridge | None = None
        self._runs: WeakValueDictionary[str, RunState] = WeakValueDictionary()
        """By id, the runs that have been shown."""
        self._comparisons: WeakValueDictionary[str, ComparisonState] = WeakValueDictionary()
        """By id, the comparisons that have been shown."""
        self._outputs: WeakValueDictionary[str, BridgeOutput] = WeakValueDictionary()
        """By the id of the request that started it, each run that is shown below another."""

    def open_bridge(self) -> None:
        from agentbook.views.explorer.bridge import Bridge

        if not (self._bridge and self._bridge.is_open):
            self._bridge = Bridge(self._token, self._serve)

    def close_bridge(self) -> None:
        if self._bridge:
            self._bridge.close()
            self._bridge = None

    def viewer_for(self, subject: Subject, assigned_to: str | None = None) -> Viewer:
        """Views of the subject whose inspectors can act on its runs.

        `assigned_to` is the variable that the running cell gives the run to, if it succeeds.
        """
        self._runs.update({run.log.id: run for run in subject.all_runs})
        if not isinstance(subject, RunState | SessionState):
            self._comparisons[subject.id] = subject
        # The magics reach only their own book. Another book's runs are found through that book.
        book = self._notebook.book
        store = book and state_of(book).engine.store
        address = store_address(subject, magics=all(run.store is store for run in subject.all_runs))
        return lambda: self._with_actions(
            replace(subject.output_view(), address=address), subject, assigned_to
        )

    def _with_actions(
        self, output: OutputView, subject: Subject, assigned_to: str | None = None
    ) -> OutputView:
        # Early stopping and `resume` start runs after a comparison was first shown.
        if any(panel.address and panel.address.id not in self._runs for panel in output.panels):
            self._runs.update({run.log.id: run for run in subject.all_runs})
        expressions = {}
        for panel in output.panels:
            if panel.address and (run := self._runs.get(panel.address.id)):
                is_assigned = run is subject and panel.record.status in ("done", "limited")
                if expression := (is_assigned and assigned_to) or self._expression_for(run):
                    expressions[run.log.id] = expression
        return replace(output, expressions=expressions, bridge=self._bridge and self._token)

    def _serve(self, request: Message, reply: Reply) -> None:
        if request["type"] == "click":
            if output := self._outputs.get(request["output"]):
                output.frames.receive(request["click"])
            return
        try:
            if request["type"] == "case":
                reply({"packed": self._runs_of_case(request), "isLast": True})
            else:
                self._act(request, reply)
        except AgentbookError as error:
            reply({"error": str(error), "isLast": True})
        except Exception as error:
            # The inspector must not wait for ever. The traceback goes to the front end's log.
            reply({"error": f"{type(error).__name__}: {error}", "isLast": True})
            raise

    def _runs_of_case(self, request: Message) -> str:
        comparison = self._comparisons.get(request["comparison"])
        if comparison is None or comparison.is_deleted:
            raise UsageError("The kernel no longer has this comparison.")
        output = comparison.group_view(request["case"], request["repeat"])
        return packed_runs(self._with_actions(output, comparison))

    def _act(self, request: Message, reply: Reply) -> None:
        run, task, text = self._run(request["run"]), request["task"], request["text"]
        match request["type"]:
            case "describe":
                whole = {"text": editable_texts(run.task(task))[text]} if text else {}
                reply({"expression": self._expression_for(state_of(run)), "isLast": True} | whole)
            case "tell":
                run.tell(text, task=task or None)
                reply({"done": "Sent.", "isLast": True})
            case "cancel":
                run.cancel(task=task)
                status = run.task(task).status
                has_other_end = status in ("done", "failed", "limited")
                done = f"It had already ended as {status}." if has_other_end else "Cancelled."
                reply({"done": done, "isLast": True})
            case _:
                self._start(run, request, reply)

    def _start(self, run: Run, request: Message, reply: Reply) -> None:
        """Start a rerun or a question. It goes in the background, so that clicks still arrive."""
        action, task, text = request["type"], request["task"], request["text"]
        with self._notebook.serving_click() as warnings:
            if action == "ask":
                new = run.ask(task, text, background=True)
            elif action == "result":
                new = run.rerun(task, result=text, background=True)
            else:
                new = run.rerun(task, prompt=text, background=True)
        state, cell = state_of(new), self._notebook.cell_showing(state_of(run))
        first_reply = {"done": "The new run is shown below.", "warnings": warnings}
        if state.context and (place := state.context.guards.questions_at):
            first_reply["place"] = place
        output = BridgeOutput(state, self.viewer_for(state), cell, reply, first_reply)
        self._outputs[request["id"]] = output
        self._notebook.add_below(output, state, cell)

    def _run(self, id: str) -> Run:
        if state := self._runs.get(id):
            if isinstance(state.handle, Run):
                return state.handle
            if book := book_of(state, self._notebook.variables(), self._notebook.book):
                return run_handle(state_of(book).sessions, state)
        raise UsageError("The kernel no longer has this run. Run its cell again.")

    def _expression_for(self, run: RunState) -> str | None:
        return expression_for(run, self._notebook.variables(), self._notebook.book)
