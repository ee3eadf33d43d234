"""Several branches from one session, run side by side."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from agentbook.core.errors import UsageError
from agentbook.core.registry import Registry
from agentbook.engine import Ask
from agentbook.run import Run
from agentbook.runtime.tree import Budget
from agentbook.session import Session
from agentbook.sessions import Sessions
from agentbook.views import bundles, exports, labels
from agentbook.views.scenes import Scene


@dataclass(frozen=True)
class Branch:
    """One strategy: a prompt, and what else differs from the base session."""

    prompt: str
    _: KW_ONLY
    model: str | None = None
    agent: str | None = None


class Comparison:
    """The runs of `compare` or `%%fork`. A branch that failed is among them."""

    def __init__(
        self,
        sessions: Sessions,
        base: Session,
        branches: Mapping[str, str | Branch],
        at: int | None,
    ) -> None:
        if not branches:
            raise UsageError(
                "There is nothing to compare. Give a branch: `@short: Answer in one line.`"
            )
        self._sessions = sessions
        budget = Budget()
        # All are checked before any starts, so a slip in the last branch costs nothing.
        self._by_label = {
            label: _prepare(base, label, branch, at, budget) for label, branch in branches.items()
        }
        self._base = (base.name, self._runs[0]._turn - 1)
        for label, run in self._by_label.items():
            assert run.session
            base._forks[label] = run.session
            sessions.start(run, background=False)

    @property
    def runs(self) -> Mapping[str, list[Run]]:
        """The runs of each branch, by its label."""
        return Registry("branch", "", {label: [run] for label, run in self._by_label.items()}, {})

    def pick(self, label: str) -> Session:
        """Go on from a branch: its session, which the book now lists under the label."""
        session = self.runs[label][0].session
        assert session
        self._sessions.add(session)
        return session

    def save(self, path: str | Path) -> None:
        """Write the comparison as one `.html` page."""
        exports.save(self._scene(), Path(path))

    def __repr__(self) -> str:
        branches = ", ".join(f"{label} ({run.status})" for label, run in self._by_label.items())
        return f"<Comparison of {branches}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return bundles.of_scene(self._scene())

    @property
    def _runs(self) -> list[Run]:
        return list(self._by_label.values())

    def _scene(self) -> Scene:
        panels = [run._panel(label) for label, run in self._by_label.items()]
        caption = f"{labels.count(len(panels), 'fork')} of {bundles.origin_of(self._base)}"
        return Scene("comparison", panels, caption)


def _prepare(
    base: Session, label: str, branch: str | Branch, at: int | None, budget: Budget
) -> Run:
    branch = branch if isinstance(branch, Branch) else Branch(branch)
    try:
        fork = base._branch(label, at=at, model=branch.model)
        return fork._prepare(Ask(branch.agent or fork._top, branch.prompt, budget=budget))
    except UsageError as error:
        raise UsageError(f"@{label}: {error}") from None
