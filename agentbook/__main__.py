"""The `agentbook` command."""

import argparse
import sys
from pathlib import Path

from agentbook.core.errors import UsageError
from agentbook.core.paths import path_from, writing_to
from agentbook.study import lessons
from agentbook.views.labels import count


def main() -> None:
    parser = argparse.ArgumentParser("agentbook", description="Multi-agent work in Jupyter.")
    summary = "Copy the course into a folder. Files that are there already stay as they are."
    command = parser.add_subparsers(required=True, metavar="lessons").add_parser(
        "lessons", help=summary, description=summary
    )
    command.add_argument("folder", type=Path, metavar="DIR")
    given = parser.parse_args().folder
    try:
        with writing_to(folder := path_from(given)):
            added, kept = lessons.copy_to(folder)
    except UsageError as error:
        sys.exit(str(error))
    print(f"Added {count(len(added), 'file')} to {folder}.")
    for name in kept:
        print(f"Kept your {name}. For a fresh copy, rename it and run this again.")
    print(f'Start with: jupyter lab "{folder / "00_tour.ipynb"}"')


if __name__ == "__main__":
    main()
