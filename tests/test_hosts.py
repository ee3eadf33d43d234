"""Interrupts, exits, the terminal and nbclient: the places where agentbook runs."""

import json
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import nbformat
import pytest
from harness import asks, calls, task, until
from kernels import WIDGET, Kernel
from nbclient import NotebookClient

from agentbook import Book, UsageError

ROOT = Path(__file__).parent.parent
FAST_AND_SLOW = calls([task("quick"), task("FANOUT 2 SLEEP 60")])


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=90, **options)


def in_flight(server, requests, active):
    stats = server.get("stats")
    return (stats["requests"], stats["active"]) == (requests, active)


@pytest.mark.parametrize(
    "cell",
    [
        "%spawn lead --session base {}",
        "%%time\n%spawn lead --session base {}",
        "book.spawn('lead', '{}', session='base')",
        "await book.spawn('lead', '{}', session='base', background=True)",
    ],
)
def test_an_interrupt_stops_the_tree_and_keeps_what_had_finished(kernel, server, cell):
    running = kernel.start(cell.replace("{}", FAST_AND_SLOW) + "\nwent_on = True")
    until(lambda: in_flight(server, 5, 2))
    kernel.manager.interrupt_kernel()
    assert kernel.finish(running).error["ename"] in ("KeyboardInterrupt", "CancelledError")
    kernel.run("(run,) = book.sessions['base'].runs")
    statuses = kernel.value("[run.status, *(task.status for task in run.tasks)]")
    assert statuses == ["cancelled", "done", "cancelled", "cancelled", "cancelled"]
    until(lambda: in_flight(server, 5, 0))
    assert not kernel.value("'went_on' in dir()")
    assert "echo: again" in kernel.run("%spawn lead --session base again").text
    assert "echo: quick" in str(server.bodies[-1])


def test_python_after_a_magic_can_still_be_interrupted(kernel):
    running = kernel.start(
        "%spawn lead hi\nimport time\nprint('asleep', flush=True)\ntime.sleep(60)"
    )
    kernel.listen(lambda: "asleep" in running.text)
    kernel.manager.interrupt_kernel()
    assert kernel.finish(running).error["ename"] == "KeyboardInterrupt"


def test_an_interrupted_comparison_keeps_its_finished_branch(kernel, server):
    kernel.run("%spawn lead --session base hello")
    running = kernel.start("%%fork base --as result\n@fast: hi\n@slow: SLEEP 60")
    until(lambda: in_flight(server, 3, 1))
    kernel.manager.interrupt_kernel()
    assert len(kernel.finish(running).error["traceback"]) == 1
    assert kernel.value("[runs[0].status for runs in result.runs.values()]") == [
        "done",
        "cancelled",
    ]


@pytest.mark.slow
def test_a_kernel_exits_silently_in_the_middle_of_a_run(tmp_path, server, papers):
    with Kernel(tmp_path) as kernel:
        kernel.start_over(server.url, papers)
        kernel.run("%spawn lead hello\n%spawn lead --background FANOUT 2 SLEEP 60")
        until(lambda: in_flight(server, 4, 2))
        process = kernel.manager.provisioner.process
    assert process.returncode == 0, "it had to be killed"
    said = (tmp_path / "stderr.txt").read_text().splitlines()
    assert [line for line in said if "TCP without encryption" not in line] == []


@pytest.mark.slow
def test_a_script_exits_silently_in_the_middle_of_a_run(server):
    script = f"""
import threading
from agentbook import AgentDefinition, Book
called = threading.Event()
def hang():
    called.set()
    threading.Event().wait()
book = Book(base_url={server.url!r})
book.define(AgentDefinition(name="worker", description="x", prompt="x", tools=["Task", hang]))
print(book.spawn("worker", "hello").text)
book.spawn("worker", {calls([task("SLEEP 60"), ["hang", {}]])!r}, background=True)
called.wait()
"""
    done = python("-W", "default", "-c", script)
    assert (done.returncode, done.stdout, done.stderr) == (0, "echo: hello\n", "")


@pytest.mark.slow
def test_the_terminal_shows_a_text_graph_once(papers):
    session = """%load_ext agentbook
%agentbook --pace 0.05
get_ipython().run_cell('%%agent lead --tools Task --description "Leads."\\nPlan the work.')
%spawn lead What does fuel cost, and where do ducks nest?
%spawn laed hello
"""
    done = python("-m", "IPython", "--simple-prompt", "--no-banner", input=session, cwd=papers)
    assert done.stdout.count("└─ 2 in parallel") == 1
    assert "Eider ducks nest" in done.stdout
    assert "Did you mean 'lead'?" in done.stdout
    assert "Traceback" not in done.stdout + done.stderr


def test_loading_the_extension_imports_nothing_heavy():
    check = "import sys; print({'anthropic', 'networkx', 'anywidget', 'pydantic'} & {*sys.modules})"
    assert python("-m", "IPython", "--ext", "agentbook", "-c", check).stdout.endswith("set()\n")


