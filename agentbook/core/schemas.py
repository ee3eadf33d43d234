"""Validation against schemas, for three kinds of value.

- `Schema` checks an agent's params and answers against the user's own schema.
- `ValidatedModel` is the base of settings that users write, such as `Limits`.
- `ToolInput` is the base of the inputs that a model gives to tools.
"""

import json
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar, get_origin

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from agentbook.core.answers import json_texts
from agentbook.core.errors import UsageError, explain, shorten, unknown
from agentbook.core.json_types import JSON_TYPES, load_json, map_values
from agentbook.core.messages import Json
from agentbook.core.outputs import Finding
from agentbook.core.protocols import ToolError

Check = Callable[[Any, bool], Any]
"""Validates JSON data, strictly if the second argument is true, and returns it parsed."""


class MismatchError(ValueError):
    """A value does not fit its schema. The message is written to be shown to a model."""


class Schema:
    """An `input_schema` or `output_schema`: a Python type, a JSON Schema dict or "findings"."""

    def __init__(self, shape: Any) -> None:
        if shape == "findings":
            shape = list[Finding]
        if isinstance(shape, dict):
            self.json_schema, self._check = _from_json_schema(json.dumps(shape, default=str))
        elif isinstance(shape, type) or get_origin(shape):
            self.json_schema, self._check = _from_type(shape)
        else:
            raise ValueError(
                f"{shorten(repr(shape), 40)} is no schema. "
                'Give a pydantic model, a JSON Schema dict or "findings"'
            )

    def validate(self, value: object) -> Any:
        """Check `value`, which is JSON data or an instance of the type, and return it parsed."""
        try:
            data = to_jsonable_python(value, by_alias=True)
        except ValueError as error:
            raise MismatchError(f"{error}.") from None
        return self._check(data, False)

    def parse(self, answer: str, *, is_strict: bool = True) -> Any:
        """Find the JSON in an answer, check it, and return it parsed.

        The last JSON counts, unless it is about something else than an earlier one that fits.
        Without `is_strict`, "7" passes for 7, as it does in `validate`.
        """
        problems: list[MismatchError] = []
        misfits: list[object] = []
        for text in json_texts(answer):
            try:
                data = load_json(text) if is_strict else json.loads(text)
            except ValueError as error:
                problems.append(MismatchError(f"it is not JSON ({error})."))
                break
            if any(_is_alike(data, later) for later in misfits):
                # This one is a draft, which the model has since replaced.
                continue
            try:
                return self._check(data, is_strict)
            except MismatchError as error:
                problems.append(error)
                misfits.append(data)
        raise problems[0]

    def parse_as_first_release(self, answer: str) -> Any:
        """Judge an answer as 0.1.0 did, so that a replay asks for exactly the repairs it stored."""
        fenced = re.findall(r"(?ms)^```(?:json)?[ \t]*\n(.*?)\n```[ \t]*$", answer)
        try:
            data = json.loads(fenced[-1] if fenced else answer)
        except ValueError as error:
            raise MismatchError(f"it is not JSON ({error}).") from None
        return self._check(data, False)


def _is_alike(first: object, second: object) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return not first.keys().isdisjoint(second)
    return JSON_TYPES[type(first)] == JSON_TYPES[type(second)]


def to_json(value: object, indent: int | None = None) -> str:
    """Return JSON for a model to read. Non-ASCII text is kept, and findings lose empty fields."""
    data = to_jsonable_python(_without_missing(value), by_alias=True, fallback=_json_fallback)
    return json.dumps(data, ensure_ascii=False, indent=indent)


def is_missing(value: object) -> bool:
    """Return whether `value` is pandas' NA or NaT, without importing pandas."""
    return type(value).__name__ in ("NAType", "NaTType")


