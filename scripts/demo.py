"""Run the tour or a lesson with no browser: print its runs, and write it as one page."""

import argparse
import os
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config

from agentbook.study import lessons
from agentbook.views import blocks
from agentbook.views.escaping import Markup, element, joined
from agentbook.views.explorer.embedding import scripts

TOUR = Path(__file__).parent.parent / "notebooks" / "00_tour.ipynb"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, default=[TOUR])
    parser.add_argument("--save", action="store_true", help="keep the outputs in the notebooks")
    options = parser.parse_args()
    for path in options.notebooks:
        notebook = executed(path)
        for cell in notebook.cells:
            if cell.cell_type == "code" and ("%spawn" in cell.source or "%%fork" in cell.source):
                print(cell.source, *(text_of(output) for output in cell.outputs), "", sep="\n\n")
        page = Path("build", path.stem.rpartition("_")[2]).with_suffix(".html")
        page.parent.mkdir(exist_ok=True)
        body = blocks.frame(*map(html_of, notebook.cells))
        page.write_text(blocks.page(f"agentbook: {page.stem}", body, scripts()), encoding="utf-8")
        print(f"All of it, with pictures: {page}")
        if options.save:
            nbformat.write(notebook, path)


def executed(path: Path) -> nbformat.NotebookNode:
    """In a fresh copy of the course, so that no earlier run shows in the outputs."""
    notebook = nbformat.read(path, as_version=4)
    # The kernel warns about unencrypted TCP, and only Windows needs it.
    config = Config({"KernelManager": {"transport": "tcp" if os.name == "nt" else "ipc"}})
    client = NotebookClient(notebook, config=config, store_widget_state=False, record_timing=False)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        lessons.copy_to(Path(folder))
        try:
            return client.execute()
        except CellExecutionError as error:
            sys.exit(f"{path.name} stopped. {error.ename}: {error.evalue}")


def text_of(output: nbformat.NotebookNode) -> str:
    return str(output.get("text") or output.data["text/plain"])


def html_of(cell: nbformat.NotebookNode) -> str:
    if cell.cell_type == "markdown":
        return blocks.markdown(cell.source)
    outputs = (
        Markup(output.get("data", {}).get("text/html", "")) or blocks.preformatted(text_of(output))
        for output in cell.outputs
    )
    below = element("div", *outputs, style="margin:0 0 20px 20px")
    return joined(blocks.preformatted(cell.source), below)


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    main()
