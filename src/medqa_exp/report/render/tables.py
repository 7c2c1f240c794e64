"""What each of a report's tables holds."""

from collections.abc import Iterator, Sequence

from medqa_exp.base.ordering import grouped
from medqa_exp.report.build import BoardReport
from medqa_exp.report.findings.exams import ExamTable
from medqa_exp.report.findings.slices import whole
from medqa_exp.report.findings.standings import PromptSweep
from medqa_exp.report.render.conditions import by_conditions, falls_tables
from medqa_exp.report.render.contrasts import contrast_table, slice_contrast_tables
from medqa_exp.report.render.details import confidence_tables, cost_tables, suspect_tables
from medqa_exp.report.render.judges import judged_runs
from medqa_exp.report.render.leaderboard import WILSON, leaderboard
from medqa_exp.report.render.table import Estimate, Line, SizedHeader, Table
from medqa_exp.report.study.axes import in_level_order
from medqa_exp.report.study.boards import Board, Entry, as_control
from medqa_exp.statistics.ranks import ALPHA

METHOD = (
    "Comparisons are paired on item ids. Only the two-sided exact McNemar test with Holm's "
    f"correction gives the verdict (level {ALPHA}); inconclusive is no evidence of a tie. The "
    "correction covers a table's rows, or under a picked baseline all pairs of models. "
    "The difference has Bonett and Price's 95% interval, which is not adjusted. Detectable is the "
    "smallest true difference that these questions would find with 80% power."
)
_PICKED = "The baseline was picked as the best on these same questions, which flatters it."
_DAGGER = "† The run has a warning, given in the leaderboard."


def sections(report: BoardReport, *, brief: bool = False) -> dict[str, list[Table]]:
    """A board's tables under their headings, the most telling first.

    With `brief`, only the user's own slices have their tests.
    """
    within = [
        x for x in slice_contrast_tables(report) if not brief or x.grouping in report.own_fields
    ]
    board, by_axis = report.board, grouped(report.contrasts, lambda contrast: contrast.axis)
    found = {
        "Accuracy under conditions": [by_conditions(board, report.versions)]
        if report.versions
        else [],
        "Accuracy by model and prompt": list(_matrices(board)),
        "Leaderboard": [leaderboard(report)],
        "Judged runs": list(judged_runs(board)),
        **{f"By {x[0].axis}": [contrast_table(one, report) for one in x] for x in by_axis},
        "Who falls further": list(falls_tables(report.falls)),
        "Over the formats": [x for sweep in report.prompt_sweeps for x in _sweep(sweep)],
        "Confidence": list(confidence_tables(report)),
        "Cost": list(cost_tables(report)),
        "Slices": list(_slices(report)),
        "Tests within slices": within,
        "Suspect keys": list(suspect_tables(report)),
    }
    return {heading: tables for heading, tables in found.items() if tables}


def board_title(board: Board) -> str:
    how = " that a file chose" if board.is_chosen_by_a_file else ""
    return f"{board.title}{how} (items {board.items_fingerprint[:8]})"


def _matrices(board: Board) -> Iterator[Table]:
    """For each protocol that several models ran under several prompts."""
    chance = board.baselines["chance"]
    reach = max([0.1, *(abs(row.entry.accuracy - chance) for row in board.rows)])
    for rows in grouped(board.rows, lambda row: row.method):
        entries = [row.entry for row in rows]
        controls = {entry.prompt for entry in entries if entry.control}
        prompts = in_level_order(row.levels["prompt"] for row in rows)
        prompts.sort(key=controls.__contains__)
        lines = []
        for same in grouped(entries, lambda entry: entry.model):
            found = [next((x for x in same if x.prompt == prompt), None) for prompt in prompts]
            shades = [(x.accuracy - chance) / reach if x else 0 for x in found]
            lines.append(Line([same[0].model, *map(_matrix_cell, found)], shades=[0, *shades]))
        if len(prompts) > 1 and len(lines) > 1:
            headers = ["model", *(as_control(x, x in controls) for x in prompts)]
            notes = [_DAGGER] if any(entry.warnings for entry in entries) else []
            title = f"Accuracy by model and prompt: {rows[0].method}"
            yield from Table(title, headers, lines, notes).split(8)


def _matrix_cell(entry: Entry | None) -> str:
    if entry is None:
        return "–"
    return f"{entry.accuracy:.3f}†" if entry.warnings else f"{entry.accuracy:.3f}"


