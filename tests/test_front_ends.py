"""A run's output outlives a reload, a closed tab and a restart, in each front end."""

import json
import re
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

import pytest
from conftest import do_without
from harness import calls, open_url, shown, task, until
from kernels import WIDGET
from lab import Page, in_notebook_7, write_untrusted
from playwright.sync_api import expect

expect.set_options(timeout=60_000)

HELD = calls([["wait", {}]])
HALF_HELD = calls([task("quick <b>$5</b>"), task(HELD, "slow")])
FORK = f"@worker: at once\n@slow: {HELD}"
SETUP = """\
import os, time
from agentbook import AgentDefinition

def wait():
    "Waits."
    while not os.path.exists({gate!r}):
        time.sleep(0.02)
    return "the gate is open"

for name, tools in dict(lead=["Task"], worker=[], slow=[wait]).items():
    book.define(AgentDefinition(name=name, description="x", prompt="Hi.", tools=tools))
"""
QUICK_START = "import sys; sys.modules['rfc3987_syntax'] = None"


def need(module):
    if not find_spec(module):
        do_without(f"{module} is missing. `make test-slow` installs it.")


@pytest.fixture
def gate(tmp_path):
    """The agent `slow` answers once this file exists."""
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()


@pytest.fixture
def open_page(browser, lab, server, gate, request):
    """Opens a notebook of these cells after one that sets it up. With none, opens it again."""
    url, folder = lab
    if getattr(request, "param", None) == "Notebook 7":
        need("notebook")
        url = in_notebook_7(url)
    path = folder / (re.sub(r"\W", "_", request.node.name) + ".ipynb")
    setup = f"{QUICK_START}\n%load_ext agentbook\nbook = %agentbook --base-url {server.url}\n"
    setup += SETUP.format(gate=str(gate))
    pages = []

    def open_page(*cells):
        pages.append(Page(browser, url, path, cells and [setup, *cells]))
        if cells:
            pages[-1].run(0)
        return pages[-1]

    yield open_page
    pages[-1].tab.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    for page in pages:
        page.tab.close()


def is_half_done(output):
    for status in ("done", "running"):
        expect(output.locator(f".agentbook-live .card-box.{status}")).to_have_count(1)


def is_finished(output, cards=".card-box.done"):
    expect(output).to_contain_text("the gate is open")
    expect(output.locator(".agentbook-live")).to_have_count(0)
    expect(output.locator(cards)).to_have_count(2)


def saved_text(page, index):
    """The plain text of a cell in the file, which must hold nothing that needs the kernel."""
    outputs = page.saved().cells[index].outputs
    assert WIDGET not in json.dumps(outputs)
    text = "\n".join(output.data["text/plain"] for output in outputs)
    assert "running" not in text
    return text


def saves_what_had_finished(page, index, answer):
    until(lambda: answer in json.dumps(page.saved().cells[index].outputs), pause=0.2)
    assert re.search(rf"unfinished\n1 of 2 .*{answer}.*%dag \w+", saved_text(page, index), re.S)


def paste(page, index, code):
    page.tab.evaluate(
        "([index, code]) => jupyterapp.shell.currentWidget.model.cells.get(index)"
        ".sharedModel.setSource(code)",
        [index, code],
    )
    return page.run(index)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("open_page", "awaited"),
    [("JupyterLab", f"%spawn lead {HALF_HELD}"), ("Notebook 7", f"%%fork\n{FORK}")],
    indirect=["open_page"],
    ids=["JupyterLab", "Notebook 7"],
)
def test_live_outputs_come_back_after_a_reload_and_are_saved_whole(open_page, gate, awaited):
    page = open_page(
        f"bg = %spawn lead --background {HALF_HELD}",
        "bg",
        f"%%fork --background\n{FORK}",
        awaited,
        "%spawn worker queued behind it",
    )
    for index in range(1, 5):
        is_half_done(page.run(index))
    page.run(5)
    saves_what_had_finished(page, 2, "echo: quick")
    saves_what_had_finished(page, 3, "echo: at once")
    page.reload()
    for index in range(1, 5):
        is_half_done(page.output(index))
        assert "unfinished" in saved_text(page, index)
    gate.touch()
    expect(page.output(5)).to_contain_text("echo: queued behind it")
    for index in range(1, 5):
        is_finished(page.output(index))
        assert "the gate is open" in saved_text(page, index)
    assert "agentbook" not in str([one.metadata for one in page.saved().cells[4].outputs])

    page.output(1).locator(".card-box").first.click()
    page.output(1).get_by_role("button", name="Edit prompt").click()
    page.output(1).get_by_role("button", name="Rerun").click()
    is_finished(page.output(1).locator(".agentbook-new-run"), cards=".card-box")

    page.tab.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.reload()
    page.output(1).locator(".card-box").first.click()
    expect(page.output(1).locator(".inspector")).to_contain_text("echo: quick <b>$5</b>")


