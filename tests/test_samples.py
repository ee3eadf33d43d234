"""What earlier releases stored and recorded still opens, goes on and replays.

`sample_notebook.py` made the samples. A failure here is never fixed by making one again.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
import sample_mistakes
from harness import blocks, calls, task, texts
from sample_notebook import FILES, STORE, answer_of, answers_of, column, described, furnish, work

from agentbook import Book
from agentbook.core.schemas import MismatchError
from agentbook.store import migrations

SAMPLES = [Path(__file__).parent / "samples" / name for name in ["format-1-full", "format-2"]]
MISTAKES = Path(__file__).parent / "samples/format-1-mistakes"
KINDS = """Asked Briefed Called Changed Collected Decided Ended Noted Produced Questioned Requested
Responded Retrying Started Stopping Taped Told Withdrawn""".split()


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name)
def sample(request):
    return request.param


@pytest.fixture
def expected(sample):
    return json.loads((sample / "expected.json").read_bytes())


@pytest.fixture
def workspace(sample, tmp_path):
    """The files that the program started with, and a copy of the sample's store."""
    furnish(folder := tmp_path / "harbour")
    with tarfile.open(sample / "store.tar.gz") as archive:
        # Python has filters from 3.11.4 on, and from 3.12 it warns unless one is chosen.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder


@pytest.fixture
def new_book(server, workspace):
    return partial(Book, base_url=server.url, workspace=workspace, store=workspace / STORE)


def test_it_holds_every_kind_of_event(workspace):
    assert sorted(set(column(workspace / STORE, "kind", "events"))) == KINDS


def test_every_session_opens_whole(new_book, workspace, expected):
    ids, book = column(workspace / STORE, "id", "sessions"), new_book()
    assert {id: described(book.open(id)) for id in ids} == expected["sessions"]


@pytest.mark.parametrize("name", ["base", "alt", "short", "stopped", "nudged", "careful"])
def test_a_session_resumes(new_book, server, name):
    session = new_book().open(name)
    before = {"messages": session.messages}
    assert session.send("hello").text == "echo: hello"
    (sent,) = server.bodies
    assert texts(sent) == [*texts(before), "hello"]
    assert blocks(sent, "tool_use") == blocks(before, "tool_use")
    assert blocks(before, "thinking")


def test_an_imported_session_resumes(new_book, server):
    session = new_book().open("imported")
    before = {"messages": session.messages}
    assert session.send("hello").text == "echo: hello"
    assert blocks(server.bodies[0], "tool_use") == blocks(before, "tool_use") != []


def test_a_subagent_resumes(new_book, server):
    session = new_book().open("base")
    reader = session.runs[0].tasks[0]
    run = session.send(calls([task("hello", "reader", resume=reader.id)]))
    assert [(one.id, one.text) for one in run.tasks] == [(reader.id, "echo: hello")]
    (sent,) = server.bodies_of("reader")
    assert texts(sent)[-3:] == ["And the staff?", "echo: And the staff?", "hello"]
    # Its thinking is bound to the schema that Read had then, so the API would reject it.
    assert blocks(sent, "thinking") == []


@pytest.mark.parametrize("name", ["cancelled", "killed"])
def test_a_run_that_was_cut_short_recovers(new_book, server, name):
    run = new_book().open(name).recover()
    assert (run.status, run.text) == ("done", "done: 3 results")
    assert [texts(body) for body in server.bodies_of("worker")] == [[f"subtask 0 until {name}"]]


def test_the_kept_worktrees_apply(new_book, workspace):
    book = new_book()
    assert len(book.changes) == 2
    book.open("editor").changes.apply()
    book.open("foreman").runs[0].tasks[0].changes.apply()
    changed = {
        "budget.md": FILES["budget.md"].replace("nineteen", "twenty"),
        "reports/seals.txt": "Seals rest on the pier.\n",
        "draft.txt": "A draft.\n",
    }
    assert {name: (workspace / name).read_text("utf-8") for name in changed} == changed
    assert book.changes == []


@pytest.mark.slow
def test_the_whole_program_replays_from_the_store(new_book, server, expected, sandbox):
    _, runs, comparison = work(partial(new_book, replay="strict"))
    assert answers_of(runs, comparison) == expected["answers"]
    assert server.bodies == []


