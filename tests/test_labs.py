"""Each lab, from the cells of its own notebook."""

import re

import pytest
from kernels import START_OVER
from mark_wordings import code_under, set_up

LEAD = '%%agent lead --tools Task(reader, writer) --description "Leads."\n'
RESEARCHER = '%%agent researcher --tools Grep,Read --description "Researches."\n'
BRIEF, FULL = "Ask the writer again. Hand it a summary.", "Ask the writer again. Attach them."

BROKEN = {
    "delegation": "The coordinator can delegate\n  lead has Grep, Read.",
    "context": "The writer is told what each reader found",
    "parallel": "No reader waits for another\n  2 readers were asked for in 2 responses",
    "sources": "The sources reach the writer\n  Its message lacks report-2023.pdf, p. 2",
    "goals": "The prompt is no script\n  researcher is given steps and no goal",
    "forks": "Neither strategy sees the other",
    "task-context": (
        "A writer works once the readers have ended\n  writer did not wait for “read_homes”"
    ),
    "task-parallel": "No reader waits for another\n  2 readers were asked for in 2 responses",
    "task-sources": "The sources reach the writer\n  Its message lacks report-2023.pdf, p. 2",
}
OTHER_SOLUTIONS = [
    (
        "delegation",
        "%%agent lead\n---\ndescription: Leads.\ntools: Read, Agent\n---\nAsk readers.",
    ),
    ("context", LEAD + "Readers first. Afterwards pass the writer everything that they report."),
    ("context", LEAD + "Readers first. Then give the writer a summary."),
    ("parallel", LEAD + "Never work one at a time. The writer comes last."),
    ("sources", LEAD + "When the readers are done, attach what they said for the writer."),
    ("goals", RESEARCHER + "Find out the present state. Prefer the newest report, and cite it."),
    ("goals", RESEARCHER + "Answer from the papers. If figures differ, give all with dates."),
    (
        "forks",
        f"a = %fork study a --at 1\nb = %fork study b --at 1\na.send({BRIEF!r})\nb.send({FULL!r})",
    ),
    (
        "forks",
        f"%fork study one --at 1\n%fork study two --at 1\n"
        f"%spawn lead --session one {BRIEF}\n%spawn lead --session two {FULL}",
    ),
]
NEAR_MISSES = [
    ("delegation", '%%agent lead --tools Read --description "Leads."\nYou MUST use Task.', "can"),
    ("delegation", LEAD.replace("reader, ", "") + "Ask the readers.", "Subagents do the reading"),
    ("context", LEAD + "Be thorough! Tell the writer nothing.", "is told what"),
    ("context", LEAD.replace(", writer", "") + "Hand the writer the findings.", "A writer works"),
    ("parallel", LEAD + "Be quick. Ask the readers in turn.", "No reader waits"),
    ("sources", LEAD + "Ask the writer! Hand it a summary.", "The sources reach"),
    ("forks", f"%%fork study --at 1\n@a: {BRIEF}\n@b: {BRIEF}", "Both have the same prompt"),
    ("forks", f"a = %fork study a --at 1\na.send({BRIEF!r})\na.send({FULL!r})", "Neither"),
    ("forks", f"%spawn lead {BRIEF}\n%spawn lead {FULL}", "One starts from nothing"),
    ("goals", RESEARCHER + "Search for the keywords. Copy the first number.", "is no script"),
    ("forks", f"%%fork study --at 1\n@a: {BRIEF}\n@b --system Lead.: {FULL}", "system prompts"),
    ("forks", f"%%fork study\n@a: {BRIEF}\n@b: {FULL}", "It has 3 turns"),
    (
        "forks",
        f"%spawn lead --session study --at 1 {BRIEF}\n%spawn lead --session study --at 1 {FULL}",
        "Each runs in a fork",
    ),
]


