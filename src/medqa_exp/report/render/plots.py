"""A report's plots as SVG and PDF files: estimates on their intervals, and learning curves."""

import io
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from medqa_exp.base.ordering import grouped
from medqa_exp.report.build import BoardReport, Report
from medqa_exp.report.render import tables
from medqa_exp.report.render.table import Estimate, Line, one_line
from medqa_exp.report.render.training import Chart, charts
from medqa_exp.statistics.ranks import ALPHA
from medqa_exp.tracking.naming import with_pool

Panels = Sequence[tuple[str, Sequence[Line]]]  # each under its heading
# Text stays text, in fonts that publishers take, and a dollar sign begins no formula.
_STYLE: Any = {"font.size": 8, "pdf.fonttype": 42, "svg.fonttype": "none"}
_STYLE |= {"text.parse_math": False, "text.usetex": False}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_INK, _GREY, _LOSS = "#2f74c0", "#7b8595", "#d9622b"


def as_plots(report: Report) -> dict[str, bytes]:
    """By file name."""
    files: dict[str, bytes] = {}
    with matplotlib.rc_context(_STYLE):
        for name, figure in _figures(report):
            stem = re.sub(r"[^\w.]+", "-", name).strip("-.")[:120]
            if f"{stem}.svg" in files:
                stem += f"-{len(files)}"
            for kind in ("svg", "pdf"):
                figure.savefig(content := io.BytesIO(), format=kind, bbox_inches="tight")
                files[f"{stem}.{kind}"] = content.getvalue()
    return files


def _figures(report: Report) -> Iterator[tuple[str, Figure]]:
    for one in report.boards:
        board = one.board
        stem = f"{with_pool(board.dataset, board.pool)}-{board.items_fingerprint[:8]}"
        if one.versions:
            yield f"{stem}-conditions", _conditions(one)
        for name, panels, label, guides in _plots(one):
            label = f"{label}, with its interval ({board.exam}, {board.n_test:,} questions)"
            yield f"{stem}-{name}", _forest(panels, label, guides)
    for table in tables.several_exams(report.exam_table):
        if any(line.estimate for line in table.lines):
            yield "exams", _forest([("", table.lines)], "Average accuracy, with its interval", {})
    for chart in charts(report):
        yield f"curve-{chart.name[-100:]}", _curves(chart, chart.name)


def inline_svg(subject: Chart | BoardReport) -> str:
    """A learning curve or a board's conditions, for the page, whose style colours the text."""
    with matplotlib.rc_context(_STYLE):
        figure = _curves(subject, "") if isinstance(subject, Chart) else _conditions(subject)
        options = {"bbox_inches": "tight", "transparent": True, "metadata": _NO_METADATA}
        figure.savefig(svg := io.StringIO(), format="svg", **options)  # type: ignore[arg-type]
    return "<svg" + svg.getvalue().partition("<svg")[2]


def _conditions(report: BoardReport) -> Figure:
    """A block for each set-up: its plain accuracy, and a bar to where each condition moves it."""
    figure, place, names = Figure(), 0.0, dict[float, str]()
    axes, tops = figure.add_axes((0, 0, 1, 1)), []
    for one in report.versions:
        plain = one.plain.entry.accuracy
        tops.append(place)
        names[place] = one_line(report.board.name_of(one.plain.entry))[-60:]
        axes.plot(plain, place, "o", color=_INK, markersize=5, clip_on=False)
        axes.annotate(
            f"{plain:.3f}",
            (1.02, place),
            xycoords=("axes fraction", "data"),
            va="center",
            weight="bold",
        )
        for change in one.comparisons:
            place += 1
            names[place] = one_line(change.value)[-60:]
            colour = _GREY
            if change.p_holm <= ALPHA:
                colour = _LOSS if change.difference < 0 else _INK
            axes.barh(place, change.difference, 0.62, plain, color=colour, alpha=0.55)
            axes.hlines(place, plain + change.ci_low, plain + change.ci_high, colour, linewidth=1.2)
            axes.annotate(
                f"{change.difference:+.3f}",
                (1.02, place),
                xycoords=("axes fraction", "data"),
                va="center",
            )
        axes.vlines(plain, tops[-1], place + 0.45, _INK, linewidth=1)
        place += 1.6
    axes.axvline(report.board.baselines["chance"], color=_GREY, linestyle=":", linewidth=0.8)
    axes.set_yticks(list(names), list(names.values()))
    for label, at in zip(axes.get_yticklabels(), names, strict=True):
        label.set_fontweight("bold" if at in tops else "normal")
    legend = "Lines: 95% intervals of a change. Grey could be chance. Dotted: guessing."
    axes.set(
        ylim=(place - 0.9, -0.7),
        xlabel=f"Plain accuracy, and its change under each condition\n{legend}",
    )
    axes.use_sticky_edges = False
    axes.autoscale(axis="x")
    axes.set_xlim(*np.clip(axes.get_xlim(), 0, 1))  # a change's interval may reach past an accuracy
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines[:].set_color(_GREY)
    axes.tick_params(axis="y", length=0)
    axes.tick_params(color=_GREY)
    figure.set_size_inches(3.6, 0.17 * place)
    return figure


