"""What all loops over batches do: hand on results in good time, and notice a lack of memory."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

import torch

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


def is_out_of_memory(error: BaseException) -> bool:
    # CUDA has an error class of its own; the CPU and MPS allocators only have their words.
    words = ("out of memory", "can't allocate memory", "not enough memory")
    typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return typed or any(word in str(error) for word in words)