def _sweep(sweep: PromptSweep) -> Iterator[Table]:
    lines = []
    for one in sweep.models:
        figures = (one.mean, one.lowest, one.highest, one.highest - one.lowest, one.deviation)
        lines.append(Line([one.model, str(len(one.accuracy)), *(f"{x:.3f}" for x in figures)]))
    headers = ["model", "formats", "mean", "lowest", "highest", "spread", "SD"]
    notes = []
    if len({frozenset(one.accuracy) for one in sweep.models}) > 1:
        notes.append("These models ran different formats, so their means do not rank them.")
    yield Table(f"Spread over formats, controls left out: {sweep.protocol}", headers, lines, notes)
    lines = []
    for one in sweep.models:
        if one.mean_gain is not None:
            mean = Estimate("", one.mean_gain, one.ci_low, one.ci_high).text("+.3f")
            gains = [f"{one.gain[x]:+.3f}" if x in one.gain else "–" for x in sweep.formats]
            lines.append(Line([one.model, mean, *gains]))
    if lines:
        notes = ["The mean is over the formats that both ran; its bootstrap resamples questions."]
        if sweep.baseline_is_leader:
            notes.append(_PICKED)
        title = f"Gain over {sweep.baseline} by format: {sweep.protocol}"
        yield from Table(
            title, ["model", "mean gain [95% CI]", *sweep.formats], lines, notes
        ).split(8)


def _slices(report: BoardReport) -> Iterator[Table]:
    board = report.board
    for slices in grouped(report.slices, lambda one: one.field):
        lines, title = [], f"Accuracy by {slices[0].field}"
        if slices[0].field in report.leak_fields:
            title += ": with the leaked questions (all) and without them (none)"
            slices = [whole(board, slices[0].field), *slices[::-1]]
        for row, scores in zip(
            board.rows, zip(*(x.runs for x in slices), strict=True), strict=True
        ):
            cells = [Estimate("", x.accuracy, x.ci_low, x.ci_high).text() for x in scores]
            lines.append(
                Line([board.name_of(row.entry), *cells], style="aside" if row.entry.control else "")
            )
        headers = [", ".join(board.varying), *(SizedHeader.of(x.value, x.n) for x in slices)]
        notes = ["Slices have Wilson's 95% intervals, which are not adjusted."]
        table = Table(title, headers, lines, notes, kind="slices", grouping=slices[0].field)
        yield from table.split(4)


def _paper_table(found: ExamTable) -> Table:
    """A component that all its rows share goes into the title."""
    exams, rows = found.exams, found.rows
    factors = list(rows[0].components)
    shown = [x for x in factors if x == "model" or len({row.components[x] for row in rows}) > 1]
    shared = [f"{x} {rows[0].components[x]}" for x in factors if x not in shown]
    lines = []
    for row in rows:
        names = [row.components[factor] for factor in shown]
        cells = ["–" if x is None else f"{x:.3f}" for x in row.accuracy]
        mean = None
        if row.average is not None:
            mean = Estimate(", ".join(names), row.average, row.ci_low, row.ci_high)
        cells = [*names, *cells, mean.text() if mean else "–"]
        lines.append(Line(cells, row.warnings, mean))
    notes = ["The average weighs exams equally, and its bootstrap resamples within each."]
    if any(accuracy in (0, 1) for row in rows for accuracy in row.accuracy):
        notes.append(WILSON)
    remarks = [
        f"Left out, for a larger or later one: the board of {x.n_test:,} {x.name} questions."
        for x in found.left_out
    ]
    remarks += found.notes
    title = ": ".join(filter(None, ["Accuracy by exam", ", ".join(shared)]))
    headers = [*shown, *(SizedHeader.of(x.name, x.n_test) for x in exams), "average [95% CI]"]
    table = Table(
        title,
        headers,
        lines,
        notes,
        range(len(shown)),
        plotted=len(headers) - 1,
        remarks=remarks,
        kind="exams",
    )
    return table.with_shared_warnings()


def overview(boards: Sequence[BoardReport]) -> Table:
    """What each of several boards holds, and who leads there."""
    lines = []
    for one in boards:
        board, rows = one.board, one.board.all_rows
        counts = (
            board.n_test,
            len({row.entry.model for row in rows}),
            sum(len(x.runs) for x in rows),
        )
        lines.append(Line([board.exam, *(f"{x:,}" for x in counts), one.sentences[0]]))
    return Table("Overview", ["exam", "questions", "models", "runs", "result"], lines)


def exam_notes(table: ExamTable) -> list[str]:
    """Those that no table of several exams is there to carry."""
    return [] if several_exams(table) else table.notes


def several_exams(table: ExamTable) -> list[Table]:
    """The paper's table, where it says more than a leaderboard does."""
    return [_paper_table(table)] if len(table.exams) > 1 and table.rows else []
