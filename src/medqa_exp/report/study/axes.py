"""Which rows differ along one axis, with the rest held equal."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import grouped, natural
from medqa_exp.report.study.boards import Board, Row
from medqa_exp.report.study.levels import FACETS, UNSET, facet_of, shortened
from medqa_exp.report.study.selection import is_called

_PLAINEST = ("reference", "zero_shot", "generate", UNSET)
_MOVES = {  # the settings that cannot be held while a param changes
    "model.dtype": ("dtype",),
    "model.quantization": ("quantization", "dtype"),
    "model.max_length": ("window",),
    "model.window": ("window",),
    "model.revision": ("model_revision",),
    "dataset.train_file": ("train_sha256",),
}
_WHOLE_MODEL = ("model.id", "model.preset")


@dataclass(frozen=True)
class Lineup:
    """Two or more rows that differ along an axis, and in nothing else."""

    axis: str
    held: dict[str, str]
    rows: dict[str, Row]  # by their value on the axis, best first


def lineups(board: Board, axis: str) -> Iterator[Lineup]:
    facet = facet_of(axis)
    others = [x for x in FACETS if x != facet]
    groups = grouped(board.rows, lambda row: tuple(row.parts[x].label for x in others))
    groups.sort(key=lambda x: (x[0].entry.control, [_order(x[0].parts[y].label) for y in others]))
    for rows in groups:
        held = {x: rows[0].parts[x].label for x in others}
        for more, same in [({}, rows)] if axis in (*FACETS, *_WHOLE_MODEL) else _alike(rows, axis):
            values = [value_of(row, axis) for row in same]
            if len(set(values)) > 1:
                if len(set(values)) < len(values):  # they also differ in what no param shows
                    values = [row.parts[facet].label for row in same]
                elif axis not in (*FACETS, *_WHOLE_MODEL):
                    values = shortened(values)
                yield Lineup(axis, held | more, dict(zip(values, same, strict=True)))


def value_of(row: Row, axis: str) -> str:
    if axis in FACETS:
        return row.parts[axis].label
    return row.runs[0].params.get(axis, UNSET)


def rows_called(rows: Sequence[Row], axis: str, name: str) -> list[Row]:
    """Those with this value on the axis, or failing that with this shorter name for it."""
    if exact := [row for row in rows if value_of(row, axis) == name]:
        return exact
    if axis in ("model", *_WHOLE_MODEL):
        return [row for row in rows if is_called(row.runs[0], name)]
    return [row for row in rows if row.runs[0].params.get(axis) == name]


def named(values: Iterable[str], rows: Iterable[Row], baselines: Collection[Row]) -> str | None:
    """The one of these rows' values that `--baseline` means, if any."""
    found = sorted({value for value, row in zip(values, rows, strict=True) if row in baselines})
    if len(found) > 1:
        raise MedqaError(f"--baseline fits several. Give one of: {'; '.join(found)}")
    return found[0] if found else None


def in_order(values: Iterable[str]) -> list[str]:
    """The plainest first, then by name, with 5 before 10."""
    return sorted(values, key=_order)


def _order(value: str) -> tuple[int, list[str | float]]:
    plain = (place for place, x in enumerate(_PLAINEST) if value.startswith(x))
    return next(plain, len(_PLAINEST)), natural(value)


def _alike(rows: list[Row], axis: str) -> Iterator[tuple[dict[str, str], list[Row]]]:
    """The rows whose part differs in this param alone, and what sets them off from other such.

    A setting that does not apply fits any value: a run with 0 shots has no train seed.
    """
    facet = facet_of(axis)
    held = {row: _held(row, axis) for row in rows}
    # A model's param can be null. Any other that was not logged does not apply.
    usable = [x for x in rows if facet == "model" or axis in x.parts[facet].settings]
    groups: list[dict[str, str]] = []

    def fits(row: Row, group: dict[str, str]) -> bool:
        return all(group.get(key, value) == value for key, value in held[row].items())

    for row in sorted(usable, key=lambda row: -len(held[row])):
        if not any(fits(row, group) for group in groups):
            groups.append(held[row])
    for group in groups:
        same = [row for row in usable if fits(row, group)]
        shown = [key for key, x in group.items() if any(y.get(key, x) != x for y in groups)]
        name = {facet: same[0].runs[0].params[facet]} if facet != "prompt" else {}
        details = {
            key: shortened([x.get(key, UNSET) for x in (group, *groups)])[0] for key in shown
        }
        yield details | name, same


def _held(row: Row, axis: str) -> dict[str, str]:
    facet, run = facet_of(axis), row.runs[0]
    held = dict(row.parts[facet].settings)
    if facet == "protocol":
        held["protocol"] = run.params["protocol"]
        # Left to itself, the temperature follows the number of samples.
        if "protocol.temperature" in held and "temperature=" not in run.tags["protocol_label"]:
            held["protocol.temperature"] = "default"
    return {key: x for key, x in held.items() if key not in (axis, *_MOVES.get(axis, ()))}
