"""Choosing the questions of a run."""

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from medqa_exp.data.pools import Pool, open_pool
from medqa_exp.data.questions import Question, question_key
from medqa_exp.errors import MedqaError
from medqa_exp.settings import DatasetSettings, SubsetSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exam:
    test: list[Question]
    train: list[Question]
    sources: dict[str, str]  # for each pool that was opened, where it came from
    sha256: dict[str, str | None]
    layouts: dict[str, str]


def load_exam(
    dataset: DatasetSettings, subset: SubsetSettings, root: Path, train_limit: int | None
) -> Exam:
    """With a `train_limit` of 0, the train pool is not even opened."""
    pools: dict[str, Pool] = {"test": open_pool(dataset, "test", root)}
    test = _front(shuffled(pools["test"].questions, subset.seed), subset.n_test, "test")
    train = []
    if train_limit != 0:
        pools["train"] = open_pool(dataset, "train", root)
        seen = {question_key(one.item) for one in pools["test"].questions}
        fresh = (one for one in pools["train"].questions if question_key(one.item) not in seen)
        count = min(filter(None, [subset.n_train, train_limit]), default=None)
        train = _front(shuffled(fresh, subset.seed_for_train), count, "train")
        if not train:
            raise MedqaError(
                "Every train question is also a test question, so none can be used. "
                "Set dataset.train_file to other questions."
            )
    return Exam(
        test,
        train,
        sources={split: pool.source for split, pool in pools.items()},
        sha256={split: pool.sha256 for split, pool in pools.items()},
        layouts={split: pool.layout for split, pool in pools.items()},
    )


def shuffled(questions: Iterable[Question], seed: int) -> list[Question]:
    """In an order that depends on the seed and the ids alone."""
    return sorted(
        questions, key=lambda one: hashlib.sha256(f"{seed}|{one.item.id}".encode()).hexdigest()
    )


def _front(questions: list[Question], count: int | None, split: str) -> list[Question]:
    if count is not None and count > len(questions) > 0:
        message = "%d %s questions were asked for, but the pool has %d: all of them are used."
        log.warning(message, count, split, len(questions))
    return questions[:count]
