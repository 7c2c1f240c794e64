"""Keys and values in pages, and the attention of one new token in each row to that row's pages.

A row lists its pages in order. Rows that begin alike list the same ones, and none is padded.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from medqa_exp.models.hf.scoring import attention
from medqa_exp.models.hf.scoring.kernels import at_least_float32, to_device

_PAGE = {False: 128, True: 256}  # tokens, without and with flash attention, which takes no fewer
_LOG2_E = math.log2(math.e)


def page_size(flash: bool) -> int:
    return _PAGE[flash]


def bytes_a_token(like: attention.Past) -> Counter[torch.device]:
    found = Counter[torch.device]()
    for _, values in like.values():
        found[values.device] += 2 * values.nbytes
    return found


class Pages:
    """For each layer, keys and values of (pages, tokens, heads, size). `like` has one token's."""

    def __init__(self, like: attention.Past, count: int, flash: bool) -> None:
        self.flash, self.size = flash, page_size(flash)
        self.layers = {layer: self._empty(values, count) for layer, (_, values) in like.items()}
        # The page that was freed last is taken first, so a CPU commits no more than is in use.
        self._free, self._users = list(reversed(range(count))), Counter[int]()

    @property
    def n_free(self) -> int:
        return len(self._free)

    def needed_for(self, tokens: int) -> int:
        return -(-tokens // self.size)

    def take(self, count: int) -> list[int]:
        return self.share([self._free.pop() for _ in range(count)])

    def share(self, pages: list[int]) -> list[int]:
        self._users.update(pages)
        return list(pages)

    def release(self, pages: list[int]) -> None:
        self._users.subtract(pages)
        self._free += [page for page in pages if not self._users[page]]

    def places(self, pages: list[int], positions: np.ndarray) -> np.ndarray:
        """The page and the column of each of these positions of a row."""
        return np.stack([np.array(pages)[positions // self.size], positions % self.size])

    def write(self, layer: Any, places: torch.Tensor, *states: torch.Tensor) -> None:
        """Store keys and values of (tokens, heads, size)."""
        pages, columns = places.to(states[0].device)
        for held, new in zip(self.layers[layer], states, strict=True):
            held[pages, columns] = new.to(held.dtype)  # autocast may leave the keys wider

    def read(self, places: torch.Tensor) -> attention.Past:
        found = {}
        for layer, (keys, values) in self.layers.items():
            pages, columns = places.to(keys.device)
            found[layer] = keys[pages, columns], values[pages, columns]
        return found

    def _empty(self, like: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        _, heads, size = like.shape
        if self.flash:
            keys, values = like.new_empty(2, count, self.size, heads, size)
            return keys, values
        # In memory, they lie as `Step` sums them: keys over their size, and values over tokens.
        keys = like.new_empty(count, heads, size, self.size).permute(0, 3, 1, 2)
        return keys, like.new_empty(count, heads, self.size, size).transpose(1, 2)


@dataclass(frozen=True)
class _Visits:
    """A visit is one head of one row, reading one page. Those of a head are adjacent."""

    each: torch.Tensor  # their numbers
    head: torch.Tensor  # of each: which of all rows' heads
    starts: torch.Tensor  # where each head's visits begin
    key_lines: torch.Tensor  # (visits, size): the page's keys, a line for each of their dimensions
    value_lines: torch.Tensor  # (visits, tokens): the page's values
    is_hidden: torch.Tensor  # (visits, tokens): after the row's end, or before its window


class Step:
    """One forward pass, in which each row gets a token. `lengths` count that token."""

    def __init__(self, pages: Pages, rows: Sequence[list[int]], lengths: np.ndarray) -> None:
        self._pages, self._lengths = pages, lengths
        self._table = np.zeros((len(rows), max(map(len, rows))), np.int64)
        for line, row in zip(self._table, rows, strict=True):
            line[: len(row)] = row
        self._reused: dict[Any, Any] = {}  # indices, which most layers have in common

    def attend(
        self, layer: Any, query: Any, *states: torch.Tensor, window: int | None, **options: Any
    ) -> torch.Tensor:
        """Attend with states of (1, heads, rows, size), and give (1, rows, heads, size)."""
        query, *new = (x[0].transpose(0, 1) for x in (query, *states))
        places, table, lengths, bounds = self._indices(query.device)
        self._pages.write(layer, places, *new)
        keys, values = self._pages.layers[layer]
        query = query.to(values.dtype)
        if not self._pages.flash:
            return self._summed(query, keys, values, window, options)[None]
        longest = int(self._lengths.max())
        paged = {"seqused_k": lengths, "block_table": table}
        return attention.flash(
            query, keys, values, (bounds, None, 1, longest), window, options, **paged
        )

    def _summed(
        self,
        query: torch.Tensor,
        keys: torch.Tensor,
        values: torch.Tensor,
        window: int | None,
        options: dict[str, Any],
    ) -> torch.Tensor:
        """Both of attention's products are weighted sums of lines that lie anywhere in the pages.

        That is what `embedding_bag` computes, on a CPU as fast as the memory can be read.
        """
        rows, heads, size = query.shape
        visits = self._visits(query.device, heads, keys.shape[2], size, window)
        scale = options.get("scaling") or size**-0.5
        weights = (query.reshape(-1, size) * scale).index_select(0, visits.head)
        by_dimension = keys.permute(0, 2, 3, 1).view(-1, self._pages.size)
        scores = at_least_float32(
            embedding_bag(visits.key_lines, by_dimension, mode="sum", per_sample_weights=weights)
        )
        if cap := options.get("softcap"):  # Gemma 2
            scores = scores.div_(cap).tanh_().mul_(cap)
        scores.masked_fill_(visits.is_hidden, -torch.inf)

        def by_head(of_visits: torch.Tensor, how: str) -> torch.Tensor:
            return embedding_bag(visits.each, of_visits[:, None], visits.starts, mode=how)[:, 0]

        top = by_head(scores.amax(1), "max")
        scores -= top.index_select(0, visits.head)[:, None]
        totals = by_head(scores.mul_(_LOG2_E).exp2_().sum(1), "sum")  # exp is slower on a CPU
        if (sinks := options.get("s_aux")) is not None:  # gpt-oss: a further score, with no value
            totals += (sinks.repeat(rows) - top).exp()
        scores /= totals.index_select(0, visits.head)[:, None]
        found = embedding_bag(
            visits.value_lines.flatten(),
            values.transpose(1, 2).view(-1, size),
            visits.starts * self._pages.size,
            mode="sum",
            per_sample_weights=scores.flatten().to(values.dtype),
        )
        return found.view(rows, heads, size)

    def _indices(self, device: torch.device) -> list[torch.Tensor]:
        """Where the new tokens go; and the pages, lengths and bounds that flash attention takes."""
        if device not in self._reused:
            pages, columns = np.divmod(self._lengths - 1, self._pages.size)
            places = np.stack([self._table[range(len(pages)), pages], columns])
            for_flash = self._table, self._lengths, np.arange(len(pages) + 1)
            self._reused[device] = [
                to_device(places, device),
                *(to_device(x, device).int() for x in for_flash),
            ]
        return self._reused[device]

    def _visits(
        self, device: torch.device, heads: int, key_heads: int, size: int, window: int | None
    ) -> _Visits:
        if (key := (device, heads, key_heads, size, window)) in self._reused:
            return self._reused[key]
        page_size, stops = self._pages.size, self._lengths
        starts = np.maximum(stops - window, 0) if window else np.zeros_like(stops)
        counts = np.repeat((stops - 1) // page_size - starts // page_size + 1, heads)
        bounds = np.append(0, counts.cumsum())
        head = np.repeat(np.arange(len(counts)), counts)
        row = head // heads
        nth = starts[row] // page_size + np.arange(len(head)) - bounds[head]
        block = self._table[row, nth] * key_heads + head % heads // (heads // key_heads)
        on_host = np.stack([block, starts[row] - nth * page_size, stops[row] - nth * page_size])
        blocks, first, after = to_device(on_host, device).int()[:, :, None]
        dimensions, columns = (torch.arange(n, device=device).int() for n in (size, page_size))
        self._reused[key] = _Visits(
            torch.arange(len(head), device=device).int(),
            to_device(head, device),
            to_device(bounds[:-1], device).int(),
            blocks * size + dimensions,
            # What was never written may be NaN, which even a weight of 0 would pass on.
            blocks * page_size + torch.minimum(columns, after - 1),
            (columns < first) | (columns >= after),
        )
        return self._reused[key]


@torch.inference_mode()
def paged_sample(device: torch.device, precision: torch.dtype, flash: bool) -> torch.Tensor:
    """A step on made-up states, with more pages than a network's short trial would fill."""
    lengths = np.array([600, 257, 5])
    states = torch.randn(3, lengths.sum(), 4, 64, generator=torch.Generator().manual_seed(0))
    query, keys, values = states.to(device, precision)
    keys, values = keys[:, :2], values[:, :2]
    pages = Pages({None: (keys[:1], values[:1])}, lengths.sum() // page_size(flash) + 3, flash)
    rows = [pages.take(pages.needed_for(length))[::-1] for length in lengths]
    places = [pages.places(x, np.arange(n)) for x, n in zip(rows, lengths, strict=True)]
    pages.write(None, to_device(np.hstack(places), device), keys, values)
    step, new = (
        Step(pages, rows, lengths),
        [x[None, :3].transpose(1, 2) for x in (query, keys, values)],
    )
    return torch.cat([step.attend(None, *new, window=x) for x in (None, 300)]).float()
