"""Metrics: pure functions of the scores and the answer key."""

from __future__ import annotations

import math
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING

from medqa_exp.base.errors import MedqaError, explain
from medqa_exp.metrics.verdicts import against_saved

if TYPE_CHECKING:
    from medqa_exp.metrics.predictions import Predictions


def measure(predictions: Predictions, protocol: str) -> dict[str, float]:
    """The reference metrics, and those of each function in `metric.functions`."""
    from medqa_exp.metrics.accuracy import (
        across_shifts,
        among_answered,
        by_votes,
        following,
        summary,
    )

    metrics = summary(predictions) | across_shifts(predictions) | by_votes(predictions)
    metrics |= among_answered(predictions) | following(predictions)
    if "saved_verdicts" in predictions.details:
        metrics |= against_saved(predictions.records())
    metrics[f"accuracy_{protocol}"] = metrics["accuracy"]
    for name, path in predictions.settings.functions.items():
        try:
            value = pkgutil.resolve_name(path)(predictions)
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
