"""An apply writes every file or none, whatever gets in its way."""

import json
import os
import re
import shutil
import signal
import stat
import subprocess
import tempfile
import warnings
from itertools import count
from pathlib import Path
from uuid import uuid4

import pytest
from harness import agent, script, use
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from agentbook import Book, UsageError

EXAMPLES = int(os.environ.get("EXAMPLES", 0))
START = """
seq 20 > a.txt; echo old > old.txt; echo secret > key; chmod 600 key
mkdir -p tree/deep gone; echo leaf > tree/deep/leaf; echo x > gone/x; echo flat > flat
"""
WORK = """
echo more >> a.txt; rm -r old.txt gone; mkdir out; echo result > out/r.txt; echo more >> key
rm -r tree; echo file > tree; rm flat; mkdir flat; echo inner > flat/inner; ln -s a.txt link
"""


def sh(folder, commands):
    subprocess.run(["sh", "-ec", commands], cwd=folder, check=True)


def state(folder):
    """Every name outside the store, with its mode and what it holds."""

    def entry(path):
        held = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return stat.filemode(path.lstat().st_mode), held

    paths = {path.relative_to(folder): path for path in folder.rglob("*")}
    ours = (".agentbook", ".git")
    return {str(name): entry(path) for name, path in paths.items() if name.parts[0] not in ours}


def book_in(folder):
    return Book(model="offline", pace=0, workspace=folder, store=folder / ".agentbook")


def copy_of(folder):
    copy = Path(tempfile.mkdtemp(dir=folder.parent), "project")
    return shutil.copytree(folder, copy, symlinks=True)


def work_in(project, commands):
    (changes,) = book_in(project).changes
    sh(changes.path, commands)
    return changes


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    sh(folder, START)
    book = book_in(folder)
    use(book, ("Write", {"file_path": "first", "content": ""}), isolation="worktree")
    (book.changes[0].path / "first").unlink()
    return folder


@pytest.fixture
def project(template, tmp_path):
    """A folder with a worktree in which nothing has changed yet."""
    return shutil.copytree(template, tmp_path / "project", symlinks=True)


def assert_refused(project, changes, cause):
    before = state(project)
    with pytest.raises(UsageError, match=rf"{cause}.*Nothing was changed"):
        changes.apply()
    assert state(project) == before


def test_files_and_folders_change_places(project):
    changes = work_in(project, WORK)
    expected = state(changes.path)
    changes.apply()
    assert state(project) == expected
    assert list((project / ".agentbook/worktrees").iterdir()) == []


@pytest.mark.parametrize(
    ("meanwhile", "cause"),
    [
        ("echo mine > out", r"conflict .*\(out\)"),
        ("mkdir -p out/r.txt", r"conflict .*\(out/r.txt\)"),
        ("mkdir ../elsewhere; ln -s ../elsewhere out", r"conflict .*\(out\)"),
        ("ln -s nowhere out", r"conflict .*\(out\)"),
        ("mkfifo link", r"conflict .*\(link\)"),
        ("echo mine > tree/deep/mine", r"conflict .*\(tree/deep/mine\)"),
        ("chmod 444 a.txt", r"read-only \(a.txt\)"),
        ("chmod 555 gone", r"read-only \(gone\)"),
    ],
)
def test_what_is_in_the_way_is_named_and_nothing_changes(project, meanwhile, cause):
    changes = work_in(project, WORK)
    sh(project, meanwhile)
    assert_refused(project, changes, cause)


def test_a_file_that_both_removed_does_not_hide_the_folder_in_its_place(project):
    changes = work_in(project, "rm flat; mkdir flat; echo inner > flat/inner")
    (project / "flat").unlink()
    changes.apply()
    assert (project / "flat/inner").read_text() == "inner\n"


