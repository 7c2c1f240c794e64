"""Who leads, whether a difference is real, and where the errors lie."""

import argparse
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.whole_files import write_whole
from medqa_exp.cli.drafts import sealed
from medqa_exp.cli.report_text import show_report
from medqa_exp.cli.terminal import command, say
from medqa_exp.report.build import Options, Report, build_report
from medqa_exp.report.render import data
from medqa_exp.report.render.html import as_html
from medqa_exp.report.render.latex import as_latex
from medqa_exp.report.render.markdown import as_markdown
from medqa_exp.report.render.paper import methods_as_markdown, paper_files
from medqa_exp.report.study.reviews import is_a_review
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

_WITH_SLICES = ("all", "slices", "csv", "json", "markdown")  # which show the tests within slices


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
    parser.add_argument(
        "--margin",
        type=float,
        metavar="GAP",
        help="also test equivalence within this, such as 0.02",
    )
    parser.add_argument("--all", action="store_true", help="print every table, and the notes")
    parser.add_argument("--no-comparisons", action="store_true", help="the leaderboard alone")
    for name in (*_TEXTS, "csv"):
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"also write {name}")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="also write SVG and PDF plots")
    parser.add_argument(
        "--methods", type=Path, metavar="FILE", help="also draft a methods section, in Markdown"
    )
    parser.add_argument(
        "--paper",
        type=Path,
        metavar="FOLDER",
        help="also write a LaTeX document with the methods, tables and plots",
    )
    arguments = parser.parse_args(words)
    if arguments.margin is not None and not 0 < arguments.margin < 0.5:
        parser.error("--margin is a share between 0 and 0.5: for two points, write 0.02")
    if arguments.methods and arguments.methods.suffix == ".tex":
        parser.error("--methods writes Markdown. For LaTeX, use --paper FOLDER")
    if arguments.with_questions and not arguments.html:
        parser.error("--with-questions is for the HTML page: add --html FILE")
    for name in ("compare", "slices", "reviews", "margin", "methods", "paper", "with_questions"):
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
        margin=arguments.margin,
        tests_slices=any(getattr(arguments, x) for x in _WITH_SLICES),
    )
    with command():
        logging.basicConfig(format="Warning: %(message)s")
        root, folders = Path.cwd(), arguments.folders
        store = Folders(folders, root) if folders else Store(tracking_uri(root), root)
        selection = select(store, {name: getattr(arguments, name) for name in _FILTERS})
        report = build_report(store, selection, options)
        # Files first: a reader such as `head` may end the output early.
        files = list(_files(report, arguments))
        _refuse_to_replace_inputs([path for path, _ in files], options)
        _write(files, is_empty=not selection.runs)
        show_report(report, everything=arguments.all)


def _files(report: Report, arguments: argparse.Namespace) -> Iterator[tuple[Path, bytes | None]]:
    """None for a file that an earlier report may have left, and that would now mislead."""
    for name, render in _TEXTS.items():
        if path := getattr(arguments, name):
            yield path, render(report).encode(errors="replace")
    if path := arguments.csv:
        for kind, text in data.as_csv(report).items():
            content = None if text is None else text.encode(errors="replace")
            yield path.with_suffix(f"{kind}.csv") if kind else path, content
    if path := arguments.methods:
        yield path, sealed(path, methods_as_markdown(report).encode(errors="replace"))
    for name, content in paper_files(report).items() if arguments.paper else ():
        path = arguments.paper / name
        yield path, sealed(path, content)
    if arguments.plots:
        from medqa_exp.report.render.plots import as_plots

        yield from ((arguments.plots / name, x) for name, x in as_plots(report).items())


def _refuse_to_replace_inputs(outputs: Sequence[Path], options: Options) -> None:
    inputs = [path.expanduser() for path in (*options.reviews, *options.slices)]
    for path in filter(Path.is_file, map(Path.expanduser, outputs)):
        if any(x.exists() and x.samefile(path) for x in inputs) or is_a_review(path):
            raise MedqaError(
                f"{path} holds reviews or slices, so nothing was written. Name another output."
            )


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
