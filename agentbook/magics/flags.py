"""The options of each magic. Parsing, `?` help and completion all read this one table."""

from agentbook.magics.options import Option


def _alias(text: str) -> tuple[str, str]:
    alias, model = text.split("=")
    return alias, model


def _price(text: str) -> tuple[str, tuple[float, float, float]]:
    model, rates = text.rsplit("=", 1)
    input, output, cache_read = map(float, rates.split(","))
    return model, (input, output, cache_read)


def _variable(text: str) -> str:
    if not text.isidentifier():
        raise ValueError(text)
    return text


_AS = Option("as", "VARIABLE", "Also bind the result to this variable.", _variable)
_AT = Option("at", "TURNS", "Keep only the session's first turns.", int)
_RAW = Option("raw", None, "Leave {{name}} as typed.")
_MODEL = Option("model", "MODEL", "sonnet, opus, haiku, fable, offline or a full id.")
_AGENT = Option("agent", "AGENT", "The agent that takes this entry.")
_PARAMS = Option("params", "JSON", "The agent's params: JSON, or a variable's name.")

LIMITS = [
    Option("concurrency", "NUMBER", "Model requests in flight.", int),
    Option("depth", "NUMBER", "Levels of subagents.", int),
    Option("agents", "NUMBER", "Subagents in a run.", int),
    Option("max-turns", "NUMBER", "Responses and steps of one agent.", int),
    Option(
        "usd", "DOLLARS", "Spending of a run or a comparison.", lambda text: float(text.lstrip("$"))
    ),
    Option("idle", "SECONDS", "Silence after which a request is tried again.", float),
    Option("retries", "NUMBER", "Further tries of a failed request.", int),
]
AGENTBOOK = [
    _MODEL,
    Option("workspace", "FOLDER", "The folder that file tools are confined to."),
    Option("base-url", "URL", "Another server for the Messages API. '' goes back to the default."),
    Option("client", "VARIABLE", "A ready async client: Bedrock, Vertex or Foundry."),
    Option("alias", "NAME=ID", "Point an alias at a model id.", _alias, repeats=True),
    Option("price", "MODEL=IN,OUT,CACHED", "Dollars for a million tokens.", _price, repeats=True),
    Option("pace", "SECONDS", "The time of each offline response.", float),
    *LIMITS,
]
AGENT = [
    Option("description", '"TEXT"', "When to use this agent. A coordinator chooses by it."),
    Option(
        "tools", "TOOLS", "Such as Read,Grep or Task(a, b). '' is none. Default: Read,Glob,Grep."
    ),
    Option("disallowed-tools", "TOOLS", "Withheld from this agent and all below it."),
    _MODEL,
    Option("effort", "LEVEL", "low, medium, high, xhigh or max."),
    Option("max-turns", "NUMBER", "Its own limit on responses and steps.", int),
    Option("timeout", "SECONDS", "Its own limit on time.", float),
    Option("background", None, "Run it in the background unless a Task call says otherwise."),
    Option("input-schema", "SCHEMA", "The shape of its params: a variable's name, or JSON Schema."),
    Option(
        "output-schema",
        "SCHEMA",
        "The shape of its answer: findings, a variable's name, or JSON Schema.",
    ),
    Option("steps", "FUNCTION", "A generator that decides in code what it does."),
    Option("include-message-history", None, "Start from its parent's conversation."),
    Option("inherit-parent-system-prompt", None, "Put its parent's system prompt before its own."),
]
SPAWN = [
    Option("session", "SESSION", "Start or resume this session. Default: a fresh one."),
    _AT,
    _MODEL,
    _PARAMS,
    Option("background", None, "Return at once. The cell goes on updating."),
    _AS,
    _RAW,
]
FORK = [_AT, _MODEL, _AS, _RAW]
PLAN_ENTRY = [_AGENT, _MODEL, _PARAMS]
FORK_ENTRY = [_AGENT, _MODEL]

OF_MAGIC = {
    "agentbook": AGENTBOOK,
    "agent": AGENT,
    "agents": [],
    "spawn": SPAWN,
    "fork": FORK,
    "dag": [],
    "tasks": [],
}
OF_ENTRY = {"spawn": PLAN_ENTRY, "fork": FORK_ENTRY}
