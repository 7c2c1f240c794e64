"""A report as Markdown."""

from collections.abc import Iterator

from medqa_exp.base.escaping import markdown_text
from medqa_exp.report.build import BoardReport, Report
from medqa_exp.report.render import tables
from medqa_exp.report.render.table import Table
from medqa_exp.report.render.training import training_tables


def as_markdown(report: Report) -> str:
    blocks = ["# medqa_exp report"]
    if not report.boards:
        blocks.append("No results yet.")
    blocks += [block for table in training_tables(report) for block in _table(table, "##")]
    for one in report.boards:
        blocks += [
            f"## {markdown_text(tables.board_title(one.board))}",
            f"**{markdown_text(one.headline)}**",
        ]
        for section in tables.sections(one).values():
            blocks += [block for table in section for block in _table(table, "###")]
        if flips := [f"- {markdown_text(x)}" for x in _flips(one)]:
            blocks += ["### Items that flipped", "\n".join(flips)]
    blocks += [
        block for table in tables.several_exams(report.exam_table) for block in _table(table, "##")
    ]
    blocks += map(markdown_text, tables.exam_notes(report.exam_table))
    return "\n\n".join([*blocks, tables.METHOD, *report.terms]) + "\n"


def _table(table: Table, level: str) -> list[str]:
    rows = [table.headers, *(line.cells for line in table.lines)]
    if any(line.warnings for line in table.lines):
        warnings = ["warnings", *(" ".join(line.warnings) for line in table.lines)]
        rows = [[*cells, text] for cells, text in zip(rows, warnings, strict=True)]
    lines = [f"| {' | '.join(map(markdown_text, row))} |" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|")
    notes = [f"**Warning.** {markdown_text(x)}" for x in table.warnings]
    notes += map(markdown_text, filter(None, [table.finding, *table.remarks, *table.notes]))
    return [f"{level} {markdown_text(table.title)}", "\n".join(lines), *notes]


def _flips(report: BoardReport) -> Iterator[str]:
    for contrast in report.contrasts:
        for one in (*contrast.comparisons, *contrast.controls):
            yield (
                f"{one.value} against {contrast.baseline} ({', '.join(contrast.held.values())}). "
                f"Gained: {', '.join(one.items_gained) or 'none'}. "
                f"Lost: {', '.join(one.items_lost) or 'none'}."
            )
