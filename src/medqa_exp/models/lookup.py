"""The cache's entries for the inputs of one call."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from medqa_exp.models.cache import Cache
from medqa_exp.models.capabilities import Reply
from medqa_exp.models.entries import Entry, pack, reply_of, unpack
from medqa_exp.models.silence import IsSilent, Silence, are_most
from medqa_exp.prompts import ReplyRequest

Stands = Callable[[Reply, ReplyRequest, int], bool]
OWNER = "owner"  # in an entry of a model that is not pinned: the name that its run had
_DEFAULT_LIMITS = (32, 1024)  # where a request's limits are not on record


class Lookup:
    def __init__(self, cache: Cache, inputs: Sequence[Any], key_of: Callable[[Any], str]) -> None:
        self._cache, self._key_of = cache, key_of
        self.keys = list(map(key_of, inputs))
        self.wanted = dict(zip(self.keys, inputs, strict=True))

    def recall(self) -> dict[str, Entry]:
        return {key: unpack(x) for key, x in self._cache.get(self.wanted).items()}

    def adopt(self, other: "Lookup", owner: str, held: Collection[str]) -> dict[str, Entry]:
        """Copy the entries of `other` that have no owner, and claim them for this one."""
        ours = dict(zip(other.keys, self.keys, strict=True))
        claimed = {
            key: (facts | {OWNER: owner}, values)
            for key, (facts, values) in other.recall().items()
            if OWNER not in facts and ours[key] not in held
        }
        self.store(adopted := {ours[key]: entry for key, entry in claimed.items()})
        other.store(claimed)
        return adopted

    def start_afresh(self, keys: Sequence[str]) -> None:
        """Forget an earlier run's answers, so that a later `resume` cannot mix the two."""
        self._cache.discard(keys)

    def store(self, entries: Mapping[str, Entry]) -> None:
        self._cache.put({key: pack(entry) for key, entry in entries.items()})

    def check(self, entries: Mapping[str, Entry]) -> None:
        """Raise if these entries, with those that came before, show a mistake in the set-up."""


class ReplyLookup(Lookup):
    """A reply that ended under a lower limit serves a higher one, so the limits are on record."""

    def __init__(
        self,
        cache: Cache,
        requests: Sequence[ReplyRequest],
        key_of: Callable[[Any], str],
        stands: Stands | None,
        is_silent: IsSilent | None,
    ) -> None:
        super().__init__(cache, requests, key_of)
        self._stands, self._is_silent = stands, is_silent
        self._silence = Silence(self.wanted)

    def recall(self) -> dict[str, Entry]:
        found = self._standing(self._stands) if self._stands else super().recall()
        silent = self._silent(found)
        if are_most(len(silent), len(found)):  # the set-up may have been mended since
            return {key: entry for key, entry in found.items() if key not in silent}
        return found

    def start_afresh(self, keys: Sequence[str]) -> None:
        super().start_afresh(keys)
        if self._stands:
            self._record({key: [self.wanted[key].max_new_tokens] for key in keys})

    def check(self, entries: Mapping[str, Entry]) -> None:
        if error := self._silence.error_after(entries, self._silent(entries)):
            self._cache.discard(self._silence.replies)
            raise error

    def _silent(self, entries: Mapping[str, Entry]) -> dict[str, Reply]:
        if not self._is_silent:
            return {}
        replies = {key: reply_of(entry) for key, entry in entries.items()}
        return {key: x for key, x in replies.items() if self._is_silent(x, self.wanted[key])}

    def _standing(self, stands: Stands) -> dict[str, Entry]:
        """Each request's reply under the highest of its limits that has one to serve."""
        on_record = self._cache.get(self._record_keys.values())
        earlier = {
            key: json.loads(on_record[x]) if x in on_record else _DEFAULT_LIMITS
            for key, x in self._record_keys.items()
        }
        limits = {key: sorted({*earlier[key], x.max_new_tokens}) for key, x in self.wanted.items()}
        self._record({key: x for key, x in limits.items() if x != earlier[key]})
        candidates = {
            self._key_under(request, limit): (key, limit)
            for key, request in self.wanted.items()
            for limit in limits[key]
            if limit <= request.max_new_tokens
        }
        found = {}
        for candidate, packed in self._cache.get(candidates).items():
            (key, limit), entry = candidates[candidate], unpack(packed)
            if stands(reply_of(entry), self.wanted[key], limit):
                found[key] = entry
        return found

    def _record(self, limits: Mapping[str, list[int]]) -> None:
        self._cache.put({self._record_keys[k]: json.dumps(x).encode() for k, x in limits.items()})

    @cached_property
    def _record_keys(self) -> dict[str, str]:
        """Where each request's limits are: under the limit 0, which no request has."""
        return {key: self._key_under(request, 0) for key, request in self.wanted.items()}

    def _key_under(self, request: ReplyRequest, limit: int) -> str:
        return self._key_of(replace(request, max_new_tokens=limit))
