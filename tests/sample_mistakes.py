"""Runs in which a model makes a mistake, and agentbook answers it in its own words.

    python tests/sample_mistakes.py tests/samples/NAME [MISTAKE …]

The samples replay only while these agents, prompts and files stay as they are.
"""

import sys
from pathlib import Path

from harness import agent, asks, says
from pydantic import BaseModel
from sample_notebook import new_sample

from agentbook import Limits, RunError, Task


class Count(BaseModel):
    birds: int


def weigh(grams: int) -> int:
    """Give a weight in milligrams."""
    if grams < 0:
        raise ValueError("A weight is never negative.")
    return grams * 1000


def pass_on(context):
    return (yield Task("worker", context.prompt))


DATED = {"type": "object", "properties": {"day": {"type": "string", "format": "date"}}}
FILES = {
    "facts.md": "Ducks nest on the pier.\nDucks eat weed.\n",
    "empty.md": "",
    "binary.dat": "\0\1\2",
    "long.txt": "A line.\n" * 3000,
    "wide.txt": "x" * 5000,
    "reports/seals.md": "Seals rest.\n",
}
AGENTS = {
    "counter": {"output_schema": Count},
    "dater": {"output_schema": DATED},
    "finder": {"output_schema": "findings"},
    "typed": {"input_schema": Count},
    "worker": {},
    "looper": {"tools": ["Read"], "max_turns": 1},
    "clerk": {"tools": ["Read", "Glob", "Grep", "Edit", "Write", weigh]},
    "lead": {"tools": ["Task"]},
    "middle": {"tools": ["Task(narrow)"]},
    "stepper": {"tools": ["Task(worker)"], "steps": pass_on},
    "narrow": {"tools": ["Task(worker)"]},
}


def uses(name, tool, **given):
    return name, [asks((tool, given)), says("Noted.")]


def task_for(name):
    return asks(("Task", {"subagent_type": name, "prompt": "Go."}))


def delegates(name, *replies):
    return "lead", [task_for(name), *replies, says("Noted.")]


