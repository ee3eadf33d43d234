import asyncio
import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import agent, git, stand_in, use
from kernels import Kernel
from lab import jupyterlab

from agentbook import Book
from agentbook.core import keys
from agentbook.core.gc_tuning import gc_paused
from agentbook.runtime import rate_limiter, threads
from agentbook.tools.processes import working_bubblewrap

# jsonschema imports this if it can, which takes seconds, for a format that no test uses.
sys.modules["rfc3987_syntax"] = None

SETTINGS = ("ANTHROPIC_", "AGENTBOOK_", "AWS_", "CLAUDE_", "JUPYTER", "IPYTHON", "XDG_")
PAPERS = {
    "budget.md": """# Harbour budget
Published: 2024-03-01

## Costs
The dredging costs rose to 4.2 million crowns in the spring.
Fuel for the two ferries costs 310,000 crowns a year.

## Staff
The harbour employs nineteen people, most of them in summer.
""",
    "reports/safety.txt": """Inspection of the north pier

The safety rails on the north pier are corroded and must be
replaced before winter. Divers found no damage below the waterline.

Every deckhand completed the safety drill in under four minutes.
""",
    "reports/birds.txt": "Eider ducks nest on the breakwater from April until early July.\n",
}


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from walking all that the tests import, again and again."""
    with gc_paused():
        collected = yield
        gc.freeze()
    return collected


@pytest.fixture(scope="session", autouse=True)
def no_real_keys_or_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(SETTINGS):
                patch.delenv(name)
        home = str(tmp_path_factory.mktemp("home"))
        for name in ("HOME", "USERPROFILE", "APPDATA"):
            patch.setenv(name, home)
        # With no credentials at hand, botocore would ask the machine's metadata service for some.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def with_no_named_keys():
    """A process remembers each `api_key_env`, and one test's must not change another's results."""
    keys._variables.clear()
    keys._keys.clear()


@pytest.fixture(scope="session")
def server_process():
    with stand_in("--thinking", "--tokens", "1", "--lifetime", "1800") as server:
        yield server


@pytest.fixture
def server(server_process):
    """The stand-in for the Messages API. A request that it rejects fails the test."""
    server_process.reset()
    yield server_process
    assert server_process.get("stats")["rejections"] == []


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(rate_limiter, "FIRST_BACKOFF", 0.01)


@pytest.fixture
def papers(tmp_path):
    for name, text in PAPERS.items():
        path = tmp_path / "papers" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return tmp_path / "papers"


@pytest.fixture
def repository(papers):
    """The papers as a git repository, with an older branch and work that is not committed."""
    (papers / ".gitignore").write_text("*.log\n")
    for command in ("init -b main", "add .", "commit -m First", "branch older"):
        git(papers, *command.split())
    (papers / "notes.txt").write_text("".join(f"line {number}\n" for number in range(1, 41)))
    git(papers, "add", ".")
    git(papers, "commit", "-m", "Second")
    (papers / "staged.txt").write_text("staged\n")
    git(papers, "add", "staged.txt")
    (papers / "reports/birds.txt").write_text("Terns have arrived.\n")
    (papers / "untracked.txt").write_text("untracked\n")
    (papers / "ignored.log").write_text("ignored\n")
    return papers


@pytest.fixture
def new_book(server, papers):
    """Makes books on the stand-in, with a `lead` and a `worker` that can both delegate."""

    def make(**options):
        book = Book(**{"base_url": server.url, "workspace": papers} | options)
        book.define(agent("lead", tools=["Task"]))
        book.define(agent("worker", tools=["Task", "Read"]))
        return book

    return make


@pytest.fixture
def book(new_book):
    return new_book()


@pytest.fixture
def book_on(new_book):
    """Makes a book on a ready client, which its owner has to close on the loop that it ran on."""
    clients = []

    def make(client, **options):
        clients.append(client)
        return new_book(base_url=None, client=client, **options)

    yield make
    for client in clients:
        asyncio.run_coroutine_threadsafe(client.close(), threads._loop).result()


@pytest.fixture
def offline(papers):
    book = Book(model="offline", workspace=papers, pace=0)
    book.define(agent("scout", description="Looks up facts in the files."))
    book.define(agent("scribe", description="Composes a report from findings.", tools=[]))
    book.define(agent("chief", tools=["Task(scout, scribe)"]))
    return book


@pytest.fixture
def call(offline):
    """Makes one tool call as an agent, and returns its result."""
    return lambda tool, **given: use(offline, (tool, given))[0]


@pytest.fixture(scope="session")
def shared_kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("kernel")) as kernel:
        kernel.run("import sys; sys.modules['rfc3987_syntax'] = None")
        yield kernel


@pytest.fixture(scope="module")
def kernel_process(shared_kernel, tmp_path_factory):
    """The kernel that all files share, since its imports take seconds, in a folder for this one."""
    shared_kernel.move_to(tmp_path_factory.mktemp("notebook"))
    return shared_kernel


@pytest.fixture
def own_kernel(tmp_path_factory):
    """A new kernel, for a test that needs an untouched one or changes it for good."""
    with Kernel(tmp_path_factory.mktemp("kernel")) as kernel:
        yield kernel


@pytest.fixture
def kernel(kernel_process, server, papers):
    """A real kernel, with a new book on the stand-in and the agents `lead` and `worker`."""
    kernel_process.start_over(server.url, papers)
    return kernel_process


def do_without(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def sandbox():
    if not working_bubblewrap():
        do_without("bubblewrap does not work here, so commands cannot be run in a sandbox.")


@pytest.fixture(scope="session")
def smol(tmp_path_factory):
    """SmolLM2-135M as a GGUF file."""
    script = Path(__file__).parent.parent / "scripts/convert_smollm.py"
    file = tmp_path_factory.mktemp("model") / "smol.gguf"
    command = [sys.executable, script, "HuggingFaceTB/SmolLM2-135M-Instruct", file]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        do_without(f"SmolLM2 could not be downloaded and converted: {done.stderr[-500:]}")
    return file


@pytest.fixture
def reference_servers():
    """The folder with the programs of the reference MCP servers."""
    folder = Path(__file__).with_name("reference_servers") / "node_modules/.bin"
    if not (folder.is_dir() and shutil.which("node")):
        do_without(
            "The reference MCP servers are missing. `make test-slow` installs them with npm."
        )
    return folder


@pytest.fixture(scope="module")
def browser():
    """It ends with its file, because `asyncio.run` fails for as long as Playwright's loop runs."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        do_without("Chromium is not on PATH, so the browser tests cannot run.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program, args=arguments)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with jupyterlab(folder) as url:
        yield url, folder
