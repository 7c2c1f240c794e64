"""A table of results in any layout, such as a paper's own file or a run's replies.jsonl."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import first_few
from medqa_exp.data.layout.fields import Record, is_empty, leaf
from medqa_exp.data.layout.options import Options, read_options
from medqa_exp.data.layout.where import nothing_matches, places_matching
from medqa_exp.data.questions import LETTERS
from medqa_exp.data.readers.rows import (
    RECORD_KEY,
    BadField,
    FileRows,
    as_text,
    check_sizes,
    is_blank,
    refusal,
)
from medqa_exp.models.capabilities import Reply
from medqa_exp.models.saved.chats import asked_in, said_in
from medqa_exp.models.saved.fields import Layout, recognise
from medqa_exp.models.saved.names import (
    BARE_REPLY,
    PANDAS_INDEX,
    VERDICT_WORDS,
    names_the_key,
)
from medqa_exp.models.saved.numbers import confidences_in, count_in, mixes_scales
from medqa_exp.models.saved.rows import SavedFile, SavedRow

_CUT_OFF = ("length", "max_tokens", "max_output_tokens")
_A_SAMPLE = re.compile(r"(response|reply|output|sample|generation|run|seed)?[ _-]?[\d.]+", re.I)
_AN_ANSWER = re.compile("answer|choice|letter|option|final", re.IGNORECASE)


def read(
    table: FileRows, places: Sequence[str], columns: Mapping[str, Any], where: Mapping[str, Any]
) -> SavedFile:
    """`table` has flat records, and `places` says where each one stands."""
    source, every = table.source, [record for _, record in table.rows]
    if not every:
        raise MedqaError(f"{source} holds no results.")
    if not (kept := places_matching(table, where, "model.where")):
        raise nothing_matches(source, every, where, "model.where")
    found = [every[place] for place in kept]
    layout = recognise(source, found, columns)
    replies = layout.replies
    if namesakes := table.repeated.get(replies.scored):
        raise MedqaError(
            f"{source}: columns {', '.join(map(str, namesakes))} are all named {replies.scored!r}. "
            f"Choose one by its number, as in model.columns.reply={namesakes[0]}."
        )
    telling = {replies.scored, *layout.ids, *layout.questions} - {RECORD_KEY, PANDAS_INDEX}
    if len(found) > 1 and telling.isdisjoint(found[-1]):  # a summary at the end
        found, kept = found[:-1], kept[:-1]
    numbers = _numbers(source, found, layout, columns)
    rows, problems = [], []
    for n, (place, record) in enumerate(zip((places[x] for x in kept), found, strict=True)):
        try:
            check_sizes(record)
            rows.append(_row(place, record, layout, {role: x[n] for role, x in numbers.items()}))
        except BadField as problem:
            problems.append((place, str(problem)))
    if problems:
        raise refusal(source, problems)
    roles = {
        "reply": "all it holds" if replies.scored == BARE_REPLY else replies.scored,
        "options": ", ".join(layout.options),
    }
    roles |= {"its own reading": layout.reading or "", "its own verdict": layout.verdict or ""}
    roles |= {role: layout.numbers[role] for role in numbers}
    candidates = (replies.scored, *replies.whole, *replies.readings)
    return SavedFile(
        source,
        table.format,
        rows,
        roles={role: name for role, name in roles.items() if name},
        question_fields=layout.questions,
        reply_candidates=[] if replies.is_certain else list(dict.fromkeys(candidates)),
        other_letters=layout.other_letters,
    )


def _numbers(
    source: str, records: Sequence[Record], layout: Layout, named: Mapping[str, Any]
) -> dict[str, list[Any]]:
    """By role, each row's confidence or count of tokens. None where its cell holds none."""
    found = {}
    for role, name in layout.numbers.items():
        cells = [record.get(name) for record in records]
        values: list[Any] = (
            _confidences(source, name, cells) if role == "confidence" else [*map(count_in, cells)]
        )
        if any(value is not None for value in values):
            found[role] = values
        elif role in named:
            kind = "confidence from 0 to 1 or to 100" if role == "confidence" else "count"
            raise MedqaError(
                f"{source}: {name!r}, which model.columns.{role} names, holds no {kind}."
            )
    return found


