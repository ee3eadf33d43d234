"""Turns a file's bytes into what a model can read: an image, a PDF's pages, or the text of a
notebook, a Word document or an Excel workbook.

It also checks and edits notebooks, for Write and Edit.
"""

import base64
import csv
import io
import json
import re
import threading
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime, time
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, cast

from agentbook.core.errors import shorten
from agentbook.core.messages import Json, text_block
from agentbook.core.protocols import ToolError
from agentbook.tools.text import Change, blocks_in
from agentbook.tools.workspace import Workspace

if TYPE_CHECKING:
    from PIL import Image

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
OFFICE_SUFFIXES = (".docx", ".xlsx", ".xlsm")
MAX_IMAGE_FILE_BYTES = 200 * 2**20
MAX_OFFICE_XML_MB = 50
MAX_WORKBOOK_CELLS = 2_000_000
MAX_IMAGE_SIDE = 1568
"""The longest side in pixels. Claude scales a larger image down to this anyway."""
MAX_PNG_BYTES = 2**20
"""An image that is larger than this as a PNG is sent as a JPEG."""
MAX_CELL_OUTPUT_LENGTH = 2_000

_API_IMAGE_FORMATS = ["PNG", "JPEG", "GIF", "WEBP"]
_JSON_TOKEN_START = re.compile(r"[^\s,:]")

# PDFium is not thread-safe, not even for separate documents.
_pdfium_lock = threading.Lock()


def _without_damaged_metadata(data: bytes) -> bytes:
    """Drop a PNG's optional chunks whose checksums are wrong. Viewers skip them; Pillow refuses."""
    if not data.startswith(b"\x89PNG"):
        return data
    kept, start = [data[:8]], 8
    while start < len(data) and data[start + 4 : start + 8] != b"IDAT":
        chunk = data[start : start + 12 + int.from_bytes(data[start : start + 4])]
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        start += len(chunk)
    return b"".join(kept) + data[start:]


def image_block(name: str, data: bytes) -> Json:
    """Return an image file as a block that the API takes. `name` is for the errors."""
    return block_of(pixels_to_send(name, data))


def pixels_to_send(name: str, data: bytes) -> "Image.Image":
    """Return the image in a file, upright, scaled down and on a white background."""
    from PIL import Image, ImageOps

    data = _without_damaged_metadata(data)
    try:
        opened = Image.open(io.BytesIO(data), formats=[*_API_IMAGE_FORMATS, "BMP", "TIFF"])
        upright = _in_srgb(_in_eight_bits(ImageOps.exif_transpose(opened)))
    except Image.DecompressionBombError:
        raise ToolError(f"{name} has too many pixels to be read. Scale it down.") from None
    except (OSError, ValueError, SyntaxError):
        raise ToolError(f"{name} is not a PNG, JPEG, GIF or WebP image that can be read.") from None
    upright.thumbnail((MAX_IMAGE_SIDE, MAX_IMAGE_SIDE))
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")


def block_of(image: "Image.Image") -> Json:
    """Return an image as a content block.

    It is always encoded again, because an image that the API rejects would stay in the history and
    fail every later request.
    """
    for kind in ("png", "jpeg"):
        image.save(buffer := io.BytesIO(), kind)
        if buffer.tell() <= MAX_PNG_BYTES:
            break
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": f"image/{kind}", "data": encoded},
    }


def _in_eight_bits(image: "Image.Image") -> "Image.Image":
    """Scale a deep grey image to 8 bits. Pillow's own conversion makes all above 255 white."""
    if not image.mode.startswith(("I", "F")):
        return image
    from PIL import ImageMath

    values = image.convert("I").convert("F") if image.mode.startswith("I") else image
    # Zero times a number is zero, unless that is infinite or NaN. Such pixels count as zero.
    gaps = ImageMath.lambda_eval(lambda given: (given["x"] * 0 != 0) * 255, x=values)
    values.paste(0, mask=gaps.convert("L"))
    low, high = cast(tuple[float, float], values.getextrema())
    if image.mode.startswith("I;16"):
        low, high = 0, 65535
    elif image.mode == "F" and low >= 0 and high <= 1:
        low, high = 0, 1
    # Other measurements have no fixed range, so they are stretched over their own.
    scale = 255 / ((high - low) or 1)
    grey = values.point(lambda value: (value - low) * scale + 0.5).convert("L")
    if isinstance(clear := image.info.get("transparency"), int):
        opacity = ImageMath.lambda_eval(lambda given: (given["x"] != clear) * 255, x=values)
        grey.info.pop("transparency", None)
        grey.putalpha(opacity.convert("L"))
    return grey


