"""What we make of a stream is what the anthropic package would make of it."""

import json
import re
from types import SimpleNamespace

import anthropic
import pytest
from harness import agent
from opentelemetry import trace

from agentbook import RunError
from agentbook.api.handles import state_of
from agentbook.models import claude

CITATION = {"type": "web_search_result_location", "url": "https://example.org", "title": "T"}
CITATION |= {"cited_text": "Tides turn.", "encrypted_index": "x"}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
READ = {"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {}}


def deltas(kind, field, *pieces):
    return [{"type": kind, field: piece} for piece in pieces]


def stream(blocks, stop_reason="end_turn"):
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    usage = {"input_tokens": 9, "output_tokens": 1, "cache_read_input_tokens": 4}
    events = [{"type": "message_start", "message": message | {"usage": usage}}]
    for index, (block, pieces) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": one} for one in pieces]
        events.append({"type": "content_block_stop", "index": index})
    usage = {"input_tokens": None, "output_tokens": 30, "cache_creation_input_tokens": 2}
    events += [
        {"type": "a_later_kind"},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_delta", "delta": {"stop_reason": None}, "usage": usage},
        {"type": "message_stop"},
    ]
    return {"raw": "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events)}


def test_every_kind_of_delta(book, server):
    thought = deltas("thinking_delta", "thinking", "Let me ", "see.")
    said = deltas("text_delta", "text", "Tides ", "", "turn 🌊")
    blocks = [
        ({"type": "thinking", "thinking": "", "signature": ""}, thought),
        ({"type": "redacted_thinking", "data": "secret"}, []),
        (SEARCH, deltas("input_json_delta", "partial_json", "", '{"que', 'ry": "tides"}')),
        ({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}, []),
        (SEARCH | {"id": "srvtoolu_2"}, deltas("input_json_delta", "partial_json", "")),
        ({"type": "text", "text": "So: ", "citations": None}, said),
    ]
    thought += deltas("signature_delta", "signature", "signed")
    said += deltas("citations_delta", "citation", CITATION, CITATION) + deltas("later", "x", "y")
    server.script(stream(blocks), stream(blocks))

    run = book.spawn("lead", "go")
    request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "go"}]}
    client = anthropic.Anthropic(base_url=server.url, api_key="dummy")
    with client, client.messages.stream(**request) as theirs:
        message = theirs.get_final_message()
    assert run.session.messages[-1]["content"] == [one.to_dict() for one in message.content]
    used = run.usage
    assert (used.input_tokens, used.output_tokens) == (9, message.usage.output_tokens)
    assert (used.cache_read_tokens, used.cache_write_tokens) == (4, 2)


@pytest.mark.parametrize("written", ['{"file_path": "budget.md", "limit": ', "[1]", "nonsense"])
def test_input_that_is_not_a_whole_object_is_never_run(book, server, written):
    book.define(agent("lead", tools=["Read"]))
    server.script(stream([(READ, deltas("input_json_delta", "partial_json", written))], "tool_use"))
    run = book.spawn("lead", "go")
    assert (run.text, state_of(run).record.top.calls) == ("echo: go", [])


@pytest.mark.parametrize("data", ["nonsense", "[]", '{"type": "content_block_stop", "index": 7}'])
@pytest.mark.usefixtures("quick_retries")
def test_a_malformed_stream_is_named(book, server, data):
    server.script(*[{"raw": f"event: message_start\ndata: {data}\n\n"}] * 3)
    with pytest.raises(RunError, match=r"response was malformed.*Tried 3 times"):
        book.spawn("lead", "go")


def test_calls_whose_blocks_end_out_of_order_keep_their_results(book, server):
    calls = [
        (
            READ | {"id": f"toolu_{word}", "name": "Task"},
            deltas("input_json_delta", "partial_json", given),
        )
        for word in ("one", "two")
        for given in [json.dumps({"subagent_type": "worker", "prompt": word})]
    ]
    events = stream(calls, "tool_use")["raw"].split("\n\n")
    events.insert(6, events.pop(3))
    server.script({"raw": "\n\n".join(events)})
    book.spawn("lead", "go")
    results = server.bodies[-1]["messages"][-1]["content"]
    assert [f"echo: {one['tool_use_id'][6:]}" in one["content"] for one in results] == [True, True]


