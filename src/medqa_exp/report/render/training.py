"""What a report shows of training: the curves, and the steps that dev chose."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from medqa_exp.base.ordering import grouped
from medqa_exp.config.overrides import typed
from medqa_exp.report.build import Report
from medqa_exp.report.findings.curves import Choice, Curve
from medqa_exp.report.render.table import Estimate, Line, SizedHeader, Table
from medqa_exp.report.study.boards import PICKED_ON_TEST, Row

_BANDS = "Each interval is a bootstrap over the questions, which all steps share."


@dataclass(frozen=True)
class Chart:
    """One series under one set-up, with a curve for each board."""

    name: str
    curves: list[Curve]
    chosen: int | None

    @property
    def steps(self) -> list[int]:
        return sorted({step for curve in self.curves for step in curve.points})

    @property
    def chance(self) -> float:
        return self.curves[0].board.baselines["chance"]

    @property
    def labels(self) -> list[str]:
        plain = all(x.board.label == x.board.dataset for x in self.curves)
        return [
            SizedHeader.of(x.board.pool if plain else x.board.exam, x.board.n_test)
            for x in self.curves
        ]


def charts(report: Report) -> list[Chart]:
    """One step is no curve."""
    groups = grouped(report.curves, lambda curve: curve.series)
    groups = [same for same in groups if any(len(curve.points) > 1 for curve in same)]
    chosen = {choice.dev.series: choice.dev.best.step for choice in report.choices}
    return [
        Chart(
            same[0].series.name_among([x[0].series for x in groups]),
            sorted(same, key=lambda curve: (curve.board.pool, -curve.board.n_test)),
            chosen.get(same[0].series),
        )
        for same in groups
    ]


def curve_table(chart: Chart) -> Table:
    lines = []
    for step in chart.steps:
        cells = [_accuracy(x.points[step]) if step in x.points else "–" for x in chart.curves]
        lines.append(Line([f"{step} (chosen)" if step == chart.chosen else str(step), *cells]))
    title, warnings = f"Accuracy by step: {chart.name}", list(_retrained(chart.curves))
    return Table(title, ["step", *chart.labels], lines, [_BANDS], warnings=warnings)


def choice_tables(report: Report) -> list[Table]:
    """One table, if steps were chosen."""
    every, lines = [choice.dev.series for choice in report.choices], []
    for choice in report.choices:
        dev, best = choice.dev, choice.dev.best
        on_test = [f"{_accuracy(row)}, n = {board.n_test:,}" for board, row in choice.tests]
        cells = [dev.series.name_among(every), str(best.step), str(len(dev.points))]
        cells += [f"{_accuracy(best)}, n = {dev.board.n_test:,}", [*on_test, "–"][0]]
        lines.append(Line(cells, list(_warnings(choice))))
    headers = ["series", "step", "steps tried", "dev", "test"]
    finding = (
        "Each series' step was chosen on dev, the earliest among equals, and only that step is "
        "ranked on test. Report the test accuracy: the choice flatters the one on dev."
    )
    return [Table("Chosen on dev", headers, lines, finding=finding)] if lines else []


def training_tables(report: Report) -> list[Table]:
    return [*choice_tables(report), *map(curve_table, charts(report))]


def _accuracy(row: Row) -> str:
    return Estimate("", row.entry.accuracy, row.entry.ci_low, row.entry.ci_high).text()


def _warnings(choice: Choice) -> Iterator[str]:
    best = choice.dev.best
    if choice.problem:
        setting = shlex.quote(f"model.id={typed(Path(best.setup['model'].value('model.id')))}")
        yield (
            f"Step {best.step} {choice.problem}. Run model=hf {setting} subset=full, with the "
            "same dataset, protocol and prompt."
        )
    yield from _retrained([choice.dev])
    for _, row in choice.tests[:1]:
        yield from (x for x in row.entry.warnings if x.code != PICKED_ON_TEST)


def _retrained(curves: Sequence[Curve]) -> Iterator[str]:
    rows = [row for curve in curves for row in (*curve.points.values(), *curve.superseded)]
    at_steps = grouped(sorted(rows, key=lambda row: row.step), lambda row: row.step)
    if steps := [str(x[0].step) for x in at_steps if len({row.entry.revision for row in x}) > 1]:
        yield (
            f"The weights of step {', '.join(steps)} changed between runs, and the latest run is "
            "used. If the folder was trained into again, keep to one training with --sweep or "
            "--experiment."
        )
