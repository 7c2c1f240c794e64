"""Which rows differ along one axis, with the rest held equal. An axis is a factor or a key."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import grouped, natural
from medqa_exp.config.schema import SECOND_MODELS
from medqa_exp.report.study.boards import Board, Row
from medqa_exp.report.study.levels import Level, shortened
from medqa_exp.setup import UNSET, abridged

_WHOLE_MODEL = ("model.id", "model.preset")  # with these, all the model's other keys change


@dataclass(frozen=True)
class MatchedRows:
    """Two or more rows that differ along an axis, and in nothing else."""

    axis: str
    held: dict[str, str]
    rows: dict[str, Row]  # by their value on the axis, best first
    plainest_first: list[str]  # those values


def matched_rows(board: Board, axis: str) -> Iterator[MatchedRows]:
    factor = _factor_of(axis, board)
    if factor is None:
        return
    others, is_whole = [x for x in board.factors if x != factor], axis in (factor, *_WHOLE_MODEL)
    firsts = [x for x in others if x not in SECOND_MODELS or factor != "protocol"]
    alike = grouped(board.rows, lambda row: tuple(row.levels[x].label for x in firsts))
    alike.sort(key=lambda x: (x[0].entry.control, [x[0].levels[y].order for y in firsts]))
    labels = ({row: _labels(row, others, firsts) for row in rows} for rows in alike)
    for held, rows in (group for some in labels for group in _fitting(some)):
        for more, same in [({}, rows)] if is_whole else _alike(rows, factor, axis):
            values = [value_of(row, axis) for row in same]
            if len(set(values)) < 2:
                continue
            if axis == factor or len(set(values)) < len(values):  # or no key shows the difference
                by_value = {row.levels[factor].label: row for row in same}
                order = in_level_order(row.levels[factor] for row in same)
            else:
                by_value = dict(zip(values if is_whole else shortened(values), same, strict=True))
                order = in_order(by_value)
            yield MatchedRows(axis, held | more, by_value, order)


def value_of(row: Row, axis: str) -> str:
    if axis in row.levels:
        return row.levels[axis].label
    return row.setup.keys[axis].text if axis in row.setup.keys else UNSET


def rows_called(rows: Sequence[Row], axis: str, name: str) -> list[Row]:
    """Those with this value on the axis, or failing that with this shorter name for it."""
    if exact := [row for row in rows if value_of(row, axis) == name]:
        return exact
    factor = "model" if axis in _WHOLE_MODEL else axis
    return [row for row in rows if factor in row.levels and row.setup[factor].is_called(name)]


def named(values: Iterable[str], rows: Iterable[Row], baselines: Collection[str]) -> str | None:
    """The one of these rows' values that `--baseline` means, if any."""
    pairs = zip(values, rows, strict=True)
    found = sorted({value for value, row in pairs if row.entry.run_id in baselines})
    if len(found) > 1:
        raise MedqaError(f"--baseline fits several. Give one of: {'; '.join(found)}")
    return found[0] if found else None


def in_order(values: Iterable[str]) -> list[str]:
    """Sort values with `none` first, and 5 before 10."""
    return sorted(values, key=lambda value: (value != UNSET, natural(value)))


def in_level_order(levels: Iterable[Level]) -> list[str]:
    """The levels' distinct labels, the plainest first."""
    return list(dict.fromkeys(x.label for x in sorted(levels, key=lambda level: level.order)))


def _factor_of(axis: str, board: Board) -> str | None:
    if axis in board.factors:
        return axis
    return next((x for row in board.rows for x in row.levels if axis in row.setup[x].keys), None)


def _alike(rows: list[Row], factor: str, axis: str) -> Iterator[tuple[dict[str, str], list[Row]]]:
    """The rows whose level differs in this key alone, and what sets them off from other such.

    A key that does not apply fits any value: a run with 0 shots has no train seed.
    """
    names = {row.setup[factor].name for row in rows if axis in row.setup[factor].keys}
    rows = [row for row in rows if row.setup[factor].name in names]
    found = _fitting({row: _held(row.levels[factor], axis) for row in rows})
    groups = [group for group, _ in found]
    for group, same in found:
        rivals = [other for other in groups if other.get(factor) == group.get(factor)]
        details = {
            key: shortened([abridged(other.get(key, UNSET)) for other in (group, *rivals)])[0]
            for key, value in group.items()
            if any(other.get(key, value) != value for other in rivals)
        }
        names = {row.setup[factor].name for row in same}
        yield details | ({factor: names.pop()} if len(names) == 1 else {}), same


def _fitting(held: dict[Row, dict[str, str]]) -> list[tuple[dict[str, str], list[Row]]]:
    """The distinct sets of values, each with its rows. A value that a row lacks fits any."""
    groups: list[dict[str, str]] = []

    def fits(row: Row, group: dict[str, str]) -> bool:
        return all(group.get(key, value) == value for key, value in held[row].items())

    for row in sorted(held, key=lambda row: -len(held[row])):
        if not any(fits(row, group) for group in groups):
            groups.append(held[row])
    return [(group, [row for row in held if fits(row, group)]) for group in groups]


def _labels(row: Row, factors: Sequence[str], always: Sequence[str]) -> dict[str, str]:
    """Less a second model that its protocol has no use for. One that writes could have a judge."""
    usable = {*row.setup.components, *(["judge"] if "n_replies" in row.runs[0].metrics else [])}
    return {x: row.levels[x].label for x in factors if x in usable or x in always}


def _held(level: Level, axis: str) -> dict[str, str]:
    """What must be equal while this key changes. Left to itself, a key may follow it."""
    moved = level.keys[axis].resolved_as if axis in level.keys else ()
    return {
        name: "default" if axis in key.follows else key.text
        for name, key in level.effects.items()
        if name not in (axis, *moved)
    }
