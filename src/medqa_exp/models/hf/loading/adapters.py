"""Adding a PEFT adapter to its base. It is never merged, so the numbers are peft's own.

A merge changes both of two tied layers, and in half precision rounds small updates away.
"""

import math
import re
import warnings
from typing import Any

import torch

from medqa_exp.base.errors import MedqaError
from medqa_exp.models.hf.loading.placement import is_offloaded
from medqa_exp.models.hf.loading.sources import Source
from medqa_exp.models.hf.loading.tensors import judge_unused

_PREFIX = "base_model.model."
_ALIAS = re.compile(r"\.(modules_to_save|token_adapter)\.")  # peft saves embeddings under two names


def add_adapter(network: Any, adapter: Source) -> list[str]:
    """Change the network in place, and return any warnings."""
    try:
        import peft
    except ImportError as error:
        raise MedqaError(
            f"{adapter.name} is a PEFT adapter. Install the extra: pip install '.[peft]'."
        ) from error
    if is_offloaded(network):  # peft would place all layers anew, by a map of its own
        raise MedqaError(
            f"{adapter.name} cannot be added to a base that model.device_map offloads. Set "
            "model.quantization so that the base fits on the GPUs, or merge the adapter."
        )
    folder = str(adapter.folder)
    config = peft.PeftConfig.from_pretrained(folder)
    refuse_unless_in_layers(adapter.name, config)
    config.task_type, config.inference_mode = None, True
    saved = peft.load_peft_weights(folder, "cpu")
    shapes = {key.removeprefix(_PREFIX): tensor.shape for key, tensor in saved.items()}
    with warnings.catch_warnings(action="ignore"):  # of merging and of training
        grown = _resize(network, shapes)
        adapted = peft.PeftModel(_trained_on(network, shapes), config)
        report = adapted.load_adapter(folder, "default")
    if report.missing_keys:
        raise MedqaError(
            f"{adapter.name} has missing adapter keys, such as {report.missing_keys[0]}: its "
            "weights do not fit its adapter_config.json. Save the adapter again."
        )
    if grown and not _head_is_whole(network):
        raise MedqaError(
            f"{adapter.name} adds tokens, but lacks their rows of the output layer. Save it again "
            "with save_pretrained(..., save_embedding_layers=True)."
        )
    unused = [x.removeprefix(_PREFIX) for x in report.unexpected_keys if not _ALIAS.search(x)]
    return judge_unused(adapter.name, network, unused)


def refuse_unless_in_layers(name: str, config: Any) -> None:
    """The network runs without peft's wrapper, so the adapter must act inside its layers."""
    by_input = getattr(config, "alora_invocation_tokens", None) or config.peft_type == "XLORA"
    if config.is_prompt_learning or by_input:
        raise MedqaError(
            f"{name} is a soft prompt, or switches with its input. Only adapters that "
            "change layers for good, such as LoRA, can run."
        )


def _trained_on(network: Any, shapes: dict[str, Any]) -> Any:
    """The part of the network that the adapter's keys name: with its head, or without."""
    prefix, body = network.base_model_prefix, network.base_model
    parts = {key.partition(".")[0] for key in shapes}
    if network.config.is_encoder_decoder and "encoder" in parts and "decoder" not in parts:
        return torch.nn.ModuleDict({x: one for x, one in body.named_children() if x in parts})
    if body is network:
        return torch.nn.ModuleDict({prefix: network}) if prefix in parts else network
    return body if prefix not in parts and parts & dict(body.named_children()).keys() else network


def _resize(network: Any, shapes: dict[str, Any]) -> bool:
    """Resize the vocabulary to the adapter's, and say whether it grew. New rows start as NaN."""
    layers = (network.get_input_embeddings(), network.get_output_embeddings())
    names = "|".join(name.rpartition(".")[2] for name, x in network.named_modules() if x in layers)
    whole = re.compile(rf"\b({names})(\.token_adapter)?(\.base_layer)?\.weight$")
    before = layers[0].weight.shape[0]
    size = next((shape[0] for key, shape in shapes.items() if whole.search(key)), before)
    if size != before:
        network.resize_token_embeddings(size, mean_resizing=False)
        for layer in (network.get_input_embeddings(), network.get_output_embeddings()):
            if layer is not None:
                layer.weight.data[before:] = math.nan
    return size > before


@torch.no_grad()
def _head_is_whole(network: Any) -> bool:
    if network.get_output_embeddings() is None:
        return True
    ids = torch.ones((1, 1), dtype=torch.long, device=network.device)
    more = {"decoder_input_ids": ids} if network.config.is_encoder_decoder else {}
    return bool(network(ids, **more).logits.isfinite().all())
