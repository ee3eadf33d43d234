"""Fits a request to what its host takes: its images, its tool ids and its web tools.

Only the request changes, and never the history. Each change depends on the messages alone, so a
request repeats the one before it, and the prompt cache and the thinking stay valid.
"""

import asyncio
import base64
import io
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count

from agentbook.core import web
from agentbook.core.history import without_blank_text
from agentbook.core.messages import THINKING, Json, digest, text_block
from agentbook.core.protocols import Request
from agentbook.models.capabilities import capabilities_of
from agentbook.models.clouds import Cloud

MAX_SIDE = 2000
"""The longest side, in pixels, that the API takes in a request with more than 20 images."""
MAX_IMAGE_BYTES = 5_000_000
"""The longest base64 of one image that every cloud takes."""
TEXT_MB = 5
"""The part of a request's size that is kept for text. It holds a million tokens."""
SLOW_TOKENS_PER_SECOND = 40
LEFT_OUT = (
    "[An image or a PDF was here. It is left out, because a request can hold only so many. If you "
    "need it, get it again, with fewer others.]"
)

_VALID_ID = re.compile(r"[a-zA-Z0-9_-]+")
_ID_FIELDS = {"tool_use": "id", "tool_result": "tool_use_id"}


@dataclass(frozen=True)
class ImageLimits:
    """The most images in one request, and the most bytes of their base64. A PDF counts as one."""

    count: int
    bytes: int


async def fitted(request: Request, cloud: Cloud, model: str) -> tuple[Request, tuple[str, ...]]:
    """Return the request in a form that the host takes, and warnings of what it lost."""
    if cloud.has_only_basic_web_tools:
        request = replace(request, tools=list(map(web.basic_version, request.tools)))
    if not cloud.sends_pings:
        thinking_seconds = request.max_tokens / SLOW_TOKENS_PER_SECOND
        request = replace(request, idle=request.idle + thinking_seconds)
    # Other models keep their own ids, because some gateways pack a signature into them.
    if "claude" in model and _has_invalid_ids(request.messages):
        request = replace(request, messages=_with_blocks(request.messages, _with_valid_id))
    if not _has_media(request.messages):
        return request, ()
    limits, warnings = image_limits(cloud, model), []
    messages, left_out = within_limits(request.messages, limits)
    messages, scaled = await asyncio.to_thread(_scaled_down, messages)
    if left_out:
        warnings.append(
            f"A request to {model} has room for {limits.count} images and "
            f"{limits.bytes // 10**6} MB of them, so it goes without the oldest {left_out}. "
            "The model is told so. To avoid this, share them among subagents."
        )
    if scaled:
        warnings.append(
            f"{scaled} of the history's images had to be scaled down for the API, to at most "
            f"{MAX_SIDE} pixels a side."
        )
    return replace(request, messages=messages), tuple(warnings)


@lru_cache
def image_limits(cloud: Cloud, model: str) -> ImageLimits:
    most = 600 if (capabilities_of(model).context_window or 0) > 200_000 else 100
    return ImageLimits(most, (cloud.max_request_mb - TEXT_MB) * 10**6)


def within_limits(messages: list[Json], limits: ImageLimits) -> tuple[list[Json], int]:
    """Return the messages without the oldest images that do not fit, and the number of those."""
    left_out, last_cut = _plan_cuts(messages, limits) if _has_media(messages) else (0, 0)
    if not left_out:
        return messages, 0
    numbers = count()
    fitted = _map_media(
        messages, lambda block: text_block(LEFT_OUT) if next(numbers) < left_out else block
    )
    # The thinking before the last cut was signed for images that are now gone.
    earlier = (
        message | {"content": _without_thinking(message["content"])}
        for message in fitted[:last_cut]
    )
    return [*earlier, *fitted[last_cut:]], left_out


