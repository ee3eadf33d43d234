"""The state that the explorer's JavaScript draws, as a flat dict of JSON values.

Each entry is named `PANEL/GROUP/ID`, where PANEL is the index of a run, or "output" for the output
as a whole. The state is flat so that the live widget can send only the entries that changed.
"""

import base64
import io
import json
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache, lru_cache
from typing import Any
from zlib import crc32

from agentbook.analysis.sources import ContextItem, ParentContext, SourceReader
from agentbook.analysis.timing import Phase
from agentbook.core import events, phrases
from agentbook.core.errors import shorten
from agentbook.core.gc_tuning import gc_paused
from agentbook.core.media import Media, page_count
from agentbook.core.messages import Json, calls_in, is_summary, text_of, thinking_of
from agentbook.core.records import RunRecord, TaskRecord
from agentbook.core.tool_rules import DELEGATION_TOOLS, SPAWNING_TOOLS, tool_name
from agentbook.models.catalog import OFFLINE
from agentbook.views import labels
from agentbook.views.labels import truncate
from agentbook.views.output_view import OutputView, SizeBudget
from agentbook.views.picture import Picture
from agentbook.views.run_view import MAX_NOTES, RunView

MAX_CONTEXT_ITEMS = 100
"""The Handoff tab shows at most this many of the texts that a task's parent had seen."""

MAX_DRAFT_CHARS = 100_000
"""The answers that are still streaming share this many characters in one frame."""
MIN_DRAFT_CHARS = 200

PREVIEW_SIDE = 720
MAX_PREVIEW_BYTES = 400_000
"""The previews of an output's pictures share this. Any further pictures are only listed."""

_SOURCE_READER = SourceReader()

Entries = dict[str, Any]
MarkedText = list[str | list[str]]
"""A text in pieces. A citation is a pair of its words and its source, and the rest are strings."""


