"""Decides which model serves a name such as "sonnet", "inherit" or "local:FILE.gguf"."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from agentbook.core import keys
from agentbook.core.definitions import INHERIT
from agentbook.core.errors import UsageError, unknown
from agentbook.core.protocols import (
    Capabilities,
    CostEstimate,
    Meter,
    Model,
    ModelError,
    Reply,
    Request,
)
from agentbook.core.schemas import ValidatedModel
from agentbook.core.tool_rules import WEB_TOOLS
from agentbook.models import catalog, clouds
from agentbook.models.capabilities import capabilities_of
from agentbook.models.catalog import LOCAL, OFFLINE, Price
from agentbook.models.connection import (
    Connections,
    check_base_url,
    check_client,
    has_credentials,
    root_of,
)
from agentbook.models.local.server import ServerSettings, check_name

DEFAULT_PACE = 0.3
DEFAULT_CONTEXT = 16_384


class ModelOptions(ValidatedModel):
    """A book's settings about models. The docstring of `Book` explains each of them."""

    model: str | None
    base_url: str | None
    api_key_env: str | None
    """The variable's name. The key is read only to make a client, so no copy of this holds it."""
    client: Any
    aliases: Mapping[str, str]
    prices: Mapping[str, tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]]
    pace: NonNegativeFloat
    chat_template: str | None
    """The text of the template, and not the path of its file."""
    context: Annotated[int, Field(ge=256)]

    @field_validator("base_url")
    @classmethod
    def _check_base_url(cls, base_url: str | None) -> str | None:
        if base_url is None:
            return None
        check_base_url(base_url)
        return root_of(base_url)

    @field_validator("api_key_env", mode="before")
    @classmethod
    def _check_api_key_env(cls, name: object) -> str | None:
        return None if name is None else keys.name_variable(name)

    @field_validator("client")
    @classmethod
    def _check_client(cls, client: Any) -> Any:
        if client is not None:
            check_client(client)
        return client

    @model_validator(mode="after")
    def _check_key_has_its_server(self) -> Self:
        if self.api_key_env and self.client:
            raise UsageError("A client carries its own key. Give api_key_env or client, not both.")
        if self.api_key_env and not self.base_url:
            raise UsageError(
                "api_key_env names the key for a base URL, and there is none. Give both, as in "
                f"`%agentbook --base-url URL --api-key-env {self.api_key_env}`."
            )
        return self

    def describe_server(self) -> str:
        """Return the base URL's host and where its key comes from, or "" if there is no URL."""
        if self.client or not self.base_url:
            return ""
        # The rest of a URL may hold a token, and this text is saved with the notebook.
        host = urlsplit(self.base_url).netloc
        if not self.api_key_env:
            return host
        absent = "" if os.environ.get(self.api_key_env) else ", which is not set"
        return f"{host}, with the key in {self.api_key_env}{absent}"

    @property
    def has_own_server(self) -> bool:
        return bool(self.base_url or self.client or os.environ.get("ANTHROPIC_BASE_URL"))

    def default(self) -> str:
        """Return the model for agents that name none. With nothing to connect to, it is offline."""
        if chosen := self.model or os.environ.get("AGENTBOOK_MODEL"):
            return chosen
        return "sonnet" if self.has_own_server or has_credentials() else OFFLINE

    def full_name(self, name: str) -> str:
        """Resolve an alias. An unknown name is refused, unless the user has their own server."""
        aliases = {OFFLINE: OFFLINE} | catalog.ALIASES | dict(self.aliases)
        if known := aliases.get(name) or aliases.get(name.lower()):
            # An alias may point at another alias. Users map a retired id to "sonnet", for example,
            # so that their mapping does not go out of date too.
            return aliases.get(known.lower(), known)
        if name.startswith(LOCAL):
            check_name(name)
        elif "claude-" not in name and not self.has_own_server:
            fix = "A full id, such as claude-opus-5-5, works too, and so does local:FILE.gguf."
            raise UsageError(unknown("model", name, aliases, fix))
        return name

    def price_of(self, name: str, *, is_regional: bool = False) -> Price | None:
        given = {self.full_name(model): Price(*rates) for model, rates in self.prices.items()}
        return catalog.price_of(name, given, is_regional=is_regional)

    def is_local(self, name: str) -> bool:
        return self.aliases.get(name, name).startswith(LOCAL)

    def is_claude(self, name: str) -> bool:
        """Return whether `name` is Claude. A user's alias counts too, since gateways need those."""
        is_alias = name.lower() in catalog.ALIASES or name in self.aliases
        return (is_alias or "claude" in name) and not self.is_local(name)

    def for_turn(self, model: str | None) -> "ModelOptions":
        """Return the options for a turn that was given its own `model`.

        If the turn leaves Claude, or leaves a local model for Claude, its model becomes the
        default, so that its subagents move with it.
        """
        if model is None or model == INHERIT:
            return self
        if self.is_claude(model):
            becomes_default = self.is_local(self.default()) and (
                self.has_own_server or has_credentials()
            )
        else:
            becomes_default = self.is_local(model) or self.default() != OFFLINE
        return self.model_copy(update={"model": model}) if becomes_default else self

    def is_on_offer(self, name: str) -> bool:
        """Return whether an agent file may choose `name`. Files name other vendors' models too."""
        is_alias = name in (INHERIT, OFFLINE) or name in catalog.ALIASES or name in self.aliases
        is_id = "claude-" in name and not name.startswith(LOCAL) and " " not in name
        return is_alias or is_id

    def doubt_about(self, name: str) -> str | None:
        """Return a warning about a model in an agent file, worded to follow its name, or None."""
        fix = f"Map it with `%agentbook --alias '{name}=sonnet'`."
        if not self.is_on_offer(name):
            return f"is unknown, so the parent's model serves. {fix}"
        is_current = catalog.is_current(name) or name in self.aliases or name in self.prices
        return f"may be retired. {fix}" if "claude-" in name and not is_current else None


