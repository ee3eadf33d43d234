"""What an error of the anthropic package means for the user, and whether a retry can help."""

import math
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

import anthropic

from agentbook.core.errors import shorten
from agentbook.core.protocols import WAYS_ON, ModelError, RateLimitError, StaleThinkingError

PASSING_STATUSES = (408, 409, 429)
# An error inside an open stream has the status 200, so only its type tells.
PASSING_TYPES = ("overloaded_error", "api_error", "rate_limit_error", "timeout_error")


def describe_failure(
    error: anthropic.AnthropicError, model: str, client: anthropic.AsyncAnthropic, idle: float
) -> ModelError:
    url = client.base_url
    server = f"{url.scheme}://{url.netloc.decode()}"  # Without any password that the URL holds.
    if isinstance(error, anthropic.APIStatusError):
        return _from_status(error, model, server, can_refresh=_has_expiring_token(client))
    if not isinstance(error, anthropic.APIConnectionError):
        return ModelError(f"The request could not be made: {shorten(str(error), 300)}")
    if _never_connected(error):
        message = f"Cannot reach {server}. Check the network and the base URL."
        return ModelError(message, retries=2)
    if isinstance(error, anthropic.APITimeoutError):
        message = (
            f"{server} sent nothing for {idle:g} s. If it is only slow, raise the limit 'idle'."
        )
        return ModelError(message, retries=2)
    return ModelError(f"The connection to {server} broke.", retries=math.inf)


def _from_status(
    error: anthropic.APIStatusError, model: str, server: str, *, can_refresh: bool
) -> ModelError:
    status, headers = error.status_code, error.response.headers
    said = shorten(error.api_message or error.message, 300).rstrip(".")
    if status == 401:
        return ModelError(
            f"{server} rejected the API key ({said}). Check ANTHROPIC_API_KEY, which goes only to "
            "Anthropic or to ANTHROPIC_BASE_URL, or use the model 'offline'.",
            retries=int(can_refresh),
        )
    if status == 404:
        return ModelError(
            f"{server} does not serve {model!r} ({said}). Check the model and the base URL."
        )
    if status == 413 or "prompt is too long" in said or "context size" in said:
        return ModelError(f"The history is too long for {model} ({said}). {WAYS_ON}")
    if (
        status == 400
        and "thinking" in said
        and ("different conversation" in said or "signature" in said)
    ):
        return StaleThinkingError(f"{said}.")
    passing = status in PASSING_STATUSES or status >= 500 or error.type in PASSING_TYPES
    if headers.get("x-should-retry") in ("true", "false"):
        passing = headers["x-should-retry"] == "true"
    wait = _asked_wait(headers)
    if status == 429 and wait is None:
        message = f"{server} refused with 429 ({said}). If it lasts, check the account's spend cap."
        return RateLimitError(message, retries=3 if passing else 0)
    kind = error.type if status == 200 else status
    is_limit = status == 429 or error.type == "rate_limit_error"
    return (RateLimitError if is_limit else ModelError)(
        f"{server} answered {kind}: {said}.", retries=math.inf if passing else 0, wait=wait
    )


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        return float(headers.get("retry-after", ""))
    except ValueError:
        date = parsedate_tz(headers.get("retry-after", ""))
        return mktime_tz(date) - time.time() if date else None


def _has_expiring_token(client: anthropic.AsyncAnthropic) -> bool:
    """The SDK drops such a token when it is rejected, so a second try sends a new one."""
    return isinstance(client, anthropic.AsyncAnthropic) and client.credentials is not None


def _never_connected(error: BaseException | None) -> bool:
    import aiohttp
    import httpx2

    while error:
        if isinstance(error, aiohttp.ClientConnectorError | httpx2.ConnectTimeout):
            return True
        if isinstance(error, httpx2.ConnectError) and not isinstance(
            error.__cause__, aiohttp.ClientError
        ):
            return True
        error = error.__cause__
    return False
