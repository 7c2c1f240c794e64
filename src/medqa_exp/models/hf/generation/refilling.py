"""The fastest way to generate: one batch, which takes in new prompts as its replies end."""

import heapq
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import torch

from medqa_exp.models.hf.generation import pages
from medqa_exp.models.hf.generation.limits import Limits, tokens_that_fit
from medqa_exp.models.hf.generation.merged import MergedRows, Row, one_token
from medqa_exp.models.hf.generation.samples import Sample, extend
from medqa_exp.models.hf.scoring import architectures, attention
from medqa_exp.models.hf.scoring.engine import Engine
from medqa_exp.models.hf.scoring.tuning import Trial

_REFILL_AT = 7 / 8  # of the batch. Reading prompts costs a pass, so several go together.


class Refilling:
    def __init__(self, engine: Engine, limits: Limits) -> None:
        self._engine, self._limits = engine, limits
        self._longest = architectures.rope_switch(engine.network.config) or sys.maxsize

    @cached_property
    def why_no_flash(self) -> str | None:
        """How flash attention fails on pages, in an engine that has it."""
        sample = partial(pages.paged_sample, self._engine.device, self._engine.precision)
        return Trial(self._engine).flash_failure(sample) if self._engine.flash else None

    @property
    def flash(self) -> bool:
        return self._engine.flash and self.why_no_flash is None

    def takes(self, sample: Sample) -> bool:
        """A longer text would change how all positions of its batch are encoded."""
        return sample.length <= self._longest

    def run(self, samples: Sequence[Sample]) -> Iterator[list[Sample]]:
        """Yield the samples that each step has finished. Any that outgrow this run stay paused."""
        self._limits.rows_at_work = min(len(samples), self._limits.most_rows)
        rows = self._rows(self._pages_for(samples))
        waiting = deque(sorted(samples, key=lambda sample: sample.text.tobytes()))
        live, when_filled = dict[Sample, Row](), 0
        while True:
            while sum(rows.pages_to_grow(row, 1) for row in live.values()) > rows.pages.n_free:
                newest, row = live.popitem()  # it is read again when there is room
                rows.drop(row)
                waiting.appendleft(newest)
            logits = [rows.step([*live.values()], [x.tokens[-1] for x in live])] if live else []
            if len(live) <= _REFILL_AT * when_filled and (new := self._fill(rows, live, waiting)):
                logits.append(rows.read(new))
                when_filled = len(live)
            if not live:
                return
            yield extend(self._engine, list(live), torch.cat(logits))
            for sample in [x for x in live if x.finish_reason or not self.takes(x)]:
                rows.drop(live.pop(sample))

    def trial(self, prompts: Sequence[np.ndarray], tokens: Sequence[int]) -> torch.Tensor:
        """The logits of each prompt after two tokens, beside a row of its own that ends sooner."""
        rows = self._rows(2 * sum((len(x) + 2) // pages.page_size(self.flash) + 1 for x in prompts))
        added = [rows.add(prompt) for prompt in [*prompts, *prompts]]
        rows.read(added)
        rows.step(added, np.repeat(tokens[:2], len(prompts)).tolist())
        return rows.step(added[len(prompts) :], [tokens[2]] * len(prompts))

    def _fill(self, rows: MergedRows, live: dict[Sample, Row], waiting: deque[Sample]) -> list[Row]:
        """Move samples from `waiting` to `live`, while all have room for their next chunk."""
        room = rows.pages.n_free
        room -= sum(rows.pages_to_grow(row, sample.next_chunk) for sample, row in live.items())
        new = []
        while waiting and len(live) < self._limits.most_rows:
            room -= rows.pages_to_add(text := waiting[0].text, waiting[0].next_chunk)
            if room < 0:
                break
            new.append(rows.add(text))
            live[waiting.popleft()] = new[-1]
        return new

    def _pages_for(self, samples: Sequence[Sample]) -> int:
        """As many as a full batch could need or as fit, but enough for any one sample's chunk."""
        size = pages.page_size(self.flash)
        # One more than a batch, for the prompt that was read last.
        whole = (len(x.prompt) + x.limit for x in samples)
        wanted = sum(n + size for n in heapq.nlargest(self._limits.most_rows + 1, whole))
        fitting = tokens_that_fit(pages.bytes_a_token(self._one_token))
        return max(min(wanted, fitting), *(x.length + x.next_chunk + size for x in samples)) // size

    def _rows(self, n_pages: int) -> MergedRows:
        return MergedRows(self._engine, pages.Pages(self._one_token, n_pages, self.flash))

    @cached_property
    def _one_token(self) -> attention.Past:
        return one_token(self._engine)
