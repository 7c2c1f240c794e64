"""What the engine knows about particular architectures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers.activations import NewGELUActivation

# Softmax attention that obeys a 4D mask and position ids. The tests compare each of these with one
# text at a time. A short trial cannot vouch for any other: it may differ only on long texts.
SHAREABLE = frozenset(
    {
        *("gpt2", "gpt_neox", "llama", "mistral", "mixtral", "olmo2", "phi", "phi3", "smollm3"),
        *("qwen2", "qwen3", "qwen3_moe", "gemma", "gemma2", "gemma3_text", "granite", "cohere"),
    }
)


def obstacle(network: Any) -> str | None:
    """Why this network may never share prefixes, or None."""
    config = network.config
    if config.model_type not in SHAREABLE or not type(network).__module__.startswith(
        "transformers."
    ):
        return f"sharing is not verified for {type(network).__name__}"
    if config._attn_implementation not in ("sdpa", "eager"):
        return f"{config._attn_implementation} attention takes no tree mask"
    rope = str(getattr(config, "rope_parameters", ""))
    if "dynamic" in rope or "longrope" in rope:
        return "its position encoding depends on the longest text in a batch"
    return None


def sliding_window(config: Any) -> int | None:
    return getattr(config, "sliding_window", None)


def fuse_activations(network: Any) -> None:
    """GPT-2 spells its GELU out in eight passes over memory. The same formula takes one."""
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(parent, name, torch.nn.GELU(approximate="tanh"))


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
