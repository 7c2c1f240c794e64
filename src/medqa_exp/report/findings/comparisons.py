"""Is this one better than that one? Paired tests on the questions that both answered."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from medqa_exp.base.caveats import Caveat
from medqa_exp.report.findings.standings import Standing
from medqa_exp.report.study.axes import MatchedRows, matched_rows, named
from medqa_exp.report.study.boards import Board, Row
from medqa_exp.statistics.paired import detectable_difference
from medqa_exp.statistics.ranks import ALPHA, MOST_GROUPED, Family, Testing, letter_groups
from medqa_exp.statistics.scorecards import cochran_p, paired_interval

INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Comparison:
    """One row against the baseline."""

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
    value: str  # on the axis
    accuracy: float
    warnings: list[Caveat]
    p_equivalence: float | None  # both are null without a margin
    p_equivalence_holm: float | None


@dataclass(frozen=True)
class Contrast:
    """The comparisons along one axis, with the rest held equal."""

    axis: str
    held: dict[str, str]
    baseline: str
    baseline_run_id: str
    baseline_is_leader: bool  # the best here, picked on these same questions
    baseline_accuracy: float
    baseline_warnings: list[Caveat]
    control: bool  # the baseline is one
    omnibus_p: float | None
    omnibus_p_corrected: float | None
    comparisons: list[Comparison]
    controls: list[Comparison]  # against a baseline that is none; in neither Holm's family nor Q


def models_family(board: Board, testing: Testing) -> Family:
    """Every two models that ran one protocol and prompt, whichever of them the report shows."""
    rankings = (matched.rows.values() for matched in matched_rows(board, "model"))
    cards = ([x.card for x in rows if not x.entry.control] for rows in rankings)
    return Family.of_rankings(cards, testing)


def rank_groups(
    board: Board, among_models: Family, contrasts: Sequence[Contrast]
) -> dict[Row, list[int]]:
    """Rows differ by a test over all the board's pairs, or by any verdict that the report gives."""
    if not 1 < len(board.rivals) <= MOST_GROUPED:
        return {}
    cards = {row.entry.run_id: row.card for row in board.rivals}
    differing = [
        *Family.of_rankings([cards.values()], Testing()).differing,
        *among_models.differing,
    ]
    for table in (x for x in contrasts if not x.control):
        base = cards[table.baseline_run_id]
        differing += [(cards[x.run_id], base) for x in table.comparisons if x.p_holm <= ALPHA]
    return dict(zip(board.rivals, letter_groups(list(cards.values()), differing), strict=True))


def contrast(
    matched: MatchedRows,
    baselines: Collection[str] | None,
    standing: Mapping[str, Standing],
    among_models: Family,
) -> Contrast | None:
    """None if it lacks the named baseline. `baselines` holds that one's run ids, on any board.

    A baseline that was fixed beforehand has a family of its own comparisons.
    """
    rows = matched.rows
    picked = baselines is None and matched.axis == "model"
    if baselines is not None:
        baseline = named(rows, rows.values(), baselines)
    elif picked:
        baseline = _best(rows, standing.get(next(iter(rows.values())).method))
    else:
        baseline = min(matched.plainest_first, key=lambda value: rows[value].entry.control)
    if baseline is None:
        return None
    base = rows[baseline]
    others = {value: row for value, row in rows.items() if row is not base}
    controls = {x: row for x, row in others.items() if row.entry.control > base.entry.control}
    rivals = {value: row for value, row in others.items() if value not in controls}
    testing, is_shared = among_models.testing, picked and not base.entry.control
    family = among_models if is_shared else _against(base, rivals, testing)
    comparisons, cards = _compared(rivals, base, family), [x.card for x in (base, *rivals.values())]
    omnibus = corrected = None
    if rivals:
        omnibus = cochran_p(cards, corrected=False)
        corrected = cochran_p(cards, corrected=True) if len(rivals) > 1 else comparisons[0].p
    return Contrast(
        axis=matched.axis,
        held=matched.held,
        baseline=baseline,
        baseline_run_id=base.entry.run_id,
        baseline_is_leader=picked,
        baseline_accuracy=float(base.card.right.mean()),
        baseline_warnings=base.entry.warnings,
        control=base.entry.control,
        omnibus_p=omnibus,
        omnibus_p_corrected=corrected,
        comparisons=comparisons,
        controls=_compared(controls, base, _against(base, controls, testing)),
    )


def _best(rows: Mapping[str, Row], standing: Standing | None) -> str:
    """Of models that tie here, the one that stands highest over all formats."""
    highest = max(row.entry.accuracy for row in rows.values())
    tied = [model for model, row in rows.items() if row.entry.accuracy == highest]
    return next((model for model in (standing.rows if standing else ()) if model in tied), tied[0])


def _against(base: Row, rows: Mapping[str, Row], testing: Testing) -> Family:
    return Family(((row.card, base.card) for row in rows.values()), testing)


def _compared(rows: Mapping[str, Row], base: Row, family: Family) -> list[Comparison]:
    return [comparison(value, row, base, family) for value, row in rows.items()]


def comparison(value: str, row: Row, base: Row, family: Family) -> Comparison:
    """Two rows that hold the same questions. `value` names the first on the axis."""
    item_ids = base.answers[0].item_ids
    p, adjusted = family.test(row.card, base.card)
    gaps, n = row.card.right - base.card.right, len(item_ids)
    gained, lost = _where(gaps > 0, item_ids), _where(gaps < 0, item_ids)
    difference = round(float(gaps.sum()), 9) / n + 0.0
    low, high = paired_interval(row.card, base.card, 1 - ALPHA)
    equivalence = family.equivalence(row.card, base.card)
    is_equivalent = equivalence is not None and equivalence[1] <= ALPHA
    detectable = None
    if len(row.runs) == len(base.runs) == 1:
        detectable = detectable_difference(len(gained) + len(lost), n, family.strictest_level)
    return Comparison(
        model=row.entry.model,
        run_id=row.entry.run_id,
        difference=difference,
        ci_low=low,
        ci_high=high,
        only_model_right=len(gained),
        only_baseline_right=len(lost),
        p=p,
        p_holm=adjusted,
        detectable=detectable,
        verdict=_verdict(row, base, difference if adjusted <= ALPHA else 0, is_equivalent),
        items_gained=gained,
        items_lost=lost,
        value=value,
        accuracy=float(row.card.right.mean()),
        warnings=row.entry.warnings,
        p_equivalence=equivalence[0] if equivalence else None,
        p_equivalence_holm=equivalence[1] if equivalence else None,
    )


def _where(mask: np.ndarray, item_ids: Sequence[str]) -> list[str]:
    return [item_ids[place] for place in np.flatnonzero(mask).tolist()]


def _verdict(row: Row, base: Row, shown: float, is_equivalent: bool) -> str:
    """`shown` is the difference if it is significant. A control ranks nobody."""
    if row.entry.control and base.entry.control:
        return "control: no verdict"
    if row.entry.control or base.entry.control:
        helps = shown < 0 if row.entry.control else shown > 0
        return "control: the question " + ("helps" if helps else "is not shown to help")
    direction = "better" if shown > 0 else "worse"
    if is_equivalent:
        return f"equivalent, though {direction}" if shown else "equivalent"
    return f"{direction} than the baseline" if shown else INCONCLUSIVE
