"""The rules of an agent that has tools: search, read, and quote."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from agentbook.core.findings import Finding
from agentbook.core.grants import DEFAULT_TOOLS, DELEGATION_TOOLS
from agentbook.core.messages import Json
from agentbook.core.readings import is_paged, lines_in, pages_in
from agentbook.models.offline.passages import Lines, Part, best_passages
from agentbook.models.offline.quotes import Answer, Quote
from agentbook.models.offline.situation import Round, Situation
from agentbook.models.offline.words import rank, search_pattern, stem, stems, words

MOST_TERMS = 8
MOST_FILES = 4
MOST_FILES_UNSEARCHED = 12
MOST_RESULT_LINES = 12

Call = tuple[str, Json]


def search(situation: Situation, topic: str) -> list[Call] | Answer:
    """The next calls, or the answer once there is nothing more to ask."""
    done = situation.current
    terms = list({stem(word): word for word in words(topic)}.values())[:MOST_TERMS]
    own = [
        exchange
        for exchange in done.exchanges
        if exchange.tool not in DEFAULT_TOOLS + DELEGATION_TOOLS
    ]
    if own:
        quotes = [
            Quote(Finding(claim=line.strip(), document=f"{exchange.tool}()"), topic)
            for exchange in own
            if not exchange.is_error
            for line in _best_lines(exchange.result, topic)
        ]
        return Answer(
            quotes,
            [f"{exchange.tool} failed: {exchange.result}" for exchange in own if exchange.is_error],
        )
    if calls := _function_calls(situation, topic) or _file_calls(situation, terms, topic):
        return calls
    findings = best_passages([stem(term) for term in terms], _documents(done))
    if findings:
        return Answer([Quote(finding, topic) for finding in findings])
    if not {"Read", "Grep"} & set(situation.tools):
        return Answer(remarks=[f"None of my tools can give me text to quote on: {topic}"])
    skipped = {
        match[0]
        for exchange in done.exchanges
        if (match := re.search(r"\[Not searched.*", exchange.result))
    }
    errors = {exchange.result for exchange in done.exchanges if exchange.is_error}
    return Answer(
        remarks=[f"I found nothing in the workspace on: {topic}", *sorted(skipped | errors)]
    )


def _function_calls(situation: Situation, topic: str) -> list[Call]:
    """The user's function that fits best, if it needs no input but, at most, one text."""
    tools = [
        tool
        for name, tool in situation.tools.items()
        if name not in DEFAULT_TOOLS + DELEGATION_TOOLS
    ]
    ranked = [
        tools[index]
        for index, _ in rank(stems(topic), [(tool["description"], tool["name"]) for tool in tools])
    ]
    has_files = set(DEFAULT_TOOLS) & set(situation.tools)
    for tool in ranked if ranked or has_files else tools:
        schema = tool["input_schema"]
        required = schema.get("required", [])
        if len(required) <= 1 and all(
            schema["properties"][name].get("type") == "string" for name in required
        ):
            return [(tool["name"], dict.fromkeys(required, topic))]
    return []


def _best_lines(result: str, topic: str) -> list[str]:
    lines = [line for line in result.splitlines() if line.strip()]
    if len(lines) <= MOST_RESULT_LINES:
        return lines
    ranked = [lines[index] for index, _ in rank(stems(topic), [(line, "") for line in lines])]
    return (ranked or lines)[:MOST_RESULT_LINES]


