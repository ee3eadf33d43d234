"""Background tasks, resume, attach, spawn_agents and inherited context."""

import asyncio

import networkx
import pytest
from harness import agent, blocks, calls, edges, results, task, texts

OUTPUT = ["TaskOutput", {"task_id": "$AGENT"}]


def background(prompt, **fields):
    return task(prompt, run_in_background=True, **fields)


def test_a_background_task_returns_its_id_and_the_coordinator_goes_on(book):
    run = book.spawn("lead", calls([background("SLEEP 0.5")], [task("meanwhile")], [OUTPUT]))
    slow, quick = run.tasks
    receipt, _, output = (text for text, _ in results(run))
    assert receipt == f'<task id="{slow.id}" agent="worker" status="running">\n\n</task>'
    assert output == f'<task id="{slow.id}" agent="worker" status="done">\necho: SLEEP 0.5\n</task>'
    assert quick.finished < slow.finished
    graph = run.graph
    assert graph.nodes[slow.id]["background"]
    assert not networkx.has_path(graph, slow.id, quick.id)


@pytest.mark.parametrize("patience", [{"block": False}, {"timeout": 20}])
def test_task_output_can_give_up_and_task_stop_cancels_the_subtree(book, patience):
    look = ["TaskOutput", OUTPUT[1] | patience]
    run = book.spawn(
        "lead", calls([background("FANOUT 1 SLEEP 60")], [look], [["TaskStop", OUTPUT[1]]])
    )
    _, looked, stopped = results(run)
    assert 'status="running"' in looked[0]
    assert 'status="cancelled"' in stopped[0]
    assert not looked[1]
    assert not stopped[1]
    assert (run.status, {one.status for one in run.tasks}) == ("done", {"cancelled"})


def test_uncollected_results_are_handed_over_and_answered_again(book, server):
    run = book.spawn("lead", calls([background("SLEEP 0.3 a"), background("b")]))
    assert [one.status for one in run.tasks] == ["done", "done"]
    first, _, last = server.bodies_of("lead")
    notice = texts(last)[-1]
    assert notice.index("echo: SLEEP 0.3 a") < notice.index("echo: b")
    assert run.session.messages[-1]["role"] == "assistant"
    assert edges(run, "result") == [("worker", "lead")] * 2
    assert "run_in_background" in first["tools"][0]["input_schema"]["properties"]


def test_a_definition_can_make_background_the_default(book):
    book.define(agent("worker", background=True))
    run = book.spawn("lead", calls([task("a"), task("b", run_in_background=False)]))
    assert ['status="running"' in text for text, _ in results(run)] == [True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (["TaskOutput", {"task_id": "agent-000000000000"}], "not one of your tasks"),
        (["TaskOutput", OUTPUT[1] | {"timeout": 600_001}], "less than or equal to 600000"),
        (task("more", resume="$AGENT"), "has not ended"),
        (task("more", attach=["$AGENT"]), "has not ended"),
    ],
)
def test_bad_references_are_error_results(book, call, message):
    run = book.spawn("lead", calls([background("SLEEP 60")], [call], [["TaskStop", OUTPUT[1]]]))
    text, is_error = results(run)[1]
    assert is_error
    assert message in text


def test_a_subagent_cannot_name_its_sibling(book):
    prying = calls([["TaskOutput", {"task_id": "$AGENT"}], task("x", attach=["$AGENT"])])
    run = book.spawn("lead", calls([task("private")], [task(prying)]))
    assert run.tasks[0].id in run.tasks[1].prompt
    assert [is_error for _, is_error in results(run.tasks[1])] == [True, True]


def test_resume_goes_on_with_the_subagents_own_history(book, server):
    run = book.spawn(
        "lead", calls([task("first")], [["Task", {"prompt": "second", "resume": "$AGENT"}]])
    )
    first, second = run.tasks
    assert (first.id, first.agent) == (second.id, second.agent)
    body = server.bodies_of("worker")[-1]
    assert texts(body) == ["first", "echo: first", "second"]
    assert len(blocks(body, "thinking")) == 1
    assert networkx.is_directed_acyclic_graph(run.graph)
    assert "resumed" in run._repr_mimebundle_()["image/svg+xml"]


