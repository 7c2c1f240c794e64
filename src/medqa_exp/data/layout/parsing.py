"""From a file's rows to questions. A bad row stops the run; none is dropped."""

from medqa_exp.config.schema import DatasetSettings
from medqa_exp.data.layout.answers import AnswerKey, Row
from medqa_exp.data.layout.fields import recognise, records_of
from medqa_exp.data.layout.options import read_options, without_repeated_options
from medqa_exp.data.questions import Item, Pool, Question
from medqa_exp.data.readers.rows import BadField, FileRows, as_text, check_size, is_blank
from medqa_exp.errors import MedqaError


def parse(
    table: FileRows, dataset: DatasetSettings, pool: Pool, *, verbatim: bool
) -> tuple[list[Question], str]:
    """The questions in file order, and what was recognised, in words."""
    records = records_of(table, dataset.columns)
    if not records:
        raise MedqaError(f"{table.source} holds no questions.")
    fields = list({name: None for _, record in records for name in record})
    layout = recognise(table.source, fields, dataset.columns)

    rows, problems = [], []
    for number, record in records:
        try:
            for name, value in record.items():
                check_size(name, value)
            if is_blank(record.get(layout.question)):
                raise BadField(layout.question, "is empty")
            rows.append((number, Row(record, *read_options(record, layout.options))))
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
            whole = as_text(layout.question, row.record[layout.question])
            text = whole if verbatim else without_repeated_options(whole, row.options)
            n_cut += text != whole
            item = Item(pool.item_id(dataset.name, index), text, row.options)
            subject = row.record.get(layout.subject or "")
            known = isinstance(subject, str | int) and not is_blank(subject)
            questions.append(Question(item, key.read(row), str(subject).strip() if known else None))
        except BadField as problem:
            problems.append((number, str(problem)))
    if problems:
        raise table.refuse(sorted(problems))
    cut = f"; options cut from the end of {n_cut} questions" if n_cut else ""
    return questions, f"{table.format}; {layout}; {key}{cut}"
