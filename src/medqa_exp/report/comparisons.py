"""Is this model better than that one? Paired tests on the questions that both answered."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

import numpy as np

from medqa_exp import reference
from medqa_exp.errors import MedqaError
from medqa_exp.metrics.intervals import bootstrap
from medqa_exp.metrics.paired import detectable_difference, difference_interval, holm, mcnemar
from medqa_exp.report.leaderboard import Board, Entry, grouped

ALPHA = 0.05
Outcomes = Mapping[str, Mapping[str, bool]]  # run id -> item id -> was it right


@dataclass(frozen=True)
class Comparison:
    """One run against its family's baseline."""

    model: str
    run_id: str
    difference: float
    ci_low: float
    ci_high: float
    only_model_right: int
    only_baseline_right: int
    p: float
    p_holm: float
    detectable: float | None
    verdict: str
    items_gained: list[str]
    items_lost: list[str]


@dataclass(frozen=True)
class Family:
    """The comparisons under one protocol and prompt, over which Holm's method adjusts."""

    protocol: str
    prompt: str
    baseline: str
    baseline_run_id: str
    baseline_is_leader: bool
    comparisons: list[Comparison]


@dataclass(frozen=True)
class Spread:
    """One model's accuracy over the prompt formats."""

    model: str
    accuracy: dict[str, float]  # by format
    mean: float
    lowest: float
    highest: float
    deviation: float
    gain: dict[str, float]  # over the baseline, in each format that both ran
    mean_gain: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


@dataclass(frozen=True)
class PromptSweep:
    """The models that ran one protocol, where some ran it under several formats."""

    protocol: str
    formats: list[str]
    baseline: str | None
    baseline_is_leader: bool
    models: list[Spread]


def comparable(board: Board) -> list[list[Entry]]:
    """The groups of two or more runs under one protocol and prompt, each best first."""
    runs = (entry for entry in board.entries if entry.run_id)
    groups = [x for x in grouped(runs, lambda entry: (entry.protocol, entry.prompt)) if len(x) > 1]
    return sorted(groups, key=lambda x: (x[0].protocol, x[0].prompt != "reference", x[0].prompt))


def families(board: Board, baselines: set[str] | None, outcomes: Outcomes) -> Iterator[Family]:
    """`baselines` holds the run ids of the model to compare with; None means the leader."""
    for group in comparable(board):
        base = group[0] if baselines is None else _named(group, baselines)
        if base is None:
            continue
        others = [entry for entry in group if entry is not base]
        flips = [_flips(outcomes[entry.run_id], outcomes[base.run_id]) for entry in others]
        raw = [mcnemar(len(gained), len(lost)) for gained, lost in flips]
        comparisons = []
        for entry, (gained, lost), p, adjusted in zip(others, flips, raw, holm(raw), strict=True):
            wins, losses, n = len(gained), len(lost), board.n_test
            low, high = difference_interval(wins, losses, n, 1 - ALPHA)
            direction = "better" if wins > losses else "worse"
            comparison = Comparison(
                model=entry.model,
                run_id=entry.run_id,
                difference=(wins - losses) / n,
                ci_low=low,
                ci_high=high,
                only_model_right=wins,
                only_baseline_right=losses,
                p=p,
                p_holm=adjusted,
                detectable=detectable_difference(wins + losses, n, ALPHA / len(others)),
                verdict=f"{direction} than the baseline" if adjusted <= ALPHA else "inconclusive",
                items_gained=gained,
                items_lost=lost,
            )
            comparisons.append(comparison)
        yield Family(
            base.protocol, base.prompt, base.model, base.run_id, baselines is None, comparisons
        )


def prompt_sweeps(
    board: Board, baselines: set[str] | None, outcomes: Outcomes
) -> Iterator[PromptSweep]:
    runs = (entry for entry in board.entries if entry.run_id and not entry.control)
    for group in grouped(runs, lambda entry: entry.protocol):
        by_model = grouped(group, lambda entry: entry.model)
        if max(map(len, by_model)) < 2:
            continue
        by_model.sort(key=lambda entries: -fmean(entry.accuracy for entry in entries))
        leader = next(entries[0] for entries in by_model if len(entries) > 1)
        named = leader if baselines is None else _named(group, baselines)
        base = {entry.prompt: entry for entry in group if named and entry.model == named.model}
        yield PromptSweep(
            protocol=group[0].protocol,
            formats=sorted({entry.prompt for entry in group}, key=lambda x: (x != "reference", x)),
            baseline=named.model if named else None,
            baseline_is_leader=baselines is None,
            models=[_spread(entries, base, outcomes) for entries in by_model],
        )


def _spread(entries: Sequence[Entry], base: Mapping[str, Entry], outcomes: Outcomes) -> Spread:
    gains = {}
    for entry in entries:
        if (other := base.get(entry.prompt)) and other is not entry:
            ours, theirs = outcomes[entry.run_id], outcomes[other.run_id]
            gains[entry.prompt] = np.array([ours[item] - theirs[item] for item in sorted(ours)])
    mean_gain = low = high = None
    if gains:
        # One value for each question: its formats are not independent observations.
        per_question = np.mean(list(gains.values()), axis=0)
        mean_gain = float(per_question.mean())
        low, high = bootstrap(per_question, reference.RESAMPLES, 1 - ALPHA, reference.SEED)
    accuracies = [entry.accuracy for entry in entries]
    return Spread(
        model=entries[0].model,
        accuracy={entry.prompt: entry.accuracy for entry in entries},
        mean=fmean(accuracies),
        lowest=min(accuracies),
        highest=max(accuracies),
        deviation=pstdev(accuracies),
        gain={prompt: float(values.mean()) for prompt, values in gains.items()},
        mean_gain=mean_gain,
        ci_low=low,
        ci_high=high,
    )


def _named(group: Sequence[Entry], baselines: set[str]) -> Entry | None:
    found = [entry for entry in group if entry.run_id in baselines]
    if len(names := sorted({entry.model for entry in found})) > 1:
        raise MedqaError(f"--baseline fits several models. Give one of: {'; '.join(names)}")
    return found[0] if found else None


def _flips(ours: Mapping[str, bool], theirs: Mapping[str, bool]) -> tuple[list[str], list[str]]:
    if ours.keys() != theirs.keys():
        raise MedqaError(
            "Two runs with one items_fingerprint list different items. Run them again."
        )
    changed = sorted(item for item in ours if ours[item] != theirs[item])
    return [item for item in changed if ours[item]], [item for item in changed if theirs[item]]
