"""Cutting what the tools returned into sentences, and choosing the ones to quote."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath

from agentbook.core.findings import Finding
from agentbook.models.offline.words import rank, stems

MOST_QUOTES = 4
LONGEST_QUOTE = 400
WEAKEST_SHARE = 0.45
"""A passage that scores less than this share of the best one is left out."""

CODE = frozenset(
    ".py .pyi .js .jsx .ts .tsx .c .h .cpp .cc .rs .go .java .rb .sh .r .jl .sql .cs".split()
)
RECORDS = frozenset(".csv .tsv .log .json .jsonl .yaml .yml .toml .ini .cfg".split())

_COMMENT = re.compile(r"(?:#+|//+|/\*+|\*|--)(?:\s+|$)")
_DOCSTRING = re.compile(r'[rRbB]?(?:"""|\'\'\')')
_DEFINITION = re.compile(r"(?:async )?(?:def|class|function|fn|func) (\w+)")
_HEADING = re.compile(r"#+ +(.*)")
_ITEM = re.compile(r"(?:[-*+>]|\d+[.)]) +")
_SENTENCE = re.compile(
    r"\S.*?(?:(?<!\be\.g)(?<!\bi\.e)(?<!\b[A-Z])(?<!\b[DM]r)[.!?](?= +[^a-z ]|$)|[。！？]|$)"
)
_PUBLISHED = re.compile(r"^\W*(?:published|date|dated)\b.*?(\d{4}(?:-\d\d){0,2})", re.IGNORECASE)

Lines = Mapping[int, str]
Part = tuple[str, int | None]
"""A file, and in a PDF the page."""


@dataclass(frozen=True)
class Passage:
    finding: Finding
    title: str
    """The heading or the definition that it stands under."""
    is_prose: bool


@dataclass(frozen=True)
class _Line:
    number: int
    text: str
    title: str
    is_prose: bool
    opens: bool


def best_passages(query: list[str], documents: Mapping[Part, Lines]) -> list[Finding]:
    passages = [passage for part, lines in documents.items() for passage in _passages(*part, lines)]
    if not query:
        openings = {p.finding.document: p.finding for p in reversed(passages) if _weight(p) == 1}
        return list(reversed(openings.values()))
    # A word that names the folder says where to look, and nothing about a sentence.
    folders = {term for name, _ in documents for term in stems(str(PurePosixPath(name).parent))}
    query = [term for term in query if term not in folders] or query
    texts = [
        (p.finding.claim, f"{p.title} {PurePosixPath(p.finding.document or '').stem}")
        for p in passages
    ]
    scores = {}
    for index, score in rank(query, texts):
        own, titled = (set(query) & set(stems(text)) for text in texts[index])
        scores[index] = score * _weight(passages[index]) * (len(own) + len(own | titled))
        # What stands under a heading, or in a function, named by the query alone is about it.
        if (title := set(stems(passages[index].title))) and title <= set(query):
            scores[index] *= 1.5
    floor = WEAKEST_SHARE * max(scores.values(), default=0)
    ranked = sorted(
        (index for index in scores if scores[index] >= floor), key=lambda index: -scores[index]
    )
    return list(islice(_varied(passages[index].finding for index in ranked), MOST_QUOTES))


def _varied(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Leave out a sentence whose words an earlier one has all used."""
    said: list[set[str]] = []
    for finding in findings:
        terms = set(stems(finding.claim))
        if not any(terms <= earlier for earlier in said):
            said.append(terms)
            yield finding


def _weight(passage: Passage) -> float:
    """A whole sentence says more than a label or a line of code, which BM25 would favour."""
    length = len(passage.finding.claim.encode())
    return 0.2 if not passage.is_prose else min(length / 40, 1) ** 2


def _passages(name: str, page: int | None, lines: Lines) -> Iterator[Passage]:
    dates = (_PUBLISHED.match(lines.get(number, "")) for number in range(1, 11))
    published = next((match[1] for match in dates if match), None)
    for paragraph in _paragraphs(_classify(PurePosixPath(name).suffix.lower(), lines)):
        text = " ".join(line.text for line in paragraph)
        numbers = [line.number for line in paragraph for _ in range(len(line.text) + 1)]
        first = paragraph[0]
        spans = (
            [match.span() for match in _SENTENCE.finditer(text)]
            if first.is_prose
            else [(0, len(text))]
        )
        for start, end in spans:
            claim = text[start : min(end, start + LONGEST_QUOTE)]
            line = None if page else numbers[start]
            finding = Finding(claim=claim, document=name, page=page, line=line, published=published)
            yield Passage(finding, first.title, first.is_prose)


def _paragraphs(lines: Iterator[_Line]) -> list[list[_Line]]:
    paragraphs: list[list[_Line]] = []
    for line in (line for line in lines if line.text):
        last = paragraphs[-1][-1] if paragraphs else None
        follows = last and last.number == line.number - 1 and last.is_prose and line.is_prose
        if last and follows and not line.opens and (line.text[0].islower() or len(last.text) > 45):
            paragraphs[-1].append(line)
        else:
            paragraphs.append([line])
    return paragraphs


def _classify(suffix: str, lines: Lines) -> Iterator[_Line]:
    title, in_docstring = "", False
    for number, text in ((number, lines[number].strip()) for number in sorted(lines)):
        if suffix in CODE:
            marks = len(_DOCSTRING.findall(text))
            comment = None if in_docstring else _COMMENT.match(text)
            is_prose = in_docstring or bool(comment or _DOCSTRING.match(text))
            in_docstring ^= marks % 2 == 1
            if definition := not is_prose and _DEFINITION.match(text):
                title = definition[1]
            words = (
                _DOCSTRING.sub("", text[comment.end() if comment else 0 :]) if is_prose else text
            )
            yield _Line(number, words.strip(), title, is_prose, opens=False)
        elif heading := suffix not in RECORDS and _HEADING.fullmatch(text):
            title = heading[1]
        else:
            item = _ITEM.match(text)
            stands_alone = suffix in RECORDS or text.startswith("|")
            words = text[item.end() if item else 0 :]
            words = _without_markup(words) if suffix == ".md" else words
            yield _Line(number, words, title, True, stands_alone or bool(item))


def _without_markup(text: str) -> str:
    """A line of Markdown as its reader sees it. A table's cells are set apart by dots."""
    text = re.sub(r"!?\[([^][]*)\]\([^()]*\)", r"\1", re.sub(r"`|\*\*", "", text))
    if not text.startswith("|"):
        return text
    return " · ".join(cell.strip() for cell in text.split("|") if cell.strip(" :-"))
