"""A run's plots, drawn from its predictions alone, so that `sync` can draw them too."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from medqa_exp.data.questions import LETTERS
from medqa_exp.metrics.confidence import reliability
from medqa_exp.tracking.result import Result


def draw_plots(result: Result, folder: Path) -> None:
    plots = {"letters.png": _letters} if result.predictions else {}
    if "ece" in result.metrics and "confidence" in result.predictions[0]:
        plots["reliability.png"] = _reliability
    for name, draw in plots.items():
        figure = Figure(figsize=(4.8, 4.4), dpi=100)
        axes = figure.add_axes((0.14, 0.12, 0.8, 0.78))
        draw(result, axes)
        title = result.name if len(result.name) <= 70 else result.name[:69] + "…"
        figure.text(0.5, 0.94, title, ha="center", size=8, parse_math=False)
        figure.savefig(folder / name, pil_kwargs={"compress_level": 1})


def _letters(result: Result, axes: Axes) -> None:
    width = max(len(record["scores"]) for record in result.predictions)
    columns = list(LETTERS[:width])
    if result.metrics.get("n_unanswered"):
        columns.append("none")
    counts = np.zeros((width, len(columns)), int)
    for record in result.predictions:
        counts[LETTERS.index(record["answer"]), columns.index(record["prediction"] or "none")] += 1
    axes.pcolormesh(range(len(columns)), range(width), counts, cmap="Blues", vmin=0)
    for row, column in np.argwhere(counts):
        colour = "white" if counts[row, column] > counts.max() / 2 else "black"
        count = str(counts[row, column])
        axes.text(
            column, row, count, ha="center", va="center", color=colour, size=min(11, 130 / width)
        )
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(width), LETTERS[:width])
    axes.set(xlabel="Predicted letter", ylabel="True letter", ylim=(width - 0.5, -0.5))


def _reliability(result: Result, axes: Axes) -> None:
    records, metrics = result.predictions, result.metrics
    given = [x for x in records if x["prediction"] or x.get("no_option")]
    given = [x for x in given if x.get("confidence") is not None]
    confidence = np.array([x["confidence"] for x in given])
    points = reliability(confidence, np.array([x["prediction"] == x["answer"] for x in given]))
    label = f"ECE {metrics['ece']:.3f} (by chance alone: {metrics['ece_calibrated_mean']:.3f})"
    axes.plot([0, 1], [0, 1], color="grey", linestyle="--", label="Perfect calibration")
    axes.plot(*zip(*points, strict=True), marker="o", label=label, clip_on=False)
    axes.set(xlabel="Confidence, in equal-mass bins", ylabel="Accuracy", xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="best", fontsize=8)
