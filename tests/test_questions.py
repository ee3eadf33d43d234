"""What the user is asked, what an answer covers, and whose time the wait is."""

import io
import os
import re
import sys
from types import SimpleNamespace

import pytest
from harness import agent, calls, results, script, task, until, use

from agentbook import Book, RunError, Task, ToolCall
from agentbook.analysis.timing import spans_of
from agentbook.api.handles import state_of
from agentbook.runtime import approvals, context, threads

HOUR = 3600
READ = ["Read", {"file_path": "budget.md"}]
slow = pytest.mark.slow


def ask(call):
    return "ask"


def ask_but_for_tasks(call):
    return "allow" if call.name.startswith("Task") else "ask"


def write(name, content="new\n"):
    return ["Write", {"file_path": name, "content": content}]


def edit(name, old, new, **fields):
    return ["Edit", {"file_path": name, "old_string": old, "new_string": new} | fields]


def pass_time(seconds):
    context._EPOCH += seconds


def open_count(count):
    until(lambda: len(approvals.open_questions()) == count)


@pytest.fixture
def user(monkeypatch):
    """Sits at a terminal, and takes an hour to give each of `answers`, and then to say yes."""
    person = SimpleNamespace(prompts=[], answers=[], thinks=lambda: None)

    def typed(prompt):
        person.prompts.append(prompt)
        person.thinks()
        pass_time(HOUR)
        return person.answers.pop(0) if person.answers else "y"

    monkeypatch.setattr(context, "_EPOCH", context._EPOCH)
    monkeypatch.setattr("builtins.input", typed)
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    sys.stdin.isatty = lambda: True
    return person


@pytest.fixture
def asking(papers):
    return Book(model="offline", workspace=papers, approve=ask, pace=0)


@pytest.fixture
def shown(asking, user):
    """Makes a call that is refused, and returns its question from the summary to the choices."""

    def shown(call):
        user.answers = ["n"]
        use(asking, call)
        return user.prompts[-1].split("\n")[2:-2]

    return shown


def test_an_edit_is_shown_as_a_diff_with_the_choices(asking, user, papers):
    use(asking, edit("budget.md", "nineteen", "<b>20</b>\x1b[2K\u202e"))
    assert user.prompts[0].partition(" · ")[2].split("\n") == [
        "session user-1",
        "user wants to use Edit.",
        "Changes budget.md in your workspace: 1 line added, 1 line removed.",
        "  @ Line 6",
        "    Fuel for the two ferries costs 310,000 crowns a year.",
        "    ",
        "    ## Staff",
        "  - The harbour employs nineteen people, most of them in summer.",
        "  + The harbour employs <b>20</b>\\x1b[2K\\u202e people, most of them in summer.",
        "r: Allow Edit for the rest of the run.",
        "Allow it? [y/N/r] ",
    ]
    assert "<b>20</b>" in (papers / "budget.md").read_text()
    # The file's own lines reach the store only as a tool's result, which `after_tool` sees first.
    stored = b"".join(path.read_bytes() for path in papers.parent.glob(".agentbook/*.sqlite*"))
    assert b"nineteen" in stored
    assert b"310,000" not in stored


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_in_any_encoding_gives_the_same_diff(shown, papers, encoding):
    (papers / "a").write_bytes("café\r\nthé\r\n".encode(encoding))
    diff = ["    café", "  - thé", "  + tea"]
    assert shown(edit("a", "thé", "tea"))[1:] == diff
    assert shown(write("a", "café\ntea\n")) == [
        "Replaces a in your workspace: 1 line added, 1 line removed. Its encoding changes to "
        "plain UTF-8. Its line endings change from CRLF to LF.",
        *diff,
    ]


def test_a_write_says_what_it_replaces(shown, papers):
    assert shown(write("new/a\nb")) == [
        "Creates new/a\\nb in your workspace: 1 line added.",
        "  + new",
    ]
    (papers / "a").write_text("new\n")
    assert shown(write("a")) == ["Replaces a in your workspace: no line differs."]
    assert shown(write("a", "new"))[1:] == ["  - new", "  + new", "  @ No line break at the end"]
    for size in (1000, 30_000_000):
        os.truncate(papers / "a", size)
        assert f"The {size:,} bytes that it holds now cannot be shown" in shown(write("a"))[0]


