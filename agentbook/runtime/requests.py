"""Getting one good response out of a model: the queue, spending, retries and stop reasons."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from agentbook.core import events
from agentbook.core.messages import Json, calls_in, reminder, text_of
from agentbook.core.protocols import WAYS_ON, Meter, ModelError, Reply, Request, StaleThinkingError
from agentbook.core.usage import Usage
from agentbook.models.catalog import LOCAL, OFFLINE
from agentbook.runtime.bridge import in_thread
from agentbook.runtime.differences import difference
from agentbook.runtime.gate import wait_after
from agentbook.runtime.head_start import HeadStart
from agentbook.runtime.job import Halt, Job
from agentbook.runtime.replay import Cue, cue_for

if TYPE_CHECKING:
    from agentbook.runtime.agent import Agent

MAX_TOKENS = 32_000
RAISED_MAX_TOKENS = 64_000
DISMISSAL_SECONDS = 1.0

ENDINGS = ("end_turn", "stop_sequence", "tool_use")
PAUSES = ("pause_turn", "compaction")
TRUNCATIONS = {
    "max_tokens": "The answer was cut at the model's max_tokens. Ask for less at a time.",
    "model_context_window_exceeded": "The answer was cut at the model's context window. " + WAYS_ON,
}


async def next_response(agent: "Agent") -> tuple[list[Json], bool]:
    """Add the model's next response to the history. Returns it, and whether it is the last."""
    if agent.history.last and agent.history.last["role"] == "assistant":
        # Current models reject a request that ends in their own words.
        agent.tell(reminder("Go on."))
    may_nudge = True
    while True:
        agent.count_turn()
        reply = await _taped_reply(agent)
        _check(reply, agent.model.name)
        # Calls under any other stop reason may be cut short: they are neither run nor kept.
        calls_stand = reply.stop_reason == "tool_use"
        content = [block for block in reply.content if calls_stand or block["type"] != "tool_use"]
        agent.say(content, scripted=False)
        if reply.stop_reason in TRUNCATIONS:
            raise Halt("limited", TRUNCATIONS[reply.stop_reason])
        if reply.stop_reason in PAUSES:
            continue
        if calls_in(content) or text_of(content):
            return content, not calls_in(content)
        if not may_nudge:
            raise Halt(
                "failed", f"{agent.model.name} gave an empty answer twice. Reword the prompt."
            )
        may_nudge = False
        agent.tell(reminder("Your reply was empty. Give your answer."))


def _check(reply: Reply, model: str) -> None:
    if reply.stop_reason == "refusal":
        category = f" ({reply.refusal_category})" if reply.refusal_category else ""
        raise Halt("failed", f"{model} declined this request{category}. Reword it.")
    if reply.stop_reason not in (*ENDINGS, *PAUSES, *TRUNCATIONS):
        raise Halt(
            "failed",
            f"{model} stopped early ({reply.stop_reason}). None of its calls were run. Try again.",
        )


async def _taped_reply(agent: "Agent") -> Reply:
    cue = await cue_for(agent, "response", stored=True, recorded=True)
    was_played, agent.is_played = agent.is_played, False
    if cue.is_found and cue.take.value:
        return _replayed(agent, cue)
    if cue.is_found:
        # It was dismissed before this answer came, and in all likelihood is about to be again.
        agent.leave_queue(agent.brief.definition.timeout)
        seconds = cue.take.seconds
        cue.keep({}, seconds)
        await asyncio.sleep(seconds + DISMISSAL_SECONDS)
    await _check_new(agent, cue, was_played=was_played)
    before, started = agent.history, agent.now()
    try:
        reply = await _whole_reply(agent)
    except asyncio.CancelledError:
        if _is_dismissed(agent):
            cue.keep({}, agent.now() - started)
        elif not agent.stands.is_set():
            agent.tree.replay.tape.release([cue.take])
        raise
    last = agent.last_request
    assert last
    value = {
        "content": reply.content,
        "stop_reason": reply.stop_reason,
        "refusal_category": reply.refusal_category,
        "usage": asdict(last.usage),
        "strips_thinking": agent.history is not before,
    }
    cue.keep(value, last.at - last.started)
    return reply


def _replayed(agent: "Agent", cue: Cue) -> Reply:
    agent.leave_queue(agent.brief.definition.timeout)
    value = cue.play(started := agent.now())
    agent.is_played = cue.is_recorded
    if value["strips_thinking"]:
        agent.history = agent.history.without_thinking()
    used = (cue.take.model, Usage(**value["usage"]), 0.0)
    agent.emit(events.Requested(agent.key, agent.now(), started, *used, replayed=True))
    return Reply(value["content"], value["stop_reason"], value["refusal_category"])


