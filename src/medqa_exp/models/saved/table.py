"""A table of `item_id` and `reply`, such as a run's own replies.jsonl."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from medqa_exp.data.questions import Item, item_hash
from medqa_exp.data.readers.item_tables import by_item, plain_name
from medqa_exp.data.readers.rows import BadField, FileRows, as_text, is_blank
from medqa_exp.models.capabilities import Reply


class ReplyTable:
    has_likelihoods = False
    if_missing = "Add their rows, with an empty reply for no answer, or choose their subset."

    def __init__(self, rows: FileRows) -> None:
        self._file, self._rows = rows, by_item(rows, _parsed, "reply")
        self.has_only_ids = not any(row.item_hash for row in self._rows)

    def answers_to(self, test: Sequence[Item], pool_ids: Collection[str]) -> dict[str, Any]:
        """An id from outside the pool suggests another exam, or ids that count from 1."""
        hashes = {item.id: item_hash(item) for item in test}
        outside = f"is not in the test pool, whose ids run from {min(pool_ids)} to {max(pool_ids)}"
        other = (
            "had another text or other options when it was answered, as its item_hash shows. "
            "Run the exam that it was answered on"
        )
        replies, problems = defaultdict(list), dict[str, tuple[int, str]]()
        for row in self._rows:
            if row.item_id not in pool_ids:
                problems.setdefault(row.item_id, (row.number, f"{row.item_id[:80]!r} {outside}"))
            elif row.item_hash and hashes.get(row.item_id, row.item_hash) != row.item_hash:
                problems.setdefault(row.item_id, (row.number, f"{row.item_id} {other}"))
            replies[row.item_id].append(row.value)
        if problems:
            raise self._file.refuse(list(problems.values()))
        return replies


def _parsed(record: dict[str, Any]) -> Reply:
    record = {plain_name(key): x for key, x in record.items()}
    if "reply" not in record:
        raise BadField("reply", "is missing")
    reply, reasoning, finish_reason = (
        "" if is_blank(record.get(name)) else as_text(name, record[name])
        for name in ("reply", "reasoning", "finish_reason")
    )
    return Reply(reply, reasoning or None, finish_reason.strip() or None)
