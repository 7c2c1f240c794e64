"""Answers that were made elsewhere, in a file, as a back end."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medqa_exp.base.errors import MedqaError, Unsupported
from medqa_exp.config.checks import check_encoding
from medqa_exp.data.questions import Item
from medqa_exp.data.readers.item_tables import by_item, plain_name
from medqa_exp.data.readers.rows import BadField, FileRows, as_text, is_blank
from medqa_exp.models.capabilities import GENERATE, SCORE, Likelihoods, ModelInfo, Reply
from medqa_exp.models.saved.lm_eval import LmEvalLog
from medqa_exp.prompts import ReplyRequest, Request

if TYPE_CHECKING:
    from medqa_exp.models.cache import Cache

log = logging.getLogger(__name__)

_IDS_SHOWN = 5


@dataclass
class Saved:
    """A `Generator`, or with lm-eval's likelihoods a `Scorer`."""

    id: str
    encoding: str | None = None

    def __post_init__(self) -> None:
        check_encoding("model.encoding", self.encoding)
        self.tags = {"engine": "saved"}

    def open(self, root: Path, cache: Cache) -> ModelInfo:
        from medqa_exp.data.readers.files import open_file

        path = root / Path(self.id).expanduser()
        source = open_file(path, "model.id", self.encoding, fewest_columns=2)
        rows = source.read()
        self._file = LmEvalLog(rows) if LmEvalLog.is_one(rows) else ReplyTable(rows)
        for warning in rows.warnings:
            log.warning(warning)
        return ModelInfo(
            revision=str(source.sha256)[:40],
            source=str(path),
            lacks=(
                {GENERATE: "its file holds likelihoods. Use protocol=zero_shot."}
                if self._file.has_likelihoods
                else {SCORE: "its file holds replies. Use protocol=generate or cot."}
            ),
            has_chat_template=True,
            state=["saved", source.sha256, self.encoding],
            reuse="never",
        )

    def expect(self, protocol: str, test: Sequence[Item], pool_ids: Collection[str]) -> None:
        if self._file.has_likelihoods and protocol != "zero_shot":
            raise Unsupported(f"The likelihoods in {self.id} run protocol=zero_shot alone.")
        self._found = self._file.answers_to(test, pool_ids)
        if missing := [item.id for item in test if item.id not in self._found]:
            shown = ", ".join(missing[:_IDS_SHOWN]) + ", ..." * (len(missing) > _IDS_SHOWN)
            raise MedqaError(
                f"{self.id} has nothing for {len(missing)} of the {len(test)} questions: {shown}. "
                f"{self._file.if_missing}"
            )

    def saved_samples(self, item: Item) -> int:
        return len(self._found[item.id])

    def generate(self, requests: Sequence[ReplyRequest]) -> Iterator[dict[int, Reply]]:
        yield {i: self._found[x.item.id][x.sample] for i, x in enumerate(requests)}

    def score(self, requests: Sequence[Request]) -> Iterator[dict[int, Likelihoods]]:
        logged = [self._found[x.item.id] for x in requests]  # type: ignore[union-attr]
        if other := sum(a.context != b.context for a, b in zip(logged, requests, strict=True)):
            log.warning(
                "lm-eval's prompt differs from this cell's for %d of %d questions. If it had "
                "examples or a chat template, these are not zero_shot's scores.",
                other,
                len(requests),
            )
        yield {i: Likelihoods(x.log_probs, [1] * len(x.log_probs)) for i, x in enumerate(logged)}


class ReplyTable:
    """Rows of `item_id` and `reply`, such as a run's own replies.jsonl."""

    has_likelihoods = False
    if_missing = "Add their rows, with an empty reply for no answer, or choose their subset."

    def __init__(self, rows: FileRows) -> None:
        self._rows, self._lines = rows, dict[str, int]()
        self._replies: dict[str, list[Reply]] = defaultdict(list)
        for number, item_id, reply in by_item(rows, _parsed, "reply"):
            self._lines.setdefault(item_id, number)
            self._replies[item_id].append(reply)

    def answers_to(self, test: Sequence[Item], pool_ids: Collection[str]) -> dict[str, Any]:
        """An id from outside the pool suggests another exam, or ids that count from 1."""
        ours = f"whose ids run from {min(pool_ids)} to {max(pool_ids)}"
        unknown = [(line, x) for x, line in self._lines.items() if x not in pool_ids]
        if unknown:
            raise self._rows.refuse(
                [(n, f"{x[:80]!r} is not in the test pool, {ours}") for n, x in unknown]
            )
        return self._replies


def _parsed(record: dict[str, Any]) -> Reply:
    record = {plain_name(key): x for key, x in record.items()}
    if "reply" not in record:
        raise BadField("reply", "is missing")
    reply, reasoning, finish_reason = (
        "" if is_blank(record.get(name)) else as_text(name, record[name])
        for name in ("reply", "reasoning", "finish_reason")
    )
    return Reply(reply, reasoning or None, finish_reason.strip() or None)
