"""Finding tasks and failures in a large run, on a saved page and in JupyterLab."""

import re
import time

import pytest
import test_explorer
from harness import agent, calls, shown, task, until
from lab import Page, jupyterlab
from playwright.sync_api import expect
from test_explorer import HOSTILE, OVERLAPS

from agentbook import Book, Limits, StepText, Task
from agentbook.views import bundles

explore = test_explorer.explore
expect.set_options(timeout=30_000)

IS_IN_SIGHT = """node => {
  const box = node.getBoundingClientRect(), pane = node.closest(".pane").getBoundingClientRect();
  return box.top >= Math.max(pane.top, 0) - 1
    && box.bottom <= Math.min(pane.bottom, innerHeight) + 1;
}"""

HELD = """import pathlib, time
from agentbook import AgentDefinition

def hold(context):
    while not pathlib.Path("go").exists():
        time.sleep(0.05)
    yield 1 / 0

book.define(AgentDefinition(name="held", description="x", steps=hold))"""


@pytest.fixture
def spawn():
    """Runs a tree of tasks. A list is a team, and a text is a diver's prompt."""

    def diver(context):
        if "sinks" in context.prompt:
            raise ValueError("no tide table")
        yield StepText(f"Surfaced with {context.prompt[::-1]}")

    def team(context):
        yield [
            Task("diver", part) if isinstance(part, str) else Task("team", "Dive.", params=part)
            for part in context.params
        ]
        return "All up."

    book = Book(model="offline", pace=0, store=None, limits=Limits(agents=1000))
    book.define(agent("diver", steps=diver))
    book.define(agent("team", steps=team, tools=["Task"]))
    return lambda tree, **options: book.spawn("team", "Dive.", params=tree, **options)


def berths(count, **others):
    return [others.get(f"at_{number}", f"berth {number}") for number in range(1, count + 1)]


def six_teams():
    return [berths(6, at_3="it sinks") if number == 4 else berths(6) for number in range(6)]


def number_of_failed(run):
    return next(number for number, one in enumerate(run.tasks, 1) if one.status == "failed")


def found(tab, query):
    tab.get_by_label("Find a task").fill(query)
    return [int(name.partition("#")[2]) for name in tab.locator(".hit:visible b").all_inner_texts()]


def picture(run):
    return run._repr_mimebundle_()["image/svg+xml"]


def test_a_failure_is_counted_in_the_headline_and_on_each_card_above_it(spawn):
    run = spawn([[["it sinks", "it sinks too"], "fine"], ["fine"]])
    assert "7 tasks · 2 failed" in shown(run)
    assert picture(run).count("✗ 2 failed below") == 2
    assert "failed" not in shown(spawn([["fine"]]))


def test_a_group_counts_the_failures_in_it_and_below_it(spawn):
    svg = picture(spawn(["it sinks"] * 20 + [["it sinks"]] * 5 + ["fine"] * 20))
    inside, below = map(int, re.search(r"✗ (\d+) failed, (\d+) failed below", svg).groups())
    assert (inside + svg.count("card-box failed"), below + svg.count(' over-failure"')) == (20, 5)
    # In a wide stage, the parent of a failed task is among the few that get a card.
    assert ' over-failure"' in picture(spawn([*berths(30), ["it sinks"], *berths(3)]))


def test_a_task_that_hit_a_limit_rises_too(book, server):
    book.define(agent("brief", tools=["Read"], max_turns=1))
    reads = calls(*[[["Read", {"file_path": "budget.md"}]]] * 3)
    run = book.spawn("lead", calls([task(calls([task(reads, "brief")]))]))
    assert "2 tasks · 1 limited" in shown(run)
    assert "1 limited below" in picture(run)


@pytest.mark.slow
def test_a_standalone_picture_is_styled_like_the_explorers(explore, spawn):
    styles = """svg => [...svg.querySelectorAll("rect:not(.paper), text, path")].map(node => {
      const { fill, stroke, strokeWidth, fontWeight, fontSize } = getComputedStyle(node);
      return [fill, stroke, strokeWidth, fontWeight, fontSize].join();
    })"""
    run = spawn([*["it sinks"] * 12, ["it sinks"], *berths(20)])
    for scheme in ("light", "dark"):
        tab = explore(run)
        tab.emulate_media(color_scheme=scheme)
        expect(tab.locator(".explorer.dark")).to_have_count(int(scheme == "dark"))
        expected = tab.locator("svg").evaluate(styles)
        tab.goto("about:blank")
        tab.set_content(picture(run))
        assert tab.locator("svg").evaluate(styles) == expected


