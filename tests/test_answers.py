"""The Markdown of answers."""

import pytest
from bs4 import BeautifulSoup
from harness import agent, says
from playwright.sync_api import expect

from agentbook import Task
from agentbook.api.handles import state_of
from agentbook.views.explorer.widget import Frames

AS_WRITTEN = [
    "See pkg/__init__.py and pkg/sub/__main__.py.",
    "Both __init__ and __post_init__ read self.__dict__ and self._a_ or x._b.",
    "Move _build_/html and docs/_static_/a.css to name_.py.",
    "Match src/**/*.py, **/*.md, tests/test_*.py, *.txt and a/*/b/*/c.",
    "It is 2*3*4, a*b + c*d, (a+b)*(c+d)*2, and x**2 + y**2.",
    "Call f(*args, **kwargs) with snake_case_name and List<int>.",
    r"Open C:\Users\_me\.config, \\server\share\*.txt and pkg\__init__.py.",
    "Fuel is $5 and rope is $6, or US$ 7 in ~/a and ~/b.",
    "Use __FILE__ and __LINE__, COUNT(*) or MAX(*), and ignore **/node_modules/**.",
    r"Match ^\d+\.\d+$, \[\w+\] or 1\.5, and solve \(x\).",
    'Call handlers[name](event) or rows[0][1](x) on items[*].a, items[*].b and "*" or "*".',
    "[1]: https://example.org/report",
]
TABLE = "| name | type | price |\n|---|---|--:|\n| a | `int | None` | $5 |\n| b | x \\| y | $6 |"


@pytest.fixture
def formatted(offline):
    """Gives the element that a run shows for this answer."""

    def answer(context):
        return context.params
        yield

    offline.define(agent("parrot", steps=answer))

    def formatted(text):
        html = offline.spawn("parrot", params=text)._repr_mimebundle_()["text/html"]
        found = BeautifulSoup(html, "html.parser").select_one("[slot=foot0] > div")
        for hidden in found.select("[hidden]"):
            hidden.decompose()
        found.div.decompose()
        return found

    return formatted


def test_names_globs_and_formulas_stay_as_written(formatted):
    shown = formatted("\n\n".join(AS_WRITTEN))
    assert [one.text for one in shown.children] == AS_WRITTEN
    assert not shown.select("em, strong, a")
    for line in AS_WRITTEN[:5]:
        assert formatted(f"**Note: {line}**").strong.text == f"Note: {line}"


def test_emphasis_and_escapes_still_work(formatted):
    shown = formatted(
        r"**pkg/__init__.py**, **src/**, **12**kg, **a**/**b**, __two words__, 这是**重点**内容, "
        r"*one*. _two_, (*three*) and \*four\* or \_\_five\_\_"
    )
    bold = ["pkg/__init__.py", "src/", "12", "a", "b", "two words", "重点"]
    assert [one.text for one in shown.select("strong")] == bold
    assert [one.text for one in shown.select("em")] == ["one", "two", "three"]
    assert shown.text.endswith("and *four* or __five__")


def test_tables_code_and_json_lose_nothing(formatted):
    code = "def f(a):\n\n    | `a | b`\n    return a < 1 and **b**"
    shown = formatted(f"{TABLE}\n\n```python\n{code}\n```")
    assert [[cell.text for cell in row] for row in shown.select("tr")] == [
        ["name", "type", "price"],
        ["a", "int | None", "$5"],
        ["b", "x | y", "$6"],
    ]
    assert shown.pre.text == code
    data = '{\n  "a": "*x* \\"y\\"",\n  "b": [1]\n}'
    assert formatted(data).pre.text == data


def test_markup_beside_punctuation_is_not_taken_for_code(formatted):
    shown = formatted(r'It says *"six"*, not (*"8"*), in _[a](a.md)_ [b](b.md)[c](c.md) C\+\+ 1\.')
    assert shown.text == 'It says "six", not ("8"), in a bc C++ 1.'
    assert (len(shown.select("em")), len(shown.select("a"))) == (3, 3)


