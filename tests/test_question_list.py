"""The list of questions in JupyterLab, in Chromium."""

import json

import pytest
from harness import calls, task
from kernels import WIDGET
from lab import Page, jupyterlab
from playwright.sync_api import expect

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

MARKUP = '<img src=x onerror="window.ran=1"> $5 and $6'
READ = calls([["Read", {"file_path": "budget.md"}]])


@pytest.fixture(scope="module")
def lab_page(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with jupyterlab(folder) as url:
        page = Page(browser, url, folder / "questions.ipynb", [""] * 4)
        yield page
        page.tab.close()


@pytest.fixture
def page(lab_page, server, repository):
    for index in range(4):
        run(lab_page, index, "")
    setup = f"""%load_ext agentbook
from agentbook import AgentDefinition
ask, cases = lambda call: "ask", ["ducks", "geese"]
book = %agentbook --base-url {server.url} --workspace {repository} --approve ask
book.define(AgentDefinition(name="w", description="x", prompt="x", tools="Read, Edit, Task"))
print("ready")"""
    expect(run(lab_page, 0, setup)).to_contain_text("ready", timeout=90_000)
    return lab_page


def run(page, index, code):
    page.tab.evaluate(
        "([index, code]) => jupyterapp.shell.currentWidget.model.cells.get(index)"
        ".sharedModel.setSource(code)",
        [index, code],
    )
    return page.run(index)


def press(question, label):
    question.get_by_role("button", name=label, exact=True).click()


def prints(page, expression, expected):
    expect(run(page, 3, f"print({expression})").locator("pre")).to_have_text(expected)


def test_a_comparisons_questions_are_one_list_that_comes_back_after_a_reload(page):
    change = {"file_path": "budget.md", "old_string": "Staff", "new_string": MARKUP + " {{case}}"}
    prompt = calls([["Edit", change]], [["Read", {"file_path": "budget.md"}]])
    branches = "".join(f"\n@{label} --agent w: {prompt}" for label in ("one", "two"))
    output = run(page, 1, f"%%fork --cases cases --as result{branches}")
    questions = output.locator(".question")
    expect(output.get_by_text("4 calls wait for your approval")).to_be_visible(timeout=90_000)
    last = questions.filter(has_text="branch two · case 1 (geese)")
    expect(last.locator(".removed")).to_have_text("- ## Staff")
    expect(last.locator(".added")).to_have_text(f"+ ## {MARKUP} geese")
    press(last, "Refuse")
    expect(last).to_contain_text("w wants to use Read.")
    expect(page.tab.locator(".jp-Stdin")).to_have_count(0)
    assert page.tab.evaluate("window.ran") is None

    page.saved()
    page.tab.reload()
    expect(questions).to_have_count(4, timeout=90_000)
    press(questions.first, "Allow Edit in all runs of this comparison")
    expect(questions.filter(has_text="use Read")).to_have_count(4)
    # The next question slides under the pointer, and must not take the second click.
    questions.first.get_by_role("button", name="Allow", exact=True).dblclick(delay=300)
    expect(questions).to_have_count(3)
    press(questions.first, "Allow Read for the rest of the run")
    expect(questions).to_have_count(2)
    press(questions.first, "Allow Read in all runs of this comparison")
    allowed = "[one.decisions[0].allowed for runs in result.runs.values() for one in runs]"
    prints(page, allowed, "[True, True, True, False]")


def test_a_cells_background_runs_share_a_list_which_floats_once_the_output_is_cleared(page):
    output = run(
        page, 1, f"a = %spawn w --background {READ}\nb = book.spawn('w', {READ!r}, background=True)"
    )
    expect(output.get_by_text("2 calls wait for your approval")).to_be_visible()
    many = calls([task("x", "w")] * 25)
    other = run(page, 2, f"c = %spawn w --background {many}")
    expect(other.get_by_text("5 more will be listed")).to_be_visible()
    other.get_by_role("button", name="Stop").click()
    expect(other.locator(".question")).to_have_count(0)

    expect(run(page, 3, "print('busy'); __import__('time').sleep(99)")).to_contain_text("busy")
    output.get_by_role("button", name="Refuse").first.press("Enter")
    expect(output.locator(".question").first).to_contain_text("The kernel is busy")
    page.command("notebook:interrupt-kernel")
    expect(output.locator(".question")).to_have_count(1)
    page.command("notebook:clear-all-cell-outputs")
    press(page.tab.locator(".floating .question"), "Allow")
    expect(page.tab.locator(".question")).to_have_count(0)
    prints(page, "sorted(one.wait().decisions[0].allowed for one in (a, b))", "[False, True]")


def test_the_buttons_answer_a_call_that_blocks_and_so_does_typing(page):
    prompt = calls([["Read", {"file_path": "{{case}}"}]])
    output = run(page, 1, f"runs = book.map('w', ['a', 'b', 'c'], {prompt!r})\nprint('ended')")
    questions = output.locator(".jp-Stdin .question")
    expect(questions).to_have_count(3)
    order = [text.partition("file_path: ")[2][0] for text in questions.all_inner_texts()]
    press(questions.last, "Refuse")
    expect(questions).to_have_count(2)
    field = output.locator(".jp-OutputArea-child:not(.jp-OutputArea-stdin-hiding) .jp-Stdin-input")
    field.fill("y")
    field.press("Enter")
    expect(questions).to_have_count(1)
    press(questions, "Refuse")
    expect(output).to_contain_text("ended")
    expect(output).to_contain_text(f"({order[2]}): w wants to use Read.")
    prints(page, "[one.decisions[0].allowed for one in runs]", str([x == order[0] for x in "abc"]))
    assert WIDGET not in json.dumps(page.saved().cells[1])


def test_the_list_goes_when_the_kernel_is_restarted(page):
    output = run(page, 1, f"a = book.spawn('w', {READ!r}, background=True)")
    expect(output.locator(".question")).to_have_count(1)
    page.tab.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(page.tab.locator(".question")).to_have_count(0)
