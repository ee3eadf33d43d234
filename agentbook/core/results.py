"""What comes back from a task or a tool call: to steps as an object, to a model as text."""

from typing import Any, Self

from agentbook.core.events import Outcome, Status
from agentbook.core.findings import Finding, findings_in


class Result(str):
    """The text of a result, so that it can go straight into a prompt, with how it came about."""

    status: Status
    output: Any
    error: str | None
    id: str | None
    agent: str | None

    @classmethod
    def of(cls, outcome: Outcome, *, id: str | None = None, agent: str | None = None) -> Self:
        result = cls(outcome.text)
        result.status, result.output, result.error = outcome.status, outcome.output, outcome.error
        result.id, result.agent = id, agent
        return result

    @property
    def text(self) -> str:
        return str(self)

    @property
    def findings(self) -> list[Finding]:
        return [
            found.model_copy(update={"agent": self.agent}) for found in findings_in(self.output)
        ]


def report(result: Result) -> str:
    """A result as a model reads it. A task's is labelled, so that it can be attached or resumed."""
    if result.id is None:
        return "\n\n".join(filter(None, [result.error, result.text])) or "(no output)"
    # A traceback below the first line is for the user. It holds this machine's paths.
    cause = (result.error or "").partition("\n")[0]
    body = "\n\n".join(filter(None, [cause, result.text]))
    return (
        f'<task id="{result.id}" agent="{result.agent}" status="{result.status}">\n{body}\n</task>'
    )