def test_a_name_that_is_too_long_undoes_the_rest(project):
    commit = f"""
    echo more >> a.txt; git add a.txt; git switch -qc side
    git update-index --add --cacheinfo 100644,$(git hash-object -w a.txt),{"z" * 300}
    git commit -qm Long; git symbolic-ref HEAD "$(git rev-parse --symbolic-full-name @{{-1}})"
    git read-tree HEAD; git checkout -q a.txt
    """
    assert_refused(project, work_in(project, commit), "name too long")


def test_a_name_of_the_greatest_length_is_applied(project):
    work_in(project, f"echo new > {'z' * 255}").apply()
    assert (project / ("z" * 255)).read_text() == "new\n"


def test_a_twin_on_a_file_system_that_ignores_case_is_not_overwritten(project, monkeypatch):
    changes = work_in(project, "echo more >> a.txt; echo one > twin; echo two > Twin")
    rename, lexists = os.rename, os.path.lexists

    def folded(path):
        path = Path(path)
        twins = (one for one in path.parent.glob("*") if one.name.lower() == path.name.lower())
        return next(twins, path)

    monkeypatch.setattr(os, "rename", lambda old, new: rename(folded(old), folded(new)))
    monkeypatch.setattr(os.path, "lexists", lambda path: lexists(folded(path)))
    assert_refused(project, changes, r"conflict .*\(twin\)")


def test_an_edit_during_the_apply_is_not_overwritten(project, monkeypatch):
    changes, fsync = work_in(project, WORK), os.fsync
    expected = state(project) | {"key": ("-rw-------", b"mine")}
    monkeypatch.setattr(os, "fsync", lambda fd: (fsync(fd), (project / "key").write_text("mine")))
    with pytest.raises(UsageError, match="key was edited during the apply"):
        changes.apply()
    assert state(project) == expected


@pytest.mark.parametrize(
    ("work", "meanwhile", "name", "mode"),
    [
        ("chmod +x key", "", "key", 0o700),
        ("mv key moved", "", "moved", 0o600),
        ("mv key moved; echo other > moved", "", "moved", 0o600),
        ("mv key old.txt", "", "old.txt", 0o600),
        ("mv a.txt moved", "chmod 640 a.txt", "moved", 0o640),
        ("echo more >> a.txt", "chmod 770 a.txt", "a.txt", 0o770),
    ],
)
def test_modes_are_kept(project, work, meanwhile, name, mode):
    changes = work_in(project, work)
    sh(project, meanwhile)
    changes.apply()
    assert stat.S_IMODE((project / name).stat().st_mode) == mode


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a file away.")
def test_root_leaves_a_file_with_its_owner(project):
    changes = work_in(project, "echo more >> key")
    os.chown(project / "key", 1234, 5678)
    changes.apply()
    assert ((project / "key").stat().st_uid, (project / "key").stat().st_gid) == (1234, 5678)


def test_a_merge_that_would_break_a_notebook_is_refused(tmp_path):
    def notebook(*members):
        return '{\n"cells": [],\n"metadata": {\n' + "\n".join(members) + "\n}\n}\n"

    # The agent wraps the list in another, while the user splits it in two.
    middle = [f"{number}," for number in range(9)]
    base = notebook('"a": [', *middle, "9,", *middle, "10", "]")
    theirs = notebook('"a": [[', *middle, "9,", *middle, "10", "]]")
    ours = notebook('"a": [', *middle, '9], "b": [', *middle, "10", "]")
    assert all(map(json.loads, (base, theirs, ours)))
    (tmp_path / "n.ipynb").write_text(base)
    book = book_in(tmp_path)
    use(book, ("Write", {"file_path": "new.txt", "content": ""}), isolation="worktree")
    (book.changes[0].path / "n.ipynb").write_text(theirs)
    (tmp_path / "n.ipynb").write_text(ours)
    assert_refused(tmp_path, book.changes[0], "n.ipynb would no longer be valid JSON")


