"""One transcript file, read as a stream of lines."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import AliasPath, BaseModel, ConfigDict, Field, NonNegativeInt
from pydantic.alias_generators import to_camel

from agentbook.core.errors import UsageError
from agentbook.core.messages import Json, text_block
from agentbook.core.usage import Usage

MESSAGES = ("user", "assistant")
LINKS = ("system", "attachment", "progress")
"""These hold no message, but the chain of parents runs through them."""


@dataclass
class Tally:
    """What was read, and what could not be."""

    lines: int = 0
    unknown: int = 0
    damaged: int = 0
    cut: int = 0


class Billed(BaseModel):
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    cache_read_input_tokens: NonNegativeInt | None = None
    cache_creation_input_tokens: NonNegativeInt | None = None
    inference_geo: str | None = None
    kept_an_hour: NonNegativeInt = Field(
        default=0, validation_alias=AliasPath("cache_creation", "ephemeral_1h_input_tokens")
    )
    searches: NonNegativeInt = Field(
        default=0, validation_alias=AliasPath("server_tool_use", "web_search_requests")
    )

    @property
    def usage(self) -> Usage:
        return Usage(
            self.input_tokens or 0,
            self.output_tokens or 0,
            self.cache_read_input_tokens or 0,
            self.cache_creation_input_tokens or 0,
            self.searches,
        )


class Message(BaseModel):
    id: str | None = None
    model: str = "unknown"
    content: str | list[Any]
    usage: Billed | None = None


class Line(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    type: str
    uuid: str
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    timestamp: datetime | None = None
    message: Message | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    spawned: Any = Field(None, validation_alias=AliasPath("toolUseResult", "agentId"))
    spawn_status: Any = Field(None, validation_alias=AliasPath("toolUseResult", "status"))
    queued: Any = Field(None, validation_alias=AliasPath("attachment", "prompt"))
    """What was typed or announced while the model worked."""


def lines_of(path: Path, tally: Tally) -> Iterator[Line]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
            for text in filter(str.strip, file):
                tally.lines += 1
                try:
                    if line := _line(text):
                        yield line
                    else:
                        tally.unknown += 1
                except (ValueError, RecursionError):
                    tally.damaged += text.endswith("\n")
                    tally.cut += not text.endswith("\n")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None


def _line(text: str) -> Line | None:
    plain = json.loads(text)
    if not isinstance(plain, dict) or plain.get("type") not in MESSAGES + LINKS:
        return None
    if "\\ud" in text or "\\uD" in text:
        # A result that was cut inside an emoji leaves half of it, which no API accepts.
        plain = json.loads(json.dumps(plain, ensure_ascii=False).encode(errors="replace"))
    if plain["type"] in LINKS:
        return Line.model_validate(plain | {"message": None}) if "uuid" in plain else None
    line = Line.model_validate(plain)
    if not (line.message and line.timestamp):
        raise ValueError("a message needs its content and its time")
    return line


def blocks_of(content: object) -> list[Json]:
    """Those that any later request accepts. Thinking is bound to a prompt that we do not have."""
    blocks: list[Json] = []
    for block in content if isinstance(content, list) else [text_block(str(content or ""))]:
        match block:
            case {"type": "text", "text": str(text)} if text.strip():
                blocks.append(text_block(text))
            case {"type": "image", "source": {"type": "base64"} as source}:
                blocks.append({"type": "image", "source": source})
            case {"type": "tool_use", "id": str(id), "name": str(name), "input": dict(given)}:
                blocks.append({"type": "tool_use", "id": id, "name": name, "input": given})
    return blocks
