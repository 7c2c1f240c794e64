"""The headline's sentences about conditions."""

from collections.abc import Iterator, Sequence

from medqa_exp.report.findings.conditions import ConditionComparison, Fall, Versions
from medqa_exp.report.findings.wording import gap, p_value, together
from medqa_exp.report.study.boards import Board, Entry
from medqa_exp.statistics.ranks import ALPHA
from medqa_exp.tracking.symptoms import UNAUDITED

_MOST_SENTENCES = 4


def holding_up(board: Board, found: Sequence[Versions], tested: Sequence[Fall]) -> Iterator[str]:
    """A sentence for each set-up, and one on whether some fall further than others."""
    rivals = [one for one in found if not one.plain.entry.control]
    for one in rivals[:_MOST_SENTENCES]:
        name, chance = board.name_of(one.plain.entry), board.baselines["chance"]
        said = _under_one(one.comparisons[0]) if len(one.comparisons) == 1 else _under_several(one)
        said = ". ".join([said, *_of_the_judges(one)])
        if (one.plain.entry.ci_low or 0) <= chance:
            said += ". Its plain score is not shown to beat chance, so it had little to lose"
        yield f"{name} {said}."
    if rivals[_MOST_SENTENCES:]:
        yield f"The table of conditions has {len(rivals) - _MOST_SENTENCES} more."
    if tested and (widest := tested[0]).p_holm <= ALPHA:
        yield (
            f"{widest.model} falls further than {widest.other} under {widest.condition}, by "
            f"{gap(-widest.difference)} ({p_value(widest.p, widest.p_holm)})."
        )
    elif tested:
        yield "No model is shown to fall further than another."


def _under_one(one: ConditionComparison) -> str:
    if one.reviewed:  # the verdict is the review's, which follows
        moved = f"{one.baseline_accuracy:.3f} to {one.accuracy:.3f}"
        return f"goes from {moved} under {one.value}, as its judge reads it"
    verdict = "and the change is real" if one.p_holm <= ALPHA else "which could be chance"
    p = p_value(one.p, one.p_holm)
    if one.p_equivalence_holm is not None and one.p_equivalence_holm <= ALPHA:
        verdict = "which is equivalent within the margin"
        p = p_value(one.p_equivalence or 0, one.p_equivalence_holm or 0)
    return (
        f"goes from {one.baseline_accuracy:.3f} to {one.accuracy:.3f} under {one.value}, "
        f"{verdict} ({p})"
    )


def corrections(entry: Entry, name: str = "it", where: str = "") -> Iterator[str]:
    """What reviews make of a row's accuracy, or of its seeds'."""
    seeds = {f"{where} with seed {x.seed}": x.reviewed for x in entry.seeds}
    for place, review in (seeds or {where: entry.reviewed}).items():
        if review:
            yield f"{review.basis}, {name} scores {review.estimate}{place}"


def _of_the_judges(versions: Versions) -> Iterator[str]:
    is_alone = len(versions.comparisons) == 1
    for one in versions.comparisons:
        entry = versions.under[one.value].entry
        for said in corrections(entry, where="" if is_alone else f" under {one.value}"):
            if change := one.reviewed:
                verdict = "could be chance" if change.ci_low <= 0 <= change.ci_high else "is real"
                interval = f"[{change.ci_low:+.3f}, {change.ci_high:+.3f}]"
                said += f": a change of {change.difference:+.3f} {interval}, which {verdict}"
            yield said
    names = [x.value for x in versions.comparisons if any(y.code == UNAUDITED for y in x.warnings)]
    if names:
        yield "The judge is unaudited" + ("" if is_alone else f" under {' and '.join(names)}")


def _under_several(versions: Versions) -> str:
    whole, real = versions.robustness, [x for x in versions.comparisons if x.p_holm <= ALPHA]
    kept = "has no question that all its conditions apply to"
    if whole.n:
        kept = f"keeps {whole.accuracy_under_all:.3f} of its {whole.accuracy:.3f}"
        kept += " under every condition"
        if whole.n != versions.plain.entry.n:
            kept += f", on the {whole.n:,} questions that they all apply to"
    losses = sorted((x for x in real if x.difference < 0), key=lambda x: x.difference)
    clauses = [kept, "no one condition is shown to lower it"]
    if losses:
        worst, others = losses[0], [x.value for x in losses[1:]]
        clauses[1] = f"{worst.value} costs most, {gap(-worst.difference)}"
        if others:
            clauses[1] += f", and it also falls under {together(others)}"
    if gains := [x.value for x in real if x.difference > 0]:
        clauses.append(f"it rises under {together(gains)}")
    return "; ".join(clauses)
