"""Which of the store's runs a report is about."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import grouped
from medqa_exp.tracking.naming import label_of
from medqa_exp.tracking.store import Store, StoredRun

_MOST_LISTED = 20


def is_called(run: StoredRun, name: str) -> bool:
    """By its label, its id, the end of its id, or the preset's name."""
    label, model_id = run.params["model"], run.params["model.id"]
    ending = PurePath(name).parts
    return name in (label, run.params.get("model.preset")) or (
        bool(ending) and PurePath(model_id).parts[-len(ending) :] == ending
    )


def _sweeps(run: StoredRun) -> list[str]:
    """The command that made it and those that resumed it, the last one first."""
    later = (key.partition(".")[2] for key in run.tags if key.startswith("resumed_by."))
    return [*sorted(later, reverse=True), run.tags["sweep"]]


_NAMES: dict[str, Callable[[StoredRun], list[str]]] = {  # what each filter knows a run by
    "sweep": _sweeps,
    "dataset": lambda run: [run.params["dataset"], label_of(run.params)],
    "model": lambda run: [run.params["model"]],
    "protocol": lambda run: [run.params["protocol"], run.tags["protocol_label"]],
    "prompt": lambda run: [run.params["prompt"], run.tags["prompt_label"]],
}


@dataclass(frozen=True)
class Selection:
    """The latest finished run of each identity, newest first."""

    runs: list[StoredRun]
    filtered_out: list[StoredRun]  # of the same experiments


def select(store: Store, filters: Mapping[str, Sequence[str]]) -> Selection:
    known = store.experiments() if filters.get("experiment") else []
    experiments = _checked("experiment", filters.get("experiment", ()), known.__contains__, known)
    ours = [run for run in store.search(experiments, "") if "protocol_label" in run.tags]
    ours.sort(key=lambda run: -int(run.tags.get("resumed_ms", run.started_ms)))
    wanted = finished = [x for x in ours if x.status == "FINISHED" and "accuracy" in x.metrics]
    for name, names_of in _NAMES.items():
        values = list(filters.get(name, ()))
        if name == "sweep" and ours:  # the latest command may have finished nothing
            values = [_sweeps(ours[0])[0] if x == "latest" else x for x in values]
        if values:
            known = [value for run in finished for value in names_of(run)]
            values = _checked(name, values, partial(_any_passes, finished, name), known)
            wanted = [run for run in wanted if any(_passes(run, name, x) for x in values)]
    if not wanted and (given := [f"--{name}" for name, values in filters.items() if values]):
        raise MedqaError(f"No finished run passes {' and '.join(given)}. Leave one filter out.")
    shown = {run.tags["identity"] for run in wanted}
    others = [run for run in finished if run.tags["identity"] not in shown]
    return Selection(distinct(wanted), distinct(others))


def distinct(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """The first run of each identity."""
    wanted = list(runs)
    # A model stays one model when its project folder moves.
    homes: dict[tuple[str, str], str] = {}
    for place, run in enumerate(wanted):
        model = run.params["model.id"], run.tags["model_revision"]
        home = homes.setdefault(model, run.tags["model_source"])
        wanted[place] = replace(run, tags=run.tags | {"model_source": home})
    # Two folders stay two rows, even while their weights are equal.
    same = grouped(wanted, lambda run: (run.tags["identity"], run.tags["model_source"]))
    return [some[0] for some in same]


def listed(values: Iterable[str]) -> str:
    """For a message: the first few distinct values."""
    once = list(dict.fromkeys(values))
    return "; ".join(once[:_MOST_LISTED]) + "; ..." * (len(once) > _MOST_LISTED) or "none"


def _passes(run: StoredRun, name: str, value: str) -> bool:
    if name == "model":
        return is_called(run, value)
    return (PurePath(value).name if name == "sweep" else value) in _NAMES[name](run)


def _any_passes(runs: Sequence[StoredRun], name: str, value: str) -> bool:
    return any(_passes(run, name, value) for run in runs)


def _checked(
    name: str, values: Sequence[str], exists: Callable[[str], bool], known: Sequence[str]
) -> list[str]:
    """A filter's values, each of which must exist. `a,b` is two, as in a sweep, unless it does."""
    split = [part for x in values for part in ([x] if exists(x) else x.split(","))]
    for value in split:
        if not exists(value):
            raise MedqaError(f"--{name} {value} has no finished run. Known: {listed(known)}")
    return split
