"""Recognising which fields hold the question, its options and its answer."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import Any

from medqa_exp.config.schema import Columns, as_list
from medqa_exp.data.questions import LETTERS
from medqa_exp.data.readers.rows import FileRows, is_blank
from medqa_exp.errors import MedqaError

# Names are compared in lower case, without spaces or punctuation. The earlier name wins.
QUESTION = ("question", "questiontext", "stem", "questionstem", "sent1", "query", "prompt", "input")
OPTIONS = ("options", "choices", "answerchoices", "answeroptions", "endings", "answers")
OPTION_COLUMN = re.compile(r"(|op|opt|option|choice|answer|ans|ending)([a-z]|\d{1,2})")
ANSWER_POSITION = (
    *("answeridx", "answerindex", "answerletter", "answerkey", "cop"),
    *("correctoption", "correctchoice", "correctindex", "correctletter"),
)
ANSWER_EITHER = ("answer", "correctanswer", "rightanswer", "correct")
ANSWER_TEXT = ("answertext", "correctanswertext")
ANSWER_LAST_RESORT = ("label", "key", "target", "gold")  # these often mean something else
SUBJECT = ("metainfo", "subjectname", "subject", "category", "bodysystem", "specialty", "topic")

_TITLE_ROWS = 20

Record = dict[str, Any]


@dataclass(frozen=True)
class Layout:
    """Which field plays which role."""

    question: str
    options: list[str]  # one field that holds them all, or a field for each
    answers: dict[str, str]  # field -> what its name promises: "position", "either" or "text"
    subject: str | None

    def __str__(self) -> str:
        subject = f"; subject: {self.subject}" if self.subject else ""
        return f"question: {self.question}; options: {', '.join(self.options)}{subject}"


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A field's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def records_of(table: FileRows, columns: Columns) -> list[tuple[int, Record]]:
    """The table's rows as flat records. Only rows with nothing in them are left out."""
    if table.is_grid:
        return _name_cells(table, columns)
    if bad := [
        (n, "not a JSON object") for n, row in table.rows if not isinstance(row, dict | None)
    ]:
        raise table.refuse(bad)
    rows = [(n, row) for n, row in table.rows if row and not all(map(is_blank, row.values()))]
    return [(number, _flatten(row)) for number, row in rows]


def _flatten(record: Record) -> Record:
    flat = dict(record)
    for name, value in record.items():
        if isinstance(value, dict) and plain(name) not in OPTIONS:
            flat |= {f"{name}.{inner}": item for inner, item in value.items()}
            if plain(name) in QUESTION:
                del flat[name]
    return flat


def _name_cells(table: FileRows, columns: Columns) -> list[tuple[int, Record]]:
    rows = [(number, cells) for number, cells in table.rows if not all(map(is_blank, cells))]
    known = {*QUESTION, *OPTIONS, *ANSWER_POSITION, *ANSWER_EITHER, *ANSWER_LAST_RESORT}
    named = (str(name) for setting in astuple(columns) for name in as_list(setting))
    known |= {plain(name) for name in named if not name.isdigit()}
    for index, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        found = [name for cell in cells if (name := _leaf(str(cell))) in known]
        if _filled(cells) > 2 and (len(found) > 1 or found == ["question"]):
            names = [str(cell).strip() or f"#{place + 1}" for place, cell in enumerate(cells)]
            above, rows = rows[:index], rows[index + 1 :]
            break
    else:  # no header, as in MMLU: columns go by their numbers
        index = next((i for i, (_, cells) in enumerate(rows) if _filled(cells) > 2), 0)
        above, rows = rows[: min(index, _TITLE_ROWS)], rows[min(index, _TITLE_ROWS) :]
        if not any(astuple(columns)):
            rows = _as_mmlu(table, rows)
            names = ["question", "answer_letter", *LETTERS]
        else:
            names = [str(n + 1) for n in range(max((len(cells) for _, cells in rows), default=0))]
    problems = [
        (number, "stands above the header, and is too wide for a title")
        for number, cells in above
        if _filled(cells) >= max(4, len(names) - 1)
    ]
    problems += [
        (number, f"has {len(cells)} cells under {len(names)} names; quote a cell with a delimiter")
        for number, cells in rows
        if _filled(cells[len(names) :])
    ]
    if problems:
        raise table.refuse(problems)
    if twice := [name for name, n in Counter(names).items() if n > 1 and _matters(name, known)]:
        raise MedqaError(f"{table.source} has two columns named {twice[0]!r}. Rename one.")
    if above:
        table.warnings.append(f"{table.source}: rows up to {above[-1][0]} were taken for a title.")
    return [(number, dict(zip(names, cells, strict=False))) for number, cells in rows]


