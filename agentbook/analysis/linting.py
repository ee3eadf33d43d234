"""Heuristics on the English wording of prompts and agent definitions.

The first half has the checks on a prompt, which the diagnosis rules use. The second
half has `lint()`, the checks on agent definitions that `%agents check` shows.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentbook.core.definitions import AgentDefinition
from agentbook.core.tool_rules import WRITING_TOOLS
from agentbook.runtime.toolsets import can_delegate, rules_of

_DELEGATION_REQUEST = re.compile(
    r"(?<!\ba )(?<!\bthe )\bdelegate\b|\b(?:that|who|and) delegates\b|\bTask tool\b"
    r"|\b(?:spawn|launch|dispatch|use|hand|assign|send|coordinate)\b[^.\n]{0,40}\bsub-?agents?\b",
    re.IGNORECASE,
)
_NOT_AN_ORDER = re.compile(
    r"\b(?:not|never|no|cannot|without|(?<!you )will|may|who|how|that|instead of)\b|n['’]t\b",
    re.IGNORECASE,
)


def asks_to_delegate(prompt: str) -> bool:
    """Whether the prompt tells its agent to delegate. Questions and negations do not count."""
    for sentence in re.split(r"(?<=[.;!?\n])", prompt):
        match = _DELEGATION_REQUEST.search(sentence)
        if not match or sentence.endswith("?"):
            continue
        # "… who delegates" describes this agent only in a sentence that starts with "You are".
        is_relative = match[0].lower().endswith("delegates")
        if is_relative and not re.match(r"\s*you are\b", sentence, re.IGNORECASE):
            continue
        if not _NOT_AN_ORDER.search(sentence[: match.start() if is_relative else match.end()]):
            return True
    return False


_WORK_NOUNS = (
    r"(?:findings?|results?|research|analys[ie]s|notes|drafts?|answers?|reports?|outputs?"
    r"|summar(?:y|ies)|sources|discussion|conversation|context|information|data)"
)
_POINTS_BACK = re.compile(
    rf"\b{_WORK_NOUNS} (?:\w+ )?(?:above|so far|from (?:earlier|before))\b(?! (?:\d|the\b|an?\b))"
    rf"|\bthe (?:above|previous|earlier|preceding|aforementioned) {_WORK_NOUNS}\b(?! (?:in|at) )"
    r"|\bbased on your (?:findings|research)\b|\b(?:we|I) \w+ed earlier\b"
    r"|\bthe above\b(?![ -]\w)"
    r"|\bas (?:we )?(?:discussed|agreed|mentioned (?:above|earlier))\b(?! in)"
    r"|\bwhat (?:we|I|the (?:others?|readers?|researchers?|\w*agents?)) (?:have |has )?"
    r"(?:found|discussed|said)\b",
    re.IGNORECASE,
)
_BUILDS_ON = re.compile(
    r"\b(?:combine|merge|synthesi[sz]e|summari[sz]e|review|check|verify|critique|edit|polish"
    rf"|based on|using|from)\s+(?:all )?(?:the|their|those|these)\s+"
    rf"(?:{_WORK_NOUNS}|(?:[\w'’]+ ){{1,2}}?"
    r"(?:findings|results|research|drafts?|answers|outputs?))\b"
    r"(?! (?:in|of|on|at|section|below|folder|file)\b|:)",
    re.IGNORECASE,
)
_WRITES_UP = re.compile(
    r"\s*(?:now |please )?(?:write (?:up|the)|combine|merge|synthesi[sz]e|summari[sz]e)\b",
    re.IGNORECASE,
)
_ACTION_VERBS = "search|read|open|grep|glob|run|call|look|go|copy|take|pick|fetch|scan|paste"
_STEP = re.compile(
    r"(?:^[ \t]*\d+[.)]|\bstep \d+\W*|(?:^|(?<=[.,;] ))(?:first|then|next|after that|finally),?)\s+"
    rf"(?:then )?(?:{_ACTION_VERBS}|use|list|find|extract|spawn|send|wait|ask|delegate|write)"
    r"\b[^\n.]*",
    re.IGNORECASE | re.MULTILINE,
)
_GOAL = re.compile(
    r"\b(?:goal|objective|aim|criteri(?:a|on)|done when|so that|a good (?:answer|result)"
    r"|(?:want|need) to (?:know|decide|find out)|in order to)\b",
    re.IGNORECASE,
)
MIN_SCRIPT_STEPS = 3
"""A prompt counts as a step-by-step script if it has at least this many steps."""
MAX_CONTENT_WORDS = 30
"""A prompt with more words than this outside its instructions is taken to hold material."""
MAX_PROMPT_WORDS = 150
"""A prompt with more words than this in all is taken to hold material."""
_INSTRUCTION = re.compile(
    r"[\s*•-]*(?:now |please )?(?:answer|avoid|be|check|cite|combine|do|don['’]t|focus|format|give"
    r"|include|keep|limit|list|make|merge|report|return|review|summari[sz]e|synthesi[sz]e|use|write)"
    r"\b[^:]*:?$",
    re.IGNORECASE,
)


def points_back(prompt: str) -> str | None:
    """The words, such as "the findings above", that point to something the prompt lacks."""
    match = _POINTS_BACK.search(prompt)
    return match[0] if match and not _holds_material(prompt) else None


def builds_on_others(prompt: str) -> str | None:
    """The words, such as "combine the findings", that ask for work on results the prompt lacks."""
    match = _POINTS_BACK.search(prompt) or _BUILDS_ON.search(prompt)
    return match[0] if match and not _holds_material(prompt) else None


def asks_for_write_up(prompt: str) -> bool:
    """Whether the prompt asks to write up or summarise material that it does not hold."""
    return bool(_WRITES_UP.match(prompt)) and not _holds_material(prompt)


def procedure_in(prompt: str) -> list[str]:
    """The prompt's steps, if it lists steps and states no goal. Otherwise the list is empty."""
    steps = [match[0].strip() for match in _STEP.finditer(prompt)]
    return steps if len(steps) >= MIN_SCRIPT_STEPS and not _GOAL.search(prompt) else []


