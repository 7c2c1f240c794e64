"""Which of the store's runs a report is about."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import first_few, grouped
from medqa_exp.report.study.series import with_trainings_named
from medqa_exp.setup import UNSET, Component
from medqa_exp.tracking.folders import Folders
from medqa_exp.tracking.store import RESUMED_BY, Store, StoredRun


@dataclass(frozen=True)
class Selection:
    """The latest finished run of each set-up, newest first."""

    runs: list[StoredRun]
    filtered_out: list[StoredRun]  # of the same experiments


def select(store: Store | Folders, filters: Mapping[str, Sequence[str]]) -> Selection:
    """A filter is `experiment`, `sweep`, `dataset` or a factor, with the values that pass it."""
    known = store.experiments() if filters.get("experiment") else []
    experiments = _checked("experiment", filters.get("experiment", ()), known.__contains__, known)
    ours = [run for run in store.search(experiments) if run.setup.components]
    ours.sort(key=lambda run: -int(run.tags.get("resumed_ms", run.started_ms)))
    wanted = finished = [x for x in ours if x.status == "FINISHED" and "accuracy" in x.metrics]
    for name, values in filters.items():
        if name == "sweep" and ours:  # the latest command may have finished nothing
            values = [_sweeps(ours[0])[0] if x == "latest" else x for x in values]
        if values and name != "experiment":
            known = [value for run in finished for value in _names(run, name)]
            values = _checked(name, values, partial(_any_passes, finished, name), known)
            if name in ("condition", "judge"):  # which are read against the plain run
                values.append(UNSET)
            wanted = [run for run in wanted if any(_passes(run, name, x) for x in values)]
    if not wanted and (given := [f"--{name}" for name, values in filters.items() if values]):
        raise MedqaError(f"No finished run passes {' and '.join(given)}. Leave one filter out.")
    shown = set(map(_which, wanted))
    others = [run for run in finished if _which(run) not in shown]
    return Selection(latest(wanted), latest(others))


def latest(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """The first run of each set-up, which is the newest."""
    same = grouped(_with_first_homes(with_trainings_named(runs)), _which)
    place = {run.id: number for number, run in enumerate(runs)}
    return sorted((x for some in same for x in _not_replaced(some)), key=lambda x: place[x.id])


def listed(values: Iterable[str]) -> str:
    """List the first few distinct values, for a message."""
    return first_few(values, 20, "; ") or "none"


def _which(run: StoredRun) -> frozenset[tuple[str, ...]]:
    return frozenset((kind, *one.which) for kind, one in run.setup.components.items())


def _with_model(run: StoredRun, model: Component) -> StoredRun:
    components = {**run.setup.components, "model": model}
    return replace(run, setup=replace(run.setup, components=components))


def _with_first_homes(runs: Iterable[StoredRun]) -> Iterator[StoredRun]:
    """A model stays one model when its project folder moves."""
    homes: dict[tuple[str, ...], str] = {}
    for run in runs:
        model = run.setup["model"]
        home = homes.setdefault((*model.aliases[:1], model.fingerprint), model.source)
        yield run if home == model.source else _with_model(run, replace(model, source=home))


def _not_replaced(runs: Sequence[StoredRun]) -> Iterator[StoredRun]:
    """A labelled file replaces its earlier versions. Another file under that label keeps a row."""
    seen: set[str] = set()
    for run in runs:
        model = run.setup["model"]
        traces = {*model.aliases[:1], model.source, model.fingerprint}
        if not seen:
            yield run
        elif seen.isdisjoint(traces):
            yield _with_model(run, replace(model, known_by=("fingerprint", "source")))
        seen |= traces


def _sweeps(run: StoredRun) -> list[str]:
    """The command that made it and those that resumed it, the last one first."""
    later = (key.partition(".")[2] for key in run.tags if key.startswith(RESUMED_BY))
    return [*sorted(later, reverse=True), run.tags["sweep"]]


def _component(run: StoredRun, filter: str) -> Component:
    return run.setup["exam" if filter == "dataset" else filter]


def _names(run: StoredRun, filter: str) -> list[str]:
    one = _component(run, filter)
    return _sweeps(run) if filter == "sweep" else [one.name, one.label()]


def _passes(run: StoredRun, filter: str, value: str) -> bool:
    if filter == "sweep":
        return PurePath(value).name in _sweeps(run)
    return _component(run, filter).is_called(value)


def _any_passes(runs: Sequence[StoredRun], filter: str, value: str) -> bool:
    return any(_passes(run, filter, value) for run in runs)


def _checked(
    name: str, values: Sequence[str], exists: Callable[[str], bool], known: Sequence[str]
) -> list[str]:
    """A filter's values, each of which must exist. `a,b` is two, as in a sweep, unless it does."""
    split = [part for x in values for part in ([x] if exists(x) else x.split(","))]
    for value in split:
        if not exists(value):
            raise MedqaError(f"--{name} {value} has no finished run. Known: {listed(known)}")
    return split
