"""A run's saved config as the primary config of a new command."""

import json
import pkgutil
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os.path import commonpath
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.keys import declarations
from medqa_exp.config.messages import config_errors
from medqa_exp.config.open_keys import without_idle_keys
from medqa_exp.config.overrides import group_of, keys_of, literal, typed_value
from medqa_exp.config.schema import (
    EACH_SUBJECT,
    HUGGING_FACE,
    MODELS,
    OPEN_GROUPS,
    SECOND_MODELS,
    DatasetSettings,
    SubsetSettings,
)
from medqa_exp.config.settings import apply_preset
from medqa_exp.config.shipped import CONF, shipped
from medqa_exp.config.variables import is_private, leaves
from medqa_exp.models.checkpoints import ADAPTER_CONFIG
from medqa_exp.setup import Setup
from medqa_exp.setup.facts import fact_name
from medqa_exp.sweep.consent import is_ours, without_risks
from medqa_exp.tracking.artifacts import setup_in
from medqa_exp.tracking.result import RESULT, result_of
from medqa_exp.tracking.upgrade import upgraded_config

NAME = "replayed"
_GROUPS = ("dataset", "subset", "model", "protocol", "prompt", "metric")


@dataclass(frozen=True)
class SavedRun:
    """A saved config, and whatever of its run lies with it."""

    path: Path
    config: dict[str, Any]
    setup: Setup  # without an identity, unless a finished run says what it was made of
    hydra: dict[str, Any]  # Hydra's own node
    folder: Path | None  # of result.json


def saved_run(folder: str, name: str) -> SavedRun:
    home = Path(folder).expanduser().absolute()
    name = name if name.endswith((".yaml", ".yml")) else f"{name}.yaml"
    path = next((x for x in (home, home / name, home / ".hydra" / name) if x.is_file()), None)
    if path is None:
        raise MedqaError(
            f"There is no {home / name}. Give --config-path the folder of one run, such as "
            "outputs/COMMAND/0 for a sweep's first cell, or the folder of MLflow's config.yaml."
        )
    with config_errors():
        config = yaml.safe_load(content := path.read_bytes())
    config = config if isinstance(config, dict) else {}
    if "defaults" in config:
        own = shlex.join(["--config-dir", str(path.parent), "--config-name", path.stem])
        raise MedqaError(
            f"{path} is no run's config: it has a defaults list, which can bring in any setting. "
            f"If you trust that folder as your own, write: {own}"
        )
    if missing := [group for group in _GROUPS if not isinstance(config.get(group), dict)]:
        raise MedqaError(f"{path} is no run's config: it lacks {', '.join(missing)}.")
    for name in ("condition", *SECOND_MODELS):
        if not isinstance(config.get(name, {}), dict):
            raise MedqaError(f"{path} is no run's config: its {name} is no group of keys.")
    if "hydra" in config:
        raise MedqaError(f"{path} describes a sweep. Repeat one cell: {path.parent / '0'}.")
    run = path.parents[1] if path.parent.name == ".hydra" else path.parent
    values, hydra = _beside(run / RESULT), _beside(path.with_name("hydra.yaml"))
    try:
        pinned = setup_in(content.decode(json.detect_encoding(content), "replace"))
        of_result = result_of(values).setup if "status" in values else Setup()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise MedqaError(f"The saved run in {run} is damaged. Fetch it again.") from error
    if pinned or (config["prompt"].get("name") and config == values.get("config")):
        config = _resolved_once(config)
    config = upgraded_config(config)
    if not config["prompt"].get("name"):  # a Ray worker's hydra.yaml stays on its own disk
        config["prompt"]["name"] = values.get("params", {}).get("prompt")
    setup = pinned or of_result
    is_its_own = setup.identity and setup.identity == of_result.identity
    return SavedRun(path, config, setup, hydra.get("hydra", {}), run if is_its_own else None)


def register(run: SavedRun, overrides: Sequence[str]) -> None:
    """Make it known to Hydra as `NAME`. What the user overrides is left to the user."""
    typed = keys_of(overrides)
    if groups := sorted(typed & {*_GROUPS, *OPEN_GROUPS, "experiment"}):
        raise MedqaError(
            f"A saved config has no groups to choose from, so {groups[0]}= would have no effect. "
            "Change single keys, such as model.id or subset.n_test."
        )
    config = json.loads(json.dumps(run.config, default=str)) | {"resume": False}
    for role in SECOND_MODELS:  # Hydra's copy also has those that were for other cells
        was_idle = run.setup.identity and role not in run.setup.components
        if was_idle or not config.get(role) or config[role].get("_target_", "") is None:
            config.pop(role, None)
    _name_as_before(config, run, typed)
    _find_paths(config, run, typed)
    for name, settings in OPEN_GROUPS.items():
        if name in SECOND_MODELS and name not in config:
            continue
        group, key = config.setdefault(name, {}), f"{name}._target_"
        if key in typed:
            group["_target_"] = typed_value(overrides, key)
        if key in typed or is_ours(
            name, group.get("_target_", settings._target_)
        ):  # it is imported
            config[name] = without_idle_keys(settings, name, group)
    config = without_risks(config, typed)  # last, since the files beside it are as foreign
    usual = yaml.safe_load((CONF / "config.yaml").read_bytes())
    defaults = [x for x in usual["defaults"] if isinstance(x, str) or "hydra/" in next(iter(x))]
    with config_errors():
        node = OmegaConf.create(config | {"defaults": defaults, "hydra": usual["hydra"]})
    ConfigStore.instance().store(NAME, node)


def changes(run: SavedRun, overrides: Sequence[str]) -> set[str]:
    """The keys that the user has changed, and not merely typed again to consent to them."""
    saved, typed = dict(leaves(run.config)), keys_of(overrides)
    return {
        ".".join(key.split(".")[:2])
        for key in typed
        if key not in saved or saved[key] != typed_value(overrides, key)
    }


