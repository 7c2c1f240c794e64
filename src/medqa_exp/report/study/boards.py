"""From stored runs to leaderboards, one for each set of questions."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, stdev

import numpy as np

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import grouped
from medqa_exp.metrics.intervals import accuracy_interval, wilson_interval
from medqa_exp.report.study.answers import Sheet
from medqa_exp.report.study.levels import FACETS, Part, is_seed, parts_by_run
from medqa_exp.report.study.series import Track, checkpoint_of
from medqa_exp.statistics.scorecards import Scorecard
from medqa_exp.tracking.naming import label_of, pool_of, with_pool
from medqa_exp.tracking.result import letter_shares
from medqa_exp.tracking.store import StoredRun
from medqa_exp.tracking.warnings import caveats

FLATTERED = "This accuracy is flattered"
_ONE_SEED = "It ran under one seed, where others ran under several: its own spread is unknown."


@dataclass(frozen=True)
class Seed:
    """One of the runs that a row is the mean of."""

    seed: str
    run_id: str
    accuracy: float


@dataclass(frozen=True)
class Entry:
    """A line of the leaderboard: a row, or a baseline, which has none of a run's fields."""

    model: str
    accuracy: float
    rank: int | None = None
    revision: str = ""
    protocol: str = ""
    prompt: str = ""
    ci_low: float | None = None
    ci_high: float | None = None
    confidence: float | None = None
    overlap: str = ""
    reference_protocol: bool | None = None
    off_reference: str = ""
    control: bool = False
    run_id: str = ""
    predicted_shares: dict[str, float] = field(default_factory=dict)
    groups: list[int] = field(default_factory=list)
    seeds: list[Seed] = field(default_factory=list)
    seed_sd: float | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Row:
    """One set-up: a run, or the runs that differ only in a seed."""

    entry: Entry
    parts: dict[str, Part]
    runs: list[StoredRun]
    sheets: list[Sheet]  # none if no predictions were read

    @cached_property
    def card(self) -> Scorecard:
        return _card(self.sheets)

    @cached_property
    def checkpoint(self) -> tuple[str, int] | None:
        return checkpoint_of(self.runs[0])

    @property
    def step(self) -> int:
        assert self.checkpoint
        return self.checkpoint[1]

    @property
    def track(self) -> Track:
        assert self.checkpoint
        run, protocol, prompt = self.runs[0], self.parts["protocol"], self.parts["prompt"]
        held = (run.tags.get(x, "") for x in ("dtype", "quantization", "window"))
        return Track(
            self.checkpoint[0],
            run.params["dataset"],
            protocol.name,
            prompt.name,
            run.tags["prompt_fingerprint"],
            *held,
        )


@dataclass(frozen=True, eq=False)
class Board:
    """The ranking of the runs on one set of questions."""

    runs: list[StoredRun]  # newest first
    rows: list[Row]  # best first
    sheets: list[Sheet]  # of the runs, if they were read

    @property
    def dataset(self) -> str:
        return self.rows[0].runs[0].params["dataset"]

    @property
    def label(self) -> str:
        return label_of(self.runs[0].params)

    @property
    def pool(self) -> str:
        return pool_of(self.runs[0].tags)

    @property
    def exam(self) -> str:
        """Such as `medqa`, `medqa dev` or `exam.csv`."""
        return with_pool(self.label, self.pool)

    @property
    def items_fingerprint(self) -> str:
        return self.runs[0].tags["items_fingerprint"]

    @property
    def n_test(self) -> int:
        return int(self.runs[0].metrics["n_test"])

    @property
    def item_ids(self) -> list[str]:
        return self.sheets[0].item_ids

    @property
    def answer_shares(self) -> dict[str, float]:
        return letter_shares(self.runs[0].metrics, "answer")

    @property
    def baselines(self) -> dict[str, float]:
        return {name: self.runs[0].metrics[f"baseline_{name}"] for name in ("majority", "chance")}

    @property
    def entries(self) -> list[Entry]:
        baselines = [Entry(f"{name} baseline", x) for name, x in self.baselines.items()]
        return sorted([*(row.entry for row in self.rows), *baselines], key=lambda x: -x.accuracy)

    @cached_property
    def varying(self) -> list[str]:
        """Those of model, protocol and prompt that tell its rows apart."""
        varying = [x for x in FACETS if len({row.parts[x].label for row in self.rows}) > 1]
        return varying or ["model"]

    @property
    def rivals(self) -> list[Row]:
        """The rows that take a rank."""
        return [row for row in self.rows if not row.entry.control]

    def with_groups(self, groups: Mapping[Row, list[int]]) -> "Board":
        rows = [replace(x, entry=replace(x.entry, groups=groups.get(x, []))) for x in self.rows]
        return replace(self, rows=rows)

    def name_of(self, entry: Entry) -> str:
        name = ", ".join(getattr(entry, facet) for facet in self.varying)
        return name + " (control)" * entry.control


def boards(
    runs: Sequence[StoredRun], sheets: Mapping[str, Sheet], apart: Collection[str] = ()
) -> Iterator[Board]:
    """Only runs on exactly the same questions are ranked together.

    The seeds in `apart` keep a row each, and without `sheets` all do.
    """
    if not sheets:
        apart = {key for run in runs for key in run.params if is_seed(key)} | {"protocol.seed"}
    for same in grouped(runs, lambda run: run.tags["items_fingerprint"]):
        own = [sheets[run.id] for run in same] if sheets else []
        if any((x.item_ids, x.key) != (own[0].item_ids, own[0].key) for x in own):
            raise MedqaError(
                "Two runs with one items_fingerprint list different items. Run them again."
            )
        yield Board(same, _ranked(_rows(same, sheets, apart)), own)


