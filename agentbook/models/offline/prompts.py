"""Parses a prompt into the request, the material that was pasted with it, and its cues.

A cue is a phrase that tells a coordinator how to work, such as "in parallel" or "without sources".
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from agentbook.models.offline.quotes import without_quotes
from agentbook.models.offline.words import stems

Handoff = Literal["sourced", "attached", "unsourced", "summary", "nothing"]
Role = Literal["finder", "writer"]

_SOURCES = r"(?:sources?|citations?|references?|files? and (?:lines?|pages?))"
_DROP = r"(?:drop(?:ping)?|omit(?:ting)?|leav(?:e|ing) out|strip(?:ping)?|los(?:e|ing))"
_HAND = r"\b(?:hand|pass|give|send|tell|forward)\w*"
_NOT = r"\b(?:not|never|don['’]t|avoid|instead of|rather than)\b"

_IN_TURN = (
    r"one (?:\w+ )?at a time|one by one|one after (?:the other|another)"
    r"|one (?:\w+ )?(?:per|a|each) "
    r"(?:turn|response)|in turn|in sequence|sequential(?:ly)?|serially|in series|in order(?! to)"
)
_TOGETHER = (
    r"in parallel|at once|at the same time|together|concurrently|simultaneously|side by side"
    r"|in (?:one|a single|the same) (?:response|message|turn|go)"
)
_BACKGROUND = r"in the background"
_TIMING = re.compile(rf"({_NOT}[^,.;]*?)?\b(?:({_IN_TURN})|{_TOGETHER})\b", re.IGNORECASE)
_INSTRUCTION_PHRASE = re.compile(
    rf",?\s*\b(?:{_IN_TURN}|{_TOGETHER}|{_BACKGROUND}|with(?:out)? (?:\w+ ){{0,2}}{_SOURCES})\b",
    re.IGNORECASE,
)

# "Tell the reader to work in parallel" is a cue for the reader, and not for the coordinator.
_FOR_ANOTHER = re.compile(r"tell (?:\w+ ){1,2}to ", re.IGNORECASE)
# This matches a negation and the rest of its clause.
_NEGATED_CLAUSE = re.compile(rf"{_NOT}[^,:;]*", re.IGNORECASE)

# Within one sentence, the first pattern that matches decides, and the negative ones go first.
_NEGATIVE_HANDOFFS: dict[Handoff, str] = {
    "sourced": rf"(?:{_NOT}|\bno \w+).*\b(?:without|{_DROP})\b.*{_SOURCES}"
    rf"|\bwithout {_DROP}.*{_SOURCES}",
    "nothing": rf"{_NOT} (?:{_HAND}|repeat|attach)[^,:;]*\b(?:findings|results|anything)\b"
    r"(?!.*\bwithout\b)",
    "unsourced": rf"{_NOT} (?:cite|(?:include|keep) (?:\w+ )?{_SOURCES})",
}
_HANDOFFS: dict[Handoff, str] = {
    "nothing": rf"{_HAND}.*\bnothing\b(?! out)|\balready (?:knows?|sees?|has seen)\b"
    r"|\b(?:only|just) (?:\w+ )?the question\b|\bto yourself\b|\bshares your\b",
    "attached": r"\battach",
    "sourced": rf"{_HAND}.*\b(?:with|keep\w*|includ\w+|preserv\w+) (?:\w+ ){{0,2}}{_SOURCES}",
    "summary": rf"{_HAND}.*\b(?:summary|gist|digest|prose)\b",
    "unsourced": rf"\b(?:without|no|{_DROP}|separate list of) (?:\w+ ){{0,2}}{_SOURCES}"
    r"|\bonly the claims\b",
}

_ROLES = re.compile(
    r"\b(?:(?P<writer>writ(?:e|es|er|ing)|summari[sz]\w*|combin\w*|synthesi[sz]\w*|draft\w*|compos\w*"
    r"|merg\w*|edit(?:s|or)?|review\w*|polish\w*|turns?|critiques?)"
    r"|find(?:s|er)?|search\w*|read(?:s|er)?|research\w*|look\w*|investigat\w*|explor\w*|gather\w*"
    r"|extract\w*|locat\w*|what|which|who|when|where|why|how)\b",
    re.IGNORECASE,
)

_INSTRUCTION_WORDS = frozenset(
    stems("""agent ask attach back background brief briefly cite citation combine
    concise delegate detail draft drop forward full gist go hand include independent instead keep
    leave line nothing omit page paragraph parallel pass prose question record reference result
    rewrite run send sentence short shorter source sourced strip subagent summary task time turn use
    whole word work write""")
)

MAX_PARTS = 20
MAX_SENTENCE_LENGTH = 600

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bp\.)\s+(?=[^a-z])|(?<=[?])\s+|(?<=[。！？])"
)
_ITEM = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
_PREPOSITION = r"(?:about|on|of|for|in|regarding)"
_QUESTION_WORD = r"(?:what|which|who|when|where|why|how)"
_CLAUSE_BOUNDARY = re.compile(
    rf";\s+(?:and\s+)?|,\s+and\s+|,?\s+and\s+(?={_QUESTION_WORD}\b|about\b)|,\s+(?={_QUESTION_WORD}\b|about\b)",
    re.IGNORECASE,
)
_LIST = re.compile(
    r"(.*\b(?:about|regarding|on|compare|research|investigate)\s+)((?:[^,]+,\s+)*[^,]+?),?\s+and\s+([^,]+)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Cues:
    """How a prompt tells a coordinator to work: when to start tasks, and what to hand a writer."""

    together: bool = True
    background: bool = False
    handoff: Handoff = "sourced"


def cues_in(sentences: Iterable[str]) -> Cues:
    """Read the cues. A later sentence overrides an earlier one, and a question is never a cue."""
    together, background = True, False
    handoff: Handoff = "sourced"
    for sentence in (sentence for sentence in sentences if not sentence.endswith("?")):
        if not _FOR_ANOTHER.match(sentence):
            for match in _TIMING.finditer(sentence):
                is_negated, says_in_turn = bool(match[1]), bool(match[2])
                together = is_negated if says_in_turn else not is_negated
        if found := re.search(rf"({_NOT}.*)?{_BACKGROUND}", sentence, re.IGNORECASE):
            background = not found[1]
        wanted = _NEGATED_CLAUSE.sub("", sentence)
        if kind := _first_match(_NEGATIVE_HANDOFFS, sentence) or _first_match(_HANDOFFS, wanted):
            handoff = kind
    return Cues(together, background, handoff)


def _first_match(cues: dict[Handoff, str], text: str) -> Handoff | None:
    return next((kind for kind, cue in cues.items() if re.search(cue, text, re.IGNORECASE)), None)


def role_of(text: str) -> Role | None:
    """Return whether a text asks for finding or for writing, by the first word that tells."""
    match = _ROLES.search(text)
    if match is None:
        return None
    return "writer" if match["writer"] else "finder"


def without_instructions(sentence: str) -> str:
    """Remove phrases such as "in parallel", to leave the topic. A question is kept whole."""
    return sentence if sentence.endswith("?") else _INSTRUCTION_PHRASE.sub("", sentence)


def is_only_instruction(sentence: str, agent_names: Iterable[str] = ()) -> bool:
    """Return whether a sentence only says how to work, and names no topic."""
    names = {term for name in agent_names for term in stems(name)}
    asks = re.match(r"(?:what|which|who|when|where|why|how)\b", sentence, re.IGNORECASE)
    topic = set(stems(without_instructions(sentence)))
    if not asks:
        topic -= _INSTRUCTION_WORDS | names
    return not topic


def sentences(text: str) -> list[str]:
    unwrapped = re.sub(r"(?<=[^\s.:?!])[ \t]*\n(?=[ \t]*[a-z])", " ", text)
    lines = (_ITEM.sub("", line) for line in unwrapped.splitlines())
    found = (sentence.strip() for line in lines for sentence in _SENTENCE_END.split(line))
    return [sentence[:MAX_SENTENCE_LENGTH] for sentence in found if sentence]


def split_prompt(prompt: str) -> tuple[list[str], list[str]]:
    """Return the sentences of the request, and those of the material.

    The request is the first paragraph, unless the last one ends in a question and the first has
    none.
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
    """Split a request into the parts that different subagents can work on."""
    names = list(agent_names)
    topical = [
        without_instructions(sentence)
        for sentence in request
        if not is_only_instruction(sentence, names)
        and not (sentence.endswith(":") and sentence != request[-1])
    ]
    parts = (part for sentence in topical for part in _clauses(sentence))
    kept = list(dict.fromkeys(part for part in parts if not is_only_instruction(part, names)))
    return (
        kept
        if len(kept) <= MAX_PARTS
        else [*kept[: MAX_PARTS - 1], " ".join(kept[MAX_PARTS - 1 :])]
    )


def _clauses(sentence: str) -> list[str]:
    body = sentence.rstrip("?.!")
    ending = sentence[len(body) :]
    first, *others = _CLAUSE_BOUNDARY.split(body)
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
