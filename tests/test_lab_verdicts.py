"""The labs judge fairly: any wording, any coordinator, and cells run in any order."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import yaml
from harness import asks, says, task
from kernels import START_OVER, Kernel
from mark_wordings import CELLS, NOTEBOOKS, VERDICTS, cells_for, code_under, set_up

from agentbook.study.catalog import LABS

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parent
PAGE = (TESTS.parent / "docs/labs.md").read_text("utf-8")
NAMES = re.findall(r"^## Lab `(.*)`", "\n".join(cell.source for cell in CELLS), re.MULTILINE)
HOMES, SEALS = "How many homes does the barrage supply?", "How many seals were counted?"


def verdict_of(kernel, *cells):
    for source in cells:
        kernel.finish(kernel.start(source))
    return kernel.value("(check.passed, repr(globals().pop('check')))")


@pytest.fixture
def student(kernel_process):
    for source in (START_OVER, *set_up()):
        kernel_process.run(source)
    return kernel_process


@pytest.mark.parametrize("path", sorted(TESTS.glob("wordings/*.yaml")), ids=lambda path: path.name)
def test_no_wrong_fix_passes_and_no_right_one_fails(path):
    assert yaml.safe_load(path.read_text("utf-8"))["labels"] == "model-labelled"
    command = [sys.executable, TESTS / "mark_wordings.py", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for line in done.stdout.splitlines():
        counts = re.findall(r"\d+", line)
        kind = f"{sum(map(int, counts))} {line.partition(':')[0]}"
        assert f"| `{path.name}` | {kind} | {' | '.join(counts)} |" in PAGE


def test_a_misjudged_wording_fails_the_count(tmp_path):
    wording = {"lab": "parallel", "right": False, "prompt": "Ask the readers in parallel."}
    (tmp_path / "one.yaml").write_text(yaml.safe_dump({"wordings": [wording]}))
    command = [sys.executable, TESTS / "mark_wordings.py", "one.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "wrong: 1 passed, 0 not yet, 0 cannot tell" in done.stdout


def test_the_wordings_in_the_docs(student):
    rows = re.findall(r"^\| (.*\.) \| (Passed|Not yet|Cannot tell) \|$", PAGE, re.MULTILINE)
    assert len(rows) == 5
    for prompt, shown in rows:
        passed, _ = verdict_of(student, *cells_for({"lab": "parallel", "prompt": prompt}))
        assert VERDICTS[passed] == shown.lower()


def test_an_instruction_in_the_request_counts_too(student):
    for request in ("Actually, take them one by one.", "What if you asked them in turn?"):
        check = f"%spawn lead {{{{question}}}} {request}\ncheck = %lab parallel"
        assert verdict_of(student, LABS["parallel"].solution, check)[0] is None


def plan(message, agent="reader", seals=SEALS):
    return f"%%spawn\n@a --agent {agent}: {HOMES}\n@b --agent {agent}: {seals}\n@writer: {message}"


def steps(*lines):
    body = "".join(f"    {line}\n" for line in lines)
    return (
        f"def calls(context):\n{body}"
        "book.define(AgentDefinition(name='me', description='Me.', tools=['Task', 'TaskOutput'], "
        "steps=calls))\n%spawn me Go"
    )


A, B = f"Task('reader', {HOMES!r})", f"Task('reader', {SEALS!r})"
WRITE = "yield Task('writer', f'Write up {a} and {b}')"
CLAIMS = "{{a.output.claim}} {{b.output.claim}}"
PLACES = "{{a.output.document}}, p. {{a.output.page}}", "{{b.output.document}}:{{b.output.line}}"
PAIRED = CLAIMS.replace(" ", f" ({PLACES[0]}) ") + f" ({PLACES[1]})"
ROW = "{{a.output.claim}} | {{a.output.document}} | {{a.output.page}} | {{a.output.line}}\n"
UNPAGED = "{{a.output.claim}} ({{a.output.document}}, {{a.output.published}})\n"
SWAPPED = CLAIMS.replace(" ", f" ({PLACES[1]}) ") + f" ({PLACES[0]})"
AROUND = """{{a.output.document}}: {{a.output.claim}} (page {{a.output.page}})
On line {{b.output.line}} of the document called {{b.output.document}}: {{b.output.claim}}"""
OWN_CALLS = [
    ("task-context", plan("{{a}} {{b}}\n@c --agent reader: Is this true? {{writer}}"), True),
    ("task-context", plan("Write.\n@c --agent finder: Seals? {{a}} {{b}}"), "did not wait"),
    (
        "task-parallel",
        steps(
            f"a = yield {A[:-1]}, background=True)",
            f"b = yield {B}",
            "while (yield Task('writer', 'Write.', attach=[a.id, b.id])).error: pass",
        ),
        True,
    ),
    ("task-context", plan("Schreibe den Bericht: {{a}} {{b}}"), True),
    ("task-context", plan("Never write without sources or a summary!\n{{b.text}}{{a.text}}"), True),
    ("task-context", steps(f"a = yield {A}", f"b = yield {B}", WRITE), True),
    ("task-context", plan("Use {{a}} and the other one."), "did not wait for “b”"),
    ("task-context", plan("Use {{a.status}} and {{b.id}}."), "lacks 2 results"),
    ("task-context", plan("It is 11,500 homes and 340 seals."), "did not wait"),
    ("task-context", plan("{{a}} {{b}}", seals=HOMES), f"No reader answered “{SEALS}”"),
    ("task-context", plan("{{a}} {{b}}", seals="Combien de phoques ?"), None),
    ("task-context", f"%%spawn\n@reader: {HOMES}", "No other agent"),
    ("task-context", f"%%spawn\n@writer: {HOMES}", "No agent with tools"),
    ("task-context", f"%spawn reader {HOMES}", "reader ran on a model"),
    ("task-parallel", plan("{{a}} {{b}}"), True),
    ("task-parallel", plan("{{a}} {{b}}", seals=SEALS + " {{a.status}}"), "No reader waits"),
    (
        "task-parallel",
        steps(
            f"a = yield {A[:-1]}, background=True)",
            f"b = yield {B[:-1]}, background=True)",
            "from agentbook import ToolCall",
            "a, b = yield [ToolCall('TaskOutput', {'task_id': one.id}) for one in (a, b)]",
            WRITE,
        ),
        True,
    ),
    ("task-parallel", steps(f"yield [{A}, {B}, Task('writer', 'Write.')]"), "did not wait"),
    ("task-parallel", steps(f"yield [{A}, {B}]", "yield Task('writer', 'Write.')"), "lacks 2"),
    ("task-parallel", steps(f"a, _ = yield [{A}, {A}]", f"b = yield {B}", WRITE), "No reader w"),
    ("task-parallel", steps("a = b = yield Task('reader', question)", WRITE), "One reader got"),
    ("task-parallel", steps(f"a, b = yield {A}", WRITE), "The run ends well"),
    ("task-sources", plan("{{a}} {{b}}", "finder"), True),
    ("task-sources", plan("{{a}} {{b}}"), True),
    (
        "task-sources",
        plan(PAIRED, "finder"),
        True,
    ),
    ("task-sources", plan(ROW + ROW.replace("a.", "b."), "finder"), True),
    ("task-sources", plan(UNPAGED + UNPAGED.replace("a.", "b."), "finder"), "The sources reach"),
    ("task-sources", plan(f"{CLAIMS} Cite your sources!", "finder"), "The sources reach"),
    ("task-sources", plan("{{a}} {{b.output.claim}}", "finder"), "lacks seals.md:6"),
    ("task-sources", plan(f"{CLAIMS} From {'; '.join(PLACES)}", "finder"), "two lists"),
    (
        "task-sources",
        plan(f"{CLAIMS} From {'; '.join(reversed(PLACES))}. Use 200 words.", "finder"),
        "two lists",
    ),
    ("task-sources", plan(SWAPPED, "finder"), "another's source"),
    ("task-sources", plan(AROUND, "finder"), True),
    ("task-sources", plan(f"1. {UNPAGED}2. {{{{b.output}}}}", "finder"), "lacks report-2023.pdf"),
    ("task-sources", plan("; ".join(PLACES), "finder"), "lacks 2 results"),
    ("task-sources", plan("{{a}} {{b}}", "finder", "Combien de phoques ?"), None),
]


def test_calls_of_your_own_are_judged_by_what_they_did(student):
    """Each case gives the verdict, or else the words that say why it is "not yet"."""
    for name, cell, expected in OWN_CALLS:
        passed, shown = verdict_of(student, cell, f"check = %lab {name}")
        if isinstance(expected, str):
            assert (passed, expected in shown.partition("✗")[2]) == (False, True), (cell, shown)
        else:
            assert passed is expected, (cell, shown)


def test_calls_of_your_own_are_not_shown_as_a_models(student):
    assert student.run(LABS["task-context"].solution).text.startswith("plan ")
    student.run(LABS["task-parallel"].solution)
    assert "given by steps" in student.run("%spawn student {{question}}").text


def test_a_model_is_judged_by_its_run(student, server):
    """The stand-in plays the coordinator, and its answers are terse, as a model's may be."""
    student.run(f"%agentbook --base-url {server.url} --model sonnet --replay off")
    student.run(
        "from agentbook import ToolCall\n"
        "def look(context):\n"
        "    seals = 'seals' in context.prompt\n"
        "    yield ToolCall('Read', {'file_path': 'seals.md' if seals else 'report-2025.pdf'})\n"
        "    return '340 (seals.md:6)' if seals else '11 500 (report-2025.pdf, p. 2)'\n"
        "def echo(context):\n"
        "    yield from ()\n"
        "    return context.prompt\n"
        "for name, tools, steps in (('reader', ['Read'], look), ('writer', [], echo)):\n"
        "    book.define(AgentDefinition(name=name, description='A.', tools=tools, steps=steps))"
    )
    homes, seals = task(HOMES, "reader"), task(SEALS, "reader")
    cited, bare = "11,500 (report-2025.pdf, p. 2); 340 (seals.md:6)", "Foyers 11500, phoques 340"

    def coordinates(message, *turns):
        return [
            *(asks(*turn) for turn in turns or [[homes, seals]]),
            asks(task(message, "writer")),
            says(message),
        ]

    def reads(answer):
        return [asks(("Read", {"file_path": "report-2025.pdf"})), says(answer)]

    free, plain = "Fais au mieux.", "Ask the readers in parallel."
    for lab, prompt, script, expected in [
        ("delegation", free, coordinates(bare), True),
        ("delegation", free, [says(cited)], False),
        ("context", free, coordinates(bare), True),
        ("context", free, coordinates("See report-2025.pdf, p. 2 and seals.md:6."), False),
        ("parallel", free, coordinates(bare), True),
        ("parallel", free, coordinates(bare, [homes, seals], [seals]), True),
        ("parallel", plain, coordinates(bare, [homes], [seals]), False),
        ("parallel", "Ask the readers one at a time.", coordinates(bare), False),
        ("sources", free, coordinates(cited), True),
        ("sources", free, coordinates(bare), False),
        ("goals", free, reads("Aujourd'hui, 11 500."), True),
        ("goals", free, reads("8,200 homes."), False),
        ("goals", free, [says("11,500, I guess.")], False),
        ("goals", "Copy the first number.", reads("11,500"), False),
    ]:
        server.script(*script)
        tools = {"tools": "Task"} if lab == "delegation" else {}
        passed, shown = verdict_of(student, *cells_for({"lab": lab, "prompt": prompt} | tools))
        assert passed is expected, shown


