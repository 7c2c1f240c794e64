"""The headers that tell a server who asks. A config names their variables, never their values."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from medqa_exp.base.errors import MedqaError, hide
from medqa_exp.config.schema import USUAL_KEY
from medqa_exp.config.variables import refuse_unset

_HEADER = re.compile(r"(?!host$|content-|transfer-encoding$)[\w-]+", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Credentials:
    key_variable: str | None
    header_variables: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.header_variables, Mapping):
            raise MedqaError(
                "model.header_variables must map headers to variables, as in "
                "'model.header_variables={X-Gateway-Key:GATEWAY_KEY}'."
            )
        for header, variable in self._variables.items():
            if not _HEADER.fullmatch(header):
                raise MedqaError(f"model.header_variables cannot set the header {header!r}.")
            refuse_unset(f"model.header_variables.{header}", variable)
        if self.key_variable is not None:
            refuse_unset("model.api_key_variable", self.key_variable)
        if self._sets_authorization and self.key_variable not in (None, USUAL_KEY):
            raise MedqaError(
                "model.api_key_variable and model.header_variables both set Authorization. "
                "Keep one."
            )

    @property
    def _variables(self) -> dict[str, str]:
        return {str(name): str(x) for name, x in self.header_variables.items() if x is not None}

    @property
    def _sets_authorization(self) -> bool:
        return "authorization" in map(str.lower, self._variables)

    def headers(self) -> dict[str, str]:
        headers = {header: _secret(variable) for header, variable in self._variables.items()}
        if self.key_variable and not self._sets_authorization:
            headers["Authorization"] = f"Bearer {_secret(self.key_variable) or 'none'}"
        return headers


def _secret(variable: str) -> str:
    hide(variable)
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise MedqaError(f"{variable} holds a character that no key has. Copy it again.")
    return value
