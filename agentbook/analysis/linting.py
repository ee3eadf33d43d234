"""Heuristics on how agents are defined, for `%agents check`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentbook.core.definitions import AgentDefinition
from agentbook.core.grants import WRITING_TOOLS
from agentbook.models.offline.words import stems
from agentbook.runtime.kits import can_delegate, grants_of

MOST_TOOLS = 8
FEWEST_WORDS = 2
"""Words of a description that carry a topic, and are not its agent's name."""
ALIKE = 0.8
"""The share of their words that two descriptions have in common."""
NEED_A_USER = ("AskUserQuestion", "EnterPlanMode", "ExitPlanMode")

_NAME = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
_FILLER = set(stems("agent assistant helper helps helpful useful things stuff tasks various use"))
_PERSONA = re.compile(r"(you are|i am|an?|the|expert|senior|elite|world-class)\b", re.IGNORECASE)
_OCCASION = re.compile(
    r"\b(use|used|when|whenever|after|before|for|if|invoke|call|that|who|which)\b", re.IGNORECASE
)
_LOOKS = re.compile(
    r"\b(review|audit|analy[sz]|research|read|search|find|look|inspect|explain|summari[sz])",
    re.IGNORECASE,
)
_CHANGES = re.compile(
    r"\b(writ|edit|fix|implement|refactor|creat|generat|updat|sav|appl(y|ies)|build|chang|mend"
    r"|modif|patch|renam|correct|run|execut|test|commit|deploy|debug|git\b|command|comput|plot)",
    re.IGNORECASE,
)
_CONTRACT = re.compile(
    r"\b(return|report|respond|reply|answer|output|format|deliver|produce|hand back|end with"
    r"|(give|write|list|provide) (a|an|one|the|each|every|only)\b)",
    re.IGNORECASE,
)


class Flaw(NamedTuple):
    agent: str
    rule: str
    text: str
    """What is wrong, and the mend."""


def lint(agents: Sequence[AgentDefinition], among: Sequence[AgentDefinition]) -> Iterator[Flaw]:
    """`among` are all that a coordinator may have to tell them from."""
    described = {agent.name: agent.description for agent in [*among, *agents]}
    topics = {name: set(stems(text)) - _FILLER for name, text in described.items()}
    for agent in agents:
        for rule, text in [*_description(agent, topics), *_powers(agent)]:
            yield Flaw(agent.name, rule, text)


def _description(agent: AgentDefinition, topics: dict[str, set[str]]) -> Iterator[tuple[str, str]]:
    if not _NAME.fullmatch(agent.name):
        yield "name", "Claude Code expects lowercase-with-hyphens. Rename it."
    own = topics[agent.name]
    is_persona = _PERSONA.match(agent.description) and not _OCCASION.search(agent.description)
    if is_persona or len(own - set(stems(agent.name))) < FEWEST_WORDS:
        yield "description", "It does not say when to use the agent. Name the tasks that it is for."
    elif twin := next(
        (name for name in topics if name != agent.name and _alike(own, topics[name])), None
    ):
        yield "lookalike", f"Its description cannot be told from {twin}'s. Say how they differ."


def _alike(first: set[str], second: set[str]) -> bool:
    shared = len(first & second)
    return shared >= ALIKE * (len(first) + len(second) - shared)


def _powers(agent: AgentDefinition) -> Iterator[tuple[str, str]]:
    grants = [grant for grant in grants_of(agent) if grant.name not in agent.disallowed_tools]
    names = list(dict.fromkeys(grant.name for grant in grants))
    writing = [one.name for one in grants if one.name in WRITING_TOOLS[:3] and one.scope is None]
    role = f"{agent.name} {agent.description}"
    if writing and _LOOKS.search(role) and not _CHANGES.search(role):
        yield "tools", f"Its role is to look, yet it has {', '.join(writing)}. Take that away."
    elif len(names) > MOST_TOOLS:
        yield "tools", f"It has {len(names)} tools. Keep those that its role needs."
    if asking := [name for name in names if name in NEED_A_USER]:
        yield "needs a user", f"A subagent cannot use {asking[0]}. Ask before you delegate."
    has_contract = agent.output_schema or agent.steps or _CONTRACT.search(agent.prompt)
    if not (has_contract or can_delegate(agent)):
        yield "output", "Its prompt does not say what to hand back. Say so, or give it a schema."
