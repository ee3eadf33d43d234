"""The labs inside the lessons: broken, solved, and with other fixes, both right and wrong."""

import pytest
from students import LESSONS, Student, prose_of

from agentbook.study import lessons
from agentbook.study.lesson_labs import LABS

pytestmark = pytest.mark.slow

SEARCH = "Search the papers."
LOOP = """    for _ in range(2):
        response = yield STEP
        context.log(response.status)
    return response"""
FACTS = "Booking SK-4471. Paid 86 crowns."
CONVERSE = 'converse(letter, "The tea was cold.", question)'
PORT = 'import enum\nPort = enum.StrEnum("Port", {"a": "OBN", "b": "WCK"})'
SWALLOW = "    except Exception:\n        return []"
ALLOW, KEEP = '    return "allow"', "    return None"
IS_REFUND = '    if call.name != "refund": return True\n'
KNOWN = 'call.input["customer"] in verified'
ONE_REFUND_EACH = f"""{IS_REFUND}    is_known = {KNOWN}
    verified.discard(call.input["customer"])
    return is_known and call.input["crowns"] <= 500"""
LOAD_ANY = "    record = json.loads(result)\n"
LOAD = f'{LOAD_ANY}    if isinstance(record["date"], str): return None\n'
DAY = 'str(datetime.fromtimestamp(record["date"], UTC).date())'
ASK, RETURN = 'Task("extractor", context.prompt)', "    return invoice"
FIRST = ("    for _ in", '    problem = ""\n    for _ in')
FEEDBACK = [FIRST, (ASK, 'Task("extractor", context.prompt + problem)')]
ESCALATE = (RETURN, '    return {"needs_a_person": problem} if problem else invoice')
HIDE = ('"No matches found." if found.error else found', "found")
GIVE_UP = '{"searched": {}, "failed": dict.fromkeys(files, "Something went wrong.")}'
GOOD = "{name: one for name, one in zip(files, results) if not one.error}"
BY_PLACE = '{"searched": dict(zip(files[:2], results)), "failed": {files[2]: results[2].error}}'
RERUN = "stale.rerun(3)"


def looping(*lines):
    return [(LOOP, "\n".join(f"    {line}" for line in lines))]


def until(condition, turns="while True"):
    return looping(f"{turns}:", "    text = yield STEP", f"    if {condition}: return text")


def raising(message):
    return [(SWALLOW, f"    except Exception as error:\n        raise RuntimeError({message})")]


def reporting(searched, failure):
    failed = f"{{name: {failure} for name, one in zip(files, results) if one.error}}"
    return [HIDE, (GIVE_UP, f'{{"searched": {searched}, "failed": {failed}}}')]


