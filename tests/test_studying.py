"""The course as students and teachers really use it: in any order, and doing what its text says."""

import re
from pathlib import Path

import pytest
from kernels import Kernel
from students import LESSONS, NOTEBOOKS, Student, prose_of
from test_lessons import POINTS, check_points

from agentbook.study import lessons
from agentbook.study.lesson_labs import LABS

slow = pytest.mark.slow
PLAN = (NOTEBOOKS / "teaching.md").read_text("utf-8")
SAVE, PLAY, _ = re.findall(r"^```py\n(.*?)^```$", PLAN, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def today(kernel_process):
    lessons.copy_to(kernel_process.folder)
    return kernel_process


@pytest.fixture(scope="module")
def tomorrow(today, tmp_path_factory):
    """Another kernel, in the same folder and so with the same store."""
    with Kernel(tmp_path_factory.mktemp("kernel")) as kernel:
        kernel.run("import sys; sys.modules['rfc3987_syntax'] = None")
        kernel.move_to(today.folder)
        yield kernel


@pytest.fixture
def after(today, sandbox):
    """A student who has run a lesson up to the cell that holds some text, or else to its end."""

    def run(name, part=None, nth=0):
        student = Student(today, name)
        student.run_all(part and student.find(part, nth))
        return student

    return run


def check_shown(name, text):
    assert not re.search(r"^None$|Traceback|Object `.*` not found", text, re.MULTILINE)
    if name in POINTS:
        check_points(name, text)


@slow
@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_survives_any_order_and_another_day(name, today, tomorrow, sandbox):
    student = Student(today, name)
    ids = list(student.cells)
    start = ids.index(student.find("%load_ext")) + 1
    student.run(*ids[:start])
    for id in reversed(ids[start:]):
        # A cell that comes too early names what it lacks.
        if error := today.finish(today.start(student.cells[id], id)).error:
            is_named = re.search(r"Unknown agent '|name '\w+' is not defined", error["evalue"])
            assert is_named or len(error["traceback"]) == 1, error

    second_times = [(student.run(id), student.run(id))[1] for id in ids]
    check_shown(name, "\n".join(filter(None, second_times)))
    assert "None" not in student.run(*reversed(ids)).splitlines()
    check_shown(name, Student(tomorrow, name).run_all())


def test_every_change_it_has_a_test():
    counts = {name[:2]: prose_of(name).count("**Change it.**") for name in LESSONS}
    tested = [name[12:14] for name in globals() if name.startswith("test_lesson_")]
    assert {name: tested.count(name) for name in counts} == counts


def test_the_table_of_topics_agrees_with_the_lessons():
    page = (NOTEBOOKS.parent / "docs/course.md").read_text("utf-8")
    rows = re.findall(r"^\| (\d\.\d) [^|]+\| (\d+) \| (.*) \|$", page, re.MULTILINE)
    assert len({topic for topic, _, _ in rows}) == 14
    for topic, number, labs in rows:
        prose = prose_of(LESSONS[int(number)])
        assert topic in re.search(r"`%quiz ([\d. ]+)`", prose)[1].split()
        assert any(lab in prose for lab in labs.split(", "))
    for lab in LABS:
        assert f"`{lab.name}`" in page
        assert f"`{lab.name}`" in PLAN


@slow
def test_the_changes_that_the_tour_suggests(after, today):
    student = after("00_tour", "%%spawn lead")
    lead, spawn = student.find("name: lead"), student.find("%%spawn lead")
    assert today.value("[len(stage) for stage in run.stages]") == [2, 1]
    student.run(student.edit(lead, "in parallel", student.told("one at a time")), spawn)
    assert today.value("[len(stage) for stage in run.stages]") == [1, 1, 1]
    student.run(student.edit(lead, student.told("Task(reader, writer)"), "Read"), spawn)
    assert today.value("run.tasks") == []
    today.run("%agentbook --workspace papers")
    assert "340" in today.run("%spawn reader How many seals were counted?").text


@slow
def test_lesson_01_the_questions_follow_the_descriptions(after):
    student = after("01_agents", "%spawn lead", 1)
    cells = student.find("%%agent engineer"), student.find("%%agent ecologist")
    first, second = (re.search(r'"Finds.*"', student.cells[id])[0] for id in cells)
    student.run(student.edit(cells[0], first, second), student.edit(cells[1], second, first))
    shown = student.run(student.find("%spawn lead", 1))
    assert re.search("ecologist: How many turbines.*\n.*engineer: How many seals", shown)


@slow
def test_lesson_01_the_edited_file_takes_over(after, today):
    student = after("01_agents")
    file = today.folder / student.told("scratch/plugin/agents/ecologist.md")
    file.write_text(file.read_text("utf-8").replace("seals", "puffins"), "utf-8")
    assert "puffins" not in today.run("%agents ecologist").text
    today.run(student.told("%agents remove ecologist"))
    assert "puffins" in today.run(student.told("%agents ecologist")).text


@slow
def test_lesson_02_a_writer_that_is_told_nothing_is_diagnosed(after, today):
    student = after("02_context")
    old = "Then ask the writer for the report, and attach the readers' results."
    new = student.told("Then ask the writer for the report. It already knows the findings.")
    student.run(student.edit(student.find(old), old, new), student.find("%spawn lead", 1))
    assert "340" not in today.value("run.tasks[-1].prompt")
    assert today.value("[one.kind for one in run.diagnose()]") == ["missing-context"]


@slow
def test_lesson_03_one_more_task_closes_the_gap(after):
    student = after("03_parallel", "in split.text")
    plan = student.find("--as split")
    student.cells[plan] += "\n" + student.told("@ferry --agent reader: What changed for the ferry?")
    assert student.run(plan, student.find("in split.text")).count(": True") == 3


@slow
def test_lesson_03_background_tasks_are_collected_with_task_output(after, today):
    student = after("03_parallel", "%%agent lead")
    fork = student.find("%%fork")
    student.run(student.edit(fork, "in parallel", student.told("in the background")))
    session = "result.runs['parallel'][0].session"
    assert today.value(f"str({session}.messages).count(\"'name': 'TaskOutput'\")") == 3


@slow
def test_lesson_04_the_bound_ends_a_review_that_cannot_pass(after, today):
    call = after("04_orchestration").told('run_steps(write_and_review, "seals puffins")')
    assert re.search(r"Draft 3 lacks: \['puffins'\](.*\n)+Not approved", today.run(call).text)


@slow
def test_lesson_05_the_tests_notice_a_wrong_rewrite(after):
    student = after("05_forks")
    student.edit(student.find("NEW_FILE ="), "goods >= FREE_FROM", "goods > FREE_FROM")
    assert re.search(r"refactor +1 of 1 +1.00 .*\nrewrite +1 of 1 +0.00 +26", student.run_all())


@slow
def test_lesson_06_a_policy_asks_unless_the_tool_is_not_listed(after, today):
    student = after("06_writing")
    cell = student.edit(student.find("def policy"), '"refuse"', student.told('"ask"'))
    asking = today.start(student.cells[cell], cell, allow_stdin=True)
    assert "delete_orders" in today.client.get_stdin_msg(timeout=60)["content"]["prompt"]
    today.client.input("y")
    assert "Deleted 3 orders" in today.finish(asking).text
    tester = student.find("%%agent tester")
    student.edit(tester, "--tools delete_orders", student.told("--tools Read"))
    assert re.search(r"Unknown tool(.*\n)+\['A-101'", student.run(tester, cell))


@slow
def test_lesson_07_means_are_close_and_a_filled_gap_is_gone(after, today):
    student = after("07_data")
    tool = student.edit(student.find("def total_output"), ".sum()", ".mean()")
    shown = student.run(tool, student.find("%spawn lead"))
    assert re.findall(r"turbine made (\d+)", shown) == ["495", "474"]
    student.run(student.edit(student.find("readings = "), "None", "510"), student.find("%%spawn"))
    assert today.value("len(run.artifacts['gaps'].value)") == 0


@slow
def test_lesson_09_the_questions_follow_the_docstrings(after):
    student = after("09_tools", "def get_info")
    cell = student.find("def get_info")
    vague = student.cells[cell]
    times = student.told("Gives the times at which the ferry leaves.")
    costs = student.told("Gives what a ticket costs.")
    for first, second, mark in (times, costs, "✓"), (costs, times, "✗"):
        student.cells[cell] = vague.replace("Gets information.", first)
        assert student.run(student.edit(cell, "Gets data.", second)).count(mark) == 2


@slow
def test_dropping_the_forks_keeps_the_worktrees_of_other_work(after, today):
    after("06_writing", "%%agent editor")
    today.run("kept = edit_twice('worktree').tasks[0].changes.path")
    kept = Path(today.value("str(kept)"))
    student = after("05_forks")
    assert "goods = sum(" in student.run(student.find(".discard()"))
    assert (today.folder / kept).is_dir()


@slow
def test_a_class_with_no_key_plays_the_teachers_recording(today, tomorrow, server):
    server.reset(rules=True)
    teacher = Student(today, "02_context")
    teacher.edit(teacher.find("%load_ext"), "--workspace", f"--base-url {server.url} --workspace")
    teacher.run_all()
    today.run(SAVE)
    sent = server.get("stats")["requests"]

    student = Student(tomorrow, "02_context")
    student.cells[student.find("%load_ext")] += f"\n{PLAY}"
    check_points("02_context", shown := student.run_all())
    assert "claude-sonnet" in shown
    assert "· offline" not in shown
    changed = tomorrow.run("%spawn lead What did maintenance cost?").text
    assert "rules that quote" in changed
    assert "recording" in changed
    assert server.get("stats")["requests"] == sent
