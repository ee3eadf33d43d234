"""Runs as rows, for pandas and for spreadsheets."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from agentbook.analysis.timing import WORK, seconds
from agentbook.core.errors import UsageError
from agentbook.views.escaping import printable
from agentbook.views.panels import Panel

TASK_COLUMNS = (
    "id agent parent stage description status background critical started seconds "
    "queued_seconds model_seconds tool_seconds retry_seconds input_tokens output_tokens "
    "cache_read_tokens cache_write_tokens cost prompt text error"
).split()


def data_frame(columns: Sequence[str], rows: list[list[Any]], first: int = 0) -> Any:
    try:
        import pandas
    except ImportError:
        raise UsageError("to_pandas() needs pandas. Install it.") from None
    return pandas.DataFrame(rows, range(first, first + len(rows)), columns)


def csv_of(columns: Sequence[str], rows: list[list[Any]]) -> str:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    # Every text is quoted, so that a spreadsheet that splits at semicolons finds no new cell.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_inert(cell) for cell in row] for row in [columns, *rows])
    return f"\ufeff{text.getvalue()}"


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if re.match(r"\s*[=+\-@＝＋－＠]|[\t\r]", text) else text


def task_rows(panel: Panel) -> list[list[Any]]:
    """In the order of `TASK_COLUMNS`."""
    rows = []
    for task in panel.record.tasks:
        usage, spans = task.usage, panel.spans[task]
        phases = (
            sum((span.end or panel.now) - span.start for span in spans if span.phase == phase)
            for phase in ("queued", *WORK)
        )
        rows.append(
            [
                *(task.id, task.agent, task.parent and task.parent.id, task.asked_in),
                *(task.description, task.status, task.background, task in panel.critical_path),
                *(task.started and task.started - panel.origin, seconds(task, panel.now), *phases),
                *(usage.input_tokens, usage.output_tokens),
                *(usage.cache_read_tokens, usage.cache_write_tokens, task.cost),
                *(task.prompt, task.text, task.error),
            ]
        )
    return rows
