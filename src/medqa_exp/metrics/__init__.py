"""Metrics: pure functions of the scores and the answer key."""

from __future__ import annotations

import math
import pkgutil
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from medqa_exp.errors import MedqaError, explain
from medqa_exp.settings import MetricSettings

if TYPE_CHECKING:
    from medqa_exp.metrics.predictions import Predictions


def metric_functions(settings: MetricSettings) -> dict[str, Callable]:
    functions = {}
    for name, path in settings.functions.items():
        try:
            functions[name] = pkgutil.resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            raise MedqaError(
                f"metric.functions.{name}: {path} cannot be imported ({error}). "
                "Write it as module.function, with the module in this folder or installed."
            ) from error
    return functions


def measure(predictions: Predictions, protocol: str) -> dict[str, float]:
    """The reference metrics, and those of each function in `metric.functions`."""
    from medqa_exp.metrics.accuracy import across_shifts, summary

    metrics = summary(predictions) | across_shifts(predictions)
    metrics[f"accuracy_{protocol}"] = metrics["accuracy"]
    for name, function in metric_functions(predictions.settings).items():
        try:
            value = function(predictions)
            values = value if isinstance(value, Mapping) else {name: value}
            more = {str(key): float(number) for key, number in values.items()}
        except Exception as error:
            raise MedqaError(f"metric.functions.{name} failed: {explain(error)}") from error
        if bad := [key for key in more if key in metrics or not math.isfinite(more[key])]:
            raise MedqaError(
                f"metric.functions.{name} gave {bad[0]}={more[bad[0]]}: a metric needs a name of "
                "its own and a finite value. Return {} where it does not apply."
            )
        metrics |= more
    return metrics
