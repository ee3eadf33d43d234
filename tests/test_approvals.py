"""The `approve` callback, and asking the user."""

import os

import pytest
from harness import calls, results, task, use

from agentbook import Book

TOUCH = ["Bash", {"command": "touch made; echo key:$ANTHROPIC_API_KEY"}]


@pytest.fixture
def no_sandbox(tmp_path, monkeypatch):
    """As on a host that has bubblewrap, but forbids its namespaces."""
    (tmp_path / "bwrap").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


def test_the_callback_decides_each_call_and_the_record_shows_it(new_book):
    def approve(call):
        return "refuse" if call.input.get("file_path") == "budget.md" else "allow"

    reads = [["Read", {"file_path": name}] for name in ("budget.md", "reports/birds.txt")]
    run = new_book(approve=approve).spawn("lead", calls([task(calls(reads))]))
    assert [(one.agent, one.name, one.allowed, one.by) for one in run.decisions] == [
        ("lead", "Task", True, "callback"),
        ("worker", "Read", False, "callback"),
        ("worker", "Read", True, "callback"),
    ]
    refused, read = results(run.tasks[0])
    assert refused == ("Read was refused by the user's policy.", True)
    assert "Eider ducks" in read[0]
    assert "Read was refused" in run._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize(
    ("approve", "cause"),
    [
        (lambda call: None, "gave None"),
        (lambda call: "yes", "gave 'yes'"),
        (lambda call: 1 / 0, "raised ZeroDivisionError"),
        (lambda call: "ask", "nobody can answer"),
    ],
)
def test_anything_but_a_clear_yes_refuses(papers, approve, cause):
    book = Book(model="offline", workspace=papers, approve=approve)
    assert cause in use(book, ("Write", {"file_path": "made", "content": ""}))[0].error
    assert not (papers / "made").exists()


def test_an_async_callback_is_awaited_and_cannot_change_the_call(papers):
    async def approve(call):
        call.input["file_path"] = "other"
        return True

    book = Book(model="offline", workspace=papers, approve=approve)
    assert use(book, ("Write", {"file_path": "made", "content": ""})) == ["Created made."]


@pytest.mark.parametrize("approve", [None, lambda call: "allow"])
def test_with_no_sandbox_and_nobody_to_ask_commands_are_refused(papers, no_sandbox, approve):
    book = Book(model="offline", workspace=papers, approve=approve)
    for result in use(book, TOUCH, ("Python", {"code": "open('made', 'w')"})):
        assert "nobody can answer" in result.error
        assert "--sandbox off" in result.error
    assert not (papers / "made").exists()


def test_the_user_can_opt_out_and_keys_are_still_withheld(papers, no_sandbox, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-secret")
    assert use(Book(model="offline", workspace=papers, sandbox="off"), TOUCH) == ["key:"]
    assert (papers / "made").exists()


def test_a_blocked_cell_asks_through_input(kernel, papers, no_sandbox):
    kernel.run(f"import os; path, os.environ['PATH'] = os.environ['PATH'], {os.environ['PATH']!r}")
    kernel.run('%%agent shell --tools Bash --description "Serves."\nHi.')
    asked = calls([["Bash", {"command": f"touch {name} #\x1b[2K"}] for name in ("no", "yes")])
    cell = kernel.start(f"%%time\nrun = %spawn shell {asked}", allow_stdin=True)
    for answer in ("no", "yes"):
        prompt = kernel.client.get_stdin_msg(timeout=30)["content"]["prompt"]
        assert f"Bash, with no sandbox.\n  command: touch {answer} #\\x1b[2K\n" in prompt
        kernel.client.input(answer)
    kernel.finish(cell)
    kernel.run("os.environ['PATH'] = path")
    assert kernel.value("[(one.allowed, one.by) for one in run.decisions]") == [
        (False, "user"),
        (True, "user"),
    ]
    assert [(papers / name).exists() for name in ("no", "yes")] == [False, True]


def test_a_kernel_with_no_input_refuses_and_does_not_wait(kernel):
    kernel.run("ask = lambda call: 'ask'\n%agentbook --approve ask")
    assert "nobody can answer" in kernel.run("%spawn lead FANOUT 1").text
    kernel.run("ask = lambda call: 'refuse'")
    assert "by the user's policy" in kernel.run("%spawn lead FANOUT 1").text
    kernel.run("%agentbook --approve ''")
    assert "refused" not in kernel.run("%spawn lead FANOUT 1").text


def test_no_tool_reaches_another_session(book):
    stranger = book.spawn("lead", calls([task("whispered")], [task("more")]), session="a").tasks[1]
    asked = [
        ["TaskOutput", {"task_id": stranger.id}],
        ["TaskStop", {"task_id": stranger.id}],
        task("repeat", resume=stranger.id),
        task("repeat", attach=[stranger.id]),
    ]
    found = results(book.spawn("lead", calls(asked), session="b"))
    assert all(is_error and "is not one of your tasks" in text for text, is_error in found)
