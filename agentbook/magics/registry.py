"""The magics as IPython sees them, with their `?` help."""

import textwrap
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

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

from agentbook.core.gc_tuning import gc_paused
from agentbook.magics import flags
from agentbook.magics.notebook import Notebook
from agentbook.magics.parsing import help_for

if TYPE_CHECKING:
    from agentbook.api.book import Book
    from agentbook.magics.runner import Runner

Method = TypeVar("Method", bound=Callable[..., Any])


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


@magics_class
class AgentbookMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.notebook = Notebook(shell)

    @cached_property
    def runner(self) -> "Runner":
        """The first magic imports the package, so that %load_ext costs an idle notebook nothing."""
        # The import makes enough objects to cause a full collection, which adds a fifth to it.
        with gc_paused():
            from agentbook.magics.runner import Runner

        return Runner(self.notebook)

    @line_magic
    @_documented
    def agentbook(self, line: str) -> "Book":
        """Set the options of the notebook's Book, and return it. Alone, it shows them.

        %agentbook --model haiku --workspace papers
        book = %agentbook
        """
        return self.runner.agentbook(line)

    @cell_magic
    @_documented
    def agent(self, line: str, cell: str) -> None:
        """Define an agent, or redefine it. The body is its system prompt.

        %%agent reader --tools Read,Grep --description "Finds facts in the papers."
        You read the papers and report each finding with its source.

        The body may be a Claude Code agent file. Options win over its front matter.
        """
        self.runner.agent(line, cell)

    @line_magic
    @_documented
    def agents(self, line: str) -> None:
        """List the agents, search them, or manage them.

        %agents [list]          all of them, those in .claude/agents too, with their sources
        %agents WORD            those whose name or description has the word
        %agents show NAME       one, with its prompt
        %agents load PATH       offer coordinators those in a file or a folder, or a found NAME
        %agents check [NAME …]  lint their names, descriptions, tools and prompts
        %agents save [NAME …]   write files for Claude Code. Default: those defined in cells.
        %agents remove NAME
        """
        self.runner.agents(line)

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
        return self.runner.blocking("spawn", line, cell, local_ns)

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

        %%fork base --task 3
        @sharper: Give the price in euros, with its source.
        @suppose --result: Acme charges 12 euros (acme.md:2).
        """
        return self.runner.blocking("fork", line, cell, local_ns)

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
        return self.runner.blocking("tasks", line, None, None)

    @line_magic
    @_documented
    def sessions(self, line: str) -> object:
        """Show the stored sessions, forks, comparisons and maps, or act on one.

        %sessions [list]
        %sessions [list] WORD           those whose name, agent or last prompt has the word
        %sessions open SESSION          SESSION is a name, for the newest of that name, or an id
        %sessions recover SESSION       completes a run or a comparison that was cut short
        %sessions rename SESSION NAME
        %sessions delete SESSION
        """
        return self.runner.blocking("sessions", line, None, None)

    @line_magic
    @_documented
    def dag(self, line: str) -> None:
        """Explore the last run, or a named run, comparison, or session with its forks.

        %dag
        %dag base
        %dag ID            shows a stored session or comparison, by its id in %sessions
        %dag PATH.jsonl    imports a session of Claude Code
        """
        self.runner.dag(line)

    @line_magic
    @_documented
    def lab(self, line: str) -> object:
        """Check your work on a lab of the course, or list the labs.

        %lab
        %lab NAME           checks the last run or comparison
        %lab NAME RUN …     checks these variables or sessions
        check = %lab NAME   check.passed is True, False, or None if it takes a model to tell
        """
        return self.runner.lab(line)

    @line_magic
    @_documented
    def quiz(self, line: str) -> None:
        """Practise for an exam. The built-in questions and cards are model-written and unofficial.

        %quiz [TOPIC]             scenario questions, with why each option is right or wrong
        %quiz cards [TOPIC]       flashcards, each when it is due
        %quiz exam [TOPIC]        a timed mock exam, or the one that is under way
        %quiz results [TOPIC]     the results of your last mock exam
        %quiz progress [TOPIC]    what you know, by topic
        %quiz export [FILE.apkg]  the cards, or those of a TOPIC, for Anki

        A TOPIC is one of the exam's numbers, such as 1.5, or a name, such as context.
        """
        self.runner.quiz(line)
