"""What a fork, a listing and the store itself cost."""

import gc
import tempfile
import time
import tracemalloc
from contextlib import chdir
from pathlib import Path
from statistics import median

from harness import agent, stand_in

from agentbook import Book, Limits, StepText
from agentbook.api.handles import state_of
from agentbook.magics.sessions import listing

FORKS = 200
PAIRS = 21


def talk(context):
    for number in range(context.params - 1):
        yield StepText(f"Message {number} of a long history.")


def talker(store):
    book = Book(model="offline", store=store, limits=Limits(max_turns=20_000))
    book.define(agent("talker", steps=talk, tools=[]))
    return book


def forking(messages):
    book = talker(f"forks-{messages}")
    base = book.spawn("talker", "go", params=messages, session="base").session
    assert len(base.messages) == messages
    file = Path(f"forks-{messages}/sessions.sqlite")
    before, times = file.stat().st_size, []
    for number in range(FORKS):
        started = time.perf_counter()
        base.fork(f"timed-{number}")
        times.append(time.perf_counter() - started)
    book.open("base")
    on_disk = (file.stat().st_size - before) / FORKS
    tracemalloc.start()
    for number in range(FORKS):
        base.fork(f"weighed-{number}")
    state_of(book).engine.store.flushed().result()
    in_memory = tracemalloc.get_traced_memory()[0] / FORKS
    tracemalloc.stop()
    print(
        f"fork at {messages:,} messages: {median(times) * 1000:.3f} ms, "
        f"{on_disk:.0f} bytes on disk, {in_memory:.0f} bytes in memory"
    )


def listing_sessions():
    book = talker("many")
    for run in [book.spawn("talker", f"{n}", params=10, background=True) for n in range(1000)]:
        run.wait()
    times = []
    for _ in range(5):
        started = time.perf_counter()
        shown = listing(talker("many"), "")
        times.append(time.perf_counter() - started)
    assert "of 1,000" in shown["text/plain"]
    print(f"listing 1,000 sessions: {median(times):.3f} s")


def overhead(server):
    def seconds(store):
        book = Book(base_url=server.url, store=store, limits=Limits(concurrency=100))
        book.define(agent("worker", tools=["Task"]))
        book.spawn("worker", "warm up")
        gc.collect()
        started = time.process_time()
        assert len(book.spawn("worker", "FANOUT 100").tasks) == 100
        return time.process_time() - started

    # Each in a new store, where no message is there already.
    pairs = [(seconds(None), seconds(f"store-{number}")) for number in range(PAIRS)]
    cpu = median(without for without, _ in pairs)
    # Pair by pair, since a virtual core's speed drifts by more than the store costs.
    more = median(stored / without - 1 for without, stored in pairs)
    print(f"FANOUT 100: {cpu:.2f} s of CPU, and {more:.0%} more with the store")


def main():
    with (
        stand_in("--latency", "0.2") as server,
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
    ):
        overhead(server)
        for messages in (10, 10_000):
            forking(messages)
        listing_sessions()


if __name__ == "__main__":
    main()
