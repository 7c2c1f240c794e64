"""Running a network over token sequences, with each shared prefix computed once.

The sequences form a tree, which is walked in batches of nodes. On the shared path a batch is one
packed row, and only the keys and values of the next node's ancestors are kept for the next batch.
On the plain path a batch is whole sequences of about one length.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from medqa_exp.base.errors import MedqaError
from medqa_exp.models.hf.loading.placement import WAYS_TO_FIT, is_offloaded, is_out_of_memory
from medqa_exp.models.hf.scoring import architectures, attention, kernels, logits
from medqa_exp.models.hf.scoring.batches import each_second
from medqa_exp.models.hf.scoring.prefix_tree import PrefixTree

_BATCH_TOKENS = {"cpu": 768, "gpu": 8192}
_PADDING = {"cpu": 0.05, "gpu": 0.2}  # the most of a row, where padding is harmless

Batches = Iterator[list[tuple[int, Any]]]  # a few at a time: (index of a sequence, its value)


@dataclass(frozen=True)
class Batch:
    start: int
    stop: int
    arguments: dict[str, Any]
    places: np.ndarray  # of its nodes, in the flattened rows
    seen: np.ndarray  # the nodes that it can attend to: earlier ones, then its own
    kept: np.ndarray  # the places in `seen` of those that later batches attend to

    def holds(self, nodes: np.ndarray) -> slice:
        """Which of these sorted nodes are the batch's own."""
        return slice(*np.searchsorted(nodes, [self.start, self.stop]))


