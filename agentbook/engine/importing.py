"""Makes a session of the book from a Claude Code transcript. `formats/transcripts` reads it."""

from contextlib import suppress
from functools import cache
from itertools import islice, takewhile
from pathlib import Path

from agentbook.core import events
from agentbook.core.definitions import MAIN_AGENT
from agentbook.core.errors import UsageError, some_of
from agentbook.core.events import RunLog
from agentbook.core.gc_tuning import gc_paused
from agentbook.core.history import History
from agentbook.core.messages import digest
from agentbook.engine import archive
from agentbook.engine.engine import Engine
from agentbook.engine.sessions import Sessions
from agentbook.engine.state import RunState, SessionState
from agentbook.formats.transcripts.clock import without_pauses
from agentbook.formats.transcripts.converter import Subagents, TranscriptConverter
from agentbook.formats.transcripts.threads import Billed, Tally, Thread, Threads, lines_of, turns_of
from agentbook.models import catalog
from agentbook.runtime.context import TOP
from agentbook.tools.documents import sendable_image
from agentbook.views.labels import count

MAX_FORKS = 20
UUID_LENGTH, SHORT_NAME = 36, 8


def import_transcript(sessions: Sessions, path: Path, name: str | None) -> SessionState:
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a file. Name a session's .jsonl file.")
    name = name or (path.stem[:SHORT_NAME] if len(path.stem) == UUID_LENGTH else path.stem)
    with gc_paused():
        importer = _Importer(sessions.engine, path)
        session = importer.session(name)
    if warnings := importer.warnings():
        sessions.engine.host.warn(f"{path.name}: {' '.join(warnings)}")
    assert session.head
    known = sessions.by_name.get(name)
    if known and any(run.log.id == session.head.log.id for run in known.turns):
        # The cell was run again. Whatever has been added to the session since then stays.
        return known
    stored = None
    # A store that cannot be read says so when it is written to, and must not stop an import.
    with suppress(UsageError):
        stored = archive.with_run(sessions, name, session.head.log.id)
    session = stored or session
    sessions.add(session)
    sessions.add_forks(session)
    if not stored:
        for new in (session, *session.forks.values()):
            sessions.save(new, None)
    return session


class _Importer:
    def __init__(self, engine: Engine, path: Path) -> None:
        self._engine, self._tally, self._folder = engine, Tally(), path.stem
        self._unpriced: dict[str, None] = {}
        self._price_of = cache(engine.options.models.price_of)
        threads = Threads(lines_of(path, self._tally))
        branches, inline = [*islice(threads.branches(), MAX_FORKS + 2)], threads.sidechains()
        if not branches:
            # A subagent's own file has no main conversation, so all of it is taken as one.
            branches, inline = [threads.whole()], []
        self._has_more_forks = len(branches) > MAX_FORKS + 1
        self._branches = [turns_of(branch) for branch in branches[: MAX_FORKS + 1]]
        if not self._branches[0]:
            raise UsageError(
                f"{path} holds no conversation in its {count(self._tally.lines, 'line')}. Name a "
                "session's .jsonl file from ~/.claude/projects, in UTF-8."
            )
        subagents = Subagents(path, branches, inline, self._tally)
        self._converter = TranscriptConverter(branches[0], subagents, self._cost_of, sendable_image)
        tally = self._tally
        self._summary = (
            f"Imported {path.name} from Claude Code. Of {count(tally.lines, 'line')}, "
            f"{tally.unknown:,} of unknown kinds, {tally.damaged:,} damaged and {tally.cut:,} cut "
            "off were skipped."
        )

    def session(self, name: str) -> SessionState:
        """The newest branch as a session, with a fork for each branch that was rewound."""
        newest, *rewound = self._branches
        session = SessionState(name, MAIN_AGENT)
        self._add_turns(session, newest, self._summary)
        for number, turns in enumerate(rewound, 1):
            pairs = zip(turns, newest, strict=False)
            kept = len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])
            fork = session.branch(f"{name}-rewound-{number}", at=kept)
            self._add_turns(fork, turns[kept:], "")
            session.forks[fork.name] = fork
        return session

    def warnings(self) -> list[str]:
        tally, unpriced = self._tally, [*self._unpriced]
        warnings = {
            f"{count(tally.damaged, 'damaged line')} skipped.": tally.damaged,
            f"{count(tally.cut, 'cut last line')} skipped.": tally.cut,
            self._missing_subagents(): self._converter.missing,
            f"Only the newest {MAX_FORKS} rewound branches are kept.": self._has_more_forks,
            f"The price of {some_of(unpriced)} is unknown. Give it with `%agentbook --price "
            "MODEL=INPUT,OUTPUT,CACHE_READ`, and import again.": unpriced,
        }
        return [sentence for sentence, applies in warnings.items() if applies]

    def _missing_subagents(self) -> str:
        return (
            f"The files of {count(self._converter.missing, 'subagent')} are missing, and so is "
            f"what they cost. They belong in the folder {self._folder} beside the transcript."
        )

    def _add_turns(self, session: SessionState, turns: list[Thread], summary: str) -> None:
        for turn in turns:
            head = session.head
            history = head.checkpoint.state.history if head else History()
            converted = self._converter.turn(TOP, MAIN_AGENT, turn, history)
            if summary and turn is turns[-1]:
                notes = [summary, *([self._missing_subagents()] if self._converter.missing else [])]
                ended = converted.pop()
                converted += [*(events.Noted(TOP, ended.at, "log", note) for note in notes), ended]
            timed = without_pauses(converted, self._converter.work)
            log = RunLog(timed, session.id, [], head.log if head else None, session.length + 1)
            # The id depends on the content, so that importing a file again stores nothing twice.
            log.id = digest(head and head.log.id, [*map(_fingerprint, converted)])
            session.head = RunState(self._engine, log, session, head)

    def _cost_of(self, model: str, billed: Billed) -> float | None:
        if not (price := self._price_of(model)):
            self._unpriced[model] = None
            return None
        return sum(
            catalog.cost_of(
                part.usage, price, billed.inference_geo, part.kept_an_hour, billed.speed
            )
            for part in billed.parts
        )


def _fingerprint(event: events.Event) -> object:
    history = getattr(event, "history", None)
    detail = getattr(event, "cost", None) or getattr(event, "text", None)
    return event.task, event.at, history.id if history else detail