def _file_calls(situation: Situation, terms: list[str], topic: str) -> list[Call]:
    done, tools = situation.current, situation.tools
    if terms and "Grep" in tools:
        wanted = [
            (
                "Grep",
                {
                    "pattern": search_pattern(term),
                    "-i": True,
                    "output_mode": "count",
                    "head_limit": 0,
                },
            )
            for term in terms
        ]
        files = _most_promising(done, terms)
    elif "Read" in tools:
        wanted = [
            ("Glob", {"pattern": "**/*"}) if "Glob" in tools else ("Read", {"file_path": "."})
        ]
        files = _most_fitting_names(done, wanted[0], topic)
    else:
        return []
    if "Read" in tools:
        wanted += [("Read", {"file_path": name}) for name in files]
        cut = {
            exchange.input.get("file_path")
            for exchange in done.calls_of("Read")
            if exchange.result.endswith(".]")
        }
        files = [name for name in files if name in cut]
    if terms and "Grep" in tools:
        anywhere = {
            "pattern": "|".join(map(search_pattern, terms)),
            "-i": True,
            "output_mode": "content",
            "-C": 2,
            "head_limit": 0,
        }
        wanted += [("Grep", anywhere | {"path": name}) for name in files]
    made = [(exchange.tool, exchange.input) for exchange in done.exchanges]
    return [call for call in wanted if call not in made]


def _most_promising(done: Round, terms: list[str]) -> list[str]:
    """Files with many of the rarer terms. A term in a folder's name narrows the search to it."""
    counts = [
        {
            name: int(count)
            for name, count in re.findall(r"^(.+):(\d+)$", exchange.result, re.MULTILINE)
        }
        for exchange in done.calls_of("Grep")
        if exchange.input.get("output_mode") == "count"
    ]
    names = {name for found in counts for name in found}
    query = set(map(stem, terms))
    scores: defaultdict[str, float] = defaultdict(float)
    for found in counts:
        for name, count in found.items():
            scores[name] += math.log(1 + len(names) / len(found)) * (1 + math.log(count))
    for name in names:
        scores[name] *= 1 + len(query & set(stems(PurePosixPath(name).stem)))
    in_folder = Counter(
        {name: len(query & set(stems(str(PurePosixPath(name).parent)))) for name in names}
    )
    nearest = [name for name in sorted(names) if in_folder[name] == max(in_folder.values())]
    return sorted(nearest, key=lambda name: -scores[name])[:MOST_FILES]


def _most_fitting_names(done: Round, listing: Call, topic: str) -> list[str]:
    results = (
        exchange.result for exchange in done.exchanges if (exchange.tool, exchange.input) == listing
    )
    names = [
        line
        for result in results
        for line in result.splitlines()
        if not line.endswith((".]", "found."))
    ]
    fitting = [names[index] for index, _ in rank(stems(topic), [(name, "") for name in names])]
    return list(dict.fromkeys(fitting + names))[:MOST_FILES_UNSEARCHED]


def _documents(done: Round) -> dict[Part, Lines]:
    documents: defaultdict[Part, dict[int, str]] = defaultdict(dict)
    for exchange in (exchange for exchange in done.exchanges if not exchange.is_error):
        if exchange.tool == "Read":
            for part, lines in _read(exchange.input["file_path"], exchange.result):
                documents[part] |= lines
        elif exchange.tool == "Grep":
            path = exchange.input.get("path") if "-C" in exchange.input else None
            for part, lines in _found(path, exchange.result):
                # A PDF's lines have no numbers, so a page that was read whole is not added to.
                documents[part] = documents[part] or lines if part[1] else documents[part] | lines
    return dict(documents)


def _read(name: str, result: str) -> Iterator[tuple[Part, dict[int, str]]]:
    if not is_paged(result):
        yield (name, None), lines_in(result)
        return
    for page, text in pages_in(result):
        kept = (line for line in text.strip().split("\n") if not re.match(r"\[It has .*\]$", line))
        yield (name, page), dict(enumerate(kept, 1))


def _found(path: str | None, result: str) -> Iterator[tuple[Part, dict[int, str]]]:
    pattern = re.compile(rf"({re.escape(path) if path else '.+?'})([:-])(page )?(\d+)\2(.*)")
    parts: defaultdict[Part, dict[int, str]] = defaultdict(dict)
    for index, line in enumerate(result.split("\n")):
        if match := pattern.fullmatch(line):
            name, _, is_page, number, text = match.groups()
            parts[name, int(number) if is_page else None][index if is_page else int(number)] = text
    yield from parts.items()
