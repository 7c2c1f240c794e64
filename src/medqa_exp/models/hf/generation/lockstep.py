"""Generating batch by batch in the network's own cache, where rows start together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch

from medqa_exp.models.hf.generation.limits import Limits, tokens_that_fit
from medqa_exp.models.hf.generation.rows import DecoderRows, Path, Rows
from medqa_exp.models.hf.generation.samples import Sample, extend
from medqa_exp.models.hf.scoring import architectures
from medqa_exp.models.hf.scoring.encoder_decoder import EncoderDecoder
from medqa_exp.models.hf.scoring.engine import Engine


class Lockstep:
    def __init__(self, engine: Engine, limits: Limits, path: Path) -> None:
        self._engine, self._limits, self._path = engine, limits, path
        self._bytes_a_token = Counter[torch.device]()  # which the trial measures

    def run(self, samples: Sequence[Sample], window: int) -> Iterator[list[Sample]]:
        """Yield the samples that each step has finished. Any that outlast a batch stay paused."""
        if isinstance(self._engine, EncoderDecoder):  # a decoder's rows are never padded
            samples = [x for x in samples if len(x.tokens) == len(samples[0].tokens)]
        # The longest first, so that a lack of memory shows at once.
        waiting = sorted(samples, key=lambda sample: (-sample.length, _key(sample)))
        while waiting:
            size = self._batch_size(waiting[: self._limits.most_rows + 1], window)
            batch, waiting, self._limits.rows_at_work = waiting[:size], waiting[size:], size
            yield from self._run(batch, is_alone=size == len(samples))

    def trial(self, prompts: Sequence[np.ndarray], tokens: Sequence[int]) -> torch.Tensor:
        """The logits of each prompt after two tokens, beside a row of its own that ends sooner."""
        found = []
        for some in [prompts] if self._path is Path.PADDED else [[x] for x in prompts]:
            rows, count = self._rows(some, 0), len(some)
            rows.prefill([*range(count)] * 2)
            rows.step([*range(2 * count)], np.repeat(tokens[:2], count).tolist())
            found.append(rows.step([*range(count, 2 * count)], [tokens[2]] * count))
            self._bytes_a_token = rows.bytes_a_token()
        return torch.cat(found)

    def _batch_size(self, samples: list[Sample], window: int) -> int:
        """How many of these fit one batch. A prompt's samples stay together if they can."""
        limits, width, size, steps = self._limits, samples[0].length, 0, 0
        reach = architectures.padding_reach(self._engine.network, window)
        cache_tokens = tokens_that_fit(self._bytes_a_token)
        for _, group in groupby(samples, _key):
            same = list(group)
            steps = max(steps, *(sample.next_chunk for sample in same))
            room = cache_tokens // (width + steps)
            # An encoder reads a batch's prompts a few at a time.
            if limits.most_tokens and not isinstance(self._engine, EncoderDecoder):
                room = min(room, limits.most_tokens // width)
            room = max(1, min(room, limits.most_rows))
            can_pad = self._path is Path.PADDED and width + steps <= reach
            if size + len(same) > room or not (can_pad or same[0].length == width):
                return size or room
            size += len(same)
        return size

    def _run(self, batch: list[Sample], *, is_alone: bool) -> Iterator[list[Sample]]:
        """Generate one chunk. Samples that outlast it, or most of the batch, go on in another."""
        texts = {_key(sample): sample.text for sample in batch}
        places = {key: place for place, key in enumerate(texts)}
        rows = self._rows(list(texts.values()), len(batch[0].tokens))
        logits, live = rows.prefill([places[_key(sample)] for sample in batch]), batch
        for steps_left in reversed(range(max(sample.next_chunk for sample in batch))):
            yield extend(self._engine, live, logits)
            kept = [row for row, sample in enumerate(live) if sample.finish_reason is None]
            live = [live[row] for row in kept]
            # A step with few rows costs about as much as reading a quarter of a batch's worth.
            is_cheaper = 4 * sum(x.length for x in live) < steps_left * self._limits.most_rows
            is_thin = 4 * len(live) <= len(batch) and is_cheaper
            if not live or not steps_left or (is_thin and not is_alone):
                return
            logits = rows.step(kept, [sample.tokens[-1] for sample in live])

    def _rows(self, texts: Sequence[np.ndarray], written: int) -> Rows:
        if isinstance(self._engine, EncoderDecoder):
            return DecoderRows(self._engine, self._path, texts, written)
        return Rows(self._engine, self._path, texts)


def _key(sample: Sample) -> bytes:
    return sample.text.tobytes()
