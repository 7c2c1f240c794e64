"""Names and values as MLflow takes them, so that logging cannot fail after the compute."""

import re
from collections.abc import Mapping
from typing import Any

from medqa_exp.base.digest import digest
from medqa_exp.base.errors import redact

LONGEST_NAME, LONGEST_VALUE = 240, 5000  # within MLflow's limits


def legal_texts(values: Mapping[str, Any]) -> dict[str, str]:
    """Params or tags: short texts without secrets. Empty ones are left out."""
    texts = {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in values.items()}
    return {k: redact(v).replace("\0", "")[:LONGEST_VALUE] for k, v in texts.items() if v}


def legal_metrics(metrics: Mapping[str, float]) -> dict[str, float]:
    """MLflow refuses names such as `step2&3`. Names that would merge get a hash of their own."""
    renamed: dict[str, float] = {}
    for name, value in metrics.items():
        legal = re.sub(r"[^\w\-./ ]|(?<![^/])[./]|/$|\.\.", "_", name)[:LONGEST_NAME] or "_"
        if legal != name and (legal in renamed or legal in metrics):
            legal += "_" + digest(name)[:6]
        renamed[legal] = float(value)
    return renamed
