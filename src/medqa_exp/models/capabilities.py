"""What a protocol can ask of a model. Texts go in and numbers come out; no answer key does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np

SCORE = "score.options"
EMBED = "embed.text.pooled"


@dataclass(frozen=True)
class Request:
    """Continuations to score after one context."""

    context: str
    continuations: tuple[str, ...]
    # (context, continuation) pairs shown first. The earliest go if the window is too short.
    examples: tuple[tuple[str, str], ...] = ()
    chat: bool = False  # wrap the texts as turns of the model's chat template
    system: str | None = None


@dataclass(frozen=True)
class Likelihoods:
    """The answer to one request, in the order of its continuations."""

    log_probs: list[float]  # each summed over the continuation's tokens
    n_tokens: list[int]
    truncated: bool
    examples_dropped: int


@dataclass(frozen=True)
class Embeddings:
    vectors: np.ndarray  # a row for each text
    truncated: list[bool]


class Scorer(Protocol):
    def score(self, requests: Sequence[Request]) -> list[Likelihoods]:
        """Log-probabilities of continuations, over the whole vocabulary."""


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> Embeddings:
        """The mean of the last layer over each text's tokens."""
