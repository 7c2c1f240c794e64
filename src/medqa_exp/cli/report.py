"""Who leads, whether a difference is real, and where the errors lie."""

import argparse
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.whole_files import write_whole
from medqa_exp.cli.terminal import command, say, show_table
from medqa_exp.report.build import Options, Report, build_report
from medqa_exp.report.render import data, tables
from medqa_exp.report.render.html import as_html
from medqa_exp.report.render.latex import as_latex
from medqa_exp.report.render.markdown import as_markdown
from medqa_exp.report.render.table import Table
from medqa_exp.report.render.training import training_tables
from medqa_exp.report.study.selection import select
from medqa_exp.tracking.connection import tracking_uri
from medqa_exp.tracking.folders import Folders
from medqa_exp.tracking.store import Store

_FILTERS = {
    "experiment": "an MLflow experiment (default: all)",
    "sweep": "a command's folder name under outputs/, or 'latest'",
    "dataset": "a dataset's name, label or file",
    "model": "a label, an id, the end of an id, or a preset",
    "protocol": "a protocol",
    "prompt": "a prompt format",
    "condition": "a condition, beside the plain runs",
    "judge": "a judge, beside the runs that have none",
}
_TEXTS = {"html": as_html, "json": data.as_json, "markdown": as_markdown, "latex": as_latex}


def _parsed(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("medqa-exp report", description=__doc__)

    def several(flag: str, help: str, **more: object) -> None:
        parser.add_argument(flag, action="extend", nargs="+", default=[], help=help, **more)  # type: ignore[arg-type]

    several(
        "--from",
        "read the result folders under it, such as a copy of outputs/, and no store",
        type=Path,
        metavar="FOLDER",
        dest="folders",
    )
    for name, meaning in _FILTERS.items():
        several(f"--{name}", f"only {meaning}")
    several(
        "--compare",
        "model, prompt, protocol, condition or a param (default: whatever varied)",
        metavar="AXIS",
    )
    parser.add_argument(
        "--baseline", metavar="VALUE", help="the model, or other value, to compare with"
    )
    parser.add_argument(
        "--select-on", choices=["dev"], help="rank on test only each series' best step on dev"
    )
    several("--slices", "a table of item_id and groupings", type=Path, metavar="FILE")
    several("--reviews", "a filled-in sample of medqa-exp review", type=Path, metavar="FILE")
    parser.add_argument(
        "--with-questions", action="store_true", help="put questions and replies in the HTML"
    )
    parser.add_argument("--no-comparisons", action="store_true", help="the leaderboard alone")
    for name in (*_TEXTS, "csv"):
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"also write {name}")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="also write SVG and PDF plots")
    arguments = parser.parse_args(words)
    if arguments.with_questions and not arguments.html:
        parser.error("--with-questions is for the HTML page: add --html FILE")
    for name in ("compare", "slices", "reviews", "with_questions"):
        if arguments.no_comparisons and getattr(arguments, name):
            parser.error(f"--no-comparisons does not go with --{name.replace('_', '-')}")
    return arguments


def main(words: Sequence[str]) -> None:
    arguments = _parsed(words)
    options = Options(
        compare=not arguments.no_comparisons,
        axes=[axis for given in arguments.compare for axis in given.split(",")],
        baseline=arguments.baseline,
        slices=arguments.slices,
        reviews=arguments.reviews,
        with_questions=arguments.with_questions,
        select_on_dev=bool(arguments.select_on),
    )
    with command():
        logging.basicConfig(format="Warning: %(message)s")
        root, folders = Path.cwd(), arguments.folders
        store = Folders(folders, root) if folders else Store(tracking_uri(root), root)
        selection = select(store, {name: getattr(arguments, name) for name in _FILTERS})
        report = build_report(store, selection, options)
        # Files first: a reader such as `head` may end the output early.
        _write(list(_files(report, arguments)), is_empty=not selection.runs)
        _show(report)


def _files(report: Report, arguments: argparse.Namespace) -> Iterator[tuple[Path, bytes | None]]:
    """None for a file that an earlier report may have left, and that would now mislead."""
    for name, render in _TEXTS.items():
        if path := getattr(arguments, name):
            yield path, render(report).encode(errors="replace")
    if path := arguments.csv:
        for kind, text in data.as_csv(report).items():
            content = None if text is None else text.encode(errors="replace")
            yield path.with_suffix(f"{kind}.csv") if kind else path, content
    if arguments.plots:
        from medqa_exp.report.render.plots import as_plots

        yield from ((arguments.plots / name, x) for name, x in as_plots(report).items())


def _write(files: Sequence[tuple[Path, bytes | None]], *, is_empty: bool) -> None:
    for path, content in files if is_empty else ():
        if path.expanduser().is_file() and path.expanduser().read_bytes() != content:
            raise MedqaError(
                f"There are no results here, so {path} is left as it is. Run this in the folder of "
                "mlflow.db, set MLFLOW_TRACKING_URI, or name a copy of outputs/ with --from."
            )
    try:
        write_whole({path.expanduser(): content for path, content in files})
    except OSError as error:
        raise MedqaError(
            f"Cannot write {error.filename}: {error.strerror}. Free some space, or name another "
            "file. Earlier reports are as they were."
        ) from error
    for path, content in files:
        if content is not None:
            say(f"Wrote {path}")


def _show(report: Report) -> None:
    if not report.boards:
        say("There are no results yet. To read a copy of outputs/, add --from FOLDER.")
    for one in report.boards:
        say(f"\n{tables.board_title(one.board)}\n", "bold underline")
        say("\n".join(one.sentences) if one.versions else one.headline, "bold")
        _show_tables(table for section in tables.sections(one).values() for table in section)
    _show_tables([*tables.several_exams(report.exam_table), *training_tables(report)[::-1]])
    for note in tables.exam_notes(report.exam_table):
        say(f"\n{note}", "yellow")
    if any(one.contrasts for one in report.boards):
        say(f"\n{tables.METHOD}", "dim")
    for terms in report.terms:
        say(f"\n{terms}", "dim")


def _show_tables(found: Iterable[Table]) -> None:
    said = set()
    for table in found:
        say(f"\n{table.title}", "bold")
        show_table(table.headers, [x.cells for x in table.lines], [x.warnings for x in table.lines])
        for warning in table.warnings:
            say(f"warning: {warning}", "yellow")
        if table.finding:
            say(table.finding)
        for note in table.notes:
            if note not in said:
                say(note, "dim")
                said.add(note)
