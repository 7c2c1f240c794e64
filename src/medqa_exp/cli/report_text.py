"""A report in the terminal: by default its verdicts, and with `--all` every table and note."""

from collections.abc import Iterable

from rich.cells import cell_len

from medqa_exp.cli.terminal import WIDTH, say, say_wrapped, show_table
from medqa_exp.report.build import BoardReport, Report
from medqa_exp.report.render import tables
from medqa_exp.report.render.table import Table
from medqa_exp.report.render.training import choice_tables, training_tables

_VERDICTS = ("conditions", "leaderboard", "judged", "comparisons")  # kinds of table


def show_report(report: Report, *, everything: bool) -> None:
    if not report.boards:
        say("There are no results yet. To read a copy of outputs/, add --from FOLDER.")
    held_back = []
    for one in report.boards:
        say_wrapped(f"\n{tables.board_title(one.board)}\n", "bold underline")
        say_wrapped("\n".join(one.sentences), "bold")
        shown = []
        for heading, section in tables.sections(one).items():
            shown += (wanted := [x for x in section if everything or _is_asked_for(x, one)])
            held_back += [] if wanted else [heading.lower()]
        show_tables(shown, everything=everything)
    with_curves = training_tables(report)
    training = with_curves[::-1] if everything else choice_tables(report)
    show_tables([*tables.several_exams(report.exam_table), *training], everything=everything)
    held_back += ["learning curves"] if len(training) < len(with_curves) else []
    for note in tables.exam_notes(report.exam_table):
        say_wrapped(f"\n{note}", "yellow")
    if everything and any(one.contrasts for one in report.boards):
        say_wrapped(f"\n{tables.METHOD}", "dim")
    if report.boards and not everything:
        more = ", ".join(dict.fromkeys([*held_back, "notes on the methods"]))
        say_wrapped(f"\n--all adds: {more}.", "dim")
    for terms in report.terms:
        say_wrapped(f"\n{terms}", "dim")


def show_tables(found: Iterable[Table], *, everything: bool) -> None:
    """A note is given once, and so is a run's warning."""
    said: set[object] = set()

    def new(texts: Iterable[str], whose: str = "") -> list[str]:
        unsaid = [text for text in texts if (whose, text) not in said]
        said.update((whose, text) for text in unsaid)
        return unsaid

    for table in found if everything else (piece for x in found for piece in _fitted(x)):
        say_wrapped(f"\n{table.title}", "bold")
        warnings = [new(x.warnings, x.run_id) if x.run_id else x.warnings for x in table.lines]
        if table.kind in ("conditions", "exams"):  # their runs' own lines have them
            warnings = []
        show_table(table.headers, [line.cells for line in table.lines], warnings)
        for warning in new(table.warnings):
            say_wrapped(f"warning: {warning}", "yellow")
        if table.finding:
            say_wrapped(table.finding)
        key = table.notes[:1] if table.kind == "conditions" else []  # to its stars
        for note in new([*table.remarks, *(table.notes if everything else key)]):
            say_wrapped(note, "dim")


def _is_asked_for(table: Table, report: BoardReport) -> bool:
    return table.kind in _VERDICTS or table.grouping in report.own_fields


def _fitted(table: Table) -> Iterable[Table]:
    """With as many of its spare columns as the names leave room for."""
    table = table.narrowed()
    for header in table.spare:
        if _width(table) > WIDTH:
            table = table.without(["gained", "lost"] if header == "gained" else [header])
    return table.split(2) if table.kind == "slices" and _width(table) > WIDTH else [table]


def _width(table: Table) -> int:
    columns = zip(table.headers, *(line.cells for line in table.lines), strict=True)
    return sum(max(map(cell_len, column)) + 2 for column in columns) - 2
