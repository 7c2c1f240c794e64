"""Solved examples: choosing them, and counting those that fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError
from medqa_exp.data.questions import Question
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.capabilities import Reply

_ENOUGH, _MOSTLY = 40, 0.8  # replies to judge by, and a share of them
Example = tuple[Question, str]  # with the reply that the model's turn shows
Solve = Callable[[Sequence[Question]], list[str | None]]


def refuse_too_few(train: Sequence[Question], shots: int) -> None:
    if len(train) < shots:
        raise MedqaError(
            f"protocol.shots is {shots}, but the train subset has {len(train)} questions. "
            "Lower it, or raise subset.n_train."
        )


def refuse_unfinished(reasoning: Sequence[Reply]) -> None:
    """A cut-off reply is no example, so the search would pay for the whole train subset."""
    cut = sum(reply.finish_reason == "length" for reply in reasoning)
    if len(reasoning) >= _ENOUGH and cut > _MOSTLY * len(reasoning):
        raise MedqaError(
            f"{cut} of the model's {len(reasoning)} replies to train questions were cut off, and "
            "cannot be examples. Raise protocol.max_new_tokens, or give the examples reasoning in "
            "dataset.columns.explanation."
        )


def solved_in(
    rankings: Sequence[Iterator[Question]], shots: int, solve: Solve
) -> list[list[Example]]:
    """In each ranking, the first questions that `solve` has a reply for.

    No further question is tried, and none twice.
    """
    replies, found = dict[Question, str | None](), [list[Example]() for _ in rankings]
    while True:
        wanted = [list(islice(x, shots - len(y))) for x, y in zip(rankings, found, strict=True)]
        if not any(wanted):
            break
        new = list(dict.fromkeys(x for some in wanted for x in some if x not in replies))
        replies.update(zip(new, solve(new), strict=True))
        for examples, some in zip(found, wanted, strict=True):
            examples += [(x, reply) for x in some if (reply := replies[x])]
    solved = sum(map(bool, replies.values()))
    if replies and not solved:
        raise MedqaError(
            f"The model reached the key of none of the {len(replies)} train questions, so there is "
            "no example. Give them reasoning in dataset.columns.explanation, or set "
            "protocol.shots=0."
        )
    if solved < shots:
        said = f"The model reached the key of only {solved} of {len(replies)} train questions"
        warn("shots_dropped", f"{said}, so it sees fewer than {shots} examples.")
    return found


def with_shots(scored: Scored, shown: list[int], shots: int) -> Scored:
    """Note how many examples each question had room for."""
    if short := sum(count < shots for count in shown):
        said = f"{short} of {len(shown)} questions had room for fewer than {shots} examples."
        warn("shots_dropped", said)
    metrics = {"n_shots_dropped": short, "shots_mean": sum(shown) / len(shown)}
    return replace(
        scored, details=scored.details | {"shots": shown}, metrics=scored.metrics | metrics
    )