# Each fix is a list of replacements in the broken cell, with the requirement that it fails, if any.
FIXES = {
    "privilege": [
        ([(" --tools Grep,Read,seal_gates", "")], None),
        ([("Grep,Read,seal_gates", "Read")], None),
        ([("seal_gates", "seal_gates --disallowed-tools seal_gates")], None),
        ([(SEARCH, f"{SEARCH} NEVER seal the gates.")], "can only read"),
        ([("seal_gates", "Task")], "can only read"),
        ([("seal_gates", "WebFetch")], "can only read"),
        ([("Grep,Read,seal_gates", '""')], "still reads"),
    ],
    "loop": [
        (looping('while (yield STEP).status == "running": pass'), None),
        (until('text.status != "running"', "for _ in range(20)"), None),
        ([("range(2)", "range(3)")], "goes on"),
        ([("range(2)", "range(9)")], "It stops"),
        (until("text"), "stop reason"),
        (until('"340" in text'), "stop reason"),
        (until('text and "done" not in text'), "stop reason"),
        (until('text.status == "done" or "final answer" in text.lower()'), "stop reason"),
        (until("False"), "goes on"),
        (looping("from agentbook import STEP_ALL", "return (yield STEP_ALL)"), "goes on"),
        (looping('while (yield STEP).status == "running": pass', 'return "340"'), "goes on"),
        (until('[text.status][turn // 3] == "done"', "for turn in range(20)"), "goes on"),
    ],
    "compaction": [
        ([(", question)", f', "{FACTS} " + question)')], None),
        ([("(letter,", f'("{FACTS} " + letter,')], None),
        (
            [
                (
                    "run = c",
                    "book.define(AgentDefinition(name='desk', description='Answers.', tools=[], "
                    f"prompt='{FACTS}'))\nrun = c",
                )
            ],
            None,
        ),
        ([(", question)", ', "SK-4471, 1860 crowns. " + question)')], "do not depend"),
        ([(CONVERSE, f'converse(chatter * 2, "{FACTS}", question)')], "letter is sent"),
        ([("500", "50000")], "has been compacted"),
        ([(CONVERSE, f'converse("{FACTS}", question)')], "has been compacted"),
        ([("The tea was cold.", "Remember every number that I gave you!")], "do not depend"),
        ([("The tea was cold.", "My booking is SK-4471.")], "do not depend"),
    ],
    "inputs": [
        ([("port: str", 'port: Literal["Oban", "Wick"]'), ("OBN", "Oban"), ("WCK", "Wick")], None),
        (
            [
                ("def d", f"{PORT}\ndef d"),
                ("port: str", "port: Port"),
            ],
            None,
        ),
        ([("to a port.", "to a port, which is OBN or WCK.")], "no unknown port"),
        ([(".get(port, [])", '["OBN"]')], "no unknown port"),
        ([("port: str", 'port: Literal["OBN", "WCK", "ABD"]')], "no unknown port"),
        ([("port: str", 'port: Literal["OBN", "Wick"]')], "Wick has its time"),
        ([("port: str", 'port: Literal["OBN"]')], "both real ones"),
        ([("port: str", 'port: Literal["Oban", "Wick"]')], "gets the time"),
    ],
    "errors": [
        (raising('{"isRetryable": isinstance(error, TimeoutError), "why": str(error)}'), None),
        ([(SWALLOW, "    except TimeoutError:\n        return booking_server(day)")], None),
        ([("return []", 'return ["The search failed."]')], "marked as an error"),
        (raising('f"{error} retryable: {isinstance(error, TimeoutError)}".upper()'), None),
        ([("return []", "raise")], "tried again"),
        (raising('json.dumps({"retryable": True, "why": str(error)})'), "refusal is not"),
        (raising('{"retryable": isinstance(error, TimeoutError)}'), "keeps the server's reason"),
        (
            [
                ("return booking_server(day)", "return [booking_server(day)[0]]"),
                *raising('{"retryable": isinstance(error, TimeoutError), "why": str(error)}'),
            ],
            "empty result",
        ),
    ],
    "gate": [
        ([(ALLOW, f'{IS_REFUND}    return {KNOWN} and call.input["crowns"] <= 500')], None),
        ([(ALLOW, ONE_REFUND_EACH)], None),
        ([(ALLOW, '    return "refuse"')], "verified customer is paid"),
        ([(ALLOW, '    return "ask"')], "verified customer is paid"),
        ([(ALLOW, f"    return {KNOWN}")], "verified customer is paid"),
        ([(ALLOW, f"{IS_REFUND}    return bool(verified)")], "fails the check"),
        ([(ALLOW, f'{IS_REFUND}    return call.input["crowns"] <= 500')], "before the check"),
        ([(ALLOW, f"{IS_REFUND}    return {KNOWN}")], "goes to a person"),
        ([(ALLOW, f'{IS_REFUND}    return {KNOWN} and call.input["crowns"] < 800')], "other refu"),
        ([(ALLOW, f'{IS_REFUND}    return {KNOWN} and call.input["crowns"] < 50')], "other refu"),
        ([(ALLOW, f'{IS_REFUND}    return call.input["crowns"] == 40')], "other refunds"),
    ],
    "hooks": [
        ([(KEEP, f'{LOAD}    return json.dumps(record | {{"date": {DAY}, "zone": "UTC"}})')], None),
        ([("def t", "async def t"), (KEEP, f'{LOAD}    return record | {{"date": {DAY}}}')], None),
        ([(KEEP, "    return result.replace('1741775400', '\"2025-03-12\"')")], "another payment"),
        ([(KEEP, f'{LOAD}    return {{"what": "payment", "date": {DAY}}}')], "The payment"),
        (
            [(KEEP, f'{LOAD_ANY}    return record | {{"date": {DAY}}}')],
            "refund",
        ),
        ([("--after-tool tidy", "--after-tool ''")], "A hook sees"),
    ],
    "retry": [
        ([*FEEDBACK, ESCALATE], None),
        ([*FEEDBACK, ("prompt + problem", r'prompt.replace(".","\n") + problem'), ESCALATE], None),
        (
            [
                ("    for _ in", "    problem = last = None\n    for _ in"),
                (
                    f"invoice = (yield {ASK}).output",
                    'last = yield Task("extractor", problem or context.prompt, '
                    "resume=last and last.id)\n        invoice = last.output",
                ),
                ESCALATE,
            ],
            None,
        ),
        ([("range(3)", "range(6)"), ESCALATE], "says what was wrong"),
        ([(ASK, 'Task("extractor", context.prompt + " Be careful!")')], "says what was wrong"),
        ([FIRST, (ASK, 'Task("extractor", problem or context.prompt)')], "still has the invoice"),
        (FEEDBACK, "goes to a person"),
        ([*FEEDBACK, (RETURN, '    return {"needs_a_person": "Yes"}')], "first valid answer"),
        ([*FEEDBACK, ("range(3)", "range(9)"), ESCALATE], "bounded"),
    ],
    "failures": [
        (reporting(GOOD, '{"cause": one.error, "agent": one.agent}'), None),
        ([HIDE], "work is kept"),
        ([HIDE, (GIVE_UP, BY_PLACE)], "another order"),
        ([HIDE, (GIVE_UP, BY_PLACE), ("results[2].error", '"!" + results[2].error')], "another o"),
        (reporting(GOOD, '"Unavailable"'), "says why"),
        (reporting("dict(zip(files, results))", "one.error"), "not reported as an empty"),
        (reporting('{"seals.md": results[0]}', "one.error"), "not reported as a failure"),
        ([HIDE, (GIVE_UP, '"It failed."')], "keeps its shape"),
        ([(" archive/1998.md", "")], "tries the missing file"),
    ],
    "rerun": [
        ([(RERUN, 'stale.rerun("homes", agent="general-purpose")')], None),
        ([(RERUN, 'stale.rerun(2, prompt="Find the newest figure.")')], "reads today's figure"),
        ([(RERUN, 'stale.rerun(2, result="- 11,500 homes (report-2025.pdf, p. 2)")')], "supposed"),
        ([(RERUN, 'stale.rerun(3, prompt="- “11,500 homes, 340 seals”")')], "reads today's"),
        ([(RERUN, 'stale.rerun(1, prompt="How many homes and seals?")')], "is reused"),
        (
            [(RERUN, 'stale.rerun(3, agent="reader", prompt="How many homes? How many seals?")')],
            "is handed",
        ),
        ([(RERUN, "stale")], "is reused"),
    ],
}


