"""Putting a report together from the store."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.exams import terms_of_all
from medqa_exp.data.questions import Question
from medqa_exp.report.findings.comparisons import Contrast, rank_groups
from medqa_exp.report.findings.conditions import Fall, Versions, falls, versions_of
from medqa_exp.report.findings.confidence import Confidence, confidences, declining
from medqa_exp.report.findings.contrasts import Design, tested
from medqa_exp.report.findings.costs import Frontier, frontier
from medqa_exp.report.findings.curves import Choice, Curve, choose_on_dev, curves, passed_over
from medqa_exp.report.findings.exams import ExamTable, exam_table
from medqa_exp.report.findings.headline import headline, unseen_rivals
from medqa_exp.report.findings.holding_up import holding_up
from medqa_exp.report.findings.slices import MOST_VALUES, Slice, slices, values_on
from medqa_exp.report.findings.standings import PromptSweep, prompt_sweeps, standings
from medqa_exp.report.findings.suspects import Suspect, suspects
from medqa_exp.report.study.answers import read_answers
from medqa_exp.report.study.axes import matched_rows, rows_called, value_of
from medqa_exp.report.study.boards import CONDITION, Board, boards, boards_of
from medqa_exp.report.study.groupings import Grouping, read_groupings
from medqa_exp.report.study.questions import find_pool, images_of, on_board, subjects_of
from medqa_exp.report.study.reviews import with_reviews
from medqa_exp.report.study.selection import Selection, listed
from medqa_exp.report.study.versions import find_versions
from medqa_exp.setup import UNSET
from medqa_exp.statistics.ranks import MOST_GROUPED, Family, Testing
from medqa_exp.tracking.folders import Folders
from medqa_exp.tracking.result import Result
from medqa_exp.tracking.store import Store, StoredRun


@dataclass(frozen=True)
class Options:
    """What the user asked of a report."""

    compare: bool = True  # if not, no artifact is read
    axes: Sequence[str] = ()  # by default, whatever varied
    baseline: str | None = None
    slices: Sequence[Path] = ()
    reviews: Sequence[Path] = ()
    with_questions: bool = False
    select_on_dev: bool = False
    margin: float | None = None
    tests_slices: bool = True  # which takes time, and is needless unless they are shown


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
    own_fields: Collection[str] = ()  # those that came from the user's files
    leak_fields: Collection[str] = ()  # the fields that `medqa-exp leaks` wrote
    suspects: list[Suspect] = field(default_factory=list)
    questions: list[Question] | None = None
    notes: list[str] = field(default_factory=list)
    versions: list[Versions] = field(default_factory=list)
    falls: list[Fall] = field(default_factory=list)
    shown: dict[str, dict[str, Question]] = field(default_factory=dict)  # by run, then by item
    margin: float | None = None

    @property
    def headline(self) -> str:
        return " ".join(self.sentences)

    @cached_property
    def confidences(self) -> list[Confidence]:
        return list(confidences(self.board))

    @cached_property
    def frontier(self) -> Frontier | None:
        return frontier(self.board)


@dataclass(frozen=True)
class Report:
    boards: list[BoardReport]
    options: Options
    curves: list[Curve]
    choices: list[Choice]
    root: Path

    @cached_property
    def exam_table(self) -> ExamTable:
        return exam_table([one.board for one in self.boards], self.options.axes, self.root)

    @property
    def terms(self) -> list[str]:
        return terms_of_all(one.board.dataset for one in self.boards)


def build_report(store: Store | Folders, selection: Selection, options: Options) -> Report:
    runs = selection.runs
    answers = read_answers(store, runs, replies=options.with_questions) if options.compare else {}
    answers = with_reviews(answers, options.reviews)
    found = list(boards(runs, answers, apart=options.axes))
    drawn = list(curves(found))
    if choices := choose_on_dev(drawn) if options.select_on_dev else []:
        left_out = passed_over(choices, drawn)
        plain = {_less_condition(run) for run in runs if run.id in left_out}
        kept = [run for run in runs if _less_condition(run) not in plain]
        found = list(boards(kept, answers, apart=options.axes))
        found.sort(key=lambda board: board.pool == "dev")
    if not options.compare:
        reports = [BoardReport(x, headline(x, {}, [], Family([], Testing()))) for x in found]
        return Report(reports, options, drawn, choices, store.root)
    if found:
        _check_axes(found, options.axes)
    baselines = _baselines(found, options)
    groupings = read_groupings(options.slices, found, store.root)
    reports = [_board(x, options, baselines, groupings[x], selection, store.root) for x in found]
    if options.margin and found and not any(one.contrasts for one in reports):
        raise MedqaError("--margin would have no effect: no two runs are compared. Leave it out.")
    return Report(reports, options, drawn, choices, store.root)


def report_on(results: Sequence[Result], root: Path) -> Report:
    """Of one command's finished results, whether or not the store took them."""
    options, found = Options(tests_slices=False), boards_of(results)
    reports = [_board(x, options, {}, {}, Selection([], []), root) for x in found]
    return Report(reports, options, [], [], root)


