"""What each of a report's tables holds."""

from collections.abc import Iterator, Sequence

from medqa_exp.base.ordering import grouped
from medqa_exp.report.build import BoardReport
from medqa_exp.report.findings.comparisons import Comparison, Contrast
from medqa_exp.report.findings.conditions import ConditionComparison
from medqa_exp.report.findings.exams import ExamTable
from medqa_exp.report.findings.slices import strong_accuracy, whole
from medqa_exp.report.findings.standings import PromptSweep
from medqa_exp.report.render.conditions import by_conditions, falls_tables
from medqa_exp.report.render.judges import judged_runs
from medqa_exp.report.render.table import Estimate, Line, SizedHeader, Table
from medqa_exp.report.study.axes import in_level_order
from medqa_exp.report.study.boards import CONDITION, Board, Entry, as_control
from medqa_exp.setup import abridged
from medqa_exp.statistics.ranks import ALPHA

METHOD = (
    "Comparisons are paired on item ids. Only the two-sided exact McNemar test with Holm's "
    f"correction gives the verdict (level {ALPHA}); inconclusive is no evidence of a tie. The "
    "correction covers a table's rows, or under a picked baseline all pairs of models. "
    "The difference has Bonett and Price's 95% interval, which is not adjusted. Detectable is the "
    "smallest true difference that these questions would find with 80% power."
)
_GROUPS = (
    "Two rows share a letter unless they differ: by a paired test with Holm's correction over all "
    "pairs of rows, or by a verdict of this report."
)
_SEEDS = (
    "A mean over seeds is tested as one: by McNemar's test for clustered pairs with a continuity "
    "correction, widened by the seeds' own spread. Two seeds say little about that spread, so "
    "they can show little."
)
_CONTROL = "A control shows the options without the question. It takes no rank and wins no verdict."
_PICKED = "The baseline was picked as the best on these same questions, which flatters it."
_CORRECTED = (
    "The baseline is the best on these same questions. So Holm's correction covers every pair of "
    "models that ran one protocol and prompt, in all such tables."
)
_WILSON = "Where every answer is right, or none is, the interval is Wilson's."
_DAGGER = "† The run has a warning, given in the leaderboard."
_MOST_SUSPECTS = 25


def sections(report: BoardReport) -> dict[str, list[Table]]:
    """A board's tables under their headings, the most telling first."""
    board, by_axis = report.board, grouped(report.contrasts, lambda contrast: contrast.axis)
    found = {
        "Accuracy under conditions": [by_conditions(board, report.versions)]
        if report.versions
        else [],
        "Accuracy by model and prompt": list(_matrices(board)),
        "Leaderboard": [_leaderboard(report)],
        "Judged runs": list(judged_runs(board)),
        **{f"By {x[0].axis}": [_contrast(one, board) for one in x] for x in by_axis},
        "Who falls further": list(falls_tables(report.falls)),
        "Over the formats": [x for sweep in report.prompt_sweeps for x in _sweep(sweep)],
        "Slices": list(_slices(report)),
        "Suspect keys": [_suspects(report)] if report.suspects else [],
    }
    return {heading: tables for heading, tables in found.items() if tables}


def board_title(board: Board) -> str:
    how = " that a file chose" if board.is_chosen_by_a_file else ""
    return f"{board.exam}, {board.n_test:,} questions{how} (items {board.items_fingerprint[:8]})"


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