@dataclass(frozen=True)
class ReplayOnlyModel:
    """Stands in for Claude when there are no credentials, but replay may answer every request."""

    name: str
    reason: str
    priced: bool = True
    is_live: bool = False
    web_tools: tuple[str, ...] = WEB_TOOLS

    @property
    def capabilities(self) -> Capabilities:
        return capabilities_of(self.name)

    def estimate(self, request: Request) -> CostEstimate:
        return CostEstimate(0, 0)

    async def prepare(self) -> None:
        pass

    async def respond(self, request: Request, meter: Meter) -> Reply:
        raise ModelError(f"This request has not been recorded. {self.reason}")


class ModelChoice:
    """The models of one run. Call it with a name to get the `Model`.

    Making a model may import anthropic, which is slow, so do that outside the agents' event loop.
    """

    def __init__(self, options: ModelOptions, connections: Connections, *, replays: bool) -> None:
        self._options, self._replays = options, replays
        self._connections = connections
        self._models: dict[str, Model] = {}
        self.default = options.default()
        self.is_prepared = False
        """Whether the run has started.

        After that, a new name comes from a model's Task call, which must not load or fetch a file.
        """

    def __call__(self, name: str) -> Model:
        if name not in self._models:
            self._models[name] = self._make(self._options.full_name(self._serving_model(name)))
        return self._models[name]

    def _serving_model(self, name: str) -> str:
        """Return the name of the model that really serves an agent that names `name`.

        If the book's default is not Claude, it also serves the agents that name Claude.
        """
        options = self._options
        if options.is_local(name) and not self.is_prepared:
            return name
        if options.is_local(name) and options.is_claude(self.default):
            raise UsageError(f"{name} cannot be started during a run. Name it in an agent.")
        is_served = options.has_own_server and not (
            options.is_claude(name) or options.is_local(name)
        )
        may_choose = options.is_claude(self.default) or (is_served and self.default != OFFLINE)
        return name if may_choose and name != INHERIT else self.default

    def _make(self, name: str) -> Model:
        options = self._options
        if name == OFFLINE:
            from agentbook.models.offline.model import Offline

            return Offline(options.pace)
        if name.startswith(LOCAL):
            return self._connections.local(
                ServerSettings(name, options.chat_template or "", options.context)
            )
        from agentbook.models.claude import Claude
        from agentbook.models.transport import direct_url

        if options.client:
            client = options.client.with_options(max_retries=0)
        else:
            try:
                client = self._connections.client(options.base_url, options.api_key_env)
            except UsageError as error:
                if self._replays:
                    return ReplayOnlyModel(name, str(error))
                raise
        name = clouds.id_for(client, name)
        price = options.price_of(name, is_regional=clouds.is_regional(client))
        learned = self._connections.learned[str(client.base_url)]
        probe = self._connections.probe(client, name)
        url = None if options.client else direct_url(client)
        return Claude(name, price, client, learned=learned, probe=probe, direct_url=url)
