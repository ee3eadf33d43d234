"""Assembles a response from the events of its stream, and estimates tokens.

Estimates are needed to budget a request before it is sent, and to bill a stream that broke off.
"""

import json
import math
import re
import string
import time
from collections import defaultdict
from dataclasses import replace

from pydantic_core import from_json, to_json

from agentbook.core import web
from agentbook.core.messages import THINKING, Json, calls_in, valid_text
from agentbook.core.protocols import Meter, ModelError, Reply, Usage

BYTES_PER_TOKEN = 4
IMAGE_TOKENS, MAX_IMAGE_TOKENS = 2_500, 5_000
"""What a scanned page costs, and the most that a picture can. Its base64 says nothing of that."""
DOCUMENT_TOKENS = 50_000
PAGE_TOKENS = 5_000
"""A page of a PDF is read both as text and as a picture. `media.pdf_block` states the pages."""
THINKING_TOKENS_PER_SECOND = 80
"""Thinking is billed in full but mostly not streamed, so its tokens are estimated from its time."""

_FIELD_BY_DELTA_TYPE = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
}

_FINISHED = ("end_turn", "stop_sequence", "tool_use")
"""The stop reasons which say that the model wrote all that it meant to."""

_PROSE = (string.ascii_letters + " ").encode()
_ASCII = bytes(range(128))
_BASE64 = re.compile(rb'"data":"(JVBER)?[A-Za-z0-9+/=]{1000,}"(?:\},"context":"Pages: (\d+)")?')


def estimate_tokens(value: object) -> int:
    text, media = _without_media(value, IMAGE_TOKENS)
    return len(text) // BYTES_PER_TOKEN + media


def upper_token_estimate(value: object) -> int:
    """Overestimate the tokens. Digits, punctuation and non-ASCII text take more than prose."""
    text, media = _without_media(value, MAX_IMAGE_TOKENS)
    not_prose = text.translate(None, _PROSE)
    not_ascii = len(not_prose.translate(None, _ASCII))
    prose, symbols = len(text) - len(not_prose), len(not_prose) - not_ascii
    return prose // 3 + symbols + not_ascii // 2 + media


def _without_media(value: object, image_tokens: int) -> tuple[bytes, int]:
    """Return the value as JSON without its pictures and PDFs, and the tokens for those."""
    try:
        text = to_json(value)
    except ValueError:
        # A page that the server fetched may hold a lone surrogate, which pydantic refuses.
        text = json.dumps(value, separators=(",", ":")).encode()
    # The base64 of a PDF starts with JVBER.
    media = sum(
        int(pages) * PAGE_TOKENS if pages else DOCUMENT_TOKENS if is_pdf else image_tokens
        for is_pdf, pages in _BASE64.findall(text)
    )
    return _BASE64.sub(b"", text) if media else text, media


