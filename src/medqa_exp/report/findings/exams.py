"""The paper's table: models by exams, with an average."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from statistics import fmean

from medqa_exp.base.ordering import grouped
from medqa_exp.config import reference
from medqa_exp.metrics.intervals import accuracy_interval
from medqa_exp.report.findings.repeats import repeats_among
from medqa_exp.report.study.boards import Board, Row
from medqa_exp.report.study.levels import factors_of, levels_by_run
from medqa_exp.statistics.ranks import ALPHA


@dataclass(frozen=True)
class Exam:
    name: str
    items_fingerprint: str
    n_test: int


@dataclass(frozen=True)
class ExamRow:
    model: str
    protocol: str
    prompt: str
    run_ids: list[str | None]  # for each exam
    accuracy: list[float | None]
    average: float | None  # only over all the exams
    ci_low: float | None
    ci_high: float | None
    warnings: list[str]
    components: dict[str, str]  # each factor's label


@dataclass(frozen=True)
class ExamTable:
    exams: list[Exam]
    rows: list[ExamRow]
    left_out: list[Exam]  # boards of an exam that has a larger or a later one
    notes: list[str]  # of the exams that repeat another, and are left out too


def exam_table(found: Sequence[Board], apart: Collection[str], root: Path) -> ExamTable:
    """An exam counts once, by its largest board, since its subsets share questions."""
    found = [board for board in found if board.pool == "test" and board.rows]
    largest = sorted((x for same in grouped(found, _exam) for x in _largest(same)), key=_exam)
    repeats, unread = repeats_among(largest, root)
    notes = [
        f"{_name(copy, largest)} repeats the questions of {_name(original, largest)}, so it is not "
        "averaged with it as a second exam. To compare the two question by question, give its rows "
        "their item_id, and run the original with condition=edited condition.file=FILE."
        for copy, original in repeats.items()
    ]
    chosen = [board for board in largest if board not in repeats]
    if unread and len(chosen) > 1:
        names = ", ".join(_name(board, largest) for board in unread)
        notes.append(
            f"The questions of {names} cannot be read, to check that they repeat no others."
        )
    exams = [Exam(_name(x, chosen), x.items_fingerprint, x.n_test) for x in chosen]
    left = [Exam(x.label, x.items_fingerprint, x.n_test) for x in found if x not in largest]
    runs = [run for board in chosen for run in board.runs]
    # Labelled across exams, so that other weights under one name stay another row. A protocol's
    # fingerprint holds its exam's train questions, so it keeps its board's label.
    factors = factors_of(runs)
    levels = {x: levels_by_run(runs, x, apart) for x in factors if x != "protocol"}

    def labels(row: Row) -> dict[str, str]:
        own = row.entry.components
        return {x: levels[x][row.entry.run_id].label if x in levels else own[x] for x in factors}

    cells = [(place, row, labels(row)) for place, x in enumerate(chosen) for row in x.rivals]
    alike = grouped(cells, lambda cell: tuple(cell[2].values()))
    rows = [_row(same[0][2], {place: row for place, row, _ in same}, exams) for same in alike]
    return ExamTable(exams, sorted(rows, key=lambda x: -(x.average or 0)), left, notes)


def _exam(board: Board) -> tuple[str, str]:
    """A named exam's file is the same one wherever it lies, and a published one's in any form."""
    exam = board.runs[0].setup["exam"]
    if exam.value("dataset.published") and not exam.value("dataset.test_file"):
        return board.dataset, ""
    return board.dataset, exam.source if board.dataset == "files" else PurePath(exam.source).name


def _largest(found: list[Board]) -> list[Board]:
    """One board, unless one file was read in several ways, each under its own label."""
    most = max(board.n_test for board in found)
    return [same[0] for same in grouped((x for x in found if x.n_test == most), lambda x: x.label)]


def _name(board: Board, chosen: Sequence[Board]) -> str:
    """Its label, or failing that as much of its file's path as tells it apart."""
    others = [x for x in chosen if x is not board and x.label == board.label]
    source = PurePath(_exam(board)[1])
    if not others or not source.name:
        return board.label
    is_shared = any(PurePath(_exam(x)[1]).stem == source.stem for x in others)
    return str(source) if is_shared else source.stem


def _row(labels: dict[str, str], rows: dict[int, Row], exams: Sequence[Exam]) -> ExamRow:
    entries = [rows[place].entry if place in rows else None for place in range(len(exams))]
    average = low = high = None
    if len(rows) == len(exams):
        average = fmean(row.entry.accuracy for row in rows.values())
        if len(rows) == 1:
            low, high = rows[0].entry.ci_low, rows[0].entry.ci_high
        elif rows[0].answers:
            right = [row.card.right for row in rows.values()]
            low, high = accuracy_interval(right, reference.RESAMPLES, 1 - ALPHA, reference.SEED)
    return ExamRow(
        model=labels["model"],
        protocol=labels["protocol"],
        prompt=labels["prompt"],
        components=labels,
        run_ids=[entry.run_id if entry else None for entry in entries],
        accuracy=[entry.accuracy if entry else None for entry in entries],
        average=average,
        ci_low=low,
        ci_high=high,
        warnings=[f"{exams[i].name}: {x}" for i, row in rows.items() for x in row.entry.warnings],
    )
