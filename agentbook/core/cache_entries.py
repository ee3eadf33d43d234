"""The entries of the replay cache, and the keys by which they are found.

A key is made from what the user and the model contributed. It leaves out agentbook's own wording,
the date, and the order in which agents were defined. It leaves out thinking blocks too, because
their signatures depend on all of those.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from agentbook.core.history import History, without_blank_text
from agentbook.core.media import media_in
from agentbook.core.messages import Json, digest, unsigned
from agentbook.core.phrases import is_ambient, without_wording

Point = str | int
"""What an entry holds: a "response", a worktree's "changes", or the tool call at this index."""


class CacheKey(NamedTuple):
    """The key of a cache entry.

    Repeats of one request are distinct samples, which the last three fields tell apart.
    """

    request: str
    """A digest of the agent's setting, its history and the point, made by `RequestDigests`."""
    trial: int
    task: str
    """The task's key, which depends on its place in the tree and not on who finished first."""
    occurrence: int


@dataclass(frozen=True, slots=True)
class CacheEntry:
    """One model response or tool result that can be replayed, with the request that led to it."""

    key: CacheKey
    point: Point
    setting: History
    """A chain of one item, which holds the agent's system prompt, tool list, effort and model."""
    history: History
    model: str
    prefix: str
    """A digest of the model, the system prompt and the tools' full text, as they were sent.

    It is empty for an entry that was played from a recording, which the store must not replay.
    """
    seconds: float
    value: Json
    user_tools: str | None = None
    """A digest of what the user wrote in the tools' descriptions.

    It is None in recordings, and in entries that were stored in format 1.
    """

    @property
    def match(self) -> str:
        """What a request must share with this entry, besides the key, to be answered by it."""
        return self.prefix and match_of(self.model, self.user_tools)


def match_of(model: str, user_tools: str | None) -> str:
    """Return the value that the store's index holds for `CacheEntry.match`."""
    return f"{model} {user_tools or ''}"


class RequestDigests:
    """Computes `CacheKey.request`. It remembers each history, so a message is read only once."""

    def __init__(self) -> None:
        self._digests = {"": ""}

    def of(self, setting: History, history: History, point: Point) -> str:
        if setting.id not in self._digests:
            self._digests[setting.id] = digest(comparable_setting(setting))
        return digest(self._digests[setting.id], self.of_history(history), point)

    def of_history(self, history: History) -> str:
        unread = []
        while history.earlier and history.id not in self._digests:
            unread.append(history)
            history = history.earlier
        known = self._digests[history.id]
        for link in reversed(unread):
            known = self._digests[link.id] = digest(known, comparable_message(link))
        return known


class KeyUpgrader:
    """Gives today's keys to entries of older formats, whose keys held more of our own wording."""

    def __init__(self) -> None:
        self._digests = RequestDigests()
        self._old_requests: dict[tuple[str, CacheKey], str] = {}

    def __call__(self, entry: CacheEntry, book: str = "") -> CacheEntry:
        """Return the entry with its new key.

        Two requests of one `book` that had different keys may now get the same one. The later then
        takes the next `occurrence`, so that they stay distinct samples.
        """
        old = entry.key.request
        key = entry.key._replace(
            request=self._digests.of(entry.setting, entry.history, entry.point)
        )
        while self._old_requests.setdefault((book, key), old) != old:
            key = key._replace(occurrence=key.occurrence + 1)
        return replace(entry, key=key)


def comparable_setting(setting: History) -> Json:
    """Return an agent's setting without agentbook's wording, and with its subagents sorted."""
    fields = setting.last or {}
    names, *agents = without_wording(fields["tools"]).split("\n")
    return fields | {"system": without_wording(fields["system"]), "tools": [names, *sorted(agents)]}


def comparable_message(link: History) -> tuple[str, list[Json]]:
    """Return the last message's role and blocks, without thinking or agentbook's wording."""
    assert link.last is not None
    assert link.earlier is not None
    role, blocks = link.last["role"], link.last["content"]
    if not link.is_known_valid:
        # An older release may have stored a message that would now be repaired or cut.
        blocks = link.earlier.checked(role, blocks)
    if role == "assistant":
        return role, without_blank_text(unsigned(blocks))
    # A picture's label has a digest of its pixels, which unlike its bytes are the same everywhere.
    if labelled := media_in(blocks).values():
        blocks = [block for block in blocks if block not in labelled]
    return role, [_comparable_block(block) for block in blocks if not is_ambient(block)]


def _comparable_block(block: Json) -> Json:
    if block["type"] == "text":
        return block | {"text": without_wording(block["text"])}
    if block["type"] != "tool_result" or not (content := block.get("content")):
        return block
    if isinstance(content, str):
        return block | {"content": without_wording(content)}
    return block | {"content": list(map(_comparable_block, content))}
