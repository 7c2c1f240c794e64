"""What a run works out for itself, and how that relates to the settings."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from medqa_exp.config.schema import MODELS, OPEN_GROUPS
from medqa_exp.setup import Key

_OF_A_MODEL = ("revision", "dtype", "quantization", "window", "code")


def fact_name(role: str, fact: str) -> str:
    """Such as `judge_dtype`. The tested model's is plain `dtype`."""
    is_plain = role == "model" and fact in ("dtype", "quantization", "window")
    return fact if is_plain else f"{role}_{fact}"


_HASHES = (
    *(f"{kind}_code" for kind in OPEN_GROUPS),
    *("train_sha256", "condition_sha256"),
)
FACTS = tuple(dict.fromkeys([*(fact_name(x, y) for x in MODELS for y in _OF_A_MODEL), *_HASHES]))
_RESOLVED_AS = {
    f"{role}.{key}": tuple(fact_name(role, fact) for fact in facts)
    for role in MODELS
    for key, facts in {
        "revision": ["revision"],
        "dtype": ["dtype"],
        "quantization": ["quantization", "dtype"],
        "max_length": ["window"],
        "window": ["window"],
    }.items()
} | {"condition.file": ("condition_sha256",), "dataset.train_file": ("train_sha256",)}


def with_facts(keys: Mapping[str, Key], facts: Mapping[str, Any]) -> dict[str, Key]:
    """Add the facts, and mark each setting whose whole effect they hold."""
    found = dict(keys)
    # MLflow's UI groups by params alone, so these facts are settings too, in place of `auto`.
    for role, fact in product(MODELS, ("dtype", "window")):
        if value := facts.get(fact_name(role, fact)):
            found[f"{role}.{fact}"] = Key(value)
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
