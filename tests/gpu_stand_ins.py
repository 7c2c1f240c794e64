"""What can be said of a GPU's work without one."""

from collections import Counter
from itertools import pairwise

import torch

_READS = ("item", "tolist", "numpy", "cpu", "nonzero", "__bool__", "__int__", "__float__")


def documented_varlen(query, keys, values, query_bounds, key_bounds, most_q, most_k, **options):
    """What torch's flash attention computes by its documentation, a query at a time."""
    if (table := options.get("block_table")) is not None:
        lengths = options["seqused_k"]
        assert table.dtype == lengths.dtype == torch.int32
        assert (key_bounds, keys.shape[1] % 256, keys.stride(-1)) == (None, 0, 1)
        keys, values = (
            torch.cat([x[row].flatten(0, 1)[:n] for row, n in zip(table, lengths, strict=True)])
            for x in (keys, values)
        )
        key_bounds = torch.nn.functional.pad(lengths.cumsum(0), (1, 0)).int()
    assert query_bounds.dtype == key_bounds.dtype == torch.int32
    assert (query_bounds.diff().max(), key_bounds.diff().max()) == (most_q, most_k)
    (left, right), repeats = options["window_size"], query.shape[1] // keys.shape[1]
    assert (right, options["enable_gqa"]) == (0, repeats > 1)
    keys, values = (x.repeat_interleave(repeats, 1) for x in (keys, values))
    found = torch.empty_like(query)
    for (q0, q1), (k0, k1) in zip(pairwise(query_bounds), pairwise(key_bounds), strict=True):
        for row in range(q0, q1):
            last = k1 - (q1 - row)
            seen = slice(k0 if left < 0 else max(k0, last - left), last + 1)
            weights = (keys[seen] * query[row]).sum(-1) * (
                options["scale"] or query.shape[2] ** -0.5
            )
            found[row] = (weights.softmax(0)[..., None] * values[seen]).sum(0)
    return found


class Counting(torch.overrides.TorchFunctionMode):
    """Counts calls on tensors, each a GPU's launch at most, and those that would wait for it."""

    def __init__(self):
        super().__init__()
        self.counts = Counter(operations=0, reads=0)

    def __torch_function__(self, function, _, arguments=(), keys=None):
        name = function.__name__
        indices = arguments[1] if name.endswith("etitem__") else ()
        by_mask = any(
            isinstance(x, torch.Tensor) and x.dtype == torch.bool
            for x in (indices if isinstance(indices, tuple) else [indices])
        )
        finds = name == "where" and len(arguments) == 1
        self.counts.update(operations=1, reads=name in _READS or by_mask or finds)
        return function(*arguments, **keys or {})
