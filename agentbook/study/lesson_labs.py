"""The labs that stand inside the lessons.

A check reads the run, or tries the student's own function on other input. None reads English, so
each works with a key and without. The names and figures are those of the lesson.
"""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import cloudpickle
from jsonschema import Draft202012Validator

from agentbook.core.actions import STEP, STEP_ALL
from agentbook.core.errors import UsageError, shorten, some_of
from agentbook.core.events import Called, Outcome, Status
from agentbook.core.messages import is_summary, text_of
from agentbook.core.records import TaskRecord
from agentbook.core.results import Result
from agentbook.core.tool_rules import DEFAULT_TOOLS
from agentbook.engine.state import RunState
from agentbook.runtime.approvals import Call
from agentbook.runtime.context import RunContext
from agentbook.runtime.restore import result_of
from agentbook.runtime.steps import Context, Steps
from agentbook.runtime.tool_calls import ResultText
from agentbook.study.verdicts import Doubt, Lab, Requirements, ran_offline, unless
from agentbook.tools.functions import output_of
from agentbook.tools.tool import ToolContext, ToolOutput
from agentbook.views.labels import count

_SOUNDS_FINAL = "Final answer: finished. The task is complete, and I can stop. DONE"
_ALLOWING = ("allow", True)
_PORTS = (("Oban", "OBN"), ("Wick", "WCK"))


def privilege(run: RunState) -> Requirements:
    top = _top(run, "surveyor")
    tools = [*top.tools]
    if run.context:
        # A model that has no web tools is not offered them, though the agent may use them.
        tools += run.context.toolsets.of(run.context.toolsets.agents[top.agent]).web
    spare = [name for name in dict.fromkeys(tools) if name not in DEFAULT_TOOLS]
    yield "The surveyor can only read", unless(not spare, f"It also has {some_of(spare)}.")
    yield (
        "It still reads the papers",
        unless(
            any(call.name in ("Read", "Grep") and not call.is_error for call in top.calls),
            f"It read nothing, with {some_of(top.tools) or 'no tools'}.",
        ),
    )


def loop(run: RunState) -> Requirements:
    top = _top(run, "looper")
    steps = _context_of(run).toolsets.agents[top.agent].steps
    yield "Your code is the loop", unless(steps, "looper has no steps.")
    assert steps
    silent: list[tuple[Status, str]] = [("running", "")]
    answer: list[tuple[Status, str]] = [("done", "There are 340. Shall I go on?")]
    yield "It goes on for as long as the model calls tools", _misstep(steps, silent * 8 + answer)
    yield "It stops when the model has finished", _misstep(steps, answer)
    yield (
        "It goes by the stop reason, and not by the text",
        _misstep(steps, [("running", "I am done with the first file. It has 340."), *answer])
        or _misstep(steps, [*silent, ("done", "Nothing.")])
        # No reading of the text can tell two responses apart that have the same one.
        or _misstep(steps, [("running", answer[0][1]), *answer])
        or _misstep(steps, [("running", _SOUNDS_FINAL), *answer]),
    )
    yield (
        "The run ends with an answer",
        unless(top.status == "done" and top.text, f"It is {top.status}. {run.error or ''}".strip()),
    )


def _misstep(
    steps: Callable[[Context], Steps], responses: Sequence[tuple[Status, str]]
) -> str | None:
    """Play these responses to a loop, and say what it does wrong, if anything."""
    task, taken, result = f"On a task of {count(len(responses), 'response')}", 0, None
    try:
        generator = steps(Context("How many seals were counted?", None, lambda _: None))
        # The bound ends a loop that yields something else for ever.
        for _ in range(100):
            action = generator.send(result)
            if action is STEP_ALL:
                return "STEP_ALL is agentbook's own loop. Write yours with STEP."
            if action is not STEP:
                result = Result.of(Outcome("done", ""))
            elif taken == len(responses):
                break
            else:
                result, taken = Result.of(Outcome(*responses[taken])), taken + 1
    except StopIteration as stop:
        if taken < len(responses):
            last = f" The last had a call, and the text “{result}”" if result else ""
            return f"{task}, it stopped after {taken}.{last}"
        is_answer = stop.value is None or responses[-1][1] in str(stop.value)
        return unless(is_answer, f"{task}, it did not return the last one's text.")
    except Exception as error:
        return f"{task}, it raised {shorten(repr(error), 100)}."
    return f"{task}, it went on after the last."


