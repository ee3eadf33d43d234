"""What a lab is, and how its check becomes a verdict: passed, not yet, or cannot tell."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from agentbook.core.records import TaskRecord
from agentbook.engine.state import RunState
from agentbook.models.catalog import OFFLINE
from agentbook.views import blocks, bundles
from agentbook.views.escaping import element, joined


class Doubt(str):
    """Why a check cannot tell whether a requirement is met."""


Requirements = Iterator[tuple[str, str | None]]
"""What a check yields: each requirement, with None if the run meets it, or else the reason why not.

The first reason ends the check, so later requirements may rely on earlier ones. A `Doubt` gives the
verdict "cannot tell", and any other reason "not yet".
"""

_TITLES = {True: "Passed", False: "Not yet", None: "Cannot tell without a language model"}
_TINTS = {True: "done", False: "limited", None: "running"}


def unless(holds: object, reason: str) -> str | None:
    return None if holds else reason


def ran_offline(task: TaskRecord) -> bool:
    return any(request.model == OFFLINE for request in task.requests)


def ends_well(run: RunState) -> Requirements:
    if run.record.status != "done":
        yield "The run ends well", f"It is {run.record.status}. {run.error or ''}".rstrip()


class Verdict:
    """What `%lab NAME` found. It is true only if the lab is passed.

    Attributes:
        lab: The lab's name.
        passed: True, False for "not yet", or None for "cannot tell without a language model".

    Example:
        check = %lab parallel
        assert check.passed
    """

    def __init__(self, lab: str, passed: bool | None, bundle: bundles.Bundle) -> None:
        self.lab, self.passed, self._bundle = lab, passed, bundle

    def __bool__(self) -> bool:
        return self.passed is True

    def __repr__(self) -> str:
        return self._bundle["text/plain"]

    def _repr_mimebundle_(self, **_: object) -> bundles.Bundle:
        return self._bundle


def bundle_of(verdict: Verdict) -> bundles.Bundle:
    return verdict._repr_mimebundle_()


@dataclass(frozen=True)
class Lab:
    name: str
    fault: str
    """What is broken, for the list of labs."""
    check: Callable[..., Requirements]
    """It is called with the runs, once they have all ended well."""
    hint: str
    solution: str
    """The cell to put in the place of the broken one."""
    why: str
    """What the lab teaches, for a student who has passed it."""
    runs: int = 1
    """How many the check takes."""
    may_fail: bool = False
    """Whether the check also takes runs that did not end as `done`."""
    has_own_cell: bool = False
    """Whether its `%lab` is in a cell that starts no run, so that other labs may run in between."""
    label: str | None = None
    """A label that only this lab's plan has, by which the check tells its runs from other labs'."""

    def verdict(self, runs: Sequence[RunState]) -> Verdict:
        lines, reason = [], None
        for requirement, reason in self._requirements(runs):
            mark = "?" if isinstance(reason, Doubt) else "✗" if reason else "✓"
            lines.append(f"{mark} {requirement}")
            if reason:
                break
        passed = None if isinstance(reason, Doubt) else not reason
        foot = {
            True: self.why,
            False: f"Fix it and run it again, or ask for `%lab {self.name} --hint`.",
            None: "Your fix may be right or wrong. Run it on a language model, "
            f"or compare it with `%lab {self.name} --solution`.",
        }[passed]
        title = f"Lab {self.name}: {_TITLES[passed]}"
        box = "border-radius:8px;padding:8px 12px;margin:6px 0;overflow-wrap:anywhere"
        markup = element(
            "div",
            element("b", title),
            *(element("div", line) for line in lines),
            element("div", reason or "", style="margin-left:1.1em"),
            element("div", blocks.inline(foot), style="margin-top:4px;opacity:0.8"),
            style=f"{blocks.tinted(_TINTS[passed])};{box}",
        )
        plain = "\n".join(filter(None, [title, *lines, reason and f"  {reason}", foot]))
        return Verdict(self.name, passed, bundles.of_markup(markup, plain))

    def hinted(self) -> bundles.Bundle:
        text = f"{self.hint} If that is not enough: `%lab {self.name} --solution`."
        return bundles.of_markup(blocks.inline(text), text)

    def solved(self) -> bundles.Bundle:
        lead = "One solution, to put in the place of the broken cell:"
        markup = joined(lead, blocks.preformatted(self.solution), blocks.inline(self.why))
        return bundles.of_markup(markup, f"{lead}\n\n{self.solution}\n\n{self.why}")

    def _requirements(self, runs: Sequence[RunState]) -> Requirements:
        if not self.may_fail:
            for run in runs:
                yield from ends_well(run)
        yield from self.check(*runs)