def _curves(chart: Chart, title: str) -> Figure:
    figure = Figure(figsize=(4.2, 2.6))
    axes = figure.add_subplot(xlabel="Step", ylabel="Accuracy, with its interval")
    for curve, label, style in zip(chart.curves, chart.labels, cycle(["-o", "--s"])):
        steps, entries = list(curve.points), curve.entries
        [line] = axes.plot(
            steps, [x.accuracy for x in entries], style, label=one_line(label), markersize=3
        )
        low, high = np.array([(x.ci_low, x.ci_high) for x in entries]).T
        if len(steps) > 1:
            axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        else:
            axes.vlines(steps, low, high, line.get_color(), linewidth=1.2)
    if axes.get_ylim()[0] < chart.chance:
        axes.axhline(chart.chance, color=_GREY, linestyle=":", linewidth=0.8, label="chance")
    if chart.chosen is not None:
        axes.axvline(chart.chosen, color=_GREY, linewidth=0.8, label="chosen on dev", zorder=1)
    axes.set_title(textwrap.fill(one_line(title), 70), fontsize=8, pad=22)
    axes.legend(frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 0.98), fontsize=7)
    axes.locator_params(axis="x", integer=True)
    axes.tick_params(color=_GREY)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(_GREY)
    return figure


def _plots(report: BoardReport) -> Iterator[tuple[str, Panels, str, Mapping[str, float]]]:
    board = report.board
    for heading, section in tables.sections(report).items():
        if section[0].plotted:
            is_board = section[0].kind == "leaderboard"
            panels = [
                ("" if is_board else x.title, [_warned(line, x.warnings) for line in x.lines])
                for x in section
            ]
            label, table = "Accuracy" if is_board else "Difference in accuracy", section[0]
            near = table.guides_near([x.accuracy for x in board.entries if x.run_id])
            yield (
                heading.lower(),
                panels,
                label,
                {k: x for k, x in table.guides.items() if x in near},
            )
    for slices in grouped(report.slices, lambda one: one.field):
        panels = []
        for one in slices:
            lines = [
                Line([], x.warnings, Estimate(board.name_of(x), y.accuracy, y.ci_low, y.ci_high))
                for x, y in zip((row.entry for row in board.rows), one.runs, strict=True)
            ]
            panels.append((f"{one.value} (n = {one.n:,})", lines))
        yield f"slices-{slices[0].field}", panels, f"Accuracy by {slices[0].field}", {}


def _warned(line: Line, shared: Sequence[str]) -> Line:
    return Line([], [*line.warnings, *shared], line.estimate, line.style)


def _forest(panels: Panels, label: str, guides: Mapping[str, float]) -> Figure:
    figure = Figure()
    axes, place, names = figure.add_axes((0, 0, 1, 1)), 0.0, dict[float, str]()
    warned = False
    for heading, lines in panels:
        if heading:
            text = textwrap.fill(one_line(heading), 80)
            place += 0.4 + 0.8 * text.count("\n")
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            where = axes.get_yaxis_transform()
            axes.text(0.005, place, text, transform=where, weight="bold", va="baseline", bbox=box)
            place += 0.8
        for line in lines:
            if (x := line.estimate) and not line.is_yardstick:
                colour = _GREY if line.style == "aside" else _INK
                if x.low is not None and x.high is not None:
                    axes.hlines(place, x.low, x.high, colour, linewidth=1.2)
                face = "white" if line.warnings else colour
                axes.plot(x.value, place, "o", color=colour, markerfacecolor=face, markersize=4)
                names[place] = one_line(x.name)[-90:]
                place, warned = place + 1, warned or bool(line.warnings)
    for value in set(guides.values()):
        axes.axvline(value, color=_GREY, linestyle="--", linewidth=0.7, zorder=1)
    legend = [f"Dashed: the {' and '.join(guides)} baselines."] if any(guides) else []
    if warned:
        legend.append("Hollow: the run has a warning.")
    axes.set_yticks(list(names), list(names.values()))
    axes.set(ylim=(place - 0.3, -0.7), xlabel=f"{one_line(label)}\n{' '.join(legend)}".strip())
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="#e4e8ee", linewidth=0.5)
    axes.set_axisbelow(True)
    figure.set_size_inches(4.2, 0.18 * (place + 0.4))
    return figure