def test_a_large_diff_is_cut_but_never_what_the_model_wrote(shown, papers):
    (papers / "a").write_text("".join(f"row {number}\n" for number in range(20_000)))
    assert shown(edit("a", "row 15000\n", ""))[1:3] == ["  @ Line 14,998", "    row 14997"]
    lines = shown(write("a", "x\n" * 300 + "y" * 9000))
    assert "301 lines added, 20,000 lines removed" in lines[0]
    assert lines[201] == "  @ Not shown: 19,800 removed lines"
    assert lines[202:-1] == ["  + x"] * 300 + ["  + " + "y" * 9000]
    lines = shown(edit("a", "999\n", "!\n", replace_all=True))
    assert "20 lines added, 20 lines removed" in lines[0]
    (papers / "a").write_text("x" * 100_000 + "old")
    lines = shown(edit("a", "old", "new"))
    assert "  new_string: new" in lines
    assert len("".join(lines)) < 2000


def test_a_call_that_would_fail_shows_its_input_and_no_file_out_of_reach(shown, papers):
    (papers.parent / "secret").write_text("hidden\n")
    (papers / "link").symlink_to(papers.parent / "secret")
    for name in ("../secret", "link"):
        problem, *rest = shown(write(name, "a\nfile_path: b"))
        assert f"it will fail: {name} is outside the workspace" in problem
        assert rest == [f"  file_path: {name}", "  content: a", "    file_path: b"]
    assert "old_string is not in budget.md" in shown(edit("budget.md", "absent", "x"))[0]
    assert "Bad input" in shown(["Write", {"file_path": 3}])[0]


@slow
def test_a_diff_in_a_worktree_is_of_the_worktrees_file(asking, user, repository):
    use(asking, write("budget.md"), edit("budget.md", "new", "newer"), isolation="worktree")
    assert "Changes budget.md in a worktree" in user.prompts[1]
    assert "\n  - new\n  + newer\n" in user.prompts[1]


def test_a_file_that_changes_meanwhile_is_asked_about_again(asking, user, papers):
    (file := papers / "a").write_text("old\n")
    user.thinks, user.answers = lambda: file.write_text("mine\nold\n"), ["y", "n"]
    assert "refused" in use(asking, write("a"))[0].error
    assert "has changed since you were asked" in user.prompts[1]
    assert "  - mine" in user.prompts[1]
    user.thinks = lambda: file.write_text("more\nmine\nold\n")
    use(asking, edit("a", "old", "new"))
    assert (len(user.prompts), file.read_text()) == (3, "more\nmine\nnew\n")


@pytest.mark.parametrize("typed", ["", "a", "yes but", "ok"])
def test_an_answer_that_is_not_a_choice_refuses(asking, user, typed):
    user.answers = [typed]
    assert use(asking, READ)[0].error == "Read was refused by the user."


def test_allowing_a_tool_covers_the_run_and_its_waiting_calls_and_nothing_else(new_book, user):
    def policy(call):
        return "refuse" if "birds" in call.input.get("file_path", "") else ask_but_for_tasks(call)

    book = new_book(approve=policy)
    book.define(agent("worker", tools=["Read", "Glob"]))
    other = book.spawn("worker", calls([READ]), background=True)
    open_count(1)
    later = [READ, ["Read", {"file_path": "reports/birds.txt"}], ["Glob", {"pattern": "*"}]]
    workers = [task(calls([READ], later), description=name) for name in "ab"]
    run = book.spawn("lead", calls(workers), session="s", background=True)
    open_count(3)
    user.answers = [f"r {approvals.open_questions()[1].number}", "n", "n", "n"]
    run.wait()
    assert results(other.wait()) == [("Read was refused by the user.", True)]
    assert len(user.prompts) == 4
    assert re.search(r"session s · task: [ab].*\nworker wants to use Glob", user.prompts[-1])
    for worker in run.tasks:
        assert sorted((one.name, one.allowed, one.by) for one in worker.decisions) == [
            ("Glob", False, "user"),
            ("Read", False, "callback"),
            ("Read", True, "user"),
            ("Read", True, "user"),
        ]
    book.spawn("lead", calls([task(calls([READ]))]), session="s")
    run.rerun(1, prompt=calls([READ]))
    book.sessions["s"].fork("f").send(calls([task(calls([READ]))]))
    assert len(user.prompts) == 7


