"""A board's ranking as a table."""

from collections import Counter
from collections.abc import Iterator, Sequence

from medqa_exp.config import reference
from medqa_exp.report.build import BoardReport
from medqa_exp.report.findings.wording import together
from medqa_exp.report.render.contrasts import CONTROL
from medqa_exp.report.render.details import money
from medqa_exp.report.render.table import Estimate, Line, Table
from medqa_exp.report.study.boards import CONDITION, Board, as_control
from medqa_exp.setup import abridged

WILSON = "Where every answer is right, or none is, the interval is Wilson's."
_GROUPS = (
    "Two rows share a letter unless they differ: by the exact McNemar test with Holm's correction "
    "over all pairs of rows, or by a verdict of this report."
)
_OVERLAP = "Overlap says whether the model's card declares training on this exam."
_SEEDS = "A row with seeds is their mean. Its interval covers the questions, not the seeds."
_SPOKEN = {"made elsewhere": "origin of the answers", "subset": "choice of questions"}


def leaderboard(report: BoardReport) -> Table:
    """A run under a condition stands here only if it has no plain run to be compared with."""
    paired = {row.entry.run_id for one in report.versions for row in one.under.values()}
    board = report.board
    entries = [entry for entry in board.entries if entry.run_id not in paired]
    levels = {entry.confidence for entry in entries if entry.confidence}
    accuracy = f"accuracy [{min(levels) * 100:g}% CI]" if len(levels) == 1 else "accuracy [CI]"
    factors = dict.fromkeys([*board.factors, *(x for entry in entries for x in entry.components)])
    names = [factor for factor in factors if factor != "model"]
    optional = {
        "seeds": any(entry.seeds for entry in entries),
        "group": any(entry.groups for entry in entries),
        "cost": any(entry.cost is not None for entry in entries),
    }
    headers = ["rank", "model", "revision", *names, accuracy, *filter(optional.get, optional)]
    headers += ["overlap", "run"]
    lines = []
    for entry in entries:
        name = board.name_of(entry) if entry.run_id else entry.model
        estimate = Estimate(name, entry.accuracy, entry.ci_low, entry.ci_high)
        cells = {
            **entry.components,
            "rank": str(entry.rank or ""),
            "model": entry.model,
            CONDITION: entry.condition,
            "revision": abridged(entry.revision),
            "prompt": as_control(entry.prompt, entry.control),
            accuracy: estimate.text(),
            "seeds": f"{len(entry.seeds)}, SD {entry.seed_sd:.3f}" if entry.seeds else "",
            "group": _letters(entry.groups),
            "cost": money(entry.cost) if entry.run_id else "",
            "overlap": entry.overlap,
            "run": entry.run_id[:8],
        }
        if entry.n not in (None, board.n_test):
            cells[accuracy] += f", n = {entry.n:,}"
        if len(levels) > 1 and entry.confidence:
            cells[accuracy] += f" at {entry.confidence * 100:g}%"
        style, row = "" if entry.rank else "aside", [cells.get(x, "") for x in headers]
        lines.append(Line(row, entry.warnings, estimate, style, run_id=entry.run_id))
    return Table(
        "Leaderboard",
        headers,
        lines,
        notes=list(_notes(board)),
        remarks=[*_off_reference(board), *report.notes],
        names=[headers.index(factor) for factor in ("model", *names)],
        minor=("revision", "run"),
        spare=("overlap", "cost", "group"),
        plotted=headers.index(accuracy),
        guides=board.baselines,
        method="Intervals are percentile bootstraps over the questions.",
        kind="leaderboard",
    ).with_shared_warnings()


def _letters(groups: Sequence[int]) -> str:
    """Groups 1, 2 as `ab`, and many as `c–g`."""
    names = [chr(ord("a") + (x - 1) % 26) + str((x - 1) // 26 or "") for x in groups]
    is_stretch = len(groups) > 3 and groups[-1] - groups[0] == len(groups) - 1
    return f"{names[0]}–{names[-1]}" if is_stretch else "".join(names)


def _notes(board: Board) -> Iterator[str]:
    entries = board.entries
    if any(entry.groups for entry in entries):
        yield _GROUPS
    yield _OVERLAP
    if any(entry.control for entry in entries):
        yield CONTROL
    if any(entry.run_id and entry.accuracy in (0, 1) for entry in entries):
        yield WILSON
    if any(entry.seeds for entry in entries):
        yield _SEEDS


def _off_reference(board: Board) -> Iterator[str]:
    """What differs, and in how many runs. Another exam has no reference to differ from."""
    counts = Counter(reason for run in board.runs for reason in run.setup.off_reference)
    if not counts or board.dataset != reference.DATASET:
        return
    n = len(board.runs)
    parts = [
        _SPOKEN.get(reason, reason) + (f" ({count} of {n} runs)" if count < n else "")
        for reason, count in counts.most_common()
    ]
    yield f"This differs from the reference benchmark in the {together(parts, most=len(parts))}."
