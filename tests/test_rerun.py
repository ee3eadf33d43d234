"""Rerunning one task of a run, and asking for no more than that change can reach."""

import json
import tarfile
from copy import copy
from pathlib import Path

import pytest
from harness import agent, asks, blocks, calls, contents, results, says, task, texts, until
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sample_notebook import STORE, furnish
from transcripts import Transcript, call, spawn, subagent

from agentbook import STEP_ALL, Book, Limits, RunError, Task, ToolCall, UsageError
from agentbook.api.handles import state_of

SAMPLES = Path(__file__).parent / "samples"
THREE = calls([task("a"), task("b"), task("c")])


def answers(run):
    return [one.text for one in run.tasks]


def reused(run):
    return [one.reused for one in run.tasks]


def requests(server):
    """How many requests there were since the last call. None may have been rejected."""
    stats = server.get("stats")
    assert stats["rejections"] == []
    server.reset()
    return stats["requests"]


def test_in_a_fan_out_of_200_only_what_the_change_reaches_is_asked(new_book, server):
    run = new_book(limits=Limits(agents=200, concurrency=50)).spawn("lead", "FANOUT 200")
    assert requests(server) == 202
    fixed = run.rerun(3, prompt="other")
    assert (requests(server), fixed.task(3).text) == (2, "echo: other")
    assert [number for number in range(1, 201) if not fixed.task(number).reused] == [3]
    assert 0 < fixed.cost < run.cost
    assert fixed.task(4).cost == fixed.task(4).usage.total_tokens == 0
    assert (run.rerun(3, result="12 euros").task(3).text, requests(server)) == ("12 euros", 1)
    same = run.rerun(3, result=run.task(3).text)
    assert (requests(server), same.cost, same.text, all(reused(same))) == (0, 0, run.text, True)


def test_a_rerun_is_a_fork_and_the_original_stays_as_it_was(book, server):
    book.spawn("lead", "first", session="base")
    run = book.spawn("lead", THREE, session="base")
    book.spawn("lead", "later", session="base")
    before = list(map(copy, state_of(run).events))
    fixed = run.rerun(2, prompt="B")
    assert "echo: B" in results(fixed)[1][0]
    assert (state_of(run).events, answers(run)) == (before, ["echo: a", "echo: b", "echo: c"])
    assert fixed.session is book.sessions["base-rerun-1"]
    assert fixed.session.runs == [book.sessions["base"].runs[0], fixed]
    assert len(book.sessions["base"].runs) == 3
    fixed.session.send("next")
    assert "echo: B" in str(server.bodies[-1])
    assert "later" not in texts(server.bodies[-1])
    assert fixed.rerun(1).session.name == "base-rerun-2"


def test_a_task_that_answers_as_before_leaves_its_parent_alone(book, server):
    run = book.spawn("lead", THREE)
    server.reset()
    again = run.rerun(2)
    assert (requests(server), reused(again), again.text) == (1, [True, False, True], run.text)


def test_another_model_or_agent(book, server):
    book.define(agent("expert"))
    book.define(agent("lead", tools=["Task(worker)"]))
    run = book.spawn("lead", calls([task(calls([task("deep")])), task("b")]))
    server.reset()
    run.rerun(1, model="opus")
    assert ["opus" in body["model"] for body in server.bodies] == [True] * 3
    server.reset()
    other = run.rerun(2, agent="expert")
    assert [len(server.bodies_of(name)) for name in ("expert", "worker", "lead")] == [1, 0, 1]
    assert 'agent="expert"' in results(other)[1][0]


def test_at_any_depth_each_agent_above_goes_on_from_the_result(book, server):
    inner = calls([task("x")], [task("y"), task("z")])
    run = book.spawn("lead", calls([task("a")], [task(inner), task("b")]))
    number = next(n for n, one in enumerate(run.tasks, 1) if one.prompt == "y")
    server.reset()
    fixed = run.rerun(number, prompt="Y")
    assert requests(server) == 3
    assert "echo: Y" in fixed.text
    assert {one.prompt for one in fixed.tasks if not one.reused} == {inner, "Y"}


