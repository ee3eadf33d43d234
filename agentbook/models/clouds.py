"""How the clouds that host Claude differ from Anthropic's own API, and from each other."""

import re
from dataclasses import dataclass
from functools import cache

from agentbook.core.messages import Json
from agentbook.core.tool_rules import WEB_TOOLS
from agentbook.models.catalog import plain_id


@dataclass(frozen=True)
class Cloud:
    """The rules of one host. The defaults are Anthropic's, and serve for gateways too."""

    credentials: str | None = None
    """What the user should check when the cloud rejects a request's credentials."""
    web_tools: tuple[str, ...] = WEB_TOOLS
    has_only_basic_web_tools: bool = False
    max_request_mb: int = 32
    sends_pings: bool = True
    """Whether it keeps a stream busy while the model thinks."""
    extra: str | None = None
    """The extra of the anthropic package that installs the cloud's libraries."""


_AWS_CREDENTIALS = "the client's api_key or AWS credentials, and what their IAM policy allows"
_GOOGLE_CREDENTIALS = "the client's Google credentials (`gcloud auth application-default login`)"

ANTHROPIC = Cloud()
BEDROCK = Cloud(
    _AWS_CREDENTIALS, web_tools=(), max_request_mb=20, sends_pings=False, extra="bedrock"
)
MANTLE = Cloud(_AWS_CREDENTIALS, web_tools=(), max_request_mb=20, extra="bedrock")
VERTEX = Cloud(
    _GOOGLE_CREDENTIALS, web_tools=("WebSearch",), has_only_basic_web_tools=True, max_request_mb=30
)
_BY_CLIENT_CLASS = {
    "AsyncAnthropicBedrock": BEDROCK,
    "AsyncAnthropicBedrockMantle": MANTLE,
    "AsyncAnthropicVertex": VERTEX,
    "AsyncAnthropicAWS": Cloud(_AWS_CREDENTIALS, extra="aws"),
    "AsyncAnthropicGoogleCloud": Cloud(_GOOGLE_CREDENTIALS),
    "AsyncAnthropicFoundry": Cloud(
        "the client's api_key (ANTHROPIC_FOUNDRY_API_KEY) or its Azure token provider",
        has_only_basic_web_tools=True,
    ),
}

# Bedrock's ids for models before 4.7 follow no rule, and two of the models have no global profile.
_OLDER_BEDROCK_IDS = {
    "claude-opus-4-6": "global.anthropic.claude-opus-4-6-v1",
    "claude-sonnet-4-6": "global.anthropic.claude-sonnet-4-6",
    "claude-opus-4-5": "global.anthropic.claude-opus-4-5-20251101-v1:0",
    "claude-sonnet-4-5": "global.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "claude-haiku-4-5": "global.anthropic.claude-haiku-4-5-20251001-v1:0",
    "claude-opus-4-1": "us.anthropic.claude-opus-4-1-20250805-v1:0",
    "claude-opus-4": "us.anthropic.claude-opus-4-20250514-v1:0",
    "claude-sonnet-4": "global.anthropic.claude-sonnet-4-20250514-v1:0",
    "claude-sonnet-3-7": "us.anthropic.claude-3-7-sonnet-20250219-v1:0",
    "claude-haiku-3-5": "us.anthropic.claude-3-5-haiku-20241022-v1:0",
}


def cloud_of(client: object) -> Cloud:
    client_class: type = type(client)
    return _cloud_of_class(client_class)


@cache
def _cloud_of_class(client_class: type) -> Cloud:
    names = (kind.__name__ for kind in client_class.__mro__)
    return next((_BY_CLIENT_CLASS[name] for name in names if name in _BY_CLIENT_CLASS), ANTHROPIC)


def id_for(client: object, model: str) -> str:
    """Return the cloud's id for one of Anthropic's. An id in the cloud's own form is kept."""
    cloud = cloud_of(client)
    if not model.startswith("claude-"):
        return model
    if cloud is BEDROCK:
        return _OLDER_BEDROCK_IDS.get(plain_id(model), f"global.anthropic.{model}")
    if cloud is MANTLE:
        return f"anthropic.{plain_id(model)}"
    return re.sub(r"-(\d{8})$", r"@\1", model) if cloud is VERTEX else model


def is_regional(client: object) -> bool:
    """Return whether the client is tied to a region of Vertex. Bedrock says that in its ids."""
    return cloud_of(client) is VERTEX and getattr(client, "region", "global") != "global"


def extra_fields(client: object, model: str) -> Json:
    """Return what a request's body needs on this cloud, besides the fields of the Messages API."""
    if cloud_of(client) is BEDROCK and plain_id(model) in _OLDER_BEDROCK_IDS:
        # These models reject the API version that the SDK sends by default.
        return {"anthropic_version": "bedrock-2023-05-31"}
    return {}
