"""The labs of notebooks/labs.ipynb: each with its check, a hint and a solution.

A check reads the run. That says nothing about a prompt if `offline` was the one to follow it, so
such a run counts only where `study/wording.py` is sure of what the prompt means.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, groupby, permutations, product

from agentbook.analysis.citations import check_citations
from agentbook.analysis.diagnosis.context import MIN_BORROWED_WORDS
from agentbook.analysis.diagnosis.facts import telling_words, words_added_by
from agentbook.analysis.sources import Source, SourceReader, places_in
from agentbook.core.errors import shorten, some_of
from agentbook.core.records import TaskRecord
from agentbook.engine.state import RunState
from agentbook.models.offline.prompts import cues_in, sentences
from agentbook.study.verdicts import Doubt, Lab, Requirements, ends_well, ran_offline, unless
from agentbook.study.wording import COORDINATING, RESEARCHING, Grammar, Meaning, Reading, read
from agentbook.views.labels import count

# These are the questions of the labs, each with the figures in the papers that answer it.
_QUESTIONS = {
    "How many homes does the barrage supply?": {"8200", "11500"},
    "How many seals were counted?": {"340"},
}
_NEWEST_FIGURE = "11500"
_SAME_WORDS = "offline only matches words, so ask it the lab's questions just as they stand."

_NUMBER = re.compile(r"\b\d{1,3}(?:[,.\s]\d{3})+\b|\b\d{3,}\b")
_DATE = re.compile(r"\b(?:19|20)\d\d(?:-\d\d){0,2}\b")
_LIST_NUMBER = re.compile(r"^ *\d+[.)] ", re.MULTILINE)
_PLAIN_QUESTION = re.compile(
    r"(?!.*\b(?:reader|writer|agent|task|source|you|if\b))"
    r"(?:how (?:many|much|long)|what|which|who)\b.*\?",
    re.IGNORECASE,
)


def delegation(run: RunState) -> Requirements:
    top = run.record.top
    if not run.record.is_plan:
        yield (
            "The coordinator can delegate",
            unless("Task" in top.tools, f"{top.agent} has {some_of(top.tools) or 'no tools'}."),
        )
    prompt = _Prompt.of(top, right=("delegate", "together", "in_turn"))
    yield from prompt.is_understood()
    yield from _readers_report(top)
    yield from _answer_uses_readers(top)
    yield from prompt.is_right()


def context(run: RunState) -> Requirements:
    top = run.record.top
    prompt = _Prompt.of(top, right=("findings", "verbatim", "summary"), wrong=("nothing",))
    yield from prompt.is_understood()
    yield from _readers_report(top)
    yield from _writer_follows(top)
    yield from _writer_is_told(top)
    yield from _answer_uses_readers(top)
    yield from prompt.is_right()


def parallel(run: RunState) -> Requirements:
    top = run.record.top
    prompt = _Prompt.of(top, right=("together",), wrong=("in_turn",))
    yield from prompt.is_understood()
    yield from _readers_report(top)
    yield from _readers_overlap(top)
    yield from _writer_follows(top)
    yield from _answer_uses_readers(top)
    yield from prompt.is_right()


def sources(run: RunState) -> Requirements:
    top = run.record.top
    prompt = _Prompt.of(
        top, right=("verbatim", "keep_sources"), wrong=("summary", "lossy", "nothing")
    )
    yield from prompt.is_understood()
    yield from _readers_report(top)
    yield from _writer_follows(top)
    yield from _sources_reach_writer(top)
    yield from _writer_is_told(top)
    if top.requests:
        cited = check_citations(top.text, [turn.record for turn in run.chain])
        yield (
            "The answer cites them, and nothing else",
            f"No tool returned {some_of([one.source for one in cited.invented])}."
            if cited.invented
            else unless(cited.backed, "It cites no source."),
        )
    yield from prompt.is_right()


def goals(run: RunState) -> Requirements:
    top = run.record.top
    reading = _reading(top, RESEARCHING)
    aims = [one for one in reading.clauses if one.meaning in ("goal", "newest", "standard")]
    if (blind := reading.saying("blind_step")) and not aims:
        yield "The prompt is no script", f"{top.agent} is given steps and no goal: “{blind}”"
    if ran_offline(top):
        yield from _is_read(reading)
        is_sure = aims[1:] and reading.saying("newest") and not reading.saying("step", "blind_step")
        doubt = Doubt("offline follows no such prompt, and the words alone do not settle it.")
        yield "The prompt says what is wanted, and what a good result is", unless(is_sure, doubt)
    returned = _figures_in(" ".join(call.result for one in top.subtree for call in one.calls))
    yield (
        "The answer has the newest figure",
        unless(
            _NEWEST_FIGURE in returned & _figures_in(top.text),
            f"It lacks what report-2025.pdf says to “{next(iter(_QUESTIONS))}”",
        ),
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
        else unless(len(starts) == 1, "Their histories differ, so they cannot be compared."),
    )
    (analysis,) = starts
    assert analysis
    yield (
        "That history holds no earlier attempt",
        unless(
            analysis.turn == 1,
            f"It has {analysis.turn} turns, since the broken cell added to it. "
            "To keep only the first, add `--at 1` to your %fork or %%fork.",
        ),
    )
    first, second = (run.record.top for run in runs)
    models = [top.requests[0].model for top in (first, second) if top.requests]
    yield (
        "They differ in the prompt, and only there",
        unless(first.prompt != second.prompt, "Both have the same prompt.")
        or unless(first.agent == second.agent, f"They ran on {first.agent} and {second.agent}.")
        or unless(first.system == second.system, "Their system prompts differ too.")
        or unless(len(set(models)) <= 1, f"They ran on {' and '.join(models)}."),
    )
    inside = [run for run in runs if run.session is analysis.session]
    yield (
        "Each runs in a fork",
        next((f"{_named(run)} was sent to the original session." for run in inside), None),
    )


def task_context(run: RunState) -> Requirements:
    top = run.record.top
    yield from _calls_are_yours(run)
    yield from _writer_follows(top)
    yield from _questions_are_answered(top)
    yield from _writer_is_told(top)


def task_parallel(run: RunState) -> Requirements:
    top = run.record.top
    yield from _calls_are_yours(run)
    yield from _readers_overlap(top)
    yield from _writer_follows(top)
    yield from _questions_are_answered(top)
    yield from _writer_is_told(top)


def task_sources(run: RunState) -> Requirements:
    top = run.record.top
    yield from task_context(run)
    yield from _sources_reach_writer(top)
    yield (
        "Each source stands beside its claim",
        unless(
            _pairs_claims_with_sources(top),
            "The claims and the sources are in two lists, or a claim has another's source.",
        ),
    )


def _pairs_claims_with_sources(top: TaskRecord) -> bool:
    """Whether each question's figure and document stand together in the writer's message.

    They do if no figure or document of the other question comes between them.
    """
    message = _writer(top).prompt
    answered: defaultdict[str, set[str]] = defaultdict(set)
    for reader, (question, figures) in product(_readers(top), _QUESTIONS.items()):
        for source in _sources_in(reader.text) if figures & _figures_in(reader.text) else ():
            answered[_file_name(source)].add(question)
    marks = [
        (found.start(), "source", questions)
        for name, questions in answered.items()
        for found in re.finditer(re.escape(name), message)
    ]
    marks += [
        (found.start(), "figure", {question})
        for found in _NUMBER.finditer(_claims_in(message))
        for question, figures in _QUESTIONS.items()
        if re.sub(r"\D", "", found[0]) in figures
    ]

    def is_paired(question: str) -> bool:
        stretches = groupby(sorted(marks), lambda mark: question in mark[2])
        return any(is_own and len({kind for _, kind, _ in one}) == 2 for is_own, one in stretches)

    return all(map(is_paired, _QUESTIONS))


@dataclass(frozen=True)
class _Prompt:
    """A coordinator's prompt, and the sentences in it that mend a lab's fault or commit it."""

    top: TaskRecord
    reading: Reading
    right: str | None
    wrong: str | None

    @classmethod
    def of(
        cls, top: TaskRecord, right: Sequence[Meaning], wrong: Sequence[Meaning] = ()
    ) -> "_Prompt":
        reading = _reading(top, COORDINATING)
        return cls(top, reading, reading.saying(*right), reading.saying(*wrong))

    def is_understood(self) -> Requirements:
        """Stop the check if `offline` coordinated, and its run may not be what the prompt means."""
        if not ran_offline(self.top):
            return
        yield from _is_read(self.reading)
        if doubt := self._doubt():
            yield "Your prompt settles the matter", Doubt(doubt)

    def is_right(self) -> Requirements:
        """A model may do well in spite of a prompt, so one that is surely wrong never passes."""
        if self.wrong and not self.right:
            yield "Your prompt asks for this", f"This run went well, but it says “{self.wrong}”"
        elif self.right and ran_offline(self.top):
            yield f"Your prompt asks for this: “{self.right}”", None

    def _doubt(self) -> str | None:
        saying, cues = self.reading.saying, cues_in(sentences(self.top.system))
        if self.right and self.wrong:
            return f"“{self.right}” and “{self.wrong}” pull in different directions."
        if not (self.right or self.wrong):
            return "It leaves that to the model, and offline is no guide to what a model would do."
        if saying("keep_sources") and not saying("findings", "verbatim"):
            return "It speaks of sources, but not of handing the findings to the writer."
        has_misread = (
            (not cues.together and not saying("in_turn"))
            or (cues.handoff == "nothing" and not saying("nothing"))
            or (cues.handoff in ("summary", "unsourced") and not saying("summary", "lossy"))
        )
        return unless(not has_misread, "offline did not do what it says.")


def _reading(top: TaskRecord, grammar: Grammar) -> Reading:
    """What the agent's instructions surely mean, those in the request included."""
    if not top.requests:
        return Reading([])
    told = [one for one in sentences(top.prompt) if not _PLAIN_QUESTION.fullmatch(one)]
    return read("\n".join([top.system, *told]), grammar)


