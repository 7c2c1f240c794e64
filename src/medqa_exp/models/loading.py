"""Reading a checkpoint with transformers: what it can do, its tokenizer and its weights."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from safetensors import safe_open
from transformers.models.auto import modeling_auto

from medqa_exp.errors import MedqaError, explain
from medqa_exp.models.sources import Checkpoint, Source

_POSITION_LIMITS = ("max_position_embeddings", "n_positions", "max_seq_len", "context_length")
_PLACEHOLDER_LENGTH = 10**8  # tokenizers without a limit report 1e30


def describe(checkpoint: Checkpoint, tokenizer: Any) -> dict[str, Any]:
    """The fields of `Traits`, from the config and the tokenizer alone."""
    with _reading(checkpoint.weights):
        config = transformers.AutoConfig.from_pretrained(**_files(checkpoint, checkpoint.weights))
        return {
            "cannot_score": _why_no_scores(config),
            "window": _window(config, tokenizer),
            "has_chat_template": bool(tokenizer.chat_template),
        }


def _why_no_scores(config: Any) -> str | None:
    text = config.get_text_config()
    if config.is_encoder_decoder:
        return "an encoder-decoder"
    # transformers lists BERT and its kin as causal models too, for their decoder mode.
    masked = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    causal = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    causal |= "AutoModelForCausalLM" in getattr(config, "auto_map", {})
    if (
        not causal
        or (masked and not getattr(config, "is_decoder", False))
        or getattr(text, "use_bidirectional_attention", None) in (True, "all")
        or getattr(text, "is_causal", True) is False
    ):
        return "an encoder"
    saved_as = (config.architectures or ["ForCausalLM"])[0]
    has_head = any(word in saved_as for word in ("CausalLM", "LMHead", "Generation"))
    if not has_head and not getattr(text, "tie_word_embeddings", False):
        return f"saved as {saved_as}, without its language-model head"
    return None


def _window(config: Any, tokenizer: Any) -> int | None:
    text = config.get_text_config()
    limits = (getattr(text, name, None) for name in _POSITION_LIMITS)
    window = next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)
    if window is None:
        stated = tokenizer.model_max_length
        return int(stated) if stated < _PLACEHOLDER_LENGTH else None
    if config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
        # RoBERTa, MPNet and their kin count positions from after the padding index.
        with torch.device("meta"):
            embeddings = getattr(transformers.AutoModel.from_config(config), "embeddings", None)
        padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
        if padding is not None:
            return window - padding - 1
    return window


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    with _reading(checkpoint.tokenizer):
        files = _files(checkpoint, checkpoint.tokenizer)
        return transformers.AutoTokenizer.from_pretrained(**files)


def choose_device(wanted: str) -> str:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    has_mps = torch.backends.mps.is_available()
    if wanted == "auto":
        if gpus:  # workers on one machine take the GPUs in turn
            return f"cuda:{int(os.environ.get('MEDQA_WORKER', 0)) % gpus}"
        return "mps" if has_mps else "cpu"
    kind, _, index = wanted.partition(":")
    if (kind == "cuda" and int(index or 0) >= gpus) or (kind == "mps" and not has_mps):
        raise MedqaError(f"model.device={wanted} is not available here. Use model.device=auto.")
    return wanted


def load_network(checkpoint: Checkpoint, *, with_head: bool, dtype: str, device: str) -> Any:
    auto = transformers.AutoModelForCausalLM if with_head else transformers.AutoModel
    source = checkpoint.weights
    source.fetch_weights()
    with _reading(source):
        config = source.read_json("config.json")
        if config.get("is_encoder_decoder") and "t5" in config.get("model_type", ""):
            auto = transformers.AutoModelForTextEncoding  # may be saved without its decoder
        network, report = auto.from_pretrained(
            **_files(checkpoint, source),
            dtype=getattr(torch, dtype),
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # to refuse them below, by name
        )
    random = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if needed := sorted(key for key in random if "pooler" not in key):
        raise MedqaError(
            f"{source.name} would run with {len(needed)} randomly initialised tensors, such as "
            f"{needed[0]}: its weights do not fit its config.json. Save the whole model again."
        )
    if checkpoint.adapter:
        _merge_adapter(network, checkpoint.adapter)
    if network.config.is_encoder_decoder:
        network = network.get_encoder()
    return network.to(device).eval()


def _merge_adapter(network: Any, adapter: Source) -> None:
    try:
        import peft
    except ImportError as error:
        raise MedqaError(
            f"{adapter.name} is a PEFT adapter. Install the extra: pip install '.[peft]'."
        ) from error
    adapter.fetch_weights()
    with _reading(adapter):
        config = peft.PeftConfig.from_pretrained(str(adapter.folder))
        if config.is_prompt_learning:
            raise MedqaError(f"{adapter.name} is a soft prompt; only mergeable adapters can run.")
        # An adapter's keys follow the class that it was trained on, with or without a head.
        prefix, target = network.base_model_prefix, network.base_model
        if any(key.startswith(f"base_model.model.{prefix}.") for key in _tensor_names(adapter)):
            target = torch.nn.ModuleDict({prefix: network}) if target is network else network
        config.task_type = None
        with warnings.catch_warnings():  # PEFT only warns when it leaves an adapter untrained
            warnings.filterwarnings("error", ".*missing adapter keys")
            peft.PeftModel.from_pretrained(target, adapter.folder, config=config).merge_and_unload()


def _tensor_names(adapter: Source) -> list[str]:
    if adapter.has("adapter_model.safetensors"):
        with safe_open(adapter.folder / "adapter_model.safetensors", "pt") as file:
            return list(file.keys())
    return list(torch.load(adapter.folder / "adapter_model.bin", "meta", weights_only=True))


def _files(checkpoint: Checkpoint, source: Source) -> dict[str, Any]:
    return {
        "pretrained_model_name_or_path": str(source.folder),
        "trust_remote_code": checkpoint.trust_remote_code,
    }


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except MedqaError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise MedqaError(
                f"{source.name} needs its own Python code. If you trust it, set "
                "model.trust_remote_code=true."
            ) from error
        raise MedqaError(f"{source.name} cannot be loaded: {explain(error)}") from error
