"""Whether a repeated run came out as the saved one did."""

import re
from collections.abc import Sequence
from contextlib import suppress

from medqa_exp.base.errors import MedqaError
from medqa_exp.cli.terminal import say
from medqa_exp.config.overrides import keys_of
from medqa_exp.sweep.replay import SavedRun
from medqa_exp.tracking.result import Result, read_result

# Each part of an identity, and the keys with which a user changes it on purpose.
_PARTS = {
    "items_fingerprint": ("the questions", r"subset\.(seed|n_test|pool)"),
    "model_fingerprint": ("the model", r"model\.(revision|dtype|quantization|max_length)"),
    "prompt_fingerprint": ("the prompt", r"prompt\..*|protocol\.raw"),
    "protocol_fingerprint": ("the protocol or its train questions", r"(protocol|subset)\..*"),
}


def show_likeness(saved: SavedRun, results: Sequence[Result], overrides: Sequence[str]) -> bool:
    """False if a run that was meant to be the same one is not."""
    if len(results) != 1 or (result := results[0]).status != "finished":
        return True
    if "identity" not in saved.tags:
        say(f"No finished result lies with {saved.path}, so nothing was compared.", "yellow")
        return True
    if result.tags["identity"] == saved.tags["identity"]:
        say(f"Repeated with the same identity. {_agreement(saved, result)}".strip(), "bold")
        return True
    changed = [said for tag, said in _PARTS.items() if result.tags[tag] != saved.tags.get(tag)]
    if changed == [_PARTS["protocol_fingerprint"]] and _only_the_version_differs(saved, result):
        said = "Repeated under another version of the protocol, such as newer rules for replies."
        say(f"{said} {_agreement(saved, result)}".strip(), "bold")
        return True
    typed = keys_of(overrides)
    unasked = [name for name, keys in changed if not any(re.fullmatch(keys, x) for x in typed)]
    if unasked:
        say(
            f"This is not the saved run: it differs in {' and in '.join(unasked)}. Point model.id "
            "and the dataset's files at the originals, or undo an edit of the config.",
            "red",
        )
    else:
        say(f"As asked, it differs from the saved run in {' and in '.join(x for x, _ in changed)}.")
    return not unasked


def _only_the_version_differs(saved: SavedRun, result: Result) -> bool:
    """A protocol's first version has one fingerprint for both."""
    keys = saved.tags.get("protocol_keys_fingerprint", saved.tags.get("protocol_fingerprint"))
    return keys == result.tags["protocol_keys_fingerprint"]


def _agreement(saved: SavedRun, result: Result) -> str:
    with suppress(MedqaError):  # result.json may have come without its predictions
        if saved.folder and (before := read_result(saved.folder)).predictions:
            chosen = {line["item_id"]: line["prediction"] for line in before.predictions}
            same = sum(chosen[x["item_id"]] == x["prediction"] for x in result.predictions)
            return (
                f"{same:,} of {len(chosen):,} answers are as before, when the accuracy was "
                f"{before.accuracy:.3f}."
            )
    return ""
