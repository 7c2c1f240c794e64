"""Telling a file of token ids, which cannot be searched, from text that has numbers beside it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from medqa_exp.base.errors import MedqaError
from medqa_exp.contamination.records import Contents, Field

_FEWEST_IDS = 16  # different ones, in a list whose key does not say that they are tokens
_TEMPLATE_IDS = 100  # that a chat template may add to a record's text
_FEWEST_NUMBERS = 1000  # a file with fewer is metadata
_WIDE_ROW = 8  # numbers; a row with fewer, beside a name, is one of a list of files or labels
_VECTOR = 256  # a longer row counts no more, so that a short text outweighs its embedding
_NUMBERS_A_BYTE = 50  # with more to a byte of text, the text is only a heading
_ID_KEYS = frozenset(("input_ids", "token_ids"))
_ONE_ID = "token_id"  # of a table with a row a token
_TEXT_KEYS = frozenset(("text", "content", "question"))
_MEASURES = re.compile("emb|vec|len|size|count|hist|offset|shard|ind(ex|ices)|pixel|hash|suppress")
_NUMBER = re.compile(r"(?<![\w.#-])-?\d++(?:\.\d++)?+(?:[eE][-+]?\d++)?+(?![\w-])")
# NumPy and indented JSON go on in the next line, after a space.
_RUN = re.compile(r"(?<![\w.])(?:\d++(?:\.0)?+(?![\w.])(?:[ \t,;|'\"]|\n(?=\s))*+){16,512}")
_WORDS = re.compile(r"[A-Za-z]++(?:[,.:]? [A-Za-z]++)*+|[^\x00-\x7f]++")
_LETTER = re.compile(r"[^\W\d_]")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{200,}+=*")


@dataclass
class Amounts:
    """How much of a file is text, and how much is numbers that may stand for a text."""

    text: int = 0  # in bytes, without names and ids
    ids: int = 0  # the different ones of each list, since padding repeats
    numbers: int = 0  # of any kind

    def add(self, other: "Amounts") -> None:
        self.text += other.text
        self.ids += other.ids
        self.numbers += other.numbers

    def check(self, file: str) -> None:
        """Refuse a file with more ids than bytes of text: a token stands for at least one byte."""
        if self.ids > self.text:
            raise _refusal(f"{file} holds token ids")
        if self.numbers >= max(_FEWEST_NUMBERS, _NUMBERS_A_BYTE * self.text):
            raise _refusal(f"{file} holds numbers, such as token ids or embeddings,")

    def add_record(self, contents: Contents, row: str | None, seen: set[object]) -> None:
        """Count a record. If `row` names it, it is refused when its own ids lack their text.

        Values in `seen` count only once, so that a licence in every record is not their text.
        """
        for x in contents.fields:
            if _is_named_text(x) and _is_text(x):
                self.text += len(x.text)
                return
        said = [x for x in contents.fields if _is_text(x)]
        self.text += _size(x.text for x in said if x.text not in seen)
        seen.update(x.text for x in said)
        by_key, count = Counter[str](), contents.packed_bytes
        for x in contents.fields:
            if _BASE64.fullmatch(x.text):
                count += len(x.text)
            elif _is_numbers(x.text) and x.text not in seen:
                self.add_text(x.text, n_letters=0, header=x.key)
                seen.add(x.text)
        for key, values in contents.numbers:
            if (ids := _count_ids(key, values)) and tuple(values) not in seen:
                by_key[key] += ids
                seen.add(tuple(values))
            count += len(values)
        ids = max(by_key.values(), default=0)  # `labels` repeats `input_ids`
        room = _size(x.text for x in said) + _TEMPLATE_IDS if said else _FEWEST_IDS
        if row and ids >= room:
            raise _refusal(f"{row} holds token ids")
        self.ids += ids
        is_token = any(key == _ONE_ID for key, _ in contents.numbers)
        if count >= _WIDE_ROW or is_token or not contents.fields:
            self.numbers += min(count, _VECTOR)

    def add_text(self, text: str, n_letters: int, header: str = "") -> None:
        """Count a plain text. `header` names the columns, if it is a table."""
        if n_letters > len(text) / 2:
            self.text += n_letters
            return
        words = [x for x in _WORDS.findall(text) if " " in x or not x.isascii()]
        columns = re.findall(r"\w+", header.lower())
        if words and _TEXT_KEYS.intersection(columns):
            self.text += _size(words)
            return
        self.text += _size(set(words))
        key = min(_ID_KEYS.intersection(columns), default="".join(columns[-1:]))
        runs = [_NUMBER.findall(run) for run in set(_RUN.findall(text))]
        if not runs and (key in _ID_KEYS or _ONE_ID in columns):  # short lists, or one id a row
            self.ids += len(set(_NUMBER.findall(text)))
            return
        if not runs and not n_letters:  # one id a line
            runs = [_NUMBER.findall(text)]
        self.ids += sum(_count_ids(key, list(map(float, run))) for run in runs)
        for line in text.split("\n"):
            count = len(_NUMBER.findall(line))
            if count >= _WIDE_ROW or not _LETTER.search(_NUMBER.sub("", line)):
                self.numbers += min(count, _VECTOR)


def _is_numbers(text: str) -> bool:
    return text.startswith(("array(", "tensor(")) or not _LETTER.search(text)


def _is_text(field: Field) -> bool:
    """Whether a field is prose. An id, a hash, a label or a path is one word in ASCII."""
    if " " in field.text or not field.text.isascii():
        return not _is_numbers(field.text)
    return _is_named_text(field) and field.text.rstrip(".?!").isalpha()


def _is_named_text(field: Field) -> bool:
    """Whether a field's key says that it is the record's text, however short it is."""
    if field.speaker:
        return field.speaker != "system" and field.key in ("content", "value", "text")
    return field.key in _TEXT_KEYS


def _size(texts: Iterable[str]) -> int:
    return len("".join(texts).encode(errors="ignore"))


def _count_ids(key: str, values: Sequence[Any]) -> int:
    """Count the different ids in a list: 0 for an embedding, a mask, lengths or positions."""
    if key in _ID_KEYS:
        return len(set(values))
    if len(values) < _FEWEST_IDS or _MEASURES.search(key):
        return 0
    if not all(x % 1 == 0 and (x >= -1 or x == -100) for x in values):  # those two mask a label
        return 0
    different = len(set(values))
    return different if different >= _FEWEST_IDS and list(values) != sorted(values) else 0


def _refusal(finding: str) -> MedqaError:
    return MedqaError(
        f"{finding} without the text that they stand for, so a question could hide there. Search "
        "the text that they were made from, or decode the ids with their tokenizer. If they are "
        "no training data, name the corpus's other files alone."
    )
