"""Reads a teacher's questions and cards from YAML, or from a spreadsheet's CSV.

Both become rows of text by column name, and the rows become items.
"""

import csv
import hashlib
import io
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from agentbook.core.errors import UsageError, closest, errors_about, shorten, unknown
from agentbook.core.paths import path_from
from agentbook.core.protocols import ToolError
from agentbook.study.bank import LETTERS, AnswerOption, Bank, Card, Item, Question
from agentbook.tools.text import blocks_in

MAX_PROBLEMS_LISTED = 5
DEFAULT_TOPIC = "general"

Row = dict[str, str]

_WRONG = [f"wrong {number}" for number in range(1, len(LETTERS))]
_LABELS = [*LETTERS, *(str(number) for number in range(1, len(LETTERS) + 1))]
_OPTIONS = ["right", *_WRONG, *_LABELS]
_COLUMNS = [
    *("id", "topic", "exam", "question", "answer", "why", "today", "front", "back"),
    *_OPTIONS,
    *(f"why {option}" for option in _OPTIONS),
]
_OTHER_NAMES = {
    "scenario|questions|question text": "question",
    "explanation": "why",
    "(right|correct) (answer|option|choice)( ?s)?|correct": "right",
    "choices|alternatives": "options",
    r"(?:wrong|incorrect|distractor)(?: answer| option)? ?(\d)": r"wrong \1",
    "(wrong|incorrect|distractor)( answer| option| choice)?( ?s)?": "wrong 1",
    r"(?:option|choice|answer) ?([a-j\d])": r"\1",
}
_LIKE_AN_OPTION = re.compile(
    r"options$|(wrong|incorrect|distractor|option|choice|answer)( answer| option)? "
    r"(ones?|two|three|four|five|six|[a-f])$"
)
_SECTIONS = ("questions", "cards", "flashcards")
_YES, _NO = ("yes", "y", "true", "x", "1"), ("no", "n", "false", "0", "")
_REFERS_TO_OTHERS = re.compile(
    r"\b(all|none|both|neither) (of )?(the above|these)\b"
    r"|^(both |neither |only )?[a-f](, [a-f])*,? (and|or|nor|&) [a-f]\b",
    re.IGNORECASE,
)
# A spreadsheet in a language with a decimal comma takes 1.5 for the first of May.
_DATE = re.compile(r"\d+([./-])\d+\1\d{4}|\d{4}-\d\d-\d\d.*|\d\d?(\. ?|-)[^\W\d]{3}")


def read(given: str, home: Path) -> Bank:
    """Read the bank at the path `given`. Its name in the progress is its path from `home`."""
    path = path_from(given).resolve()
    inside = path.relative_to(home) if path.is_relative_to(home) else path
    text = _text_of(given, path)
    name = inside.with_suffix("").as_posix()
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    with errors_about(given):
        items, reserved = _items(name, _yaml_rows(text) if is_yaml else _csv_rows(text))
    questions = [item for item in items if isinstance(item, Question)]
    return Bank(
        name,
        f"From {path.name}.",
        [one for one in questions if one.id not in reserved],
        [item for item in items if isinstance(item, Card)],
        [one for one in questions if one.id in reserved] or questions,
        f' --bank "{given}"' if " " in given else f" --bank {given}",
    )


def _text_of(given: str, path: Path) -> str:
    formats = "Save it as CSV, or write it as YAML."
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UsageError(f"{given} is a workbook. {formats}")
    try:
        with path.open("rb") as file:
            text = "".join(blocks_in(given, file))
    except OSError as error:
        raise UsageError(f"{given} cannot be read: {error.strerror}. Check the path.") from None
    except ToolError:
        raise UsageError(f"{given} is not text. {formats}") from None
    # Text that is pasted from a web page brings no-break spaces with it.
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _words(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.lower()))


def _column(heading: str) -> str:
    """Our name for a column that a teacher has headed `Option A` or `why_wrong_1`, for example."""
    name = _words(heading)
    if why := re.fullmatch(r"(?:why|explanation) (.+)|(.+) (?:why|explanation)", name):
        return f"why {_column(why[1] or why[2])}"
    for pattern, ours in _OTHER_NAMES.items():
        if found := re.fullmatch(pattern, name):
            return found.expand(ours)
    return name


