"""Keeping the record of one cell: on disk first, then in MLflow, however the cell ends."""

import os
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from types import TracebackType
from typing import Any

from medqa_exp.base.caveats import Caveat, collecting, warn
from medqa_exp.base.errors import MedqaError, Unsupported, explain, masked, unwritable
from medqa_exp.base.process import interrupts_wait
from medqa_exp.config.schema import Settings, for_role
from medqa_exp.data.questions import Question, ids_by_subject, item_hash
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.cached import CachedModel
from medqa_exp.setup import Setup
from medqa_exp.tracking.cell import Cell, blank_result
from medqa_exp.tracking.legal import legal_metrics, legal_texts
from medqa_exp.tracking.naming import for_charts
from medqa_exp.tracking.provenance import environment, parameters, setup_tags
from medqa_exp.tracking.result import Result, write_result
from medqa_exp.tracking.resume import EarlierRuns, owns_unlabelled_replies, scores_of, stamps_of
from medqa_exp.tracking.store import Store, StoreError, resume_tags
from medqa_exp.tracking.symptoms import symptoms


class Recording:
    """A context that turns the cell's end into a `Result`."""

    def __init__(self, settings: Settings, cell: Cell) -> None:
        self.cell, self.result = cell, blank_result(settings, cell)
        self._store = Store(cell.store_uri, cell.root) if cell.store_uri else None
        self._settings, self._contexts = settings, ExitStack()
        self._earlier: EarlierRuns | None = None
        self._run_id: str | None = None

    def __enter__(self) -> "Recording":
        self.result.started_ms = _now_ms()
        self.result.tags |= legal_texts(environment())
        self._contexts.enter_context(collecting(self.result.warnings))
        return self

    def describe(self, setup: Setup, findings: Mapping[str, Any]) -> None:
        """Take the whole set-up, now that the questions and the model are open."""
        self.result.setup = setup
        self.result.params |= legal_texts(parameters(setup, self._settings))
        self.result.tags |= legal_texts({**setup_tags(setup), **findings})

    def scores(self, models: Mapping[str, CachedModel], compute: Callable[[], Scored]) -> Scored:
        """Compute the scores, or with `resume` take an earlier run's. `models` are by role."""
        result, infos = self.result, {role: model.info for role, model in models.items()}
        self._find_earlier_runs(models["model"])
        earlier = self._earlier.scored_like(infos) if self._earlier else None
        scored = self._reused(earlier) if earlier else self._computed(models, compute)
        result.params |= legal_texts({"model.device": result.tags.get("device")})
        efforts = _by_role({role: model.metrics for role, model in models.items()})
        result.metrics = legal_metrics(scored.metrics | efforts)
        result.scoring |= stamps_of(infos) | {"are_log_probs": scored.are_log_probs}
        result.scoring["metrics"], result.replies = dict(result.metrics), scored.replies
        if scored.replies and self.cell.folder:
            result.scoring["replies_in"] = str(self.cell.folder.absolute())
        return scored

    def _computed(self, models: Mapping[str, CachedModel], compute: Callable[[], Scored]) -> Scored:
        # An earlier run may turn out to equal this one, which then needs no run of its own.
        if self._store and not (self._earlier and self._earlier.runs):
            with suppress(StoreError):  # tried again, and reported, when the cell ends
                self._run_id = self._store.start(self.result)
        with collecting(warnings := list[Caveat]()):
            scored = compute()
        self.result.scoring["warnings"] = warnings
        if scored.metrics.get("n_unjudged"):
            asked = {line["item_id"] for line in scored.replies}
            self.result.scoring["unjudged"] = sorted(asked.difference(scored.item_ids or ()))
        self.result.tags |= legal_texts(_by_role({role: x.tags for role, x in models.items()}))
        return scored

    def _reused(self, earlier: Result) -> Scored:
        result = self.result
        result.scoring |= {
            k: x for k, x in earlier.scoring.items() if k in ("warnings", "unjudged")
        }
        for warning in earlier.warnings:
            if warning in earlier.scoring["warnings"]:
                warn(warning.code, warning)
        tags = {"engine": "resume", "device": earlier.tags.get("device")}
        tags |= {name: x for name, x in earlier.tags.items() if name.startswith("served_as")}
        tags["scored_ms"] = earlier.tags.get("scored_ms", str(earlier.started_ms))
        result.tags |= legal_texts(tags | {"scores_from": earlier.mlflow_run_id})
        folder = earlier.scoring.get("replies_in")
        if folder and not earlier.replies:
            warn("resume", f"The resumed run's replies.jsonl is no longer in {folder}.")
            result.params.pop("tracking.replies", None)
            result.scoring["replies_in"] = folder
        return scores_of(earlier)

    def finish(
        self, questions: Sequence[Question], predictions: list[dict], metrics: Mapping[str, float]
    ) -> None:
        result = self.result
        result.subjects = ids_by_subject(questions)
        result.item_hashes = [item_hash(question.item) for question in questions]
        result.needing_images = [x.item.id for x in questions if x.needs_image]
        result.predictions, result.status, result.reason = predictions, "finished", None
        result.metrics = legal_metrics(metrics) | result.metrics
        result.metrics |= legal_metrics(for_charts(result))
        result.metrics["seconds_total"] = (_now_ms() - result.started_ms) / 1000
        result.warnings += symptoms(result.metrics, result.setup)
        if self._store and self._earlier and (equal := self._earlier.equal_to(result)):
            with suppress(StoreError):  # then the cell gets a run of its own
                self._store.note_resumed(equal, result)
                self.result = replace(
                    equal,
                    name=result.name,
                    warnings=result.warnings,
                    replies=result.replies,
                    resumed=resume_tags(result),
                )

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

    def _find_earlier_runs(self, model: CachedModel) -> None:
        try:
            if self._settings.resume and self._store:
                if model.label:
                    model.adopts_unlabelled = False  # unless the store can be asked
                    model.adopts_unlabelled = owns_unlabelled_replies(self._store, self.result)
                self._earlier = EarlierRuns(self._store, self.result)
                self._earlier.close_the_dead()
        except StoreError as error:
            warn("resume", f"resume could not look for an earlier run, so the cell ran. {error}")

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


def _by_role(values: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {
        for_role(name, role): value for role, own in values.items() for name, value in own.items()
    }


def _now_ms() -> int:
    return time.time_ns() // 10**6
