"""The few English phrases by which instructions steer the model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from agentbook.models.offline.words import stems

Handoff = Literal["sourced", "attached", "unsourced", "summary", "nothing"]
Role = Literal["finder", "writer"]

_SOURCES = r"(?:sources?|citations?|references?|files? and lines?)"
_HAND = r"\b(?:hand|pass|give|send|tell|forward)\w*"
_NOT = r"\b(?:not|never|don['’]t|avoid|instead of|rather than)\b"

_IN_TURN = (
    r"one (?:\w+ )?at a time|one by one|one after (?:the other|another)"
    r"|one (?:\w+ )?(?:per|a|each) "
    r"(?:turn|response)|in turn|in sequence|sequential(?:ly)?|serially"
)
_TOGETHER = r"in parallel|at once|at the same time|together|concurrently|simultaneously"
_BACKGROUND = r"in the background"
_TIMING = re.compile(rf"({_NOT}[^,.;]*?)?\b(?:({_IN_TURN})|{_TOGETHER})\b", re.IGNORECASE)
_MANNER = re.compile(
    rf",?\s*\b(?:{_IN_TURN}|{_TOGETHER}|{_BACKGROUND}|with(?:out)? (?:\w+ ){{0,2}}{_SOURCES})\b",
    re.IGNORECASE,
)

# Within one sentence, the first of these that fits decides.
_HANDOFFS: dict[Handoff, str] = {
    "nothing": rf"{_HAND}.*\bnothing\b"
    rf"|{_NOT} (?:{_HAND}|repeat|attach).*\b(?:findings|results|anything)\b"
    r"(?!.*\bwithout\b)|\balready (?:knows?|sees?|has seen)\b",
    "attached": r"(?<!not )(?<!never )\battach",
    "sourced": rf"{_NOT}.*\b(?:without|drop|omit|leave out|strip|lose)\b.*{_SOURCES}"
    rf"|{_HAND}.*\bwith (?:\w+ ){{0,2}}{_SOURCES}",
    "summary": rf"{_HAND}(?:(?!{_NOT}).)*\b(?:summary|gist|digest|prose)\b",
    "unsourced": rf"\b(?:without|no|drop|omit|leave out|strip) (?:\w+ ){{0,2}}{_SOURCES}"
    rf"|{_NOT} (?:cite|include {_SOURCES})",
}

_ROLES = re.compile(
    r"\b(?:(?P<writer>writ(?:e|es|er|ing)|summari[sz]\w*|combin\w*|synthesi[sz]\w*|draft\w*|compos\w*"
    r"|merg\w*|edit(?:s|or)?|review\w*|polish\w*|turns?|critiques?)"
    r"|find(?:s|er)?|search\w*|read(?:s|er)?|research\w*|look\w*|investigat\w*|explor\w*|gather\w*"
    r"|extract\w*|locat\w*|what|which|who|when|where|why|how)\b",
    re.IGNORECASE,
)

_STEERING = frozenset(
    stems("""agent ask attach back background brief briefly cite citation combine
    concise delegate detail draft drop forward full gist go hand include independent instead keep
    leave line nothing omit page paragraph parallel pass prose question record reference result
    rewrite run send sentence short shorter source sourced strip subagent summary task time turn use
    whole word work write""")
)


@dataclass(frozen=True)
class Cues:
    together: bool = True
    background: bool = False
    handoff: Handoff = "sourced"


def cues_in(sentences: Iterable[str]) -> Cues:
    """A later sentence wins over an earlier one. A question is a topic, and never a cue."""
    together, background = True, False
    handoff: Handoff = "sourced"
    for sentence in (sentence for sentence in sentences if not sentence.endswith("?")):
        for match in _TIMING.finditer(sentence):
            together = bool(match[1]) == bool(match[2])
        if found := re.search(rf"({_NOT}.*)?{_BACKGROUND}", sentence, re.IGNORECASE):
            background = not found[1]
        fits = (kind for kind, cue in _HANDOFFS.items() if re.search(cue, sentence, re.IGNORECASE))
        handoff = next(fits, handoff)
    return Cues(together, background, handoff)


def role_of(text: str) -> Role | None:
    """What the first telling word of a description or a request asks for."""
    match = _ROLES.search(text)
    return None if match is None else "writer" if match["writer"] else "finder"


def without_manner(sentence: str) -> str:
    return sentence if sentence.endswith("?") else _MANNER.sub("", sentence)


def only_steers(sentence: str, agent_names: Iterable[str] = ()) -> bool:
    """Whether a sentence says how to work, and names no topic."""
    names = {term for name in agent_names for term in stems(name)}
    asks = re.match(r"(?:what|which|who|when|where|why|how)\b", sentence, re.IGNORECASE)
    return not set(stems(without_manner(sentence))) - (set() if asks else _STEERING | names)