class StreamedResponse:
    """A response that is being assembled. It reports its progress to the `Meter`."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._reported: Json = {}
        """The usage as the server has reported it so far."""
        self._has_final_usage = False
        self._deltas = self._bytes = 0
        self._thinking_seconds = 0.0
        self._thinking_since: float | None = None
        self.web_uses = 0
        self._web_usage = Usage()
        """What the web tools have added to the bill, which the server reports only at the end."""
        self._page_tokens = 0
        self._ending: Json = {}
        """The fields that end the message, such as `stop_reason`. It is empty until they arrive."""
        self._has_stopped = False
        self._has_broken_input = False
        self._is_in_order = True
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, defaultdict[str, list[str]]] = {}
        """The deltas of each block that is still open, by the block's index and by field."""

    def add_event(self, event: Json) -> None:
        if self._has_stopped and event["type"] != "message_delta":
            return
        match event["type"]:
            case "content_block_delta":
                self._add_delta(event["index"], event["delta"])
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                self._pieces[event["index"]] = defaultdict(list)
                self._count_start(event["content_block"])
            case "content_block_stop":
                block = self._close(event["index"], is_cut=bool(event.get("incomplete")))
                self._thinking_seconds, self._thinking_since = self._seconds_thought(), None
                # The runtime identifies a call by its index, so calls are reported early only for
                # as long as the blocks end in order.
                self._is_in_order &= not self._pieces and event["index"] == len(self._blocks) - 1
                if block["type"] == "tool_use" and self._is_in_order and not self._has_broken_input:
                    self._meter.called(block)
            case "message_start":
                self._reported |= _without_none(event["message"].get("usage"))
                self._meter.began()
            case "message_delta":
                self._reported |= _without_none(event.get("usage"))
                self._has_final_usage = True
                self._ending |= _without_none(event["delta"])
            case "message_stop":
                self._has_stopped = True

    @property
    def is_complete(self) -> bool:
        """Whether the whole message has arrived, whatever becomes of the stream after it."""
        return bool(self._ending.get("stop_reason"))

    def reply(self, warnings: tuple[str, ...]) -> Reply:
        """Return the message, or raise a `ModelError` if it has to be asked for again."""
        if not self.is_complete:
            raise ModelError("The response broke off before its end.", retries=math.inf)
        content = [
            self._close(index, was_left_open=index in self._pieces) for index in self._blocks
        ]
        stop_reason = self._ending["stop_reason"]
        if stop_reason in _FINISHED and calls_in(content):
            if self._has_broken_input:
                raise ModelError("The model's tool input was not JSON.", retries=2)
            # Gateways and Bedrock have been seen to send complete calls under "end_turn".
            stop_reason = "tool_use"
        category = self._ending.get("stop_details", {}).get("category")
        return Reply(content, stop_reason, category, warnings=warnings)

    @property
    def region(self) -> str | None:
        return self._reported.get("inference_geo")

    @property
    def speed(self) -> str | None:
        return self._reported.get("speed")

    @property
    def context_tokens(self) -> int:
        """The tokens of the prompt, and of the pages that the web tools have added to it."""
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        return self._page_tokens + sum(int(self._reported.get(name, 0)) for name in names)

    def usages(self, max_tokens: int) -> list[Usage]:
        """Return what is billed: the message, and each compaction that the server made for it.

        They are kept apart because a price can depend on the length of each one's prompt.
        """
        if not (self._reported or self._deltas):
            return []
        iterations = self._reported.get("iterations", ())
        compactions = [_usage_in(one) for one in iterations if one.get("type") == "compaction"]
        return [self._usage_of_message(max_tokens), *compactions]

    def _usage_of_message(self, max_tokens: int) -> Usage:
        """Return the server's own count, or an estimate if the stream has not reached its end."""
        usage = _usage_in(self._reported)
        if self.is_complete and self._has_final_usage:
            return usage
        arrived = max(self._deltas, self._bytes // BYTES_PER_TOKEN)
        hidden = int(self._seconds_thought() * THINKING_TOKENS_PER_SECOND)
        output = max(usage.output_tokens, min(arrived + hidden, max_tokens))
        return replace(usage, output_tokens=output, estimated=True) + self._web_usage

    def _count_start(self, block: Json) -> None:
        if block["type"] in THINKING:
            self._thinking_since = time.monotonic()
        elif web.is_result(block):
            self.web_uses += 1
            self._page_tokens += estimate_tokens(block)
            is_search = block["type"] == "web_search_tool_result"
            self._web_usage += Usage(self.context_tokens, web_searches=int(is_search))

    def _seconds_thought(self) -> float:
        since = self._thinking_since
        return self._thinking_seconds + (time.monotonic() - since if since else 0)

    def _add_delta(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        if field := _FIELD_BY_DELTA_TYPE.get(delta["type"]):
            self._pieces[index][field].append(delta[field])
            if delta[field]:
                self._deltas += 1
                self._bytes += len(delta[field].encode(errors="replace"))
            if field == "text":
                self._meter.text.append(delta[field])
        elif delta["type"] == "signature_delta":
            block["signature"] = delta["signature"]
        elif delta["type"] == "compaction_delta":
            # This delta holds whole values, and they replace those of the block.
            block |= {name: value for name, value in delta.items() if name != "type"}
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]

    def _close(self, index: int, *, is_cut: bool = False, was_left_open: bool = False) -> Json:
        """Join a block's deltas. `is_cut` says that the server marked the block as incomplete."""
        block = self._blocks[index]
        texts = {field: "".join(pieces) for field, pieces in self._pieces.pop(index, {}).items()}
        if written := texts.pop("partial_json", ""):
            given = _parsed_input(written)
            block["input"], is_cut = given or {}, is_cut or given is None
        elif was_left_open and not block.get("input"):
            is_cut = True
        self._has_broken_input |= is_cut and block["type"] == "tool_use"
        block |= {field: block.get(field, "") + text for field, text in texts.items()}
        return block


def _parsed_input(written: str) -> Json | None:
    """Return a call's input, or None unless it is a whole JSON object."""
    try:
        # Only `json` reads the escape of a lone surrogate, and only pydantic limits the depth.
        value = from_json(valid_text(json.dumps(json.loads(written), ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _usage_in(reported: Json) -> Usage:
    return Usage(
        reported.get("input_tokens") or 0,
        reported.get("output_tokens") or 0,
        reported.get("cache_read_input_tokens") or 0,
        reported.get("cache_creation_input_tokens") or 0,
        reported.get("server_tool_use", {}).get("web_search_requests") or 0,
    )


def _without_none(fields: Json | None) -> Json:
    """Drop the null fields of an event, which mean "unchanged" and must not overwrite a value."""
    return {name: value for name, value in (fields or {}).items() if value is not None}
