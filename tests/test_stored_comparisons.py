"""Comparisons and maps outlive their kernel: opened, resumed, rescored, versioned and deleted."""

import json
import re
import signal
import sqlite3
import subprocess
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path

import pandas
import pytest
from harness import agent, calls, says, script, shown, task, until

from agentbook import Book, Branch, Limits, UsageError, scorers
from agentbook.magics.sessions import listing

WORDS = [*"uvwxyz"]
BRANCHES = {
    "right": Branch("yes {{case}}", agent="worker"),
    "wrong": Branch("no {{case}}", agent="worker"),
}
YES = scorers.contains("yes")


@pytest.fixture
def later(server, papers):
    """A book as a later kernel has it, with no agents."""
    return lambda **options: Book(base_url=server.url, workspace=papers, **options)


def listed(book):
    return listing(book, "")["text/plain"]


def count(table):
    with closing(sqlite3.connect(".agentbook/sessions.sqlite")) as database:
        has_tables = database.execute("SELECT 1 FROM sqlite_master").fetchone()
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] if has_tables else -1


def test_a_comparison_comes_back_whole_with_no_request(book, later, server):
    book.spawn("worker", "hello", session="base")
    cases = pandas.DataFrame(
        {"word": WORDS, "day": pandas.date_range("2026-03-01", periods=6), 7: range(6)},
        index=pandas.Index([*"abcdef"], name="id"),
    )
    branches = {"right": "yes {{case.word}}", "wrong": "no {{case.word}}"}
    result = book.compare(
        branches, base="base", cases=cases, score=[YES, lambda run: 0.5], name="lead-prompt"
    )
    server.reset()
    opened = later().open_comparison("lead-prompt")
    pandas.testing.assert_frame_equal(opened.to_pandas(), result.to_pandas())
    assert (opened.winner, opened.verdict) == ("right", result.verdict)
    assert opened._repr_mimebundle_()["text/plain"] == result._repr_mimebundle_()["text/plain"]
    assert server.bodies == []
    assert opened.pick("right").send("more").session.runs[0].text == "echo: hello"
    assert book.open_comparison("lead-prompt") is result


def test_it_is_listed_as_one_entry_and_a_picked_winner_beside_it(book, later):
    result = book.compare(BRANCHES, cases=WORDS, repeats=2, score=YES, name="lead-prompt")
    _, entry = listed(later()).splitlines()[1:]
    assert entry.split()[0] == "lead-prompt"
    assert "comparison  24 runs  done" in entry
    result.pick(result.winner).send("and then?")
    assert [line.split()[0] for line in listed(later()).splitlines()[2:]] == [
        "right",
        "lead-prompt",
    ]
    assert later().open("right").runs[-1].text == "echo: and then?"


def test_a_label_never_shadows_a_session(book, later):
    real = book.spawn("worker", "the real one", session="base").session
    mine = real.fork("alt")
    result = book.compare({"base": "a", "alt": "b", "other": "c"}, base="base", name="trial")
    for one in (book, later()):
        assert [len(one.open(name).runs) for name in ("base", "alt", "other")] == [1, 1, 2]
    with pytest.warns(UserWarning, match="so this one is named 'trial-base'"):
        picked = result.pick("base")
    assert (book.sessions["base"], book.sessions["alt"], picked.name) == (real, mine, "trial-base")
    with pytest.warns(UserWarning, match="named 'trial-alt'"):
        later().open_comparison("trial").pick("alt")


KILLED = """
book = Book(base_url={url!r}, workspace="papers", limits=Limits(concurrency=2))
book.define(AgentDefinition(name="worker", description="x", prompt="You are worker."))
cases = ["a", "b", "SLEEP 0.5 c", "SLEEP 0.5 d", "e", "f"]
{call}
"""


def killed_in(server, call, finished):
    code = script(KILLED.format(url=server.url, call=call))
    with subprocess.Popen(code, env={"ANTHROPIC_API_KEY": "dummy"}) as process:
        until(lambda: Path(".agentbook/writers").exists() and len(server.bodies) > finished)
        # The store takes a moment to get what has ended.
        until(lambda: count("runs WHERE status = 'done'") >= finished)
        process.send_signal(signal.SIGKILL)
    done = count("runs WHERE status = 'done'")
    server.reset()
    return done


@pytest.mark.slow
@pytest.mark.parametrize("stops_early", [False, True])
def test_one_that_was_killed_is_completed_and_no_finished_run_is_paid_again(
    later, server, stops_early
):
    branches = {"right": "yes {{case}}", "wrong": "no {{case}}"}
    call = f"""
branches = {{label: Branch(text, agent="worker") for label, text in {branches!r}.items()}}
score = scorers.contains("yes")
book.compare(branches, cases=cases, score=score, name="x", stop_early={stops_early})
"""
    done = killed_in(server, call, 4)
    book = later()
    assert "cut short" in listed(book)
    result = book.open_comparison("x")
    assert "stopped by an interrupt, a crash or the usd limit" in result.verdict
    # With early stopping, the store may not yet have had any of the runs that were going.
    assert stops_early or re.search(r"\d cut short", shown(result))
    assert not re.search(r"\d stopped", shown(result).replace(result.verdict, ""))
    result.resume()
    assert len(server.bodies) == 12 - done > 0
    assert list(result.to_pandas()["contains yes"]) == [1, 0] * 6
    assert "12 runs  done" in listed(later())
    assert later().open_comparison("x").verdict == result.verdict


