"""Hooks agentbook into an IPython shell, and unhooks it again."""

from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary

from IPython.core.completer import CompletionContext, SimpleMatcherResult, context_matcher

from agentbook.magics.registry import AgentbookMagics
from agentbook.magics.transformers import Awaiting, protect

_undo: WeakKeyDictionary[Any, ExitStack] = WeakKeyDictionary()


def load(shell: Any) -> None:
    # `%reload_ext` keeps the book, with its agents and sessions.
    magics = shell.magics_manager.registry.get("AgentbookMagics") or AgentbookMagics(shell)
    shell.register_magics(magics)
    notebook, awaiting = magics.notebook, Awaiting(shell)
    undo = _undo[shell] = ExitStack()
    undo.callback(notebook.close_bridge)
    undo.callback(notebook.executed.watch())

    def complete(context: CompletionContext) -> SimpleMatcherResult:
        if "%" not in context.full_text:
            return {"completions": []}
        from agentbook.magics.completion import completions

        return completions(magics.runner.book, context)

    for hooks, hook in (
        (shell.input_transformers_cleanup, protect),
        (shell.input_transformers_post, awaiting),
        (shell.Completer.custom_matchers, context_matcher(identifier="agentbook")(complete)),
    ):
        hooks.insert(0, hook)
        undo.callback(hooks.remove, hook)

    for event, callback in (
        ("pre_run_cell", notebook.before_cell),
        ("pre_run_cell", awaiting.before_cell),
        ("post_run_cell", notebook.after_cell),
    ):
        shell.events.register(event, callback)
        undo.callback(shell.events.unregister, event, callback)

    def draw_once(subject: Any) -> None:
        from agentbook.magics.subjects import subject_of

        if subject not in notebook.shown:
            notebook.show_subject(subject_of(subject))

    def show_once(verdict: Any) -> None:
        from agentbook.study.verdicts import bundle_of

        if verdict not in notebook.shown:
            notebook.show(bundle_of(verdict))

    formatter = shell.display_formatter.ipython_display_formatter
    for kind, show in (
        ("agentbook.api.session.Run", draw_once),
        ("agentbook.api.comparison.Comparison", draw_once),
        ("agentbook.study.verdicts.Verdict", show_once),
    ):
        formatter.for_type(kind, show)
        undo.callback(formatter.pop, kind)


def unload(shell: Any) -> None:
    _undo.pop(shell).close()
