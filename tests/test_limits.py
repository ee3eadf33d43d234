import pytest
from harness import agent, calls, results, task

from agentbook import Limits, Task, UsageError


def test_an_agent_that_spawns_itself_without_end_stops_at_the_depth(book):
    def again(context):
        below = yield Task("echo", "again")
        return f"level {below}"

    book.define(agent("echo", tools=["Task"], steps=again))
    run = book.spawn("echo", "go")
    assert (run.status, len(run.tasks), run.text.split()) == ("limited", 3, ["level"] * 4)
    assert run.error == (
        "The limit depth=3 was reached. Raise it with `%agentbook --depth 6` or `Limits(depth=6)`."
    )
    assert "depth=3" in run._repr_mimebundle_()["text/html"]


def test_the_agent_limit_holds_for_the_whole_tree_and_is_per_run(new_book):
    book = new_book(limits=Limits(agents=5))
    run = book.spawn("lead", "FANOUT 3 FANOUT 3")
    assert (run.status, run.text, len(run.tasks)) == ("limited", "done: 3 results", 5)
    assert "--agents 10" in run.error
    for shown in (repr(run), run._repr_mimebundle_()["text/plain"].partition("\n")[0]):
        assert "limited" in shown
    assert run.session.send("FANOUT 5").status == "done"


def test_max_turns_of_the_book_and_of_an_agent(new_book, server):
    book = new_book(limits=Limits(max_turns=2))
    run = book.spawn("lead", "CHAIN 5")
    assert (run.status, [one.status for one in run.tasks]) == ("limited", ["done"] * 2)
    assert "--max-turns 4" in run.error
    assert run.session.send("still valid").status == "done"
    book.define(agent("lead", tools=["Task"], maxTurns=6))
    assert book.spawn("lead", "CHAIN 5").status == "done"


def test_a_limited_child_returns_its_partial_text_and_limits_the_run(book, server):
    book.define(agent("brief", max_turns=1))
    glob = {"type": "tool_use", "id": "toolu_1", "name": "Glob", "input": {"pattern": "*"}}
    first = {"content": [{"type": "text", "text": "So far."}, glob], "stop_reason": "tool_use"}
    server.script({}, first, {"status": 400, "message": "No last turn."})
    run = book.spawn("lead", calls([task("go", "brief")]))
    ((text, is_error),) = results(run)
    assert (run.status, run.tasks[0].status, is_error) == ("limited", "limited", True)
    assert "max_turns=1" in text
    assert "So far." in text


def test_a_timeout_stops_the_agent_and_its_subtree_but_not_its_siblings(book):
    book.define(agent("hasty", tools=["Task"], timeout=0.5))
    run = book.spawn("lead", calls([task("FANOUT 1 SLEEP 60", "hasty"), task("fine")]))
    assert [one.status for one in run.tasks] == ["limited", "done", "cancelled"]
    assert run.status == "limited"
    assert "timeout of 0.5 s" in run.error


def test_time_in_the_queue_does_not_count_against_a_timeout(new_book):
    book = new_book(limits=Limits(concurrency=1))
    book.define(agent("hasty", timeout=0.5))
    assert book.spawn("lead", calls([task("SLEEP 0.7"), task("hi", "hasty")])).status == "done"


def test_concurrency_is_shared_by_the_books_runs(new_book, server):
    book = new_book(limits=Limits(concurrency=3))
    runs = [book.spawn("lead", "FANOUT 4 SLEEP 0.1", background=True) for _ in range(2)]
    assert [run.wait().text for run in runs] == ["done: 4 results"] * 2
    assert server.get("stats")["peak_concurrency"] == 3


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"concurrency": 0}, "concurrency is 0"),
        ({"usd": float("nan")}, "usd is nan"),
        ({"dept": 1}, "'depth'"),
    ],
)
def test_bad_limits(fields, message):
    with pytest.raises(UsageError, match=message):
        Limits(**fields)
