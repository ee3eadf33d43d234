"""%quiz, as text, as a worksheet, as a widget and as a deck for Anki."""

import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from queue import Empty
from zipfile import ZipFile

import pytest
from kernels import START_OVER
from lab import Page, jupyterlab

from agentbook.study import bank

SAMPLE = Path(__file__).parent / "samples" / "format-1" / "study.sqlite"
QUESTIONS, CARDS = len(bank.questions()), len(bank.cards())


@pytest.fixture
def student(kernel_process, tmp_path):
    kernel_process.run(f"%cd {tmp_path}\n{START_OVER}")
    return kernel_process


def sit(kernel, line, reply):
    """Runs a sitting as text. `reply` is given the page that was printed last, and the prompt."""
    cell, prompts = kernel.start(f"%quiz --text {line}", allow_stdin=True), []
    while not cell.is_idle:
        try:
            kernel.take(kernel.client.get_iopub_msg(timeout=0.03))
        except Empty:
            if kernel.client.stdin_channel.msg_ready() and cell.outputs:
                prompts.append(kernel.client.get_stdin_msg()["content"]["prompt"])
                kernel.client.input(reply(flat(cell.outputs[-1]["text/plain"]), prompts[-1]))
    assert cell.error is None
    return flat(cell.text), prompts


def flat(text):
    """Without line breaks, which can also follow a hyphen."""
    return " ".join(text.split()).replace("- ", "-")


def asked_in(text):
    return [one for one in bank.questions() if flat(one.scenario) in text]


def letter_of(option, page):
    return re.search(rf"([a-d])\) {re.escape(flat(option.text))}(?= [a-d]\)|$)", page)[1]


def rightly(page, prompt):
    return "" if "Enter" in prompt else letter_of(asked_in(page)[0].right, page).upper() + " "


def wrongly(page, prompt):
    return "" if "Enter" in prompt else letter_of(asked_in(page)[0].wrong[0], page)


def totals(kernel):
    return re.split(r"\s\s+", kernel.run("%quiz progress").text.splitlines()[-1])[1:]


def test_the_bank_is_large_and_gives_no_answer_away():
    questions, cards = bank.questions(), bank.cards()
    assert len(questions) >= 40
    assert len({item.id for item in questions + cards}) == len(questions + cards)
    for items in (questions, cards):
        assert min(Counter(item.topic for item in items)[topic] for topic in bank.TOPICS) >= 5
    for question in questions:
        options = (question.right, *question.wrong)
        assert len({one.text for one in options}) == len({one.why for one in options}) == 4
    for extreme in (min, max):
        guessed = [extreme([*one.wrong, one.right], key=lambda o: len(o.text)) for one in questions]
        hits = sum(guess is one.right for guess, one in zip(guessed, questions, strict=True))
        assert hits / len(questions) < 0.35


def test_every_option_is_explained_and_a_miss_comes_first_next_time(student):
    text, _ = sit(student, "safety --count 2", rightly)
    assert "unofficial" in text
    assert "2 of 2 right" in text
    known = asked_in(text)
    for question in known:
        assert question.topic == "safety"
        assert all(flat(one.why) in text for one in (question.right, *question.wrong))
    text, _ = sit(student, "safety --count 1", wrongly)
    assert "0 of 1 right" in text
    (missed,) = asked_in(text)
    assert missed not in known

    student.run(START_OVER)
    assert totals(student)[:3] == [f"2 of {QUESTIONS}", "1", str(QUESTIONS - 3)]
    assert asked_in(sit(student, "--count 1", rightly)[0]) == [missed]


def test_a_typo_is_asked_again_and_stopping_keeps_the_answers(student):
    keys = iter(["e", "", "ab", "b)", "", "q"])
    text, prompts = sit(student, "", lambda *_: next(keys))
    assert [prompt.startswith("Type one of") for prompt in prompts[:5]] == [0, 1, 1, 1, 0]
    assert re.search(r"[01] of 1 right", text)
    assert totals(student)[2] == str(QUESTIONS - 1)


def test_cards_return_when_they_are_due(student, tmp_path):
    ratings = iter(["1", "easy", *"444444"])
    text, prompts = sit(
        student, "cards today", lambda _, ask: next(ratings) if "Easy" in ask else "My own answer"
    )
    assert "Card 8 of 8" in text
    assert "6 of 7 right" in text
    assert "1: Again · now, 2: Hard · 6 min, 3: Good · 10 min, 4: Easy · 8 days" in prompts[1]
    assert "No card is due. The next is in 1 day." in student.run("%quiz cards today").text

    for days, due in ((3, "1"), (6, "7")):
        with closing(sqlite3.connect(tmp_path / ".agentbook/study.sqlite")) as database, database:
            database.execute("UPDATE answers SET at = at - ? * 86400", [days])
        assert totals(student)[3:] == [f"7 of {CARDS}", due, str(CARDS - 7)]


def test_where_nobody_can_answer_it_is_a_worksheet(student, tmp_path):
    cell = student.run("%quiz --count 1000")
    sheet, key = map(flat, cell.text.split("The answers"))
    assert len(asked_in(sheet)) == cell.html.count("<details>") == len(bank.questions())
    assert "✓" not in sheet
    assert set(re.findall(r"([a-d])\) ✓", key)) == set("abcd")
    assert not (tmp_path / ".agentbook").exists()
    assert "<role>" not in cell.html + student.run("%quiz cards --count 1000").html


def test_progress_of_format_1_opens(student, tmp_path):
    (tmp_path / ".agentbook").mkdir()
    shutil.copy(SAMPLE, tmp_path / ".agentbook")
    assert totals(student)[::3] == [f"1 of {QUESTIONS}", f"1 of {CARDS}"]
    assert totals(student)[2::3] == [str(QUESTIONS - 2), str(CARDS - 1)]