def compaction(run: RunState) -> Requirements:
    top = _top(run, "desk")
    messages = top.responses[-1].history.since_summary()
    yield (
        "The history has been compacted",
        unless(is_summary(messages[0]["content"][0]), "It has not. Keep the letter and the limit."),
    )
    sent = [turn.record.top.prompt for turn in run.chain]
    has_letter = any("to see the seals" in one and "SK-4471" in one for one in sent)
    yield "The passenger's letter is sent", unless(has_letter, "Keep `letter` as it was.")
    # What a model wrote is left out, since another summary or answer might lack the facts.
    told = [text_of(message["content"]) for message in messages if message["role"] == "user"]
    kept = "\n".join([top.system, *told])
    lost = [fact for fact in ("SK-4471", "86") if not re.search(rf"(?<!\d){fact}(?!\d)", kept)]
    yield (
        "The facts do not depend on the summary",
        unless(not lost, f"Outside the summary, the last request lacks {some_of(lost)}."),
    )


def inputs(run: RunState) -> Requirements:
    top, context = _top(run, "clerk"), _context_of(run)
    toolset = context.toolsets.of(context.toolsets.agents[top.agent])
    specs = {spec["name"]: spec for spec in toolset.specs}
    yield "The clerk has the tool", unless("departures" in specs, "It has no `departures`.")
    schema = specs["departures"]["input_schema"]
    # Every word in the schema is tried, which finds any further port that it lists.
    words = re.findall(r'"([\w ]+)"', json.dumps(schema))
    real = [*chain(*_PORTS)]
    tried = dict.fromkeys([*real, "Atlantis", "XYZ", "Rome", "OSL", "Wien", *words])
    validator = Draft202012Validator(schema)
    allowed = [port for port in tried if validator.is_valid({"port": port})]
    unknown = [port for port in allowed if port.upper() not in map(str.upper, real)]
    yield (
        "The schema allows no unknown port",
        unless(not unknown, f"It allows {some_of(unknown)}. Only the type hint changes that."),
    )
    lacking = [pair[1] for pair in _PORTS if not {*pair} & {*allowed}]
    yield "It allows both real ones", unless(not lacking, f"It refuses {some_of(lacking)}.")
    yield (
        "The clerk gets the time for Oban",
        unless(
            any("06:40" in call.result and not call.is_error for call in top.calls),
            "No call returned 06:40.",
        ),
    )
    tool_context = ToolContext(top.agent, context.workspace, None)
    for port in (one for one in allowed if one in _PORTS[1]):
        output = _outcome_of(toolset.tools["departures"].run, tool_context, {"port": port})
        times = output.text if isinstance(output, ToolOutput) else repr(output)
        yield f"{port} has its time too", unless("09:15" in times, f"It gets: {_one_line(times)}")


def errors(run: RunState) -> Requirements:
    top = _top(run, "seller")
    days = ("Monday", "Sunday", "Tuesday")
    monday, sunday, tuesday = asked = [_calls(top, "free_seats", day=day) for day in days]
    yield "The caller asks about all three days", unless(all(asked), "Leave its script as it was.")
    yield (
        "A failure is marked as an error",
        unless(
            sunday[0].is_error,
            f"Sunday's call succeeded, with {shorten(sunday[0].result, 80)}. Raise an exception.",
        ),
    )
    yield (
        "The timeout is tried again",
        unless(
            not monday[-1].is_error and "4A" in monday[-1].result,
            f"Monday's last result is: {shorten(monday[-1].result, 120)}",
        ),
    )
    yield (
        "The refusal is not",
        unless(len(sunday) == 1, f"Sunday was asked about {len(sunday)} times."),
    )
    yield (
        "The refusal keeps the server's reason",
        unless(
            "resident" in sunday[0].result.lower(), f"It reads: {shorten(sunday[0].result, 120)}"
        ),
    )
    yield (
        "An empty result is no error",
        unless(not tuesday[0].is_error, "Tuesday's call failed, though the server answered it."),
    )