def _in_srgb(image: "Image.Image") -> "Image.Image":
    """Return the image in RGBA, with the colours that its colour profile gives it."""
    from PIL import ImageCms

    srgb = ImageCms.createProfile("sRGB")
    # Like a viewer, this ignores a profile that is damaged or does not fit the image.
    with suppress(OSError, ImageCms.PyCMSError):
        if embedded := image.info.get("icc_profile"):
            profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded))
            if "sRGB" not in ImageCms.getProfileDescription(profile):
                source = image if image.mode in ("CMYK", "L") else image.convert("RGBA")
                mode = "RGBA" if source.mode == "RGBA" else "RGB"
                image = ImageCms.profileToProfile(source, profile, srgb, outputMode=mode) or image
    return image.convert("RGBA")


def sendable_image(block: Json) -> Json:
    """Return an image block that the API accepts, or a text block if the image is damaged.

    One that is small and sound already stays as it is, since a transcript may hold hundreds.
    """
    from PIL import Image

    source = block["source"]
    try:
        data = base64.b64decode(source.get("data"), validate=True)
        image = Image.open(io.BytesIO(data), formats=[*_API_IMAGE_FORMATS, "BMP", "TIFF"])
        is_small = max(image.size) <= MAX_IMAGE_SIDE and len(data) <= MAX_PNG_BYTES
        is_plain = image.format in _API_IMAGE_FORMATS and image.mode in ("RGB", "RGBA", "L", "P")
        if is_small and is_plain and image.get_format_mimetype() == source.get("media_type"):
            image.load()
            return block
        return image_block("The image", data)
    except (OSError, TypeError, ValueError, SyntaxError, ToolError, Image.DecompressionBombError):
        return text_block("[An image that cannot be read is left out here.]")


def text_blocks(workspace: Workspace, path: Path) -> Iterator[str]:
    """Yield a file's text as Read shows it, in blocks of whole lines."""
    name = workspace.name_of(path)
    if is_office_file(name):
        yield _office_text(name, workspace.read(path))
    elif is_notebook(name):
        yield notebook_text(name, workspace.read(path))
    else:
        with workspace.open(path) as file:
            yield from blocks_in(name, file)


def is_office_file(name: str) -> bool:
    return name.lower().endswith(OFFICE_SUFFIXES)


@lru_cache(maxsize=16)
def _office_text(name: str, data: bytes) -> str:
    is_word = name.lower().endswith(".docx")
    kind = "a Word document" if is_word else "an Excel workbook"
    try:
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if sum(part.file_size for part in parts) > len(data) + MAX_OFFICE_XML_MB * 2**20:
            raise ToolError(f"{name} unpacks to more than {MAX_OFFICE_XML_MB} MB. Split it.")
        return _word_text(data) if is_word else "\n".join(_workbook_lines(name, data))
    except ImportError:
        raise ToolError(
            f"{name} is {kind}. To read those, install agentbook's extra `office`."
        ) from None
    except ToolError:
        raise
    except Exception:
        # The readers raise whatever their zip, XML and number parsers do.
        raise ToolError(
            f"{name} is not {kind} that can be read. Save it again, without a password."
        ) from None


def _word_text(data: bytes) -> str:
    """Return a Word document as Markdown, with a line for each paragraph and each table row."""
    import mammoth
    from markdownify import markdownify

    no_pixels = mammoth.images.img_element(lambda image: {"src": "picture"})
    html = mammoth.convert_to_html(
        io.BytesIO(data), convert_image=no_pixels, include_embedded_style_map=False
    ).value
    # Marks of emphasis and escapes would keep a search from finding the words around them.
    return markdownify(
        html,
        heading_style="atx",
        bullets="-",
        strip=["strong", "em"],
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )


