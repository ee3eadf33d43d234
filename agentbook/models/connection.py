"""The client that reaches Claude, and the credentials that it may carry."""

import os
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agentbook.core.errors import UsageError

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

ANTHROPIC_URL = "https://api.anthropic.com"
PLACEHOLDER_KEY = "no-key"


def has_credentials() -> bool:
    if os.environ.get("ANTHROPIC_API_KEY"):
        return True
    import anthropic
    from anthropic.lib.credentials import default_credentials

    try:
        return default_credentials() is not None
    except anthropic.AnthropicError as error:
        raise UsageError(f"Anthropic's credentials cannot be loaded: {error}") from None


class Connections:
    """A book's own clients, kept for their open connections."""

    def __init__(self) -> None:
        self._clients: dict[object, AsyncAnthropic] = {}

    def client(self, base_url: str | None) -> "AsyncAnthropic":
        # A key that the user mends in the notebook must take effect on the next run.
        settings = {item for item in os.environ.items() if item[0].startswith("ANTHROPIC_")}
        identity = (base_url, frozenset(settings))
        if identity not in self._clients:
            self._clients[identity] = _connect(base_url)
        return self._clients[identity]

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()


def _connect(base_url: str | None) -> "AsyncAnthropic":
    import anthropic

    configured = os.environ.get("ANTHROPIC_BASE_URL")
    key_belongs_there = base_url is None or base_url.rstrip("/") == (
        configured or ANTHROPIC_URL
    ).rstrip("/")
    use_credentials = key_belongs_there and has_credentials()
    if not (use_credentials or base_url or configured):
        raise UsageError(
            "Claude needs credentials. Set ANTHROPIC_API_KEY, or use the model 'offline'."
        )
    return anthropic.AsyncAnthropic(
        api_key=None if use_credentials else PLACEHOLDER_KEY,
        base_url=base_url,
        # The SDK would wait silently and without a cap, and it never retries an opened stream.
        max_retries=0,
        http_client=anthropic.DefaultAioHttpClient(),
    )


def check_base_url(base_url: str) -> None:
    parts = urlsplit(base_url)
    if parts.username or parts.password:
        raise ValueError("the base URL holds a user or a password. Pass a ready client instead")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"the base URL {base_url!r} needs a form like http://localhost:8080")


def check_client(client: Any) -> None:
    kind = type(client).__name__
    if not (hasattr(client, "messages") and hasattr(client, "with_options")):
        raise ValueError(
            f"the client is a {kind}. Pass one of anthropic's, such as AsyncAnthropicBedrock()"
        )
    if not hasattr(client, "__aenter__"):
        raise ValueError(f"the client is a blocking {kind}. Pass an Async{kind} instead")
