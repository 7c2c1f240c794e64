"""Putting a report together from the store."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.reference import terms_of_all
from medqa_exp.data.questions import Question, ids_by_subject
from medqa_exp.report.findings.comparisons import Contrast, contrast, models_family, rank_groups
from medqa_exp.report.findings.curves import Choice, Curve, choose_on_dev, curves, passed_over
from medqa_exp.report.findings.exams import ExamTable, exam_table
from medqa_exp.report.findings.headline import headline, unseen_rivals
from medqa_exp.report.findings.slices import (
    MOST_VALUES,
    Grouping,
    Slice,
    Suspect,
    read_groupings,
    slices,
    suspects,
    values_on,
)
from medqa_exp.report.findings.standings import PromptSweep, prompt_sweeps, standings
from medqa_exp.report.study.answers import read_sheets
from medqa_exp.report.study.axes import lineups, rows_called, value_of
from medqa_exp.report.study.boards import Board, Row, boards
from medqa_exp.report.study.levels import FACETS
from medqa_exp.report.study.questions import find_questions
from medqa_exp.report.study.selection import Selection, listed
from medqa_exp.statistics.ranks import MOST_GROUPED, Family
from medqa_exp.tracking.store import Store

_USUAL_AXES = ("model", "prompt", "protocol")


@dataclass(frozen=True)
class Wishes:
    """What the user asked of a report."""

    compare: bool = True  # if not, no artifact is read
    axes: Sequence[str] = ()  # by default, whatever varied
    baseline: str | None = None
    slices: Sequence[Path] = ()
    with_questions: bool = False
    select_on_dev: bool = False


@dataclass(frozen=True)
class BoardReport:
    """All that is said about one set of questions."""

    board: Board
    sentences: list[str]
    families: list[Contrast] = field(default_factory=list)  # along the model, whatever was asked
    contrasts: list[Contrast] = field(default_factory=list)
    prompt_sweeps: list[PromptSweep] = field(default_factory=list)
    fields: dict[str, list[str]] = field(default_factory=dict)  # each question's slices
    slices: list[Slice] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    questions: list[Question] | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def headline(self) -> str:
        return " ".join(self.sentences)


@dataclass(frozen=True)
class Report:
    boards: list[BoardReport]
    wishes: Wishes
    curves: list[Curve]
    choices: list[Choice]

    @cached_property
    def exam_table(self) -> ExamTable:
        on_test = [one.board for one in self.boards if one.board.pool == "test"]
        return exam_table(on_test, self.wishes.axes)

    @property
    def terms(self) -> list[str]:
        return terms_of_all(one.board.dataset for one in self.boards)


def build_report(store: Store, selection: Selection, wishes: Wishes) -> Report:
    runs = selection.runs
    sheets = read_sheets(store, runs, replies=wishes.with_questions) if wishes.compare else {}
    found = list(boards(runs, sheets, apart=wishes.axes))
    drawn = list(curves(found))
    if choices := choose_on_dev(drawn) if wishes.select_on_dev else []:
        left_out = passed_over(choices, drawn)
        found = list(boards([x for x in runs if x.id not in left_out], sheets, apart=wishes.axes))
        found.sort(key=lambda board: board.pool == "dev")
    if not wishes.compare:
        return Report(
            [BoardReport(x, headline(x, {}, [], Family([]))) for x in found], wishes, drawn, choices
        )
    if found:
        _check_axes(found, wishes.axes)
    baselines, groupings = _baselines(found, wishes), read_groupings(wishes.slices, found)
    reports = [_board(x, wishes, baselines, groupings, selection, store.root) for x in found]
    return Report(reports, wishes, drawn, choices)


def _check_axes(found: Sequence[Board], axes: Sequence[str]) -> None:
    def varies(axis: str) -> bool:
        return any(any(lineups(board, axis)) for board in found)

    for axis in axes:
        if not varies(axis):
            logged = sorted({key for board in found for run in board.runs for key in run.params})
            raise MedqaError(
                f"--compare {axis}: no two runs on the same questions differ in that alone. "
                f"These can be compared: {listed(filter(varies, [*FACETS, *logged]))}"
            )


def _baselines(found: Sequence[Board], wishes: Wishes) -> dict[str, set[Row]]:
    """The rows that `--baseline` names, under the first axis that has such a value."""
    rows, axes = [row for board in found for row in board.rows], wishes.axes or _USUAL_AXES
    if wishes.baseline is None or not rows:
        return {}
    for axis in axes:
        if called := rows_called(rows, axis, wishes.baseline):
            return {axis: set(called)}
    known = listed(sorted(value_of(row, axes[0]) for row in rows))
    raise MedqaError(
        f"--baseline {wishes.baseline} is none of the report's values of {axes[0]}: {known}"
    )


def _board(
    board: Board,
    wishes: Wishes,
    baselines: Mapping[str, Collection[Row]],
    groupings: Mapping[str, Grouping],
    selection: Selection,
    root: Path,
) -> BoardReport:
    standing, axes, notes = standings(board), wishes.axes or _USUAL_AXES, []
    among_models, along = models_family(board), dict[str, list[Contrast]]()
    for axis in dict.fromkeys(["model", *axes]):
        made = [
            contrast(x, baselines.get(axis), standing, among_models) for x in lineups(board, axis)
        ]
        along[axis] = [one for one in made if one]
        if missing := made.count(None):
            notes.append(f"{missing} set-ups have no run of {wishes.baseline} to compare with.")
    contrasts = [one for axis in dict.fromkeys(axes) for one in along[axis]]
    if not contrasts and not notes:
        notes.append(f"No comparisons: no two runs differ in {' or '.join(axes)} alone.")
    if len(board.rivals) > MOST_GROUPED:
        notes.append(f"Rank groups are given for up to {MOST_GROUPED} rows: filter the runs.")
    questions = find_questions(board, root) if wishes.with_questions else None
    if lost := sum(sheet.lost_replies for sheet in board.sheets):
        notes.append(
            f"The replies of {lost} runs are no longer in their folders. "
            "A run with tracking.replies=true keeps them in the store."
        )
    fields = _fields(board, groupings, root, notes)
    groups = rank_groups(board, among_models, [*along["model"], *contrasts])
    unseen = unseen_rivals(board, selection.filtered_out)
    return BoardReport(
        board=board.with_groups(groups),
        sentences=headline(board, standing, contrasts, among_models, unseen),
        families=along["model"],
        contrasts=contrasts,
        prompt_sweeps=list(prompt_sweeps(board, standing, baselines.get("model"))),
        fields=fields,
        slices=list(slices(board, fields)),
        suspects=suspects(board, fields),
        questions=questions,
        notes=notes,
    )


def _fields(
    board: Board, groupings: Mapping[str, Grouping], root: Path, notes: list[str]
) -> dict[str, list[str]]:
    """The exam's own subjects, and the user's groupings."""
    subjects = next((x.subjects for x in board.sheets if x.subjects is not None), None)
    if subjects is None:  # earlier releases did not keep them
        try:
            subjects = ids_by_subject(find_questions(board, root))
        except MedqaError as error:
            notes.append(f"No slices by subject. {error}")
    own = {item_id: name for name, item_ids in (subjects or {}).items() for item_id in item_ids}
    fields = values_on(board, {"subject": own, **groupings})
    for name in [name for name, values in fields.items() if len(set(values)) > MOST_VALUES]:
        notes.append(f"No slices by {name}: it has more than {MOST_VALUES} values.")
        del fields[name]
    return fields
