"""What a comparison or a map is to run: its branches, cases and repeats."""

import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from agentbook.core import stored_names
from agentbook.core.comparison_rows import Kind
from agentbook.core.errors import UsageError, errors_about
from agentbook.core.media import Media, check_fits, named_in
from agentbook.core.messages import Json
from agentbook.core.records import TaskRecord
from agentbook.engine import cases, reruns
from agentbook.engine.cases import Cases
from agentbook.engine.run_spec import RunSpec
from agentbook.engine.scoring import TrialKey
from agentbook.engine.sessions import Sessions
from agentbook.engine.state import RunState, SessionState
from agentbook.store.values import stored_value, value_from
from agentbook.tools.inserting import Inserter, TextInserter, holds_pictures


@dataclass(frozen=True)
class Branch:
    """One strategy of a comparison: a prompt, and what else differs from the base session.

    Args:
        prompt: The next turn. `{{case}}` or `{{case.NAME}}` in it inserts the case.
        model: The model of the coordinator, and of every agent that inherits it.
        effort: The coordinator's effort: "low", "medium", "high", "xhigh" or "max".
        agent: Another coordinator. With no base session it is needed, unless the label names one.
        swap: By subagent, the agent that serves in its place.
        system: Another system prompt for the coordinator.
        task: Rerun this task of the base's last turn, in place of adding a turn. The prompt, the
            model and the agent are then that task's, and each may be left out.
        result: An answer to suppose for that task.

    Example:
        >>> from agentbook import Book, Branch
        >>> book = Book(model="offline", pace=0)
        >>> branches = {
        ...     "plain": Branch("Sum up the notes.", agent="general-purpose"),
        ...     "brief": Branch("Sum up the notes.", agent="general-purpose", system="Be brief."),
        ... }
        >>> list(book.compare(branches).runs)
        ['plain', 'brief']
    """

    prompt: str = ""
    _: KW_ONLY
    model: str | None = None
    effort: str | None = None
    agent: str | None = None
    swap: Mapping[str, str] = field(default_factory=dict)
    system: str | None = None
    task: int | str | None = None
    result: Any = None


