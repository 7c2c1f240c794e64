"""Less work for the same numbers: faster kernels, and no arithmetic that nothing reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers.activations import NewGELUActivation


def swap_kernels(network: Any) -> None:
    """For `SHAREABLE` networks only: GPT-2's own GELU takes eight passes over memory."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, NewGELUActivation):
            network.set_submodule(name, torch.nn.GELU(approximate="tanh"))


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
