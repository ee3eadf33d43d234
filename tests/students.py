"""A student who works through a lesson in a real kernel, as JupyterLab would drive it."""

import re
from pathlib import Path

import nbformat
from kernels import START_OVER

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"
LESSONS = sorted(path.stem for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))


def prose_of(name):
    cells = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells
    return "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


class Student:
    """Opens a lesson with nothing defined, in the folder that the kernel is in."""

    def __init__(self, kernel, name):
        self.kernel, self.prose = kernel, prose_of(name)
        cells = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells
        # Lesson 3 looks at a task while it runs, so its responses have to take some time.
        pace = f"--pace {0.1 if name == '03_parallel' else 0} --workspace"
        self.cells = {
            cell.id: re.sub(r" --pace \S+", "", cell.source).replace("--workspace", pace)
            for cell in cells
            if cell.cell_type == "code"
        }
        kernel.run(START_OVER)

    def find(self, part, nth=0):
        """The id of the nth cell that holds this text."""
        return [id for id, source in self.cells.items() if part in source][nth]

    def run(self, *ids):
        return "\n".join(self.kernel.run(self.cells[id], id).text for id in ids)

    def run_all(self, until=None):
        ids = list(self.cells)
        return self.run(*(ids[: ids.index(until) + 1] if until else ids))

    def edit(self, id, old, new):
        assert old in self.cells[id]
        self.cells[id] = self.cells[id].replace(old, new)
        return id

    def told(self, words):
        """Words that the lesson tells its reader to type."""
        assert words in self.prose
        return words
