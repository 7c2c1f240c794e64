"""From stored runs to leaderboards, one for each set of questions."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import TypeVar

from medqa_exp.digest import digest
from medqa_exp.tracking.result import letter_shares
from medqa_exp.tracking.store import StoredRun

T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    """A row: a run, or a baseline, which has none of a run's fields."""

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


@dataclass(frozen=True)
class Board:
    """The ranking of the runs on one set of questions."""

    dataset: str
    items_fingerprint: str
    n_test: int
    answer_shares: dict[str, float]
    entries: list[Entry]  # best first


def grouped(values: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """The values that share a key, in the order in which the keys first come."""
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return list(groups.values())


def is_called(run: StoredRun, name: str) -> bool:
    """By its label, its id, the end of its id, or the preset's name."""
    label, model_id = run.params["model"], run.params["model.id"]
    ending = PurePath(name).parts
    return name in (label, run.params.get("model.preset")) or (
        bool(ending) and PurePath(model_id).parts[-len(ending) :] == ending
    )


def select(
    runs: Sequence[StoredRun],
    sweeps: Sequence[str],
    models: Sequence[str],
    protocols: Sequence[str],
) -> list[StoredRun]:
    """The latest run of each identity that passes the filters. `runs` come newest first."""
    ours = [run for run in runs if "identity" in run.tags and "accuracy" in run.metrics]
    newest = max((run.tags["sweep"] for run in ours[:1]), default="")
    sweeps = [newest if sweep == "latest" else PurePath(sweep).name for sweep in sweeps]
    wanted = [
        run
        for run in ours
        if not sweeps
        or any(run.tags["sweep"] == x or f"resumed_by.{x}" in run.tags for x in sweeps)
        if not models or any(is_called(run, name) for name in models)
        if not protocols or {run.params["protocol"], run.tags["protocol_label"]} & set(protocols)
    ]
    wanted.sort(key=lambda run: -int(run.tags.get("resumed_ms", run.started_ms)))
    # A model stays one model when its project folder moves.
    homes: dict[tuple[str, str], str] = {}
    for place, run in enumerate(wanted):
        model = run.params["model.id"], run.tags["model_revision"]
        home = homes.setdefault(model, run.tags["model_source"])
        wanted[place] = replace(run, tags=run.tags | {"model_source": home})
    # Two folders stay two rows, even while their weights are equal.
    same = grouped(wanted, lambda run: (run.tags["identity"], run.tags["model_source"]))
    return [runs[0] for runs in same]


def boards(runs: Sequence[StoredRun]) -> list[Board]:
    """Only runs on exactly the same questions are ranked together."""
    return [_board(same) for same in grouped(runs, lambda run: run.tags["items_fingerprint"])]


def _board(runs: list[StoredRun]) -> Board:
    runs = sorted(runs, key=lambda run: (-run.metrics["accuracy"], run.params["model"]))
    models = _labels(runs, "model", ("model_source", "model_fingerprint"))
    protocols = _labels(runs, "protocol_label", ("protocol_fingerprint",))
    prompts: dict[str, str] = {}
    for same in grouped(runs, lambda run: protocols[run.id]):
        prompts |= _labels(same, "prompt_label", ("prompt_fingerprint",))
    entries, ranks, ranked = [], dict[float, int](), 0
    for run in runs:
        metrics, tags, control = run.metrics, run.tags, run.tags["control"] == "true"
        ranked += not control
        entry = Entry(
            rank=None if control else ranks.setdefault(metrics["accuracy"], ranked),
            model=models[run.id],
            revision=tags["model_revision"],
            protocol=protocols[run.id],
            prompt=prompts[run.id],
            accuracy=metrics["accuracy"],
            ci_low=metrics["accuracy_ci_low"],
            ci_high=metrics["accuracy_ci_high"],
            confidence=float(run.params["metric.confidence"]),
            overlap=tags["training_overlap"],
            reference_protocol=tags["reference_protocol"] == "true",
            off_reference=tags.get("off_reference", ""),
            control=control,
            run_id=run.id,
            predicted_shares=letter_shares(metrics, "predicted"),
        )
        entries.append(entry)
    first = runs[0]
    entries += [
        Entry(f"{x} baseline", first.metrics[f"baseline_{x}"]) for x in ("majority", "chance")
    ]
    return Board(
        dataset=first.params["dataset"],
        items_fingerprint=first.tags["items_fingerprint"],
        n_test=int(first.metrics["n_test"]),
        answer_shares=letter_shares(first.metrics, "answer"),
        entries=sorted(entries, key=lambda entry: -entry.accuracy),
    )


_DETAILS = {  # what can tell apart two things of one name
    "model": ("model.id", "model_revision", "dtype", "quantization", "window", "model.base_url"),
    "protocol_label": ("subset.train_seed", "subset.n_train"),
}


def abridged(value: str) -> str:
    """A hash by its first digits. A served model's revision is its user's own name for it."""
    return value[:7] if re.fullmatch("[0-9a-f]{40,}", value) else value[:200]


def _labels(runs: list[StoredRun], name: str, identity: tuple[str, ...]) -> dict[str, str]:
    """For each run id, a label that is equal exactly where these identity tags are."""

    def value(run: StoredRun, key: str) -> str:
        return run.tags.get(key) or run.params.get(key, "")

    things = grouped(runs, lambda run: tuple(run.tags[key] for key in identity))
    labels: dict[str, str] = {}
    for namesakes in grouped(things, lambda thing: value(thing[0], name)):
        firsts = [thing[0] for thing in namesakes]
        varying = [x for x in _DETAILS.get(name, ()) if len({value(r, x) for r in firsts}) > 1]
        details = [[f"{x}={abridged(value(r, x) or 'none')}" for x in varying] for r in firsts]
        ambiguous = len(set(map(tuple, details))) < len(details)
        for thing, run, shown in zip(namesakes, firsts, details, strict=True):
            if ambiguous:
                shown = [*shown, digest([run.tags[key] for key in identity])[:6]]
            label = value(run, name) + (f" [{', '.join(shown)}]" if shown else "")
            labels |= {member.id: label for member in thing}
    return labels
