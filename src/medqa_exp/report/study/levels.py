"""A run's model, protocol and prompt: which runs share one, and what to call it.

Fingerprints say whether two are the same. Params say how two of one name differ, and those that
differ only in a seed are one part.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix

from medqa_exp.base.digest import digest
from medqa_exp.base.ordering import grouped
from medqa_exp.config.schema import PromptSettings
from medqa_exp.tracking.legal import legal_texts
from medqa_exp.tracking.store import StoredRun

FACETS = ("model", "protocol", "prompt")
UNSET = "none"

_NAME = {"model": "model", "protocol": "protocol_label", "prompt": "prompt_label"}
# A label gives these if they differ; if that is not enough the other settings, then the hashes.
_FIRST = {
    "model": ("model.id", "model_revision", "dtype", "quantization", "window", "model.base_url"),
    "protocol": ("subset.train_seed", "subset.n_train"),
    "prompt": (),
}
_HASHES = {"model": ("model_code",), "protocol": ("train_sha256", "protocol_code"), "prompt": ()}
# These decide no score, or have their effect in one of the tags above.
_INERT = re.compile(
    r"model\.(preset|revision|dtype|quantization|window|max_length|device|device_map"
    r"|batch_tokens|concurrency|timeout|retries|router|api_key_variable|header_variables)"
)
_SEED_IN_LABEL = re.compile(r"(?<=\()((?:\w+_)?seed)=([^,)]*)(?:, )?|, ((?:\w+_)?seed)=([^,)]*)")
_USUAL_PROMPT = legal_texts({f"prompt.{k}": x or "" for k, x in vars(PromptSettings()).items()})
_LONGEST_VALUE = 40


@dataclass(frozen=True, eq=False)
class Part:
    """A model, a protocol or a prompt, and the runs that have it."""

    name: str
    settings: dict[str, str]  # a key that is absent does not apply, or was not logged
    runs: list[StoredRun]
    seeds: tuple[str, ...] = ()  # the settings in which these runs differ
    details: str = ""  # what tells it from its namesakes

    @property
    def label(self) -> str:
        return f"{self.name} [{self.details}]" if self.details else self.name


def facet_of(key: str) -> str:
    """The part that a param belongs to. The train questions are the protocol's."""
    group = key.partition(".")[0]
    return group if group in FACETS else "protocol"


def is_seed(key: str) -> bool:
    return key.endswith((".seed", "_seed"))


def parts_by_run(runs: Sequence[StoredRun], facet: str, apart: Collection[str]) -> dict[str, Part]:
    """Each run's part, by run id. Seeds are pooled, but for those in `apart`."""
    optional = {key for run in runs for key in run.params if key.startswith("model.")}
    parts = []
    for same in grouped(runs, lambda run: _identity(run, facet)):
        # A saved run logs few params, where a live one with its fingerprint logs them all.
        settings = {k: x for run in same[::-1] for k, x in _settings(run, facet, optional).items()}
        parts.append(Part(_value(same[0], _NAME[facet]), settings, same))
    parts = [x for some in grouped(parts, _unseeded) for x in _pooled(some, facet, apart)]
    parts = [x for some in grouped(parts, lambda x: x.label) for x in _told_apart(some, facet)]
    return {run.id: part for part in parts for run in part.runs}


def abridged(value: str) -> str:
    """A hash by its first digits. A served model's revision is its user's own name for it."""
    return value[:7] if re.fullmatch("[0-9a-f]{40,}", value) else value[:200]


def shortened(values: Sequence[str]) -> list[str]:
    """Templates and other long values on one line, from just before where they differ."""
    texts = [value.replace("\n", "\\n") for value in values]
    if max(map(len, texts)) <= _LONGEST_VALUE:
        return texts
    start = max(0, len(commonprefix([x for x in texts if x != UNSET])) - 12)
    start *= len(set(texts) - {UNSET}) > 1
    end = start + _LONGEST_VALUE
    cut = [
        x if x == UNSET else "…" * bool(start) + x[start:end] + "…" * bool(x[end:]) for x in texts
    ]
    return cut if len(set(cut)) == len(set(texts)) else texts


