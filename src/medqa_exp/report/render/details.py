"""The tables that say more about single runs: confidence, cost, and suspect keys."""

from collections.abc import Iterator

from medqa_exp.base.caveats import Caveat
from medqa_exp.report.build import BoardReport
from medqa_exp.report.findings.suspects import strong_accuracy
from medqa_exp.report.render.table import Estimate, Line, Table
from medqa_exp.report.study.audits import REVIEWED
from medqa_exp.report.study.boards import Board
from medqa_exp.tracking.symptoms import UNAUDITED

_MOST_SUSPECTS = 25
_CONFIDENCE = (
    "AUROC is the chance that a right answer has a higher confidence than a wrong one, with "
    "DeLong's interval. AURC is the mean error rate over the surest 1, 2, ... answers, and ECE the "
    "calibration error in ten bins of equal mass. Lower is better for both. They are over the n "
    "answers that have a confidence."
)
_COVERAGE = "Coverage is the share of the questions that got an answer."


def confidence_tables(report: BoardReport) -> Iterator[Table]:
    """With the columns that say something about these runs."""
    found, lines, of_judges = report.confidences, [], _of_judges(report.board)
    has_gaps, has_values = any(x.coverage < 1 for x in found), any(x.source for x in found)
    for one in found:
        cells = [one.name]
        if has_gaps:
            among = Estimate("", one.accuracy_answered, one.answered_ci_low, one.answered_ci_high)
            cells += [f"{one.coverage:.3f}", f"{one.n_declined:,}", among.text()]
        if has_values:
            area = "–"
            if one.auroc is not None:
                area = Estimate("", one.auroc, one.auroc_ci_low, one.auroc_ci_high).text()
            cells += [
                f"{one.source}, n = {one.n:,}" if one.source else "–",
                area,
                *map(_share, (one.aurc, one.ece)),
            ]
        lines.append(Line(cells, of_judges[one.run_id], run_id=one.run_id))
    headers, notes = ["run"], []
    if has_gaps:
        headers += ["coverage", "declined", "right if answered [95% CI]"]
        notes.append(_COVERAGE)
    if has_values:
        headers += ["confidence", "AUROC [95% CI]", "AURC", "ECE"]
        notes.append(_CONFIDENCE)
    if lines:
        yield Table("Coverage and confidence", headers, lines, notes, kind="details")


def cost_tables(report: BoardReport) -> Iterator[Table]:
    board, frontier, of_judges = report.board, report.frontier, _of_judges(report.board)
    entries = [x for x in board.entries if (x.tokens_prompt, x.tokens_generated) != (None, None)]
    headers = ["run", "accuracy", "prompt tokens", "generated tokens"]
    notes = [
        "Tokens are summed over the run's questions, samples, turns and reasoning for examples."
    ]
    if is_priced := any(entry.cost is not None for entry in entries):
        headers.append("cost")
        notes.append("The cost is in the currency of the prices that were given.")
    if frontier:
        headers.append("unbeaten")
        notes.append(
            f"A run is unbeaten if no other has at least its accuracy for at most its "
            f"{'cost' if frontier.is_money else 'tokens'}, and is better in one. That is no test."
        )
    lines = []
    for entry in entries:
        cells = [board.name_of(entry), f"{entry.accuracy:.3f}"]
        cells += [
            "–" if x is None else f"{x:,.0f}" for x in (entry.tokens_prompt, entry.tokens_generated)
        ]
        if is_priced:
            cells.append(money(entry.cost))
        if frontier:
            verdict = "yes" if entry.run_id in frontier.unbeaten else "no"
            cells.append(verdict if entry.run_id in frontier.spent else "–")
        lines.append(Line(cells, of_judges[entry.run_id], run_id=entry.run_id))
    if lines:
        yield Table(
            "Tokens and cost" if is_priced else "Tokens", headers, lines, notes, kind="details"
        )


def _of_judges(board: Board) -> dict[str, list[Caveat]]:
    """By run id, the warnings that go wherever a judged figure stands."""
    return {
        run.id: [x for x in row.entry.warnings if x.code in (UNAUDITED, REVIEWED)]
        for row in board.all_rows
        for run in row.runs
    }


def money(amount: float | None) -> str:
    """With two decimals, or as many more as show three digits."""
    if amount is None:
        return "–"
    decimals = next((n for n in range(2, 8) if not amount or amount * 10**n >= 100), 8)
    return f"{amount:,.{decimals}f}"


def suspect_tables(report: BoardReport) -> Iterator[Table]:
    if not (suspects := report.suspects):
        return
    lines = [
        Line(
            [
                x.item_id,
                f"{x.answer} ({x.votes_for_key})",
                f"{x.favourite} ({x.votes})",
                *x.slices.values(),
            ],
            explores=(x.item_id,),
        )
        for x in suspects[:_MOST_SUSPECTS]
    ]
    notes = [
        f"A strong run scores {strong_accuracy(report.board):.3f} or more. Most such questions are "
        "merely hard, so read them before you doubt a key."
    ]
    remarks = [f"The JSON and the page's explorer have all {len(suspects)}."]
    runs = suspects[0].strong_runs
    title = f"Questions where most of {runs} strong runs choose one other option: {len(suspects)}"
    headers = ["item", "key (runs)", "other option (runs)", *report.fields]
    yield Table(title, headers, lines, notes, remarks=remarks if suspects[len(lines) :] else [])


def _share(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"
