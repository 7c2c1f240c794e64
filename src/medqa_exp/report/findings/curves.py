"""Accuracy against training step, and choosing a series' step on dev."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import grouped
from medqa_exp.report.study.boards import Board, Entry, Row
from medqa_exp.report.study.series import Series


@dataclass(frozen=True, eq=False)
class Curve:
    """One series under one set-up, on one board."""

    series: Series
    board: Board
    points: dict[int, Row]  # by step, ascending
    superseded: list[Row]  # earlier runs of those steps, on other weights or by another route

    @property
    def entries(self) -> list[Entry]:
        return [row.entry for row in self.points.values()]

    @property
    def best(self) -> Row:
        """The earliest of equals."""
        return max(self.points.values(), key=lambda row: row.entry.accuracy)


@dataclass(frozen=True)
class Choice:
    """The step that a dev curve picks, and its runs on test, the largest board first."""

    dev: Curve
    tests: list[tuple[Board, Row]]
    problem: str  # why there are none


def curves(boards: Sequence[Board]) -> Iterator[Curve]:
    for board in boards:
        age = {run.id: place for place, run in enumerate(board.runs)}
        rows = [row for row in board.rivals if row.setup.checkpoint]
        rows.sort(key=lambda row: (row.step, min(age[run.id] for run in row.runs)))
        for same in grouped(rows, lambda row: row.series):
            points = {x[0].step: x[0] for x in grouped(same, lambda row: row.step)}
            yield Curve(same[0].series, board, points, [x for x in same if points[x.step] is not x])


def choose_on_dev(found: Sequence[Curve]) -> list[Choice]:
    """Of several dev subsets, the largest one that has steps to choose from decides."""
    on_dev = [curve for curve in found if curve.board.pool == "dev"]
    if not on_dev:
        raise MedqaError(
            "--select-on dev found no checkpoint's run on dev. Make them with: -m model=hf "
            "'model.id=glob(FOLDER/checkpoint-*)' subset.pool=dev subset=full"
        )
    deciding = [
        max(same, key=lambda curve: (len(curve.points) > 1, curve.board.n_test))
        for same in grouped(on_dev, lambda curve: curve.series)
    ]
    return [_choice(curve, list(_on_test(curve, found))) for curve in deciding]


def passed_over(choices: Sequence[Choice], found: Sequence[Curve]) -> set[str]:
    """The ids of the test runs of the steps that were not chosen."""
    kept = {row for choice in choices for _, row in choice.tests}
    rivals = (row for choice in choices for _, row in _on_test(choice.dev, found))
    return {run.id for row in rivals if row not in kept for run in row.runs}


def _on_test(dev: Curve, found: Sequence[Curve]) -> Iterator[tuple[Board, Row]]:
    """A trainer's own run may be in a lower precision than the checkpoint is tested in."""
    for curve in sorted(found, key=lambda x: (x.series != dev.series, -x.board.n_test)):
        if curve.board.pool == "test" and curve.series.method == dev.series.method:
            yield from ((curve.board, x) for x in (*curve.points.values(), *curve.superseded))


def _choice(dev: Curve, rivals: list[tuple[Board, Row]]) -> Choice:
    best = dev.best
    at_step = [(board, row) for board, row in rivals if row.step == best.step]
    tests = [(board, row) for board, row in at_step if row.entry.revision == best.entry.revision]
    problem = "was tested with other weights than on dev" if at_step else "has no test run"
    return Choice(dev, tests, "" if tests else problem)