def _is_read(reading: Reading) -> Requirements:
    if reading.unread:
        doubt = f"offline is not a language model, and may misread “{shorten(reading.unread, 200)}”"
        yield "Your prompt is understood", Doubt(doubt)


def _calls_are_yours(run: RunState) -> Requirements:
    top = run.record.top
    yield (
        "You wrote the Task calls, and no model did",
        unless(not top.requests, f"{top.agent} ran on a model. Run a plan, or steps."),
    )
    failed = [task for task in top.children if task.status == "failed" and task.tools]
    if reworded := [task for task in failed if _is_reworded(task)]:
        yield "The run ends well", Doubt(f"{_tasks(reworded)} failed. {_SAME_WORDS}")
    yield from ends_well(run)
    reason = "No agent with tools had a result. All the calls have to be in this one run."
    yield "Subagents do the reading", unless(_readers(top), reason)


def _is_reworded(task: TaskRecord) -> bool:
    """Whether `offline` was asked in the student's own words, which a model might have answered."""
    return ran_offline(task) and task.prompt not in _QUESTIONS


def _questions_are_answered(top: TaskRecord) -> Requirements:
    readers = _readers(top)
    found = _figures_in(" ".join(reader.text for reader in readers))
    open_questions = [one for one, figures in _QUESTIONS.items() if not figures & found]
    reason = f"No reader answered “{open_questions[0]}”" if open_questions else None
    if reason and any(_is_reworded(task) for task in top.children if task.tools):
        reason = Doubt(f"{reason} {_SAME_WORDS}")
    yield "The readers answer both questions", reason


