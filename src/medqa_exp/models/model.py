"""A model as protocols see it: the cache in front, and weights loaded only for what it lacks."""

from __future__ import annotations

import gc
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from medqa_exp.errors import MedqaError, Unsupported
from medqa_exp.models.cache import Cache
from medqa_exp.models.capabilities import SCORE, Embeddings, Likelihoods, Request
from medqa_exp.models.sources import Checkpoint, find_checkpoint
from medqa_exp.models.tokens import Encoder
from medqa_exp.progress import progress
from medqa_exp.settings import ModelSettings, digest

if TYPE_CHECKING:
    from medqa_exp.models.engine import Engine

T = TypeVar("T")
Entry = tuple[dict[str, Any], np.ndarray]  # what the cache holds for an input: facts and numbers
Entries = Iterator[list[tuple[int, Entry]]]

_METHOD = 1  # raise this when a change to tokens.py or engine.py changes a number
_loaded: dict[str, Engine] = {}  # the last model used, and no other


@dataclass(frozen=True)
class Traits:
    cannot_score: str | None  # the reason, unless it is a causal language model
    window: int | None  # None: the architecture has no limit
    has_chat_template: bool


class Model:
    """A `Scorer` and an `Embedder`."""

    def __init__(self, settings: ModelSettings, root: Path, cache: Cache) -> None:
        self.settings, self._cache = settings, cache
        self.name = settings.label or settings.id
        self.checkpoint = find_checkpoint(settings, root, cache)
        key = digest(
            "traits", _computed_with(), self.checkpoint.revisions, settings.trust_remote_code
        )
        self.traits = Traits(**cache.remember(key, lambda: _describe(self.checkpoint)))
        # float32 on every device: a lower precision is the user's to ask for.
        self.dtype = "float32" if settings.dtype == "auto" else settings.dtype
        self.window = min(filter(None, [self.traits.window, settings.max_length]), default=None)
        self.identity = [
            self.checkpoint.revisions,
            settings.trust_remote_code,
            self.dtype,
            self.window,
        ]
        self.work: dict[str, float] = dict.fromkeys(
            ("n_cached", "n_computed", "tokens_computed", "seconds_load", "seconds_model"), 0
        )
        self._notes: dict[str, set[str]] = defaultdict(set)

    def require(self, capability: str, *, chat: bool) -> None:
        if capability == SCORE and self.traits.cannot_score:
            raise Unsupported(
                f"{self.name} lacks {SCORE}: it is {self.traits.cannot_score}. Use protocol=probe."
            )
        if chat and not self.traits.has_chat_template:
            raise Unsupported(f"{self.name} has no chat template. Use another prompt.")

    @property
    def tags(self) -> dict[str, str]:
        """Where and how the numbers were computed."""
        return {"engine": "cache"} | {key: ", ".join(sorted(x)) for key, x in self._notes.items()}

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(_tokenizer(self.checkpoint), self.window)

    def score(self, requests: Sequence[Request]) -> list[Likelihoods]:
        return [
            Likelihoods(values.tolist(), facts["n_tokens"], facts["truncated"], facts["dropped"])
            for facts, values in self._through_cache("Scoring", requests, self._score)
        ]

    def embed(self, texts: Sequence[str]) -> Embeddings:
        entries = self._through_cache("Embedding", texts, self._embed)
        vectors = np.stack([vector for _, vector in entries])
        return Embeddings(vectors, [facts["truncated"] for facts, _ in entries])

    def _through_cache(
        self, task: str, inputs: Sequence[T], compute: Callable[[Engine, list[T]], Entries]
    ) -> list[Entry]:
        prefix = digest(task, _computed_with(), self.identity)
        keys = [digest(prefix, vars(x) if isinstance(x, Request) else x) for x in inputs]
        found = {key: _unpack(value) for key, value in self._cache.get(set(keys)).items()}
        missing = {key: x for key, x in zip(keys, inputs, strict=True) if key not in found}
        self.work["n_cached"] += len(found)
        self.work["n_computed"] += len(missing)
        if missing:
            engine, new_keys = self._engine(), list(missing)
            began, tokens_before = time.perf_counter(), engine.tokens_computed
            with progress(f"{task} with {self.name}", len(missing)) as advance:
                for batch in compute(engine, list(missing.values())):
                    entries = {new_keys[index]: entry for index, entry in batch}
                    for facts, values in entries.values():
                        facts["device"] = str(engine.device)
                        self._check_finite(values)
                    self._cache.put({key: _pack(entry) for key, entry in entries.items()})
                    found |= entries
                    advance(len(batch))
            self.work["seconds_model"] += time.perf_counter() - began
            self.work["tokens_computed"] += engine.tokens_computed - tokens_before
        self._notes["device"] |= {facts["device"] for facts, _ in found.values()}
        return [found[key] for key in keys]

    def _score(self, engine: Engine, requests: list[Request]) -> Entries:
        encoded = [self.encoder.request(request) for request in requests]
        inputs = [tokens for one in encoded for tokens in one.inputs]
        targets = [tokens for one in encoded for tokens in one.targets]
        places = [(i, j) for i, one in enumerate(encoded) for j in range(len(one.inputs))]
        sums: list[dict[int, float]] = [{} for _ in encoded]
        self._prepare(engine, inputs, targets)
        for batch in engine.score(inputs, targets):
            complete = []
            for index, value in batch:
                i, j = places[index]
                sums[i][j], one = value, encoded[i]
                if len(sums[i]) == len(one.inputs):
                    facts = {
                        "n_tokens": [len(tokens) for tokens in one.targets],
                        "truncated": one.truncated,
                        "dropped": one.examples_dropped,
                    }
                    complete.append((i, (facts, np.array([v for _, v in sorted(sums[i].items())]))))
            yield complete

    def _embed(self, engine: Engine, texts: list[str]) -> Entries:
        inputs, truncated = zip(*self.encoder.texts(texts), strict=True)
        self._prepare(engine, inputs)
        for batch in engine.embed(inputs):
            yield [(i, ({"truncated": truncated[i]}, vector)) for i, vector in batch]

    def _prepare(
        self, engine: Engine, inputs: Sequence[np.ndarray], targets: Sequence[np.ndarray] = ()
    ) -> None:
        """Check that the tokens are the model's own, and note the path that they will take."""
        size = getattr(engine.network.config.get_text_config(), "vocab_size", None)
        if size and max(tokens.max() for tokens in (*inputs, *targets)) >= size:
            raise MedqaError(
                f"The tokenizer gives ids beyond the {size} that {self.name} knows. "
                "Set model.tokenizer to the one that it was trained with."
            )
        obstacle = engine.obstacle(inputs)
        self._notes["engine"].add("plain" if obstacle else "shared")
        self._notes["threads"].add(str(engine.threads))
        if obstacle:
            self._notes["engine_reason"].add(obstacle)

    def _check_finite(self, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            fix = (
                "Use model.dtype=float32." if "16" in self.dtype else "Its weights may be damaged."
            )
            raise MedqaError(f"{self.name} gave a value that is not finite in {self.dtype}. {fix}")

    def _engine(self) -> Engine:
        began = time.perf_counter()
        from medqa_exp.models import loading
        from medqa_exp.models.engine import Engine

        device, causal = loading.choose_device(self.settings.device), not self.traits.cannot_score
        key = digest(
            self.checkpoint.revisions, self.checkpoint.trust_remote_code, self.dtype, device
        )
        if key not in _loaded:
            if _loaded:
                _loaded.clear()
                gc.collect()
            network = loading.load_network(
                self.checkpoint, with_head=causal, dtype=self.dtype, device=device
            )
            _loaded[key] = Engine(network, causal=causal)
        self.work["seconds_load"] += time.perf_counter() - began
        return _loaded[key]


@cache
def _computed_with() -> list[Any]:
    return [_METHOD, version("torch"), version("transformers")]


@lru_cache(maxsize=1)
def _describe(checkpoint: Checkpoint) -> dict[str, Any]:
    from medqa_exp.models import loading

    return loading.describe(checkpoint, _tokenizer(checkpoint))


@lru_cache(maxsize=1)
def _tokenizer(checkpoint: Checkpoint) -> Any:
    from medqa_exp.models import loading

    return loading.load_tokenizer(checkpoint)


def _pack(entry: Entry) -> bytes:
    facts, values = entry
    return json.dumps([facts, values.dtype.str]).encode() + b"\n" + values.tobytes()


def _unpack(packed: bytes) -> Entry:
    header, _, values = packed.partition(b"\n")
    facts, dtype = json.loads(header)
    return facts, np.frombuffer(values, dtype)
