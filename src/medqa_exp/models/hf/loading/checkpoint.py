"""Which weights, adapter and tokenizer one `model.id` stands for. Imports no torch."""

import glob
import shlex
import string
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os.path import commonprefix
from pathlib import Path
from typing import Protocol

from medqa_exp.base import hub
from medqa_exp.base.errors import MedqaError
from medqa_exp.config.overrides import typed
from medqa_exp.models.cache import Cache
from medqa_exp.models.checkpoints import ADAPTER_CONFIG, models_in
from medqa_exp.models.hf.loading.sources import (
    ADAPTER_WEIGHTS,
    FULL_WEIGHTS,
    VOCABULARIES,
    Source,
    find_source,
)


class ModelKeys(Protocol):
    """The `model.*` keys that say which files to load."""

    id: str
    revision: str | None
    tokenizer: str | None
    base: str | None
    trust_remote_code: bool


@dataclass(frozen=True)
class Checkpoint:
    """All the files behind one `model.id`."""

    weights: Source
    adapter: Source | None
    tokenizer: Source
    trust_remote_code: bool

    @property
    def top(self) -> Source:
        """The source that `model.id` names."""
        return self.adapter or self.weights

    @property
    def sources(self) -> list[Source]:
        return [part for part in (self.weights, self.adapter, self.tokenizer) if part]

    @property
    def revisions(self) -> list[str | None]:
        return [x.revision if x else None for x in (self.weights, self.adapter, self.tokenizer)]


def find_checkpoint(keys: ModelKeys, root: Path, cache: Cache) -> Checkpoint:
    """Resolve a model and fetch its small files. The weights wait until something needs them."""
    find = partial(find_source, root=root, cache=cache)
    weights, adapter = find("model.id", keys.id, keys.revision), None
    if weights.has(ADAPTER_CONFIG, *ADAPTER_WEIGHTS):
        adapter, weights = weights, _base_of(weights, keys.base, find, root)
    elif keys.base:
        raise MedqaError(f"model.base names an adapter's base, but {keys.id} is no adapter.")
    if not weights.has("config.json"):
        if not weights.on_hub and (inside := models_in(weights.folder)):
            raise _holds_checkpoints(weights.name, inside)
        raise MedqaError(
            f"{weights.name} has no config.json, so it is not a transformers checkpoint. "
            "Point model.id at a folder that save_pretrained wrote."
        )
    has_two_sets = weights.has("model.safetensors") and weights.has("model-*-of-*.safetensors")
    if has_two_sets and not weights.on_hub:
        raise MedqaError(
            f"{weights.name} holds two sets of weights, model.safetensors and shards, as saving "
            "into a used folder leaves them. Remove the older set."
        )
    if keys.tokenizer:
        candidates = [find("model.tokenizer", keys.tokenizer, None)]
    else:
        candidates = [adapter, weights] if adapter else [weights]
    for tokenizer in candidates:
        if tokenizer.has(*VOCABULARIES):
            return Checkpoint(weights, adapter, tokenizer, keys.trust_remote_code)
    raise MedqaError(
        f"{candidates[0].name} has no tokenizer files. Set model.tokenizer to the hub id or "
        "folder of the tokenizer that the model was trained with."
    )


def _holds_checkpoints(name: str, inside: list[str]) -> MedqaError:
    shown = ", ".join(inside if len(inside) < 5 else [*inside[:2], "...", inside[-1]])
    pattern = Path(glob.escape(name), commonprefix(inside).rstrip(string.digits) + "*")
    return MedqaError(
        f"{name} is no model, but holds {len(inside)}: {shown}. For one of them, write "
        f"{shlex.quote(f'model.id={typed(Path(name, inside[-1]))}')}; for all, -m model=hf "
        f"{shlex.quote(f'model.id=glob({typed(pattern)})')}."
    )


def _base_of(adapter: Source, given: str | None, find: Callable[..., Source], root: Path) -> Source:
    if given:
        return adapter if given == adapter.name else find("model.base", given, None)
    config = adapter.read_json(ADAPTER_CONFIG)
    named = config.get("base_model_name_or_path") or ""
    key = f"base_model_name_or_path in {adapter.name}/{ADAPTER_CONFIG}"
    if adapter.has(*FULL_WEIGHTS):
        if hub.local_folder(named, root) and adapter.has_the_weights_of(find(key, named, None)):
            return adapter
        raise MedqaError(
            f"{adapter.name} holds full weights and an adapter, and the weights may already "
            f"contain it. To add the adapter to them, set model.base={adapter.name}; to add it to "
            f"its own base, model.base={named or 'BASE'}. For the weights alone, move the "
            "adapter's files away."
        )
    try:
        base = find(key, named, config.get("revision"))
    except MedqaError as error:
        raise MedqaError(f"{error} If the base has moved, set model.base to it.") from error
    if base.has(ADAPTER_CONFIG):
        raise MedqaError(
            f"The base of {adapter.name}, {named}, has an adapter of its own. Merge that one, save "
            "the result, and set model.base to it."
        )
    return base