RIGHT = says('{"birds": 7}')
MISTAKES = {
    "a number as text": ("counter", [says('{"birds": "7"}')]),
    "true for a number": ("counter", [says('{"birds": true}')]),
    "a day that is no date": ("dater", [says('{"day": "Monday"}')]),
    "not a number": ("dater", [says('{"share": NaN}')]),
    "a field twice": ("counter", [says('{"birds": 6, "birds": 7}')]),
    "no JSON": ("counter", [says("Seven."), RIGHT]),
    "broken JSON": ("counter", [says('{"birds": 7,}'), RIGHT]),
    "JSON in prose": ("counter", [says('Here it is:\n{"birds": 6}'), RIGHT]),
    "JSON before code": ("counter", [says('```json\n{"birds": 6}\n```\n```\nls\n```'), RIGHT]),
    "a missing field": ("counter", [says("{}"), RIGHT]),
    "a word for a number": ("counter", [says('{"birds": "some"}'), RIGHT]),
    "a number for a day": ("dater", [says('{"day": 1}'), says('{"day": "2026-01-05"}')]),
    "findings without claims": ("finder", [says("[{}]"), says("[]")]),
    "never JSON": ("counter", [says("Seven.")] * 3),
    "an empty reply": ("worker", [says(""), says("Seven.")]),
    "an unknown tool": uses("clerk", "Reed", file_path="facts.md"),
    "a tool that it lacks": uses("clerk", "Bash", command="ls"),
    "no input": uses("clerk", "Read"),
    "an unknown input": uses("clerk", "Read", file_path="facts.md", colour="red"),
    "a missing file": uses("clerk", "Read", file_path="fact.md"),
    "a folder": uses("clerk", "Read", file_path="reports"),
    "an empty file": uses("clerk", "Read", file_path="empty.md"),
    "a binary file": uses("clerk", "Read", file_path="binary.dat"),
    "a long file": uses("clerk", "Read", file_path="long.txt"),
    "a long line": uses("clerk", "Read", file_path="wide.txt"),
    "past the end": uses("clerk", "Read", file_path="facts.md", offset=9),
    "outside": uses("clerk", "Read", file_path="../facts.md"),
    "no file matches": uses("clerk", "Glob", pattern="*.csv"),
    "no line matches": uses("clerk", "Grep", pattern="swans"),
    "many lines match": uses("clerk", "Grep", pattern="line", output_mode="content"),
    "a bad pattern": uses("clerk", "Grep", pattern="("),
    "nothing to replace": uses(
        "clerk", "Edit", file_path="facts.md", old_string="Swans", new_string="Geese"
    ),
    "two to replace": uses(
        "clerk", "Edit", file_path="facts.md", old_string="Ducks", new_string="Geese"
    ),
    "a bad argument": uses("clerk", "weigh", grams="some"),
    "no argument": uses("clerk", "weigh"),
    "a function raises": uses("clerk", "weigh", grams=-1),
    "an unknown agent": uses("lead", "Task", subagent_type="workr", prompt="Go."),
    "an agent that it may not use": uses("narrow", "Task", subagent_type="clerk", prompt="Go."),
    "no prompt": uses("lead", "Task", subagent_type="worker"),
    "an unknown field": uses("lead", "Task", subagent_type="worker", prompt="Go.", colour="red"),
    "no params": uses("lead", "Task", subagent_type="typed", prompt="Go."),
    "bad params": uses("lead", "Task", subagent_type="typed", prompt="Go.", params={"birds": "x"}),
    "nothing to resume": uses("lead", "Task", subagent_type="worker", prompt="Go.", resume="t9"),
    "nothing to attach": uses("lead", "Task", subagent_type="worker", prompt="Go.", attach=["t9"]),
    "no such output": uses("lead", "TaskOutput", task_id="t9"),
    "nothing to stop": uses("lead", "TaskStop", task_id="t9"),
    "a subagent refuses": delegates("worker", says("No.", "refusal")),
    "a subagent is cut off": delegates("worker", says("Sev", "max_tokens")),
    "a subagent overflows": delegates("worker", says("Sev", "model_context_window_exceeded")),
    "a subagent stays silent": delegates("worker", says(""), says("")),
    "a subagent never gives JSON": delegates("counter", *[says("Seven.")] * 3),
    "a subagent repairs its answer": delegates("counter", says("Seven."), RIGHT),
    "a subagent gives JSON in prose": delegates("counter", says('Here:\n{"birds": 6}'), RIGHT),
    "a subagent gives a number as text": delegates("counter", says('{"birds": "7"}')),
    "a subagent runs out of turns": delegates("looper", asks(("Read", {"file_path": "facts.md"}))),
    "the last step fails": delegates("stepper", says("No.", "refusal")),
    "too deep": delegates("middle", task_for("narrow"), task_for("worker"), *[says("No.")] * 2),
    "too many": ("lead", [one for _ in range(3) for one in (task_for("worker"), says("One."))]),
}


def staffed(new_book):
    book = new_book(limits=Limits(depth=2, agents=2))
    for name, fields in AGENTS.items():
        book.define(agent(name, **{"tools": []} | fields))
    return book


def furnish(workspace):
    for name, text in FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text, "utf-8")


def outcome_of(book, mistake):
    try:
        run = book.spawn(MISTAKES[mistake][0], mistake)
    except RunError as error:
        run = error.run
    # After a repair, 0.1.0 kept the rejected text, which a later replay need not repeat.
    return [
        [one.status, one.text if one.output is None else repr(one.output)]
        for one in (run, *run.tasks)
    ]


def main(folder, mistakes):
    with new_sample(folder) as (server, new_book, store, expected):
        furnish(store.parent)
        book = staffed(new_book)
        for mistake in mistakes or MISTAKES:
            _, replies = MISTAKES[mistake]
            server.reset()
            server.script(*replies)
            expected[mistake] = outcome_of(book, mistake)
            assert len(server.bodies) == len(replies), mistake
        book.save_recording(folder / "recording.json")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
