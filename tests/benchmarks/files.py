"""Finding 1,000 agents, and importing transcripts of 100 MB."""

import os
import tempfile
import time
from pathlib import Path
from statistics import median

from transcripts import Transcript, call, spawn, subagent

from agentbook import Book

SENTENCE = "The harbour's ferries run twice an hour, and more often in summer.\n"


def timed(work):
    def once():
        started = time.perf_counter()
        work(Book(store=None))
        return time.perf_counter() - started

    return median(once() for _ in range(3))


def write_agents(folder):
    """Of the sizes of public ones. One in ten is not valid YAML."""
    folder.mkdir(parents=True)
    for number in range(1000):
        description = "Use when: " * (number % 10 == 0) + SENTENCE.strip() * 4
        header = f"name: agent-{number}\ndescription: {description}\ntools: Read, Grep, Bash"
        (folder / f"{number}.md").write_text(f"---\n{header}\n---\n{SENTENCE * 90}")


def write_transcript(path, subagents, reads, sentences):
    main, size = Transcript(), 0
    for number in range(subagents):
        main.user("Go on.").reply("I will ask.", asked := spawn(f"Part {number}."))
        child = subagent(f"Part {number}.")
        for _ in range(reads):
            child.reply("Reading.", read := call("Read", file_path="ferries.txt"))
            child.result(read, SENTENCE * sentences)
        file = child.reply("Read.").save(path.with_suffix("") / f"subagents/agent-{number}.jsonl")
        size += file.stat().st_size
        main.result(asked, "Read.", agentId=str(number)).reply("Done.")
    return (size + main.save(path).stat().st_size) / 1e6


with tempfile.TemporaryDirectory() as home:
    os.chdir(home)
    os.environ["CLAUDE_CONFIG_DIR"] = home
    write_agents(Path(".claude/agents"))
    print(f"1,000 agents found: {timed(lambda book: book.agents):.2f} s")
    for name, shape in {"long results": (200, 50, 128), "short results": (500, 100, 11)}.items():
        megabytes = write_transcript(path := Path(f"{name}.jsonl"), *shape)
        seconds = timed(lambda book, path=path: book.import_transcript(path))
        print(f"A transcript of {megabytes:.0f} MB with {name}: {seconds:.1f} s")
