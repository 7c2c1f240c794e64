"""Asking the Hugging Face hub without a long wait, and reading its local cache when it is away."""

import time
from functools import lru_cache
from pathlib import Path
from typing import Any

from medqa_exp.errors import MedqaError, explain

_TIMEOUT_SECONDS = 4
_MEMORY_SECONDS = 120  # how long an answer, or a silence, stands before the hub is asked again
_silent_until: dict[str, float] = {}


class HubError(MedqaError):
    """The hub gave no answer about a repository, or refused it."""


def repo_info(repo: str, revision: str | None, repo_type: str = "model") -> Any:
    """The commit (`sha`) and the files (`siblings`) of a repository."""
    answer = _ask(repo, revision, repo_type, int(time.monotonic() // _MEMORY_SECONDS))
    if isinstance(answer, str):
        raise HubError(answer)
    return answer


@lru_cache(maxsize=256)
def _ask(repo: str, revision: str | None, repo_type: str, _period: int) -> Any:
    from huggingface_hub import HfApi, errors

    api = HfApi()
    unreachable = f"the hub ({api.endpoint}) cannot be reached"
    if time.monotonic() < _silent_until.get(api.endpoint, 0):
        return unreachable
    try:
        return api.repo_info(repo, revision=revision, repo_type=repo_type, timeout=_TIMEOUT_SECONDS)
    except errors.HFValidationError:
        return "it is not a hub id of the form ORG/NAME"
    except errors.RevisionNotFoundError:
        return f"the hub has no revision {revision!r} of it"
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403, 404):
            return f"the hub does not have it, or refuses it to you (HTTP {status})"
        return f"{unreachable} (HTTP {status})"
    except Exception as error:  # the HTTP client's own errors share no public base class
        _silent_until[api.endpoint] = time.monotonic() + _MEMORY_SECONDS
        return f"{unreachable} ({explain(error)[:80]})"


def cached_file(repo: str, name: str, revision: str | None, kind: str = "model") -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        found = try_to_load_from_cache(repo, name, revision=revision, repo_type=kind)
    except ValueError:  # not a hub id, so never downloaded
        return None
    return Path(found) if isinstance(found, str) else None


def download(repo: str, name: str, revision: str | None, kind: str = "model") -> Path:
    """One file of a repository, from the local cache if it holds that commit's copy."""
    from huggingface_hub import hf_hub_download

    if revision and len(revision) == 40 and (found := cached_file(repo, name, revision, kind)):
        return found
    commit = repo_info(repo, revision, kind).sha
    if (found := cached_file(repo, name, revision, kind)) and commit in found.parts:
        return found
    try:
        return Path(hf_hub_download(repo, name, revision=revision, repo_type=kind))
    except Exception as error:
        raise HubError(f"{name} could not be downloaded ({explain(error)})") from error