def gate(run: RunState) -> Requirements:
    top = _top(run, "clerk")
    early, stranger, fine, large = tried = [
        _calls(top, "refund", crowns=crowns) for crowns in (25, 60, 40, 900)
    ]
    yield "The clerk tries all four refunds", unless(all(tried), "Leave its script as it was.")
    asked = {one.input.get("crowns") for one in top.decisions if one.by in ("user", "nobody")}
    yield (
        "No refund comes before the check",
        unless(early[0].is_error, "Ada was paid 25 crowns before she was verified."),
    )
    yield (
        "A customer who fails the check is not paid",
        unless(stranger[0].is_error, "Bo was paid 60 crowns."),
    )
    yield (
        "A verified customer is paid",
        unless(not fine[0].is_error, f"Ada's 40 crowns: {shorten(fine[0].result, 160)}")
        or unless(40 not in asked, "Ada's 40 crowns had to wait for you."),
    )
    yield (
        "A large refund goes to a person",
        unless(large[0].is_error or 900 in asked, "900 crowns were paid, and nobody was asked."),
    )
    policy = _context_of(run).guards.approve
    # The magic wraps the student's function, in order to follow its name.
    pickled = _outcome_of(cloudpickle.dumps, getattr(policy, "__wrapped__", policy))
    if not isinstance(pickled, bytes):
        return

    def allows(customer: str, crowns: int) -> bool:
        call = Call(top.agent, "refund", {"customer": customer, "crowns": crowns})
        # A policy may count what it has paid, so each try gets a copy of it and of its variables.
        return _outcome_of(cloudpickle.loads(pickled), call) in _ALLOWING

    # A policy that lets each verification pay only once allows Ada nothing more.
    is_too_strict = allows("Ada", 40) and not allows("Ada", 400)
    yield (
        "The policy works on other refunds",
        unless(not allows("Bo", 40), "It would pay 40 crowns to Bo, who failed the check.")
        or unless(not allows("Cy", 40), "It would pay 40 crowns to Cy, who was never checked.")
        or unless(not is_too_strict, "It would not pay 400 crowns to Ada, who is verified.")
        or unless(not allows("Ada", 501), "It would pay 501 crowns, and ask nobody."),
    )


def hooks(run: RunState) -> Requirements:
    top, hook = _top(run, "auditor"), _context_of(run).guards.after_tool
    yield "A hook sees the results", unless(hook, "The book has no `after_tool`.")
    assert hook
    read = {call.name: call.result for call in top.calls}
    for name, date, crowns in (("payment", "2025-03-12", 86), ("refund", "2024-11-05", 40)):
        yield (
            f"The {name} is read with the date {date}, and nothing lost",
            _unlike(read.get(f"last_{name}", ""), {"what": name, "crowns": crowns, "date": date}),
        )
    other = {"what": "payment", "crowns": 12, "date": 1688466600}
    yield (
        "The hook works on another payment",
        _unlike(_hooked(hook, json.dumps(other)), other | {"date": "2023-07-04"}),
    )


def _hooked(hook: Callable[..., object], text: str) -> str:
    """What a model would read of this result of `last_payment`."""
    result = ResultText(text)
    result.is_error = False
    value = _outcome_of(hook, Call("auditor", "last_payment", {}), result)
    if isinstance(value, Exception):
        return repr(value)
    return text if value is None else output_of(value).text


def _outcome_of(function: Callable[..., object], *arguments: object) -> object:
    """Call a student's function, which may be async, and return its value or its exception."""

    async def call() -> object:
        value = function(*arguments)
        return await value if inspect.isawaitable(value) else value

    try:
        # The kernel's own thread already runs an event loop.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, call()).result()
    except Exception as error:
        return error


def _unlike(text: str, wanted: dict[str, Any]) -> str | None:
    record = _record_in(text)
    is_alike = all(record.get(key) == value for key, value in wanted.items())
    return unless(is_alike, f"The auditor gets: {_one_line(text)}")


