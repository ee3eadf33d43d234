"""A worktree: one agent's private checkout, in a folder of the store.

The folder holds the checkout in `files/`, its shadow repository in `ledger/`, the git objects of
its first files in `base/`, and `about.json`, which says whose it is and how it started. One
that is kept after an apply has what was applied in `applied.diff`.
"""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from agentbook.core.errors import UsageError
from agentbook.core.stored_names import WORKTREE_BASE, WORKTREE_ORIGIN, WORKTREE_OWNER
from agentbook.workspaces.checkout import alternates_of, check_out, commit_as_found
from agentbook.workspaces.git import GitError, git, line_of
from agentbook.workspaces.shadow import ShadowRepository
from agentbook.workspaces.sharing import borrow_objects, copy_file, link_objects, share_objects
from agentbook.workspaces.transaction import Transaction, apply_error, fingerprints

in_use: Counter[Path] = Counter()
"""The number of agents that are working in each worktree, by its folder."""


@dataclass(frozen=True)
class Ownership:
    """The session or plan that a worktree belongs to, and the task that it was made for."""

    owner: str
    """The id of a session or a plan."""
    agent: str
    description: str


@dataclass(frozen=True)
class Origin:
    """The state of a worktree when it was made, against which its changes are measured."""

    workspace: str
    """The path of the user's folder. It is relative to the store, so that a project can be moved.
    """
    branch: str
    commit: str
    tree: str
    """The id of the first tree in the shadow repository."""
    known: list[str]
    """The commits that its refs pointed at. Any commit after these is the agent's."""
    borrowed: list[str]
    """The object folders of the user's repository, in which its history lies."""


