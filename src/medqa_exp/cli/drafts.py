"""Files that are meant to be edited. A later report replaces one only if nobody has done so."""

import hashlib
from pathlib import Path

from medqa_exp.base.errors import MedqaError

_SEALS = dict.fromkeys((".tex", ".pdf"), "% unedited: {}\n")
_USUAL_SEAL = "<!-- unedited: {} -->\n"


def sealed(path: Path, content: bytes) -> bytes:
    """The content with a last line that is its hash. Refuses to replace an edited file."""
    if path.expanduser().is_file():
        earlier = path.expanduser().read_bytes()
        if path.suffix != ".pdf":  # Git may have changed a text's line ends
            earlier = earlier.replace(b"\r\n", b"\n")
        body = earlier[: earlier.rstrip(b"\n").rfind(b"\n") + 1]
        if earlier.strip() and earlier != _with_seal(path, body):
            raise MedqaError(
                f"{path} has been edited, or is not a draft of ours, so nothing was written. Move "
                "it away, or name another."
            )
    return _with_seal(path, content)


def _with_seal(path: Path, content: bytes) -> bytes:
    seal = _SEALS.get(path.suffix, _USUAL_SEAL)
    return content + seal.format(hashlib.sha256(content).hexdigest()[:12]).encode()
