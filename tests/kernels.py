"""A real kernel, driven as a front end drives it."""

import ast
from dataclasses import dataclass, field

from jupyter_client import KernelManager

WIDGET = "application/vnd.jupyter.widget-view+json"

START_OVER = """
shell = get_ipython()
if "agentbook" in shell.extension_manager.loaded:
    from agentbook.api.handles import state_of
    from agentbook.engine import waiting
    waiting.cancel(state_of(shell.run_line_magic("agentbook", "")).sessions.background)
    shell.extension_manager.unload_extension("agentbook")
    del shell.magics_manager.registry["AgentbookMagics"]
__import__("gc").freeze()  # Or the collection in %reset would walk all of anthropic, each time.
%reset -f
%load_ext agentbook
"""


@dataclass
class Cell:
    """What one execution has sent. `outputs` is what a notebook would save."""

    id: str
    outputs: list = field(default_factory=list)
    messages: list = field(default_factory=list)
    error: dict | None = None
    is_idle: bool = False

    @property
    def text(self):
        return "\n".join(output["text/plain"] for output in self.outputs)

    @property
    def html(self):
        return "".join(output.get("text/html", "") for output in self.outputs)

    def sent(self, kind):
        return [message["content"] for message in self.messages if message["msg_type"] == kind]


class Kernel:
    def __init__(self, folder):
        self.folder = folder
        self.manager = KernelManager()
        self._cells = {}
        self._displays = {}

    def __enter__(self):
        with (self.folder / "stderr.txt").open("w") as log:
            self.manager.start_kernel(cwd=str(self.folder), stderr=log)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self.manager.shutdown_kernel()

    def move_to(self, folder):
        self.folder = folder
        self.run(f"__import__('os').chdir({str(folder)!r})")
        # Nobody reads the replies to executions, and a full queue would drop those that matter.
        while self.client.shell_channel.msg_ready():
            self.client.get_shell_msg()

    def start_over(self, url, workspace):
        self.run(START_OVER)
        self.run(f'book = %agentbook --base-url {url} --workspace "{workspace}" --pace 0')
        for name in ("lead", "worker"):
            self.run(f'%%agent {name} --tools Task --description "Serves."\nYou are {name}.')

    def start(self, code, cell_id=None, *, allow_stdin=False):
        content = {"code": code, "silent": False, "store_history": True}
        content |= {"allow_stdin": allow_stdin, "user_expressions": {}, "stop_on_error": False}
        # As JupyterLab does, this sends some metadata even without an id.
        metadata = {"recordTiming": False} | ({"cellId": cell_id} if cell_id else {})
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        return self._cells.setdefault(message["msg_id"], Cell(message["msg_id"]))

    def listen(self, condition):
        while not condition():
            self.take(self.client.get_iopub_msg(timeout=30))

    def finish(self, cell):
        self.listen(lambda: cell.is_idle)
        return cell

    def run(self, code, cell_id=None):
        cell = self.finish(self.start(code, cell_id))
        assert cell.error is None, "\n".join(cell.error["traceback"])
        return cell

    def error_line(self, code, cell_id=None):
        """The error of a cell, which must be one line."""
        (line,) = self.finish(self.start(code, cell_id)).error["traceback"]
        assert "\n" not in line
        return line

    def value(self, expression):
        return ast.literal_eval(self.run(f"print(repr({expression}))").text)

    def ask(self, request, *arguments):
        """A completion or inspection request."""
        return getattr(self.client, request)(*arguments, reply=True, timeout=30)["content"]

    def take(self, message):
        kind, content = message["msg_type"], message["content"]
        display_id = content.get("transient", {}).get("display_id")
        if kind == "update_display_data" and display_id in self._displays:
            self._displays[display_id].clear()
            self._displays[display_id].update(content["data"])
        if not (cell := self._cells.get(message["parent_header"].get("msg_id"))):
            return
        cell.messages.append(message)
        if kind in ("display_data", "execute_result"):
            cell.outputs.append(dict(content["data"]))
            self._displays[display_id] = cell.outputs[-1]
        elif kind == "stream":
            # The kernel may send a printed line's ending in a message of its own.
            if text := content["text"].rstrip("\n"):
                cell.outputs.append({"text/plain": text})
        elif kind == "error":
            cell.error = content
        elif kind == "status":
            cell.is_idle = content["execution_state"] == "idle"
