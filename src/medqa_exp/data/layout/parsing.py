"""From a file's rows to questions. A bad row stops the run; none is dropped."""

from collections import Counter
from dataclasses import replace
from typing import Any

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.schema import DatasetSettings
from medqa_exp.data.layout.answers import AnswerKey, Row
from medqa_exp.data.layout.fields import Layout, recognise
from medqa_exp.data.layout.marks import has_stray_marks, without_repeated_options
from medqa_exp.data.layout.options import read_options
from medqa_exp.data.layout.records import flattened, records_of
from medqa_exp.data.layout.surroundings import image_sign, with_passage
from medqa_exp.data.questions import Item, Pool, Question
from medqa_exp.data.readers.rows import BadField, FileRows, as_text, check_sizes, is_blank

_STRAY_MARKS = "have marks out of sequence, which stay; an answer's letter is a position"


def parse(
    table: FileRows, dataset: DatasetSettings, pool: Pool, *, verbatim: bool
) -> tuple[list[Question], str, list[str]]:
    """Return the questions in file order, the layout in words, and the warnings."""
    dataset = replace(dataset, keep_marks=dataset.keep_marks or verbatim)
    table = records_of(table, dataset.columns)
    table.rows = [(number, flattened(record)) for number, record in table.rows]
    layout = _layout(table, dataset)

    rows, problems = [], []
    for number, record in table.rows:
        try:
            check_sizes(record)
            if is_blank(record.get(layout.question)):
                raise BadField(layout.question, "is empty")
            rows.append((number, Row(record, read_options(record, layout, dataset))))
        except BadField as problem:
            problems.append((number, str(problem)))
    try:
        key = AnswerKey(table.source, layout.answers, [row for _, row in rows], dataset.answer_base)
    except MedqaError:
        if problems:  # the bad rows may be the ones that would have settled it
            raise table.refuse(problems) from None
        raise

    questions, n_cut = [], 0
    for index, (number, row) in enumerate(rows):
        try:
            record, options = row.record, row.options
            text = whole = as_text(layout.question, record[layout.question])
            if not verbatim:
                text = options.question or without_repeated_options(whole, options.texts)
            if text != whole:
                n_cut += 1
            text = with_passage(text, record, layout.context)
            item = Item(pool.item_id(dataset.name, index), text, options.texts)
            subject, own_id = (_name(record.get(x or "")) for x in (layout.subject, layout.id))
            reasoning = record.get(layout.explanation or "")
            reasoning = reasoning.strip() if isinstance(reasoning, str) else None
            questions.append(Question(item, key.read(row), subject, own_id, reasoning))
        except BadField as problem:
            problems.append((number, str(problem)))
    if problems:
        raise table.refuse(sorted(problems))
    warnings = table.warnings + ([] if verbatim else _doubts(table, rows, questions))
    recognised = f"{table.format}; {layout}; {key}"
    if n_cut:
        recognised += f"; options cut from the end of {n_cut} questions"
    if n_marked := sum(1 for _, row in rows if row.options.marked):
        recognised += f"; marks taken off the options of {n_marked} questions"
    return questions, recognised, warnings


def _layout(table: FileRows, dataset: DatasetSettings) -> Layout:
    def repeated(name: str) -> str:
        numbers = ", ".join(map(str, table.repeated[name]))
        return (
            f"Columns {numbers} are all named {name!r}: rename them, or give dataset.columns "
            f"their numbers, as in dataset.columns.answer={table.repeated[name][-1]} or "
            f"'dataset.columns.options=[{numbers.replace(' ', '')}]'."
        )

    source = table.source
    if not table.rows:
        raise MedqaError(f"{source} holds no questions.")
    try:
        layout = recognise(source, [record for _, record in table.rows], dataset.columns)
    except MedqaError as error:
        raise MedqaError(" ".join([str(error), *map(repeated, table.repeated)][:3])) from None
    for name in (layout.question, *layout.options, *layout.answers, *layout.context):
        if name in table.repeated:
            raise MedqaError(f"{source} cannot be used. {repeated(name)}")
    if dataset.option_separator and (len(layout.options) != 1 or layout.question in layout.options):
        raise MedqaError(
            f"dataset.option_separator would have no effect: {source} has no field that holds all "
            "the options and nothing else."
        )
    return layout


def _name(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer():  # pandas, where a column has a gap
        value = int(value)
    return str(value).strip() if isinstance(value, str | int) and not is_blank(value) else None


def _doubts(table: FileRows, rows: list[tuple[int, Row]], questions: list[Question]) -> list[str]:
    """Describe each kind of doubtful question, with a count and the first such row."""
    split = Counter(len(row.options.texts) for _, row in rows if row.options.were_split)
    usual = max(split, key=split.__getitem__, default=0)
    found: dict[str, list[int]] = {}
    for (number, row), question in zip(rows, questions, strict=True):
        options, doubts = row.options, []
        if sign := image_sign(row.record, (question.item.question, *options.texts)):
            doubts.append(f"come with images ({sign}), which no model is shown")
        if options.were_split and len(options.texts) != usual:
            doubts.append(f"were not split into the usual {usual} options: check them")
        if has_stray_marks(options.texts):
            doubts.append(_STRAY_MARKS)
        for doubt in doubts:
            found.setdefault(doubt, []).append(number)
    return [
        f"{table.source}: {len(numbers):,} of {len(rows):,} questions {doubt}. "
        f"The first is {table.unit} {numbers[0]}."
        for doubt, numbers in found.items()
    ]
