"""A cell's outcome, and the files that hold it."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from medqa_exp.base.caveats import Caveat
from medqa_exp.base.errors import MedqaError, redact
from medqa_exp.base.escaping import RowWriter
from medqa_exp.base.whole_files import write_whole
from medqa_exp.metrics.verdicts import verdicts_in
from medqa_exp.setup import Setup
from medqa_exp.tracking.upgrade import upgraded_result

SCHEMA = 1
RESULT, PREDICTIONS, REPLIES = "result.json", "predictions.jsonl", "replies.jsonl"
CHANGED_VERDICTS = "changed_verdicts.csv"
_OF_A_REPLY = ("read_by", "no_answer", "order", "reply")
Status = Literal["finished", "skipped", "failed", "killed"]


@dataclass
class Result:
    """One cell's outcome. `metrics`, `tags` and `params` are what MLflow holds."""

    status: Status
    reason: str | None
    model: str
    protocol: str
    mlflow_run_id: str | None = None
    metrics: dict[str, float] = field(default_factory=dict, repr=False)
    tags: dict[str, str] = field(default_factory=dict, repr=False)
    params: dict[str, str] = field(default_factory=dict, repr=False)
    warnings: list[Caveat] = field(default_factory=list)
    logging_error: str | None = None
    name: str = ""  # of the MLflow run
    started_ms: int = field(default=0, repr=False)
    ended_ms: int = field(default=0, repr=False)
    config: dict[str, Any] = field(default_factory=dict, repr=False)
    predictions: list[dict[str, Any]] = field(default_factory=list, repr=False)
    scoring: dict[str, Any] = field(default_factory=dict, repr=False)  # what `resume` reuses
    replies: list[dict[str, Any]] = field(default_factory=list, repr=False)
    setup: Setup = field(default_factory=Setup, repr=False)
    # Each subject's item ids, each prediction's `item_hash`, and the ids of the questions that
    # need an image. None where they were not kept.
    subjects: dict[str, list[str]] | None = field(default=None, repr=False)
    item_hashes: list[str] | None = field(default=None, repr=False)
    needing_images: list[str] | None = field(default=None, repr=False)
    # In the copy that `resume` leaves of an earlier result: the tags that its run was given.
    resumed: dict[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def accuracy(self) -> float:
        return self.metrics["accuracy"]

    @property
    def interval(self) -> tuple[float, float]:
        """The interval of the accuracy: a bootstrap's, or at 0 and 1 Wilson's."""
        return self.metrics["accuracy_ci_low"], self.metrics["accuracy_ci_high"]


def letter_shares(metrics: Mapping[str, float], kind: str) -> dict[str, float]:
    """The distribution of `predicted` or of `answer` letters. No answer is called "none"."""
    shares = {key[-1]: x for key, x in sorted(metrics.items()) if key[:-1] == f"{kind}_share_"}
    if kind == "predicted" and metrics.get("n_unanswered"):
        shares["none"] = metrics["n_unanswered"] / metrics["n_test"]
    return shares


def n_asked(metrics: Mapping[str, float]) -> int:
    """The subset's questions, with those that a condition or a judge's failure left out."""
    return int(sum(metrics.get(x, 0) for x in ("n_test", "n_not_applicable", "n_unjudged")))


def write_result(result: Result, folder: Path) -> None:
    """Each file appears whole or not at all, and result.json appears last."""
    values = vars(result) | {"setup": result.setup.as_json()}
    values["warning_codes"] = [warning.code for warning in result.warnings]
    texts = {
        PREDICTIONS: _as_lines(values.pop("predictions")),
        REPLIES: _as_lines(values.pop("replies")),
        CHANGED_VERDICTS: _changed_verdicts(result),
        RESULT: redact(json.dumps({"schema": SCHEMA, **values}, indent=1)) + "\n",
    }
    # A file with nothing to hold may be an earlier command's, in a reused folder.
    write_whole(
        {folder / name: text.encode(errors="replace") or None for name, text in texts.items()}
    )


def _changed_verdicts(result: Result) -> str:
    """A table of the saved replies that we score otherwise than their own file did."""
    if not (changed := [one for one in verdicts_in(result.predictions) if one.is_changed]):
        return ""
    lines = {(line["item_id"], line.get("sample", 0)): line for line in result.replies}
    writer = RowWriter(text := io.StringIO())
    writer.write(["item_id", "sample", "saved_verdict", "answer", "prediction", *_OF_A_REPLY])
    for one in sorted(changed, key=lambda one: one.item_id):
        line = lines.get((one.item_id, one.sample or 0), {})
        theirs = "right" if one.is_saved_as_right else "wrong"
        ours = [one.answer, one.prediction, *map(line.get, _OF_A_REPLY)]
        writer.write([one.item_id, one.sample, theirs, *ours])
    return "\ufeff" + text.getvalue()  # by which a spreadsheet knows UTF-8


def _as_lines(records: list[dict[str, Any]]) -> str:
    return "".join(json.dumps(record, default=_plain) + "\n" for record in records)


def _plain(value: Any) -> Any:
    """A protocol's details may hold NumPy's numbers."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def read_result(folder: Path, *, replies: bool = True) -> Result:
    """The result in a cell's folder, whole or not at all."""
    try:
        values = json.loads((folder / RESULT).read_bytes())
        check_schema(values, folder / RESULT)
        is_finished = values["status"] == "finished"
        values["predictions"] = _read_lines(folder / PREDICTIONS) if is_finished else []
        if is_finished and len(values["predictions"]) != values["metrics"]["n_test"]:
            raise ValueError(f"{PREDICTIONS} does not have a line for each question")
        if is_finished and replies and (folder / REPLIES).exists():
            values["replies"] = _read_lines(folder / REPLIES)
        return result_of(values)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise MedqaError(f"{folder} holds no whole result: {error!r}") from error


def check_schema(values: Mapping[str, Any], file: Path) -> None:
    if values["schema"] != SCHEMA:
        raise MedqaError(f"{file} has schema {values['schema']}: upgrade medqa_exp.")


def result_of(values: dict[str, Any]) -> Result:
    """A result from the values of its result.json, whichever release wrote them."""
    values = upgraded_result(values)
    typed: dict[str, Any] = {
        "setup": Setup.from_json(values["setup"]),
        "warnings": list(map(Caveat.of, values["warning_codes"], values["warnings"])),
    }
    known = {key.name: values[key.name] for key in fields(Result) if key.name in values}
    return Result(**known | typed)


def _read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]
