"""What a run was made of. Identity, resume, replay and the report all read this one record."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from medqa_exp.config.keys import Role
from medqa_exp.models.checkpoints import Checkpoint

UNSET = "none"
LONGEST_VALUE = 5000  # within MLflow's limit
_SHA = re.compile("[0-9a-f]{40,}")


def as_text(value: Any) -> str:
    """A value as MLflow's params and the report show it."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def abridged(text: str) -> str:
    """Cut a commit or a hash to its first digits."""
    return text[:7] if _SHA.fullmatch(text) else text


@dataclass(frozen=True)
class Key:
    """A setting, or a fact that the run worked out, such as the window."""

    value: Any
    role: Role = Role.SCORES
    in_label: bool = False  # as the shots are in `few_shot(shots=3)`
    is_usual: bool = False  # so no label needs to mention it
    is_hash: bool = False  # so a label shows it only as a last resort
    locates: bool = False  # it says where a thing is, and not what it is
    resolved_as: tuple[str, ...] = ()  # the facts that hold all of this setting's effect
    follows: tuple[str, ...] = ()  # the settings that it changes with

    @property
    def text(self) -> str:
        return as_text(self.value)[:LONGEST_VALUE]


@dataclass(frozen=True)
class Component:
    """One part of a set-up, such as its model. A key that does not apply is absent."""

    name: str
    keys: Mapping[str, Key] = field(default_factory=dict)
    aliases: tuple[str, ...] = ()  # its other names, the id or path that the user typed first
    fingerprint: str = ""  # of all that decides the scores
    unversioned: str = ""  # the same, less the version of its code
    source: str = ""  # where it was read from
    known_by: tuple[str, ...] = ("fingerprint",)  # the fields that say whether two are one
    scope: str = ""  # under another scope, the same component has another fingerprint
    is_control: bool = False
    is_made_elsewhere: bool = False

    @property
    def which(self) -> tuple[str, ...]:
        """Equal for two components exactly if they are the same one."""
        return tuple(getattr(self, name) for name in self.known_by)

    def label(self, without: Collection[str] = ()) -> str:
        """Such as `zero_shot` or `few_shot(shots=3)`. It is for people, and nothing parses it."""
        shown = [
            f"{name.partition('.')[2]}={key.value}"
            for name, key in self.keys.items()
            if key.in_label and name not in without
        ]
        return f"{self.name}({', '.join(shown)})" if shown else self.name

    def is_called(self, name: str) -> bool:
        """Whether this is its name or its label, or an alias or the end of one."""
        ending = PurePath(name).parts
        ends = (PurePath(alias).parts[-len(ending) :] for alias in self.aliases if ending)
        return name in (self.name, self.label()) or ending in ends

    def value(self, key: str, default: Any = None) -> Any:
        return self.keys[key].value if key in self.keys else default


ABSENT = Component(UNSET)


@dataclass(frozen=True)
class Metric:
    """How the scores were summed up."""

    resamples: int = 0
    confidence: float = 0.0
    seed: int = 0
    functions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Setup:
    """A run's components by their kind: the exam, the model, the protocol, the prompt and others.

    Until the cell has opened its questions and its model, it has no identity and no fingerprints.
    """

    components: Mapping[str, Component] = field(default_factory=dict)
    metric: Metric = Metric()
    identity: str = ""
    checkpoint: Checkpoint | None = None
    off_reference: tuple[str, ...] = ()  # what differs from the reference benchmark

    __iter__ = None  # `setup[kind]` never runs out

    def __getitem__(self, kind: str) -> Component:
        return self.components.get(kind, ABSENT)

    @cached_property
    def keys(self) -> dict[str, Key]:
        return {name: key for one in self.components.values() for name, key in one.keys.items()}

    @property
    def factors(self) -> list[str]:
        """The kinds of component that runs on one exam can differ in."""
        return [kind for kind in self.components if kind != "exam"]

    @property
    def dataset(self) -> str:
        return self["exam"].value("dataset")

    @property
    def pool(self) -> str:
        return self["exam"].value("subset.pool")

    @property
    def is_control(self) -> bool:
        return any(one.is_control for one in self.components.values())

    def as_json(self) -> Any:
        """Plain values, without the fields that have their defaults."""
        return _plain(self)

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Setup":
        def component(one: Mapping[str, Any]) -> Component:
            keys = {
                name: _made(Key, key, role=Role(key.get("role", Role.SCORES)), value=key["value"])
                for name, key in one.get("keys", {}).items()
            }
            return _made(Component, one, keys=keys)

        components = {kind: component(one) for kind, one in values.get("components", {}).items()}
        checkpoint = _made(Checkpoint, values["checkpoint"]) if "checkpoint" in values else None
        metric = _made(Metric, values.get("metric", {}))
        return _made(cls, values, components=components, checkpoint=checkpoint, metric=metric)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        own = {one.name: (getattr(value, one.name), one.default) for one in fields(value)}
        return {name: _plain(x) for name, (x, default) in own.items() if x != default}
    if isinstance(value, Mapping):
        return {name: _plain(x) for name, x in value.items()}
    return list(value) if isinstance(value, tuple) else value


def _made(kind: Any, values: Mapping[str, Any], **typed: Any) -> Any:
    """A field that a later release has added is passed over."""
    known = {name: x for name, x in values.items() if name in kind.__dataclass_fields__}
    return kind(
        **{name: tuple(x) if isinstance(x, list) else x for name, x in known.items()} | typed
    )