@dataclass
class Design:
    kind: Kind
    branches: dict[str, Branch]
    cases: Cases | None
    prompts: dict[str, list[str]]
    """By branch, its prompt for each case, or else its supposed result."""
    repeats: int = 1
    stops_early: bool = False
    start: SessionState | None = None
    """A fork of the base as it was, so that a trial that is resumed starts from the same turn."""
    media: Media = field(default_factory=dict)
    """The pictures and PDFs whose labels are in the prompts."""

    @classmethod
    def of_comparison(
        cls,
        branches: Mapping[str, str | Branch],
        *,
        base: SessionState | None,
        at: int | None,
        repeats: int,
        inputs: Any,
        stops_early: bool,
        variables: Mapping[str, Any] | None,
        inserter: Inserter,
    ) -> Self:
        """`inputs` are the cases as the user gave them. Only a magic has `variables` to insert."""
        if not isinstance(branches, Mapping) or not branches:
            raise UsageError(
                "There is nothing to compare. Give a branch: `@short: Answer in one line.`"
            )
        if not isinstance(repeats, int) or repeats < 1:
            raise UsageError(f"repeats={repeats!r} is not a number of runs. Use 1 or more.")
        if base is None and at is not None:
            raise UsageError(f"at={at!r} needs a base session. Name one, or leave it out.")
        start = base.branch(base.name, at) if base else None
        table = None if inputs is None else Cases.of(inputs, "cases")
        if table and not table.items:
            raise UsageError("cases is empty. Give it a row, or leave it out.")
        cases.check_size((len(table.items) if table else 1) * repeats * len(branches))
        warn = inserter.warn
        checked = {label: _checked(label, one, variables, warn) for label, one in branches.items()}
        for_results = TextInserter("A supposed result", warn)
        prompts = {
            label: _prompts_of(
                label, one, table, variables, inserter if one.result is None else for_results
            )
            for label, one in checked.items()
        }
        return cls(
            "comparison", checked, table, prompts, repeats, bool(stops_early), start, inserter.media
        )

    @classmethod
    def of_map(cls, agent: str, objectives: Any, template: str | None, inserter: Inserter) -> Self:
        if template is not None and not (isinstance(template, str) and cases.uses_case(template)):
            raise UsageError("The template does not use the rows. Write {{case.NAME}} in it.")
        table, prompts = Cases.of(objectives, "objectives"), []
        for number, item in enumerate(table.items):
            with errors_about(f"Objective {table.label(number)}"):
                if cases.is_blank(item):
                    raise UsageError("It is empty. Fill it in, or drop that row.")
                own = item if isinstance(item, str) else ""
                # A picture cannot be params, so with no template it is the prompt.
                used = template or ("{{case}}" if holds_pictures(item) else None)
                prompts.append(cases.filled(used, item, inserter) if used else own)
        branches = {agent: Branch(template or "", agent=agent)}
        return cls("map", branches, table, {agent: prompts}, media=inserter.media)

    @classmethod
    def from_stored(cls, kind: Kind, stored: Json, base_run: RunState | None) -> Self:
        start = None
        if stored["start"]:
            fields = stored_names.COMPARISON_START.load(stored["start"])
            start = SessionState(**fields, is_isolated=True, head=base_run)
            start.origin = (start.name, start.length)
        branches = {}
        for label, branch in stored["branches"].items():
            read = branch | {"result": value_from(branch["result"])}
            branches[label] = Branch(**stored_names.BRANCH.load(read))
        table = Cases.from_stored(stored["cases"]) if stored["cases"] else None
        return cls(
            kind,
            branches,
            table,
            stored["prompts"],
            stored["repeats"],
            stored["stop_early"],
            start,
            stored.get("media", {}),
        )

    def stored(self) -> stored_names.StoredDesign:
        branches = {
            label: stored_names.BRANCH.dump(replace(branch, swap=dict(branch.swap)))
            | {"result": stored_value(branch.result)}
            for label, branch in self.branches.items()
        }
        stored = stored_names.StoredDesign(
            branches=branches,
            cases=self.cases.stored() if self.cases else None,
            prompts=self.prompts,
            repeats=self.repeats,
            stop_early=self.stops_early,
            start=stored_names.COMPARISON_START.dump(self.start) if self.start else None,
        )
        if self.media:
            stored["media"] = dict(self.media)
        return stored

    @property
    def items(self) -> list[Any]:
        """The cases. With none, there is a single one, which is None."""
        return self.cases.items if self.cases else [None]

    @cached_property
    def samples(self) -> list[list[tuple[int, int]]]:
        """For early stopping, the independent samples in the order that they run and are judged.

        Each is a case with its repeats or, if there is one case, a repeat. The cases are shuffled,
        since a table is often sorted, and its first rows would then not stand for the rest.
        """
        if len(self.items) == 1:
            return [[(0, repeat)] for repeat in range(self.repeats)]
        order = random.Random(0).sample(range(len(self.items)), len(self.items))
        return [[(case, repeat) for repeat in range(self.repeats)] for case in order]

    def trial_keys(self) -> Iterator[TrialKey]:
        """The branches of one case come together, so that whatever is cut short is still paired."""
        for repeat in range(self.repeats):
            for case in range(len(self.items)):
                yield from (TrialKey(label, case, repeat) for label in self.branches)

    def differences(self) -> dict[str, str]:
        """By label, what sets a branch apart from the others, besides its prompt."""
        traits = {
            label: [
                *(branch.agent, branch.model, branch.effort and f"{branch.effort} effort"),
                branch.system and "own system prompt",
                branch.task is not None and f"task {branch.task}",
                branch.result is not None and "a supposed result",
                *(f"{other} as {name}" for name, other in branch.swap.items()),
            ]
            for label, branch in self.branches.items()
        }
        shared = set.intersection(*map(set, traits.values()))
        return {
            label: ", ".join(trait for trait in own if trait and trait not in shared)
            for label, own in traits.items()
        }


