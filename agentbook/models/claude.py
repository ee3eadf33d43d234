"""One streamed request to the Messages API. Importing this module takes about two seconds."""

import math
from collections.abc import AsyncIterable
from dataclasses import dataclass
from typing import Any

import anthropic

from agentbook.core.grants import WEB_TOOLS
from agentbook.core.messages import Json, text_block
from agentbook.core.protocols import Meter, ModelError, Reply, Request
from agentbook.core.usage import Usage
from agentbook.models.catalog import Price, cost_of
from agentbook.models.failures import describe_failure
from agentbook.models.streams import Response

CONNECT_SECONDS = 5.0
CACHE = {"cache_control": {"type": "ephemeral"}}


@dataclass(frozen=True)
class Claude:
    name: str
    price: Price | None
    client: anthropic.AsyncAnthropic
    is_live: bool = True

    @property
    def priced(self) -> bool:
        return self.price is not None

    @property
    def web_tools(self) -> tuple[str, ...]:
        cloud = type(self.client).__name__
        if "claude" not in self.name or "Bedrock" in cloud:
            return ()
        return ("WebSearch",) if "Vertex" in cloud else WEB_TOOLS

    async def respond(self, request: Request, meter: Meter) -> Reply:
        timeout = anthropic.Timeout(request.idle, connect=CONNECT_SECONDS, pool=None)
        response, create = Response(meter), self.client.messages.with_raw_response.create
        try:
            opened = await create(**self._body(request), stream=True, timeout=timeout)
            async with await opened.parse(to=anthropic.AsyncStream[object]) as stream:
                await _read(stream, response)
        except anthropic.AnthropicError as error:
            raise describe_failure(error, self.name, self.client, request.idle) from error
        finally:
            if response.usage:
                self._count(response.usage, meter)
        # The SDK raises nothing when a body ends cleanly but early.
        if not (stop_reason := response.ending.get("stop_reason")):
            raise ModelError("The response broke off before its end.", retries=math.inf)
        content = response.content()
        if response.has_broken_input and stop_reason == "tool_use":
            raise ModelError("The model's tool input was not JSON.", retries=2)
        details = response.ending.get("stop_details") or {}
        return Reply(content, stop_reason, details.get("category"))

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.name,
            "max_tokens": request.max_tokens,
            "messages": _with_cache_marks(request.messages),
        }
        if request.system:
            # Siblings of one kind share their tools and system prompt, and nothing after.
            body["system"] = [text_block(request.system) | CACHE]
        if request.tools:
            body["tools"] = request.tools
        if request.effort:
            body["output_config"] = {"effort": request.effort}
        return body

    def _count(self, used: Json, meter: Meter) -> None:
        meter.usage = Usage(
            used.get("input_tokens", 0),
            used.get("output_tokens", 0),
            used.get("cache_read_input_tokens", 0),
            used.get("cache_creation_input_tokens", 0),
            used.get("server_tool_use", {}).get("web_search_requests") or 0,
        )
        region = used.get("inference_geo")
        meter.cost = cost_of(meter.usage, self.price, region) if self.price else None


async def _read(stream: AsyncIterable[Any], response: Response) -> None:
    try:
        async for event in stream:
            response.take(event)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(f"The response was malformed: {error!r}.", retries=2) from error


def _with_cache_marks(messages: list[Json]) -> list[Json]:
    """Mark the last two user messages: one writes the cache, the other reads what was written.

    A read looks back only 20 blocks from a mark, which a wide fan-out exceeds. The marks are on
    blocks because not every cloud accepts the request-level `cache_control`.
    """
    marked = list(messages)
    from_user = [index for index, message in enumerate(messages) if message["role"] == "user"]
    for index in from_user[-2:]:
        *blocks, last = messages[index]["content"]
        marked[index] = {"role": "user", "content": [*blocks, last | CACHE]}
    return marked
