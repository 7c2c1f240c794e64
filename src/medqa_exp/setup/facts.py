"""What a run works out for itself, and how that relates to the settings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from medqa_exp.setup import Key

_HASHES = ("model_code", "protocol_code", "condition_code", "train_sha256", "condition_sha256")
FACTS = ("model_revision", "dtype", "quantization", "window", *_HASHES)
_RESOLVED_AS = {
    "model.revision": ("model_revision",),
    "model.dtype": ("dtype",),
    "model.quantization": ("quantization", "dtype"),
    "model.max_length": ("window",),
    "model.window": ("window",),
    "condition.file": ("condition_sha256",),
    "dataset.train_file": ("train_sha256",),
}


def with_facts(keys: Mapping[str, Key], facts: Mapping[str, Any]) -> dict[str, Key]:
    """Add the facts, and mark each setting whose whole effect they hold."""
    found = dict(keys)
    # MLflow's UI groups by params alone, so these facts are settings too, in place of `auto`.
    found |= {f"model.{x}": Key(facts[x]) for x in ("dtype", "window") if facts.get(x)}
    for name, resolved in _RESOLVED_AS.items():
        if name in found and resolved[0] in facts:
            found[name] = replace(found[name], resolved_as=resolved)
    return found | {name: Key(value, is_hash=name in _HASHES) for name, value in facts.items()}


def model_known_by(*, has_label: bool, is_pinned: bool, is_made_elsewhere: bool) -> tuple[str, ...]:
    """The fields that say whether two runs had the same model."""
    if is_made_elsewhere and has_label:  # its answers come in a file for each exam and prompt
        return ("name",)
    if not is_pinned:  # a server's name may stand for other weights tomorrow
        return ("fingerprint", "source", "name")
    return ("fingerprint", "source")  # two folders stay two models, even with equal weights
