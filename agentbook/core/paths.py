"""Paths, as users type them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentbook.core.errors import UsageError, shorten

STORE_NAME = ".agentbook"
LONGEST_NAME = 255
"""In bytes, on common file systems."""


def path_from(given: str | Path) -> Path:
    """With `~` for the home folder. `~notes`, where there is no such user, is just a name."""
    path = Path(os.path.expanduser(given))
    if any(
        "\0" in name or len(name.encode(errors="replace")) > LONGEST_NAME for name in path.parts
    ):
        raise UsageError(f"No file can have the name {shorten(repr(str(given)), 60)}. Check it.")
    return path


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"{error.filename or path} cannot be written: {error.strerror}."
        raise UsageError(f"{problem} Choose another place.") from None


def as_typed(path: Path) -> str:
    """From the working folder or from home, where it lies below one."""
    for start, prefix in ((Path.cwd(), ""), (Path.home(), "~/")):
        if path.is_relative_to(start):
            return prefix + path.relative_to(start).as_posix()
    return str(path)
