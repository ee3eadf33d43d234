"""The inputs of a comparison or a map, and how `{{case}}` puts one into a prompt or a scorer."""

import struct
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from typing import Any, Self

from agentbook.core import templates
from agentbook.core.errors import UsageError, unknown
from agentbook.core.schemas import is_missing
from agentbook.core.stored_names import StoredCases
from agentbook.store.values import stored_value, value_from
from agentbook.tools.inserting import Inserter, holds_pictures

MAX_RUNS = 10_000


class Case(dict[str, Any]):
    """A row of a table. `case.question` and `case["question"]` are the same."""

    def __getattribute__(self, name: str) -> Any:
        # A column comes before a method, since a table may have one called "items" or "values".
        if dict.__contains__(self, name) and not name.startswith("__"):
            return self[name]
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"The case has no {name!r}. It has: {', '.join(self)}.")

    def __missing__(self, label: object) -> Any:
        """A column can also be read by its own label, which may be a number or a date."""
        if column_name(label) == label or column_name(label) not in self:
            raise KeyError(label)
        return self[column_name(label)]

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return Case, (as_dict(self),)


@dataclass(frozen=True)
class Cases:
    items: list[Any]
    columns: list[Any]
    """The labels of a table's columns, as the user has them. A list of texts has none."""
    index: list[Any] | None = None
    """The labels of the rows, if they came from pandas."""
    index_names: Sequence[Any] = ()

    @classmethod
    def of(cls, given: Any, what: str) -> Self:
        """From a list, or from a table or column of pandas or polars."""
        if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
            raise UsageError(f"{what} is a {type(given).__name__}. Pass a list or a DataFrame.")
        table: Any = given
        if hasattr(type(table), "columns"):
            for name, times in Counter(map(column_name, table.columns)).items():
                if times > 1:
                    raise UsageError(f"{what} has {times} columns named {name!r}. Rename them.")
            first = table.head(MAX_RUNS + 1)
            given = first.to_dicts() if hasattr(first, "to_dicts") else first.to_dict("records")
        items = list(islice(given, MAX_RUNS + 1))
        check_size(len(items))
        rows = (item for item in items if isinstance(item, Mapping))
        columns = list({column_name(label): label for row in rows for label in row}.values())
        # A list has an `index` too, but that is a method.
        index = None if callable(index := getattr(table, "index", None)) else index
        if index is None:
            return cls(list(map(_as_case, items)), columns)
        return cls(list(map(_as_case, items)), columns, list(index), list(index.names))

    @classmethod
    def from_stored(cls, stored: StoredCases) -> Self:
        items = [_as_case(value_from(item)) for item in stored["items"]]
        labels = (stored["columns"], stored["index"], stored["index_names"])
        return cls(items, *map(value_from, labels))

    def stored(self) -> StoredCases:
        return StoredCases(
            items=[stored_value(as_dict(item)) for item in self.items],
            columns=stored_value(self.columns),
            index=stored_value(self.index),
            index_names=stored_value(list(self.index_names)),
        )

    def label(self, number: int) -> Any:
        """What the user calls a case: its label in their index, or else its position."""
        return number if self.index is None else self.index[number]

    def cells(self, number: int) -> list[Any]:
        """A case's value in each of `columns`."""
        row = as_dict(item) if isinstance(item := self.items[number], Case) else {}
        return [row.get(column_name(label)) for label in self.columns]


def column_name(label: object) -> str:
    # A header typed in a spreadsheet often has a space at its end.
    return str(label).strip()


def as_dict(item: Any) -> Any:
    """A row as a plain dict, whose methods no column can hide. Anything else stays as it is."""
    return {name: item[name] for name in item} if isinstance(item, Case) else item


def check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise UsageError(f"That is more than the {MAX_RUNS:,} runs of one batch. Do a part of it.")


def uses_case(template: str) -> bool:
    return any(one.partition(".")[0] == "case" for one in templates.references(template))


def filled(
    template: str, case: Any, inserter: Inserter, variables: Mapping[str, Any] | None = None
) -> str:
    """Insert the case. With no `variables`, braces that name anything else stay as typed."""

    def text_for(reference: str) -> str | None:
        if reference.partition(".")[0] != "case" or case is None:
            return None if variables is None else inserter.look_up(reference, variables)
        return inserter.text_for(reference, _value_at(reference, case))

    return inserter.fitted(templates.fill(template, text_for))


def filled_for_score(template: str, case: Any) -> str:
    """Insert the case as an answer would write it, which is not always how pandas holds it."""

    def text_for(reference: str) -> str:
        if reference.partition(".")[0] != "case":
            raise UsageError(
                f"A score can insert only the case, and not {{{{{reference}}}}}. Use an f-string."
            )
        if case is None:
            raise UsageError(
                f"A score uses {{{{{reference}}}}}, but there are no cases. Give some."
            )
        value = _not_blank(reference, _value_at(reference, case))
        if holds_pictures(value):
            raise UsageError(
                f"A score holds only text, and {{{{{reference}}}}} is a picture. Give the cases a "
                "column that says what the answer should be."
            )
        text = templates.text_to_insert(reference, as_written(value))
        # Every answer contains an empty text, so every run would pass.
        if not text.strip():
            raise _empty(reference)
        return text

    return templates.fill(template, text_for)


def as_written(value: Any) -> Any:
    """18.0 becomes 18, since one empty cell makes pandas hold a whole column as floats."""
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    if not (isinstance(value, float) or type(value).__name__ == "float32"):
        return value
    value = float(value)
    if value.is_integer():
        return int(value)
    # A 32-bit float arrives as 0.10000000149, and its shortest form is what the user typed.
    if abs(value) < 1e38 and _as_float32(value) == value:
        shortened = (float(f"{value:.{digits}g}") for digits in range(1, 10))
        value = next(short for short in shortened if _as_float32(short) == value)
    return format(Decimal(repr(value)), "f")


def is_blank(value: Any) -> bool:
    """Whether it is None, or one of the NaN, NA and NaT that pandas has for an empty cell."""
    return value is None or is_missing(value) or (isinstance(value, float) and value != value)


def _as_case(item: Any) -> Any:
    if not isinstance(item, Mapping):
        return item
    return Case({column_name(label): item[label] for label in item})


def _value_at(reference: str, case: Any) -> Any:
    path = reference.partition(".")[2]
    row = as_dict(case)
    if isinstance(case, Case) and path:
        # A header may hold a line break, which is typed as a space.
        spellings = {" ".join(name.split()): name for name in row}
        name = path if path in row else spellings.get(" ".join(path.split()))
        if name is None and path.partition(".")[0] not in row:
            raise UsageError(f"{{{{{reference}}}}}: {unknown('column', path, row)}")
        if name is not None:
            return _not_blank(reference, row[name])
    return templates.value_at(reference, {"case": _not_blank(reference, row)})


def _not_blank(reference: str, value: Any) -> Any:
    if is_blank(value):
        raise _empty(reference)
    return value


def _empty(reference: str) -> UsageError:
    return UsageError(f"{{{{{reference}}}}} is empty. Fill it in, or drop that row.")


def _as_float32(value: float) -> float:
    rounded: float = struct.unpack("f", struct.pack("f", value))[0]
    return rounded