class StateBuilder:
    """Builds the explorer's state.

    It caches each task's entries, since few change between frames.
    """

    def __init__(self, budget: SizeBudget) -> None:
        self._budget = budget
        self._tasks: dict[str, tuple[object, Entries]] = {}
        self._context_entries: Entries = {}
        self._media_entries: Entries = {}
        self._preview_room = min(budget.figure_bytes, MAX_PREVIEW_BYTES)
        self._numbering: object = None
        self._views: list[RunView] = []

    @gc_paused()
    def entries(self, output: OutputView, *, unfolded: bool) -> Entries:
        first = output.panels[0].record.top
        # The caches are keyed by task number. The numbers change their meaning when a comparison
        # shows another case, and when tasks are withdrawn.
        numbering = (first.asked, [view.record.withdrawn for view in output.panels])
        if numbering != self._numbering:
            self._numbering, self._tasks, self._context_entries = numbering, {}, {}
            self._views = []
        for view, earlier in zip(output.panels, self._views, strict=False):
            view.cards.update(earlier.cards)
        self._views = output.panels
        about = {
            "id": f"{output.kind} {first.asked}",
            "kind": output.kind,
            "caption": output.caption,
            "bridge": output.bridge,
            "columns": output.columns,
            "titles": [view.title for view in output.panels],
            "lines": list(map(asdict, output.lines)),
            "trialGroups": list(map(asdict, output.trial_groups)),
            "pairs": [] if output.board and not output.board.has_ended else output.pairs,
        }
        entries: Entries = {"output/about/": about}
        for index, view in enumerate(output.panels):
            pictures = {"folded": output.pictures[index]}
            if unfolded and pictures["folded"].folds:
                pictures["unfolded"] = output.unfolded[index]
            entries[f"{index}/about/"] = self._run_entry(view, output, pictures)
            for name, picture in pictures.items():
                entries |= {
                    f"{index}/{name}/{key}": fragment for key, fragment in picture.fragments.items()
                }
            entries |= {f"{index}/draft/{number}": text for number, text in _drafts(view)}
            entries |= self._task_entries(view, f"{index}/")
        return entries | self._context_entries | self._media_entries

    def _run_entry(
        self, view: RunView, output: OutputView, pictures: dict[str, Picture]
    ) -> Entries:
        record, address = view.record, view.address
        return {
            "id": address and address.id,
            "expression": address and output.expressions.get(address.id, address.expression()),
            "status": record.status,
            "failures": labels.failures_below(record.top) if output.kind == "session" else "",
            "prompt": record.top.description[:200],
            "now": view.seconds,
            "span": output.span_of(view),
            "isLive": record.top.finished is None,
            "isPlan": record.is_plan,
            "leftOut": len(record.tasks) - len(_detailed(record, self._budget)),
            "folds": pictures["folded"].folds,
            "pictures": {
                name: {
                    "width": picture.width,
                    "height": picture.height,
                    "description": picture.description,
                }
                for name, picture in pictures.items()
            },
            "critical": sorted(view.numbers[task] for task in view.critical),
            "diagnoses": [
                {
                    "problem": diagnosis.problem,
                    "evidence": truncate(diagnosis.evidence, self._budget.answer),
                    "fix": diagnosis.fix,
                    "heuristic": diagnosis.heuristic,
                    "tasks": [view.numbers[task] for task in diagnosis.tasks[:8]],
                }
                for diagnosis in view.diagnoses[: self._budget.tasks]
            ],
        }

    def _task_entries(self, view: RunView, prefix: str) -> Entries:
        record, entries = view.record, {}
        context_of = cache(lambda parent: ParentContext(parent, view.earlier))
        for task in [record.top, *_detailed(record, self._budget)]:
            name = f"{prefix}task/{view.numbers[task]}"
            below = len(task.children), labels.failures_below(task) if task.children else ""
            version = task.key, len(task.log), below, task.key in view.in_flight, view.origin
            if name not in self._tasks or self._tasks[name][0] != version:
                context = context_of(task.parent) if task.parent else None
                details = _task_details(task, view, context, self._budget)
                # Tasks of the same agent have the same system prompt, so it is stored once, under
                # its checksum.
                details["system"] = digest = f"{crc32(task.system.encode(errors='replace')):x}"
                system = truncate(task.system, self._budget.text)
                self._tasks[name] = version, {name: details, f"{prefix}system/{digest}": system}
                self._add_media(task.media)
                if context and task.parent:
                    context_prefix = f"{prefix}known/{view.numbers[task.parent]}"
                    self._add_context(context_prefix, context, task, view)
            entries.update(self._tasks[name][1])
        return entries

    def _add_media(self, media: Media) -> None:
        """Many tasks may get the same picture, so it has one entry for the whole output."""
        for label, block in media.items():
            if (name := f"output/media/{label}") in self._media_entries:
                continue
            entry = self._media_entries[name] = {}
            if block["type"] == "document":
                entry["facts"] = labels.count(page_count(block), "page")
            elif self._preview_room > 0:
                entry["facts"], preview = _preview(block["source"]["data"])
                self._preview_room -= len(preview)
                if self._preview_room >= 0:
                    entry["preview"] = preview

    def _add_context(
        self, prefix: str, context: ParentContext, task: TaskRecord, view: RunView
    ) -> None:
        for index in context.before(task)[-MAX_CONTEXT_ITEMS:]:
            if (name := f"{prefix}.{index}") not in self._context_entries:
                self._context_entries[name] = _context_entry(
                    context.items[index], view, self._budget
                )


def _detailed(record: RunRecord, budget: SizeBudget) -> list[TaskRecord]:
    """The tasks that get an entry: the first ones, the failures with notes, and their ancestors."""
    if len(record.tasks) <= budget.tasks:
        return record.tasks
    kept = {record.top, *record.tasks[: budget.tasks]}
    for task in [task for task in record.tasks if task.status in labels.FAILURES][:MAX_NOTES]:
        while task.parent and task not in kept:
            kept.add(task)
            task = task.parent
    return [task for task in record.tasks if task in kept]