@pytest.fixture
def interruptible():
    """A shell makes its background jobs ignore SIGINT, and pytest may be one of them."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("is_signal", [True, False])
def test_more_interrupts_do_not_stop_the_undo(project, monkeypatch, is_signal):
    changes, before = work_in(project, WORK), state(project)
    rename, calls = os.rename, count(1)

    def interrupted(old, new):
        rename(old, new)
        if next(calls) in (8, 9, 11):
            if not is_signal:
                raise KeyboardInterrupt
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(os, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        changes.apply()
    assert state(project) == before
    expected = state(changes.path)
    changes.apply()
    assert state(project) == expected


# This script signals itself before every change to a file from the one numbered `at`, or else
# before the rename to the name `at`.
APPLY = """
import itertools, os, signal
folder, number, at = sys.argv[1], int(sys.argv[2]), sys.argv[3]
(changes,) = Book(model="offline", workspace=folder, store=folder + "/.agentbook").changes
EVENTS = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink", "os.chmod")
steps = itertools.count()

def hook(event, arguments):
    # The steps within rmtree, whose paths are relative, are all alike.
    is_write = event == "open" and arguments[2] & os.O_CREAT
    if (event in EVENTS or is_write) and folder in str(arguments):
        if at.isdigit():
            is_due = next(steps) >= int(at)
        else:
            is_due = event == "os.rename" and arguments[1].endswith("/" + at)
        if is_due:
            os.kill(os.getpid(), number)

# A shell makes its background jobs ignore SIGINT, and their children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(hook)
try:
    changes.apply()
except KeyboardInterrupt:
    sys.exit(3)
"""


def applying(project, number, at):
    return subprocess.Popen([*script(APPLY), project, str(int(number)), str(at)])


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "interrupt"])
def test_a_signal_at_any_step_leaves_all_or_nothing(project, number):
    before, after = state(project), state(work_in(project, WORK).path)
    outcomes = set()
    for step in count():
        copy = copy_of(project)
        if (code := applying(copy, number, step).wait()) == 0:
            break
        assert code == (3 if number == signal.SIGINT else -number)
        left = state(copy)
        assert all(mode == "-rw-------" for mode, held in left.values() if "secret" in str(held))
        assert left in (before, after) or number == signal.SIGKILL
        with warnings.catch_warnings(action="ignore"):
            waiting = book_in(copy).changes
        assert state(copy) == (before if waiting else after)
        outcomes.add((left in (before, after), bool(waiting)))
        for changes in waiting:
            changes.apply()
        assert state(copy) == after
        assert [path.name for path in copy.glob(".agentbook/apply.*")] == ["apply.lock"]
        assert list(copy.glob(".agentbook/worktrees/*")) == []
    assert outcomes >= {(number == signal.SIGINT, True), (number == signal.SIGINT, False)}


@pytest.mark.slow
@pytest.mark.parametrize("next_use", ["book", "run", "changes", "discard", "apply"])
def test_each_next_use_cleans_up_after_a_kill(project, next_use):
    book, changes = book_in(project), work_in(project, WORK)
    book.define(agent("idle", tools=[]))
    before, after = state(project), state(changes.path)
    applying(project, signal.SIGKILL, "out").wait()
    assert state(project) not in (before, after)
    uses = {
        "book": lambda: book_in(project),
        "run": lambda: book.spawn("idle", "Hello"),
        "changes": lambda: book.changes,
        "discard": changes.discard,
        "apply": changes.apply,
    }
    with pytest.warns(UserWarning, match="cut short, and has now been undone"):
        uses[next_use]()
    assert state(project) == (after if next_use == "apply" else before)


@pytest.mark.slow
def test_what_the_user_edits_after_a_kill_is_kept_though_the_project_is_moved(project):
    work_in(project, WORK)
    before = state(project)
    applying(project, signal.SIGKILL, "tree").wait()
    sh(project, "echo mine >> a.txt; echo mine > old.txt; echo mine > out/mine")
    edited = {name: state(project)[name] for name in ("a.txt", "old.txt", "out", "out/mine")}
    moved = project.rename(project.with_name("moved"))
    with pytest.warns(UserWarning, match="stays as it is: a.txt, old.txt, out"):
        book_in(moved)
    assert state(moved) == before | edited
    (kept,) = moved.glob(".agentbook/kept/*")
    assert state(kept) == {name: before[name] for name in ("a.txt", "old.txt")}


@pytest.mark.slow
def test_an_apply_in_a_live_kernel_is_left_alone(project):
    changes = work_in(project, WORK)
    after = state(changes.path)
    with applying(project, signal.SIGSTOP, "out") as other:
        try:
            os.waitpid(other.pid, os.WUNTRACED)
            halfway = state(project)
            assert len(book_in(project).changes) == 1
            for action in (changes.apply, changes.discard):
                with pytest.raises(UsageError, match="Another apply is under way"):
                    action()
            assert state(project) == halfway != after
        finally:
            other.send_signal(signal.SIGCONT)
    assert (other.returncode, state(project)) == (0, after)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "meanwhile", "cause"),
    [
        # Git compresses zeros, so the first write that fails is the one in the workspace.
        ("head -c 200000 /dev/zero > zeros", "", "zeros cannot be written: File too large"),
        ("", "head -c 200000 /dev/urandom > a.txt", "cannot be merged .*File too large"),
    ],
)
def test_a_full_disk_changes_nothing(project, content, meanwhile, cause):
    changes = work_in(project, WORK + content)
    sh(project, meanwhile)
    before = state(project)
    code = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
Book(model="offline").changes[0].apply()
"""
    done = subprocess.run(script(code), cwd=project, capture_output=True, text=True)
    assert re.search(f"UsageError: .*{cause}.*Nothing was changed", done.stderr)
    assert state(project) == before
    assert "a.txt" in changes.files


