"""A progress bar that shows on a terminal or in a notebook, and nowhere else."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    # Parallel workers share one terminal, and their bars would overwrite each other.
    hidden = "MEDQA_WORKER" in os.environ or not (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=hidden, refresh_per_second=2) as bar:
        yield partial(bar.advance, bar.add_task(escape(description), total=total))