@pytest.mark.parametrize("fault", ["damaged", "newer"])
def test_progress_that_cannot_be_read_is_left_alone(student, tmp_path, fault):
    (file := tmp_path / ".agentbook" / "study.sqlite").parent.mkdir()
    if fault == "damaged":
        file.write_text("My notes, saved under the wrong name.")
    else:
        with closing(sqlite3.connect(file)) as database:
            database.execute("PRAGMA user_version = 2")
    before = file.read_bytes()
    assert re.search("study.sqlite.*(Move it away|Upgrade)", student.error_line("%quiz"))
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("contxt", "Did you mean 'context'?"),
        ("card", "Did you mean 'cards'?"),
        ("3", "write --count 3"),
        ("--count 0", "Ask for 1 or more"),
        ("export notes.txt", "End it with .apkg"),
        ("export mydeck", "end it with .apkg"),
        ("export a.apkg b.apkg", "Choose a.apkg or b.apkg"),
        ("export a.apkg contxt", "Did you mean 'context'?"),
        ("context a.apkg", "add `export`"),
        ("week3.csv", "write --bank before it"),
        ("exam cards", "Choose cards or exam"),
        ("progress export", "Choose export or progress"),
        ("2.4", "nothing on topic 2.4. Choose from: 1.1, 1.2"),
        ("exam today", "no exam questions on today"),
        ("exam --minutes 0", "more than 0"),
        ("exam --minutes nan", "more than 0"),
        ("export nowhere/deck.apkg", "cannot be written"),
    ],
)
def test_slips(student, line, message):
    assert message in student.error_line(f"%quiz {line}")


def test_a_topic_is_a_number_or_a_name(student):
    for line, topics in {
        "1.5": {"1.5"},
        "1.5, 2.2 # for Monday": {"1.5", "2.2"},
        "1,5 Today": {"1.5", "today"},
        "sessions questions": {"sessions"},
    }.items():
        asked = asked_in(flat(student.run(f"%quiz --count 99 {line}").text))
        assert asked == [one for one in bank.questions() if {one.topic, one.exam_topic} & topics]


def test_progress_keeps_to_a_topic(student):
    for line in ("progress 1.5", "1.5 progress", "cards 1.5 progress"):
        rows = student.run(f"%quiz {line}").text.splitlines()[2:]
        assert [row.split("  ")[0] for row in rows] == ["1.5 Hooks", "all"]


def test_an_option_that_does_nothing_says_so(student):
    assert "--minutes is ignored" in student.run("%quiz cards --minutes 5").text


@pytest.mark.slow
def test_export_keeps_to_a_topic_in_any_order(student, tmp_path):
    for line in ("export a.apkg context", "context export a.apkg", "a.apkg cards context EXPORT"):
        assert "Wrote 7 cards to a.apkg" in student.run(f"%quiz {line}").text
        with ZipFile(tmp_path / "a.apkg") as deck:
            notes = deck.extract("collection.anki2", tmp_path)
        with closing(sqlite3.connect(notes)) as database:
            tags = database.execute("SELECT tags FROM notes").fetchall()
        assert ["context" in one for (one,) in tags] == [True] * 7
    assert "Wrote 7 cards to agentbook.apkg" in student.run("%quiz export context").text
    assert "Wrote 4 cards to agentbook.apkg" in student.run("%quiz 1.1 export").text


def test_anki_imports_the_deck_and_a_second_import_adds_nothing(student, tmp_path):
    from anki.collection import Collection, ImportAnkiPackageRequest

    with closing(Collection(str(tmp_path / "collection.anki2"))) as collection:
        for line, name in (("", "agentbook.apkg"), ('"My Deck.apkg"', "My Deck.apkg")):
            student.run(f"%quiz export {line}")
            request = ImportAnkiPackageRequest(package_path=str(tmp_path / name))
            collection.import_anki_package(request)
        answers = [collection.get_card(id).answer() for id in collection.find_cards("")]
        assert len(collection.find_cards("tag:safety")) == 7
    assert len(answers) == len(bank.cards())
    assert all("unofficial" in answer for answer in answers)
    assert any("<code>Task</code>" in answer for answer in answers)


@pytest.mark.slow
def test_the_widget_in_jupyterlab(browser, tmp_path):
    from playwright.sync_api import expect

    cells = ["%load_ext agentbook\n%quiz --count 2", "%quiz cards --count 1", "%quiz progress"]
    with jupyterlab(tmp_path) as url:
        page = Page(browser, url, tmp_path / "quiz.ipynb", cells)
        output, keyboard = page.run(0), page.tab.keyboard
        expect(output).to_contain_text("Question 1 of 2", timeout=30_000)
        output.locator("[data-key=a]").dblclick()
        for then, key in (("your answer", "Enter"), ("2 of 2", "b"), ("Finish", "Enter")):
            expect(output).to_contain_text(then)
            keyboard.press(key)
        expect(output).to_contain_text("of 2 right at the first try")

        output = page.run(1)
        output.get_by_text("Show the answer").click()
        expect(output).to_contain_text("Easy")
        keyboard.press("3")
        expect(output).to_contain_text("1 of 1 right")
        expect(page.run(2).locator("tr").last).to_contain_text(
            f"{QUESTIONS - 2}1 of {CARDS}0{CARDS - 1}"
        )
        saved = page.saved()
        assert [cell.source for cell in saved.cells] == cells
        assert "widget-view" not in str([cell.outputs for cell in saved.cells])
        page.tab.close()
