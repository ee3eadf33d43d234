"""The grid of a comparison's cases against its branches, in Chromium, with no kernel."""

import json
import random
import re

import pandas
import pytest
from harness import agent, shown, until
from playwright.sync_api import expect

from agentbook import Book, Branch, Limits, Task
from agentbook.api.handles import state_of
from agentbook.views.explorer.widget import Frames
from agentbook.views.output_view import MAX_BYTES

MARKUP = "</td></script><img src=x onerror='window.ran = 1'><b>$a$"
BRANCHES = {"left": "{{case.left}}", "right": "{{case.right}}"}


def echo(context):
    yield from ()
    if context.prompt == "raise":
        raise ValueError(f"It broke. {MARKUP}")
    return context.prompt


def first_number(run):
    return float(run.text.split()[0])


def length(run):
    return len(run.text)


@pytest.fixture
def compare(offline):
    """Compares `left` and `right`, which answer with the two texts of each pair."""
    for name in BRANCHES:
        offline.define(agent(name, steps=echo))

    def compare(pairs, index=None, score=first_number, **options):
        cases = pandas.DataFrame(pairs, index, list(BRANCHES))
        return offline.compare(BRANCHES, cases=cases, score=score, **options)

    return compare


@pytest.fixture
def tab(browser):
    tab = browser.new_page(viewport={"width": 700, "height": 900})
    faults = []
    tab.on("pageerror", lambda error: faults.append(error))
    yield tab
    assert tab.evaluate("window.ran") is None
    tab.close()
    assert faults == []


def open_file(tab, result, folder):
    result.save(folder / "page.html")
    tab.goto((folder / "page.html").as_uri())


def open_output(tab, result):
    """Shows what a cell saves, as a trusted notebook does once its kernel is gone."""
    tab.goto("about:blank")
    tab.set_content(result._repr_mimebundle_()["text/html"])


def labels(tab):
    return tab.locator(".rows tbody th")


def cells(tab, row):
    return tab.locator(f'[data-row="{row}"] .cell')


@pytest.mark.slow
def test_the_grid_sorts_filters_and_changes_its_score(compare, tab):
    pairs = [("1", "1"), ("0.2", "0.1"), ("0.5", "1"), ("1", "0"), ("0.3", "raise"), ("1", "no")]
    index = ["same", "low", "half", "far", "broken", "word"]
    open_output(tab, compare(pairs, index, [first_number, length]))
    expect(labels(tab)).to_have_text(["far", "half", "broken", "low", "same", "word"])
    expect(cells(tab, 4)).to_have_text(["0.30", "0.00✗ failed"])
    expect(cells(tab, 5)).to_have_text(["1.00", "? unscored"])
    expect(cells(tab, 3).first).to_have_css("background-color", "rgba(59, 130, 246, 0.46)")
    expect(cells(tab, 3).last).to_have_css("background-color", "rgba(232, 120, 12, 0.46)")
    tab.get_by_label("Sort by").select_option("worst")
    expect(labels(tab)).to_have_text(["broken", "far", "low", "half", "same", "word"])
    tab.get_by_label("Show").select_option("failures")
    expect(labels(tab)).to_have_text(["broken", "far"])
    tab.get_by_label("Show").select_option("missing")
    expect(labels(tab)).to_have_text(["word"])
    cells(tab, 5).last.click()
    expect(tab.locator('[slot^="head"]:visible').last).to_contain_text("first_number failed: Value")
    tab.get_by_label("Score", exact=True).select_option(label="length")
    expect(tab.locator(".range")).to_have_text("No case matches.")
    tab.get_by_label("Show").select_option("all")
    expect(cells(tab, 2)).to_have_text(["3.00", "1.00"])
    expect(cells(tab, 2).first).to_have_css("background-color", "rgba(59, 130, 246, 0.46)")
    cells(tab, 2).first.press("ArrowRight")
    expect(cells(tab, 2).last).to_be_focused()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 700


