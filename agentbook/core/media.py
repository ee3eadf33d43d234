"""The pictures and PDFs that go with a prompt.

A prompt is always text. Where a picture was inserted, the text has its label, such as
`[Attached picture: fig, id 3fa9c2d1]`. The id is a digest of the picture, so two prompts are equal
only if their pictures are. A message begins with each picture below its label, and ends with the
text.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from agentbook.core import phrases
from agentbook.core.errors import UsageError
from agentbook.core.messages import Json, text_block

Media = Mapping[str, Json]
"""By label, an `image` or a `document` block."""

MEDIA_TYPES = ("image", "document")
MAX_PICTURES = 100
"""The most pictures and pages of PDFs in one prompt. Some models take no more in a request."""
MAX_MEDIA_MB = 20
"""Their size as they are sent. A request holds 32 MB, and the rest is for what follows."""

_LABEL = re.compile(r"\[Attached ((?:(?!\[Attached )[^\n]){1,400}?), id [0-9a-f]{8}\]")
"""Every wording of the phrases for a picture and a PDF must fit this."""


def named_in(text: str, media: Media) -> dict[str, Json]:
    """Return those of `media` whose labels are in `text`, in the order of the text."""
    labels = [match[0] for match in _LABEL.finditer(text)] if media else []
    return {label: media[label] for label in labels if label in media}


def blocks_of(media: Media) -> list[Json]:
    return [block for label in media for block in (text_block(label), media[label])]


def media_in(blocks: Sequence[Json]) -> dict[str, Json]:
    """Return the pictures and PDFs among a message's blocks. This undoes `blocks_of`."""
    return {
        label["text"]: block
        for label, block in pairwise(blocks)
        if block["type"] in MEDIA_TYPES
        and label["type"] == "text"
        and _LABEL.fullmatch(label["text"])
    }


def without_labels(text: str) -> str:
    return _LABEL.sub("", text)


def with_short_labels(text: str) -> str:
    """Return a prompt for a title, where a label such as `[picture: fig]` needs no id."""
    return _LABEL.sub(r"[\1]", text)


def without_media(blocks: Sequence[Json]) -> list[Json]:
    """Return the blocks with a note in the place of each picture and PDF, in results too."""
    kept = []
    for block in blocks:
        if block["type"] == "tool_result" and isinstance(block.get("content"), list):
            kept.append(block | {"content": without_media(block["content"])})
        else:
            is_media = block["type"] in MEDIA_TYPES
            kept.append(text_block(phrases.MEDIA_LEFT_OUT()) if is_media else block)
    return kept


def pdf_block(encoded: str, pages: int) -> Json:
    """The block states its pages, since that is what a request's cost is estimated from."""
    source = {"type": "base64", "media_type": "application/pdf", "data": encoded}
    return {"type": "document", "source": source, "context": f"Pages: {pages}"}


def page_count(block: Json) -> int:
    """Return the pages of a PDF that `pdf_block` made. A picture counts as one."""
    stated = re.fullmatch(r"Pages: (\d+)", block.get("context", ""))
    return int(stated[1]) if stated else 1


def megabytes(block: Json) -> float:
    return len(block["source"]["data"]) / 2**20


def excess_in(media: Media) -> str | None:
    """Say why the API would refuse a prompt with these, if it would."""
    if (count := sum(map(page_count, media.values()))) > MAX_PICTURES:
        return f"The prompt has {count:,} pictures and PDF pages, and can have {MAX_PICTURES}."
    if (size := sum(map(megabytes, media.values()))) > MAX_MEDIA_MB:
        return (
            f"The prompt's pictures and PDFs take {size:.1f} MB as they are sent, and can take "
            f"{MAX_MEDIA_MB}."
        )
    return None


def check_fits(media: Media) -> None:
    if excess := excess_in(media):
        raise UsageError(
            f"{excess} Insert fewer, or save them in the workspace for the agent to read."
        )
