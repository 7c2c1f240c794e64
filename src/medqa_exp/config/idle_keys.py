"""Refusing a key that no cell of a command uses. In a sweep, it may be idle in some."""

from collections.abc import Collection, Sequence

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.checks import TEMPLATE_FIELDS
from medqa_exp.config.open_keys import common_keys
from medqa_exp.config.schema import OpenGroup, Settings
from medqa_exp.config.shipped import shipped

# A format's file sets these for every protocol, so they count only where they were typed.
_FORMAT_KEYS = (*TEMPLATE_FIELDS, "marks", "system")


def refuse_idle_keys(cells: Sequence[Settings], typed: Collection[str]) -> None:
    _refuse_untaken("model", [cell.model for cell in cells])
    _refuse_untaken("protocol", [cell.protocol for cell in cells])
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
            owners = [option for option, keys in shipped("protocol").items() if key in keys]
            if name == "protocol" and owners:
                raise MedqaError(
                    f"protocol.{key} would have no effect: it belongs to protocol="
                    f"{' and '.join(owners)}, which no cell of this command runs. Leave it out."
                )
            known = ", ".join(dict.fromkeys([*group.used, *common_keys(type(group))]))
            raise MedqaError(f"{name}.{key} is not a setting. Known keys: {known}.")


def _reads(cell: Settings, key: str) -> bool:
    """A user's protocol may read any template, and saved replies are read by their marks."""
    return not cell.protocol.is_shipped or key in cell.prompt.used(*cell.protocol.build().templates)
