"""A folder's place in a training: its series and its step."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from medqa_exp.base.ordering import natural

ADAPTER_CONFIG = "adapter_config.json"
# checkpoint-500, global_step500, iter_0000500, epoch=1-step=500, step10k; or else epoch-3, 500.
_NUMBER = r"[-_= ]?(\d+)(k?)(?![a-z\d]|\.\d)"
_STEP_IN_NAME = [
    re.compile(rf"(?<![a-z]){word}{_NUMBER}", re.IGNORECASE)
    for word in ("(?:steps?|iter|iteration)", "(?:checkpoint|ckpt|epoch)", r"^(?=\d+$)")
]


@dataclass(frozen=True)
class Checkpoint:
    series: str  # the training's folder, as seen from the command's
    step: int
    folder: str  # the same, in full
    experiment: str  # containers give different projects the same paths
    prefix: str = ""  # of the checkpoint's name, as in `sft-step500-merged`
    suffix: str = ""


def is_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() or (folder / ADAPTER_CONFIG).is_file()


def models_in(folder: Path) -> list[str]:
    """The names of the model folders directly inside, in natural order."""
    return sorted((path.name for path in folder.iterdir() if is_model(path)), key=natural)


def step_in_name(name: str) -> int | None:
    found = _steps_in(name)
    if not found:
        return None
    return int(found[0][1]) * (1000 if found[0][2] else 1)


def names_its_step(name: str, step: int | None) -> bool:
    """A bare number that is not the trainer's step counts something else, such as seeds."""
    return int(name) == step if name.isdecimal() else step_in_name(name) is not None


def step_among_siblings(folder: PurePath, series: str, step: int, experiment: str) -> Checkpoint:
    """The checkpoint in this folder, as a step of the training in the folder above it."""
    name, found = folder.name, _steps_in(folder.name)
    prefix = name[: min((x.start() for x in found), default=0)]
    suffix = name[max((x.end() for x in found), default=len(name)) :]
    return Checkpoint(series, step, str(folder.parent), experiment, prefix, suffix)


def checkpoint_in(folder: Path, root: Path, experiment: str) -> Checkpoint | None:
    """None if the folder has no step."""
    # A link such as `latest` stands for its target. Other links keep the name that the user knows.
    folder = folder.resolve() if folder.is_symlink() else Path(os.path.normpath(folder))
    if (step := _step_of(folder)) is None:
        return None
    is_among_siblings = not _checkpoints_in(folder) and (
        names_its_step(folder.name, step) or _continues_a_sibling(folder)
    )
    home = folder.parent if is_among_siblings else folder
    series = (home.relative_to(root) if home.is_relative_to(root) else home).as_posix()
    if is_among_siblings:
        return step_among_siblings(folder.resolve(), series, step, experiment)
    return Checkpoint(series, step, str(folder.resolve()), experiment)


def _continues_a_sibling(folder: Path) -> bool:
    """Whether a model such as `run1/final` has the same training log as a checkpoint beside it."""
    ours = _state_of(folder).get("log_history", [])[:1]
    theirs = (_state_of(x).get("log_history", [])[:1] for x in _checkpoints_in(folder.parent))
    return any(not (ours and first) or first == ours for first in theirs)


def _checkpoints_in(folder: Path) -> list[Path]:
    named = (x for x in folder.iterdir() if _steps_in(x.name) and is_model(x))
    return [x for x in named if names_its_step(x.name, _step_of(x))]


def _step_of(folder: Path) -> int | None:
    with suppress(KeyError, ValueError, TypeError):
        return int(_state_of(folder)["global_step"])
    return step_in_name(folder.name)


def _steps_in(name: str) -> list[re.Match[str]]:
    return [found for pattern in _STEP_IN_NAME if (found := pattern.search(name))]


def _state_of(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / "trainer_state.json").read_bytes()))
    return {}
