"""Putting a report together from the store."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from medqa_exp.errors import MedqaError
from medqa_exp.progress import progress
from medqa_exp.report.comparisons import Family, PromptSweep, comparable, families, prompt_sweeps
from medqa_exp.report.leaderboard import Board, boards, is_called
from medqa_exp.tracking.store import Store, StoredRun


@dataclass(frozen=True)
class BoardReport:
    """All that is said about one set of questions."""

    board: Board
    families: list[Family] = field(default_factory=list)
    prompt_sweeps: list[PromptSweep] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def build_report(
    store: Store, runs: Sequence[StoredRun], baseline: str | None, *, compare: bool
) -> list[BoardReport]:
    """One for each set of questions. Without a `baseline`, the leader is compared with."""
    by_id, all_boards = {run.id: run for run in runs}, boards(runs)
    if not compare:
        return [BoardReport(board) for board in all_boards]
    baselines = None
    if baseline is not None:
        entries = [entry for board in all_boards for entry in board.entries if entry.run_id]
        baselines = {entry.run_id for entry in entries if entry.model == baseline}
        baselines = baselines or {run.id for run in runs if is_called(run, baseline)}
        if entries and not baselines:
            known = "; ".join(sorted({entry.model for entry in entries})[:20])
            raise MedqaError(f"--baseline {baseline} is none of the report's models: {known}")
    reports = []
    for board in all_boards:
        groups = comparable(board)
        outcomes = _outcomes(store, [by_id[entry.run_id] for group in groups for entry in group])
        found = list(families(board, baselines, outcomes))
        notes = []
        if not groups:
            notes.append("No comparisons: no two models ran under one protocol and prompt.")
        elif missing := len(groups) - len(found):
            notes.append(
                f"{missing} protocol-prompt pairs have no run of {baseline} to compare with."
            )
        reports.append(
            BoardReport(board, found, list(prompt_sweeps(board, baselines, outcomes)), notes)
        )
    return reports


def _outcomes(store: Store, runs: Sequence[StoredRun]) -> dict[str, dict[str, bool]]:
    outcomes = {}
    with progress("Reading predictions", len(runs)) as advance:
        for run, lines in zip(runs, store.predictions(runs), strict=True):
            outcomes[run.id] = {x["item_id"]: x["prediction"] == x["answer"] for x in lines}
            advance(1)
    return outcomes
