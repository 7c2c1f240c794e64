"""Evaluating each checkpoint while transformers' `Trainer` makes it."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from medqa_exp.api import evaluate
from medqa_exp.base.errors import MedqaError, explain
from medqa_exp.config.compose import compose
from medqa_exp.data.subset import load_exam
from medqa_exp.models.hf.in_memory import JustSaved
from medqa_exp.models.hf.saves import SaveListener
from medqa_exp.tracking.connection import tracking_uri
from medqa_exp.tracking.result import Result
from medqa_exp.tracking.store import Store


class DevCallback(SaveListener):
    """At each save, run the model on the dev pool, and log that as the checkpoint's run.

    The arguments are those of `evaluate()`, and the tokenizer is by default the trainer's. A
    mistake in them stops the training before its first step. A later failure only warns.

    Attributes:
        results: each evaluated step's `Result`.
    """

    def __init__(
        self,
        protocol: str = "zero_shot",
        *,
        tokenizer: Any = None,
        dataset: str = "medqa",
        subset: str = "full",
        prompt: str = "reference",
        condition: str = "none",
        metric: str = "reference",
        overrides: Mapping[str, Any] | None = None,
        config_dir: str | Path | None = None,
    ) -> None:
        self.results: dict[int, Result] = {}
        self._groups = {"protocol": protocol, "dataset": dataset, "subset": subset}
        self._groups |= {"prompt": prompt, "condition": condition, "metric": metric}
        self._tokenizer, self._config_dir = tokenizer, config_dir
        self._overrides = {"subset.pool": "dev", **(overrides or {})}
        if "model.id" in self._overrides:
            raise MedqaError("The callback's model.id is each checkpoint. Set model.label instead.")
        self._overrides["model._target_"] = f"{JustSaved.__module__}.JustSaved"

    def prepare(self, tokenizer: Any) -> None:
        if self._tokenizer is None and tokenizer is None:
            raise MedqaError("Give the Trainer a processing_class, or the callback a tokenizer.")
        groups = ["~model", *(f"{group}={option}" for group, option in self._groups.items())]
        settings = compose(groups, self._config_dir, self._overrides | {"model.id": "unsaved"})
        root = Path.cwd()
        load_exam(settings.dataset, settings.subset, root, settings.protocol.build().n_train)
        Store(tracking_uri(root), root).prepare(settings.tracking.experiment)

    def saved(self, folder: Path, model: Any, tokenizer: Any) -> None:
        # A vision-language model's processor holds its tokenizer.
        tokenizer = self._tokenizer or getattr(tokenizer, "tokenizer", tokenizer)
        options: Any = self._groups | {"tokenizer": tokenizer, "config_dir": self._config_dir}
        try:
            result = evaluate(model, overrides=self._overrides | {"model.id": folder}, **options)
        except Exception as error:
            return warnings.warn(f"{folder} was not evaluated. {explain(error)}", stacklevel=2)
        assert result.setup.checkpoint
        self.results[result.setup.checkpoint.step] = result
        print(f"{folder}: accuracy {result.accuracy:.3f} on {result.tags['exam']}")