def test_a_run_with_no_key_does_not_import_anthropic():
    check = "import sys, agentbook; agentbook.Book(pace=0).spawn('general-purpose', 'Hello')"
    assert python("-c", f"{check}; print('anthropic' in sys.modules)").stdout == "False\n"


def test_a_profile_on_disk_is_left_to_anthropic_to_read(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (folder := tmp_path / ".config" / "anthropic").mkdir(parents=True)
    assert Book().model == "offline"
    (folder / "active_config").write_text("missing")
    with pytest.raises(UsageError, match=r"credentials cannot be loaded.*missing"):
        Book().spawn("general-purpose", "Hello")


@pytest.mark.slow
def test_the_demo_runs_the_tour_on_real_source(tmp_path):
    done = python(ROOT / "scripts" / "demo.py", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(
        r"2 in parallel\n.*reader.*\n.*reader.*\n.*then 1 alone\n.*writer", done.stdout
    )
    quotes = re.findall(r"^- “(.+)” \((\S+):(\d+)\)$", done.stdout, re.MULTILINE)
    assert {name.split("/")[0] for _, name, _ in quotes} == {"asyncio", "concurrent"}
    for quote, name, line in quotes:
        lines = Path(sysconfig.get_path("stdlib"), name).read_text("utf-8").split("\n")
        assert quote.split()[0] in lines[int(line) - 1]
    assert re.search(r"^summary +│ records$", done.stdout, re.MULTILINE)
    assert (tmp_path / "build" / "tour.html").read_text("utf-8").count("<img") == 3


@pytest.mark.slow
def test_the_tour_runs_unchanged_with_credentials(tmp_path, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    server.script(asks(task("asyncio?", "reader"), task("futures?", "reader")), {}, {})
    server.script(asks(task("Write it.", "writer")))
    notebook = nbformat.read(ROOT / "notebooks" / "00_tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert "claude-sonnet" in shown
    assert "offline" not in shown
    assert WIDGET not in shown
    assert {entry["headers"]["authorization"] for entry in server.get("log")} == {"Bearer dummy"}


@pytest.mark.slow
def test_nbclient_saves_a_background_runs_last_picture(tmp_path):
    cells = [
        "%load_ext agentbook\n%agentbook --model offline",
        "%spawn general-purpose --background anything",
        "%tasks wait",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    (output,) = notebook.cells[1].outputs
    assert "✓ done" in output.data["text/plain"]


@pytest.mark.slow
def test_nbclient_keeps_a_runs_texts_only_in_its_output(tmp_path):
    cells = [
        "%load_ext agentbook\nbook = %agentbook --model offline\nsecret = 'Z' * 8",
        "%spawn general-purpose {{secret}}",
        "import asyncio\nfrom agentbook import AgentDefinition, Task, ToolCall\n"
        "async def nap():\n    'Naps.'\n    await asyncio.sleep(60)\n"
        "def go(_):\n    yield Task('general-purpose', secret)\n    yield ToolCall('nap', {})\n"
        "book.define(AgentDefinition(name='x', description='x', steps=go, tools=['Task', nap]))\n"
        "run = %spawn x --background go",
        "while not (run.tasks and run.tasks[0].finished):\n    await asyncio.sleep(0.1)\n"
        "await asyncio.sleep(3)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert "widgets" not in notebook.metadata
    assert WIDGET not in json.dumps(notebook)
    (unfinished,) = notebook.cells[2].outputs
    assert re.search(r"unfinished\n1 of 1 .*%dag \w+", unfinished.data["text/plain"], re.S)


HELD = """
def held():
    import asyncio, gc, os, threading, time, comm, psutil
    from agentbook.runtime import threads

    time.sleep(0.5)  # The store's thread ends once it has had nothing to write.
    gc.collect()
    return {
        "tasks": len(asyncio.all_tasks(threads._loop)),
        "threads": threading.active_count(),
        "files and sockets": psutil.Process().num_fds(),
        "comms": len(comm.get_comm_manager().comms),
        "widgets": sum(type(one).__name__ == "LiveExplorer" for one in gc.get_objects()),
        "threshold": gc.get_threshold(),
    }
"""


@pytest.mark.slow
def test_a_thousand_runs_leave_nothing_behind(own_kernel, server, papers):
    (kernel := own_kernel).start_over(server.url, papers)
    prompt = calls([task("one"), ["Read", {"file_path": "budget.md"}]])
    kernel.run('%%agent lead --tools Task,Read --description "Leads."\nLead.')
    kernel.run(f"{HELD}\n%spawn lead --raw {prompt}")
    before = kernel.value("held()")
    for number in range(1000):
        if number % 10:
            kernel.run(f"%spawn lead --raw {prompt}")
        else:
            kernel.run("run = %spawn lead --background SLEEP 60\nrun.cancel()")
    assert server.get("stats")["statuses"]["200"] > 2700
    # Only every ten seconds does ipykernel close the pipes that it made for threads now ended.
    for _ in range(30):
        after = kernel.value("held()")
        if not (grown := {name: after[name] for name in after if after[name] > before[name]}):
            break
    assert grown == {}
