"""Rules on the order in which tasks ran."""

from collections.abc import Iterator

from agentbook.analysis.diagnosis.case import Case, Diagnosis, news_in, telling_words
from agentbook.analysis.diagnosis.files import has_written, paths_of
from agentbook.analysis.wording import asks_for_write_up, builds_on_others
from agentbook.core.records import TaskRecord

Stage = list[TaskRecord]


def needless_sequences(case: Case) -> Iterator[Diagnosis]:
    for parent in (parent for parent in case.parents if parent.responses):
        for stages in (found for found in _independent_stages(case, parent) if len(found) > 1):
            tasks = [task for stage in stages for task in stage]
            took, longest = _length(tasks), max(map(_length, stages))
            yield Diagnosis(
                "sequential",
                f"{len(tasks)} independent tasks ran in sequence, and lost {took - longest:.2f} s.",
                f"{parent.agent} asked for {case.name(*tasks)} in {len(stages)} responses, and no "
                f"prompt uses another's result. They took {took:.2f} s, and the slowest "
                f"{longest:.2f} s.",
                "Yield them as one list."
                if parent.has_steps
                else f"Tell {parent.agent} to ask for independent tasks in one response.",
                tasks,
                seconds_lost=took - longest,
            )


def _independent_stages(case: Case, parent: TaskRecord) -> list[list[Stage]]:
    """The parent's stages, in stretches within which none seems to need an earlier one."""
    stretches: list[list[Stage]] = [[]]
    seen: set[TaskRecord] = set()
    news: set[str] = set()
    for stage in parent.stages:
        # A failure may be why the next task was asked for, and files may carry a result.
        stands_alone = any(
            task.background or task.status != "done" or has_written(task) for task in stage
        )
        # Code may have branched on a result. Only a loop over one agent looks like a fan-out.
        branches = parent.has_steps and any(
            task.agent != earlier[0].agent for task in stage for earlier in stretches[-1][-1:]
        )
        if stands_alone or branches or any(_depends(case, task, seen, news) for task in stage):
            stretches.append([])
            seen, news = set(), set()
        if not stands_alone:
            stretches[-1].append(stage)
            seen.update(stage)
            news.update(*map(news_in, stage))
    return stretches


def _depends(case: Case, task: TaskRecord, earlier: set[TaskRecord], news: set[str]) -> bool:
    return bool(
        not task.starts_blank
        or earlier.intersection(case.feeders[task])
        or news & telling_words(task.prompt)
        or _wants_results(task)
    )


def _length(tasks: Stage) -> float:
    return max(task.finished or 0 for task in tasks) - min(task.asked for task in tasks)


def early_starts(case: Case) -> Iterator[Diagnosis]:
    for parent in case.parents:
        if found := started_early(case, parent):
            task, (source, evidence) = next(iter(found.items()))
            yield Diagnosis(
                "started-early",
                f"{case.name(*found)} started before the work to build on was done.",
                f"{evidence}, and the result of {case.name(source)} came only "
                f"{source.known_at - task.asked:.2f} s after it was asked for.",
                f"Have {parent.agent} ask for it in a later response, and attach the results."
                if parent.responses
                else f"Write {{{{{source.description}}}}} in its prompt, so that it waits.",
                [*found, source],
            )


def started_early(case: Case, parent: TaskRecord) -> dict[TaskRecord, tuple[TaskRecord, str]]:
    """For each child that did, the sibling that it should have waited for, and the evidence."""
    ran = [task for task in parent.children if task.started and task.finished]
    wanting = {task: words for task in ran if (words := _wants_results(task))}
    sources = [task for task in ran if task not in wanting]
    writers = {path: (task, at) for task in ran for path, at in paths_of(task, "Write")}
    found = {}
    for task in ran:
        if task in wanting and task.starts_blank and not case.feeders[task]:
            running = (one for one in sources if _ran_during(one, task))
            if source := next(running, None):
                found[task] = (source, f"{case.name(task)} was told “{wanting[task]}”")
        for path, at in paths_of(task, "Read", failed=True):
            writer, written = writers.get(path, (task, at))
            if writer is not task and written > at and _ran_during(writer, task):
                found[task] = (writer, f"{case.name(task)} looked for {path} in vain")
    return found


def _ran_during(source: TaskRecord, task: TaskRecord) -> bool:
    return source.asked_in <= task.asked_in and source.known_at > task.asked


def _wants_results(task: TaskRecord) -> str | None:
    if task.has_no_tools and asks_for_write_up(task.prompt):
        return " ".join(task.prompt.split()[:8])
    return builds_on_others(task.prompt)
