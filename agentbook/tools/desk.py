"""What the tools of one task work with, and leave behind until the task ends."""

import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from agentbook.tools.workspace import Workspace


@dataclass
class Desk:
    agent: str
    workspace: Workspace
    sandbox: str | None
    """The bubblewrap program that commands run under, if any."""
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)
    kept: dict[str, Any] = field(default_factory=dict)
    """By tool, what it keeps between its calls."""
    _numbers: "count[int]" = field(default_factory=lambda: count(1))

    @cached_property
    def scratch(self) -> Path:
        """The task's own temporary folder."""
        folder = tempfile.TemporaryDirectory(prefix="agentbook-", ignore_cleanup_errors=True)
        return Path(self.cleanup.enter_context(folder))

    def new_log(self) -> BinaryIO:
        """A file for a process's output, where the agent can search what was cut from a result."""
        path = self.scratch / f"output-{next(self._numbers)}.txt"
        # An earlier command could have left a link in its place.
        path.unlink(missing_ok=True)
        return path.open("x+b", buffering=0)
