"""Each rule of `run.diagnose()`: where it must fire, and the near misses where it must not."""

from dataclasses import FrozenInstanceError, replace

import pytest
from harness import agent, asks, calls, says, task

from agentbook import Task

COSTS = "Dredging expenses climbed sharply to 42 million crowns (budget.md:5)."


def kinds(run):
    return [one.kind for one in run.diagnose()]


@pytest.fixture
def told(book, server):
    """A lead has a worker read and report a fact, hands it on with this prompt, and answers."""
    book.define(agent("writer", tools=[]))

    def run(prompt, answer="Finished (budget.md:5).", to="writer", **fields):
        server.script(
            asks(task("What was spent?")),
            asks(["Read", {"file_path": "budget.md"}]),
            says(COSTS),
            asks(task(prompt, to, **fields)),
            says("Written."),
            says(answer),
        )
        return book.spawn("lead", "Report on the harbour.")

    return run


@pytest.mark.parametrize("manner", ["", "Attach the results.", "Work in the background."])
def test_a_well_built_run_shows_none(offline, manner):
    run = offline.spawn("chief", f"What does fuel cost, and are the rails safe? {manner}")
    assert len(run.tasks) == 3
    assert run.diagnose() == []
    assert run.session.send("What does dredging cost?").diagnose() == []


@pytest.mark.parametrize(
    ("manner", "kind"),
    [
        ("Ask one at a time.", "sequential"),
        ("Hand the scribe a short summary.", "sources-dropped"),
        ("Tell the scribe nothing.", "missing-context"),
    ],
)
def test_the_usual_slips_show_with_no_key(offline, manner, kind):
    run = offline.spawn("chief", f"What does fuel cost, and are the rails safe? {manner}")
    (found,) = run.diagnose()
    assert (found.kind, found.heuristic) == (kind, True)
    assert all(found.problem in shown for shown in run.diagnose()._repr_mimebundle_().values())
    assert f"{found.problem} (heuristic)" in run._repr_mimebundle_()["text/plain"]


def test_a_sequence_is_given_with_the_seconds_lost(book):
    run = book.spawn("lead", "CHAIN 3 SLEEP 0.1")
    (found,) = run.diagnose()
    wall = run.tasks[-1].finished - run.tasks[0].asked
    assert found.tasks == run.tasks
    assert found.seconds_lost == wall - max(one.finished - one.asked for one in run.tasks)
    assert found.seconds_lost > 0.2
    assert "worker #1, worker #2 and worker #3 in 3 responses" in found.evidence


def test_the_fix_is_also_there_under_its_older_name(book):
    (found,) = book.spawn("lead", "CHAIN 2").diagnose()
    fix = "Tell lead to ask for independent tasks in one response."
    assert found.fix == found.mend == vars(found)["mend"] == fix
    assert str(found).endswith(f"Fix: {fix}")
    for changed in (replace(found, fix="Other."), replace(found, mend="Other.")):
        assert changed.fix == changed.mend == "Other."
        assert replace(changed, fix=fix) == found
    with pytest.raises(FrozenInstanceError):
        found.mend = "Other."


def test_a_sequence_that_was_needed_is_not_blamed(book, told):
    assert kinds(told("Where do ducks nest?", to="worker")) == ["sequential"]
    assert kinds(told("Why did dredging get dearer?", to="worker")) == []
    book.define(agent("editor", tools=["Write"]))
    book.define(agent("broken", steps=lambda context: (yield 1 / 0)))
    write = calls([["Write", {"file_path": "a.txt", "content": "x"}]])
    for first, second in [
        (task("one"), task("one")),
        (task("one"), task("two", attach=["$AGENT"])),
        (task("one"), task("two", resume="$AGENT")),
        (task("one", "broken"), task("two")),
        (task("one", run_in_background=True), task("two")),
        (task(write, "editor"), task("two")),
    ]:
        assert kinds(book.spawn("lead", calls([first], [second]))) == []