def test_tasks_keep_their_numbers_and_their_places_in_time(book, new_book):
    run = book.spawn("lead", calls([task(calls([task("x")])), task("b"), task("c")]))
    fixed = run.rerun(2, prompt="B")
    for one in (fixed, fixed.rerun(3), new_book().open(fixed.session.name).runs[0]):
        assert [task.id for task in one.tasks] == [task.id for task in run.tasks]
    gaps = [one.task(3).asked - one.task(1).asked for one in (run, fixed)]
    assert gaps[1] >= gaps[0]


def test_a_task_that_is_asked_for_again_with_the_same_input_is_reused(book, server):
    run = book.spawn("lead", calls([task("a")], [task("b"), task(calls([task("c")]))]))
    server.reset()
    fixed = run.rerun(1, result="new")
    assert (len(server.bodies_of("worker")), requests(server)) == (0, 2)
    assert reused(fixed) == [False, True, True, True]


def test_and_so_is_one_that_is_asked_for_in_another_place(book, new_book, server):
    nested = calls([task("c")])
    run = book.spawn("lead", calls([task("a")], [task(nested)]))
    server.reset()
    server.script(asks(task(calls([task("new")])), task(nested)), says("done"))
    fixed = run.rerun(1, result="other")
    kept = [one.prompt for one in fixed.tasks if one.reused]
    assert (kept, len({one.key for one in fixed.tasks})) == ([nested, "c"], 4)
    assert answers(new_book().open(fixed.session.name).runs[-1]) == answers(fixed)


def test_a_task_that_attaches_or_resumes_the_changed_one_runs_again(book, server):
    later = [task("b", attach=["$AGENT"]), task("c"), task("d", resume="$AGENT")]
    run = book.spawn("lead", calls([task("a")], later[:2], later[2:]))
    assert reused(run.rerun(1, prompt="A")) == [False, False, True, False]
    assert reused(run.rerun(1)) == [False, True, True, True]
    assert reused(run.rerun(3, prompt="C")) == [True, True, False, True]
    server.reset()
    run.rerun(4, prompt="D")
    assert texts(server.bodies_of("worker")[0]) == ["a", "echo: a", "D"]


def test_a_rerun_of_a_rerun_keeps_both_changes(book, server):
    run = book.spawn("lead", calls([task("a")], [task("b")]))
    both = run.rerun(2, prompt="B").rerun(1, prompt="A")
    assert (answers(both), reused(both)) == (["echo: A", "echo: B"], [False, True])
    server.reset()
    both.rerun(2, model="opus")
    assert [(texts(body), "opus" in body["model"]) for body in server.bodies] == [(["B"], True)]


def test_after_a_redefinition_only_the_tasks_of_that_agent_run(book, server):
    book.define(agent("writer"))
    run = book.spawn("lead", calls([task("a"), task("b")], [task("c", "writer")]))
    with pytest.warns(UserWarning, match="No agent of this run has been redefined"):
        assert all(reused(run.rerun()))
    book.define(agent("writer", prompt="You are writer. Be brief."))
    server.reset()
    assert reused(run.rerun()) == [True, True, False]
    assert "Be brief" in str(server.bodies[0]["system"])
    assert requests(server) == 1
    assert reused(run.rerun(1)) == [False, True, True]
    book.define(agent("writer"))
    book.define(agent("lead", tools=["Task"], prompt="You are lead. Be kind."))
    server.reset()
    assert (reused(run.rerun()), len(server.bodies_of("lead")), requests(server)) == (
        [True] * 3,
        3,
        3,
    )


def test_thinking_is_dropped_where_the_agent_above_has_changed(book, server):
    run = book.spawn("lead", calls([task("a")], [task("b")]))
    server.reset()
    run.rerun(2, prompt="B")
    assert len(blocks(server.bodies[-1], "thinking")) == 2
    book.define(agent("lead", tools=["Task", "Grep"]))
    for kept in (run.rerun(2, prompt="B"), run.rerun(2)):
        kept.rerun(1, prompt="A").session.send("more")
        kept.session.send("more")
        Book(base_url=server.url, workspace=book.workspace).open(kept.session.name).send("again")
    assert requests(server) > 0