@pytest.mark.slow
def test_the_search_reads_every_field_and_takes_text_as_text(explore, spawn):
    hostile = HOSTILE.replace("\ud800", "")
    odd = {"at_7": "the pump failed", "at_9": "Cafe\u0301 (a+b)", "at_11": hostile}
    run = spawn([*berths(40, at_20="it sinks", at_30="x " * 200 + "deep\nword", **odd), ["last"]])
    tab = explore(run)
    expected = {
        "TEAM": [41],
        "berth 37": [37],
        '"deep word"': [30],
        '"word deep"': [],
        "tsal": [42],
        "answer:last": [],
        "prompt: last agent:diver": [42],
        "failed": [20, 7],
        "status:failed": [20],
        "tide": [20],
        "#4": [4],
        "CAFÉ": [9],
        "(a+b)": [9],
        ".*": [],
        "\\": [],
        "<img src=x": [11],
    }
    assert {query: found(tab, query) for query in expected} == expected
    expect(tab.locator(".found")).to_contain_text("1 of 42 tasks.")
    expect(tab.locator(".found img")).to_have_count(0)
    assert tab.evaluate("window.ran") is None
    found(tab, "  ")
    expect(tab.locator(".found")).to_be_hidden()


@pytest.mark.slow
def test_a_hit_opens_its_group_and_shows_its_card_or_lane(explore, spawn):
    tab = explore(spawn(berths(200, at_137="a wreck", at_190="a wreck too")))
    box, title = tab.get_by_label("Find a task"), tab.locator(".inspector .title")
    assert found(tab, "wreck") == [137, 190]
    expect(tab.locator(".more-box.lit")).to_have_count(1)
    for key, number in (("Enter", 137), ("Enter", 190), ("Enter", 137), ("Shift+Enter", 190)):
        box.press(key)
        expect(title).to_contain_text(f"diver #{number}")
        assert tab.locator(f'.card-box.chosen[data-task="{number}"]').evaluate(IS_IN_SIGHT)
    expect(tab.locator(".card-box.lit")).to_have_count(2)
    box.fill("")
    tab.get_by_role("tab", name="Timeline").click()
    expect(tab.locator(".lane.chosen")).to_be_in_viewport()
    box.fill("wreck")
    expect(tab.locator(".lane b")).to_have_text(["diver #137", "diver #190"])
    assert len(found(tab, "berth")) == 50
    box.press("ArrowUp")
    expect(tab.locator('.hit[aria-current="true"] b')).to_have_text("diver #200")
    assert tab.locator(".lane.chosen").evaluate(IS_IN_SIGHT)
    box.press("Escape")
    expect(box).to_have_value("")
    expect(tab.locator(".found")).to_be_hidden()


@pytest.mark.slow
def test_the_search_covers_a_sessions_turns_and_a_comparisons_branches(explore, book):
    session = book.spawn("lead", calls([task("anchor")])).session
    session.send(calls([task("rope"), task("sail")]))
    tab = explore(session)
    assert found(tab, "anchor") == [1]
    tab.locator(".hit").click()
    expect(tab.locator(".card-box")).to_have_count(1)
    expect(tab.locator(".inspector")).to_contain_text("echo: anchor")
    branches = {"one": calls([task("rope")]), "two": calls([task("sail"), task("rope")])}
    tab = explore(book.compare(branches, base=session.name))
    assert found(tab, "rope") == [1, 2]
    tab.locator(".hit", has_text="two").click()
    expect(tab.locator(".pane").last.locator(".card-box.chosen")).to_contain_text("#2")


@pytest.mark.slow
def test_the_search_finds_a_phrase_as_it_is_shown(explore, book):
    answers = ["The **total** cost, `net`: $5", "The total: costly", "a*b"]
    tab = explore(book.spawn("lead", calls([task(one) for one in answers])))
    for query in ('"total cost"', '"cost, net: $5"', "**total**"):
        assert found(tab, query) == [1]
    assert (found(tab, "a*b"), found(tab, "a_b")) == ([3], [])


