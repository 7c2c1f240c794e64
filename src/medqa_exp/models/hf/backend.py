"""A transformers checkpoint as a back end. Nothing heavy is imported before it is needed."""

from __future__ import annotations

import gc
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medqa_exp.base.caveats import warn
from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError
from medqa_exp.config.keys import PATH, RUNNING
from medqa_exp.models.capabilities import ModelInfo, Reply
from medqa_exp.models.hf.loading.placement import Placement, is_offloaded
from medqa_exp.models.hf.transformer import Transformer, sampler_on
from medqa_exp.prompts import ReplyRequest

if TYPE_CHECKING:
    from medqa_exp.models.cache import Cache
    from medqa_exp.models.hf.scoring.engine import Engine

# Raise this when a fix moves the numbers of some models only. Identities stay, and the cached
# values of all are computed again.
_FIXES = 1
_FACTS = 4  # raise this when `describe` says more, or otherwise
_loaded: dict[str, tuple[Engine, list[str]]] = {}  # the last model used, with its warnings


@dataclass
class HuggingFace(Transformer):
    id: str = field(metadata=PATH)
    revision: str | None = None
    tokenizer: str | None = field(default=None, metadata=PATH)
    base: str | None = field(default=None, metadata=PATH)
    max_length: int | None = None
    device: str = field(default="auto", metadata=RUNNING)
    dtype: str = "auto"
    trust_remote_code: bool = False
    device_map: str | dict[str, Any] | None = field(default=None, metadata=RUNNING)
    quantization: str | None = None
    batch_tokens: int | None = field(default=None, metadata=RUNNING)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._placement = Placement(self.device, self.dtype, self.device_map, self.quantization)

    def open(self, root: Path, cache: Cache) -> ModelInfo:
        from medqa_exp.models.hf.loading.checkpoint import find_checkpoint

        self._checkpoint = checkpoint = find_checkpoint(self, root, cache)
        top, libraries = checkpoint.top, _libraries()
        # The files' names tell a whole download from a partial one of the same commit.
        stamp = digest(_FIXES, [source.small_files() for source in checkpoint.sources])[:16]
        key = digest("facts", libraries, checkpoint.revisions, self.trust_remote_code, stamp)
        self._facts = facts = cache.remember(digest(key, _FACTS), self._describe)
        self._cache, self._warnings_key = cache, digest("warnings", key)
        for warning in [*facts["warnings"], *(cache.recall(self._warnings_key) or ())]:
            warn("model_files", warning)
        if self.quantization and facts["quantization"]:
            raise MedqaError(
                f"{self.id} is already quantised, with {facts['quantization']}: unset "
                "model.quantization, or name the model that it was made from."
            )
        described, quantization = self._take_in(facts), self.quantization or facts["quantization"]
        self._dtype = self._placement.dtype_for(
            facts["parameters"], facts["dtype"], facts["architecture"]
        )
        state = [checkpoint.revisions, self.trust_remote_code, self._dtype, self._window]
        if facts["is_tokenizer_mended"]:  # its tokens are no longer those that its files give
            state.append("fix_mistral_regex")
        if quantization or "16" in self._dtype:
            # Neither the cache nor `resume` may pass one kind of device's numbers off as another's.
            hardware = self._placement.hardware()
            libraries, stamp = [*libraries, hardware], f"{stamp} on {hardware}"
        return ModelInfo(
            revision=top.revision,
            source=top.name if top.on_hub else str(top.folder),
            **described,
            dtype=self._dtype,
            quantization=quantization,
            cards=[
                (top.name, top.revision if top.on_hub else None),
                (checkpoint.weights.name, None),
            ],
            state=[*state, self.quantization] if self.quantization else state,
            libraries=libraries,
            stamp=stamp,
        )

    def stands(self, reply: Reply, request: ReplyRequest, limit: int) -> bool:
        """A seed gives other samples on a CPU than on a GPU."""
        if request.temperature and reply.sampler != sampler_on(self._placement.devices[0]):
            return False
        return super().stands(reply, request, limit)

    def _load_tokenizer(self) -> Any:
        from medqa_exp.models.hf.loading.pretrained import load_tokenizer

        return load_tokenizer(self._checkpoint)[0]

    def _describe(self) -> dict[str, Any]:
        from medqa_exp.models.hf.loading.description import describe

        return describe(self._checkpoint)

    def _engine(self) -> Engine:
        began = time.perf_counter()
        from medqa_exp.models.hf.loading.pretrained import load_network
        from medqa_exp.models.hf.scoring.tuning import tuned_engine

        placement, dtype = self._placement, self._dtype
        key = digest(
            self._warnings_key, dtype, placement.devices, self.device_map, self.quantization
        )
        if key not in _loaded:
            if _loaded:
                _loaded.clear()
                gc.collect()
            if not self._facts["quantization"]:
                placement.refuse_unless_it_fits(self.id, self._facts["parameters"], dtype)
            network, warnings = load_network(
                self._checkpoint, placement, with_head=self._has_head, dtype=dtype
            )
            _loaded[key] = tuned_engine(network, with_head=self._has_head), warnings
        engine, warnings = _loaded[key]
        if warnings:  # a run that the cache serves must give them too
            self._cache.remember(self._warnings_key, lambda: warnings)
        for warning in warnings:
            warn("model_files", warning)
        self.metrics["seconds_load"] += time.perf_counter() - began
        return engine

    def _counted(self, engine: Engine, batches: Iterator[Any]) -> Iterator[Any]:
        """Offloaded weights are read from their files all along, so those must not have changed."""
        reads_files = is_offloaded(engine.network)
        for batch in super()._counted(engine, batches):
            if reads_files:
                self._checkpoint.weights.refuse_if_changed()
            yield batch


@cache
def _libraries() -> list[str]:
    return [version("torch"), version("transformers")]