def test_resume_in_a_later_turn_and_in_a_fork(book, server):
    run = book.spawn("lead", calls([task("first")]), session="base")

    def resume(session, prompt):
        session.send(calls([task(prompt, resume=run.tasks[0].id)]))
        return texts(server.bodies_of("worker")[-1])[::2]

    fork = run.session.fork("alt")
    assert resume(fork, "in the fork") == ["first", "in the fork"]
    assert resume(run.session, "in the original") == ["first", "in the original"]
    assert resume(fork, "again") == ["first", "in the fork", "again"]


def test_a_subagent_is_resumed_once_at_a_time_and_as_itself(book):
    again = task("more", resume="$AGENT")
    run = book.spawn(
        "lead", calls([task("first")], [task("x", "lead", resume="$AGENT"), again, again])
    )
    assert [is_error for _, is_error in results(run)] == [False, True, False, True]


def test_attach_writes_results_whole_and_is_a_data_edge(book):
    book.define(agent("writer"))
    fact = "Costs rose (budget.md:5). " * 3000
    run = book.spawn("lead", calls([task(fact)], [task("Write.", "writer", attach=["$AGENT"])]))
    assert run.tasks[0].text in run.tasks[1].prompt
    assert edges(run, "data") == [("worker", "writer")]
    later = run.session.send(calls([task("Again.", "writer", attach=[run.tasks[0].id])]))
    assert run.tasks[0].text in later.tasks[0].prompt


def test_spawn_agents_runs_together_and_reports_in_input_order(book):
    book.define(agent("batch", tools=["Task(worker)", "spawn_agents"]))
    spawns = [
        {"agent_type": "worker", "prompt": "SLEEP 0.4 slow"},
        {"agent_type": "lead", "prompt": "forbidden"},
        {"agent_type": "worker", "prompt": "SLEEP 0.2", "params": {"size": 2}},
    ]
    run = book.spawn("batch", calls([["spawn_agents", {"agents": spawns}]]))
    ((text, is_error),) = results(run)
    assert (
        text.index("slow") < text.index("2. Delegating to 'lead' is not") < text.index('"size": 2')
    )
    assert not is_error
    (stage,) = run.stages
    assert stage[0].started < stage[1].finished < stage[0].finished


def test_inherited_history_is_valid_marked_and_needs_no_prompt(book, server):
    book.define(agent("heir", includeMessageHistory=True, tools=[]))
    session = book.spawn("lead", "The code word is walrus.").session
    server.script({}, {"content": [{"type": "text", "text": "Walrus."}], "stop_reason": "end_turn"})
    run = session.send(calls([["Task", {"subagent_type": "heir"}]]))
    (body,) = server.bodies_of("heir")
    assert texts(body)[0] == "The code word is walrus."
    assert blocks(body, "thinking") == blocks(body, "tool_use") == []
    assert run.tasks[0].text == "Walrus."
    assert run.graph.nodes[run.tasks[0].id]["inherits"] == ("history",)
    assert "inherits history" in run._repr_mimebundle_()["image/svg+xml"]


def test_an_inherited_system_prompt_comes_before_the_agents_own(book, server):
    book.define(agent("heir", inherit_parent_system_prompt=True))
    run = book.spawn("lead", calls([task("hello", "heir")]))
    (body,) = server.bodies_of("heir")
    assert body["system"][0]["text"] == "You are lead.\n\nYou are heir."
    assert texts(body) == ["hello"]
    assert "inherits prompt" in run._repr_mimebundle_()["image/svg+xml"]


def test_a_background_run_can_be_waited_for_or_awaited(book):
    async def both():
        runs = [book.spawn("lead", f"SLEEP 0.2 {name}", background=True) for name in "ab"]
        return [run.text for run in await asyncio.gather(*runs)]

    assert asyncio.run(both()) == ["echo: SLEEP 0.2 a", "echo: SLEEP 0.2 b"]
    slow = book.spawn("lead", "SLEEP 60", background=True)
    assert slow.wait(0.05).status in ("queued", "running")
    slow.cancel()
