"""What a sweep has found: printed at its end, and put where MLflow's UI shows it."""

from collections.abc import Sequence
from pathlib import Path

from medqa_exp.cli.report_text import show_tables
from medqa_exp.cli.terminal import say, say_wrapped
from medqa_exp.report.build import Report, report_on
from medqa_exp.report.render.conditions import by_conditions
from medqa_exp.report.render.tables import exam_notes, several_exams
from medqa_exp.tracking.connection import tracking_uri
from medqa_exp.tracking.result import Result
from medqa_exp.tracking.store import Store, StoreError
from medqa_exp.tracking.verdicts import publish


def show_findings(results: Sequence[Result], sweep: str) -> None:
    report = report_on(results, Path.cwd())
    show_tables(several_exams(report.exam_table), everything=False)
    for note in exam_notes(report.exam_table):
        say_wrapped(f"\n{note}", "yellow")
    verdicts = _verdicts(report)
    for one in report.boards:
        if one.versions:
            show_tables([by_conditions(one.board, one.versions)], everything=False)
        if one.board.items_fingerprint in verdicts:
            say_wrapped(f"\n{verdicts[one.board.items_fingerprint]}", "bold")
    try:
        publish(Store(tracking_uri(Path.cwd()), Path.cwd()), results, sweep, verdicts)
    except StoreError as error:
        say(f"Warning: the verdict did not reach MLflow. {error}", "yellow")


def _verdicts(report: Report) -> dict[str, str]:
    """The headline of each board that compares anything, by its questions' fingerprint."""
    verdicts = {}
    for one in report.boards:
        board = one.board
        if board.rows and (board.rows[1:] or board.conditioned):
            exam = f"On {board.n_test:,} {board.exam} questions: " if report.boards[1:] else ""
            verdicts[board.items_fingerprint] = exam + one.headline
    return verdicts