@pytest.mark.slow
def test_a_failure_rises_to_its_turn_and_the_shown_turn_is_in_sight(explore, spawn):
    for turn in range(1, 13):
        session = spawn(["it sinks" if turn == 2 else "calm"], session="dives").session
    assert re.search(r"\n2 .*done, 1 failed below", shown(session))
    tab = explore(session)
    expect(tab.locator(".turn", has_text="1 failed")).to_have_text([re.compile("2. Dive")])
    expect(tab.locator(".turn").last).to_be_in_viewport(ratio=0.9)


@pytest.mark.slow
def test_the_search_says_when_texts_were_cut(browser, spawn):
    tab = browser.new_page()
    tab.set_content(spawn(["start " + "x" * 60_000 + " finish"])._repr_mimebundle_()["text/html"])
    assert [found(tab, query) for query in ("start", "prompt:finish", "characters")] == [
        [1],
        [],
        [],
    ]
    expect(tab.locator(".found")).to_contain_text("Only the start")
    tab.close()


@pytest.mark.slow
def test_a_failure_is_kept_where_most_tasks_do_not_fit(browser, spawn, monkeypatch):
    monkeypatch.setattr(bundles, "SIZE_BUDGETS", bundles.SIZE_BUDGETS[-1:])
    run, tab = spawn([*berths(70), ["fine", "it sinks"]]), browser.new_page()
    tab.set_content(run._repr_mimebundle_()["text/html"])
    assert found(tab, "failed") == [73]
    expect(tab.locator(".found")).to_contain_text("no texts of another 21 tasks")
    tab.get_by_role("button", name="Show #73").click()
    expect(tab.locator(".inspector")).to_contain_text("no tide table")
    expect(tab.locator(".card-box.lit")).to_contain_text("1 failed below")
    tab.close()


@pytest.mark.slow
def test_a_note_links_to_its_task(explore, spawn):
    run = spawn(six_teams())
    number, tab = number_of_failed(run), explore(run)
    expect(tab.locator(".card-box", has_text="1 failed below")).to_contain_text("#5")
    assert tab.locator("svg").evaluate(OVERLAPS) == []
    found(tab, "berth")
    tab.get_by_role("button", name=f"Show #{number}").click()
    assert tab.locator(".card-box.failed.chosen").evaluate(IS_IN_SIGHT)
    expect(tab.locator(".inspector")).to_contain_text("no tide table")
    expect(tab.locator(".found")).to_be_hidden()


@pytest.mark.slow
def test_the_timeline_names_every_task_of_a_large_run(explore, spawn):
    tab = explore(spawn(six_teams()))
    tab.get_by_role("tab", name="Timeline").click()
    expect(tab.locator(".lane b")).to_have_count(43)
    expect(tab.locator(".lane", has_text="1 failed below")).to_have_count(2)
    tab = explore(spawn(berths(300)))
    tab.get_by_role("tab", name="Timeline").click()
    tab.locator(".timeline").evaluate("pane => pane.scrollTop = pane.scrollHeight")
    assert tab.locator(".lane", has_text="diver #300 berth 300").evaluate(IS_IN_SIGHT)
    tab.get_by_role("button", name="Fit all rows").click()
    expect(tab.locator(".lane")).to_have_count(301)
    assert tab.locator(".timeline").evaluate("pane => pane.scrollHeight == pane.clientHeight")


@pytest.mark.slow
def test_the_timeline_zooms_in_time(explore, book):
    tab = explore(book.spawn("lead", calls([task("SLEEP 0.2")], [task("SLEEP 0.2")])))
    tab.get_by_role("tab", name="Timeline").click()
    bar, name = (tab.locator(f'.lane[data-task="2"] {part}') for part in (".model-phase", "b"))
    name.click()
    before, named, ticks = (
        bar.bounding_box(),
        name.bounding_box(),
        tab.locator(".axis").inner_text(),
    )
    tab.get_by_label("Zoom in").click()
    tab.locator(".timeline").press("+")
    after = bar.bounding_box()
    assert after["width"] == pytest.approx(2.25 * before["width"], rel=0.02)
    assert after["x"] == pytest.approx(before["x"], abs=3)
    assert name.bounding_box()["x"] == named["x"]
    assert tab.locator(".axis").inner_text() != ticks
    tab.get_by_label("Reset the zoom").click()
    assert bar.bounding_box()["width"] == pytest.approx(before["width"], abs=1)


