"""The labs of notebooks/labs.ipynb: each with its check, a hint and a solution."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

from agentbook.analysis.citations import Citations, check_citations
from agentbook.analysis.diagnosis.context import MIN_BORROWED_WORDS
from agentbook.analysis.diagnosis.facts import news_in, telling_words
from agentbook.analysis.linting import (
    MIN_SCRIPT_STEPS,
    orders_in,
    picks_blindly,
    sets_a_standard,
    states_a_want,
)
from agentbook.analysis.sources import places_in
from agentbook.core.errors import NameLookup, shorten, some_of
from agentbook.core.records import TaskRecord
from agentbook.engine.state import RunState
from agentbook.models.catalog import OFFLINE
from agentbook.models.offline.prompts import Aspect, cues_in, sentences, split_prompt
from agentbook.views import blocks, bundles
from agentbook.views.escaping import element, joined
from agentbook.views.labels import count

Requirements = Iterator[tuple[str, str | None]]
"""What a check yields: each requirement, with why the run does not meet it, or None if it does."""


def delegation(run: RunState) -> Requirements:
    top = run.record.top
    yield (
        "The coordinator can delegate",
        _unless("Task" in top.tools, f"{top.agent} has {some_of(top.tools) or 'no tools'}."),
    )
    yield from _readers_report(run)
    yield from _answer_uses_readers(run)


def context(run: RunState) -> Requirements:
    yield from _readers_report(run)
    yield from _writer_follows(run)
    writer = _later(run)[0]
    lacking = [reader for reader in _readers(run) if not _draws_on(writer.prompt, reader)]
    yield (
        "The writer is told what each reader found",
        _unless(
            not lacking,
            f"Its message lacks {count(len(lacking), 'result')}. "
            f"It reads: “{shorten(writer.prompt, 200)}”",
        ),
    )
    yield from _answer_uses_readers(run)


def parallel(run: RunState) -> Requirements:
    yield from _readers_report(run)
    readers = _readers(run)
    yield (
        "The work is shared out",
        _unless(readers[1:], "One reader got all of it. Keep a question with several parts."),
    )
    responses = {reader.asked_in for reader in readers}
    overlap = max(one.asked for one in readers) < min(one.finished or 0 for one in readers)
    yield (
        "No reader waits for another",
        _unless(
            len(responses) == 1 or overlap,
            f"{len(readers)} readers were asked for in {len(responses)} responses, "
            "and one had ended before the last began.",
        ),
    )
    yield from _writer_follows(run)
    yield from _answer_uses_readers(run)


def sources(run: RunState) -> Requirements:
    yield from _readers_report(run)
    found = {reader: places_in(reader.text) for reader in _readers(run)}
    bare = [reader for reader, places in found.items() if not places]
    yield (
        "Each reader gives its sources",
        _unless(not bare, f"{_tasks(bare)} named no line or page."),
    )
    yield from _writer_follows(run)
    given = places_in(_later(run)[0].prompt)
    lost = [str(one) for some in found.values() if set(some).isdisjoint(given) for one in some]
    yield (
        "The sources reach the writer",
        _unless(not lost, f"Its message lacks {some_of(lost)}."),
    )
    cited = _citations(run)
    yield (
        "The answer cites them, and nothing else",
        f"No tool returned {some_of([one.source for one in cited.invented])}."
        if cited.invented
        else _unless(cited.backed, "It cites no source."),
    )


def goals(run: RunState) -> Requirements:
    top = run.record.top
    orders = orders_in(prompt := top.system)
    quoted = ", ".join(f"“{shorten(order, 40)}”" for order in orders)
    yield (
        "The prompt is no script",
        _unless(
            len(orders) < MIN_SCRIPT_STEPS, f"{top.agent} is given {len(orders)} steps: {quoted}."
        )
        or _unless(not (blind := picks_blindly(prompt)), f"“{blind}” is a step of one."),
    )
    yield (
        "It says what is wanted",
        _unless(states_a_want(prompt), "No sentence names a goal, or something to hand back."),
    )
    yield (
        "It says what a good result is",
        _unless(sets_a_standard(prompt), "Nothing in it tells a good result from a bad one."),
    )
    yield (
        "The agent still finds its answer",
        _unless(_citations(run).backed, "Its answer cites nothing that it has read."),
    )


def forks(*runs: RunState) -> Requirements:
    seen = [(first, second) for first, second in permutations(runs, 2) if first in second.chain]
    yield (
        "Neither strategy sees the other",
        next(
            (f"The history of {_named(late)} holds {_named(early)}." for early, late in seen), None
        ),
    )
    starts = {run.previous for run in runs}
    yield (
        "Both start from the one analysis",
        "One starts from nothing, so the analysis would be paid for again."
        if None in starts
        else _unless(len(starts) == 1, "Their histories differ, so they cannot be compared."),
    )
    (analysis,) = starts
    assert analysis
    yield (
        "That history holds no earlier attempt",
        _unless(
            analysis.turn == 1,
            f"It has {analysis.turn} turns, since the broken cell added to it. "
            "To keep only the first, add `--at 1` to your %fork or %%fork.",
        ),
    )
    prompts, agents = zip(
        *((run.record.top.prompt, run.record.top.agent) for run in runs), strict=True
    )
    yield (
        "They differ in the prompt, and only there",
        _unless(len(set(prompts)) > 1, "Both have the same prompt.")
        or _unless(len(set(agents)) == 1, f"They ran on {' and '.join(agents)}."),
    )
    inside = [run for run in runs if run.session is analysis.session]
    yield (
        "Each runs in a fork",
        next((f"{_named(run)} was sent to the original session." for run in inside), None),
    )


def _readers_report(run: RunState) -> Requirements:
    top = run.record.top
    yield (
        "Subagents do the reading",
        _unless(_readers(run), "No subagent came back with anything new.")
        if top.children
        else f"{top.agent} started none.",
    )


def _writer_follows(run: RunState) -> Requirements:
    yield (
        "A writer works once the readers have ended",
        _unless(_later(run), "No other agent was asked for after them."),
    )


def _answer_uses_readers(run: RunState) -> Requirements:
    unused = [reader for reader in _readers(run) if not _draws_on(run.record.top.text, reader)]
    yield (
        "The answer holds what they found",
        _unless(not unused, f"It has nothing from {_tasks(unused)}."),
    )


def _readers(run: RunState) -> list[TaskRecord]:
    """The tasks of the agents that were the first to use a tool, where they brought news."""
    workers = [task for task in run.record.top.children if task.calls and task.status == "done"]
    first = {task.agent for task in workers if task.asked_in == workers[0].asked_in}
    return [task for task in workers if task.agent in first and _has_news(task)]


def _has_news(task: TaskRecord) -> bool:
    """A report that nothing was found has new words too, but none of them came from a tool."""
    returned = telling_words(" ".join(call.result for call in task.calls if not call.is_error))
    return len(news_in(task) & returned) >= MIN_BORROWED_WORDS


def _later(run: RunState) -> list[TaskRecord]:
    readers = _readers(run)
    ended = max(reader.known_at for reader in readers)
    others = (task for task in run.record.top.children if task.agent != readers[0].agent)
    return [task for task in others if (task.started or 0) >= ended]


def _citations(run: RunState) -> Citations:
    return check_citations(run.record.top.text, [turn.record for turn in run.chain])


def _draws_on(text: str, reader: TaskRecord) -> bool:
    return len(news_in(reader) & telling_words(text)) >= MIN_BORROWED_WORDS


def _tasks(tasks: Sequence[TaskRecord]) -> str:
    return some_of([f"“{shorten(task.description, 40)}”" for task in tasks])


def _named(run: RunState) -> str:
    return f"“{shorten(run.record.top.description, 50)}”"


def _unless(holds: object, fault: str) -> str | None:
    return None if holds else fault


_UNREAD = (
    "offline found no phrase that it knows, and did the right thing by default. A language model "
    "might not. Say it outright, with a phrase from the top of the labs."
)


@dataclass(frozen=True)
class Lab:
    name: str
    fault: str
    check: Callable[..., Requirements]
    hint: str
    solution: str
    """The cell to put in the place of the broken one."""
    why: str
    runs: int = 1
    """How many the check takes."""
    aspect: Aspect | None = None
    """What the student must steer `offline` in."""
    caveat: str = ""

    def verdict(self, runs: Sequence[RunState]) -> bundles.Bundle:
        met, fault = [], None
        for requirement, fault in self._requirements(runs):
            if fault:
                break
            met.append(requirement)
        lines = [f"✓ {one}" for one in met]
        if fault:
            title, kind = "Not yet", "limited"
            lines.append(f"✗ {requirement}")
            foot = f"Fix it and run it again, or ask for `%lab {self.name} --hint`."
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

    def _requirements(self, runs: Sequence[RunState]) -> Requirements:
        for run in runs:
            if run.record.status != "done":
                yield "The run ends well", f"It is {run.record.status}. {run.error or ''}".rstrip()
        yield from self.check(*runs)
        if self._steering(runs[0]) == "":
            # offline does the right thing by default, so a prompt that it cannot read would pass.
            yield "Your prompt asks for this", _UNREAD

    def _steering(self, run: RunState) -> str | None:
        """The sentence that `offline` went by. None where it was not the coordinator."""
        top = run.record.top
        if not self.aspect or OFFLINE not in {request.model for request in top.requests}:
            return None
        told = sentences(top.system) + split_prompt(top.prompt)[0]
        return cues_in(told).sentences.get(self.aspect, "")


_LEAD = '%%agent lead --tools Task(reader, writer) --description "Plans research and delegates it."'

_ALL = [
    Lab(
        "delegation",
        "A coordinator without Task",
        delegation,
        "The prompt is fine. A prompt can ask for anything, but what can an agent really call?",
        f"{_LEAD}\nDelegate each question to its own reader.",
        "Delegating is a tool call, so it takes `Task` in the list of tools.",
    ),
    Lab(
        "context",
        "A writer assumed to know what the readers found",
        context,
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
        parallel,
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
        sources,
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
        goals,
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
        forks,
        "`--session` resumes, so the second prompt is sent after the first one's answer. "
        "What makes a new session from the same history? Lesson 5 shows two ways.",
        "%%fork study --at 1\n"
        "@brief: Ask the writer again. Hand it only a short summary.\n"
        "@full: Ask the writer again. Hand it every finding with its source.",
        "Resume to go on with one line of work. Fork to try several from one starting point.",
        runs=2,
    ),
]
LABS = NameLookup("lab", "", {lab.name: lab for lab in _ALL}, {})
