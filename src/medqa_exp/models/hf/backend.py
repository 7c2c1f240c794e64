"""A transformers checkpoint as a back end. Nothing heavy is imported before it is needed."""

from __future__ import annotations

import gc
import logging
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medqa_exp.digest import digest
from medqa_exp.errors import MedqaError, Unsupported, expect
from medqa_exp.models.capabilities import SCORE, Embedding, Likelihoods, ModelInfo
from medqa_exp.prompts import Request

if TYPE_CHECKING:
    import numpy as np

    from medqa_exp.models.cache import Cache
    from medqa_exp.models.hf.engine import Engine
    from medqa_exp.models.hf.tokens import WindowedTokenizer

log = logging.getLogger(__name__)

DTYPES = ("auto", "float32", "float64", "bfloat16", "float16")
# Raise this when a fix moves the numbers of some models only: what is stored is then checked.
_FIXES = 1
_loaded: dict[str, tuple[Engine, list[str]]] = {}  # the last model used, with its warnings


@dataclass
class HuggingFace:
    """A `Scorer` and an `Embedder`."""

    id: str
    revision: str | None = None
    tokenizer: str | None = None
    base: str | None = None
    max_length: int | None = None
    device: str = "auto"
    dtype: str = "auto"
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        length, device = self.max_length, re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device)
        expect(length is None or length > 0, "model.max_length", length, "1 or more")
        expect(device, "model.device", self.device, "auto, cpu, mps, cuda or cuda:N")
        expect(self.dtype in DTYPES, "model.dtype", self.dtype, "one of " + ", ".join(DTYPES))
        self.metrics: dict[str, float] = {"tokens_computed": 0, "seconds_load": 0}
        self.tags: dict[str, str] = {}

    def open(self, root: Path, cache: Cache) -> ModelInfo:
        from medqa_exp.models.hf.checkpoint import find_checkpoint

        self._checkpoint = checkpoint = find_checkpoint(self, root, cache)
        top, libraries = checkpoint.top, _libraries()
        # The files' names tell a whole download from a partial one of the same commit.
        mark = digest(_FIXES, [source.small_files() for source in checkpoint.sources])[:16]
        key = digest("facts", libraries, checkpoint.revisions, self.trust_remote_code, mark)
        facts = cache.remember(key, self._describe)
        self._cache, self._warnings_key = cache, digest("warnings", key)
        for warning in [*facts["warnings"], *(cache.recall(self._warnings_key) or ())]:
            log.warning(warning)
        window = min(filter(None, [facts["window"], self.max_length]), default=None)
        if self.max_length not in (None, window):
            log.warning("model.max_length cannot raise the window of %d tokens.", window)
        # float32 on every device: a lower precision is the user's to ask for.
        self._dtype = "float32" if self.dtype == "auto" else self.dtype
        self._window, self._causal = window, not facts["cannot_score"]
        return ModelInfo(
            revision=top.revision,
            source=top.name if top.on_hub else str(top.folder),
            lacks={} if self._causal else {SCORE: _use_the_probe(facts["cannot_score"])},
            has_chat_template=facts["has_chat_template"],
            window=window,
            window_is_lowered=window != facts["window"],
            dtype=self._dtype,
            cards=[
                (top.name, top.revision if top.on_hub else None),
                (checkpoint.weights.name, None),
            ],
            state=[checkpoint.revisions, self.trust_remote_code, self._dtype, window],
            libraries=libraries,
            mark=mark,
        )

    def score(self, requests: Sequence[Request]) -> Iterator[dict[int, Likelihoods]]:
        tokenized = [self.windowed.request(request) for request in requests]
        inputs = [tokens for one in tokenized for tokens in one.inputs]
        targets = [tokens for one in tokenized for tokens in one.targets]
        places = [(i, j) for i, one in enumerate(tokenized) for j in range(len(one.inputs))]
        sums: list[dict[int, float]] = [{} for _ in tokenized]
        engine = self._engine_for(inputs, targets)
        if engine.sees_the_future:
            why = _use_the_probe("no causal model, since its logits depend on later tokens")
            raise Unsupported(f"{self.id} lacks {SCORE}: {why}")
        for batch in self._counted(engine, engine.score(inputs, targets)):
            complete = {}
            for index, value in batch:
                i, j = places[index]
                sums[i][j] = value
                if len(sums[i]) == len(tokenized[i].inputs):
                    complete[i] = tokenized[i].answered([x for _, x in sorted(sums[i].items())])
            yield complete

    def embed(self, texts: Sequence[str]) -> Iterator[dict[int, Embedding]]:
        inputs, truncated = zip(*self.windowed.texts(texts), strict=True)
        engine = self._engine_for(inputs)
        for batch in self._counted(engine, engine.embed(inputs)):
            yield {i: Embedding(vector, truncated[i]) for i, vector in batch}

    @cached_property
    def windowed(self) -> WindowedTokenizer:
        """The model's tokenizer, fitting texts to its window."""
        from medqa_exp.models.hf import loading, tokens

        return tokens.WindowedTokenizer(loading.load_tokenizer(self._checkpoint)[0], self._window)

    def _describe(self) -> dict[str, Any]:
        from medqa_exp.models.hf.description import describe

        return describe(self._checkpoint)

    def _counted(self, engine: Engine, batches: Iterator[Any]) -> Iterator[Any]:
        before = engine.tokens_computed
        yield from batches
        self.metrics["tokens_computed"] += engine.tokens_computed - before

    def _engine_for(self, inputs: Sequence[np.ndarray], targets: Sequence[Any] = ()) -> Engine:
        """Check that the tokens are the model's own, and note the path that they will take."""
        engine = self._engine()
        if engine.vocabulary and max(x.max() for x in (*inputs, *targets)) >= engine.vocabulary:
            raise MedqaError(
                f"The tokenizer gives ids beyond the {engine.vocabulary} that {self.id} knows. "
                "Set model.tokenizer to the one that it was trained with."
            )
        reason = engine.why_not_shared(inputs) or ""
        self.tags = {"engine": "plain" if reason else "shared", "engine_reason": reason}
        self.tags |= {"device": str(engine.device), "threads": str(engine.threads)}
        return engine

    def _engine(self) -> Engine:
        began = time.perf_counter()
        from medqa_exp.models.hf import loading
        from medqa_exp.models.hf.engine import Engine

        device = loading.choose_device(self.device)
        key = digest(self._warnings_key, self._dtype, device)
        if key not in _loaded:
            if _loaded:
                _loaded.clear()
                gc.collect()
            network, warnings = loading.load_network(
                self._checkpoint, with_head=self._causal, dtype=self._dtype, device=device
            )
            _loaded[key] = Engine(network, causal=self._causal), warnings
        engine, warnings = _loaded[key]
        if warnings:  # a run that the cache serves must give them too
            self._cache.remember(self._warnings_key, lambda: warnings)
        for warning in warnings:
            log.warning(warning)
        self.metrics["seconds_load"] += time.perf_counter() - began
        return engine


def _use_the_probe(kind: str) -> str:
    return f"it is {kind}. Use protocol=probe."


@cache
def _libraries() -> list[str]:
    return [version("torch"), version("transformers")]
