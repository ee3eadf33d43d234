"""`Changes`: what an agent changed in its worktree."""

from pathlib import Path
from typing import Any

from agentbook.api.handles import Handle
from agentbook.engine.changes import ChangeSet
from agentbook.views import bundles, labels


class Changes(Handle[ChangeSet]):
    """What an agent changed in a worktree of its own, for you to apply or discard.

    You get it from `run.changes`, a task's `changes`, `session.changes` or `book.changes`.

    Example:
        >>> from agentbook import AgentDefinition, Book, ToolCall
        >>> def steps(context):
        ...     yield ToolCall("Write", {"file_path": "notes.md", "content": context.prompt})
        >>> book = Book(model="offline")
        >>> _ = book.define(AgentDefinition(
        ...     name="scribe", description="Writes notes.", tools=["Write"], steps=steps,
        ...     isolation="worktree"))
        >>> book.spawn("scribe", "Buy milk.").changes.files
        ['notes.md']
    """

    @property
    def path(self) -> Path:
        """The checkout. What you edit there becomes part of the changes."""
        return self._state.worktree.files

    @property
    def files(self) -> list[str]:
        """The paths that were added, changed or removed, relative to the workspace."""
        return self._state.files_and_diff()[0]

    @property
    def diff(self) -> str:
        """The changes as a unified diff."""
        return self._state.files_and_diff()[1]

    def apply(self) -> None:
        """Merge the changes into the workspace's files, and remove the worktree.

        Every file is written, or none. A conflict, a read-only file or a full disk raises a
        UsageError. A worktree that holds more work than its diff, such as a stash, stays until it
        is discarded.

        Example:
            >>> from agentbook import AgentDefinition, Book, ToolCall
            >>> def steps(context):
            ...     yield ToolCall("Write", {"file_path": "notes.md", "content": context.prompt})
            >>> book = Book(model="offline")
            >>> _ = book.define(AgentDefinition(
            ...     name="scribe", description="Writes notes.", tools=["Write"], steps=steps,
            ...     isolation="worktree"))
            >>> book.spawn("scribe", "Buy milk.").changes.apply()
            >>> (book.workspace / "notes.md").read_text()
            'Buy milk.'
        """
        self._state.apply()

    def discard(self) -> None:
        """Remove the worktree. The workspace's files stay as they are.

        Example:
            >>> from agentbook import AgentDefinition, Book, ToolCall
            >>> def steps(context):
            ...     yield ToolCall("Write", {"file_path": "notes.md", "content": context.prompt})
            >>> book = Book(model="offline")
            >>> _ = book.define(AgentDefinition(
            ...     name="scribe", description="Writes notes.", tools=["Write"], steps=steps,
            ...     isolation="worktree"))
            >>> book.spawn("scribe", "Buy milk.").changes.discard()
            >>> book.changes
            []
        """
        self._state.discard()

    def __repr__(self) -> str:
        return f"<Changes {self._state.name}: {labels.count(len(self.files), 'file')}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        state = self._state
        files, diff = state.files_and_diff()
        title = labels.changes(state.name, files, state.left_out(), state.fate_of(diff))
        return bundles.of_changes(title, diff)
