"""A read-only mapping of names that answers a wrong name with the likely right one."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from agentbook.core.errors import UsageError, unknown

Value = TypeVar("Value")


class UnknownNameError(UsageError, KeyError):
    __str__ = UsageError.__str__  # KeyError would print the message in quotes.


class Registry(Mapping[str, Value]):
    def __init__(
        self, kind: str, mend: str, listed: Mapping[str, Value], unlisted: Mapping[str, Value]
    ) -> None:
        """`unlisted` values are found by name, but left out of loops and counts."""
        self._kind, self._mend = kind, mend
        self._listed, self._unlisted = listed, unlisted

    def __getitem__(self, name: str) -> Value:
        if name in self._listed:
            return self._listed[name]
        if name in self._unlisted:
            return self._unlisted[name]
        raise UnknownNameError(unknown(self._kind, str(name), self._listed, self._mend))

    def __contains__(self, name: object) -> bool:
        return name in self._listed or name in self._unlisted

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)

    def __repr__(self) -> str:
        return repr(dict(self._listed))