def _rows(runs: list[StoredRun], sheets: Mapping[str, Sheet], apart: Collection[str]) -> list[Row]:
    runs = sorted(runs, key=lambda run: (-run.metrics["accuracy"], run.params["model"]))
    found = {facet: parts_by_run(runs, facet, apart) for facet in FACETS}
    rows = []
    for same in grouped(runs, lambda run: tuple(found[facet][run.id] for facet in FACETS)):
        parts = {facet: found[facet][same[0].id] for facet in FACETS}
        seeds = [key for part in parts.values() for key in part.seeds]
        same.sort(key=lambda run: [run.params.get(key, "").zfill(20) for key in seeds])
        own = [sheets[run.id] for run in same] if sheets else []
        entries = [_entry(run, parts, sheets.get(run.id)) for run in same]
        entry = _mean(entries, same, own, seeds) if len(same) > 1 else entries[0]
        if seeds and len(same) == 1:
            entry.warnings.append(_ONE_SEED)
        rows.append(Row(entry, parts, same, own))
    if pool_of(runs[0].tags) == "test":
        _warn_of_picked_steps([row for row in rows if row.checkpoint and not row.entry.control])
    return sorted(rows, key=lambda row: (-row.entry.accuracy, row.runs[0].params["model"]))


def _warn_of_picked_steps(checkpoints: list[Row]) -> None:
    for same in grouped(checkpoints, lambda row: row.track.method):
        count, top = len({row.step for row in same}), max(row.entry.accuracy for row in same)
        for row in same:
            if count > 1 and row.entry.accuracy == top:
                row.entry.warnings.append(
                    f"{FLATTERED}: it is the best of {count} steps of {row.track.series} on the "
                    "test questions. Choose the step with subset.pool=dev and --select-on dev."
                )


def _entry(run: StoredRun, parts: Mapping[str, Part], sheet: Sheet | None) -> Entry:
    metrics, tags, level = run.metrics, run.tags, float(run.params["metric.confidence"])
    low, high = metrics["accuracy_ci_low"], metrics["accuracy_ci_high"]
    if low == high and metrics["accuracy"] in (0, 1):  # as earlier releases stored it
        n = int(metrics["n_test"])
        low, high = wilson_interval(metrics["accuracy"] * n, n, level)
    return Entry(
        model=parts["model"].label,
        revision=tags["model_revision"],
        protocol=parts["protocol"].label,
        prompt=parts["prompt"].label,
        accuracy=metrics["accuracy"],
        ci_low=low,
        ci_high=high,
        confidence=level,
        overlap=tags["training_overlap"],
        reference_protocol=tags["reference_protocol"] == "true",
        off_reference=tags.get("off_reference", ""),
        control=tags["control"] == "true",
        run_id=run.id,
        predicted_shares=letter_shares(metrics, "predicted"),
        warnings=list(dict.fromkeys([*caveats(metrics, tags), *(sheet.warnings if sheet else ())])),
    )


def _card(sheets: Sequence[Sheet]) -> Scorecard:
    return Scorecard.of_seeds(np.array([sheet.right for sheet in sheets]))


def _mean(
    entries: list[Entry], runs: list[StoredRun], sheets: list[Sheet], keys: list[str]
) -> Entry:
    """Its interval covers the choice of questions, as a run's does. The SD is the seeds' own."""
    first, params = entries[0], runs[0].params
    seeds = [
        Seed(" ".join(run.params.get(key, "?") for key in keys), run.id, run.metrics["accuracy"])
        for run in runs
    ]
    resamples, level = int(params["metric.resamples"]), float(params["metric.confidence"])
    right, seed = _card(sheets).right, int(params["metric.seed"])
    low, high = accuracy_interval([right], resamples, level, seed)
    letters = sorted({letter for entry in entries for letter in entry.predicted_shares})
    reasons = (reason for entry in entries for reason in entry.off_reference.split(", ") if reason)
    warnings = []
    for warning in dict.fromkeys(warning for entry in entries for warning in entry.warnings):
        under = [x.seed for x, one in zip(seeds, entries, strict=True) if warning in one.warnings]
        warnings.append(f"Seed {', '.join(under)}: " * (len(under) < len(seeds)) + warning)
    return replace(
        first,
        accuracy=float(np.mean([sheet.right for sheet in sheets])),
        ci_low=low,
        ci_high=high,
        reference_protocol=all(entry.reference_protocol for entry in entries),
        off_reference=", ".join(dict.fromkeys(reasons)),
        predicted_shares={x: fmean(e.predicted_shares.get(x, 0) for e in entries) for x in letters},
        seeds=seeds,
        seed_sd=stdev(one.accuracy for one in seeds),
        warnings=warnings,
    )


def _ranked(rows: list[Row]) -> list[Row]:
    """A control takes no rank."""
    rivals, ranks = [row for row in rows if not row.entry.control], dict[float, int]()
    entries = {}
    for place, row in enumerate(rivals, 1):
        entries[row] = replace(row.entry, rank=ranks.setdefault(row.entry.accuracy, place))
    return [replace(row, entry=entries.get(row, row.entry)) for row in rows]
