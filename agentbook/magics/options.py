"""The options of a magic's line. What follows them is kept as typed, so no shell lexer will do."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentbook.core.errors import UsageError, shorten, unknown

QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
# Word processors turn two hyphens into a dash.
_FLAG = re.compile(r"(?:--|[—–])([A-Za-z][\w-]*)(=?)")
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
    words: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    rest: str = ""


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
        elif len(parsed.words) < words:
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
    for index in unnested(text):
        goes_on = text[:index].rstrip().endswith(",") and not _FLAG.match(text[index:].lstrip())
        if text[index].isspace() and not goes_on:
            return text[:index], text[index:]
    return text, ""


def unnested(text: str) -> Iterator[int]:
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
