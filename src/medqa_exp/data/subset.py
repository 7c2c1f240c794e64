"""Choosing the questions of a run."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError
from medqa_exp.config.schema import DatasetSettings, SubsetSettings
from medqa_exp.data.pools import Origin, has_pool, open_pool
from medqa_exp.data.questions import DEV, TEST, TESTED, TRAIN, Pool, Question, question_key


@dataclass(frozen=True)
class Exam:
    """The questions of one cell."""

    test: list[Question]
    train: list[Question]
    origins: dict[str, Origin]  # "test" (which may be the dev pool), and "train" if it was opened
    pool_ids: frozenset[str]  # of all the questions that `test` was chosen from


def load_exam(
    dataset: DatasetSettings, subset: SubsetSettings, root: Path, train_limit: int | None
) -> Exam:
    """With a `train_limit` of 0, only the tested pool is opened."""
    pool = TESTED[subset.pool]
    tested = open_pool(dataset, pool, root)
    test = _first(shuffled(tested.questions, subset.seed), subset.n_test, pool)
    pool_ids = frozenset(one.item.id for one in tested.questions)
    if train_limit == 0:
        return Exam(test, [], {"test": tested.origin}, pool_ids)
    training = open_pool(dataset, TRAIN, root)
    held_out = list(tested.questions)
    if pool == DEV and has_pool(dataset, TEST):
        held_out += open_pool(dataset, TEST, root).questions
    # The benchmark's train subset is fixed, so a test run heeds only a dev file that is named.
    if pool == TEST and dataset.dev_file:
        held_out += open_pool(dataset, DEV, root).questions
    seen = {question_key(one.item) for one in held_out}
    fresh = (one for one in training.questions if question_key(one.item) not in seen)
    count = min(filter(None, [subset.n_train, train_limit]), default=None)
    train = _first(shuffled(fresh, subset.seed_for_train), count, TRAIN)
    if not train:
        raise MedqaError(
            "Every train question is also a test or dev question, so none can be used. "
            "Set dataset.train_file to other questions."
        )
    return Exam(test, train, {"test": tested.origin, "train": training.origin}, pool_ids)


def shuffled(questions: Iterable[Question], seed: int) -> list[Question]:
    """Shuffle into an order that depends on the seed and the ids alone."""
    return sorted(
        questions, key=lambda one: hashlib.sha256(f"{seed}|{one.item.id}".encode()).hexdigest()
    )


def _first(questions: list[Question], count: int | None, pool: Pool) -> list[Question]:
    if count is not None and count > len(questions) > 0:
        asked = f"{count} {pool.name} questions were asked for"
        warn("small_pool", f"{asked}, but the pool has {len(questions)}: all of them are used.")
    return questions[:count]
