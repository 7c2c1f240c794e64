"""Rows that share what they begin with: it is read once, as a prefix tree, and stored once.

The network keeps no cache of its own. As in scoring, its layers hand their states to an `attend`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from medqa_exp.models.hf.generation.pages import Pages, Step
from medqa_exp.models.hf.scoring import attention, kernels
from medqa_exp.models.hf.scoring.engine import Batch, Engine
from medqa_exp.models.hf.scoring.logits import unrounded
from medqa_exp.models.hf.scoring.prefix_tree import PrefixTree, shared_length


@dataclass(eq=False)
class Row:
    prompt: np.ndarray
    pages: list[int]
    length: int  # of what the pages hold
    n_shared: int = 0  # tokens in the pages that another row has filled


def one_token(engine: Engine) -> attention.Past:
    """The keys and values of one token, which show each layer's shape, dtype and device."""
    # Of two nodes in two batches, the first is kept for the second.
    tree = PrefixTree([np.zeros(2, np.int32)], [1], share=True)
    batch = engine.batch(tree, 0, 1, np.empty(0, np.int64), attention.Past())
    with kernels.inference(), attention.over_branches(engine.network):
        engine.logits_at(batch, np.arange(1))
    return batch.arguments["branches"].kept


class MergedRows:
    """Rows come and go. Each shares with the one before it, so they had best come sorted."""

    def __init__(self, engine: Engine, pages: Pages) -> None:
        self._engine, self.pages = engine, pages
        # The prompts that were added last and read last. Their pages outlive their rows.
        self._added = self._read = Row(np.empty(0, np.int32), [], 0)

    def pages_to_add(self, prompt: np.ndarray, steps: int) -> int:
        """How many free pages a row of this prompt would take, if it grew by so many tokens."""
        return self.pages.needed_for(len(prompt) + steps) - self._pages_shared(prompt)

    def pages_to_grow(self, row: Row, steps: int) -> int:
        return self.pages.needed_for(row.length + steps) - len(row.pages)

    def add(self, prompt: np.ndarray) -> Row:
        """A row, which must be among those that are read next."""
        shared = self.pages.share(self._added.pages[: self._pages_shared(prompt)])
        own = self.pages.take(self.pages_to_add(prompt, 0))
        self._added = Row(prompt, shared + own, len(prompt), len(shared) * self.pages.size)
        return self._added

    def drop(self, row: Row) -> None:
        self.pages.release(row.pages)

    @torch.inference_mode()
    def read(self, rows: Sequence[Row]) -> torch.Tensor:
        """Fill the pages of the rows that were just added. Gives the next logits."""
        engine, pages = self._engine, self.pages
        tree = PrefixTree([x.prompt for x in rows], [x.length for x in rows], share=True)
        places = np.hstack([pages.places(x.pages, np.arange(x.n_shared, x.length)) for x in rows])
        nodes = np.hstack([path[x.n_shared :] for x, path in zip(rows, tree.tails, strict=True)])
        ends, row_of = np.unique([path[-1] for path in tree.tails], return_inverse=True)

        def copies(start: int, stop: int) -> tuple[torch.Tensor, torch.Tensor]:
            """The places that get one of these nodes, and which of them each gets."""
            is_among = (start <= nodes) & (nodes < stop)
            return engine.tensor(places[:, is_among]), engine.tensor(nodes[is_among] - start)

        def forward(batch: Batch) -> torch.Tensor:
            filling = _Filling(batch.arguments["branches"], pages, *copies(batch.start, batch.stop))
            batch = replace(batch, arguments=batch.arguments | {"branches": filling})
            with unrounded(engine.network):
                return engine.logits_at(batch, ends[batch.holds(ends)])

        # The tree's first nodes are its first prompt, whose last one must still give its logits.
        known = shared_length(self._read.prompt, tree.tokens[: ends[0]])
        past = attention.Past()
        if known:
            past = pages.read(engine.tensor(pages.places(self._read.pages, np.arange(known))))
            to, sources = copies(0, known)
            for layer, states in past.items():
                pages.write(layer, to, *(x[sources.to(x.device)] for x in states))
        logits = torch.cat([x for _, x in engine.walk(tree, forward, known, past)])
        self.drop(self._read)
        self._added = self._read = replace(rows[-1], pages=pages.share(rows[-1].pages))
        return logits[engine.tensor(row_of)]

    @torch.inference_mode()
    def step(self, rows: Sequence[Row], tokens: Sequence[int]) -> torch.Tensor:
        """Add a token to each row. Gives the next logits."""
        engine = self._engine
        for row in rows:
            row.pages += self.pages.take(self.pages_to_grow(row, 1))
            row.length += 1
        lengths = np.array([row.length for row in rows])
        ids, positions = engine.tensor(np.stack([tokens, lengths - 1]))[:, None]
        with (
            kernels.inference(),
            attention.over_branches(engine.network),
            unrounded(engine.network),
        ):
            output = engine.network(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                position_ids=positions,
                branches=Step(self.pages, [row.pages for row in rows], lengths),
                **engine.without_cache,
            )
        engine.tokens_computed += len(rows)
        return kernels.at_least_float32(output.logits[0]).to(engine.device)

    def _pages_shared(self, prompt: np.ndarray) -> int:
        return shared_length(self._added.prompt, prompt) // self.pages.size


@dataclass
class _Filling:
    """Attention over a batch of the tree, which also copies each node to the pages that hold it."""

    branches: attention.Branches
    pages: Pages
    places: torch.Tensor
    nodes: torch.Tensor  # the node of each place

    def attend(self, layer: Any, query: Any, *states: torch.Tensor, **options: Any) -> torch.Tensor:
        nodes = self.nodes.to(query.device)
        self.pages.write(layer, self.places, *(x[0].transpose(0, 1)[nodes] for x in states))
        return self.branches.attend(layer, query, *states, **options)
