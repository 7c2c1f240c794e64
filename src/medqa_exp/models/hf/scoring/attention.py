"""Attention over a packed row of a prefix tree. Each node attends to its own path from the root.

transformers calls this in place of a layer's usual attention, and then builds no mask and no cache.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch.nn.attention.varlen import varlen_attn
from transformers import AttentionInterface, AttentionMaskInterface

from medqa_exp.models.hf.scoring.kernels import to_device
from medqa_exp.models.hf.scoring.prefix_tree import PrefixTree

Past = dict[Any, tuple[torch.Tensor, torch.Tensor]]  # for each layer, its keys and values
# Where each sequence's queries and keys begin, and the most of each that a sequence has.
Bounds = tuple[torch.Tensor, torch.Tensor | None, int, int]

_BLOCK = {"cpu": 64, "gpu": 512}  # nodes. Larger blocks compute more that is masked.
_NAME = "medqa_exp_tree"
_EAGER_ONLY = ("softcap", "s_aux")  # Gemma 2's capped scores, and gpt-oss's sinks


class Branches:
    """A batch of a tree. The nodes that it has `seen` are its first one's ancestors, then its own.

    `past` has the states of the `n_past` ancestors, and `kept` gets those at the places `keep`.
    """

    def __init__(
        self,
        tree: PrefixTree,
        seen: np.ndarray,
        n_past: int,
        past: Past,
        keep: np.ndarray,
        flash: bool,
    ) -> None:
        self._seen, self._depth, self._end = seen, tree.depth[seen], tree.end[seen]
        self._n_past, self._past, self._keep, self._flash = n_past, past, keep, flash
        self._reused: dict[Any, Any] = {}  # indices and masks, which most layers have in common
        self.kept: Past = {}

    def attend(
        self,
        layer: Any,
        query: torch.Tensor,
        *states: torch.Tensor,
        window: int | None,
        **options: Any,
    ) -> torch.Tensor:
        """Attend with states of (1, heads, tokens, size), and give (1, tokens, heads, size)."""
        states = tuple(x[0].transpose(0, 1) for x in states)  # as flash attention reads them
        if layer in self._past:
            states = tuple(map(torch.cat, zip(self._past[layer], states, strict=True)))
        keys, values = states[0].to(states[1].dtype), states[1]  # autocast may leave keys wider
        query, keep = query.to(values.dtype), self._once(self._kept_places, query.device)
        self.kept[layer] = keys[keep], values[keep]
        if self._flash:
            paths, bounds = self._once(self._branches, query.device)
            keys, values = keys.index_select(0, paths), values.index_select(0, paths)
            return flash(query[0].transpose(0, 1), keys, values, bounds, window, options)
        needs_eager = any(options.get(name) is not None for name in _EAGER_ONLY)
        usual = inspect.getmodule(layer).eager_attention_forward if needs_eager else _sdpa  # type: ignore[union-attr]
        found = []
        for own, path, mask in self._once(self._blocks, query.device, query.dtype, window):
            seen = [x.index_select(0, path).transpose(0, 1)[None] for x in (keys, values)]
            found.append(usual(layer, query[:, :, own], seen[0], seen[1], mask, **options)[0])
        return torch.cat(found, 1)

    def _once(self, compute: Callable[..., Any], *arguments: Any) -> Any:
        if (key := (compute.__name__, *arguments)) not in self._reused:
            self._reused[key] = compute(*arguments)
        return self._reused[key]

    def _kept_places(self, device: torch.device) -> torch.Tensor:
        return to_device(self._keep, device)

    def _branches(self, device: torch.device) -> tuple[torch.Tensor, Bounds]:
        """For flash attention: the path from the root to the end of each unbranched stretch."""
        forks = np.flatnonzero(np.diff(self._depth[self._n_past :]) != 1) + 1 + self._n_past
        path, paths, lengths = np.arange(self._n_past), [], []
        for first, after in pairwise([self._n_past, *forks.tolist(), len(self._seen)]):
            path = np.append(path[: self._depth[first]], np.arange(first, after))
            paths.append(path)
            lengths.append(after - first)
        sizes = list(map(len, paths))
        queries, keys = (to_device(np.cumsum([0, *x]), device).int() for x in (lengths, sizes))
        return to_device(np.concatenate(paths), device), (queries, keys, max(lengths), max(sizes))

    def _blocks(
        self, device: torch.device, dtype: torch.dtype, window: int | None
    ) -> list[tuple[slice, torch.Tensor, torch.Tensor]]:
        """For other kernels: blocks of nodes, each with all that they see, and a mask for that.

        However many branches a batch has, it takes few calls.
        """
        size, blocks = _BLOCK["cpu" if device.type == "cpu" else "gpu"], []
        facts = to_device(np.stack([self._seen, self._depth, self._end]), device)
        for first in range(self._n_past, len(self._seen), size):
            own = np.arange(first, min(first + size, len(self._seen)))
            is_seen = self._end[:first] > self._seen[first]
            if window:
                is_seen &= self._depth[:first] > self._depth[own].min() - window
            path = to_device(np.append(np.flatnonzero(is_seen), own), device)
            node, depth, end = facts[:, path]
            is_hidden = (node[-len(own) :, None] < node) | (node[-len(own) :, None] >= end)
            if window:
                is_hidden |= depth[-len(own) :, None] - depth >= window
            mask = torch.zeros_like(is_hidden, dtype=dtype)
            mask.masked_fill_(is_hidden, torch.finfo(dtype).min)
            start = first - self._n_past
            blocks.append((slice(start, start + size), path, mask[None, None]))
        return blocks


def flash(
    query: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    bounds: Bounds,
    window: int | None,
    options: dict[str, Any],
    **paged: Any,
) -> torch.Tensor:
    """Attend with queries of (tokens, heads, size), and give (1, tokens, heads, size)."""
    if any(options.get(name) is not None for name in _EAGER_ONLY):
        raise NotImplementedError("the kernel has no capped scores and no sinks")
    attended: Any = varlen_attn(
        query,
        keys,
        values,
        *bounds,
        scale=options.get("scaling"),
        window_size=(window - 1 if window else -1, 0),
        enable_gqa=query.shape[1] != keys.shape[-2],
        **paged,
    )
    return attended[None]


def _sdpa(
    _layer: Any, query: Any, keys: Any, values: Any, mask: torch.Tensor, **options: Any
) -> tuple[torch.Tensor, None]:
    """Heads that share their keys go as a batch: with a mask, `enable_gqa` is slow on a GPU."""
    grouped = query[0].unflatten(0, (keys.shape[1], -1))
    keys, values = (x[0, :, None].expand(-1, grouped.shape[1], -1, -1) for x in (keys, values))
    found = torch.nn.functional.scaled_dot_product_attention(
        grouped, keys, values, mask, scale=options.get("scaling")
    )
    return found.flatten(0, 1).transpose(0, 1)[None], None


def _attention(
    layer: Any,
    query: Any,
    keys: Any,
    values: Any,
    window: int | None,
    branches: Branches,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    return branches.attend(layer, query, keys, values, window=window, **options), None


AttentionInterface.register(_NAME, _attention)
# A layer's "mask" is its sliding window. Not every layer names that itself: Qwen2-MoE's does not.
AttentionMaskInterface.register(_NAME, lambda *, local_size=None, **_: local_size)


@contextmanager
def over_branches(network: Any) -> Iterator[None]:
    """Inside this block, the network's forward pass takes `branches=`."""
    decoder = network.get_decoder()
    usual = decoder.config._attn_implementation  # there is a setter, but no getter
    decoder.set_attn_implementation(_NAME)
    try:
        yield
    finally:
        decoder.set_attn_implementation(usual)


def has_flash(device: torch.device, precision: torch.dtype) -> bool:
    return (
        device.type == "cuda"
        and precision.itemsize == 2
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(device) >= (8, 0)
    )


def windowed_sample(device: torch.device, precision: torch.dtype, flash: bool) -> torch.Tensor:
    """Attention to made-up states, under a window that no network's short trial would reach."""
    states = torch.randn(3, 1, 4, 24, 64, generator=torch.Generator().manual_seed(0))
    query, keys, values = states.to(device, precision)
    tree = PrefixTree([np.arange(14), np.r_[:9, 14:24]], [1, 1], share=True)
    branches = Branches(tree, np.arange(tree.size), 0, {}, np.arange(0), flash)
    return branches.attend(None, query, keys[:, :2], values[:, :2], window=5).float()