def _task_details(
    task: TaskRecord, view: RunView, context: ParentContext | None, budget: SizeBudget
) -> dict[str, Any]:
    """The entry of one task. Empty values are left out to save space."""

    def since_start(at: float | None) -> float | None:
        return at and round(max(at - view.origin, 0), 3)

    activity = list(_activity(task, budget))
    if (left_out := len(activity) - budget.calls) > 0:
        activity[budget.calls :] = [{"note": f"Cut: {left_out:,} more."}]
    before = context.before(task) if context else ()
    # The user did not type the cells, and can read only here what was sent of them.
    prompt_chars = budget.text + (budget.answer if phrases.CELLS_START() in task.prompt else 0)
    details = {
        "agent": task.agent,
        # A resumed task shares its agent's id with the first, so only its key finds it.
        "id": task.key,
        "description": shorten(labels.description(task), 200),
        "status": task.status,
        "state": labels.status(task) != task.status and labels.status(task),
        "reused": task.reused,
        "edited": task.is_supposed or bool(labels.edited_parts(task)),
        "supposed": task.is_supposed,
        "parent": task.parent and view.numbers[task.parent],
        "stage": task.asked_in,
        "traits": [*filter(None, [failures := labels.failures_below(task)]), *labels.traits(task)],
        "failuresBelow": failures,
        "spans": [
            [_phase_name(span.phase, task), since_start(span.start), since_start(span.end)]
            for span in view.spans.get(task, ())
        ],
        "spent": _usage_figures(task),
        "context": _context_figure(task),
        "tools": task.tools,
        "imported": task.imported,
        "prompt": _mark_citations(task.prompt, prompt_chars),
        "media": list(task.media),
        "reminders": _reminders(task),
        "activity": activity,
        "answer": truncate(task.text, budget.text),
        "answerTitle": task.text and labels.answer_title(task),
        "error": truncate(task.error or "", budget.text),
        "uses": view.feeders(task),
        "knew": list(before[-MAX_CONTEXT_ITEMS:]),
        "knewMore": max(len(before) - MAX_CONTEXT_ITEMS, 0),
        "kept": sorted(map(str, context.passed_on(task.prompt))) if context else [],
        "remembers": not task.starts_blank,
        **_action_details(task, view, budget),
    }
    return {name: value for name, value in details.items() if value or name in ("parent", "stage")}


def _phase_name(phase: Phase, task: TaskRecord) -> str:
    """The time in an agent's steps is counted as tool time. If it used no tool, it is all steps."""
    if phase != "tool":
        return phase
    asked = (call["name"] for response in task.responses for call in calls_in(response.content))
    used_tools = any(tool_name(name, task.tools) not in DELEGATION_TOOLS for name in asked)
    return phase if used_tools else "steps"


@lru_cache(maxsize=64)
def _preview(encoded: str) -> tuple[str, str]:
    """A picture's size as it was sent, and a small copy of it as a data URL."""
    from PIL import Image

    image = Image.open(io.BytesIO(base64.b64decode(encoded)))
    size = f"{image.width} \N{MULTIPLICATION SIGN} {image.height} pixels"
    image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    image.save(buffer := io.BytesIO(), "webp", quality=70, method=2)
    return size, f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def editable_texts(task: TaskRecord) -> dict[str, str]:
    """The texts that an edit of the task's prompt or result starts from.

    The prompt is the one that was written, before any params and attached results were added.
    """
    written = task.call.get("prompt") or "" if task.call else task.prompt
    return {"prompt": (task.edit and task.edit.prompt) or written, "result": task.text}


def _action_details(task: TaskRecord, view: RunView, budget: SizeBudget) -> dict[str, Any]:
    actions = _actions_on(task, view.record) if view.address else []
    texts = {name: text for name, text in editable_texts(task).items() if name in actions}
    cut = [name for name, text in texts.items() if len(text) > budget.text]
    # A text is sent only if the inspector does not have it already.
    shown = {"prompt": task.prompt, "result": task.text}
    starts = {name: text for name, text in texts.items() if name not in cut and text != shown[name]}
    return {"actions": actions, "cut": cut, "starts": starts}


def _actions_on(task: TaskRecord, record: RunRecord) -> list[str]:
    """What the user can do to the task, by the names of `ACTIONS` in actions.js.

    The explorer holds back those on an ended task until its run has ended too. If that were done
    here, the end of a run would change the entry of every task.
    """
    is_subagent = task.parent is not None
    has_model = not (task.has_steps or task.is_supposed or (record.is_plan and not is_subagent))
    if task.finished is None:
        applies = {"tell": has_model, "cancel": is_subagent}
    else:
        applies = {
            "prompt": is_subagent and not (task.imported and task.inherits),
            "result": is_subagent,
            "ask": is_subagent and has_model and bool(task.responses),
        }
    return [action for action, is_true in applies.items() if is_true]


def _context_entry(item: ContextItem, view: RunView, budget: SizeBudget) -> dict[str, Any]:
    """The entry of one text that a parent had seen, for the Handoff tab."""
    if item.task:
        number = "" if item.turn else f" #{view.numbers[item.task]}"
        whose = "The result that you supposed for" if item.task.is_supposed else "The result of"
        label = f"{whose} {item.task.agent}{number}"
    else:
        label = f"The result of {item.tool}" if item.tool else "Its own prompt"
    return {
        "label": label + (f", in turn {item.turn}" if item.turn else ""),
        "text": _mark_citations(item.text, budget.result if item.tool else budget.text),
    }


def _mark_citations(text: str, max_chars: int) -> MarkedText:
    shown, position = truncate(text, max_chars), 0
    pieces: MarkedText = []
    for start, end, source in _SOURCE_READER.mentions_in(text[:max_chars]):
        if start >= position:
            pieces += [shown[position:start], [shown[start:end], str(source)]]
            position = end
    return [*pieces, shown[position:]]


