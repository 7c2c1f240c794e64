"""What a run's tokens come to, at the user's prices."""

from collections.abc import Mapping

from medqa_exp.base.caveats import warn
from medqa_exp.config.schema import ModelSettings, for_role

KINDS = ("prompt", "generated")
FIRST_TURN = "_first_turn"  # ends the names of a challenge's counts before its second turn


def tokens(metrics: Mapping[str, float], kind: str, role: str = "model") -> float | None:
    """None if they are unknown. They include any first turn, and reasoning for examples."""
    name = for_role(f"tokens_{kind}", role)
    if name not in metrics:
        return None
    return sum(metrics.get(name + part, 0) for part in ("", FIRST_TURN, "_examples"))


def costs(metrics: Mapping[str, float], models: Mapping[str, ModelSettings]) -> dict[str, float]:
    """`cost` is the model's, and `cost_judge` the judge's."""
    found = {}
    for role, model in models.items():
        if model.price_prompt is None or model.price_generated is None:
            continue
        read, written = (tokens(metrics, kind, role) for kind in KINDS)
        if read is None or written is None:
            warn("no_cost", f"The {role}'s tokens were not all counted, so its cost is unknown.")
        else:
            total = (read * model.price_prompt + written * model.price_generated) / 10**6
            found[for_role("cost", role)] = total
    return found
