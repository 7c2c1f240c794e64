"""Names and values as MLflow takes them, so that logging cannot fail after the compute."""

import re
from collections.abc import Mapping
from typing import Any

from medqa_exp.base.digest import digest
from medqa_exp.base.errors import redact
from medqa_exp.setup import LONGEST_VALUE, as_text

LONGEST_NAME = 240  # within MLflow's limit


def legal_texts(values: Mapping[str, Any]) -> dict[str, str]:
    """Params or tags: short texts without secrets. Null and empty ones are left out."""
    texts = {name: as_text(x) for name, x in values.items() if x not in (None, "")}
    return {name: redact(x).replace("\0", "")[:LONGEST_VALUE] for name, x in texts.items()}


def legal_metrics(metrics: Mapping[str, float]) -> dict[str, float]:
    """MLflow refuses names such as `step2&3`. Names that would merge get a hash of their own."""
    renamed: dict[str, float] = {}
    for name, value in metrics.items():
        legal = re.sub(r"[^\w\-./ ]|(?<![^/])[./]|/$|\.\.", "_", name)[:LONGEST_NAME] or "_"
        if legal != name and (legal in renamed or legal in metrics):
            legal += "_" + digest(name)[:6]
        renamed[legal] = float(value)
    return renamed
