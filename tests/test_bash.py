"""Bash, and the sandbox that it shares with Python."""

import socket
import subprocess
import threading
from uuid import uuid4

import pytest
from harness import agent, calls, contents, is_running, results, until, use

from agentbook import Book
from agentbook.api.handles import state_of

pytestmark = pytest.mark.usefixtures("sandbox")


def bash(command, **given):
    return ["Bash", {"command": command} | given]


def test_a_command_works_in_the_workspace(call, papers):
    assert call("Bash", command="wc -l < budget.md | tee count.txt; pwd") == "9\n/sandbox"
    assert (papers / "count.txt").read_text() == "9\n"
    assert call("Read", file_path="/sandbox/count.txt") == "     1\t9"
    assert call("Bash", command="echo oh >&2; exit 3").error == "oh\nExit code 3."


@pytest.mark.parametrize("tool", ["Bash", "Python"])
def test_there_is_no_network_no_key_and_nothing_outside(call, papers, tmp_path, monkeypatch, tool):
    def run(code):
        (papers / "probe.py").write_text(f"import glob, socket, sys\n{code}")
        given = {"command": "python probe.py", "code": "exec(open('probe.py').read())"}
        field = "command" if tool == "Bash" else "code"
        return call(tool, **{field: given[field]})

    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-secret")
    (tmp_path / "private.txt").write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "refused" in run(f"socket.create_connection({listener.getsockname()})").error
    environments = run("print([open(path).read() for path in glob.glob('/proc/[0-9]*/environ')])")
    assert "PATH=" in environments
    assert "dummy-secret" not in environments
    assert "FileNotFoundError" in run(f"open({str(tmp_path / 'private.txt')!r})").error
    assert "Read-only" in run("open(sys.prefix + '/planted.txt', 'w')").error


def test_the_shared_git_is_read_only_and_the_store_is_not_there(repository):
    book = Book(model="offline", workspace=repository, store=repository / "data" / "kept")
    state_of(book).engine.store.folder.make()
    (repository / "data/kept/other-session.txt").write_text("whispered")
    before = contents(repository)
    commands = ["git log --format=%s", "git commit -am mine", "mv .git old", "mv data old"]
    log, commit, *moves, search = use(book, *map(bash, [*commands, "grep -r whispered ."]))
    assert log == "Second\nFirst"
    assert "An agent that is to commit needs `isolation: worktree`" in commit.error
    assert all("busy" in move.error for move in moves)
    assert search.error == "Exit code 1."
    after = contents(repository)
    assert {name: after[name] for name in after if name in before or "kept" not in name} == before


def test_a_rule_is_never_widened(offline, repository):
    refused = [
        *(f"git log{joint} touch made" for joint in (";", " &&", " ||", " |", " &", "\n")),
        *("git log $(touch made)", 'git log "$(touch made)"', "git log `touch made`"),
        *("git log > made", "git log <(touch made)", "git logs", "git -c alias.a=!touch log"),
        *("X=1 git log", "touch made", "git status --short", "git log 'open"),
    ]
    allowed = ["git log -1 --format='%s; $(touch made)'", "git  status"]
    tools = ["Bash(git log:*)", "Bash(git status)", "Bash"]
    *bad, log, status = use(offline, *map(bash, refused + allowed), tools=tools)
    assert all("not allowed" in one.error or "cannot be read" in one.error for one in bad)
    assert log == "Second; $(touch made)"
    assert status.startswith("On branch main")
    assert not (repository / "made").exists()


@pytest.mark.parametrize("sandbox_option", ["on", "off"])
def test_cancelling_ends_the_children(new_book, papers, sandbox_option):
    book, marker = new_book(sandbox=sandbox_option), f"600.{uuid4().int % 10**12}"
    (papers / "wait.sh").write_text(f"sleep {marker} & sleep {marker}")
    book.define(agent("shell", tools=["Bash"]))
    run = book.spawn("shell", calls([bash("sh wait.sh")]), background=True)
    until(lambda: is_running(marker))
    run.cancel()
    assert run.wait().status == "cancelled"
    until(lambda: not is_running(marker))


def test_cancelling_while_a_command_is_starting_ends_its_children(new_book, papers, monkeypatch):
    book, marker = new_book(sandbox="off"), f"600.{uuid4().int % 10**12}"
    (papers / "wait.sh").write_text(f"sleep {marker} & sleep {marker}")
    book.define(agent("shell", tools=["Bash"]))
    is_cancelled = threading.Event()

    class SlowToReturn(subprocess.Popen):
        def __init__(self, arguments, **options):
            super().__init__(arguments, **options)
            if "wait.sh" in str(arguments):
                is_cancelled.wait(30)

    monkeypatch.setattr(subprocess, "Popen", SlowToReturn)
    run = book.spawn("shell", calls([bash("sh wait.sh")]), background=True)
    until(lambda: is_running(marker))
    threading.Timer(0.1, is_cancelled.set).start()
    run.cancel()
    assert run.wait().status == "cancelled"
    until(lambda: not is_running(marker), seconds=10)


def test_a_slow_command_is_stopped_with_what_it_printed(call):
    error = call("Bash", command="echo begun; sleep 600", timeout=500).error
    assert error == "begun\nStopped after 500 ms. Raise `timeout`, or do less."


def test_the_rest_of_a_long_output_can_be_had(book):
    book.define(agent("shell", tools=["Bash"]))
    asked = [bash("seq 100000"), bash("sed -n 50000p $TMPDIR/output-1.txt"), bash("yes")]
    (long, _), (line, _), (flood, _) = results(book.spawn("shell", calls(asked)))
    assert (long[:2], long[-7:], line) == ("1\n", "\n100000", "50000")
    assert "All is in $TMPDIR/output-1.txt" in long
    assert flood.endswith("Stopped after 100 MB of output. Print less.")