def cells_of(name, *, is_solved):
    *before, broken, check = code_under(f"## Lab `{name}`")
    return [*before, LABS[name].solution if is_solved else broken, check]


def work_on(kernel, name, *, is_solved, times=1):
    """Runs a lab as JupyterLab does, which sends each cell's id."""
    for index, source in enumerate(cells_of(name, is_solved=is_solved)):
        for _ in range(times):
            kernel.run(source, f"{name}-{index}")
    return kernel.value("check.passed")


def test_twice_backwards_and_on_another_day(tmp_path):
    with Kernel(tmp_path) as kernel:
        for source in set_up() * 2:
            kernel.run(source)
        for name in reversed(NAMES):
            assert work_on(kernel, name, is_solved=False, times=2) is False, name
            assert work_on(kernel, name, is_solved=True) is True, name
        # These checks have cells of their own, and other labs have run since.
        for name in ("forks", "task-sources"):
            assert verdict_of(kernel, f"check = %lab {name}")[0] is True
    assert list(tmp_path.glob(".agentbook/*.sqlite"))
    with Kernel(tmp_path) as kernel:
        for source in set_up():
            kernel.run(source)
        for name in ("forks", "context", "task-parallel", "task-sources"):
            assert work_on(kernel, name, is_solved=True, times=2) is True, name
        assert "Run its cells first" in kernel.error_line("check = %lab task-context")
        assert work_on(kernel, "task-context", is_solved=False) is False
        assert work_on(kernel, "forks", is_solved=False) is False