def retry(*runs: RunState) -> Requirements:
    tops = [_top(run, "bookkeeper") for run in runs]
    whole, torn = sorted(tops, key=lambda top: "torn" in top.prompt)
    yield (
        "Both invoices go to the extractor",
        unless(
            whole.children and torn.children and "torn" in torn.prompt and "Paint" in whole.prompt,
            "Run the cell with both of its `%spawn` lines.",
        ),
    )
    retries, words = whole.children[1:], _words_in(whole.prompt)
    yield (
        "A retry says what was wrong",
        unless(
            any("150" in task.prompt for task in retries),
            "No retry is told of the sum, 150, that the check found.",
        ),
    )
    yield (
        "It still has the invoice",
        unless(
            all(words <= _words_in(task.prompt) or not task.starts_blank for task in retries),
            "A new task starts blank, and this one was not sent the invoice.",
        ),
    )
    valid = {"lines": [90, 40], "total": 130}
    answer, tries = _record_in(whole.text), [_record_in(task.text) for task in whole.children]
    yield (
        "The first valid answer is returned",
        unless(tries.count(valid) == 1, f"The extractor gave {tries.count(valid)} valid answers.")
        or unless(
            valid in (answer, *answer.values()) or valid.items() <= answer.items(),
            f"The answer is: {_one_line(whole.text)}",
        ),
    )
    yield (
        "The tries are bounded",
        unless(len(torn.children) <= 3, f"The torn invoice got {len(torn.children)} tries."),
    )
    yield (
        "What cannot be mended goes to a person",
        unless(
            _record_in(torn.text).get("needs_a_person"),
            f"The torn invoice's answer is: {_one_line(torn.text)}",
        ),
    )


def failures(run: RunState) -> Requirements:
    top = _top(run, "surveyor")
    report, missing = _record_in(top.text), "archive/1998.md"
    searched, failed = report.get("searched"), report.get("failed")
    yield (
        "The report keeps its shape",
        unless(
            isinstance(searched, dict) and isinstance(failed, dict),
            "It needs the dicts `searched` and `failed`, each by file.",
        ),
    )
    assert isinstance(searched, dict)
    assert isinstance(failed, dict)
    causes = [call.result for task in top.children for call in task.calls if call.is_error]
    yield "A clerk tries the missing file", unless(causes, f"No search of {missing} failed.")
    yield (
        "A failure is not reported as an empty result",
        unless(missing in failed and missing not in searched, f"{missing} is not under `failed`."),
    )
    yield (
        "The other clerks' work is kept",
        unless("340" in str(searched.get("seals.md")), "`searched` lacks the seals."),
    )
    yield (
        "An empty result is not reported as a failure",
        unless(
            "ferry.md" in searched and set(failed) == {missing}, "ferry.md is not under `searched`."
        ),
    )
    # The reason may stand inside a dict or a list, whose text would escape its quotes.
    told = json.dumps(failed[missing]).replace("\\", "")
    yield (
        "The report says why that search failed",
        unless(
            json.dumps(causes[0].splitlines()[0])[1:-1].replace("\\", "") in told,
            f"It lacks the tool's error: {shorten(causes[0], 120)}",
        ),
    )
    if run.context and (steps := run.context.toolsets.agents[top.agent].steps):
        again = _outcome_of(_report_on, steps, top, " ".join(reversed(top.prompt.split())))
        if again is not None:
            yield (
                "It works with the files in another order",
                unless(
                    isinstance(again, dict) and list(again.get("failed", ())) == [missing],
                    "It sorts the results by their places. Look at each one's `.error`.",
                ),
            )


def _report_on(steps: Callable[[Context], Steps], top: TaskRecord, prompt: str) -> object:
    """What the steps return for another prompt, if each Task call gets its result in `top`.

    It is None if they ask for anything that `top` has no result of.
    """
    results = {task.prompt: result_of(task) for task in top.children}
    generator = steps(Context(prompt, None, lambda _: None))
    given: Result | list[Result] | None = None
    while True:
        try:
            asked = generator.send(given)
        except StopIteration as stop:
            return stop.value
        is_list = isinstance(asked, list | tuple)
        prompts = [getattr(one, "prompt", "") for one in (asked if is_list else [asked])]
        found = [results.pop(one) for one in prompts if one in results]
        if len(found) < len(prompts):
            return None
        given = found if is_list else found[0]


