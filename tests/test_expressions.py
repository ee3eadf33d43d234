"""The Python by which the inspector's lines name a run, in a real kernel."""

import base64
import gzip
import json
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

TRANSCRIPT = next((Path(__file__).parent / "samples/transcripts/parallel").glob("*.jsonl"))
OWN_BOOK = "import agentbook\nmine = agentbook.Book(model='offline', pace=0)\n"


def state_in(cell):
    (packed,) = re.findall(r'data-state="(.*?)"', cell.outputs[-1]["text/html"])
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.mark.parametrize(
    ("cells", "start"),
    [
        (["run = %spawn lead a"], "run"),
        (["%%spawn lead --as named\na"], "named"),
        (["%spawn lead --session s a", "%spawn lead --session s b"], 'book.sessions["s"].runs[1]'),
        (["del book", "%spawn lead a"], "book = %agentbook\nbook.sessions["),
        (["book = 5", "%spawn lead a"], "get_ipython()"),
        (["%%spawn\n@worker: a"], 'book.open("'),
        (["%%fork --repeats 2\n@lead: a\n@worker: a"], 'book.comparisons[0].runs["worker"][1]'),
        (["%%fork --as both\n@lead: a\n@worker: a"], 'both.runs["worker"][0]'),
        ([OWN_BOOK + "mine.spawn('general-purpose', 'a')"], "mine.sessions["),
        ([f"%dag {TRANSCRIPT}"], "book.sessions["),
    ],
)
def test_the_expression_gives_the_run_that_is_shown(kernel, cells, start):
    *_, cell = [kernel.run(code) for code in cells]
    *_, about = (entry for name, entry in state_in(cell).items() if re.match(r"\d+/about", name))
    assert about["expression"].startswith(start)
    *setup, expression = about["expression"].split("\n")
    kernel.run("\n".join([*setup, "from agentbook.api.handles import state_of"]))
    assert kernel.value(f"state_of({expression}).log.id") == about["id"]


def test_a_run_that_failed_is_not_named_by_the_variable_that_it_never_reached(kernel, server):
    server.script({"status": 400, "message": "No."})
    cell = kernel.finish(kernel.start("run = %spawn lead a"))
    assert state_in(cell)["0/about/"]["expression"] == 'book.sessions["lead-1"].runs[0]'


def test_one_bridge_is_opened_and_only_for_a_front_end_that_names_its_cells(kernel):
    cells = [kernel.run("%spawn lead a", cell_id) for cell_id in (None, "one", "two")]
    states = [[one["data"]["state"] for one in cell.sent("comm_open")] for cell in cells]
    tokens = [[state["token"] for state in opened if "token" in state] for opened in states]
    token = state_in(cells[2])["output/about/"]["bridge"]
    assert tokens == [[], [token], []]
