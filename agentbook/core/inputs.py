"""A tool's input, declared as a pydantic model."""

from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from agentbook.core.errors import explain
from agentbook.core.messages import Json
from agentbook.core.protocols import ToolError


class ToolInput(BaseModel):
    """A subclass's docstring is the tool's description."""

    model_config = ConfigDict(extra="forbid", defer_build=True, protected_namespaces=())


Input = TypeVar("Input", bound=ToolInput)


class _Terse(GenerateJsonSchema):
    """Titles and "or null" cost tokens in every request and tell a model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Json:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if value is not None}


def input_schema(kind: type[ToolInput]) -> Json:
    schema = kind.model_json_schema(schema_generator=_Terse)
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


@cache
def describe(kind: type[ToolInput]) -> tuple[str, Json]:
    """The description and the schema of a built-in tool."""
    return " ".join((kind.__doc__ or "").split()), input_schema(kind)


def parse_input(kind: type[Input], given: object) -> Input:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise ToolError(f"Bad input: {explain(error)}") from None