def _readers_report(top: TaskRecord) -> Requirements:
    reason = unless(any(map(_has_news, _readers(top))), "No subagent came back with anything new.")
    if reason and not top.requests and any(map(_is_reworded, _readers(top))):
        reason = Doubt(f"{reason} {_SAME_WORDS}")
    yield "Subagents do the reading", reason if top.children else f"{top.agent} started none."


def _readers_overlap(top: TaskRecord) -> Requirements:
    readers = _readers(top)
    yield (
        "The work is shared out",
        unless(readers[1:], "One reader got all of it. Give each question a reader of its own."),
    )
    overlaps = [
        not (_waits_for(first, second) or _waits_for(second, first))
        for first, second in combinations(readers, 2)
    ]
    responses = count(len({reader.asked_in for reader in readers}), "response")
    yield (
        "No reader waits for another",
        unless(
            # A model may well send a further reader, to follow up on what it has learnt.
            any(overlaps) if top.requests else all(overlaps),
            f"{len(readers)} readers were asked for in {responses}, "
            "and one had ended before the last began.",
        ),
    )


def _writer_follows(top: TaskRecord) -> Requirements:
    reason = "No other agent was asked for after them."
    if _others(top):
        writer = _writer(top)
        missed = [reader for reader in _readers(top) if not _waits_for(writer, reader)]
        reason = f"{writer.agent} did not wait for {_tasks(missed)}." if missed else ""
    yield "A writer works once the readers have ended", reason or None