def _beside(path: Path) -> dict[str, Any]:
    load = json.loads if path.suffix == ".json" else yaml.safe_load
    try:
        return dict(load(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise MedqaError(f"{path} is damaged. Fetch it again, or move it away.") from error


def _resolved_once(config: dict[str, Any]) -> dict[str, Any]:
    """Its values are text, but for those that were recorded with their variables' names."""
    resolved = _as_text(config)
    for name in OPEN_GROUPS.keys() & config.keys():
        group = config[name]
        target = group.get("_target_", HUGGING_FACE)
        resolved[name] |= {key: x for key, x in group.items() if is_private(target, key)}
    return resolved


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_text(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(_as_text, value))
    return literal(value) if isinstance(value, str) else value


def _name_as_before(config: dict[str, Any], run: SavedRun, typed: Collection[str]) -> None:
    """Hydra saves a config before its names are filled in, and before the hub is asked."""
    chosen = run.hydra.get("runtime", {}).get("choices", {})
    config["prompt"]["name"] = config["prompt"]["name"] or chosen.get("prompt") or NAME
    first_typed = keys_of(run.hydra.get("overrides", {}).get("task", ()))
    for role in config.keys() & MODELS:
        model, option = config[role], chosen.get(group_of(role))
        if model.get("id", "???") == "???" and option:
            model["id"] = option
        apply_preset(model, option, f"{role}.revision" in first_typed)
        if model.get("_target_", HUGGING_FACE) != HUGGING_FACE:
            continue
        if f"{role}.id" in typed:
            model |= {"revision": None, "preset": None}
        elif (ran := run.setup[role]).source:
            is_local = Path(ran.source).is_absolute()
            model["revision"] = None if is_local else ran.value(fact_name(role, "revision"))
            if f"{role}.dtype" not in typed and not model.get("quantization"):
                model["dtype"] = ran.value(fact_name(role, "dtype"))  # `auto` depends on the device


def _find_paths(config: dict[str, Any], run: SavedRun, typed: Collection[str]) -> None:
    """A relative path meant the folder of the first command, which may have moved."""
    dataset, pool = config["dataset"], config["subset"].get("pool", "test")
    models = {role: config[role] for role in MODELS if role in config}
    sources = {
        **{f"{role}.id": run.setup[role].source for role in models},
        f"dataset.{pool}_file": run.setup["exam"].source,
        "dataset.train_file": run.setup["protocol"].source,
    }
    paths = _path_keys("dataset", DatasetSettings) | _path_keys("subset", SubsetSettings)
    for name in OPEN_GROUPS.keys() & config.keys():
        target = config[name].get("_target_", OPEN_GROUPS[name]._target_)
        if is_ours(name, target):  # no other may be imported yet
            paths |= _path_keys(name, pkgutil.resolve_name(target))
    paths -= {f"{role}.id" for role, x in models.items() if x.get("revision")}  # the hub's
    for key in paths - set(typed):
        group, name = key.split(".")
        was = config[group].get(name)
        if isinstance(was, str) and (now := _moved(was, run, sources.get(key))):
            is_a_model = name == "id" and group in models and not run.setup[group].is_made_elsewhere
            if is_a_model and now.is_dir():
                models[group]["label"] = models[group].get("label") or was
            config[group][name] = literal(str(now))
    for role, model in models.items():
        if f"{role}.base" in paths and not model.get("base"):
            with suppress(OSError, ValueError, KeyError, TypeError):  # then it is no adapter
                adapter = json.loads(Path(model["id"], ADAPTER_CONFIG).read_bytes())
                if base := _moved(adapter["base_model_name_or_path"], run, None):
                    model["base"] = literal(str(base))
    # The package's own folder, and one that a variable names, differ from machine to machine.
    usual = shipped("dataset").get(dataset.get("name"), {}).get("folder")
    if usual and dataset["files"] and not Path(dataset["folder"] or usual).expanduser().is_dir():
        read = [
            sources[f"dataset.{x}_file"] for x in (pool, "train") if not dataset.get(f"{x}_file")
        ]
        dataset["folder"] = _folder_of(read) or usual


def _path_keys(group: str, kind: Any) -> set[str]:
    return {f"{group}.{key}" for key, x in declarations(kind).items() if x.get("is_path")}


def _folder_of(sources: Sequence[str]) -> str | None:
    """The one that still holds them all. A source may stand for a file of each subject."""
    paths = [Path(x) for x in sources if Path(x).is_absolute()]
    if not paths or not all(path.is_file() or EACH_SUBJECT in str(path) for path in paths):
        return None
    folder = Path(commonpath([path.parent for path in paths]).removesuffix(EACH_SUBJECT))
    return literal(str(folder)) if folder.is_dir() else None


def _moved(name: str, run: SavedRun, source: str | None) -> Path | None:
    """Where a path is now, if it is not where it would be looked for."""
    typed = Path(name).expanduser()
    if not name or typed.is_absolute():
        return None
    found = next((x for x in _places(typed, run, source) if x.exists()), None)
    return None if found is None or found.resolve() == typed.resolve() else found


def _places(path: Path, run: SavedRun, source: str | None) -> Iterator[Path]:
    """Beside the saved run first, since a project that is copied takes its models along."""
    yield from (folder / path for folder in run.path.parents)
    if source and Path(source).is_absolute():
        yield Path(source)
    if first := run.hydra.get("runtime", {}).get("cwd"):
        yield Path(first, path)
    for read in (Path(one.source) for one in run.setup.components.values()):
        yield from (folder / path for folder in read.parents if read.is_absolute())
