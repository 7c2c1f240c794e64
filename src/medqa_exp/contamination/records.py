"""What a record of any schema holds: its strings, who said them, and its numbers."""

import string
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from medqa_exp.contamination.files import DECODER, is_binary

USERS = ("user", "human", "prompter", "patient")
MODELS = ("assistant", "gpt", "model", "bot", "chatbot", "ai", "doctor", "system", "tool")
_ROLES = USERS + MODELS
_SPEAKER_KEYS = frozenset(("role", "from", "speaker", "sender", "author", "type"))
_CONTENT_KEYS = frozenset(("content", "value", "text", "parts", "message", "utterance"))
_LAST_TURN_KEYS = frozenset(("instruction", "input", "query", "prompt"))  # beside a `history`
_CHAT_KEYS = frozenset(("history", "turns", "messages", "conversation", "dialog", "dialogue"))
_NUMBER_TYPES = frozenset((int, float, bool, type(None)))
_MEDIA = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"ID3", b"fLaC", b"OggS")
_LONGEST_NAME = 30
_LONGEST_HASH = 64  # in bytes


class Member(NamedTuple):
    """A part of a JSON file's outermost object. The rest of its row may be in another member."""

    key: str
    value: Any


@dataclass(slots=True)
class Field:
    speaker: str  # "" outside the turns of a chat
    key: str
    side: int  # 0 and 1 take turns in a list that names no speakers
    text: str


@dataclass(slots=True)
class Contents:
    fields: list[Field] = field(default_factory=list)  # in the record's order
    numbers: list[tuple[str, list[Any]]] = field(default_factory=list)  # by key
    packed_bytes: int = 0

    def text(self) -> str:
        return "\n".join([x.text for x in self.fields])

    def turns(self) -> str:
        """What each speaker said in several turns, without the model's replies in between.

        Where no speaker is named, a key or a side of a list stands for one.
        """
        if len(self.fields) < 3:
            return ""
        said = defaultdict(list)
        for x in self.fields:
            if x.speaker not in MODELS and x.key not in MODELS and x.key not in _SPEAKER_KEYS:
                key = "" if x.speaker and x.key in _CONTENT_KEYS else x.key.strip(string.digits)
                said[x.speaker, key, x.side].append(x.text)
        return "\n".join(["\n".join(texts) for texts in said.values() if len(texts) > 1])

    def lone_turn(self, record: Any) -> str:
        """What the user says, in a record that is one turn of a chat or one exchange."""
        if isinstance(record, Member) and record.key in _CHAT_KEYS:
            return "\n".join(x.text for x in self.fields if x.side == 0)
        if not isinstance(record, dict):
            return ""
        if _speaker(record) in USERS:
            return "\n".join(x.text for x in self.fields if x.key in _CONTENT_KEYS)
        if not record.keys().isdisjoint(MODELS):
            return "\n".join(x.text for x in self.fields if x.key in USERS)
        return ""


def may_be_question(key: str) -> bool:
    return len(key) > _LONGEST_NAME or key.endswith(("?", "\uff1f"))


def contents_of(record: Any) -> Contents:
    """Collect a record's strings and numbers at any depth, also from JSON inside a string."""
    found = Contents()
    _add(found, "", "", 0, {record.key: record.value} if isinstance(record, Member) else record)
    return found


def _add(found: Contents, speaker: str, key: str, side: int, value: Any) -> None:
    if isinstance(value, str) and value.startswith(('{"', '[{"', '["', '[["')):
        with suppress(ValueError, RecursionError):
            value = DECODER.decode(value)
    if isinstance(value, str):
        found.fields.append(Field(speaker, key, side, value))
    elif isinstance(value, dict):
        _add_members(found, _speaker(value) or speaker, value)
    elif isinstance(value, (list, tuple)):
        if _NUMBER_TYPES.issuperset(map(type, value)):
            found.numbers.append((key, [x for x in value if x is not None]))
        elif len(value) == 2 and value[0] in _ROLES:  # as in ["user", "Hello"]
            _add(found, value[0], "content", 0, value[1])
        else:
            for place, element in enumerate(value):
                _add(found, speaker, key, 0 if speaker else place % 2, element)
    elif isinstance(value, (int, float)):
        found.numbers.append((key, [value]))
    elif isinstance(value, bytes) and not value.startswith(_MEDIA):
        if is_binary(value[:4096].decode("latin-1")):
            found.packed_bytes += len(value)
        else:  # a hash is no text; longer bytes that do not decode are text in another encoding
            errors = "strict" if len(value) > _LONGEST_HASH else "ignore"
            _add(found, speaker, key, side, value.decode(errors=errors))


def _add_members(found: Contents, speaker: str, record: dict[str, Any]) -> None:
    members: Iterable[tuple[str, Any]] = record.items()
    if isinstance(record.get("history"), list):  # the last turn stands apart, and often first
        ordered = sorted(members, key=lambda member: member[0] != "history")
        members = [("history" if key in _LAST_TURN_KEYS else key, x) for key, x in ordered]
    for key, value in members:
        if key in _SPEAKER_KEYS and value in _ROLES:
            continue
        if may_be_question(key):
            found.fields.append(Field(speaker, "", 0, key))
        _add(found, speaker, key.lower(), 0, value)


def _speaker(record: dict[str, Any]) -> str:
    for key in record:
        if key in _SPEAKER_KEYS:
            name = record[key].get("role") if isinstance(record[key], dict) else record[key]
            # A `type` is as often that of a part of a turn: "text" or "image".
            if isinstance(name, str) and (key != "type" or name in _ROLES):
                return name.lower()
    return ""