def _workbook_lines(name: str, data: bytes) -> Iterator[str]:
    """Yield a heading for each sheet, and then its rows as CSV."""
    values = None
    for number, (title, rows) in enumerate(_sheets(name, data, formulas=True).items(), 1):
        if any(cell.data_type == "f" for row in rows for cell in row):
            values = values or _sheets(name, data, formulas=False)
        # A workbook that a program wrote has no results yet, so its formulas stand in for them.
        texts = (
            [
                _cell_text(cell if result.value is None else result)
                for cell, result in zip(*pair, strict=True)
            ]
            for pair in zip(rows, values[title] if values else rows, strict=True)
        )
        csv.writer(table := io.StringIO(), lineterminator="\n").writerows(map(_trimmed, texts))
        yield f"[Sheet {number}, {title}]\n{table.getvalue()}".rstrip("\n")


def _sheets(name: str, data: bytes, *, formulas: bool) -> dict[str, list[tuple[Any, ...]]]:
    """Return the rows of cells of each sheet, by its title."""
    from openpyxl import load_workbook

    # openpyxl warns of each feature that it would lose in saving the workbook.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    book: Any = load_workbook(io.BytesIO(data), read_only=True, data_only=not formulas)
    sheets: dict[str, list[tuple[Any, ...]]] = {}
    cells = 0
    for sheet in book.worksheets:
        # Some programs state a sheet's size wrongly, and the cells beyond it would be lost.
        sheet.reset_dimensions()
        sheets[sheet.title] = []
        for row in sheet.rows:
            sheets[sheet.title].append(row)
            if (cells := cells + len(row)) > MAX_WORKBOOK_CELLS:
                raise ToolError(
                    f"{name} spans more than {MAX_WORKBOOK_CELLS:,} cells. Save it as CSV."
                )
    return sheets


def _cell_text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float() if cell.number_format.endswith("0%"):
            return f"{value * 100:.15g}%"
        case int() if set(cell.number_format) == {"0"}:
            return str(value).zfill(len(cell.number_format))
        case float():
            return f"{value:.15g}"
        case datetime() if value.time() == time():
            return str(value.date())
    # An array formula is an object, which has the formula as its text.
    return re.sub(r"\r\n?|\n", " ", str(getattr(value, "text", value)))


def _trimmed(row: list[str]) -> list[str]:
    while row and not row[-1]:
        row.pop()
    return row


