"""Copying the course out of the package."""

import shutil
from pathlib import Path

# A wheel carries notebooks/ as this folder. A clone has it where it is edited.
_PACKED = Path(__file__).with_name("notebooks")
FOLDER = _PACKED if _PACKED.is_dir() else Path(__file__).parents[2] / "notebooks"
_LEFT_BY_RUNS = ("python_source", "scratch", "__pycache__")


def copy_to(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns the files that were added, and those that differ and were left as they are."""
    added, kept = [], []
    for name in sorted(path.relative_to(FOLDER) for path in FOLDER.rglob("*") if path.is_file()):
        if any(part.startswith(".") or part in _LEFT_BY_RUNS for part in name.parts):
            continue
        source, target = FOLDER / name, folder / name
        if not (target.exists() or target.is_symlink()):
            target.parent.mkdir(parents=True, exist_ok=True)
            # Not its mode too: an installed file may be read-only.
            shutil.copyfile(source, target)
            added.append(name)
        elif not target.is_file() or target.read_bytes() != source.read_bytes():
            kept.append(name)
    return added, kept