def _value(run: StoredRun, key: str) -> str:
    return run.tags.get(key) or run.params.get(key, "")


def _identity(run: StoredRun, facet: str) -> tuple[str, ...]:
    return (*[run.tags["model_source"]] * (facet == "model"), run.tags[f"{facet}_fingerprint"])


def _settings(run: StoredRun, facet: str, optional: Collection[str]) -> dict[str, str]:
    """A param that is null is not logged, so those that can be get their value here."""
    found = {key: x for key, x in run.params.items() if key.startswith(f"{facet}.")}
    found |= {key: x for key in (*_FIRST[facet], *_HASHES[facet]) if (x := _value(run, key))}
    if facet == "model":
        found = dict.fromkeys([*_FIRST[facet], *sorted(optional)], UNSET) | found
    elif facet == "prompt" and "prompt.chat" in found:
        found.setdefault("prompt.system", UNSET)
    elif facet == "protocol":
        for match in _SEED_IN_LABEL.finditer(run.tags["protocol_label"]):
            found[f"protocol.{match[1] or match[3]}"] = match[2] or match[4]
        if "subset.train_seed" in found:
            found["dataset.train_file"] = run.params.get("dataset.train_file", UNSET)
    return {key: value for key, value in found.items() if not _INERT.fullmatch(key)}


def _varying(parts: Sequence[Part]) -> list[str]:
    keys = dict.fromkeys(key for part in parts for key in part.settings)
    return [key for key in keys if len({x.settings.get(key) for x in parts} - {None}) > 1]


def _unseeded(part: Part) -> str:
    is_protocol = part.label == part.runs[0].tags["protocol_label"]
    return _SEED_IN_LABEL.sub("", part.label).removesuffix("()") if is_protocol else part.label


def _pooled(parts: list[Part], facet: str, apart: Collection[str]) -> Iterator[Part]:
    """One part for those that differ in seeds alone, if some set-up ran under several of them."""
    seeds = tuple(sorted({k for x in parts for k in x.settings if is_seed(k) and k not in apart}))
    held = [key for key in _varying(parts) if key not in seeds]
    for same in grouped(parts, lambda part: tuple(map(part.settings.get, held))):
        runs = [run for part in same for run in part.runs]
        rests = {tuple(_identity(run, x) for x in FACETS if x != facet) for run in runs}
        distinct = {tuple(map(part.settings.get, seeds)) for part in same}
        if len(distinct) == len(same) > 1 and len(rests) < len(runs):
            settings = {k: x for part in same for k, x in part.settings.items() if k not in seeds}
            yield Part(_unseeded(same[0]), settings, runs, seeds)
        else:
            yield from same


def _told_apart(namesakes: list[Part], facet: str) -> Iterator[Part]:
    varying, hashes = _varying(namesakes), _HASHES[facet]
    first = [key for key in _FIRST[facet] if key in varying]
    others = [key for key in varying if key not in (*first, *hashes)]
    shown: list[list[str]] = [[] for _ in namesakes]

    def ambiguous() -> bool:
        """Under another protocol a prompt has other templates, and is the same prompt."""
        scopes = [{facet == "prompt" and r.params["protocol"] for r in x.runs} for x in namesakes]
        labels = [(*x, one) for x, scope in zip(shown, scopes, strict=True) for one in scope]
        return len(set(labels)) < len(labels)

    for keys in (first, others, [key for key in varying if key in hashes]):
        for key in keys if facet == "prompt" or ambiguous() else ():
            values = [part.settings.get(key, UNSET) for part in namesakes]
            texts = shortened(values) if keys is others else map(abridged, values)
            for details, value, text in zip(shown, values, texts, strict=True):
                if facet != "prompt" or value not in (UNSET, _USUAL_PROMPT.get(key, "false")):
                    details.append(f"{key}={text}")
    if ambiguous():
        for details, part in zip(shown, namesakes, strict=True):
            details.append(digest(_identity(part.runs[0], facet))[:6])
    for details, part in zip(shown, namesakes, strict=True):
        yield replace(part, details=", ".join(details))
