"""A table of `item_id` and `reply`, such as a run's own replies.jsonl."""

from collections.abc import Collection, Sequence
from typing import Any

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import grouped
from medqa_exp.data.questions import Item, item_hash
from medqa_exp.data.readers.item_tables import by_item, plain_name
from medqa_exp.data.readers.rows import BadField, FileRows, as_text, is_blank
from medqa_exp.models.capabilities import Reply
from medqa_exp.prompts import ReplyRequest


class ReplyTable:
    has_likelihoods = False
    if_missing = "Add their rows, with an empty reply for no answer, or choose their subset."

    def __init__(self, rows: FileRows) -> None:
        self._file, self._rows = rows, by_item(rows, _parsed, "reply")
        self._by_id = {x[0].item_id: x for x in grouped(self._rows, lambda row: row.item_id)}
        self.has_only_ids = not any(row.item_hash for row in self._rows)

    def answers_to(self, test: Sequence[Item], pool_ids: Collection[str]) -> dict[str, Any]:
        """An id from outside the pool suggests another exam, or ids that count from 1."""
        outside = f"is not in the test pool, whose ids run from {min(pool_ids)} to {max(pool_ids)}"
        unknown = [rows[0] for item_id, rows in self._by_id.items() if item_id not in pool_ids]
        if unknown:
            raise self._file.refuse([(x.number, f"{x.item_id[:80]!r} {outside}") for x in unknown])
        return {item_id: [row.value[0] for row in rows] for item_id, rows in self._by_id.items()}

    def refuse_unless_shown(self, requests: Sequence[ReplyRequest]) -> None:
        """Each reply must have been given to exactly what its request shows."""
        asked = ((self._by_id[x.item.id][x.sample], item_hash(x.item)) for x in requests)
        others = [row for row, shown in asked if row.item_hash not in ("", shown)]
        if others:
            row = min(others, key=lambda row: row.number)
            raise MedqaError(
                f"{len(others)} replies in {self._file.source} were given to another text or other "
                f"options than this cell shows, as their item_hash says: the first is "
                f"{self._file.unit} {row.number}, {row.item_id}. Run the exam that they answer, "
                f"with condition={row.value[1][:100] or 'none'} and the keys that they were made "
                "under, such as condition.seed and protocol.shuffle."
            )


def _parsed(record: dict[str, Any]) -> tuple[Reply, str]:
    """The reply, and the name of its condition."""
    record = {plain_name(key): x for key, x in record.items()}
    if "reply" not in record:
        raise BadField("reply", "is missing")
    reply, reasoning, finish_reason, condition = (
        "" if is_blank(record.get(name)) else as_text(name, record[name])
        for name in ("reply", "reasoning", "finish_reason", "condition")
    )
    return Reply(reply, reasoning or None, finish_reason.strip() or None), condition
