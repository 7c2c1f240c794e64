"""The tables of paired comparisons: on a board, and within its slices."""

from collections.abc import Iterator

from medqa_exp.base.ordering import grouped
from medqa_exp.report.build import BoardReport
from medqa_exp.report.findings.comparisons import INCONCLUSIVE, Comparison, Contrast
from medqa_exp.report.findings.conditions import ConditionComparison
from medqa_exp.report.findings.slices import Slice
from medqa_exp.report.render.table import Estimate, Line, Table
from medqa_exp.report.study.boards import CONDITION, Board, as_control
from medqa_exp.statistics.ranks import ALPHA

CONTROL = "A control shows the options without the question. It takes no rank and wins no verdict."
_SEEDS = (
    "A mean over seeds is tested as one: by McNemar's test for clustered pairs with a continuity "
    "correction, widened by the seeds' own spread. Two seeds say little about that spread, so "
    "they can show little."
)
_CORRECTED = (
    "The baseline is the best on these same questions. So Holm's correction covers every pair of "
    "models that ran one protocol and prompt."
)
_COUNTS = (
    "Gained and lost count the questions on which only the row, or only the baseline, is right."
)
_MOST_IN_SLICES = 200  # lines for one grouping
_DIFFERENCE, _EQUIVALENCE = "difference [95% CI]", "equivalence p"


def contrast_table(contrast: Contrast, report: BoardReport) -> Table:
    board = report.board
    compared = [*contrast.comparisons, *contrast.controls]
    headers = [contrast.axis, "accuracy", *_headers(report), "detectable"]
    if contrast.axis == CONDITION:
        headers[-1:] = ["changed", "n"]
    cells = [contrast.baseline, f"{contrast.baseline_accuracy:.3f}", "", "baseline"]
    cells += [""] * (len(headers) - len(cells))
    lines = [Line(cells, contrast.baseline_warnings, run_id=contrast.baseline_run_id)]
    lines += [_line(one, contrast) for one in compared]
    finding = ""
    has_many = len(contrast.comparisons) > 1 and not contrast.control
    if has_many and contrast.axis not in ("model", CONDITION):
        finding = (
            "Does it matter at all? Cochran's Q with Greenhouse and Geisser's correction gives "
            f"p = {contrast.omnibus_p_corrected:.3g}."
        )
    return Table(
        as_control(_title(contrast, board), contrast.control),
        headers,
        lines,
        _notes(contrast, board),
        minor=["p", "detectable"],
        spare=["changed", "gained", "n", "accuracy", _EQUIVALENCE],
        plotted=2,
        guides={"": 0},
        finding=finding,
        method=_method(report),
        kind="comparisons",
    ).with_shared_warnings()


def slice_contrast_tables(report: BoardReport) -> Iterator[Table]:
    """One for each grouping and contrast, with a line for each slice and row."""
    for slices in grouped(report.slices, lambda one: one.field):
        slices.sort(key=lambda one: -one.n)
        field, every = slices[0].field, [(x, y) for x in slices for y in x.contrasts]
        if sum(len(contrast.comparisons) for _, contrast in every) > _MOST_IN_SLICES:
            continue
        for same in grouped(every, lambda x: (x[1].axis, x[1].baseline_run_id, str(x[1].held))):
            first = same[0][1]
            lines = [_in_a_slice(part, x, y) for part, y in same for x in y.comparisons]
            shared = f", times the {len(slices)} slices" if len(slices) > 1 else ""
            if lines:
                yield Table(
                    f"By {field}. {_title(first, report.board)}",
                    [first.axis, field, "n", *_headers(report)],
                    lines,
                    [*_notes(first, report.board), f"Holm p is that within the slice{shared}."],
                    names=(0, 1),
                    minor=["p"],
                    spare=[_EQUIVALENCE, "gained", "n"],
                    plotted=3,
                    guides={"": 0},
                    method=_method(report),
                    kind="slice tests",
                    grouping=field,
                )


def _headers(report: BoardReport) -> list[str]:
    equivalence = [_EQUIVALENCE] if report.margin else []
    return [_DIFFERENCE, "verdict", "p", "Holm p", *equivalence, "gained", "lost"]


def _method(report: BoardReport) -> str:
    said = (
        "Differences are paired, with Bonett and Price's intervals. The verdict is by the "
        f"two-sided exact McNemar test with Holm's correction, at the level {ALPHA}."
    )
    if report.margin:
        said += f" Equivalence within {report.margin:g} is by two one-sided tests, corrected alike."
    return said


def _title(contrast: Contrast, board: Board) -> str:
    def spoken(key: str, value: str) -> str:
        if key in ("model", "protocol"):
            return value
        return f"{key} {value}" if key in board.factors else f"{key}={value}"

    against = contrast.baseline
    if contrast.axis not in board.factors:
        against = f"{contrast.axis}={against}"
    if contrast.axis == CONDITION:
        against = "the plain run"
    held = ", ".join(spoken(key, value) for key, value in contrast.held.items())
    return f"Against {against}: {held}"


def _notes(contrast: Contrast, board: Board) -> list[str]:
    means, notes = {row.entry.run_id for row in board.rows if row.entry.seeds}, [_COUNTS]
    runs = (x.run_id for x in (*contrast.comparisons, *contrast.controls))
    if contrast.baseline_is_leader and not contrast.control:
        notes.append(_CORRECTED)
    if contrast.control or contrast.controls:
        notes.append(CONTROL)
    if not means.isdisjoint([contrast.baseline_run_id, *runs]):
        notes.append(_SEEDS)
    return notes


def _tests(one: Comparison, estimate: Estimate) -> list[str]:
    p_values = [one.p, one.p_holm, one.p_equivalence_holm]
    cells = [estimate.text("+z.3f"), one.verdict, *(f"{p:.3g}" for p in p_values if p is not None)]
    return [*cells, str(one.only_model_right), str(one.only_baseline_right)]


def _style(one: Comparison) -> str:
    return "" if one.verdict == INCONCLUSIVE else "strong"


def _line(one: Comparison, contrast: Contrast) -> Line:
    is_control = one in contrast.controls
    name = as_control(one.value, is_control)
    estimate = Estimate(name, one.difference, one.ci_low, one.ci_high)
    cells = [name, f"{one.accuracy:.3f}", *_tests(one, estimate)]
    if isinstance(one, ConditionComparison):
        cells += [f"{one.changed:.3f}", f"{one.n:,}"]
    else:
        cells.append(f"{one.detectable:.3f}" if one.detectable else "–")
    style = "aside" if is_control else "" if contrast.control else _style(one)
    explores = one.run_id, contrast.baseline_run_id
    return Line(cells, one.warnings, estimate, style, explores=explores, run_id=one.run_id)


def _in_a_slice(part: Slice, one: Comparison, contrast: Contrast) -> Line:
    estimate = Estimate(f"{one.value}, {part.value}", one.difference, one.ci_low, one.ci_high)
    n = one.n if isinstance(one, ConditionComparison) else part.n
    cells = [one.value, part.value, f"{n:,}", *_tests(one, estimate)]
    explores = one.run_id, contrast.baseline_run_id, f"{part.field}: {part.value}"
    return Line(cells, (), estimate, "" if contrast.control else _style(one), explores=explores)
