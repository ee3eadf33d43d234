"""Taking a prompt apart: what is asked, in which parts, and what is only material."""

import re
from collections.abc import Iterable

from agentbook.models.offline.cues import only_steers, without_manner
from agentbook.models.offline.quotes import without_quotes

MOST_PARTS = 20
LONGEST_SENTENCE = 600

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bp\.)\s+(?=[^a-z])|(?<=[?])\s+|(?<=[。！？])"
)
_ITEM = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
_PREPOSITION = r"(?:about|on|of|for|in|regarding)"
_QUESTION_WORD = r"(?:what|which|who|when|where|why|how)"
_JOINT = re.compile(
    rf";\s+(?:and\s+)?|,\s+and\s+|,?\s+and\s+(?={_QUESTION_WORD}\b|about\b)|,\s+(?={_QUESTION_WORD}\b|about\b)",
    re.IGNORECASE,
)
_LIST = re.compile(
    r"(.*\b(?:about|regarding|on|compare|research|investigate)\s+)((?:[^,]+,\s+)*[^,]+?),?\s+and\s+([^,]+)",
    re.IGNORECASE,
)


def sentences(text: str) -> list[str]:
    unwrapped = re.sub(r"(?<=[^\s.:?!])[ \t]*\n(?=[ \t]*[a-z])", " ", text)
    lines = (_ITEM.sub("", line) for line in unwrapped.splitlines())
    found = (sentence.strip() for line in lines for sentence in _SENTENCE_END.split(line))
    return [sentence[:LONGEST_SENTENCE] for sentence in found if sentence]


def split_prompt(prompt: str) -> tuple[list[str], list[str]]:
    """The request and the material, in sentences.

    The request is the first paragraph, unless a later one asks a question that it does not.
    """
    paragraphs = [sentences(text) for text in re.split(r"\n\s*\n", without_quotes(prompt))]
    first, *later = [paragraph for paragraph in paragraphs if paragraph] or [[]]
    rest = [sentence for paragraph in later for sentence in paragraph]
    if later and later[-1][-1].endswith("?") and not any(line.endswith("?") for line in first):
        return later[-1], first + rest[: -len(later[-1])]
    if later and first[-1].endswith(":") and re.search(r":\s*\n\s*(?:[-*•]|\d+[.)])\s", prompt):
        return first + later[0], rest[len(later[0]) :]
    return first, rest


def parts_of(request: list[str], agent_names: Iterable[str]) -> list[str]:
    """The pieces of a request that can be worked on apart."""
    names = list(agent_names)
    topical = [
        without_manner(sentence)
        for sentence in request
        if not only_steers(sentence, names)
        and not (sentence.endswith(":") and sentence != request[-1])
    ]
    parts = (part for sentence in topical for part in _clauses(sentence))
    kept = list(dict.fromkeys(part for part in parts if not only_steers(part, names)))
    return (
        kept
        if len(kept) <= MOST_PARTS
        else [*kept[: MOST_PARTS - 1], " ".join(kept[MOST_PARTS - 1 :])]
    )


def _clauses(sentence: str) -> list[str]:
    body = sentence.rstrip("?.!")
    ending = sentence[len(body) :]
    first, *others = _JOINT.split(body)
    starts_anew = re.compile(rf"{_QUESTION_WORD}\b|{_PREPOSITION}\b", re.IGNORECASE)
    if (listed := _LIST.fullmatch(body)) and not any(map(starts_anew.match, others)):
        items = [*re.split(r",\s+", listed[2]), listed[3]]
        return [f"{listed[1]}{item}{ending}" for item in items]
    clauses = [first]
    for clause in others:
        # "… say about costs, and about safety": the second clause borrows the first one's start.
        opening = re.match(rf"{_PREPOSITION}\b", clause)
        shared = opening and re.match(rf"(.*\s){opening[0]}\b", first)
        clauses.append(shared[1] + clause if shared else clause[:1].upper() + clause[1:])
    return [clause + ending for clause in clauses]