def test_a_loop_in_steps_is_a_sequence_and_a_branch_is_not(book):
    def loop(context):
        for name in context.params:
            yield Task(name, "hello")

    book.define(agent("coded", tools=["Task"], steps=loop))
    (found,) = book.spawn("coded", params=["worker", "worker"]).diagnose()
    assert found.mend == "Yield them as one list."
    assert kinds(book.spawn("coded", params=["worker", "lead"])) == []


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Combine the findings into one page.", ["started-early"]),
        ("Write a page from the reader's results.", ["started-early"]),
        ("Check what the researcher found.", ["started-early"]),
        ("Summarise the findings in survey.pdf.", []),
        ("Review the draft:\n\nThe pier is safe.", []),
        ("What do the results of the survey show?", []),
    ],
)
def test_a_task_that_started_before_its_inputs(book, prompt, expected):
    assert kinds(book.spawn("lead", calls([task("SLEEP 0.1"), task(prompt)]))) == expected


def test_a_plan_is_told_which_label_it_lacks(book):
    tasks = {"costs": Task("worker", "SLEEP 0.1"), "page": Task("lead", "Combine the findings.")}
    (found,) = book.plan(tasks).diagnose()
    assert found.mend == "Write {{costs}} in its prompt, so that it waits."
    assert kinds(book.plan(tasks | {"page": Task("lead", "Combine the findings. {{costs}}")})) == []


def test_reading_a_file_before_a_sibling_wrote_it(book):
    book.define(agent("editor", tools=["Task", "Write"]))
    write = calls([task("SLEEP 0.3")], [["Write", {"file_path": "./a.txt", "content": "x"}]])
    for name, expected in (("a.txt", ["started-early"]), ("b.txt", [])):
        read = calls([["Read", {"file_path": name}]])
        assert kinds(book.spawn("lead", calls([task(write, "editor"), task(read)]))) == expected


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Turn the findings above into a page.", ["missing-context"]),
        ("Do it as we discussed.", ["missing-context"]),
        ("Go on from the previous analysis.", ["missing-context"]),
        ("Write the report.", ["missing-context"]),
        (f"{COSTS}\n\nTurn the findings above into a page.", []),
        (f"Write the report. {COSTS}", []),
    ],
)
def test_a_prompt_that_points_to_what_the_child_never_got(told, prompt, expected):
    assert kinds(told(prompt)) == expected


def test_pointing_back_is_fine_where_there_is_something_to_point_to(book, told):
    book.define(agent("heir", tools=[], include_message_history=True))
    assert kinds(told("Turn the findings above into a page.", to="heir")) == []
    for prompt in ("List the results above 40 crowns.", "Describe the above-water damage."):
        assert kinds(book.spawn("lead", calls([task(prompt)]))) == []


def test_sources_flattened_away(told):
    (found,) = told("One page: dredging climbed, by millions of crowns.").diagnose()
    assert (found.kind, found.tasks[0].agent) == ("sources-dropped", "writer")
    assert "lacks budget.md:5" in found.evidence
    assert kinds(told("One page: dredging climbed to 42, says budget.md line 5.")) == []
    assert kinds(told(COSTS, "Dredging expenses climbed.")) == ["sources-dropped"]
    assert kinds(told(COSTS, "The page is ready.")) == []


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("See budget.md:50.", ["invented-citation"]),
        ("See https://harbour.example/budget.", ["invented-citation"]),
        ("See budget.md:6.", []),
        ("See budget.md:5, and consider adding a ledger.csv.", []),
    ],
)
def test_citations_from_nowhere(told, answer, expected):
    assert kinds(told(COSTS, answer)) == expected