def _confidences(source: str, name: str, cells: Sequence[Any]) -> list[float | None]:
    if mixes_scales(cells):
        raise MedqaError(
            f"{source}: {name!r} mixes confidences up to 1 with others up to 100. Put them on one "
            "scale, or leave them unread with 'model.columns.confidence=[]'."
        )
    values = confidences_in(cells)
    if lost := sum(x is None and not is_empty(y) for x, y in zip(values, cells, strict=True)):
        said = f"{lost:,} cells of {name!r} are no confidence from 0 to 1 or to 100"
        warn("no_confidence", f"{said}, and are not read.")
    return values


def _row(place: str, record: Record, layout: Layout, numbers: Mapping[str, Any]) -> SavedRow:
    own = {short: _text(record, name) for short, name in layout.own.items() if short != "order"}
    has_failed = own.get("error") or layout.verdict in record or layout.reading in record
    if layout.replies.scored not in record and not has_failed:
        raise BadField(layout.replies.scored, "is missing")
    texts = _replies_in(layout.replies.scored, record.get(layout.replies.scored))
    reason = own.get("finishreason", "").strip() or None
    reason = "length" if str(reason).lower() in _CUT_OFF else reason
    read, written = numbers.get("prompt_tokens"), numbers.get("completion_tokens")
    replies = []
    for text in texts:
        replies.append(Reply(text, own.get("reasoning") or None, reason, read, written))
        read, written = read and 0, written and 0  # they are the row's, and so counted once
    judged = (layout.replies.scored, layout.reading, layout.verdict, *layout.own.values())
    return SavedRow(
        place,
        replies,
        texts={x: asked_in(record.get(x)) for x in (*layout.questions, *layout.other_texts)},
        ids={name: _text(record, name).strip().removesuffix(".0") for name in layout.ids},
        options=_options(record, layout.options),
        keys={name: record[name] for name in layout.keys if not is_empty(record.get(name))},
        verdict=_verdict(record, layout.verdict),
        reading=record.get(layout.reading or ""),
        confidence=numbers.get("confidence"),
        labels={
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in record.items()
            if isinstance(value, str | int | float) and len(str(value)) < 200
            if name not in (*judged, *layout.numbers.values()) or leaf(name) == "condition"
        },
        item_hash=own.get("itemhash", "").strip(),
        condition=own.get("condition", ""),
        order=_order(record.get(layout.own.get("order", ""))) if own.get("itemhash") else None,
    )


def _replies_in(name: str, value: Any) -> list[str]:
    """A list, or a mapping such as {response1: ..., response2: ...}, holds samples."""
    if is_empty(value):
        return [""]
    if (said := said_in(value)) is not None:
        return [as_text(name, said)]
    if isinstance(value, dict):
        value = {key: x for key, x in value.items() if not names_the_key(key)}
        if len(value) > 1 and not all(map(_A_SAMPLE.fullmatch, value)):
            if not any(map(_AN_ANSWER.search, value)):
                inner = first_few((f"{name}.{key}" for key in value), 5)
                raise BadField(
                    name, f"holds several texts; set model.columns.reply to one of {inner}"
                )
            return [as_text(name, json.dumps(value, ensure_ascii=False, default=str))]
        value = list(value.values())
    if isinstance(value, list):
        return [text for one in value for text in _replies_in(name, one)]
    return [as_text(name, value)]


def _text(record: Record, name: str) -> str:
    value = record.get(name)
    return "" if is_empty(value) or value is False else as_text(name, str(value))


def _options(record: Record, fields: Sequence[str]) -> Options | None:
    is_given = any(not is_empty(record.get(name)) for name in fields)
    return read_options(record, fields) if is_given else None


def _verdict(record: Record, name: str | None) -> bool | None:
    if name is None or is_blank(record.get(name)):
        return None
    if (word := str(record[name]).strip().casefold()) not in VERDICT_WORDS:
        raise BadField(name, "is neither true nor false")
    return VERDICT_WORDS[word]


def _order(letters: Any) -> tuple[int, ...] | None:
    if isinstance(letters, list) and set(map(str, letters)) == set(LETTERS[: len(letters)]):
        return tuple(map(LETTERS.index, letters))
    return None