def _writer_is_told(top: TaskRecord) -> Requirements:
    message = _writer(top).prompt
    lacking = _left_out_of(message, top)
    yield (
        "The writer is told what each reader found",
        unless(
            not lacking,
            f"Its message lacks {count(len(lacking), 'result')}. "
            f"It reads: “{shorten(message, 200)}”",
        ),
    )


def _sources_reach_writer(top: TaskRecord) -> Requirements:
    found = {one: _sources_in(one.text) for one in _readers(top) if _has_news(one)}
    bare = [reader for reader, places in found.items() if not places]
    reason = unless(not bare, f"{_tasks(bare)} named no source.")
    if reason and not top.requests and any(map(_is_reworded, bare)):
        reason = Doubt(f"{reason} {_SAME_WORDS}")
    yield "Each reader gives its sources", reason
    message = _writer(top).prompt
    lost = [
        str(place)
        for places in found.values()
        if not any(_names(message, place) for place in places)
        for place in places
    ]
    yield "The sources reach the writer", unless(not lost, f"Its message lacks {some_of(lost)}.")


def _sources_in(text: str) -> list[Source]:
    return places_in(text) or SourceReader().cited_in(text)


def _names(text: str, source: Source) -> bool:
    """Whether the text has the source's document and, in any notation, its line or page."""
    name = _file_name(source)
    if not (number := source.line or source.page):
        return name in text
    text = _LIST_NUMBER.sub("", text)
    alone = rf"(?<![\w,.-]){number}(?![\w-]|[,.]\d)"
    if any(name in line and re.search(alone, line) for line in text.splitlines()):
        return True
    name = re.escape(name)
    nearby = rf"{name}.{{0,40}}?(?<!\d){number}(?!\d)|(?<!\d){number}\D{{1,15}}{name}"
    return bool(re.search(nearby, text, re.DOTALL))


def _file_name(source: Source) -> str:
    return source.document.rpartition("/")[2]


def _answer_uses_readers(top: TaskRecord) -> Requirements:
    # Where the student wrote the calls, the answer would show only how the writer read them.
    if top.requests:
        unused = _left_out_of(top.text, top)
        yield (
            "The answer holds what they found",
            unless(not unused, f"It has nothing from {_tasks(unused)}."),
        )


def _readers(top: TaskRecord) -> list[TaskRecord]:
    """The finished tasks of the first agents to be asked that have tools."""
    able = [task for task in top.children if task.tools and task.status == "done"]
    start = min((task.asked_in for task in able), default=0)
    first = {task.agent for task in able if task.asked_in == start}
    return [task for task in able if task.agent in first and not _reads_the_report(task)]


def _reads_the_report(task: TaskRecord) -> bool:
    """Whether it comes after a writer and before none, as a check of the facts does."""
    assert task.parent
    writers = [one for one in task.parent.children if not one.tools]
    follows = any(_waits_for(task, one) for one in writers)
    return follows and not any(_waits_for(one, task) for one in writers)


def _others(top: TaskRecord) -> list[TaskRecord]:
    readers = {reader.agent for reader in _readers(top)}
    return [task for task in top.children if task.agent not in readers]


def _writer(top: TaskRecord) -> TaskRecord:
    """Of the tasks that do not read, the first of those that wait for the most readers."""
    readers = _readers(top)
    able = [task for task in _others(top) if not task.tools] or _others(top)
    return max(able, key=lambda task: sum(_waits_for(task, one) for one in readers))


