"""The client that reaches Claude, and the credentials that it may carry."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agentbook.core.errors import UsageError

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

    from agentbook.models.local.model import Local
    from agentbook.models.local.server import Recipe

ANTHROPIC_URL = "https://api.anthropic.com"
PLACEHOLDER_KEY = "no-key"


def has_credentials() -> bool:
    if os.environ.get("ANTHROPIC_API_KEY"):
        return True
    # All else comes from such variables or these folders. Only then is the slow import worth it.
    folders = (Path.home() / ".config/anthropic", Path(os.environ.get("APPDATA", ""), "Anthropic"))
    if not (_settings() or any(map(os.path.exists, folders))):
        return False
    import anthropic
    from anthropic.lib.credentials import default_credentials

    try:
        return default_credentials() is not None
    except anthropic.AnthropicError as error:
        raise UsageError(f"Anthropic's credentials cannot be loaded: {error}") from None


def _settings() -> frozenset[tuple[str, str]]:
    return frozenset(item for item in os.environ.items() if item[0].startswith("ANTHROPIC_"))


class Connections:
    """A book's own clients and local servers, kept from run to run."""

    def __init__(self) -> None:
        self._clients: dict[object, AsyncAnthropic] = {}
        self._locals: dict[Recipe, Local] = {}
        self._started: list[Local] = []

    def client(self, base_url: str | None) -> "AsyncAnthropic":
        # A key that the user mends in the notebook must take effect on the next run.
        identity = (base_url, _settings())
        if identity not in self._clients:
            self._clients[identity] = _connect(base_url)
        return self._clients[identity]

    def local(self, recipe: "Recipe") -> "Local":
        from agentbook.models.local.model import Local

        if recipe not in self._locals or not self._locals[recipe].server.is_running:
            self._locals[recipe] = Local(recipe)
            self._started.append(self._locals[recipe])
        return self._locals[recipe]

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()
        while self._started:
            await self._started.pop().close()


def _connect(base_url: str | None) -> "AsyncAnthropic":
    configured = os.environ.get("ANTHROPIC_BASE_URL")
    if base_url and base_url.rstrip("/") != (configured or ANTHROPIC_URL).rstrip("/"):
        return connect_elsewhere(base_url, PLACEHOLDER_KEY)
    if has_credentials():
        return _client(base_url)
    if not (base_url or configured):
        raise UsageError(
            "Claude needs credentials. Set ANTHROPIC_API_KEY, or use the model 'offline'."
        )
    return _client(base_url, api_key=PLACEHOLDER_KEY)


def connect_elsewhere(base_url: str, key: str) -> "AsyncAnthropic":
    """A client that carries nothing of the user's. Their custom headers may hold a key too."""
    import anthropic

    custom = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").split("\n")
    headers = {
        name: f"Bearer {key}" if name.lower() == "authorization" else anthropic.omit
        for name in (line.partition(":")[0].strip() for line in custom if ":" in line)
    }
    return _client(base_url, api_key=key, default_headers=headers)


def _client(base_url: str | None, **settings: Any) -> "AsyncAnthropic":
    import anthropic

    # A proxy could not reach this machine's own ports, and must not see what goes to them.
    is_here = urlsplit(base_url or "").hostname in ("localhost", "127.0.0.1", "::1")
    return anthropic.AsyncAnthropic(
        base_url=base_url,
        # The SDK would wait silently and without a cap, and it never retries an opened stream.
        max_retries=0,
        http_client=anthropic.DefaultAioHttpClient(trust_env=not is_here),
        **settings,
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
