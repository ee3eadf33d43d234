"""Write and Edit."""

import pytest
from harness import agent, calls, contents, results, task, use

from agentbook import Book


def test_write_makes_folders_and_keeps_a_files_mode(call, papers):
    assert call("Write", file_path="new/run.sh", content="café\n") == "Created new/run.sh."
    (papers / "new/run.sh").chmod(0o755)
    assert call("Write", file_path="new/run.sh", content="tea") == "Replaced new/run.sh."
    assert contents(papers / "new") == {"run.sh": b"tea"}
    assert (papers / "new/run.sh").stat().st_mode & 0o777 == 0o755


def test_edit_needs_one_exact_match(call, papers):
    before = contents(papers)
    given = {"file_path": "budget.md", "new_string": r"\1 euros"}
    assert "is not in budget.md" in call("Edit", old_string="dollars", **given).error
    assert "2 times" in call("Edit", old_string="crowns", **given).error
    assert contents(papers) == before
    assert "in 2 places" in call("Edit", old_string="crowns", replace_all=True, **given)
    assert (papers / "budget.md").read_text().count(r"\1 euros") == 2


@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_edit_keeps_a_file_as_it_was_saved(call, papers, mark, ending):
    (papers / "menu.txt").write_bytes(f"{mark}café\ntea\nend".replace("\n", ending).encode())
    call("Edit", file_path="menu.txt", old_string="café\ntea", new_string="a\nb\nc")
    expected = f"{mark}a\nb\nc\nend".replace("\n", ending)
    assert (papers / "menu.txt").read_bytes() == expected.encode()


def test_edit_leaves_another_encoding_alone(call, papers):
    (papers / "menu.txt").write_bytes("café tea".encode("cp1252"))
    result = call("Edit", file_path="menu.txt", old_string="tea", new_string="milk")
    assert "save it as UTF-8" in result.error
    assert (papers / "menu.txt").read_bytes() == "café tea".encode("cp1252")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../outside.txt", "outside the workspace"),
        ("{outer}/outside.txt", "outside the workspace"),
        ("/sandbox/../outside.txt", "outside the workspace"),
        ("door/outside.txt", "outside the workspace"),
        ("dangling", "outside the workspace"),
        (".git/hooks/pre-commit", "needs `isolation: worktree`"),
        ("reports/.GIT/config", "is in .git"),
        ("hooks/pre-commit", "is in .git"),
        ("kept/note.txt", "store"),
        ("reports/.agentbook/note.txt", "store"),
    ],
)
def test_writing_stays_inside_and_out_of_git_and_the_store(repository, tmp_path, name, cause):
    (repository / "door").symlink_to(tmp_path)
    (repository / "dangling").symlink_to(tmp_path / "outside.txt")
    (repository / "hooks").symlink_to(".git/hooks")
    book = Book(model="offline", workspace=repository, store=repository / "kept")
    book._engine.store.make()
    given = {"file_path": name.format(outer=tmp_path), "content": "written by an agent"}
    assert cause in use(book, ("Write", given))[0].error
    assert b"written by an agent" not in contents(tmp_path).values()


def test_the_store_cannot_be_read_or_searched(papers):
    book = Book(model="offline", workspace=papers, store=papers / "kept")
    (papers / "kept").mkdir()
    (papers / "kept/other-session.txt").write_text("whispered")
    (papers / "peek.txt").symlink_to("kept/other-session.txt")
    *reads, found, listed = use(
        book,
        ("Read", {"file_path": "kept/other-session.txt"}),
        ("Read", {"file_path": "peek.txt"}),
        ("Grep", {"pattern": "whispered", "path": "kept"}),
        ("Grep", {"pattern": "whispered"}),
        ("Glob", {"pattern": "kept/*"}),
    )
    assert all("agentbook's store" in result.error for result in reads)
    assert (found, listed) == ("No matches found.", "No files found.")


def test_a_responses_writes_and_reads_run_in_the_order_asked(book):
    book.define(agent("editor", tools=["Write", "Edit", "Read"]))
    asked = [["Write", {"file_path": "a.txt", "content": "0"}]]
    asked += [
        ["Edit", {"file_path": "a.txt", "old_string": str(n), "new_string": str(n + 1)}]
        for n in range(9)
    ]
    run = book.spawn("editor", calls([*asked, ["Read", {"file_path": "a.txt"}]]))
    assert results(run)[-1] == ("     1\t9", False)


def test_parallel_edits_of_one_shared_file_are_all_kept(book, papers):
    (papers / "a.txt").write_text("abcdefgh")
    book.define(agent("editor", tools=["Edit"]))
    edits = [{"file_path": "a.txt", "old_string": c, "new_string": c.upper()} for c in "abcdefgh"]
    book.spawn("lead", calls([task(calls([["Edit", edit]]), "editor") for edit in edits]))
    assert (papers / "a.txt").read_text() == "ABCDEFGH"


def test_offline_says_before_the_run_that_it_writes_nothing(offline):
    offline.define(agent("editor", tools=["Read", "Edit", "Bash"]))
    with pytest.warns(UserWarning, match="editor will not use Edit, Bash"):
        offline.spawn("editor", "What does fuel cost?")
