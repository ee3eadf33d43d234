"""The explorer's state: flat entries named `PANEL/GROUP/ID`, so that a change can go out alone."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from typing import Any
from zlib import crc32

from agentbook.analysis.handoffs import Knowledge
from agentbook.core.records import TaskRecord
from agentbook.views.allowances import Allowance, cut
from agentbook.views.explorer.details import MOST_KNOWN, details_of, known_item
from agentbook.views.panels import Panel
from agentbook.views.picture import Picture
from agentbook.views.scenes import Scene

DRAFTS = 100_000
"""Characters of all the streaming answers in one frame."""
SHORTEST_DRAFT = 200

Entries = dict[str, Any]


class Describer:
    """It remembers the tasks of the last frame, since few of them change from one to the next."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._tasks: dict[str, tuple[object, Entries]] = {}
        self._known: Entries = {}
        self._numbering: object = None

    def entries(self, scene: Scene, *, unfolded: bool) -> Entries:
        first = scene.panels[0].record.top
        # The numbers stand for other tasks in a comparison's next round, and after a withdrawal.
        if (
            numbering := (first.asked, [one.record.withdrawn for one in scene.panels])
        ) != self._numbering:
            self._numbering, self._tasks, self._known = numbering, {}, {}
        about = {
            "id": f"{scene.kind} {first.asked}",
            "kind": scene.kind,
            "caption": scene.caption,
            "columns": scene.columns,
            "titles": [panel.title for panel in scene.panels],
            "lines": list(map(asdict, scene.lines)),
            "rounds": list(map(asdict, scene.rounds)),
            "allRounds": scene.board
            and scene.board.standings.cases * scene.board.standings.repeats,
            "pairs": scene.pairs if scene.board and scene.board.has_ended else [],
        }
        entries: Entries = {"scene/about/": about}
        for index, panel in enumerate(scene.panels):
            pictures = {"folded": scene.pictures[index]}
            if unfolded and pictures["folded"].folds:
                pictures["unfolded"] = scene.unfolded[index]
            entries[f"{index}/about/"] = self._about(panel, scene.span_of(panel), pictures)
            for name, picture in pictures.items():
                entries |= {f"{index}/{name}/{key}": one for key, one in picture.fragments.items()}
            entries |= {f"{index}/draft/{number}": text for number, text in _drafts(panel)}
            entries |= self._of_tasks(panel, f"{index}/")
        return entries | self._known

    def _about(self, panel: Panel, span: float, pictures: dict[str, Picture]) -> Entries:
        record = panel.record
        return {
            "status": record.status,
            "prompt": record.top.description[:200],
            "now": panel.seconds,
            "span": span,
            "isLive": record.top.finished is None,
            "isPlan": record.is_plan,
            "leftOut": max(len(record.tasks) - self._allowance.tasks, 0),
            "folds": pictures["folded"].folds,
            "pictures": {
                name: {"width": one.width, "height": one.height, "description": one.description}
                for name, one in pictures.items()
            },
            "critical": sorted(panel.numbers[task] for task in panel.critical),
            "diagnoses": [
                {
                    "problem": one.problem,
                    "evidence": cut(one.evidence, self._allowance.answer),
                    "mend": one.mend,
                    "heuristic": one.heuristic,
                    "tasks": [panel.numbers[task] for task in one.tasks[:8]],
                }
                for one in panel.diagnoses[: self._allowance.tasks]
            ],
        }

    def _of_tasks(self, panel: Panel, prefix: str) -> Entries:
        record, entries = panel.record, {}
        knowledge = cache(lambda parent: Knowledge(parent, panel.earlier))
        for task in [record.top, *record.tasks[: self._allowance.tasks]]:
            name = f"{prefix}task/{panel.numbers[task]}"
            state = (len(task.log), len(task.children), task.key in panel.in_flight, panel.origin)
            if name not in self._tasks or self._tasks[name][0] != state:
                known = knowledge(task.parent) if task.parent else None
                details = details_of(task, panel, known, self._allowance)
                # Siblings of one kind share their system prompt.
                details["system"] = digest = f"{crc32(task.system.encode(errors='replace')):x}"
                system = cut(task.system, self._allowance.text)
                self._tasks[name] = state, {name: details, f"{prefix}system/{digest}": system}
                if known and task.parent:
                    holder = f"{prefix}known/{panel.numbers[task.parent]}"
                    self._add_known(holder, known, task, panel)
            entries.update(self._tasks[name][1])
        return entries

    def _add_known(self, holder: str, known: Knowledge, task: TaskRecord, panel: Panel) -> None:
        for index in known.before(task)[-MOST_KNOWN:]:
            if (name := f"{holder}.{index}") not in self._known:
                self._known[name] = known_item(known.items[index], panel, self._allowance)


def _drafts(panel: Panel) -> Iterator[tuple[int, str]]:
    longest = max(DRAFTS // (len(panel.in_flight) or 1), SHORTEST_DRAFT)
    for task in panel.record.everyone if panel.in_flight else ():
        if (meter := panel.in_flight.get(task.key)) and (text := "".join(meter.text)):
            yield panel.numbers[task], text if len(text) <= longest else f"…{text[-longest:]}"
