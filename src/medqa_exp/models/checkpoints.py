"""A folder's place in a training run: its series and its step."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from medqa_exp.base.ordering import natural

ADAPTER_CONFIG = "adapter_config.json"
# checkpoint-500, global_step500, iter_0000500, epoch=1-step=500, step10k; or else epoch-3, 500.
_NUMBER = r"[-_= ]?(\d+)(k?)(?![a-z\d]|\.\d)"
_STEP_IN_NAME = [
    re.compile(rf"(?<![a-z]){word}{_NUMBER}", re.IGNORECASE)
    for word in ("(?:steps?|iter|iteration)", "(?:checkpoint|ckpt|epoch)", r"^(?=\d+$)")
]


def is_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() or (folder / ADAPTER_CONFIG).is_file()


def models_in(folder: Path) -> list[str]:
    """The names of the model folders directly inside, in natural order."""
    return sorted((path.name for path in folder.iterdir() if is_model(path)), key=natural)


def step_in_name(name: str) -> int | None:
    found = next(filter(None, (pattern.search(name) for pattern in _STEP_IN_NAME)), None)
    return int(found[1]) * (1000 if found[2] else 1) if found else None


def series_and_step(folder: Path, root: Path) -> dict[str, str | int]:
    """Empty if it has no step. A series under `root` is named from there."""
    # A link such as `latest` stands for its target. Other links keep the name that the user knows.
    folder = folder.resolve() if folder.is_symlink() else Path(os.path.normpath(folder))
    if (step := _step_of(folder)) is None:
        return {}
    # A trainer saves its final model into the folder of its checkpoints.
    is_final = any(step_in_name(name) is not None for name in models_in(folder))
    series = folder if is_final else folder.parent
    named = series.relative_to(root) if series.is_relative_to(root) else series
    return {"series": named.as_posix(), "step": step}


def _step_of(folder: Path) -> int | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return int(json.loads((folder / "trainer_state.json").read_bytes())["global_step"])
    return step_in_name(folder.name)
