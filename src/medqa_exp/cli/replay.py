"""Whether a repeated run came out as the saved one did."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from medqa_exp.base.errors import MedqaError
from medqa_exp.cli.terminal import say
from medqa_exp.config.keys import Role
from medqa_exp.setup import Component
from medqa_exp.sweep.replay import SavedRun
from medqa_exp.tracking.result import Result, read_result

_SPOKEN = {"exam": "the questions", "protocol": "the protocol or its train questions"}


def show_likeness(saved: SavedRun, results: Sequence[Result], changes: set[str]) -> bool:
    """False if a run that was meant to be the same one is not. The user has changed those keys."""
    if len(results) != 1 or (result := results[0]).status != "finished":
        return True
    if not saved.setup.identity:
        say(f"No finished result lies with {saved.path}, so nothing was compared.", "yellow")
        return True
    old, new = saved.setup, result.setup
    changed = [
        x for x in {**new.components, **old.components} if new[x].fingerprint != old[x].fingerprint
    ]
    if not changed:
        say(f"Repeated with the same identity. {_agreement(saved, result)}".strip(), "bold")
        return True
    if all(new[x].unversioned and new[x].unversioned == old[x].unversioned for x in changed):
        parts = " and the ".join(changed)
        said = f"Repeated under another version of the {parts}, such as newer rules for replies."
        say(f"{said} {_agreement(saved, result)}".strip(), "bold")
        return True
    unasked = [kind for kind in changed if changes.isdisjoint(_deciding(new[kind]))]
    parts = " and in ".join(_SPOKEN.get(kind, f"the {kind}") for kind in unasked or changed)
    if unasked:
        say(
            f"This is not the saved run: it differs in {parts}. Point model.id and the dataset's "
            "files at the originals, or undo an edit of the config.",
            "red",
        )
    else:
        say(f"As asked, it differs from the saved run in {parts}.")
    return not unasked


def _deciding(component: Component) -> Iterator[str]:
    """The settings with which a user changes it on purpose. A path is meant to find the same."""
    for name, key in component.keys.items():
        if key.role != Role.RUNNING and not key.locates:
            yield from (name, *key.follows)


def _agreement(saved: SavedRun, result: Result) -> str:
    with suppress(MedqaError):  # result.json may have come without its predictions
        if saved.folder and (before := read_result(saved.folder)).predictions:
            chosen = {line["item_id"]: line["prediction"] for line in before.predictions}
            same = sum(chosen[x["item_id"]] == x["prediction"] for x in result.predictions)
            return (
                f"{same:,} of {len(chosen):,} answers are as before, when the accuracy was "
                f"{before.accuracy:.3f}."
            )
    return ""
