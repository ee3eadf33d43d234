"""A recording is a JSON file of cache entries, which replays in another folder and with no key."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from agentbook.core.cache_entries import CacheEntry, CacheKey, KeyUpgrader
from agentbook.core.errors import UsageError, shorten
from agentbook.core.messages import digest
from agentbook.core.paths import writing_to
from agentbook.core.stored_names import RECORDING_VERSION
from agentbook.store.encoding import Encoder, HistoryLoader, cache_entry_from

FORMAT = "agentbook recording"
MAX_RECORDING_MB = 500


class Recording(NamedTuple):
    version: int
    entries: list[CacheEntry]


def save_recording(path: Path, entries: Iterable[CacheEntry], encode: Encoder) -> None:
    """Write one entry or message per line, so that a person can check what they hand out."""
    lines = [encode(_as_recorded(entry)) for entry in entries]
    links: dict[str, str] = {}
    for link in encode.histories[:]:
        while link.id not in links and link.earlier:
            links[link.id] = f'"{link.id}":{encode([link.earlier.id, link.last])}'
            link = link.earlier
    listed, linked = ",\n".join(lines), ",\n".join(links.values())
    head = f'"format":"{FORMAT}","version":{RECORDING_VERSION}'
    with writing_to(path):
        path.write_text(f'{{{head},\n"takes":[\n{listed}],\n"links":{{\n{linked}}}}}\n', "utf-8")


def load_recording(path: Path) -> Recording:
    """Read and validate a recording, and return its entries under today's keys."""
    try:
        if path.stat().st_size > MAX_RECORDING_MB * 2**20:
            raise UsageError(
                f"{path} is larger than {MAX_RECORDING_MB} MB. Record fewer runs in one."
            )
        recording = json.loads(path.read_bytes())
        if recording["format"] != FORMAT:
            raise ValueError(f"its format is {recording['format']!r}")
        if recording["version"] > RECORDING_VERSION:
            raise UsageError(
                f"{path} has format {recording['version']}, and this agentbook reads up to "
                f"{RECORDING_VERSION}. Upgrade agentbook."
            )
        histories = HistoryLoader(recording["links"].__getitem__)
        entries = [cache_entry_from(entry, histories) for entry in recording["takes"]]
        TypeAdapter(list[tuple[CacheKey, str, float, dict[str, object]]]).validate_python(
            [(entry.key, entry.model, entry.seconds, entry.value) for entry in entries], strict=True
        )
        entries = list(map(KeyUpgrader(), entries))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is not a whole recording ({shorten(repr(error), 80)}). "
            "Make one with book.save_recording()."
        ) from None
    return Recording(recording["version"], entries)


def _as_recorded(entry: CacheEntry) -> CacheEntry:
    """Key an entry by its exact request. Loading works out the key that replay uses from that."""
    request = digest(entry.setting.id, entry.history.id, entry.point)
    return replace(entry, key=entry.key._replace(request=request), user_tools=None)
