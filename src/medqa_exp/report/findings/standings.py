"""How the models stand under each protocol, over the prompt formats that they share."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

import numpy as np

from medqa_exp.base.ordering import grouped
from medqa_exp.config import reference
from medqa_exp.metrics.intervals import bootstrap
from medqa_exp.report.study.axes import in_level_order, named
from medqa_exp.report.study.boards import Board, Row
from medqa_exp.statistics.paired import difference_interval
from medqa_exp.statistics.ranks import ALPHA
from medqa_exp.statistics.scorecards import Scorecard


@dataclass(frozen=True)
class Standing:
    """Two or more models under one protocol, on the formats that all of them ran."""

    protocol: str
    formats: list[str]
    rows: dict[str, list[Row]]  # by model, best first
    cards: dict[str, Scorecard]  # the mean of those rows

    @property
    def best(self) -> list[str]:
        """The leader, or all that tie."""
        highest = max(card.accuracy for card in self.cards.values())
        return [model for model in self.rows if self.cards[model].accuracy == highest]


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


def standings(board: Board) -> dict[str, Standing]:
    """By protocol, beginning with that of the best run that has a rival."""
    setups = grouped(board.rivals, lambda x: (x.method, x.entry.prompt))
    cells = [x for x in setups if len(x) > 1]
    cells.sort(key=lambda x: (-x[0].entry.accuracy, -len(x), x[0].levels["protocol"].order))
    found = {}
    for same in grouped(cells, lambda cell: cell[0].method):
        fields = [{row.entry.model for row in cell} for cell in same]
        field = max((models for models in fields if models >= fields[0]), key=len)
        shared = [
            x for cell, models in zip(same, fields, strict=True) if models >= field for x in cell
        ]
        by_model = grouped((x for x in shared if x.entry.model in field), lambda x: x.entry.model)
        cards = {x[0].entry.model: Scorecard.mean([row.card for row in x]) for x in by_model}
        by_model.sort(key=lambda x: (-cards[x[0].entry.model].accuracy, x[0].entry.model))
        protocol, formats = shared[0].method, in_level_order(x.levels["prompt"] for x in shared)
        found[protocol] = Standing(
            protocol, formats, {x[0].entry.model: x for x in by_model}, cards
        )
    return found


def prompt_sweeps(
    board: Board, standing: Mapping[str, Standing], baselines: Collection[str] | None
) -> Iterator[PromptSweep]:
    """`baselines` holds the run ids of the model to compare with; None means the leader."""
    for group in grouped(board.rivals, lambda row: row.method):
        by_model, protocol = grouped(group, lambda row: row.entry.model), group[0].method
        if max(map(len, by_model)) < 2:
            continue
        order = list(standing[protocol].rows) if protocol in standing else []
        places = {model: place for place, model in enumerate(order)}
        by_model.sort(key=lambda rows: places.get(rows[0].entry.model, len(order)))
        models = [row.entry.model for row in group]
        baseline = (
            by_model[0][0].entry.model if baselines is None else named(models, group, baselines)
        )
        base = {row.entry.prompt: row for row in group if row.entry.model == baseline}
        yield PromptSweep(
            protocol=protocol,
            formats=in_level_order(row.levels["prompt"] for row in group),
            baseline=baseline,
            baseline_is_leader=baselines is None,
            models=[_spread(rows, base) for rows in by_model],
        )


def _spread(rows: Sequence[Row], base: Mapping[str, Row]) -> Spread:
    pairs = ((row, base.get(row.entry.prompt, row)) for row in rows)
    gains = {a.entry.prompt: a.card.right - b.card.right for a, b in pairs if a is not b}
    mean_gain = low = high = None
    if gains:
        # One value for each question: its formats are not independent observations.
        per_question = np.mean(list(gains.values()), axis=0)
        mean_gain = float(per_question.mean())
        if np.ptp(per_question.round(12)):
            low, high = bootstrap(per_question, reference.RESAMPLES, 1 - ALPHA, reference.SEED)
        else:  # a bootstrap would have no width
            low, high = difference_interval(per_question, 1 - ALPHA)
    accuracies = [row.entry.accuracy for row in rows]
    return Spread(
        model=rows[0].entry.model,
        accuracy={row.entry.prompt: row.entry.accuracy for row in rows},
        mean=fmean(accuracies),
        lowest=min(accuracies),
        highest=max(accuracies),
        deviation=pstdev(accuracies),
        gain={prompt: float(values.mean()) for prompt, values in gains.items()},
        mean_gain=mean_gain,
        ci_low=low,
        ci_high=high,
    )
