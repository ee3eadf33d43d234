"""What `%tasks`, `%sessions` and a run's output say about runs and worktrees that have ended."""

import signal
import subprocess
from functools import partial

import pytest
from harness import agent, git, script, shown, until

from agentbook import Book, ToolCall

WRITER = """
from agentbook import *
def write(context):
    for name in context.prompt.split():
        yield ToolCall("Write", {"file_path": name, "content": "fresh"})
book.define(AgentDefinition(
    name="writer", description="x", tools=["Write"], steps=write, isolation="worktree"))
"""


@pytest.fixture
def writing(kernel, repository):
    kernel.run(f'%agentbook --store "{repository}/.agentbook"')
    kernel.run(WRITER)
    return kernel


def rows(kernel):
    return kernel.run("%tasks").text.splitlines()[2:]


@pytest.mark.slow
def test_tasks_counts_only_what_is_done_and_sessions_takes_list(kernel, server):
    kernel.run("%spawn lead --background --session slow FANOUT 2 SLEEP 60")
    until(lambda: server.get("stats")["active"] == 2)
    assert "0 of 2 done  " in kernel.run("%tasks").text
    assert "0 of 2 done, 2 cancelled" in kernel.run("%tasks cancel").text
    assert "slow" in kernel.run("%sessions list").text
    assert "slow" in kernel.run("%sessions list slo").text
    assert "No session matches 'list'" in kernel.run("%sessions list list").text


def test_agents_takes_list_and_dag_finds_a_run_that_python_started(kernel):
    assert kernel.run("%agents list").text == kernel.run("%agents").text
    assert "lead" not in kernel.run("%agents list worker").text
    assert "echo: anchor" in kernel.run("book.spawn('worker', 'anchor');\n%dag").text


@pytest.mark.slow
def test_worktrees_are_told_apart_by_branch_case_and_repeat(writing, repository):
    writing.run(
        "book.compare({name: Branch('a.txt', agent='writer') for name in 'xy'}, "
        "repeats=2, name='trial')\n"
        "book.map('writer', ['b', 'b'], '{{case}}.txt')\n"
        "book.spawn('writer', 'a.txt', session='alone');"
    )
    expected = [f"trial: {name}, repeat {n} " for name in "xy" for n in (0, 1)]
    expected += ["writer, case 0 ", "writer, case 1 ", "alone ("]
    for _ in ("in this book", "in a later one"):
        listed = rows(writing)
        assert [sum(part in row for row in listed) for part in expected] == [1] * 7
        writing.run(f'%reload_ext agentbook\n%agentbook --store "{repository}/.agentbook"')


@pytest.mark.slow
def test_only_what_can_still_be_done_is_offered(writing):
    def act(action):
        return writing.run(f"%tasks {action} {rows(writing)[0].split()[0]}").text

    def offers():
        texts = [writing.run(code).text for code in ("run", "run.changes", "%dag run")]
        (found,) = {("%tasks apply" in text, "%tasks discard" in text) for text in texts}
        return found

    for action in ("apply", "discard"):
        writing.run(f"run = book.spawn('writer', '{action}.txt')")
        assert offers() == (True, True)
        act(action)
        assert offers() == (False, False)

    writing.run("run = book.spawn('writer', 'only.log')")
    assert offers() == (False, True)
    assert rows(writing)[0].endswith("not in the diff: only.log")
    assert "There was nothing to apply." in act("apply")
    assert act("discard") == "Discarded only.log."

    writing.run("run = book.spawn('writer', 'kept.txt also.log')")
    act("apply")
    assert offers() == (False, True)
    assert rows(writing)[0].endswith("kept.txt (applied); not in the diff: also.log")
    assert act("discard") == "Discarded also.log. What you had applied stays."

    writing.run("run = book.spawn('writer', 'new.txt also.log')")
    act("apply")
    writing.run("(run.changes.path / 'new.txt').write_text('edited')")
    assert "%tasks apply" in writing.run("run.changes").text
    assert act("discard") == "Discarded the changes to new.txt, and also.log."


def test_a_diff_names_files_as_their_owner_does(offline, repository):
    names = ["ü.txt", "港 b/費用.md", 'say "ü".txt']

    def write(context):
        for name in names:
            yield ToolCall("Write", {"file_path": name, "content": '"\\303\\274"\n'})

    offline.define(agent("writer", steps=write, tools=["Write"], isolation="worktree"))
    run = offline.spawn("writer", "go")
    (run.changes.path / "notes.txt").rename(run.changes.path / "nötes.txt")
    diff = run.changes.diff
    assert diff.count("\\303") == diff.count('+"\\303\\274"') == 3
    assert "rename to nötes.txt" in diff
    for subject in (run, run.changes):
        html = subject._repr_mimebundle_()["text/html"].replace("&quot;", '"')
        assert [name for name in names if f"▸ {name}<" not in html] == []
    (repository.parent / "patch").write_text(diff, encoding="utf-8")
    git(repository, "apply", "../patch")
    assert all((repository / name).exists() for name in [*names, "nötes.txt"])


KILLED = """
book = Book(base_url={url!r}, store={store!r})
for name in ("lead", "worker"):
    book.define(AgentDefinition(name=name, description="x", prompt="x", tools=["Task"]))
book.spawn("lead", "FANOUT 15 SLEEP 60", session="killed")
"""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Before you go on")
def test_a_killed_run_is_cut_short_everywhere(kernel, server, tmp_path):
    later = partial(Book, base_url=server.url)
    store = str(tmp_path / "store")
    kernel.run(f'%agentbook --store "{store}"')
    code = script(KILLED.format(url=server.url, store=store))
    with subprocess.Popen(code, env={"ANTHROPIC_API_KEY": "dummy"}) as process:
        try:
            until(lambda: "killed" in kernel.run("%sessions").text, 60)
            until(lambda: len(later(store=store).open("killed").runs[0].tasks) == 15)
        finally:
            process.send_signal(signal.SIGKILL)
    run = later(store=store).open("killed").runs[0]
    texts = [kernel.run(code).text for code in ("%sessions", "%sessions open killed")]
    picture = run._repr_mimebundle_()["image/svg+xml"]
    for text in (*texts, shown(run), repr(run)):
        assert "cut short" in text
        assert "cancelled" not in text
    assert "cut short<" in picture
    assert "cancelled<" not in picture