def _holds_material(prompt: str) -> bool:
    """Whether the prompt seems to hold material to work on, and not only instructions."""
    text = re.sub(r"<system-reminder>.*?</system-reminder>", "", prompt, flags=re.DOTALL).strip()
    sentences = re.split(r"(?<=[.!?])\s+|\n", text)
    content = [
        sentence
        for sentence in sentences
        if not (_INSTRUCTION.match(sentence) or _POINTS_BACK.search(sentence))
    ]
    has_parts = re.search(r"\n\s*(?:\n|[-*•] )", text)
    words = len(" ".join(content).split())
    if len(text.split()) > MAX_PROMPT_WORDS:
        return True
    # In a prompt with paragraphs or a list, any content at all counts as material.
    return words > (0 if has_parts else MAX_CONTENT_WORDS)


MAX_TOOLS = 8
MIN_TOPIC_WORDS = 2
"""A description needs this many words that are neither filler nor part of its agent's name."""
LOOKALIKE_SIMILARITY = 0.8
"""Two descriptions are lookalikes if the Jaccard similarity of their words is at least this."""
INTERACTIVE_TOOLS = ("AskUserQuestion", "EnterPlanMode", "ExitPlanMode")

_NAME = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
_FILLER = "agent assistant helper helps helpful useful things stuff tasks various use"
_PERSONA = re.compile(r"(you are|i am|an?|the|expert|senior|elite|world-class)\b", re.IGNORECASE)
_WHEN_TO_USE = re.compile(
    r"\b(use|used|when|whenever|after|before|for|if|invoke|call|that|who|which)\b", re.IGNORECASE
)
_READING_ROLE = re.compile(
    r"\b(review|audit|analy[sz]|research|read|search|find|look|inspect|explain|summari[sz])",
    re.IGNORECASE,
)
_WRITING_ROLE = re.compile(
    r"\b(writ|edit|fix|implement|refactor|creat|generat|updat|sav|appl(y|ies)|build|chang|mend"
    r"|modif|patch|renam|correct|run|execut|test|commit|deploy|debug|git\b|command|comput|plot)",
    re.IGNORECASE,
)
_OUTPUT_INSTRUCTION = re.compile(
    r"\b(return|report|respond|reply|answer|output|format|deliver|produce|hand back|end with"
    r"|(give|write|list|provide) (a|an|one|the|each|every|only)\b)",
    re.IGNORECASE,
)


