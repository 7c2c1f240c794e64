"""Keeping the record of one cell: on disk first, then in MLflow, however the cell ends."""

import logging
import os
import re
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import Any

from medqa_exp.data.subset import Exam
from medqa_exp.errors import MedqaError, Unsupported, explain, redact, unwritable
from medqa_exp.protocols import ExamProtocol
from medqa_exp.settings import Settings, digest
from medqa_exp.tracking.provenance import environment, parameters, protocol_label
from medqa_exp.tracking.result import Result, write_result
from medqa_exp.tracking.store import Store, StoreError

log = logging.getLogger(__name__)

_LONGEST_NAME, _LONGEST_VALUE = 240, 5000  # within MLflow's limits
_ONE_LETTER_SHARE = 0.9


@dataclass(frozen=True)
class Cell:
    """A cell's place in its command. Without a folder and a store, it leaves nothing."""

    root: Path  # the folder where the command was typed
    sweep: str
    number: int = 0
    variant: str = ""  # the swept settings that its model, protocol and prompt do not show
    folder: Path | None = None
    store_uri: str | None = None
    exam: Exam | None = None  # sent along to a worker that cannot read the files


def blank_result(settings: Settings, protocol: ExamProtocol, cell: Cell) -> Result:
    """The result of a cell that has not run."""
    params = _texts(parameters(settings, protocol))
    parts = [params["model"], protocol_label(settings.protocol.name, protocol), params["prompt"]]
    tags = {"sweep": cell.sweep, "cell": f"{cell.sweep}/{cell.number}", "variant": cell.variant}
    return Result(
        status="killed",
        reason="the command ended before this cell did",
        model=params["model"],
        protocol=settings.protocol.name,
        name=" | ".join(filter(None, [*parts, cell.variant]))[-_LONGEST_NAME:],
        params=params,
        tags=_texts(tags | {"protocol_label": parts[1]}),
        config=asdict(settings),
    )


class Recording(logging.Handler):
    """A context that turns the cell's end, and the warnings logged on the way, into a `Result`."""

    def __init__(self, settings: Settings, protocol: ExamProtocol, cell: Cell) -> None:
        super().__init__(logging.WARNING)
        self.cell, self.result = cell, blank_result(settings, protocol, cell)
        self._store = Store(cell.store_uri, cell.root) if cell.store_uri else None
        self._run_id: str | None = None
        self._resumed = False

    def __enter__(self) -> "Recording":
        self.result.started_ms = _now_ms()
        self.describe(environment())
        logging.getLogger("medqa_exp").addHandler(self)
        return self

    def emit(self, record: logging.LogRecord) -> None:
        if (message := redact(record.getMessage())) not in self.result.warnings:
            self.result.warnings.append(message)

    def describe(self, tags: Mapping[str, Any]) -> None:
        self.result.tags |= _texts(tags)
        # As params too, where MLflow's UI groups by them.
        self.result.params |= _texts(
            {f"model.{x}": tags[x] for x in ("dtype", "window") if x in tags}
        )

    def take_earlier_run(self) -> bool:
        """Adopt a finished run of the same identity and metric settings, if there is one."""
        try:
            earlier = self._store.resume(self.result) if self._store else None
        except StoreError as error:
            log.warning("resume could not look for an earlier run, so the cell ran. %s", error)
            return False
        if earlier:
            own = self.result
            self.result, self._resumed = replace(earlier, name=own.name, model=own.model), True
        return self._resumed

    def start(self) -> None:
        with suppress(StoreError):  # tried again, and reported, when the cell ends
            self._run_id = self._store.start(self.result) if self._store else None

    def finish(
        self, predictions: list[dict], metrics: Mapping[str, float], tags: Mapping[str, str]
    ) -> None:
        result = self.result
        result.predictions, result.metrics = predictions, _with_legal_names(metrics)
        result.metrics["seconds_total"] = (_now_ms() - result.started_ms) / 1000
        result.params["model.device"] = tags["device"]
        self.describe(tags)
        result.status, result.reason = "finished", None
        _warn_about(result)

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        logging.getLogger("medqa_exp").removeHandler(self)
        if error is not None:
            self._fail(error)
        if not self._resumed:
            self.result.ended_ms = _now_ms()
        self._save()
        if self._store and not self._resumed and self.result.status != "skipped":
            self._log(self._store)
        return isinstance(error, Exception)

    def _fail(self, error: BaseException) -> None:
        result = self.result
        result.metrics, result.predictions, result.reason = {}, [], explain(error)
        if not isinstance(error, Exception):
            result.status, result.reason = "killed", "interrupted"
        else:
            result.status = "skipped" if isinstance(error, Unsupported) else "failed"
        if os.environ.get("MEDQA_DEBUG"):
            print(redact("".join(traceback.format_exception(error))))

    def _save(self) -> None:
        try:
            if self.cell.folder:
                write_result(self.result, self.cell.folder)
        except OSError as error:
            self._fail(MedqaError(unwritable(self.cell.folder, error)))

    def _log(self, store: Store) -> None:
        try:
            self.result.mlflow_run_id = store.log(self.result, self._run_id)
        except StoreError as error:
            self.result.logging_error = str(error)
            with suppress(StoreError):
                if self._run_id:
                    store.abandon(self._run_id)
        if self.cell.folder:
            with suppress(OSError):  # the first copy stands, and sync finds the run by its tag
                write_result(self.result, self.cell.folder)


def _warn_about(result: Result) -> None:
    metrics = result.metrics
    for name, share in metrics.items():
        if name.startswith("predicted_share_") and share >= _ONE_LETTER_SHARE:
            log.warning(
                f"{share:.0%} of the predictions are {name[-1]}, so the accuracy mostly reflects "
                "how often that letter is right."
            )
    if metrics["n_truncated"]:
        log.warning(
            f"{metrics['n_truncated']:.0f} test questions were truncated to the window of "
            f"{result.tags['window']} tokens, and {metrics['n_ties']:.0f} questions tie."
        )


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    texts = {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in values.items()}
    return {k: redact(v).replace("\0", "")[:_LONGEST_VALUE] for k, v in texts.items() if v}


def _with_legal_names(metrics: Mapping[str, float]) -> dict[str, float]:
    """MLflow refuses names such as `step2&3`. Names that would merge get a hash of their own."""
    renamed: dict[str, float] = {}
    for name, value in metrics.items():
        legal = re.sub(r"[^\w\-./ ]|(?<![^/])[./]|/$|\.\.", "_", name)[:_LONGEST_NAME] or "_"
        if legal != name and (legal in renamed or legal in metrics):
            legal += "_" + digest(name)[:6]
        renamed[legal] = float(value)
    return renamed


def _now_ms() -> int:
    return time.time_ns() // 10**6
