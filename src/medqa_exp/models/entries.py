"""What the cache holds for one input, and its bytes."""

import json
from typing import Any

import numpy as np

from medqa_exp.models.capabilities import Reply

Entry = tuple[dict[str, Any], np.ndarray]  # facts and numbers


def pack(entry: Entry) -> bytes:
    facts, values = entry
    return json.dumps([facts, values.dtype.str]).encode() + b"\n" + values.tobytes()


def unpack(packed: bytes) -> Entry:
    header, _, values = packed.partition(b"\n")
    facts, dtype = json.loads(header)
    return facts, np.frombuffer(values, dtype)


def entry_of(reply: Reply) -> Entry:
    """Its numbers are the bytes of the reply as JSON."""
    fields = dict(vars(reply))
    name = fields.pop("served_as")
    facts = {} if name is None else {"served_as": [name]}
    return facts, np.frombuffer(json.dumps(fields).encode(), np.uint8)


def reply_of(entry: Entry) -> Reply:
    facts, packed = entry
    # A reply that names no sampler was drawn by its device's own generator.
    fields = {"sampler": facts.get("device")} | json.loads(packed.tobytes())
    return Reply(**fields, served_as=facts.get("served_as", [None])[0])
