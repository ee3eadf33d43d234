"""Where Claude Code keeps agent files, and which files in a folder are candidates."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

AGENTS = Path(".claude", "agents")


def project_folders(starts: Iterable[Path]) -> Iterator[Path]:
    """From each start up to its repository's root, nearest first. Outside one, the start alone."""
    for start in starts:
        above = [start, *start.parents]
        root = next((at for at, one in enumerate(above) if os.path.exists(one / ".git")), 0)
        yield from (folder / AGENTS for folder in above[: root + 1])


def user_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "agents"


def plugin_folders(path: Path) -> list[Path]:
    """A plugin's commands and skills have front matter too, so only its `agents` are read."""
    levels = (sorted(path.glob("*/" * depth + "agents/")) for depth in range(5))
    return next(filter(None, levels), [path])


def markdown_in(folder: Path) -> Iterator[Path]:
    """In sorted order. What is hidden holds copies, as `.ipynb_checkpoints` and `._name.md` do."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            if name.lower().endswith(".md") and not name.startswith("."):
                yield Path(parent, name)
