"""JupyterLab, in Chromium."""

import json
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from harness import calls, task, until
from kernels import WIDGET
from lab import Page, write_untrusted
from nbconvert import HTMLExporter
from playwright.sync_api import expect

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

THREE = calls([task("a"), task("b"), task("c")])
AWKWARD = 'Say "it\'s" \\n $5 {{x}} <img src=x onerror="window.ran=1">\n%time ok?\u2028🙂 \\'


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
    output.locator(".card-box.done").click()
    expect(output.locator(".inspector")).to_contain_text("echo: quick")
    output.get_by_role("button", name="Stop").click()
    expect(output).to_contain_text("⊘ cancelled")
    # The saved output has taken the widget's place, and still shows the chosen task.
    expect(output.locator(".agentbook-live")).to_have_count(0)
    expect(output.locator(".inspector")).to_contain_text("echo: quick")
    page.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(output.locator(".explorer.dark")).to_be_visible()
    page.command("apputils:change-theme", theme="JupyterLab Light")
    expect(output.locator(".explorer.dark")).to_have_count(0)
    output.locator(".pane").press("ArrowRight")
    expect(output.locator(".inspector .title")).to_contain_text("worker #2")
    assert page.tab.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex") == 3

    expect(page.run(3)).to_contain_text("This replaces turn 1 of 'base'")
    expect(output.locator("svg .card-box.running")).to_have_count(1)
    page.command("notebook:interrupt-kernel")
    expect(output).to_contain_text("What had finished is kept")
    expect(page.run(4).locator("pre")).to_have_text("1")


def test_a_saved_run_shows_untrusted_with_no_kernel_and_after_nbconvert(open_page, browser, lab):
    page = open_page(
        "%spawn lead --session base **Fuel** is $5 and rope is $6 <script>window.ran = 1</script>",
        "%%fork base\n@wide: FANOUT 2 SLEEP 1\n@long: CHAIN 2 SLEEP 1",
    )
    page.run(3)
    expect(page.run(4).locator(".agentbook-live svg")).to_have_count(2)
    expect(page.output(4).get_by_role("progressbar")).to_be_visible()
    expect(page.output(4).locator("img")).to_have_count(2)
    notebook = page.saved()
    assert WIDGET not in json.dumps(notebook.cells)

    write_untrusted(notebook, lab[1] / "untrusted.ipynb")
    reopened = Page(browser, lab[0], lab[1] / "untrusted.ipynb")
    assert not reopened.tab.evaluate("jupyterapp.shell.currentWidget.model.cells.get(4).trusted")
    for shown in (page, reopened):
        expect(shown.output(3).locator("strong")).to_have_text("Fuel")
        expect(shown.output(3)).to_contain_text("is $5 and rope is $6 <script>")
        assert shown.tab.evaluate("window.ran") is None
        pictures = shown.output(4).locator("img" if shown is reopened else "svg.agentbook")
        expect(pictures).to_have_count(2)
        left, right = (picture.bounding_box() for picture in pictures.all())
        assert left["height"] > 100
        assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)
    still = reopened.output(4)
    still.get_by_text("What each subagent was told").first.click()
    still.get_by_text("#1 worker").first.click()
    expect(still.get_by_text("echo: subtask 0 SLEEP 1").first).to_be_visible()
    assert "unpack" not in still.inner_text()
    reopened.tab.close()

    page.tab.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.tab.goto(lab[0].format(page.path.name))
    page.output(4).locator(".card-box").first.click()
    expect(page.output(4).locator(".inspector")).to_contain_text("echo: subtask 0")

    (lab[1] / "exported.html").write_text(HTMLExporter().from_notebook_node(notebook)[0], "utf-8")
    page.tab.route("http*://**", lambda route: route.abort())
    page.tab.goto((lab[1] / "exported.html").as_uri())
    expect(page.tab.locator(".card-box")).to_have_count(5)
    expect(page.tab.locator("strong")).to_be_visible()


def test_calls_are_approved_with_buttons(open_page):
    page = open_page(
        "ask = lambda call: 'ask'\n%agentbook --approve ask",
        f"run = %spawn lead {calls([task('<b>first</b>')], [task('second')])}",
        "[(one.allowed, one.by) for one in run.decisions]",
    )
    page.run(3)
    output = page.run(4)
    for prompt, button in (("<b>first</b>", "Refuse"), ("second", "Allow")):
        expect(output.locator(".question")).to_contain_text(f"prompt: {prompt}")
        output.get_by_role("button", name=button, exact=True).click()
    expect(page.run(5)).to_contain_text("[(False, 'user'), (True, 'user')]")


