"""Composing a config through Hydra, outside its own entry point."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.messages import config_errors
from medqa_exp.config.overrides import check_syntax, keys_of, literal, quoted, spell_out_models
from medqa_exp.config.schema import OPEN_GROUPS, Settings
from medqa_exp.config.settings import check_together, to_settings, without_hydra
from medqa_exp.config.shipped import CONF, PACKAGE

Folder = str | Path | None
PRIMARY = "medqa_exp"  # conf/config.yaml, under a name that no user's config.yaml hides
_SEARCH = "hydra.searchpath="


@dataclass
class Config(Settings):
    """What Hydra composes. A second model's group is empty until an option is chosen."""

    judge: dict[str, Any] = field(default_factory=dict)
    embedder: dict[str, Any] = field(default_factory=dict)


def new_command() -> str:
    """Make the schema and resolvers known to Hydra, and give the id of this command's folder."""
    command_id = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"
    ConfigStore.instance().repo.update(_stored())  # the caller's own program may share the store
    OmegaConf.register_new_resolver("command_id", lambda: command_id, replace=True)
    OmegaConf.register_new_resolver("package_folder", lambda: str(PACKAGE), replace=True)
    return command_id


@cache
def _stored() -> dict[str, Any]:
    """The store's entries for the schema and the primary config, which are slow to make."""
    schema, store = OmegaConf.structured(Config), ConfigStore.instance()
    for group in OPEN_GROUPS:  # their classes check their keys
        OmegaConf.set_struct(schema[group], False)
    nodes = {"schema.yaml": schema, f"{PRIMARY}.yaml": OmegaConf.load(CONF / "config.yaml")}
    for name, node in nodes.items():
        store.store(name, node)
    return {name: store.repo[name] for name in nodes}


def compose(
    overrides: Sequence[str], config_dir: Folder = None, values: Mapping[str, Any] = {}
) -> Settings:
    """The settings of one cell. `values` are set as they are, past Hydra's grammar."""
    config = _composed(overrides, config_dir)
    with config_errors():
        for key, value in values.items():
            is_text = isinstance(value, str | Path)
            OmegaConf.update(config, key, literal(str(value)) if is_text else value)
    settings = to_settings(config, config.hydra, values)
    check_together([settings], {*keys_of(overrides), *values})
    return settings


def _composed(overrides: Sequence[str], config_dir: Folder = None) -> DictConfig:
    """The config as Hydra composes it, with its `hydra` node."""
    check_syntax(overrides)
    overrides = spell_out_models(overrides, partial(group_options, overrides, config_dir))
    new_command()
    with _own_hydra():
        arguments = with_search_path(overrides, _sources(config_dir))
        return hydra.compose(PRIMARY, arguments, return_hydra_config=True)


def outline(overrides: Sequence[str], config_dir: Folder) -> tuple[dict[str, list[str]], str]:
    """Each group's options, and the composed keys as YAML."""
    config, options = _composed(overrides, config_dir), dict[str, list[str]]()
    folders = [Path(x.path) for x in config.hydra.runtime.config_sources if x.schema == "file"]
    files = {(path.parent.name, path.stem) for x in folders for path in x.glob("*/*.yaml")}
    for group, option in sorted(files):
        options.setdefault(group, []).append(option)
    return options, OmegaConf.to_yaml(without_hydra(config))


def group_options(overrides: Sequence[str], config_dir: Folder, group: str) -> list[str]:
    """A group's options, wherever the command tells Hydra to look."""
    search_path = with_search_path(overrides, _sources(config_dir))[:1]
    with _own_hydra():
        loader = GlobalHydra.instance().config_loader()
        return loader.get_group_options(group, overrides=search_path)


def with_search_path(overrides: Sequence[str], first: Sequence[str] = ()) -> list[str]:
    """The overrides, after one that makes Hydra search every folder of the user's before ours."""
    typed = [x.removeprefix(_SEARCH).strip(" []") for x in overrides if x.startswith(_SEARCH)]
    sources = [*map(quoted, first), *typed[-1:], quoted(f"file://{CONF}")]
    others = [x for x in overrides if not x.startswith(_SEARCH)]
    return [f"{_SEARCH}[{','.join(filter(None, sources))}]", *others]


def own_primary(config_dir: Folder, name: str | None) -> Any:
    """The config that `--config-name` names in the user's folder, or None."""
    file = Path(config_dir or "", f"{str(name).removesuffix('.yaml')}.yaml")
    with config_errors():
        return OmegaConf.load(file) if config_dir and name and file.is_file() else None


def search_path_of(primary: Any) -> list[str]:
    with config_errors():
        return list(OmegaConf.select(primary, "hydra.searchpath", default=[])) if primary else []


def _sources(config_dir: Folder) -> list[str]:
    if config_dir is None:
        return []
    folder = Path(config_dir).expanduser().resolve()
    if not folder.is_dir():
        raise MedqaError(f"The config folder {folder} does not exist.")
    return [f"file://{folder}"]


@contextmanager
def _own_hydra() -> Iterator[None]:
    outer = GlobalHydra.instance().hydra  # the caller may be a Hydra application too
    GlobalHydra.instance().clear()
    without_options = str(Path(__file__).parent)  # Hydra searches this before any user's folder
    try:
        with config_errors(), hydra.initialize_config_dir(without_options, version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = outer