@dataclass(frozen=True)
class Worktree:
    """A handle on a worktree's folder. All of its state is on disk."""

    folder: Path

    @classmethod
    def create(
        cls,
        worktrees: Path,
        workspace: Path,
        parent: "Worktree | None",
        branch: str,
        ownership: Ownership,
        restart: "Worktree | None" = None,
    ) -> Self:
        """Make a worktree from the present files of `parent`, or else of the workspace.

        With `restart`, it gets the files that this other worktree began with instead.
        """
        with cls._removed_on_failure(worktrees / uuid4().hex[:8]) as worktree:
            files, shadow = worktree.files, worktree.shadow
            source = parent.files if parent else workspace
            fill = partial(restart.shadow.export, restart.origin.tree) if restart else None
            check_out(source, files, worktrees.parent, borrow=parent is None, fill=fill)
            object_format = line_of(git(files, "rev-parse", "--show-object-format"))
            tree = shadow.start(object_format, worktree.base)
            if parent and parent.base.exists():
                # The parent's history needs these, and the parent may be removed first.
                link_objects(parent.base, worktree.base)
            share_objects(worktree.base, worktrees.glob(f"*/{WORKTREE_BASE}"))
            borrowed = parent.origin.borrowed if parent else alternates_of(files)
            borrow_objects(files / ".git" / "objects", worktree.base, borrowed)
            commit_as_found(files, branch)
            refs = worktree.refs()
            origin = Origin(
                workspace=os.path.relpath(workspace, worktrees.parent),
                branch=branch,
                commit=refs["HEAD"],
                tree=tree,
                known=sorted(set(refs.values())),
                borrowed=borrowed,
            )
            worktree.write_about(ownership, origin)
        return worktree

    @classmethod
    def all_in(cls, worktrees: Path) -> list[Self]:
        """Return the worktrees in the store's folder `worktrees`, oldest first."""
        about_files = sorted(
            worktrees.glob("*/about.json"), key=lambda about: about.stat().st_mtime
        )
        return [cls(about.parent) for about in about_files]

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def base(self) -> Path:
        """The objects that both the checkout and the shadow repository borrow.

        They never change, and the sandbox mounts them read-only. An older worktree has none.
        """
        return self.folder / WORKTREE_BASE

    @property
    def exists(self) -> bool:
        return (self.folder / "about.json").exists()

    @cached_property
    def claim(self) -> Ownership:
        return Ownership(**WORKTREE_OWNER.load(self._about["claim"]))

    @cached_property
    def origin(self) -> Origin:
        return Origin(**WORKTREE_ORIGIN.load(self._about["origin"]))

    def twin_of(self, owner: str) -> Self:
        """Return the copy that `duplicate` makes for `owner`. It may not exist yet."""
        name = hashlib.sha256(f"{self.folder.name} {owner}".encode()).hexdigest()[:8]
        return type(self)(self.folder.with_name(name))

    def duplicate(self, ownership: Ownership) -> Self:
        """Copy the worktree for a fork. The copy's changes include those made so far."""
        with self._removed_on_failure(self.twin_of(ownership.owner).folder) as copy:
            shutil.copytree(
                self.folder,
                copy.folder,
                symlinks=True,
                ignore=lambda folder, _: [WORKTREE_BASE] if Path(folder) == self.folder else [],
                copy_function=copy_file,
            )
            if self.base.exists():
                link_objects(self.base, copy.base)
            copy.write_about(ownership, self.origin)
        return copy

    def changes(self) -> tuple[list[str], str]:
        """Return the names of the files that the agent changed, and the diff."""
        if not (trees := self._work_range()):
            return [], ""
        return self.shadow.touched(*trees), self.shadow.patch(*trees).decode(errors="replace")

    def patch(self) -> bytes:
        return self.shadow.patch(*trees) if (trees := self._work_range()) else b""

    def take(self, patch: bytes) -> str | None:
        """Apply a cluster worker's patch to this new worktree. Return a warning if that fails."""
        try:
            if patch:
                self.shadow.read("apply", "--whitespace=nowarn", stdin=patch)
        except GitError:
            (kept := self.files / "worker.patch").write_bytes(patch)
            return f"The worker's files differ from yours, so its changes are left in {kept}."
        return None

    def left_out(self) -> list[str]:
        """Return the work that `changes` does not hold: ignored files, stashes and branches."""
        ignored = self.shadow.ignored()
        try:
            refs, trees = self.refs(), self._work_range()
            included_tip = trees[1] if trees and trees[1] in refs.values() else refs.get("HEAD")
            excluded = [f"^{commit}" for commit in filter(None, [included_tip, *self.origin.known])]
            return ignored + [
                "the stash" if name == "refs/stash" else f"the branch {name.split('/', 2)[-1]}"
                for name, tip in refs.items()
                if name == "refs/stash"
                or (name.startswith("refs/heads/") and self.shadow.read("rev-list", tip, *excluded))
            ]
        except GitError:
            return ignored

    def apply(self) -> None:
        """Merge the changes into the workspace. The worktree is removed unless work is left out."""
        worktrees, store = self.folder.parent, self.folder.parent.parent
        workspace = (store / self.origin.workspace).resolve()
        trees = self._work_range() or (self.origin.tree, self.origin.tree)
        names = self.shadow.touched(*trees)
        for name in names:
            if (workspace / name).is_relative_to(store):
                raise UsageError(f"{name} would land in the store. Delete it from {self.files}.")
        finished = None if self.left_out() else self.folder.name
        transaction = transaction_for(worktrees)
        with transaction.locked():
            if not self.exists:
                raise UsageError(
                    f"The worktree {self.folder.name} has been applied or discarded already."
                )
            seen = fingerprints(workspace, names)
            try:
                files = self.shadow.merge(workspace, seen, *trees)
            except (GitError, OSError) as error:
                raise apply_error(f"The changes cannot be merged ({error})", "Fix that") from None
            transaction.write(workspace, files, seen, finished)
            if not finished:
                # The files are in place, so a failure here must not be reported as the apply's.
                with suppress(OSError, GitError):
                    (self.folder / "applied.diff").write_bytes(self.shadow.patch(*trees))

    def applied_diff(self) -> str:
        """Return the diff that was last applied from this worktree, or "" if none was."""
        try:
            return (self.folder / "applied.diff").read_bytes().decode(errors="replace")
        except OSError:
            return ""

    def discard(self) -> None:
        """Remove the worktree, after waiting for any apply that is under way."""
        if self.exists:
            with transaction_for(self.folder.parent).locked():
                self.remove()

    def remove(self) -> None:
        (self.folder / "about.json").unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _work_range(self) -> tuple[str, str] | None:
        """Return the two trees between which the agent's work lies, or None if there is no work."""
        files = self.shadow.snapshot(self.origin.tree)
        try:
            return next(
                (trees for trees in self._candidate_ranges(files) if self.shadow.touched(*trees)),
                None,
            )
        except GitError:
            # The agent broke its repository, so its files are all there is to go by.
            return (self.origin.tree, files) if files != self.origin.tree else None

    def _candidate_ranges(self, files: str) -> Iterator[tuple[str, str]]:
        """Yield the pairs of trees between which the work may lie, the likeliest first.

        It is usually in the files, but after a `git checkout` or a `git stash` it is in commits.
        """
        origin, refs = self.origin, self.refs()
        head, own = refs.get("HEAD"), refs.get(f"refs/heads/{origin.branch}")
        has_left = head and own and head != own and not self._builds_on(head, own)
        if not has_left:
            yield origin.tree, files
        if own:
            yield origin.commit, own
        if head and has_left:
            yield self._fork_point(head), files
        for tip in sorted(set(refs.values()) - set(origin.known)):
            yield self._fork_point(tip), tip

    def _builds_on(self, head: str, own: str) -> bool:
        """Return whether `head` continues the agent's branch, whose tip is `own`.

        Another of the user's branches does not, even if it is ahead of the agent's.
        """
        is_behind = self.shadow.read("rev-list", "--max-count=1", own, f"^{head}")
        start = line_of(self.shadow.read("rev-parse", self._fork_point(head)))
        return not is_behind and start == self.origin.commit

    def _fork_point(self, tip: str) -> str:
        """Return the newest ancestor of `tip` that the agent did not commit."""
        known = (f"^{commit}" for commit in self.origin.known)
        own = self.shadow.read("rev-list", "--count", "--first-parent", tip, *known)
        return f"{tip}~{int(own)}"

    def refs(self) -> dict[str, str]:
        """Return the commit of each ref in the checkout, without trusting its git config."""
        lines = line_of(git(self.folder, "ls-remote", self.files / ".git")).splitlines()
        return {name: commit for commit, name in map(str.split, lines)}

    @property
    def shadow(self) -> ShadowRepository:
        return ShadowRepository(self.folder / "ledger", self.files)

    @cached_property
    def _about(self) -> dict[str, dict[str, Any]]:
        about: dict[str, dict[str, Any]] = json.loads((self.folder / "about.json").read_bytes())
        return about

    def write_about(self, ownership: Ownership, origin: Origin) -> None:
        about = {"claim": WORKTREE_OWNER.dump(ownership), "origin": WORKTREE_ORIGIN.dump(origin)}
        (self.folder / "about.json").write_text(json.dumps(about), encoding="utf-8")

    @classmethod
    @contextmanager
    def _removed_on_failure(cls, folder: Path) -> Iterator[Self]:
        worktree = cls(folder)
        try:
            yield worktree
        except (UsageError, OSError) as error:
            worktree.remove()
            cause = error.strerror if isinstance(error, OSError) else None
            raise UsageError(
                f"It needs a worktree, and none can be made: {cause or error}"
            ) from None


def transaction_for(worktrees: Path) -> Transaction:
    """Return the `Transaction` of the store that holds the folder `worktrees`."""
    return Transaction(worktrees.parent, lambda name: Worktree(worktrees / name).remove())
