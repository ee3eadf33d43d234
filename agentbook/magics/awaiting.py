"""Turning a top-level magic that waits into an `await`, so that clicks reach the kernel."""

import ast
import inspect
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

WAITING_MAGICS = ("spawn", "fork", "tasks", "sessions")
_AWAITED = "await get_ipython().magics_manager.registry['AgentbookMagics'].runner.awaited"
_CALLS = ("get_ipython().run_line_magic", "get_ipython().run_cell_magic")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


class Awaiting:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell

    def __call__(self, lines: list[str]) -> list[str]:
        if not any(call in line for line in lines for call in _CALLS):
            return lines
        try:
            tree = ast.parse("".join(lines))
        except (SyntaxError, ValueError):
            return lines
        physical = "".join(lines).split("\n")
        calls = [node for node in _top_level(tree) if _is_waiting_magic(node)]
        if not (calls and self._can_await()):
            return lines
        for call in reversed(calls):
            # The parser counts columns in bytes.
            line, function = physical[call.lineno - 1].encode(), call.func
            awaited = (
                line[: function.col_offset] + _AWAITED.encode() + line[function.end_col_offset :]
            )
            physical[call.lineno - 1] = awaited.decode()
        return "\n".join(physical).splitlines(keepends=True)

    def before_cell(self, info: Any) -> None:
        """Keep the rest of a cell interruptible that only our `await` made asynchronous.

        In such a cell the kernel turns an interrupt into a cancellation, which blocking code
        never notices. The kernel puts its own handler back when the cell ends.
        """
        cell = getattr(info, "transformed_cell", None) or ""
        if _AWAITED in cell and self._can_await():
            without_ours = cell.replace(_AWAITED, "print")
            if not self._shell.should_run_async(without_ours, transformed_cell=without_ours):
                signal.signal(signal.SIGINT, signal.default_int_handler)

    def _can_await(self) -> bool:
        """Only in a kernel's outermost cell. `%%time` and the like compile their own code."""
        from agentbook.runtime.bridge import running_loop

        frame = inspect.currentframe()
        while frame and frame.f_code is not InteractiveShell.run_code.__code__:
            frame = frame.f_back
        in_main_thread = threading.current_thread() is threading.main_thread()
        has_loop = hasattr(self._shell, "kernel") and running_loop() is not None
        return frame is None and in_main_thread and has_loop and bool(self._shell.autoawait)


@contextmanager
def caught_interrupts(holds: Callable[[], bool] = lambda: True) -> Iterator[threading.Event]:
    """While `holds`, an interrupt sets the event and raises nothing."""
    interrupted = threading.Event()

    def catch(*_: object) -> None:
        if not holds():
            raise KeyboardInterrupt
        interrupted.set()

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, catch))
        yield interrupted


def _top_level(node: ast.AST) -> Iterator[ast.Call]:
    """Calls that are a whole statement, or the value of one, outside any function."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Expr | ast.Assign) and isinstance(child.value, ast.Call):
            yield child.value
        elif not isinstance(child, _SCOPES):
            yield from _top_level(child)


def _is_waiting_magic(call: ast.Call) -> bool:
    name = call.args[0] if call.args else None
    return (
        ast.unparse(call.func) in _CALLS
        and isinstance(name, ast.Constant)
        and name.value in WAITING_MAGICS
    )
