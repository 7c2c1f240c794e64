"""What a checkpoint's config and tokenizer say of it, without its weights."""

from contextlib import suppress
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from medqa_exp.models.hf.loading.checkpoint import Checkpoint
from medqa_exp.models.hf.loading.pretrained import (
    is_causal_kind,
    load_config,
    load_tokenizer,
    mistral_fix,
    network_class,
    quantization_of,
    reading,
)

_POSITION_LIMITS = ("max_position_embeddings", "n_positions", "max_seq_len", "context_length")
_PLACEHOLDER_LENGTH = 10**8  # tokenizers without a limit report 1e30


def describe(checkpoint: Checkpoint) -> dict[str, Any]:
    tokenizer, tokenizer_warnings = load_tokenizer(checkpoint)
    with reading(checkpoint.weights) as warnings:
        config = load_config(checkpoint)
        facts = facts_of(config, tokenizer)
        dtype = config.dtype or config.get_text_config().dtype or torch.float32
        return facts | {
            "dtype": str(dtype).removeprefix("torch."),
            "architecture": config.get_text_config().model_type,
            "quantization": (quantization_of(config) or {}).get("quant_method"),
            "is_tokenizer_mended": bool(mistral_fix(tokenizer)),
            "parameters": _parameters(config, not facts["cannot_score"], checkpoint),
            "warnings": [*tokenizer_warnings, *dict.fromkeys(warnings)],
        }


def facts_of(config: Any, tokenizer: Any) -> dict[str, Any]:
    return {
        "cannot_score": _why_no_scores(config),
        "is_encoder_decoder": bool(config.is_encoder_decoder),
        "window": _window(config, tokenizer),
        "has_chat_template": bool(tokenizer.chat_template),
    }


def _why_no_scores(config: Any) -> str | None:
    """Why the config rules out scoring, or None. Causality is tested later, on the weights."""
    text = config.get_text_config()
    saved_as = (config.architectures or ["ForCausalLM"])[0]
    has_head = any(word in saved_as for word in ("CausalLM", "LMHead", "Generation", "MTModel"))
    headless = f"saved as {saved_as}, without its language-model head"
    if config.is_encoder_decoder:
        if config.model_type not in modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
            return "an encoder-decoder that does not go from text to text"
        return None if has_head else headless  # T5's config calls every head tied
    # transformers lists BERT and its kin as causal models too, for their decoder mode.
    is_masked_lm = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    takes_images = config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    if (
        not (takes_images or is_causal_kind(config))
        or (is_masked_lm and not getattr(config, "is_decoder", False))
        or getattr(text, "use_bidirectional_attention", None) in (True, "all")
        or getattr(text, "is_causal", True) is False
    ):
        return "an encoder"
    return None if has_head or getattr(text, "tie_word_embeddings", False) else headless


def _parameters(config: Any, with_head: bool, checkpoint: Checkpoint) -> int:
    kind = network_class(config, with_head)
    with torch.device("meta"), suppress(Exception):  # loading will say why it cannot be built
        if issubclass(kind, transformers.PreTrainedModel):
            return kind(config).num_parameters()
        trust = checkpoint.trust_remote_code
        return kind.from_config(config, trust_remote_code=trust).num_parameters()
    return 0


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
