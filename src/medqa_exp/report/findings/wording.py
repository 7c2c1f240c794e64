"""Names, gaps and p-values as a headline writes them."""

from collections.abc import Sequence

from medqa_exp.statistics.ranks import ALPHA


def together(names: Sequence[str], most: int = 3) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def gap(difference: float) -> str:
    return f"{difference:.3f}" if difference >= 0.0005 else "less than 0.001"


def p_value(raw: float, adjusted: float) -> str:
    """The adjusted value decides, and is given where it could change the verdict."""
    said = f"p = {raw:.3g}"
    differs = raw <= ALPHA and f"{raw:.3g}" != f"{adjusted:.3g}"
    return f"{said}, or {adjusted:.3g} with Holm's correction" if differs else said
