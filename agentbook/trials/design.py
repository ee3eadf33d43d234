"""What a comparison is to run: its branches, cases and repeats."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from agentbook.core.errors import UsageError
from agentbook.engine import Ask
from agentbook.runtime.tree import Batch
from agentbook.session import Session
from agentbook.sessions import Sessions
from agentbook.trials import cases
from agentbook.trials.trial import Trial

Place = tuple[str, int, int]
"""A trial's branch, the number of its case, and its repeat."""


@dataclass(frozen=True)
class Branch:
    """One strategy: a prompt, and what else differs from the base session."""

    prompt: str
    _: KW_ONLY
    model: str | None = None
    effort: str | None = None
    agent: str | None = None
    swap: Mapping[str, str] = field(default_factory=dict)
    """By subagent, the agent that serves in its place."""


class Design:
    def __init__(
        self,
        sessions: Sessions,
        branches: Mapping[str, str | Branch],
        *,
        base: Session | None,
        at: int | None,
        repeats: int,
        inputs: Any,
        variables: Mapping[str, Any] | None,
    ) -> None:
        if not isinstance(branches, Mapping) or not branches:
            raise UsageError(
                "There is nothing to compare. Give a branch: `@short: Answer in one line.`"
            )
        if not isinstance(repeats, int) or repeats < 1:
            raise UsageError(f"repeats={repeats!r} is not a number of runs. Use 1 or more.")
        if base is None and at is not None:
            raise UsageError(f"at={at!r} needs a base session. Name one, or leave it out.")
        sessions.engine.roster.look()
        self.sessions, self.base, self.repeats = sessions, base, repeats
        # A copy, so that a trial that is run again later still starts from the same turn.
        self.start = base._branch(base.name, at=at, model=None) if base else None
        self.branches = {
            label: one if isinstance(one, Branch) else Branch(one)
            for label, one in branches.items()
        }
        self.cases = [None] if inputs is None else cases.listed(inputs, "cases")
        if not self.cases:
            raise UsageError("cases is empty. Give it a row, or leave it out.")
        cases.check_size(len(self.cases) * repeats * len(branches))
        self._prompts = {
            (label, number): _prompt(label, branch, inputs is not None, number, case, variables)
            for label, branch in self.branches.items()
            for number, case in enumerate(self.cases)
        }

    def places(self) -> Iterator[Place]:
        """The branches of one case side by side, so that whatever stops early is still paired."""
        for repeat in range(self.repeats):
            for number in range(len(self.cases)):
                yield from ((label, number, repeat) for label in self.branches)

    def trial(self, label: str, number: int, repeat: int, batch: Batch) -> Trial:
        """Checked, but not started."""
        try:
            session = self._session(label, self.branches[label])
            lane = f"{label}/{number}/"
            ask = Ask(
                session._top, self._prompts[label, number], batch=batch, trial=repeat, lane=lane
            )
            return Trial(label, number, repeat, self.cases[number], session._prepare(ask))
        except UsageError as error:
            raise UsageError(f"@{label}: {error}") from None

    def _session(self, label: str, branch: Branch) -> Session:
        if self.base and self.start:
            session = self.start._branch(label, at=None, model=branch.model)
            session._parent = self.base._id
        elif branch.agent or label in self.sessions.engine.roster.agents:
            session = Session(self.sessions, label, label)
            session._model = branch.model
        else:
            raise UsageError("With no base session, a branch needs an agent. Add --agent NAME.")
        if not isinstance(branch.swap, Mapping):
            raise UsageError(f'swap is {branch.swap!r}. Write {{"writer": "terse_writer"}}.')
        inherited = session._tuning if branch.agent in (None, session._agent) else {}
        session._agent = branch.agent or session._agent
        session._tuning = {
            "apart": True,
            "effort": branch.effort or inherited.get("effort"),
            "swap": {**inherited.get("swap", {}), **branch.swap},
        }
        return session


def _prompt(
    label: str,
    branch: Branch,
    has_cases: bool,
    number: int,
    case: Any,
    variables: Mapping[str, Any] | None,
) -> str:
    if not isinstance(label, str) or not label.strip() or not label.isprintable():
        raise UsageError(f"{label!r} cannot label a branch. Use a word.")
    if not isinstance(branch.prompt, str):
        raise UsageError(f"@{label} is a {type(branch.prompt).__name__}. Pass text or a Branch.")
    if has_cases and not cases.uses_case(branch.prompt):
        raise UsageError(
            f"@{label} does not use the cases. Write {{{{case}}}} or {{{{case.NAME}}}} in it."
        )
    try:
        if has_cases and case is None:
            raise UsageError("It is None. Drop it.")
        return cases.filled(branch.prompt, case, variables)
    except UsageError as error:
        raise UsageError(f"@{label}{f', case {number}' * has_cases}: {error}") from None