def _without_missing(value: object) -> object:
    """Replace pandas' missing values by None, and drop the empty fields of findings."""
    if isinstance(value, list | tuple):
        return [_without_missing(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_missing(value[key]) for key in value}
    if is_missing(value):
        # NaT is an instance of datetime, so pydantic would try to write it as one, and fail.
        return None
    return value.model_dump(exclude_none=True) if isinstance(value, Finding) else value


def _json_fallback(value: Any) -> object:
    # Arrays and tables are converted first, because str() would cut out their middle.
    for method in ("to_dict", "tolist"):
        if hasattr(value, method):
            return _without_missing(getattr(value, method)())
    return str(value)


@lru_cache(maxsize=256)
def _from_type(shape: Any) -> tuple[Json, Check]:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(shape)
        json_schema = adapter.json_schema()
    except PydanticUserError:
        raise ValueError(f"{shape!r} has no JSON Schema. Use a pydantic model") from None

    def check(data: object, is_strict: bool) -> Any:
        try:
            parsed = adapter.validate_json(text := json.dumps(data))
            # Pydantic reads "7" and true as integers. Its strict mode does not, but it also refuses
            # some values that the schema allows, such as 7.0. So it decides only in such a case.
            if is_strict and (problem := _wrong_type(data, json_schema)):
                try:
                    adapter.validate_json(text, strict=True)
                except ValidationError:
                    raise MismatchError(problem) from None
        except ValidationError as error:
            raise MismatchError(explain(error)) from None
        return parsed

    return json_schema, check


def _wrong_type(data: object, schema: Json) -> str | None:
    """Describe the first part of `data` that has none of the types that the schema names for it."""
    problems = []

    def note(part: object, types: set[str], path: str) -> object:
        if types and JSON_TYPES[type(part)] not in types:
            shown = shorten(json.dumps(part, ensure_ascii=False), 60)
            problems.append(f"at {path}, {shown} is not of type {' or '.join(sorted(types))}.")
        return part

    map_values(data, schema, note)
    return next(iter(problems), None)


def forget_types() -> None:
    """Read each type afresh when it is next used, since `%autoreload` changes classes in place."""
    _from_type.cache_clear()


@lru_cache(maxsize=256)
def _from_json_schema(text: str) -> tuple[Json, Check]:
    import jsonschema
    import referencing.exceptions

    json_schema = json.loads(text)
    validator_class = jsonschema.validators.validator_for(json_schema)
    try:
        validator_class.check_schema(json_schema)
    except jsonschema.SchemaError as error:
        raise ValueError(
            f"the JSON Schema is not valid at {error.json_path}: {error.message}"
        ) from None
    # The registry is empty, so that a `$ref` to a URL is never fetched.
    lax = validator_class(json_schema, registry=referencing.Registry())
    strict = lax.evolve(format_checker=validator_class.FORMAT_CHECKER)

    def check(data: Any, is_strict: bool) -> Any:
        validator = strict if is_strict else lax
        try:
            error = jsonschema.exceptions.best_match(validator.iter_errors(data))
        except referencing.exceptions.Unresolvable as missing:
            raise UsageError(
                f"The schema's reference {missing.ref!r} is not in it. Write it out under $defs."
            ) from None
        if error:
            raise MismatchError(f"at {error.json_path}, {shorten(error.message, 200)}.")
        return data

    return json_schema, check


class ValidatedModel(BaseModel):
    """A frozen pydantic model that reports a wrong field as a one-line `UsageError`."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def __init__(self, **fields: Any) -> None:
        """Check the fields, and raise a `UsageError` that names any wrong one."""
        kind = type(self)
        for name in fields:
            if name not in kind.model_fields:
                raise UsageError(unknown(f"{kind.__name__} field", name, kind.model_fields))
        try:
            super().__init__(**fields)
        except ValidationError as error:
            subject = f"Agent {fields['name']!r}" if fields.get("name") else kind.__name__
            raise UsageError(f"{subject}: {explain(error)}") from None


class ToolInput(BaseModel):
    """The base of a tool's input. A subclass's docstring is the description that a model reads."""

    model_config = ConfigDict(extra="forbid", defer_build=True, protected_namespaces=())


Input = TypeVar("Input", bound=ToolInput)


class _CompactJsonSchema(GenerateJsonSchema):
    """Leaves out titles and "or null", which cost tokens in every request and add nothing."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Json:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if value is not None}


def input_schema(kind: type[ToolInput]) -> Json:
    """Return the JSON Schema that a model is sent for a tool's input."""
    schema = kind.model_json_schema(schema_generator=_CompactJsonSchema)
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


@cache
def describe(kind: type[ToolInput]) -> tuple[str, Json]:
    """Return a built-in tool's description and its input schema, both from its input class."""
    return " ".join((kind.__doc__ or "").split()), input_schema(kind)


def parse_input(kind: type[Input], given: object) -> Input:
    """Validate the input of a tool call. The `ToolError` for a bad one goes back to the model."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise ToolError(f"Bad input: {explain(error)}") from None