class Flaw(NamedTuple):
    """One remark of `lint()` on an agent definition."""

    agent: str
    rule: str
    text: str
    """What is wrong, and how to fix it."""


def lint(agents: Sequence[AgentDefinition], among: Sequence[AgentDefinition]) -> Iterator[Flaw]:
    """Check `agents`. Their descriptions must also differ from those of the agents in `among`."""
    described = {agent.name: agent.description for agent in [*among, *agents]}
    topics = {name: _topic_words(text) for name, text in described.items()}
    for agent in agents:
        for rule, text in [*_description_flaws(agent, topics), *_capability_flaws(agent)]:
            yield Flaw(agent.name, rule, text)


def _topic_words(text: str) -> set[str]:
    # The stemmer is slow to import, and every notebook imports this module.
    from agentbook.models.offline.words import stems

    return set(stems(text)) - set(stems(_FILLER))


def _description_flaws(
    agent: AgentDefinition, topics: dict[str, set[str]]
) -> Iterator[tuple[str, str]]:
    if not _NAME.fullmatch(agent.name):
        yield "name", "Claude Code expects lowercase-with-hyphens. Rename it."
    own = topics[agent.name]
    is_persona = _PERSONA.match(agent.description) and not _WHEN_TO_USE.search(agent.description)
    if is_persona or len(own - _topic_words(agent.name)) < MIN_TOPIC_WORDS:
        yield "description", "It does not say when to use the agent. Name the tasks that it is for."
    elif twin := next(
        (name for name in topics if name != agent.name and _are_similar(own, topics[name])), None
    ):
        yield "lookalike", f"Its description cannot be told from {twin}'s. Say how they differ."


def _are_similar(first: set[str], second: set[str]) -> bool:
    shared = len(first & second)
    return shared >= LOOKALIKE_SIMILARITY * (len(first) + len(second) - shared)


def _capability_flaws(agent: AgentDefinition) -> Iterator[tuple[str, str]]:
    """Yield the rule and text of each flaw in the agent's tools or in what it is to return."""
    grants = [grant for grant in rules_of(agent) if grant.name not in agent.disallowed_tools]
    names = list(dict.fromkeys(grant.name for grant in grants))
    writing = [
        grant.name for grant in grants if grant.name in WRITING_TOOLS[:3] and grant.scope is None
    ]
    role = f"{agent.name} {agent.description}"
    if writing and _READING_ROLE.search(role) and not _WRITING_ROLE.search(role):
        yield "tools", f"Its role is to look, yet it has {', '.join(writing)}. Take that away."
    elif len(names) > MAX_TOOLS:
        yield "tools", f"It has {len(names)} tools. Keep those that its role needs."
    if asking := [name for name in names if name in INTERACTIVE_TOOLS]:
        yield "needs a user", f"A subagent cannot use {asking[0]}. Ask before you delegate."
    has_contract = agent.output_schema or agent.steps or _OUTPUT_INSTRUCTION.search(agent.prompt)
    if not (has_contract or can_delegate(agent)):
        yield "output", "Its prompt does not say what to hand back. Say so, or give it a schema."
