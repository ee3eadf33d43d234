#!/usr/bin/env python3
# /// script
# requires-python = ">=3.11"
# dependencies = ["aiohttp>=3.10", "pillow"]
# ///
"""A strict, deterministic stand-in for the Anthropic Messages API, on loopback only.

The newest user text decides the answer:

    FANOUT n [rest]   n delegation calls in one response
    CHAIN n [rest]    n delegation calls, one per turn
    CALL json         the given calls: a list of responses, each a list of [tool, input];
                      `$AGENT` stands for the first agent id that a result mentioned.
                      The last text is then "results: " and the results as JSON.
    SLEEP seconds     an echo, that much later
    WRITE tokens      a text of that many tokens, or as many as max_tokens allows
    BREAK tokens      the same, but the stream ends before the message does
    anything else     a text that echoes the prompt

`rest` is added to each child's prompt, so `FANOUT 3 FANOUT 2` makes a tree. Once the calls
are answered, the last text is "done: N results", counting the results that are not errors.

With --rules, agentbook's `offline` rules decide it instead, so that any notebook can run over HTTP.

With --thinking, each answer opens with a thinking block whose signature is bound to the system
prompt, the tools and the earlier messages, and a request that breaks the binding is rejected.
The rules follow the API's documents and the SDK's types; none was tried on the real API.

GET /log lists the requests, each with the `usage` that it is billed for (`?bodies=0` for times
only), and GET /stats sums them up.
POST /reset forgets them, and sets any options in its JSON body. POST /script takes a list of
answers for the next valid requests:

    {"status", "message", "headers"}   an error; "error_code" adds one, "body" replaces the body
    {"raw"}                            a stream's exact text, or with "content_type" another body;
                                       "then" is "hang" or "drop" for a body that never ends well;
                                       "chunk" is how many bytes are sent at a time
    {"content", "stop_reason", ...}    fields of a message; thinking with no signature is signed
    {"exception"}                      on Bedrock, a stream that ends in this exception

An answer with "for" waits for a response of the agent whose system prompt has that text.

The paths of Foundry, Vertex, Bedrock and Bedrock's Mantle (under /mantle) are served too, each with
its own model ids, web tools and size limit. Bedrock's stream is binary, and has no pings. With
--gateway, streams have the faults of real gateways: tool calls come under `end_turn`, and
`data: [DONE]` follows the message.

Not modelled: toolsets, caching, a second result for a `running` call.
"""

import argparse
import asyncio
import base64
import hashlib
import io
import json
import random
import re
import struct
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import model_rules
from aiohttp import web

Json = dict[str, Any]
Turn = tuple[int, str, list[Json]]  # index in `messages`, role, content blocks

