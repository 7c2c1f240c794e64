"""How large a batch of replies may be."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass

import torch

_CACHE_BYTES = 3 * 2**30  # of a batch's keys and values, where the free memory is not known


@dataclass
class Limits:
    most_rows: int
    most_tokens: int | None  # the user's own limit on what goes through the network at once
    rows_at_work: int = 0  # to be halved if the memory runs out


def tokens_that_fit(bytes_a_token: Mapping[torch.device, int]) -> int:
    """The cache spreads with the layers, so the device with the least room decides."""
    fitting = (_cache_bytes(device) // size for device, size in bytes_a_token.items() if size)
    return min(fitting, default=sys.maxsize)


def _cache_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return _CACHE_BYTES
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return (torch.cuda.mem_get_info(device)[0] + idle) // 2
