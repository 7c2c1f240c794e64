"""A batch of texts that grow a token at a time, in the network's own cache."""

import inspect
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from medqa_exp.models.hf.scoring import architectures, kernels
from medqa_exp.models.hf.scoring.encoder_decoder import EncoderDecoder
from medqa_exp.models.hf.scoring.engine import Engine
from medqa_exp.models.hf.scoring.logits import unrounded


class Path(Enum):
    """The ways to run, from the fastest."""

    MERGED = "merged"  # see refilling.py
    PADDED = "padded"  # prompts are read together, into the network's own cache
    UNPADDED = "unpadded"  # only prompts of one length are
    UNCACHED = "uncached"  # each step reads the whole text again


class Rows:
    """Texts that are padded on the left, so that all end in the last column."""

    def __init__(self, engine: Engine, path: Path, prompts: Sequence[np.ndarray]) -> None:
        self._engine, self._network, self._path = engine, engine.network, path
        self._takes = inspect.signature(self._network.forward).parameters
        # Code from the hub may have another name for it.
        self._cache_name = "cache" if "cache" in self._takes else "past_key_values"
        self._n_tokens, width = sum(map(len, prompts)), max(map(len, prompts))
        padded = [np.pad(x, (width - len(x), 0), constant_values=-1) for x in prompts]
        tokens = engine.tensor(np.stack(padded))
        self._tokens, self._mask = tokens.clamp(min=0), (tokens >= 0).long()
        self._cache: Any = None

    @torch.inference_mode()
    def prefill(self, fan_out: list[int]) -> torch.Tensor:
        """Read the prompts, and make a row for each place in `fan_out`. Gives the next logits."""
        logits, self._cache = self._forward(self._tokens, self._mask, None)
        self._engine.tokens_computed += self._n_tokens
        self._select(fan_out)
        return logits[self._engine.tensor(np.array(fan_out))]

    @torch.inference_mode()
    def step(self, kept: list[int], tokens: list[int]) -> torch.Tensor:
        """Keep these rows, and add a token to each. Gives the next logits."""
        self._select(kept)
        if self._tokens.shape[1] == architectures.rope_switch(self._network.config):
            self._cache = None  # from here on, every position is encoded otherwise
        new = self._engine.tensor(np.array(tokens)[:, None])
        self._tokens = torch.cat([self._tokens, new], 1)
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        unread = self._tokens if self._cache is None else new
        logits, self._cache = self._forward(unread, self._mask, self._cache)
        self._engine.tokens_computed += len(kept)
        return logits

    def bytes_a_token(self) -> Counter[torch.device]:
        layers = getattr(getattr(self._cache, "self_attention_cache", self._cache), "layers", ())
        found = Counter[torch.device]()
        for states in (vars(layer).get(name) for layer in layers for name in ("keys", "values")):
            if states is not None:
                found[states.device] += states.nbytes // self._tokens.numel()
        return found

    def _select(self, rows: list[int]) -> None:
        if rows != list(range(len(self._tokens))):
            self._reorder(self._engine.tensor(np.array(rows)))

    def _reorder(self, rows: torch.Tensor) -> None:
        self._tokens, self._mask = self._tokens[rows], self._mask[rows]
        if self._cache is not None:
            self._cache.reorder_cache(rows)

    def _forward(self, tokens: torch.Tensor, mask: torch.Tensor, cache: Any) -> tuple[Any, Any]:
        optional = {"use_cache": self._path is not Path.UNCACHED, "logits_to_keep": 1}
        arguments = {name: x for name, x in optional.items() if name in self._takes}
        arguments |= self._inputs(tokens, mask)
        if cache is not None:
            arguments[self._cache_name] = cache
        with kernels.inference(), unrounded(self._network):
            output = self._network(**arguments)
        kept = None if self._path is Path.UNCACHED else getattr(output, self._cache_name)
        return kernels.at_least_float32(output.logits[:, -1]).to(tokens.device), kept

    def _inputs(self, tokens: torch.Tensor, mask: torch.Tensor) -> dict[str, Any]:
        if self._path is not Path.PADDED:
            return {"input_ids": tokens}
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        optional = {"attention_mask": mask, "position_ids": positions}
        return {"input_ids": tokens} | {k: x for k, x in optional.items() if k in self._takes}


class DecoderRows(Rows):
    """The rows of an encoder-decoder. The last `written` tokens of each text are the decoder's."""

    _engine: EncoderDecoder

    @torch.inference_mode()
    def __init__(
        self, engine: EncoderDecoder, path: Path, texts: Sequence[np.ndarray], written: int
    ) -> None:
        replies = [np.append(engine.start_token, x[len(x) - written :]) for x in texts]
        super().__init__(engine, path, replies)
        self._n_tokens = sum(map(len, texts))
        prompts = [torch.tensor(x[: len(x) - written]).long() for x in texts]
        tokens = pad_sequence(prompts, batch_first=True, padding_value=-1).to(engine.device)
        self._is_prompt = (tokens >= 0).long()
        count = max(1, engine.batch_tokens // tokens.shape[1])
        groups = zip(tokens.clamp(min=0).split(count), self._is_prompt.split(count), strict=True)
        with kernels.inference():
            self._states = torch.cat([engine.encoded(*group) for group in groups])

    def _reorder(self, rows: torch.Tensor) -> None:
        super()._reorder(rows)
        self._states, self._is_prompt = self._states[rows], self._is_prompt[rows]

    def _inputs(self, tokens: torch.Tensor, mask: torch.Tensor) -> dict[str, Any]:
        context = self._engine.attending_to(self._states, self._is_prompt)
        return context | {"decoder_input_ids": tokens}