async def _check_new(agent: "Agent", cue: Cue, *, was_played: bool) -> None:
    """Say why a request goes to the model, where the user may have counted on replay."""
    replay, is_first = agent.tree.replay, not agent.has_responded
    leaves_recording = was_played or (is_first and getattr(agent.parent, "is_played", True))
    leaves_recording &= replay.tape.has_recording
    starts_run = replay.mode == "on" and is_first and agent.parent is None
    if not (replay.mode == "strict" or leaves_recording or starts_run):
        return
    journal, new = agent.tree.site.journal, cue.take
    taped = await in_thread(partial(replay.tape.takes_of, new.slot.task, journal))
    sentence, _, lines = difference(new, taped).partition("\n")
    if replay.mode == "strict":
        problem = f"Replay is strict, and this request is new. {sentence} Undo that, or use"
        raise Halt("failed", f"{problem} `--replay on`.\n{lines}".rstrip())
    if leaves_recording:
        problem = f"This request is not in the recording, so {agent.model.name} answers it."
        agent.note("warning", f"{problem} {sentence}")
    elif any(take.history.id == new.history.id for take in taped):
        agent.note("replay", f"This prompt was sent before, and is not replayed. {sentence}")


def _is_dismissed(job: Job | None) -> bool:
    return job is not None and (job.is_dismissed or _is_dismissed(job.parent))


async def _whole_reply(agent: "Agent") -> Reply:
    reply = await _with_retries(agent, MAX_TOKENS)
    if reply.stop_reason == "max_tokens" and (
        calls_in(reply.content) or not text_of(reply.content)
    ):
        agent.emit(
            events.Retrying(agent.key, agent.now(), "The response was cut at max_tokens.", 0)
        )
        return await _with_retries(agent, RAISED_MAX_TOKENS)
    return reply


async def _with_retries(agent: "Agent", max_tokens: int) -> Reply:
    retries, may_strip = 0, True
    while True:
        try:
            return await _try_once(agent, max_tokens)
        except ModelError as error:
            if isinstance(error, StaleThinkingError) and may_strip:
                agent.history, may_strip = agent.history.without_thinking(), False
                continue
            if retries >= min(error.retries, agent.tree.limits.retries):
                tries = f" Tried {retries + 1} times." if retries else ""
                raise Halt("failed", f"{error}{tries}") from None
            wait = wait_after(error, retries)
            agent.emit(events.Retrying(agent.key, agent.now(), str(error), wait))
        retries += 1
        await asyncio.sleep(wait)


@asynccontextmanager
async def _cache_warmed(agent: "Agent") -> AsyncIterator[Callable[[], None]]:
    """Of runs that start alike, one goes first. Its prefix is cached once its response begins."""
    start = (
        agent.model.name,
        agent.prefix,
        agent.brief.definition.effort,
        agent.brief.memory.history.id,
    )
    own = asyncio.Event()
    try:
        if agent.parent is None and agent.model.is_live:
            first = agent.tree.batch.warming.setdefault(start, own)
            if first is not own:
                await first.wait()
        yield own.set
    finally:
        own.set()


async def _try_once(agent: "Agent", max_tokens: int) -> Reply:
    head_start, reply = HeadStart(agent), None
    try:
        reply = await _send(agent, max_tokens, head_start.take)
    finally:
        if reply is None or reply.stop_reason != "tool_use":
            await head_start.withdraw()
    if reply.stop_reason == "schema_enforcement_failed":
        raise ModelError("The response did not fit its tool's schema.", retries=2)
    return reply


async def _send(agent: "Agent", max_tokens: int, called: Callable[[Json], None]) -> Reply:
    tree, definition = agent.tree, agent.brief.definition
    if agent.parent is None and (wait := tree.gate.shut_for) >= 1:
        agent.emit(events.Retrying(agent.key, agent.now(), "The book is rate-limited.", wait))
    # Only the request is inside the gate. A parent that waits for its children is not.
    passage = tree.gate.passage(agent.model.name, tree.limits.retries)
    async with _cache_warmed(agent) as began, passage:
        is_free = agent.model.name == OFFLINE or agent.model.name.startswith(LOCAL)
        if tree.batch.spent >= tree.limits.usd and not is_free:
            raise Halt("limited", tree.limits.reached("usd"))
        agent.leave_queue(definition.timeout)
        request = Request(
            agent.system,
            agent.kit.specs,
            agent.history.messages(),
            max_tokens,
            definition.effort,
            tree.limits.idle,
        )
        meter = tree.in_flight[agent.key] = Meter(agent.now(), began, called)
        try:
            return await agent.model.respond(request, meter)
        finally:
            tree.batch.spent += meter.cost or 0
            used = (agent.model.name, meter.usage, meter.cost)
            agent.last_request = events.Requested(agent.key, agent.now(), meter.started, *used)
            agent.emit(agent.last_request)
            del tree.in_flight[agent.key]
