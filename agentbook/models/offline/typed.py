"""Filling an output schema from quotes, where that takes no judgement."""

from typing import Any

from agentbook.core.findings import source_of
from agentbook.core.messages import Json
from agentbook.models.offline.quotes import Quote

_FROM_FINDING = {
    "document": ("document", "file", "path", "filename", "file_path"),
    "line": ("line", "line_number"),
    "page": ("page",),
    "source_url": ("source_url", "url"),
    "published": ("published", "date"),
    "claim": (
        "claim",
        "quote",
        "text",
        "answer",
        "summary",
        "finding",
        "fact",
        "evidence",
        "point",
        "content",
        "body",
        "result",
        "",
    ),
}


class CannotFillError(Exception):
    """A required field that no quote can fill."""


def fill(schema: Json, quotes: list[Quote], name: str = "", root: Json | None = None) -> Any:
    root = root or schema
    if reference := schema.get("$ref"):
        # Each definition is entered once on a path, so a recursive schema ends.
        definitions = dict(root.get("$defs", {}))
        if (target := definitions.pop(reference.rpartition("/")[2], None)) is None:
            raise CannotFillError(name)
        return fill(target, quotes, name, root | {"$defs": definitions})
    if options := schema.get("anyOf"):
        return _first_that_fills(options, quotes, name, root)
    if schema.get("type") == "object":
        return _object(schema, quotes, root)
    if schema.get("type") == "array":
        items = [
            fill(schema.get("items", {"type": "string"}), [quote], name.removesuffix("s"), root)
            for quote in quotes
        ]
        return items[: schema.get("maxItems")]
    value = _value(name.lower(), quotes[0]) if quotes else None
    kind = {"string": str, "integer": int, "number": int}.get(str(schema.get("type")))
    if kind is None or not isinstance(value, kind) or "enum" in schema:
        raise CannotFillError(name)
    return value


def _object(schema: Json, quotes: list[Quote], root: Json) -> Json:
    filled = {}
    for name, field in schema.get("properties", {}).items():
        try:
            filled[name] = fill(field, quotes, name, root)
        except CannotFillError:
            if name in schema.get("required", ()):
                raise
    return filled


def _first_that_fills(options: list[Json], quotes: list[Quote], name: str, root: Json) -> Any:
    for option in options:
        try:
            return fill(option, quotes, name, root)
        except CannotFillError:
            continue
    raise CannotFillError(name)


def _value(name: str, quote: Quote) -> object:
    if name in ("source", "citation", "reference"):
        return source_of(quote.finding) or None
    if name in ("title", "topic", "question", "heading"):
        return quote.topic or None
    fields = (field for field, names in _FROM_FINDING.items() if name in names)
    return next((getattr(quote.finding, field) for field in fields), None)
