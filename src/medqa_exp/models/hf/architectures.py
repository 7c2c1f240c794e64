"""What the engine knows about particular architectures."""

from typing import Any

# Softmax attention that obeys a 4D mask and position ids. The tests compare each of these with one
# text at a time. A short trial cannot vouch for any other: it may differ only on long texts.
SHAREABLE = frozenset(
    {
        *("gpt2", "gpt_neox", "llama", "mistral", "mixtral", "olmo2", "phi", "phi3", "smollm3"),
        *("qwen2", "qwen3", "qwen3_moe", "gemma", "gemma2", "gemma3_text", "granite", "cohere"),
    }
)


def why_not_shared(network: Any) -> str | None:
    """Why this network may never share prefixes, or None."""
    config = network.config
    if config.model_type not in SHAREABLE or not type(network).__module__.startswith(
        "transformers."
    ):
        return f"sharing is not verified for {type(network).__name__}"
    rope = str(getattr(config, "rope_parameters", ""))
    if "dynamic" in rope or "longrope" in rope:
        return "its position encoding depends on the longest text in a batch"
    return None


def sliding_window(config: Any) -> int | None:
    return getattr(config, "sliding_window", None)
