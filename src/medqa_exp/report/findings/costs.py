"""What each row's accuracy cost, and which rows nobody beats on both."""

from dataclasses import dataclass

from medqa_exp.report.study.boards import Board, Entry


@dataclass(frozen=True)
class Frontier:
    """The ranked rows that can be set side by side: by their cost, or failing that by tokens."""

    is_money: bool
    spent: dict[str, float]  # by run id
    unbeaten: list[str]  # run ids, the cheapest first


def frontier(board: Board) -> Frontier | None:
    """A row is beaten if another is as accurate for less, or more accurate for as little."""
    entries = [row.entry for row in board.rivals]
    is_money = sum(entry.cost is not None for entry in entries) > 1
    spent = {x.run_id: value for x in entries if (value := _spent(x, is_money)) is not None}
    if len(spent) < 2:
        return None
    points = {x.run_id: (spent[x.run_id], -x.accuracy) for x in entries if x.run_id in spent}
    unbeaten: list[str] = []
    for run in sorted(points, key=points.__getitem__):
        best = points[unbeaten[-1]] if unbeaten else None
        if best is None or points[run] == best or points[run][1] < best[1]:
            unbeaten.append(run)
    return Frontier(is_money, spent, unbeaten)


def _spent(entry: Entry, is_money: bool) -> float | None:
    if is_money or entry.tokens_prompt is None or entry.tokens_generated is None:
        return entry.cost if is_money else None
    return entry.tokens_prompt + entry.tokens_generated
