"""agentbook: define agents, let a coordinator delegate, see what ran, and fork to compare.

The names exported here, and the magics, are the public surface. Every module is private.
"""

from typing import Any

from agentbook import scorers
from agentbook.book import Book
from agentbook.comparison import Comparison
from agentbook.core.actions import STEP, STEP_ALL, StepText, Task, ToolCall
from agentbook.core.definitions import AgentDefinition
from agentbook.core.errors import AgentbookError, RunError, UsageError
from agentbook.core.findings import Finding
from agentbook.core.limits import Limits
from agentbook.run import Run
from agentbook.session import Session
from agentbook.tools.functions import tool
from agentbook.trials.design import Branch

__all__ = [
    "STEP",
    "STEP_ALL",
    "AgentDefinition",
    "AgentbookError",
    "Book",
    "Branch",
    "Comparison",
    "Finding",
    "Limits",
    "Run",
    "RunError",
    "Session",
    "StepText",
    "Task",
    "ToolCall",
    "UsageError",
    "scorers",
    "tool",
]


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext agentbook` calls."""
    from agentbook.magics.extension import load

    load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from agentbook.magics.extension import unload

    unload(shell)
