"""What a report's tables show of the conditions."""

from collections.abc import Iterator, Sequence

from medqa_exp.report.findings.conditions import ConditionComparison, Fall, Versions, conditions_in
from medqa_exp.report.render.table import Estimate, Line, Table
from medqa_exp.report.study.audits import REVIEWED
from medqa_exp.report.study.boards import Board
from medqa_exp.statistics.ranks import ALPHA
from medqa_exp.tracking.symptoms import UNAUDITED

_MOST_FALLS = 10
_CHANGES = (
    "Each change is from the plain run, on the questions that its condition applies to. A star "
    f"marks Holm p ≤ {ALPHA} within its row."
)
_UNDER_ALL = (
    "Under all is the share that is right under every condition at once, on the n questions that "
    "they all apply to. Noise alone lowers it too."
)
_UPPER_BOUND = (
    "The loss under none_of_the_others is an upper bound, because another option may be right once "
    "the best is gone. Read it beside none_as_distractor."
)
_FALLS = (
    "The difference is between two models' changes on the same questions. Holm's correction covers "
    "every pair of models under every condition."
)


def by_conditions(board: Board, found: Sequence[Versions]) -> Table:
    """Models by conditions."""
    names, lines = conditions_in(found), []
    for one in found:
        changes, whole = {x.value: x for x in one.comparisons}, one.robustness
        under_all = "–"
        if whole.accuracy_under_all is not None:
            under_all = Estimate("", whole.accuracy_under_all, whole.ci_low, whole.ci_high).text()
        cells = [board.name_of(one.plain.entry), f"{one.plain.entry.accuracy:.3f}"]
        cells += [*(_change(changes.get(name)) for name in names), under_all, f"{whole.n:,}"]
        judged = [(x.value, y) for x in one.comparisons for y in x.warnings]
        lines.append(
            Line(cells, [f"{x}: {y}" for x, y in judged if y.code in (UNAUDITED, REVIEWED)])
        )
    notes = [_CHANGES, _UNDER_ALL]
    if any(row.setup["condition"].name == "none_of_the_others" for row in board.conditioned):
        notes.append(_UPPER_BOUND)
    headers = [", ".join(board.varying), "plain", *names, "under all", "n"]
    method = "Each change is tested by the two-sided exact McNemar test, with Holm's correction."
    title = "Accuracy under conditions"
    return Table(title, headers, lines, notes, spare=["n"], method=method, kind="conditions")


def falls_tables(tested: Sequence[Fall]) -> Iterator[Table]:
    """The widest differences, the real ones first."""
    lines = []
    for fall in tested[:_MOST_FALLS]:
        name = f"{fall.model} against {fall.other}"
        if len({(x.protocol, x.prompt) for x in tested}) > 1:
            name += f" ({fall.protocol}, {fall.prompt})"
        estimate = Estimate(f"{name}, {fall.condition}", fall.difference, fall.ci_low, fall.ci_high)
        cells = [name, fall.condition, estimate.text("+.3f"), fall.verdict, f"{fall.p_holm:.3g}"]
        lines.append(Line(cells, estimate=estimate, style="strong" if fall.p_holm <= ALPHA else ""))
    notes = [_FALLS]
    if len(tested) > len(lines):
        notes.append(f"The JSON has all {len(tested)}.")
    headers = ["models", "condition", "difference [95% CI]", "verdict", "Holm p"]
    if lines:
        yield Table("Who falls further", headers, lines, notes, (0, 1), plotted=2, guides={"": 0})


def _change(one: ConditionComparison | None) -> str:
    if one is None:
        return "–"
    return f"{one.difference:+.3f}*" if one.p_holm <= ALPHA else f"{one.difference:+.3f}"
