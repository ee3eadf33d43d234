"""The script that a book lives in, where no notebook is its host."""

import sys
import warnings
from collections.abc import Mapping
from typing import Any


class ScriptHost:
    cell: tuple[str, object] | None = None

    def variables(self) -> Mapping[str, Any]:
        return vars(sys.modules["__main__"])

    def warn(self, message: str) -> None:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("agentbook."):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, stacklevel=level)

    def can_ask(self) -> bool:
        # A kernel puts its own method in the place of input(), and says whether it is answered.
        kernel = getattr(input, "__self__", None)
        return bool(getattr(kernel, "_allow_stdin", sys.stdin and sys.stdin.isatty()))
