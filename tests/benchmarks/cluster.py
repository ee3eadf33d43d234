"""How much faster two Dask workers get through objectives whose tool is bound by the CPU."""

import time
from statistics import median

from distributed import Client
from harness import agent

from agentbook import Book, ToolCall

OBJECTIVES = 12


def crunch() -> int:
    return sum(number * number for number in range(6_000_000))


def steps(context):
    yield ToolCall("crunch")


def seconds(book, client):
    started = time.perf_counter()
    runs = book.map("cruncher", ["go"] * OBJECTIVES, cluster=client)
    assert {run.status for run in runs} == {"done"}
    return time.perf_counter() - started


def main():
    book = Book(model="offline", store=None)
    book.define(agent("cruncher", steps=steps, tools=[crunch]))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=1, **options) as single, Client(n_workers=2, **options) as double:
        # In turns, since a machine's speed drifts. The first pair only warms the workers up.
        _, *times = ((seconds(book, single), seconds(book, double)) for _ in range(4))
    one, two = map(median, zip(*times, strict=True))
    print(
        f"{OBJECTIVES} objectives: {one:.1f} s on one worker, {one / two:.2f} times as fast on two"
    )


if __name__ == "__main__":
    main()
