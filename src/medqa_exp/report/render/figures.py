"""Drawing each kind of plot."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from medqa_exp.metrics.confidence import reliability, risks
from medqa_exp.report.build import BoardReport
from medqa_exp.report.findings.confidence import with_confidence
from medqa_exp.report.findings.costs import Frontier
from medqa_exp.report.render.table import Line, one_line
from medqa_exp.report.render.training import Chart
from medqa_exp.report.study.boards import Board
from medqa_exp.statistics.ranks import ALPHA

Panels = Sequence[tuple[str, Sequence[Line]]]  # each under its heading
_INK, _GREY, _LOSS, _CHOSEN = "#2f74c0", "#7b8595", "#d9622b", "#d6336c"
_MOST_NAMED = 20  # points in a plot's key


def conditions(report: BoardReport) -> Figure:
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


def curves(chart: Chart, title: str) -> Figure:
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
        axes.axvline(chart.chosen, color=_CHOSEN, linewidth=1, zorder=1)
        there = [
            x.points[chart.chosen].entry.accuracy for x in chart.curves if chart.chosen in x.points
        ]
        ring = {"markersize": 11, "markerfacecolor": "none", "markeredgewidth": 1.8, "zorder": 5}
        label = f"chosen on dev: {chart.chosen}"
        axes.plot([chart.chosen] * len(there), there, "o", color=_CHOSEN, label=label, **ring)  # type: ignore[arg-type]
    axes.set_title(textwrap.fill(one_line(title), 70), fontsize=8, pad=22)
    axes.legend(frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 0.98), fontsize=7)
    axes.locator_params(axis="x", integer=True)
    _plain(axes)
    return figure


def confidence(board: Board, run_ids: Sequence[str]) -> Figure:
    """Risk against coverage, and beside it accuracy against confidence."""
    figure = Figure(figsize=(6.4, 2.5))
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.28})
    runs = [x for x in board.named_runs(board.all_rows) if x[1].id in run_ids]
    for (name, _, answers), dashes in zip(runs, cycle(["-", "--", "-.", ":"])):
        sure, is_right = with_confidence(answers)
        coverage = np.arange(1, len(sure) + 1) / len(answers.item_ids)
        first = min(len(sure) // 2, 9)  # the risk of fewer than ten answers is noise
        [line] = left.plot(coverage[first:], risks(sure, is_right)[first:], dashes, linewidth=1.2)
        line.set_label(one_line(name)[-60:])
        points = np.array(reliability(sure, is_right)).T
        right.plot(*points, dashes, color=line.get_color(), marker="o", markersize=3, clip_on=False)
    right.plot([0, 1], [0, 1], color=_GREY, linewidth=0.7, zorder=1)
    left.set(xlabel="Coverage: the surest share of the questions", ylabel="Risk: their error rate")
    left.set(xlim=(0, 1), ylim=(0, None))
    right.set(xlabel="Confidence", ylabel="Accuracy", xlim=(0, 1), ylim=(0, 1))
    for axes in (left, right):
        _plain(axes)
    figure.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 0.9), fontsize=7)
    return figure


def costs(board: Board, frontier: Frontier) -> Figure:
    """The points are numbered from the cheapest, since their names would cover each other."""
    figure, spent = Figure(figsize=(4.2, 2.6)), frontier.spent
    axes = figure.add_subplot(ylabel="Accuracy, with its interval")
    entries = sorted((x for x in board.entries if x.run_id in spent), key=lambda x: spent[x.run_id])
    unbeaten = [entry for entry in entries if entry.run_id in frontier.unbeaten]
    named = entries if len(entries) <= _MOST_NAMED else unbeaten[-_MOST_NAMED:]
    steps = [spent[x.run_id] for x in unbeaten], [x.accuracy for x in unbeaten]
    axes.step(*steps, where="post", color=_INK, linewidth=0.8, alpha=0.6)
    for entry in entries:
        x, is_unbeaten = spent[entry.run_id], entry in unbeaten
        colour, label = _INK if is_unbeaten else _GREY, None
        if entry in named:
            number = str(named.index(entry) + 1)
            label = f"{number}  {one_line(board.name_of(entry))[-60:]}"
            axes.annotate(number, (x, entry.accuracy), (4, 3), textcoords="offset points", size=7)
        axes.vlines(x, entry.ci_low or 0, entry.ci_high or 0, colour, linewidth=0.8, alpha=0.6)
        face = colour if is_unbeaten else "white"
        axes.plot(
            x, entry.accuracy, "o", color=colour, markerfacecolor=face, markersize=5, label=label
        )
    what = "Cost of the run" if frontier.is_money else "Tokens of the run"
    if max(spent.values()) > 10 * min(spent.values()) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(NullFormatter())
        what += ", on a log scale"
    else:
        axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.10g}"))
    axes.set_xlabel(f"{what}\nFilled: no other run beats it on both.")
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize=7, handletextpad=0)
    _plain(axes)
    return figure


def add_note(figure: Figure, note: str) -> None:
    """Below everything that is drawn."""
    box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    left, top = box.x0 / width, (box.y0 - 0.06) / height
    figure.text(left, top, textwrap.fill(note, 90), va="top", size=7, style="italic")


def _plain(axes: Axes) -> None:
    axes.tick_params(color=_GREY, which="both")
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(_GREY)


def forest(panels: Panels, label: str, guides: Mapping[str, float]) -> Figure:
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
