"""The leaderboard and paired comparisons of the runs in the tracking store."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from medqa_exp.cli.terminal import command, say, show_table
from medqa_exp.errors import MedqaError
from medqa_exp.reference import LICENCE_NOTE
from medqa_exp.report.build import BoardReport, build_report
from medqa_exp.report.leaderboard import select
from medqa_exp.report.render import exports, tables
from medqa_exp.tracking.connection import tracking_uri
from medqa_exp.tracking.store import Store

_FILTERS = {
    "experiment": "an MLflow experiment (default: all)",
    "sweep": "a command's folder name under outputs/, or 'latest'",
    "model": "a label, an id, the end of an id, or a preset",
    "protocol": "a protocol",
}
_EXPORTS = {
    "html": exports.write_html,
    "csv": exports.write_csv,
    "json": exports.write_json,
    "markdown": exports.write_markdown,
}


def main(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("medqa-exp report", description=__doc__)
    for name, meaning in _FILTERS.items():
        parser.add_argument(
            f"--{name}", action="extend", nargs="+", default=[], help=f"only {meaning}"
        )
    parser.add_argument("--baseline", metavar="MODEL", help="compare with it, not with the leader")
    parser.add_argument("--no-comparisons", action="store_true", help="the leaderboard alone")
    for name in _EXPORTS:
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"also write {name}")
    arguments = parser.parse_args(words)
    for values in (getattr(arguments, name) for name in _FILTERS):  # a,b as in a sweep
        values += [part for value in values if "," in value for part in value.split(",")]
    with command():
        store = Store(tracking_uri(Path.cwd()), Path.cwd())
        finished = store.search(arguments.experiment, "attributes.status = 'FINISHED'")
        runs = select(finished, arguments.sweep, arguments.model, arguments.protocol)
        reports = build_report(
            store, runs, arguments.baseline, compare=not arguments.no_comparisons
        )
        # Files first: a reader such as `head` may end the output early.
        for name, write in _EXPORTS.items():
            if path := getattr(arguments, name):
                try:
                    path.expanduser().parent.mkdir(parents=True, exist_ok=True)
                    write(reports, path.expanduser())
                except OSError as error:
                    raise MedqaError(f"--{name}: cannot write {path}: {error.strerror}.") from error
                say(f"Wrote {path}")
        if not reports:
            filtered = any(getattr(arguments, name) for name in _FILTERS)
            say(f"There are no results yet{' that match the filters' * filtered}.")
        _show(reports)


def _show(reports: Sequence[BoardReport]) -> None:
    for report in reports:
        said = set()
        for table in tables.tables(report):
            say(f"\n{table.title}", "bold")
            show_table(table.headers, table.rows)
            for note in table.notes:
                if note not in said:
                    say(note, "dim")
                    said.add(note)
    if any(report.families for report in reports):
        say(f"\n{tables.METHOD}", "dim")
    say(f"\n{LICENCE_NOTE}", "dim")
