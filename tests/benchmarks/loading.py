"""How long `%load_ext agentbook` and the first cells after it take, in a new kernel."""

import os
import tempfile
from pathlib import Path
from statistics import median

from kernels import Kernel

CELLS = [
    "%load_ext agentbook",
    '%%agent reader --description "Reads."\nRead.',
    "%agentbook --model offline --pace 0\n%spawn reader Hello",
]


def times():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"] = folder
        with Kernel(Path(folder)) as kernel:
            kernel.run("from time import perf_counter")
            for cell in CELLS:
                started = kernel.value("perf_counter()")
                kernel.run(cell)
                yield kernel.value("perf_counter()") - started


if __name__ == "__main__":
    for cell, samples in zip(CELLS, zip(*[[*times()] for _ in range(9)], strict=True), strict=True):
        print(f"{median(samples):.2f} s, at most {max(samples):.2f}: {cell.splitlines()[-1]}")
