"""Does a score hold up? Each condition against the plain run, on the questions that both hold."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from statistics import fmean

import numpy as np

from medqa_exp.base.ordering import grouped, natural
from medqa_exp.metrics.intervals import accuracy_interval
from medqa_exp.report.findings.comparisons import Comparison, Contrast, comparison
from medqa_exp.report.study.audits import ReviewedChange, reviewed_change
from medqa_exp.report.study.boards import CONDITION, Board, Row
from medqa_exp.setup import UNSET
from medqa_exp.statistics.paired import holm
from medqa_exp.statistics.ranks import ALPHA, Family, Testing
from medqa_exp.statistics.scorecards import Scorecard, paired_interval, paired_p

_FIRST = ("shuffled", "none_of_the_others", "none_as_distractor", "suggestion", "challenge")


@dataclass(frozen=True)
class ConditionComparison(Comparison):
    """Its `accuracy`, like these fields, is on the questions that both runs hold."""

    n: int
    baseline_accuracy: float
    changed: float  # the share whose chosen option is another
    reviewed: ReviewedChange | None  # the change, corrected for the judge's mistakes


@dataclass(frozen=True)
class Robustness:
    """One set-up under all its conditions at once, on the questions that they all apply to."""

    model: str
    protocol: str
    prompt: str
    conditions: list[str]
    n: int
    accuracy: float | None  # the plain one
    accuracy_under_all: float | None
    ci_low: float | None
    ci_high: float | None


@dataclass(frozen=True)
class Fall:
    """Whether one model loses more under a condition than another does."""

    condition: str
    model: str  # the one that loses more
    other: str
    protocol: str
    prompt: str
    n: int
    difference: float  # its change less the other's
    ci_low: float
    ci_high: float
    p: float
    p_holm: float
    verdict: str


@dataclass(frozen=True, eq=False)
class Versions:
    """A plain row, and the rows of the same set-up under conditions."""

    plain: Row
    under: dict[str, Row]  # by condition
    comparisons: list[ConditionComparison]
    robustness: Robustness

    @property
    def contrast(self) -> Contrast:
        entry = self.plain.entry
        return Contrast(
            axis=CONDITION,
            held=dict(entry.components),
            baseline=UNSET,
            baseline_run_id=entry.run_id,
            baseline_is_leader=False,
            baseline_accuracy=float(self.plain.card.right.mean()),
            baseline_warnings=entry.warnings,
            control=entry.control,
            omnibus_p=None,
            omnibus_p_corrected=None,
            comparisons=list(self.comparisons),
            controls=[],
        )


def versions_of(board: Board, testing: Testing) -> list[Versions]:
    """For each plain row that has runs under conditions, the best first."""
    found, partners = [], {row: _plain_of(row, board) for row in board.conditioned}
    for plain in board.rows:
        rows = sorted((row for row, partner in partners.items() if partner is plain), key=_order)
        names = Counter(row.entry.condition for row in rows)
        under = {_name(row, names[row.entry.condition] > 1): row for row in rows}
        if under:
            found.append(
                Versions(plain, under, _compared(plain, under, testing), _under_all(plain, under))
            )
    return found


def conditions_in(found: Sequence[Versions]) -> list[str]:
    named = sorted((x for one in found for x in one.under.items()), key=lambda x: _order(x[1]))
    return list(dict.fromkeys(name for name, _ in named))


def falls(found: Sequence[Versions]) -> list[Fall]:
    """Every two models of one protocol and prompt, with Holm's correction over them all."""
    pairs = list(_changes(found))
    raw = [paired_p(ours, theirs) for *_, ours, theirs in pairs]
    tested = []
    for (name, first, second, ours, theirs), p, adjusted in zip(pairs, raw, holm(raw), strict=True):
        if ours.accuracy > theirs.accuracy:
            first, second, ours, theirs = second, first, theirs, ours
        low, high = paired_interval(ours, theirs, 1 - ALPHA, widest=2)
        fall = Fall(
            condition=name,
            model=first.entry.model,
            other=second.entry.model,
            protocol=first.method,
            prompt=first.entry.prompt,
            n=len(ours.right),
            difference=round(ours.accuracy - theirs.accuracy, 12),
            ci_low=low,
            ci_high=high,
            p=p,
            p_holm=adjusted,
            verdict="falls further" if adjusted <= ALPHA else "inconclusive",
        )
        tested.append(fall)
    return sorted(tested, key=lambda fall: (fall.p_holm > ALPHA, fall.difference))


