"""Run the tour with no browser: print its graph and its comparison, and write it as one page."""

import argparse
import os
import sys
from contextlib import chdir
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config

from agentbook.views import blocks
from agentbook.views.escaping import Markup, element, joined
from agentbook.views.explorer.embedding import scripts

TOUR = Path(__file__).parent.parent / "notebooks" / "00_tour.ipynb"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--page", type=Path, default=Path("build/tour.html"))
    parser.add_argument("--save", action="store_true", help="keep the outputs in the notebook")
    options = parser.parse_args()
    options.page.parent.mkdir(parents=True, exist_ok=True)

    notebook = nbformat.read(TOUR, as_version=4)
    # The kernel warns about unencrypted TCP, and only Windows needs it.
    config = Config({"KernelManager": {"transport": "tcp" if os.name == "nt" else "ipc"}})
    client = NotebookClient(notebook, config=config, store_widget_state=False, record_timing=False)
    try:
        with chdir(options.page.parent):
            client.execute()
    except CellExecutionError as error:
        sys.exit(f"The tour stopped. {error.ename}: {error.evalue}")

    for cell in notebook.cells:
        if cell.source.startswith(("%%spawn", "%%fork")):
            print(cell.source, *(text_of(output) for output in cell.outputs), "", sep="\n\n")
    body = blocks.frame(*map(html_of, notebook.cells))
    options.page.write_text(blocks.page("A tour of agentbook", body, scripts()), encoding="utf-8")
    print(f"The whole tour, with pictures: {options.page}")
    if options.save:
        nbformat.write(notebook, TOUR)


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
