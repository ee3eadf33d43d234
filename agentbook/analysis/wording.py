"""Heuristics on how a prompt is worded."""

import re

_ASKS = re.compile(
    r"(?<!\ba )(?<!\bthe )\bdelegates?\b|\bTask tool\b"
    r"|\b(?:spawn|launch|dispatch|use|hand|assign|send|coordinate)\b[^.\n]{0,40}\bsub-?agents?\b",
    re.IGNORECASE,
)
_EXCUSED = re.compile(
    r"\b(?:not|never|no|cannot|without|will|may|who|how|that)\b|n['’]t\b", re.IGNORECASE
)


def asks_to_delegate(prompt: str) -> bool:
    for sentence in re.split(r"(?<=[.;!?\n])", prompt):
        match = _ASKS.search(sentence)
        if match and not _EXCUSED.search(sentence[: match.start()]) and not sentence.endswith("?"):
            return True
    return False
