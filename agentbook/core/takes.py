"""What replay is made of: the outcome of one request or call, and what it was the outcome of."""

from dataclasses import dataclass
from typing import NamedTuple

from agentbook.core.messages import History, Json


class Slot(NamedTuple):
    """Repeats of one request are distinct samples, and this tells them apart."""

    request: str
    """A digest of the setting, the history and the point."""
    trial: int
    task: str
    """The task's key, which depends on its place in the tree and not on who finished first."""
    occurrence: int


@dataclass(frozen=True, slots=True)
class Take:
    slot: Slot
    point: str | int
    """"response", "changes", or the index of a call in the last response."""
    setting: History
    """One link: the agent as its definition has it, which is the same in every book."""
    history: History
    model: str
    exact: str
    """A digest of the model's id and the tools' full text. A recording matches without it."""
    seconds: float
    value: Json
