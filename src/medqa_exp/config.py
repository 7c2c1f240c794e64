"""From Hydra's composed config to plain, checked `Settings`."""

import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from medqa_exp.errors import MedqaError
from medqa_exp.metrics import metric_functions
from medqa_exp.protocols import build_protocol
from medqa_exp.settings import Settings

PACKAGE = Path(__file__).parent
# A wheel carries conf/ inside the package; a checkout keeps it at the top.
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parents[1] / "conf"


def new_command() -> str:
    """Make the schema and resolvers known to Hydra, and give the id of this command's folder."""
    command_id = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"
    ConfigStore.instance().store(name="schema", node=Settings)
    OmegaConf.register_new_resolver("command_id", lambda: command_id, replace=True)
    OmegaConf.register_new_resolver("package_folder", _package_folder, replace=True)
    return command_id


def ready_launchers() -> None:
    """Lay conf/hydra/ready/ over the defaults of each launcher that is installed.

    A file of the same name in hydra/launcher/ would replace the plugin's schema instead.
    """
    Plugins.instance()  # makes the plugins store their configs
    store = ConfigStore.instance()
    for name in store.list("hydra/launcher"):
        if (ready := CONF / "hydra" / "ready" / name).is_file():
            merged = OmegaConf.merge(
                store.load(f"hydra/launcher/{name}").node, OmegaConf.load(ready)
            )
            store.store(name, merged, group="hydra/launcher")


def _package_folder() -> str:
    return str(PACKAGE)


def to_settings(config: DictConfig, choices: Mapping[str, Any]) -> Settings:
    with config_errors():
        values = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        settings = _build(Settings(), values, "")
    settings.prompt.name = settings.prompt.name or choices["prompt"]
    settings.model.preset = choices["model"] if choices["model"] != "hf" else None
    settings.validate()
    build_protocol(settings.protocol)
    metric_functions(settings.metric)
    return settings


def _build(node: Any, values: Any, path: str) -> Any:
    """Fill a dataclass. Hydra has checked the types, but lets `+key=value` add any key."""
    if not isinstance(values, dict):
        raise MedqaError(f"{path[:-1]} must be a group of keys: {', '.join(vars(node))}.")
    for key, value in values.items():
        if key not in vars(node):
            raise MedqaError(f"{path}{key} is not a setting. Known here: {', '.join(vars(node))}.")
        default = getattr(node, key)
        is_group = hasattr(default, "__dataclass_fields__")
        setattr(node, key, _build(default, value, f"{path}{key}.") if is_group else value)
    return node


def compose(
    overrides: Sequence[str], config_dir: str | Path | None = None, values: Mapping[str, Any] = {}
) -> Settings:
    """The settings of one cell, outside Hydra's own entry. `values` are set as they are."""
    check_syntax(overrides)
    if config_dir is not None:
        folder = Path(config_dir).expanduser().resolve()
        if not folder.is_dir():
            raise MedqaError(f"The config folder {folder} does not exist.")
        overrides = [f"hydra.searchpath=[{quoted(f'file://{folder}')}]", *overrides]
    new_command()
    outer = GlobalHydra.instance().hydra  # the caller may be a Hydra application too
    GlobalHydra.instance().clear()
    try:
        with config_errors(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            config = hydra.compose("config", list(overrides), return_hydra_config=True)
            for key, value in values.items():
                OmegaConf.update(config, key, _literal(value))
    finally:
        GlobalHydra.instance().hydra = outer
    return cell_settings(config)


def cell_settings(config: DictConfig) -> Settings:
    """The settings in a config that still has its `hydra` node."""
    return to_settings(without_hydra(config), config.hydra.runtime.choices)


def without_hydra(config: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def _literal(value: Any) -> Any:
    """Keep OmegaConf from reading `${...}` in a value."""
    if isinstance(value, str | Path):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", str(value))
    return value


def quoted(value: str) -> str:
    return '"' + re.sub(r'(\\*)("|$)', lambda m: m[1] * 2 + (m[2] and '\\"'), value) + '"'


def check_syntax(overrides: Sequence[str], *, sweep: bool = False) -> None:
    """Hydra's grammar rejects many ordinary paths. Show the form that it takes."""
    parser = OverridesParser.create()
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals and not key.startswith("~"):
            raise MedqaError(f"{override!r} is not a setting: write key=value, as in model=gpt2.")
        try:
            parser.parse_overrides([override])
        except HydraException as error:
            parts = value.split(",") if sweep else [value]
            form = f"{key}={','.join(map(quoted, parts))}".replace("'", "'\\''")
            raise MedqaError(
                f"Hydra cannot parse {override}. Quote it like this: '{form}'"
            ) from error


@contextmanager
def config_errors() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's errors into short messages."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise MedqaError(f"{error.full_key} needs a value: add {error.full_key}=...") from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise MedqaError(_describe(error)) from error


def _describe(error: BaseException) -> str:
    # Hydra's advice to prefix "+" would only move a misspelt key past the schema.
    text = re.split(r"\nConfig search path:|\nTo append to your|\n\s+full_key:", str(error))[0]
    cause = error.__cause__ or error.__context__
    if isinstance(cause, OmegaConfBaseException) and not isinstance(error, OmegaConfBaseException):
        return f"{text.strip()} {_describe(cause)}"
    if isinstance(error, OmegaConfBaseException):
        text = f"({error.full_key}: {text})" if error.full_key else text
        if " not in " in text and (
            keys := getattr(error.object_type, "__dataclass_fields__", None)
        ):
            text += f" Known keys: {', '.join(keys)}."
    if "hydra/launcher" in text:
        text += "\nLaunchers are extras: pip install '.[joblib]', '.[ray]' or '.[slurm]'."
    return text.strip()