DIRECTIVE = re.compile(r"\b(FANOUT|CHAIN) (\d{1,5})\b(.*)")
SLEEP = re.compile(r"SLEEP (\d+(?:\.\d+)?)")
LONG = re.compile(r"\b(WRITE|BREAK) (\d+)")
AGENT_ID = re.compile(r"agent-[0-9a-f]+")
INJECTED_TAGS = "system-reminder|task-notification|earlier-messages|summary"
INJECTED = re.compile(rf"<({INJECTED_TAGS})>.*?</\1>", re.DOTALL)
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
TOOL_ID = re.compile(r"[a-zA-Z0-9_-]+")
BASE64 = re.compile(rb'"data": ?"[A-Za-z0-9+/=]{1000,}"')
IMAGE_TOKENS = 1600
DELEGATION_TOOLS = ("Task", "Agent", "task", "delegate")
BLANKS: Json = {"integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}
FAULTS = ("429", "529", "500", "error", "drop")
ERRORS = {
    400: "invalid_request_error",
    429: "rate_limit_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    500: "api_error",
    529: "overloaded_error",
}
MAX_REQUEST_MB = {"anthropic": 32, "bedrock": 20, "mantle": 20, "vertex": 30}
MODEL_IDS = {
    "anthropic": r".+",
    "bedrock": r"(global|us|eu|apac|jp|au)\.anthropic\.claude-"
    r"(.+-\d{8}-v\d:0|opus-4-6-v1|sonnet-4-6|opus-4-[78]|[a-z]+-[5-9](-\d)?)",
    "mantle": r"anthropic\.claude-[a-z]+-\d(-\d)?",
    "vertex": r"claude-[a-z]+-\d(-\d)?(@\d{8})?",
}
BEFORE_4_7 = re.compile(r"claude-(3|[a-z]+-4(?!-[78]))")
BEFORE_4_6 = re.compile(r"claude-(3|[a-z]+-4(?!-[678]))")
DONE = b"event: data\ndata: [DONE]\n\n"


class InvalidRequestError(Exception):
    """A request that the real API answers with status 400."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidRequestError(message)


def refuse_constant(name: str) -> None:
    raise InvalidRequestError(f"The request body is not valid JSON: {name}")


def tokens_in(raw: bytes) -> int:
    """Four bytes are a token, but an image costs the same however long its base64 is."""
    text, images = BASE64.subn(b"", raw)
    return len(text) // 4 + IMAGE_TOKENS * images


def blocks_of(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def turns_of(messages: list[Json]) -> list[Turn]:
    """Check each message, joining neighbours of one role as the API does."""
    turns: list[Turn] = []
    for index, message in enumerate(messages):
        role, content = message["role"], message["content"]
        require(role in ("user", "assistant", "system"), f"messages.{index}: Unexpected role")
        if not content and role == "assistant" and index == len(messages) - 1:
            continue
        require(content, f"messages.{index}: all messages must have non-empty content")
        if turns and turns[-1][1] == role:
            turns[-1][2].extend(blocks_of(content))
        else:
            turns.append((index, role, blocks_of(content)))
    return turns


def check_pairing(turns: list[Turn]) -> None:
    """Every tool call has one result, at the start of the next turn, and nothing else does."""
    seen: set[str] = set()
    waiting: set[str] = set()
    for index, role, blocks in [*turns, (turns[-1][0] + 1, "user", [])]:
        at = f"messages.{index}"
        results = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
        calls = [b["id"] for b in blocks if b["type"] == "tool_use"]
        require(role == "user" or not results, f"{at}: `tool_result` needs the `user` role")
        require(role == "assistant" or not calls, f"{at}: `tool_use` needs the `assistant` role")
        unknown = ", ".join(sorted(set(results) - waiting))
        require(not unknown, f"{at}: unexpected `tool_use_id` in `tool_result` blocks: {unknown}")
        require(len(set(results)) == len(results), f"{at}: each tool_use must have a single result")
        leading = {b.get("tool_use_id") for b in blocks[: len(results)]}
        missing = ", ".join(sorted(waiting - leading))
        require(
            not missing,
            f"messages.{index - 1}: `tool_use` ids were found without `tool_result` blocks "
            f"immediately after: {missing}. Each `tool_use` block must have a corresponding "
            "`tool_result` block in the next message.",
        )
        waiting = set(calls)
        unique = len(waiting) == len(calls) and waiting.isdisjoint(seen)
        require(unique, f"{at}: `tool_use` ids must be unique")
        seen |= waiting


def signature(body: Json, turns: list[Turn], before: Sequence[Json] = ()) -> str:
    """What a thinking block is bound to: `turns`, and the blocks `before` it in its own turn.

    Cache marks and thinking do not count.
    """

    def bare(items: list[Json]) -> list[Json]:
        kept = (item for item in items if item.get("type") != "thinking")
        return [{k: v for k, v in item.items() if k != "cache_control"} for item in kept]

    prefix = [blocks_of(body.get("system") or []), body.get("tools") or []]
    prefix += [blocks for *_, blocks in turns]
    if before and turns[-1][1] == "assistant":
        prefix[-1] = [*prefix[-1], *before]
    elif bare(list(before)):
        prefix.append(list(before))
    return hashlib.sha256(json.dumps([*map(bare, prefix)], sort_keys=True).encode()).hexdigest()


def check_thinking(body: Json, turns: list[Turn]) -> None:
    for position, (index, _, blocks) in enumerate(turns):
        for at in (at for at, block in enumerate(blocks) if block["type"] == "thinking"):
            require(
                blocks[at]["signature"] == signature(body, turns[:position], blocks[:at]),
                f"messages.{index}: the `thinking` block is bound to a different conversation",
            )


def check_input_schema(index: int, schema: Json) -> None:
    at = f"tools.{index}.custom.input_schema"
    require(schema.get("type") == "object", f"{at}.type: Input should be 'object'")
    require(
        not schema.keys() & {"oneOf", "allOf", "anyOf"},
        f"{at}: input_schema does not support oneOf, allOf, or anyOf at the top level",
    )
    pattern = r"[a-zA-Z0-9_.-]{1,64}"
    require(
        all(re.fullmatch(pattern, key) for key in schema.get("properties", {})),
        f"{at}.properties: Property keys should match pattern '^{pattern}$'",
    )


def check_web_tools(tools: list[Json], cloud: str) -> None:
    for tool in (tool for tool in tools if tool.get("type", "").startswith("web_")):
        kind = tool["type"]
        is_served = cloud == "anthropic" or (cloud, kind) == ("vertex", "web_search_20250305")
        require(is_served, f"tools: {kind} is not available on this platform")
        is_direct = kind[-8:] < "2026" or tool.get("allowed_callers") == ["direct"]
        require(is_direct, f'tools: without code execution, {kind} needs the caller "direct"')
        for domain in tool.get("allowed_domains") or ():
            is_valid = re.fullmatch(r"[^*/:\s]+(/.*)?", domain)
            require(is_valid, f"tools: allowed_domains has the invalid domain {domain}")


def check_images(blocks: list[Json], model: str, cloud: str) -> None:
    if not (images := [block["source"]["data"] for block in blocks if block["type"] == "image"]):
        return
    from PIL import Image

    most = 100 if BEFORE_4_6.search(model) else 600
    require(len(images) <= most, f"too much media: {len(images)} images > {most}")
    side, megabytes = 2000 if len(images) > 20 else 8000, 10 if cloud == "anthropic" else 5
    for data in set(images):
        require(len(data) <= megabytes * 2**20, f"image exceeds {megabytes} MB maximum")
        size = Image.open(io.BytesIO(base64.b64decode(data))).size
        require(max(size) <= side, f"image dimensions exceed max allowed size: {side} pixels")


def check_cloud(body: Json, cloud: str) -> None:
    require(re.fullmatch(MODEL_IDS[cloud], body["model"]), "The model identifier is invalid.")
    if cloud == "bedrock" and BEFORE_4_7.search(body["model"]):
        require(body["anthropic_version"] == "bedrock-2023-05-31", "Invalid API version")
    check_web_tools(body.get("tools") or [], cloud)


def before_thinking(turns: list[Turn]) -> Iterator[Json]:
    for *_, blocks in turns:
        places = [at for at, block in enumerate(blocks) if block["type"].endswith("thinking")]
        yield from blocks[: max(places, default=0)]


def validate(body: Json, cloud: str = "anthropic") -> list[Turn]:
    for field in ("model", "max_tokens", "messages"):
        require(body.get(field) is not None, f"{field}: Field required")
    require(body["max_tokens"] >= 0, "max_tokens: Input should not be negative")
    for field in ("temperature", "top_p", "top_k"):
        require(field not in body, f"{field}: Extra inputs are not permitted")
    choice = (body.get("tool_choice") or {}).get("type")
    require(choice not in ("any", "tool"), "tool_choice: this model cannot be forced to use a tool")
    tools = body.get("tools") or []
    names = [tool["name"] for tool in tools]
    for index, name in enumerate(names):
        problem = f"tools.{index}.custom.name: String should match pattern '^{TOOL_NAME.pattern}$'"
        require(TOOL_NAME.fullmatch(name), problem)
        if "input_schema" in tools[index]:
            check_input_schema(index, tools[index]["input_schema"])
    require(len(set(names)) == len(names), "tools: Tool names must be unique.")
    turns = turns_of(body["messages"])
    require(turns, "messages: at least one message is required")
    check_cloud(body, cloud)
    check_pairing(turns)
    check_thinking(body, turns)
    blocks = blocks_of(body.get("system") or []) + [b for *_, content in turns for b in content]
    for result in [b for b in blocks if b["type"] == "tool_result"]:
        content = result.get("content")
        require(content or not result.get("is_error"), "content cannot be empty if `is_error`")
        blocks += content if isinstance(content, list) else []
    for blank in (b for b in blocks if b["type"] == "text" and not b["text"].strip()):
        is_signed_for = blank["text"] and any(blank is b for b in before_thinking(turns))
        require(is_signed_for, "messages: text content blocks must be non-empty")
    for call in (b for b in blocks if b["type"] == "tool_use" and "claude" in body["model"]):
        problem = f"tool_use.id: String should match pattern '^{TOOL_ID.pattern}$'"
        require(TOOL_ID.fullmatch(call["id"]), problem)
    check_images(blocks, body["model"], cloud)
    marks = sum(bool(item.get("cache_control")) for item in (body, *tools, *blocks))
    require(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")
    return turns


def newest_prompt(turns: list[Turn]) -> tuple[str, list[Json]]:
    """The newest user text that no framework injected, and the tool results after it."""
    results: list[Json] = []
    for _, role, blocks in reversed(turns):
        text = "\n".join(b["text"] for b in blocks if b["type"] == "text")
        if role == "user" and (prompt := INJECTED.sub("", text).strip()):
            return prompt, results
        results[:0] = [b for b in blocks if b["type"] == "tool_result"]
    return "", results


def fill(schema: Json, prompt: str, extra: Json) -> Json:
    """Input for a delegation tool: `worker` as its agent type, the prompt in its text fields."""
    values: Json = {}
    for name, field in schema.get("properties", {}).items():
        if name in extra:
            values[name] = extra[name]
        elif name in ("subagent_type", "agent_type", "subagent", "agent"):
            values[name] = "worker"
        elif name in schema.get("required", ()) or name == "prompt":
            values[name] = field.get("enum", [BLANKS.get(str(field.get("type")), prompt)])[0]
    return values


def scripted(script: str, results: list[Json], key: str) -> list[Json]:
    """The next response of a CALL script, or its closing text."""
    report = json.dumps([{k: r.get(k) for k in ("content", "is_error")} for r in results])
    if agent := AGENT_ID.search(report):
        script = script.replace("$AGENT", agent[0])
    answered = len(results)
    for calls in json.JSONDecoder().raw_decode(script)[0]:
        if answered < len(calls):
            return [
                {"type": "tool_use", "id": f"toolu_{key}{number:05}", "name": name, "input": given}
                for number, (name, given) in enumerate(calls)
            ]
        answered -= len(calls)
    return [{"type": "text", "text": f"results: {report}"}]


def answer(body: Json, turns: list[Turn], key: str, extra: Json) -> list[Json]:
    prompt, results = newest_prompt(turns)
    if body.get("tool_choice") == {"type": "none"}:
        return [{"type": "text", "text": f"so far: {len(results)} results"}]
    before, call, script = prompt.partition("CALL [")
    if call and not DIRECTIVE.search(before):
        return scripted("[" + script, results, key)
    tool = next((t for t in body.get("tools") or [] if t["name"] in DELEGATION_TOOLS), None)
    if tool and (match := DIRECTIVE.search(prompt)) and len(results) < int(match[2]):
        stop = int(match[2]) if match[1] == "FANOUT" else len(results) + 1
        return [
            {
                "type": "tool_use",
                "id": f"toolu_{key}{number:05}",
                "name": tool["name"],
                "input": fill(tool["input_schema"], f"subtask {number}{match[3]}", extra),
            }
            for number in range(len(results), stop)
        ]
    good = sum(not r.get("is_error") and r.get("status") != "failed" for r in results)
    return [{"type": "text", "text": f"done: {good} results" if results else f"echo: {prompt}"}]


async def by_rules(body: Json) -> list[Json]:
    from agentbook.core.protocols import Meter, Request
    from agentbook.models.offline.model import Offline

    system = "".join(block["text"] for block in body.get("system", []))
    request = Request(system, body.get("tools", []), body["messages"], 0, None, 0)
    return (await Offline(0).respond(request, Meter(0, print, print))).content


def split(text: str, count: int) -> list[str]:
    return [text[len(text) * i // count : len(text) * (i + 1) // count] for i in range(count)]


def sse(kind: str, **fields: object) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def events(message: Json, options: argparse.Namespace) -> Iterator[tuple[float, bytes]]:
    """The stream for a message, as (seconds to pause first, event)."""
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield 0, sse("message_start", message=message | opening)
    yield 0, sse("ping")
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            yield 0, sse("content_block_start", index=index, content_block=block | {"text": ""})
            for part in split(block["text"], options.tokens):
                delta = {"type": "text_delta", "text": part}
                yield options.token_gap, sse("content_block_delta", index=index, delta=delta)
        elif block["type"] == "thinking":
            unsigned = block | {"signature": ""}
            yield 0, sse("content_block_start", index=index, content_block=unsigned)
            delta = {"type": "signature_delta", "signature": block["signature"]}
            yield options.thinking_gap, sse("content_block_delta", index=index, delta=delta)
        elif block["type"] == "compaction" and "signature" not in block:
            empty = {"type": "compaction", "content": None}
            yield 0, sse("content_block_start", index=index, content_block=empty)
            delta = block | {"type": "compaction_delta"}
            yield 0, sse("content_block_delta", index=index, delta=delta)
        elif block["type"] != "tool_use":
            yield 0, sse("content_block_start", index=index, content_block=block)
        else:
            yield 0, sse("content_block_start", index=index, content_block=block | {"input": {}})
            for part in split(json.dumps(block["input"]), 2):
                delta = {"type": "input_json_delta", "partial_json": part}
                yield options.call_gap / 2, sse("content_block_delta", index=index, delta=delta)
        yield 0, sse("content_block_stop", index=index)
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": message["stop_sequence"]}
    delta["stop_details"] = message.get("stop_details")
    if options.gateway and delta["stop_reason"] == "tool_use":
        delta["stop_reason"] = "end_turn"
    yield 0, sse("message_delta", delta=delta, usage=message["usage"])
    yield 0, sse("message_stop") + (DONE if options.gateway else b"")


def aws_frame(headers: dict[str, str], payload: Json) -> bytes:
    """One message of AWS's binary event stream. The 7 says that a header's value is a string."""
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(head) + len(body) + 16, len(head))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def for_bedrock(
    stream: list[tuple[float, bytes]], exception: str | None
) -> Iterator[tuple[float, bytes]]:
    for pause, event in stream[: len(stream) // 2] if exception else stream:
        if not event.startswith(b"event: ping"):
            chunk = {"bytes": base64.b64encode(event.partition(b"data: ")[2]).decode()}
            yield pause, aws_frame({":message-type": "event", ":event-type": "chunk"}, chunk)
    if exception:
        headers = {":message-type": "exception", ":exception-type": exception}
        yield 0, aws_frame(headers, {"message": "Scripted"})


def cloud_of(path: str) -> str:
    clouds = {"model": "bedrock", "mantle": "mantle", "projects": "vertex"}
    return clouds.get(path.split("/")[1], "anthropic")


def scripted_error(given: Json, key: str) -> web.Response:
    fields = {"type": ERRORS.get(given["status"]), "message": given.get("message", "Scripted")}
    if "error_code" in given:
        fields["details"] = {"error_code": given["error_code"]}
    body = given.get("body", {"type": "error", "error": fields, "request_id": f"req_{key}"})
    headers = {"request-id": f"req_{key}"} | given.get("headers", {})
    return web.json_response(body, status=given["status"], headers=headers)


async def scripted_body(request: web.Request, given: Json) -> web.StreamResponse:
    response = web.StreamResponse(headers=given.get("headers"))
    response.content_type = given.get("content_type", "text/event-stream")
    await response.prepare(request)
    raw = given["raw"].encode()
    for start in range(0, len(raw), size := given.get("chunk", len(raw) or 1)):
        await response.write(raw[start : start + size])
        await asyncio.sleep(0.0005 if "chunk" in given else 0)
    if given.get("then") == "hang":
        await asyncio.Event().wait()
    if given.get("then") == "drop" and request.transport:
        await asyncio.sleep(0.02)
        request.transport.close()
    return response


def error(status: int, message: str, key: str, wait: float = 1) -> web.Response:
    detail = {"type": ERRORS[status], "message": message}
    headers = {"request-id": f"req_{key}"} | ({"retry-after": str(wait)} if status == 429 else {})
    body = {"type": "error", "error": detail, "request_id": f"req_{key}"}
    return web.json_response(body, status=status, headers=headers)


class Server:
    def __init__(self, options: argparse.Namespace) -> None:
        self.defaults = self.options = options
        self.script: list[Json] = []
        self.requests: list[Json] = []
        self.attempts: Counter[str] = Counter()
        self.active = self.peak = 0

    def draw_fault(self, turns: list[Turn]) -> str | None:
        """Depends on the seed, the prompt, its turn and the attempt, never on the order of arrival.

        The whole body would not do: it holds the date, and a `max_tokens` that depends on timing.
        """
        key = f"{newest_prompt(turns)[0]} {len(turns)}"
        self.attempts[key] += 1
        dice = random.Random(f"{self.options.seed} {key} {self.attempts[key]}")
        return dice.choice(self.options.faults) if dice.random() < self.options.fault_rate else None

    async def messages(self, request: web.Request) -> web.StreamResponse:
        entry: Json = {"arrived": time.time(), "finished": None, "status": None, "fault": None}
        kept = ("anthropic-beta", "user-agent", "authorization")
        entry |= {"path": request.path, "headers": {k: request.headers.get(k) for k in kept}}
        self.requests.append(entry)
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            response = await self.respond(request, entry)
            entry["status"] = response.status
            return response
        finally:  # a client that hung up leaves the status None
            self.active -= 1
            entry["finished"] = time.time()

    async def respond(self, request: web.Request, entry: Json) -> web.StreamResponse:
        raw = await request.read()
        key = hashlib.sha256(raw).hexdigest()[:19]
        entry |= {"bytes": len(raw), "body": raw.decode(errors="replace")}
        cloud = cloud_of(request.path)
        if len(raw) > MAX_REQUEST_MB[cloud] * 10**6:
            entry |= {"body": None, "rejected": "Request exceeds the maximum size"}
            return error(413, entry["rejected"], key)
        try:
            body = entry["body"] = json.loads(raw, parse_constant=refuse_constant)
            if b"\\ud" in raw:
                is_valid = not re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False))
                require(is_valid, "The request body is not valid JSON: lone surrogate in string")
            if "model" in request.match_info:
                body["model"] = request.match_info["model"]
            tokens = tokens_in(raw)
            require(tokens <= self.options.context, "prompt is too long")
            turns = validate(body, cloud)
            betas = request.headers.get("anthropic-beta")
            sizes = tokens, self.options.context
            for problem in model_rules.problems_of(body, betas, *sizes):
                raise InvalidRequestError(problem)
            content = answer(body, turns, key, self.options.call_input)
        except (InvalidRequestError, AttributeError, LookupError, TypeError, ValueError) as problem:
            known = isinstance(problem, InvalidRequestError)
            entry["rejected"] = str(problem) if known else f"Malformed request: {problem!r}"
            return error(400, entry["rejected"], key)
        if self.options.rules:
            content = await by_rules(body)
        is_due = self.script and self.script[0].get("for", "") in str(body.get("system"))
        is_summary = "compaction" in body and self.script and "for" in self.script[0]
        given = self.script.pop(0) if is_due and not is_summary else {}
        given = model_rules.overrides_for(body, tokens) | given
        if "status" in given:
            return scripted_error(given, key)
        if "raw" in given:
            return await scripted_body(request, given)
        for at, block in enumerate(given.get("content", ())):
            if block["type"] == "thinking":
                block.setdefault("signature", signature(body, turns, given["content"][:at]))
        fault = entry["fault"] = self.draw_fault(turns)
        if fault and fault.isdigit():
            return error(int(fault), "Injected fault", key, self.options.retry_after)
        is_text = content[0]["type"] == "text"
        if is_text:
            content[0]["text"] = content[0]["text"].ljust(self.options.tokens, ".")
        output = self.options.tokens if is_text else 2 * len(content)
        nap = (
            SLEEP.search(text) if (text := content[0].get("text", "")).startswith("echo") else None
        )
        stop_reason = "end_turn" if is_text else "tool_use"
        if long := LONG.search(text) if text.startswith("echo") else None:
            output = min(int(long[2]), body["max_tokens"])
            content[0]["text"] = "".join(f"{number % 1000:03} " for number in range(output))
            stop_reason = "max_tokens" if output < int(long[2]) else stop_reason
        if self.options.thinking:
            thought = {"type": "thinking", "thinking": "", "signature": signature(body, turns)}
            content.insert(0, thought)
        message = {
            "id": f"msg_{key}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": {"input_tokens": tokens, "output_tokens": output},
        }
        is_first = re.match(r"echo: subtask 0\b", text)
        seconds = float(nap[1]) if nap else self.options.first_sleeps if is_first else 0
        await asyncio.sleep(self.options.latency + seconds)
        entry["usage"] = (message | given)["usage"]
        stream = list(events(message | given, self.options))
        if long and long[1] == "BREAK":
            del stream[-3:]
        is_streamed = body.get("stream") or cloud == "bedrock"
        if cloud == "bedrock":
            stream = list(for_bedrock(stream, given.get("exception")))
        if not is_streamed:
            if fault == "error":
                return error(529, "Injected fault", key)
            whole = json.dumps(message).encode()
            stream = [(sum(pause for pause, _ in stream), whole[:40]), (0, whole[40:])]
        if fault:
            stream = stream[: len(stream) // 2]
        if fault == "error":
            stream.append((0, sse("error", error={"type": ERRORS[529], "message": "Overloaded"})))
        response = web.StreamResponse(headers={"request-id": f"req_{key}"})
        response.content_type = "text/event-stream" if is_streamed else "application/json"
        if cloud == "bedrock":
            response.content_type = "application/vnd.amazon.eventstream"
        pending: list[bytes] = []  # events with no pause between them share a write
        for pause, data in stream:
            if pause and pending:
                await response.prepare(request)
                await response.write(b"".join(pending))
                pending.clear()
            if pause:
                await asyncio.sleep(pause)
            pending.append(data)
        await response.prepare(request)
        await response.write(b"".join(pending))
        if fault == "drop" and request.transport:
            request.transport.close()
        return response

    async def log(self, request: web.Request) -> web.Response:
        hide = {"body": None} if request.query.get("bodies") == "0" else {}
        return web.json_response([entry | hide for entry in self.requests])

    async def stats(self, _: web.Request) -> web.Response:
        summary = {
            "requests": len(self.requests),
            "active": self.active,
            "peak_concurrency": self.peak,
            "bytes_received": sum(entry.get("bytes", 0) for entry in self.requests),
            "statuses": Counter(str(entry["status"]) for entry in self.requests),
            "faults": Counter(entry["fault"] for entry in self.requests if entry["fault"]),
            "rejections": [entry["rejected"] for entry in self.requests if "rejected" in entry],
        }
        return web.json_response(summary)

    async def add_script(self, request: web.Request) -> web.Response:
        self.script += await request.json()
        return web.json_response({})

    async def reset(self, request: web.Request) -> web.Response:
        changes = await request.json() if request.can_read_body else {}
        self.options = argparse.Namespace(**vars(self.defaults) | changes)
        self.script.clear()
        self.requests.clear()
        self.attempts.clear()
        self.peak = self.active
        return web.json_response({})


async def serve(options: argparse.Namespace) -> None:
    server = Server(options)
    app = web.Application(client_max_size=256 * 2**20)
    app.router.add_post("/v1/messages", server.messages)
    app.router.add_post("/anthropic/v1/messages", server.messages)
    app.router.add_post("/mantle/v1/messages", server.messages)
    vertex = "/projects/{project}/locations/{region}/publishers/anthropic/models/{model}"
    app.router.add_post(vertex + ":streamRawPredict", server.messages)
    app.router.add_post("/model/{model}/invoke-with-response-stream", server.messages)
    app.router.add_post("/script", server.add_script)
    app.router.add_get("/log", server.log)
    app.router.add_get("/stats", server.stats)
    app.router.add_post("/reset", server.reset)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", options.port, backlog=4096).start()
        print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
        await asyncio.sleep(options.lifetime)
    finally:
        await runner.cleanup()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--port", type=int, default=0, help="0 picks a free port; the URL is printed first")
    add("--lifetime", type=float, default=600, help="seconds until the server exits")
    add("--latency", type=float, default=0, help="seconds before each response starts")
    add("--tokens", type=int, default=20, help="text deltas per answer (dots pad a short one)")
    add("--context", type=int, default=10**9, help="the most tokens in a prompt")
    add("--token-gap", type=float, default=0, help="seconds to generate each text delta")
    add("--call-gap", type=float, default=0, help="seconds to generate each tool call")
    add("--thinking-gap", type=float, default=0, help="silent seconds in each thinking block")
    add("--gateway", action="store_true", help="send calls under end_turn, and a closing [DONE]")
    add("--first-sleeps", type=float, default=0, help="more seconds for a fan-out's first child")
    add("--call-input", type=json.loads, default={}, help="JSON of fields to set in each call")
    add("--thinking", action="store_true", help="open each answer with a signed thinking block")
    add("--rules", action="store_true", help="answer by the rules of agentbook's offline model")
    add("--fault-rate", type=float, default=0, help="share of valid requests that fail")
    add("--faults", nargs="+", choices=FAULTS, default=FAULTS, help="the faults to draw from")
    add("--retry-after", type=float, default=1, help="seconds that an injected 429 asks for")
    add("--seed", type=int, default=0, help="seed for the faults")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    asyncio.run(serve(options))


if __name__ == "__main__":
    main()