@pytest.mark.slow
def test_an_agent_that_only_delegated_has_no_tool_time(explore, new_book):
    def ponder(context):
        time.sleep(0.05)
        yield Task("worker", "FANOUT 150")

    book = new_book(limits=Limits(agents=200))
    book.define(agent("ponderer", steps=ponder, tools=["Task"]))
    run = book.spawn("ponderer", "go")
    assert run.to_pandas().tool_seconds.sum() == 0
    tab = explore(run)
    tab.get_by_role("tab", name="Timeline").click()
    expect(tab.locator('.lane[data-task="0"] .steps-phase').first).to_be_visible()
    expect(tab.locator(".lane .tool-phase")).to_have_count(0)


@pytest.mark.slow
def test_the_handoff_menu_describes_tasks_and_every_tab_shows_on_a_phone(explore, book):
    asked = [task("a", description="Count <b>boats"), task("b", description="Sound the bay " * 9)]
    tab = explore(book.compare({"lead": calls(asked), "worker": calls(asked)}))
    tab.get_by_role("tab", name="Handoff").click()
    first, second = tab.get_by_label("Handoff to").first.locator("option").all_text_contents()
    assert first == "Count <b>boats (worker #1)"
    assert second.endswith("… (worker #2)")
    for width in (420, 280):
        tab.set_viewport_size({"width": width, "height": 900})
        tab.get_by_role("tab", name="Graph").click()
        board = tab.locator(".board").bounding_box()
        boxes = [one.bounding_box() for one in tab.locator(".board > .bar button:visible").all()]
        assert len(boxes) == 8
        assert all(box["x"] + box["width"] <= board["x"] + board["width"] for box in boxes)


@pytest.mark.slow
def test_a_live_search_keeps_its_keys_from_the_notebook(browser, server, tmp_path):
    cells = [
        f"%load_ext agentbook\nbook = %agentbook --base-url {server.url}",
        '%%agent worker --tools Task --description "x"\nHi.',
        HELD,
        "%%spawn worker\n"
        + calls([*(task(f"berth {n}") for n in range(20)), task(calls([task("on", "held")]))]),
        "'the last cell'",
    ]
    with jupyterlab(tmp_path) as url:
        page = Page(browser, url, tmp_path / "live.ipynb", cells)
        for index in range(4):
            output = page.run(index)
        keys, box = page.tab.keyboard, output.get_by_label("Find a task")
        box.click()
        keys.type("dd a b m x 00 ii z")
        for key in ("Control+z", "Shift+Enter", "Control+Enter", "Control+a"):
            keys.press(key)
        keys.type('"echo: berth 17"')
        expect(output.locator(".hit b")).to_have_text(["worker #18"])
        keys.press("Enter")
        expect(output.locator(".agentbook-live .card-box.chosen")).to_contain_text("berth 17")
        until(lambda: output.locator(".card-box.chosen").evaluate(IS_IN_SIGHT))
        expect(output.get_by_role("button", name="Edit prompt")).to_have_count(0)

        # The saved output takes over the search, and the cursor too.
        (tmp_path / "go").touch()
        expect(output.locator(".agentbook-live")).to_have_count(0)
        expect(output.locator(".hit b")).to_have_text(["worker #18"])
        expect(output.locator(".over-failure")).to_contain_text("1 failed below")
        expect(output.get_by_role("button", name="Edit prompt")).to_be_visible()
        expect(box).to_be_focused()
        keys.type(" dd")
        expect(box).to_have_value('"echo: berth 17" dd')
        saved = page.saved().cells
        assert [(cell.cell_type, cell.source) for cell in saved] == [("code", one) for one in cells]
        assert [cell.execution_count for cell in saved] == [1, 2, 3, 4, None]
        page.tab.close()
