"""All that decides a cell's scores, as hashes. Stored runs and cache entries depend on them.

A part that is added here must leave every hash as it is while that part has its default.
"""

import inspect
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from typing import Any

from medqa_exp.base.digest import digest
from medqa_exp.config.schema import ModelSettings, OpenGroup, Settings, in_package
from medqa_exp.data.questions import fingerprint
from medqa_exp.data.subset import Exam
from medqa_exp.models.capabilities import ModelInfo
from medqa_exp.prompts import Prompt

# The first release told these apart by their keys and the protocol's name alone.
_FIRST_PROTOCOLS = ("zero_shot.ZeroShot", "few_shot.FewShot", "cloze.Cloze", "probe.Probe")


def identify(settings: Settings, exam: Exam, info: ModelInfo) -> dict[str, str]:
    """The tag `identity`, and a fingerprint of each of its parts."""
    items, train = fingerprint(exam.test), fingerprint(exam.train)
    model = [*_model(settings.model, info), *_later_version(settings.model)]
    protocol = settings.protocol
    templates = Prompt.of(settings.prompt).used(*protocol.build().templates)
    # Examples are read in order, which a fingerprint in id order does not show.
    method = [protocol.name, protocol.used, train, [one.item.id for one in exam.train]]
    short = _path(protocol).removeprefix("medqa_exp.protocols.")
    if short not in _FIRST_PROTOCOLS and (short, protocol.name) != ("rotated.Rotated", "rotated"):
        method.append(_code(protocol))
    of_any_version, method = method, [*method, *_later_version(protocol)]
    identity = digest(items, model, templates, method)
    return {
        "items_fingerprint": items,
        "train_fingerprint": train,
        "model_fingerprint": digest(model),
        "prompt_fingerprint": digest(templates),
        "protocol_fingerprint": digest(method),
        "protocol_keys_fingerprint": digest(of_any_version),
        # The parts that no param shows, so that a report can tell what else differs with a seed.
        "model_code": digest(_code(settings.model), _version(settings.model)),
        "protocol_code": digest(_code(protocol), _version(protocol)),
        "train_sha256": (exam.origins["train"].sha256 or "") if exam.train else "",
        "identity": identity,
        "resume_key": digest(identity, asdict(settings.metric)),
    }


def cache_key(model: ModelSettings, info: ModelInfo) -> list[Any]:
    """All that decides a model's answer to a text, but the text."""
    return [[_version(model), *info.libraries], _model(model, info)]


def _model(model: ModelSettings, info: ModelInfo) -> list[Any]:
    state = [*info.state] or [info.revision, info.dtype, info.window]
    # Our back ends state all of their keys that count. A device, for one, does not.
    return state if in_package(_path(model)) else [*state, _code(model), model.used]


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


def _later_version(group: OpenGroup) -> list[Any]:
    return [] if _version(group) == 1 else [{"version": _version(group)}]