def _scaled_down(messages: list[Json]) -> tuple[list[Json], int]:
    """Return the messages with each oversized image scaled down, and the number of those.

    Tools scale their own images, but a stored session may hold an imported one at its full size.
    """
    scaled: list[str] = []

    def scale(block: Json) -> Json:
        if block["type"] != "image" or not (data := _smaller_jpeg(block["source"]["data"])):
            return block
        scaled.append(data)
        return block | {"source": {"type": "base64", "media_type": "image/jpeg", "data": data}}

    return _map_media(messages, scale), len(scaled)


def _plan_cuts(messages: list[Json], limits: ImageLimits) -> tuple[int, int]:
    """Return how many images to leave out, and the index of the last message that forced a cut.

    Each cut costs the prompt cache and the thinking so far, so it makes room for many more images.
    """
    sizes: deque[int] = deque()
    total = left_out = last_cut = 0

    def is_over(share: float) -> bool:
        return len(sizes) > limits.count * share or total > limits.bytes * share

    for index, message in enumerate(messages):
        if not (new := [len(block["source"]["data"]) for block in _media_in(message["content"])]):
            continue
        sizes += new
        total += sum(new)
        if is_over(1):
            last_cut = index
            # The model has not seen the new images yet, so they go only if they must.
            while is_over(0.5 if len(sizes) > len(new) else 1):
                total -= sizes.popleft()
                left_out += 1
    return left_out, last_cut


def _is_media(block: Json) -> bool:
    return block["type"] in ("image", "document") and block["source"].get("type") == "base64"


def _has_parts(block: Json) -> bool:
    return block["type"] == "tool_result" and isinstance(block.get("content"), list)


def _has_media(messages: list[Json]) -> bool:
    """Every request is asked this about its whole history, so plain blocks cost no call."""
    return any(
        any(_media_in([block]))
        for message in messages
        for block in message["content"]
        if "source" in block or type(block.get("content")) is list
    )


def _media_in(blocks: list[Json]) -> Iterator[Json]:
    for block in blocks:
        if _is_media(block):
            yield block
        elif _has_parts(block):
            yield from _media_in(block["content"])


def _map_media(messages: list[Json], change: Callable[[Json], Json]) -> list[Json]:
    def changed(block: Json) -> Json:
        if _has_parts(block):
            return block | {"content": list(map(changed, block["content"]))}
        return change(block) if _is_media(block) else block

    return _with_blocks(messages, changed)


def _with_blocks(messages: list[Json], change: Callable[[Json], Json]) -> list[Json]:
    return [message | {"content": list(map(change, message["content"]))} for message in messages]


def _without_thinking(blocks: list[Json]) -> list[Json]:
    return without_blank_text([block for block in blocks if block["type"] not in THINKING])


@lru_cache(maxsize=64)
def _smaller_jpeg(data: str) -> str | None:
    """Return the base64 of the image at a size that the API takes, or None to send it as it is."""
    from PIL import Image

    try:
        image = Image.open(io.BytesIO(base64.b64decode(data)))
        if max(image.size) <= MAX_SIDE and len(data) <= MAX_IMAGE_BYTES:
            return None
        smaller = image.convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    smaller.thumbnail((MAX_SIDE, MAX_SIDE))
    on_white = Image.alpha_composite(Image.new("RGBA", smaller.size, "white"), smaller)
    on_white.convert("RGB").save(buffer := io.BytesIO(), "jpeg")
    return base64.b64encode(buffer.getvalue()).decode()


def _has_invalid_ids(messages: list[Json]) -> bool:
    return any(
        block["type"] == "tool_use" and not _VALID_ID.fullmatch(block["id"])
        for message in messages
        for block in message["content"]
    )


def _with_valid_id(block: Json) -> Json:
    """Replace an id that another model wrote, such as `functions.Read:0`, which Claude rejects."""
    field = _ID_FIELDS.get(block["type"])
    if field is None or _VALID_ID.fullmatch(block[field]):
        return block
    return block | {field: f"toolu_{digest(block[field])}"}
