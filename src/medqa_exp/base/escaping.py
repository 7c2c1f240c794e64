"""Text that stays text in a terminal, in Markdown and in a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import IO, Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MARKUP = re.compile(r"[\\`*|<>~$]|&(?=#?\w+;)|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])|^#|^[+-] ")
_ENTITIES = {"<": "&lt;", "&": "&amp;", "$": "&#36;"}  # MLflow would show a backslash before these


def printable(text: str) -> str:
    """Replace each control character but the tab and the line break."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def markdown_text(text: str) -> str:
    """Put the text on one line, and escape all that Markdown would read as markup."""
    line = printable(" ".join(text.split()))
    return _MARKUP.sub(lambda x: _ENTITIES.get(x[0], "\\" + x[0]), line)


class RowWriter:
    """Writes CSV in which no cell is a formula."""

    def __init__(self, file: IO[str]) -> None:
        self._writer = csv.writer(file)

    def write(self, cells: Iterable[Any]) -> None:
        self._writer.writerow(map(_cell, cells))


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    is_formula = re.match(r"[\t\r]|\s*[=+\-@]", value)
    return printable("'" + value if is_formula else value)