def _csv_rows(text: str) -> Iterator[tuple[str, Row | UsageError]]:
    """Yield each row below the header, with the number that a spreadsheet shows for it."""
    # Excel obeys a first line such as `sep=;`, and does not count it as a row.
    text = re.sub(r'\A"?sep=."?\n', "", text)
    delimiter, header_number, header = _header_in(text)
    columns = _columns_of(header)
    number = 0
    try:
        for number, cells in enumerate(_reader(text, delimiter, strict=True), 1):
            if number > header_number and any(map(str.strip, cells)):
                yield f"Row {number}", _row_of(columns, cells)
    except csv.Error:
        problem = 'A quote is not closed. Put the cell in quotes, and write a quote in it as "".'
        yield f"Row {number + 1}", UsageError(problem)


def _reader(text: str, delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    # Text with tabs is often pasted from a sheet, which leaves the quotes in a cell as they are.
    strict = strict and delimiter != "\t"
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _header_in(text: str) -> tuple[str, int, list[str]]:
    """Return the delimiter, and the number and the cells of the row that names the columns.

    `csv.Sniffer` will not do, because a title above the header and commas in prose mislead it.
    """
    found = []
    for delimiter in ",;\t|":
        with suppress(csv.Error):
            for number, cells in enumerate(_reader(text, delimiter, strict=False), 1):
                known = {*map(_column, cells)} & {*_COLUMNS}
                if known & {"question", "front"} and len(known) > 1:
                    found.append((delimiter, number, cells))
                    break
    if not found:
        raise UsageError(
            "No row names the columns. Head them `question`, `right`, `wrong 1` and so on, "
            "or `front` and `back` for cards."
        )
    return min(found, key=lambda header: header[1])


def _columns_of(header: list[str]) -> list[str]:
    columns = list(map(_column, header))
    # Several columns may be headed just `wrong`.
    wrong = [index for index, name in enumerate(columns) if name == "wrong 1"]
    for index, name in zip(wrong, _WRONG, strict=False):
        columns[index] = name
    missing = [name for name in _COLUMNS if name not in columns]
    for heading, name in zip(header, columns, strict=True):
        if name in _COLUMNS and columns.count(name) > 1:
            raise UsageError(f"Two columns mean {name!r}. Rename or remove {heading.strip()!r}.")
        # Other columns are the teacher's own notes, unless leaving them out would lose an option.
        if re.fullmatch(r"[g-j7-9]|wrong \d", name) and name not in _COLUMNS:
            raise UsageError(f"A question has at most {len(LETTERS)} options. Remove {heading!r}.")
        if name not in _COLUMNS and (closest(name, missing, 0.8) or _LIKE_AN_OPTION.match(name)):
            raise UsageError(unknown("column", heading.strip(), missing))
    return columns


def _row_of(columns: list[str], cells: list[str]) -> Row | UsageError:
    if extra := "".join(cells[len(columns) :]).strip():
        return UsageError(
            f"{shorten(extra, 30)!r} is beyond the last column. "
            "Put any cell that holds the separator in quotes."
        )
    if list(map(_column, cells)) == columns:
        return {}
    return {name: cell for name, cell in zip(columns, cells, strict=False) if name in _COLUMNS}


def _yaml_rows(text: str) -> Iterator[tuple[str, Row | UsageError]]:
    """Yield each entry as a row, with its first line.

    The nodes are read in the place of loaded values. They know their lines, and leave `No`
    and `1.10` as the text that was typed.
    """
    try:
        documents = list(yaml.compose_all(text, yaml.BaseLoader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or shorten(str(error), 80)
        raise UsageError(
            f"{f'Line {mark.line + 1}' if mark else 'It'} is not valid YAML ({problem}). "
            "Indent with spaces, and put quotes around text that has a colon or starts with a sign."
        ) from None
    for document in documents:
        entries, shared = _entries(document)
        for entry in entries:
            place = f"Line {entry.start_mark.line + 1}"
            try:
                yield place, shared | _yaml_row(entry)
            except UsageError as error:
                yield place, error


def _entries(document: yaml.Node) -> tuple[list[yaml.Node], Row]:
    """The entries of a list or under `questions` and `cards`, and a topic that is given for all."""
    pairs = document.value if isinstance(document, yaml.MappingNode) else []
    fields = [(_words(_scalar(key)), value) for key, value in pairs]
    if not any(name in _SECTIONS for name, _ in fields):
        return _listed(document), {}
    for name, value in fields:
        if name not in _SECTIONS and any(map(_is_entry, _listed(value))):
            raise UsageError(f"{name!r} is no section. Head its entries `questions` or `cards`.")
    entries = [entry for name, value in fields if name in _SECTIONS for entry in _listed(value)]
    topic = dict(fields).get("topic")
    return entries, {"topic": topic.value} if isinstance(topic, yaml.ScalarNode) else {}


def _is_entry(node: yaml.Node) -> bool:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return any(_column(str(key.value)) in ("question", "front") for key, _ in pairs)


def _listed(node: yaml.Node) -> list[yaml.Node]:
    return list(node.value) if isinstance(node, yaml.SequenceNode) else [node] * bool(node.value)


def _yaml_row(entry: yaml.Node) -> Row:
    if not isinstance(entry, yaml.MappingNode):
        raise UsageError("This is no question or card. Start it with `- question:` or `- front:`.")
    row: Row = {}
    for name, text in _yaml_cells(entry):
        if name in row:
            raise UsageError(f"It has {name!r} twice. Start each question or card with `- `.")
        row[name] = text
    return row


def _yaml_cells(entry: yaml.MappingNode) -> Iterator[tuple[str, str]]:
    for key, value in entry.value:
        name = _column(_scalar(key))
        if name == "options" and isinstance(value, yaml.MappingNode):
            yield from _yaml_cells(value)
        elif name in ("options", "wrong 1"):
            names = LETTERS if name == "options" else _WRONG
            if len(_listed(value)) > len(names):
                raise UsageError(f"It has more than {len(LETTERS)} options. Remove some.")
            for column, option in zip(names, _listed(value), strict=False):
                yield from _option_cells(column, option)
        elif name in _OPTIONS:
            yield from _option_cells(name, value)
        elif name in _COLUMNS:
            yield name, _scalar(value)
        elif closest(name, known := [*_COLUMNS, "options"], 0.8) or _LIKE_AN_OPTION.match(name):
            raise UsageError(unknown("key", key.value, known))


def _option_cells(column: str, option: yaml.Node) -> Iterator[tuple[str, str]]:
    if isinstance(option, yaml.MappingNode):
        fields = {_column(_scalar(key)): value for key, value in option.value}
        if "text" in fields and fields.keys() <= {"text", "why"}:
            for name, value in fields.items():
                yield column if name == "text" else f"why {column}", _scalar(value)
            return
    yield column, _scalar(option)


def _scalar(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise UsageError(f"Line {node.start_mark.line + 1} must be plain text. Put it in quotes.")
    return str(node.value)


def _items(name: str, rows: Iterator[tuple[str, Row | UsageError]]) -> tuple[list[Item], set[str]]:
    """Return the items, and the ids of those that are kept for the exam."""
    items, reserved, problems = [], set(), []
    places: dict[str, str] = {}
    for place, cells in rows:
        try:
            if isinstance(cells, UsageError):
                raise cells
            row = {column: text.strip() for column, text in cells.items() if text.strip()}
            # A sheet often has ids, topics or checkboxes filled in below its last question.
            if place.startswith("Row") and row.keys() <= {"id", "topic", "exam"}:
                continue
            item = _item(name, row)
            if (first := places.setdefault(item.id, place)) != place:
                same = f"the id {row['id']!r}" if "id" in row else "the same text"
                raise UsageError(f"{first} has {same} too. Change or remove one of them.")
            items.append(item)
            if _is_reserved(row):
                reserved.add(item.id)
        except UsageError as error:
            problems.append(f"{place}: {error}")
    if (more := len(problems) - MAX_PROBLEMS_LISTED) > 0:
        problems[MAX_PROBLEMS_LISTED:] = [f"And {more} more."]
    if problems or not items:
        raise UsageError(" ".join(problems) or "It has no questions and no cards. Add some.")
    return items, reserved


def _is_reserved(row: Row) -> bool:
    if (mark := row.get("exam", "").lower()) not in _YES + _NO:
        raise UsageError(f"`exam` is {shorten(row['exam'], 30)!r}. Write yes or no.")
    return mark in _YES


def _item(bank_name: str, row: Row) -> Item:
    topic = topic_from(row.get("topic", DEFAULT_TOPIC))
    if _DATE.fullmatch(topic):
        raise UsageError(
            f"The topic {row['topic']!r} has become a date. Format the column as text, "
            "and type it again."
        )
    if not row.keys() & {"question", "answer", *_OPTIONS}:
        front, back = _required(row, "front"), _required(row, "back")
        return Card(id=_id(bank_name, row, front), topic=topic, front=front, back=back)
    if row.keys() & {"front", "back"}:
        raise UsageError("It is both a question and a card. Write the two separately.")
    scenario = _required(row, "question")
    options = _options_of(row)
    right = options.pop(right_column := _right_column(row, options))
    if not options:
        raise UsageError("It has no wrong option. Add one, or use `front` and `back` for a card.")
    is_fixed = any(_REFERS_TO_OTHERS.search(one.text) for one in (right, *options.values()))
    return Question(
        id=_id(bank_name, row, f"{scenario}\n{right.text}"),
        topic=topic,
        scenario=scenario,
        right=AnswerOption(text=right.text, why=right.why or row.get("why", "")),
        wrong=tuple(options.values()),
        today=row.get("today", ""),
        right_index=[*_options_of(row)].index(right_column) if is_fixed else None,
    )


def topic_from(text: str) -> str:
    """A topic in the form in which it is compared: in lower case, and with 1,5 as 1.5."""
    return re.sub(r"^(\d+),(\d+)$", r"\1.\2", " ".join(text.lower().split()))


def _required(row: Row, column: str) -> str:
    if column not in row:
        raise UsageError(f"`{column}` is empty. Fill it in.")
    return row[column]


def _options_of(row: Row) -> dict[str, AnswerOption]:
    """The options by their columns, in the order in which to show them if they are not shuffled."""
    if not (columns := [label for label in _LABELS if label in row]):
        row = {"right": row.get("answer", "")} | row
        columns = [name for name in ("right", *_WRONG) if row.get(name)]
        columns.sort(key=lambda name: bool(_REFERS_TO_OTHERS.search(row[name])))
    elif row.keys() & {*_WRONG} or columns[0].isdecimal() != columns[-1].isdecimal():
        raise UsageError("It mixes forms of options. Use letters, numbers, or `right` and `wrong`.")
    texts = [row[name] for name in columns]
    if twice := next((text for text in texts if texts.count(text) > 1), None):
        raise UsageError(f"Two options are {shorten(twice, 30)!r}. Change one of them.")
    return {name: AnswerOption(text=row[name], why=row.get(f"why {name}", "")) for name in columns}


def _right_column(row: Row, options: dict[str, AnswerOption]) -> str:
    if not options.keys() & {*_LABELS}:
        _required(row, "answer" if "answer" in row else "right")
        return "right"
    answer = row.get("right") or _required(row, "answer")
    label = re.sub(r"^(?:option |choice |\()?(\w)[.)]?$", r"\1", answer.lower())
    named = [name for name, option in options.items() if answer == option.text or label == name]
    if named[1:]:
        raise UsageError(
            f"The answer {answer!r} is one option's label and another's text. "
            f"Write `option {named[0]}` or `option {named[1]}`."
        )
    if not named:
        raise UsageError(
            f"The answer {shorten(answer, 30)!r} is none of its options. "
            f"Write one of {', '.join(options).upper()}, or that option's text."
        )
    return named[0]


def _id(bank_name: str, row: Row, text: str) -> str:
    """An id that none of ours can equal, since ours have no colon.

    Without an `id`, it comes from the text, so progress survives a reordered or renamed file.
    """
    if "id" in row:
        return f"bank:{bank_name}:{row['id']}"
    return f"bank:{hashlib.sha256(' '.join(text.split()).encode()).hexdigest()[:16]}"