def test_a_coordinator_without_task(book):
    with pytest.warns(UserWarning, match="cannot"):
        book.define(agent("boss", prompt="Delegate each question."))
    (told,) = book.spawn("boss", "hello").diagnose()
    book.define(agent("solo", prompt="Never delegate. Read the files yourself."))
    (tried,) = book.spawn("solo", calls([task("hello")])).diagnose()
    assert [(one.kind, one.heuristic) for one in (told, tried)] == [
        ("cannot-delegate", True),
        ("cannot-delegate", False),
    ]
    assert kinds(book.spawn("solo", "hello")) == []


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("1. Search for costs.\n2. Open the first hit.\n3. Copy line five.", ["script"]),
        ("Step 1: grep costs. Step 2: read it. Step 3: list the sums.", ["script"]),
        ("First search the folder. Then open a file. Finally, copy a line.", ["script"]),
        ("1. What does fuel cost?\n2. Who pays?\n3. Since when?", []),
        ("1. Every claim has a source.\n2. It is short.\n3. It is dated.", []),
        ("The goal is a sum.\n1. Search.\n2. Read it.\n3. List them.", []),
        ("First read the budget, then say what it costs.", []),
    ],
)
def test_a_script_where_a_goal_would_serve(book, prompt, expected):
    assert kinds(book.plan({"only": Task("worker", prompt)})) == expected
    book.define(agent("follower", prompt=prompt))
    assert kinds(book.spawn("follower", "hello")) == expected


def test_writers_that_shared_the_workspace(book, sandbox):
    def work(tool, given, **fields):
        return task(calls([[tool, given]], [task("SLEEP 0.1")]), "editor", **fields)

    def diagnosed(*responses):
        return book.spawn("lead", calls(*responses)).diagnose()

    book.define(agent("editor", tools=["Write", "Bash", "Task"]))
    content = {"file_path": "a.txt", "content": "x"}
    write = work("Write", content)
    (exact,) = diagnosed([write, write])
    assert (exact.kind, exact.heuristic) == ("shared-workspace", False)
    assert "More than one changed a.txt" in exact.evidence
    assert diagnosed([write, work("Bash", {"command": "echo x > b.txt"})])[0].heuristic
    assert diagnosed([write, work("Bash", {"command": "ls 2>/dev/null >&2"})]) == []
    assert diagnosed([write, work("Write", content, isolation="worktree")]) == []
    assert diagnosed([write], [write]) == []
    assert diagnosed([task(calls([["Write", content]], [write]), "editor")]) == []


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (
            "Summarise the findings above.\n\nKeep it under 200 words.\n- Cite each.",
            ["missing-context"],
        ),
        ("Based on your findings, fix the bug.", ["missing-context"]),
        ("Now fix the bug we identified earlier.", ["missing-context"]),
        ("List the data points above the median in budget.md.", []),
        ("Read the previous report in archive/2023.md.", []),
        ("Summarize the budget report.", []),
    ],
)
def test_prompts_as_coordinators_write_them(book, server, prompt, expected):
    server.script(asks(task(prompt), task("SLEEP 0.05")) if not expected else asks(task(prompt)))
    assert kinds(book.spawn("lead", "hello")) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("燃料はbudget.md:6にあります。", []),
        ("Serve it at http://localhost:8000, or connect to example.com:443.", []),
        ("See line 40 of budget.md.", ["invented-citation"]),
    ],
)
def test_citations_as_answers_write_them(book, server, answer, expected):
    server.script(asks(["Read", {"file_path": "budget.md"}]), says(answer))
    assert kinds(book.spawn("worker", "hello")) == expected


@pytest.mark.filterwarnings("ignore:solo is asked to delegate")
@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("You are a coordinator that delegates research to subagents.", ["cannot-delegate"]),
        ("You will delegate each question to a subagent.", ["cannot-delegate"]),
        ("Use your own tools, not subagents.", []),
        ("You summarise what conference delegates said.", []),
        ("1. Search.\n2. Read it.\n3. List them.\nI want to know what a ferry costs.", []),
    ],
)
def test_instructions_as_people_write_them(book, prompt, expected):
    book.define(agent("solo", prompt=prompt))
    assert kinds(book.spawn("solo", "hello")) == expected