SAYS_HI = [({"type": "text", "text": ""}, deltas("text_delta", "text", "Hi"))]
WHOLE = stream(SAYS_HI)["raw"]
WITHOUT_STOP = WHOLE.partition("event: message_stop")[0]
OVERLOADED = 'event: error\ndata: {"error": {"type": "overloaded_error", "message": "Busy"}}\n\n'
FOREIGN = ": keep-alive\n\nevent: heartbeat\ndata: tick\n\nevent: cost\ndata: [1]\n\n"
MESSAGE = {"type": "message", "content": [{"type": "text", "text": "Hi"}]}
MESSAGE |= {"stop_reason": "end_turn", "usage": {"input_tokens": 9, "output_tokens": 30}}
ODD_STREAMS = {
    "OpenRouter's end": {"raw": WHOLE + "event: data\ndata: [DONE]\n\n"},
    "OpenAI's end": {"raw": WHOLE + "data: [DONE]\n\n"},
    "[DONE] as the stop": {"raw": WITHOUT_STOP + "event: message_stop\ndata: [DONE]\n\n"},
    "foreign events throughout": {"raw": FOREIGN + WHOLE.replace("\n\n", "\n\n" + FOREIGN)},
    "no event names": {"raw": re.sub(r"event: .*\n", "", WHOLE)},
    "CRLF line ends": {"raw": WHOLE.replace("\n", "\r\n")},
    "CR line ends": {"raw": WHOLE.replace("\n", "\r")},
    "no spaces after the colons": {"raw": WHOLE.replace(": ", ":")},
    "data in several lines": {"raw": WHOLE.replace(', "', ',\ndata: "')},
    "ids and extra blank lines": {"raw": WHOLE.replace("\n\n", "\nid: 7\n\n\n")},
    "a byte order mark": {"raw": "\ufeff" + WHOLE},
    "no message_stop": {"raw": WITHOUT_STOP},
    "an error afterwards": {"raw": WHOLE + OVERLOADED},
    "the message twice": {"raw": WHOLE + WHOLE.replace("Hi", "Ho")},
    "half an event afterwards": {"raw": WHOLE + "event: message_delta\ndata: {\n\n"},
    "a dropped connection": {"raw": WITHOUT_STOP, "then": "drop"},
    "a connection left open": {"raw": WHOLE, "then": "hang"},
    "labelled as JSON": {"raw": WHOLE, "content_type": "application/json"},
    "not streamed": {"raw": json.dumps(MESSAGE), "content_type": "application/json"},
}


@pytest.mark.parametrize("name", ODD_STREAMS)
def test_a_complete_reply_is_paid_for_once(book, server, monkeypatch, name):
    monkeypatch.setattr(claude, "LINGER_SECONDS", 0.2)
    server.script(ODD_STREAMS[name])
    run = book.spawn("lead", "go")
    assert (run.text, len(server.bodies)) == ("Hi", 1)
    assert (run.usage.output_tokens, run.usage.estimated) == (30, False)


@pytest.mark.slow
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("chunk", [1, 7])
def test_a_stream_may_be_cut_anywhere(book, server, line_end, chunk):
    text = "Flut 🌊\u2028und Ebbe"
    server.script({"raw": WHOLE.replace("Hi", text).replace("\n", line_end), "chunk": chunk})
    assert (book.spawn("lead", "go").text, len(server.bodies)) == (text, 1)


def test_a_body_that_cannot_be_unpacked_is_asked_for_again(book, server, quick_retries):
    server.script({"raw": WHOLE, "headers": {"content-encoding": "gzip"}})
    assert (book.spawn("lead", "go").text[:8], len(server.bodies)) == ("echo: go", 2)


def test_our_own_client_sends_what_a_users_client_does(new_book, book_on, server):
    theirs = anthropic.AsyncAnthropic(base_url=server.url, api_key="dummy")
    for book in (new_book(store=None), book_on(theirs, store=None)):
        book.spawn("lead", "Grüße 🌊")
    assert server.bodies[0] == server.bodies[1]


def test_a_tracer_gets_a_span_for_each_request(new_book, server, monkeypatch):
    ended = []

    class Span(trace.NonRecordingSpan):
        def is_recording(self):
            return True

        def end(self, end_time=None):
            ended.append(self)

    class Tracer(trace.NoOpTracer):
        def start_span(self, *_, **__):
            return Span(trace.INVALID_SPAN_CONTEXT)

    provider = SimpleNamespace(get_tracer=lambda *_, **__: Tracer())
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    server.script({"raw": WHOLE + "data: [DONE]\n\n"})
    assert new_book().spawn("lead", "go").text == "Hi"
    assert len(ended) == 1


