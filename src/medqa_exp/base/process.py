"""What belongs to the whole process: loggers, variables and signals."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_INTERRUPTS = (signal.SIGINT, signal.SIGTERM)


def quiet_libraries() -> None:
    """For good, so only for a command's own process and its workers."""
    if not os.environ.get("MEDQA_DEBUG"):
        os.environ.setdefault("HF_HUB_VERBOSITY", "critical")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
        warnings.simplefilter("ignore")
        logging.getLogger("matplotlib").setLevel(logging.ERROR)


@contextmanager
def silenced(*names: str) -> Iterator[None]:
    """Quiet these libraries' loggers, unless MEDQA_DEBUG is set."""
    loggers = [] if os.environ.get("MEDQA_DEBUG") else [logging.getLogger(x) for x in names]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def default_variables(defaults: Mapping[str, str]) -> Iterator[None]:
    """Set those of these environment variables that the user has not."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def interrupts_raise() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C. Only the first one raises, so that the record can be closed."""

    def interrupt(_number: int, _frame: Any) -> None:
        for number in _INTERRUPTS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    with _handled_by(interrupt):
        yield


@contextmanager
def interrupts_wait() -> Iterator[None]:
    """Hold a Ctrl-C or SIGTERM until the block ends. A second one ends the block."""
    held: list[int] = []

    def hold(number: int, _frame: Any) -> None:
        held.append(number)
        if len(held) > 1:
            raise KeyboardInterrupt

    try:
        with _handled_by(hold):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


@contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    numbers = _INTERRUPTS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier or signal.SIG_DFL)  # None: not set from Python
