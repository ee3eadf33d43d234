"""Posts a request to the Messages API, and reads the server-sent events of its response.

The SDK makes the connection, and supplies the credentials and the errors. We decode the events
ourselves, because its decoder takes a quarter of a fan-out's CPU and fails on what gateways add,
such as `data: [DONE]`.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import suppress
from typing import Any

import anthropic
import httpx2
from opentelemetry import trace
from pydantic_core import from_json

from agentbook.core.messages import Json
from agentbook.models.clouds import BEDROCK, cloud_of
from agentbook.models.failures import not_the_messages_api

BREAK_OFF_SECONDS = 1
EVENT_TYPES = (
    "message_start",
    "message_delta",
    "message_stop",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
    "error",
)
_EVENT_NAMES = {kind.encode(): kind for kind in EVENT_TYPES}
_DELTA_START = b"event: content_block_delta\ndata: "

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def direct_url(client: anthropic.AsyncAnthropic) -> httpx2.URL | None:
    """Return where a client of our own can post ready JSON, or None if its calls are traced.

    `messages.create` copies the whole history and describes a span for every request. That is
    needed only for a tracer, and for a user's client, which may rewrite the request.
    """
    # Asking for a provider that the environment names raises an error if it is not installed.
    if "OTEL_PYTHON_TRACER_PROVIDER" in os.environ or not isinstance(
        trace.get_tracer_provider(), trace.ProxyTracerProvider
    ):
        return None
    return client.base_url.copy_with(raw_path=client.base_url.raw_path + b"v1/messages")


async def post(
    client: anthropic.AsyncAnthropic,
    url: httpx2.URL | None,
    body: Json,
    headers: dict[str, str],
    timeout: httpx2.Timeout,
) -> "EventStream":
    """Send a request, and return its response once that begins. `url` is from `direct_url`."""
    if url is not None:
        response = await client.post(
            url,  # type: ignore[call-overload]  # The SDK would parse a string again each time.
            cast_to=httpx2.Response,
            content=_to_json(body | {"stream": True}).encode(),
            options={"headers": headers, "timeout": timeout},
            stream=True,
        )
        return EventStream(client, response)
    required = {name: body[name] for name in ("model", "max_tokens", "messages")}
    opened = await client.messages.with_raw_response.create(
        **required, extra_body=body, extra_headers=headers, stream=True, timeout=timeout
    )
    if cloud_of(client) is BEDROCK and "json" not in opened.headers.get("content-type", ""):
        binary = await opened.parse(to=anthropic.AsyncStream[Any])
        return EventStream(client, opened.http_response, binary)
    return EventStream(client, opened.http_response)


class EventStream:
    """The events of one message. Iterating gives those that arrived together, as one batch."""

    def __init__(
        self,
        client: anthropic.AsyncAnthropic,
        response: httpx2.Response,
        binary: anthropic.AsyncStream[Any] | None = None,
    ) -> None:
        """`binary` is the SDK's stream, for Bedrock's format, which is not server-sent events."""
        self.response = response
        self._client = client
        self._batches = _one_by_one(binary) if binary else self._read()
        self._has_message = self._is_another_api = False

    def __aiter__(self) -> AsyncIterator[Iterable[Json]]:
        return self._batches

    async def break_off(self) -> None:
        """Close a stream that has not ended, and let its nested generators run to their ends.

        Otherwise the garbage collector would close them, in any order and on any thread, which
        prints errors in the notebook.
        """
        await self.response.aclose()
        with suppress(Exception):
            async with asyncio.timeout(BREAK_OFF_SECONDS):
                async for _ in self._batches:
                    pass

    async def _read(self) -> AsyncIterator[Iterable[Json]]:
        content_type = self.response.headers.get("content-type", "")
        try:
            # A body that is labelled as JSON may still be a stream.
            if "json" in content_type and (whole := _object_in(await self.response.aread())):
                yield self._events_of_whole(whole)
                return
            splitter = EventSplitter()
            async for chunk in self.response.aiter_bytes():
                yield self._events_in(splitter.split(chunk))
        except httpx2.DecodingError as error:
            raise anthropic.APIConnectionError(request=self.response.request) from error
        if not self._has_message and (self._is_another_api or "html" in content_type):
            raise not_the_messages_api(self._client, "it answered in another format")

    def _events_in(self, blocks: list[bytes]) -> Iterator[Json]:
        """Parse the events one by one, so that those before a faulty one still count."""
        for block in blocks:
            # Nearly every event is a delta in the plainest form, which needs no look at its lines.
            if block.startswith(_DELTA_START) and block.count(b"\n") == 1:
                name, data = b"content_block_delta", block[len(_DELTA_START) :]
            else:
                name, data = _fields_of(block)
            if not (kind := _EVENT_NAMES.get(name)):
                # Some gateways name their events only in the data.
                fields = _object_in(data)
                kind = "error" if fields.get("error") else fields.get("type")
                self._is_another_api |= "choices" in fields
                if kind not in EVENT_TYPES:
                    continue
            self._has_message = True
            if kind == "error":
                raise self._error(_object_in(data) or data.decode(errors="replace"))
            if data:
                yield _parsed(data)

    def _events_of_whole(self, message: Json) -> Iterator[Json]:
        """Turn the response of a server that does not stream into the events of one that does."""
        if message.get("error"):
            raise self._error(message | {"type": "error"})
        if message.get("type") != "message":
            raise not_the_messages_api(self._client, "it answered in another format")
        yield {"type": "message_start", "message": {"usage": message.get("usage")}}
        for index, block in enumerate(message["content"]):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_stop", "index": index}
        ending = {name: message.get(name) for name in ("stop_reason", "stop_details")}
        yield {"type": "message_delta", "delta": ending}
        yield {"type": "message_stop"}

    def _error(self, body: object) -> anthropic.APIStatusError:
        return anthropic.APIStatusError(str(body), response=self.response, body=body)


class EventSplitter:
    """Splits a stream at its blank lines, wherever the network has cut it into chunks."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._ended_in_return = False

    def split(self, chunk: bytes) -> list[bytes]:
        """Return the events that this chunk completes, with plain line feeds as line ends."""
        if self._ended_in_return:
            chunk = chunk.removeprefix(b"\n")
        self._ended_in_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        self._unfinished.append(chunk)
        if b"\n" not in chunk:
            return []
        *blocks, rest = b"".join(self._unfinished).split(b"\n\n")
        self._unfinished = [rest]
        return blocks


async def _one_by_one(events: AsyncIterable[Json]) -> AsyncIterator[Iterable[Json]]:
    async for event in events:
        if event.get("type") in EVENT_TYPES:
            yield [event]


def _fields_of(block: bytes) -> tuple[bytes, bytes]:
    """Return an event's name and its data. Comments and other fields are ignored."""
    name, lines = b"", []
    for line in block.split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"data":
            lines.append(value)
        elif field == b"event":
            name = value.strip()
    return name, b"\n".join(lines).strip()


def _parsed(data: bytes) -> Any:
    try:
        return from_json(data, cache_strings="keys")
    except ValueError:
        # A delta may hold half of a surrogate pair, which only the slower `json` reads.
        return json.loads(data)


def _object_in(data: bytes) -> Json:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
