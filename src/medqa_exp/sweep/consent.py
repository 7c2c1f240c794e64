"""A saved config is data: which of its settings count only once the user has typed them."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.overrides import quoted
from medqa_exp.config.schema import HUGGING_FACE, IN_MEMORY, MODELS, USUAL_KEY
from medqa_exp.config.shipped import shipped
from medqa_exp.config.variables import leaves, texts_in

_LIVE = re.compile(r"(?<!\\)(?:\\\\)*\$\{([^{}]*\})?")  # an odd backslash makes it text
_HARMLESS = re.compile(r"(now|command_id|package_folder):[\w%-]*\}|hydra:[\w.]+\}")


@dataclass(frozen=True)
class Risk:
    """A setting that contacts a server, reads a variable or runs code."""

    key: str
    value: Any
    effect: str

    @property
    def override(self) -> str:
        """As it is typed."""
        return f"{self.key}={_typed(self.value)}"


class NotRepeated(MedqaError):
    """A saved config has risks that the command line does not repeat."""

    def __init__(self, risks: list[Risk]) -> None:
        super().__init__("; ".join(f"{x.override} {x.effect}" for x in risks))
        self.risks = risks


def is_ours(group: str, target: Any) -> bool:
    """By the list, since a dotted name that starts in the package can lead out of it."""
    targets = [
        option.get("_target_") for option in shipped("model" if group in MODELS else group).values()
    ]
    return target in (HUGGING_FACE, IN_MEMORY, *filter(None, targets))


def without_risks(config: dict[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """The config less its risky values, which the command line must bring in their place."""
    risks = list(_risks(config))
    if untyped := [risk for risk in risks if not _is_typed(risk.key, typed)]:
        raise NotRepeated(untyped)
    return _blanked(config, "", {risk.key for risk in risks})


def _is_typed(key: str, typed: Collection[str]) -> bool:
    """Itself, or a mapping that holds it."""
    return any(f"{key}.".startswith(f"{x}.") for x in typed)


def _risks(config: Mapping[str, Any]) -> Iterator[Risk]:
    values = dict(leaves(config))
    for key, value in leaves(config):
        if effect := _effect(key, value, values):
            yield Risk(key, value, effect)


def _effect(key: str, value: Any, values: Mapping[str, Any]) -> str | None:
    group, name, *_ = [*key.split("."), ""]
    if name == "_target_":
        return (
            None if value is None or is_ours(group, value) else "runs code from outside medqa_exp"
        )
    if (group, name) == ("metric", "functions"):
        ours = [x for one in shipped("metric").values() for x in one.get(name, {}).values()]
        return None if value in ours else "runs code from outside medqa_exp"
    if not value or (key == "dataset.folder" and _is_an_exams_folder(value)):
        return None
    if group in MODELS and name == "trust_remote_code":
        return f"runs the {group}'s own code"
    if group in MODELS and name == "base_url":
        texts = "the questions and the replies" if group == "judge" else "the questions"
        variable = values.get(f"{group}.api_key_variable", USUAL_KEY)
        return f"gets {texts}, and any key in {variable}" if variable else f"gets {texts}"
    if name == "header_variables" or (name == "api_key_variable" and value != USUAL_KEY):
        return "sends that variable to the server"
    for text in texts_in(value):
        if not all(_is_harmless(found[1] or "", values) for found in _LIVE.finditer(text)):
            return "can read your variables"
    return None


def _is_an_exams_folder(value: Any) -> bool:
    """Such as MEDQA_DATA_DIR, which every run of that exam reads."""
    return any(value == option.get("folder") for option in shipped("dataset").values())


def _is_harmless(interpolation: str, values: Mapping[str, Any]) -> bool:
    """One of Hydra's own facts, or the plain value of another key."""
    referent = values.get(interpolation.removesuffix("}"), "${")
    return bool(_HARMLESS.fullmatch(interpolation)) or "${" not in str(referent)


def _blanked(node: Any, path: str, keys: Collection[str]) -> Any:
    if isinstance(node, dict):
        return {k: _blanked(x, f"{path}.{k}" if path else k, keys) for k, x in node.items()}
    return "???" if path in keys else node


def _typed(value: Any) -> str:
    """In Hydra's override grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_typed(one)}" for key, one in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    return value if re.fullmatch(r"[A-Za-z]\w*[._:][\w./:-]+", value, re.ASCII) else quoted(value)
