"""A model as protocols see it: the cache in front of a back end."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from medqa_exp.base.caveats import warn
from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError, Unsupported
from medqa_exp.base.progress import progress
from medqa_exp.config.schema import ModelSettings
from medqa_exp.models.cache import Cache
from medqa_exp.models.capabilities import (
    CAPABILITIES,
    Embedding,
    Likelihoods,
    ModelInfo,
    Reply,
    not_finite,
)
from medqa_exp.models.entries import Entry, entry_of, reply_of
from medqa_exp.models.lookup import OWNER, Lookup, ReplyLookup
from medqa_exp.models.saved import Saved
from medqa_exp.models.silence import IsSilent
from medqa_exp.prompts import ReplyRequest, Request, key_of

Compute = Callable[[list[Any]], Iterable[Mapping[int, Entry]]]
STAMP = "mark"  # the name under which entries and results store `ModelInfo.stamp`


@dataclass(frozen=True)
class Embeddings:
    vectors: np.ndarray  # a row for each text
    truncated: list[bool]


class CachedModel:
    """Asks its back end only for what the cache lacks.

    `key` is all that decides an answer. Where the weights are not pinned, the user's `label` is
    all that tells two of them apart, so each label has entries of its own. Without `resume`, only
    the entries that this very `command` has stored are then reused.
    """

    def __init__(
        self,
        model: ModelSettings,
        backend: Any,
        info: ModelInfo,
        cache: Cache,
        key: Any,
        *,
        resume: bool,
        command: str,
    ) -> None:
        self.settings, self.name, self.backend, self.info = model, model.name, backend, info
        self.saved: Saved | None = backend if model.is_made_elsewhere else None
        self.label = model.name if not info.is_pinned and model.name != model.id else None
        self.adopts_unlabelled = True  # the entries that were stored under no label, and say none
        self._cache, self._key = (Cache(None) if info.reuse == "never" else cache), key
        self._reuses = resume or info.reuse == "always"
        self._command, self._computes = command, True
        self.passages_dropped = Counter[str]()  # by item id, the most that a request has lost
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
        entries = self._through_cache("Scoring", requests, self._score)
        self._note_dropped(requests, [facts.get("passages_dropped", 0) for facts, _ in entries])
        return [
            Likelihoods(x.tolist(), f["n_tokens"], f["truncated"], f["dropped"], f["nested"])
            for f, x in entries
        ]

    def embed(self, texts: Sequence[str]) -> Embeddings:
        entries = self._through_cache("Embedding", texts, self._embed)
        if len({vector.shape for _, vector in entries}) > 1:
            raise MedqaError(f"{self.name} gave vectors of different lengths.")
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
            warn("reply", warning)
        self._note_dropped(requests, [reply.passages_dropped for reply in replies])
        return replies

    def from_the_cache(self) -> "CachedModel":
        """This model, but raising `LookupError` for whatever a run would have to compute."""
        reader = copy(self)
        reader._computes = False
        return reader

    def _note_dropped(self, requests: Sequence[Request | ReplyRequest], counts: list[int]) -> None:
        for request, count in zip(requests, counts, strict=True):
            if count and request.item:
                most = max(count, self.passages_dropped[request.item.id])
                self.passages_dropped[request.item.id] = most

    def _generate(self, requests: list[ReplyRequest]) -> Iterator[dict[int, Entry]]:
        for batch in self.backend.generate(requests):
            yield {index: entry_of(reply) for index, reply in batch.items()}

    def _score(self, requests: list[Request]) -> Iterator[dict[int, Entry]]:
        def entry(one: Likelihoods) -> Entry:
            facts = {"n_tokens": list(map(int, one.n_tokens)), "truncated": bool(one.truncated)}
            facts |= {"dropped": one.examples_dropped, "nested": one.nested}
            facts |= {"passages_dropped": one.passages_dropped} if one.passages_dropped else {}
            facts |= {"served_as": sorted(set(one.served_as))} if one.served_as else {}
            return facts, np.array(one.log_probs, float)

        for batch in self.backend.score(requests):
            if any(len(x.log_probs) != len(requests[i].continuations) for i, x in batch.items()):
                raise MedqaError(f"{self.name} did not give one score for each continuation.")
            yield {index: entry(one) for index, one in batch.items()}

    def _embed(self, texts: list[str]) -> Iterator[dict[int, Entry]]:
        def entry(one: Embedding) -> Entry:
            names = {"served_as": [one.served_as]} if one.served_as else {}
            return {"truncated": one.truncated, **names}, np.asarray(one.vector)

        for batch in self.backend.embed(texts):
            yield {index: entry(one) for index, one in batch.items()}

    def _through_cache(
        self,
        task: str,
        inputs: Sequence[Any],
        compute: Compute,
        kind: Callable[..., Lookup] = Lookup,
    ) -> list[Entry]:
        def lookup_under(*label: str) -> Lookup:
            prefix = digest(task, *self._key, *label)
            return kind(self._cache, inputs, lambda x: digest(prefix, self._key_of(x)))

        lookup = lookup_under(self.label) if self.label else lookup_under()
        found = lookup.recall()
        if not self._reuses:
            found = {key: x for key, x in found.items() if x[0].get("command") == self._command}
        elif self.label and self.adopts_unlabelled:
            found |= lookup.adopt(lookup_under(), self.label, found)
        found = {key: x for key, x in found.items() if x[0].get(STAMP) == self.info.stamp}
        self._note_names(found)
        lookup.check(found)
        missing = {key: x for key, x in lookup.wanted.items() if key not in found}
        self._counts["n_cached"] += len(found)
        self._counts["n_computed"] += len(missing)
        if missing and not self._computes:
            raise LookupError
        if missing:
            began = time.perf_counter() - self.metrics.get("seconds_load", 0)
            outdated = [] if self._reuses else list(missing)
            with progress(f"{task} with {self.name}", len(missing)) as advance:
                for entries in self._computed(missing, compute):
                    self._note_names(entries)
                    if outdated:  # only now, so that a run that gets no answer loses nothing
                        lookup.start_afresh(outdated)
                        outdated = []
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

    def _computed(self, inputs: Mapping[str, Any], compute: Compute) -> Iterator[dict[str, Entry]]:
        keys, unanswered = list(inputs), set(inputs)
        for batch in compute(list(inputs.values())):
            for facts, values in batch.values():
                if not np.isfinite(values).all():
                    raise not_finite(self.name, self.info.dtype or values.dtype.name)
                facts["device"] = getattr(self.backend, "tags", {}).get("device", "")
                facts[STAMP] = self.info.stamp
                if not self.info.is_pinned:
                    facts |= {OWNER: self.name, "command": self._command}
            unanswered -= {keys[index] for index in batch}
            yield {keys[index]: entry for index, entry in batch.items()}
        if unanswered:
            raise MedqaError(f"{self.name} left {len(unanswered)} of {len(keys)} inputs out.")
