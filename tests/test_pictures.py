"""Figures, images and PDFs in prompts."""

import base64
import io
import json
import sqlite3
import sys
from pathlib import Path

import pytest
from harness import asks, blocks, task, texts
from PIL import Image
from test_documents import write_pdf

from agentbook import Book, Branch, Limits, UsageError, scorers
from agentbook.api.handles import state_of

RED, BLUE = (255, 0, 0), (0, 0, 255)
IMAGES = "from PIL import Image\nred, blue = (Image.new('RGB', (8, 6), c) for c in ('red', 'blue'))"
FIGURE = """
from matplotlib.figure import Figure
fig = Figure(facecolor="red")
axes = fig.subplots(1, 2)
lines = axes[0].plot([1, 3, 2])
"""


def square(colour):
    return Image.new("RGB", (8, 8), colour)


def pictures(body):
    encoded = (block["source"]["data"] for block in blocks(body, "image"))
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in encoded]


def colours(body):
    return [picture.getpixel((0, 0)) for picture in pictures(body)]


def test_a_picture_is_sent_once_and_the_prompt_names_it_in_place(kernel, server):
    kernel.run(IMAGES)
    cell = kernel.run("run = %spawn worker Is {{blue}} darker than {{red}}? Look at {{blue}}.")
    blue, red, prompt = texts(server.bodies[0])[:3]
    assert prompt == f"Is {blue} darker than {red}? Look at {blue}."
    assert blue.startswith("[Attached picture: blue, id ")
    assert colours(server.bodies[0]) == [BLUE, RED]
    assert "with 2 pictures" in cell.text
    assert "Is [picture: blue] darker" in kernel.run("%sessions").text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("fig", [RED]),
        ("axes", [RED]),
        ("axes[1]", [RED]),
        ("lines", [RED]),
        ("fig.subfigures(1, 2)[0].subplots()", [RED]),
        ("[blue, fig]", [BLUE, RED]),
        ("{'before': red, 'after': [blue], 'n': 3}", [RED, BLUE]),
        ("blue.convert('CMYK')", [BLUE]),
        ("Image.new('F', (4, 4), 1.0)", [(255, 255, 255)]),
        ("blue.convert('P')", [BLUE]),
        ("Image.new('RGBA', (4, 4))", [(255, 255, 255)]),
        ("display.Image('blue.PNG')", [BLUE]),
        ("display.Image(Path('blue.PNG').read_bytes())", [BLUE]),
        ("Path('blue.PNG')", [BLUE]),
        ("sorted(Path().glob('*.PNG'))", [BLUE]),
        ("'blue.PNG'", []),
        ("Path('notes.txt')", []),
        ("fig.suptitle('Sales')", []),
    ],
)
def test_what_counts_as_a_picture(kernel, server, value, expected):
    kernel.run(f"{IMAGES}{FIGURE}from IPython import display\nfrom pathlib import Path")
    kernel.run(f"blue.save('blue.PNG')\nvalue = {value}")
    kernel.run("%spawn worker Describe {{value}}")
    assert colours(server.bodies[0]) == expected
    assert "Figure(" not in str(texts(server.bodies[0]))


@pytest.mark.slow
def test_a_pyplot_figure_of_an_earlier_cell_is_sent_legibly_and_replays(kernel, server):
    kernel.run("import matplotlib.pyplot as plt\nfig, ax = plt.subplots()\nax.plot([1, 2]);")
    kernel.run("book = %agentbook --replay on")
    first = kernel.run("%spawn worker Describe {{fig}}", "same")
    (picture,) = pictures(server.bodies[0])
    assert 700 < picture.width <= 1568
    assert not any("image/png" in output for output in first.outputs)
    assert "replayed" in kernel.run("%spawn worker Describe {{fig}}", "same").text
    kernel.run("ax.plot([2, 1]);")
    assert "replayed" not in kernel.run("%spawn worker Describe {{fig}}", "same").text


@pytest.mark.slow
def test_a_path_to_a_pdf_goes_as_that_file(kernel, server):
    write_pdf(kernel.folder / "Q1 report.pdf", ["One.", "Two."])
    kernel.run("from pathlib import Path\nreport = Path('Q1 report.pdf')")
    assert "with 1 PDF" in kernel.run("%spawn worker Sum up {{report}}").text
    (document,) = blocks(server.bodies[0], "document")
    sent = base64.b64decode(document["source"]["data"])
    assert sent == (kernel.folder / "Q1 report.pdf").read_bytes()
    assert texts(server.bodies[0])[1].startswith("Sum up [Attached PDF: Q1 report.pdf, id ")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("display.Image(url='chart.png')", "only a URL"),
        ("[Image.new('L', (2, 2), shade) for shade in range(101)]", "101 pictures"),
        ("Image.new('RGB', (0, 0))", "cannot be drawn"),
    ],
)
def test_what_cannot_be_sent_is_refused_before_the_run(kernel, server, value, message):
    kernel.run(f"{IMAGES}\nfrom IPython import display\nfrom pathlib import Path\nvalue = {value}")
    line = kernel.error_line("%spawn worker Describe {{value}}")
    assert "{{value}}" in line
    assert message in line
    assert server.bodies == []


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("new.png", "There is no file"),
        ("huge.pdf", "has 16.0 MB"),
        ("long.pdf", "has 101 pages"),
        ("broken.png", "broken.png is not a"),
        ("broken.pdf", "broken.pdf cannot be read"),
    ],
)
def test_a_file_that_cannot_be_sent_stays_a_name(book, server, name, warning):
    for broken in ("broken.png", "broken.pdf"):
        Path(broken).write_text("This is text.")
    Path("huge.pdf").write_bytes(bytes(2**24))
    square("red").save("long.pdf", save_all=True, append_images=[square("red")] * 100)
    with pytest.warns(UserWarning, match=warning):
        book.map("worker", [Path(name)], "Work on {{case}}")
    assert texts(server.bodies[0])[0] == f"Work on {name}"


