"""Answers that were made elsewhere, in a file, as a back end."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError, Unsupported
from medqa_exp.base.ordering import first_few
from medqa_exp.config.checks import check_encoding
from medqa_exp.config.keys import PATH
from medqa_exp.data.questions import Item
from medqa_exp.data.readers.rows import RowSource
from medqa_exp.models.capabilities import GENERATE, SCORE, Likelihoods, ModelInfo, Reply
from medqa_exp.models.saved.lm_eval import LmEvalLog
from medqa_exp.models.saved.table import ReplyTable
from medqa_exp.prompts import ReplyRequest, Request

if TYPE_CHECKING:
    from medqa_exp.models.cache import Cache

_IDS_SHOWN = 5


@dataclass
class Saved:
    """An `Archive`: a `Generator`, or with lm-eval's likelihoods a `Scorer`."""

    id: str = field(metadata=PATH)
    encoding: str | None = None
    is_made_elsewhere = True

    def __post_init__(self) -> None:
        check_encoding("model.encoding", self.encoding)
        self.tags = {"engine": "saved"}

    def open(self, root: Path, cache: Cache) -> ModelInfo:
        source = self._read(root)
        return ModelInfo(
            revision=str(source.sha256)[:40],
            source=source.name,
            lacks=(
                {GENERATE: "its file holds likelihoods. Use protocol=zero_shot."}
                if self._file.has_likelihoods
                else {SCORE: "its file holds replies. Use protocol=generate or cot."}
            ),
            has_chat_template=True,
            state=["saved", source.sha256, self.encoding],
            reuse="never",
        )

    def _read(self, root: Path) -> RowSource:
        from medqa_exp.data.readers.files import open_file

        path = root / Path(self.id).expanduser()
        source = open_file(path, "model.id", self.encoding, fewest_columns=2)
        rows = source.read()
        self._file = LmEvalLog(rows) if LmEvalLog.is_one(rows) else ReplyTable(rows)
        self.says_what_was_shown = (
            isinstance(self._file, ReplyTable) and not self._file.has_only_ids
        )
        for warning in rows.warnings:
            warn("saved_file", warning)
        return source

    def has_only_ids(self, root: Path) -> bool:
        self._read(root)
        return self._file.has_only_ids

    def sent_for(self, request: Request | ReplyRequest) -> NoReturn:
        raise MedqaError("model=saved sends no request: its answers were made elsewhere.")

    def expect(self, protocol: str, test: Sequence[Item], pool_ids: Collection[str]) -> None:
        if self._file.has_likelihoods and protocol != "zero_shot":
            raise Unsupported(f"The likelihoods in {self.id} run protocol=zero_shot alone.")
        self._found = self._file.answers_to(test, pool_ids)
        if missing := [item.id for item in test if item.id not in self._found]:
            shown = first_few(missing, _IDS_SHOWN)
            raise MedqaError(
                f"{self.id} has nothing for {len(missing)} of the {len(test)} questions: {shown}. "
                f"{self._file.if_missing}"
            )

    def saved_samples(self, item: Item) -> int:
        return len(self._found[item.id])

    def generate(self, requests: Sequence[ReplyRequest]) -> Iterator[dict[int, Reply]]:
        if isinstance(self._file, ReplyTable):
            self._file.refuse_unless_shown(requests)
        yield {i: self._found[x.item.id][x.sample] for i, x in enumerate(requests)}

    def score(self, requests: Sequence[Request]) -> Iterator[dict[int, Likelihoods]]:
        logged = [self._found[x.item.id] for x in requests]  # type: ignore[union-attr]
        if other := sum(a.context != b.context for a, b in zip(logged, requests, strict=True)):
            warn(
                "other_prompt",
                f"lm-eval's prompt differs from this cell's for {other} of {len(requests)} "
                "questions. If it had examples or a chat template, these are not zero_shot's "
                "scores.",
            )
        yield {i: Likelihoods(x.log_probs, [1] * len(x.log_probs)) for i, x in enumerate(logged)}
