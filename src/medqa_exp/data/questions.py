"""Questions, with and without their answers, and the pools that they belong to."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from string import ascii_uppercase

from medqa_exp.base.digest import digest

LETTERS = ascii_uppercase


@dataclass(frozen=True, slots=True)
class Item:
    """A question without its answer: all that a protocol sees of a test question."""

    id: str
    question: str
    options: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Question:
    """An item with its answer."""

    item: Item
    answer: int  # the position of the right option, from zero
    subject: str | None = None
    source_id: str | None = None  # what its own file calls it


@dataclass(frozen=True)
class Pool:
    """A part of a dataset. Its name stands in ids, and in keys such as `dataset.test_file`."""

    name: str
    id_digits: int

    def item_id(self, dataset: str, index: int) -> str:
        return f"{dataset}-{self.name}-{index:0{self.id_digits}d}"

    def dataset_of(self, item_id: str) -> str:
        """Empty if that is no id of this pool."""
        return item_id.rpartition(f"-{self.name}-")[0]


TEST = Pool("test", 4)
DEV = Pool("dev", 4)
TRAIN = Pool("train", 5)
TESTED = {pool.name: pool for pool in (TEST, DEV)}  # the values of `subset.pool`


def question_key(item: Item) -> str:
    """Equal for questions that differ only in case, spacing or Unicode form."""
    return folded(item.question)


def item_hash(item: Item) -> str:
    """What our files write beside an id, since two exams can share their ids.

    It begins with a letter, so that no spreadsheet takes it for a number.
    """
    return "q" + digest(item.question, item.options)[:11]


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def ids_by_subject(questions: Iterable[Question]) -> dict[str, list[str]]:
    subjects: dict[str, list[str]] = {}
    for one in questions:
        if one.subject:
            subjects.setdefault(one.subject, []).append(one.item.id)
    return subjects


def fingerprint(questions: Iterable[Question]) -> str:
    """A hash of ids, questions, options and answers, in id order."""
    hashed = hashlib.sha256()
    for one in sorted(questions, key=lambda question: question.item.id):
        fields = [one.item.id, one.item.question, one.item.options, one.answer]
        hashed.update(json.dumps(fields).encode())
    return hashed.hexdigest()
