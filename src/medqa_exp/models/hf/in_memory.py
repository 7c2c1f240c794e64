"""A network that the caller has loaded, and may be training, as a back end."""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
import transformers

from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError
from medqa_exp.base.process import silenced
from medqa_exp.config.keys import RUNNING
from medqa_exp.models.cache import Cache
from medqa_exp.models.capabilities import ModelInfo
from medqa_exp.models.hf.loading.adapters import refuse_unless_in_layers
from medqa_exp.models.hf.loading.description import facts_of
from medqa_exp.models.hf.loading.sources import find_source
from medqa_exp.models.hf.scoring.engine import Engine
from medqa_exp.models.hf.scoring.tuning import tuned_engine
from medqa_exp.models.hf.transformer import Transformer


@dataclass
class InMemory(Transformer):
    """It runs where and as it is, so it has no keys for a device or a dtype."""

    id: str
    max_length: int | None = None
    batch_tokens: int | None = field(default=None, metadata=RUNNING)

    @contextmanager
    def holding(self, model: Any, tokenizer: Any) -> Iterator["InMemory"]:
        """Borrow a model, and give it back in the mode that each of its layers was in."""
        if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
            raise MedqaError("A model in memory needs its tokenizer: pass tokenizer=.")
        self._network, self._tokenizer = network_in(model), copy.deepcopy(tokenizer)
        modes = {layer: layer.training for layer in self._network.modules()}
        try:
            for layer in modes:  # not eval(), which some adapters take as the cue to merge
                layer.training = False
            with torch.random.fork_rng(devices=[]), silenced("transformers"):
                yield self
        finally:
            for layer, training in modes.items():
                layer.training = training

    def open(self, root: Path, cache: Cache) -> ModelInfo:
        if not hasattr(self, "_network"):
            raise MedqaError("Only evaluate(model, tokenizer=...) can run a model in memory.")
        network, config = self._network, copy.deepcopy(self._network.config)
        config.architectures = None  # what it was saved as; what counts is what it is
        facts = facts_of(config, self._tokenizer)
        if not network.can_generate():
            facts["cannot_score"] = f"a {type(network).__name__}, without a language-model head"
        described, (output, self._precision) = self._take_in(facts), self._trial()
        revision, dtype = self._fingerprint(output), str(self._precision).removeprefix("torch.")
        return ModelInfo(
            revision=revision,
            **described,
            dtype=dtype,
            cards=[(name, None) for name in (self.id, network.name_or_path) if name],
            state=["in memory", revision, dtype, self._window],
            reuse="never",  # no hash can see all that hooks and patches do
        )

    def _load_tokenizer(self) -> Any:
        return self._tokenizer

    def _engine(self) -> Engine:
        return tuned_engine(
            self._network, with_head=self._has_head, borrowed=True, precision=self._precision
        )

    @torch.no_grad()
    def _trial(self) -> tuple[torch.Tensor, torch.dtype]:
        """One output, and the lowest precision on its way: a trainer may have set up autocast."""
        whole = self._network
        network = whole.get_encoder() if whole.config.is_encoder_decoder else whole
        dtypes = {whole.dtype}
        with ExitStack() as hooks:
            for layer in (x for x in network.modules() if isinstance(x, torch.nn.Linear)):
                hooks.enter_context(
                    layer.register_forward_hook(lambda _, __, y: dtypes.add(y.dtype))
                )
            output = network(input_ids=torch.arange(4, 12, device=whole.device)[None])[0]
        return output, min(dtypes, key=lambda dtype: dtype.itemsize)

    def _fingerprint(self, output: torch.Tensor) -> str:
        """Of the weights, and of one output, which shows an adapter that is switched off."""
        hashed, network = hashlib.sha256(), self._network
        for tensor in (*network.state_dict().values(), output):
            if isinstance(tensor, torch.Tensor) and not tensor.is_meta:
                hashed.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        tokenizer = self._tokenizer
        parts = [tokenizer.get_vocab(), tokenizer.chat_template, network.config.to_json_string()]
        return digest(hashed.hexdigest(), *parts)[:40]


@dataclass
class JustSaved(InMemory):
    """One whose weights were just saved into the folder `id`, by which its runs are known."""

    def open(self, root: Path, cache: Cache) -> ModelInfo:
        info = super().open(root, cache)
        saved = find_source("model.id", str(root / self.id), None, root=root, cache=cache)
        return replace(info, revision=saved.revision, source=str(saved.folder))


def network_in(model: Any) -> Any:
    """The transformers model, out of a wrapper such as peft's or torch.compile's."""
    layers = model.modules() if isinstance(model, torch.nn.Module) else ()
    network = next((x for x in layers if isinstance(x, transformers.PreTrainedModel)), None)
    if network is None:
        raise MedqaError(
            f"A {type(model).__name__} is no model. Give evaluate() a preset, a hub id, a folder "
            "or a transformers model."
        )
    for config in getattr(network, "peft_config", getattr(model, "peft_config", {})).values():
        refuse_unless_in_layers("The model's adapter", config)
    return network


def name_of(model: Any) -> str:
    network = network_in(model)
    return f"{network.name_or_path[-400:] or type(network).__name__} (in memory)"
