"""The values that are hashed into fingerprints, identities and cache keys.

Stored runs and cache entries depend on them. A value that is added here must leave every hash as
it is while that value has its default.
"""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cache
from typing import Any

from medqa_exp.base.digest import digest
from medqa_exp.config.keys import Role, declarations
from medqa_exp.config.schema import (
    ConditionSettings,
    JudgeSettings,
    ModelSettings,
    OpenGroup,
    ProtocolSettings,
    in_package,
)
from medqa_exp.data.questions import Question, fingerprint, item_hash
from medqa_exp.data.subset import Exam
from medqa_exp.models.capabilities import ModelInfo
from medqa_exp.reading import judge

# These are hashed by their name and keys alone, and every other protocol by its class too.
_KNOWN_BY_KEYS = ("zero_shot.ZeroShot", "few_shot.FewShot", "cloze.Cloze", "probe.Probe")


def model_values(model: ModelSettings, info: ModelInfo) -> list[Any]:
    """A shipped back end's `state` holds all that its keys decide, and a user's need not."""
    state = [*info.state] or [info.revision, info.dtype, info.window]
    return state if in_package(_path(model)) else [*state, _code(model), _deciding(model)]


def second_model_values(model: ModelSettings, info: ModelInfo) -> list[Any]:
    values: list[Any] = [model.role, model_values(model, info)]
    if isinstance(model, JudgeSettings):
        values += [model.template, model.max_new_tokens, judge.VERSION]
    return values


def protocol_values(protocol: ProtocolSettings, exam: Exam) -> list[Any]:
    order = [one.item.id for one in exam.train]  # which a fingerprint does not show
    values: list[Any] = [protocol.name, _deciding(protocol), fingerprint(exam.train), order]
    short = _path(protocol).removeprefix("medqa_exp.protocols.")
    if short in _KNOWN_BY_KEYS or (short, protocol.name) == ("rotated.Rotated", "rotated"):
        return values
    explanations = [one.explanation for one in exam.train]
    if "cot" in protocol.build().templates and any(explanations):
        values.append(explanations)
    return [*values, _code(protocol)]


def condition_values(condition: ConditionSettings, shown: Sequence[Question]) -> list[Any]:
    """What it shows stands for its file, wherever that lies."""
    paths = [key for key, x in declarations(condition.kind).items() if x.get("is_path")]
    keys = {key: value for key, value in _deciding(condition).items() if key not in paths}
    in_order = sorted(shown, key=lambda one: one.item.id)
    versions = [[one.item.id, item_hash(one.item), one.answer] for one in in_order]
    return [condition.name, _code(condition), keys, digest(versions)]


def with_version(values: list[Any], group: OpenGroup) -> list[Any]:
    return values if _version(group) == 1 else [*values, {"version": _version(group)}]


def code_hash(group: OpenGroup) -> str:
    """A hash of the class and its version."""
    return digest(_code(group), _version(group))


def cache_key(model: ModelSettings, info: ModelInfo) -> list[Any]:
    """All that decides a model's answer to a text, but the text."""
    return [[_version(model), *info.libraries], model_values(model, info)]


def _deciding(group: OpenGroup) -> dict[str, Any]:
    declared, usual = declarations(group.kind), {x.name: x.default for x in fields(group.kind)}
    idle = [key for key, x in declared.items() if x["role"] is Role.RUNNING]
    idle += [k for k, x in declared.items() if x.get("is_added") and group.used.get(k) == usual[k]]
    return {key: value for key, value in group.used.items() if key not in idle}


def _path(group: OpenGroup) -> str:
    return f"{group.kind.__module__}.{group.kind.__qualname__}"


def _code(group: OpenGroup) -> list[str]:
    """The class. For a user's also its file, so that an edit there cannot meet stale values."""
    path = _path(group)
    return [path] if in_package(path) else [path, _source(group.kind)]


@cache
def _source(kind: type) -> str:
    with suppress(OSError, TypeError):  # a notebook's class has no file
        return digest(inspect.getsource(inspect.getmodule(kind) or kind))
    return ""


def _version(group: OpenGroup) -> Any:
    return getattr(group.kind, "version", 1)
