"""Less work for the same numbers: faster kernels, and no arithmetic that nothing reads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D


class _PackedLinear(torch.nn.Module):
    """A linear layer whose weights are laid out for oneDNN once, and not again for every batch."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, rows: int) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), rows)
        self._bias = None if bias is None else bias.detach()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self._packed, self._bias, "none", [], "")


def swap_kernels(network: Any, rows: int) -> None:
    """For `SHAREABLE` networks only: others may reach into the layers that this replaces."""
    can_pack = (
        (network.device.type, network.dtype) == ("cpu", torch.float32)
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
    )

    def faster(layer: Any) -> torch.nn.Module:
        if isinstance(layer, NewGELUActivation):  # GPT-2's GELU takes eight passes over memory
            return torch.nn.GELU(approximate="tanh")
        if can_pack and type(layer) is torch.nn.Linear:
            return _PackedLinear(layer.weight, layer.bias, rows)
        if can_pack and isinstance(layer, Conv1D):
            return _PackedLinear(layer.weight.T, layer.bias, rows)
        return layer

    _replace(network.base_model, faster)


def _replace(parent: torch.nn.Module, swap: Callable[[torch.nn.Module], torch.nn.Module]) -> None:
    for name in [name for name, _ in parent.named_children()]:  # each old layer is freed at once
        setattr(parent, name, swap(getattr(parent, name)))
        _replace(getattr(parent, name), swap)


@contextmanager
def last_mlp_only_at(network: Any, rows: torch.Tensor) -> Iterator[None]:
    """For `SHAREABLE` networks: no position attends to the last MLP, so unread rows can skip it."""
    body = network.base_model
    mlp, shapes = (body.h if hasattr(body, "h") else body.layers)[-1].mlp, []
    if not len(rows):
        rows = rows.new_zeros(1)  # not every MLP takes an empty batch

    def pick(_mlp: Any, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        shapes.append(inputs[0].shape)
        return inputs[0][:, rows]

    def put_back(_mlp: Any, _inputs: Any, output: torch.Tensor) -> torch.Tensor:
        return output.new_zeros(shapes.pop()).index_copy_(1, rows, output)

    with mlp.register_forward_pre_hook(pick), mlp.register_forward_hook(put_back):
        yield


def logits_at(network: Any, arguments: dict[str, Any], rows: torch.Tensor) -> torch.Tensor:
    """Vocabulary logits for these rows of the flattened batch only.

    The network's own forward pass still runs, so its scaling or capping of logits applies.
    """
    picked = False

    def pick(_head: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...] | None:
        nonlocal picked
        picked = bool(inputs) and inputs[0].shape[:-1] == arguments["input_ids"].shape
        return (inputs[0].flatten(0, 1)[rows][None], *inputs[1:]) if picked else None

    head = network.get_output_embeddings() or torch.nn.Identity()
    with head.register_forward_pre_hook(pick):
        logits = network(**arguments).logits.flatten(0, 1)
    return logits if picked else logits[rows]