def _plain_of(row: Row, board: Board) -> Row | None:
    """The same set-up. A plain run hardly needs the judge of free answers, so that may differ."""
    others = {x: level for x, level in row.levels.items() if x not in (CONDITION, "judge")}
    found = [plain for plain in board.rows if others.items() <= plain.levels.items()]
    same = [x for x in found if x.levels.get("judge") is row.levels.get("judge")]
    if not same and "n_no_option" in row.runs[0].metrics:
        same = sorted(found, key=lambda x: ("judge" in x.setup.components, x.method))
    return same[0] if same else None


def _name(row: Row, with_judge: bool) -> str:
    name = row.entry.condition
    return f"{name}, judge {row.entry.components['judge']}" if with_judge else name


def _order(row: Row) -> tuple[int, list[str | float]]:
    name = row.setup[CONDITION].name
    return _FIRST.index(name) if name in _FIRST else len(_FIRST), natural(row.entry.condition)


def _shared(*rows: Row) -> set[str]:
    return set.intersection(*(set(row.answers[0].item_ids) for row in rows))


def _compared(plain: Row, under: dict[str, Row], testing: Testing) -> list[ConditionComparison]:
    """The plain run is a baseline that was fixed beforehand, so these are one family."""
    pairs = {name: (row, plain.on(_shared(row))) for name, row in under.items()}
    family = Family(((row.card, base.card) for row, base in pairs.values()), testing)
    found = []
    for name, (row, base) in pairs.items():
        chosen = product(*([list(x.exam_choices) for x in one.answers] for one in (row, base)))
        more = ConditionComparison(
            **vars(comparison(name, row, base, family)),
            n=len(row.card.right),
            baseline_accuracy=base.card.accuracy,
            changed=fmean(np.mean(np.array(ours) != theirs) for ours, theirs in chosen),
            reviewed=None if row.answers[1:] else reviewed_change(row.answers[0], base.card.right),
        )
        found.append(more)
    return found


def _under_all(plain: Row, under: dict[str, Row]) -> Robustness:
    entry, item_ids, metric = plain.entry, _shared(*under.values()), plain.setup.metric
    names = entry.model, plain.method, entry.prompt, [UNSET, *under]
    if not item_ids:
        return Robustness(*names, 0, None, None, None, None)
    rights = [row.on(item_ids).card.right for row in (plain, *under.values())]
    always = np.prod(rights, axis=0)
    low, high = accuracy_interval([always], metric.resamples, metric.confidence, metric.seed)
    return Robustness(*names, len(always), float(rights[0].mean()), float(always.mean()), low, high)


def _changes(found: Sequence[Versions]) -> Iterator[tuple[str, Row, Row, Scorecard, Scorecard]]:
    """A condition, two plain rows, and what each gains or loses on each question under it."""
    rivals = (one for one in found if not one.plain.entry.control)
    for same in grouped(rivals, lambda one: (one.plain.method, one.plain.entry.prompt)):
        for first, second in combinations(same, 2):
            for name in (x for x in first.under if x in second.under):
                rows = first.under[name], second.under[name]
                has_one_judge = rows[0].levels.get("judge") is rows[1].levels.get("judge")
                if has_one_judge and (item_ids := _shared(*rows)):
                    ours, theirs = (
                        x.under[name].on(item_ids).card.less(x.plain.on(item_ids).card)
                        for x in (first, second)
                    )
                    yield name, first.plain, second.plain, ours, theirs
