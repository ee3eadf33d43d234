"""The notebooks of the course, and the ways to get them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from harness import use
from kernels import WIDGET

from agentbook import Book

ROOT = Path(__file__).parent.parent
NOTEBOOKS = ROOT / "notebooks"
# What the prose of each lesson says that its reader will see, in that order.
POINTS = {
    "01_agents": [
        "has no Task tool",
        r"2 in parallel\n.*engineer: How many turbines.*\n.*ecologist: How many seals",
        r"every turbine has stopped(.*\n)+Lab privilege: Not yet",
        "needs a user",
        "defined, shadows plugin",
    ],
    "02_context": [
        "0 backed, 4 lost",
        r"given by steps:(\n.*)+grey seals.*\(report-2023.pdf\)",
        "4 backed, 0 lost, 0 invented",
        r"2023-03-14 .* 8,200 homes.\n2025-03-12 .* 11,500 homes",
    ],
    "03_parallel": [
        "{'seals.md': True, 'ferry.md': False, 'report-2025.pdf': True}",
        "3 in parallel",
        r"ran in sequence, and lost .*\n  Evidence:",
        r"\(resumed\)\n.*without waiting: (queued|running)\n.*After waiting: done",
        r"8,200 +│(.*\n)+ +│ .*11,500",
    ],
    "04_orchestration": [
        r"Not in the papers: \['puffins'\]",
        r"Fact\(quote='The survey counted 340",
        r"Draft 1 lacks: \['ferry'\]\n.*Draft 2 lacks: nothing",
        "Not covered, since archivist failed",
    ],
    "05_forks": [
        "{'study': 2, 'aside': 3}",
        r"not enough to name a winner(.*\n)+refactor +1 of 1 +1.00 +8.*\nrewrite +1 of 1 +1.00 +26",
        "given by your steps, and not by a model",
        r"goods = sum\(",
    ],
    "06_writing": [
        "Before applying: {'590': False, 'toy shop': False}",
        "{'590': True, 'toy shop': True}",
        r"Deleted 3 orders.\n\[\]",
        r"refused by the user's policy.\n\['A-101', 'A-102', 'A-103'\]",
    ],
    "07_data": [
        "The south turbine made 1,423 MWh",
        r"south +Feb +NaN(.*\n)+south +3 +474",
        r"\['turbine', 'month', 'megawatt_hours'\]",
    ],
    "08_loop": [
        r"assistant: Read\n +user: tool_result\n*assistant: text",
        "Lab loop: Not yet",
        "My booking is SK-4471",
        r"I was given nothing(.*\n)+Lab compaction: Not yet\n✓",
    ],
    "09_tools": [
        "✗ What does a ticket cost",
        r"Departures to Oban: none\nLab inputs: Not yet",
        r"(- \w+: sold out\n){3}Lab errors: Not yet",
    ],
    "10_hooks": [
        r"(\s+\"Paid .*){4}(.*\n)+Lab gate: Not yet",
        r"The refund came last.*\nLab hooks: Not yet",
    ],
    "11_failures": [
        r"#3 extractor(.*\n)+ +60\n(.*\n)+Lab retry: Not yet",
        r'1998.md": "No matches found."(.*\n)+Lab failures: Not yet',
    ],
    "12_debugging": [
        r"#1 reader: seals \(reused\)\n.*#2 reader: ferry \(supposed result\)",
        r"ask-\d+, turn 2.*\n\n- “The crossing takes two hours",
        r"Task 2 \(reader\) is to blame",
        "They first part at task 2",
        "8,200 homes",
        "No single task",
        "Lab rerun: Not yet",
    ],
    "labs": [
        f"Lab {name}: Not yet"
        for name in ("delegation", "context", "parallel", "sources", "goals", "forks")
    ],
    "practice": ["unofficial", "Question 3", "Card 3", "questions right"],
}
ALL_SCRIPTED = ("06_writing", "10_hooks", "11_failures")


def agentbook(*arguments):
    command = [Path(sys.executable).with_name("agentbook"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def shown_in(path):
    outputs = [one for cell in nbformat.read(path, 4).cells for one in cell.get("outputs", [])]
    assert [one for one in outputs if "evalue" in one or one.get("name") == "stderr"] == []
    assert WIDGET not in str(outputs)
    return "\n".join((one.get("text") or one.data["text/plain"]).rstrip() for one in outputs)


def check_points(name, text):
    for point in POINTS[name]:
        found = re.search(point, text)
        assert found, point
        text = text[found.end() :]


def run_afresh(name):
    path = shutil.copy(NOTEBOOKS / f"{name}.ipynb", ".")
    command = [sys.executable, ROOT / "scripts" / "demo.py", "--save", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return shown_in(path)


def test_every_notebook_after_the_tour_is_checked():
    assert sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb")) == ["00_tour", *POINTS]


@pytest.mark.parametrize("name", POINTS)
def test_the_saved_outputs_show_what_the_prose_says(name):
    check_points(name, text := shown_in(path := NOTEBOOKS / f"{name}.ipynb"))
    assert not re.search(r"/(tmp|home|root|Users)/", text)
    cells = nbformat.read(path, 4).cells
    counts = [cell.execution_count for cell in cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    for link in re.findall(r"\]\((.*?)\)", "".join(cell.source for cell in cells)):
        assert (NOTEBOOKS / link).exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", POINTS)
def test_a_lesson_runs_with_no_key(name, sandbox):
    check_points(name, run_afresh(name))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name in POINTS if name not in (*ALL_SCRIPTED, "practice")]
)
def test_a_lesson_runs_unchanged_with_credentials(name, server, sandbox, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    server.reset(rules=True)
    text = run_afresh(name)
    # The only runs that lesson 9 displays are those of its scripts.
    assert server.get("stats")["requests"] if name == "09_tools" else "claude-sonnet" in text
    assert "rules that quote" not in text
    # Nothing scripted takes the place of a model that could do the work.
    assert "goods = sum(" not in text
    assert "hand_back(" not in text


def test_every_paper_says_that_it_is_fiction_and_has_a_date():
    book = Book(model="offline", workspace=NOTEBOOKS / "papers")
    for pattern in ("fiction", "^Published: 20"):
        (found,) = use(book, ("Grep", {"pattern": pattern, "-i": True}))
        assert sorted(found.split()) == sorted(one.name for one in book.workspace.iterdir())


def test_copying_the_lessons_keeps_a_students_work(tmp_path):
    folder = tmp_path / "my course"
    assert agentbook("lessons", folder).returncode == 0
    assert {"00_tour.ipynb", "labs.ipynb", "teaching.md", "papers", "shop"} <= {
        path.name for path in folder.iterdir()
    }
    (folder / "labs.ipynb").write_text("mine")
    (folder / "papers" / "seals.md").unlink()
    again = agentbook("lessons", folder).stdout
    assert (folder / "labs.ipynb").read_text() == "mine"
    assert (folder / "papers" / "seals.md").exists()
    assert re.match(r"Added 1 file .*\nKept your labs.ipynb.*\nStart with", again)


def test_copying_the_lessons_onto_a_file_names_the_cause(tmp_path):
    (tmp_path / "notes").write_text("mine")
    done = agentbook("lessons", "notes")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "notes cannot be written" in done.stderr
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.slow
def test_repo2docker_installs_the_project_after_copying_it(tmp_path):
    shutil.copytree(ROOT / "binder", "repository/binder")
    shutil.copy(ROOT / "pyproject.toml", "repository")
    command = [sys.executable, "-m", "repo2docker", "--no-build", "--user-id", "1000"]
    done = subprocess.run(
        [*command, "--user-name", "student", "repository"], capture_output=True, text=True
    )
    steps = r"py-2d3-2e12(.*\n)+COPY .* src/ (.*\n)+.*pip install .*binder/requirements.txt"
    assert re.search(rf"{steps}(.*\n)+RUN ./binder/postBuild", done.stdout), done.stderr
    layout = json.loads((ROOT / "binder" / "workspace.json").read_text())["data"]
    opened = layout["layout-restorer:data"]["main"]["current"]
    assert (ROOT / layout[opened]["data"]["path"]).samefile(NOTEBOOKS / "00_tour.ipynb")