@pytest.mark.slow
def test_runs_that_end_while_the_tab_is_closed_are_there_when_it_opens(open_page, gate, server):
    page = open_page(
        f"%spawn lead --background {HALF_HELD}",
        f"%spawn lead --background {HALF_HELD}",
        "%spawn worker cleared",
        f"%spawn lead {calls([task('first', 'slow'), task('second')])}",
        f"%spawn lead --background {HALF_HELD}\nfrom IPython.display import clear_output as clear"
        "\nclear()\nprint('only this')",
    )
    expect(page.run(3)).to_contain_text("echo: cleared")
    page.command("notebook:clear-cell-output")
    expect(page.run(4)).to_contain_text("echo: second")
    is_half_done(page.run(1))
    saves_what_had_finished(page, 1, "echo: quick")
    # What follows is never saved by this page.
    is_half_done(page.run(2))
    page.output(4).locator(".card-box").first.click()
    page.output(4).get_by_role("button", name="Edit prompt").click()
    page.output(4).get_by_role("textbox", name="Prompt").fill(HELD)
    page.output(4).get_by_role("button", name="Rerun").click()
    expect(page.output(4).locator(".agentbook-new-run .card-box.running")).to_have_count(1)
    expect(page.run(5)).to_have_text("only this")
    page.tab.close()

    page = open_page()
    is_half_done(page.output(2))
    expect(page.output(4).locator(".agentbook-live .card-box.running.edited")).to_have_count(1)
    page.tab.close()
    gate.touch()
    until(lambda: sum("the gate is open" in str(body) for body in server.bodies) == 8)

    page = open_page()
    for index in (1, 2):
        is_finished(page.output(index))
    expect(page.output(4)).to_contain_text("the gate is open")
    for index in (1, 2, 4):
        assert "the gate is open" in saved_text(page, index)
    assert [len(cell.outputs) for cell in page.saved().cells[1:5]] == [1, 1, 0, 2]


@pytest.mark.slow
def test_an_untrusted_notebook_gets_its_run_back_and_nothing_else_is_trusted(open_page, gate):
    script = "display({'text/html': '<script>window.ran = 1</script>planted'}, raw=True)"
    cell = f"%spawn lead --background {HALF_HELD}"
    page = open_page(cell, f"{script}\n{cell}")
    for index in (1, 2):
        is_half_done(page.run(index))
    saves_what_had_finished(page, 1, "echo: quick")
    write_untrusted(page.saved(), page.path)
    page.reload()
    is_half_done(page.output(1))
    expect(page.output(2)).to_contain_text("1 of 2 tasks had ended")
    # A cell that is moved is made anew.
    page.tab.evaluate("jupyterapp.shell.currentWidget.content.moveCell(1, 2)")
    is_half_done(page.output(2))
    gate.touch()
    is_finished(page.output(2))
    expect(page.output(1)).to_contain_text("the gate is open")
    assert page.tab.evaluate("window.ran") is None


@pytest.mark.slow
@pytest.mark.parametrize("open_page", ["JupyterLab", "Notebook 7"], indirect=True)
def test_a_question_can_be_answered_after_an_untrusted_notebook_is_reloaded(open_page, gate):
    page = open_page(
        "ask = lambda call: 'ask' if call.name == 'wait' else True\n%agentbook --approve ask",
        f"%spawn lead {HALF_HELD}",
    )
    page.run(1)
    expect(page.run(2).locator(".question")).to_contain_text("slow wants to use wait.")
    saves_what_had_finished(page, 2, "echo: quick")
    write_untrusted(page.saved(), page.path)
    page.reload()
    is_half_done(page.output(2))
    gate.touch()
    page.output(2).get_by_role("button", name="Allow", exact=True).click()
    is_finished(page.output(2))


