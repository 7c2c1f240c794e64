"""Warnings. People read their text, and programs their code."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from medqa_exp.base.errors import MedqaError, masked

_LOG = logging.getLogger("medqa_exp")


class Caveat(str):
    """A warning's text, with a code that stays when the wording changes."""

    code: str

    @classmethod
    def of(cls, code: str, text: str) -> "Caveat":
        caveat = cls(text)
        caveat.code = code
        return caveat


def warn(code: str, text: str) -> None:
    """Log a warning. During a cell, it lands in the cell's result."""
    _LOG.warning("%s", text, extra={"code": code})


class _Collector(logging.Handler):
    def __init__(self, caveats: list[Caveat]) -> None:
        super().__init__(logging.WARNING)
        self.caveats = caveats

    def emit(self, record: logging.LogRecord) -> None:
        if (text := masked(record.getMessage())) not in self.caveats:
            self.caveats.append(Caveat.of(getattr(record, "code", "other"), text))


@contextmanager
def collecting(caveats: list[Caveat]) -> Iterator[None]:
    """Add each distinct warning that the package logs to `caveats`."""
    _LOG.addHandler(collector := _Collector(caveats))
    try:
        yield
    finally:
        _LOG.removeHandler(collector)


@contextmanager
def reworded(change: Callable[[str], str]) -> Iterator[None]:
    """Change the text of each warning and of a `MedqaError`, which then fails the cell."""

    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = change(record.getMessage()), ()
        return True

    _LOG.addFilter(reword)
    try:
        yield
    except MedqaError as error:
        raise MedqaError(change(str(error))) from error
    finally:
        _LOG.removeFilter(reword)
