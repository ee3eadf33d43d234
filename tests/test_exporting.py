"""Agents on their way to Claude Code and to the Agent SDK, and back."""

import pytest
import yaml
from harness import agent

from agentbook import Book, UsageError

DEFINE = r"""
from agentbook import AgentDefinition
shape = {"type": "string"}
book.define(AgentDefinition(
    name="../Odd one", description='Use when: "x" # y\n---\nmodel: z', prompt="A\n---\n{b}",
    tools=["Read", "Bash(git log:*)", "Task(lead, worker)"], disallowed_tools=["Write"],
    model="haiku", effort="low", max_turns=3, timeout=9, isolation="worktree", background=True,
    output_schema={"type": "object", "properties": {"a": shape, "b": shape}},
))
book.define(AgentDefinition(name="plain", description="yes", prompt="Plain."))
book.define(AgentDefinition(name="bare", description="Bare.", prompt="Bare.", tools=[]))
"""


def header(path):
    return yaml.safe_load(path.read_text().split("\n---\n")[0])


def test_saved_files_are_strict_yaml_and_load_back_with_the_same_powers(kernel, tmp_path):
    kernel.run(DEFINE)
    said = kernel.run(f"%agents save --to {tmp_path}/out").text
    assert "../Odd one: timeout, outputSchema, the narrowing of Bash" in said
    names = sorted(path.name for path in tmp_path.rglob("out/*"))
    assert names == ["bare.md", "lead.md", "odd-one.md", "plain.md", "worker.md"]
    assert header(tmp_path / "out/plain.md")["tools"] == "Read, Glob, Grep"
    assert header(tmp_path / "out/odd-one.md")["maxTurns"] == 3
    loaded = {one.name: dict(one) for one in Book().load_agents(tmp_path / "out")}
    for name in ("../Odd one", "bare"):
        assert loaded[name] == kernel.value(f"dict(book.agents[{name!r}])")
    assert loaded["plain"]["description"] == "yes"


def test_saving_overwrites_nothing_unasked(kernel, tmp_path):
    save = f"%agents save lead worker --to {tmp_path}/out"
    kernel.run(f"{save}\n{save}")
    (tmp_path / "out/lead.md").unlink()
    (tmp_path / "out/worker.md").write_text("Mine.")
    assert "worker.md exists, and differs" in kernel.error_line(save)
    assert [path.read_text() for path in tmp_path.glob("out/*")] == ["Mine."]
    kernel.run(f"{save} --overwrite")
    assert header(tmp_path / "out/worker.md")["name"] == "worker"


def test_the_sdk_takes_our_agents_and_we_take_its():
    import claude_agent_sdk as sdk
    from pydantic import TypeAdapter

    book, other = Book(aliases={"cheap": "claude-haiku-4-5"}), Book()
    full = agent("full", tools=["Task", "Grep"], disallowed_tools=["Bash"], max_turns=2)
    book.define(full.model_copy(update={"model": "cheap", "effort": "high"}))
    book.define(agent("plain"))
    agents = sdk.ClaudeAgentOptions(agents=book.to_sdk()).agents
    assert agents["plain"] == sdk.AgentDefinition(
        "Serves as plain.", "You are plain.", tools=["Read", "Glob", "Grep"]
    )
    assert TypeAdapter(sdk.AgentDefinition).validate_python(vars(agents["full"])) == agents["full"]
    assert other.define(agents["full"], name="full") == full.model_copy(
        update={"model": "claude-haiku-4-5", "effort": "high"}
    )
    theirs = sdk.AgentDefinition("d", "p", permissionMode="bypassPermissions", effort=3)
    with pytest.warns(UserWarning, match="without its permissionMode, effort as a number"):
        other.define(theirs, name="theirs")
    with pytest.raises(UsageError, match='with name="…"'):
        other.define(theirs)


def test_what_does_not_carry_over_is_said():
    def lookup(key: str) -> str:
        return key

    def steps(context):
        yield

    book = Book()
    book.define(agent("own", tools=[lookup], model="offline", output_schema="findings"))
    book.define(agent("coded", steps=steps))
    lost = "own: outputSchema, the tool lookup, the model offline. coded: all of it"
    with pytest.warns(UserWarning, match=lost):
        assert list(book.to_sdk()) == ["own"]
    with pytest.raises(UsageError, match="driven by steps"):
        book.to_sdk("coded")


def test_saving_a_found_agent_keeps_its_file_and_names_what_a_copy_lacks(kernel, tmp_path):
    text = "---\nname: own\ndescription: Mine.\n# Why.\npermissionMode: plan\n---\nBe mine.\n"
    (tmp_path / "own.md").write_text(text)
    kernel.run(f"%agents load {tmp_path}/own.md")
    said = kernel.run(f"%agents save own --to {tmp_path}/out").text
    assert "own: its file's claim to every tool, its file's permissionMode." in said
    assert "exists, and differs" in kernel.error_line(f"%agents save own --to {tmp_path}")
    assert (tmp_path / "own.md").read_text() == text