@pytest.mark.parametrize(
    ("name", "turn"), [("base", "resume and attach"), ("alt", "fork"), ("short", "compacted fork")]
)
def test_the_next_turn_of_an_opened_session_replays(new_book, server, expected, name, turn):
    book = new_book(replay="strict")
    session = book.open(name)
    prompt = texts({"messages": [one for one in session.messages if one["role"] == "user"]})[-1]
    with pytest.warns(UserWarning, match="replaces turn"):
        run = book.spawn("lead", prompt, session=name, at=len(session.runs) - 1)
    assert answer_of(run) == expected["answers"]["runs"][turn]
    assert server.bodies == []


def test_the_recording_plays_with_no_key_in_an_empty_folder(sample, expected, tmp_path):
    def keyless(**options):
        book = Book(replay="strict", **options)
        book.load_recording(sample / "recording.json")
        return book

    book, runs, comparison = work(keyless)
    assert answers_of(runs, comparison) == expected["answers"]
    assert (book.model, [path.name for path in tmp_path.iterdir()]) == ("offline", [STORE])


def mistakes_that_differ(book, expected):
    outcomes = {name: sample_mistakes.outcome_of(book, name) for name in expected}
    assert outcomes.keys() == sample_mistakes.MISTAKES.keys()
    return {name: outcome for name, outcome in outcomes.items() if outcome != expected[name]}


@pytest.mark.parametrize("sample", [MISTAKES], ids=["format-1"])
def test_a_recording_of_mistakes_plays(sample, expected):
    book = sample_mistakes.staffed(partial(Book, replay="strict"))
    book.load_recording(sample / "recording.json")
    assert mistakes_that_differ(book, expected) == {}


@pytest.mark.parametrize("sample", [MISTAKES], ids=["format-1"])
def test_stored_mistakes_replay_unless_the_parent_was_given_a_rejected_answer(
    new_book, server, workspace, expected
):
    sample_mistakes.furnish(workspace)
    book = sample_mistakes.staffed(partial(new_book, replay="strict"))
    assert mistakes_that_differ(book, expected) == {
        "a subagent repairs its answer": [["failed", ""], ["done", "Count(birds=7)"]],
        "a subagent gives JSON in prose": [["failed", ""], ["done", "Count(birds=7)"]],
    }
    assert server.bodies == []


@pytest.mark.parametrize("sample", [MISTAKES.with_name("format-5")], ids=["format-5"])
def test_a_repair_replays_when_a_library_words_the_problem_otherwise(
    new_book, server, expected, monkeypatch
):
    def reworded(self, problem):
        ValueError.__init__(self, f"In other words, {problem}")

    monkeypatch.setattr(MismatchError, "__init__", reworded)
    book = sample_mistakes.staffed(partial(new_book, replay="strict"))
    assert {name: sample_mistakes.outcome_of(book, name) for name in expected} == expected
    assert (len(expected), server.bodies) == (4, [])


def dump_of(workspace):
    with closing(sqlite3.connect(workspace / STORE / "sessions.sqlite")) as database:
        return database.execute("PRAGMA user_version").fetchone()[0], list(database.iterdump())


@pytest.mark.parametrize("sample", SAMPLES[:1], ids=["format-1"])
def test_a_migration_that_fails_halfway_leaves_the_store_as_it_was(
    new_book, workspace, monkeypatch
):
    def failing(database):
        step(database)
        raise sqlite3.OperationalError("database or disk is full")

    before, step = dump_of(workspace), migrations.STEPS[4]
    with monkeypatch.context() as patch:
        patch.setitem(migrations.STEPS, 4, failing)
        with pytest.warns(UserWarning, match="Runs go on in memory"):
            assert new_book().open("base").send("hello").text == "echo: hello"
    assert dump_of(workspace) == before
    assert before[0] == 1
    new_book().open("base").send("hello")
    assert dump_of(workspace)[0] == 5


@pytest.mark.filterwarnings("ignore:This replaces turn", "ignore:Runs go on in memory")
def test_a_store_that_cannot_be_written_still_replays(
    new_book, server, workspace, expected, monkeypatch
):
    def read_only(file, **options):
        if Path(file).is_relative_to(workspace) and Path(file).suffix == ".sqlite":
            return connect(f"{file.as_uri()}?mode=ro", uri=True, **options)
        return connect(file, **options)

    # File modes would not stop root, whom CI runs as.
    before, connect = dump_of(workspace), sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", read_only)
    book = new_book(replay="strict")
    session = book.open("alt")
    prompt = texts({"messages": [one for one in session.messages if one["role"] == "user"]})[-1]
    run = book.spawn("lead", prompt, session="alt", at=len(session.runs) - 1)
    assert (answer_of(run), server.bodies) == (expected["answers"]["runs"]["fork"], [])
    assert dump_of(workspace) == before
