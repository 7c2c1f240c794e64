"""Less work for the same numbers: faster kernels, and no arithmetic that nothing reads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from transformers.activations import NewGELUActivation

from medqa_exp.base.process import silenced


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy an array without blocking, which would wait for all of a GPU's work."""
    dtype = {"b": torch.bool, "f": torch.float32}.get(array.dtype.kind, torch.long)
    tensor = torch.as_tensor(array, dtype=dtype)
    return tensor.to(device, non_blocking=device.type == "cuda")


def at_least_float32(values: torch.Tensor) -> torch.Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


@contextmanager
def inference() -> Iterator[None]:
    """Set torch up for a forward pass, and afterwards restore the process's settings."""
    with torch.inference_mode(), silenced("transformers", "bitsandbytes"), ExitStack() as stack:
        # Trainers and some containers let float32 products round to TF32 or bfloat16.
        for products in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):  # type: ignore[attr-defined]
            if (allowed := products.fp32_precision) not in ("none", "ieee"):
                stack.callback(setattr, products, "fp32_precision", allowed)
                products.fp32_precision = "ieee"
        # cuDNN's attention compiles anew for each length, and is reported to corrupt long replies
        # on a B200: https://github.com/pytorch/pytorch/issues/193893
        cuda = torch.backends.cuda
        stack.callback(cuda.enable_cudnn_sdp, cuda.cudnn_sdp_enabled())
        cuda.enable_cudnn_sdp(False)
        yield


def swap_layers(network: Any) -> dict[str, Any]:
    """Put faster layers into a `SHAREABLE` network, and return the replaced ones by name."""
    taken = {}
    for name, layer in list(network.named_modules()):
        # accelerate replaces the `forward` of a layer that it moves between devices.
        if "forward" not in vars(layer) and (faster := _faster(layer, network.dtype)):
            network.set_submodule(name, faster)
            taken[name] = layer
    return taken


def _faster(layer: Any, dtype: torch.dtype) -> torch.nn.Module | None:
    """transformers' own GELU and RMS norm take seven or eight passes over memory."""
    if isinstance(layer, NewGELUActivation):
        return torch.nn.GELU(approximate="tanh")
    is_rms = type(layer).__name__.endswith("RMSNorm") and hasattr(layer, "variance_epsilon")
    if is_rms and layer.weight.dtype == dtype:
        norm = torch.nn.RMSNorm(layer.weight.shape, layer.variance_epsilon, device="meta")
        norm.weight = layer.weight
        return norm
    return None


@contextmanager
def last_mlp_only_at(network: Any, rows: torch.Tensor) -> Iterator[None]:
    """For `SHAREABLE` networks: no position attends to the last MLP, so unread rows can skip it."""
    body = network.get_decoder()
    last, shapes = (body.h if hasattr(body, "h") else body.layers)[-1], []
    mlp = getattr(last, "mlp", torch.nn.Identity())
    if not len(rows):
        rows = rows.new_zeros(1)  # not every MLP takes an empty batch

    def pick(_mlp: Any, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        shapes.append(inputs[0].shape)
        return inputs[0][:, rows.to(inputs[0].device)]

    def put_back(_mlp: Any, _inputs: Any, output: Any) -> Any:
        if isinstance(output, tuple):  # with a router's scores
            return put_back(_mlp, _inputs, output[0]), *output[1:]
        return output.new_zeros(shapes.pop()).index_copy_(1, rows.to(output.device), output)

    with mlp.register_forward_pre_hook(pick), mlp.register_forward_hook(put_back):
        yield
