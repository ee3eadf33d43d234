import pytest
from harness import agent, says, until

from agentbook import Limits, Task, UsageError


def test_labels_make_the_graph(book):
    run = book.plan(
        {
            "page": Task("lead", "Join {{costs}} and {{ safety.text }}."),
            "costs": Task("worker", "costs"),
            "safety": Task("worker", "safety"),
        }
    )
    page, costs, safety = run.tasks
    assert run.text == "echo: Join echo: costs and echo: safety."
    assert (run.status, run.session, run.stages) == ("done", None, [[costs, safety], [page]])
    assert set(run.graph.edges(data="kind")) == {
        (costs.id, page.id, "data"),
        (safety.id, page.id, "data"),
    }


def test_a_task_starts_when_its_own_inputs_are_ready(book):
    tasks = {
        "slow": Task("worker", "SLEEP 60"),
        "quick": Task("worker", "a"),
        "next": Task("worker", "{{quick}}"),
    }
    run = book.plan(tasks | {"last": Task("worker", "{{slow}}")}, background=True)
    until(lambda: [one.status for one in run.tasks] == ["running", "done", "done", "queued"])
    run.cancel()
    assert [one.status for one in run.wait().tasks] == ["cancelled", "done", "done", "cancelled"]
    assert (run.status, run.text) == ("cancelled", "echo: echo: a")


def test_a_plan_cancelled_at_once_ends(book):
    run = book.plan({"a": Task("worker", "SLEEP 60")}, background=True)
    run.cancel()
    assert run.wait(10).status == "cancelled"


def test_a_failed_task_skips_only_those_that_depend_on_it(new_book, server):
    server.script({"status": 400, "message": "No good"})
    prompts = {
        "a": "a",
        "b": "b",
        "after_a": "{{a}}",
        "after_that": "{{after_a}}",
        "after_b": "{{b}}",
    }
    book = new_book(limits=Limits(concurrency=1))
    run = book.plan({label: Task("worker", prompt) for label, prompt in prompts.items()})
    assert [one.status for one in run.tasks] == ["failed", "done", "cancelled", "cancelled", "done"]
    assert run.tasks[2].error == "Skipped, because @a ended as failed."
    assert (run.status, run.text, len(server.bodies)) == ("failed", "echo: echo: b", 3)


def test_a_result_is_inserted_once_and_typed_fields_can_be_picked(book, server):
    book.define(agent("typed", output_schema={"type": "object"}))
    server.script(says('{"title": "{{a}}"}'))
    run = book.plan({"a": Task("typed", "x"), "b": Task("worker", "<{{a.output.title}}>")})
    assert run.text == "echo: <{{a}}>"


def test_a_task_of_a_plan_can_delegate(book):
    run = book.plan({"a": Task("lead", "FANOUT 2"), "b": Task("worker", "{{a}}")})
    assert (run.text, len(run.tasks)) == ("echo: done: 2 results", 4)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"a": Task("worker", "{{b}}"), "b": Task("worker", "{{a}}")}, "cycle: @a → @b → @a"),
        ({"a": Task("worker", "{{a}}")}, "cycle: @a → @a"),
        ({"a": Task("worker", "{{fien}}")}, "@a: Unknown label 'fien'. Did you mean 'fine'"),
        ({"a": Task("wroker", "x")}, "@a: Unknown agent 'wroker'"),
        ({"a": Task("worker")}, "@a has no prompt"),
        ({"a": "text"}, "@a is a str"),
        ({"a": Task("worker", "x", resume="agent-1")}, "are for steps"),
        ({str(number): Task("worker", "x") for number in range(200)}, "201 tasks.*agents=200"),
    ],
)
def test_a_bad_plan_is_refused_before_anything_is_spent(book, server, bad, message):
    with pytest.raises(UsageError, match=message):
        book.plan({"fine": Task("worker", "x")} | bad)
    assert server.bodies == []
