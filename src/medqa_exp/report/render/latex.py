"""A report as booktabs tables, to `\\input` into a paper or to copy from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from medqa_exp.report.build import BoardReport, Report
from medqa_exp.report.render import tables
from medqa_exp.report.render.table import Line, SizedHeader, Table, one_line
from medqa_exp.report.render.training import training_tables

MACROS = r"""% pdfLaTeX lacks most of Unicode, and prints such a character's code point.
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
_A_NUMBER = re.compile(r"[-+]?\d[\d,.]*(e-\d+)?[*†]?|–|")
# A sentence that names a setting, a file or a command is advice to the user.
_ADVICE = re.compile(r"[a-z]{4}[.=][a-z_]{3}|medqa-exp|--[a-z]")


def as_latex(report: Report, *, brief: bool = False) -> str:
    """With `brief`, the only slices are the user's own."""
    found = [x for table in tables.several_exams(report.exam_table) for x in table.split(7)]
    found += [piece for table in training_tables(report) for piece in table.split(4)]
    found += [table for one in report.boards for table in _printed(one, brief)]
    notes = [f"{tables.board_title(one.board)}: {one.headline}" for one in report.boards]
    head = [r"% Made by medqa_exp. Needs \usepackage{booktabs}.", MACROS]
    head += comments([*report.terms, *notes, tables.METHOD])
    floats = [text for table in found for text in _floats(table)]
    return "\n\n".join(["\n".join(head), *with_page_breaks(floats)]) + "\n"


def comments(texts: Sequence[str]) -> list[str]:
    return [f"% {one_line(text)}" for text in texts]


def with_page_breaks(floats: Sequence[str]) -> list[str]:
    return [x if not n or n % _MOST_WAITING else f"\\clearpage\n{x}" for n, x in enumerate(floats)]


def escaped(text: str) -> str:
    def spelled(character: str) -> str:
        if character in _COMMANDS:
            return _COMMANDS[character]
        if _NATIVE.match(character):
            return character
        return rf"\medqachar{{{character}}}{{{ord(character):04X}}}"

    # Two hyphens or two quotes would join into one sign.
    pieces = re.split(r"(?<=-)(?=-)|(?<=')(?=')", one_line(text))
    return "{}".join("".join(map(spelled, piece)) for piece in pieces)


def typeset(text: str) -> str:
    """Escaped, with minus signs and powers of ten as mathematics."""
    powers = re.sub(r"(?<![\w.-])(\d(?:\.\d+)?)e-0*(\d+)\b", r"$\1\\times10^{-\2}$", escaped(text))
    return re.sub(r"(?<![\w{-])-(?=\d)", "$-$", powers)


def _printed(report: BoardReport, brief: bool) -> Iterator[Table]:
    for whole in chain(*tables.sections(report, brief=True).values()):
        is_own = whole.grouping in ("", *report.own_fields)
        if whole.kind != "other" and (is_own or not brief):
            table = whole.narrowed()
            table = replace(table, title=f"{table.title} ({report.board.title})")
            is_whole = table.plotted is not None or table.kind == "judged"
            yield from [table] if is_whole else table.split(10)


def _floats(table: Table) -> Iterator[str]:
    for start in range(0, len(table.lines), _MOST_LINES):
        lines = table.lines[start : start + _MOST_LINES]
        warnings = list(dict.fromkeys(warning for line in lines for warning in line.warnings))
        notes = [rf"\textsuperscript{{{n}}}{_for_print(x)}" for n, x in enumerate(warnings, 1)]
        notes += map(_for_print, table.warnings)
        notes += map(typeset, filter(None, [table.finding, *table.notes]))
        title = f"{table.title}, continued" if start else table.title
        yield "\n".join([
            *comments(table.remarks),
            r"\begin{table}[htbp]",
            r"\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{escaped(f'{title}. {table.method}')}}}\smallskip",
            r"\medqafit{\begin{tabular}{@{}" + "".join(_alignments(table)) + "@{}}",
            r"\toprule",
            " & ".join(map(_header, table.headers)) + r" \\",
            r"\midrule",
            *(_line(line, table, warnings) for line in lines),
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize\raggedright {' '.join(notes)}}}",
            r"\end{table}",
        ])  # fmt: skip


def _for_print(warning: str) -> str:
    first, *others = re.split(r"(?<=\.) (?=[A-Z])", warning)
    return typeset(" ".join([first, *(x for x in others if not _ADVICE.search(x))]))


def _alignments(table: Table) -> Iterator[str]:
    """Counts go to the right. An estimate may lack its interval, so those stay to the left."""
    for place in range(len(table.headers)):
        cells = [line.cells[place] for line in table.lines]
        are_numbers = all(map(_A_NUMBER.fullmatch, cells))
        yield "r" if are_numbers and place not in table.names else "l"


def _header(text: str) -> str:
    if isinstance(text, SizedHeader):
        return rf"\shortstack[l]{{{escaped(text.lines[0])}\\{text.lines[1]}}}"
    return escaped(text)


def _line(line: Line, table: Table, warnings: list[str]) -> str:
    cells = [escaped(x) if n in table.names else typeset(x) for n, x in enumerate(line.cells)]
    if marks := ",".join(str(warnings.index(warning) + 1) for warning in line.warnings):
        beside = table.headers.index("verdict") if "verdict" in table.headers else table.names[0]
        cells[beside] += rf"\textsuperscript{{{marks}}}"
    return " & ".join(cells) + r" \\"
