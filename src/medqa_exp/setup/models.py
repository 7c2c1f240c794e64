"""Opening a cell's models: the one under test, and those that help. No weights are loaded yet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from medqa_exp.base.errors import MedqaError, Unsupported
from medqa_exp.config.schema import JudgeSettings, ModelSettings, Settings
from medqa_exp.models.cache import Cache
from medqa_exp.models.cached import CachedModel
from medqa_exp.models.capabilities import GENERATE, VECTORS, Backend
from medqa_exp.reading.judge import Judge
from medqa_exp.setup.identity import cache_key

_NEEDS = {"judge": (GENERATE, "writes no text"), "embedder": (VECTORS, "gives no vectors")}


def open_model(
    model: ModelSettings,
    settings: Settings,
    root: Path,
    backend: Backend | None = None,
    command: str = "",
) -> CachedModel:
    """Its back end, behind the cache."""
    backend = backend or model.build()
    cache = Cache.open(settings.cache, root)
    with model.in_its_role():
        info = backend.open(root, cache)
    key = cache_key(model, info)
    return CachedModel(model, backend, info, cache, key, resume=settings.resume, command=command)


def open_second_models(settings: Settings, root: Path, command: str = "") -> dict[str, CachedModel]:
    """By role. One that cannot do its work fails the cell before the model has done any."""
    opened = {}
    for role, second in settings.second_models.items():
        opened[role] = open_model(second, settings, root, command=command)
        capability, lack = _NEEDS[role]
        try:
            opened[role].require(capability, chat=False)
        except Unsupported:
            raise MedqaError(f"{second.name} {lack}, so take another {role}.") from None
    return opened


def at_work(seconds: Mapping[str, CachedModel]) -> dict[str, Any]:
    """Second models as a protocol takes them."""
    return {
        role: Judge(x, x.settings) if isinstance(x.settings, JudgeSettings) else x
        for role, x in seconds.items()
    }