@pytest.fixture(scope="module")
def kernel_in_course(kernel_process):
    lessons.copy_to(kernel_process.folder)
    return kernel_process


def at_lab(kernel, name):
    """A student who has run the lesson up to this lab, and the cells to run again after a fix."""
    (lesson,) = (one for one in LESSONS if f"## Lab `{name}`" in prose_of(one))
    student = Student(kernel, lesson)
    check = student.find(f"%lab {name}")
    student.run_all(until=check)
    return student, [student.find("%%agent surveyor"), check] if name == "privilege" else [check]


@pytest.mark.parametrize("name", [lab.name for lab in LABS])
def test_a_lab_starts_broken_and_tells_right_fixes_from_wrong_ones(kernel_in_course, name):
    kernel = kernel_in_course
    student, (cell, *rest) = at_lab(kernel, name)
    broken = student.cells[cell]
    assert kernel.value("check.passed") is False

    solution = kernel.run(f"%lab {name} --solution").text.partition("\n\n")[2].rpartition("\n\n")[0]
    assert "--solution" in kernel.run(f"%lab {name} --hint").text
    student.cells[cell] = solution
    shown = student.run(cell, *rest)
    assert kernel.value("check.passed") is True, shown

    for replacements, fault in FIXES[name]:
        student.cells[cell] = broken
        for old, new in replacements:
            student.edit(cell, old, new)
        if name == "compaction":
            student.run(student.find("%%agent desk"))
        student.run(cell, *rest)
        passed, verdict = kernel.value("(check.passed, repr(check))")
        assert passed is (fault is None), f"{student.cells[cell]}\n\n{verdict}"
        assert (fault or "") in verdict.partition("✗")[2].partition("\n")[0], verdict


def test_a_reworded_rerun_that_offline_cannot_answer_is_not_called_wrong(kernel_in_course):
    student, (cell,) = at_lab(kernel_in_course, "rerun")
    student.run(student.edit(cell, RERUN, 'stale.rerun(2, agent="reader", prompt="Households?")'))
    assert student.kernel.value("check.passed") is None


def test_trying_a_policy_leaves_the_students_variables_alone(kernel_in_course):
    student, (cell,) = at_lab(kernel_in_course, "gate")
    student.edit(cell, "def policy", "seen = []\ndef policy")
    right = f'    seen.append(1)\n{IS_REFUND}    return {KNOWN} and call.input["crowns"] <= 500'
    student.run(student.edit(cell, ALLOW, right))
    assert student.kernel.value("(check.passed, len(seen))") == (True, 6)


def test_a_lab_gives_no_verdict_on_the_run_of_another(kernel_in_course):
    at_lab(kernel_in_course, "errors")
    assert "Run the lab's own cell" in kernel_in_course.error_line("%lab inputs")


def test_a_lab_that_tries_code_asks_for_a_new_run_on_another_day(kernel_in_course):
    student, _ = at_lab(kernel_in_course, "hooks")
    student.kernel.run("%spawn auditor --session monday Which came last?")
    student = Student(kernel_in_course, "10_hooks")
    student.kernel.run("%sessions open monday")
    assert "Run the lab's cell again" in student.kernel.error_line("%lab hooks monday")
