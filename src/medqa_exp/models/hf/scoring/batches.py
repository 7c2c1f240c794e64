"""Handing on the results of batches while the work goes on."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_SECONDS = 1.0


def each_second(batches: Iterable[T]) -> Iterator[list[T]]:
    """Group about a second's batches: to read each result stalls a GPU, and to store it a disk."""
    group, began = [], time.monotonic()
    for batch in batches:
        group.append(batch)
        if time.monotonic() - began >= _SECONDS:
            yield group
            group, began = [], time.monotonic()
    if group:
        yield group
