"""Earlier runs of a cell's identity: their scores can be reused, and nothing else of them."""

import math
import platform
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import psutil

from medqa_exp.base.caveats import warn
from medqa_exp.config.keys import Role
from medqa_exp.config.schema import for_role
from medqa_exp.metrics.predictions import OWN_KEYS
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.cached import STAMP
from medqa_exp.models.capabilities import ModelInfo
from medqa_exp.setup import Setup
from medqa_exp.tracking import upgrade
from medqa_exp.tracking.result import Result
from medqa_exp.tracking.store import Store, StoredRun, StoreError

_EFFORT = ("seconds_", "n_cached", "n_computed", "tokens_computed")  # how such metrics begin
_IMPLIED = ("accuracy/", "accuracy_by_step", "accuracy_answered")  # which an older run may lack
_FINDINGS = ("training_overlap", "training_overlap_evidence", "reference_protocol")


class EarlierRuns:
    """The finished runs that have a result's identity and its model, newest first."""

    def __init__(self, store: Store, result: Result) -> None:
        self._store, self._results = store, dict[str, Result | None]()
        self._all = store.runs_like(result, "identity")
        named = {x: y.name for x, y in result.setup.components.items() if "name" in y.known_by}
        self.runs = [
            run
            for run in self._all
            if run.status == "FINISHED" and all(run.setup[x].name == y for x, y in named.items())
        ]

    def close_the_dead(self) -> None:
        self._store.close([run for run in self._all if not _is_alive_here(run)])

    def scored_like(self, infos: Mapping[str, ModelInfo]) -> Result | None:
        """One whose scores can be trusted unseen. `infos` has the cell's models, by role."""
        # A served name may have had other weights before the run that is to be continued.
        unfinished = self._all and self._all[0].status != "FINISHED"
        if any(x.reuse == "never" or (unfinished and not x.is_pinned) for x in infos.values()):
            return None
        # A router's replies may name several models, which this cell would have to refuse.
        strict = [role for role, info in infos.items() if not info.is_router]
        runs = [x for x in self.runs if not any(x.setup[y].value(f"{y}.router") for y in strict)]
        runs = [x for x in runs if not upgrade.lacks_its_first_turn(x.setup, x.metrics)]
        stamps = stamps_of(infos).items()
        return next((x for x in self._whole(runs) if stamps <= x.scoring.items()), None)

    def equal_to(self, result: Result) -> Result | None:
        """One that says all that this result says, so that the result needs no run of its own."""
        alike = self._whole(run for run in self.runs if _says_the_same(run, result))
        alike = (x for x in alike if x.subjects in (None, result.subjects))
        return next((x for x in alike if _same_scores(x.predictions, result.predictions)), None)

    def _whole(self, runs: Iterable[StoredRun]) -> Iterator[Result]:
        for run in runs:
            if run.id not in self._results:
                try:
                    self._results[run.id] = self._store.fetch(run)
                except StoreError:
                    said = f"The artifacts of run {run.id} cannot be read: it is passed over."
                    warn("resume", said)
                    self._results[run.id] = None
            if result := self._results[run.id]:
                yield result


def stamps_of(infos: Mapping[str, ModelInfo]) -> dict[str, str]:
    """Under the names that they have in a result's `scoring`."""
    return {for_role(STAMP, x): info.stamp for x, info in infos.items()}


def owns_unlabelled_replies(store: Store, result: Result) -> bool:
    """Whether the store has nothing against this label's taking its server's unlabelled replies."""
    runs = store.search(
        [], f"tags.model_fingerprint = '{result.setup['model'].fingerprint}'", deleted_too=True
    )
    older = [(run.setup, run.metrics) for run in runs if run.is_upgraded]
    return upgrade.owns_unlabelled_replies(result.setup, older)


def scores_of(result: Result) -> Scored:
    """What the protocol had returned."""
    columns = {
        key: [line[key] for line in result.predictions]
        for key in result.predictions[0]
        if key != "order"
    }
    answered = [letter is not None for letter in columns["prediction"]]
    return Scored(
        scores=columns["scores"],
        truncated=columns.pop("truncated"),
        are_log_probs=result.scoring["are_log_probs"],
        details={key: values for key, values in columns.items() if key not in OWN_KEYS},
        metrics=result.scoring["metrics"],
        answered=answered if "n_unanswered" in result.metrics else None,
        replies=result.replies,
        item_ids=columns["item_id"],
    )


def _says_the_same(run: StoredRun, result: Result) -> bool:
    lasting = {
        name: x for name, x in result.metrics.items() if not name.startswith(_EFFORT + _IMPLIED)
    }
    return (
        _reads_the_same(run.setup, result.setup)
        and all(run.tags.get(name) == result.tags.get(name) for name in _FINDINGS)
        and ("tracking.replies" in run.params or "tracking.replies" not in result.params)
        and all(
            math.isclose(run.metrics.get(name, math.nan), value, rel_tol=1e-6, abs_tol=1e-9)
            for name, value in lasting.items()
        )
    )


def _reads_the_same(old: Setup, new: Setup) -> bool:
    """Set-ups with one identity may still differ in their names, and in keys without an effect."""

    def outline(setup: Setup) -> list[Any]:
        place = setup.checkpoint and (setup.checkpoint.series, setup.checkpoint.step)
        names = [(one.name, one.aliases) for one in setup.components.values()]
        return [names, place, setup.metric, setup.is_control]

    told = {name: x for name, x in new.keys.items() if x.role != Role.RUNNING and not x.is_hash}
    return outline(old) == outline(new) and all(
        old.keys.get(name, key).text == key.text for name, key in told.items()
    )


def _same_scores(old: list[dict[str, Any]], new: list[dict[str, Any]]) -> bool:
    return all(
        all(a.get(key) == b.get(key) for key in ("item_id", "source_id", "prediction"))
        and np.allclose(a["scores"], b["scores"], atol=1e-3)
        for a, b in zip(old, new, strict=True)
    )


def _is_alive_here(run: StoredRun) -> bool:
    """Whether a process on this machine is still computing the run."""
    try:
        process = psutil.Process(int(run.tags["pid"]))
        older = process.create_time() < run.started_ms / 1000 + 2  # or the id was given out again
        return run.tags["host"] == platform.node() and older and process.status() != "zombie"
    except psutil.Error:
        return False
