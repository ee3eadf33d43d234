"""Sends one streamed request to the Messages API.

Importing this module takes about two seconds, because it imports anthropic.
"""

import asyncio
from dataclasses import dataclass, field, replace

import anthropic
import httpx2

from agentbook.core import web
from agentbook.core.errors import shorten
from agentbook.core.keys import without_keys
from agentbook.core.messages import Json, is_summary, text_block
from agentbook.core.protocols import (
    AdaptedError,
    Capabilities,
    CostEstimate,
    Meter,
    ModelError,
    Reply,
    Request,
    Usage,
)
from agentbook.models import clouds, fitting
from agentbook.models.capabilities import after_refusal, capabilities_of
from agentbook.models.catalog import Price, cost_of
from agentbook.models.clouds import cloud_of
from agentbook.models.failures import add_request_id, describe_failure
from agentbook.models.ollama import WindowProbe
from agentbook.models.streams import StreamedResponse, upper_token_estimate
from agentbook.models.structured_output import output_format
from agentbook.models.transport import EventStream, post

LINGER_SECONDS = 2
"""How long a stream may stay open after its message is complete."""
CONNECT_SECONDS = 5.0
COMPACTION_BETA = "compact-2026-09-04"
CACHE_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}


@dataclass(frozen=True)
class Claude:
    """A model behind the Messages API, whether Anthropic, a cloud or another server hosts it."""

    name: str
    price: Price | None
    client: anthropic.AsyncAnthropic
    is_live: bool = True
    learned: dict[str, Capabilities] = field(default_factory=dict)
    """By model, what this server has revealed. The book keeps it from run to run."""
    probe: WindowProbe | None = None
    direct_url: httpx2.URL | None = None
    """Where to post requests as ready JSON. `transport.direct_url` says when that can be done."""

    @property
    def capabilities(self) -> Capabilities:
        if self.name not in self.learned:
            known = capabilities_of(self.name)
            # Compaction is in beta, and the clouds each have their own way to opt in to a beta.
            is_cloud = type(self.client) is not anthropic.AsyncAnthropic
            self.learned[self.name] = replace(known, compaction=False) if is_cloud else known
        return self.learned[self.name]

    @property
    def priced(self) -> bool:
        return self.price is not None

    @property
    def web_tools(self) -> tuple[str, ...]:
        return cloud_of(self.client).web_tools if "claude" in self.name else ()

    def estimate(self, request: Request) -> CostEstimate | None:
        if self.price is None:
            return None
        limits = fitting.image_limits(cloud_of(self.client), self.name)
        messages, _ = fitting.within_limits(request.messages, limits)
        tokens = upper_token_estimate([request.system, request.tools, messages])
        # The worst case is a cache miss, which writes the whole prompt at the highest input price.
        prompt = Usage(cache_write_tokens=tokens)
        cost = cost_of(prompt, self.price, None)
        output_token = cost_of(prompt + Usage(output_tokens=1), self.price, None) - cost
        return CostEstimate(cost + self._cost_of_web_use(request, tokens), output_token)

    async def prepare(self) -> None:
        if self.probe:
            await self.probe.update_capabilities()

    async def respond(self, request: Request, meter: Meter) -> Reply:
        request, warnings = await fitting.fitted(request, cloud_of(self.client), self.name)
        timeout = anthropic.Timeout(request.idle, connect=CONNECT_SECONDS, pool=None)
        response, assumed = StreamedResponse(meter), self.capabilities
        try:
            stream = await post(
                self.client, self.direct_url, self._body(request), self._headers(request), timeout
            )
            try:
                await self._read(stream, request, response, meter)
                return response.reply(warnings)
            except ModelError as error:
                add_request_id(error, stream.response.headers)
                raise
            finally:
                await stream.response.aclose()
        except anthropic.AnthropicError as error:
            if isinstance(error, anthropic.BadRequestError):
                refusal = without_keys(error.api_message or error.message)
                self.learned[self.name] = after_refusal(self.capabilities, refusal)
                if self.capabilities != assumed:
                    raise AdaptedError(shorten(refusal, 300)) from error
            raise describe_failure(error, self.name, self.client, request.idle) from error
        except ModuleNotFoundError as error:
            # The SDK imports a cloud's libraries only when it signs or reads a request.
            if not (extra := cloud_of(self.client).extra):
                raise
            problem = f"The client needs the module {error.name}"
            raise ModelError(f'{problem}. Run: pip install "anthropic[{extra}]"') from error
        finally:
            if usages := response.usages(request.max_tokens):
                meter.usage, meter.cost = sum(usages, Usage()), self._cost_of(usages, response)

    def _body(self, request: Request) -> Json:
        body: Json = {
            "model": self.name,
            "max_tokens": request.max_tokens,
            "messages": _with_cache_breakpoints(request.messages),
            **clouds.extra_fields(self.client, self.name),
        }
        if request.system:
            # Subagents of one kind share their tools and system prompt, so those are cached apart.
            body["system"] = [text_block(request.system) | CACHE_BREAKPOINT]
        if request.tools:
            body["tools"] = request.tools
            if request.forbids_calls:
                # The tools stay in the request, since the cache and the thinking are bound to them.
                body["tool_choice"] = {"type": "none"}
        if self.capabilities.hides_thinking:
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
        if config := self._output_config(request):
            body["output_config"] = config
        if request.compaction:
            body["compaction"] = {"type": "summarize", "instructions": request.compaction}
        return body

    def _headers(self, request: Request) -> dict[str, str]:
        """Opt in to compaction if it is used, and keep the betas that a user's client asks for."""
        if not (request.compaction or is_summary(request.messages[0]["content"][0])):
            return {}
        betas = [self.client.default_headers.get("anthropic-beta"), COMPACTION_BETA]
        return {"anthropic-beta": ",".join(beta for beta in betas if isinstance(beta, str))}

    def _output_config(self, request: Request) -> Json:
        config: Json = {}
        if effort := self.capabilities.effort_for(request.effort):
            config["effort"] = effort
        # The web tools' answers have citations, which the API does not allow with a format.
        schema = request.output_schema if self.capabilities.structured_output else None
        if (
            schema
            and not any("type" in tool for tool in request.tools)
            and (form := output_format(schema))
        ):
            config["format"] = form
        return config

    async def _read(
        self, stream: EventStream, request: Request, response: StreamedResponse, meter: Meter
    ) -> None:
        """Read the stream to its end. No fault counts once the message is complete and paid for."""
        try:
            async with asyncio.timeout(None) as deadline:
                async for events in stream:
                    for event in events:
                        response.add_event(event)
                        if response.web_uses and not response.is_complete:
                            self._check_next_web_use(request, response, meter)
                    if response.is_complete and deadline.when() is None:
                        # Reading on, rather than closing, lets the connection be used again.
                        deadline.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)
        except Exception as error:
            await stream.break_off()
            if response.is_complete:
                return
            if isinstance(error, AttributeError | LookupError | TypeError | ValueError):
                raise ModelError(f"The response was malformed: {error!r}.", retries=2) from error
            raise

    def _check_next_web_use(
        self, request: Request, response: StreamedResponse, meter: Meter
    ) -> None:
        """Make the budget cover the next search or fetch, which the server starts unasked."""
        if (cost := self._cost_of(response.usages(request.max_tokens), response)) is not None:
            meter.check_cost(cost + self._cost_of_web_use(request, response.context_tokens))

    def _cost_of(self, usages: list[Usage], response: StreamedResponse) -> float | None:
        if self.price is None:
            return None
        region, speed = response.region, response.speed
        return sum([cost_of(usage, self.price, region, speed=speed) for usage in usages])

    def _cost_of_web_use(self, request: Request, context_tokens: int) -> float:
        """Estimate one search or fetch, after which the model rereads its context and the pages."""
        pages = [web.RESULT_TOKENS.get(tool["name"], 0) for tool in request.tools if "type" in tool]
        if not (self.price and any(pages)):
            return 0
        return cost_of(Usage(context_tokens + max(pages), web_searches=1), self.price, None)


def _with_cache_breakpoints(messages: list[Json]) -> list[Json]:
    """Mark the last two user messages: the last writes the prompt cache, and the other reads it.

    One breakpoint would not do, because a read looks back only 20 blocks from it, and a wide
    fan-out adds more. They are set on blocks because not every cloud accepts the request-level
    `cache_control`.
    """
    marked = list(messages)
    from_user = [index for index, message in enumerate(messages) if message["role"] == "user"]
    for index in from_user[-2:]:
        *blocks, last = messages[index]["content"]
        marked[index] = {"role": "user", "content": [*blocks, last | CACHE_BREAKPOINT]}
    return marked
