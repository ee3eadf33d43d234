"""The folder that file tools are confined to."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wcmatch import glob

from agentbook.core.protocols import ToolError

LARGEST_FILE = 20 * 2**20
SEARCH_SECONDS = 20.0
SKIPPED_FOLDERS = ("__pycache__", "node_modules")


@dataclass(frozen=True)
class Workspace:
    root: Path
    """Absolute, with its symlinks resolved."""

    def locate(self, name: str) -> Path:
        """The existing file or folder that a model means by `name`."""
        path = Path(os.path.realpath(self.root / name))
        if not path.is_relative_to(self.root):
            raise ToolError(f"{name} is outside the workspace. Use a path inside it.")
        if not path.exists():
            raise ToolError(f"{name} does not exist. Paths are relative to the workspace.")
        return path

    def name_of(self, path: Path) -> str:
        """Relative and with forward slashes, so that a request is the same on every machine."""
        return path.relative_to(self.root).as_posix()

    def files(self, start: Path, pattern: str | None, deadline: float) -> Iterator[Path]:
        """The files under `start` that match, sorted.

        Hidden files and notebooks are left out unless the pattern asks for them: the open
        notebook changes with every save, and would make each request a new one.
        """
        if not start.is_dir():
            yield start
            return
        pattern = (pattern or "**").removeprefix("./")
        matcher = glob.compile(pattern, flags=glob.GLOBSTAR | glob.BRACE | glob.FORCEUNIX)
        named = pattern.split("/")[:-1]
        for folder, folders, names in os.walk(start):
            check_deadline(deadline)
            folders[:] = sorted(name for name in folders if name in named or not _is_skipped(name))
            for path in (Path(folder, name) for name in sorted(names)):
                wanted = path.suffix != ".ipynb" or "ipynb" in pattern
                if (
                    wanted
                    and matcher.match(path.relative_to(start).as_posix())
                    and self._holds(path)
                ):
                    yield path

    def text_of(self, path: Path) -> str:
        name = self.name_of(path)
        if not path.is_file():
            raise ToolError(f"{name} is not a regular file.")
        if path.stat().st_size > LARGEST_FILE:
            raise ToolError(f"{name} is larger than {LARGEST_FILE // 2**20} MB. Split it.")
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        except OSError as error:
            raise ToolError(f"{name} cannot be read: {error.strerror}.") from None
        if "\0" in text:
            raise ToolError(f"{name} is not UTF-8 text. If it is text, save it as UTF-8.")
        return text

    def _holds(self, path: Path) -> bool:
        return not path.is_symlink() or Path(os.path.realpath(path)).is_relative_to(self.root)


def _is_skipped(folder: str) -> bool:
    return folder.startswith(".") or folder in SKIPPED_FOLDERS


def new_deadline() -> float:
    return time.monotonic() + SEARCH_SECONDS


def check_deadline(deadline: float) -> float:
    """The seconds that are left."""
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