def _less_condition(run: StoredRun) -> tuple[tuple[str, ...], ...]:
    components = run.setup.components.items()
    return tuple(one.which for kind, one in components if kind not in (CONDITION, "judge"))


def _usual_axes(found: Sequence[Board]) -> list[str]:
    return list(dict.fromkeys(["model", "prompt", *(x for board in found for x in board.factors)]))


def _check_axes(found: Sequence[Board], axes: Sequence[str]) -> None:
    def varies(axis: str) -> bool:
        if axis == CONDITION:
            return any(versions_of(board, Testing()) for board in found)
        return any(any(matched_rows(board, axis)) for board in found)

    for axis in axes:
        if not varies(axis):
            keys = {key for board in found for run in board.runs for key in run.setup.keys}
            known = dict.fromkeys(
                [*_usual_axes(found), CONDITION, *sorted(x for x in keys if "." in x)]
            )
            raise MedqaError(
                f"--compare {axis}: no two runs on the same questions differ in that alone. "
                f"These can be compared: {listed(filter(varies, known))}"
            )


def _baselines(found: Sequence[Board], options: Options) -> dict[str, set[str]]:
    """The run ids that `--baseline` names, under the first axis that has such a value."""
    rows = [row for board in found for row in board.rows]
    axes = options.axes or _usual_axes(found)
    if options.baseline is None or not rows or (CONDITION in axes and options.baseline == UNSET):
        return {}
    for axis in axes:
        if called := rows_called(rows, axis, options.baseline):
            return {axis: {row.entry.run_id for row in called}}
    known = listed(sorted(value_of(row, axes[0]) for row in rows))
    raise MedqaError(
        f"--baseline {options.baseline} is none of the report's values of {axes[0]}: {known}"
    )


def _board(
    board: Board,
    options: Options,
    baselines: Mapping[str, Collection[str]],
    groupings: Mapping[str, Grouping],
    selection: Selection,
    root: Path,
) -> BoardReport:
    if not board.rows:
        return BoardReport(board, headline(board, {}, [], Family([], Testing())))
    standing, axes, notes = standings(board), options.axes or _usual_axes([board]), []
    design = Design(
        options.axes or [*axes, CONDITION], baselines, standing, Testing(options.margin)
    )
    found = tested(board, design)
    versions, among_models = found.versions, found.among_models
    contrasts = [one for one in found.contrasts if one.axis != CONDITION]
    if missing := found.without_baseline:
        notes.append(f"{missing} set-ups have no run of {options.baseline} to compare with.")
    if not found.contrasts and not notes and len(board.rows) > 1:
        notes.append(f"No comparisons: no two runs differ in {' or '.join(axes)} alone.")
    if len(board.rivals) > MOST_GROUPED:
        notes.append(f"Rank groups are given for up to {MOST_GROUPED} rows: filter the runs.")
    pool = find_pool(board, root) if options.with_questions else []
    questions = on_board(pool, board) if options.with_questions else None
    paired = {row for one in versions for row in one.under.values()}
    if not options.axes and (alone := len(board.conditioned) - len(paired)):
        notes.append(
            f"{alone} runs under a condition have no plain run to be compared with. Run the same "
            "set-up with condition=none. Saved files need one model.label."
        )
    shown = {
        run.id: find_versions(answers, pool, root)
        for row in (paired if pool else ())
        for run, answers in zip(row.runs, row.answers, strict=True)
    }
    if lost := sum(one.lost_replies for one in board.answers):
        notes.append(
            f"The replies of {lost} runs are no longer in their folders. "
            "A run with tracking.replies=true keeps them in the store."
        )
    fields = _fields(board, groupings, root, notes)
    groups = rank_groups(board, among_models, [*found.along["model"], *contrasts])
    unseen = unseen_rivals(board, selection.filtered_out)
    lead, *effects = headline(board, standing, contrasts, among_models, unseen)
    fallen = falls(versions)
    return BoardReport(
        board=board.with_groups(groups),
        sentences=[lead, *holding_up(board, versions, fallen), *effects, *declining(board)],
        versions=versions,
        falls=fallen,
        shown=shown,
        families=found.along["model"],
        contrasts=found.contrasts,
        prompt_sweeps=list(prompt_sweeps(board, standing, baselines.get("model"))),
        fields=fields,
        slices=list(slices(board, fields, design if options.tests_slices else None)),
        own_fields=list(groupings),
        margin=options.margin,
        leak_fields=[name for name, grouping in groupings.items() if grouping.is_of_leaks],
        suspects=suspects(board, fields),
        questions=questions,
        notes=notes,
    )


def _fields(
    board: Board, groupings: Mapping[str, Grouping], root: Path, notes: list[str]
) -> dict[str, list[str]]:
    """The exam's own subjects and images, and the user's groupings."""
    groupings = {"image": Grouping(images_of(board)), **groupings}
    try:
        groupings = {"subject": Grouping(subjects_of(board, root)), **groupings}
    except MedqaError as error:
        notes.append(f"No slices by subject. {error}")
    fields = values_on(board, groupings)
    for name in [name for name, values in fields.items() if len(set(values)) > MOST_VALUES]:
        notes.append(f"No slices by {name}: it has more than {MOST_VALUES} values.")
        del fields[name]
    return fields
