"""A model as protocols see it: the cache in front of a back end."""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError, Unsupported
from medqa_exp.base.progress import progress
from medqa_exp.data.questions import Item
from medqa_exp.models.cache import Cache
from medqa_exp.models.capabilities import CAPABILITIES, Likelihoods, ModelInfo, Reply, not_finite
from medqa_exp.models.entries import Entry, entry_of, reply_of
from medqa_exp.models.lookup import Lookup, ReplyLookup
from medqa_exp.models.silence import IsSilent
from medqa_exp.prompts import ReplyRequest, Request, key_of

log = logging.getLogger(__name__)

Compute = Callable[[list[Any]], Iterable[Mapping[int, Entry]]]
_SPOT_CHECKS = 8


@dataclass(frozen=True)
class Embeddings:
    vectors: np.ndarray  # a row for each text
    truncated: list[bool]


class CachedModel:
    """Asks its back end only for what the cache lacks. `key` is all that decides an answer."""

    def __init__(
        self, name: str, backend: Any, info: ModelInfo, cache: Cache, key: Any, *, resume: bool
    ) -> None:
        self.name, self.backend, self.info = name, backend, info
        self._cache, self._key = (Cache(None) if info.reuse == "never" else cache), key
        self._reuses = resume or info.reuse == "always"
        self._devices: set[str] = set()
        self._names: set[str] = set()  # of the model, in a server's answers
        self._counts: dict[str, float] = {"n_cached": 0, "n_computed": 0, "seconds_model": 0}

    def require(self, capability: str, *, chat: bool) -> None:
        """Raise `Unsupported` unless the model can do this."""
        if capability not in CAPABILITIES or not isinstance(self.backend, CAPABILITIES[capability]):
            raise Unsupported(f"{self.name} lacks {capability}: its back end has no such method.")
        if why := self.info.lacks.get(capability):
            raise Unsupported(f"{self.name} lacks {capability}: {why}")
        if chat and not self.info.has_chat_template:
            raise Unsupported(f"{self.name} has no chat template. Use another prompt.")

    def expect(self, protocol: str, test: Sequence[Item], pool_ids: Collection[str]) -> None:
        """Answers made elsewhere must belong to this protocol and these questions."""
        if hasattr(self.backend, "expect"):
            self.backend.expect(protocol, test, pool_ids)

    def saved_samples(self, item: Item) -> int | None:
        """How many replies to it were made elsewhere; None for a model that makes its own."""
        return self.backend.saved_samples(item) if hasattr(self.backend, "saved_samples") else None

    @property
    def metrics(self) -> dict[str, float]:
        """The work that was done, and the work that was spared."""
        return getattr(self.backend, "metrics", {}) | self._counts

    @property
    def tags(self) -> dict[str, str]:
        """Where and how the numbers were computed."""
        how = (
            getattr(self.backend, "tags", {}) if self._counts["n_computed"] else {"engine": "cache"}
        )
        names = {"served_as": ", ".join(sorted(self._names))} if self._names else {}
        return how | names | {"device": ", ".join(sorted(self._devices - {""}))}

    def score(self, requests: Sequence[Request]) -> list[Likelihoods]:
        return [
            Likelihoods(
                x.tolist(), f["n_tokens"], f["truncated"], f["dropped"], f.get("nested", ())
            )
            for f, x in self._through_cache("Scoring", requests, self._score)
        ]

    def embed(self, texts: Sequence[str]) -> Embeddings:
        entries = self._through_cache("Embedding", texts, self._embed)
        vectors = np.stack([vector for _, vector in entries])
        return Embeddings(vectors, [facts["truncated"] for facts, _ in entries])

    def generate(
        self, requests: Sequence[ReplyRequest], *, is_silent: IsSilent | None = None
    ) -> list[Reply]:
        """With `is_silent`, it stops as soon as that holds for most replies."""
        stands = None if self.info.reuse == "never" else getattr(self.backend, "stands", None)
        kind = partial(ReplyLookup, stands=stands, is_silent=is_silent)
        replies = list(
            map(reply_of, self._through_cache("Generating", requests, self._generate, kind))
        )
        for warning in sorted({warning for reply in replies for warning in reply.warnings}):
            log.warning(warning)
        return replies

    def _generate(self, requests: list[ReplyRequest]) -> Iterator[dict[int, Entry]]:
        for batch in self.backend.generate(requests):
            yield {index: entry_of(reply) for index, reply in batch.items()}

    def _score(self, requests: list[Request]) -> Iterator[dict[int, Entry]]:
        def entry(one: Likelihoods) -> Entry:
            facts = {"n_tokens": list(map(int, one.n_tokens)), "truncated": bool(one.truncated)}
            facts |= {"dropped": one.examples_dropped, "nested": one.nested}
            facts |= {"served_as": sorted(set(one.served_as))} if one.served_as else {}
            return facts, np.array(one.log_probs, float)

        for batch in self.backend.score(requests):
            if any(len(x.log_probs) != len(requests[i].continuations) for i, x in batch.items()):
                raise MedqaError(f"{self.name} did not give one score for each continuation.")
            yield {index: entry(one) for index, one in batch.items()}

    def _embed(self, texts: list[str]) -> Iterator[dict[int, Entry]]:
        for batch in self.backend.embed(texts):
            yield {i: ({"truncated": x.truncated}, np.asarray(x.vector)) for i, x in batch.items()}

    def _through_cache(
        self,
        task: str,
        inputs: Sequence[Any],
        compute: Compute,
        kind: Callable[..., Lookup] = Lookup,
    ) -> list[Entry]:
        prefix = digest(task, *self._key)
        lookup = kind(self._cache, inputs, lambda x: digest(prefix, self._key_of(x)))
        found = self._vetted(lookup.recall() if self._reuses else {}, lookup, compute)
        self._note_names(found)
        lookup.check(found)
        missing = {key: x for key, x in lookup.wanted.items() if key not in found}
        self._counts["n_cached"] += len(found)
        self._counts["n_computed"] += len(missing)
        if missing:
            began = time.perf_counter() - self.metrics.get("seconds_load", 0)
            with progress(f"{task} with {self.name}", len(missing)) as advance:
                for entries in self._computed(missing, compute):
                    self._note_names(entries)
                    if not self._reuses and not found:  # a run that gets no answer loses nothing
                        lookup.start_afresh()
                    lookup.store(entries)
                    lookup.check(entries)
                    found |= entries
                    advance(len(entries))
            ended = time.perf_counter() - self.metrics.get("seconds_load", 0)
            self._counts["seconds_model"] += ended - began
        self._devices |= {facts["device"] for facts, _ in found.values()}
        return [found[key] for key in lookup.keys]

    def _note_names(self, entries: Mapping[str, Entry]) -> None:
        self._names |= {x for facts, _ in entries.values() for x in facts.get("served_as", ()) if x}
        if len(self._names) > 1 and not self.info.is_router:
            raise MedqaError(
                f"The answers of {self.name} come from {' and '.join(sorted(self._names))}, so "
                "their accuracy would be no one model's. If model.id names a router, add "
                "model.router=true resume=true. If the server's model has changed, start again "
                "without resume, and under a new model.revision if you set one."
            )

    def _key_of(self, one: Request | ReplyRequest | str) -> Any:
        if isinstance(one, str):
            return one
        # Two questions that read the same may have different answers in a file.
        return (
            [key_of(one), one.item and one.item.id] if self.info.reuse == "never" else key_of(one)
        )

    def _vetted(
        self, found: dict[str, Entry], lookup: Lookup, compute: Compute
    ) -> dict[str, Entry]:
        """Entries with another mark stay, under this one, only if a sample of them is right.

        The first release could store wrong numbers under a right key: from weights that were
        replaced while it ran, say. Its entries also lack `nested`.
        """
        doubtful = [key for key, (facts, _) in found.items() if facts.get("mark") != self.info.mark]
        if not doubtful:
            return found
        sample = doubtful[:: math.ceil(len(doubtful) / _SPOT_CHECKS)]
        sample += [key for key in doubtful if getattr(lookup.wanted[key], "has_prefix", False)]
        batches = self._computed({key: lookup.wanted[key] for key in sample}, compute)
        fresh = {key: entry for batch in batches for key, entry in batch.items()}
        self._counts["n_rechecked"] = self._counts.get("n_rechecked", 0) + len(fresh)
        if not all(_agree(values, found[key][1]) for key, (_, values) in fresh.items()):
            log.warning(
                "Cached values of %s differ from a fresh computation, so %d were computed again. "
                "Earlier runs that used them should be repeated.",
                self.name,
                len(doubtful),
            )
            self._cache.discard(doubtful)
            return {key: x for key, x in found.items() if x[0].get("mark") == self.info.mark}
        for key in doubtful:
            facts = fresh.get(key, found[key])[0] | found[key][0]
            found[key] = facts | {"mark": self.info.mark}, found[key][1]
        lookup.store({key: found[key] for key in doubtful})
        return found

    def _computed(self, inputs: Mapping[str, Any], compute: Compute) -> Iterator[dict[str, Entry]]:
        keys, unanswered = list(inputs), set(inputs)
        for batch in compute(list(inputs.values())):
            for facts, values in batch.values():
                if not np.isfinite(values).all():
                    raise not_finite(self.name, self.info.dtype or values.dtype.name)
                facts["device"] = getattr(self.backend, "tags", {}).get("device", "")
                facts["mark"] = self.info.mark
            unanswered -= {keys[index] for index in batch}
            yield {keys[index]: entry for index, entry in batch.items()}
        if unanswered:
            raise MedqaError(f"{self.name} left {len(unanswered)} of {len(keys)} inputs out.")


def _agree(fresh: np.ndarray, stored: np.ndarray) -> bool:
    return fresh.shape == stored.shape and np.allclose(fresh, stored, rtol=1e-5, atol=1e-3)
