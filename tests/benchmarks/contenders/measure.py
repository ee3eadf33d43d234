"""Times one contender on one prompt, after its imports and a first small run."""

import asyncio
import importlib
import json
import resource
import sys
import time


async def main(contender, prompt):
    run = importlib.import_module(f"with_{contender}").prepare("claude-sonnet-5-6")
    await run("FANOUT 2")
    cpu, wall = time.process_time(), time.perf_counter()
    text = await run(prompt)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    assert text.startswith(f"done: {prompt.split()[1]} results"), text
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"cpu": cpu, "wall": wall, "megabytes": megabytes}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
