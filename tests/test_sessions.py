"""Resume, fork and compare."""

from html import unescape

import pytest
from harness import agent, blocks, says, texts, until

from agentbook import Branch, Limits, UsageError


def prompts(session):
    return [
        message["content"][0]["text"] for message in session.messages if message["role"] == "user"
    ]


@pytest.fixture
def base(book):
    book.spawn("lead", "one", session="base")
    return book.spawn("lead", "two", session="base").session


def test_a_named_session_resumes_and_an_unnamed_one_is_fresh(book, base, server):
    assert texts(server.bodies[-1]) == ["one", "echo: one", "two"]
    fresh = book.spawn("lead", "three").session
    assert texts(server.bodies[-1]) == ["three"]
    assert dict(book.sessions) == {"base": base, fresh.name: fresh}


def test_a_fork_touches_neither_the_original_nor_another_fork(base, server):
    left, right = base.fork("left"), base.fork("right", at=1, model="haiku")
    left.send("to the left")
    assert len(blocks(server.bodies[-1], "thinking")) == 2
    right.send("to the right")
    assert server.bodies[-1]["model"] == "claude-haiku-5-5"
    left.messages[0]["content"][0]["text"] = "scribbled"
    assert prompts(base) == ["one", "two"]
    assert prompts(left) == ["one", "two", "to the left"]
    assert prompts(right) == ["one", "to the right"]
    assert left.runs[:2] == base.runs


def test_a_fork_under_another_agent_leaves_the_originals_thinking(book, base, server):
    base.fork("alt")
    book.spawn("worker", "three", session="alt")
    base.send("three")
    assert [len(blocks(body, "thinking")) for body in server.bodies[-2:]] == [0, 2]


def test_at_rewinds_and_the_turns_cut_off_can_still_be_had(book, base):
    with pytest.warns(UserWarning, match="replaces turn 2 of 'base'.*'base~'"):
        book.spawn("lead", "second try", session="base", at=1)
    assert prompts(base) == ["one", "second try"]
    assert prompts(book.sessions["base~"].fork("rescued")) == ["one", "two"]
    assert list(book.sessions) == ["base", "rescued"]


def test_a_fork_onto_a_name_in_use_keeps_the_old_session_aside(book, base):
    base.fork("alt").send("three")
    with pytest.warns(UserWarning, match="replaces turn 3 of 'alt'"):
        assert prompts(base.fork("alt")) == ["one", "two"]
    assert prompts(book.sessions["alt~"]) == ["one", "two", "three"]


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda book: book.spawn("lead", "x", session="base", at=3), "Use 0 to 2"),
        (lambda book: book.spawn("lead", " ", session="base", at=0), "prompt is empty"),
        (lambda book: book.sessions["base"].fork("base"), "needs another name"),
        (lambda book: book.sessions["base"].fork(""), "cannot name a session"),
        (lambda book: book.sessions["bsae"], "Did you mean 'base'"),
        (
            lambda book: book.compare({"a": "x", "b": Branch("x", agent="nobody")}, base="base"),
            "@b",
        ),
        (lambda book: book.compare({}, base="base"), "nothing to compare"),
    ],
)
def test_a_slip_changes_and_spends_nothing(book, base, server, slip, message):
    with pytest.raises(UsageError, match=message):
        slip(book)
    assert (prompts(base), list(book.sessions), len(server.bodies)) == (["one", "two"], ["base"], 2)


def test_sending_to_and_forking_a_busy_session_wait_for_its_turn(book):
    session = book.spawn("lead", "SLEEP 0.3", session="base", background=True).session
    skipped = session.send("never sent", background=True)
    session.send("after", background=True)
    assert skipped.status == "queued"
    skipped.cancel()
    assert prompts(session.fork("alt")) == ["SLEEP 0.3", "after"]
    assert [run.status for run in session.runs] == ["done", "cancelled", "done"]


def test_rewinding_cancels_a_turn_that_still_runs(book):
    slow = book.spawn("lead", "SLEEP 60", session="base", background=True)
    until(lambda: slow.status == "running")
    with pytest.warns(UserWarning, match="replaces turn 1"):
        book.spawn("lead", "quick", session="base", at=0)
    assert slow.wait().status == "cancelled"


def test_branches_run_at_once_from_one_history(book, base, server):
    book.define(agent("other"))
    branches = {"a": "SLEEP 0.3 a", "b": Branch("SLEEP 0.3 b", model="haiku", agent="other")}
    result = book.compare(branches, base="base")
    assert server.get("stats")["peak_concurrency"] == 2
    assert [result.runs[label][0].text for label in "ab"] == [
        "echo: SLEEP 0.3 a",
        "echo: SLEEP 0.3 b",
    ]
    assert server.bodies_of("other")[0]["model"] == "claude-haiku-5-5"
    assert (prompts(base), list(book.sessions)) == (["one", "two"], ["base"])
    result.pick("b").send("on from b")
    assert prompts(book.sessions["b"]) == ["one", "two", "SLEEP 0.3 b", "on from b"]


def test_a_failed_branch_is_a_column_and_branches_share_the_budget(new_book, server):
    book = new_book(limits=Limits(concurrency=1, usd=1))
    book.spawn("lead", "one", session="base")
    costly = says("Dear.", usage={"input_tokens": 600_000, "output_tokens": 0})
    server.script({"status": 400, "message": "No good"}, costly)
    result = book.compare({"a": "x", "b": "y", "c": "z"}, base="base")
    assert [runs[0].status for runs in result.runs.values()] == ["failed", "done", "limited"]
    shown = result._repr_mimebundle_()
    assert all("No good" in text and "$1.20" in unescape(text) for text in shown.values())
