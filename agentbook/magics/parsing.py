"""Parses a magic's options, and a body of entries such as `@label --model opus: prompt`.

A shell lexer will not do, because the prompt after the options has to stay as it was typed.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentbook.core.errors import UsageError, errors_about, shorten, unknown

ENTRY_FORM = "@label [options]: prompt"
QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
# Word processors turn two hyphens into a dash.
_FLAG = re.compile(r"(?:--|[—–])([A-Za-z][\w-]*)(=?)")
_COMMENT = re.compile(r"#(?:\s|$)")
_END_OF_OPTIONS = re.compile(r"--(?:\s+|$)")


@dataclass(frozen=True)
class Option:
    name: str
    value: str | None
    """The placeholder of its value in the help, or None for a switch."""
    help: str
    convert: Callable[[str], Any] = str
    repeats: bool = False


@dataclass
class Parsed:
    """A line as its plain words, its options by name, and the text that follows them."""

    words: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    rest: str = ""


@dataclass
class Entry:
    options: dict[str, Any]
    prompt: str


def parse(line: str, known: Sequence[Option], words: int) -> Parsed:
    """Read options and up to `words` plain words, in any order, until other text begins."""
    parsed = Parsed()
    rest = line.strip()
    while rest:
        if end := _END_OF_OPTIONS.match(rest):
            rest = rest[end.end() :]
            break
        if flag := _FLAG.match(rest):
            rest = _read_option(flag, rest[flag.end() :], known, parsed.options)
        elif len(parsed.words) < words and not _COMMENT.match(rest):
            word, rest = _read_value(rest)
            parsed.words.append(word)
        else:
            break
        rest = rest.lstrip()
    parsed.rest = rest
    return parsed


def parse_whole(line: str, known: Sequence[Option], words: int, usage: str) -> Parsed:
    """Like `parse`, for a line that ends in no prompt."""
    parsed = parse(line, known, words)
    if parsed.rest and not parsed.rest.startswith("#"):
        raise UsageError(
            f"Unexpected {shorten(parsed.rest, 40)!r}. Put a value with spaces in quotes. "
            f"The form is: {usage}"
        )
    return parsed


def _read_option(
    flag: re.Match[str], rest: str, known: Sequence[Option], into: dict[str, Any]
) -> str:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|_", "-", flag[1]).lower()
    option = next((option for option in known if option.name == name), None)
    if option is None:
        flags = [f"--{option.name}" for option in known]
        raise UsageError(
            unknown(
                "option",
                f"--{flag[1]}",
                flags,
                "To start a prompt with dashes, put `--` before it.",
            )
        )
    key = option.name.replace("-", "_")
    if option.value is None:
        if flag[2]:
            raise UsageError(f"--{name} takes no value. Write it alone.")
        into[key] = True
        return rest
    rest = rest.lstrip()
    if not rest or _FLAG.match(rest):
        raise UsageError(f"--{name} needs a value: --{name} {option.value}.")
    text, rest = _read_value(rest)
    try:
        value = option.convert(text)
    except ValueError:
        raise UsageError(f"--{name} cannot be {text!r}. Write --{name} {option.value}.") from None
    into[key] = [*into.get(key, []), value] if option.repeats else value
    return rest


def _read_value(text: str) -> tuple[str, str]:
    """A quoted text, or a word that goes on inside brackets and after a comma."""
    if closer := QUOTES.get(text[0]):
        # A quote closes only at a word's end, so 'the user's files' needs no escape.
        if not (end := re.search(rf"(?<!\\){closer}(?=\s|$)", text[1:])):
            raise UsageError(
                f"The quote in {shorten(text, 40)} is not closed. End it with {closer}."
            )
        return text[1 : end.start() + 1].replace(f"\\{closer}", closer), text[end.end() + 1 :]
    for index in _unnested(text):
        goes_on = text[:index].rstrip().endswith(",") and not _FLAG.match(text[index:].lstrip())
        if text[index].isspace() and not goes_on:
            return text[:index], text[index:]
    return text, ""


def _unnested(text: str) -> Iterator[int]:
    """The positions in `text` that are outside brackets and quotes."""
    closers: list[str] = []
    for index, character in enumerate(text):
        before, after = text[index - 1 : index], text[index + 1 : index + 2]
        if closers and closers[-1] in QUOTES.values():
            if character == closers[-1] and before != "\\" and not after.isalnum():
                closers.pop()
        elif closers and character == closers[-1]:
            closers.pop()
        elif character in _BRACKETS or (character in QUOTES and not before.isalnum()):
            closers.append((_BRACKETS | QUOTES)[character])
        elif not closers:
            yield index
    if closers:
        raise UsageError(f"{shorten(text, 40)!r} lacks a closing {closers[-1]}. Add it.")


def help_for(known: Sequence[Option]) -> str:
    forms = [f"--{option.name} {option.value or ''}".rstrip() for option in known]
    width = max(map(len, forms))
    return "\n".join(
        f"  {form:<{width}}  {option.help}" for form, option in zip(forms, known, strict=True)
    )


def value_of(flag: str, text: str, variables: Mapping[str, Any]) -> Any:
    """An option's value: JSON, or else the variable that it names."""
    if text.startswith(("{", "[")):
        try:
            return json.loads(text)
        except ValueError as error:
            raise UsageError(
                f"{flag} is not valid JSON ({error}). Fix it, or name a variable."
            ) from None
    if text not in variables:
        known = [*variables, *["findings"] * ("schema" in flag)]
        raise UsageError(f"{flag}: {unknown('variable', text, known, 'Define it first.')}")
    return variables[text]


def parse_entries(body: str, known: Sequence[Option]) -> dict[str, Entry]:
    """The entries of a plan or of `%%fork`, by label."""
    entries: dict[str, Entry] = {}
    current = None
    for number, line in enumerate(body.split("\n"), 2):
        with errors_about(f"Line {number}"):
            if line.startswith("@"):
                label, current = _entry_header(line, known)
                if entries.setdefault(label, current) is not current:
                    raise UsageError(f"@{label} is used twice. Give each entry its own label.")
            elif current:
                current.prompt += "\n" + (line[1:] if line.startswith("\\@") else line)
            elif line.strip() and not line.startswith("#"):
                raise UsageError(
                    f"{shorten(line, 40)!r} is outside any entry. "
                    f"Start it in column 0 as `{ENTRY_FORM}`."
                )
    for entry in entries.values():
        entry.prompt = entry.prompt.strip()
    return entries


def _entry_header(line: str, known: Sequence[Option]) -> tuple[str, Entry]:
    colons = (
        index
        for index in _unnested(line)
        if line[index] == ":" and not line[index + 1 : index + 2].strip()
    )
    if (colon := next(colons, None)) is None:
        raise UsageError(
            f"{shorten(line, 40)!r} has no `: ` after its label. "
            f"Write `{ENTRY_FORM}`, or \\@ for a plain @."
        )
    header = parse_whole(line[1:colon], known, 1, ENTRY_FORM)
    if not header.words or not re.fullmatch(r"\w[\w-]*", header.words[0]):
        raise UsageError(
            f"{shorten(line[:colon], 40)!r} is no label. Use letters, digits, - and _."
        )
    return header.words[0], Entry(header.options, line[colon + 1 :])
