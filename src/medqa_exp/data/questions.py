"""Questions, with and without their answers."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from string import ascii_uppercase

LETTERS = ascii_uppercase


@dataclass(frozen=True, slots=True)
class Item:
    """A question without its answer: all that a protocol sees of a test question."""

    id: str
    question: str
    options: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Question:
    item: Item
    answer: int  # the position of the right option, from zero
    subject: str | None = None


def question_key(item: Item) -> str:
    """Equal for questions that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", item.question).casefold().split())


def fingerprint(questions: Iterable[Question]) -> str:
    """A hash of ids, questions, options and answers, in id order."""
    hashed = hashlib.sha256()
    for one in sorted(questions, key=lambda question: question.item.id):
        fields = [one.item.id, one.item.question, one.item.options, one.answer]
        hashed.update(json.dumps(fields).encode())
    return hashed.hexdigest()
