"""What a back end is. Texts go in, and numbers or texts come out; no answer key does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from medqa_exp.base.errors import MedqaError
from medqa_exp.prompts import ReplyRequest, Request

if TYPE_CHECKING:
    import numpy as np

    from medqa_exp.models.cache import Cache

SCORE = "score.options"
EMBED = "embed.text.pooled"
VECTORS = "embed.text"  # of any kind, which is all that an embedder needs
GENERATE = "generate.text"


@dataclass(frozen=True)
class ModelInfo:
    """What is known of a model without its weights."""

    revision: str  # changes whenever the weights do
    source: str | None = None  # where they are, if `model.id` does not say it all
    lacks: Mapping[str, str] = field(default_factory=dict)  # capability -> why this model lacks it
    has_chat_template: bool = False
    window: int | None = None  # None: no limit
    window_is_lowered: bool = False
    dtype: str | None = None
    cards: Sequence[tuple[str, str | None]] = ()  # hub id or folder, and revision; its own first
    state: Sequence[Any] = ()  # in place of `revision` in the identity: all that decides a number
    libraries: Sequence[str] = ()  # their versions, and all else that is in the cache's keys alone
    stamp: str = ""  # what was stored under another stamp is computed again
    reuse: Literal["always", "on_resume", "never"] = "always"  # of what the cache holds
    quantization: str | None = None
    is_router: bool = False  # its answers may come from several models

    @property
    def is_pinned(self) -> bool:
        """False where the same settings may meet other weights tomorrow."""
        return self.reuse != "on_resume"


@dataclass(frozen=True)
class Likelihoods:
    """The answer to one request, in the order of its continuations."""

    log_probs: list[float]  # each summed over the continuation's tokens
    n_tokens: list[int]
    truncated: bool = False
    examples_dropped: int = 0
    nested: Sequence[Sequence[int]] = ()  # pairs (i, j): the tokens of i begin those of j
    served_as: Sequence[str] = ()  # the server's name for the model, in each of its answers
    passages_dropped: int = 0


def not_finite(name: str, dtype: str) -> MedqaError:
    fix = "Use model.dtype=float32." if "16" in dtype else "Its weights may be damaged."
    return MedqaError(f"{name} gave a value that is not finite in {dtype}. {fix}")


def nested_pairs(continuations: Sequence[list[Any]]) -> list[tuple[int, int]]:
    """`Likelihoods.nested`, from each continuation's tokens."""
    pairs = permutations(enumerate(continuations), 2)
    return [(i, j) for (i, a), (j, b) in pairs if len(a) < len(b) and b[: len(a)] == a]


@dataclass(frozen=True)
class Embedding:
    vector: np.ndarray
    truncated: bool = False
    served_as: str | None = None  # the server's name for the model


@dataclass(frozen=True)
class Reply:
    """What a model wrote. Thinking in tags may stay in the text."""

    text: str
    reasoning: str | None = None
    finish_reason: str | None = "stop"  # "length": cut off; "content_filter": refused by a filter
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    truncated: bool = False  # the prompt lost its start
    warnings: Sequence[str] = ()  # given by every run that uses this reply
    served_as: str | None = None  # the server's name for the model
    examples_dropped: int = 0
    passages_dropped: int = 0
    sampler: str | None = None  # where a back end has several ways from a seed to a token


def tokens_of(replies: Sequence[Reply], suffix: str = "") -> dict[str, float]:
    """The sums of tokens that every reply has a count for."""
    tokens: dict[str, list[Any]] = {
        f"tokens_prompt{suffix}": [reply.prompt_tokens for reply in replies],
        f"tokens_generated{suffix}": [reply.reply_tokens for reply in replies],
    }
    return {name: sum(numbers) for name, numbers in tokens.items() if None not in numbers}


class Backend(Protocol):
    """A dataclass whose fields are its `model.*` keys, with a method for each capability.

    Those methods yield dicts from an input's place to its answer, in any order, and each dict is
    stored at once. A back end may also keep the dicts `metrics` and `tags`, which are logged, and
    a `version`, to be raised when a change to its code moves a number.
    """

    def open(self, root: Path, cache: Cache) -> ModelInfo:
        """Find the model, and load no weights: the cache may hold every answer."""


@runtime_checkable
class Scorer(Protocol):
    def score(self, requests: Sequence[Request]) -> Iterable[Mapping[int, Likelihoods]]:
        """Log-probabilities of continuations, over the whole vocabulary."""


@runtime_checkable
class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> Iterable[Mapping[int, Embedding]]:
        """One vector for each text."""


@runtime_checkable
class Generator(Protocol):
    """It may also have `stands(reply, request, limit)`: whether a cached reply, which was made
    under that limit on its tokens, answers the request. Without it, only an equal limit does.
    """

    def generate(self, requests: Sequence[ReplyRequest]) -> Iterable[Mapping[int, Reply]]:
        """One reply to each request."""


CAPABILITIES: dict[str, type] = {
    SCORE: Scorer,
    EMBED: Embedder,
    VECTORS: Embedder,
    GENERATE: Generator,
}
