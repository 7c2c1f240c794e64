"""A report as booktabs tables, to `\\input` into a paper or to copy from."""

import re
from collections.abc import Iterator
from dataclasses import replace

from medqa_exp.report.build import Report
from medqa_exp.report.render import tables
from medqa_exp.report.render.table import Line, SizedHeader, Table, one_line
from medqa_exp.report.render.training import training_tables

_PREAMBLE = r"""% Made by medqa_exp. Needs \usepackage{booktabs}.
% pdfLaTeX lacks most of Unicode, and prints such a character's code point.
\providecommand{\medqachar}[2]{\ifdefined\Umathchar#1\else[U+#2]\fi}
% With \usepackage{graphicx}, a table that is too wide shrinks to the line.
\providecommand{\medqafit}[1]{\sbox0{#1}\ifdefined\resizebox\ifdim\wd0>\linewidth
  \sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\makebox[\linewidth]{\usebox0}}"""
_COMMANDS = {
    **{x: "\\" + x for x in "{}$&#%"},
    **{x: "{" + x + "}" for x in "[*"},  # after \\ or a rule, these would be arguments
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"},
    **{"_": r"\_", '"': r"\texttt{\char34}", "–": "--", "…": r"\ldots{}", "†": r"\dag{}"},
    "≤": r"$\leq$",
}
_NATIVE = re.compile("[ -~À-ÏÑ-Ýß-ïñ-ýÿ]")  # in every font encoding
_MOST_LINES, _MOST_WAITING = 32, 12  # that fit a page; floats that LaTeX is left to place


def as_latex(report: Report) -> str:
    found = list(tables.paper_table(report.exam_table).split(7)) if report.exam_table.rows else []
    found += [piece for table in training_tables(report) for piece in table.split(4)]
    notes = [f"{tables.board_title(one.board)}: {one.headline}" for one in report.boards]
    for one in report.boards:
        exam = f"{one.board.exam}, {one.board.n_test:,} questions"
        printed = (x for some in tables.sections(one).values() for x in some if x.kind != "other")
        found += [replace(x, title=f"{x.title} ({exam})") for y in printed for x in _narrow(y)]
    found[:1] = [replace(table, notes=[*table.notes, *report.terms]) for table in found[:1]]
    floats = [text for table in found for text in _floats(table)]
    for place in range(_MOST_WAITING, len(floats), _MOST_WAITING):
        floats[place] = "\\clearpage\n" + floats[place]
    comments = map(one_line, (*notes, tables.METHOD))
    return "\n\n".join(["\n".join([_PREAMBLE, *(f"% {x}" for x in comments)]), *floats]) + "\n"


def _narrow(table: Table) -> Iterator[Table]:
    """Without the minor columns, and those of names in which all runs agree."""
    runs = [line.cells for line in table.lines if not line.is_yardstick]
    same = [i for i in table.names[1:] if len({cells[i] for cells in runs}) == 1]
    kept = [i for i, x in enumerate(table.headers) if x not in table.minor and i not in same]
    table = replace(
        table,
        title=", ".join([table.title, *(f"{table.headers[i]} {runs[0][i]}" for i in same)]),
        headers=[table.headers[i] for i in kept],
        lines=[replace(line, cells=[line.cells[i] for i in kept]) for line in table.lines],
        names=[kept.index(i) for i in table.names if i in kept],
    )
    yield from (
        table.split(3 if table.kind == "slices" else 10) if table.plotted is None else [table]
    )


def _floats(table: Table) -> Iterator[str]:
    for start in range(0, len(table.lines), _MOST_LINES):
        lines = table.lines[start : start + _MOST_LINES]
        warnings = list(dict.fromkeys(warning for line in lines for warning in line.warnings))
        notes = [rf"\textsuperscript{{{n}}}{_escaped(x)}" for n, x in enumerate(warnings, 1)]
        notes += map(_escaped, filter(None, [*table.warnings, table.finding, *table.notes]))
        title = f"{table.title}, continued" if start else table.title
        yield "\n".join([
            r"\begin{table}[htbp]",
            r"\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_escaped(title)}}}\smallskip",
            r"\medqafit{\begin{tabular}{@{}" + "l" * len(table.headers) + "@{}}",
            r"\toprule",
            " & ".join(map(_header, table.headers)) + r" \\",
            r"\midrule",
            *(_line(line, table, warnings) for line in lines),
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize\raggedright {' '.join(notes)}}}",
            r"\end{table}",
        ])  # fmt: skip


def _header(text: str) -> str:
    if isinstance(text, SizedHeader):
        return rf"\shortstack[l]{{{_escaped(text.lines[0])}\\{text.lines[1]}}}"
    return _escaped(text)


def _line(line: Line, table: Table, warnings: list[str]) -> str:
    cells = [
        _escaped(cell)
        if place in table.names
        else re.sub(r"(?<![\w-])-(?=\d)", "$-$", _escaped(cell))
        for place, cell in enumerate(line.cells)
    ]
    if marks := ",".join(str(warnings.index(warning) + 1) for warning in line.warnings):
        beside = table.headers.index("verdict") if "verdict" in table.headers else table.names[0]
        cells[beside] += rf"\textsuperscript{{{marks}}}"
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    def spelled(character: str) -> str:
        if character in _COMMANDS:
            return _COMMANDS[character]
        if _NATIVE.match(character):
            return character
        return rf"\medqachar{{{character}}}{{{ord(character):04X}}}"

    # Two hyphens or two quotes would join into one sign.
    pieces = re.split(r"(?<=-)(?=-)|(?<=')(?=')", one_line(text))
    return "{}".join("".join(map(spelled, piece)) for piece in pieces)
