"""Claude Code's agent files."""

import json
import warnings
from pathlib import Path

import pytest

from agentbook import Book, UsageError

SAMPLES = Path(__file__).parent / "samples" / "agent-files"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.filterwarnings("ignore:.*goes without")
@pytest.mark.parametrize("file", [file for file in EXPECTED if "name" in EXPECTED[file]])
def test_files_as_people_write_them(file):
    (agent,) = Book().load_agents(SAMPLES / file)
    expected = EXPECTED[file] | {"model": EXPECTED[file]["model"] or "inherit"}
    fields = ("name", "description", "tools", "model", "prompt")
    assert [getattr(agent, field) for field in fields] == [expected[field] for field in fields]


@pytest.mark.parametrize("file", [file for file in EXPECTED if "refused" in EXPECTED[file]])
def test_a_refusal_names_the_file_and_the_cause(file):
    with pytest.raises(UsageError) as caught:
        Book().load_agents(SAMPLES / file)
    assert all(words in str(caught.value) for words in EXPECTED[file]["message_must_name"])


def test_a_bad_file_is_reported_and_does_not_stop_its_folder():
    with warnings.catch_warnings(record=True, action="always") as caught:
        loaded = Book().load_agents(SAMPLES)
    assert {agent.name for agent in loaded} == {
        one["name"] for one in EXPECTED.values() if "name" in one
    }
    said = "\n".join(str(warning.message) for warning in caught)
    assert all(f"{name}.md: " in said for name in ("broken-tools", "no-name", "unclosed"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"---\nname: a\ndescription: b\nx: &x [1]\nhooks: [*x, *x]\n---\nHi", "alias"),
        (b"---\nname: a\n" + b"#" * 2**20, "larger than 1 MB"),
        ("---\nname: a\n".encode("utf-16"), "Save it as UTF-8"),
    ],
    ids=["aliases", "size", "encoding"],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "agent.md").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        Book().load_agents(tmp_path / "agent.md")
