"""Try a file of fixes on the labs on prompts, with `offline`, and count the verdicts.

    python tests/mark_wordings.py tests/wordings/first.yaml

It fails if a wrong fix passes, or a right one is told "not yet". The file is YAML:

    labels: model-labelled
    wordings:
      - lab: parallel     # delegation, context, parallel, sources or goals
        right: true
        prompt: |         # It takes the place of the body of the lab's broken cell.
          Ask the readers in parallel.
        tools: Task       # It may be left out. It takes the place of that cell's --tools.
"""

import re
import sys
from collections import Counter
from contextlib import chdir
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import yaml
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

NOTEBOOKS = Path(__file__).resolve().parent.parent / "notebooks"
CELLS = nbformat.read(NOTEBOOKS / "labs.ipynb", 4).cells
VERDICTS = {True: "passed", False: "not yet", None: "cannot tell"}


def code_under(heading):
    """The code cells of the labs notebook between a heading and the next."""
    start = next(at for at, cell in enumerate(CELLS) if cell.source.startswith(heading))
    rest = takewhile(lambda cell: not cell.source.startswith("## "), CELLS[start + 1 :])
    return [cell.source for cell in rest if cell.cell_type == "code"]


def set_up(options=""):
    ours = f'"{NOTEBOOKS / "papers"}" --pace 0 {options}'
    return [source.replace("papers --pace 0.15", ours) for source in code_under("# Labs")]


def cells_for(wording):
    broken, check = code_under(f"## Lab `{wording['lab']}`")
    line = broken.replace("\\\n", "").partition("\n")[0]
    if "tools" in wording:
        line = re.sub(r"--tools .*?(?= +--)", f'--tools "{wording["tools"]}"', line)
    return [f"{line}\n{wording['prompt']}", check]


def main(path):
    wordings = yaml.safe_load(path.read_text("utf-8-sig"))["wordings"]
    counts, misjudged = Counter(), 0
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        config = Config({"HistoryManager": {"enabled": False}})
        shell = InteractiveShell.instance(ipython_dir=folder, config=config)

        def run(cells):
            for source in cells:
                with capture_output():
                    result = shell.run_cell(source)
                result.raise_error()

        run(set_up("--model offline"))
        for wording in wordings:
            assert isinstance(wording["right"], bool), f"`right` is true or false: {wording}"
            run(cells_for(wording))
            check = shell.user_ns.pop("check")
            counts[wording["right"], check.passed] += 1
            if check.passed is (not wording["right"]):
                misjudged += 1
                print(f"Misjudged: {wording}\n{check}\n")
    for right, name in ((True, "right"), (False, "wrong")):
        print(f"{name}:", ", ".join(f"{counts[right, key]} {VERDICTS[key]}" for key in VERDICTS))
    return bool(misjudged)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