def test_an_answer_streams_in_while_the_kernel_is_blocked(open_page, server):
    server.reset(tokens=100, token_gap=0.5)
    page = open_page("%%time\n%spawn lead " + "abcdefghij" * 30)
    output = page.run(3)
    output.locator(".card-box").click()
    expect(output.locator(".draft pre")).to_contain_text("echo: abcdef")
    expect(output.get_by_role("button", name="Stop")).to_be_hidden()
    page.command("notebook:interrupt-kernel")
    expect(output).to_contain_text("⊘ cancelled")


def test_a_live_group_opens_and_mermaid_keeps_text_as_text(open_page, book, tmp_path):
    hostile = '"] --> x["<b>a `**b**` $$c$$ #35; %% fa:fa-car'
    book.spawn("lead", calls([task("a", description=hostile), task("b")])).save(tmp_path / "a.mmd")
    shown = {"text/vnd.mermaid": (tmp_path / "a.mmd").read_text("utf-8")}
    page = open_page(f"display({shown!r}, raw=True)", "%spawn lead FANOUT 15 SLEEP 60")
    picture = unquote(page.run(3).locator("img").get_attribute("src").partition(",")[2])
    assert hostile in "".join(ElementTree.fromstring(picture).itertext()).replace("\u2060", "")

    page.run(4).locator(".more-box").click()
    expect(page.output(4).locator(".card-box.running")).to_have_count(15)
    page.output(4).get_by_role("button", name="Stop").click()
    expect(page.output(4).locator(".card-box.cancelled")).to_have_count(15)


def test_stop_ends_the_queued_cells_too(open_page, server):
    page = open_page("ra = %spawn lead SLEEP 60", "%spawn lead Queued")
    output, _ = page.run(3), page.run(4)
    output.get_by_role("button", name="Stop").click()
    expect(output).to_contain_text("Stopped. What had finished is kept")
    expect(page.tab.locator(".jp-InputPrompt", has_text="*")).to_have_count(0)
    assert not any("Queued" in str(body) for body in server.bodies)


def test_stop_says_that_it_waits_for_a_busy_kernel_and_what_stops_it_now(open_page):
    page = open_page(
        "%spawn lead --background SLEEP 60", "print('busy'); __import__('time').sleep(60)"
    )
    output = page.run(3)
    expect(output.locator("svg .card-box.running")).to_have_count(1)
    expect(page.run(4)).to_contain_text("busy")
    expect(output.get_by_role("alert")).to_be_hidden()
    output.get_by_role("button", name="Stop").click()
    expect(output.get_by_role("alert")).to_contain_text("To stop it now, interrupt the kernel")
    page.command("notebook:interrupt-kernel")
    expect(output).to_contain_text("⊘ cancelled")


def test_a_background_cell_that_is_run_twice_offers_to_stop_both_runs(open_page, server):
    page = open_page("%spawn lead --background SLEEP 60")
    expect(page.run(3).locator("svg .card-box.running")).to_have_count(1)
    stops = page.run(3).get_by_role("button", name="Stop")
    expect(stops).to_have_count(2)
    for left in (1, 0):
        stops.first.click()
        expect(stops).to_have_count(left)
        until(lambda left=left: server.get("stats")["active"] == left)


def open_action(output, number, label):
    output.locator(f'.card-box[data-task="{number}"]').first.click()
    output.get_by_role("button", name=label, exact=True).first.click()
    return output.locator(".form").first


def copied(page, form):
    page.tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
    form.get_by_role("button", name="Copy").click()
    expect(form.get_by_role("button", name="Copied")).to_be_visible()
    return page.tab.evaluate("navigator.clipboard.readText()")


def paste(page, index, code):
    """Runs `code` in the cell, and returns its output."""
    page.tab.evaluate(
        "([index, code]) => jupyterapp.shell.currentWidget.model.cells.get(index)"
        ".sharedModel.setSource(code)",
        [index, code],
    )
    return page.run(index)


def finished(output):
    expect(output).to_contain_text("✓ done")
    expect(output.locator(".agentbook-live")).to_have_count(0)
    return output