@slow
@pytest.mark.parametrize("is_comparison", [False, True])
def test_a_recovered_run_and_a_resumed_comparison_ask_again(new_book, user, is_comparison):
    book = new_book(approve=ask)
    book.define(agent("worker", tools=["Read", "Glob"]))
    prompt = calls([READ], [["Glob", {"pattern": "*"}]], [READ])
    if is_comparison:
        started = book.compare({"worker": prompt}, background=True)
    else:
        started = book.spawn("worker", prompt, session="s", background=True)
    approvals.answer(until(approvals.open_questions)[0].number, "a" if is_comparison else "r")
    assert "Glob" in until(approvals.open_questions)[0].heading
    started.cancel()
    open_count(0)
    (started.resume if is_comparison else book.sessions["s"].recover)()
    assert "wants to use Read" in user.prompts[-1]


def test_a_function_of_the_same_name_is_another_tool(new_book, user):
    book = new_book(approve=ask_but_for_tasks)
    for name in ("one", "two"):

        def look():
            return "seen"

        book.define(agent(name, tools=[look]))
    user.answers = ["r"]
    prompt = calls([["look", {}]], [["look", {}]])
    book.spawn("lead", calls([task(prompt, "one")], [task(prompt, "two")]))
    assert [prompt.split("\n")[1][:3] for prompt in user.prompts] == ["one", "two", "two"]


@slow
def test_a_comparison_names_branch_and_case_and_allows_one_run_or_all(new_book, user):
    book = new_book(approve=ask)
    book.define(agent("other", tools=["Read"]))
    prompt = calls([["Read", {"file_path": "{{case}}"}]], [READ])
    branches, cases = {"worker": prompt, "other": prompt}, ["budget.md", "b"]
    user.answers = ["r"] * 4
    book.compare(branches, cases=cases)
    assert {re.search(r"branch.*?\)", prompt)[0] for prompt in user.prompts} == {
        f"branch {branch} · case {number} ({case})"
        for branch in branches
        for number, case in enumerate(cases)
    }
    assert "a: Allow Read in all runs of this comparison.\n" in user.prompts[0]
    # The hour passes once all four wait, so that it is no part of a request.
    user.thinks = lambda: open_count(4)
    for asked in (5, 6):
        user.answers = ["a"]
        result = book.compare(branches, cases=cases)
        assert len(user.prompts) == asked
    assert all(one.allowed for run in result.runs["other"] for one in run.decisions)
    for table in (result.to_pandas(), new_book().open_comparison(result.name).to_pandas()):
        assert table.seconds.between(0, HOUR / 2, inclusive="neither").all()


@slow
def test_maps_plans_and_blame_say_where_a_question_is_from(new_book, user):
    book = new_book(approve=ask_but_for_tasks)
    book.map("worker", ["budget.md"], calls([["Read", {"file_path": "{{case}}"}]]))
    assert "case 0 (budget.md)\n" in user.prompts[-1]
    assert "all runs of this map" in user.prompts[-1]
    plan = book.plan({"a": Task("worker", calls([READ])), "b": Task("worker", "SLEEP 0.1 {{a}}")})
    assert "plan · task: a\n" in user.prompts[-1]
    assert 0.1 <= plan.seconds < HOUR
    run = book.spawn("lead", calls([task(calls([READ]))]))
    user.answers, user.prompts = ["a"], []
    run.blame(lambda run: False, repeats=2)
    (prompt,) = user.prompts
    assert "blame · rerun of worker #1" in prompt


def work(seconds: int):
    pass_time(seconds)


@pytest.mark.parametrize(("beside", "expected"), [([], 200), ([write("a")], 300)])
def test_latency_is_what_it_would_be_with_answers_at_once(new_book, user, beside, expected):
    """Calls run at the same time, however they were approved, unless one of them writes."""
    book = new_book(approve=ask_but_for_tasks)
    book.define(agent("worker", tools=[work, "Write"]))
    done = []

    def let_the_last_call_end():
        until(lambda: len(run.tasks[0].calls) == len(done))
        done.append(None)

    both = [["work", {"seconds": seconds}] for seconds in (100, 200)]
    run = book.spawn("lead", calls([task(calls([*both, *beside]))]), background=True)
    # The hour must pass between the calls, so the prompt is left out.
    for _ in range(2 + len(beside)):
        question = until(approvals.open_questions)[0]
        let_the_last_call_end()
        pass_time(HOUR)
        approvals.answer(question.number, "y")
    assert expected <= run.wait().seconds < expected + 50
    (row,) = run.to_pandas().itertuples()
    assert len(done) * HOUR <= row.approval_seconds < len(done) * HOUR + 150
    phases = run.to_pandas().filter(like="_seconds").sum(axis=1)
    assert list(phases) == pytest.approx([run.tasks[0].finished - run.tasks[0].asked], abs=1e-3)