@pytest.mark.slow
def test_after_a_restart_a_cell_shows_what_had_finished_and_lines_that_work(open_page, gate):
    page = open_page(f"%%fork --background\n{FORK}", f"%spawn lead {HALF_HELD}", "")
    for index, answer in ((1, "echo: at once"), (2, "echo: quick")):
        is_half_done(page.run(index))
        saves_what_had_finished(page, index, answer)
    page.tab.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    for is_reloaded in (False, True):
        for index, answer in ((1, "echo: at once"), (2, "echo: quick <b>$5</b>")):
            expect(page.output(index).locator(".agentbook-live")).to_have_count(0)
            expect(page.output(index)).to_contain_text(answer)
            expect(page.output(index)).not_to_contain_text("running")
            assert answer in page.saved().cells[index].outputs[0].data["text/plain"]
        assert WIDGET not in json.dumps(page.saved())
        if not is_reloaded:
            page.reload()
    lines = [page.output(index).locator("pre").all_inner_texts() for index in (1, 2)]
    page.tab.wait_for_function(
        "jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus == 'idle'"
    )
    expect(paste(page, 3, lines[0][0])).to_contain_text("echo: at once")
    expect(paste(page, 3, lines[1][0]).locator(".card-box.done")).to_contain_text("quick")
    gate.touch()
    page.run(0)
    is_finished(paste(page, 3, lines[0][1]))
    expect(paste(page, 3, lines[1][1])).to_contain_text("outcome of its wait call is unknown")
    expect(page.output(3).locator(".card-box.done")).to_have_count(2)


MARIMO = """\
import marimo

app = marimo.App()

@app.cell
def _():
    from agentbook import Book

    book = Book(base_url={url!r})
{setup}
    return (book,)
"""