def _usage_figures(task: TaskRecord) -> list[tuple[str, str]]:
    saved = [(dollars, "saved")] if (dollars := labels.saving(task)) else []
    if not task.billed:
        return saved
    usage, models = task.usage, dict.fromkeys(request.model for request in task.billed)
    mark = "≈" if OFFLINE in models else ""
    counts = {
        "tokens in": usage.input_tokens,
        "tokens out": usage.output_tokens,
        "cache read": usage.cache_read_tokens,
        "cache written": usage.cache_write_tokens,
    }
    tokens = [(f"{mark}{count:,}" if count else "0", name) for name, count in counts.items()]
    return [*tokens, (labels.cost(task), "cost"), *saved, (", ".join(models), "model")]


def _context_figure(task: TaskRecord) -> Json | None:
    """How full the agent's context is, measured against the point where it is compacted."""
    if not (tokens := task.context_tokens):
        return None
    mark = "≈" if task.requests[-1].model == OFFLINE else ""
    limit = f" of {labels.size(task.context_limit)}" if task.context_limit else ""
    share = labels.context_share(task)
    return {"size": f"{mark}{labels.size(tokens)}{limit}", "share": share and round(share, 3)}


def _reminders(task: TaskRecord) -> str:
    """What agentbook added to the task's messages, such as the date."""
    told = (event.history.last for event in task.log if isinstance(event, events.Told))
    blocks = (block for message in told if message for block in message["content"])
    reminders = dict.fromkeys(block["text"] for block in blocks if phrases.is_ambient(block))
    return " ".join(line for text in reminders for line in text.splitlines()[1:-1])


def _activity(task: TaskRecord, budget: SizeBudget) -> Iterator[Json]:
    """The task's messages, tool calls and notes, in order.

    Calls that started subagents are not listed. One "stage" item stands for those of each response.
    """
    stages = {child.asked_in for child in task.children}
    responses = 0
    unanswered: list[Json] = []
    for event in task.log:
        match event:
            case events.Responded():
                calls = calls_in(event.content)
                if thinking := thinking_of(event.content):
                    yield {"thought": truncate(thinking, budget.text)}
                if (text := text_of(event.content)) and text != task.text:
                    yield {"text": truncate(text, budget.text)}
                if responses in stages:
                    yield {"stage": responses}
                responses += 1
                unanswered = [
                    call
                    for call in calls
                    if tool_name(call["name"], task.tools) not in SPAWNING_TOOLS
                ]
            case events.Called() if event.name not in SPAWNING_TOOLS:
                result = {"result": truncate(event.result, budget.result), "failed": event.is_error}
                took = {"took": labels.duration(event.at - event.started)}
                yield _call_entry(event.name, event.input, budget) | result | took
                unanswered = [call for call in unanswered if call["input"] != event.input]
            case events.Compacted():
                summary = next(filter(is_summary, event.history.since_summary()[0]["content"]))
                text = truncate(summary["content"], budget.text)
                yield {"summary": text, "at": labels.size(event.tokens)}
            case events.Retrying():
                yield {"note": f"{event.reason} Tried again after {labels.duration(event.wait)}."}
            case events.Decided(allowed=True):
                yield {"note": labels.allowed(event)}
            case events.Messaged():
                yield {"message": truncate(event.text, budget.text)}
            case events.Noted():
                yield {"note": truncate(event.text, budget.text)}
    for call in unanswered:
        yield _call_entry(call["name"], call["input"], budget) | {
            "took": "no result" if task.finished else "running"
        }


def _call_entry(name: str, arguments: Json, budget: SizeBudget) -> Json:
    values = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in arguments.items()
    }
    listing = "\n".join(f"{key}: {value}" for key, value in values.items())
    gist = shorten(next(iter(values.values()), ""), 80)
    return {"tool": name, "gist": gist, "input": truncate(listing, budget.result)}


def _drafts(view: RunView) -> Iterator[tuple[int, str]]:
    """The number of each task whose answer is streaming, with the end of its text so far."""
    max_chars = max(MAX_DRAFT_CHARS // (len(view.in_flight) or 1), MIN_DRAFT_CHARS)
    for task in view.record.everyone if view.in_flight else ():
        if (meter := view.in_flight.get(task.key)) and (text := "".join(meter.text)):
            yield view.numbers[task], text if len(text) <= max_chars else f"…{text[-max_chars:]}"
