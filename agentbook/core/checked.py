"""The base of the values that users construct, so that their slips become UsageErrors."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from agentbook.core.errors import UsageError, explain, unknown


class Checked(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def __init__(self, **fields: Any) -> None:
        kind = type(self)
        for name in fields:
            if name not in kind.model_fields:
                raise UsageError(unknown(f"{kind.__name__} field", name, kind.model_fields))
        try:
            super().__init__(**fields)
        except ValidationError as error:
            subject = f"Agent {fields['name']!r}" if fields.get("name") else kind.__name__
            raise UsageError(f"{subject}: {explain(error)}") from None
