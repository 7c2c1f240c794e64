"""A network's vocabulary logits: only where they are read, and in float32 where that counts.

The network's own forward pass still runs, so its scaling or capping of logits applies.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from medqa_exp.models.hf.scoring.kernels import at_least_float32

_LIKELIEST = 8


def logits_at(network: Any, arguments: dict[str, Any], rows: torch.Tensor) -> torch.Tensor:
    """The logits of these rows of the flattened batch."""
    tokens = arguments["decoder_input_ids" if "decoder_input_ids" in arguments else "input_ids"]
    picked = False

    def pick(_head: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...] | None:
        nonlocal picked
        picked = len(inputs) > 0 and inputs[0].shape[:-1] == tokens.shape
        if picked:
            return (inputs[0].flatten(0, 1)[rows.to(inputs[0].device)][None], *inputs[1:])
        return None

    with _head(network).register_forward_pre_hook(pick):
        logits = network(**arguments).logits.flatten(0, 1).to(rows.device)
    return at_least_float32(logits if picked else logits[rows])


@contextmanager
def unrounded(network: Any, wanted: torch.Tensor | None = None) -> Iterator[None]:
    """Keep the logits of the `wanted` tokens, and of each row's likeliest, from half precision.

    bfloat16 has steps of 0.125 between 16 and 32, so two letters would often tie.
    """
    head, vocabulary = _head(network), getattr(network.config.get_text_config(), "vocab_size", 0)
    with ExitStack() as inside:

        def enter(*_: Any) -> None:
            inside.enter_context(_Unrounded(vocabulary, wanted))

        with (
            head.register_forward_pre_hook(enter),
            head.register_forward_hook(lambda *_: inside.close(), always_call=True),
        ):
            yield


class _Unrounded(TorchFunctionMode):
    """Redoes some of the head's product in float32. A hook would not see offloaded weights."""

    def __init__(self, vocabulary: int, wanted: torch.Tensor | None) -> None:
        super().__init__()
        self._vocabulary, self._wanted = vocabulary, wanted

    def __torch_function__(self, function: Any, _: Any, x: Any = (), keys: Any = None) -> Any:
        found = function(*x, **keys or {})
        is_head = function is torch.nn.functional.linear and found.shape[-1] >= self._vocabulary
        if not is_head or found.dtype.itemsize > 2:
            return found
        states, *tables = (one for one in (*x, *(keys or {}).values()) if one is not None)
        # Every row gets all the tokens that any row wants, which keeps this one small product.
        tokens = found.topk(min(_LIKELIEST, found.shape[-1])).indices.flatten()
        if self._wanted is not None:
            tokens = torch.cat([self._wanted.to(tokens.device), tokens])
        with torch.autocast(found.device.type, enabled=False):
            exact = function(states.float(), *(table[tokens].float() for table in tables))
        return found.float().index_copy_(-1, tokens, exact)


def _head(network: Any) -> Any:
    return network.get_output_embeddings() or torch.nn.Identity()
