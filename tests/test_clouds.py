"""Bedrock, Vertex and Foundry: their ids, prices, streams and errors."""

import sys

import anthropic
import pytest
from harness import agent, calls, says

from agentbook import Limits, RunError

pytestmark = pytest.mark.slow

USAGE = {"input_tokens": 1000, "output_tokens": 1000}


def client_for(cloud, server, region="global"):
    url, on_aws = server.url, {"api_key": "dummy", "aws_region": "eu-west-1"}
    match cloud:
        case "Bedrock":
            return anthropic.AsyncAnthropicBedrock(base_url=url, **on_aws)
        case "Mantle":
            return anthropic.AsyncAnthropicBedrockMantle(base_url=f"{url}/mantle", **on_aws)
        case "AWS":
            return anthropic.AsyncAnthropicAWS(base_url=url, workspace_id="w", **on_aws)
        case "Foundry":
            return anthropic.AsyncAnthropicFoundry(base_url=f"{url}/anthropic", api_key="dummy")
    return anthropic.AsyncAnthropicVertex(
        base_url=url, region=region, project_id="p", access_token="dummy"
    )


@pytest.mark.parametrize(
    ("cloud", "model", "sent"),
    [
        ("Bedrock", "sonnet", "global.anthropic.claude-sonnet-5-6"),
        ("Bedrock", "claude-opus-4-7", "global.anthropic.claude-opus-4-7"),
        ("Bedrock", "claude-opus-4-6", "global.anthropic.claude-opus-4-6-v1"),
        ("Bedrock", "claude-haiku-4-5", "global.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("Bedrock", "claude-opus-4-1-20250805", "us.anthropic.claude-opus-4-1-20250805-v1:0"),
        ("Bedrock", "eu.anthropic.claude-sonnet-4-6", "eu.anthropic.claude-sonnet-4-6"),
        ("Mantle", "sonnet", "anthropic.claude-sonnet-5-6"),
        ("Mantle", "claude-haiku-4-5-20251001", "anthropic.claude-haiku-4-5"),
        ("Mantle", "anthropic.claude-opus-5", "anthropic.claude-opus-5"),
        ("Vertex", "sonnet", "claude-sonnet-5-6"),
        ("Vertex", "claude-haiku-4-5-20251001", "claude-haiku-4-5@20251001"),
        ("Foundry", "sonnet", "claude-sonnet-5-6"),
        ("AWS", "sonnet", "claude-sonnet-5-6"),
    ],
)
def test_each_cloud_gets_its_own_id_and_runs_tools(book_on, server, cloud, model, sent):
    book = book_on(client_for(cloud, server), model=model)
    run = book.spawn("worker", calls([["Read", {"file_path": "."}]]))
    assert ("budget.md" in run.text, run.cost > 0) == (True, True)
    assert [body["model"] for body in server.bodies] == [sent] * 2


@pytest.mark.parametrize(
    ("region", "options", "dollars"),
    [
        ("global", {}, 0.012),
        ("europe-west1", {}, 0.0132),
        ("eu", {"model": "claude-sonnet-4@20250514"}, 0.018),
        ("eu", {"prices": {"sonnet": (1, 1, 1)}}, 0.002),
    ],
)
def test_a_region_of_vertex_adds_to_the_list_price(book_on, server, region, options, dollars):
    server.script(says("Hi", usage=USAGE))
    book = book_on(client_for("Vertex", server, region), **options)
    assert book.spawn("lead", "hello").cost == pytest.approx(dollars)


@pytest.mark.parametrize("cloud", ["Vertex", "Foundry"])
def test_the_basic_search_goes_where_there_may_be_no_other(book_on, server, cloud):
    (book := book_on(client_for(cloud, server))).define(agent("surfer", tools=["WebSearch"]))
    book.spawn("surfer", "hello")
    assert [tool["type"] for tool in server.bodies[0]["tools"]] == ["web_search_20250305"]


@pytest.mark.parametrize(
    "exception",
    [
        "throttlingException",
        "serviceUnavailableException",
        "internalServerException",
        "modelStreamErrorException",
        "modelTimeoutException",
        "oneThatBotocoreDoesNotKnow",
    ],
)
def test_a_passing_exception_in_bedrocks_stream_is_retried(book_on, server, exception):
    server.script({"exception": exception})
    assert book_on(client_for("Bedrock", server)).spawn("lead", "hello").text == "echo: hello"
    first, second = server.bodies
    assert first == second


def test_a_lasting_exception_in_bedrocks_stream_is_named(book_on, server):
    server.script({"exception": "validationException"})
    with pytest.raises(RunError, match="answered validationException: Scripted"):
        book_on(client_for("Bedrock", server)).spawn("lead", "hello")
    assert len(server.bodies) == 1


def test_silent_thinking_is_waited_for_on_bedrock_alone(book_on, server):
    server.reset(thinking_gap=0.3)
    limits = Limits(idle=0.1, retries=0)
    run = book_on(client_for("Bedrock", server), limits=limits).spawn("lead", "hello")
    assert run.text == "echo: hello"
    server.reset(thinking_gap=60)
    with pytest.raises(RunError, match="sent nothing"):
        book_on(client_for("Foundry", server), limits=limits).spawn("lead", "hello")


@pytest.mark.parametrize(
    ("cloud", "status", "advice"),
    [
        ("Foundry", 401, "ANTHROPIC_FOUNDRY_API_KEY"),
        ("AWS", 401, "AWS credentials"),
        ("Mantle", 401, "AWS credentials"),
        ("Bedrock", 403, "AWS credentials"),
        ("Vertex", 401, "gcloud auth"),
    ],
)
def test_a_cloud_names_its_own_credentials(book_on, server, cloud, status, advice):
    server.script({"status": status, "body": {"message": "The token has expired."}})
    with pytest.raises(RunError, match=rf"\(The token has expired\).*{advice}") as caught:
        book_on(client_for(cloud, server)).spawn("lead", "hello")
    assert "ANTHROPIC_API_KEY" not in str(caught.value)


def test_bedrock_without_its_libraries_says_what_to_install(book_on, server, monkeypatch):
    keys = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "eu-west-1"}
    book = book_on(anthropic.AsyncAnthropicBedrock(base_url=server.url, **keys))
    monkeypatch.setitem(sys.modules, "botocore.auth", None)
    with pytest.raises(RunError, match=r'botocore.auth. Run: pip install "anthropic\[bedrock\]"$'):
        book.spawn("lead", "hello")
