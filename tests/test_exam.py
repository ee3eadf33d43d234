"""%quiz exam, as text and in JupyterLab, and the practice notebook as students run it."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import nbformat
import pytest
from harness import until
from kernels import START_OVER
from lab import Page, jupyterlab
from test_quiz import SAMPLE, flat, letter_of, sit, student, totals  # noqa: F401

from agentbook.store.folder import StoreFolder
from agentbook.study import bank
from agentbook.study.exam import ExamSession
from agentbook.study.quiz import Progress

# ruff: noqa: F811 (a test names the imported fixture `student` as its argument)

ROOT = Path(__file__).parent.parent
EXAM = bank.exam_questions()


def set_in(text):
    return [one for one in EXAM if flat(one.scenario) in text]


def typing(*keys):
    waiting = iter(keys)
    return lambda *_: next(waiting)


def missing(topic):
    """A student who gets every question right, but for those on one topic."""

    def reply(page, prompt):
        if not set_in(page):
            return "h" if "Hand in" in prompt else ""
        (question,) = set_in(page)
        return letter_of(question.wrong[0] if question.topic == topic else question.right, page)

    return reply


def let_pass(folder, minutes):
    with closing(sqlite3.connect(folder / ".agentbook/study.sqlite")) as database, database:
        earlier = "started = started - :s, deadline = deadline - :s, ended = ended - :s"
        database.execute(f"UPDATE exams SET {earlier}", {"s": 60 * minutes})
        database.execute("UPDATE answers SET at = at - ?", [60 * minutes])


def gives_away(text):
    reasons = (flat(option.why) for one in EXAM for option in (one.right, *one.wrong))
    return bool(re.search("[✓✗]", text)) or any(why in flat(text) for why in reasons)


@pytest.mark.slow
def test_two_whole_sittings(student):
    before = totals(student)
    text, _ = sit(student, "exam", missing("1.3"))
    during, after = text.split("Once you hand in")
    first = set_in(during)
    assert "30 questions in 60 min" in during
    assert len(first) == 30
    assert not gives_away(during)
    assert not any(topic.title in during for topic in bank.EXAM_TOPICS.values())

    missed = sum(one.topic == "1.3" for one in first)
    assert f"{30 - missed} of 30 right" in after
    assert f"go back to 1.3 Spawning and passing context 0 of {missed} 02_context.ipynb" in after
    assert after.count(".ipynb") == 1
    assert all(flat(option.why) in after for one in first for option in (one.right, *one.wrong))
    assert "unofficial" in during
    assert "unofficial" in after
    assert totals(student) == before

    text, _ = sit(student, "exam", missing(None))
    assert "30 of 30 right (100%)" in text
    assert set(set_in(text)) == set(EXAM) - set(first)
    assert "had 30 of these questions" in flat(student.run("%quiz exam").text)
    assert student.run("%quiz progress").text.count("Mock exam of") == 2


@pytest.mark.slow
def test_a_sitting_goes_on_in_a_new_book_and_ends_when_its_time_is_up(student, tmp_path):
    text, prompts = sit(student, "exam 1.5 --count 3", typing("", "a", "m", "x", "1", "c", "q"))
    assert prompts[4].startswith("Type one of")
    assert not gives_away(text + student.run("%quiz results").text)
    assert {one.topic for one in set_in(text)} == {"1.5"}

    let_pass(tmp_path, 4)
    student.run(START_OVER)
    resumed, _ = sit(student, "exam", typing("previous", "r", "leave"))
    assert "already under way" in resumed
    assert re.search(r"Question 2 of 3 · (2:00|1:\d\d) left", resumed)
    assert re.search(r"c\) (?:(?! d\) ).)* \(your answer\)", resumed)
    assert "Not answered: 2, 3. Marked: 2." in resumed
    assert set_in(resumed) == set_in(text)

    def too_late(*_):
        let_pass(tmp_path, 3)
        return "2"

    ended, _ = sit(student, "exam", too_late)
    assert "Time ran out after 6 min, with 1 of 3 answered" in ended
    assert flat(student.run("%quiz results").text) in ended


@pytest.mark.slow
def test_an_answer_after_the_deadline_does_not_count(student, tmp_path):
    def reply(page, prompt):
        if "Question 2" in page:
            let_pass(tmp_path, 5)
        return "a"

    assert "with 1 of 2 answered" in sit(student, "exam --count 2", reply)[0]


@pytest.mark.slow
def test_a_sitting_with_no_answer_uses_up_nothing(student, tmp_path):
    sit(student, "exam --count 60", typing("", "q"))
    let_pass(tmp_path, 24 * 60)
    assert "Mock exam" not in student.run("%quiz progress").text
    assert "does not count" in student.run("%quiz exam").text
    assert "earlier sitting" not in flat(student.run("%quiz exam --count 60").text)
    assert "No results yet" in student.run("%quiz results").text


def test_neither_practice_nor_a_run_with_no_student_shows_an_exam_question(student, tmp_path):
    text = flat(student.run("%quiz --count 1000\n%quiz exam\n%quiz exam context").text)
    assert text.count("has not started") == 2
    assert set_in(text) == []
    assert not (tmp_path / ".agentbook").exists()


def test_two_views_of_one_sitting_lose_no_answer(tmp_path):
    progress = Progress(StoreFolder(tmp_path))
    one, other = views = [ExamSession(bank.built_in(), progress, EXAM, 3, 6) for _ in range(2)]
    for view, key in ((one, ""), (other, ""), (one, "3"), (one, "d"), (other, "b"), (one, "h")):
        view.press(key)
    other.press("a")
    for view in views:
        assert view.page is None
        assert [question.chosen for question in view.sitting.questions] == ["b", None, "d"]


def test_each_topics_lesson_is_a_notebook_of_the_course():
    lessons = {topic.lesson for topic in bank.EXAM_TOPICS.values()}
    assert lessons - {path.name for path in ROOT.glob("notebooks/*.ipynb")} == set()


@pytest.mark.slow
def test_an_exam_leaves_progress_of_format_1_as_it_was(student, tmp_path):
    (tmp_path / ".agentbook").mkdir()
    file = shutil.copy(SAMPLE, tmp_path / ".agentbook")

    def stored():
        with closing(sqlite3.connect(file)) as database:
            queries = ("PRAGMA user_version", "SELECT * FROM answers")
            return [database.execute(query).fetchall() for query in queries]

    before = stored()
    assert "1 of 1 right" in sit(student, "exam --count 1", missing(None))[0]
    assert stored() == before


def test_stored_exams_open(student, tmp_path):
    (tmp_path / ".agentbook").mkdir()
    shutil.copy(ROOT / "tests/samples/format-1-exams/study.sqlite", tmp_path / ".agentbook")
    handed_in, left_open = student.run("%quiz progress").text.splitlines()[:2]
    assert handed_in.endswith("2 of 3 right (67%)")
    # The clock of the second sitting depends on today's date, so it is put well into the past.
    let_pass(tmp_path, 10**7)
    results = flat(student.run("%quiz results").text)
    assert "1 of 2 right (50%). Time ran out after 4 min, with 1 of 2 answered." in results
    assert "2.2 Structured errors 1 of 2 09_tools.ipynb" in results
    assert left_open.startswith("Mock exam of")


@pytest.mark.slow
def test_the_practice_notebook_runs_twice_and_on_another_day(student, tmp_path):
    cells = nbformat.read(ROOT / "notebooks/practice.ipynb", 4).cells
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    sit(student, "cards --count 1", typing("", "3"))
    sit(student, "exam", typing("", "a", "q"))
    assert "under way" in "".join(student.run(cell).text for cell in code + code)
    let_pass(tmp_path, 24 * 60)
    for cell in reversed(code):
        # On another day the kernel is new, and any cell may be the first to run.
        student.run(START_OVER.replace("%load_ext agentbook", ""))
        student.run("get_ipython().magics_manager.magics['line'].pop('quiz', None)")
        assert student.run(cell).text
    assert "Time ran out after 60 min, with 1 of 30 answered" in student.run("%quiz results").text


def seconds_left(output):
    minutes, seconds = re.findall(r"\d+", output.get_by_role("timer").inner_text())
    return 60 * int(minutes) + int(seconds)


@pytest.mark.slow
def test_the_exam_survives_a_reload_and_a_restart_in_jupyterlab(browser, tmp_path):
    from playwright.sync_api import expect

    def shows(text):
        expect(page.output(0)).to_contain_text(text, timeout=60_000)

    def reload():
        page.saved()
        page.tab.goto(url.format("exam.ipynb"))

    def listen(socket):
        def keep(frame):
            received.append(frame if isinstance(frame, str) else frame.decode(errors="ignore"))

        socket.on("framereceived", keep)

    received = []
    with jupyterlab(tmp_path) as url:
        cells = ["%load_ext agentbook\n%quiz exam --count 4"]
        page = Page(browser, url, tmp_path / "exam.ipynb", cells)
        page.tab.on("websocket", listen)
        output, keyboard = page.run(0), page.tab.keyboard
        shows("4 questions in 8 min")
        output.get_by_role("button", name="Start").click()
        for text, key in (("Question 1 of 4", "b"), ("Question 2 of 4", "m")):
            shows(text)
            keyboard.press(key)
        shows("Unmark")
        question = output.locator("[data-key=a]").inner_text()

        let_pass(tmp_path, 2)
        reload()
        shows(re.compile(r"Question 2 of 4(6:00|[345]:\d\d) left"))
        before = seconds_left(output)
        until(lambda: seconds_left(output) < before, 30)

        page.tab.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        output.locator("[data-key=a]").click()
        expect(output.get_by_role("alert")).to_be_visible(timeout=30_000)
        page.run(0)
        expect(output.get_by_role("alert")).to_have_count(0)
        shows("1b2⚑34")
        assert output.locator("[data-key=a]").inner_text() == question
        assert seconds_left(output) < before
        output.locator("[data-key=c]").click()
        shows("Question 3 of 4")
        assert "Question 3 of 4" in "".join(received)
        assert not gives_away("".join(received))

        # The page ends the exam by itself, though it has forgotten the output's display id.
        with closing(sqlite3.connect(tmp_path / ".agentbook/study.sqlite")) as database, database:
            database.execute("UPDATE exams SET deadline = strftime('%s') + 8")
        reload()
        shows("Time ran out")
        shows("with 2 of 4 answered")
        expect(output.locator("details")).to_have_count(4)
        assert gives_away("".join(received))

        page.run(0)
        shows("Last time you had")
        output.get_by_role("button", name="Start").click()
        for text, key in (("1 of 4", "a"), ("2 of 4", "r"), ("Not answered: 2, 3, 4", "h")):
            shows(text)
            keyboard.press(key)
        shows("Handed in")
        expect(output).not_to_contain_text("If no exam shows")
        assert "widget-view" not in str(page.saved().cells[0].outputs)
        page.tab.close()
