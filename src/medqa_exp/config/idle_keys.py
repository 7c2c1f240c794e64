"""Refusing a key that no cell of a command uses. In a sweep, it may be idle in some."""

from collections.abc import Collection, Sequence

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.checks import TEMPLATE_FIELDS
from medqa_exp.config.open_keys import common_keys
from medqa_exp.config.schema import OPEN_GROUPS, OpenGroup, Settings
from medqa_exp.config.shipped import shipped

# A format's file sets these for every protocol, so they count only where they were typed.
_FORMAT_KEYS = (*TEMPLATE_FIELDS, "marks", "system")


def refuse_idle_keys(cells: Sequence[Settings], typed: Collection[str]) -> None:
    for name in OPEN_GROUPS:
        _refuse_untaken(name, [getattr(cell, name) for cell in cells])
    if "condition.name" in typed and all(cell.condition.is_plain for cell in cells):
        raise MedqaError(
            "condition.name would have no effect under condition=none. For saved replies that "
            "were made under a condition, add condition=declared."
        )
    for key in _FORMAT_KEYS:
        if f"prompt.{key}" in typed and not any(_reads(cell, key) for cell in cells):
            protocols = ", ".join(dict.fromkeys(cell.protocol.name for cell in cells))
            raise MedqaError(
                f"prompt.{key} would have no effect: it is not read under {protocols}. Leave it "
                "out, and see what is read with: medqa-exp show"
            )


def _refuse_untaken(name: str, groups: Sequence[OpenGroup]) -> None:
    taken = {key for group in groups for key in group.used}
    for group in groups:
        for key in sorted(group.unused.keys() - taken):
            owners = [option for option, keys in shipped(name).items() if key in keys]
            if name != "model" and owners:
                raise MedqaError(
                    f"{name}.{key} would have no effect: it belongs to {name}="
                    f"{' and '.join(owners)}, which no cell of this command runs. Leave it out."
                )
            known = ", ".join(dict.fromkeys([*group.used, *common_keys(type(group))]))
            raise MedqaError(f"{name}.{key} is not a setting. Known keys: {known}.")


def _reads(cell: Settings, key: str) -> bool:
    """A user's protocol may read any template, and saved replies are read by their marks."""
    return not cell.protocol.is_shipped or key in cell.prompt.used(*cell.protocol.build().templates)