def test_each_button_on_a_finished_run_does_what_its_line_does(open_page, server):
    page = open_page(f"run = %spawn lead {THREE}", "", "%dag")
    output = finished(page.run(3))
    before = page.saved().cells[3].outputs
    actions = [
        ("Edit prompt", "b", "Rerun"),
        ("Edit result", "echo: b", "Rerun"),
        ("Ask", "", "Send"),
    ]
    for index, (label, start, verb) in enumerate(actions):
        form = open_action(output, 2, label)
        expect(form.get_by_role("textbox")).to_have_value(start)
        form.get_by_role("textbox").fill(AWKWARD)
        line = copied(page, form)
        assert line.startswith("run.")
        server.reset()
        form.get_by_role("button", name=verb).click()
        new = finished(output.locator(".agentbook-new-run").nth(index))
        expect(new).to_contain_text("Say")
        by_button = server.bodies
        assert json.dumps(AWKWARD)[1:-1] in json.dumps(by_button)
        fork = ["lead-1-rerun-1", "lead-1-rerun-3", "lead-1-ask-1"][index]
        expect(page.run(5)).to_contain_text(fork)
        server.reset()
        expect(paste(page, 4, line)).to_contain_text(fork[:-1] + str(int(fork[-1]) + 1))
        assert server.bodies == by_button
    assert page.tab.evaluate("window.ran") is None
    notebook = page.saved()
    assert notebook.cells[3].outputs == before
    assert WIDGET not in json.dumps(notebook)


def test_a_rerun_shows_its_progress_stops_and_is_rerun_in_turn(open_page, server):
    page = open_page(f"%spawn lead --session base {THREE}")
    output = finished(page.run(3))
    form = open_action(output, 2, "Edit prompt")
    form.get_by_role("textbox").fill(" ")
    form.get_by_role("button", name="Rerun").click()
    expect(form.get_by_role("status")).to_have_text("prompt is empty. Write one, or leave it out.")
    # These keys would select every cell, change this one to Markdown, and run it.
    form.get_by_role("textbox").press("Control+a")
    page.tab.keyboard.type("m")
    page.tab.keyboard.press("Backspace")
    page.tab.keyboard.type("SLEEP 60")
    expect(form.locator("code")).to_have_text(
        'book.sessions["base"].runs[0].rerun(2, prompt="SLEEP 60")'
    )
    page.tab.keyboard.press("Shift+Enter")
    new = output.locator(".agentbook-new-run").first
    expect(new.locator(".card-box.running.edited")).to_have_count(1)
    expect(new.locator(".card-box.reused")).to_have_count(2)
    new.get_by_role("button", name="Stop").click()
    expect(new).to_contain_text("⊘ cancelled")
    expect(new.locator(".agentbook-live")).to_have_count(0)
    until(lambda: not server.get("stats")["active"])

    form = open_action(new, 2, "Edit prompt")
    expect(form.get_by_role("textbox")).to_have_value("SLEEP 60")
    expect(form.locator("code")).to_have_text('book.sessions["base-rerun-1"].runs[0].rerun(2)')
    form.get_by_role("button", name="Rerun").click()
    expect(new.locator(".agentbook-new-run .card-box.running")).to_have_count(1)
    # Running the cell again erases that view, and must not leave the run spending unseen.
    expect(page.run(3)).to_contain_text("An earlier run is still going")
    output.get_by_role("button", name="Stop").first.click()
    until(lambda: not server.get("stats")["active"])


def test_a_live_task_is_told_and_cancelled_by_button_and_by_line(open_page, server):
    prompt = calls([task("SLEEP 60")] * 2 + [task("quick")])
    page = open_page(
        f"run = %spawn lead --background {prompt}",
        "",
        "[(one.error, [told.text for told in one.messages]) for one in run.tasks[:2]] "
        f"== [('The user cancelled this task.', [{AWKWARD!r}] * n) for n in (2, 0)]",
    )
    output = page.run(3)
    output.locator(".card-box.done").click()
    expect(output.locator(".inspector")).to_contain_text("echo: quick")
    expect(output.locator(".actions button")).to_have_count(0)
    form = open_action(output, 1, "Tell")
    form.get_by_role("textbox").fill(AWKWARD)
    form.get_by_role("button", name="Send").click()
    expect(output.locator(".inspector .message")).to_have_count(1)
    paste(page, 4, copied(page, form))
    expect(output.locator(".inspector .message")).to_have_count(2)
    form = open_action(output, 1, "Cancel task")
    form.get_by_role("button", name="Cancel it").click()
    expect(output.locator(".card-box.cancelled")).to_contain_text("cancelled by you")
    expect(output.locator(".card-box.running")).to_have_count(1)
    paste(page, 4, copied(page, open_action(output, 2, "Cancel task")))
    expect(finished(output)).to_contain_text("You cancelled worker (task 2).")
    expect(page.run(5).locator("pre")).to_have_text("True")


