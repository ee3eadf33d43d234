"""A real JupyterLab, and a page on it. Its server also serves Notebook 7, if that is installed."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import nbformat
from harness import until

SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


@contextmanager
def jupyterlab(folder):
    """Yields the server's URL, with its token."""
    for name, values in SETTINGS.items():
        path = folder / ".settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    options = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": 0,
        "ServerApp.allow_root": True,
        "LabApp.expose_app_in_browser": True,
        "JupyterNotebookApp.expose_app_in_browser": True,
        "JupyterNotebookApp.user_settings_dir": folder / ".settings",
        "LabApp.extension_manager": "readonly",
        "LabApp.user_settings_dir": folder / ".settings",
        "LabApp.workspaces_dir": folder / ".workspaces",
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser"]
    command += [f"--{name}={value}" for name, value in options.items()]
    environment = os.environ | {"JUPYTER_RUNTIME_DIR": str(folder / ".runtime")}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stderr=subprocess.DEVNULL
    ) as server:
        try:
            files = (folder / ".runtime").glob
            written = until(
                lambda: "".join(one.read_text() for one in files("jpserver-*.json")), 60
            )
            yield "{url}lab/tree/{{}}?reset&token={token}".format(**json.loads(written))
        finally:
            server.terminate()


def in_notebook_7(url):
    return url.replace("lab/tree/{}?reset&", "notebooks/{}?")


def write_untrusted(notebook, path):
    notebook.metadata.title = "Changed, so that its signature no longer holds."
    nbformat.write(notebook, path)


class Page:
    def __init__(self, browser, url, path, cells=None, **options):
        """Opens the notebook at `path`, which is first written if `cells` are given."""
        if cells:
            notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
            notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
            nbformat.write(notebook, path)
        self.path = path
        self.tab = browser.new_page(viewport={"width": 1200, "height": 1400}, **options)
        self.tab.goto(url.format(path.name))
        self.tab.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )

    def reload(self):
        """Unlike a new page, this does not wait for the kernel to be idle."""
        self.tab.reload()
        self.tab.wait_for_function("window.jupyterapp?.shell.currentWidget?.context?.isReady")

    def command(self, name, **arguments):
        self.tab.evaluate("given => { jupyterapp.commands.execute(...given) }", [name, arguments])

    def output(self, index):
        return self.tab.locator(".jp-Cell").nth(index).locator(".jp-OutputArea")

    def run(self, index):
        self.tab.evaluate(
            "index => jupyterapp.shell.currentWidget.content.activeCellIndex = index", index
        )
        self.command("notebook:run-cell")
        return self.output(index)

    def saved(self):
        self.tab.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.path, as_version=4)