def _leaderboard(report: BoardReport) -> Table:
    """A run under a condition stands here only if it has no plain run to be compared with."""
    paired = {row.entry.run_id for one in report.versions for row in one.under.values()}
    board = report.board
    entries = [entry for entry in board.entries if entry.run_id not in paired]
    levels = {entry.confidence for entry in entries if entry.confidence}
    accuracy = f"accuracy [{min(levels) * 100:g}% CI]" if len(levels) == 1 else "accuracy [CI]"
    names = [factor for factor in board.factors if factor != "model"]
    names = list(dict.fromkeys([*names, *(x for entry in entries for x in entry.components)]))
    names.remove("model")
    headers = ["rank", "model", "revision", *names, accuracy]
    if any(entry.seeds for entry in entries):
        headers.append("seeds")
    if any(entry.groups for entry in entries):
        headers.append("group")
    headers += ["overlap", "run"]
    lines = []
    for entry in entries:
        name = board.name_of(entry) if entry.run_id else entry.model
        estimate = Estimate(name, entry.accuracy, entry.ci_low, entry.ci_high)
        cells = {
            **entry.components,
            "rank": str(entry.rank or "") + ("*" if entry.reference_protocol is False else ""),
            "model": entry.model,
            CONDITION: entry.condition,
            "revision": abridged(entry.revision),
            "prompt": as_control(entry.prompt, entry.control),
            accuracy: estimate.text(),
            "seeds": f"{len(entry.seeds)}, SD {entry.seed_sd:.3f}" if entry.seeds else "",
            "group": _letters(entry.groups),
            "overlap": entry.overlap,
            "run": entry.run_id[:8],
        }
        if entry.n not in (None, board.n_test):
            cells[accuracy] += f", n = {entry.n:,}"
        if len(levels) > 1 and entry.confidence:
            cells[accuracy] += f" at {entry.confidence * 100:g}%"
        style = "" if entry.rank else "aside"
        lines.append(Line([cells.get(x, "") for x in headers], entry.warnings, estimate, style))
    return Table(
        "Leaderboard",
        headers,
        lines,
        notes=[*_notes(board), *report.notes],
        names=[headers.index(factor) for factor in ("model", *names)],
        minor=("revision", "overlap", "run"),
        plotted=headers.index(accuracy),
        guides=board.baselines,
        kind="leaderboard",
    ).with_shared_warnings()


