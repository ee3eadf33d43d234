"""Read, Glob and Grep."""

import os

import pytest

from agentbook.tools import workspace


def test_read_numbers_lines_and_says_how_to_go_on(call):
    assert call("Read", file_path="budget.md", offset=4, limit=2).split("\n") == [
        "     4\t## Costs",
        "     5\tThe dredging costs rose to 4.2 million crowns in the spring.",
        "[4 more lines. Go on with offset=6.]",
    ]
    assert "has only 9 lines" in call("Read", file_path="budget.md", offset=10).error


def test_a_long_file_is_read_whole_in_parts(call, papers):
    (papers / "long.txt").write_text("".join(f"{number:0100}\n" for number in range(1500)))
    seen, offset = [], 1
    while offset:
        *lines, last = call("Read", file_path="long.txt", offset=offset).split("\n")
        offset = last.startswith("[") and int(last.split("=")[1].rstrip(".]"))
        seen += lines if offset else [*lines, last]
    assert [int(line.split("\t")[1]) for line in seen] == list(range(1500))


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbfcaf\xc3\xa9\r\ntea\r\n", b"caf\xc3\xa9\rtea"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(call, papers, saved):
    (papers / "menu.txt").write_bytes(saved)
    assert call("Read", file_path="menu.txt") == "     1\tcafé\n     2\ttea"
    assert call("Grep", pattern="^café$", output_mode="content") == "menu.txt:1:café"


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_and_never_silently_skipped(call, papers, encoding):
    (papers / "menu.txt").write_text("café", encoding=encoding)
    assert "save it as UTF-8" in call("Read", file_path="menu.txt").error
    assert "Not searched (1): menu.txt is not UTF-8" in call("Grep", pattern="caf")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"pattern": "**/*"}, "budget.md reports/birds.txt reports/safety.txt"),
        ({"pattern": "*.{md,txt}"}, "budget.md"),
        ({"pattern": "s*", "path": "reports"}, "reports/safety.txt"),
        ({"pattern": "*.ipynb"}, "open.ipynb"),
        ({"pattern": ".notes/*"}, ".notes/todo.md"),
        ({"pattern": "*.pdf"}, "No files found."),
    ],
)
def test_glob_is_sorted_and_skips_what_is_hidden_unless_asked(call, papers, given, expected):
    (papers / ".notes").mkdir()
    for name in (".notes/todo.md", ".env", "open.ipynb"):
        (papers / name).touch()
    assert call("Glob", **given).replace("\n", " ") == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"pattern": "the"}, ["budget.md", "reports/birds.txt", "reports/safety.txt"]),
        ({"pattern": "the", "type": "markdown"}, ["budget.md"]),
        ({"pattern": "the", "glob": "b*.txt"}, ["reports/birds.txt"]),
        ({"pattern": "COSTS", "-i": True, "output_mode": "count"}, ["budget.md:3"]),
        (
            {"pattern": "## Staff", "output_mode": "content", "-B": 1},
            ["budget.md-7-", "budget.md:8:## Staff"],
        ),
        (
            {"pattern": r"[\d,.]+(?= \w* ?crowns)", "output_mode": "content", "-o": True},
            ["budget.md:5:4.2", "budget.md:6:310,000"],
        ),
        (
            {"pattern": "be.replaced", "multiline": True, "output_mode": "count"},
            ["reports/safety.txt:2"],
        ),
        (
            {"pattern": "the", "head_limit": 1, "offset": 1},
            ["reports/birds.txt", "[There is more. Go on with offset=2.]"],
        ),
        (
            {"pattern": "^# ", "output_mode": "content", "-n": False},
            ["budget.md:# Harbour budget"],
        ),
    ],
)
def test_grep(call, given, expected):
    assert call("Grep", **given).split("\n") == expected


def test_a_bad_or_runaway_pattern_is_an_error_result(call, papers, monkeypatch):
    assert "not a regular expression" in call("Grep", pattern="(").error
    monkeypatch.setattr(workspace, "SEARCH_SECONDS", 0.2)
    (papers / "row.txt").write_text("a" * 200 + "!")
    assert "simplify the pattern" in call("Grep", pattern=r"^(a|aa)+\1$").error


def test_nothing_outside_the_workspace_is_reached(call, papers):
    secret = papers.parent / "papers-private" / "secret.txt"
    secret.parent.mkdir()
    secret.write_text("hush")
    (papers / "file-link.txt").symlink_to(secret)
    (papers / "folder-link").symlink_to(secret.parent)
    ways = ["../papers-private/secret.txt", str(secret), "file-link.txt", "folder-link/secret.txt"]
    for path in ways:
        assert "outside the workspace" in call("Read", file_path=path).error
        assert "outside the workspace" in call("Grep", pattern="hush", path=path).error
    assert call("Grep", pattern="hush") == "No matches found."
    assert call("Glob", pattern="folder-link/*") == "No files found."
    assert call("Glob", pattern="../*/*").error
    assert "Eider" in call("Read", file_path=str(papers / "reports/birds.txt"))


def test_a_pipe_or_a_huge_file_is_refused_without_being_read(call, papers):
    os.mkfifo(papers / "pipe")
    with (papers / "huge.txt").open("wb") as huge:
        huge.truncate(2**32)
    assert "not a regular file" in call("Read", file_path="pipe").error
    assert "larger than 20 MB" in call("Read", file_path="huge.txt").error
