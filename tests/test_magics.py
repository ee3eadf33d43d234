"""The magics, in a real kernel."""

import json

import pytest
from harness import calls, task, texts
from kernels import WIDGET

TRICKY = [
    "what is this?",
    "really??",
    "it costs $5, or $total, or ${total}",
    'parse {"a": [1, {"b": 2}]} and {print("x")}',
    "don't, 'tis \"fine\"",
    "issue #12 # and more",
    ">>> 1 + 1",
    "港の費用は？ مرحبا 🙂",
    "an open ( bracket [ and {",
    "the folder C:\\",
    "!ls; rm x | y",
]


@pytest.mark.parametrize("form", ["%spawn lead {}", "x = %spawn lead {}", "%%spawn lead\n{}"])
def test_prompts_arrive_as_typed(kernel, server, form):
    kernel.run("total = 3")
    for prompt in TRICKY:
        kernel.run(form.replace("{}", prompt))
    assert [texts(body)[0] for body in server.bodies] == TRICKY


def test_bodies_arrive_as_typed(kernel, server):
    body = "In [1]: x\n>>> if x:\n...     y?\n\n  %time {{total}} $5\n!ls\n---"
    kernel.run(f'# A note above.\n%%agent lead --tools "" --description "Serves."\n{body}')
    kernel.run(f"%%spawn lead --raw\n{body}")
    (request,) = server.bodies
    assert (request["system"][0]["text"], texts(request)) == (body, [body])


@pytest.mark.parametrize(
    "cell",
    [
        'text = """\n%spawn lead what?\n"""',
        "rest = (7\n%spawn)",
        ">>> x = 1\n>>> x",
        "%%writefile note.txt\n%spawn lead what?",
        "%time x = 5 % 3",
        "%spawn?",
        "%spawner lead what?",
    ],
)
def test_cells_that_are_not_ours_are_never_changed(kernel, cell):
    ours = kernel.value(f"get_ipython().transform_cell({cell!r})")
    kernel.run("from IPython.core.inputtransformer2 import TransformerManager")
    assert ours == kernel.value(f"TransformerManager().transform_cell({cell!r})")


def test_values_are_inserted_once_and_in_full(kernel, server):
    kernel.run(
        "import pandas\nframe = pandas.DataFrame({'n': range(100)})\n"
        "case = {'question': 'why {{frame}}?', 'tags': ['ö']}\nfirst = %spawn lead hello"
    )
    kernel.run("%spawn lead {{case.question}} {{ case.tags }} {{first}}\n%spawn lead {{frame}}")
    _, mixed, table = (texts(body)[0] for body in server.bodies)
    assert mixed == 'why {{frame}}? ["ö"] echo: hello'
    assert table.splitlines()[1:] == [f"{number},{number}" for number in range(100)]


