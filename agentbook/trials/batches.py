"""Setting up many runs that share one spend limit, here or on a cluster."""

import asyncio
from collections.abc import Sequence
from typing import Any

from agentbook.core.errors import UsageError
from agentbook.engine import Ask, Engine
from agentbook.run import Run
from agentbook.runtime.tree import Batch
from agentbook.sessions import Sessions
from agentbook.trials.cluster import Cluster
from agentbook.views import bundles


class Runs(bundles.ShownList[Run]):
    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return bundles.of_runs([run._record for run in self])


def new_batch(engine: Engine, runs: int, cluster: Any) -> Batch:
    batch = Batch(admission=asyncio.Semaphore(engine.options.limits.concurrency))
    if cluster is not None:
        batch.elsewhere = Cluster(cluster, engine, runs).run
    return batch


def start_map(sessions: Sessions, agent: str, objectives: Sequence[Any], cluster: Any) -> Runs:
    """All are checked before any starts."""
    definition, runs = sessions.engine.roster.look()[agent], Runs()
    batch = new_batch(sessions.engine, len(objectives), cluster)
    for index, objective in enumerate(objectives):
        prompt, params = (objective, None) if isinstance(objective, str) else ("", objective)
        session = sessions.named(None, definition.name)
        session._tuning = {"apart": True}
        try:
            runs.append(
                session._prepare(Ask(agent, prompt, params, batch=batch, lane=f"map/{index}/"))
            )
        except UsageError as error:
            raise UsageError(f"Objective {index}: {error}") from None
    for run in runs:
        assert run.session
        sessions.add(run.session)
        sessions.start(run, background=False)
    return runs
