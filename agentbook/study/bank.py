"""The quiz's topics, questions and flashcards. The built-in ones are in the YAML files here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from agentbook.core.schemas import ValidatedModel

NOTICE = "Model-written and unofficial: not from any exam, and not endorsed by Anthropic."
LETTERS = "abcdef"
TOPICS = ("defining", "context", "parallel", "orchestration", "sessions", "safety", "today")


class ExamTopic(NamedTuple):
    title: str
    lesson: str


EXAM_TOPICS = {
    "1.1": ExamTopic("The agent loop", "08_loop.ipynb"),
    "1.2": ExamTopic("Coordinator and subagents", "01_agents.ipynb"),
    "1.3": ExamTopic("Spawning and passing context", "02_context.ipynb"),
    "1.4": ExamTopic("Workflows and handoffs", "10_hooks.ipynb"),
    "1.5": ExamTopic("Hooks", "10_hooks.ipynb"),
    "1.6": ExamTopic("Splitting a task", "03_parallel.ipynb"),
    "1.7": ExamTopic("Resume and fork", "05_forks.ipynb"),
    "2.1": ExamTopic("Tool descriptions", "09_tools.ipynb"),
    "2.2": ExamTopic("Structured errors", "09_tools.ipynb"),
    "2.3": ExamTopic("Which agent gets which tools", "01_agents.ipynb"),
    "4.4": ExamTopic("Validate and retry", "11_failures.ipynb"),
    "5.1": ExamTopic("Long conversations", "08_loop.ipynb"),
    "5.3": ExamTopic("Errors between agents", "11_failures.ipynb"),
    "5.6": ExamTopic("Provenance", "02_context.ipynb"),
}


class Item(ValidatedModel):
    """A question or a flashcard."""

    id: str
    """The id must never change, because students' progress and their Anki notes refer to it."""
    topic: str
    exam_topic: str = ""
    """The exam's number for it, if `topic` is a name."""

    @property
    def main_topic(self) -> str:
        """The topic that it is shown and counted under."""
        return self.exam_topic or self.topic

    @property
    def topics(self) -> set[str]:
        return {self.topic, self.main_topic}


class AnswerOption(ValidatedModel):
    text: str
    why: str = ""


class Question(Item):
    scenario: str
    right: AnswerOption
    wrong: tuple[AnswerOption, ...]
    today: str = ""
    """A note on how the current SDK differs from the rule that the right answer rests on."""
    right_index: int | None = None
    """Where the right option stands among the others. With None, the options are shuffled."""


class Card(Item):
    front: str
    back: str


@dataclass(frozen=True)
class Bank:
    """The built-in questions and cards, or a teacher's."""

    name: str
    """What a teacher's bank is stored under in a student's progress. Ours has the empty name."""
    notice: str
    """Where the items come from, which is shown with each of them."""
    questions: Sequence[Question]
    cards: Sequence[Card]
    exam_questions: Sequence[Question]
    option: str = ""
    """What to add to a `%quiz` line to choose this bank."""

    @property
    def items(self) -> list[Item]:
        return [*self.questions, *self.cards, *self.exam_questions]


def built_in() -> Bank:
    return Bank("", NOTICE, questions(), cards(), exam_questions())


@cache
def questions() -> list[Question]:
    return [Question(**fields) for fields in _read("questions.yaml")]


@cache
def cards() -> list[Card]:
    return [Card(**fields) for fields in _read("cards.yaml")]


@cache
def exam_questions() -> list[Question]:
    return [Question(**fields) for fields in _read("exam.yaml")]


def _read(name: str) -> Any:
    # The loader in C is ten times as fast, but PyYAML can be installed without it.
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return yaml.load(Path(__file__).with_name(name).read_bytes(), loader)


def topic_order(topic: str) -> tuple[bool, list[int], str]:
    """A sort key that puts numbered topics first, with 1.2 before 1.10."""
    numbers = [int(part) for part in topic.split(".") if part.isdecimal()]
    return not numbers, numbers, topic


def title_of(topic: str) -> str:
    return f"{topic} {EXAM_TOPICS[topic].title}" if topic in EXAM_TOPICS else topic
