"""Running one cell from Python."""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.compose import compose, new_command
from medqa_exp.config.overrides import literal, quoted
from medqa_exp.config.schema import IN_MEMORY, MODELS
from medqa_exp.run import run_cell
from medqa_exp.tracking.cell import Cell
from medqa_exp.tracking.connection import tracking_uri
from medqa_exp.tracking.result import Result
from medqa_exp.tracking.store import Store


def evaluate(
    model: Any = "smollm2_135m",
    protocol: str = "zero_shot",
    *,
    tokenizer: Any = None,
    dataset: str = "medqa",
    subset: str = "reference",
    prompt: str = "reference",
    condition: str = "none",
    metric: str = "reference",
    judge: str | Path | None = None,
    embedder: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    track: bool = True,
) -> Result:
    """Run one cell, as the command line would, and return its result.

    Args:
        model: a preset, a hub id, a folder, or a transformers model in memory.
        tokenizer: that of a model in memory.
        protocol, dataset, subset, prompt, condition, metric: an option of each config group.
        judge, embedder: a second model, as a preset, a hub id or a folder.
        overrides: config keys and their values, such as ``{"model.id": "./checkpoint-500"}``.
        config_dir: a folder of your own YAML files, like ``--config-dir``.
        track: write a folder under ``outputs/`` and log an MLflow run.

    Raises:
        MedqaError: on a config mistake, and if the cell is skipped or fails.
    """
    groups = {"protocol": protocol, "dataset": dataset, "subset": subset}
    groups |= {"prompt": prompt, "condition": condition, "metric": metric}
    values, in_memory = dict(overrides or {}), not isinstance(model, str | Path)
    for group in values.keys() & {*groups, *MODELS}:
        if isinstance(values[group], str):
            raise MedqaError(f"overrides takes keys, not options. Pass {group}= as an argument.")
    if in_memory:
        from medqa_exp.models.hf.in_memory import name_of

        groups["~model"] = ""
        values = {
            "model._target_": IN_MEMORY,
            "model.id": name_of(model),
        } | values
    elif tokenizer is not None:
        raise MedqaError("tokenizer= goes with a model in memory. For others, set model.tokenizer.")
    named = {"model": None if in_memory else model, "judge": judge, "embedder": embedder}
    groups |= {role: _as_option(name) for role, name in named.items() if name is not None}
    settings = compose(
        [f"{group}={x}".removesuffix("=") for group, x in groups.items()], config_dir, values
    )
    root, sweep = Path.cwd(), new_command()
    cell = Cell(root, sweep)
    if track:
        cell = Cell(root, sweep, folder=root / "outputs" / sweep, store_uri=tracking_uri(root))
        Store(tracking_uri(root), root).prepare(settings.tracking.experiment)
    with (
        settings.model.build().holding(model, tokenizer) if in_memory else nullcontext() as backend
    ):
        result = run_cell(settings, replace(cell, backend=backend))
    if result.status != "finished":
        raise MedqaError(f"{result.status}: {result.reason}")
    for message in filter(None, [*result.warnings, result.logging_error]):
        warnings.warn(message, stacklevel=2)
    return result


def _as_option(model: str | Path) -> str:
    """A Path is a folder, even if a preset has its name."""
    return quoted(literal(str(model.expanduser().absolute() if isinstance(model, Path) else model)))
