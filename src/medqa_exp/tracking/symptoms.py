"""The warnings that a run's metrics give."""

import re
from collections.abc import Iterator, Mapping

from medqa_exp.base.caveats import Caveat
from medqa_exp.setup import Component, Setup
from medqa_exp.tracking.result import CHANGED_VERDICTS, letter_shares

ONE_LETTER, UNAUDITED = "one_letter", "unaudited"
_ONE_LETTER_SHARE, _MANY_DECLINED = 0.9, 0.05


def symptoms(metrics: Mapping[str, float], setup: Setup) -> Iterator[Caveat]:
    """Why a finished run's accuracy may mean less than it seems to."""
    for letter, share in letter_shares(metrics, "predicted").items():
        if letter != "none" and share >= _ONE_LETTER_SHARE:
            yield Caveat.of(
                ONE_LETTER,
                f"{share:.0%} of the predictions are {letter}, so the accuracy mostly reflects "
                "how often that letter is right.",
            )
    if metrics["n_truncated"]:
        yield Caveat.of(
            "truncated",
            f"{metrics['n_truncated']:.0f} test questions were truncated to the window of "
            f"{setup['model'].value('window')} tokens, and {metrics['n_ties']:.0f} questions tie.",
        )
    if count := n_without_answer(metrics):
        said = f"{count:.0f} test questions got no answer, and count as wrong."
        if count == 1:
            said = "1 test question got no answer, and counts as wrong."
        if declined := metrics.get("n_declined"):
            said += f" The model declined {declined:.0f}."
        if _MANY_DECLINED <= count / metrics["n_test"] < 1:
            among = metrics["accuracy"] / coverage_in(metrics)
            said += f" It is right on {among:.3f} of those that it answered."
        yield Caveat.of("unanswered", said)
    if metrics.get("n_judged"):
        yield from _of_the_judge(metrics, setup)
    gained, lost = (metrics.get(f"n_changed_to_{x}", 0) for x in ("right", "wrong"))
    if gained or lost:
        yield Caveat.of(
            "changed_verdicts",
            f"Its file counts {metrics['n_saved_right']:,.0f} of "
            f"{metrics['n_saved_verdicts']:,.0f} as right. Our reading changes {gained:,.0f} to "
            f"right and {lost:,.0f} to wrong: see {CHANGED_VERDICTS} in the run's folder.",
        )


def n_without_answer(metrics: Mapping[str, float]) -> float:
    """A free answer that is none of the options is still an answer."""
    return metrics.get("n_unanswered", 0) - metrics.get("n_no_option", 0)


def coverage_in(metrics: Mapping[str, float]) -> float:
    """The share that got an answer, from the counts that every release has logged."""
    return 1 - n_without_answer(metrics) / metrics["n_test"]


def is_selective(metrics: Mapping[str, float]) -> bool:
    """Whether it declined so many that its accuracy alone would mislead."""
    share = metrics.get("n_declined", 0) / metrics["n_test"]
    return share >= _MANY_DECLINED and coverage_in(metrics) > 0


def _of_the_judge(metrics: Mapping[str, float], setup: Setup) -> Iterator[Caveat]:
    yield Caveat.of(
        UNAUDITED,
        f"Its accuracy is unaudited: a judge read {metrics['n_judged']:,.0f} of its "
        f"{metrics['n_replies']:,.0f} replies. Check a sample with medqa-exp review.",
    )
    if _are_one(setup["model"], setup["judge"]):
        yield Caveat.of(
            "judges_itself", "The model judges itself, and may favour its own way of answering."
        )
    if failed := metrics["n_judge_failed"]:
        said = f"The judge gave no verdict on {failed:,.0f} replies, which cast no vote."
        if lost := metrics.get("n_unjudged"):
            right, asked = metrics["accuracy"] * metrics["n_test"], metrics["n_test"] + lost
            said += (
                f" So {lost:,.0f} questions are left out. With them, the accuracy would lie "
                f"between {right / asked:.3f} and {(right + lost) / asked:.3f}."
            )
        yield Caveat.of("judge_failed", said)


def _are_one(model: Component, judge: Component) -> bool:
    """By any of their names, at whichever address, or by the hash of their weights."""
    ours, theirs = ({x.name, x.source, *x.aliases[:1]} - {""} for x in (model, judge))
    weights = model.value("model_revision")
    is_a_hash = bool(re.fullmatch("[0-9a-f]{40,}", str(weights)))
    return not ours.isdisjoint(theirs) or (is_a_hash and weights == judge.value("judge_revision"))
