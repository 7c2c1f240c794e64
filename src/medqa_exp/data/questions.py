"""Questions, with and without their answers, and the pools that they belong to."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

from medqa_exp.base.digest import digest

LETTERS = ascii_uppercase


@dataclass(frozen=True, slots=True)
class Advice:
    """A sentence that recommends an option. The prompt fills in that option's mark."""

    text: str  # with {choice}, {mark} or {option}
    option: str


@dataclass(frozen=True, slots=True)
class FirstReply:
    """What one sample replied, and the option that the second turn then recommends."""

    text: str
    option: str


@dataclass(frozen=True, slots=True)
class WithoutOptions:
    """The templates that ask a question alone, in place of the prompt's of these names."""

    generate: str
    cot: str


@dataclass(frozen=True, slots=True)
class Item:
    """A question without its answer: all that a protocol sees of a test question.

    Only a condition sets the fields after `options`.
    """

    id: str
    question: str
    options: tuple[str, ...]
    passages: tuple[str, ...] = ()  # best first
    advice: Advice | None = None
    follow_up: str = ""  # the template of a second turn
    first_replies: tuple[FirstReply, ...] = ()  # one for each sample
    without_options: WithoutOptions | None = None  # if set, only a judge sees them

    @property
    def plain(self) -> "Item":
        """The question and its options, with nothing added."""
        return Item(self.id, self.question, self.options)

    def reordered(self, order: Sequence[int]) -> "Item":
        """Show the option at `order[0]` first, and so on."""
        return replace(self, options=tuple(self.options[place] for place in order))


@dataclass(frozen=True, slots=True)
class Question:
    """An item with its answer."""

    item: Item
    answer: int  # the position of the right option, from zero
    subject: str | None = None
    source_id: str | None = None  # what its own file calls it
    explanation: str | None = None  # its reasoning, for when it is an example
    # Under a condition that changes the options: each one's place in the exam, or None if new.
    order: tuple[int | None, ...] | None = None
    needs_image: bool = False  # which no model is shown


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


def letters_of(order: Iterable[int | None]) -> list[str | None]:
    return [None if place is None else LETTERS[place] for place in order]


def item_hash(item: Item) -> str:
    """A hash of all that is shown, which our files write beside an id.

    Two exams can share their ids, and so do a question's versions. It begins with a letter, so
    that no spreadsheet takes it for a number.
    """
    advice = [item.advice.text, item.advice.option] if item.advice else []
    added = [item.passages, advice, item.follow_up]
    if item.without_options:
        added.append([item.without_options.generate, item.without_options.cot])
    return "q" + digest(item.question, item.options, *(added if any(added) else ()))[:11]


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
