"""An image as a model can take it."""

import base64
import io

from agentbook.core.messages import Json
from agentbook.core.protocols import ToolError

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
LONGEST_SIDE = 1568
"""Claude scales anything larger down to this."""
LARGEST_PNG = 2**20


def image_block(name: str, data: bytes) -> Json:
    """Always written anew, since an image that the API rejects would spoil the whole history."""
    from PIL import Image, ImageOps

    try:
        opened = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"])
        upright = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise ToolError(f"{name} is not a PNG, JPEG, GIF or WebP image that can be read.") from None
    upright.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    for kind in ("png", "jpeg"):
        image.save(buffer := io.BytesIO(), kind)
        if buffer.tell() <= LARGEST_PNG:
            break
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": f"image/{kind}", "data": encoded},
    }
