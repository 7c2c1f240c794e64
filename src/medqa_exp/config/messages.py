"""Hydra's and OmegaConf's errors, as short messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import yaml
from hydra.errors import HydraException
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from medqa_exp.base.errors import MedqaError


@contextmanager
def config_errors() -> Iterator[None]:
    """Raise them as `MedqaError`s."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise MedqaError(f"{error.full_key} needs a value: add {error.full_key}=...") from error
    except RecursionError as error:
        raise MedqaError(
            "A YAML file's defaults lead back to itself. A file with a shipped option's name "
            "replaces that option: to build on it, give yours another name."
        ) from error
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
    if "Could not find 'model/" in text:
        text += "\nA hub model is model=ORG/NAME, and a checkpoint is model=./FOLDER."
    return text.strip()
