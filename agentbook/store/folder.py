"""The folder that holds what a book keeps."""

import tempfile
from pathlib import Path
from uuid import uuid4

from agentbook.core.errors import UsageError
from agentbook.core.paths import path_from


class StoreFolder:
    def __init__(self, given: str | Path | None) -> None:
        # Worktrees need a place on disk even where nothing else is kept.
        temporary = Path(tempfile.gettempdir(), f"agentbook-{uuid4().hex}")
        self.path = path_from(temporary if given is None else given).resolve()
        self.is_temporary = given is None
        self.worktrees = self.path / "worktrees"

    def make(self) -> None:
        """Private to the user, and ignored by git."""
        try:
            if not self.path.exists():
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                (self.path / ".gitignore").write_text("*\n", encoding="utf-8")
        except OSError as error:
            raise UsageError(
                f"The store {self.path} cannot be made: {error.strerror}. "
                "Choose another with `%agentbook --store FOLDER` or `Book(store=…)`."
            ) from None
