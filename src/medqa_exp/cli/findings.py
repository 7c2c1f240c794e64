"""The part of the report that closes a command with several exams or conditions."""

from collections.abc import Sequence
from pathlib import Path

from medqa_exp.cli.terminal import say, show_table
from medqa_exp.report.findings.conditions import falls, versions_of
from medqa_exp.report.findings.exams import exam_table
from medqa_exp.report.findings.holding_up import holding_up
from medqa_exp.report.render.conditions import by_conditions
from medqa_exp.report.render.table import Table
from medqa_exp.report.render.tables import exam_notes, several_exams
from medqa_exp.report.study.boards import boards_of
from medqa_exp.tracking.result import Result


def show_findings(results: Sequence[Result]) -> None:
    boards = boards_of(results)
    exams = exam_table(boards, (), Path.cwd())
    for table in several_exams(exams):
        _show(table.title, table)
    for note in exam_notes(exams):
        say(f"\n{note}", "yellow")
    for board in boards:
        if versions := versions_of(board):
            table = by_conditions(board, versions)
            _show(f"{table.title}: {board.exam}, {board.n_test:,} questions", table)
            say("\n" + "\n".join(holding_up(board, versions, falls(versions))), "bold")


def _show(title: str, table: Table) -> None:
    say(f"\n{title}", "bold")
    show_table(table.headers, [line.cells for line in table.lines])
    say("\n".join(table.notes), "dim")
