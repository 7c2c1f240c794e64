"""What a class declares about each of its keys, as in `field(default=8, metadata=RUNNING)`."""

from collections.abc import Mapping
from dataclasses import fields
from enum import StrEnum
from typing import Any


class Role(StrEnum):
    SCORES = "scores"  # it decides the scores
    SEED = "seed"  # so does a seed, but a report takes the mean over its values
    RUNNING = "running"  # it only affects the running


SEED = {"role": Role.SEED}
RUNNING = {"role": Role.RUNNING}
UNHASHED_AT_DEFAULT = {"is_added": True}  # for a new key, so that earlier identities stay
ADDRESS = {"locates": True}  # it says where a thing is, and not what it is
PATH = ADDRESS | {"is_path": True}  # an address that may be relative to the command's folder


def declarations(kind: Any) -> dict[str, Mapping[str, Any]]:
    """Each key's metadata. By default a key decides the scores, or is a seed if it is so named."""
    declared: dict[str, Mapping[str, Any]] = {}
    for one in fields(kind):
        is_seed = one.name == "seed" or one.name.endswith("_seed")
        declared[one.name] = {"role": Role.SEED if is_seed else Role.SCORES, **one.metadata}
    return declared
