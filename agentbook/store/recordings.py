"""A recording: takes in one JSON file, which can be played in another folder and with no key."""

import json
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter

from agentbook.core.errors import UsageError, shorten
from agentbook.core.paths import writing_to
from agentbook.core.takes import Slot, Take
from agentbook.store.encoding import Chains, Encoder, take_from

FORMAT, VERSION = "agentbook recording", 1
LARGEST_MB = 500


def save_recording(path: Path, takes: Iterable[Take], encode: Encoder) -> None:
    """One take or message a line, so that a person can read what is handed out."""
    lines = [encode(take) for take in takes]
    links: dict[str, str] = {}
    for link in encode.histories[:]:
        while link.id not in links and link.earlier:
            links[link.id] = f'"{link.id}":{encode([link.earlier.id, link.last])}'
            link = link.earlier
    listed, linked = ",\n".join(lines), ",\n".join(links.values())
    head = f'"format":"{FORMAT}","version":{VERSION}'
    with writing_to(path):
        path.write_text(f'{{{head},\n"takes":[\n{listed}],\n"links":{{\n{linked}}}}}\n', "utf-8")


def load_recording(path: Path) -> list[Take]:
    try:
        if path.stat().st_size > LARGEST_MB * 2**20:
            raise UsageError(f"{path} is larger than {LARGEST_MB} MB. Record fewer runs in one.")
        whole = json.loads(path.read_bytes())
        if whole["format"] != FORMAT:
            raise ValueError(f"its format is {whole['format']!r}")
        if whole["version"] > VERSION:
            raise UsageError(
                f"{path} has format {whole['version']}, and this agentbook reads up to {VERSION}. "
                "Upgrade agentbook."
            )
        chains = Chains(whole["links"].__getitem__)
        takes = [take_from(take, chains) for take in whole["takes"]]
        TypeAdapter(list[tuple[Slot, str, float, dict[str, object]]]).validate_python(
            [(take.slot, take.model, take.seconds, take.value) for take in takes], strict=True
        )
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is not a whole recording ({shorten(repr(error), 80)}). "
            "Make one with book.save_recording()."
        ) from None
    return takes
