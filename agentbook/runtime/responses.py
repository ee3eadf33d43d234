"""Gets an agent its next response: from the replay cache, or else from its model.

Something else may have to come first: the user's messages, or a summary of a full context. These
are cached in place of the response, so that a replay takes the same course on any model.
"""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import cast

from agentbook.core import events, stored_names
from agentbook.core.cache_entries import CacheEntry
from agentbook.core.messages import Json, digest, unsigned
from agentbook.core.protocols import Reply
from agentbook.core.stored_names import CachedCompaction
from agentbook.runtime.compaction import compact
from agentbook.runtime.context_window import may_be_cut, small_window
from agentbook.runtime.jobs import Halt, Job
from agentbook.runtime.model_calls import (
    ContextFullError,
    HaltWithText,
    ModelCall,
    ModelResult,
    request_reply,
)
from agentbook.runtime.replay import CacheLookup, explain_miss, look_up
from agentbook.runtime.threads import in_thread
from agentbook.store.encoding import usage_from

DISMISSAL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class UserMessages:
    """In place of a reply: what the agent has to read before its request is sent."""

    texts: list[str]


@dataclass(frozen=True, slots=True)
class Compaction:
    """In place of a reply: the summary that the history needs before its request is sent."""

    value: CachedCompaction
    is_from_recording: bool = False


async def next_response(call: ModelCall) -> ModelResult | UserMessages | Compaction:
    job = call.job
    lookup = await look_up(
        job, call.settings, call.history, "response", in_store=True, in_recording=True
    )
    job.first_request = job.first_request or lookup.entry
    if lookup.is_hit and "content" in lookup.entry.value:
        return _replayed(call, lookup)
    if lookup.is_hit and "summary" in lookup.entry.value:
        return _replayed_compaction(call, lookup)
    if lookup.is_hit and lookup.entry.value:
        return _replayed_steering(job, lookup.replay(job.now()))
    if job.inbox:
        texts, job.inbox = job.inbox, []
        lookup.save(dict(stored_names.CachedMessages(messages=texts)), 0)
        return UserMessages(texts)
    if lookup.is_hit:
        # An empty entry means that TaskStop ended the task before the reply came. A replay will
        # most likely stop it again, so wait for that before paying for the request.
        job.leave_queue()
        lookup.save({}, lookup.entry.seconds)
        await asyncio.sleep(lookup.entry.seconds + DISMISSAL_SECONDS)
    await _report_miss(call, lookup)
    started = job.now()
    try:
        result = await _reply_or_compaction(call)
    except asyncio.CancelledError:
        if job.is_dismissed:
            lookup.save({}, job.now() - started)
        elif not job.is_confirmed:
            job.context.replay.cache.release([lookup.entry])
        raise
    if isinstance(result, Compaction):
        lookup.save(dict(result.value), job.now() - started)
        return result
    value = stored_names.CachedReply(
        content=result.reply.content,
        stop_reason=result.reply.stop_reason,
        refusal_category=result.reply.refusal_category,
        usage=stored_names.USAGE.dump(result.request.usage),
        strips_thinking=result.history is not call.history,
    )
    if job.inbox:
        value["is_followed_by_message"] = True
    lookup.save(dict(value), result.request.at - result.request.started)
    return result


async def _reply_or_compaction(call: ModelCall) -> ModelResult | Compaction:
    model = call.settings.model
    await model.prepare()
    is_full = may_be_cut(model.capabilities, call.history, call.prompt_tokens)
    if summary := await compact(call, is_full=is_full):
        if model.capabilities.cuts_silently and (is_full or not call.job.context.limits.context):
            call.job.warn_of_window(small_window(model, "The history was compacted to fit"))
        return Compaction(summary)
    try:
        return await request_reply(call)
    except ContextFullError:
        # The window was unknown, or the estimate was too low.
        if summary := await compact(call, is_full=True):
            return Compaction(summary)
        raise


def _replayed_request(job: Job, lookup: CacheLookup) -> events.Requested:
    job.leave_queue()
    usage = usage_from(lookup.replay(started := job.now())["usage"])
    model, is_reused = lookup.entry.model, lookup.is_from_original
    return job.emit(
        events.Requested, started, model, usage, 0.0, replayed=not is_reused, reused=is_reused
    )


def _is_signed_for(call: ModelCall, entry: CacheEntry) -> bool:
    """Signatures hold for one exact request, and the date or agentbook's wording may differ."""
    prefix = digest(entry.model, call.settings.prefix)
    return (prefix, call.history.id) == (entry.prefix, entry.history.id)


def _replayed_compaction(call: ModelCall, lookup: CacheLookup) -> Compaction:
    _replayed_request(call.job, lookup)
    value = dict(lookup.entry.value)
    if not _is_signed_for(call, lookup.entry):
        (value["summary"],) = unsigned([value["summary"]])
    return Compaction(cast(CachedCompaction, value), lookup.is_from_recording)


def _replayed(call: ModelCall, lookup: CacheLookup) -> ModelResult:
    requested, value = _replayed_request(call.job, lookup), lookup.entry.value
    return ModelResult(
        Reply(value["content"], value["stop_reason"], value["refusal_category"]),
        call.history.without_thinking() if value["strips_thinking"] else call.history,
        requested,
        is_from_recording=lookup.is_from_recording,
        is_followed_by_message=value.get("is_followed_by_message", False),
        is_signed=_is_signed_for(call, lookup.entry),
        replayed=lookup.entry,
    )


def _replayed_steering(job: Job, value: Json) -> UserMessages:
    if "cancelled_with" in value:
        job.leave_queue()
        raise HaltWithText("cancelled", events.CANCELLED_BY_USER, value["cancelled_with"])
    for text in value["messages"]:
        # When the notebook is run again, its own `tell` may have come before this point.
        if text in job.inbox:
            job.inbox.remove(text)
        else:
            job.emit(events.Messaged, text)
    return UserMessages(value["messages"])


async def _report_miss(call: ModelCall, lookup: CacheLookup) -> None:
    """Say why a request goes to the model, where the user may have counted on replay."""
    job, replay, new = call.job, call.job.context.replay, lookup.entry
    leaves_recording = call.is_expected_in_recording and replay.cache.has_recording
    starts_run = replay.mode == "on" and call.is_first and job.parent is None
    if not (replay.mode == "strict" or leaves_recording or starts_run):
        return
    cached = await in_thread(partial(replay.cache.entries_of, new.key.task, job.context.store))
    sentence, _, diff = explain_miss(new, cached).partition("\n")
    if replay.mode == "strict":
        problem = f"Replay is strict, and this request is new. {sentence}"
        raise Halt("failed", f"{problem} Undo that, or use `--replay on`.\n{diff}".rstrip())
    if leaves_recording:
        problem = f"This request is not in the recording, so {call.settings.model.name} answers it."
        job.note("warning", f"{problem} {sentence}")
    elif any(entry.history.id == new.history.id for entry in cached):
        job.note("replay", f"This prompt was sent before, and is not replayed. {sentence}")
