"""Ready scorers for `compare` and `%%fork --score`. Each gives 0 to 1, and higher is better."""

import re
from collections.abc import Callable
from typing import Any

from agentbook.core.errors import UsageError, shorten
from agentbook.run import Run
from agentbook.trials.cases import uses_case
from agentbook.trials.judging import Judge
from agentbook.trials.scoring import Contains

__all__ = ["citations_kept", "contains", "judge", "matches"]

Scorer = Callable[[Run, Any], float]


def citations_kept(run: Run) -> float:
    """The backed sources of the answer, as a share of those plus the lost and the invented."""
    check = run.check_citations()
    return len(check.backed) / (len(check.backed) + len(check.lost) + len(check.invented) or 1)


def contains(text: str) -> Scorer:
    """Whether the answer holds the text, in any letter case. It may use `{{case.answer}}`."""
    _check_text(text)
    return Contains(text)


def matches(pattern: str) -> Scorer:
    """Whether a regular expression is found in the answer."""
    _check_text(pattern)
    if uses_case(pattern):
        raise UsageError(
            f"A pattern cannot insert the case, as {pattern!r} does. Use contains(…), or "
            "`lambda run, case: bool(re.search(case.pattern, run.text))`."
        )
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UsageError(f"{pattern!r} is not a regular expression: {error}. Mend it.") from None

    def score(run: Run, case: Any) -> float:
        return bool(compiled.search(run.text))

    score.__name__ = f"matches {shorten(pattern, 30)}"
    return score


def judge(rubric: str, *, model: str | None = None) -> Judge:
    """A model's marks by a rubric, which may use `{{case.question}}`. They are model-labelled."""
    if not isinstance(rubric, str) or not rubric.strip():
        raise UsageError(f"The rubric is {rubric!r}. Say in words what a good answer is.")
    return Judge(rubric, model)


def _check_text(text: object) -> None:
    if not isinstance(text, str):
        raise UsageError(f"{shorten(repr(text), 40)} is not text. Put it in quotes.")
