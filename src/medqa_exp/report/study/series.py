"""Which runs are steps of one training, and what to call it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from medqa_exp.base.ordering import grouped
from medqa_exp.models.checkpoints import Checkpoint
from medqa_exp.tracking.store import StoredRun


@dataclass(frozen=True)
class Series:
    """A training, and all that is held equal along its steps."""

    series: str
    dataset: str
    protocol: str  # with any components beyond the model and the prompt
    prompt: str
    templates: str  # their fingerprint
    dtype: str
    quantization: str
    window: str

    @property
    def method(self) -> tuple[str, ...]:
        """What a dev run and a test run must share, for one to speak for the other."""
        return self.series, self.dataset, self.protocol, self.templates

    def name_among(self, others: Sequence["Series"]) -> str:
        """The training's name, with what tells this series from the others."""
        told = {k: x for k, x in vars(self).items() if any(vars(one)[k] != x for one in others)}
        if "templates" in told and not told.keys() & {"protocol", "prompt"}:
            told["prompt"] = self.templates[:6]
        shown = (x for key, x in told.items() if key not in ("series", "templates"))
        return ", ".join(filter(None, [self.series, *shown]))


@dataclass(eq=False)
class _Training:
    place: Checkpoint  # that of its newest run
    pattern: str  # of its checkpoints' names
    runs: list[StoredRun]

    @property
    def weights(self) -> dict[int, set[str]]:
        found = defaultdict(set)
        for run in self.runs:
            found[_place(run).step].add(run.setup["model"].value("model_revision"))
        return found

    def is_also(self, other: "_Training") -> bool:
        """Equal weights show one training that has moved, or that logs to two experiments."""
        if self.place.series != other.place.series and self.place.folder != other.place.folder:
            return False
        ours, theirs = self.weights, other.weights
        shared = (ours.keys() & theirs.keys()) - {0}  # trainings may begin alike
        agree = [not ours[step].isdisjoint(theirs[step]) for step in shared]
        return self.pattern == other.pattern and bool(agree) and all(agree)


def with_trainings_named(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Give the runs of one training one series' name, and those of no other that name."""
    steps, trainings = [run for run in runs if run.setup.checkpoint], list[_Training]()
    for same in grouped(steps, lambda run: (_place(run).folder, _place(run).experiment)):
        for one in _side_by_side(same):
            if known := next(filter(one.is_also, trainings), None):
                known.runs += one.runs
            else:
                trainings.append(one)
    names = {run.id: _name(one, trainings) for one in trainings for run in one.runs}
    return [_in_series(run, names[run.id]) if run.id in names else run for run in runs]


def _place(run: StoredRun) -> Checkpoint:
    assert run.setup.checkpoint
    return run.setup.checkpoint


def _in_series(run: StoredRun, name: str) -> StoredRun:
    return replace(run, setup=replace(run.setup, checkpoint=replace(_place(run), series=name)))


def _side_by_side(runs: list[StoredRun]) -> list[_Training]:
    """The trainings in one folder, by what their checkpoints' names hold beside the step.

    A number after the step may change with it, as a loss does, unless one step has several.
    """

    def words(run: StoredRun) -> str:
        return f"{_place(run).prefix}*{re.sub(r'[0-9.]+', '*', _place(run).suffix)}"

    def whole(run: StoredRun) -> str:
        return f"{_place(run).prefix}*{_place(run).suffix}"

    found = []
    for same in grouped(runs, words):
        at_steps = grouped(same, lambda run: _place(run).step)
        pattern = whole if any(len(set(map(whole, some))) > 1 for some in at_steps) else words
        found += [_Training(_place(x[0]), pattern(x[0]), x) for x in grouped(same, pattern)]
    return found


def _name(training: _Training, trainings: Sequence[_Training]) -> str:
    """Its series, with as much of its folder, pattern and experiment as tells it apart."""
    place, parts = training.place, PurePath(training.place.folder).parts
    namesakes = [x for x in trainings if x is not training and x.place.series == place.series]
    elsewhere = [
        PurePath(x.place.folder).parts for x in namesakes if x.place.folder != place.folder
    ]
    beside = [x for x in namesakes if x.place.folder == place.folder]
    name = place.series
    if elsewhere:
        depth = max(1, len(PurePath(name).parts))
        while any(other[-depth:] == parts[-depth:] for other in elsewhere):
            depth += 1
        name = PurePath(*parts[-depth:]).as_posix()
    if training.pattern != "*" and any(x.pattern != training.pattern for x in beside):
        name += f"/{training.pattern}"
    if any(x.pattern == training.pattern for x in beside):
        name += f" in {place.experiment}"
    return name
