"""The changes in an agent's worktree, until the user applies or discards them."""

import warnings
from collections.abc import Callable
from pathlib import Path

from agentbook.analysis.diffs import with_readable_names
from agentbook.core import events
from agentbook.core.errors import UsageError
from agentbook.views.labels import Fate
from agentbook.workspaces.worktree import Worktree, in_use, transaction_for

RECORDED = "of-a-recording"
"""The name of the worktree of changes that come from a recording. It never exists."""


class ChangeSet:
    def __init__(self, worktree: Worktree, event: events.Changed | None = None) -> None:
        self.worktree = worktree
        self.name = worktree.folder.name
        self._last_seen = (list(event.files), event.diff) if event else ([], "")

    @property
    def is_pending(self) -> bool:
        """Whether it has been neither applied nor discarded."""
        return self.worktree.exists

    def files_and_diff(self) -> tuple[list[str], str]:
        """They are read from the worktree, or remembered if that is gone or in use."""
        if self._is_readable:
            self._last_seen = self.worktree.changes()
        files, diff = self._last_seen
        return files, with_readable_names(diff)

    def fate_of(self, diff: str) -> Fate:
        """What has become of `diff`, which the worktree once had. This runs no git."""
        if self.name == RECORDED:
            return "recorded"
        if not self.is_pending:
            return "gone"
        # A run's record may hold only the start of a long diff.
        applied = with_readable_names(self.worktree.applied_diff())
        is_applied = diff and applied.startswith(with_readable_names(diff))
        return "applied" if is_applied else "pending"

    def left_out(self) -> list[str]:
        """The work in the worktree that its diff does not hold, such as a stash."""
        return self.worktree.left_out() if self._is_readable else []

    def apply(self) -> None:
        if self.name == RECORDED:
            raise UsageError("These changes are a recording's. They can be read, and not applied.")
        if news := transaction_for(self.worktree.folder.parent).recover():
            warnings.warn(news, stacklevel=3)
        if not self.is_pending:
            raise UsageError(f"The worktree {self.name} has been applied or discarded already.")
        self._check_idle()
        # The diff is read once more, so that it can still be shown when the worktree is gone.
        self.files_and_diff()
        self.worktree.apply()

    def discard(self) -> None:
        self._check_idle()
        recover_apply(self.worktree.folder.parent)
        self.files_and_diff()
        self.worktree.discard()

    @property
    def _is_readable(self) -> bool:
        return self.is_pending and not in_use[self.worktree.folder]

    def _check_idle(self) -> None:
        if in_use[self.worktree.folder]:
            raise UsageError(
                f"An agent is working in the worktree {self.name}. Wait for it, or cancel it."
            )


def recover_apply(worktrees: Path, warn: Callable[[str], None] = warnings.warn) -> None:
    """Complete or undo an apply whose kernel was killed. If that fails, it only warns."""
    try:
        news = transaction_for(worktrees).recover()
    except UsageError as error:
        news = str(error)
    if news:
        warn(news)


def pending_changes(worktrees: Path) -> list[ChangeSet]:
    recover_apply(worktrees)
    return [ChangeSet(one) for one in Worktree.all_in(worktrees) if not in_use[one.folder]]


def changes_of(event: events.Changed, worktrees: Path) -> ChangeSet:
    return ChangeSet(Worktree(worktrees / (event.folder or RECORDED)), event)
