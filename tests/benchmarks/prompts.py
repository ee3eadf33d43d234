"""Long prompts of odd shapes, which show up any pattern that backtracks."""

import os
import tempfile
import time

from agentbook import AgentDefinition, Book

LENGTH = 100_000
UNITS = ["x", "ACGT", "1", " ", "\n", "a-", "a.", "a/", "ab ", "-", "Ab, ", "1,", "{{a.", "(a:"]


def seconds_for(unit):
    book = Book(model="offline", pace=0, store=None)
    book.define(AgentDefinition(name="lead", description="Leads.", prompt="Lead.", tools=["Task"]))
    started = time.perf_counter()
    run = book.spawn("lead", f"What is this? {unit * (LENGTH // len(unit))} Say so.")
    run.diagnose()
    run._repr_mimebundle_()
    return time.perf_counter() - started


with tempfile.TemporaryDirectory() as home:
    os.chdir(home)
    os.environ["CLAUDE_CONFIG_DIR"] = home
    seconds_for("warm ")
    for unit in UNITS:
        print(f"{LENGTH:,} characters of {unit!r}: {seconds_for(unit):.2f} s")
