"""Solved examples: choosing them, and counting those that fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError
from medqa_exp.data.questions import Question
from medqa_exp.metrics.scored import Scored

Example = tuple[Question, str]  # with the reply that the model's turn shows


def refuse_too_few(train: Sequence[Question], shots: int) -> None:
    if len(train) < shots:
        raise MedqaError(
            f"protocol.shots is {shots}, but the train subset has {len(train)} questions. "
            "Lower it, or raise subset.n_train."
        )


def first_solved(
    train: Sequence[Question], shots: int, solve: Callable[[Sequence[Question]], list[str | None]]
) -> list[Example]:
    """The first train questions that `solve` has a reply for. No further one is tried."""
    refuse_too_few(train, shots)
    examples, tried = list[Example](), 0
    while some := train[tried : tried + shots - len(examples)]:
        examples += [(x, reply) for x, reply in zip(some, solve(some), strict=True) if reply]
        tried += len(some)
    if shots and not examples:
        raise MedqaError(
            f"The model reached the key of none of the {tried} train questions, so there is no "
            "example. Give them reasoning in dataset.columns.explanation, or set protocol.shots=0."
        )
    if len(examples) < shots:
        said = f"The model reached the key of only {len(examples)} of {tried} train questions"
        warn("shots_dropped", f"{said}, so it sees fewer than {shots} examples.")
    return examples


def with_shots(scored: Scored, shown: list[int], shots: int) -> Scored:
    """Note how many examples each question had room for."""
    if short := sum(count < shots for count in shown):
        said = f"{short} of {len(shown)} questions had room for fewer than {shots} examples."
        warn("shots_dropped", said)
    metrics = {"n_shots_dropped": short, "shots_mean": sum(shown) / len(shown)}
    return replace(
        scored, details=scored.details | {"shots": shown}, metrics=scored.metrics | metrics
    )
