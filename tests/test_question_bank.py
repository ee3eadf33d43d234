"""The built-in questions cover the exam's topics, and their form gives no answer away."""

import math
import re
from collections import Counter
from difflib import SequenceMatcher
from functools import cache

import pytest

from agentbook.study import bank
from agentbook.study.exam import draw
from agentbook.study.quiz import back_of, front_of

PRACTICE, EXAM = bank.questions(), bank.exam_questions()
SETS = {"practice": PRACTICE, "exam": EXAM, "all": PRACTICE + EXAM}
# Each domain's weight in the real exam, times the share of its topics that the course covers.
WEIGHTS = {"1": 27 * 7 / 7, "2": 18 * 3 / 5, "4": 20 * 1 / 6, "5": 15 * 3 / 6}
ABSOLUTES = {"all", "always", "any", "every", "never", "only", "alone", "must", "nothing", "no"}
HEDGES = {"may", "might", "can", "could", "usually", "often", "if", "when", "unless"}


@cache
def words(text):
    return set(re.findall(r"\w+", text.lower()))


def texts(question):
    """The options, with the right one first."""
    return [one.text for one in (question.right, *question.wrong)]


def hit_rate(questions, score):
    """How often the option with the highest score is right. A tie is broken by a fair guess."""
    hits = 0
    for question in questions:
        scores = [score(text, question) for text in texts(question)]
        hits += (scores[0] == max(scores)) / scores.count(max(scores))
    return hits / len(questions)


def shared(text, other):
    return len(words(text) & words(other)) / len(words(text) | words(other))


CLUES = {
    "characters": lambda text, _: len(text),
    "words": lambda text, _: len(text.split()),
    "commas": lambda text, _: text.count(","),
    "code": lambda text, _: text.count("`"),
    "and": lambda text, _: "and" in words(text),
    "a reason": lambda text, _: bool(re.search(r"so that|since|because", text)),
    "absolutes": lambda text, _: len(words(text) & ABSOLUTES),
    "hedges": lambda text, _: len(words(text) & HEDGES),
    "echoes the scenario": lambda text, question: shared(text, question.scenario),
    "like the others": lambda text, question: sum(shared(text, one) for one in texts(question)),
}


@pytest.mark.parametrize("name", SETS)
def test_no_clue_in_the_wording_beats_guessing_by_much(name):
    rates = {}
    for clue, score in CLUES.items():
        rates[f"most {clue}"] = hit_rate(SETS[name], score)
        rates[f"least {clue}"] = hit_rate(SETS[name], lambda *given, score=score: -score(*given))
    assert {clue: round(rate, 2) for clue, rate in rates.items() if rate >= 0.35} == {}


@pytest.mark.parametrize("name", SETS)
def test_the_right_option_has_each_rank_of_length_about_as_often(name):
    for rank in range(4):

        def has_rank(text, question, rank=rank):
            return len(text) == sorted(map(len, texts(question)))[rank]

        assert 0.17 < hit_rate(SETS[name], has_rank) < 0.33, rank


def test_no_common_word_marks_an_option_as_right_or_wrong():
    right = Counter(word for one in SETS["all"] for word in words(one.right.text))
    every = Counter(word for one in SETS["all"] for text in texts(one) for word in words(text))
    telling = {
        word: (right[word], count)
        for word, count in every.items()
        if abs(right[word] - count / 4) > 2.5 * math.sqrt(count * 3 / 16) and count >= 8
    }
    assert telling == {}


def test_a_guesser_that_learns_words_from_the_other_questions_stays_near_chance():
    """It is naive Bayes, and sees no scenario."""

    def counts(questions):
        right = Counter(word for one in questions for word in words(one.right.text))
        wrong = Counter(w for one in questions for text in texts(one)[1:] for w in words(text))
        return right, wrong

    right, wrong = counts(SETS["all"])

    def odds(text, question):
        own_right, own_wrong = counts([question])
        return sum(
            math.log(
                (right[word] - own_right[word] + 1) / ((wrong[word] - own_wrong[word]) / 3 + 1)
            )
            for word in words(text)
        )

    assert hit_rate(SETS["all"], odds) < 0.35


def test_the_right_option_is_in_each_place_equally_often():
    places = Counter(
        next(one.key for one in back_of(item, front_of(item, "")).choices if one.mark == "right")
        for item in SETS["all"] * 20
    )
    assert all(0.2 < places[letter] / places.total() < 0.3 for letter in "abcd")


def test_every_option_is_explained_and_every_id_is_its_own():
    items = bank.built_in().items
    assert len({item.id for item in items}) == len(items)
    assert not any(":" in item.id for item in items)
    for question in SETS["all"]:
        options = (question.right, *question.wrong)
        assert len({one.text for one in options}) == len({one.why for one in options} - {""}) == 4


def test_each_topic_has_questions_cards_and_exam_questions():
    for items in (PRACTICE, bank.cards(), EXAM):
        counts = Counter(item.main_topic for item in items)
        assert counts.keys() - {"today"} == bank.EXAM_TOPICS.keys()
        assert min(counts.values()) >= 3


def test_no_exam_question_is_a_practice_question_in_other_words():
    for question in EXAM:
        nearest = max(PRACTICE, key=lambda one: shared(one.scenario, question.scenario))
        pair = (question.scenario.split(), nearest.scenario.split())
        assert SequenceMatcher(None, *pair).ratio() < 0.4, question.id


def test_two_sittings_share_no_question_and_each_has_the_exams_proportions():
    for _ in range(50):
        first = draw(EXAM, Counter(), 30)
        second = draw(EXAM, Counter(one.id for one in first), 30)
        assert len({one.id for one in first + second}) == 60
        for sitting in (first, second):
            assert {one.topic for one in sitting} == bank.EXAM_TOPICS.keys()
            domains = Counter(one.topic[0] for one in sitting)
            for domain, weight in WEIGHTS.items():
                assert abs(domains[domain] - 30 * weight / sum(WEIGHTS.values())) < 1
