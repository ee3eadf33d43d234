"""Our own record of a checkout's files: a bare repository that the agent cannot reach."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from agentbook.core.errors import UsageError
from agentbook.workspaces.copying import PRIVATE, files_in, is_work
from agentbook.workspaces.git import GitError, git, line_of, names_in

# This outranks a project's .gitattributes, so that files are recorded byte for byte.
_VERBATIM = "* -text -filter -ident -working-tree-encoding !diff !merge\n"
_NOT_WORK = [f":(exclude,glob)**/{name}{below}" for name in PRIVATE for below in ("", "/**")]

_applying = threading.Lock()


@dataclass(frozen=True)
class Ledger:
    folder: Path
    files: Path

    def start(self, object_format: str) -> str:
        """Returns the first tree. A file in it counts from then on, whatever its name."""
        options = ["--bare", "--template=", f"--object-format={object_format}"]
        git(self.files, "init", *options, self.folder)
        (self.folder / "info").mkdir()
        (self.folder / "info" / "attributes").write_text(_VERBATIM, encoding="utf-8")
        return self._record(lambda path: True)

    def snapshot(self, first_tree: str) -> str:
        """The tree of the files as they are now."""
        first = [
            self.files / name
            for name in names_in(self._git("ls-tree", "-rz", "--name-only", first_tree))
        ]
        kept = {*first, *(folder for path in first for folder in path.parents)}
        ignored = {self.files / name for name in self.ignored()}

        def counts(path: Path) -> bool:
            is_in_cache = not all(map(is_work, path.relative_to(self.files).parents))
            return path in kept or not (path in ignored or is_in_cache or not is_work(path))

        return self._record(counts)

    def ignored(self) -> list[str]:
        """The new files and folders that git ignores, less the caches."""
        options = ["-z", "--others", "--ignored", "--exclude-standard", "--directory"]
        names = names_in(self._git("ls-files", *options))
        return [name for name in names if all(map(is_work, [Path(name), *Path(name).parents]))]

    def _record(self, counts: Callable[[Path], bool]) -> str:
        files = files_in(self.files, lambda path: path.name not in PRIVATE and counts(path))
        now = {file.relative_to(self.files).as_posix() for file in files}
        gone = set(names_in(self._git("ls-files", "-z"))) - now
        self._git("update-index", "--force-remove", "-z", "--stdin", given=_listed(gone))
        self._git("update-index", "--add", "--replace", "-z", "--stdin", given=_listed(now))
        return line_of(self._git("write-tree"))

    def read(self, *arguments: str, given: bytes = b"") -> bytes:
        """A command that may also need the commits in the agent's own repository."""
        return self._git(*arguments, given=given, variables=self._with_commits)

    def patch(self, old: str, new: str, without: Iterable[str] = ()) -> bytes:
        left_out = [*_NOT_WORK, *(f":(exclude,literal){name}" for name in without)]
        options = ["-p", "--binary", "--full-index", "--find-renames"]
        return self.read("diff-tree", *options, old, new, "--", *left_out)

    def touched(self, old: str, new: str) -> list[str]:
        return names_in(
            self.read("diff-tree", "-r", "-z", "--name-only", old, new, "--", *_NOT_WORK)
        )

    def merge_into(self, target: Path, old: str, new: str) -> None:
        """Make the change from `old` to `new` in `target`: all of it, or none.

        The merge is made in an index of ours, so the user's repository is not even read.
        """
        names = self.touched(old, new)
        present = [
            name for name in names if (target / name).is_file() or (target / name).is_symlink()
        ]
        with _applying, tempfile.TemporaryDirectory() as scratch:

            def there(*arguments: str, given: bytes = b"") -> bytes:
                variables = self._with_commits | {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
                return self._git(*arguments, given=given, inside=target, variables=variables)

            moved: set[str] = set()
            try:
                there("update-index", "--add", "-z", "--stdin", given=_listed(present))
                before = line_of(there("write-tree"))
                settled = set(names) - set(self.touched(before, new))
                moved = set(names).intersection(self.touched(before, old)) - settled
                if patch := self.patch(old, new, settled):
                    there("apply", "--cached", "--3way", "--whitespace=nowarn", given=patch)
                if merged := self.patch(before, line_of(there("write-tree"))):
                    there("apply", "--whitespace=nowarn", given=merged)
            except GitError as error:
                unmerged = (
                    entry.partition("\t")[2] for entry in names_in(there("ls-files", "-uz"))
                )
                clashes = ", ".join(dict.fromkeys(unmerged) or sorted(moved))
                raise UsageError(
                    f"The changes conflict with the workspace ({clashes or error}). "
                    f"Nothing was changed. Make those files the same in the workspace and in "
                    f"{self.files}, and apply again."
                ) from None

    @property
    def _with_commits(self) -> dict[str, str]:
        return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": _quoted(self.files / ".git" / "objects")}

    def _git(
        self,
        *arguments: str,
        given: bytes = b"",
        inside: Path | None = None,
        variables: Mapping[str, str] = {},
    ) -> bytes:
        variables = {**variables, "GIT_DIR": str(self.folder), "GIT_WORK_TREE": "."}
        return git(inside or self.files, *arguments, given=given, variables=variables)


def _listed(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in sorted(names))


def _quoted(path: Path) -> str:
    """Unquoted, a colon in the path would split it in two."""
    return '"{}"'.format(path.as_posix().replace("\\", "\\\\").replace('"', '\\"'))
