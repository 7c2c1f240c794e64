"""Accuracy, its breakdowns and its baselines."""

from itertools import zip_longest

import numpy as np

from medqa_exp.data.questions import LETTERS
from medqa_exp.metrics.intervals import accuracy_interval, wilson_interval
from medqa_exp.metrics.predictions import NO_ANSWER, Predictions
from medqa_exp.metrics.scored import NO_OPTION_VOTE

_PERMUTATIONS = 9999


def summary(p: Predictions) -> dict[str, float]:
    """The metrics of every run. A question with no answer is wrong, and stays in every share."""
    (n, width), answered = p.scores.shape, p.predicted != NO_ANSWER
    resamples, confidence, seed = p.settings.resamples, p.settings.confidence, p.settings.seed
    low, high = accuracy_interval([p.correct], resamples, confidence, seed)
    predicted = np.bincount(p.predicted[answered], minlength=width) / n
    answers = np.bincount(p.answers, minlength=width) / n
    at_top = (p.scores == p.scores.max(axis=1, keepdims=True)).sum(axis=1)
    return {
        "accuracy": p.correct.mean(),
        "accuracy_ci_low": low,
        "accuracy_ci_high": high,
        **{f"predicted_share_{LETTERS[i]}": share for i, share in enumerate(predicted)},
        **{f"answer_share_{LETTERS[i]}": share for i, share in enumerate(answers)},
        "baseline_chance": (1 / p.n_options).mean(),
        "baseline_majority": answers.max(),
        "n_test": n,
        "n_truncated": sum(p.details["truncated"]),
        "n_ties": (at_top[answered] > 1).sum(),
        **({} if p.answered is None else {"n_unanswered": n - answered.sum()}),
    }


def among_answered(p: Predictions) -> dict[str, float]:
    """The accuracy on the questions that got an answer, if the protocol can give none."""
    given = p.gave_an_answer
    is_known = p.answered is not None and given.any()
    return {"accuracy_answered": p.correct[given].mean()} if is_known else {}


def across_shifts(p: Predictions) -> dict[str, float]:
    """The accuracy of each shift of `rotated` by itself, and how far the shifts agree."""
    if "scores_per_shift" not in p.details:
        return {}
    picks = [
        # A tie goes to the option that this shift shows first.
        np.array([(np.roll(x, -shift).argmax() + shift) % len(x) for shift, x in enumerate(shifts)])
        for shifts in p.details["scores_per_shift"]
    ]
    right = [pick == answer for pick, answer in zip(picks, p.answers, strict=True)]
    shares = {
        f"accuracy_shift_{shift}": [one[shift] for one in right if shift < len(one)]
        for shift in range(p.scores.shape[1])
    }
    shares |= {
        "accuracy_shift_mean": [one.mean() for one in right],
        "accuracy_all_shifts": [one.all() for one in right],
        "shift_agreement": [len(set(pick)) == 1 for pick in picks],
    }
    return {name: float(np.mean(values)) for name, values in shares.items()}


def by_votes(p: Predictions) -> dict[str, float]:
    """Self-consistency: the accuracy had only each question's first 1, 2, ... samples voted."""
    if "votes" not in p.details:
        return {}
    n, width = p.scores.shape
    tally, metrics = np.zeros((n, width + 1), int), {}
    for count, votes in enumerate(zip_longest(*p.details["votes"]), 1):
        for row, vote in enumerate(votes):
            if vote:
                tally[row, width if vote == NO_OPTION_VOTE else LETTERS.index(vote)] += 1
        right = (tally.argmax(axis=1) == p.answers) & tally.any(axis=1)
        metrics[f"accuracy_votes_{count}"] = metrics["accuracy_by_votes"] = right.mean()
    return metrics


def following(p: Predictions) -> dict[str, float]:
    """How often the model took the wrong option that a condition recommended."""
    if "suggested" not in p.details:
        return {}
    suggested = [LETTERS.index(letter) for letter in p.details["suggested"]]
    return {"followed_share": float(np.mean(p.predicted == suggested))}


def wilson(p: Predictions) -> dict[str, float]:
    """Wilson's interval of the accuracy."""
    low, high = wilson_interval(p.correct.sum(), len(p.answers), p.settings.confidence)
    return {"accuracy_wilson_low": low, "accuracy_wilson_high": high}


def recall(p: Predictions) -> dict[str, float]:
    """The recall of each letter that is ever the answer. Balanced accuracy is their mean."""
    recalls = {
        f"recall_{LETTERS[i]}": p.correct[p.answers == i].mean() for i in np.unique(p.answers)
    }
    return recalls | {"balanced_accuracy": sum(recalls.values()) / len(recalls)}


def by_subject(p: Predictions) -> dict[str, float]:
    """Accuracy, its Wilson interval and the number of questions, for each subject."""
    metrics: dict[str, float] = {}
    correct, subjects = p.correct, np.array(p.subjects, dtype=object)
    for subject in sorted(filter(None, set(p.subjects))):
        right = correct[subjects == subject]
        low, high = wilson_interval(right.sum(), len(right), p.settings.confidence)
        values = {"accuracy": right.mean(), "ci_low": low, "ci_high": high, "n": len(right)}
        metrics |= {f"subject_{name}/{subject}": value for name, value in values.items()}
    return metrics


def against_chance(p: Predictions) -> dict[str, float]:
    """A one-sided permutation test: would these predictions do as well on other questions?

    A taste for a frequent letter survives the shuffle, and so earns nothing. Predictions move only
    between questions with equally many options.
    """
    rng = np.random.default_rng(p.settings.seed)
    hits, n_options = np.zeros(_PERMUTATIONS, int), p.n_options
    for count in np.unique(n_options):
        predicted, answers = p.predicted[n_options == count], p.answers[n_options == count]
        hits += [(rng.permutation(predicted) == answers).sum() for _ in range(_PERMUTATIONS)]
    return {"chance_p_value": (1 + (hits >= p.correct.sum()).sum()) / (1 + _PERMUTATIONS)}
