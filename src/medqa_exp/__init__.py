"""Test language models and text encoders on medical exam questions.

The names in `__all__` are the public API, and `medqa_exp.extend` has those for a back end or a
protocol of your own. Every other submodule is internal.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from medqa_exp.api import evaluate
    from medqa_exp.base.errors import MedqaError
    from medqa_exp.callback import DevCallback
    from medqa_exp.metrics.predictions import Predictions
    from medqa_exp.tracking.result import Result

__all__ = ["DevCallback", "MedqaError", "Predictions", "Result", "evaluate"]
_HOMES = {
    "DevCallback": "callback",
    "MedqaError": "base.errors",
    "Predictions": "metrics.predictions",
    "Result": "tracking.result",
    "evaluate": "api",
}

# The libraries read these when they are imported. A value that the user has set stands.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")


def __getattr__(name: str) -> Any:
    """Import on first use, so that each command pays only for what it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
