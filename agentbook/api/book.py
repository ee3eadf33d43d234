"""`Book`, from which every run starts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from agentbook.api.changes import Changes
from agentbook.api.handles import Handle
from agentbook.api.session import Run, Session, run_handle, session_handle
from agentbook.core.actions import Task
from agentbook.core.callables import name_of
from agentbook.core.definitions import AgentDefinition
from agentbook.core.errors import UsageError, some_of
from agentbook.core.limits import Limits
from agentbook.core.paths import STORE_NAME, path_from
from agentbook.engine import archive, exporting, waiting
from agentbook.engine.changes import pending_changes
from agentbook.engine.engine import Engine
from agentbook.engine.options import Options
from agentbook.engine.run_spec import PlanSpec, RunSpec
from agentbook.engine.sessions import Sessions
from agentbook.formats.agent_export import from_sdk, is_from_sdk
from agentbook.models.choice import DEFAULT_CONTEXT, DEFAULT_PACE, ModelOptions
from agentbook.models.local.server import template_in
from agentbook.runtime.context import TOP
from agentbook.store import recordings
from agentbook.store.encoding import Encoder
from agentbook.tools.mcp_settings import read_servers
from agentbook.views import bundles

# Comparisons are a tenth of the time that the package takes to import, so they wait until needed.
if TYPE_CHECKING:
    from agentbook.api.comparison import Comparison, Runs
    from agentbook.engine.design import Branch
    from agentbook.engine.experiments import Experiments


@dataclass(frozen=True)
class BookState:
    engine: Engine
    sessions: Sessions

    @cached_property
    def experiments(self) -> "Experiments":
        from agentbook.engine.experiments import Experiments

        return Experiments(self.sessions, partial(run_handle, self.sessions))


class _SessionsByName(Mapping[str, Session]):
    """A live view of the book's sessions, as handles."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def __getitem__(self, name: str) -> Session:
        return session_handle(self._sessions, self._sessions.by_name[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._sessions.by_name)

    def __len__(self) -> int:
        return len(self._sessions.by_name)

    def __repr__(self) -> str:
        return repr(dict(self))


class Book(Handle[BookState]):
    """A set of agents, their sessions, and the options that their runs share.

    Args:
        model: An alias, a full id, "local:FILE.gguf" or "offline". With None:
            `AGENTBOOK_MODEL`, else "sonnet" where there are credentials or a base URL, else
            "offline".
        base_url: Another server that speaks the Messages API.
        api_key_env: The name of the environment variable that holds the key for `base_url`, such
            as "OPENROUTER_API_KEY". That key is sent to no other server.
        client: A ready async client of the anthropic package, such as `AsyncAnthropicBedrock()`.
        workspace: The folder that file tools are confined to.
        store: The folder for sessions and worktrees. With None, sessions stay in memory.
        replay: "on" answers a request from the store if it is there. "strict" refuses any other.
        limits: What a run may use.
        approve: Is given each tool call, and returns "allow", "refuse" or "ask".
        after_tool: Is given each call and its result. What it returns, unless that is None,
            replaces the result.
        sandbox: "off" lets Bash and Python run with no sandbox and no approval.
        mcp_servers: The path of a `.mcp.json` file, or a dict like its content: by name, a
            `command` with `args` and `env`, or a `url` with `headers`.
        plugins: Folders whose agents are found, after those of the project and the user.
        aliases: Model ids by alias, over the built-in ones.
        prices: By model, the dollars for a million input, output and cache-read tokens.
        pace: The seconds that each response of the `offline` model takes.
        chat_template: A Jinja file, in the place of a `local:` model's own template.
        context: The tokens that a `local:` model can hold.

    Example:
        >>> from agentbook import AgentDefinition, Book
        >>> book = Book(model="offline", pace=0)
        >>> _ = book.define(AgentDefinition(
        ...     name="lead", description="Leads.", prompt="Delegate each part.", tools=["Task"]))
        >>> book.spawn("lead", "What does the ferry cost? When does the harbour open?")
        <Run of lead: done, 2 tasks>
    """

    def __init__(
        self,
        *,
        model: str | None = None,
        base_url: str | None = None,
        api_key_env: str | None = None,
        client: Any = None,
        workspace: str | Path = ".",
        store: str | Path | None = STORE_NAME,
        replay: Literal["off", "on", "strict"] = "off",
        limits: Limits | None = None,
        approve: Callable[..., Any] | None = None,
        after_tool: Callable[..., Any] | None = None,
        sandbox: Literal["on", "off"] = "on",
        mcp_servers: str | Path | Mapping[str, Any] | None = None,
        plugins: Sequence[str | Path] = (),
        aliases: Mapping[str, str] | None = None,
        prices: Mapping[str, tuple[float, float, float]] | None = None,
        pace: float = DEFAULT_PACE,
        chat_template: str | Path | None = None,
        context: int = DEFAULT_CONTEXT,
    ) -> None:
        models = ModelOptions(
            model=model,
            base_url=base_url,
            api_key_env=api_key_env,
            client=client,
            aliases=aliases or {},
            prices=prices or {},
            pace=pace,
            chat_template=template_in(chat_template) if chat_template else None,
            context=context,
        )
        options = Options(
            models=models,
            limits=limits or Limits(),
            workspace=workspace,
            store=store,
            replay=replay,
            sandbox=sandbox,
            approve=approve,
            after_tool=after_tool,
            mcp_servers=read_servers(mcp_servers or {}),
            plugins=plugins,
        )
        self._engine = Engine(options)
        self._sessions = Sessions(self._engine)
        super().__init__(BookState(self._engine, self._sessions))

    @property
    def model(self) -> str:
        """The model of agents that name none."""
        return self._engine.options.models.default()

    @property
    def workspace(self) -> Path:
        """The folder that file tools are confined to."""
        return self._engine.workspace

    @property
    def limits(self) -> Limits:
        """What a run may use."""
        return self._engine.options.limits

    @property
    def agents(self) -> Mapping[str, AgentDefinition]:
        """Those that were defined or loaded, and those found in `.claude/agents` and plugins."""
        return self._engine.registry.refresh()

    @property
    def sessions(self) -> Mapping[str, Session]:
        """By name, the sessions that this book has started or opened."""
        return _SessionsByName(self._sessions)

    @property
    def comparisons(self) -> list["Comparison"]:
        """Those that this book has started or opened, oldest first, interrupted ones included."""
        from agentbook.api.comparison import comparison_handle

        states = (one for one in self._state.experiments.by_id.values() if one.design.kind != "map")
        return [comparison_handle(self._state.experiments, state) for state in states]

    @property
    def changes(self) -> list[Changes]:
        """The worktrees that wait to be applied or discarded, from earlier kernels too."""
        return [Changes(changes) for changes in pending_changes(self._engine.worktrees)]

    def define(self, definition: Any, *, name: str | None = None) -> AgentDefinition:
        """Add an agent, or replace the one of that name from the next run on.

        Args:
            definition: An `AgentDefinition` of agentbook's or of the Agent SDK's.
            name: The agent's name. The SDK's definition needs it, because that has none.

        Example:
            >>> from agentbook import AgentDefinition, Book
            >>> book = Book(model="offline")
            >>> reader = AgentDefinition(name="reader", description="Finds facts.", prompt="Read.")
            >>> _ = book.define(reader)
            >>> list(book.agents)
            ['reader']
        """
        if name and is_from_sdk(definition):
            agent = from_sdk(definition, name, self._engine.host.warn)
        elif isinstance(definition, AgentDefinition):
            agent = AgentDefinition(**dict(definition) | {"name": name}) if name else definition
        else:
            raise UsageError(
                f"define() got a {type(definition).__name__}. Pass agentbook's AgentDefinition, "
                'or the Agent SDK\'s with name="…".'
            )
        self._engine.registry.define(agent)
        return agent

    def load_agents(self, path: str | Path) -> list[AgentDefinition]:
        """Add the agents in Claude Code's agent files, and offer them to coordinators.

        Args:
            path: A file, a folder, or the name of an agent that was found in `.claude/agents`.

        Example:
            >>> from pathlib import Path
            >>> from agentbook import Book
            >>> lines = ["---", "name: reader", "description: Finds facts.", "---", "You read."]
            >>> _ = Path("reader.md").write_text("\\n".join(lines))
            >>> [agent.name for agent in Book(model="offline").load_agents("reader.md")]
            ['reader']
        """
        return self._engine.registry.load(path_from(path))

    def to_sdk(self, *names: str) -> dict[str, Any]:
        """Return agents in the form that the Agent SDK's `ClaudeAgentOptions(agents=…)` takes.

        Args:
            *names: The agents. By default, all that were defined or loaded.

        Example:
            >>> from agentbook import AgentDefinition, Book
            >>> book = Book(model="offline")
            >>> reader = AgentDefinition(name="reader", description="Finds facts.", prompt="Read.")
            >>> _ = book.define(reader)
            >>> list(book.to_sdk())
            ['reader']
        """
        return exporting.to_sdk(self._engine.registry, names)

    def spawn(
        self,
        agent: str,
        prompt: str = "",
        *,
        session: str | None = None,
        at: int | None = None,
        params: Any = None,
        model: str | None = None,
        background: bool = False,
    ) -> Run:
        """Run an agent on a prompt. Raises RunError if that agent fails.

        Args:
            agent: The agent's name.
            prompt: What it is to do.
            session: The session to start or to add a turn to. By default, a fresh one.
            at: Rewind the session to this many turns first.
            params: Data for an agent that has an input schema.
            model: The model for this turn alone.
            background: Return at once, while the run goes on.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> book.spawn("general-purpose", "What is here?", session="base").status
            'done'
        """
        spec = RunSpec(self.agents[agent].name, prompt, params, model, at, background)
        run = run_handle(self._sessions, self._sessions.start_turn(spec, session))
        return run if background else run.wait()

    def plan(self, tasks: Mapping[str, Task], *, background: bool = False) -> Run:
        """Run tasks with no coordinator. Each starts as soon as its inputs are ready.

        Args:
            tasks: The tasks by label. `{{label}}` in a prompt inserts that task's answer.
            background: Return at once, while the run goes on.

        Example:
            >>> from agentbook import Book, Task
            >>> run = Book(model="offline", pace=0).plan({
            ...     "costs": Task("general-purpose", "What does it cost?"),
            ...     "report": Task("general-purpose", "Write one line from {{costs}}"),
            ... })
            >>> [[task.description for task in stage] for stage in run.stages]
            [['costs'], ['report']]
        """
        started = self._sessions.start_plan(PlanSpec(tasks), background=background)
        run = run_handle(self._sessions, started)
        return run if background else run.wait()

    def compare(
        self,
        branches: Mapping[str, "str | Branch"],
        *,
        base: str | None = None,
        at: int | None = None,
        repeats: int = 1,
        cases: Any = None,
        score: Any = None,
        name: str | None = None,
        stop_early: bool = False,
        cluster: Any = None,
        background: bool = False,
    ) -> "Comparison":
        """Run several strategies from one starting point, under one `usd` limit, and score them.

        Args:
            branches: By label, a prompt or a `Branch`.
            base: The session that every branch is a fork of. By default, each starts blank.
            at: How many of the base's first turns to keep. By default, all.
            repeats: How many times each branch runs on each case.
            cases: A list or a DataFrame. `{{case}}` or `{{case.NAME}}` in a prompt inserts one.
            score: A function of the run, or of the run and the case, or a list of those. Higher
                is better. `agentbook.scorers` has ready ones.
            name: The name to store it under. Running a name again makes a new version. By default,
                it is made of the labels.
            stop_early: Stop a branch once it has clearly lost, and all once the winner is clear.
            cluster: A Dask client to run on.
            background: Return at once, while the runs go on.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> _ = book.spawn("general-purpose", "What is here?", session="base")
            >>> branches = {"short": "Be brief on {{case}}.", "long": "Say all on {{case}}."}
            >>> def brevity(run):
            ...     return -len(run.text)
            >>> result = book.compare(branches, base="base", cases=["cost", "risk"], score=brevity)
            >>> len(result.runs["short"])
            2
        """
        from agentbook.api.comparison import comparison_handle
        from agentbook.engine.design import Design

        design = Design.of_comparison(
            branches,
            base=None if base is None else self._sessions.by_name[base],
            at=at,
            repeats=repeats,
            inputs=cases,
            stops_early=stop_early,
            variables=None,
            inserter=self._engine.new_inserter(),
        )
        started = self._state.experiments.start(design, score, name, cluster)
        comparison = comparison_handle(self._state.experiments, started)
        return comparison if background else comparison.wait()

    def map(
        self,
        agent: str,
        objectives: Any,
        template: str | None = None,
        *,
        name: str | None = None,
        cluster: Any = None,
    ) -> "Runs":
        """Run an agent on each objective, in a session of its own and under one `usd` limit.

        A run that fails is returned too. With an output schema, `to_pandas()` has a column for each
        of its fields.

        Args:
            agent: The agent's name.
            objectives: A list or a DataFrame. With no template, text is a prompt, and anything else
                is params.
            template: The prompt, in which `{{case}}` or `{{case.NAME}}` inserts the objective.
            name: The name to store it under, for `open_comparison`.
            cluster: A Dask client to run on.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> rows = [{"item": "fuel"}, {"item": "dredging"}]
            >>> runs = book.map("general-purpose", rows, "What does {{case.item}} cost?")
            >>> [run.status for run in runs]
            ['done', 'done']
        """
        from agentbook.api.comparison import Runs
        from agentbook.engine.design import Design

        design = Design.of_map(
            self.agents[agent].name, objectives, template, self._engine.new_inserter()
        )
        started = self._state.experiments.start(design, None, name, cluster)
        waiting.block(started.parts)
        started.give_new_warnings()
        return Runs(self._state.experiments, started)

    def open_comparison(self, name: str, *, version: int | None = None) -> Any:
        """Bring back a stored `Comparison`, or the runs of a map, with no request.

        Args:
            name: Its name, or its id as `%sessions` shows it.
            version: Which version of that name. By default, the newest.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> _ = book.compare({"general-purpose": "What is here?"}, name="survey")
            >>> Book(model="offline").open_comparison("survey").runs["general-purpose"]
            [<Run of general-purpose: done, 0 tasks>]
        """
        from agentbook.api.comparison import handle_of

        experiments = self._state.experiments
        return handle_of(experiments, experiments.open(experiments.find(name, version)))

    def open(self, name: str) -> Session:
        """Bring back a stored session, with those of its agents that the book lacks.

        Args:
            name: A name, which stands for the newest session of that name, or an id.

        Example:
            >>> from agentbook import Book
            >>> _ = Book(model="offline", pace=0).spawn("general-purpose", "Hi.", session="base")
            >>> Book(model="offline").open("base")
            <Session 'base': general-purpose, 1 turn>
        """
        return session_handle(self._sessions, archive.open_session(self._sessions, name))

    def import_transcript(self, path: str | Path, *, name: str | None = None) -> Session:
        """Make a session from one of Claude Code's, to look at, fork and go on with.

        Args:
            path: The session's `.jsonl` file, from `~/.claude/projects`.
            name: The session's name here. By default, the start of the file's name.

        Example:
            >>> import json, pathlib
            >>> from agentbook import Book
            >>> line = {"type": "user", "uuid": "1", "timestamp": "2026-05-04T09:00:00Z",
            ...         "message": {"role": "user", "content": "Find the bug."}}
            >>> _ = pathlib.Path("5f3c.jsonl").write_text(json.dumps(line))
            >>> Book(model="offline").import_transcript("5f3c.jsonl", name="bug-hunt").name
            'bug-hunt'
        """
        # This is imported here, since few notebooks need the code that reads transcripts.
        from agentbook.engine.importing import import_transcript

        session = import_transcript(self._sessions, path_from(path), name)
        return session_handle(self._sessions, session)

    def save_recording(self, path: str | Path) -> None:
        """Write what the models and tools answered in this book's runs, for `load_recording`.

        Args:
            path: The JSON file to write.

        Example:
            >>> from agentbook import Book
            >>> book = Book(model="offline", pace=0)
            >>> _ = book.spawn("general-purpose", "What is here?")
            >>> book.save_recording("lesson.json")
        """
        if not (entries := self._engine.replay_cache.current()):
            raise UsageError("There is nothing to record. Run something, or open a session, first.")
        if any(entry.key.occurrence and entry.key.task == TOP for entry in entries):
            self._engine.host.warn(
                "A prompt was sent more than once, and its answers are played in that order. "
                "To leave an attempt out, delete its session and save again."
            )
        encoder = Encoder(self._engine.options.secrets())
        recordings.save_recording(path_from(path), entries, encoder)

    def load_recording(self, path: str | Path) -> None:
        """From now on, answer the requests in a recording from it, with no key and no tool run.

        Args:
            path: A file that `save_recording` wrote.

        Example:
            >>> from agentbook import Book
            >>> teacher, student = Book(model="offline", pace=0), Book(model="offline", store=None)
            >>> first = teacher.spawn("general-purpose", "What is here?")
            >>> teacher.save_recording("lesson.json")
            >>> student.load_recording("lesson.json")
            >>> student.spawn("general-purpose", "What is here?").text == first.text
            True
        """
        self._engine.replay_cache.add_recording(recordings.load_recording(path_from(path)))

    def __repr__(self) -> str:
        return f"<Book: {len(self.agents)} agents, {len(self.sessions)} sessions>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        options = self._engine.options
        rows = {
            "server": options.models.describe_server(),
            "workspace": str(options.workspace),
            "store": "none" if options.store is None else str(options.store),
            "replay": "" if options.replay == "off" else options.replay,
            "recording": "loaded" if self._engine.replay_cache.has_recording else "",
            "limits": ", ".join(f"{name} {n:g}" for name, n in self.limits if n is not None),
            "sandbox": "off: commands run unguarded" if options.sandbox == "off" else "",
            "approve": name_of(options.approve) if options.approve else "",
            "after_tool": name_of(options.after_tool) if options.after_tool else "",
            "MCP servers": ", ".join(options.mcp_servers),
            "agents": some_of([*self.agents]),
            "sessions": ", ".join(self.sessions),
        }
        return bundles.of_book(options.models.full_name(self.model), rows)
