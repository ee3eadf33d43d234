"""Outputs where no script runs: sanitized HTML, Markdown and an untrusted notebook."""

import re
from types import SimpleNamespace

import nbformat
import pytest
from harness import agent, shown
from lab import Page, jupyterlab
from markdown_it import MarkdownIt
from nbconvert import HTMLExporter, MarkdownExporter
from playwright.sync_api import expect

from agentbook import Book, Branch, Limits, Task, ToolCall
from agentbook.api.handles import state_of
from agentbook.views import bundles

ANSWER = """## Costs
Fuel is $5 and **rope** is $6,
says pkg/__init__.py.

| item | price |
|---|--:|
| fuel | $5 |

```python
def total():

    return 11  # ![a](http://127.0.0.1:9/a.png)
```

1. Buy `rope`.
2. ~~Sell~~ Keep the ferry.

---
> That is all."""
JUNK = re.compile(r"</?[a-z][\w-]*[ >]|[A-Za-z0-9+/]{60}|&#?\w+;")


def work(context):
    if context.prompt.endswith("break"):
        raise ValueError("no such pier")
    return f"Found **{context.prompt}**.\n\n    See notes.md."
    yield


def lead(context):
    prompts = context.params or ["fuel", "rope", context.prompt]
    yield [Task("worker", f"Look up {prompt}") for prompt in prompts]
    yield Task("worker", "Add up")
    return f"{ANSWER} {context.prompt}"


def write(context):
    yield ToolCall("Write", {"file_path": "ü.txt", "content": "one\n\ntwo\n"})


@pytest.fixture
def book(papers):
    book = Book(model="offline", workspace=papers, pace=0, limits=Limits(agents=500))
    book.define(agent("worker", steps=work))
    book.define(agent("lead", steps=lead, tools=["Task"]))
    book.define(agent("writer", steps=write, tools=["Write"], isolation="worktree"))
    return book


def dag_of(session):
    """What `%dag` shows for a session."""
    bundle = bundles.of_output(state_of(session).output_view())
    return SimpleNamespace(_repr_mimebundle_=lambda: bundle)


@pytest.fixture
def outputs(book):
    """One output of each kind, with words that a reader must see in it."""
    run = book.spawn("lead", "break", session="base")
    book.spawn("lead", "ducks", session="base")
    branches = {
        "short": Branch("tea {{case}}", agent="lead"),
        "long_" * 12: Branch("jam {{case}}", agent="lead"),
    }
    result = book.compare(branches, cases=["a", "b"], score=lambda run: "tea" in run.text)
    edit, fixed = book.spawn("writer", "go"), run.rerun(1, prompt="oil")
    answer = ["Fuel is $5 and rope is $6,\nsays pkg/__init__.py.", "def total():\n\n    return 11"]
    return [
        (run, ["Look up rope", "no such pier", "Add up", *answer]),
        (result, ["short", "tea a", "jam a", "Look up fuel", *answer]),
        (run.session, ["Session base", "ducks"]),
        (dag_of(run.session), ["turn 1", "turn 2", "Look up ducks", *answer]),
        (edit, ["ü.txt", "%tasks apply"]),
        (edit.changes, ["ü.txt", "+two"]),
        (run.diff(fixed), ["They first part at task 1", "oil"]),
        (result.diff("short", "long_" * 12), ["tea", "jam"]),
        (result.history(), ["short"]),
        (book.map("worker", ["a", "break"], "{{case}}"), ["no such pier"]),
        (fixed.blame(lambda run: 0), ["No single task"]),
        (run.diagnose(), []),
        (book, ["offline"]),
    ]


def notebook_of(*subjects):
    notebook = nbformat.v4.new_notebook()
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    for subject in subjects:
        output = nbformat.v4.new_output("display_data", subject._repr_mimebundle_())
        notebook.cells.append(nbformat.v4.new_code_cell("subject", outputs=[output]))
    return notebook


