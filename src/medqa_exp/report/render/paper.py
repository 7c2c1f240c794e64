"""The methods' draft as Markdown, and a short LaTeX document with it, the tables and the plots."""

import re
from collections.abc import Iterator

from medqa_exp.base.escaping import markdown_text, printable
from medqa_exp.report.build import Report
from medqa_exp.report.methods import methods
from medqa_exp.report.methods.blocks import Block, ForAuthors, Heading, Paragraph
from medqa_exp.report.render.latex import (
    MACROS,
    as_latex,
    comments,
    escaped,
    typeset,
    with_page_breaks,
)

_DRAFT = "A draft by medqa_exp from what the runs recorded. Fill in each note for the authors."
_PREAMBLE = r"""\documentclass[a4paper]{article}
\usepackage[margin=25mm]{geometry}
\usepackage{booktabs,graphicx}"""


def methods_as_markdown(report: Report) -> str:
    notes = [f"<!-- {text} -->" for text in (_DRAFT, *report.terms)]
    return "\n\n".join([*notes, "# Methods", *map(_markdown, methods(report))]) + "\n"


def paper_files(report: Report) -> dict[str, bytes]:
    """By name. `paper.tex` brings in the others."""
    from medqa_exp.report.render.plots import named_plots  # Matplotlib is slow to import

    plots = [plot for plot in named_plots(report).values() if plot.caption]
    figures = {f"figure-{n}.pdf": plot for n, plot in enumerate(plots, 1)}
    floats = [_figure(name, plot.caption) for name, plot in figures.items()]
    notes = comments([_DRAFT, *report.terms])
    texts = {
        "paper.tex": [_PREAMBLE, *notes, MACROS, *_body(report)],
        "methods.tex": [*notes, MACROS, r"\section{Methods}", *map(_latex, methods(report))],
        "tables.tex": [as_latex(report, brief=True).rstrip()],
        "figures.tex": [r"% Needs \usepackage{graphicx}.", MACROS, *with_page_breaks(floats)],
    }
    files = {name: ("\n\n".join(x) + "\n").encode(errors="replace") for name, x in texts.items()}
    return files | {name: plot.as_bytes(["pdf"])[0] for name, plot in figures.items()}


def _body(report: Report) -> Iterator[str]:
    yield from (r"\begin{document}", r"\sloppy", r"\input{methods}", r"\section{Results}")
    for one in report.boards:
        exam = escaped(f"{one.board.title}.")
        yield rf"\paragraph{{{exam}}} {typeset(one.headline)}"
    yield from (r"\input{tables}", r"\clearpage", r"\input{figures}", r"\end{document}")


def _figure(file: str, caption: str) -> str:
    return "\n".join([
        r"\begin{figure}[htbp]",
        rf"\sbox2{{\includegraphics{{{file}}}}}",
        r"\ifdim\ht2>0.8\textheight\sbox2{\resizebox{!}{0.8\textheight}{\usebox2}}\fi",
        r"\medqafit{\usebox2}",
        rf"\caption{{{escaped(caption)}}}",
        r"\end{figure}",
    ])  # fmt: skip


def _markdown(block: Block) -> str:
    if isinstance(block, Heading):
        return f"## {block.text}\n\n<!-- TRIPOD-LLM items {block.items} -->"
    if isinstance(block, Paragraph):
        lead = f"**{markdown_text(block.lead)}.** " if block.lead else ""
        return lead + markdown_text(block.text)
    if isinstance(block, ForAuthors):
        return f"**[Authors, add: {markdown_text(block.text)}]**"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
    return f"{fence}text\n{printable(block.text)}\n{fence}"


def _latex(block: Block) -> str:
    if isinstance(block, Heading):
        return f"\\subsection{{{block.text}}} % TRIPOD-LLM items {block.items}"
    if isinstance(block, Paragraph):
        lead = rf"\textbf{{{escaped(block.lead)}.}} " if block.lead else ""
        return lead + escaped(block.text)
    if isinstance(block, ForAuthors):
        return rf"\textit{{[Authors, add: {escaped(block.text)}]}}"
    lines = "\\\\\n".join(rf"\mbox{{}}{escaped(line)}" for line in block.text.split("\n"))
    return f"\\begin{{quote}}\\small\\ttfamily\\raggedright\n{lines}\n\\end{{quote}}"
