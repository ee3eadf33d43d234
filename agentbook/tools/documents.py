"""The text of a file: plain, a notebook's cells, or a PDF's pages."""

import io
import json
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any

from agentbook.core.messages import Json
from agentbook.core.protocols import ToolError
from agentbook.tools.images import image_block

LONGEST_CELL_OUTPUT = 2_000

# PDFium is not safe for threads, not even on separate documents.
_pdfium = threading.Lock()


def decoded(name: str, data: bytes) -> str:
    """With any byte-order mark and the line endings as they are."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ToolError(f"{name} is not UTF-8 text. If it is text, save it as UTF-8.")
    return text


def text_of(name: str, data: bytes) -> str:
    text = re.sub(r"\r\n?", "\n", decoded(name, data).removeprefix("\ufeff"))
    if not name.lower().endswith(".ipynb"):
        return text
    try:
        return "\n".join(_cells(json.loads(text)["cells"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError(
            f"{name} is not a notebook that can be read. Save it from Jupyter."
        ) from None


def _cells(cells: list[Json]) -> Iterator[str]:
    for number, cell in enumerate(cells, 1):
        yield f"[Cell {number}, {cell['cell_type']}]"
        yield "".join(cell["source"])
        for output in cell.get("outputs", ()):
            error = f"{output.get('ename')}: {output.get('evalue')}" if "ename" in output else ""
            text = "".join(output.get("text") or output.get("data", {}).get("text/plain") or error)
            is_cut = len(text) > LONGEST_CELL_OUTPUT
            yield "[Output, cut]" if is_cut else "[Output]"
            yield text[:LONGEST_CELL_OUTPUT].rstrip()


def is_pdf(name: str) -> bool:
    return name.lower().endswith(".pdf")


@lru_cache(maxsize=16)
def pages_of(name: str, data: bytes) -> list[str]:
    with _opened(name, data) as pdf:
        texts = [page.get_textpage().get_text_bounded() for page in pdf]
    # PDFium marks a word that is hyphenated across two lines with a control character.
    return [re.sub("[\x02\ufffe]", "", text).replace("\r\n", "\n").strip() for text in texts]


def picture_of(name: str, data: bytes, page: int) -> Json:
    with _opened(name, data) as pdf:
        scale = 1500 / max(pdf[page - 1].get_size())
        pdf[page - 1].render(scale=scale).to_pil().save(buffer := io.BytesIO(), "png")
    return image_block(name, buffer.getvalue())


@contextmanager
def _opened(name: str, data: bytes) -> Iterator[Any]:
    try:
        import pypdfium2
    except ImportError:
        raise ToolError(
            f"{name} is a PDF. To read those, install agentbook's extra `pdf`."
        ) from None
    try:
        with _pdfium, closing(pypdfium2.PdfDocument(data)) as pdf:
            yield pdf
    except pypdfium2.PdfiumError as error:
        raise ToolError(f"{name} cannot be read: {error}") from None
