"""Which files a private checkout starts with, and which of them count as work."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from agentbook.core.errors import UsageError
from agentbook.core.paths import STORE_NAME

LARGEST_COPY_MB = 500
MOST_FILES = 50_000

PRIVATE = (".git", STORE_NAME)
CACHES = (
    *(".*_cache", ".coverage", ".DS_Store", ".hypothesis", ".ipynb_checkpoints", ".tox", ".venv"),
    *("*.egg-info", "__pycache__", "node_modules"),
)


def is_work(path: Path) -> bool:
    return not any(fnmatchcase(path.name, pattern) for pattern in PRIVATE + CACHES)


def files_in(folder: Path, is_wanted: Callable[[Path], bool]) -> Iterator[Path]:
    """Regular files and links. No link is followed."""
    with os.scandir(folder) as entries:
        wanted = [entry for entry in entries if is_wanted(Path(entry))]
    for entry in wanted:
        if entry.is_dir(follow_symlinks=False):
            yield from files_in(Path(entry), is_wanted)
        elif entry.is_symlink() or entry.is_file():
            yield Path(entry)


def copy_repository(source: Path, copy: Path, left_out: Collection[Path]) -> None:
    wanted = files_in(source, lambda path: path.name not in PRIVATE and path not in left_out)
    _copy(source, copy, list(wanted))


def copy_folder(source: Path, copy: Path, left_out: Collection[Path]) -> None:
    files, size = [], 0
    for file in files_in(source, lambda path: is_work(path) and path not in left_out):
        files.append(file)
        size += file.lstat().st_size
        if size > LARGEST_COPY_MB * 2**20 or len(files) > MOST_FILES:
            raise UsageError(
                f"the workspace is not the top of a git repository, and holds more than the "
                f"{LARGEST_COPY_MB} MB or {MOST_FILES:,} files that are copied. "
                "Choose a smaller one, or run `git init` and ignore what is large."
            )
    _copy(source, copy, files)


def _copy(source: Path, copy: Path, files: list[Path]) -> None:
    for file in files:
        target = copy / file.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, target, follow_symlinks=False)
