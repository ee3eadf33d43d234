"""A call that has been served."""

from dataclasses import dataclass
from typing import Self

from agentbook.core.events import Outcome
from agentbook.core.messages import Json
from agentbook.core.results import Result, report


@dataclass(frozen=True, slots=True)
class Served:
    value: Result | list[Result]
    """What steps get back."""
    text: str
    """What a model gets back."""
    is_error: bool

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(result, report(result), result.error is not None)


def failure(message: str) -> Served:
    return Served.of(Result.of(Outcome("failed", error=message)))


def tool_result(call: Json, served: Served) -> Json:
    block = {"type": "tool_result", "tool_use_id": call["id"], "content": served.text}
    return block | {"is_error": True} if served.is_error else block
