"""The `agentbook` command."""

import argparse
import sys
from pathlib import Path

from agentbook.study import lessons
from agentbook.views.labels import count


def main() -> None:
    parser = argparse.ArgumentParser("agentbook", description="Multi-agent work in Jupyter.")
    summary = "Copy the course into a folder. Files that are there already stay as they are."
    command = parser.add_subparsers(required=True, metavar="lessons").add_parser(
        "lessons", help=summary, description=summary
    )
    command.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.parse_args().folder.expanduser()
    try:
        added, kept = lessons.copy_to(folder)
    except OSError as error:
        sys.exit(f"{error.filename} cannot be written: {error.strerror}. Choose another folder.")
    print(f"Added {count(len(added), 'file')} to {folder}.")
    for name in kept:
        print(f"Kept your {name}. For a fresh copy, rename it and run this again.")
    print(f'Start with: jupyter lab "{folder / "00_tour.ipynb"}"')


if __name__ == "__main__":
    main()
