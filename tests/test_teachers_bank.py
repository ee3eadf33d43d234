"""%quiz --bank, with files as teachers and their spreadsheets save them."""

import csv
import io
import re
from contextlib import closing

import pytest
from test_exam import typing
from test_quiz import flat, sit, student, totals  # noqa: F401

from agentbook import UsageError
from agentbook.study import bank_files
from agentbook.study.quiz import options_of

# ruff: noqa: F811 (a test names the imported fixture `student` as its argument)

ASK = 'Is "café" 2*3*4, or <b>__init__</b>?\nSay; which.'
ROWS = [
    ["Topic", "Question", "A", "B", "C", "Answer", "Why", "Front", "Back"],
    ["1.5", ASK, "Yes", "No", "1.10", "B", "It is a word.", "", ""],
    ["Week 3", "", "", "", "", "", "", "Hook?", "Code"],
]
YAML = """\
- topic: 1.5
  question: |
    Is "café" 2*3*4, or <b>__init__</b>?
    Say; which.
  right: {text: No, why: It is a word.}
  wrong: [Yes, 1.10]
- {topic: Week 3, front: "Hook?", back: Code}
"""


def sheet(rows=ROWS, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return bank_files.read(str(folder / name), folder)


def headed(*header):
    return sheet([[*header, "front", "back"], *ROWS[1:]])


SAVED = {
    "sheets.csv": sheet().rstrip(),
    "excel-utf8.csv": sheet().encode("utf-8-sig"),
    "excel-windows.csv": sheet().encode("cp1252"),
    "excel-german.csv": sheet(delimiter=";").replace("1.5", "1,5").encode("cp1252"),
    "excel-unicode.txt": sheet(delimiter="\t").encode("utf-16"),
    "excel-mac.csv": sheet(lineterminator="\r"),
    "excel-sep.csv": "sep=;\r\n" + sheet(delimiter=";"),
    "numbers.csv": "Table 1\n" + sheet([[*row, "", ""] for row in [*ROWS, [""] * 9, ["1.1"]]]),
    "pasted.csv": sheet().replace("Week 3", "Week\xa03").replace("é", "e\u0301"),
    "notes.csv": sheet([["Author", *ROWS[0]], *(["me", *row] for row in ROWS[1:])]),
    "more-notes.csv": sheet(
        [["Answer source", "Correct rate", *ROWS[0]], *(["me", "5%", *row] for row in ROWS[1:])]
    ),
    "about.yaml": "authors: [{name: Me}]\ntopic: [1.5, 2.2]\nquestions:\n" + YAML,
    "by-text.csv": sheet().replace(",B,It", ",No,It"),
    "numbered.csv": headed(
        "topic", "scenario", "Option 1", "Option 2", "Option 3", "Correct answer", "Explanation"
    ).replace(",B,It", ",2,It"),
    "wrong.csv": headed("topic", "question", "wrong", "right", "wrong", "notes", "why_right"),
    "plain.yaml": YAML,
    "notepad.YML": YAML.replace("\n", "\r\n").encode("utf-16"),
    "sections.yaml": "title: Mine\nquestions:\n" + YAML.replace("- {topic", "cards:\n- {topic"),
    "kahoot.csv": headed(
        "topic", "Question", "Answer 1", "Answer 2", "Answer 3", "Correct answer(s)", "why"
    ).replace(",B,It", ",2,It"),
    "one-topic.yaml": "topic: 1.5\nquestions:\n"
    + YAML.replace("- {topic", "flashcards:\n- {topic").replace("topic: 1.5", "author: me"),
    "plural.yaml": YAML.replace("wrong:", "wrong_answers:"),
    "choices.yaml": re.sub(
        r"right: .*\n.*", "choices: [Yes, No, 1.10]\n  answer: No\n  why: It is a word.", YAML
    ),
    "options.yaml": re.sub(
        r"right: .*\n.*", "options: [Yes, No, 1.10]\n  answer: b)\n  why: It is a word.", YAML
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_bank(tmp_path, name):
    bank = read(tmp_path, name, SAVED[name])
    (question,), (card,) = bank.questions, bank.cards
    assert (question.topic, question.scenario) == ("1.5", ASK)
    assert (question.right.text, question.right.why) == ("No", "It is a word.")
    assert [one.text for one in question.wrong] == ["Yes", "1.10"]
    assert (card.topic, card.front, card.back) == ("week 3", "Hook?", "Code")
    assert bank.items == read(tmp_path, "clean.csv", sheet()).items


HEADER = "question,a,b,answer\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", f'Title\n\n{HEADER}"Two\nlines",x,y,a\nQ,x,y,E', "Row 5: The answer 'E' is none"),
        ("a.csv", f"{HEADER}Q,x,y,\n,x,y,a", "Row 2: `answer` is empty.* Row 3: `question` is"),
        ("a.csv", f"{HEADER}Q,x,x,a", "Row 2: Two options are 'x'"),
        ("a.csv", f"{HEADER}Q,x,,a", "Row 2: It has no wrong option"),
        ("a.csv", f"{HEADER}Q,b,a,a", "Row 2: .* one option's label and another's text"),
        ("a.csv", f"{HEADER}Q,x,y,a\nQ,x,z,a", "Row 3: Row 2 has the same text"),
        ("a.csv", f"{HEADER}One, two,x,y,a", "Row 2: 'a' is beyond the last column"),
        ("a.csv", f'{HEADER}Q,x,y,a\n"R,x,y,a\nS,x,y,a', "Row 3: A quote is not closed"),
        ("a.csv", HEADER + "Q,x,y,\n" * 9, "Row 6: .* And 4 more"),
        ("a.csv", "topic;front;back\n01. Mai;F;B", "Row 2: The topic '01. Mai' has become a date"),
        ("a.csv", "id,front,back\n1,F,B\n1,G,B", "Row 3: Row 2 has the id '1'"),
        ("a.csv", "question,right,wrong 1,wrnog 2\nQ,x,y,z", "Did you mean 'wrong 2'"),
        ("a.csv", "question,right,wrong 1,wrong three\nQ,x,y,z", "Unknown column 'wrong three'"),
        ("a.yaml", "- question: Q\n  right: x\n  wrong_ones: [y]", "Unknown key 'wrong_ones'"),
        ("a.yaml", "cards:\n- {front: F, back: B}\nmore:\n- {front: G}", "'more' is no section"),
        ("a.csv", "question,right,wrong,exam\nQ,x,y,later", "Row 2: `exam` is 'later'"),
        ("a.csv", "Q,x,y,a", "No row names the columns"),
        ("a.csv", HEADER, "no questions and no cards"),
        ("a.xlsx", b"PK\3\4", "is a workbook. Save it as CSV"),
        ("a.yaml", "- front: F\n  back: B\n- front: G\n", "Line 3: `back` is empty"),
        ("a.yaml", "- front: F\n  back: B\n  front: G\n", "Line 1: It has 'front' twice"),
        ("a.yaml", "- front: F\n  back: a: b\n", "Line 2 is not valid YAML"),
        ("a.yaml", "- question: Q\n  right: x\n  wrong:\n  - a: b\n", "Line 4 must be plain text"),
        ("a.yaml", "- front: F\n  back: B\n  topik: t\n", "Line 1: .*Did you mean 'topic'"),
        ("a.yaml", "Some notes.", "Line 1: This is no question or card"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, name, content, message):
    with pytest.raises(UsageError, match=f"{name}.*{message}"):
        read(tmp_path, name, content)


def test_options_that_refer_to_each_other_keep_their_order(tmp_path):
    content = "question,a,b,c,answer\nQ,x,y,Both A and B,b\nR,x,y,None of the above,c\nS,x,y,z,a"
    orders = [
        {"".join(one.text[0] for one in options_of(question)) for _ in range(200)}
        for question in read(tmp_path, "a.csv", content).questions
    ]
    assert (orders[0], orders[1], len(orders[2])) == ({"xyB"}, {"xyN"}, 6)


def test_questions_that_are_marked_for_the_exam_are_kept_from_practice(tmp_path):
    bank = read(tmp_path, "a.csv", "question,right,wrong,exam\nQ,x,y,TRUE\nR,x,y,FALSE\n,,,FALSE")
    assert [[one.scenario for one in part] for part in (bank.exam_questions, bank.questions)] == [
        ["Q"],
        ["R"],
    ]


def test_a_teachers_text_stays_text_and_is_not_called_model_written(student, tmp_path):
    (tmp_path / "my bank.csv").write_text(sheet(), encoding="utf-8")
    cell = student.run('%quiz 1.5 --bank "my bank.csv"\n%quiz cards "week 3" --bank "my bank.csv"')
    assert "2*3*4, or &lt;b&gt;__init__&lt;/b&gt;?" in cell.html
    assert "Hook?" in cell.text
    assert "From my bank.csv." in cell.text
    assert "odel-written" not in cell.text + cell.html
    assert "cannot be read" in student.error_line("%quiz --bank nothing.csv")


@pytest.mark.slow
def test_a_teachers_progress_and_exams_are_apart_from_ours(student, tmp_path):
    ours = totals(student)
    content = "id,topic,question,right,wrong\nno-task-no-delegation,mine,Q?,x,y\n"
    for name in ("one.csv", "two.csv"):
        (tmp_path / name).write_text(content)

    def rightly(page, prompt):
        return found[1] if (found := re.search(r"([ab])\) x", page)) else ""

    assert "1 of 1 right" in sit(student, "--bank one.csv", rightly)[0]
    assert flat(student.run("%quiz progress --bank one.csv").text).endswith("1 of 1 0 0 0 of 0 0 0")
    assert flat(student.run("%quiz progress --bank two.csv").text).endswith("0 of 1 0 1 0 of 0 0 0")
    assert totals(student) == ours

    _, prompts = sit(student, "exam --bank one.csv", typing("", "q"))
    assert prompts[1].startswith("a or b, ")
    assert "has not started" in student.run("%quiz exam").text
    # A sitting keeps its questions as they were set.
    (tmp_path / "one.csv").write_text(content.replace("Q?,x,y", "R?,y,x"))
    text, _ = sit(student, "exam --bank one.csv", lambda *given: rightly(*given) or "h")
    assert "1 of 1 right" in text
    assert "R?" not in text
    assert "odel-written" not in text
    assert "No results yet" in student.run("%quiz results").text


@pytest.mark.slow
def test_anki_keeps_a_teachers_cards_in_their_own_deck(student, tmp_path):
    from anki.collection import Collection, ImportAnkiPackageRequest

    (tmp_path / "mine.csv").write_text(sheet(), encoding="utf-8")
    with closing(Collection(str(tmp_path / "collection.anki2"))) as collection:
        for line in ("1.1", "--bank mine.csv", "--bank ./mine.csv"):
            student.run(f"%quiz export {line}")
            request = ImportAnkiPackageRequest(package_path=str(tmp_path / "agentbook.apkg"))
            collection.import_anki_package(request)
        (theirs,) = collection.find_cards("deck:mine tag:week-3")
        assert "Code" in collection.get_card(theirs).answer()
        assert "unofficial" not in collection.get_card(theirs).answer()
        ours = [collection.get_card(id).answer() for id in collection.find_cards("tag:1.1")]
        assert ["unofficial" in answer for answer in ours] == [True] * 4