@pytest.mark.slow
def test_a_scorer_whose_code_is_gone_is_asked_for(later, server):
    call = 'book.compare({"worker": "{{case}}"}, cases=cases, score=lambda run: 1, name="x")'
    killed_in(server, call, 2)
    with pytest.warns(UserWarning, match="Code is not stored, so new runs get no score"):
        result = later().open_comparison("x").resume()
    assert list(result.rescore(lambda run: 2).to_pandas().score) == [2] * 6


@pytest.mark.slow
def test_a_map_that_was_killed_is_completed_too(later, server):
    done = killed_in(server, 'book.map("worker", cases, "say {{case}}")', 2)
    runs = later().open_comparison("map-worker").resume()
    assert ([run.status for run in runs], len(server.bodies)) == (["done"] * 6, 6 - done)
    assert runs[-1].text == "echo: say f"
    runs.delete()
    assert count("runs") == count("sessions") == 0


def test_another_kernel_cannot_resume_or_delete_one_that_is_running(book, later):
    live = book.compare({"worker": "SLEEP 60"}, name="x", background=True)
    other = later().open_comparison("x")
    for act in (other.resume, other.delete):
        with pytest.raises(UsageError, match="running in another kernel"):
            act()
    live.cancel()
    with pytest.raises(UsageError, match="has changed in the store"):
        other.resume()


def test_rescoring_makes_no_request_except_for_a_judge(book, later, server):
    cases = [{"word": word, "day": date(2026, 3, 1), "fee": Decimal("1.10")} for word in WORDS]
    branches = {label: Branch(f"{label} {{{{case.word}}}}", agent="worker") for label in "ab"}
    book.compare(branches, cases=cases, score=scorers.contains("a "), name="x")
    server.reset()
    first, seen = later().open_comparison("x"), []
    second = first.rescore(lambda run, case: seen.append(case) or "b " in run.text)
    assert (first.winner, second.winner, second.version, server.bodies) == ("a", "b", 2, [])
    assert (second.runs == first.runs, seen[0]) == (True, cases[0])
    server.script(*[says(json.dumps([{"reason": "r", "mark": 5}] * 2))] * 6)
    judged = second.rescore(scorers.judge("Good?"))
    assert (len(server.bodies), list(judged.to_pandas().iloc[:, 4])) == (6, [0.5] * 12)
    assert "on the judge" in later().open_comparison("x")._repr_mimebundle_()["text/plain"]
    first.delete()
    assert later().open_comparison("x", version=2).winner == "b"


@pytest.mark.parametrize("store", [".agentbook", None])
def test_the_history_says_what_changed_and_which_cases_got_worse(new_book, store):
    def compared(book, prompt, words):
        cases = pandas.Series(words, index=[f"id-{word}" for word in words])
        branches = {"main": Branch(prompt, agent="worker"), "same": BRANCHES["right"]}
        return book.compare(branches, cases=cases, score=scorers.matches("yes|[uv]$"), name="x")

    compared(book := new_book(store=store), "yes {{case}}", WORDS)
    book = new_book() if store else book
    compared(book, "no {{case}}", [*"zyxwvu"])
    book.define(agent("worker", prompt="Be brief."))
    history = compared(book, "no {{case}}", [*"uvwxyq"]).history()
    assert [(row.version, row.branch, round(row.score, 2)) for row in history[::2]] == [
        (1, "main", 1),
        (2, "main", 0.33),
        (3, "main", 0.33),
    ]
    assert [row.changes for row in history[2:5]] == [
        "prompt",
        "nothing that is stored",
        "the definition of worker, the cases (+1 −1)",
    ]
    assert [row.worse for row in history[2:5]] == [["id-z", "id-y", "id-x", "id-w"], [], []]
    assert len(history.to_pandas()) == 6
    assert "<img" in history._repr_mimebundle_()["text/html"]


def test_deleting_erases_its_runs_and_keeps_what_the_user_went_on_with(book, later):
    book.spawn("worker", "hello", session="base")
    secret = {"right": "yes {{case}}", "wrong": "a private remark {{case}}"}
    result = book.compare(secret, base="base", cases=WORDS, score=YES, name="x")
    result.pick("right")
    result.delete()
    assert (count("sessions"), count("runs"), count("trials"), book.comparisons) == (2, 2, 0, [])
    assert b"a private remark" not in Path(".agentbook/sessions.sqlite").read_bytes()
    assert len(later().open("right").runs) == 2
    with pytest.raises(UsageError, match="Unknown comparison 'x'"):
        book.open_comparison("x")
    with pytest.raises(UsageError, match="has been deleted"):
        result.resume()


