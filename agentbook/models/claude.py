"""One streamed request to the Messages API. Importing this module takes about two seconds."""

import math
from dataclasses import dataclass
from typing import Any

import anthropic

from agentbook.core.grants import WEB_TOOLS
from agentbook.core.messages import Json, text_block
from agentbook.core.protocols import Meter, ModelError, Reply, Request
from agentbook.core.usage import Usage
from agentbook.models.catalog import Price, cost_of
from agentbook.models.failures import describe_failure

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
        message = None
        try:
            async with self.client.messages.stream(
                **self._body(request), timeout=timeout
            ) as stream:
                try:
                    async for event in stream:
                        if event.type == "message_start":
                            message = stream.current_message_snapshot
                            meter.began()
                        elif event.type == "text":
                            meter.text.append(event.text)
                except ValueError as error:
                    raise ModelError("The model's tool input was not JSON.", retries=2) from error
        except anthropic.AnthropicError as error:
            raise describe_failure(error, self.name, self.client, request.idle) from error
        finally:
            if message:
                self._count(message.usage, meter)
        # The SDK raises nothing when a body ends cleanly but early.
        if message is None or message.stop_reason is None:
            raise ModelError("The response broke off before its end.", retries=math.inf)
        content: list[Json] = [block.to_dict(warnings=False) for block in message.content]
        return Reply(content, message.stop_reason, getattr(message.stop_details, "category", None))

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

    def _count(self, used: anthropic.types.Usage, meter: Meter) -> None:
        meter.usage = Usage(
            used.input_tokens or 0,
            used.output_tokens or 0,
            used.cache_read_input_tokens or 0,
            used.cache_creation_input_tokens or 0,
            (used.server_tool_use and used.server_tool_use.web_search_requests) or 0,
        )
        meter.cost = cost_of(meter.usage, self.price, used.inference_geo) if self.price else None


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
