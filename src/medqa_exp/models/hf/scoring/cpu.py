"""What makes the same arithmetic faster on a CPU."""

from functools import cache
from itertools import product
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

_FEWEST_PRODUCTS = 2**22  # in a smaller matrix product, oneDNN's overhead outweighs its gain
_MOST_JOINED = 2**23  # weights. Larger layers would gain nothing for being copied.
_SIBLINGS = (
    ("q_proj", "k_proj", "v_proj"),
    ("gate_proj", "up_proj"),
)  # in the order of their calls


def keep_freed_memory() -> None:
    """glibc keeps freed memory up to twice the largest block freed, if that is under 32 MB.

    It would otherwise hand each layer's intermediate values back, and fault them in again.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


@cache
def prefers_onednn() -> bool:
    """torch multiplies float32 with Intel's MKL, which leaves AVX-512 unused on AMD's CPUs."""
    cpu = torch.cpu.get_capabilities()
    is_held_back = "AMD" in cpu.get("cpu_name", "") and cpu.get("avx512_f", False)
    backends = torch.backends
    return bool(is_held_back and backends.mkl.is_available() and backends.mkldnn.is_available())


def swap_linear_layers(network: Any) -> None:
    """Have oneDNN compute the network's plain float32 layers."""
    for name, layer in list(network.named_modules()):
        if _is_plain(layer, torch.nn.Linear, Conv1D) and layer.weight.dtype == torch.float32:
            # GPT-2's linear layer has its weights transposed.
            weight = layer.weight.T.contiguous() if type(layer) is Conv1D else layer.weight
            network.set_submodule(name, _linear(_OneDnnLinear, weight, layer.bias))


def join_linear_layers(network: Any) -> dict[str, Any]:
    """Make one product of a `SHAREABLE` network's layers that take the same input.

    With few rows, each call of oneDNN costs as much again as a small layer's arithmetic.
    Returns the replaced layers by name.
    """
    taken = {}
    for (prefix, parent), names in product(list(network.named_modules()), _SIBLINGS):
        layers: list[Any] = [getattr(parent, name, None) for name in names]
        if not all(_is_plain(x, torch.nn.Linear, _OneDnnLinear) for x in layers):
            continue
        biases, sizes = [x.bias for x in layers], [x.out_features for x in layers]
        is_small = sum(x.weight.numel() for x in layers) <= _MOST_JOINED
        if not is_small or len({(x.in_features, x.bias is None) for x in layers}) > 1:
            continue
        weight = torch.cat([x.weight.detach() for x in layers])
        bias = None if biases[0] is None else torch.cat(biases)
        whole, outputs = _linear(type(layers[0]), weight, bias), list[torch.Tensor]()
        for name, layer, part in zip(names, layers, weight.split(sizes), strict=True):
            layer.weight.data = part  # so that the weights are held once
            taken[f"{prefix}.{name}"] = layer
            setattr(parent, name, _Part(whole if layer is layers[0] else None, sizes, outputs))
    return taken


class _Part(torch.nn.Module):
    """The first of several layers computes their `outputs`, and each takes its own in turn."""

    def __init__(self, whole: Any, sizes: list[int], outputs: list[torch.Tensor]) -> None:
        super().__init__()
        self.whole, self._sizes, self._outputs = whole, sizes, outputs

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if self.whole is not None:
            self._outputs[:] = self.whole(inputs).split(self._sizes, -1)
        return self._outputs.pop(0)


class _OneDnnLinear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        rows, weight = input.reshape(-1, self.in_features), self.weight
        if len(rows) * weight.numel() >= _FEWEST_PRODUCTS:
            return super().forward(input.contiguous().to_mkldnn()).to_dense()
        # MKL repacks the right factor, so that had better be the smaller one.
        found = (weight @ rows.T).T.reshape(*input.shape[:-1], self.out_features).contiguous()
        return found if self.bias is None else found.add_(self.bias)


def _is_plain(layer: Any, *kinds: type) -> bool:
    """accelerate replaces the `forward` of a layer that it moves between devices."""
    return type(layer) in kinds and "forward" not in vars(layer)


def _linear(kind: type, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.nn.Module:
    layer = kind(weight.shape[1], weight.shape[0], device="meta")
    layer.weight = torch.nn.Parameter(weight, requires_grad=False)
    layer.bias = None if bias is None else torch.nn.Parameter(bias, requires_grad=False)
    return layer
