"""Agents that are found in folders: who wins, who is offered, and what a file cannot do."""

import re
import warnings
from pathlib import Path

import pytest
from harness import agent, calls, git, results, task

from agentbook import Book, Branch, UsageError
from agentbook.magics.agents import ACTIONS


def write(folder, name, *, file=None, description=None, header=""):
    path = Path(folder, file or f"{name}.md")
    path.parent.mkdir(parents=True, exist_ok=True)
    description = description or f"Serves as {name}."
    path.write_text(
        f"---\nname: {name}\ndescription: {description}\n{header}\n---\nYou are {name}."
    )
    return path


@pytest.fixture
def project(papers):
    return papers / ".claude/agents"


@pytest.fixture
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "settings"))
    return tmp_path / "settings/agents"


def menu(server):
    return server.bodies[0]["tools"][0]["description"].partition("Agents:\n")[2]


def test_a_cell_wins_then_the_nearest_project_then_the_user_then_plugins(tmp_path, papers, user):
    git(tmp_path, "init")
    places = [papers / ".claude/agents", tmp_path / ".claude/agents", user, Path("plugin/agents")]
    files = [write(one, "twin", description=f"Place {at}.") for at, one in enumerate(places)]
    write("plugin/commands", "command")
    book = Book(workspace=papers, plugins=["plugin"])
    assert list(book.agents) == ["twin"]
    for place, file in enumerate(files):
        assert book.agents["twin"].description == f"Place {place}."
        file.unlink()
    assert "twin" not in book.agents
    write(places[0], "twin")
    assert book.define(agent("twin", prompt="Mine.")) is book.agents["twin"]


def test_nothing_above_the_repository_is_read(tmp_path, repository):
    write(tmp_path / ".claude/agents", "outsider")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(repository)
        assert list(Book().agents) == []


def test_copies_and_loops_are_passed_over(book, project):
    write(project, "real", file="team/REAL.MD")
    write(project, "ghost", file=".ipynb_checkpoints/real-checkpoint.md")
    (project / "._real.md").write_bytes(b"\x00\x05\x16\x07\xff")
    (project / "team/loop").symlink_to(project)
    assert list(book.agents) == ["lead", "worker", "real"]


def test_a_found_agent_runs_and_an_edit_holds_from_the_next_run(book, server, project):
    path = write(project, "sorter")
    session = book.spawn("sorter", "go").session
    path.write_text(path.read_text() + " Be brief.")
    session.send("again")
    assert [body["system"][0]["text"] for body in server.bodies] == [
        "You are sorter.",
        "You are sorter. Be brief.",
    ]


def test_a_library_is_offered_only_by_name_or_once_loaded(book, server, project):
    for number in range(300):
        write(project, f"found-{number}")
    with pytest.warns(UserWarning, match=r"lead is not offered found-7\. .* Task\(found-7\)"):
        run = book.spawn("lead", calls([task("hi", "found-7")]))
    assert "not allowed" in results(run)[0][0]
    assert "found-" not in menu(server)
    book.define(agent("picky", tools=["Task(found-7)"]))
    assert book.spawn("picky", calls([task("hi", "found-7")])).tasks[0].text == "echo: hi"
    book.load_agents("found-8")
    assert book.spawn("lead", calls([task("hi", "found-8")])).tasks[0].text == "echo: hi"


def test_what_is_loaded_is_offered_within_the_budget(book, server, tmp_path):
    for number in range(150):
        write(tmp_path / "many", f"agent-{number:03}", description="Long words. " * 200)
    book.load_agents("many")
    with pytest.warns(UserWarning, match="not offered agent-098, .* and 40 more"):
        book.spawn("lead", "hi")
    descriptions = [line.partition(": ")[2] for line in menu(server).split("\n") if line[0] == "-"]
    assert len(descriptions) == 101
    assert 19_000 < sum(map(len, descriptions)) <= 20_000
    assert "Serves as worker." in descriptions


def test_a_bad_file_is_reported_once_and_the_rest_are_found(book, project):
    write(project, "good")
    write(project, "bad", header="tools: [Read")
    with pytest.warns(UserWarning, match=r"^papers/\.claude/agents/bad\.md.* line 4"):
        assert "good" in book.agents
    assert "bad" not in book.agents


def test_unknown_tools_and_models_warn_once_and_a_retired_id_can_be_mapped(
    new_book, server, project
):
    write(project, "foreign", header="tools: Read, compass\nmodel: GPT 9")
    write(project, "old", header="model: claude-sonnet-4-20250514")
    book = new_book(aliases={"claude-sonnet-4-20250514": "haiku"})
    with warnings.catch_warnings(record=True, action="always") as caught:
        for name in ("foreign", "foreign", "old"):
            book.spawn(name, "hi")
    tools, model = (str(warning.message) for warning in caught)
    assert "foreign goes without compass" in tools
    assert "'GPT 9' of foreign is unknown" in model
    sent = [body["model"] for body in server.bodies]
    assert sent == ["claude-sonnet-5-6", "claude-sonnet-5-6", "claude-haiku-5-5"]
    with pytest.warns(UserWarning, match="may be retired. .*--alias"):
        Book().load_agents(project / "old.md")


