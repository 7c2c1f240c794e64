"""Choosing the questions of a run."""

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.schema import DatasetSettings, SubsetSettings
from medqa_exp.data.pools import Origin, has_pool, open_pool
from medqa_exp.data.questions import DEV, TEST, TESTED, TRAIN, Pool, Question, question_key

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exam:
    """The questions of one cell."""

    test: list[Question]
    train: list[Question]
    origins: dict[str, Origin]  # of "test", be that the dev pool, and of "train" if it was opened
    pool_ids: frozenset[str]  # of all the questions that `test` was chosen from


def load_exam(
    dataset: DatasetSettings, subset: SubsetSettings, root: Path, train_limit: int | None
) -> Exam:
    """With a `train_limit` of 0, only the tested pool is opened."""
    pool = TESTED[subset.pool]
    tested = open_pool(dataset, pool, root)
    test = _front(shuffled(tested.questions, subset.seed), subset.n_test, pool)
    pool_ids = frozenset(one.item.id for one in tested.questions)
    if train_limit == 0:
        return Exam(test, [], {"test": tested.origin}, pool_ids)
    training = open_pool(dataset, TRAIN, root)
    others = (open_pool(dataset, x, root) for x in _also_held_out(dataset, pool))
    seen = {question_key(one.item) for x in (tested, *others) for one in x.questions}
    fresh = (one for one in training.questions if question_key(one.item) not in seen)
    count = min(filter(None, [subset.n_train, train_limit]), default=None)
    train = _front(shuffled(fresh, subset.seed_for_train), count, TRAIN)
    if not train:
        raise MedqaError(
            "Every train question is also a test or dev question, so none can be used. "
            "Set dataset.train_file to other questions."
        )
    return Exam(test, train, {"test": tested.origin, "train": training.origin}, pool_ids)


def _also_held_out(dataset: DatasetSettings, tested: Pool) -> list[Pool]:
    """The benchmark's train subset is fixed, so a test run heeds only a dev file that is named."""
    if tested == DEV:
        return [TEST] * has_pool(dataset, TEST)
    return [DEV] * bool(dataset.dev_file)


def shuffled(questions: Iterable[Question], seed: int) -> list[Question]:
    """In an order that depends on the seed and the ids alone."""
    return sorted(
        questions, key=lambda one: hashlib.sha256(f"{seed}|{one.item.id}".encode()).hexdigest()
    )


def _front(questions: list[Question], count: int | None, pool: Pool) -> list[Question]:
    if count is not None and count > len(questions) > 0:
        message = "%d %s questions were asked for, but the pool has %d: all of them are used."
        log.warning(message, count, pool.name, len(questions))
    return questions[:count]
