"""A report for programs: JSON and CSV."""

import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from medqa_exp.base.escaping import RowWriter
from medqa_exp.config.exams import terms_of
from medqa_exp.report.build import BoardReport, Report
from medqa_exp.report.findings.comparisons import Contrast
from medqa_exp.report.findings.curves import Choice, Curve
from medqa_exp.report.render.tables import METHOD
from medqa_exp.report.study.boards import Entry

_BOARD = ("dataset", "items_fingerprint", "n_test")
_FAMILY = ("baseline", "baseline_run_id", "baseline_is_leader")


def as_json(report: Report) -> str:
    whole = {
        "schema": 1,
        "boards": list(map(_board, report.boards)),
        "exam_table": report.exam_table,
        "curves": list(map(_curve, report.curves)),
        "selected": list(map(_choice, report.choices)),
        "method": METHOD,
        "licence": " ".join(report.terms),
    }
    return json.dumps(whole, indent=1, default=vars) + "\n"


def _board(report: BoardReport) -> dict[str, Any]:
    board = {key: getattr(report.board, key) for key in (*_BOARD, "label", "pool", "answer_shares")}
    board["entries"] = [
        vars(entry) | {"warning_codes": [warning.code for warning in entry.warnings]}
        for entry in report.board.entries
    ]
    said = ("headline", "contrasts", "prompt_sweeps", "slices", "suspects", "notes", "falls")
    board["confidence"], board["margin"] = report.confidences, report.margin
    board["unbeaten"] = report.frontier.unbeaten if report.frontier else []
    board["robustness"] = [one.robustness for one in report.versions]
    families = [_family(one) | {"comparisons": one.comparisons} for one in _families(report)]
    return board | {"families": families} | {key: getattr(report, key) for key in said}


def _curve(curve: Curve) -> dict[str, Any]:
    entries = curve.entries
    where = {key: getattr(curve.board, key) for key in ("pool", "label", *_BOARD)}
    columns = {key: [getattr(x, key) for x in entries] for key in ("accuracy", "ci_low", "ci_high")}
    runs = {"steps": list(curve.points), "run_ids": [entry.run_id for entry in entries]}
    return _series(curve) | where | runs | columns


def _choice(choice: Choice) -> dict[str, Any]:
    dev, test = choice.dev.best.entry, next((x.entry for _, x in choice.tests), None)
    return _series(choice.dev) | {
        "step": choice.dev.best.step,
        "dev_run_id": dev.run_id,
        "dev_accuracy": dev.accuracy,
        "test_run_id": test and test.run_id,
        "test_accuracy": test and test.accuracy,
    }


def _series(curve: Curve) -> dict[str, str]:
    return {key: value for key, value in vars(curve.series).items() if key != "templates"}


def _families(report: BoardReport) -> list[Contrast]:
    """By protocol, and then by prompt with the reference first."""

    def order(one: Contrast) -> tuple[str, bool, str]:
        return one.held["protocol"], one.held["prompt"] != "reference", one.held["prompt"]

    return sorted(report.families, key=order)


def _family(contrast: Contrast) -> dict[str, Any]:
    return contrast.held | {key: getattr(contrast, key) for key in _FAMILY}


def as_csv(report: Report) -> dict[str, str | None]:
    """By what comes before `.csv` in each file's name. None where there is nothing to say."""
    tables: dict[str, list[dict[str, Any]]] = {
        x: []
        for x in ("", ".comparisons", ".contrasts", ".slices", ".slice_contrasts", ".confidence")
    }
    for one in report.boards:
        board = one.board
        last = {"licence": terms_of(board.dataset), "pool": board.pool, "label": board.label}
        for name, row in _rows(one):
            where = {key: getattr(board, key) for key in _BOARD[: 2 if name else 3]}
            tables[name].append(where | row | last)
    texts = {name: _text(_columns(rows), rows) if rows else None for name, rows in tables.items()}
    header = [*_BOARD, *_entry(Entry("", 0)), "licence", "pool", "label"]
    return texts | {"": texts[""] or _text(header, [])}


def _entry(entry: Entry) -> dict[str, Any]:
    fields = vars(entry) | {"seeds": [seed.run_id for seed in entry.seeds]}
    kept = {key: x for key, x in fields.items() if key not in ("predicted_shares", "components")}
    return _flat(kept)


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    """With a column for each figure of a review, if there is one."""
    review = vars(x) if (x := fields.get("reviewed")) else {}
    others = {key: value for key, value in fields.items() if key != "reviewed"}
    return others | {f"reviewed_{key}": value for key, value in review.items()}


def _rows(report: BoardReport) -> Iterator[tuple[str, dict[str, Any]]]:
    for entry in report.board.entries:
        yield "", _entry(entry) | entry.components
    for family in _families(report):
        warned = {"baseline_warnings": family.baseline_warnings}
        for one in family.comparisons:
            yield ".comparisons", _family(family) | vars(one) | warned
    for contrast in report.contrasts:
        yield from ((".contrasts", row) for row in _contrast_rows(contrast))
    for part in report.slices:
        where = {"field": part.field, "value": part.value, "n": part.n}
        yield from ((".slices", where | asdict(score)) for score in part.runs)
        where = {"field": part.field, "slice": part.value, "n": part.n}
        for contrast in part.contrasts:
            yield from ((".slice_contrasts", where | row) for row in _contrast_rows(contrast))
    yield from ((".confidence", asdict(one)) for one in report.confidences)


def _contrast_rows(contrast: Contrast) -> Iterator[dict[str, Any]]:
    left_out = ("comparisons", "controls", "omnibus_p")  # that one does not keep its rate
    shared = {key: x for key, x in vars(contrast).items() if key not in left_out}
    shared["held"] = "; ".join(f"{key}={value}" for key, value in contrast.held.items())
    for one in (*contrast.comparisons, *contrast.controls):
        yield shared | _flat(vars(one))


def _columns(rows: Sequence[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _text(columns: list[str], rows: Sequence[dict[str, Any]]) -> str:
    writer = RowWriter(text := io.StringIO())
    writer.write(columns)
    for row in rows:
        writer.write(map(row.get, columns))
    return text.getvalue()
