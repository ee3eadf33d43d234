"""The options of each magic. Parsing, `?` help and completion all read this one table."""

from agentbook.magics.parsing import Option


def _pair(text: str) -> tuple[str, str]:
    name, value = text.split("=")
    return name, value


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
_MODEL = Option(
    "model", "MODEL", "sonnet, opus, haiku, fable, offline, a full id or local:FILE.gguf."
)
_AGENT = Option("agent", "AGENT", "The agent that takes this entry.")
_ISOLATION = Option("isolation", "worktree", "Work in a private checkout.")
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
    Option("memory-mb", "NUMBER", "Megabytes for one agent's Python.", int),
    Option("compact-at", "TOKENS", "Compact a history at this size. 0 is the default.", int),
]
AGENTBOOK = [
    _MODEL,
    Option("workspace", "FOLDER", "The folder that file tools are confined to."),
    Option("store", "FOLDER", "The folder for what the book keeps. '' is none."),
    Option("plugin", "FOLDER", "Also find the agents of this plugin. '' is none.", repeats=True),
    Option("replay", "off|on|strict", "Answer requests from the store. strict refuses new ones."),
    Option("recording", "FILE", "Play a recording: its requests need no key, and run no tool."),
    Option("approve", "FUNCTION", "Returns 'allow', 'refuse' or 'ask' for each call. '' is none."),
    Option("after-tool", "FUNCTION", "Sees each call's result, and may replace it. '' is none."),
    Option("sandbox", "on|off", "off lets Bash and Python run with no sandbox and no approval."),
    Option("mcp-servers", "FILE", "A .mcp.json file, JSON or a variable's name. '' is none."),
    Option("base-url", "URL", "Another server for the Messages API. '' goes back to the default."),
    Option("api-key-env", "NAME", "The environment variable with that server's key. '' is none."),
    Option("client", "VARIABLE", "A ready async client: Bedrock, Vertex or Foundry."),
    Option("alias", "NAME=ID", "Point an alias at a model id.", _pair, repeats=True),
    Option("price", "MODEL=IN,OUT,CACHED", "Dollars for a million tokens.", _price, repeats=True),
    Option("pace", "SECONDS", "The time of each offline response.", float),
    Option("chat-template", "FILE", "A Jinja template for a local: model. '' is its own."),
    Option("context", "TOKENS", "What a local: model can hold.", int),
    *LIMITS,
]
AGENT = [
    Option("description", '"TEXT"', "When to use this agent. A coordinator chooses by it."),
    Option(
        "tools", "TOOLS", "Such as Read,Grep or Task(a, b). '' is none. Default: Read,Glob,Grep."
    ),
    Option("vars", "VARIABLES", "Give it a Python tool with private copies of these."),
    _ISOLATION,
    Option("disallowed-tools", "TOOLS", "Withheld from this agent and all below it."),
    _MODEL,
    Option("effort", "LEVEL", "low, medium, high, xhigh or max."),
    Option("max-turns", "NUMBER", "Its own limit on responses and steps.", int),
    Option("max-tokens", "TOKENS", "The length of one response, thinking included.", int),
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
AGENTS = [
    Option("to", "FOLDER", "For save: where the files go. Default: .claude/agents."),
    Option("overwrite", None, "For save: replace files that differ."),
]
SPAWN = [
    Option("session", "SESSION", "Start or resume this session. Default: a fresh one."),
    _AT,
    _MODEL,
    _PARAMS,
    Option("cells", "NUMBER", "Also send the last cells that ran, with their outputs.", int),
    Option("background", None, "Return at once. The cell goes on updating."),
    _AS,
    _RAW,
]
_EFFORT_OF_TOP = Option("effort", "LEVEL", "The coordinator's: low, medium, high, xhigh or max.")
_SWAP = Option(
    "swap", "AGENT=OTHER", "Let OTHER serve in the place of a subagent.", _pair, repeats=True
)
ONE_FORK = [Option("compact", None, "Replace the history with a summary and the findings.")]
_SYSTEM = Option("system", '"TEXT"', "Another system prompt for the coordinator.")
_TASK = Option("task", "TASK", "Rerun this task of the last turn. The other options are then its.")
_RESULT = Option("result", None, "With --task: the text is the answer to suppose, and no prompt.")
COMPARISON = [
    Option("agent", "AGENT", "The coordinator of every branch that names none."),
    _EFFORT_OF_TOP,
    _SWAP,
    _SYSTEM,
    _TASK,
    Option("name", "NAME", "Store it under this name. Running it again makes a new version."),
    Option("stop-early", None, "Stop a branch once it has clearly lost."),
    Option("cases", "VARIABLE", "Run each branch on each item or row, as {{case}}."),
    Option("repeats", "NUMBER", "Run each that many times.", int),
    Option(
        "score",
        "SCORES",
        'Functions of the run, citations_kept, contains("…") or judge("…").',
        repeats=True,
    ),
    Option("cluster", "VARIABLE", "A Dask client to run the trials on."),
    Option("background", None, "Return at once. The cell goes on updating."),
]
RESUME = Option("resume", None, "Run what was stopped of the last comparison, or of a named one.")
FORK = [_AT, _MODEL, *ONE_FORK, *COMPARISON, RESUME, _AS, _RAW]
SESSIONS = [
    Option("without-policy", None, "For recover: go on without the run's approve or after_tool."),
]
LAB = [
    Option("hint", None, "Point to what is wrong."),
    Option("solution", None, "Show a cell that fixes it."),
]
QUIZ = [
    Option("count", "NUMBER", "Questions or cards. Default: 10, and 30 in an exam.", int),
    Option("minutes", "NUMBER", "For exam: its time. Default: 2 for each question.", float),
    Option("bank", "FILE", "A teacher's own questions and cards, as YAML or CSV."),
    Option("text", None, "Ask in plain text, with no widget."),
]
QUIZ_ACTIONS = ["cards", "exam", "results", "progress", "export"]
PLAN_ENTRY = [_AGENT, _MODEL, _PARAMS, _ISOLATION]
FORK_ENTRY = [_AGENT, _MODEL, _EFFORT_OF_TOP, _SWAP, _SYSTEM, _TASK, _RESULT]

OF_MAGIC = {
    "agentbook": AGENTBOOK,
    "agent": AGENT,
    "agents": AGENTS,
    "spawn": SPAWN,
    "fork": FORK,
    "dag": [],
    "tasks": [],
    "sessions": SESSIONS,
    "lab": LAB,
    "quiz": QUIZ,
}
OF_ENTRY = {"spawn": PLAN_ENTRY, "fork": FORK_ENTRY}
