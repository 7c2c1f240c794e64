"""The table of judged runs, with what reviews say of them."""

from collections.abc import Iterator

from medqa_exp.report.render.table import Estimate, Line, Table
from medqa_exp.report.study.audits import reviewed
from medqa_exp.report.study.boards import Board

_CORRECTED = (
    "Agreement is the share of reviewed questions that the run and the person both call right, or "
    "both wrong. The corrected accuracy is by prediction-powered inference (Angelopoulos et al. "
    "2023). Ranks and tests use the judge's readings."
)


def judged_runs(board: Board) -> Iterator[Table]:
    """A line for each run of which a judge read anything, or that was reviewed."""
    lines = []
    for row in board.all_rows:
        for name, run, answers in board.named_runs([row], but="judge"):
            review = reviewed(answers)
            if not (run.metrics.get("n_judged") or review):
                continue
            cells = [name, row.entry.components["judge"]]
            cells += [f"{run.metrics[x]:,.0f}" for x in ("n_judged", "n_judge_failed")]
            cells.append(f"{run.metrics['accuracy']:.3f}")
            if review:
                estimate = Estimate(name, review.accuracy, review.ci_low, review.ci_high)
                cells += [f"{review.n:,}", f"{review.agreement:.3f}", estimate.text()]
            else:
                cells += ["0", "–", "unaudited"]
            lines.append(Line(cells))
    headers = ["run", "judge", "read", "failed", "accuracy", "reviews", "agreement"]
    notes = [_CORRECTED] if any(one.reviews for one in board.all_answers) else []
    if lines:
        headers.append("corrected [95% CI]")
        yield Table(
            "Judged runs",
            headers,
            lines,
            notes,
            names=(0, 1),
            spare=["read", "failed"],
            kind="judged",
        )
