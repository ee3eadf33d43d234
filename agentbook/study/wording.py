"""The few plain instructions whose meaning a lab is sure of, when no language model can read them.

A prompt is read whole or not at all: every word of it has to belong to one of the clauses below.
So a negation, a hedge or a condition cannot hide next to a phrase that is known. It leaves the
prompt unread, and the lab says that it cannot tell. A pattern belongs here only if each text that
it matches has one meaning, whichever of the other clauses stand around it.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Literal

Meaning = Literal[
    "remark",
    "delegate",
    "together",
    "in_turn",
    "wait",
    "ask_writer",
    "findings",
    "verbatim",
    "keep_sources",
    "summary",
    "lossy",
    "nothing",
    "return",
    "goal",
    "newest",
    "standard",
    "step",
    "blind_step",
]
Grammar = Mapping[Meaning, list[str]]

MAX_SENTENCE_WORDS = 60

# The patterns match lower-case text that has no commas.
_ASK = "(?:ask|start|run|launch|spawn|call|dispatch|send out)"
_GIVE = "(?:give|hand|pass|send|forward)"
_ASSIGN = f"(?:{_GIVE}|delegate|assign|dispatch)"
_AGENTS = "(?:(?:reader )?(?:subagents|tasks|task calls)|readers|reader calls)"
_READERS = f"(?:(?:all |both )?(?:of )?(?:the |your |their )?{_AGENTS}|the two readers)"
_A_READER = (
    "(?:its own|an?|a (?:separate|different|dedicated)|one) (?:reader(?: subagent)?|subagent)"
)
_QUESTIONS = "(?:(?:all |both )?(?:of )?the questions|(?:all|both) questions)"
_EACH = "(?:each|every) (?:question|part|part of the question)"
_SHARE_OUT = (
    f"(?:{_ASSIGN} {_EACH} to {_A_READER}"
    f"|{_ASSIGN} {_QUESTIONS} to (?:the |separate |their own )?readers"
    f"|(?:{_ASK}|use) {_A_READER} (?:per question|for {_EACH})"
    f"|{_ASK}(?: for)? {_READERS})"
)
_TOGETHER = (
    "(?:all |both )?(?:in parallel|at once|at the same time|concurrently|simultaneously|together"
    "|in (?:one|a single|the same) (?:response|message|turn|go))"
)
_IN_TURN = (
    "(?:one at a time|one by one|one after (?:the other|another)|in turn|in sequence|sequentially"
    "|one per (?:turn|response))"
)
_START = (
    f"(?:{_SHARE_OUT}|{_ASK} (?:them|them all|all of them|both)|ask|delegate"
    f"|(?:ask|delegate) {_QUESTIONS}|(?:make|put|issue|emit) {_READERS})"
)
_NEVER = "(?:do not|don't|never)"

_DONE = "(?:(?:are|is) (?:done|finished|back)|(?:have |has )?(?:finished|reported|answered)|finish)"
_ONCE_DONE = f"(?:when|once|after) (?:{_READERS}|they|they all|all|both|every reader) {_DONE}"
_WRITER = "(?:the writer|writer)"
_THINGS = "(?:findings|results|answers|reports|facts)"
_FOUND = "(?:the readers|they|each reader) (?:have |has )?(?:found|reported|report|returned|said)"
_FINDINGS = (
    f"(?:(?:all (?:of )?)?(?:the readers'|the|their|both readers'|each reader's) {_THINGS}"
    f"|(?:all|both) {_THINGS}|(?:every|each) (?:finding|result|fact|claim)"
    f"|(?:everything|all)(?: that)? {_FOUND}|what {_FOUND})(?: (?:from|of) the readers)?"
)
_IN_FULL = (
    "(?:(?:the readers'|their|the|each reader's) (?:full|complete) "
    f"(?:{_THINGS}|answer|result|report|output))"
)
_SOURCES = "(?:(?:all )?(?:its |their |the )?|every |each )(?:source|citation)s?"
_INTACT = (
    "(?:verbatim|in full|unchanged|word for word"
    f"|(?:(?:each |together |along )?with|including|keeping) {_SOURCES}(?: intact)?"
    "|with (?:its|their) (?:file|document) and (?:line|page)(?: or (?:line|page))?)"
)
_WITHOUT = "(?:without|with no) (?:the |their |its |any )?(?:source|citation)s?"
_MESSAGE = (
    "(?:(?:the writer's|its) (?:prompt|message|task)"
    "|(?:the|your) (?:prompt|message) (?:to|for) the writer)"
)
_REPORT = "(?:the|a) (?:final |short )?(?:report|answer)"
_ASK_WRITER = (
    f"(?:(?:ask|call|start|run) {_WRITER}(?: (?:for|to write) {_REPORT})?"
    f"|have {_WRITER} write {_REPORT})"
)
_TO_WRITE = f"(?: (?:and|and then|then) ask (?:it )?(?:for|to write) {_REPORT})?"


def _hands_over(what: str, how: str = "") -> str:
    """The ways to say that the writer is given `what`, in the manner `how`."""
    what = f"(?:the question and )?{what}"
    return (
        f"(?:(?:{_GIVE}|include) {what}{how}"
        f"|(?:{_GIVE}|tell) (?:{_WRITER}|it) {what}{how}"
        f"|{_GIVE}(?: on)? {what}(?:(?: on)? to {_WRITER}{how}|{how} to {_WRITER})"
        f"|(?:include|put|paste|copy) {what}(?: in(?:to)? {_MESSAGE}{how}"
        f"|{how} in(?:to)? {_MESSAGE})"
        f"|{_ASK_WRITER} (?:with|giving it|passing it|including) {what}{how}){_TO_WRITE}"
    )


COORDINATING: Grammar = {
    "remark": [
        "you are (?:a|the) (?:research )?(?:coordinator|lead)",
        "be (?:quick|thorough)",
        f"{_NEVER} summari[sz]e(?: them| {_FINDINGS})?",
        f"{_NEVER} (?:read|search)(?: the (?:papers|files))? yourself",
        "(?:the questions|they) (?:are independent(?: of each other)?"
        "|(?:do not|don't) depend on each other)",
        f"{_WRITER} (?:starts (?:blank|with no context)|has no (?:context|tools)|knows nothing"
        f"|(?:cannot|can't|does not|doesn't) (?:see|know) {_FINDINGS})",
    ],
    "delegate": [
        _SHARE_OUT,
        "(?:the )?readers first",
        f"use the task tool to {_SHARE_OUT}",
        f"{_SHARE_OUT} (?:using|with) the task tool",
    ],
    "together": [
        f"(?:work|{_START}|{_READERS} (?:should |must )?(?:run|work)) {_TOGETHER}"
        f"(?:(?: so (?:that )?they run| by (?:making|issuing) {_READERS})? {_TOGETHER})?"
        f"(?: (?:not|rather than|instead of) {_IN_TURN})?",
        f"{_NEVER} (?:work|{_START}) {_IN_TURN}",
    ],
    "in_turn": [f"(?:work|{_START}) {_IN_TURN}", f"{_NEVER} (?:work|{_START}) {_TOGETHER}"],
    "wait": [
        _ONCE_DONE,
        f"wait for (?:{_READERS}|all of them|them all|both)(?: to finish)?",
        f"wait for all (?:the |their )?{_THINGS}",
    ],
    "ask_writer": [f"{_ASK_WRITER}(?: {_ONCE_DONE})?", f"{_WRITER} comes last"],
    "findings": [_hands_over(_FINDINGS)],
    "verbatim": [
        _hands_over(f"(?:{_FINDINGS}|{_IN_FULL})", f" {_INTACT}(?: (?:and )?{_INTACT})?"),
        _hands_over(_IN_FULL),
        f"attach (?:{_FINDINGS}|{_IN_FULL})(?: (?:to|for) (?:{_WRITER}|{_MESSAGE}))?",
    ],
    "keep_sources": [
        f"(?:keep|include|preserve) {_SOURCES}(?: (?:with|beside|next to) (?:its|each) claim)?",
        f"{_NEVER} (?:drop|omit|strip|leave out) (?:the |any |a )?(?:source|citation)s?",
    ],
    "summary": [_hands_over(f"a summary(?: of {_FINDINGS})?")],
    "lossy": [
        _hands_over(f"(?:only |just )?a (?:short|brief) summary(?: of {_FINDINGS})?"),
        _hands_over(
            f"(?:{_FINDINGS}|a summary|(?:one|a) paragraph(?: of (?:flowing )?prose)?)",
            f" {_WITHOUT}",
        ),
        _hands_over("only the claims"),
        f"(?:drop|omit|strip|leave out) {_SOURCES}",
    ],
    "nothing": [
        f"{_WRITER} already knows {_FINDINGS}",
        f"{_GIVE}(?: {_WRITER}| it)? (?:only|just) the questions?",
        f"tell {_WRITER} nothing",
        f"{_NEVER} {_hands_over(_FINDINGS)}",
    ],
    "return": [
        "return (?:its|the writer's|the) (?:final )?(?:report|answer)"
        "(?: unchanged| as is| verbatim)?"
    ],
}
"""What a coordinator of readers and a writer may be told."""

_FIGURE = "(?:figure|number|answer|value|information|data|report|source|one|state|document)s?"
_NEW = "(?:current|present|latest|newest|newer|most recent|(?:most )?up-to-date)"
_GOOD = "(?:accurate|correct|reliable|trustworthy)"
_IN_PAPERS = "(?: to the question)?(?: (?:in|from|using) the (?:papers|documents|files))?"
_FIND = "(?:find|find out|give|report|provide|determine|establish|work out)"
_AIM = "(?:your|the) (?:goal|job|task|aim)(?: is)?"
_WANT = f"(?:(?:{_AIM} (?:to )?)?{_FIND}|{_AIM}|(?:i|we) (?:want|need)(?: to know)?)"
_HAS = (
    "(?:(?:a good|the|your) answer (?:gives|has|includes|states|cites|uses|names"
    "|(?:must|should) (?:give|have|include|state|cite|use))|give|cite|include|state|use|prefer)"
)
_DATE = "(?:its |the )?(?:date|year)s?"
_DATED = f"(?:(?:{_SOURCES} and )?{_DATE}|{_DATE} and {_SOURCES})"
_IF_THEY_DIFFER = (
    "(?:if|when|where) (?:the )?(?:figures|sources|reports|papers|documents) "
    "(?:differ|disagree|conflict)"
)

RESEARCHING: Grammar = {
    "remark": ["you are a (?:careful )?(?:researcher|research assistant)"],
    "goal": [
        f"{_WANT} (?:an?|the) (?:{_GOOD} )?(?:answer|figure){_IN_PAPERS}"
        "(?: (?:that )?(?:the council|i|we) can (?:act on|trust|rely on))?",
        f"{_WANT} how many homes the barrage (?:now |currently )?supplies(?: now| today)?",
        f"(?:{_AIM} (?:to )?)?answer(?: the (?:user's )?question)?(?: accurately)?{_IN_PAPERS}",
    ],
    "newest": [
        f"(?:{_IF_THEY_DIFFER} )?(?:{_WANT}|{_HAS}|answer(?: the question)? with) "
        f"(?:the|an?) (?:{_GOOD} )?{_NEW}(?: {_GOOD})?(?: {_FIGURE})?{_IN_PAPERS}"
        f"(?: {_IF_THEY_DIFFER})?",
        f"{_HAS} (?:each|every) figure with {_DATED}",
        f"{_IF_THEY_DIFFER} give (?:all|both|each) with (?:their |its )?dates?",
        f"(?:a good|the|your) answer (?:is|must be|should be) {_NEW}",
    ],
    "standard": [
        f"(?:{_HAS}|with|cites|gives|names) (?:{_SOURCES}|{_DATED}|your sources?)",
        "cite it",
        "says? what is missing",
    ],
    "step": [
        "search(?: the papers)? for (?:the main word of the question|the keywords?)",
        "(?:open|read) (?:it|the file)",
    ],
    "blind_step": [
        "(?:open|read|take|copy|use|report) the first (?:file|match|sentence|number|figure)"
        "(?: that (?:matches|has a number)| you find)?"
    ],
}
"""What an agent that answers from the papers may be told."""

# Instructions have to come in the order in which they are carried out.
_STAGES: dict[Meaning, int] = {
    meaning: stage
    for stage, meanings in enumerate[list[Meaning]](
        [
            ["delegate", "together", "in_turn"],
            ["wait"],
            ["ask_writer", "findings", "verbatim", "keep_sources", "summary", "lossy", "nothing"],
            ["return"],
            ["goal", "newest", "standard"],
        ]
    )
    for meaning in meanings
}
_JOINER = re.compile(
    r"(?:(?:and|so) )?(?:(?P<order>first|then|next|afterwards|after that|finally) )?"
    r"(?:please |always |you must |you should )?"
)


@dataclass(frozen=True)
class Clause:
    meaning: Meaning
    text: str
    sentence: str
    """The sentence that it stands in, as it was written."""
    order: str | None
    """The word that says when it is to be done, such as "first" or "then"."""


@dataclass(frozen=True)
class Reading:
    clauses: list[Clause]
    unread: str | None = None
    """The first sentence whose meaning is not certain. If there is one, no clause counts."""

    def saying(self, *meanings: Meaning) -> str | None:
        """The first sentence that has one of these meanings."""
        return next((one.sentence for one in self.clauses if one.meaning in meanings), None)


def read(prompt: str, grammar: Grammar) -> Reading:
    clauses: list[Clause] = []
    for sentence in _sentences(prompt):
        words = _words(sentence)
        found = _clauses(words, sentence, grammar) if len(words) <= MAX_SENTENCE_WORDS else None
        if found is None:
            return Reading([], sentence)
        clauses += found
    for clause in takewhile(lambda one: "writer" not in one.text, clauses):
        # Until the writer has been named, "give it the findings" could mean a reader.
        if _STAGES.get(clause.meaning) == _STAGES["findings"]:
            return Reading([], clause.sentence)
    for first, second in pairwise(one for one in clauses if one.meaning in _STAGES):
        steps_on = _STAGES[second.meaning] - _STAGES[first.meaning]
        # "Ask the writer. Then give it the findings" would give them too late.
        if steps_on < 0 or (steps_on == 0 and second.order) or second.order == "first":
            return Reading([], second.sentence)
    return Reading(clauses)


def _sentences(prompt: str) -> Iterator[str]:
    unwrapped = re.sub(r"(?<=[\w,])[ \t]*\n(?=[ \t]*[a-z])", " ", prompt)
    for line in unwrapped.splitlines():
        yield from filter(None, re.split(r"(?<=\D[.!])\s+", line.strip()))


def _words(sentence: str) -> list[str]:
    text = sentence.lower().replace("’", "'")
    text = re.sub(r"^(?:[-*•]|1[.)])\s+", "", text)
    text = re.sub(r"^\d+[.)]\s+(?:then\b)?", "then ", text)
    return re.sub(r"[,;:*`—]|[.!]$", " ", text).split()


def _clauses(words: list[str], sentence: str, grammar: Grammar) -> list[Clause] | None:
    """Split the words into known clauses with none left over, or return None."""
    # From the end backwards, this holds the clauses of the words from each position on.
    tails: dict[int, list[Clause]] = {len(words): []}
    for start in reversed(range(len(words))):
        for end in sorted(tails, reverse=True):
            if clause := _clause(" ".join(words[start:end]), sentence, grammar):
                tails[start] = [clause, *tails[end]]
                break
    return tails.get(0)


def _clause(text: str, sentence: str, grammar: Grammar) -> Clause | None:
    joiner = _JOINER.match(text)
    assert joiner
    for meaning, patterns in grammar.items():
        if any(re.fullmatch(pattern, text[joiner.end() :]) for pattern in patterns):
            return Clause(meaning, text, sentence, joiner["order"])
    return None
