"""Read on PDFs, images and notebooks."""

import base64
import io

import nbformat
import pytest
from harness import agent, blocks, calls
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from PIL import Image

from agentbook import Finding

BUOYS = "The channel buoys were repainted in yellow during the autumn."


def write_pdf(path, pages):
    with rc_context({"pdf.use14corefonts": True, "font.weight": "medium"}), PdfPages(path) as pdf:
        for text in pages:
            figure = Figure()
            figure.text(0.05, 0.5, text)
            pdf.savefig(figure)


@pytest.fixture
def survey(papers):
    pages = [f"Nothing was measured at station {number}." for number in range(1, 26)]
    pages[2] = BUOYS
    pages[22] = "The lighthouse lens was cleaned twice during the winter storms."
    write_pdf(papers / "survey.pdf", pages)


def pictures_sent(book, server, name):
    book.define(agent("viewer", tools=["Read"]))
    book.spawn("viewer", calls([["Read", {"file_path": name}]]))
    _, *images = blocks(server.bodies[-1], "tool_result")[0]["content"]
    return [Image.open(io.BytesIO(base64.b64decode(one["source"]["data"]))) for one in images]


def test_a_pdf_is_read_and_searched_by_page(call, survey):
    assert call("Read", file_path="survey.pdf", pages="3").startswith(f"[Page 3]\n{BUOYS}\n")
    assert call("Read", file_path="survey.pdf").endswith("Go on with pages=21-25.]")
    assert "within 1-25" in call("Read", file_path="survey.pdf", pages="26").error
    assert call("Grep", pattern="buoys", output_mode="content") == f"survey.pdf:page 3:{BUOYS}"


@pytest.mark.parametrize("tools", [None, ["Grep"]])
def test_findings_cite_pages_and_the_check_knows_them(offline, survey, tools):
    offline.define(agent("finder", tools=tools, output_schema="findings"))
    run = offline.spawn("finder", "When were the buoys repainted?")
    assert run.output == [Finding(claim=BUOYS, document="survey.pdf", page=3)]
    checked = run.check_citations("See survey.pdf, p. 3 and survey.pdf, p. 24.")
    assert [one.source for one in checked.backed] == ["survey.pdf, p. 3"]
    assert [one.source for one in checked.invented] == ["survey.pdf, p. 24"]
    assert offline.spawn("finder", "Was the lighthouse lens cleaned?").output[0].page == 23


def test_a_scanned_page_goes_as_a_picture(book, server, papers):
    Image.new("RGB", (200, 100), "black").save(papers / "scan.pdf")
    (picture,) = pictures_sent(book, server, "scan.pdf")
    assert max(picture.getpixel((700, 300))) < 10


def test_a_photo_goes_upright_and_no_larger_than_is_used(book, server, papers):
    exif = Image.Exif()
    exif[0x0112] = 6  # As a phone saves a picture that was taken upright.
    Image.new("RGB", (4000, 2000), "red").save(papers / "pier.JPG", exif=exif)
    assert [one.size for one in pictures_sent(book, server, "pier.JPG")] == [(784, 1568)]


@pytest.mark.parametrize("name", ["a.pdf", "a.png", "a.ipynb"])
def test_a_damaged_file_is_named(call, papers, name):
    (papers / name).write_text("<html>Sign in to download</html>")
    assert call("Read", file_path=name).error.startswith(name)


def test_a_notebook_is_read_as_cells_without_its_pictures(call, papers):
    output = nbformat.v4.new_output("display_data", {"text/plain": "<Figure>", "image/png": "QUJD"})
    cells = [
        nbformat.v4.new_markdown_cell("# Tides"),
        nbformat.v4.new_code_cell("plot()", outputs=[output]),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), papers / "tides.ipynb")
    lines = [line.split("\t")[1] for line in call("Read", file_path="tides.ipynb").split("\n")]
    assert lines == [
        *("[Cell 1, markdown]", "# Tides"),
        *("[Cell 2, code]", "plot()", "[Output]", "<Figure>"),
    ]
