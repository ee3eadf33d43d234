"""Sets up the one `usd` limit that many runs share, here or on a cluster."""

import asyncio
from typing import Any

from agentbook.engine.cluster import Cluster
from agentbook.engine.engine import Engine
from agentbook.engine.run_spec import Batch
from agentbook.runtime.context import Grant


def shared_batch(engine: Engine, run_count: int, cluster: Any, kind: str) -> Batch:
    """`kind` is what the user knows the batch as, such as "comparison"."""
    batch = engine.new_batch()
    batch.grant = Grant(f"in all runs of this {kind}")
    batch.admission = asyncio.Semaphore(engine.options.limits.concurrency)
    if cluster is not None:
        batch.run_remotely = Cluster(cluster, engine, run_count).run
    return batch
