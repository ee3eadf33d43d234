"""What the magics do: call the notebook's one book, wait, and show the outcome."""

import importlib
import signal
import threading
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from agentbook.api.book import Book
from agentbook.api.displaying import Explorable
from agentbook.api.handles import state_of
from agentbook.api.session import Run, raise_if_failed
from agentbook.core.errors import AgentbookError, UnknownNameError, UsageError, shorten
from agentbook.engine import waiting
from agentbook.magics import agents
from agentbook.magics.notebook import Notebook
from agentbook.magics.parsing import parse_whole
from agentbook.magics.settings import configure
from agentbook.magics.subjects import (
    Launch,
    Subject,
    everything_run,
    find_stored,
    find_subject,
    subject_of,
)
from agentbook.views import bundles
from agentbook.views.escaping import printable
from agentbook.views.live import CellOutput, PlainOutput, WidgetOutput


@contextmanager
def _errors_on_one_line() -> Iterator[None]:
    """Show an error without agentbook's frames. The cell still fails, which stops Run All."""
    try:
        yield
    except (AgentbookError, KeyboardInterrupt) as error:
        shown: Any = UsageError(str(error)) if isinstance(error, UnknownNameError) else error
        message = str(error).partition("\n")[0] or "Stopped. What had finished is kept: see %dag."
        shown._render_traceback_ = lambda: [
            printable(f"{type(shown).__name__}: {shorten(message, 1000)}")
        ]
        raise shown from None


@contextmanager
def _caught_interrupts(holds: Callable[[], bool] = lambda: True) -> Iterator[threading.Event]:
    """For as long as `holds()` is true, an interrupt sets the event and raises nothing."""
    interrupted = threading.Event()

    def catch(*_: object) -> None:
        if not holds():
            raise KeyboardInterrupt
        interrupted.set()

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, catch))
        yield interrupted


class Runner:
    def __init__(self, notebook: Notebook) -> None:
        self.notebook = notebook
        self.book = notebook.book = Book()
        state_of(self.book).engine.registry.host = notebook

    @_errors_on_one_line()
    def agentbook(self, line: str) -> Book:
        configure(self.book, line, self.notebook.variables())
        return self.book

    @_errors_on_one_line()
    def agent(self, line: str, cell: str) -> None:
        agents.define(self.book, self.notebook, line, cell)

    @_errors_on_one_line()
    def agents(self, line: str) -> None:
        agents.agents(self.book, self.notebook, line)

    @_errors_on_one_line()
    def lab(self, line: str) -> object:
        from agentbook.magics.labs import lab

        return lab(self.book, self.notebook, line)

    @_errors_on_one_line()
    def quiz(self, line: str) -> None:
        from agentbook.magics.quiz import quiz

        quiz(self.book, self.notebook, line)

    @_errors_on_one_line()
    def dag(self, line: str) -> None:
        subject = self.notebook.last
        if (path := line.strip().strip("\"'")).lower().endswith(".jsonl"):
            subject = state_of(self.book.import_transcript(path))
        elif names := parse_whole(line, [], 1, "%dag [RUN, SESSION, ID or PATH.jsonl]").words:
            name, variables = names[0], self.notebook.variables()
            is_named = name in variables or name in self.book.sessions
            stored = None if is_named else find_stored(self.book, name)
            subject = stored or find_subject(self.book, name, variables)
        if subject is None:
            if not (started := everything_run(self.book, None)):
                raise UsageError("Nothing has run yet. Start with `%spawn AGENT PROMPT`.")
            subject = started[-1]
        self.notebook.show_subject(subject)

    async def awaited(self, name: str, line: str, cell: str | None = None) -> object:
        """What a top-level magic that may wait is rewritten to."""
        with (
            self._running(name, line, cell, None, is_awaited=True) as (result, runs),
            # While a cell awaits, a KeyboardInterrupt would land in the kernel's loop.
            _caught_interrupts() as interrupted,
        ):
            await waiting.until_ended(runs, interrupted.is_set)
        return result

    def blocking(
        self, name: str, line: str, cell: str | None, local: Mapping[str, Any] | None
    ) -> object:
        with self._running(name, line, cell, local, is_awaited=False) as (result, runs):
            waiting.block(runs)
        return result

    @contextmanager
    def _running(
        self,
        name: str,
        line: str,
        cell: str | None,
        local: Mapping[str, Any] | None,
        *,
        is_awaited: bool,
    ) -> Iterator[tuple[object, Sequence[waiting.Cancellable]]]:
        """Start a magic's work, and yield its result and the runs that the caller must wait for."""
        with _errors_on_one_line(), ExitStack() as starting:
            if self.notebook.can_redraw:
                # This is imported first, so that the run's first second is shown at full speed.
                importlib.import_module("agentbook.views.explorer.widget")
            # Each of these magics is a function in a module of the same name.
            start = getattr(importlib.import_module(f"agentbook.magics.{name}"), name)
            variables = ChainMap(dict(local or {}), self.notebook.shell.user_ns)
            # An interrupt is held back until the first frame. Otherwise runs would go on unseen.
            book, book_sessions = self.book, state_of(self.book).sessions
            starts = book_sessions.starts
            held = starting.enter_context(_caught_interrupts(lambda: book_sessions.starts > starts))
            launch: Launch = start(book, self.notebook, line, cell, variables)
            result = launch.result
            if launch.bind:
                self.notebook.shell.user_ns[launch.bind] = result
            if name == "tasks" or not isinstance(result, Explorable):
                starting.close()
                yield result, launch.awaited
                if launch.awaited and result is None:
                    from agentbook.magics.tasks import show_listing

                    show_listing(book, self.notebook)
                return
            subject = self.notebook.last = subject_of(result)
            self.notebook.shown.append(result)
            output = None
            try:
                variable = self.notebook.variable_assigned(name, line)
                output = self._output(
                    subject, variable, background=launch.background, is_awaited=is_awaited
                )
                starting.close()
                if held.is_set():
                    raise KeyboardInterrupt
                yield result, [] if launch.background else subject.parts
            except KeyboardInterrupt:
                waiting.cancel(subject.parts)
                raise
            else:
                # As an interrupt does, Stop fails the cell, so that queued cells do not run.
                if isinstance(output, WidgetOutput) and output.was_stopped:
                    raise KeyboardInterrupt
            finally:
                if output and not launch.background:
                    output.finish()
                for fault in state_of(book).engine.store.new_faults():
                    self.notebook.warn(fault)
                # The run's output has shown these.
                state_of(book).engine.window_warnings.clear()
            if isinstance(result, Run) and not launch.background:
                raise_if_failed(result)

    def _output(
        self, subject: Subject, variable: str | None, *, background: bool, is_awaited: bool
    ) -> CellOutput | None:
        if self.notebook.can_redraw:
            # A background run is in its variable at once, and may have left it when it ends.
            return self.notebook.show_live(
                subject,
                stoppable=background or is_awaited,
                assigned_to=None if background else variable,
            )
        if background:
            self.notebook.show(bundles.of_remark("Running in the background. See %tasks and %dag."))
            return None
        return PlainOutput(subject)
