"""Refusing a key that no cell of a command uses. In a sweep, it may be idle in some."""

from collections.abc import Collection, Sequence

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.checks import TEMPLATE_FIELDS
from medqa_exp.config.open_keys import common_keys
from medqa_exp.config.schema import MODELS, OPEN_GROUPS, PRICES, SECOND_MODELS, OpenGroup, Settings
from medqa_exp.config.shipped import shipped

# A format's file sets these for every protocol, so they count only where they were typed.
_FORMAT_KEYS = (*TEMPLATE_FIELDS, "marks", "system")
_USED_FOR = {
    "judge": "it reads the replies of protocol=generate, cot and medprompt",
    "embedder": "it finds the examples under protocol.select=nearest with protocol.shots",
}


def refuse_idle_keys(cells: Sequence[Settings], typed: Collection[str]) -> None:
    for name in OPEN_GROUPS:
        _refuse_untaken(name, [x.open_groups[name] for x in cells if name in x.open_groups])
    for role in SECOND_MODELS:
        _refuse_idle_model(role, cells, typed)
    priced = sorted(x for x in typed if x.partition(".")[2] in PRICES)
    generates = any(x.protocol.build().capability == "generate.text" for x in cells if priced)
    for key in priced:
        if key.startswith("embedder.") or not generates:
            raise MedqaError(f"{key} would have no effect: only generated replies have a cost.")
    if "protocol.select" in typed and not any(x.protocol.used.get("shots", 1) for x in cells):
        raise MedqaError("protocol.select would have no effect: add protocol.shots=5.")
    if "condition.name" in typed and all(cell.condition.is_plain for cell in cells):
        raise MedqaError(
            "condition.name would have no effect under condition=none. For saved replies that "
            "were made under a condition, add condition=declared."
        )
    for key in _FORMAT_KEYS:
        if f"prompt.{key}" in typed and not any(_reads(cell, key) for cell in cells):
            raise _unread(f"prompt.{key}", cells)
    for key in TEMPLATE_FIELDS:  # a condition may bring templates in place of the prompt's
        owners = [cell for cell in cells if _replaces(cell, key)]
        if owners and f"condition.{key}" in typed and not any(_reads(x, key) for x in owners):
            raise _unread(f"condition.{key}", cells)
        others = [cell for cell in cells if not _replaces(cell, key)]
        if f"prompt.{key}" in typed and not any(_reads(cell, key) for cell in others):
            raise MedqaError(
                f"prompt.{key} would have no effect under condition={owners[0].condition.name}. "
                f"Set condition.{key} in its place."
            )


def _replaces(cell: Settings, template: str) -> bool:
    return cell.condition.is_shipped and template in cell.condition.used


def _unread(key: str, cells: Sequence[Settings]) -> MedqaError:
    protocols = ", ".join(dict.fromkeys(cell.protocol.name for cell in cells))
    return MedqaError(
        f"{key} would have no effect: it is not read under {protocols}. Leave it out, and see "
        "what is read with: medqa-exp show"
    )


def _refuse_idle_model(role: str, cells: Sequence[Settings], typed: Collection[str]) -> None:
    keys = sorted(x for x in typed if x.startswith(f"{role}.") and x != f"{role}._target_")
    if f"{role}.trained_on" in keys:
        raise MedqaError(f"{role}.trained_on would have no effect: only the model gets the flag.")
    if any(role in cell.second_models for cell in cells):
        return
    if any(role in cell.idle_models for cell in cells):
        raise MedqaError(f"The {role} would have no effect: {_USED_FOR[role]}. Leave it out.")
    if keys:
        raise MedqaError(f"{keys[0]} would have no effect under {role}=none. Leave it out.")


def _refuse_untaken(name: str, groups: Sequence[OpenGroup]) -> None:
    taken = {key for group in groups for key in group.used}
    for group in groups:
        for key in sorted(group.unused.keys() - taken):
            owners = [option for option, keys in shipped(name).items() if key in keys]
            if name not in MODELS and owners:
                raise MedqaError(
                    f"{name}.{key} would have no effect: it belongs to {name}="
                    f"{' and '.join(owners)}, which no cell of this command runs. Leave it out."
                )
            known = ", ".join(dict.fromkeys([*group.used, *common_keys(type(group))]))
            raise MedqaError(f"{name}.{key} is not a setting. Known keys: {known}.")


def _reads(cell: Settings, key: str) -> bool:
    """A user's protocol may read any template, and saved replies are read by their marks."""
    return not cell.protocol.is_shipped or key in cell.prompt.used(*cell.protocol.build().templates)
