"""What every command shares: quiet libraries, short errors, and text that stays text."""

import gc
import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table

from medqa_exp.errors import explain

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def quiet_libraries() -> None:
    if os.environ.get("MEDQA_DEBUG"):
        return
    os.environ.setdefault("HF_HUB_VERBOSITY", "critical")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
    warnings.simplefilter("ignore")
    logging.getLogger("matplotlib").setLevel(logging.ERROR)


@contextmanager
def command() -> Iterator[None]:
    """End with a short message in place of a traceback, unless MEDQA_DEBUG is set."""
    quiet_libraries()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal's encoding may lack a character
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # imports make millions of objects, and none of them is garbage
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if os.environ.get("MEDQA_DEBUG"):
            raise
        sys.exit(error_line(error))
    finally:
        gc.freeze()  # spares the interpreter a last sweep over the libraries' objects


def error_line(error: Exception) -> str:
    return f"Error: {printable(explain(error))}"


def printable(text: str) -> str:
    """Names come from files and from a shared store, and must not steer the terminal."""
    return _CONTROL.sub("\ufffd", text)


def say(text: str = "", style: str | None = None, *, stderr: bool = False) -> None:
    _console(stderr).print(printable(text), style=style, soft_wrap=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    head, *body = cells = [[printable(text) for text in row] for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    console, needed = _console(), sum(widths) + 2 * (len(widths) - 1)
    if needed <= console.width or not sys.stdout.isatty():  # Rich takes seconds over long tables
        lines = ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells]
        print(lines[0], "-" * needed, *lines[1:], sep="\n")
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in head:
        table.add_column(header, overflow="fold")  # an ellipsis could make two names one
    for row in body:
        table.add_row(*row)
    console.print(table)


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)