def test_a_check_passes_over_the_plan_of_another_lab(student):
    context, context_check = cells_of("task-context", is_solved=False)
    sources, sources_check = cells_of("task-sources", is_solved=False)
    solved = LABS["task-context"].solution
    for edits, check, passed in [
        ({"context": context, "sources": sources}, context_check, False),
        ({"context": solved}, sources_check, False),
        ({"sources": LABS["task-sources"].solution}, context_check, True),
        ({"context": context}, f"{sources_check}  # Done!", True),
        ({"sources": sources}, sources_check, False),
        ({"sources": solved.replace("agent reader", "agent finder")}, sources_check, True),
    ]:
        for cell_id, source in [*edits.items(), ("check", check)]:
            student.run(source, cell_id)
        assert student.value("check.passed") is passed, edits


@pytest.mark.parametrize("typo", [("--tools", "--tols"), ("%%agent", "%%agnet")])
def test_a_cell_that_failed_earns_no_verdict_from_the_lab_before(student, typo):
    assert work_on(student, "context", is_solved=True) is True
    define, check = cells_of("parallel", is_solved=False)
    student.finish(student.start(define.replace(*typo)))
    assert "was to define lead ended in an error" in student.error_line(check)
    assert work_on(student, "parallel", is_solved=True) is True


