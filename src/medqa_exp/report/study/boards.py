"""From stored runs to leaderboards, one for each set of questions."""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

import numpy as np

from medqa_exp.base.caveats import Caveat
from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import grouped
from medqa_exp.config.keys import Role
from medqa_exp.config.schema import SECOND_MODELS
from medqa_exp.metrics.cost import tokens
from medqa_exp.metrics.intervals import accuracy_interval
from medqa_exp.report.study.answers import Answers, answers_of
from medqa_exp.report.study.audits import Reviewed, reviewed
from medqa_exp.report.study.levels import Level, factors_of, levels_by_run
from medqa_exp.report.study.selection import latest
from medqa_exp.report.study.series import Series
from medqa_exp.setup import UNSET, Setup, as_text
from medqa_exp.statistics.scorecards import Scorecard
from medqa_exp.tracking.naming import with_pool
from medqa_exp.tracking.result import Result, letter_shares, n_asked
from medqa_exp.tracking.store import StoredRun
from medqa_exp.tracking.symptoms import UNAUDITED, symptoms

CONDITION = "condition"  # the one component whose rows are paired with another, and never ranked
PICKED_ON_TEST = "picked_on_test"
_ONE_SEED = Caveat.of(
    "one_seed", "It ran under one seed, where others ran under several: its own spread is unknown."
)


@dataclass(frozen=True)
class Seed:
    """One of the runs that a row is the mean of."""

    seed: str
    run_id: str
    accuracy: float
    reviewed: Reviewed | None = None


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
    warnings: list[Caveat] = field(default_factory=list)
    components: dict[str, str] = field(default_factory=dict)  # each factor's label
    condition: str = ""
    n: int | None = None  # fewer than the board's questions where a condition does not apply to all
    reviewed: Reviewed | None = None
    tokens_prompt: float | None = None
    tokens_generated: float | None = None
    cost: float | None = None


@dataclass(frozen=True, eq=False)
class Row:
    """One set-up: a run, or the runs that differ only in a seed."""

    entry: Entry
    levels: dict[str, Level]  # by factor
    runs: list[StoredRun]
    answers: list[Answers]  # of each run, unless no predictions were read

    @property
    def setup(self) -> Setup:
        return self.runs[0].setup

    @cached_property
    def card(self) -> Scorecard:
        return _card(self.answers)

    def on(self, item_ids: Container[str]) -> "Row":
        """With its answers to these questions alone."""
        return replace(self, answers=[one.on(item_ids) for one in self.answers])

    @cached_property
    def method(self) -> str:
        """Its protocol, with any components beyond the model and the prompt."""
        return self._method({factor: level.label for factor, level in self.levels.items()})

    @property
    def step(self) -> int:
        assert self.setup.checkpoint
        return self.setup.checkpoint.step

    @cached_property
    def series(self) -> Series:
        """By names alone, since what tells namesakes apart differs from board to board."""
        setup, model = self.setup, self.setup["model"]
        assert setup.checkpoint
        held = (as_text(model.value(x) or "") for x in ("dtype", "quantization", "window"))
        return Series(
            setup.checkpoint.series,
            setup.dataset,
            self._method({factor: level.name for factor, level in self.levels.items()}),
            self.levels["prompt"].name,
            setup["prompt"].fingerprint,
            *held,
        )

    def _method(self, names: Mapping[str, str]) -> str:
        further = [
            x for x in self.setup.factors if x not in ("model", "protocol", "prompt", CONDITION)
        ]
        return ", ".join([names["protocol"], *(f"{factor} {names[factor]}" for factor in further)])