def is_at_rest(record):
    """Whether every task waits, so that an hour that passes now is nobody's work."""
    going = [one for one in record.everyone if not one.finished]
    asked = sum(len(one.questions) for one in going)
    phases = {spans_of(one)[-1].phase for one in going}
    return asked == len(approvals.open_questions()) and phases <= {"approval", "subagents"}


@slow
@pytest.mark.parametrize("answer", "yn")
@pytest.mark.parametrize(
    "prompt",
    [
        calls([task(calls([READ])), task(calls([READ]))], [task("last")]),
        calls([task(calls([READ]), run_in_background=True)], [task("last")]),
    ],
    ids=["foreground", "background"],
)
def test_no_wait_counts_in_a_run_its_rerun_or_its_stored_copy(new_book, user, prompt, answer):
    book = new_book(approve=ask)
    user.answers = ["y", answer, "y", answer]
    user.thinks = lambda: until(lambda: is_at_rest(state_of(run).record))
    run = book.spawn("lead", prompt, session="s", background=True)
    first = run.wait()
    run = first.rerun(len(first.tasks), prompt="other", background=True)
    for one in (first, run.wait(), new_book().open("s").runs[0]):
        assert 0 < one.seconds < HOUR / 2


@slow
def test_steps_that_wait_for_a_background_task_do_not_count_its_wait(new_book, user):
    def steps(context):
        yield Task("worker", calls([READ]), background=True)

    book = new_book(approve=ask_but_for_tasks)
    book.define(agent("boss", steps=steps, tools=["Task"]))
    assert book.spawn("boss", "go").seconds < HOUR / 2
    assert user.prompts


@slow
def test_a_recording_does_not_hold_the_wait(new_book, user):
    book = new_book(approve=ask)
    book.spawn("worker", calls([READ]))
    book.save_recording("tape.json")
    again = new_book(approve=ask, store=None)
    again.load_recording("tape.json")
    assert again.spawn("worker", calls([READ])).seconds < HOUR / 2
    assert len(user.prompts) == 1


def test_timeouts_stand_still_for_a_question_and_then_go_on(new_book, user, monkeypatch):
    def skip(seconds):
        loop, before = threads._loop, threads._loop.time
        monkeypatch.setattr(loop, "time", lambda: before() + seconds)
        loop.call_soon_threadsafe(lambda: None)

    async def dawdle():
        skip(40)

    def delegate(context):
        yield Task("worker", "go")

    def steps(context):
        for _ in range(3):
            yield ToolCall("dawdle", {})

    book = new_book(approve=ask_but_for_tasks)
    book.define(agent("worker", tools=[dawdle], steps=steps, timeout=100))
    book.define(agent("boss", tools=["Task"], steps=delegate, timeout=200))
    user.thinks = lambda: skip(HOUR)
    with pytest.raises(RunError, match="The timeout of 100 s was reached"):
        book.spawn("boss", "go")
    assert len(user.prompts) == 3


@slow
def test_a_real_terminal_is_asked(papers):
    import pexpect

    code = """
def steps(context):
    for name in "ab":
        yield ToolCall("Write", {"file_path": name, "content": "text"})
book = offline_book(approve=lambda call: "ask", workspace="papers")
book.define(AgentDefinition(name="w", description="x", steps=steps, tools=["Write"]))
print(book.spawn("w", "go").status, "ipywidgets" in sys.modules)
"""
    program, *arguments = script(code)
    with pexpect.spawn(program, arguments, timeout=60) as terminal:
        terminal.expect_exact("+ text\r\nr: Allow Write for the rest of the run.")
        terminal.sendline("R")
        terminal.expect_exact("done False")
    assert (papers / "b").read_text() == "text"


@slow
def test_a_front_end_with_no_widgets_is_asked_at_a_prompt(kernel):
    kernel.run("ask = lambda call: 'ask'\n%agentbook --approve ask")
    cell = kernel.start("%%fork --as result\n@lead: FANOUT 1\n@worker: FANOUT 1", allow_stdin=True)
    prompt = kernel.client.get_stdin_msg(timeout=60)["content"]["prompt"]
    assert re.search(r"branch (lead|worker).*\n\1 wants to use Task", prompt)
    kernel.client.input("a")
    assert kernel.finish(cell).error is None
    assert kernel.value("[len(runs[0].tasks) for runs in result.runs.values()]") == [1, 1]