def test_a_cell_that_awaits_its_run_can_be_steered(open_page):
    page = open_page(f"%spawn lead {calls([task('SLEEP 60')])}")
    output = page.run(3)
    open_action(output, 1, "Cancel task").get_by_role("button", name="Cancel it").click()
    expect(finished(output)).to_contain_text("You cancelled worker (task 1).")


def test_the_buttons_outlive_a_reload_and_say_when_the_kernel_is_gone(open_page):
    long = "x" * 60_000
    page = open_page(f"%%spawn\n@worker: {long}", "plan = book.open('plan').runs[0]")
    finished(page.run(3))
    page.saved()
    page.tab.reload()
    page.tab.wait_for_function("globalThis.agentbookBridges?.size")
    form = open_action(page.output(3), 1, "Edit prompt")
    # The output holds only the start of so long a prompt, so the rest comes from the kernel.
    expect(form.get_by_role("textbox")).to_have_value(long)
    expect(form.locator("code")).to_contain_text('book.open("')
    page.run(4)
    form.hover()
    expect(form.locator("code")).to_have_text("plan.rerun(1)")
    form.get_by_role("button", name="Rerun").click()
    finished(page.output(3).locator(".agentbook-new-run"))

    page.tab.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    form = open_action(page.output(3), 1, "Ask")
    expect(form.get_by_role("status")).to_contain_text("This button needs the kernel")
    expect(form.get_by_role("button", name="Send")).to_be_disabled()


def test_a_rerun_shows_its_warnings_and_asks_for_approval(open_page):
    page = open_page(
        f"run = %spawn lead {THREE}",
        "!mkdir other\nask = lambda call: 'ask'\n%agentbook --approve ask --workspace other",
    )
    output = finished(page.run(3))
    expect(page.run(4)).to_contain_text("workspace")
    form = open_action(output, 1, "Edit prompt")
    form.get_by_role("textbox").fill(calls([task("deeper")]))
    form.get_by_role("button", name="Rerun").click()
    new = output.locator(".agentbook-new-run")
    expect(new).to_contain_text("This book differs from the original run's.")
    new.get_by_role("button", name="Allow", exact=True).click()
    expect(finished(new)).to_contain_text("Task was allowed by the user")


def test_a_click_in_the_grid_fetches_whole_runs_from_the_kernel(open_page):
    page = open_page(
        "cases = [f'word{number}' for number in range(12)]",
        "%%fork --cases cases --as result\n@lead: FANOUT 1 {{case}}\n@worker: {{case}}",
        "result.delete()",
    )
    page.run(3)
    output = page.run(4)
    # These keys would otherwise add cells, and change this one to Markdown.
    output.get_by_label("Find a case").press_sequentially("bam")
    expect(output.locator(".range")).to_have_text("No case matches.")
    assert page.tab.locator(".jp-CodeCell").count() == 6
    before = page.saved().cells[4].outputs
    output.get_by_label("Find a case").fill("")
    output.locator('[data-row="11"] .cell').last.click()
    expect(output.locator('[slot^="foot"]:visible').last).to_contain_text("echo: word11")
    form = open_action(output, 1, "Edit prompt")
    expect(form.locator("code")).to_have_text('result.runs["lead"][11].rerun(1)')
    form.get_by_role("button", name="Rerun").click()
    expect(finished(output.locator(".agentbook-new-run"))).to_contain_text("word11")
    assert page.saved().cells[4].outputs == before
    page.run(5)
    expect(page.tab.locator(".jp-InputPrompt").nth(5)).to_have_text("[6]:")
    output.locator('[data-row="10"] .cell').last.click()
    expect(output.locator(".brief")).to_contain_text("no longer has this comparison")
    expect(output.locator(".answer.clicked")).to_contain_text("echo: word10")
