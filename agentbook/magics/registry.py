"""The magics as IPython sees them, with their `?` help."""

import importlib
import textwrap
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import (
    Magics,
    cell_magic,
    line_cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

from agentbook import waiting
from agentbook.book import Book
from agentbook.comparison import Comparison
from agentbook.core.errors import AgentbookError, UsageError, shorten
from agentbook.core.registry import UnknownNameError
from agentbook.magics import agents, commands, flags, forks, labs, launches, sessions, tasks
from agentbook.magics.awaiting import caught_interrupts
from agentbook.magics.live import Output, PlainOutput
from agentbook.magics.notebook import Notebook
from agentbook.magics.options import help_for, parse_whole
from agentbook.run import Run
from agentbook.session import Session
from agentbook.views import bundles
from agentbook.views.escaping import printable

Method = TypeVar("Method", bound=Callable[..., Any])
_STARTERS = {
    "spawn": launches.spawn,
    "fork": forks.fork,
    "tasks": tasks.tasks,
    "sessions": sessions.sessions,
}


def _documented(method: Method) -> Method:
    """Add the options to the help, and keep IPython from expanding `$5` and `{x}` in the line."""
    first, _, rest = (method.__doc__ or "").partition("\n")
    sections = {
        "Options": flags.OF_MAGIC[method.__name__],
        "Options of an entry": flags.OF_ENTRY.get(method.__name__),
    }
    tables = (f"{title}:\n{help_for(options)}" for title, options in sections.items() if options)
    method.__doc__ = "\n\n".join([f"{first}\n{textwrap.dedent(rest)}".rstrip(), *tables])
    return no_var_expand(method)


@contextmanager
def _errors_on_one_line() -> Iterator[None]:
    """The cell still fails, which stops Run All, but our frames would tell the user nothing."""
    try:
        yield
    except (AgentbookError, KeyboardInterrupt) as error:
        shown: Any = UsageError(str(error)) if isinstance(error, UnknownNameError) else error
        message = str(error).partition("\n")[0] or "Stopped. What had finished is kept: see %dag."
        shown._render_traceback_ = lambda: [
            printable(f"{type(shown).__name__}: {shorten(message, 1000)}")
        ]
        raise shown from None


@magics_class
class AgentbookMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.notebook = Notebook(shell)
        self.book = Book()
        self.book._engine.roster.host = self.notebook
        self._last: Run | Comparison | None = None

    @line_magic
    @_documented
    def agentbook(self, line: str) -> Book:
        """Set the options of the notebook's Book, and return it. Alone, it shows them.

        %agentbook --model haiku --workspace papers
        book = %agentbook
        """
        with _errors_on_one_line():
            commands.configure(self.book, line, self.notebook.variables())
        return self.book

    @cell_magic
    @_documented
    def agent(self, line: str, cell: str) -> None:
        """Define an agent, or redefine it. The body is its system prompt.

        %%agent reader --tools Read,Grep --description "Finds facts in the papers."
        You read the papers and report each finding with its source.

        The body may be a Claude Code agent file. Options win over its front matter.
        """
        with _errors_on_one_line():
            agents.define(self.book, self.notebook, line, cell)

    @line_magic
    @_documented
    def agents(self, line: str) -> None:
        """List the agents, search them, or manage them.

        %agents                 all of them, those in .claude/agents too, with their sources
        %agents WORD            those whose name or description has the word
        %agents show NAME       one, with its prompt
        %agents load PATH       offer coordinators those in a file or a folder, or a found NAME
        %agents check [NAME …]  lint their names, descriptions, tools and prompts
        %agents save [NAME …]   write files for Claude Code. Default: those defined in cells.
        %agents remove NAME
        """
        with _errors_on_one_line():
            agents.agents(self.book, self.notebook, line)

    @line_cell_magic
    @needs_local_scope
    @_documented
    def spawn(
        self, line: str, cell: str | None = None, local_ns: Mapping[str, Any] | None = None
    ) -> object:
        """Run an agent on a prompt, show the graph, and return the Run.

        run = %spawn lead --session base What do the papers say about costs?

        Options stand before the prompt, which is taken as typed, except that {{name}} inserts a
        variable. `%%spawn lead` takes the prompt from its body. With no agent, the body is a plan:

        %%spawn
        @costs --agent reader: What do the papers say about costs?
        @writer: Write one page from {{costs}}.
        """
        return self._blocking("spawn", line, cell, local_ns)

    @line_cell_magic
    @needs_local_scope
    @_documented
    def fork(
        self, line: str, cell: str | None = None, local_ns: Mapping[str, Any] | None = None
    ) -> object:
        """Branch a session. %fork returns the new Session, and %%fork a Comparison.

        alt = %fork base alt --model opus

        %%fork base --repeats 5 --score citations_kept --as result
        @summary: Hand the writer a short summary.
        @records --model haiku: Hand the writer every finding with its source.
        """
        return self._blocking("fork", line, cell, local_ns)

    @line_magic
    @_documented
    def tasks(self, line: str) -> object:
        """List the background runs and the worktrees that are left, or act on one.

        %tasks
        %tasks wait [RUN]      RUN is a number in the list, a variable or a session. Default: all.
        %tasks cancel [RUN]
        %tasks diff WORKTREE   shows its changes, and returns them
        %tasks apply WORKTREE
        %tasks discard WORKTREE
        """
        return self._blocking("tasks", line, None, None)

    @line_magic
    @_documented
    def sessions(self, line: str) -> object:
        """Show the tree of stored sessions and forks, or act on one.

        %sessions
        %sessions WORD                  those whose name, agent or last prompt has the word
        %sessions open SESSION          SESSION is a name, for the newest of that name, or an id
        %sessions recover SESSION       completes a run that was cut short
        %sessions rename SESSION NAME
        %sessions delete SESSION
        """
        return self._blocking("sessions", line, None, None)

    @line_magic
    @_documented
    def dag(self, line: str) -> None:
        """Explore the last run, or a named run, comparison, or session with its forks.

        %dag
        %dag base
        %dag PATH.jsonl    imports a session of Claude Code
        """
        with _errors_on_one_line():
            subject: Run | Session | Comparison | None = self._last
            if (path := line.strip().strip("\"'")).lower().endswith(".jsonl"):
                subject = self.book.import_transcript(path)
            elif names := parse_whole(line, [], 1, "%dag [RUN, SESSION or PATH.jsonl]").words:
                subject = commands.find_subject(self.book, names[0], self.notebook.variables())
            if subject is None:
                raise UsageError("Nothing has run yet. Start with `%spawn AGENT PROMPT`.")
            if self.notebook.can_redraw and not all(run._ended.is_set() for run in subject._parts):
                self.notebook.show_live(subject, stoppable=True)
            else:
                self.notebook.show(bundles.of_scene(subject._scene()))

    @line_magic
    @_documented
    def lab(self, line: str) -> None:
        """Check your work on a lab of the course, or list the labs.

        %lab
        %lab NAME           checks the last run or comparison
        %lab NAME RUN …     checks these variables or sessions
        """
        with _errors_on_one_line():
            self.notebook.show(labs.lab(self.book, self.notebook, line, self._last))

    @line_magic
    @_documented
    def quiz(self, line: str) -> None:
        """Practise for an exam. The questions and the cards are model-written and unofficial.

        %quiz [TOPIC]             scenario questions, with why each option is right or wrong
        %quiz cards [TOPIC]       flashcards, each when it is due
        %quiz progress            what you know, by topic
        %quiz export [FILE.apkg]  the cards, for Anki
        """
        from agentbook.magics.quiz import quiz

        with _errors_on_one_line():
            quiz(self.book, self.notebook, line)

    async def awaited(self, name: str, line: str, cell: str | None = None) -> object:
        """What a top-level magic that may wait is rewritten to."""
        with (
            self._running(name, line, cell, None, is_awaited=True) as (result, runs),
            # While a cell awaits, a KeyboardInterrupt would land in the kernel's loop.
            caught_interrupts() as interrupted,
        ):
            await waiting.until_ended(runs, interrupted.is_set)
        return result

    def _blocking(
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
                # Before the run, so that its first second is neither slowed nor missed.
                for module in ("networkx", "agentbook.views.explorer.widget"):
                    importlib.import_module(module)
            variables = ChainMap(dict(local or {}), self.notebook.shell.user_ns)
            # From the first start to the first frame, an interrupt would leave runs going unseen.
            book, starts = self.book, self.book._sessions.starts
            held = starting.enter_context(caught_interrupts(lambda: book._sessions.starts > starts))
            launch = _STARTERS[name](book, self.notebook, line, cell, variables)
            result = launch.result
            if launch.bind:
                self.notebook.shell.user_ns[launch.bind] = result
            if name == "tasks" or not isinstance(result, Run | Comparison):
                starting.close()
                yield result, launch.awaited
                if launch.awaited and result is None:
                    tasks.show_listing(book, self.notebook)
                return
            self._last = result
            output = None
            try:
                output = self._output(result, background=launch.background, is_awaited=is_awaited)
                starting.close()
                if held.is_set():
                    raise KeyboardInterrupt
                yield result, [] if launch.background else result._parts
            except KeyboardInterrupt:
                waiting.cancel(result._parts)
                raise
            finally:
                if output and not launch.background:
                    output.finish()
                result._runs[0]._warn_of_faults()
            if isinstance(result, Run) and not launch.background:
                result._checked()

    def _output(
        self, subject: Run | Comparison, *, background: bool, is_awaited: bool
    ) -> Output | None:
        self.notebook.shown.append(subject)
        if self.notebook.can_redraw:
            return self.notebook.show_live(subject, stoppable=background or is_awaited)
        if background:
            self.notebook.show(bundles.of_remark("Running in the background. See %tasks and %dag."))
            return None
        return PlainOutput(subject)
