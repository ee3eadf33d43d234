"""Turns a value into what a prompt gets for `{{name}}`: text, and any pictures and PDFs in it."""

import base64
import hashlib
import io
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agentbook.core import phrases, templates
from agentbook.core.errors import UsageError, errors_about, shorten
from agentbook.core.media import (
    MAX_MEDIA_MB,
    MAX_PICTURES,
    excess_in,
    megabytes,
    named_in,
    pdf_block,
)
from agentbook.core.messages import Json, digest, valid_text
from agentbook.core.outputs import Artifact
from agentbook.core.paths import path_from
from agentbook.core.protocols import ToolError
from agentbook.tools import documents

MAX_DEPTH = 4
"""Pictures are looked for this many levels down in lists and dicts."""
MAX_TOTAL_MB = 200
"""All the pictures and PDFs of a comparison or a map are stored with it, in one row."""
MAX_NAME_LENGTH = 300
FIGURE_DPI = 144


class Inserter:
    """Gives the text for each reference, and gathers the pictures and PDFs that it names.

    A `Path` whose file cannot be sent is never an error. It is inserted as its name, with a
    warning, since an agent may be able to read the file with its tools.
    """

    def __init__(self, warn: Callable[[str], None], *, sends_files: bool = True) -> None:
        self.media: dict[str, Json] = {}
        self.warn = warn
        self._sends_files, self._has_warned = sends_files, False
        self._labels: dict[object, tuple[object, str]] = {}
        """By a path or an object's id, the value and its label, so that each is encoded once."""
        self._megabytes = 0.0

    def look_up(self, reference: str, values: Mapping[str, Any]) -> str:
        return self.text_for(reference, templates.value_at(reference, values))

    def text_for(self, reference: str, value: Any) -> str:
        with errors_about(f"{{{{{reference}}}}}"):
            found = _pictures_and_files_in(value)
            if len(found) > MAX_PICTURES:
                problem = f"{len(found):,} pictures or files, and a prompt can have {MAX_PICTURES}"
                if holds_pictures(value):
                    raise UsageError(f"It holds {problem}. Insert fewer.")
                self._warn_once(f"{{{{{reference}}}}} holds {problem}. Only their names were sent.")
            elif found:
                value = _replaced(value, reference, self.label_for)
        # The text of an SVG, Markdown or HTML object would name only its class.
        if _is_a(value, "IPython.core.display", "DisplayObject") and isinstance(value.data, str):
            value = value.data
        return templates.text_to_insert(reference, value)

    def fitted(self, text: str, prompt: str | None = None) -> str:
        """Put names in the place of the files, if the prompt would be too large with them.

        `prompt` is the whole prompt, where `text` is only a part of it.
        """
        if not (excess := excess_in(media := named_in(prompt or text, self.media))):
            return text
        for source, label in self._labels.values():
            if isinstance(source, Path) and label in media:
                self._warn_once(f"{excess} Only the files' names were inserted.")
                text = text.replace(label, str(source))
        return text

    def label_for(self, source: Any, name: str) -> str:
        """Add a picture or a file to `media`, and return the text that stands for it."""
        key = source if isinstance(source, Path) else id(source)
        if key not in self._labels:
            # The source is kept, or else another object could be given its id.
            self._labels[key] = source, self._add(source, name)
        return self._labels[key][1]

    def _add(self, source: Any, name: str) -> str:
        if isinstance(source, Path):
            name = str(source)
            if not _is_file(source):
                # The prompt may be telling the agent where to write.
                self._warn_once(f"There is no file {name}, so only its name was inserted.")
                return name
            if not self._sends_files:
                self._warn_once(
                    f"Only the name {name} was inserted, as it was when the book's recording was "
                    "made. To send the file, use a book without that recording."
                )
                return name
        try:
            block, id = (
                _file_block(source)
                if isinstance(source, Path)
                else _picture_block("It", _encoded(source))
            )
            if self._megabytes + megabytes(block) > MAX_TOTAL_MB:
                raise ToolError(
                    f"With {name}, the pictures and PDFs take more than {MAX_TOTAL_MB} MB in all. "
                    "Use fewer."
                )
        except ToolError as error:
            if not isinstance(source, Path):
                raise UsageError(str(error)) from None
            self._warn_once(f"{error} Only its name was inserted, for an agent that can read it.")
            return name
        self._megabytes += megabytes(block)
        phrase = phrases.PICTURE if block["type"] == "image" else phrases.PDF
        # The label must look the same inside JSON, which would escape a backslash or a quote.
        name = valid_text(name).replace("\\", "/").replace('"', "'")
        label = phrase(name=shorten(name, MAX_NAME_LENGTH), id=id[:8])
        self.media[label] = block
        return label

    def _warn_once(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self.warn(message)


class TextInserter(Inserter):
    """For a place that holds only text. It refuses a picture, and gives a file's path."""

    def __init__(self, place: str, warn: Callable[[str], None]) -> None:
        """`place` begins a sentence, as "A system prompt" does."""
        super().__init__(warn)
        self._problem = f"{place} holds only text"

    def label_for(self, source: Any, name: str) -> str:
        if not isinstance(source, Path):
            raise UsageError(f"{self._problem}, and this is a picture. Insert it in the prompt.")
        if _is_file(source):
            self._warn_once(
                f"{self._problem}, so it got the name {source} and not the file. To send the "
                "file, insert it in the prompt."
            )
        return str(source)


def holds_pictures(value: Any, *, or_files: bool = False) -> bool:
    """Whether a value is or holds a picture in memory, which unlike a file has no name to go by."""
    return any(or_files or not isinstance(one, Path) for one in _pictures_and_files_in(value))


def _pictures_and_files_in(value: Any) -> list[Any]:
    found: dict[object, Any] = {}

    def note(source: Any, _: str) -> str:
        found[source if isinstance(source, Path) else id(source)] = source
        return ""

    _replaced(value, "", note)
    return list(found.values())


def _replaced(value: Any, name: str, label_for: Callable[[Any, str], str], depth: int = 0) -> Any:
    """Return a copy of the value, with a label in the place of each picture and file."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if (source := _picture_or_file(value)) is not None:
        return label_for(source, name)
    # plt.subplots() and df.hist() give an array of axes.
    is_array = _is_a(value, "numpy", "ndarray") and value.dtype == object and value.ndim
    is_container = is_array or isinstance(value, list | tuple | dict)
    if not is_container or depth == MAX_DEPTH or len(value) > templates.MAX_VALUE_LENGTH:
        return value
    if isinstance(value, dict):
        return {key: _replaced(value[key], f"{name}.{key}", label_for, depth + 1) for key in value}
    if (figure := _only_figure(list(value.flat) if is_array else value)) is not None:
        return label_for(figure, name)
    return [
        _replaced(item, f"{name}[{index}]", label_for, depth + 1)
        for index, item in enumerate(value)
    ]


def _only_figure(items: Sequence[Any]) -> Any:
    """Return the figure that all the items are parts of, as a chart's bars are, or None."""
    if not (items and _is_a(items[0], "matplotlib.artist", "Artist")):
        return None
    first = _picture_or_file(items[0])
    return first if all(_picture_or_file(item) is first for item in items) else None


def _picture_or_file(value: Any) -> Any:
    """Return the figure, the image or the path that a value stands for, or None."""
    if isinstance(value, Path):
        is_image = value.name.lower().endswith(documents.IMAGE_SUFFIXES)
        return value if is_image or documents.is_pdf(value.name) else None
    if isinstance(value, Artifact):
        return value.value if value.kind == "figure" else None
    if _is_a(value, "PIL.Image", "Image") or _is_a(value, "IPython.core.display", "Image"):
        return value
    is_drawn = _is_a(value, "matplotlib.artist", "Artist") or type(value).__module__.startswith(
        "seaborn.axisgrid"
    )
    if is_drawn and not _is_a(value, "matplotlib.text", "Text") and value.figure is not None:
        # The figure of an axes may be a subfigure, whose own figure is the whole.
        return value.figure.figure
    return None


def _is_a(value: object, module: str, name: str) -> bool:
    """Like `isinstance`, with no import. A library that is not imported has made no objects."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _encoded(picture: Any) -> bytes:
    """Return a picture in memory as the bytes of an image file."""
    buffer = io.BytesIO()
    if _is_a(picture, "IPython.core.display", "Image"):
        if not picture.data:
            raise UsageError(
                "The image has only a URL. Make it with Image(url=…, embed=True), or download it."
            )
        return base64.b64decode(picture.data) if isinstance(picture.data, str) else picture.data
    try:
        if _is_a(picture, "PIL.Image", "Image"):
            if picture.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"):
                picture.save(buffer, "png", compress_level=1)
            elif picture.mode in ("I", "F", "I;16B", "CMYK", "LAB"):
                # TIFF keeps their values, which a conversion here would clip.
                picture.save(buffer, "tiff")
            else:
                picture.convert("RGBA").save(buffer, "png", compress_level=1)
        else:
            # A figure that is many inches wide is drawn no larger than it will be sent.
            dpi = min(FIGURE_DPI, documents.MAX_IMAGE_SIDE / max(picture.get_size_inches()))
            picture.savefig(buffer, format="png", dpi=dpi, bbox_inches="tight")
    except Exception as error:
        raise UsageError(f"It cannot be drawn: {shorten(str(error), 200)}") from None
    return buffer.getvalue()


def _is_file(path: Path) -> bool:
    return os.path.isfile(os.path.expanduser(path))


def _picture_block(name: str, data: bytes) -> tuple[Json, str]:
    """Return the block, and a digest of its pixels.

    Each build of Pillow compresses the same pixels to other bytes, and a recording must play on
    any of them.
    """
    image = documents.pixels_to_send(name, data)
    pixels = hashlib.sha256(image.tobytes()).hexdigest()
    return documents.block_of(image), digest(image.size, pixels)


def _file_block(path: Path) -> tuple[Json, str]:
    """Return the block for an image or a PDF, and a digest of what it shows."""
    name, is_pdf = str(path), documents.is_pdf(path.name)
    # Base64 makes a PDF a third larger, and an image is scaled down before it is sent.
    limit = MAX_MEDIA_MB * 3 // 4 if is_pdf else documents.MAX_IMAGE_FILE_BYTES // 2**20
    try:
        if (size := path_from(path).stat().st_size / 2**20) > limit:
            raise ToolError(f"{name} has {size:.1f} MB, and a prompt takes {limit}.")
        data = path_from(path).read_bytes()
    except OSError as error:
        raise ToolError(f"{name} cannot be read: {error.strerror}.") from None
    if not is_pdf:
        return _picture_block(name, data)
    # Counting the pages also finds a file that is damaged or has a password, which the API refuses.
    if (pages := documents.count_pages(name, data)) > MAX_PICTURES:
        raise ToolError(f"{name} has {pages:,} pages, and a prompt takes {MAX_PICTURES}.")
    block = pdf_block(base64.b64encode(data).decode(), pages)
    return block, digest(block)
