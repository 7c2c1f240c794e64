"""What a draft is made of, and what it is made from."""

from collections.abc import Iterable
from dataclasses import dataclass

from medqa_exp.report.findings.wording import together
from medqa_exp.report.study.answers import Answers
from medqa_exp.report.study.boards import Row
from medqa_exp.tracking.store import StoredRun


@dataclass(frozen=True)
class Heading:
    text: str
    items: str  # of TRIPOD-LLM


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # the name of what it is about


@dataclass(frozen=True)
class Verbatim:
    text: str


@dataclass(frozen=True)
class ForAuthors:
    """What only they can know."""

    text: str


Block = Heading | Paragraph | Verbatim | ForAuthors


@dataclass(frozen=True)
class Ran:
    run: StoredRun
    answers: Answers
    row: Row

    @property
    def is_saved(self) -> bool:
        return self.run.setup["model"].is_made_elsewhere


def listed(values: Iterable[object]) -> str:
    """All the distinct values, as in "a, b and c"."""
    texts = [str(value) for value in values]
    return together(texts, most=len(texts))


def counted(count: float, noun: str, plural: str = "") -> str:
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"
