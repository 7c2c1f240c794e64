"""What makes the same arithmetic faster on a CPU."""

from functools import cache
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

_FEWEST_PRODUCTS = 2**22  # in a smaller matrix product, oneDNN's overhead outweighs its gain
_FEW_ROWS = 128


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
        # accelerate replaces the `forward` of a layer that it moves between devices.
        is_plain = type(layer) in (torch.nn.Linear, Conv1D) and "forward" not in vars(layer)
        if is_plain and layer.weight.dtype == torch.float32:
            weight = layer.weight
            if type(layer) is Conv1D:  # GPT-2's linear layer, whose weights lie transposed
                weight = torch.nn.Parameter(weight.T.contiguous())
            faster = OneDnnLinear(weight.shape[1], weight.shape[0], device="meta")
            faster.weight, faster.bias = weight, layer.bias
            network.set_submodule(name, faster)


class OneDnnLinear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        rows, weight = input.reshape(-1, self.in_features), self.weight
        # Each product first repacks its right factor, so that had better be the smaller one.
        if len(rows) * weight.numel() < _FEWEST_PRODUCTS:
            found = (weight @ rows.T).T
        elif len(rows) <= _FEW_ROWS:
            found = _product(weight, rows).T
        else:
            found = _product(rows, weight)
        # Reshaped first, since torch copies a transposed matrix, as such, with a single thread.
        found = found.reshape(*input.shape[:-1], self.out_features).contiguous()
        return found if self.bias is None else found.add_(self.bias)


def _product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """`left @ right.T` as a 1 x 1 convolution, which torch gives to oneDNN without a copy."""
    image = left.contiguous()[None, None].permute(0, 3, 1, 2)
    found = torch.mkldnn_convolution(image, right[..., None, None], None, (0, 0), (1, 1), (1, 1), 1)
    return found[0, :, 0].T
