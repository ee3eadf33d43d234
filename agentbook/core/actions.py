"""What a plan lists and what a steps generator yields."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Task:
    """A piece of work for one agent. Only steps can use `attach`, `resume` and `background`."""

    agent: str
    prompt: str = ""
    _: KW_ONLY
    params: Any = None
    model: str | None = None
    isolation: Literal["worktree"] | None = None
    attach: Sequence[str] = ()
    resume: str | None = None
    background: bool | None = None


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call of one of the agent's tools, made with no model request."""

    name: str
    input: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class StepText:
    """Text taken as the agent's own."""

    text: str


class Step(Enum):
    STEP = "one model response, with the calls that it asks for"
    STEP_ALL = "model responses until the model is done"


STEP = Step.STEP
STEP_ALL = Step.STEP_ALL
