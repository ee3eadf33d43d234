"""agentbook beside its peers on the stand-in: each run in a new process, and the peers in turn."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from harness import stand_in

HERE = Path(__file__).absolute().parent
PYTHON = HERE.parents[1] / ".venv-peers" / "bin" / "python"
FRAMEWORKS = ("pydantic_ai", "deepagents")
EVERYONE = ("sdk", *FRAMEWORKS, "agentbook")
ROUNDS = 3
WORK = {
    "FANOUT 100": ({"latency": 0.2}, EVERYONE),
    "FANOUT 1000": ({"latency": 0.2}, EVERYONE),
    "FANOUT 100, streaming": ({"latency": 0.2, "tokens": 1000, "token_gap": 0.002}, EVERYONE),
    "CHAIN 50": ({"latency": 0}, EVERYONE),
    "FANOUT 10000": ({"latency": 0.2}, ["agentbook"]),
    # The first call is written 1.8 s before the last, and its subagent is the slowest.
    "FANOUT 10": ({"latency": 0.2, "call_gap": 0.2, "first_sleeps": 2}, EVERYONE),
}


def measure(server, contender, prompt):
    with tempfile.TemporaryDirectory() as folder:
        # Nothing else is inherited, so that no real key is read and no tracing is on.
        environment = {"HOME": folder, "PATH": os.environ["PATH"], "LANGSMITH_TRACING": "false"}
        environment |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": server.url}
        command = [PYTHON, HERE / "contenders" / "measure.py", contender, prompt]
        printed = subprocess.check_output(command, cwd=folder, env=environment)
    stats = server.get("stats")
    assert not stats["rejections"]
    assert stats["requests"] > int(prompt.split()[1])
    return json.loads(printed.splitlines()[-1])


def compare(server, work):
    options, contenders = WORK[work]
    prompt = work.partition(",")[0]
    samples = defaultdict(list)
    for _ in range(ROUNDS):
        for contender in contenders:
            server.reset(**options)
            samples[contender].append(measure(server, contender, prompt))
    medians = {
        contender: {name: median(one[name] for one in some) for name in some[0]}
        for contender, some in samples.items()
    }
    for contender, one in medians.items():
        figures = "{cpu:6.2f} s CPU {wall:6.2f} s wall {megabytes:5.0f} MB".format(**one)
        print(f"{work:23}{contender:12}{figures}", flush=True)
    if contenders is EVERYONE:
        ours, best = medians["agentbook"], min(medians[name]["cpu"] for name in FRAMEWORKS)
        print(
            f"{'':23}{ours['cpu'] / best:.2f} of the best framework's CPU; of the bare SDK's, "
            f"{ours['cpu'] / medians['sdk']['cpu']:.2f} in CPU and "
            f"{ours['megabytes'] / medians['sdk']['megabytes']:.2f} in memory"
        )
    return medians["agentbook"]["cpu"]


if __name__ == "__main__":
    with stand_in("--lifetime", "3600") as server:
        cpu = {work: compare(server, work) for work in sys.argv[1:] or WORK}
    if {"FANOUT 1000", "FANOUT 10000"} <= cpu.keys():
        print(
            f"FANOUT 10000 costs {cpu['FANOUT 10000'] / cpu['FANOUT 1000']:.1f} times FANOUT 1000"
        )