def test_a_link_may_follow_a_word(formatted):
    shown = formatted("It is dear[1](https://example.org/a), see [the notes](notes.md).")
    assert [one["href"] for one in shown.select("a")] == ["https://example.org/a", "notes.md"]


@pytest.mark.parametrize(
    ("table", "cells"),
    [
        ("| a | b |\n|---|---|\n| grep a|b | $5 |", ["grep a|b", "$5"]),
        ("| a | b |\n|---|---|\n| x | y | z |", ["x", "y | z"]),
        ("| a | b |\n|---|---|\n| x | y | |", ["x", "y"]),
        ("| a | b |\n|---|\t---|\nBirds\n| `x | y` | 2 |", ["x | y", "2"]),
        ("a | b\n--|--\n`int|None` | optional", ["int|None", "optional"]),
        ("> |a|b|\n> |:-|-:|\n> |x|y|z|", ["x", "y|z"]),
        ("| a |\r\n|---|\r\n| x | y |\r\n", ["x | y"]),
        ("| a |\n|---|\n| 1 |\n## Next\n| a | b |\n|---|---|\n| x | y |", ["x", "y"]),
    ],
)
def test_a_row_with_a_stray_pipe_loses_no_cell(formatted, table, cells):
    assert [cell.text for cell in formatted(table).select("tr")[-1]] == cells


@pytest.mark.parametrize(
    ("answer", "counted", "written"),
    [
        ("1. a\n2. b\n   - c", ["a", "bc"], []),
        ("1. a\n1. b", ["a", "b"], []),
        ("1. a\n```\nls\n```\n2. b\n```\npwd\n```\n3. c", ["a"], ["2. b", "3. c"]),
        ("2019. Built\n\n2024. Sold\n      1. x", ["x"], ["2019. Built", "2024. Soldx"]),
        ("1) a\n3) c", [], ["1) a", "3) c"]),
    ],
)
def test_a_lists_numbers_stay_as_written_without_attributes(formatted, answer, counted, written):
    shown = formatted(answer)
    assert [one.text for one in shown.select("ol > li")] == counted
    assert [" ".join(one.text.split()) for one in shown.select("[role=listitem]")] == written


def test_a_large_live_run_formats_its_first_answers_and_the_chosen_one(offline):
    def answer(context):
        return f"**{context.prompt}**"
        yield

    offline.define(agent("parrot", steps=answer))
    run = offline.plan({f"t{n}": Task("parrot", f"word{n}") for n in range(1, 41)})
    frames, output = Frames(None), state_of(run).output_view()
    assert max(int(name[9:]) for name in frames.changes(output) if "/answer/" in name) == 25
    frames.receive({"type": "choose", "entry": "0/task/37"})
    assert "<strong>word37</strong>" in frames.changes(output)["0/answer/37"]


@pytest.mark.slow
def test_a_subagents_answer_is_formatted_and_its_raw_text_is_a_click_away(
    browser, book, server, tmp_path
):
    hostile = "<img src=x onerror='window.ran=1'> ![a](http://127.0.0.1:9/a) [b](javascript:ran=1)"
    answer = f"## Costs\nFuel is $5\nand **rope** $6, in pkg/__init__.py\n\n{TABLE}\n\n{hostile}"
    server.script({}, says(answer))
    book.spawn("lead", "FANOUT 1").save(tmp_path / "run.html")
    with browser.new_page() as tab:
        tab.goto((tmp_path / "run.html").as_uri())
        tab.locator(".card-box").click()
        prose = tab.locator(".inspector .prose")
        expect(prose.get_by_role("heading")).to_have_text("Costs")
        assert "Fuel is $5\nand rope $6, in pkg/__init__.py" in prose.inner_text()
        expect(prose.locator("tr")).to_have_count(3)
        expect(prose.locator("img, [href^=javascript]")).to_have_count(0)
        tab.get_by_role("button", name="Raw text").click()
        assert tab.locator(".inspector pre").last.inner_text() == answer
        tab.get_by_role("button", name="Raw text").press("Enter")
        expect(prose.locator("strong")).to_have_text("rope")
        assert tab.evaluate("window.ran") is None