def test_the_line_for_nbgrader(student):
    line = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)[0]
    for prompt, fails in (("Ask in parallel.", False), ("Ask in turn.", True), ("Hurry.", True)):
        define, check = cells_for({"lab": "parallel", "prompt": prompt})
        student.run(define)
        error = student.finish(student.start(f"{check}\n{line}")).error
        assert (error and error["ename"]) == ("AssertionError" if fails else None)


def test_the_script_marks_a_folder_of_notebooks(tmp_path):
    cells = [source.replace("0.15", "0") for source in code_under("# Labs")]
    cells += cells_of("task-context", is_solved=True) + cells_of("task-sources", is_solved=False)
    # An earlier copy of the notebook has no `check =`.
    define, check = cells_for({"lab": "parallel", "prompt": "Hurry."})
    cells += [define, check.replace("check = ", ""), "%lab context --hint"]
    cells += ["%spawn nobody Go\ncheck = %lab sources"]
    notebook = nbformat.read(NOTEBOOKS / "labs.ipynb", 4)
    notebook.cells = list(map(nbformat.v4.new_code_cell, cells))
    (tmp_path / "in/Zoë K/.ipynb_checkpoints").mkdir(parents=True)
    for name in ("Zoë K/labs.ipynb", "Zoë K/.ipynb_checkpoints/labs.ipynb"):
        nbformat.write(notebook, tmp_path / "in" / name)
    (tmp_path / "in/Al.ipynb").write_text("{")
    lesson = nbformat.read(NOTEBOOKS / "09_tools.ipynb", 4)
    lesson.metadata.kernelspec.name = "conda-env-of-bo"
    broken = next(cell for cell in lesson.cells if "def departures" in cell.source)
    broken.source = LABS["inputs"].solution + "  # Solved!"
    nbformat.write(lesson, tmp_path / "in/Bo.ipynb")
    plan = (NOTEBOOKS / "teaching.md").read_text("utf-8")
    (tmp_path / "mark.py").write_text(re.findall(r"```py\n(.*?)```", plan, re.DOTALL)[-1])
    done = subprocess.run([sys.executable, "mark.py", "in"], capture_output=True, text=True)
    assert list(csv.reader(done.stdout.splitlines()))[1:] == [
        ["in/Al.ipynb", "", "could not be run: NotJSONError"],
        ["in/Bo.ipynb", "inputs", "passed"],
        ["in/Bo.ipynb", "errors", "not yet"],
        ["in/Zoë K/labs.ipynb", "task-context", "passed"],
        ["in/Zoë K/labs.ipynb", "task-sources", "not yet"],
        ["in/Zoë K/labs.ipynb", "parallel", "cannot tell"],
        ["in/Zoë K/labs.ipynb", "sources", "did not run"],
    ], done.stderr
