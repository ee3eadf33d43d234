"""Claude Code's agent files."""

import json
import re
import warnings
from pathlib import Path

import pytest

from agentbook import Book, UsageError

SAMPLES = Path(__file__).parent / "samples" / "agent-files"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.filterwarnings("ignore:.*goes without", "ignore:The model")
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
    for name in ("broken-tools", "no-name", "unclosed"):
        assert re.search(rf"{name}\.md.* line \d", said)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"---\nname: a\ndescription: b\nx: &x [1]\nhooks: [*x, *x]\n---\nHi", "alias"),
        (b"---\nname: a\n" + b"#" * 2**20, "larger than 1 MB"),
        ("---\nname: a\n".encode("utf-16"), "Save it as UTF-8"),
        (b"---\nname: a\nhooks: " + b"[" * 30_000 + b"\n---\nHi", "line 3: .*nesting"),
        (b"---\nname: a\n" + b"x: y\n" * 20_000 + b"---\nHi", "larger than 64 kB"),
        (b"---\nname: a\ndescription: b\ntools: 5\n---\nHi", "line 4: .*tools is 5"),
        (b"---\nname: a\nmaxTurns: many\ndescription: b\n---\nHi", "line 3: .*'many'"),
        (b"---\nname: a\ndescription: b\ntools: Read(src)\n---\nHi", "line 4: .*narrowed"),
        (b"---\nname: a\ndescription: caf\xe9\n---\nHi", "line 3: this is not UTF-8"),
        (b"---\nname: a\ntools: Read\nallowed-tools: Bash\n---\nHi", "repeats the field tools"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "agent.md").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        Book().load_agents(tmp_path / "agent.md")


PLAIN = """---
name: café
description: Sorts café notes.
tools: Read, Bash(ls:*)
model: haiku
---
Sort."""


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "  \n").replace(": ", " :   ").replace(", ", " ,  "),
        PLAIN.replace("Read, Bash", "READ, bash").replace("haiku", "Haiku"),
        PLAIN.replace("tools:", "Tools:").replace("name:", "Name:"),
        PLAIN.replace("Read, Bash(ls:*)", "\n  - read\n  - Bash(ls:*)"),
        PLAIN.replace("Read, Bash(ls:*)", "Read, Bash(ls:*),"),
        PLAIN.replace(": ", ":\t"),
        PLAIN.replace(": ", ":\u00a0"),
    ],
)
def test_the_usual_variants_give_the_same_agent(tmp_path, text):
    (tmp_path / "agent.md").write_bytes(text.encode())
    (agent,) = Book().load_agents(tmp_path / "agent.md")
    assert (agent.name, agent.description, agent.prompt) == ("café", "Sorts café notes.", "Sort.")
    assert (agent.tools, agent.model) == (["Read", "Bash(ls:*)"], "haiku")