@pytest.fixture
def marimo_page(browser, server, gate, tmp_path):
    """marimo's editor, on a notebook whose cells are a run, a comparison and three more runs."""
    need("marimo")
    setup = re.sub(r"(?m)^(?=.)", "    ", SETUP.format(gate=str(gate)))
    values = [
        f"book.spawn('lead', {HALF_HELD!r}, background=True)",
        f"book.compare(dict(worker='at once', slow={HELD!r}), background=True)",
        "book.spawn('lead', 'FANOUT 1 <script>window.ran = 1</script>')",
        *["book.spawn('worker', 'SLEEP 600', background=True)"] * 2,
    ]
    cells = "".join(f"\n@app.cell\ndef _(book):\n    {value}\n    return\n" for value in values)
    (tmp_path / "notebook.py").write_text(MARIMO.format(url=server.url, setup=setup) + cells)
    (tmp_path / ".marimo.toml").write_text("[runtime]\nauto_instantiate = true\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "marimo", "edit", "notebook.py", "--headless", "--no-token"]
    command += ["--skip-update-check", "--host", "127.0.0.1", "--port", str(port)]
    url = f"http://127.0.0.1:{port}"

    def is_up():
        with suppress(OSError), open_url(f"{url}/health"):
            return True

    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        try:
            until(is_up, 60, 0.1)
            with browser.new_page(viewport={"width": 1200, "height": 3000}) as tab:
                tab.route(lambda to: not to.startswith(url), lambda route: route.abort())
                tab.clock.install()
                tab.goto(url)
                yield tab, process
        finally:
            process.terminate()


@pytest.mark.slow
def test_marimo_shows_the_explorer_live_and_finished(marimo_page, gate):
    tab, process = marimo_page
    run, comparison, finished, stopped, endless = (
        tab.locator("marimo-anywidget").nth(index) for index in range(5)
    )
    finished.locator(".card-box").click()
    expect(finished.locator(".inspector")).to_contain_text("echo: subtask 0 <script>")
    for is_reloaded in (False, True):
        is_half_done(run)
        is_half_done(comparison)
        if not is_reloaded:
            tab.reload()
    gate.touch()
    for output in (run, comparison):
        expect(output.locator(".agentbook-live")).to_have_count(0)
        expect(output.locator(".card-box.done")).to_have_count(2)
        expect(output.get_by_text("the gate is open").locator("visible=true")).to_have_count(1)
    assert tab.evaluate("window.ran") is None
    expect(endless.locator(".card-box.running")).to_have_count(1)
    stopped.get_by_role("button", name="Stop").click()
    expect(stopped.locator(".agentbook-live")).to_have_count(0)
    expect(stopped.get_by_text("⊘ cancelled").first).to_be_visible()
    process.terminate()
    process.wait()
    tab.clock.fast_forward(10_000)
    expect(endless.get_by_text("book.open(").first).to_be_visible()
    expect(endless.locator(".agentbook-live")).to_have_count(0)


def advice(cell):
    """The code in a live output's plain text: what shows it, and what completes it."""
    text = cell.outputs[0]["text/plain"]
    assert "running" not in text
    return re.split(r"\n(?:This shows|If it was cut short).*\n", text)[1:]


@pytest.mark.parametrize(
    ("cell", "can_complete"),
    [
        ("%spawn lead --session base --background SLEEP 60", True),
        ("%%spawn --background\n@lead: SLEEP 60", False),
        ("%spawn lead --session base --background SLEEP 60\n%dag base", False),
    ],
)
def test_the_line_finds_a_turn_a_plan_or_a_session_in_another_store(
    kernel, server, papers, tmp_path, cell, can_complete
):
    kernel.run(f'%agentbook --store "{tmp_path}/Åsa\'s store"\n%spawn lead --session base earlier')
    started = kernel.run(cell)
    del started.outputs[:-1]
    show, *complete = advice(started)
    assert bool(complete) == can_complete
    kernel.start_over(server.url, papers)
    assert "SLEEP 60" in kernel.run(show).html + kernel.run(show).text
    assert kernel.value("list(book.sessions)") == []


def test_a_book_in_plain_python_shows_a_live_run_and_the_python_that_opens_it(kernel, server):
    kernel.run(f"%unload_ext agentbook\nfrom agentbook import Book\nurl = {server.url!r}")
    started = kernel.run(
        "run = Book(base_url=url).spawn('general-purpose', 'SLEEP 60', background=True)\nrun"
    )
    assert WIDGET in started.outputs[0]
    show, _ = advice(started)
    kernel.run("run.cancel()\nbook = Book(base_url=url)")
    kernel.listen(lambda: "⊘ cancelled" in started.text)
    assert kernel.value(f"{show}.status") == "cancelled"
    assert kernel.run("run").sent("execute_result")
    kernel.run("%load_ext agentbook")


def test_the_unfinished_output_of_a_large_run_is_small_and_has_its_failures_first(kernel, server):
    kernel.run(
        "from agentbook import *\n"
        "def fail(context):\n    raise ValueError('<i>no luck</i>')\n    yield\n"
        "def say(context):\n    yield StepText('word ' * 2000)\n"
        "for steps in (fail, say):\n"
        "    book.define(AgentDefinition(name=steps.__name__, description='x', steps=steps))\n"
        "tasks = {f't{n}': Task('say' if n < 44 else 'fail', 'go') for n in range(45)}\n"
        "run = book.plan(tasks | {'slow': Task('worker', 'SLEEP 60')}, background=True)\n"
        "while sum(bool(one.finished) for one in run.tasks) < 45:\n    run.wait(0.01)"
    )
    cell = kernel.run("run")
    assert re.search(r"45 of 46 tasks had ended.*\n#45 fail.*\n.*no luck", cell.text)
    assert "and 5 more, in the store" in cell.text
    assert ("<i>no luck" in cell.html, len(cell.html) < 50_000) == (False, True)


def test_a_book_with_no_store_offers_no_line(kernel):
    started = kernel.run("%agentbook --store ''\n%spawn lead --background SLEEP 60")
    assert (advice(started), "stores nothing" in started.text) == ([], True)


def test_the_list_of_background_runs_gives_its_time_while_one_is_going(kernel):
    assert "As it stood on" in kernel.run("%spawn lead --background SLEEP 60\n%tasks").text
    assert "As it stood on" not in kernel.run("%tasks cancel").text


def test_an_output_that_cannot_be_redrawn_says_when_it_was_made(book):
    run = book.spawn("lead", "SLEEP 60", background=True)
    for value in (run, run.session):
        assert re.search(r"As it stood on \d{4}-.*not updated", shown(value))
    run.cancel()
    assert "As it stood" not in shown(run.wait()) + shown(run.session)