def _waits_for(task: TaskRecord, other: TaskRecord) -> bool:
    """Whether `task` was bound to start after `other` had ended. No clock decides that."""
    assert task.parent
    if other.key in task.inputs:
        return True
    if task.parent.responses:
        return task.asked_in >= (math.inf if other.collected_in is None else other.collected_in)
    inputs = [one for one in task.parent.children if one.key in task.inputs]
    return any(_waits_for(one, other) for one in inputs)


def _has_news(reader: TaskRecord) -> bool:
    """A report that nothing was found has new words too, but none of them came from a tool."""
    return _draws_on(" ".join(call.result for call in reader.calls if not call.is_error), reader)


def _left_out_of(text: str, top: TaskRecord) -> list[TaskRecord]:
    return [one for one in _readers(top) if _has_news(one) and not _draws_on(text, one)]


def _draws_on(text: str, reader: TaskRecord) -> bool:
    """Whether the text has a figure that the reader found, or else several of its words."""
    figures = _figures_in(reader.text) - _figures_in(reader.prompt)
    words = words_added_by(reader) & telling_words(_claims_in(reader.text)) & telling_words(text)
    return bool(figures & _figures_in(text)) or len(words) >= MIN_BORROWED_WORDS


def _figures_in(text: str) -> set[str]:
    return {re.sub(r"\D", "", number) for number in _NUMBER.findall(_claims_in(text))}


def _claims_in(text: str) -> str:
    """The text with blanks in the place of its sources and dates, which are no findings."""
    for start, end, _ in SourceReader().mentions_in(text):
        text = text[:start] + " " * (end - start) + text[end:]
    return _DATE.sub(lambda date: " " * len(date[0]), text)


def _tasks(tasks: Sequence[TaskRecord]) -> str:
    return some_of([f"“{shorten(task.description, 40)}”" for task in tasks])


def _named(run: RunState) -> str:
    return f"“{shorten(run.record.top.description, 50)}”"


_LEAD = '%%agent lead --tools Task(reader, writer) --description "Plans research and delegates it."'
_HOMES, _SEALS = _QUESTIONS

LABS = [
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
        has_own_cell=True,
    ),
    Lab(
        "task-context",
        "Your own call, which points at findings that it does not hold",
        task_context,
        "Click the writer's card in the graph. What is above its message? "
        "In a plan, `{{label}}` stands for the result of the task with that label.",
        f"%%spawn\n@read_homes --agent reader: {_HOMES}\n@read_seals --agent reader: {_SEALS}\n"
        "@writer: Write the report from these findings.\n{{read_homes}}\n{{read_seals}}",
        "A subagent gets one message. To build on a result, wait for it and put it in there.",
        may_fail=True,
        has_own_cell=True,
        label="read_homes",
    ),
    Lab(
        "task-parallel",
        "Your own calls, made one a turn",
        task_parallel,
        "Each `yield` is one response of the coordinator. A response may hold a list of calls, "
        "and gets a list of results. Which call cannot be in that list?",
        "def calls(context):\n"
        "    homes, seals = yield [\n"
        f'        Task("reader", "{_HOMES}"),\n'
        f'        Task("reader", "{_SEALS}"),\n'
        "    ]\n"
        '    return (yield Task("writer", "Write the report.", attach=[homes.id, seals.id]))\n'
        "book.define(AgentDefinition(\n"
        '    name="student", description="Makes your calls.", tools=["Task"], steps=calls\n'
        "))",
        "Calls in one response run together. A call that needs their results goes in the next.",
        may_fail=True,
    ),
    Lab(
        "task-sources",
        "Your own call, which passes on claims and not where they are from",
        task_sources,
        "Click a finder's card. Its result has more fields than the one that you pass on.",
        f"%%spawn\n@find_homes --agent finder: {_HOMES}\n@find_seals --agent finder: {_SEALS}\n"
        "@writer: Write the report from these findings.\n"
        "{{find_homes.output}}\n{{find_seals.output}}",
        "Pass on whole records, so that each claim keeps its document and its page or line.",
        may_fail=True,
        has_own_cell=True,
        label="find_homes",
    ),
]
