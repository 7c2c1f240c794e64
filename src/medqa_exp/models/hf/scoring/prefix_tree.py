"""Token sequences laid out as numbered nodes, so that whatever they share is one node."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np


class PrefixTree:
    """Nodes in depth-first order. With `share`, common prefixes merge; without, only duplicates.

    Node k lies on the path to node q exactly when k <= q < end[k].
    """

    def __init__(self, sequences: Sequence[np.ndarray], reads: Sequence[int], share: bool) -> None:
        self.share = share
        # Sorted, a sequence shares its longest prefix with its neighbour. Unshared sequences go
        # longest first, so that a lack of memory shows at once.
        order = sorted(
            range(len(sequences)),
            key=lambda i: (0 if share else -len(sequences[i]), sequences[i].tobytes()),
        )
        in_common = shared_length if share else _length_if_equal
        shared = [0] + [in_common(sequences[a], sequences[b]) for a, b in pairwise(order)]
        self.size = sum(map(len, sequences)) - sum(shared)
        self.tokens, self.depth, self.end = np.empty((3, self.size), np.int32)
        # For each sequence, the nodes of its last `reads` positions.
        self.tails: list[np.ndarray] = [np.empty(0, np.int32)] * len(sequences)
        path, count = np.empty(0, np.int32), 0
        for index, common in zip(order, shared, strict=True):
            sequence = sequences[index]
            new = np.arange(count, count + len(sequence) - common, dtype=np.int32)
            self.tokens[new] = sequence[common:]
            self.depth[new] = np.arange(common, len(sequence))
            path, count = np.concatenate([path[:common], new]), count + len(new)
            self.end[path] = count
            self.tails[index] = path[-reads[index] :].copy()

    def last_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each sequence's last node, in the order of the walk, and the index of that sequence."""
        last = np.array([tail[-1] for tail in self.tails])
        owners = np.argsort(last, kind="stable")
        return last[owners], owners

    def cut(self, start: int, budget: int, padding: float = 0) -> int:
        """Where the batch that begins at node `start` ends.

        Without `share` it has whole sequences, and `padding` is the most of a row that is empty.
        """
        if self.share:
            return min(start + budget, self.size)
        stop = int(self.end[start])
        width = stop - start
        for _ in range(budget // width - 1):
            if stop == self.size or self.end[stop] - stop < width * (1 - padding):
                break
            stop = int(self.end[stop])
        return stop

    def rows(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """A batch's tokens, and which of them are nodes. A row is padded with its last token."""
        if self.share:
            return self.tokens[None, start:stop], np.ones((1, stop - start), bool)
        roots = start + np.flatnonzero(self.depth[start:stop] == 0)[:, None]
        nodes = roots + np.arange(self.end[start] - start)
        return self.tokens[np.minimum(nodes, self.end[roots] - 1)], nodes < self.end[roots]

    def sees(self, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """For each query node, which of the key nodes lie on its path."""
        return (keys <= queries[:, None]) & (queries[:, None] < self.end[keys])


def _length_if_equal(a: np.ndarray, b: np.ndarray) -> int:
    return len(a) if np.array_equal(a, b) else 0


def shared_length(a: np.ndarray, b: np.ndarray) -> int:
    length = min(len(a), len(b))
    differ = np.flatnonzero(a[:length] != b[:length])
    return int(differ[0]) if len(differ) else length
