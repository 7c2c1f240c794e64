"""A report as files. Names come from the store, and stay text in each format."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from datetime import date
from pathlib import Path
from typing import Any

from medqa_exp.reference import LICENCE_NOTE
from medqa_exp.report.build import BoardReport
from medqa_exp.report.leaderboard import Entry, grouped
from medqa_exp.report.render import tables


def write_json(reports: Sequence[BoardReport], path: Path) -> None:
    boards = [
        asdict(report.board)
        | {
            "families": [asdict(family) for family in report.families],
            "prompt_sweeps": [asdict(sweep) for sweep in report.prompt_sweeps],
            "notes": report.notes,
        }
        for report in reports
    ]
    whole = {"schema": 1, "boards": boards, "method": tables.METHOD, "licence": LICENCE_NOTE}
    path.write_text(json.dumps(whole, indent=1) + "\n", "utf-8")


def write_csv(reports: Sequence[BoardReport], path: Path) -> None:
    """The leaderboard, and beside it NAME.comparisons.csv."""
    entries, comparisons = [], []
    for report in reports:
        board = report.board
        where = {"dataset": board.dataset, "items_fingerprint": board.items_fingerprint}
        entries += [where | {"n_test": board.n_test} | vars(entry) for entry in board.entries]
        for family in report.families:
            shared = {key: x for key, x in vars(family).items() if key != "comparisons"}
            comparisons += [where | shared | vars(one) for one in family.comparisons]
    columns = [key.name for key in fields(Entry) if key.name != "predicted_shares"]
    _write_rows(path, ["dataset", "items_fingerprint", "n_test", *columns], entries)
    beside = path.with_suffix(".comparisons.csv")
    if comparisons:
        _write_rows(beside, list(comparisons[0]), comparisons)
    else:
        beside.unlink(missing_ok=True)  # an earlier report's would now mislead


def _write_rows(path: Path, columns: list[str], rows: Iterable[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*columns, "licence"])
        writer.writerows([*(_cell(row[key]) for key in columns), LICENCE_NOTE] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " ".join(value)
    # A spreadsheet runs a cell that begins with one of these as a formula.
    is_formula = isinstance(value, str) and re.match(r"[\t\r]|\s*[=+\-@]", value)
    return "'" + value if is_formula else value


def write_markdown(reports: Sequence[BoardReport], path: Path) -> None:
    blocks = ["# medqa_exp report"] + ["No results yet."] * (not reports)
    for report in reports:
        for place, table in enumerate(tables.tables(report)):
            rows = [map(_markdown, row) for row in (table.headers, *table.rows)]
            lines = [f"| {' | '.join(row)} |" for row in rows]
            lines.insert(1, "|---" * len(table.headers) + "|")
            blocks += [f"{'###' if place else '##'} {_markdown(table.title)}", "\n".join(lines)]
            blocks += map(_markdown, table.notes)
        flips = [
            f"{one.model} against {family.baseline} ({family.protocol}, {family.prompt}). Gained: "
            f"{', '.join(one.items_gained) or 'none'}. Lost: {', '.join(one.items_lost) or 'none'}."
            for family in report.families
            for one in family.comparisons
        ]
        if flips:
            blocks += ["### Items that flipped", "\n".join(f"- {_markdown(x)}" for x in flips)]
    path.write_text("\n\n".join([*blocks, tables.METHOD, LICENCE_NOTE]) + "\n", "utf-8")


def _markdown(text: str) -> str:
    special = r"[\\`*|<>&~$]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split())).replace("\\<", "&lt;")


def write_html(reports: Sequence[BoardReport], path: Path) -> None:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("medqa_exp.report.render", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.jinja").render(
        reports=reports,
        tables=tables,
        heat_maps=_heat_maps,
        licence=LICENCE_NOTE,
        date=date.today(),
    )
    path.write_text(page, "utf-8")


def _heat_maps(report: BoardReport) -> list[dict[str, Any]]:
    """For each protocol, its runs by model and prompt."""
    maps = []
    for runs in grouped((x for x in report.board.entries if x.run_id), lambda x: x.protocol):
        prompts = sorted({(x.control, x.prompt != "reference", x.prompt) for x in runs})
        by_model = grouped(runs, lambda entry: entry.model)
        rows = {entries[0].model: {x.prompt: x for x in entries} for entries in by_model}
        maps.append({"protocol": runs[0].protocol, "prompts": prompts, "rows": rows})
    return maps