@pytest.fixture
def attempt(kernel_process):
    """Runs a lab as it starts, then with a cell in the place of the broken one."""
    kernel = kernel_process

    def run(name, fix=None):
        kernel.run(START_OVER)
        *before, broken, check = code_under(f"## Lab `{name}`")
        for source in (*set_up(), *before, broken, *([check, fix] if fix else [])):
            kernel.run(source)
        return kernel.run(check).outputs[-1]["text/plain"]

    return run


@pytest.mark.parametrize(
    "name", [pytest.param(one, marks=[pytest.mark.slow] * ("-" in one)) for one in BROKEN]
)
def test_a_lab_starts_broken_and_its_own_solution_mends_it(attempt, kernel_process, name):
    verdict = attempt(name)
    assert verdict.startswith(f"Lab {name}: Not yet")
    assert f"✗ {BROKEN[name]}" in verdict
    assert f"%lab {name} --hint" in verdict
    solution = kernel_process.run(f"%lab {name} --solution").text.split("\n\n")[1]
    hint = kernel_process.run(f"%lab {name} --hint").text
    assert "--solution" in hint
    assert solution.splitlines()[-1] not in hint + verdict
    assert attempt(name, solution).startswith(f"Lab {name}: Passed")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "fix"), OTHER_SOLUTIONS)
def test_another_wording_passes(attempt, name, fix):
    assert attempt(name, fix).startswith(f"Lab {name}: Passed")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "fix", "fault"), NEAR_MISSES)
def test_a_fix_that_does_not_work_is_told_what_is_still_wrong(attempt, name, fix, fault):
    assert fault in re.split("\n[✗?] ", attempt(name, fix))[1]


def test_a_check_wants_a_run_of_the_agents_as_they_are(attempt, kernel_process):
    attempt("parallel")
    kernel_process.run(LEAD + "Ask in parallel.")
    assert "lead has changed since that run" in kernel_process.error_line("%lab parallel")
    kernel_process.run(
        "mine = get_ipython().run_line_magic('agentbook', '').spawn('lead', question)"
    )
    assert "Passed" in kernel_process.run("%lab parallel mine").text


def test_slips_and_the_list(kernel):
    assert "Run its cells first" in kernel.error_line("%lab context")
    assert "Did you mean 'parallel'?" in kernel.error_line("%lab paralel")
    listed = re.findall(r"^[\w-]+", kernel.run("%lab").text, re.MULTILINE)
    assert listed[1 : len(BROKEN) + 1] == list(BROKEN)
    assert kernel.ask("complete", "%lab so")["matches"] == ["sources"]
    assert kernel.ask("complete", "check = %lab task-p")["matches"] == ["task-parallel"]


def test_a_run_that_was_cut_short_does_not_pass(kernel):
    kernel.run("%agentbook --agents 1\n%spawn lead FANOUT 2")
    assert "✗ The run ends well\n  It is limited" in kernel.run("%lab delegation").text


def test_what_an_agent_wrote_stays_text_in_the_verdict(attempt, kernel_process):
    attempt("goals", RESEARCHER + "Search <img src=x>\nOpen it\nCopy it")
    assert "&lt;img src=x&gt;" in kernel_process.run("%lab goals").html


def test_the_verdict_is_a_value_that_is_shown_once(attempt, kernel_process):
    kernel = kernel_process
    attempt("parallel")
    for cell in ("%lab parallel", "check = %lab parallel", "check = %lab parallel\ncheck", "check"):
        assert kernel.run(cell).text.count("Lab parallel: Not yet") == 1
    assert kernel.value("(check.lab, check.passed, bool(check))") == ("parallel", False, False)
    for prompt, passed in (("Ask in parallel.", True), ("Vite, tous les lecteurs.", None)):
        kernel.run(LEAD + prompt)
        kernel.run("%spawn lead {{question}}\ncheck = %lab parallel")
        assert kernel.value("[check.passed, bool(check)]") == [passed, passed is True]
    assert "Cannot tell without a language model" in kernel.run("check").html
