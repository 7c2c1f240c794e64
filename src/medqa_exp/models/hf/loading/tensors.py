"""Whether the tensors in a file are those of the network that its config describes."""

import re
from collections.abc import Collection
from typing import Any

from medqa_exp.base.errors import MedqaError

# Constants that older versions of transformers saved.
_OLD_BUFFERS = re.compile(r"(position_ids|masked_bias|inv_freq|(attn|attention)\.bias|\._weight)$")
# Parts that another task reads, and that neither a letter's score nor a text's vector does.
_OTHER_PARTS = re.compile(
    r"pooler|cls|classifier|score|head|qa_outputs|predictions|vocab_|decoder|mtp|vis|audio|project"
)


def refuse_unfilled(name: str, keys: Collection[str]) -> None:
    """Refuse a network whose tensors `keys` the file lacks, or has in another shape."""
    if needed := sorted(key for key in keys if "pooler" not in key):
        raise MedqaError(
            f"{name} would run with {len(needed)} randomly initialised tensors, such as "
            f"{needed[0]}: its weights do not fit its config.json. Save the whole model again."
        )


def judge_unused(name: str, network: Any, keys: Collection[str]) -> list[str]:
    """Refuse unused tensors inside the layers that run. Return a warning about unknown ones."""
    modules, parts = dict(network.named_modules()), dict(network.base_model.named_children())
    inside, unknown = [], []
    for key in sorted(key for key in keys if not _OLD_BUFFERS.search(key)):
        part = key.removeprefix(f"{network.base_model_prefix}.").partition(".")[0]
        is_in_a_layer = "." in key and key.rpartition(".")[0] in modules
        if part != "pooler" and (part in parts or is_in_a_layer):
            inside.append(key)
        elif not _OTHER_PARTS.search(part):
            unknown.append(key)
    if inside:
        raise MedqaError(
            f"{name} holds {len(inside)} tensors that its config leaves unused, such as "
            f"{inside[0]}, so another model than the saved one would run. Restore the config that "
            "belongs to these weights; if they really are leftovers, load and save the model again."
        )
    return [f"{name} holds {len(unknown)} unused tensors, such as {unknown[0]}."] if unknown else []