@pytest.mark.parametrize(
    "prompt",
    [
        calls([task("a", run_in_background=True), task("b", run_in_background=True)]),
        calls(
            [task("a", run_in_background=True)], [task("b"), ["TaskOutput", {"task_id": "$AGENT"}]]
        ),
        calls(
            [["spawn_agents", {"agents": [{"agent_type": "worker", "prompt": p} for p in "ab"]}]]
        ),
    ],
    ids=["notified", "polled", "spawn_agents"],
)
def test_however_the_result_reached_its_parent(book, server, prompt):
    book.define(agent("lead", tools=["Task", "spawn_agents"]))
    run = book.spawn("lead", prompt)
    server.reset()
    fixed = run.rerun(1, prompt="A")
    last = json.dumps(server.bodies[-1]["messages"][1:])
    assert (last.count("echo: A"), last.count("echo: a"), last.count("echo: b")) == (1, 0, 1)
    assert (requests(server), reused(fixed)) == (2, [False, True])


def test_a_plan(book, server):
    tasks = {label: Task("worker", label) for label in "ab"}
    tasks |= {"c": Task("worker", "c {{a}}"), "d": Task("worker", "d {{b}} {{c}}")}
    run = book.plan(tasks)
    server.reset()
    fixed = run.rerun("a", prompt="A")
    assert (requests(server), reused(fixed)) == (3, [False, True, False, False])
    assert (fixed.text, fixed.session) == ("echo: d echo: b echo: c echo: A", None)
    assert (fixed.rerun("c", result="C").text, requests(server)) == ("echo: d echo: b C", 1)
    assert (fixed.rerun("d", prompt="{{b}} only {{c}}").text, requests(server)) == (
        "echo: echo: b only echo: c echo: A",
        1,
    )
    assert (reused(run.rerun(2)), requests(server)) == ([True, False, True, True], 1)


def test_a_run_from_the_store_with_replay_on(new_book, server):
    new_book().spawn("lead", THREE, session="base")
    for expected in (2, 0):
        (run,) = Book(base_url=server.url, workspace="papers", replay="on").open("base").runs
        server.reset()
        fixed = run.rerun(2, prompt="B")
        assert (requests(server), reused(fixed)) == (expected, [True, False, True])
    assert (run.rerun(3).status, requests(server)) == ("done", 1)
    (opened,) = new_book().open("base-rerun-1").runs
    assert (reused(opened), opened.text, opened.task(2).edit.prompt) == (
        reused(fixed),
        fixed.text,
        "B",
    )