def notebook_text(name: str, data: bytes) -> str:
    """Return a notebook's cells and their outputs, as Read shows them."""
    text = "".join(blocks_in(name, io.BytesIO(data)))
    try:
        return "\n".join(_cell_lines(json.loads(text)["cells"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError(
            f"{name} is not a notebook that can be read. Save it from Jupyter."
        ) from None


def _cell_lines(cells: list[Json]) -> Iterator[str]:
    for number, cell in enumerate(cells, 1):
        yield f"[Cell {number}, {cell['cell_type']}]"
        yield "".join(cell["source"])
        for text in outputs_of(cell):
            is_cut = len(text) > MAX_CELL_OUTPUT_LENGTH
            yield "[Output, cut]" if is_cut else "[Output]"
            yield text[:MAX_CELL_OUTPUT_LENGTH].rstrip()


def outputs_of(cell: Json) -> Iterator[str]:
    for output in cell.get("outputs", ()):
        error = f"{output.get('ename')}: {output.get('evalue')}" if "ename" in output else ""
        yield "".join(output.get("text") or output.get("data", {}).get("text/plain") or error)


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


def notebook_problem(text: str) -> str | None:
    """Return why Jupyter would reject `text` as a notebook, or None if it is valid."""
    from nbformat.validator import iter_validate

    try:
        notebook = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        return f"it is not JSON ({error})"
    if not isinstance(notebook, dict) or notebook.get("nbformat") != 4:
        return 'it is not an object with "nbformat": 4'
    if not isinstance(minor := notebook.get("nbformat_minor"), int) or minor < 0:
        return f"nbformat_minor is {shorten(repr(minor), 40)}, and must be a number such as 5"
    try:
        for problem in iter_validate(notebook, version=4, version_minor=minor):
            place = "/".join(map(str, problem.absolute_path)) or "the top"
            return f"at {place}, {shorten(problem.message, 300)}"
    except TypeError:
        # nbformat itself raises while it words the error for a type that is not a string.
        return "a cell_type or an output_type is not a string"
    ids = Counter(cell["id"] for cell in notebook["cells"] if "id" in cell)
    return next(
        (f"{count} cells have the id {id_!r}" for id_, count in ids.items() if count > 1), None
    )


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")


def source_changes(text: str, sources: Mapping[int, str]) -> Iterator[Change]:
    """Yield the changes to a notebook's JSON that give it new `sources`, by cell index."""
    cells = _member_spans(text, _member_spans(text, text.index("{"))["cells"].start)
    escapes_non_ascii = text.isascii() and bool(re.search(r"(?<!\\)\\u(?!00[0-7])", text))
    for index, source in sorted(sources.items()):
        span = _member_spans(text, cells[index].start)["source"]
        yield Change(span.start, span.stop, _encoded_like(text[span], source, escapes_non_ascii))


def _encoded_like(old: str, source: str, escapes_non_ascii: bool) -> str:
    """Encode `source` as JSON in the form of `old`: one string, or a list spaced like it."""
    encode = partial(json.dumps, ensure_ascii=escapes_non_ascii)
    if not old.startswith("["):
        return encode(source)
    if not (source and (spans := list(_member_spans(old, 0).values()))):
        return encode(source.splitlines(keepends=True))
    opening, ending = old[: spans[0].start], old[spans[-1].stop :]
    separator = old[spans[0].stop : spans[1].start] if spans[1:] else "," + (opening[1:] or " ")
    old_encodings = {json.loads(old[span]): old[span] for span in spans}
    lines = (old_encodings.get(line) or encode(line) for line in source.splitlines(keepends=True))
    return opening + separator.join(lines) + ending


def _member_spans(text: str, start: int) -> dict[str | int, slice]:
    """Return where each value lies in the JSON object or array at `start`, by key or index."""
    decode = json.JSONDecoder().raw_decode

    def next_token(position: int) -> int:
        return found.start() if (found := _JSON_TOKEN_START.search(text, position)) else len(text)

    members: dict[str | int, slice] = {}
    position = next_token(start + 1)
    while text[position] not in "]}":
        key: str | int = len(members)
        if text[start] == "{":
            key, end = decode(text, position)
            position = next_token(end)
        _, end = decode(text, position)
        members[key] = slice(position, end)
        position = next_token(end)
    return members


def is_pdf(name: str) -> bool:
    return name.lower().endswith(".pdf")


@lru_cache(maxsize=16)
def pages_of(name: str, data: bytes) -> list[str]:
    """Return the text of each page of a PDF. It is empty for a scanned page."""
    with _open_pdf(name, data) as pdf:
        texts = [page.get_textpage().get_text_bounded() for page in pdf]
    # PDFium marks a word that is hyphenated across two lines with a control character.
    return [re.sub("[\x02\ufffe]", "", text).replace("\r\n", "\n").strip() for text in texts]


def count_pages(name: str, data: bytes) -> int:
    with _open_pdf(name, data) as pdf:
        return len(pdf)


def picture_of(name: str, data: bytes, page: int) -> Json:
    """Return a page of a PDF, counted from 1, as an image block."""
    with _open_pdf(name, data) as pdf:
        scale = 1500 / max(pdf[page - 1].get_size())
        pdf[page - 1].render(scale=scale).to_pil().save(buffer := io.BytesIO(), "png")
    return image_block(name, buffer.getvalue())


@contextmanager
def _open_pdf(name: str, data: bytes) -> Iterator[Any]:
    try:
        import pypdfium2
    except ImportError:
        raise ToolError(
            f"{name} is a PDF. To read those, install agentbook's extra `pdf`."
        ) from None
    try:
        with _pdfium_lock, closing(pypdfium2.PdfDocument(data)) as pdf:
            yield pdf
    except pypdfium2.PdfiumError as error:
        raise ToolError(f"{name} cannot be read: {error}") from None
