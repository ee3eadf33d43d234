"""The labs of notebooks/08_labs.ipynb: each with its check, a hint and a solution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agentbook.core.registry import Registry
from agentbook.models.catalog import OFFLINE
from agentbook.models.offline.cues import Aspect, cues_in
from agentbook.models.offline.prompts import sentences, split_prompt
from agentbook.run import Run
from agentbook.study import checks
from agentbook.views import blocks, bundles
from agentbook.views.escaping import element, joined

_UNREAD = (
    "offline found no phrase that it knows, and did the right thing by default. A language model "
    "might not. Say it outright, with a phrase from the top of the labs."
)


@dataclass(frozen=True)
class Lab:
    name: str
    fault: str
    check: Callable[..., checks.Demands]
    hint: str
    solution: str
    """The cell to put in the place of the broken one."""
    why: str
    runs: int = 1
    """How many the check takes."""
    aspect: Aspect | None = None
    """What the student must steer `offline` in."""
    caveat: str = ""

    def verdict(self, runs: Sequence[Run]) -> bundles.Bundle:
        met, fault = [], None
        for demand, fault in self._demands(runs):
            if fault:
                break
            met.append(demand)
        lines = [f"✓ {one}" for one in met]
        if fault:
            title, kind = "Not yet", "limited"
            lines.append(f"✗ {demand}")
            foot = f"Mend it and run it again, or ask for `%lab {self.name} --hint`."
        else:
            title, kind, foot = "Passed", "done", self.why
        caveat = self.caveat
        if sentence := self._steering(runs[0]):
            caveat = f"offline went by “{sentence}” It knows few phrases, and can misread yours."
        markup = element(
            "div",
            element("b", f"Lab {self.name}: {title}"),
            *(element("div", line) for line in lines),
            element("div", fault or "", style="margin-left:1.1em"),
            element("div", blocks.inline(foot), style="margin-top:4px;opacity:0.8"),
            blocks.faint(caveat),
            style=f"{blocks.tinted(kind)};border-radius:8px;padding:8px 12px;margin:6px 0",
        )
        plain = [f"Lab {self.name}: {title}", *lines, fault and f"  {fault}", foot, caveat]
        return bundles.of_markup(markup, "\n".join(filter(None, plain)))

    def hinted(self) -> bundles.Bundle:
        text = f"{self.hint} If that is not enough: `%lab {self.name} --solution`."
        return bundles.of_markup(blocks.inline(text), text)

    def solved(self) -> bundles.Bundle:
        lead = "One solution, to put in the place of the broken cell:"
        markup = joined(lead, blocks.preformatted(self.solution), blocks.inline(self.why))
        return bundles.of_markup(markup, f"{lead}\n\n{self.solution}\n\n{self.why}")

    def _demands(self, runs: Sequence[Run]) -> checks.Demands:
        for run in runs:
            if run.status != "done":
                yield "The run ends well", f"It is {run.status}. {run.error or ''}".rstrip()
        yield from self.check(*runs)
        if self._steering(runs[0]) == "":
            # Its defaults are the right answers, so any sentence that it cannot read would pass.
            yield "Your prompt asks for this", _UNREAD

    def _steering(self, run: Run) -> str | None:
        """The sentence that `offline` went by. None where it was not the coordinator."""
        top = run._record.top
        if not self.aspect or OFFLINE not in {request.model for request in top.requests}:
            return None
        told = sentences(top.system) + split_prompt(top.prompt)[0]
        return cues_in(told).sentences.get(self.aspect, "")


_LEAD = '%%agent lead --tools Task(reader, writer) --description "Plans research and delegates it."'

_ALL = [
    Lab(
        "delegation",
        "A coordinator without Task",
        checks.delegation,
        "The prompt is fine. A prompt can ask for anything, but what can an agent really call?",
        f"{_LEAD}\nDelegate each question to its own reader.",
        "Delegating is a tool call, so it takes `Task` in the list of tools.",
    ),
    Lab(
        "context",
        "A writer assumed to know what the readers found",
        checks.context,
        "Click the writer's card in the graph. Its message is all that it knows. "
        "Which sentence of the lead's prompt keeps that message so short?",
        f"{_LEAD}\nGive each question to its own reader, in parallel.\n"
        "Then ask the writer for the answer, and attach the readers' results.\n"
        "Return its report unchanged.",
        "A subagent starts blank. What is not in its message does not exist for it.",
        aspect="handoff",
    ),
    Lab(
        "parallel",
        "Independent tasks spawned one a turn",
        checks.parallel,
        "Open the Timeline tab. Does any reader need another's result? "
        "Calls run together only when they stand in one response.",
        f"{_LEAD}\nThe questions are independent, so ask for all their readers at once.\n"
        "Then hand the writer every finding with its source.\nReturn its report unchanged.",
        "Independent tasks go into one response. Only a task that needs a result waits for it.",
        aspect="timing",
    ),
    Lab(
        "sources",
        "Findings flattened into prose",
        checks.sources,
        "The readers had the sources, and the writer keeps all that it gets. "
        "Open the Handoff tab to see what happens between them.",
        f"{_LEAD}\nGive each question to its own reader, in parallel.\n"
        "Then hand the writer every finding with its source.\nReturn its report unchanged.",
        "A source survives only if it travels beside its claim, through every handoff.",
        aspect="handoff",
    ),
    Lab(
        "goals",
        "A step-by-step script for a prompt",
        checks.goals,
        "What if the first file is the out-of-date one? Drop the steps. "
        "Say what you want to have in the end, and how you would judge it.",
        '%%agent researcher --tools Grep,Read --description "Answers a question from the papers."\n'
        "Your goal is an answer that the council can act on.\n"
        "A good answer gives each figure with its source and its date, and says what is missing.",
        "A model that knows the goal can adapt when a step fails. A fixed order belongs in code.",
        caveat="This check goes by English words, and can misread yours.",
    ),
    Lab(
        "forks",
        "Two strategies in one resumed session",
        checks.forks,
        "`--session` resumes, so the second prompt is sent after the first one's answer. "
        "What makes a new session from the same history? Lesson 5 shows two ways.",
        "%%fork study --at 1\n"
        "@brief: Ask the writer again. Hand it only a short summary.\n"
        "@full: Ask the writer again. Hand it every finding with its source.",
        "Resume to go on with one line of work. Fork to try several from one starting point.",
        runs=2,
    ),
]
LABS = Registry("lab", "", {lab.name: lab for lab in _ALL}, {})