@pytest.mark.slow
def test_a_case_opens_whole_in_a_file_and_in_brief_in_an_output(compare, offline, tab, tmp_path):
    pairs = [("1", "0")] * 12 + [(f"0 {MARKUP}", "raise")]
    result = compare(pairs, [*"abcdefghijkl", MARKUP[:30]], name='a "b"')
    open_output(tab, result)
    tab.get_by_label("Next page").click()
    expect(labels(tab)).to_have_text([MARKUP[:30]])
    cells(tab, 12).last.click()
    expect(tab.locator(".answer").first).to_contain_text(f"first_number 0.000 {MARKUP}")
    expect(tab.locator(".answer.clicked pre.error")).to_contain_text(f"It broke. {MARKUP}")
    expect(tab.get_by_role("status")).to_contain_text("The whole runs are not in this output")
    expect(tab.locator(".board")).to_be_hidden()
    shown = []
    later = Book(model="offline", workspace=tmp_path / "papers")
    exec(tab.locator(".brief code").text_content(), {"book": later, "display": shown.append})
    assert [(run.status, run.text) for run in shown] == [("done", f"0 {MARKUP}"), ("failed", "")]

    open_file(tab, result, tmp_path)
    tab.get_by_role("tab", name="Diff").click()
    tab.get_by_label("Find a case").fill("ONERROR")
    expect(labels(tab)).to_have_count(1)
    cells(tab, 12).last.click()
    expect(tab.locator("pre del:visible")).to_contain_text(MARKUP)
    expect(tab.locator(".brief")).to_be_hidden()
    tab.get_by_role("tab", name="Graph").click()
    tab.locator("svg [data-task]").last.click()
    expect(tab.locator(".inspector pre.error")).to_contain_text("It broke.")
    expect(tab.locator("img:not([src^='data:'])")).to_have_count(0)


@pytest.mark.slow
def test_repeats_are_averaged_and_each_can_be_opened(compare, tab):
    seen = set()

    def only_once(run):
        is_new = run.text not in seen
        seen.add(run.text)
        return is_new

    open_output(tab, result := compare([("a", "b"), ("c", "d")], score=only_once, repeats=4))
    expect(cells(tab, 1)).to_have_text(["0.25", "0.25"])
    cells(tab, 1).first.click()
    tab.get_by_label("Repeat", exact=True).select_option(index=3)
    expect(tab.locator(".brief code")).to_contain_text('.runs["left"][7])')
    assert result.runs["left"][7].text == "c"
    open_output(tab, compare([("1", "0")], repeats=3))
    expect(labels(tab)).to_have_text(["0", "1", "2"])
    cells(tab, 2).first.click()
    expect(tab.locator(".case .title b")).to_have_text("Repeat 2")
    expect(tab.locator('[slot="foot4"]')).to_be_visible()


@pytest.mark.slow
def test_lost_stopped_and_never_started_runs_are_told_apart(new_book, server, tab):
    book = new_book(limits=Limits(retries=0, concurrency=1))
    server.script({"status": 529, "message": "Overloaded"})
    result = book.compare(
        {"lead": "{{case}}", "worker": "{{case}}"}, cases=["a", "b", "SLEEP 60"], background=True
    )
    until(lambda: sum(run.status == "done" for runs in result.runs.values() for run in runs) == 3)
    result.cancel()
    state = state_of(result.wait())
    # A crash leaves a comparison without the runs that the store never got.
    del state.trials["worker", 1, 0]
    open_output(tab, result)
    tab.get_by_label("Sort by").select_option("given")
    statuses = ["↯ lost", "✓ done", "✓ done", "– not run", "⊘ stopped", "⊘ stopped"]
    expect(tab.locator(".cell")).to_have_text(statuses)
    tab.get_by_role("tab", name="Diff").click()
    cells(tab, 1).last.click()
    expect(tab.locator(".case")).to_contain_text("Never started: worker.")
    expect(tab.get_by_role("tab", name="Diff")).to_be_hidden()
    expect(tab.locator(".stage svg")).to_have_count(1)

    state.trials = {}
    result.save("empty.html")
    assert "cut short before any of its 6 runs" in result._repr_mimebundle_()["text/plain"]


