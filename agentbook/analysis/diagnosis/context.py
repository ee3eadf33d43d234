"""Diagnosis rules on what agents passed to each other: context, sources and citations.

`rules.py` explains how to add a rule.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from agentbook.analysis.citations import check_citations
from agentbook.analysis.diagnosis.facts import Diagnosis, RunFacts, telling_words, words_added_by
from agentbook.analysis.diagnosis.order import started_early
from agentbook.analysis.linting import asks_for_write_up, points_back
from agentbook.analysis.sources import ContextItem, ParentContext, Source, SourceReader, places_in
from agentbook.core.records import TaskRecord
from agentbook.core.tool_rules import COMMAND_TOOLS

MIN_BORROWED_WORDS = 3
"""A text draws on a result if it takes at least this many distinctive words from it."""
MAX_QUOTED = 3
"""A diagnosis lists at most this many sources, and counts the rest."""


def missing_context(facts: RunFacts) -> Iterator[Diagnosis]:
    """Find subagents whose prompt relies on material that they were never given."""
    for parent in facts.parents:
        context, early = ParentContext(parent, facts.earlier), started_early(facts, parent)
        found = {
            task: evidence
            for task in parent.children
            if task.starts_blank and not (task.is_supposed or facts.feeders[task] or task in early)
            if (evidence := _missing_context_evidence(task, context))
        }
        if found:
            task, evidence = next(iter(found.items()))
            yield Diagnosis(
                "missing-context",
                f"{facts.name(*found)} never got the context that the prompt relies on.",
                f"{facts.name(task)} {evidence}. A subagent starts blank.",
                f"Have {parent.agent} attach the results, or write them into the prompt."
                if parent.responses
                else "Write {{label}} in the prompt, for each result that it needs.",
                list(found),
            )


def _missing_context_evidence(task: TaskRecord, context: ParentContext) -> str | None:
    """Say how the task's prompt shows that context is missing, or return None if it does not."""
    if words := points_back(task.prompt):
        return f"was told “{words}”, and its message holds nothing of the kind"
    if not (task.has_no_tools and asks_for_write_up(task.prompt)):
        return None
    known = (context.items[index].task for index in context.before(task))
    results = [result for result in known if result and result.agent != task.agent]
    if results and not any(
        words_added_by(result) & telling_words(task.prompt) for result in results
    ):
        return "has no tools, and was asked to write up results that are not in its message"
    return None


def dropped_sources(facts: RunFacts) -> Iterator[Diagnosis]:
    """Find parents that passed findings on, in a prompt or an answer, without their sources."""
    for parent in facts.parents:
        context = ParentContext(parent, facts.earlier)
        results = _SourcedResults(context)
        found = {
            task: dropped
            for task in parent.children
            # The parent is not at fault for a prompt that the user wrote, or that nobody read.
            if task.starts_blank and not (task.is_supposed or (task.edit and task.edit.prompt))
            if (dropped := results.dropped_from(task.prompt, task.asked))
        }
        if found:
            task, dropped = next(iter(found.items()))
            yield Diagnosis(
                "sources-dropped",
                f"{parent.agent} handed {facts.name(*found)} findings without their sources.",
                f"The prompt of {facts.name(task)} draws on earlier results, but lacks "
                f"{_list_sources(dropped)}.",
                "Pass each finding with its source: by `attach`, or as `--output-schema findings`.",
                list(found),
            )
        elif dropped := _dropped_from_answer(parent, results):
            yield Diagnosis(
                "sources-dropped",
                f"{facts.name(parent)} answered without the sources that it was given.",
                f"Its answer draws on its subagents' results, but lacks {_list_sources(dropped)}.",
                f"Tell {parent.agent} to keep each claim's source in its answer.",
                [parent],
            )


class _SourcedResults:
    """An index, by distinctive word, of the subagent results that cite a source."""

    def __init__(self, context: ParentContext) -> None:
        self._context = context
        self._results_by_word: defaultdict[str, list[ContextItem]] = defaultdict(list)
        for item in context.items:
            if item.task and places_in(item.text):
                for word in words_added_by(item.task):
                    self._results_by_word[word].append(item)

    def dropped_from(self, text: str, at: float) -> list[Source]:
        """The sources of each result that `text` draws on without citing any of them.

        Only results that the parent had seen by the time `at` are considered.
        """
        shared = sorted(word for word in telling_words(text) if word in self._results_by_word)
        kept = self._context.passed_on(text) if shared else set()
        borrowed: Counter[ContextItem] = Counter()
        for word in shared:
            seen = [item for item in self._results_by_word[word] if item.turn or item.at <= at]
            # If `text` cites any result that has this word, assume that the word came from that
            # result, and do not count it against the others.
            if seen and all(kept.isdisjoint(places_in(item.text)) for item in seen):
                borrowed[seen[-1]] += 1
        drawn_on = sorted(
            (item for item in borrowed if borrowed[item] >= MIN_BORROWED_WORDS),
            key=lambda item: item.at,
        )
        return list(dict.fromkeys(source for item in drawn_on for source in places_in(item.text)))


def _dropped_from_answer(parent: TaskRecord, results: _SourcedResults) -> list[Source]:
    """The sources that the parent's answer should have cited, if it cites none at all.

    An answer may leave findings out on purpose, so one that cites any source is accepted.
    """
    if parent.scripted or not parent.responses or SourceReader().cited_in(parent.text):
        return []
    return results.dropped_from(parent.text, parent.finished or 0)


def invented_citations(facts: RunFacts) -> Iterator[Diagnosis]:
    """Find lines, pages and URLs that the final answer cites and that no tool returned."""
    top, records = facts.record.top, [*facts.earlier, facts.record]
    if not (places := {str(source): source for source in places_in(top.text)}):
        return
    # A command such as `cat` prints a file with no name or line numbers, so citations of a file
    # that any command mentions cannot be checked.
    commands = " ".join(
        str(call.input)
        for record in records
        for task in record.everyone
        for call in task.calls
        if call.name in COMMAND_TOOLS
    )
    invented = [
        citation
        for citation in check_citations(top.text, records).invented
        if citation.source in places and places[citation.source].document not in commands
        if not re.match(r"https?://(localhost|127\.|0\.0\.0\.0)", citation.source)
    ]
    if invented:
        sources = [places[citation.source] for citation in invented]
        yield Diagnosis(
            "invented-citation",
            f"The answer cites {_list_sources(sources)} from nowhere.",
            f"{invented[0].source} was {invented[0].detail}.",
            "Hand that agent the findings with their sources, and have it cite only those.",
            [task for task in facts.record.everyone if task.agent == invented[0].agent][-1:],
        )


def _list_sources(sources: list[Source]) -> str:
    rest = f" and {len(sources) - MAX_QUOTED} more" if len(sources) > MAX_QUOTED else ""
    # They are sorted, so that the sentence does not depend on which task happened to end first.
    return ", ".join(sorted(map(str, sources))[:MAX_QUOTED]) + rest
