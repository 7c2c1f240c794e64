"""A table of formatted cells, which the terminal, Markdown, HTML, LaTeX and the plots all show."""

import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from medqa_exp.base.caveats import Caveat


def one_line(text: str) -> str:
    """Without control characters, which neither TeX nor XML takes."""
    printable = (x if x.isprintable() else " " for x in unicodedata.normalize("NFC", text))
    return " ".join("".join(printable).split())


class SizedHeader(str):
    """The header of an exam's or a slice's column, which LaTeX sets on two lines."""

    lines: tuple[str, str]

    @classmethod
    def of(cls, name: str, n: int) -> "SizedHeader":
        header = cls(f"{name} (n = {n:,})")
        header.lines = name, f"(n = {n:,})"
        return header


@dataclass(frozen=True)
class Estimate:
    """A number that may have an interval, and its name in a plot."""

    name: str
    value: float
    low: float | None = None
    high: float | None = None

    def text(self, spec: str = ".3f") -> str:
        interval = "" if self.low is None else f" [{self.low:{spec}}, {self.high:{spec}}]"
        return f"{self.value:{spec}}{interval}"


@dataclass(frozen=True)
class Line:
    cells: list[str]
    warnings: Sequence[str] = ()
    estimate: Estimate | None = None
    style: str = ""  # "aside" for what takes no rank, "strong" for a significant difference
    shades: Sequence[float] = ()  # for each cell, from -1 to 1
    explores: Sequence[str] = ()  # an item; or the row's run, the baseline's, and any slice
    run_id: str = ""

    @property
    def is_yardstick(self) -> bool:
        """The chance or the majority baseline."""
        return self.style == "aside" and self.estimate is not None and self.estimate.low is None


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    lines: list[Line]
    notes: Sequence[str] = ()  # on how to read a table of its kind
    names: Sequence[int] = (0,)  # the columns that say whose line it is
    minor: Sequence[str] = ()  # the headers of the columns that a paper and the terminal leave out
    spare: Sequence[str] = ()  # of those that the terminal also drops, in turn, until the rest fit
    remarks: Sequence[str] = ()  # for the user, and not for a paper's readers
    method: str = ""  # for a caption, which must name the test
    grouping: str = ""  # whose slices it shows
    plotted: int | None = None  # the column of the estimates
    guides: dict[str, float] = field(default_factory=dict)  # values to mark in their plot
    finding: str = ""  # about the table as a whole, where a note is about its kind
    warnings: Sequence[str] = ()  # of all its runs
    kind: Literal[
        "leaderboard",
        "comparisons",
        "conditions",
        "judged",
        "details",
        "slices",
        "slice tests",
        "exams",
        "other",
    ] = "other"

    def guides_near(self, values: Sequence[float]) -> list[float]:
        """A baseline far below every run would squeeze their intervals into dots. Zero stays."""
        return [x for x in self.guides.values() if not x or x > min(values) - 0.2]

    def with_shared_warnings(self) -> "Table":
        """What every run warns of is said once."""
        runs = [x for x in self.lines if not x.is_yardstick]
        if len(runs) < 2:
            return self
        shared = [x for x in runs[0].warnings if all(x in run.warnings for run in runs)]
        lines = [
            replace(x, warnings=[w for w in x.warnings if w not in shared]) for x in self.lines
        ]
        said = [Caveat.of(getattr(x, "code", ""), f"Every run here: {x}") for x in shared]
        return replace(self, lines=lines, warnings=said)

    def without(self, headers: Collection[str]) -> "Table":
        kept = [n for n, x in enumerate(self.headers) if x not in headers]
        return replace(
            self,
            headers=[self.headers[n] for n in kept],
            lines=[replace(x, cells=[x.cells[n] for n in kept]) for x in self.lines],
            names=[kept.index(n) for n in self.names if n in kept],
            plotted=kept.index(self.plotted) if self.plotted in kept else None,
        )

    def narrowed(self) -> "Table":
        """Without the minor columns. A name in which all runs agree goes into the title."""
        runs = [line.cells for line in self.lines if not line.is_yardstick]
        same = [n for n in self.names[1:] if len({cells[n] for cells in runs}) == 1]
        shared = ", ".join(f"{self.headers[n]} {runs[0][n]}" for n in same)
        title = f"{self.title}: {shared}" if shared else self.title
        return replace(self.without([*self.minor, *(self.headers[n] for n in same)]), title=title)

    def split(self, most: int) -> Iterator["Table"]:
        """Tables of at most so many columns beside the names, so that none outgrows a page."""
        first, count = len(self.names), len(self.headers) - len(self.names)
        size = -(-count // -(-count // most))  # equal pieces
        for start in range(first, len(self.headers), size):
            kept = [*range(first), *range(start, min(start + size, len(self.headers)))]
            lines = [
                replace(
                    line,
                    cells=[line.cells[i] for i in kept],
                    shades=[line.shades[i] for i in kept if line.shades],
                )
                for line in self.lines
            ]
            yield replace(
                self,
                title=f"{self.title}, continued" if start > first else self.title,
                headers=[self.headers[i] for i in kept],
                lines=lines,
                plotted=kept.index(self.plotted) if self.plotted in kept else None,
                notes=self.notes if kept[-1] == len(self.headers) - 1 else (),
            )