def _letters(groups: Sequence[int]) -> str:
    """Groups 1, 2 as `ab`, and many as `c–g`."""
    names = [chr(ord("a") + (x - 1) % 26) + str((x - 1) // 26 or "") for x in groups]
    is_stretch = len(groups) > 3 and groups[-1] - groups[0] == len(groups) - 1
    return f"{names[0]}–{names[-1]}" if is_stretch else "".join(names)


def _notes(board: Board) -> Iterator[str]:
    entries = board.entries
    if any(entry.groups for entry in entries):
        yield _GROUPS
    if reasons := {reason for run in board.runs for reason in run.setup.off_reference}:
        yield f"* Off the reference protocol, in some of: {', '.join(sorted(reasons))}."
    if any(entry.control for entry in entries):
        yield _CONTROL
    if any(entry.run_id and entry.accuracy in (0, 1) for entry in entries):
        yield _WILSON
    if any(entry.seeds for entry in entries):
        yield "A row with seeds is their mean. Its interval covers the questions, not the seeds."


def _contrast(contrast: Contrast, board: Board) -> Table:
    means = {entry.run_id for entry in board.entries if entry.seeds}
    compared = [*contrast.comparisons, *contrast.controls]
    headers = [contrast.axis, "accuracy", "difference [95% CI]", "verdict", "p", "Holm p"]
    headers += ["only it right", "only baseline right", "detectable"]
    if contrast.axis == CONDITION:
        headers[6:] = ["gained", "lost", "changed", "n"]
    cells = [contrast.baseline, f"{contrast.baseline_accuracy:.3f}", "", "baseline"]
    cells += [""] * (len(headers) - len(cells))
    lines = [Line(cells, contrast.baseline_warnings)]
    lines += [
        _comparison(one, contrast.baseline_run_id, one in contrast.controls) for one in compared
    ]
    finding = ""
    if (
        len(contrast.comparisons) > 1
        and contrast.axis not in ("model", CONDITION)
        and not contrast.control
    ):
        finding = (
            "Does it matter at all? Cochran's Q with Greenhouse and Geisser's correction gives "
            f"p = {contrast.omnibus_p_corrected:.3g}."
        )
    notes = [_CORRECTED] if contrast.baseline_is_leader and not contrast.control else []
    if contrast.control or contrast.controls:
        notes.append(_CONTROL)
    if not means.isdisjoint([contrast.baseline_run_id, *(x.run_id for x in compared)]):
        notes.append(_SEEDS)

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
    return Table(
        as_control(f"Against {against}: {held}", contrast.control),
        headers,
        lines,
        notes,
        minor=["p", "only it right", "only baseline right", "detectable"],
        plotted=2,
        guides={"": 0},
        finding=finding,
        kind="comparisons",
    ).with_shared_warnings()


def _comparison(one: Comparison, baseline_run_id: str, is_control: bool) -> Line:
    name = as_control(one.value, is_control)
    estimate = Estimate(name, one.difference, one.ci_low, one.ci_high)
    cells = [name, f"{one.accuracy:.3f}", estimate.text("+.3f"), one.verdict]
    cells += [f"{one.p:.3g}", f"{one.p_holm:.3g}", str(one.only_model_right)]
    cells += [str(one.only_baseline_right), f"{one.detectable:.3f}" if one.detectable else "–"]
    if isinstance(one, ConditionComparison):
        cells[-1:] = [f"{one.changed:.3f}", f"{one.n:,}"]
    style = "strong" if one.p_holm <= ALPHA else ""
    if is_control:
        style = "aside"
    return Line(cells, one.warnings, estimate, style, explores=(one.run_id, baseline_run_id))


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
        yield from Table(title, headers, lines, notes, kind="slices").split(4)


def _suspects(report: BoardReport) -> Table:
    suspects, runs = report.suspects, report.suspects[0].strong_runs
    lines = [
        Line(
            [x.item_id, x.answer, f"{x.favourite or 'no answer'} ({x.votes})", *x.slices.values()],
            explores=(x.item_id,),
        )
        for x in suspects[:_MOST_SUSPECTS]
    ]
    notes = [
        f"A strong run scores {strong_accuracy(report.board):.3f} or more. Where they agree on "
        "another option, read the question: it may be hard, or its key may be wrong."
    ]
    if len(suspects) > len(lines):
        notes.append(f"The JSON and the page's explorer have all {len(suspects)}.")
    title = f"Questions that all {runs} strong runs get wrong: {len(suspects)}"
    return Table(title, ["item", "key", "most chosen (runs)", *report.fields], lines, notes)


def paper_table(found: ExamTable) -> Table:
    """A component that all its rows share goes into the title."""
    exams, rows = found.exams, found.rows
    factors = list(rows[0].components) if rows else ["model"]
    shown = [x for x in factors if x == "model" or len({row.components[x] for row in rows}) > 1]
    shared = [f"{x} {rows[0].components[x]}" for x in factors if x not in shown]
    columns: list[str] = [SizedHeader.of(exam.name, exam.n_test) for exam in exams]
    lines = []
    for row in rows:
        names = [row.components[factor] for factor in shown]
        cells = ["–" if x is None else f"{x:.3f}" for x in row.accuracy]
        mean = None
        if row.average is not None:
            mean = Estimate(", ".join(names), row.average, row.ci_low, row.ci_high)
        cells = [*names, *(cells if len(exams) > 1 else ()), mean.text() if mean else "–"]
        lines.append(Line(cells, row.warnings, mean))
    notes = ["Intervals are bootstraps over the questions."]
    if len(exams) > 1:
        columns.append("average [95% CI]")
        notes = ["The average weighs exams equally, and its bootstrap resamples within each."]
    if any(accuracy in (0, 1) for row in rows for accuracy in row.accuracy):
        notes.append(_WILSON)
    notes += [
        f"Left out, for a larger or later one: the board of {x.n_test:,} {x.name} questions."
        for x in found.left_out
    ]
    notes += found.notes
    title = ": ".join(filter(None, ["Accuracy by exam", ", ".join(shared)]))
    headers = [*shown, *columns]
    table = Table(title, headers, lines, notes, range(len(shown)), plotted=len(headers) - 1)
    return table.with_shared_warnings()


def exam_notes(table: ExamTable) -> list[str]:
    """Those that no table of several exams is there to carry."""
    return [] if several_exams(table) else table.notes


def several_exams(table: ExamTable) -> list[Table]:
    """The paper's table, where it says more than a leaderboard does."""
    return [paper_table(table)] if len(table.exams) > 1 and table.rows else []