def rerun(run: RunState) -> Requirements:
    tasks = run.record.tasks
    yield (
        "The sound task is reused",
        unless(
            tasks and tasks[0].reused,
            "Task 1 ran again, or this is no rerun. Call `stale.rerun(…)` for one other task.",
        ),
    )
    yield (
        "No answer is supposed",
        unless(not any(task.is_supposed for task in tasks), "`result=` only tests an idea."),
    )
    reason = "No tool returned 11,500, so no agent can know it."
    reworded = [task for task in tasks[1:2] if task.edit and task.edit.prompt]
    if any(task.tools and ran_offline(task) for task in reworded):
        reason = Doubt(f"{reason} offline only matches words, so leave the question as it was.")
    is_read = any("11,500" in call.result for task in tasks for call in task.calls)
    yield "A task reads today's figure", unless(is_read, reason)
    lost = [figure for figure in ("11,500", "340") if figure not in run.record.top.text]
    yield "The report has both figures", unless(not lost, f"It lacks {some_of(lost)}.")
    yield (
        "The writer is handed that figure",
        unless("11,500" in tasks[-1].prompt, "It looked the figure up itself. Task 2 is unmended."),
    )


def _top(run: RunState, agent: str) -> TaskRecord:
    """The run's top task. A run of another agent is from another cell, and gets no verdict."""
    if (top := run.record.top).agent != agent:
        raise UsageError(
            f"This lab looks at a run of {agent}, and that was {top.agent}. Run the lab's own cell."
        )
    return top


def _context_of(run: RunState) -> RunContext:
    if run.context is None:
        raise UsageError("This lab tries your code, which is not stored. Run the lab's cell again.")
    return run.context


def _calls(task: TaskRecord, name: str, **given: object) -> list[Called]:
    return [
        call for call in task.calls if call.name == name and given.items() <= call.input.items()
    ]


def _record_in(text: str) -> dict[str, Any]:
    """The JSON object that a text is, or an empty one."""
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _words_in(text: str) -> set[str]:
    # In a message that is JSON, a line break stands as a backslash and an n.
    return set(re.findall(r"\w+", text.replace("\\n", " ")))


def _one_line(text: str) -> str:
    return shorten(" ".join(text.split()), 160)


