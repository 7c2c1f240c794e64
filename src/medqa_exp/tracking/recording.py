"""Keeping the record of one cell: on disk first, then in MLflow, however the cell ends."""

import logging
import os
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from types import TracebackType
from typing import Any

from medqa_exp.base.errors import MedqaError, Unsupported, explain, masked, unwritable
from medqa_exp.base.process import interrupts_wait
from medqa_exp.config.schema import Settings
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.cached import CachedModel
from medqa_exp.tracking.cell import Cell, blank_result
from medqa_exp.tracking.legal import legal_metrics, legal_texts
from medqa_exp.tracking.provenance import environment
from medqa_exp.tracking.result import write_result
from medqa_exp.tracking.resume import EarlierRuns, scores_of
from medqa_exp.tracking.store import Store, StoreError
from medqa_exp.tracking.warnings import caveats, collecting

log = logging.getLogger(__name__)


class Recording:
    """A context that turns the cell's end into a `Result`."""

    def __init__(self, settings: Settings, cell: Cell) -> None:
        self.cell, self.result = cell, blank_result(settings, cell)
        self._store = Store(cell.store_uri, cell.root) if cell.store_uri else None
        self._resume, self._contexts = settings.resume, ExitStack()
        self._earlier: EarlierRuns | None = None
        self._run_id: str | None = None

    def __enter__(self) -> "Recording":
        self.result.started_ms = _now_ms()
        self.describe(environment())
        self._contexts.enter_context(collecting(self.result.warnings))
        return self

    def describe(self, tags: Mapping[str, Any]) -> None:
        """Add tags. Some are params too, because MLflow's UI groups by those."""
        self.result.tags |= legal_texts(tags)
        grouped = {f"model.{x}": tags[x] for x in ("dtype", "window", "device") if x in tags}
        grouped |= {x: tags[x] for x in ("series", "step") if x in tags}
        self.result.params |= legal_texts(grouped)

    def scores(self, model: CachedModel, compute: Callable[[], Scored]) -> Scored:
        """Computed, or with `resume` an earlier run's."""
        result, home = self.result, self.cell.folder and self.cell.folder.absolute()
        lost = None  # where an earlier run's replies were
        self._find_earlier_runs()
        if self._earlier and (earlier := self._earlier.scored_like(model.info)):
            scored, warnings = scores_of(earlier), earlier.scoring["warnings"]
            tags = {"engine": "resume", "device": earlier.tags.get("device", "")}
            tags["scores_from"] = str(earlier.mlflow_run_id)
            for warning in warnings:
                log.warning(warning)
            if lost := not scored.replies and earlier.scoring.get("replies_in"):
                log.warning("The resumed run's replies.jsonl is no longer in %s.", lost)
                result.params.pop("tracking.replies", None)
        else:
            if self._store and not (self._earlier and self._earlier.runs):  # one may be a twin
                with suppress(StoreError):  # tried again, and reported, when the cell ends
                    self._run_id = self._store.start(result)
            with collecting(warnings := list[str]()):
                scored = compute()
            tags = model.tags
        self.describe(tags)
        result.metrics = legal_metrics(scored.metrics | model.metrics)
        result.scoring = {"mark": model.info.mark, "are_log_probs": scored.are_log_probs}
        result.scoring |= {"metrics": dict(result.metrics), "warnings": warnings}
        if scored.replies or lost:
            result.replies, result.scoring["replies_in"] = (
                scored.replies,
                lost or (home and str(home)),
            )
        return scored

    def finish(
        self, predictions: list[dict], metrics: Mapping[str, float], subjects: dict[str, list[str]]
    ) -> None:
        result = self.result
        result.subjects = subjects
        result.predictions, result.status, result.reason = predictions, "finished", None
        result.metrics = legal_metrics(metrics) | result.metrics
        result.metrics["seconds_total"] = (_now_ms() - result.started_ms) / 1000
        result.warnings += caveats(result.metrics, result.tags)
        if self._store and self._earlier and (twin := self._earlier.twin_of(result)):
            with suppress(StoreError):  # then the cell gets a run of its own
                self._store.note_resumed(twin, result)
                own = {"name": result.name, "warnings": result.warnings, "replies": result.replies}
                self.result = replace(twin, **own)  # type: ignore[arg-type]

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self._contexts.close()
        with interrupts_wait():
            if error is not None:
                self._fail(error)
            if is_new := self.result.mlflow_run_id is None:
                self.result.ended_ms = _now_ms()
            self._save()
            if self._store and is_new:
                self._log(self._store)
        return isinstance(error, Exception)

    def _find_earlier_runs(self) -> None:
        try:
            if self._resume and self._store:
                self._earlier = EarlierRuns(self._store, self.result)
                self._earlier.close_the_dead()
        except StoreError as error:
            log.warning("resume could not look for an earlier run, so the cell ran. %s", error)

    def _fail(self, error: BaseException) -> None:
        result = self.result
        result.metrics, result.predictions, result.replies, result.scoring = {}, [], [], {}
        if not isinstance(error, Exception):
            result.status, result.reason = "killed", "interrupted"
        else:
            result.status = "skipped" if isinstance(error, Unsupported) else "failed"
            result.reason = explain(error)
        if os.environ.get("MEDQA_DEBUG"):
            print(masked("".join(traceback.format_exception(error))))

    def _save(self) -> None:
        try:
            if self.cell.folder:
                write_result(self.result, self.cell.folder)
        except OSError as error:
            self._fail(MedqaError(unwritable(self.cell.folder, error)))

    def _log(self, store: Store) -> None:
        skipped = self.result.status == "skipped"
        try:
            if not skipped:
                self.result.mlflow_run_id = store.log(self.result, self._run_id)
            elif self._run_id:  # only its weights showed that the model lacks the capability
                store.delete(self._run_id)
        except StoreError as error:
            self.result.logging_error = str(error)
            with suppress(StoreError):
                if self._run_id:
                    store.abandon(self._run_id)
        if self.cell.folder and not skipped:
            with suppress(OSError):  # the first copy stands, and sync finds the run by its tag
                write_result(self.result, self.cell.folder)


def _now_ms() -> int:
    return time.time_ns() // 10**6