@dataclass(frozen=True, eq=False)
class Board:
    """The ranking of the runs on one set of questions."""

    runs: list[StoredRun]  # the plain ones, newest first
    rows: list[Row]  # of those, best first
    answers: list[Answers]  # of those, if they were read
    conditioned: list[Row]  # the rows under a condition

    @property
    def _newest(self) -> StoredRun:
        return (self.runs or self.conditioned[0].runs)[0]

    @property
    def dataset(self) -> str:
        return self._newest.setup.dataset

    @property
    def label(self) -> str:
        return self._newest.setup["exam"].name

    @property
    def pool(self) -> str:
        return self._newest.setup.pool

    @property
    def exam(self) -> str:
        """Such as `medqa`, `medqa dev` or `exam.csv`."""
        return with_pool(self.label, self.pool)

    @property
    def title(self) -> str:
        return f"{self.exam}, {self.n_test:,} questions"

    @property
    def is_chosen_by_a_file(self) -> bool:
        """Such questions are no random sample of their exam."""
        exams = (run.setup["exam"] for run in self.runs or [self._newest])
        return all(exam.value("subset.ids") or exam.value("subset.saved") for exam in exams)

    @property
    def items_fingerprint(self) -> str:
        return self._newest.setup["exam"].fingerprint

    @cached_property
    def factors(self) -> list[str]:
        rows = self.rows or self.conditioned
        kinds = {kind for row in rows for kind in row.setup.components} - {CONDITION}
        return [factor for factor in rows[0].levels if factor in kinds]

    @property
    def all_rows(self) -> list[Row]:
        """With those under conditions."""
        return [*self.rows, *self.conditioned]

    @property
    def all_answers(self) -> list[Answers]:
        """With those under conditions."""
        return [*self.answers, *(one for row in self.conditioned for one in row.answers)]

    @property
    def n_test(self) -> int:
        return n_asked(self._newest.metrics)

    @property
    def item_ids(self) -> list[str]:
        return self.answers[0].item_ids

    @property
    def answer_shares(self) -> dict[str, float]:
        return letter_shares(self._newest.metrics, "answer")

    @property
    def baselines(self) -> dict[str, float]:
        return {name: self._newest.metrics[f"baseline_{name}"] for name in ("majority", "chance")}

    @property
    def entries(self) -> list[Entry]:
        baselines = [Entry(f"{name} baseline", x) for name, x in self.baselines.items()]
        plain = sorted([*(row.entry for row in self.rows), *baselines], key=lambda x: -x.accuracy)
        return [*plain, *(row.entry for row in self.conditioned)]

    @cached_property
    def varying(self) -> list[str]:
        """The factors that tell its rows apart."""
        rows = self.all_rows
        varying = [x for x in self.factors if len({row.levels[x].label for row in rows}) > 1]
        return varying if set(varying) - SECOND_MODELS.keys() else ["model", *varying]

    @property
    def rivals(self) -> list[Row]:
        """The rows that take a rank."""
        return [row for row in self.rows if not row.entry.control]

    def with_groups(self, groups: Mapping[Row, list[int]]) -> "Board":
        rows = [replace(x, entry=replace(x.entry, groups=groups.get(x, []))) for x in self.rows]
        return replace(self, rows=rows)

    def named_runs(
        self, rows: Sequence[Row], but: str = ""
    ) -> Iterator[tuple[str, StoredRun, Answers]]:
        """Each of these rows' runs, with a name that has its seed, if answers were read."""
        for row in rows:
            seeds = [f", seed {one.seed}" for one in row.entry.seeds] or [""]
            for seed, run, answers in zip(seeds, row.runs, row.answers, strict=False):
                yield self.name_of(row.entry, but) + seed, run, answers

    def name_of(self, entry: Entry, but: str = "") -> str:
        """By the factors that vary, but for this one."""
        own = {x: entry.components.get(x, UNSET) for x in self.varying if x != but}
        labels = [
            f"{x} {label}" if x in SECOND_MODELS else label
            for x, label in own.items()
            if not (x in SECOND_MODELS and label == UNSET)
        ]
        labels = labels or [entry.model]
        if CONDITION in entry.components:
            labels.append(entry.condition)
        return as_control(", ".join(labels), entry.control)


