"""A report's plots: which there are, their captions, and their SVG and PDF files."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from medqa_exp.base.ordering import grouped
from medqa_exp.report.build import BoardReport, Report
from medqa_exp.report.render import figures, tables
from medqa_exp.report.render.table import Estimate, Line, one_line
from medqa_exp.report.render.training import Chart, charts
from medqa_exp.report.study.audits import REVIEWED
from medqa_exp.report.study.boards import Board, Row
from medqa_exp.tracking.naming import with_pool
from medqa_exp.tracking.symptoms import UNAUDITED

# Text stays text, in fonts that publishers take, and a dollar sign begins no formula.
_STYLE: Any = {"font.size": 8, "pdf.fonttype": 42, "svg.fonttype": "none"}
_STYLE |= {"text.parse_math": False, "text.usetex": False}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_MOST_CURVES = 8  # in one plot
_MOST_NOTED = 3  # runs named under a plot


@dataclass(frozen=True)
class Plot:
    name: str
    draw: Callable[[], Figure]
    caption: str = ""  # only those with one go into a paper
    heading: str = ""  # of the page's section that shows it
    note: str = ""  # drawn under it, since a plot travels without its report

    def as_bytes(self, kinds: Sequence[str], **options: Any) -> list[bytes]:
        contents = [io.BytesIO() for _ in kinds]
        with matplotlib.rc_context(_STYLE):
            figure = self.draw()
            if self.note:
                figures.add_note(figure, self.note)
            for kind, content in zip(kinds, contents, strict=True):
                figure.savefig(content, format=kind, bbox_inches="tight", **options)
        return [content.getvalue() for content in contents]

    def inline_svg(self) -> str:
        """For the page, whose style colours the text."""
        [svg] = self.as_bytes(["svg"], transparent=True, metadata=_NO_METADATA)
        return "<svg" + svg.decode().partition("<svg")[2]


def as_plots(report: Report) -> dict[str, bytes]:
    """By file name."""
    kinds = ("svg", "pdf")
    return {
        f"{stem}.{kind}": content
        for stem, plot in named_plots(report).items()
        for kind, content in zip(kinds, plot.as_bytes(kinds), strict=True)
    }


def named_plots(report: Report) -> dict[str, Plot]:
    """By the stem of their files."""
    found: dict[str, Plot] = {}
    for plot in _plots(report):
        stem = re.sub(r"[^\w.]+", "-", plot.name).strip("-.")[:120]
        found[f"{stem}-{len(found)}" if stem in found else stem] = plot
    return found


def _plots(report: Report) -> Iterator[Plot]:
    for one in report.boards:
        yield from _noted(_forests(one), one.board, one.board.rows)
        yield from board_plots(one)
    for table in tables.several_exams(report.exam_table):
        if any(line.estimate for line in table.lines):
            label = "Average accuracy, with its interval"
            yield Plot("exams", partial(figures.forest, [("", table.lines)], label, {}))
    yield from (curve_plot(chart, chart.name) for chart in charts(report))


def curve_plot(chart: Chart, title: str = "") -> Plot:
    caption = f"Accuracy against the training step, with bootstrap intervals: {chart.name}."
    return Plot(f"curve-{chart.name[-100:]}", partial(figures.curves, chart, title), caption)


def board_plots(report: BoardReport) -> Iterator[Plot]:
    """Those that the page shows too."""
    board = report.board
    return _noted(_board_plots(report), board, board.all_rows)


def _noted(plots: Iterable[Plot], board: Board, rows: Sequence[Row]) -> Iterator[Plot]:
    """Say which of these rows a judge has read."""
    said = []
    for code, words in {UNAUDITED: "unaudited", REVIEWED: "before the reviews' correction"}.items():
        entries = [x.entry for x in rows if any(y.code == code for y in x.entry.warnings)]
        if names := [one_line(board.name_of(entry)) for entry in entries]:
            more = f"; and {len(names) - _MOST_NOTED} more" if names[_MOST_NOTED:] else ""
            said.append(f"As a judge read them, {words}: {'; '.join(names[:_MOST_NOTED])}{more}.")
    return (replace(plot, note=" ".join(said)) for plot in plots)


def _board_plots(report: BoardReport) -> Iterator[Plot]:
    stem, exam = _stem(report), report.board.title
    if report.versions:
        caption = f"Plain accuracy, and its change under each condition ({exam})."
        heading = "Accuracy under conditions"
        yield Plot(f"{stem}-conditions", partial(figures.conditions, report), caption, heading)
    if sure := [one.run_id for one in report.confidences if one.source]:
        some = f" of the first {_MOST_CURVES} runs" if sure[_MOST_CURVES:] else ""
        caption = (
            f"Confidence{some} ({exam}). Left: the error rate among the surest answers, against "
            "their share of all questions. Right: accuracy against confidence, in equal-mass bins."
        )
        draw = partial(figures.confidence, report.board, sure[:_MOST_CURVES])
        yield Plot(f"{stem}-risk-coverage", draw, caption, "Confidence")
    if frontier := report.frontier:
        what = "cost" if frontier.is_money else "tokens"
        caption = (
            f"Accuracy against {what}, with bootstrap intervals ({exam}). The line joins the runs "
            "that no other beats on both."
        )
        yield Plot(f"{stem}-cost", partial(figures.costs, report.board, frontier), caption, "Cost")


def _forests(report: BoardReport) -> Iterator[Plot]:
    board, stem = report.board, _stem(report)
    interval = f"with its interval ({board.title})"
    for heading, section in tables.sections(report, brief=True).items():
        if section[0].plotted:
            is_board = section[0].kind == "leaderboard"
            panels = [
                ("" if is_board else x.title, [_warned(line, x.warnings) for line in x.lines])
                for x in section
            ]
            label = f"{'Accuracy' if is_board else 'Difference in accuracy'}, {interval}"
            near = section[0].guides_near([x.accuracy for x in board.entries if x.run_id])
            guides = {name: x for name, x in section[0].guides.items() if x in near}
            is_printed = heading == "By model"
            caption = f"Paired differences in accuracy, with 95% intervals ({board.title})."
            draw = partial(figures.forest, panels, label, guides)
            yield Plot(f"{stem}-{heading.lower()}", draw, caption if is_printed else "")
    for slices in grouped(report.slices, lambda one: one.field):
        panels = []
        for one in slices:
            lines = [
                Line([], x.warnings, Estimate(board.name_of(x), y.accuracy, y.ci_low, y.ci_high))
                for x, y in zip((row.entry for row in board.rows), one.runs, strict=True)
            ]
            panels.append((f"{one.value} (n = {one.n:,})", lines))
        label = f"Accuracy by {slices[0].field}, {interval}"
        yield Plot(f"{stem}-slices-{slices[0].field}", partial(figures.forest, panels, label, {}))


def _warned(line: Line, shared: Sequence[str]) -> Line:
    return Line([], [*line.warnings, *shared], line.estimate, line.style)


def _stem(report: BoardReport) -> str:
    board = report.board
    return f"{with_pool(board.dataset, board.pool)}-{board.items_fingerprint[:8]}"
