"""Running git on the user's behalf, outside the sandbox.

A repository's config can name programs for git to run. So once an agent has had a checkout, no
command here takes its `.git` as the repository. It is only cloned or listed, as a stranger's is.
"""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from agentbook.core.errors import UsageError, shorten

_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=0")
_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")


class GitError(UsageError):
    pass


def git(
    folder: Path, *arguments: str | Path, given: bytes = b"", variables: Mapping[str, str] = {}
) -> bytes:
    # A kernel started from a hook or an editor may have GIT_DIR or GIT_INDEX_FILE set.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name in _KEPT_VARIABLES
    }
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", "-C", folder, *settings, *arguments],
            input=given,
            capture_output=True,
            # The store may lie in the user's repository, which git must not climb up into.
            env={**inherited, "GIT_CEILING_DIRECTORIES": str(folder.parent), **variables},
            # An interrupt reaches the kernel's whole process group, and must not cut git short.
            start_new_session=True,
        )
    except FileNotFoundError:
        raise GitError("git is not on PATH. Install it.") from None
    if done.returncode:
        raise GitError(f"git said: {shorten(done.stderr.decode(errors='replace'), 400)}")
    return done.stdout


def line_of(output: bytes) -> str:
    return os.fsdecode(output).strip()


def names_in(output: bytes) -> list[str]:
    """The paths that git printed under `-z`."""
    return os.fsdecode(output).split("\0")[:-1]
