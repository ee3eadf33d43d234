"""A response, put together from the plain events of its stream.

The anthropic package can do this too. But it makes several typed objects of every event, which
takes a third of the CPU of a fan-out, and it fills in a tool call's input that was cut short.
"""

from collections import defaultdict
from contextlib import suppress

from pydantic_core import from_json

from agentbook.core.messages import Json
from agentbook.core.protocols import Meter

_GROWING = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class Response:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self.usage: Json = {}
        self.ending: Json = {}
        """With `stop_reason`, once the stream has said it."""
        self.has_broken_input = False
        self._is_in_order = True
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, defaultdict[str, list[str]]] = {}
        """Of the blocks that are still open, by field."""

    def take(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta":
                self._grow(event["index"], event["delta"])
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                self._pieces[event["index"]] = defaultdict(list)
            case "content_block_stop":
                block = self._close(event["index"])
                # The runtime knows a call by its place, so they must be told in order.
                self._is_in_order &= not self._pieces and event["index"] == len(self._blocks) - 1
                if block["type"] == "tool_use" and self._is_in_order and not self.has_broken_input:
                    self._meter.called(block)
            case "message_start":
                self.usage |= _given(event["message"].get("usage"))
                self._meter.began()
            case "message_delta":
                self.usage |= _given(event.get("usage"))
                self.ending |= _given(event["delta"])

    def content(self) -> list[Json]:
        return [self._close(index) for index in self._blocks]

    def _grow(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        if field := _GROWING.get(delta["type"]):
            self._pieces[index][field].append(delta[field])
            if field == "text":
                self._meter.text.append(delta[field])
        elif delta["type"] == "signature_delta":
            block["signature"] = delta["signature"]
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]

    def _close(self, index: int) -> Json:
        block = self._blocks[index]
        texts = {field: "".join(some) for field, some in self._pieces.pop(index, {}).items()}
        if written := texts.pop("partial_json", ""):
            block["input"] = None
            with suppress(ValueError):
                block["input"] = from_json(written)
            if not isinstance(block["input"], dict):
                block["input"], self.has_broken_input = {}, True
        block |= {field: block.get(field, "") + text for field, text in texts.items()}
        return block


def _given(fields: Json | None) -> Json:
    """Each field is the total so far, and one that is left out has not changed."""
    return {name: value for name, value in (fields or {}).items() if value is not None}