def test_it_stays_whole_when_its_base_and_its_pick_are_deleted(book, later):
    base = book.spawn("lead", calls([task("a")]), session="base").session
    branches = {"turn": "more", "task": Branch("b", task=1)}
    result = book.compare(branches, base="base", name="x", background=True)
    result.cancel()
    result.pick("turn").delete()
    base.delete()
    opened = later().open_comparison("x").resume()
    assert (opened.runs["turn"][0].text, opened.runs["task"][0].task(1).text) == (
        "echo: more",
        "echo: b",
    )


def test_runs_lost_to_an_outage_are_counted_apart_and_run_again(new_book, later, server):
    book = new_book(limits=Limits(retries=0, concurrency=1))
    server.script(*[{"status": 529, "message": "Overloaded"}] * 3)
    result = book.compare(BRANCHES, cases=WORDS, score=YES, name="x")
    table = result.to_pandas()
    assert list(table.status[:4]) == ["lost"] * 3 + ["done"]
    assert table["contains yes"][:3].isna().all()
    assert (result.winner, "3 of the runs were lost to an outage" in result.verdict) == (None, True)
    server.reset()
    assert (later().open_comparison("x").resume().winner, len(server.bodies)) == ("right", 3)


def test_the_verdict_says_when_failures_or_a_limit_decided_it(book, server):
    book.define(agent("hasty", tools=["Task"], max_turns=1))
    prompt = calls([task("{{case}}")])
    branches = {"lead": prompt, "hasty": prompt}
    result = book.compare(branches, cases=WORDS, score=scorers.contains("echo"))
    assert result.verdict.endswith("decided by a limit: 6 of the runs of hasty hit a limit.")
    book.define(agent("strict", output_schema={"type": "number"}))
    result = book.compare(
        {"worker": "yes {{case}}", "strict": "yes {{case}}"}, cases=WORDS, score=YES
    )
    assert result.verdict.endswith("decided by failures: 6 of the runs of strict failed.")


def test_early_stopping_pays_for_a_fraction_and_opens_with_the_same_verdict(book, later, server):
    branches = BRANCHES | {"close": Branch("yes {{case}}!", agent="worker")}
    result = book.compare(
        branches,
        cases=range(200),
        score=lambda run, case: "yes" in run.text and not (case % 2 and "!" in run.text),
        stop_early=True,
        name="x",
    )
    sizes = {label: len(runs) for label, runs in result.runs.items()}
    assert (result.winner, len(server.bodies)) == ("right", sum(sizes.values()))
    assert sizes["wrong"] <= sizes["close"] == sizes["right"] < 60
    assert f"saved {600 - len(server.bodies)} of 600 runs" in result.verdict
    server.reset()
    assert (later().open_comparison("x").resume().verdict, server.bodies) == (result.verdict, [])
    with pytest.raises(UsageError, match="stop_early needs a score"):
        book.compare(BRANCHES, cases=WORDS, stop_early=True)


def test_early_stopping_starts_nothing_after_a_cancel(book, server):
    slow = {label: Branch("SLEEP 60 {{case}}", agent="worker") for label in "ab"}
    live = book.compare(slow, cases=range(200), score=YES, stop_early=True, background=True)
    live.cancel()
    assert len(live.wait().to_pandas()) == 20
    assert "400 of the runs were stopped" in live.verdict


def test_another_system_prompt_needs_no_second_agent(book, later, server):
    branches = {
        "plain": Branch("a", agent="lead"),
        "kind": Branch("b", agent="lead", system="Be kind."),
    }
    book.compare(branches, name="x")
    systems = {body["messages"][0]["content"][0]["text"]: body["system"] for body in server.bodies}
    assert ("You are lead." in str(systems["a"]), "Be kind." in str(systems["b"])) == (True, True)
    later().open_comparison("x").pick("kind").send("more")
    assert "Be kind." in str(server.bodies[-1]["system"])
    assert book.agents["lead"].prompt == "You are lead."


def test_the_magics(kernel, server):
    kernel.run("words = list('uvwxyz')")
    cell = """%%fork --agent worker --cases words --score contains("yes") --name first --stop-early
@right --system "Be kind.": yes {{case}}
@wrong: no {{case}}"""
    assert "Stored as first" in kernel.run(cell).text
    kernel.run(cell)
    assert "comparison, version 2" in kernel.run("%sessions").text
    assert "has 2 versions" in kernel.error_line("%sessions delete first")
    kernel.run("%sessions rename first mine")
    server.reset()
    for line in ("%sessions open mine", "%sessions recover mine", "%fork --resume mine"):
        assert "Stored as mine, version 2" in kernel.run(line).text
    assert server.bodies == []
    assert "an option of %%fork" in kernel.error_line("%fork base alt --stop-early")
