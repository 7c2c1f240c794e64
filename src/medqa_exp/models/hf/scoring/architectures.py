"""What the engine knows about particular architectures."""

import sys
from typing import Any

# The tests compare each architecture here with one text at a time. A short trial cannot vouch for
# any other: it may differ only on long texts.

# Only softmax attention joins their positions, and they obey position ids.
SHAREABLE = frozenset(
    {
        *("gpt2", "gpt_neox", "gpt_oss", "biogpt", "opt", "llama", "smollm3", "olmo2", "olmo3"),
        *("mistral", "mixtral", "ministral", "ministral3", "phi", "phi3", "glm4", "granite"),
        *("qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "cohere", "cohere2"),
        *("gemma", "gemma2", "gemma3_text"),
        *("qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe"),
    }
)
# Vision-language models that hand a text as it is to their language model.
WRAPPERS = frozenset({"gemma3", "llava", "llava_next", "mistral3", "idefics3"})
# Encoders in which masked padding changes nothing.
MASKING = frozenset(
    {"bert", "distilbert", "modernbert", "mpnet", "roberta", "xlm-roberta", "t5", "mt5", "bart"}
)


def why_not_shared(network: Any) -> str | None:
    """Why this causal network may never share prefixes, or None."""
    config = network.config
    kind = (config.get_text_config() if config.model_type in WRAPPERS else config).model_type
    if kind in SHAREABLE and _is_built_in(network):
        return None
    return f"sharing is not verified for {type(network).__name__}"


def masks_padding(network: Any) -> bool:
    return network.config.model_type in MASKING and _is_built_in(network)


def rope_switch(config: Any) -> int | None:
    """The length beyond which a text changes how all positions of its batch are encoded."""
    text = config.get_text_config()
    rope = getattr(text, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return rope["original_max_position_embeddings"]
    return text.max_position_embeddings if "dynamic" in str(rope) else None


def padding_reach(network: Any, window: int) -> int:
    """Up to which width padding changes nothing. Some networks count it among their positions."""
    is_verified = masks_padding(network) or not why_not_shared(network)
    return rope_switch(network.config) or (sys.maxsize if is_verified else window)


def body_of(network: Any) -> Any:
    """The part whose last layer gives a text's vector."""
    if network.config.is_encoder_decoder:
        return network.get_encoder()
    body = network.base_model
    for part in ("language_model", "model"):  # Llama 4 names a `base_model` that it does not have
        if hasattr(body, "can_generate") and body.can_generate():
            body = getattr(body, part, body)
    return body


def _is_built_in(network: Any) -> bool:
    return type(network).__module__.startswith("transformers.")