def as_control(name: str, is_control: bool) -> str:
    return f"{name} (control)" if is_control else name


def boards(
    runs: Sequence[StoredRun], answers: Mapping[str, Answers], apart: Collection[str] = ()
) -> Iterator[Board]:
    """Only runs on exactly the same questions are ranked together.

    The seeds in `apart` keep a row each, and without `answers` all do.
    """
    if not answers:
        apart = {x for run in runs for x, key in run.setup.keys.items() if key.role == Role.SEED}
    for same in grouped(runs, lambda run: run.setup["exam"].fingerprint):
        plain = [run for run in same if CONDITION not in run.setup.components]
        own = [answers[run.id] for run in plain] if answers else []
        if any((x.item_ids, x.key) != (own[0].item_ids, own[0].key) for x in own):
            raise MedqaError(
                "Two runs with one items_fingerprint list different items. Run them again."
            )
        rows = _rows(same, answers, apart)
        ranked = _ranked([row for row in rows if CONDITION not in row.levels])
        if same[0].setup.pool == "test":
            _warn_of_picked_steps([x for x in ranked if x.setup.checkpoint and not x.entry.control])
        yield Board(plain, ranked, own, [row for row in rows if CONDITION in row.levels])


def boards_of(results: Sequence[Result]) -> list[Board]:
    """Of one command's finished results, whether or not the store took them."""
    by_id = {str(n): result for n, result in enumerate(results) if result.status == "finished"}
    runs = latest([StoredRun.of(result, id) for id, result in by_id.items()])
    return list(boards(runs, {id: answers_of(result) for id, result in by_id.items()}))


def _rows(
    runs: list[StoredRun], answers: Mapping[str, Answers], apart: Collection[str]
) -> list[Row]:
    found = {factor: levels_by_run(runs, factor, apart) for factor in factors_of(runs)}
    runs = sorted(runs, key=lambda run: (-run.metrics["accuracy"], run.setup["model"].name))
    rows = []
    for same in grouped(runs, lambda run: tuple(x[run.id] for x in found.values())):
        levels = {factor: x[same[0].id] for factor, x in found.items()}
        if CONDITION not in same[0].setup.components:
            levels.pop(CONDITION, None)
        seeds = [key for level in levels.values() for key in level.seeds]
        same.sort(key=lambda run: [value.zfill(20) for value in _values(run, seeds)])
        own = _on_shared([answers[run.id] for run in same]) if answers else []
        entries = [_entry(run, levels, answers.get(run.id)) for run in same]
        entry = _mean(entries, same, own, seeds) if len(same) > 1 else entries[0]
        if seeds and len(same) == 1:
            entry.warnings.append(_ONE_SEED)
        rows.append(Row(entry, levels, same, own))
    return sorted(rows, key=lambda row: (-row.entry.accuracy, row.setup["model"].name))


def _on_shared(answers: list[Answers]) -> list[Answers]:
    """Which questions a challenge applies to can depend on the seed."""
    if all(one.item_ids == answers[0].item_ids for one in answers):
        return answers
    shared = set.intersection(*(set(one.item_ids) for one in answers))
    return [one.on(shared) for one in answers]


def _values(run: StoredRun, keys: Sequence[str]) -> list[str]:
    return [run.setup.keys[key].text if key in run.setup.keys else "?" for key in keys]


def _warn_of_picked_steps(checkpoints: list[Row]) -> None:
    for same in grouped(checkpoints, lambda row: row.series.method):
        count, top = len({row.step for row in same}), max(row.entry.accuracy for row in same)
        text = (
            f"This accuracy is flattered: it is the best of {count} steps of "
            f"{same[0].series.series} on the test questions. Choose the step with "
            "subset.pool=dev and --select-on dev."
        )
        for row in same:
            if count > 1 and row.entry.accuracy == top:
                row.entry.warnings.append(Caveat.of(PICKED_ON_TEST, text))


