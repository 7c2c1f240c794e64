"""A draft of a paper's methods section, from what the runs recorded and nothing else.

Its paragraphs follow the items of TRIPOD-LLM (Gallifant et al. 2025) that a tool can know.
"""

from collections.abc import Iterator

from medqa_exp.report.build import Report
from medqa_exp.report.methods import analysis, materials, procedure
from medqa_exp.report.methods.blocks import Block, Heading, Paragraph, Ran


def methods(report: Report) -> Iterator[Block]:
    runs = [
        Ran(run, answers, row)
        for one in report.boards
        for row in one.board.all_rows
        for run, answers in zip(row.runs, row.answers, strict=True)
    ]
    if not runs:
        yield Paragraph("There are no results yet.")
        return
    sections = {
        Heading("Data", "5a to 5e"): materials.data(report),
        Heading("Models", "6a, 6b and 7c"): materials.models(runs),
        Heading("Prompts and decoding", "6c, 9a and 9b"): procedure.prompts(runs),
        Heading("Reading the answers", "6d, 6e and 7d"): procedure.reading(runs),
        Heading("Statistics", "7a to 7e"): analysis.statistics(report, runs),
        Heading("Compute and software", "12 to 14"): analysis.software(runs),
    }
    for heading, blocks in sections.items():
        yield heading
        yield from blocks