def _as_mmlu(table: FileRows, rows: list[tuple[int, list]]) -> list[tuple[int, list]]:
    """Rows of question, options and answer, with the answer moved to the second place."""
    trimmed = []
    for number, cells in rows:
        used = [place for place, cell in enumerate(cells) if not is_blank(cell)]
        trimmed.append((number, cells[: used[-1] + 1]))
    if trimmed and (len(first := trimmed[0][1]) < 4 or len(plain(str(first[-1]))) > 2):
        raise MedqaError(
            f"{table.source}: row {trimmed[0][0]} is no known header, and no question that ends in "
            "its answer's letter. Name the fields with dataset.columns.question, .options and "
            ".answer; without a header, give their numbers, from 1."
        )
    return [(number, [cells[0], cells[-1], *cells[1:-1]]) for number, cells in trimmed]


def _filled(cells: list) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _matters(name: str, known: set[str]) -> bool:
    return plain(name) in known or bool(OPTION_COLUMN.fullmatch(plain(name)))


def _leaf(name: str) -> str:
    return plain(name.rstrip(". ").rpartition(".")[2])


def recognise(source: str, fields: list[str], columns: Columns) -> Layout:
    """Each role's fields: those that `columns` names, or else those with a known name."""
    # A top-level field wins over a nested one of the same name.
    by_name = {_leaf(x): x for x in reversed(sorted(fields, key=lambda name: "." in name))}  # noqa: C413
    listed = ", ".join(name[:40] for name in fields[:30])

    def find(names: Iterable[str]) -> list[str]:
        return [by_name[name] for name in names if name in by_name]

    def given(role: str) -> list[str]:
        names = [str(name) for name in as_list(getattr(columns, role))]
        found = [name if name in fields else by_name.get(plain(name), "") for name in names]
        if "" in found:
            raise MedqaError(
                f"{source} has no field {names[found.index('')]!r}, which dataset.columns.{role} "
                f"names. Its fields: {listed}."
            )
        return found

    answers = dict.fromkeys(given("answer"), "either") | dict.fromkeys(given("answer_text"), "text")
    answers = answers or {
        **dict.fromkeys(find(ANSWER_POSITION), "position"),
        **dict.fromkeys(find(ANSWER_EITHER), "either"),
        **dict.fromkeys(find(ANSWER_TEXT), "text"),
    }
    answers = answers or dict.fromkeys(find(ANSWER_LAST_RESORT)[:1], "position")
    for name, promise in answers.items():
        if promise == "either" and _leaf(name) in (*ANSWER_POSITION, *ANSWER_LAST_RESORT):
            answers[name] = "position"
    question = given("question") or find(QUESTION)
    # The nineteenth of "Option A", "Option B", ... reads like "options".
    together = [name for name in find(OPTIONS) if not re.search(r"[\W_]s$", name.lower())]
    options = given("options") or together[:1] or _option_columns(source, by_name)
    for role, found in {"question": question, "options": options, "answer": answers}.items():
        if not found:
            raise MedqaError(
                f"{source}: no field was recognised as the {role}. Its fields: {listed}. "
                f"Name it with dataset.columns.{role}=FIELD."
            )
    return Layout(
        question[0], options, answers, next(iter(given("subject") or find(SUBJECT)), None)
    )


def _option_columns(source: str, by_name: dict[str, str]) -> list[str]:
    """The longest series such as opa, opb, ... or ending0, ending1, ..."""
    series: dict[tuple[str, bool], dict[int, str]] = {}
    for name, field in by_name.items():
        if found := OPTION_COLUMN.fullmatch(name):
            stem, mark = found.groups()
            place = int(mark) if mark.isdigit() else ord(mark) - ord("a")
            series.setdefault((stem, mark.isdigit()), {})[place] = field
    members = max(series.values(), key=len, default={})
    first, run = min(members, default=0), list[str]()
    while first + len(run) in members:
        run.append(members[first + len(run)])
    # A lone "x" or "n" is some other column; an "opd" after "opb" means that one is missing.
    if len(run) > 1 and (first > 1 or first + len(run) + 1 in members):
        raise MedqaError(
            f"{source}: the option columns {', '.join(members.values())} have a gap. "
            "Name them in order with dataset.columns.options=[FIELD,FIELD,...]."
        )
    return run if len(run) > 1 else []