@pytest.mark.parametrize(
    "end",
    [
        "event: data\ndata: [DONE]\n\n",
        'event: message_stop\ndata: {"type": "message_stop"}\n\n',
        'data: {"error": {"code": 502, "message": "Provider returned error"}}\n\n',
    ],
)
def test_a_gateway_cannot_close_half_a_reply(book, server, end):
    server.script({"raw": WHOLE.partition("event: content_block_stop")[0] + end})
    assert book.spawn("lead", "go").text == "echo: go"


def test_a_tree_runs_through_a_gateway_with_no_request_repeated(book, server):
    server.reset(gateway=True)
    run = book.spawn("lead", "FANOUT 2 FANOUT 2")
    assert (run.text, len(run.tasks), len(server.bodies)) == ("done: 2 results", 6, 10)


@pytest.mark.parametrize("reason", ["end_turn", "tool_use"])
@pytest.mark.parametrize(
    ("written", "old", "new"),
    [
        ('{"file_path": "budget.md", ', "", ""),
        ("", r"event: content_block_stop\n.*1}\n\n", ""),
        ("{}", r'_stop", "index": 1', r'_stop", "index": 1, "incomplete": true'),
    ],
    ids=["cut input", "never closed", "marked incomplete"],
)
@pytest.mark.usefixtures("quick_retries")
def test_beside_an_incomplete_call_nothing_runs(book, server, reason, written, old, new):
    inputs = ('{"file_path": "budget.md"}', written)
    both = [(READ, deltas("input_json_delta", "partial_json", one)) for one in inputs]
    server.script({"raw": re.sub(old, new, stream(both, reason)["raw"])})
    run = book.spawn("worker", "go")
    assert (run.text, state_of(run).record.top.calls) == ("echo: go", [])


@pytest.mark.parametrize(
    ("pieces", "prompt"),
    [
        (["half \\ud83d"], "half \ufffd"),
        (["half \ud83d"], "half \ufffd"),
        (["whole \ud83c", "\udf0a"], "whole 🌊"),
        (["whole \\ud83c", "\\udf0a"], "whole 🌊"),
    ],
    ids=["escaped", "bare", "split", "split escapes"],
)
def test_surrogates_in_a_calls_input(book, server, pieces, prompt):
    written = ['{"subagent_type": "worker", "prompt": "', *pieces, '"}']
    call = (READ | {"name": "Task"}, deltas("input_json_delta", "partial_json", *written))
    server.script(stream([call], "tool_use"))
    run = book.spawn("lead", "go")
    assert ([one.text for one in run.tasks], len(server.bodies)) == ([f"echo: {prompt}"], 3)
    assert run.session.send("again").status == "done"


def test_a_lone_surrogate_in_a_page_that_the_server_found(book, server):
    page = {"type": "web_search_result", "url": "https://example.org", "title": "half \ud83d"}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [page]}
    server.script(stream([(SEARCH, []), (found, []), *SAYS_HI]))
    run = book.spawn("lead", "go")
    assert (run.text, run.session.send("again").status) == ("Hi", "done")


def test_a_compaction_is_kept_whole_and_its_tokens_are_billed(new_book, server):
    summary = {"type": "compaction", "content": "So far.", "encrypted_content": "sealed"}
    message = {"input_tokens": 60_000, "output_tokens": 1000}
    compaction = {"input_tokens": 70_000, "output_tokens": 3000, "cache_read_input_tokens": 10_000}
    iterations = [compaction | {"type": "compaction"}, message | {"type": "message"}]
    content = [summary, {"type": "text", "text": "Hi"}]
    server.script({"content": content, "usage": message | {"iterations": iterations}})
    run = new_book(model="haiku").spawn("lead", "go")
    used = run.usage
    assert (used.input_tokens, used.output_tokens, used.cache_read_tokens) == (
        130_000,
        4000,
        10_000,
    )
    # Neither prompt is long enough for Haiku's higher price, though their sum is.
    assert run.cost == pytest.approx(0.013 + 0.002 + 0.0001)
    assert run.session.messages[1]["content"] == content
    run.session.send("again")
    assert "So far." in str(server.bodies[1]["messages"][0])
