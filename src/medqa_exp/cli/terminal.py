"""What every command shares: quiet libraries, short errors, and text that stays text."""

import gc
import io
import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from medqa_exp.base.errors import explain
from medqa_exp.base.escaping import printable
from medqa_exp.base.process import quiet_libraries

WIDTH = 100  # of a report, where its names allow
_INDENT = " " * 6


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
        sys.exit(f"Error: {printable(explain(error))}")
    finally:
        gc.freeze()  # spares the interpreter a last sweep over the libraries' objects


def program() -> str:
    """For a message to suggest a command, in the form in which the user started this one."""
    return "medqa-exp" if Path(sys.argv[0]).stem == "medqa-exp" else "python -m medqa_exp"


def spelled(name: str) -> str:
    return f"{program()} {name}"


def say(text: str = "", style: str | None = None, *, stderr: bool = False) -> None:
    """Print text as text: no markup in it is read."""
    _console(stderr).print(printable(text), style=style, soft_wrap=True)


def say_wrapped(text: str, style: str | None = None, indent: str = "") -> None:
    """Print prose in lines that end with a clause where they can. No name is broken."""
    width = min(WIDTH, _console().width) if sys.stdout.isatty() else WIDTH
    lines = (x for paragraph in text.split("\n") for x in _lines(paragraph, width - len(indent)))
    say("\n".join(indent + line for line in lines), style)


def _lines(paragraph: str, width: int) -> list[str]:
    lines = [""]
    for clause in re.split(r"(?<=[,;.]) (?![^()\[\]]{0,60}[)\]])", paragraph):
        if len(joined := f"{lines[-1]} {clause}".strip()) <= width:
            lines[-1] = joined
        elif len(clause) <= width < 1.5 * len(lines[-1]):
            lines.append(clause)
        else:
            lines[-1:] = textwrap.wrap(
                joined, width, break_long_words=False, break_on_hyphens=False
            )
    return lines


def show_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], warnings: Sequence[Sequence[str]] = ()
) -> None:
    """On a narrow terminal a row takes two lines, so that no name is cut or folded.

    Rich's own tables fold names into scraps at 80 columns, and take seconds for 2,000 rows.
    """
    from rich.cells import cell_len, set_cell_size

    cells = [[printable(text) for text in row] for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    console = _console()
    room = console.width if sys.stdout.isatty() else sys.maxsize

    def span(start: int) -> int:
        indent = len(_INDENT) if start else 0
        return indent + sum(widths[start:]) + 2 * len(widths[start + 1 :])

    split = next(
        start for start in range(len(widths) + 1) if span(start) <= room or not widths[start:]
    )
    for number, row in enumerate(cells):
        padded = list(map(set_cell_size, row, widths))
        if split:
            print("  ".join(padded[:split]).rstrip())
        print(((_INDENT if split else "") + "  ".join(padded[split:])).rstrip())
        if number == 0:
            print("-" * min(span(0), room))
        elif warnings:
            for warning in warnings[number - 1]:
                say_wrapped(f"warning: {warning}", "yellow", _INDENT)


def _console(stderr: bool = False) -> Any:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)
