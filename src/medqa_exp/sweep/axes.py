"""From a sweep's overrides to those of each cell."""

import glob
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from itertools import product
from os.path import expanduser
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import natural
from medqa_exp.config.overrides import Options, literal, quoted
from medqa_exp.config.schema import PRICES, SECOND_MODELS
from medqa_exp.models.checkpoints import is_model

_A_MODEL = ("model.id", "model", "model.columns.reply", "model.where")
_GO_WITH = {  # in a sweep, each of these keys goes in step with the first of its own that varies
    **{f"model.{key}": _A_MODEL for key in ("label", *PRICES)},
    **{f"{x}.{key}": (f"{x}.id", x) for x in SECOND_MODELS for key in ("label", *PRICES)},
    "dataset.label": ("dataset.test_file", "dataset.dev_file", "dataset.id", "dataset"),
}


def cells_of(overrides: Sequence[str], options: Options) -> list[list[str]]:
    """Every combination, but labels and prices go with what they name."""
    axes: dict[str, list[list[str]]] = {}
    for override in OverridesParser.create().parse_overrides(list(overrides)):
        key = override.get_key_element()  # a key's last wins
        axes[key] = [[f"{key}={value}"] for value in _values(override, options)]
    swept = {key.lstrip("+"): key for key, values in axes.items() if len(values) > 1}
    for label, keys in _GO_WITH.items():
        if label in swept and (named := next((swept[x] for x in keys if x in swept), None)):
            values, labels = axes[named], axes.pop(swept[label])
            if len(values) != len(labels):
                group, key = label.split(".")
                raise MedqaError(
                    f"{named} has {len(values)} values, and {label} {len(labels)}. Give one "
                    f"{key} for each {group}, in the same order."
                )
            axes[named] = [value + label for value, label in zip(values, labels, strict=True)]
    return [[x for step in cell for x in step] for cell in product(*axes.values())]


def _values(override: Override, options: Options) -> list[str]:
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if not override.is_discrete_sweep():
        raise MedqaError(f"{override.input_line} is no grid: list its values.")
    key, pattern = override.key_or_group, override.value()
    key = "model" if key in SECOND_MODELS else key  # whose options they take
    if not isinstance(pattern, Glob):
        values = list(override.sweep_string_iterator())
    else:
        values = pattern.filter(options(key))
    if values:
        return values
    may_be_paths = key == "model" or not options(key)
    if isinstance(pattern, Glob) and may_be_paths:
        paths = sorted(set(_paths(pattern)), key=natural)
        if key in ("model", "model.id") and any(is_model(Path(path)) for path in paths):
            paths = [path for path in paths if Path(path).is_dir()]
        values = [quoted(literal(path)) for path in paths]
    if not values:
        where = f"no path from {Path.cwd()}" if may_be_paths else f"no option of {key}"
        raise MedqaError(f"{override.input_line} matches {where}, so there is nothing to run.")
    return values


def _paths(pattern: Glob) -> Iterator[str]:
    """As they were typed, which pathlib's glob does not keep."""
    for included in pattern.include:
        for path in glob.glob(expanduser(included), recursive=True):  # noqa: PTH111, PTH207
            spellings = (path, f"./{path}", Path(path).name)
            if not any(fnmatch(x, excluded) for x in spellings for excluded in pattern.exclude):
                yield path