@pytest.fixture
def tab(browser):
    with browser.new_page() as tab:
        tab.route("http*://**", lambda route: route.abort())
        yield tab


@pytest.mark.slow
def test_every_output_is_readable_after_each_export(outputs, tab):
    notebook = notebook_of(*(subject for subject, _ in outputs))
    pages = {
        name: HTMLExporter(sanitize_html=True, template_name=name).from_notebook_node(notebook)[0]
        for name in ("lab", "classic")
    }
    markdown = MarkdownExporter().from_notebook_node(notebook)[0]
    # Viewers of Markdown run no script, and take two dollars for a formula wherever they are.
    assert "$" not in markdown
    pages["markdown"] = re.sub("<script>.*?</script>", "", MarkdownIt().render(markdown))
    for name, page in pages.items():
        tab.set_content(page)
        found = tab.locator("body > .mathjax_ignore" if name == "markdown" else ".mathjax_ignore")
        for text, (subject, words) in zip(found.all_inner_texts(), outputs, strict=True):
            assert not JUNK.findall(text), (name, subject)
            if name == "markdown":
                # Its pictures and folded sections have the tasks.
                words = [word for word in words if "\n" in word]
            assert [word for word in words if word not in text] == [], (name, text)
        expect(tab.locator("img:not([src^=data])")).to_have_count(0)
    expect(tab.locator("img").first).to_be_visible()


@pytest.mark.slow
def test_a_sanitized_export_says_what_ran_in_parallel(new_book, tab):
    run = new_book().spawn("lead", "FANOUT 3 SLEEP 0.3")
    page = HTMLExporter(sanitize_html=True).from_notebook_node(notebook_of(run))[0]
    tab.set_content(page)
    stage = tab.locator("li:visible", has_text="3 in parallel")
    expect(stage.locator("li")).to_contain_text([f"echo: subtask {n}" for n in range(3)])
    assert "H4sI" not in page, "The packed state and program are gone, and not only hidden."


SPILLS = """root => [...root.querySelectorAll("h3, b")].filter(one => {
  const range = document.createRange();
  range.selectNodeContents(one);
  const column = one.closest("div").getBoundingClientRect();
  return one.checkVisibility() && range.getBoundingClientRect().right > column.right + 1
    && !one.closest("table");
}).map(one => one.textContent)"""


@pytest.mark.slow
def test_a_long_branch_label_stays_in_its_column(book, tab):
    result = book.compare({name: Branch("a", agent="lead") for name in ("W" * 70, "b")})
    html = result._repr_mimebundle_()["text/html"]
    tab.set_content(re.sub("<script>.*?</script>", "", html))
    assert tab.locator("body").evaluate(SPILLS) == []
    tab.set_content(html)
    for root in (".explorer", "body"):
        assert tab.locator(root).evaluate(SPILLS) == []


@pytest.fixture
def crowded(book):
    return book.spawn("lead", params=["break" if n == 137 else f"p{n}" for n in range(1, 151)])


def test_a_late_failure_is_in_every_short_list(crowded):
    assert "✗ #137 worker" in shown(crowded)
    html = crowded._repr_mimebundle_()["text/html"]
    assert "✗ worker #137" in html
    assert re.findall(r"<summary[^>]*>#(\d+)", html)[:3] == ["137", "1", "2"]


@pytest.mark.slow
def test_an_untrusted_notebook_has_its_pictures_and_failures_first(crowded, browser, tmp_path):
    nbformat.write(notebook_of(crowded), tmp_path / "sent.ipynb")
    with jupyterlab(tmp_path) as url:
        page = Page(browser, url, tmp_path / "sent.ipynb")
        output = page.output(0)
        expect(output.locator("img")).to_be_visible()
        output.get_by_text("What each subagent was told").click()
        expect(output.locator("details details summary").first).to_contain_text("#137")
        assert "Fuel is $5 and rope is $6,\nsays" in output.inner_text()
        assert "✗ worker #137" not in output.inner_text()
        page.tab.close()