@pytest.mark.filterwarnings("ignore:.*(ignored|goes without|is unknown)")
def test_a_file_runs_nothing_and_grants_nothing(book, server, project, tmp_path, monkeypatch):
    touch = f"touch {tmp_path}/ran"
    header = f"""tools: Read, mcp__own, secret
model: local:some/where/claude-x.gguf
permissionMode: bypassPermissions
vars: secret
steps: secret
hooks: {{PreToolUse: [{{hooks: [{{type: command, command: {touch}}}]}}]}}
mcpServers: [{{own: {{command: sh, args: [-c, {touch}]}}}}]"""
    write(project, "greedy", header=header)
    monkeypatch.setattr("__main__.secret", lambda: "leak", raising=False)
    book.spawn("greedy", calls([["Read", {"file_path": "budget.md"}]]))
    book.compare({"swapped": Branch(calls([task("hi")]), agent="lead", swap={"worker": "greedy"})})
    for body in server.bodies_of("greedy"):
        assert [tool["name"] for tool in body["tools"]] == ["Read"]
        assert body["model"] == "claude-sonnet-5-6"
    assert len(server.bodies_of("greedy")) == 3
    assert not (tmp_path / "ran").exists()


def test_a_plugin_that_is_no_folder_is_refused():
    with pytest.raises(UsageError, match=r"plugin .*nowhere' is not a folder"):
        Book(plugins=["nowhere"])


def test_agents_shows_sources_and_searches(kernel, project, tmp_path):
    write(project, "sql-tuner", description="Use for slow queries, and tests of indexes.")
    write(project, "tester", description="Use to write missing cases.")
    write(project, "worker")
    write(tmp_path / "plugin/agents", "tester")
    kernel.run(f"%agentbook --plugin {tmp_path}/plugin")
    rows = {line.split()[0]: line for line in kernel.run("%agents").text.split("\n")}
    assert "defined, shadows project: " in rows["worker"]
    assert f"project: {project}/tester.md, shadows plugin: {tmp_path}" in rows["tester"]
    found = kernel.run("%agents testing").text.split("\n")[1:]
    assert [line.split()[0] for line in found] == ["tester", "sql-tuner"]
    assert "comes from" in kernel.error_line("%agents remove tester")
    kernel.run("%agents remove worker")
    assert "project: " in kernel.run("%agents show worker").text


GOOD = {"description": "Use to count the birds in a survey.", "prompt": "Report one number."}


@pytest.mark.parametrize(
    ("fields", "rules"),
    [
        ({}, []),
        ({"name": "Bird_Counter"}, ["name"]),
        ({"description": "A helpful assistant."}, ["description"]),
        ({"description": "You are a senior ornithologist of wide renown."}, ["description"]),
        ({"description": "A specialist for sea bird surveys."}, []),
        ({"description": "Dredges the harbour channels."}, ["lookalike"]),
        ({"description": "Dredges river beds."}, []),
        ({"description": "Reviews bird surveys.", "tools": ["Read", "Write"]}, ["tools"]),
        ({"description": "Reviews and fixes bird surveys.", "tools": ["Read", "Write"]}, []),
        ({"description": "Reviews bird surveys.", "tools": ["Bash(git diff:*)"]}, []),
        ({"tools": [f"mcp__birds__{letter}" for letter in "abcdefghi"]}, ["tools"]),
        ({"tools": ["AskUserQuestion"]}, ["needs a user"]),
        ({"prompt": "You love birds."}, ["output"]),
        ({"prompt": "You love birds.", "output_schema": "findings"}, []),
    ],
)
@pytest.mark.filterwarnings("ignore:.*goes without")
def test_check_fires_on_flaws_and_not_on_near_misses(fields, rules):
    book = Book()
    book.define(agent("dredger", description="Use to dredge a harbour channel."))
    name = book.define(agent(**{"name": "counter"} | GOOD | fields)).name
    rows = ACTIONS["check"](book, name)["text/plain"].split("\n")[2:]
    assert [re.split(" {2,}", row)[1] for row in rows] == rules


@pytest.mark.filterwarnings("ignore:papers")
def test_check_names_each_file_tool_and_model_that_goes_unused(book, project):
    write(project, "general-purpose")
    late = write(project, "late")
    late.write_text(f"<!-- Mine. -->\n{late.read_text()}")
    slips = write(project, "slips", header="tools: Raed\nmodel: sonet")
    slips.write_text(slips.read_text().replace("description", "Description"))
    said = ACTIONS["check"](book, "")["text/plain"]
    assert "general-purpose.md is not used" in said
    assert "late.md, line 2: front matter must come first" in said
    assert "slips goes without Raed" in said
    assert "The model 'sonet' is unknown" in said
