"""JupyterLab, in Chromium."""

import json

import nbformat
import pytest
from harness import calls, task
from kernels import WIDGET
from lab import Page, jupyterlab
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with jupyterlab(folder) as url:
        yield url, folder


@pytest.fixture
def open_page(browser, lab, server, request):
    """Opens a notebook of these cells, after three that define `lead` and `worker`."""
    url, folder = lab
    setup = [f"%load_ext agentbook\nbook = %agentbook --base-url {server.url}"]
    setup += [f'%%agent {name} --tools Task --description "x"\nHi.' for name in ("lead", "worker")]
    pages = []

    def open_page(*cells):
        pages.append(Page(browser, url, folder / f"{request.node.name}.ipynb", [*setup, *cells]))
        for index in range(3):
            pages[-1].run(index)
        return pages[-1]

    yield open_page
    for page in pages:
        page.tab.close()


def test_a_live_graph_can_be_stopped_and_its_cell_run_again(open_page):
    prompt = calls([task("quick"), task("SLEEP 60")])
    page = open_page(f"%%spawn lead --session base\n{prompt}", "len(book.sessions['base'].runs)")
    output = page.run(3)
    expect(output.locator("svg .card-box.done")).to_have_count(1)
    expect(output.locator("svg .card-box.running")).to_have_count(1)
    expect(output.locator("svg")).to_contain_text("2 in parallel")
    output.get_by_role("button", name="Stop").click()
    expect(output).to_contain_text("⊘ cancelled")
    expect(output.locator("img")).to_have_count(1)

    expect(page.run(3)).to_contain_text("This replaces turn 1 of 'base'")
    expect(output.locator("svg .card-box.running")).to_have_count(1)
    page.command("notebook:interrupt-kernel")
    expect(output).to_contain_text("What had finished is kept")
    expect(page.run(4).locator("pre")).to_have_text("1")


def test_saved_pictures_and_answers_show_in_a_notebook_that_is_not_trusted(open_page, browser, lab):
    page = open_page(
        "%spawn lead --session base **Fuel** is $5 and rope is $6 <script>window.ran = 1</script>",
        "%%fork base\n@wide: FANOUT 2 SLEEP 1\n@long: CHAIN 2 SLEEP 1",
    )
    page.run(3)
    expect(page.run(4).locator(".agentbook-live svg")).to_have_count(2)
    expect(page.output(4).locator("img")).to_have_count(2)
    notebook = page.saved()
    assert WIDGET not in json.dumps(notebook.cells)

    notebook.metadata.title = "Changed, so that its signature no longer holds."
    nbformat.write(notebook, lab[1] / "untrusted.ipynb")
    reopened = Page(browser, lab[0], lab[1] / "untrusted.ipynb")
    assert not reopened.tab.evaluate("jupyterapp.shell.currentWidget.model.cells.get(4).trusted")
    for shown in (page, reopened):
        expect(shown.output(3).locator("strong")).to_have_text("Fuel")
        expect(shown.output(3)).to_contain_text("is $5 and rope is $6 <script>")
        assert shown.tab.evaluate("window.ran") is None
        left, right = (image.bounding_box() for image in shown.output(4).locator("img").all())
        assert left["height"] > 100
        assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)
    reopened.tab.close()


def test_calls_are_approved_with_buttons(open_page):
    page = open_page(
        "ask = lambda call: 'ask'\n%agentbook --approve ask",
        f"run = %spawn lead {calls([task('<b>first</b>')], [task('second')])}",
        "[(one.allowed, one.by) for one in run.decisions]",
    )
    page.run(3)
    output = page.run(4)
    for prompt, button in (("<b>first</b>", "Refuse"), ("second", "Allow")):
        expect(output.locator(".agentbook-question")).to_contain_text(f"prompt: {prompt}")
        output.get_by_role("button", name=button).click()
    expect(page.run(5)).to_contain_text("[(False, 'user'), (True, 'user')]")
