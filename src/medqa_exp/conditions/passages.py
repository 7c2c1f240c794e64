"""Retrieved passages before the question."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from medqa_exp.base.errors import expect
from medqa_exp.conditions import Asking
from medqa_exp.conditions.files import read_file, refuse_other_ids
from medqa_exp.config.checks import check_encoding
from medqa_exp.config.keys import PATH
from medqa_exp.data.layout.printed import looks_printed, read_printed
from medqa_exp.data.questions import Question, item_hash
from medqa_exp.data.readers.item_tables import by_item, plain_name
from medqa_exp.data.readers.rows import BadField, as_text, is_blank
from medqa_exp.data.subset import Exam
from medqa_exp.models.capabilities import EMBED

_TEXT_FIELDS = ("passage", "text", "content")


@dataclass
class Passages:
    file: str = field(metadata=PATH)
    top_k: int | None = 5
    encoding: str | None = None

    def __post_init__(self) -> None:
        expect(self.top_k is None or self.top_k > 0, "condition.top_k", self.top_k, "1 or more")
        check_encoding("condition.encoding", self.encoding)

    def why_not(self, asking: Asking) -> str | None:
        return "a probe's head has learnt no passages." if asking.capability == EMBED else None

    def open(self, root: Path, exam: Exam) -> str:
        file, sha256 = read_file(root, self.file, self.encoding, fewest_columns=2)
        rows = by_item(file, _passages)
        refuse_other_ids(file, [(row.number, row.item_id) for row in rows], exam)
        hashes = {one.item.id: item_hash(one.item) for one in exam.test}
        self._found, problems = defaultdict[str, list[str]](list), []
        for row in rows:
            texts, is_list = row.value
            if is_list and row.item_id in self._found:
                problems.append((row.number, f"{row.item_id} has passages above too"))
            elif row.item_hash not in ("", hashes.get(row.item_id, row.item_hash)):
                problems.append((row.number, f"its item_hash is not that of {row.item_id}"))
            self._found[row.item_id] += texts
        if problems:
            raise file.refuse(problems)
        return sha256

    def apply(self, question: Question) -> Question | None:
        if question.item.id not in self._found:
            return None
        passages = tuple(self._found[question.item.id][: self.top_k])
        return replace(question, item=replace(question.item, passages=passages))


def _passages(record: dict[str, Any]) -> tuple[list[str], bool]:
    """A row's passages, and whether it has them as a list."""
    fields = {plain_name(name): value for name, value in record.items()}
    if "passages" not in fields:
        return _given([_text(fields, "passage")]), False
    found = fields["passages"]
    if isinstance(found, str) and (looks_printed(found) or found.strip() == "[]"):
        found = read_printed("passages", found)
        if found is None:
            raise BadField("passages", "cannot be read as a printed list of up to 100 passages")
    listed = found if isinstance(found, list) else [found]
    return _given([_text(one, "passages") for one in listed]), True


def _text(passage: Any, name: str) -> str:
    if not isinstance(passage, dict):
        return "" if is_blank(passage) else as_text(name, passage).strip()
    fields = {plain_name(key): value for key, value in passage.items()}
    if not (known := [key for key in _TEXT_FIELDS if key in fields]):
        raise BadField(name, "is missing" if name == "passage" else "holds an object with no text")
    return "\n".join(_given([_text(fields.get("title"), name), _text(fields[known[0]], name)]))


def _given(texts: list[str]) -> list[str]:
    return [text for text in texts if text]
