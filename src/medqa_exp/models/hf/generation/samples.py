"""A reply in the making, and the choice of its next token."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from medqa_exp.base.digest import digest
from medqa_exp.models.capabilities import not_finite
from medqa_exp.models.hf.scoring.engine import Engine

_FIRST_CHUNK = 512
_BITS = 23  # of a uniform draw, so that float32 holds it exactly


@dataclass(eq=False)
class Sample:
    """A prompt and its reply so far, which `Decoder.complete` fills in."""

    prompt: np.ndarray
    limit: int
    temperature: float = 0.0
    seed: int | None = None
    has_ended: Callable[[list[int]], bool] = lambda _: False
    tokens: list[int] = field(default_factory=list)
    finish_reason: str | None = None

    @property
    def text(self) -> np.ndarray:
        return np.append(self.prompt, self.tokens).astype(np.int32)

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.tokens)

    @property
    def next_chunk(self) -> int:
        """How many tokens to keep memory for. Most replies end long before a generous limit."""
        return min(self.limit - len(self.tokens), max(_FIRST_CHUNK, len(self.tokens)))

    def add(self, token: int) -> None:
        self.tokens.append(token)
        if self.has_ended(self.tokens):
            self.finish_reason = "stop"
        elif len(self.tokens) == self.limit:
            self.finish_reason = "length"


@torch.inference_mode()
def extend(engine: Engine, samples: Sequence[Sample], logits: torch.Tensor) -> list[Sample]:
    """Add a token to each sample, by its row of the logits. Gives the samples that have ended."""
    top, tokens = logits.max(-1)
    if any(sample.temperature for sample in samples):
        draw = _drawn_row_by_row if engine.kind == "cpu" else _drawn_at_once
        tokens = draw(engine, samples, logits)
    chosen = tokens.where(top.isfinite(), -1).tolist()  # the step's one wait for a GPU
    if -1 in chosen:
        raise not_finite("The model", str(engine.precision).removeprefix("torch."))
    for sample, token in zip(samples, chosen, strict=True):
        sample.add(token)
    return [sample for sample in samples if sample.finish_reason]


# Both draw by the Gumbel-max trick, which a batch's rounding hardly ever moves. A change to what a
# seed gives must rename the `sampler` in transformer.py, or the cache would mix two kinds of draws.


def _drawn_row_by_row(
    _engine: Engine, samples: Sequence[Sample], logits: torch.Tensor
) -> torch.Tensor:
    generator, noise = torch.Generator(), torch.empty(logits.shape[1])
    for row, sample in zip(logits, samples, strict=True):
        if sample.temperature:
            generator.manual_seed(int(digest(sample.seed, len(sample.tokens))[:15], 16))
            row.sub_(
                noise.uniform_(generator=generator).log_().neg_().log_().mul_(sample.temperature)
            )
    return logits.argmax(-1)


def _drawn_at_once(engine: Engine, samples: Sequence[Sample], logits: torch.Tensor) -> torch.Tensor:
    """For a GPU, on which a generator for each row would launch more kernels than the network.

    With the vocabulary laid out as a square, it draws a line by its total probability and then a
    token of that line. That needs so little noise that a hash can give it, alike for every card.
    """
    temperatures = engine.tensor(np.array([float(x.temperature) for x in samples]))
    top, likeliest = logits.max(-1)
    logits = (logits - top[:, None]).div_(temperatures[:, None].clamp(min=1e-30))
    side = math.isqrt(logits.shape[1] - 1) + 1
    square = torch.nn.functional.pad(logits, (0, side**2 - logits.shape[1]), value=-math.inf)
    square = square.view(-1, side, side)
    hashes = (hashlib.shake_128(f"{x.seed} {len(x.tokens)}".encode()) for x in samples)
    bits = np.frombuffer(b"".join(x.digest(2 * side * 4) for x in hashes), "<u4") >> (32 - _BITS)
    uniform = engine.tensor((bits.reshape(-1, 2, side) + 0.5) / 2**_BITS)
    for_lines, for_tokens = (-(-uniform.log()).log()).unbind(1)
    lines = (square.logsumexp(-1) + for_lines).argmax(-1)
    line = square.take_along_dim(lines[:, None, None], 1)[:, 0]
    return (lines * side + (line + for_tokens).argmax(-1)).where(temperatures > 0, likeliest)