def test_a_line_magic_works_in_loops_and_functions(kernel):
    kernel.run(
        "def ask(topic):\n    run = %spawn lead about {{topic}}?\n    return run.text\n"
        "answers = [ask('ducks')]\nfor word in ['fuel']:\n"
        "    run = %spawn lead {{word}}?\n    answers.append(run.text)"
    )
    assert kernel.value("answers") == ["echo: about ducks?", "echo: fuel?"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%spawn laed hi", "Unknown agent 'laed'. Did you mean 'lead'?"),
        ("%spawn lead --sesion a hi", "Did you mean '--session'?"),
        ("%spawn lead --session", "--session needs a value"),
        ("%spawn lead", "The prompt is empty"),
        ("%%spawn lead", "The prompt is empty"),
        ("%spawn", "Say who is to do what"),
        ("%spawn lead {{bok}}", "Did you mean 'book'?"),
        ("big = 'x' * 300_000\n%spawn lead {{big}}", "longer than 200,000 characters"),
        ("%spawn lead --params {oops} hi", "--params is not valid JSON"),
        ("%fork bse alt", "Unknown session 'bse'. Did you mean 'base'?"),
        ("%fork base", "The fork needs a name"),
        ("%fork base alt --at 7", "Use 0 to 1."),
        ("%%fork base\n@a: one\n@a: two", "Line 3: @a is used twice"),
        ("%%fork base\n@a: one\n@b --agent laed: two", "@b: Unknown agent 'laed'"),
        ("%%fork base\nno entry", "Line 2: 'no entry' is outside any entry"),
        ("%%spawn\n@lead: {{worker}}\n@worker: {{lead}}", "The plan has a cycle"),
        ("%%spawn\n@lead: {{wroker}}\n@worker: hi", "Did you mean 'worker'?"),
        ("%%agent lead\nBe brief.", "the description is missing"),
        ('%%agent lead --description "x" --tools Raed\nBe brief.', "Did you mean 'Read'?"),
        ("%%agent lead --description two words\nBe brief.", "Put a value with spaces in quotes"),
        ("%%agent lead\n---\ndescription: x\ntools: [Read\n---\nHi", "not valid YAML at line 3"),
        ("%%agent lead\n---\ndescription: x\nHi", "at line 1 is not closed"),
        ("%agentbook --usd 9 --workspace nowhere", "'nowhere' is not a folder"),
        ("%agentbook --depth -1", "depth is -1"),
        ("%agents show laed", "Did you mean 'lead'?"),
        ("%dag bse", "Did you mean 'base'?"),
        ("%tasks wiat", "Did you mean 'wait'?"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(kernel, server, cell, message):
    kernel.run("%spawn lead --session base hello")
    line = kernel.error_line(cell)
    assert line.startswith("UsageError: ")
    assert message in line
    state = "book.agents['lead'].prompt, book.limits.usd, [*book.sessions]"
    assert kernel.value(f"({state})") == ("You are lead.", 5, ["base"])
    assert len(server.bodies) == 1


def test_a_rejected_key_is_one_line_under_the_graph(kernel, server):
    server.script({"status": 401, "message": "invalid x-api-key"})
    line = kernel.error_line("%spawn lead --as run hello")
    assert line.startswith("RunError: lead failed:")
    assert "ANTHROPIC_API_KEY" in line
    assert kernel.value("run.status") == "failed"


def test_flags_win_over_front_matter_and_a_cell_redefines(kernel):
    file = "---\nname: scout\ndescription: Finds: facts\ntools: Read\nmodel: opus\n---\nLook."
    assert kernel.run(f"%%agent\n{file}").text == "Defined scout, with Read, on opus."
    assert "Redefined scout" in kernel.run(f"%%agent --tools Task(lead, worker)\n{file}").text
    scout = kernel.value("book.agents['scout'].model_dump()")
    assert (scout["description"], scout["tools"]) == ("Finds: facts", ["Task(lead, worker)"])


def test_an_agent_that_cannot_delegate_is_warned_of_in_its_cell(kernel):
    cell = kernel.run('%%agent boss --description "Leads."\nDelegate the reading.')
    assert "boss is asked to delegate, but cannot: add Task" in cell.text


def test_options_change_the_one_book_and_keep_its_work(kernel):
    kernel.run("%spawn lead --session base hello")
    shown = kernel.run(
        "same = %agentbook --model haiku --usd $2\n%reload_ext agentbook\n%agentbook"
    )
    assert kernel.value("(same is book, book.limits.usd)") == (True, 2)
    assert all(word in shown.text for word in ("claude-haiku", "lead, worker", "base"))


def test_agents_are_listed_searched_loaded_and_removed(kernel, tmp_path):
    (tmp_path / "my agent.md").write_text("---\nname: tides\ndescription: Knows the sea.\n---\nHi.")
    assert "Loaded 1 agent" in kernel.run(f"%agents load {tmp_path}/my agent.md").text
    assert [line.split()[0] for line in kernel.run("%agents SEA").text.splitlines()[1:]] == [
        "tides"
    ]
    assert "Hi." in kernel.run("%agents show tides").text
    assert "tides" not in kernel.run("%agents remove tides\n%agents").outputs[-1]["text/plain"]


def prompts_of(kernel, session):
    return kernel.value(
        f"[m['content'][0]['text'] for m in book.sessions[{session!r}].messages[::2]]"
    )


def test_a_cell_run_again_replaces_its_turns(kernel):
    kernel.run("%spawn lead --session base one", "first")
    kernel.run("%spawn lead --session base two\n%spawn lead --session base three", "second")
    again = kernel.run("%spawn lead --session base 2\n%spawn lead --session base 3", "second")
    assert "This replaces turns 2 to 3 of 'base'" in again.text
    assert prompts_of(kernel, "base") == ["one", "2", "3"]
    assert prompts_of(kernel, "base~") == ["one", "two", "three"]
    kernel.run("book.sessions['base'].send('4')", "second")
    kernel.run("%spawn lead --session base 5")
    assert prompts_of(kernel, "base") == ["one", "2", "3", "4", "5"]


def test_a_fork_run_again_starts_from_its_original_turn(kernel):
    kernel.run("%spawn lead --session base one", "first")
    cell = "alt = %fork base alt --model opus\n%spawn lead --session alt other"
    kernel.run(cell, "fork")
    kernel.run("%spawn lead --session base two", "later")
    kernel.run(cell, "fork")
    assert prompts_of(kernel, "alt") == ["one", "other"]
    assert prompts_of(kernel, "base") == ["one", "two"]
    assert kernel.value("alt is book.sessions['alt']")


def test_a_fork_cell_shows_a_column_a_branch(kernel, server):
    kernel.run("%spawn lead --session base hello")
    cell = "%%fork base --as result\n@wide: FANOUT 2\n@cheap --model haiku: why: this?\n\\@not one"
    kernel.run(cell, "fork")
    (output,) = kernel.run(cell, "fork").outputs
    assert kernel.value("[runs[0].text for runs in result.runs.values()]") == [
        "done: 2 results",
        "echo: why: this?\n@not one",
    ]
    page = output["text/html"]
    assert (page.count("<img"), page.count(" tokens · ") >= 2) == (2, True)
    assert "claude-haiku" in page
    assert prompts_of(kernel, "base") == ["hello"]


def test_a_plan_cell(kernel):
    kernel.run(
        "costs, topic = 'shadowed', 'fuel'",
    )
    kernel.run(
        '%%spawn --as run\n@costs --agent worker --params {"a": 1}: {{topic}}?\n\n'
        "@rails --agent worker: rust\n@lead: {{rails}}\nand {{costs}}"
    )
    assert kernel.value("[len(stage) for stage in run.stages]") == [2, 1]
    assert kernel.value("run.text").startswith("echo: echo: rust\nand echo: fuel?\n\n<params>")


def test_schemas_and_steps_come_from_the_notebook(kernel):
    kernel.run(
        "from pydantic import BaseModel\nfrom agentbook import Task\n"
        "class Size(BaseModel):\n    size: int\n"
        "def double(context):\n    yield Task('worker', 'hi')\n    context.log('asked')\n"
        "    return Size(size=2 * context.params.size)"
    )
    kernel.run(
        "%%agent coded --steps double --tools Task --input-schema Size --output-schema Size "
        '--description "Doubles."'
    )
    cell = kernel.run('run = %spawn coded --params {"size": 4}')
    assert kernel.value("run.output == Size(size=8)")
    assert "coded: asked" in cell.text
    assert "given by steps" in cell.text


@pytest.mark.parametrize("cell", ["%spawn lead FANOUT 2", "run = %spawn lead FANOUT 2\nrun"])
def test_a_live_widget_gives_way_to_one_static_picture(kernel, cell):
    ran = kernel.run(cell)
    assert WIDGET in ran.sent("display_data")[0]["data"]
    (saved,) = ran.outputs
    assert set(saved) == {"text/html", "text/plain", "image/svg+xml"}
    assert "2 in parallel" in saved["text/plain"]
    assert kernel.run("%dag").outputs == [saved]


def test_dag_shows_a_variable_or_every_turn_of_a_session(kernel):
    assert "Nothing has run yet" in kernel.error_line("%dag")
    kernel.run("first = %spawn lead --session base FANOUT 1\n%spawn lead --session base CHAIN 2")
    assert kernel.run("%dag first").html.count("<img") == 1
    assert kernel.run("first").html.count("<img") == 1
    assert kernel.run("%dag base").html.count("<img") == 2


@pytest.mark.parametrize(
    "cell",
    [
        "%%time\nrun = %spawn lead {}",
        "%%time\n%%spawn lead --as run\n{}",
        "%time run = %spawn lead {}",
        "%%capture\nrun = %spawn lead {}",
        "get_ipython().run_cell('run = %spawn lead {}');",
        "import asyncio\nawait asyncio.sleep(0)\nrun = %spawn lead {}",
    ],
)
def test_nested_in_other_magics(kernel, cell):
    prompt = "it is $5" if cell.startswith("%time") else "is it $5?"
    kernel.run(cell.replace("{}", prompt))
    assert kernel.value("run.text") == f"echo: {prompt}"


def test_a_background_run_goes_on_and_updates_its_own_cell(kernel, server):
    kernel.run("import threading\ngate = threading.Event()\ndef wait():\n    gate.wait()")
    kernel.run('%%agent slow --tools wait --description "Waits."\nWait.')
    started = kernel.run(
        f"run = %spawn lead --background {calls([task(calls([['wait', {}]]), 'slow')])}"
    )
    kernel.run("%spawn lead --background --session idle SLEEP 60")
    assert WIDGET in started.outputs[0]
    assert kernel.run("%tasks").text.count("running") == 2
    kernel.run("gate.set()\nsame = %tasks wait 1")
    assert kernel.value("(same is run, run.status)") == (True, "done")
    kernel.listen(lambda: WIDGET not in started.outputs[0])
    assert "✓ done" in started.text
    assert "cancelled" in kernel.run("%tasks cancel idle").text


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("%spawn le", ["lead"]),
        ("run = %spawn lead --se", ["--session"]),
        ("%spawn lead --session b", ["base"]),
        ("%%spawn lead --model ha", ["haiku"]),
        ("%fork b", ["base"]),
        ("%dag b", ["base"]),
        ("%%agent x --tools Read,Gr", ["Grep"]),
        ("%%agent x --tools Task(lead, wo", ["worker"]),
        ("%%agent x\n---\ntools: Read, Gl", ["Glob"]),
        ("%%fork base\n@a --mo", ["--model"]),
        ("%%spawn\n@a --agent wo", ["worker"]),
        ("%agents show w", ["worker"]),
        ("%agentbook --wo", ["--workspace"]),
    ],
)
def test_completion(kernel, typed, expected):
    kernel.run("%spawn lead --session base hello")
    reply = kernel.ask("complete", typed)
    completed = [typed[: reply["cursor_start"]] + match for match in reply["matches"]]
    stem = typed.rstrip("abcdefghijklmnopqrstuvwxyzG-")
    assert completed == [stem + name for name in expected]


@pytest.mark.parametrize("magic", ["%agentbook", "%%agent", "%spawn", "%%spawn", "%fork", "%%fork"])
def test_help_lists_the_options(kernel, magic):
    page = kernel.ask("execute", f"{magic}?")["payload"][0]["data"]["text/plain"]
    assert "--model MODEL" in json.dumps(page)


def test_slips_with_variables_name_the_mend(kernel):
    kernel.run("topic = 'fuel'")
    assert "To insert it, write {{topic}}" in kernel.run("%spawn lead Is {topic} dear?").text
    assert "To insert" not in kernel.run("%spawn lead Is {other} or {{topic}} dear?").text
    assert "--vars" in kernel.error_line('%%agent one --tools topic --description "One."\nGo.')
