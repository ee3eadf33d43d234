"""Run by `make test-wheel`, where agentbook is installed and its source is not in sight."""

import subprocess
import sys
from pathlib import Path

import nbformat

import agentbook

assert Path(agentbook.__file__).is_relative_to(sys.prefix)
subprocess.run(["agentbook", "lessons", "course"], check=True)
# Between them they need the package's scripts, its questions, and the papers.
for name, wanted in (("00_tour", "2 in parallel"), ("labs", "8,200"), ("practice", "Card 3")):
    path = Path("course", f"{name}.ipynb")
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        cell.get("outputs", []).clear()
    nbformat.write(notebook, path)
    subprocess.run(["jupyter", "execute", "--inplace", path], check=True, stderr=subprocess.STDOUT)
    assert wanted in str([cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells])
print("The tour runs from the installed package.")
