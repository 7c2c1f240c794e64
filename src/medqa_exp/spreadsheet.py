"""CSV in which text stays text."""

import csv
import re
from collections.abc import Iterable
from typing import IO, Any


class RowWriter:
    def __init__(self, file: IO[str]) -> None:
        self._writer = csv.writer(file)

    def write(self, cells: Iterable[Any]) -> None:
        self._writer.writerow(map(_cell, cells))


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    # A spreadsheet runs a cell that begins with one of these as a formula.
    is_formula = isinstance(value, str) and re.match(r"[\t\r]|\s*[=+\-@]", value)
    return "'" + value if is_formula else value