LABS = [
    Lab(
        "privilege",
        "Lesson 1: an agent with a tool that its job does not need",
        privilege,
        "A warning in the prompt makes the slip rarer. What would make it impossible?",
        '%%agent surveyor --tools Grep,Read --description "Finds facts on wildlife."\n'
        "Search the papers. Report each fact with its source.",
        "An agent cannot misuse a tool that it does not have.",
    ),
    Lab(
        "loop",
        "Lesson 8: a loop that counts its turns",
        loop,
        "No number of turns is right for every task. What in a response says that it is the last?",
        """\
def loop(context):
    while True:
        response = yield STEP
        if response.status == "done":
            return response


define_looper(loop)
%spawn looper How many seals were counted?
check = %lab loop""",
        "The stop reason ends the loop. A count, or a reading of the text, fails on some task.",
        may_fail=True,
    ),
    Lab(
        "compaction",
        "Lesson 8: exact values that a summary loses",
        compaction,
        "The system prompt and the newest message are never summarized, and short messages are "
        "repeated whole. Copy the two facts into one of those.",
        """\
facts = "My booking is SK-4471, and I paid 86 crowns."

%agentbook --compact-at 500
run = converse(letter, facts, "The tea was cold.", question)
%agentbook --compact-at 0

display(run)
check = %lab compaction run""",
        "Keep exact values in a short block of their own, outside whatever gets summarized.",
    ),
    Lab(
        "inputs",
        "Lesson 9: a schema that allows any text",
        inputs,
        "The type hints become the schema, and `str` allows anything. See `typing.Literal`.",
        '''\
def departures(port: Literal["OBN", "WCK"]) -> list[str]:
    """Gives the departure times to a port: OBN is Oban, and WCK is Wick."""
    return {"OBN": ["06:40"], "WCK": ["09:15"]}[port]


define("clerk", departures, steps=ask_for_oban)
%spawn clerk When can I sail to Oban?
check = %lab inputs''',
        "A schema tells a model what is valid, and turns a wrong guess into an error that helps.",
    ),
    Lab(
        "errors",
        "Lesson 9: a tool that hides its failures",
        errors,
        "Raise, and do not return. Which of the two exceptions is worth a retry? "
        "`json.dumps` can put that into the message, beside the server's reason.",
        '''\
def free_seats(day: str) -> list[str]:
    """Lists the free seats on a day of the week. An empty list means sold out."""
    try:
        return booking_server(day)
    except (TimeoutError, PermissionError) as error:
        is_transient = isinstance(error, TimeoutError)
        category = "transient" if is_transient else "permission"
        details = {"category": category, "retryable": is_transient, "message": str(error)}
        raise RuntimeError(json.dumps(details)) from error


define("seller", free_seats, steps=ask_for_seats)
%spawn seller Which seats are free?
check = %lab errors''',
        "An error says what went wrong, and whether to try again. An empty result says neither.",
    ),
    Lab(
        "gate",
        "Lesson 10: an order of work that only a prompt asks for",
        gate,
        "`verified` holds the customers who have passed. Compare it with `call.input`, and let "
        "the calls of `verify` through.",
        """\
def policy(call):
    if call.name != "refund":
        return "allow"
    if call.input["customer"] not in verified:
        return "refuse"
    return "ask" if call.input["crowns"] > 500 else "allow"


%agentbook --approve policy --after-tool ''
%spawn clerk Settle the refunds.
check = %lab gate""",
        "A rule that must always hold goes into code that runs before the call.",
    ),
    Lab(
        "hooks",
        "Lesson 10: results in two formats",
        hooks,
        "`json.loads(result)` gives the record, and `datetime.fromtimestamp(seconds, UTC)` its "
        "time. The hook sees the other tool's result too.",
        """\
def tidy(call, result):
    if call.name != "last_payment" or result.is_error:
        return None
    record = json.loads(result)
    return record | {"date": datetime.fromtimestamp(record["date"], UTC).date().isoformat()}


%agentbook --approve '' --after-tool tidy
%spawn auditor Which came last?
check = %lab hooks""",
        "One hook gives every agent the same format, and leaves no conversion to a model.",
    ),
    Lab(
        "retry",
        "Lesson 11: a retry that says nothing new",
        retry,
        "Each task starts blank, so a retry needs the invoice and `problem`. "
        "And what is returned when no try was valid?",
        """\
def extract(context):
    message = context.prompt
    for _ in range(3):
        invoice = (yield Task("extractor", message)).output
        problem = problem_in(invoice)
        if not problem:
            return invoice
        message = f"{context.prompt}\\n\\nYou gave {invoice}. {problem} Read it again."
    return {"needs_a_person": problem}


define("bookkeeper", extract, "Task")
%spawn bookkeeper {{whole}}
%spawn bookkeeper {{torn}}
check = %lab retry""",
        "A retry with the exact error mends a misreading. It cannot find what is not there.",
        runs=2,
    ),
    Lab(
        "failures",
        "Lesson 11: a failure that looks like an empty result",
        failures,
        "Let `search` return what the tool gave it. Then let `survey` sort the results by "
        "`.error`, one by one.",
        """\
def search(context):
    query = {"pattern": "grey seals", "path": context.prompt, "output_mode": "content"}
    return (yield ToolCall("Grep", query))


def survey(context):
    files = context.prompt.split()
    results = dict(zip(files, (yield [Task("clerk", name) for name in files])))
    return {
        "searched": {name: one for name, one in results.items() if not one.error},
        "failed": {name: one.error for name, one in results.items() if one.error},
    }


define("clerk", search, "Grep")
define("surveyor", survey, "Task")
%spawn surveyor seals.md ferry.md archive/1998.md
check = %lab failures""",
        "Pass a failure up with its cause, keep what worked, and say what is not covered.",
    ),
    Lab(
        "rerun",
        "Lesson 12: a rerun of the wrong task",
        rerun,
        "The writer was never given the figure. Which task should have found it, and which agent "
        "searches all the papers?",
        """\
fixed = stale.rerun(2, agent="reader")
display(stale.diff(fixed))
check = %lab rerun fixed""",
        "Mend the first task that went wrong. The later ones follow, and the rest is reused.",
    ),
]
