"""What an agent's Python hands back. It crosses as Arrow, PNG or JSON, and never as a pickle."""

import io
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Kind = Literal["dataframe", "series", "polars", "figure", "json"]


@dataclass(frozen=True, eq=False)
class Artifact:
    name: str
    agent: str
    kind: Kind
    code: str = field(repr=False)
    """Every statement that had run in the agent's process, in order."""
    data: bytes = field(repr=False)
    preview: list[list[str]] = field(repr=False)
    """A table's header and first rows."""

    @cached_property
    def value(self) -> Any:
        """A pandas or polars table, a Pillow image, or plain data."""
        if self.kind == "json":
            return json.loads(self.data)
        if self.kind == "figure":
            from PIL import Image

            return Image.open(io.BytesIO(self.data), formats=["PNG"])
        import pyarrow

        table = pyarrow.ipc.open_stream(self.data).read_all()
        table.validate(full=True)
        if self.kind == "polars":
            import polars

            return polars.from_arrow(table)
        return table.to_pandas().iloc[:, 0] if self.kind == "series" else table.to_pandas()