class Engine:
    """Scores and vectors from one loaded network. It takes the plain path until `tuning` ran."""

    def __init__(self, network: Any, precision: torch.dtype | None = None) -> None:
        """`precision` is for a network that autocast runs below its own dtype."""
        self.network, self.precision = network, precision or network.dtype
        held = (weight.device for weight in network.parameters() if not weight.is_meta)
        self.devices = list(dict.fromkeys(held)) or [torch.device("cpu")]
        self.device = self.devices[0]
        self.kind = "cpu" if self.device.type == "cpu" else "gpu"
        # Offloaded weights are fetched for every batch, so there had better be few batches.
        self.usual_batch_tokens = _BATCH_TOKENS["gpu" if is_offloaded(network) else self.kind]
        self.batch_tokens = self.usual_batch_tokens
        text = network.config.get_text_config()
        self.vocabulary = getattr(text, "vocab_size", None)
        self.without_cache = {"use_cache": False} if hasattr(text, "use_cache") else {}
        self.threads, self.tokens_computed = torch.get_num_threads(), 0
        # What `tuning` finds out.
        self.never_shared: str | None = "not a causal model"
        self.sees_the_future = self.is_causal = self.pads = self.flash = False
        self.warnings: list[str] = []

    def why_not_shared(self, sequences: Sequence[np.ndarray]) -> str | None:
        """Why some of these sequences cannot take the shared path, or None."""
        switch = architectures.rope_switch(self.network.config)
        if self.never_shared is None and switch and max(map(len, sequences)) > switch:
            return f"texts of over {switch} tokens change the position encoding of their batch"
        return self.never_shared

    def score(self, inputs: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> Batches:
        """The summed log-probability of each input's targets."""
        for indices, tree in self._trees(inputs, list(map(len, targets))):
            for done in self._score(tree, [targets[index] for index in indices]):
                yield [(indices[place], value) for place, value in done]

    def embed(self, inputs: Sequence[np.ndarray]) -> Batches:
        """The mean of the last layer over each input's tokens."""
        for indices, tree in self._trees(inputs, [1] * len(inputs)):
            for group in each_second(self._pool(tree)):
                yield [
                    (indices[place], vector)
                    for places, means in group
                    for place, vector in zip(places, means.float().cpu().numpy(), strict=True)
                ]

    def logits_at(self, batch: Batch, nodes: np.ndarray) -> torch.Tensor:
        rows = self.tensor(batch.places[nodes - batch.start])
        is_shared = "branches" in batch.arguments
        with kernels.last_mlp_only_at(self.network, rows) if is_shared else nullcontext():
            return logits.logits_at(self.network, batch.arguments, rows)

    def walk(
        self,
        tree: PrefixTree,
        forward: Callable[[Batch], Any],
        start: int = 0,
        past: attention.Past | None = None,
    ) -> Iterator[tuple[Batch, Any]]:
        """Each batch, and what `forward` gave for it. One that runs out of memory is halved.

        The walk may `start` within the tree's first sequence, given the `past` up to there.
        """
        live, past = np.arange(start), past or attention.Past()
        switch = architectures.rope_switch(self.network.config) or tree.size
        while start < tree.size:
            pads = self.pads and tree.end[start] - start <= switch
            stop = tree.cut(start, self.batch_tokens, _PADDING[self.kind] if pads else 0)
            over_branches = attention.over_branches(self.network) if tree.share else nullcontext()
            try:
                with kernels.inference(), over_branches:
                    batch = self.batch(tree, start, stop, live, past)
                    output = forward(batch)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if tree.cut(start, 1) == stop:
                    raise MedqaError(
                        f"{self.device} ran out of memory on the smallest batch: the model leaves "
                        f"too little. Lower model.max_length. {WAYS_TO_FIT}"
                    ) from error
                self.batch_tokens = (stop - start) // 2
                continue
            self.tokens_computed += stop - start
            if tree.share:
                past = batch.arguments.pop("branches").kept
            yield batch, output
            start, live = stop, batch.seen[batch.kept]

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return kernels.to_device(array, self.device)

    def _trees(
        self, inputs: Sequence[np.ndarray], reads: Sequence[int]
    ) -> Iterator[tuple[list[int], PrefixTree]]:
        """One tree for the inputs that can share prefixes and one for the rest, with indices."""
        switch = architectures.rope_switch(self.network.config) or np.inf
        shares = [self.never_shared is None and len(x) <= switch for x in inputs]
        for share in sorted(set(shares)):
            indices = [index for index, x in enumerate(shares) if x == share]
            some = [inputs[i] for i in indices], [reads[i] for i in indices]
            yield indices, PrefixTree(*some, share)

    def _score(self, tree: PrefixTree, targets: Sequence[np.ndarray]) -> Batches:
        nodes = np.concatenate(tree.tails)
        order = np.argsort(nodes, kind="stable")
        nodes, tokens = nodes[order], np.concatenate(targets)[order]
        owners = np.repeat(np.arange(len(targets)), list(map(len, targets)))[order]
        is_last = nodes == np.array([tail[-1] for tail in tree.tails])[owners]
        sums = np.zeros(len(targets))

        def forward(batch: Batch) -> torch.Tensor:
            read = batch.holds(nodes)
            unique, row_of = np.unique(nodes[read], return_inverse=True)
            with logits.unrounded(self.network, wanted := self.tensor(tokens[read])):
                return self.logits_at(batch, unique).log_softmax(-1)[self.tensor(row_of), wanted]

        for group in each_second(self.walk(tree, forward)):
            read = slice(group[0][0].holds(nodes).start, group[-1][0].holds(nodes).stop)
            np.add.at(sums, owners[read], torch.cat([x for _, x in group]).cpu().numpy())
            yield [(int(index), float(sums[index])) for index in owners[read][is_last[read]]]

    def _pool(self, tree: PrefixTree) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        last, owners = tree.last_nodes()
        body = architectures.body_of(self.network)
        kept: list[torch.Tensor] = []

        def forward(batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
            own = body(**batch.arguments).last_hidden_state.flatten(0, 1).to(self.device)
            states = torch.cat([*kept, kernels.at_least_float32(own[self.tensor(batch.places)])])
            ends, row_of = np.unique(last[batch.holds(last)], return_inverse=True)
            weights = self.tensor(tree.sees(ends, batch.seen)).to(states.dtype)
            means = weights @ states / weights.sum(1, keepdim=True)
            return means[self.tensor(row_of)], states[self.tensor(batch.kept)]

        for batch, (means, states) in self.walk(tree, forward):
            kept = [states]
            yield owners[batch.holds(last)], means

    def batch(
        self, tree: PrefixTree, start: int, stop: int, live: np.ndarray, past: attention.Past
    ) -> Batch:
        seen = np.concatenate([live, np.arange(start, stop)])
        kept = np.flatnonzero(tree.end[seen] > stop)
        tokens, is_node = tree.rows(start, stop)
        # No position of a causal network sees the padding, and a mask of ones has faster kernels.
        mask = self.tensor(np.ones_like(is_node) if self.is_causal else is_node).long()
        arguments: dict[str, Any] = {"input_ids": self.tensor(tokens), "attention_mask": mask}
        arguments |= self.without_cache
        if tree.share:
            arguments["position_ids"] = self.tensor(tree.depth[None, start:stop])
            arguments["branches"] = attention.Branches(
                tree, seen, len(live), past, kept, self.flash
            )
        return Batch(start, stop, arguments, np.flatnonzero(is_node), seen, kept)