def _entry(run: StoredRun, levels: Mapping[str, Level], answers: Answers | None) -> Entry:
    metrics, setup = run.metrics, run.setup
    absent = SECOND_MODELS.keys() - setup.components.keys()
    labels = {factor: level.label for factor, level in levels.items() if factor not in absent}
    warnings = [*symptoms(metrics, setup), *(answers.warnings if answers else ())]
    if review := reviewed(answers) if answers else None:
        warnings = [review.caveat, *(x for x in warnings if x.code != UNAUDITED)]
    return Entry(
        model=labels["model"],
        revision=setup["model"].value("model_revision"),
        protocol=labels["protocol"],
        prompt=labels["prompt"],
        accuracy=metrics["accuracy"],
        ci_low=metrics["accuracy_ci_low"],
        ci_high=metrics["accuracy_ci_high"],
        confidence=setup.metric.confidence,
        overlap=run.tags["training_overlap"],
        reference_protocol=run.tags["reference_protocol"] == "true",
        off_reference=", ".join(setup.off_reference),
        control=setup.is_control,
        run_id=run.id,
        predicted_shares=letter_shares(metrics, "predicted"),
        warnings=list(dict.fromkeys(warnings)),
        components=labels,
        condition=labels.get(CONDITION, UNSET),
        n=int(metrics["n_test"]),
        reviewed=review,
        tokens_prompt=tokens(metrics, "prompt"),
        tokens_generated=tokens(metrics, "generated"),
        cost=metrics.get("cost"),
    )


def _card(answers: Sequence[Answers]) -> Scorecard:
    return Scorecard.of_seeds(np.array([one.right for one in answers]))


def _mean(
    entries: list[Entry], runs: list[StoredRun], answers: list[Answers], keys: list[str]
) -> Entry:
    """Its interval covers the choice of questions, as a run's does. The SD is the seeds' own."""
    seeds = [
        Seed(" ".join(_values(run, keys)), run.id, entry.accuracy, entry.reviewed)
        for run, entry in zip(runs, entries, strict=True)
    ]
    metric, right = runs[0].setup.metric, _card(answers).right
    low, high = accuracy_interval([right], metric.resamples, metric.confidence, metric.seed)
    letters = sorted({letter for entry in entries for letter in entry.predicted_shares})
    amounts = ("tokens_prompt", "tokens_generated", "cost")
    each = {name: [getattr(entry, name) for entry in entries] for name in amounts}
    spent: dict[str, Any] = {name: None if None in x else fmean(x) for name, x in each.items()}
    warnings = []
    for warning in dict.fromkeys(warning for entry in entries for warning in entry.warnings):
        under = [x.seed for x, one in zip(seeds, entries, strict=True) if warning in one.warnings]
        text = warning if len(under) == len(seeds) else f"Seed {', '.join(under)}: {warning}"
        warnings.append(Caveat.of(warning.code, text))
    return replace(
        entries[0],
        accuracy=float(np.mean([one.right for one in answers])),
        ci_low=low,
        ci_high=high,
        reference_protocol=all(entry.reference_protocol for entry in entries),
        off_reference=", ".join(dict.fromkeys(x for run in runs for x in run.setup.off_reference)),
        predicted_shares={x: fmean(e.predicted_shares.get(x, 0) for e in entries) for x in letters},
        seeds=seeds,
        seed_sd=stdev(one.accuracy for one in seeds),
        warnings=warnings,
        reviewed=None,
        **spent,
    )


def _ranked(rows: list[Row]) -> list[Row]:
    """A control takes no rank."""
    rivals, ranks = [row for row in rows if not row.entry.control], dict[float, int]()
    entries = {}
    for place, row in enumerate(rivals, 1):
        entries[row] = replace(row.entry, rank=ranks.setdefault(row.entry.accuracy, place))
    return [replace(row, entry=entries.get(row, row.entry)) for row in rows]
