"""The flashcards as a deck for Anki."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import genanki

from agentbook.core.errors import UsageError
from agentbook.core.paths import writing_to
from agentbook.study.bank import Bank, Card
from agentbook.study.pages import with_code
from agentbook.views.escaping import element

# Anki identifies a deck, a note type and a note by their ids. These must never change, so that a
# second import updates the cards and adds no copies.
DECK_ID, NOTE_TYPE_ID, TEACHERS_NOTE_TYPE_ID = 1_766_700_001, 1_766_700_002, 1_766_700_003


def export(bank: Bank, cards: Sequence[Card], path: Path) -> None:
    if path.suffix.lower() != ".apkg":
        raise UsageError(f"{str(path)!r} is no name for an Anki deck. End it with .apkg.")
    back = '{{FrontSide}}<hr id="answer">{{Back}}'
    if bank.name:
        # Our notice is part of our note type, so a teacher's cards need another.
        type_id, type_name = TEACHERS_NOTE_TYPE_ID, "agentbook bank"
        deck_id, deck_name = DECK_ID + 1 + zlib.crc32(bank.name.encode()), Path(bank.name).name
    else:
        type_id, type_name = NOTE_TYPE_ID, "agentbook"
        deck_id, deck_name = DECK_ID, "Multi-agent design with Claude"
        back += element("p", element("small", bank.notice))
    note_type = genanki.Model(
        type_id,
        type_name,
        fields=[{"name": "Front"}, {"name": "Back"}],
        templates=[{"name": "Card", "qfmt": "{{Front}}", "afmt": back}],
        css=".card{font:20px/1.5 system-ui,sans-serif;text-align:center}small{opacity:.6}",
    )
    deck = genanki.Deck(deck_id, deck_name, element("p", bank.notice))
    for card in cards:
        fields = [with_code(card.front), with_code(card.back)]
        guid = genanki.guid_for("agentbook", card.id)
        # An Anki tag cannot have a space.
        tags = sorted(topic.replace(" ", "-") for topic in card.topics)
        deck.add_note(genanki.Note(note_type, fields, tags=tags, guid=guid))
    with writing_to(path):
        genanki.Package(deck).write_to_file(path)
