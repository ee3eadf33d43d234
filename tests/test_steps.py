import sys
import threading

import pytest
from harness import agent, blocks, calls, edges, results, says, task, texts, until

from agentbook import STEP, STEP_ALL, Limits, RunError, StepText, Task, ToolCall, UsageError


@pytest.fixture
def drive(book):
    def run(steps, prompt="go", **fields):
        book.define(
            agent("coded", **{"tools": ["Task", "Read", "spawn_agents"], "steps": steps} | fields)
        )
        return book.spawn("coded", prompt)

    return run


def test_a_pipeline_asks_no_model_of_its_own(drive, server):
    def pipeline(context):
        draft = yield Task("worker", context.prompt)
        return (yield Task("lead", f"Polish {draft}"))

    run = drive(pipeline, "a longer brief")
    assert run.text == "echo: Polish echo: a longer brief"
    assert server.bodies_of("coded") == []
    assert edges(run, "data") == [("worker", "lead")]
    assert "given by steps" in run._repr_mimebundle_()["text/html"]


def test_a_list_runs_in_parallel_and_comes_back_in_order(drive):
    def fan_out(context):
        assert (yield []) == []
        slow, quick, page = yield [
            Task("worker", "SLEEP 0.3"),
            Task("worker", "quick"),
            ToolCall("Read", {"file_path": "reports/birds.txt"}),
        ]
        context.log(slow.status, quick.agent, 3)
        yield StepText(f"{slow}|{quick.text}|{'Eider' in page}")

    run = drive(fan_out)
    assert (run.text, run.logs) == ("echo: SLEEP 0.3|echo: quick|True", ["done worker 3"])
    assert [len(stage) for stage in run.stages] == [2]


def test_conditional_spawning_and_a_review_loop(drive, server):
    def review(context):
        draft = yield Task("worker", context.prompt)
        while "OK" not in (verdict := (yield Task("lead", "Review.", attach=[draft.id]))):
            draft = yield Task("worker", verdict, resume=draft.id)
        return draft

    server.script(says("Draft 1"), says("Too short"), says("Draft 2"), says("OK"))
    run = drive(review)
    assert (run.text, [one.agent for one in run.tasks]) == ("Draft 2", ["worker", "lead"] * 2)
    assert texts(server.bodies[2]) == ["go", "Draft 1", "Too short"]
    assert "Draft 2" in run.tasks[3].prompt


def test_the_model_sees_what_the_steps_did_in_a_valid_history(drive, server):
    def mixed(context):
        yield StepText("I will read first.")
        yield ToolCall("Read", {"file_path": "budget.md"})
        yield StepText("Now over to the model.")
        first = yield STEP
        second = yield STEP
        yield Task("worker", "late")
        last = yield STEP_ALL
        context.log(first.status, second.status, last)

    run = drive(mixed, "CHAIN 2")
    assert run.logs == ["running done done: 3 results"]
    assert "dredging" in blocks(server.bodies[0], "tool_result")[0]["content"]
    assert all(body["messages"][-1]["role"] == "user" for body in server.bodies)
    assert "given by steps" not in run._repr_mimebundle_()["text/html"]
    assert run.session.send("again").status == "done"


def test_background_tasks_and_spawn_agents_from_steps(drive):
    def later(context):
        receipt = yield Task("worker", "SLEEP 0.2", background=True)
        yield Task("worker", "SLEEP 0.4 never asked for", background=True)
        spawns = [{"agent_type": name, "prompt": "hi"} for name in ("nobody", "worker")]
        refused, served = yield ToolCall("spawn_agents", {"agents": spawns})
        result = yield ToolCall("TaskOutput", {"task_id": receipt.id})
        return [receipt.status, refused.status, served, result]

    run = drive(later)
    assert run.output == ["running", "failed", "echo: hi", "echo: SLEEP 0.2"]
    assert [one.status for one in run.tasks] == ["done"] * 3
    assert "never asked for" in str(run.session.messages[-2])


def test_steps_are_held_to_the_tool_list(drive):
    def overreach(context):
        yield Task("worker", "hello")

    with pytest.raises(RunError, match="Task is not among this agent's tools"):
        drive(overreach, tools=[])


@pytest.mark.parametrize(
    ("slip", "name"), [(lambda: 1 / 0, "ZeroDivisionError"), (sys.exit, "SystemExit")]
)
def test_an_exception_fails_that_agent_alone_with_the_users_traceback(book, slip, name):
    def faulty(context):
        yield Task("worker", "SLEEP 60", background=True)
        slip()

    book.define(agent("coded", tools=["Task"], steps=faulty))
    run = book.spawn("lead", calls([task("go", "coded"), task("fine")]))
    assert [one.status for one in run.tasks] == ["failed", "done", "cancelled"]
    assert (run.status, [is_error for _, is_error in results(run)]) == ("done", [True, False])
    error = run.tasks[0].error
    assert error.startswith(f"Its steps raised {name}")
    assert "in faulty\n    slip()" in error
    assert "runtime" not in error
    assert __file__ not in run.text, "no path of this machine reaches a model"


def test_slips_in_steps_are_named(drive):
    def wrong_yield(context):
        yield "STEP"

    def no_context():
        yield STEP

    with pytest.raises(RunError, match=r"yielded 'STEP'\. Yield a Task"):
        drive(wrong_yield)
    with pytest.raises(RunError, match="takes 0 positional arguments"):
        drive(no_context)
    with pytest.raises(UsageError, match="generator function"):
        drive(lambda context: None)


def test_a_step_counts_as_a_turn(new_book):
    def endless(context):
        while True:
            yield StepText("again")

    book = new_book(limits=Limits(max_turns=4))
    book.define(agent("coded", steps=endless))
    run = book.spawn("coded", "go")
    assert (run.status, run.text, len(run.session.messages)) == ("limited", "again", 5)


def test_slow_steps_hold_up_no_other_agent_and_can_be_cancelled(book):
    release = threading.Event()

    def stuck(context):
        release.wait(60)
        yield StepText("late")

    book.define(agent("coded", steps=stuck))
    run = book.spawn("lead", calls([task("go", "coded"), task("fine")]), background=True)
    until(lambda: [one.status for one in run.tasks] == ["running", "done"])
    run.cancel()
    assert run.wait(10).status == "cancelled"
    release.set()