class TurnMaker:
    """Makes each trial's own session, and the run that it is to make in that."""

    def __init__(self, sessions: Sessions, design: Design) -> None:
        self._sessions, self._engine, self._design = sessions, sessions.engine, design
        self._rerun_specs: dict[tuple[str, str], RunSpec] = {}
        self._engine.registry.refresh()

    def turn_for(self, key: TrialKey) -> tuple[SessionState, RunSpec]:
        design, branch = self._design, self._design.branches[key.branch]
        text = design.prompts[key.branch][key.case]
        media = named_in(text, design.media)
        if design.kind == "map":
            return self._objective(key, text, media)
        label = f"@{key.branch}"
        with errors_about(label):
            check_fits(media)
            if branch.task is None:
                session = self._new_session(key.branch, branch)
                spec = RunSpec(session.agent, text)
            else:
                session, spec = self._rerun(key.branch, text)
        trial, task_prefix = spec.trial + key.repeat, f"{key.branch}/{key.case}/"
        media = {**spec.media, **media}
        return session, replace(
            spec, trial=trial, task_prefix=task_prefix, label=label, media=media
        )

    def _objective(self, key: TrialKey, prompt: str, media: Media) -> tuple[SessionState, RunSpec]:
        table, agent = self._design.cases, self._engine.registry.agents[key.branch]
        assert table
        item = table.items[key.case]
        # With a template, a row is given as params only to an agent that declares some.
        has_template = bool(self._design.branches[key.branch].prompt or media)
        is_params = not isinstance(item, str) and not (has_template and agent.input_schema is None)
        session = self._sessions.named(None, agent.name)
        session.is_isolated = True
        return session, RunSpec(
            agent.name,
            prompt,
            item if is_params else None,
            media=media,
            task_prefix=f"map/{key.case}/",
            label=f"Objective {table.label(key.case)}",
        )

    def _rerun(self, label: str, text: str) -> tuple[SessionState, RunSpec]:
        branch, start = self._design.branches[label], self._design.start
        if not (start and (run := start.head)):
            raise UsageError("A task is one of the base's last turn. Name a base that has run.")
        if not self._rerun_specs:
            reruns.check_can_rerun(self._engine, run)
        if (label, text) not in self._rerun_specs:
            prompt, result = (
                (None, text) if isinstance(branch.result, str) else (text, branch.result)
            )
            edit = reruns.new_edit(prompt or None, branch.model, branch.agent, result)
            edits = {reruns.find_task(run.record, branch.task): edit}
            self._rerun_specs[label, text] = reruns.rerun_spec(self._engine, run, edits)
        session = reruns.fork_for_rerun(run, label)
        session.origin, session.parent_id = (start.name, run.turn - 1), start.parent_id
        return session, self._rerun_specs[label, text]

    def _new_session(self, label: str, branch: Branch) -> SessionState:
        if start := self._design.start:
            if branch.model:
                self._engine.options.models.full_name(branch.model)
            session = start.branch(label, model=branch.model)
            session.parent_id = start.parent_id
        elif branch.agent or label in self._engine.registry.agents:
            session = SessionState(label, label, branch.model, is_isolated=True)
        else:
            raise UsageError("With no base session, a branch needs an agent. Add --agent NAME.")
        if branch.agent not in (None, session.agent):
            # The base's settings were chosen for another coordinator.
            session.agent, session.effort, session.swap = branch.agent, None, {}
            session.system = session.follow_up = None
        session.effort = branch.effort or session.effort
        session.system = branch.system or session.system
        session.swap = {**session.swap, **branch.swap}
        return session


def _checked(
    label: str,
    given: str | Branch,
    variables: Mapping[str, Any] | None,
    warn: Callable[[str], None],
) -> Branch:
    branch = given if isinstance(given, Branch) else Branch(given)
    if not isinstance(label, str) or not label.strip() or not label.isprintable():
        raise UsageError(f"{label!r} cannot label a branch. Use a word.")
    if not isinstance(branch.prompt, str):
        raise UsageError(f"@{label} is a {type(branch.prompt).__name__}. Pass text or a Branch.")
    with errors_about(f"@{label}"):
        if not isinstance(branch.swap, Mapping):
            raise UsageError(f'swap is {branch.swap!r}. Write {{"writer": "terse_writer"}}.')
        if branch.result is not None and (branch.task is None or branch.prompt):
            raise UsageError("a result needs a task, and takes the place of the prompt.")
        if branch.task is not None and (branch.effort or branch.swap or branch.system):
            raise UsageError(
                "effort, swap and system are the top agent's, so they cannot go with a task."
            )
        if isinstance(branch.task, TaskRecord):
            branch = replace(branch, task=branch.task.key)
        if hasattr(branch.task, "__index__") and not isinstance(branch.task, bool):
            branch = replace(branch, task=int(branch.task or 0))
        if branch.system is None:
            return branch
        if not isinstance(branch.system, str) or not branch.system.strip():
            raise UsageError(f"system is {branch.system!r}. Write the system prompt, as text.")
        if cases.uses_case(branch.system):
            raise UsageError(
                "The system prompt is the same for all cases. Move {{case}} out of it."
            )
        inserter = TextInserter("A system prompt", warn)
        return replace(
            branch, system=cases.filled(branch.system, None, inserter, variables).strip()
        )


def _prompts_of(
    label: str,
    branch: Branch,
    table: Cases | None,
    variables: Mapping[str, Any] | None,
    inserter: Inserter,
) -> list[str]:
    template = branch.result if isinstance(branch.result, str) else branch.prompt
    if table and not cases.uses_case(template):
        raise UsageError(
            f"@{label} does not use the cases. Write {{{{case}}}} or {{{{case.NAME}}}} in it."
        )
    prompts = []
    for number, case in enumerate(table.items if table else [None]):
        with errors_about(f"@{label}, case {table.label(number)}" if table else f"@{label}"):
            if table and case is None:
                raise UsageError("It is None. Drop it.")
            prompts.append(cases.filled(template, case, inserter, variables))
            if table and not prompts[-1].strip():
                raise UsageError("The prompt is empty. Fill the case in, or drop that row.")
    return prompts
