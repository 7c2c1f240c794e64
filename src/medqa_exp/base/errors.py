"""Errors that users read, and the one filter that keeps secrets out of them."""

import json
import os
import re
from urllib.parse import unquote

_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)([^\s/]+)@")
_HUB_TOKEN = re.compile(r"\bhf_[A-Za-z0-9]{20,}")
_SCHEME = re.compile(r"^(Bearer|Basic) ")
_SECRET_VARIABLES = (
    "HF_TOKEN",
    "HUGGING_FACE_HUB_TOKEN",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "OPENAI_API_KEY",
)
_SHORTEST_SECRET = 8  # blanking every "a" or "medqa" would garble messages and reveal the secret
_SHORTEST_HIDDEN = 4
_hidden: set[str] = set()  # the variables that this process's configs read as secrets


class MedqaError(Exception):
    """A mistake in the config, the data or the set-up. The message names the cause and the fix."""


class Unsupported(MedqaError):
    """The model lacks what the protocol or the prompt needs, so the cell is skipped."""


def expect(valid: object, key: str, value: object, expected: str) -> None:
    """Refuse a setting's value unless it is valid, and say what it must be."""
    if not valid:
        raise MedqaError(f"{key}={value!r} is not valid: it must be {expected}.")


def redact(text: str) -> str:
    """Blank out passwords in URLs, hub tokens and the secrets that the environment holds."""
    secrets = [os.environ.get(name, "").strip() for name in _SECRET_VARIABLES]
    if found := _URL_PASSWORD.search(os.environ.get("MLFLOW_TRACKING_URI", "")):
        secrets += [found[2], unquote(found[2])]
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _HUB_TOKEN.sub("***", _URL_PASSWORD.sub(r"\1***@", text))


def hide(variable: str) -> None:
    """From now on, `masked` takes this variable's value for a secret."""
    _hidden.add(variable)


def masked(message: str) -> str:
    """Redacted, and with the names of hidden variables in place of their values.

    This is for messages alone. Such a value may be a plain word, which a record needs elsewhere.
    """
    values = {name: os.environ.get(name, "").strip().rstrip("/") for name in _hidden}
    # A server may quote a token without the scheme that its header had.
    names = {x: name for name, value in values.items() for x in (value, _SCHEME.sub("", value))}
    for value in sorted(names, key=len, reverse=True):
        if len(value) >= _SHORTEST_HIDDEN:
            for form in {value, json.dumps(value)[1:-1]}:
                message = message.replace(form, f"${names[value]}")
    return redact(message)


def explain(error: BaseException) -> str:
    """One short, secret-free message for any exception."""
    if isinstance(error, MedqaError):
        return masked(str(error))
    return masked(f"{type(error).__name__}: {' '.join(str(error).split())}")[:500]


def unwritable(folder: object, error: OSError) -> str:
    """The message for an output folder that cannot be written."""
    return (
        f"Cannot write to {folder}: {error.strerror or error}. Free some space, or set "
        "hydra.run.dir (hydra.sweep.dir with -m) to a folder that you can write to."
    )
