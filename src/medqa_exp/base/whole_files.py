"""Writing files so that a full disk or a kill leaves the earlier ones whole."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path


def write_whole(contents: Mapping[Path, bytes | None]) -> None:
    """None removes a file. No file changes until all are on disk; then they change in order."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if content is not None:
                _draft(path, content, drafts)
        for target, draft in drafts.items():
            draft.replace(target)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    for path, content in contents.items():
        if content is None:
            path.unlink(missing_ok=True)


def _draft(path: Path, content: bytes, drafts: dict[Path, Path]) -> None:
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout, which cannot be replaced
            path.write_bytes(content)
            return
        target = path.resolve()  # a link stays a link
        target.parent.mkdir(parents=True, exist_ok=True)
        drafts[target] = draft = target.with_name(f".{target.name[:200]}.{os.getpid()}")
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
