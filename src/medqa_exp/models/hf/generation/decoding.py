"""Generating tokens, for many samples at once. Each prompt is read once for all its samples.

The loop is ours, so nothing in a checkpoint's `generation_config` can bear on a token.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import torch

from medqa_exp.base.caveats import warn
from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError
from medqa_exp.models.capabilities import not_finite
from medqa_exp.models.hf.generation.rows import DecoderRows, Path, Rows
from medqa_exp.models.hf.loading.placement import WAYS_TO_FIT, is_out_of_memory
from medqa_exp.models.hf.scoring import architectures
from medqa_exp.models.hf.scoring.encoder_decoder import EncoderDecoder
from medqa_exp.models.hf.scoring.engine import Engine
from medqa_exp.models.hf.scoring.tuning import Trial, centred

_MOST_ROWS = {"cpu": 64, "gpu": 512}
_FIRST_STRETCH = 512
_CACHE_BYTES = 3 * 2**30  # of a batch's keys and values, where the free memory is not known


@dataclass(eq=False)
class Draft:
    """One sample, which `Decoder.complete` fills in."""

    prompt: np.ndarray
    limit: int
    temperature: float = 0.0
    seed: int | None = None
    is_whole: Callable[[list[int]], bool] = lambda _: False
    tokens: list[int] = field(default_factory=list)
    finish_reason: str | None = None

    @property
    def text(self) -> tuple[int, ...]:
        return (*self.prompt.tolist(), *self.tokens)

    @property
    def next_stretch(self) -> int:
        """How many tokens to keep memory for. Most replies end long before a generous limit."""
        return min(self.limit - len(self.tokens), max(_FIRST_STRETCH, len(self.tokens)))

    def add(self, token: int) -> None:
        self.tokens.append(token)
        if self.is_whole(self.tokens):
            self.finish_reason = "stop"
        elif len(self.tokens) == self.limit:
            self.finish_reason = "length"


class Decoder:
    """Generation with one engine's network."""

    def __init__(self, engine: Engine, most_tokens: int | None = None) -> None:
        """`most_tokens` is the user's own limit on what goes through the network at once."""
        self.engine, self.network = engine, engine.network
        self.most_rows = min(_MOST_ROWS[engine.kind], engine.batch_tokens)
        self._most_tokens = most_tokens
        self.why_slower = ""  # than the fastest way that the architecture is known to allow
        self._bytes_a_token = 0

    @cached_property
    def path(self) -> Path:
        """The fastest way to run that agrees, in a trial, with reading each whole text alone."""
        engine, wanted, trial = self.engine, self._trial(Path.UNCACHED), Trial(self.engine)
        paths = [Path.MERGED] if engine.never_shared is None else []
        paths += [Path.PADDED] if engine.pads or not isinstance(engine, EncoderDecoder) else []
        for path in [*paths, Path.UNPADDED]:
            if (why := trial.failure(partial(self._trial, path), wanted)) is None:
                return path
            self.why_slower = f"a trial of the {path.value} way {why}"
        return Path.UNCACHED

    def complete(self, drafts: Sequence[Draft], window: int) -> Iterator[list[int]]:
        """Yield the places of the drafts that each step has finished."""
        path = self.path.value  # its trials set `why_slower`
        if self.why_slower:
            warn("slow_path", f"The model generates {path}, which is slower: {self.why_slower}.")
        places = {draft: place for place, draft in enumerate(drafts)}
        while paused := [draft for draft in drafts if draft.finish_reason is None]:
            if isinstance(self.engine, EncoderDecoder):  # a decoder's rows are never padded
                paused = [draft for draft in paused if len(draft.tokens) == len(paused[0].tokens)]
            # The longest first, so that a lack of memory shows at once.
            waiting = sorted(paused, key=lambda draft: (-len(text := draft.text), text))
            while waiting:
                size = self._batch_size(waiting[: self.most_rows + 1], window)
                batch, waiting = waiting[:size], waiting[size:]
                try:
                    for done in self._run(batch, is_alone=size == len(paused)):
                        yield [places[draft] for draft in done]
                except (RuntimeError, MemoryError) as error:
                    self._halve(error, size)

    def _halve(self, error: Exception, size: int) -> None:
        if not is_out_of_memory(error):
            raise error
        if size == 1:
            raise MedqaError(
                f"{self.engine.device} ran out of memory on one reply. Lower "
                f"protocol.max_new_tokens. {WAYS_TO_FIT}"
            ) from error
        self.most_rows = size // 2

    def _batch_size(self, drafts: list[Draft], window: int) -> int:
        """As many as fit, without parting a prompt's samples unless they alone are too many."""
        width, size, steps = len(drafts[0].text), 0, 0
        reach = architectures.padding_reach(self.network, window)
        for text, group in groupby(drafts, lambda draft: draft.text):
            same = list(group)
            steps = max(steps, *(draft.next_stretch for draft in same))
            room = self._cache_bytes() // max(1, self._bytes_a_token * (width + steps))
            if self._most_tokens and self._reads_at_once:
                room = min(room, self._most_tokens // width)
            room = max(1, min(room, self.most_rows))
            can_pad = self.path in (Path.MERGED, Path.PADDED) and width + steps <= reach
            if size + len(same) > room or not (can_pad or len(text) == width):
                return size or room
            size += len(same)
        return size

    @property
    def _reads_at_once(self) -> bool:
        """Whether all prompts of a batch go through the network together."""
        return self.path is not Path.MERGED and not isinstance(self.engine, EncoderDecoder)

    def _cache_bytes(self) -> int:
        if (device := self.engine.device).type != "cuda":
            return _CACHE_BYTES
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return (torch.cuda.mem_get_info(device)[0] + idle) // 2

    def _run(self, batch: list[Draft], *, is_alone: bool) -> Iterator[list[Draft]]:
        """One stretch. Drafts that outlast it, or most of the batch, wait for others like them."""
        texts = {text: place for place, text in enumerate(dict.fromkeys(x.text for x in batch))}
        rows = self._rows(self.path, list(texts), len(batch[0].tokens))
        steps = max(draft.next_stretch for draft in batch)
        logits, live = rows.begin([texts[draft.text] for draft in batch], steps), batch
        self.engine.tokens_computed += sum(map(len, texts))
        for steps_left in reversed(range(steps)):
            chosen = self._choose(logits, live)
            for draft, token in zip(live, chosen.tolist(), strict=True):
                draft.add(token)
            yield [draft for draft in live if draft.finish_reason]
            kept = _filling_gaps([draft.finish_reason is None for draft in live])
            live = [live[row] for row in kept]
            # A step with few rows costs about as much as reading a quarter of a batch's worth.
            to_reread = sum(len(draft.prompt) + len(draft.tokens) for draft in live)
            is_thin = 4 * len(live) <= len(batch) and 4 * to_reread < steps_left * self.most_rows
            if not live or not steps_left or (is_thin and not is_alone):
                return
            logits = rows.extend(kept, chosen[kept])
            self.engine.tokens_computed += len(live)

    def _rows(self, path: Path, texts: Sequence[Sequence[int]], written: int) -> Rows:
        if isinstance(self.engine, EncoderDecoder):
            return DecoderRows(self.engine, path, texts, written)
        return Rows(self.engine, path, texts)

    @torch.inference_mode()
    def _choose(self, logits: torch.Tensor, drafts: list[Draft]) -> torch.Tensor:
        """Gumbel's trick, with each token's own noise: a batch's rounding hardly ever moves it."""
        if not logits.amax(-1).isfinite().all():
            raise not_finite("The model", str(self.engine.precision).removeprefix("torch."))
        noise = torch.Generator(logits.device)
        for row, draft in zip(logits, drafts, strict=True):
            if draft.temperature:
                noise.manual_seed(int(digest(draft.seed, len(draft.tokens))[:15], 16))
                uniform = torch.rand(row.shape, generator=noise, device=row.device)
                row -= draft.temperature * uniform.log_().neg_().log_()
        return logits.argmax(-1)

    def _trial(self, path: Path) -> torch.Tensor:
        """The logits of two prompts, after a fan-out, two steps and a finished row."""
        ids = np.linspace(0, self.engine.vocabulary or 100, 22, dtype=np.int32)[1:-1]
        prompts, found = [ids[:9].tolist(), ids[9:14].tolist()], []
        together = path in (Path.MERGED, Path.PADDED)
        for some in [prompts] if together else [prompts[:1], prompts[1:]]:
            rows, places = self._rows(path, some, 0), list(range(len(some)))
            tokens = torch.as_tensor(ids[14:].reshape(3, 2), device=self.engine.device).long()
            rows.begin(places * 2, 3)
            rows.extend(list(range(2 * len(some))), tokens[0].repeat_interleave(len(some)))
            found.append(
                rows.extend([len(some) + x for x in places], tokens[1, :1].repeat(len(some)))
            )
            self._bytes_a_token = rows.bytes_a_token()
        return centred(torch.cat(found))


def _filling_gaps(stays: list[bool]) -> list[int]:
    """The rows that stay, in the order that moves the fewest."""
    count = sum(stays)
    spare = (row for row in range(count, len(stays)) if stays[row])
    return [row if stays[row] else next(spare) for row in range(count)]
