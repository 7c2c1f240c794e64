"""The one hash behind identities, fingerprints and cache keys."""

import hashlib
import json
from typing import Any


def digest(*parts: Any) -> str:
    """A SHA-256 of JSON values. JSON keeps the parts apart, whatever they contain."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