@pytest.mark.parametrize("name", ["base", "nested", "polled", "uncollected", "spawned", "plan"])
def test_a_run_that_the_first_release_stored(server, tmp_path, name):
    furnish(folder := tmp_path / "harbour")
    with tarfile.open(SAMPLES / "format-1-full" / "store.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    book = Book(base_url=server.url, workspace=folder, store=folder / STORE)
    run = book.open(name).runs[0]
    leaf = next(one for one in run.tasks if not one.children and one.output is None)
    assert (run.rerun(leaf.id, result=leaf.text).text, requests(server)) == (run.text, 0)
    fixed = run.rerun(leaf.id, result="Supposed.")
    assert fixed.status == "done"
    assert all("Supposed." in str(body) for body in server.bodies[:1])


@pytest.mark.parametrize("name", ["parallel", "sequential", "background"])
def test_an_imported_transcript(book, server, name):
    session = book.import_transcript(next((SAMPLES / "transcripts" / name).glob("*.jsonl")))
    run = session.runs[-1]
    assert (run.rerun(2, result=run.task(2).text).text, requests(server)) == (run.text, 0)
    fixed = run.rerun(2, prompt="other")
    worker, main = server.bodies[:2]
    assert texts(worker) == ["other"]
    assert "echo: other" in str(main)
    assert "echo: subtask 0" in str(main)
    assert "echo: subtask 1" not in str(main)
    assert (fixed.status, reused(fixed)[:2]) == ("done", [True, False])


def test_an_imported_agent_that_the_book_lacks(book, server, tmp_path):
    first, second, edit = spawn("same"), spawn("same"), call("Edit", file_path="a")
    main = Transcript().user("go").reply(edit).result(edit, "edited").reply(first, second)
    main.lines += [*subagent("same").reply("one").lines, *subagent("same").reply("two").lines]
    main.result(first, "one").result(second, "two").reply("both")
    run = book.import_transcript(main.save(tmp_path / "t.jsonl")).runs[0]
    with pytest.warns(UserWarning, match="no agent 'scout', so general-purpose does task 2"):
        run.rerun(2, prompt="other")
    sent = [str(block["content"]) for block in blocks(server.bodies[-1], "tool_result")]
    assert ["edited" in sent[0], "one" in sent[1], "echo: other" in sent[2]] == [True] * 3


def test_no_tool_runs_again_for_what_is_reused(book, server):
    sent = []

    def send(text: str) -> str:
        """Sends a mail."""
        sent.append(text)
        return "sent"

    for name in ("lead", "worker"):
        book.define(agent(name, tools=["Task", send]))
    mails = calls([["send", {"text": "by a worker"}]])
    run = book.spawn("lead", calls([["send", {"text": "by lead"}], task(mails), task("b")]))
    sent.clear()
    fixed = run.rerun(2, prompt="B")
    assert (sent, results(fixed)[0]) == ([], ("sent", False))
    assert [one.name for one in fixed.task(1).calls] == ["send"]


def test_steps_above_the_task_run_again_but_their_earlier_calls_do_not(book, server):
    sent = []

    def send(text: str) -> str:
        """Sends a mail."""
        sent.append(text)
        return "sent"

    def steps(context):
        yield ToolCall("send", {"text": "starting"})
        opinion = yield STEP_ALL
        first, second = yield [Task("worker", "a"), Task("worker", "b")]
        yield ToolCall("send", {"text": first})
        return f"{opinion}, {first}, {second}"

    book.define(agent("coded", steps=steps, tools=["Task", send]))
    run = book.spawn("coded", "think")
    sent.clear()
    server.reset()
    fixed = run.rerun(1, prompt="A")
    assert (fixed.text, sent) == ("done: 1 results, echo: A, echo: b", ["echo: A"])
    assert (requests(server), reused(fixed)) == (1, [False, True])
    assert (fixed.rerun(2).text, sent, requests(server)) == (fixed.text, ["echo: A"], 1)


def test_it_says_so_if_steps_do_not_ask_for_the_task_again(book):
    prompts = ["second", "first"]

    def steps(context):
        return (yield Task("worker", prompts.pop()))

    book.define(agent("coded", steps=steps, tools=["Task"]))
    fixed = book.spawn("coded", "go").rerun(1, result="x")
    assert "the change had no effect" in fixed._repr_mimebundle_()["text/plain"]


def writes(name, text):
    return calls(
        [["Read", {"file_path": "notes.txt"}], ["Write", {"file_path": name, "content": text}]]
    )


def test_a_task_that_writes_starts_from_the_files_as_it_first_saw_them(book, repository):
    book.define(agent("editor", tools=["Read", "Write"], isolation="worktree"))
    run = book.spawn("lead", calls([task(writes("old.txt", "old"), "editor")]))
    (repository / "notes.txt").write_text("changed since\n")
    before = contents(repository)
    fixed = run.rerun(1, prompt=writes("new.txt", "new"))
    assert "line 40" in fixed.task(1).calls[0].result
    assert (fixed.task(1).changes.files, run.task(1).changes.files) == (["new.txt"], ["old.txt"])
    assert "not known" not in fixed._repr_mimebundle_()["text/plain"]
    assert contents(repository) == before
    fixed.task(1).changes.apply()
    assert (repository / "notes.txt").read_text() == "changed since\n"
    assert (repository / "new.txt").read_text() == "new"


def test_or_else_it_says_which_files_it_starts_from(book, repository):
    book.define(agent("editor", tools=["Read", "Write"]))
    run = book.spawn("lead", calls([task(writes("old.txt", "old"), "editor")]))
    before = contents(repository)
    fixed = run.rerun(1, prompt=writes("new.txt", "new"))
    assert (fixed.task(1).changes.files, contents(repository)) == (["new.txt"], before)
    assert "starts from the workspace's files" in fixed._repr_mimebundle_()["text/plain"]


def test_a_cancelled_run_goes_on_with_what_was_interrupted(book, server):
    run = book.spawn(
        "lead", calls([task("a"), task("SLEEP 60"), task("SLEEP 0.5")]), background=True
    )
    until(lambda: len(run.tasks) == 3 and run.task(1).status == "done")
    with pytest.raises(UsageError, match="still going"):
        run.rerun(1)
    run.cancel()
    fixed = run.rerun(2, prompt="b")
    assert (fixed.status, reused(fixed)) == ("done", [True, False, False])
    assert [is_error for _, is_error in results(fixed)] == [False] * 3


def test_a_failed_task_can_be_given_an_answer(book, server):
    server.script(asks(task("a")), {"status": 400, "message": "bad"}, {"status": 400})
    with pytest.raises(RunError) as failed:
        book.spawn("lead", "go")
    fixed = failed.value.run.rerun(1, result="fine")
    (sent,) = blocks(server.bodies[-1], "tool_result")
    assert (fixed.status, "fine" in sent["content"], sent.get("is_error")) == ("done", True, None)


def test_a_rerun_that_was_cut_short_is_recovered_with_its_change(book, server):
    run = book.spawn("lead", THREE)
    cut = run.rerun(2, prompt="SLEEP 0.5 B", background=True)
    until(lambda: server.get("stats")["active"])
    cut.cancel()
    server.reset()
    fixed = cut.session.recover()
    assert (requests(server), reused(fixed)) == (2, [True, False, True])
    assert "SLEEP 0.5 B" in fixed.text


def test_an_agent_that_an_outage_stopped_goes_on(new_book, server):
    server.script(asks(task("a")), says("echo: a"), {"status": 529})
    with pytest.raises(RunError) as failed:
        new_book(limits=Limits(retries=0)).spawn("lead", "go")
    assert failed.value.run.rerun(1).status == "done"


def test_a_rerun_that_never_came_to_its_change_is_not_recovered_without_it(book):
    book.define(agent("lead", tools=["Task", "Write"]))
    # It is cancelled while its worktree is being made.
    cut = book.spawn("lead", THREE).rerun(2, prompt="B", background=True)
    cut.cancel()
    with pytest.raises(UsageError, match="Rerun the original again"):
        cut.wait().session.recover()


def test_a_supposed_result_is_checked_against_the_schema(book, server):
    schema = {"type": "object", "properties": {"euros": {"type": "number"}}, "required": ["euros"]}
    book.define(agent("pricer", output_schema=schema))
    server.script(asks(task("a", "pricer")), says('{"euros": 999}'), says("done"))
    run = book.spawn("lead", "go")
    assert run.rerun(1, result={"euros": 12}).task(1).output == {"euros": 12}
    with pytest.raises(UsageError, match="does not fit the output schema of pricer"):
        run.rerun(1, result="twelve")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (0, {}, "no task 0. Give the number on its card, from 1 to 3"),
        (4, {}, "no task 4"),
        (True, {}, "no task True"),
        (1.0, {}, "no task 1.0"),
        ("third", {}, "Unknown task 'third'"),
        (None, {"prompt": "x"}, "Say which task"),
        (1, {"prompt": " "}, "prompt is empty"),
        (1, {"prompt": 5}, "prompt is a int"),
        (1, {"result": ""}, "result is empty"),
        (1, {"result": "x", "prompt": "y"}, "Give the result alone"),
        (1, {"agent": "wroker"}, "Did you mean 'worker'"),
        (1, {"model": "sonet"}, "sonnet"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_spent(offline, name, change, message):
    offline.define(agent("worker"))
    run = offline.plan({label: Task("worker", label) for label in "abc"})
    with pytest.raises(UsageError, match=message):
        run.rerun(name, **change)
    assert len(state_of(offline).sessions.by_id) == 1


def test_a_policy_that_the_book_lacks_refuses_it(new_book, server):
    new_book(approve=lambda call: "allow").spawn("lead", THREE, session="base")
    (run,) = new_book().open("base").runs
    server.reset()
    for act in (lambda: run.rerun(1), lambda: run.ask(1, "Why?")):
        with pytest.raises(UsageError, match="approve policy"):
            act()
    assert requests(server) == 0


def test_on_offline(offline, papers):
    run = offline.spawn("chief", "What does fuel cost? Where do ducks nest?")
    fixed = run.rerun(1, prompt="How many people does the harbour employ?")
    assert ("nineteen people" in fixed.text, "310,000" in fixed.text) == (True, False)
    assert reused(fixed) == [False, True, False]
    supposed = run.rerun(1, result='- "Fuel is free." (budget.md:6)')
    assert "Fuel is free" in supposed.text
    assert "Eider ducks" in run.ask(2, "Where do the ducks nest?").text


# A tree is a prompt, or for each response the trees that it delegates, each perhaps in background.
trees = st.recursive(
    st.sampled_from("abc"),
    lambda below: st.lists(st.lists(below, min_size=1, max_size=3), min_size=1, max_size=2),
    max_leaves=6,
)


def prompt_of(tree):
    if isinstance(tree, str):
        return tree
    return calls(*([task(prompt_of(child)) for child in response] for response in tree))


def replaced(tree, path, new):
    if not path:
        return new
    (response, index), *rest = path
    tree = [list(children) for children in tree]
    tree[response][index] = replaced(tree[response][index], rest, new)
    return tree


def path_of(record):
    if record.parent is None:
        return []
    index = record.parent.stages[record.asked_in].index(record)
    return [*path_of(record.parent), (record.asked_in, index)]


@settings(max_examples=15, deadline=None, suppress_health_check=list(HealthCheck), derandomize=True)
@given(tree=trees, data=st.data())
def test_a_rerun_ends_as_a_fresh_run_with_that_edit_would(new_book, tree, data):
    book, tree = new_book(store=None, limits=Limits(depth=10)), [[tree]]
    run = book.spawn("lead", prompt_of(tree))
    for _ in range(data.draw(st.integers(1, 2))):
        before = list(state_of(run).events)
        # A task with an edited task below it would keep that edit, as a fresh run would not.
        chosen = data.draw(st.sampled_from([one for one in run.tasks if not has_edit_below(one)]))
        new = data.draw(trees)
        if isinstance(new, str) and data.draw(st.booleans()):
            fixed = run.rerun(chosen.id, result=f"echo: {new}")
        else:
            fixed = run.rerun(chosen.id, prompt=prompt_of(new))
        tree = replaced(tree, path_of(chosen), new)
        assert fixed.text == book.spawn("lead", prompt_of(tree)).text
        assert state_of(run).events == before
        run = fixed


def has_edit_below(record):
    return any(one.edit for one in record.subtree[1:])


def test_a_plans_answer_stays_its_last_tasks_when_that_gets_its_inputs_as_text(book):
    run = book.plan({"facts": Task("worker", "find"), "page": Task("worker", "write {{facts}}")})
    edited = run.rerun("page", prompt="write anew")
    assert edited.text == "echo: write anew"
    again = edited.rerun("page", prompt="once more")
    assert again.text == again.rerun("facts", prompt="seek").text == "echo: once more"