NAMES = st.sampled_from(["flat", "flat/x", "Flat", "gone", "gone/x", "gone/x/y", "new", "new/x"])
EDITS = st.lists(st.tuples(st.sampled_from(["file", "link", "remove"]), NAMES), max_size=3)


def edit(folder, edits):
    for kind, name in edits:
        path = folder / name
        for parent in reversed(Path(name).parents[:-1]):
            if (folder / parent).is_symlink() or (folder / parent).is_file():
                (folder / parent).unlink()
        shutil.rmtree(path, ignore_errors=True)
        path.unlink(missing_ok=True)
        if kind != "remove":
            path.parent.mkdir(parents=True, exist_ok=True)
            # No two contents are alike, so that git takes no file for a renamed one.
            (path.write_text if kind == "file" else path.symlink_to)(uuid4().hex)


def files(folder):
    return {name: entry for name, entry in state(folder).items() if entry[0][0] != "d"}


@pytest.mark.slow
@settings(
    max_examples=EXAMPLES or 40,
    derandomize=not EXAMPLES,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(theirs=EDITS, ours=EDITS)
@example(theirs=[("remove", "flat"), ("file", "new/x")], ours=[("file", "new")])
def test_any_two_sets_of_changes_merge_whole_or_not_at_all(project, theirs, ours):
    """The same ones each time. EXAMPLES=1000 tries that many new ones instead."""
    copy = copy_of(project)
    (changes,) = book_in(copy).changes
    base = files(copy)
    edit(changes.path, theirs)
    edit(copy, ours)
    wanted, mine, before = files(changes.path), files(copy), state(copy)
    changed = {name for name in base | wanted if base.get(name) != wanted.get(name)}
    try:
        changes.apply()
    except UsageError:
        assert ours
        assert state(copy) == before
    else:
        assert all(mine.get(name) in (base.get(name), wanted.get(name)) for name in changed)
        merged = mine | {name: wanted.get(name) for name in changed}
        assert files(copy) == {name: entry for name, entry in merged.items() if entry}