@pytest.mark.slow
def test_the_pages_of_a_pdf_count_towards_the_limits(new_book, server):
    for pages in (1, 60, 61):
        square("red").save(
            f"{pages}.pdf", save_all=True, append_images=[square("red")] * (pages - 1)
        )
    book = new_book(limits=Limits(usd=0.3))
    short, long = (book.map("worker", [Path(name)], "{{case}}")[0] for name in ("1.pdf", "60.pdf"))
    assert (short.status, long.status, len(server.bodies)) == ("done", "limited", 1)
    with pytest.warns(UserWarning, match="121 pictures and PDF pages, and can have 100"):
        book.map("worker", [[Path("60.pdf"), Path("61.pdf")]], "{{case}}")
    assert json.loads(texts(server.bodies[1])[0]) == ["60.pdf", "61.pdf"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "cell",
    [
        "%spawn worker Compare {{a}} and {{b}}",
        "%%spawn\n@one --agent worker: Compare {{a}} and {{b}}",
        "%%fork\n@worker: Compare {{a}} and {{b}}",
    ],
)
def test_files_that_are_too_much_together_stay_names(kernel, server, cell):
    for name in ("a.pdf", "b.pdf"):
        write_pdf(kernel.folder / name, [name] * 60)
    kernel.run("from pathlib import Path\na, b = Path('a.pdf'), Path('b.pdf')")
    assert "Only the files' names were inserted" in kernel.run(cell).text
    assert texts(server.bodies[0])[0] == "Compare a.pdf and b.pdf"


def test_without_the_extra_a_pdf_stays_a_name(book, server, monkeypatch):
    square("red").save("one.pdf")
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.warns(UserWarning, match="install agentbook's extra `pdf`"):
        book.map("worker", [Path("one.pdf")], "Work on {{case}}")
    assert texts(server.bodies[0])[0] == "Work on one.pdf"


def test_a_recording_whose_prompt_had_only_a_files_name_still_plays():
    square("red").save("chart.png")
    book = Book(model="offline", replay="strict", store=None)
    book.load_recording(Path(__file__).with_name("samples") / "format-1-path" / "recording.json")
    with pytest.warns(UserWarning, match="Only the name chart.png was inserted"):
        result = book.compare(
            {"general-purpose": "What is in {{case.file}}?"}, cases=[{"file": Path("chart.png")}]
        )
    (run,) = result.runs["general-purpose"]
    assert (run.status, state_of(run).record.top.replayed) == ("done", True)


@pytest.mark.slow
def test_parts_of_one_chart_are_one_label_and_an_svg_is_its_markup(kernel, server):
    kernel.run(f"{FIGURE}bars = axes[1].bar(range(9), range(9))")
    kernel.run("from IPython.display import SVG\nlogo = SVG('<svg><circle r=\"4\"/></svg>')")
    kernel.run("%spawn worker {{bars}} {{logo}}")
    label, prompt = texts(server.bodies[0])[:2]
    assert prompt == f'{label} <svg><circle r="4"/></svg>'


@pytest.mark.slow
def test_plans_and_branches_send_each_task_its_own_pictures(kernel, server):
    kernel.run(IMAGES)
    kernel.run("%%spawn --as run\n@a --agent worker: {{red}}\n@b --agent lead: {{blue}} {{a}}")
    assert [colours(body) for body in server.bodies] == [[RED], [BLUE]]
    server.reset()
    kernel.run("run.rerun('b', model='haiku')")
    assert [colours(body) for body in server.bodies] == [[BLUE]]
    server.reset()
    kernel.run("%%fork\n@a --agent worker: See {{red}}\n@b --agent lead: See {{blue}}")
    assert [colours(server.bodies_of(name)[0]) for name in ("worker", "lead")] == [[RED], [BLUE]]
    kernel.run("%spawn lead --session base FANOUT 1")
    server.reset()
    kernel.run("%%fork base\n@a --task 1: See {{red}}\n@b --task 1: See {{blue}}")
    assert sorted(map(colours, server.bodies_of("worker"))) == [[BLUE], [RED]]
    line = kernel.error_line("%%fork base\n@a --task 1 --result: {{red}}")
    assert "A supposed result holds only text" in line


