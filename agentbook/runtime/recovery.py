"""Prepares the events of a run that was cut short, so that another try can go on from them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from agentbook.core import events, phrases
from agentbook.core.messages import Json, calls_in, text_of
from agentbook.core.records import TaskRecord, record_of
from agentbook.core.tool_rules import DELEGATION_TOOLS, SPAWNING_TOOLS, tool_name
from agentbook.runtime import restore
from agentbook.runtime.context import RunContext, now
from agentbook.runtime.jobs import Job
from agentbook.runtime.tool_calls import ToolResult

NO_STEPS = "It is driven by steps, whose state is not stored, so it cannot be recovered."


def with_endings(log: list[events.Event], reason: str) -> list[events.Event]:
    """The log, with an `Ended` event for each task that has none."""
    # The top task ends last, so the log of a run that has ended need not be read through.
    if isinstance(log[-1], events.Ended) and log[-1].task == log[0].task:
        return [*log]
    ending = events.Outcome("cancelled", error=reason)
    return [*log, *_endings(record_of(log).top, ending, max(event.at for event in log))]


def continue_from(context: RunContext, log: list[events.Event]) -> None:
    """Give a new run the events of `log` that still hold, moved in time to lead up to now."""
    kept = [*takewhile(lambda event: not isinstance(event, events.Stopping), log)]
    # A request that was cancelled is still paid for, and a call that was approved may have run.
    asked = {task.key for task in record_of(kept).everyone}
    kept += [
        event
        for event in log[len(kept) :]
        if isinstance(event, events.Requested | events.Decided) and event.task in asked
    ]
    last = max(event.at for event in kept)
    # A response that was still streaming is asked for again, so the tasks that it started go.
    parents = [task for task in record_of(kept).everyone if task.children and task.finished is None]
    kept += [events.Withdrawn(parent.key, last) for parent in parents]
    record = record_of(kept)
    unfinished = [task for task in record.everyone if task.finished is None]
    context.unfinished_calls = {task.key: restore.unfinished_calls(task) for task in unfinished}
    repeated = {id(event) for task in unfinished for event in _events_to_repeat(task)}
    kept = [
        event
        for event in kept
        if id(event) not in repeated and not isinstance(event, events.Questioned)
    ]
    for task in _driven_by_steps(record.top, context):
        kept += _endings(task, events.Outcome("failed", error=NO_STEPS), last)
    context.events += moved(kept, now() - last)
    record = record_of(context.events)
    context.recovered = {task.key: task for task in record.everyone}
    context.subagent_count = len(record.tasks)
    context.budget.charge(record.cost)


def known_results(job: Job, past: TaskRecord, calls: list[Json]) -> dict[int, ToolResult]:
    """By index, the results of the calls that must not run again. Only delegation calls do."""
    results = restore.finished_calls(past)
    for index, text in job.context.unfinished_calls[past.key].items():
        if (name := tool_name(calls[index]["name"], past.tools)) not in DELEGATION_TOOLS:
            results[index] = ToolResult.failure(text)
            job.emit(events.Called, job.now(), name, calls[index]["input"], text, is_error=True)
            problem = (
                f"Its {name} call was never approved, and has not run."
                if text == phrases.CALL_NOT_RUN()
                else f"The outcome of its {name} call is unknown."
            )
            job.note("warning", f"{problem} It was told so.")
    return results


def moved(log: list[events.Event], seconds: float) -> Iterator[events.Event]:
    """The events, each that many seconds later."""
    for event in log:
        times = {
            name: getattr(event, name) + seconds
            for name in ("at", "started")
            if hasattr(event, name)
        }
        yield replace(event, **times)


def _events_to_repeat(task: TaskRecord) -> Iterator[events.Event]:
    """The events of an unfinished task that the next try will emit again."""
    # Its Task calls run again, and then find their subagents already there.
    for event in restore.events_since_last_message(task):
        if isinstance(event, events.Called) and event.name in SPAWNING_TOOLS:
            yield event
    # Background results that were collected after its answer had not yet reached its history.
    history = restore.history_of(task)
    last = history.last if history else None
    if last and last["role"] == "assistant" and not calls_in(last["content"]):
        for child in task.children:
            if child.collected_in == len(task.responses):
                yield from (event for event in child.log if isinstance(event, events.Collected))


def _driven_by_steps(parent: TaskRecord, context: RunContext) -> Iterator[TaskRecord]:
    for task in parent.children:
        definition = context.toolsets.agents.get(task.agent)
        yield from [task] if definition and definition.steps else _driven_by_steps(task, context)


def _endings(task: TaskRecord, outcome: events.Outcome, at: float) -> Iterator[events.Ended]:
    if task.finished is None:
        for child in task.children:
            yield from _endings(child, outcome, at)
        texts = (text_of(response.content) for response in reversed(task.responses))
        partial = replace(outcome, text=next(filter(None, texts), ""), scripted=task.has_steps)
        yield events.Ended(task.key, at, partial)