def test_without_scripts_the_cases_with_most_disagreement_are_listed(compare):
    pairs = [("100", str(100 - gap)) for gap in (0, 1, 70, 3, 40, 5, 6)]
    bundle = compare(pairs, [*"abcdef", MARKUP[:30]])._repr_mimebundle_()
    title, _, *rows = bundle["text/plain"].split("\n\n")[1].splitlines()
    assert title.startswith("The branches differ in first_number on 6 of 7 cases")
    assert [row[0] for row in rows] == ["c", "e", "<", "f", "d"]
    assert rows[0].split() == ["c", "left:", "100", "right:", "30", "100", "30"]
    assert title in bundle["text/html"]
    assert "&lt;/td&gt;&lt;/script&gt;" in bundle["text/html"]
    assert "<img src=x" not in bundle["text/html"]


def test_early_stopping_shows_a_case_that_was_run(compare):
    result = compare([("1", "0")] * 60, stop_early=True)
    first = result.to_pandas().case.min()
    plain = result._repr_mimebundle_()["text/plain"]
    assert first > 0
    assert f"on {len(result.runs['left'])} of 60 cases" in plain
    assert f"The runs of case {first}:" in plain


def test_a_live_frame_does_not_work_out_the_grid(book):
    result = book.compare({"lead": "SLEEP 60 {{case}}"}, cases=["a", "b"], background=True)
    output = state_of(result).output_view()
    Frames(None).changes(output)
    result.cancel()
    assert not {"rows", "scores"} & vars(output.grid).keys()


@pytest.mark.slow
def test_the_last_of_2000_cases_is_reached(compare, tab, tmp_path):
    noise = random.Random(0)
    pairs = [(f"1 {noise.randbytes(500).hex()} end-{case}", "1") for case in range(2000)]
    result = compare(pairs, [f"q{case}" for case in range(2000)])
    assert len(json.dumps(result._repr_mimebundle_()).encode()) < MAX_BYTES

    def open_last():
        tab.get_by_label("Last page").click()
        expect(tab.locator(".range")).to_have_text("1,993–2,000 of 2,000")
        cells(tab, 1999).first.click()
        expect(tab.locator(".case .title b")).to_have_text("Case q1999")

    open_output(tab, result)
    open_last()
    expect(tab.locator(".answer.clicked")).to_contain_text(pairs[-1][0][:100])
    expect(tab.locator(".answer.clicked .cut")).to_have_text(re.compile(r"Cut: \d+ more char"))
    open_file(tab, result, tmp_path)
    open_last()
    expect(tab.locator('[slot^="foot"]:visible').first).to_contain_text(pairs[-1][0])


def test_a_failed_task_shows_in_a_run_that_answered(offline, tab):
    def lead(context):
        yield Task("left", context.prompt)
        return "1"

    offline.define(agent("left", steps=echo))
    offline.define(agent("lead", steps=lead, tools=["Task"]))
    cases = [f"berth {number}" for number in range(14)]
    cases[12] = "raise"
    branches = {name: Branch("{{case}}", agent="lead") for name in "xy"}
    result = offline.compare(branches, cases=cases, score=first_number)
    assert "14 of 14 (1 with a failed task)" in shown(result)
    assert re.search(r"A task failed in a run. left: .*It broke.*\(×2\)", shown(result))
    html = result._repr_mimebundle_()["text/html"]
    assert all(part in html for part in ("case 12: raise", "case 0: berth 0", "16 more runs"))
    open_output(tab, result)
    expect(cells(tab, 12)).to_have_text([re.compile("! failed below")] * 2)
    expect(tab.get_by_text("the run failed")).to_have_count(0)
    tab.get_by_label("Show").select_option("failures")
    expect(labels(tab)).to_have_text(["12"])