@pytest.mark.slow
def test_a_system_prompt_and_params_say_that_they_hold_no_picture(kernel):
    kernel.run(IMAGES)
    cell = kernel.run('%%agent critic --description "Serves."\nJudge by {{red}}.')
    assert "{{red}} stays as typed" in cell.text
    assert "with no pictures" in kernel.run("%spawn critic --params red Judge it.").text


def test_a_coordinator_passes_a_picture_on_by_its_label(new_book, server):
    (run,) = new_book().map("lead", [square("red")], "See {{case}}")
    run.session.fork("look")
    label = texts(server.bodies[0])[0]
    assert "copy its whole label" in str(server.bodies[0]["messages"])
    for name, session in (("a", run.session), ("b", new_book().open("look"))):
        server.reset()
        server.script(asks(task(f"Describe {label}"), task("Describe nothing")))
        session.fork(name).send("Delegate it.")
        assert sorted(map(colours, server.bodies_of("worker"))) == [[], [RED]]


@pytest.mark.slow
def test_the_cases_of_a_comparison_can_be_pictures_which_are_stored_once(new_book, server, papers):
    book, noise = new_book(), Image.effect_noise((200, 200), 90)
    branches = {name: Branch("Describe {{case.scan}}", agent=name) for name in ("lead", "worker")}
    book.compare(branches, cases=[{"scan": noise}], repeats=5, name="scans")
    (data,) = {block["source"]["data"] for body in server.bodies for block in blocks(body, "image")}
    assert len(server.bodies) == 10
    assert len(new_book().open_comparison("scans").runs["lead"]) == 5
    (file,) = papers.parent.rglob("sessions.sqlite")
    database = sqlite3.connect(file)
    copies = "\n".join(database.iterdump()).count(data)
    database.close()
    # The design has one, the tasks share one, and so do the first messages of each branch.
    assert copies <= 4


def test_a_score_cannot_hold_a_picture(book):
    branches = {"a": Branch("See {{case}}", agent="worker")}
    with pytest.raises(UsageError, match="A score holds only text"):
        book.compare(branches, cases=[square("red")], score=scorers.contains("{{case}}"))


@pytest.mark.slow
def test_a_turn_that_met_an_outage_is_recovered_and_rerun_with_its_picture(kernel, server):
    kernel.run(f"{IMAGES}\nbook = %agentbook --retries 0")
    server.script({"status": 529})
    assert kernel.finish(kernel.start("%spawn lead --session look See {{blue}}")).error
    server.script(asks(task(texts(server.bodies[0])[0])))
    kernel.run("run = %sessions recover look")
    kernel.run("run.rerun(1, model='haiku')")
    assert [colours(body) for body in server.bodies_of("worker")] == [[BLUE], [BLUE]]
    assert all(colours(body) == [BLUE] for body in server.bodies_of("lead"))


def test_a_model_that_reads_only_text_says_so(offline):
    (run,) = offline.map("scout", [square("red")], "What does fuel cost? {{case}}")
    assert "310,000" in run.text
    assert "Attached" not in run.text
    assert "offline reads only text" in run._repr_mimebundle_()["text/plain"]
    (large,) = offline.map(
        "scout", [Image.effect_noise((500, 500), 90)], "What does fuel cost? {{case}}"
    )
    assert large.usage.total_tokens == run.usage.total_tokens


@pytest.mark.slow
def test_files_that_fit_one_by_one_may_be_too_many_together(book, server):
    paths = [Path(f"{number}.pdf") for number in range(101)]
    for path in paths[:2]:
        square("red").save(path)
        path.write_bytes(path.read_bytes() + b"\n" * 8 * 2**20)
    with pytest.warns(UserWarning, match=r"take 21\.3 MB as they are sent, and can take 20"):
        book.map("worker", [paths[:2]], "{{case}}")
    with pytest.warns(UserWarning, match="Only their names were sent"):
        book.map("worker", [paths], "{{case}}")
    sent = [json.loads(texts(body)[0]) for body in server.bodies]
    assert sent == [["0.pdf", "1.pdf"], list(map(str, paths))]


def test_a_recording_plays_where_pillow_compresses_otherwise(new_book, server, monkeypatch):
    def ask(book, colour):
        return book.map("worker", [square(colour)], "Describe {{case}}")[0]

    ask(teacher := new_book(), "red")
    teacher.save_recording("class.json")
    save = Image.Image.save
    monkeypatch.setattr(
        Image.Image,
        "save",
        lambda image, file, kind, **_: save(image, file, kind, compress_level=0),
    )
    student = new_book(store=None)
    student.load_recording("class.json")
    assert (ask(student, "red").status, len(server.bodies)) == ("done", 1)
    ask(student, "blue")
    assert colours(server.bodies[1]) == [BLUE]
