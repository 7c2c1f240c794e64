"""The train questions in the order of their likeness to each test question."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from medqa_exp.base.caveats import warn
from medqa_exp.base.ordering import first_few
from medqa_exp.data.questions import Item, Question, folded

if TYPE_CHECKING:
    import numpy as np

    from medqa_exp.models.cached import CachedModel

_KEPT = 200  # places of each ranking. Whole ones would fill the memory, and are seldom needed.


def nearest_first(
    embedder: CachedModel, test: Sequence[Item], train: Sequence[Question]
) -> list[Iterator[Question]]:
    """For each item, by the cosine between the questions' vectors, and without its own copies."""
    import numpy as np

    with embedder.settings.in_its_role():
        texts = [*(one.item.question for one in train), *(item.question for item in test)]
        embedded = embedder.embed(texts)
        if count := sum(embedded.truncated):
            warn("embedder_truncated", f"{count:,} questions lost their end to its window.")
    vectors = embedded.vectors.astype("float64")
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
    known, asked = vectors[: len(train)], vectors[len(train) :]
    return [
        _without(copies, train, _ranking(known, vector))
        for vector, copies in zip(asked, _copies(test, train), strict=True)
    ]


def _ranking(known: np.ndarray, vector: np.ndarray) -> Iterator[int]:
    """Equal cosines keep the order of the train subset."""

    def whole() -> np.ndarray:
        return (-(known @ vector).round(12)).argsort(kind="stable")

    yield from whole()[:_KEPT].tolist()
    yield from whole()[_KEPT:].tolist()


def _without(
    copies: set[int], train: Sequence[Question], places: Iterator[int]
) -> Iterator[Question]:
    return (train[place] for place in places if place not in copies)


def _copies(test: Sequence[Item], train: Sequence[Question]) -> list[set[int]]:
    """For each item, the places of the train questions that the leak search finds in it.

    The train subset holds those whose text is not equal. Such a copy would be the nearest example,
    and show the answer. Questions that share no option, or are many, only share a template.
    """
    from medqa_exp.contamination.leaks import MOST_VERSIONS, copies_among

    copies = [set[int]() for _ in test]
    for hit in copies_among([one.item for one in train], test):
        ours, theirs = test[hit.record - 1].options, train[hit.question].item.options
        if set(map(folded, ours)) & set(map(folded, theirs)):
            copies[hit.record - 1].add(hit.question)
    copies = [found if len(found) <= MOST_VERSIONS else set() for found in copies]
    if ids := [item.id for item, found in zip(test, copies, strict=True) if found]:
        warn(
            "copies_in_train",
            f"The train subset has near copies of {len(ids):,} test questions, which are never "
            f"their examples: {first_few(ids, 5)}.",
        )
    return copies
