"""Handing on the results of batches while the work goes on."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_SPELL_SECONDS = 1.0


def in_spells(batches: Iterable[T]) -> Iterator[list[T]]:
    """About a second's worth at a time. Reading a result stalls a GPU, and storing it the disk."""
    spell, began = [], time.monotonic()
    for batch in batches:
        spell.append(batch)
        if time.monotonic() - began >= _SPELL_SECONDS:
            yield spell
            spell, began = [], time.monotonic()
    if spell:
        yield spell
