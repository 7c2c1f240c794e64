"""A cell's settings: plain dataclasses, which also serve as the config's typed schema."""

import codecs
import hashlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from medqa_exp import reference
from medqa_exp.errors import MedqaError
from medqa_exp.prompts import Prompt

DTYPES = ("auto", "float32", "float64", "bfloat16", "float16")
NORMALIZERS = ("chars", "none", "tokens", "pmi")


@dataclass
class Columns:
    """Field names, for a file whose layout is not recognised."""

    question: str | None = None
    options: Any = None  # one field that holds them all, or a list with a field for each
    answer: str | None = None
    answer_text: str | None = None
    subject: str | None = None


@dataclass
class DatasetSettings:
    name: str = "files"
    test_file: str | None = None
    train_file: str | None = None
    aliases: Any = None  # a name or a list of names
    columns: Columns = field(default_factory=Columns)
    answer_base: int | None = None
    encoding: str | None = None
    id: str | None = None
    revision: str | None = None
    config: str | None = None
    splits: dict[str, str] = field(default_factory=lambda: {"test": "test", "train": "train"})
    files: dict[str, str] = field(default_factory=dict)
    folder: str | None = None


@dataclass
class SubsetSettings:
    seed: int = reference.SEED
    n_test: int | None = reference.N_TEST
    n_train: int | None = reference.N_TRAIN
    train_seed: int | None = None

    @property
    def seed_for_train(self) -> int:
        return self.seed if self.train_seed is None else self.train_seed


@dataclass
class ModelSettings:
    id: str = "???"
    revision: str | None = None
    label: str | None = None
    tokenizer: str | None = None
    max_length: int | None = None
    trained_on: Any = None  # a name or a list of names
    device: str = "auto"
    dtype: str = "auto"
    trust_remote_code: bool = False
    preset: str | None = None  # the name of its YAML file


@dataclass
class ProtocolSettings:
    """The keys of every protocol, so that any sweep composes. Each protocol takes its own."""

    name: str = "???"
    _target_: str = "???"
    C: float = reference.HEAD["C"]
    standardize: bool = True
    normalize: str = "chars"
    shots: int = 5


@dataclass
class MetricSettings:
    resamples: int = reference.RESAMPLES
    confidence: float = reference.CONFIDENCE
    seed: int = reference.SEED
    functions: dict[str, str] = field(default_factory=dict)


@dataclass
class TrackingSettings:
    experiment: str = "medqa"


@dataclass
class CacheSettings:
    enabled: bool = True
    dir: str | None = None


@dataclass
class Settings:
    dataset: DatasetSettings = field(default_factory=DatasetSettings)
    subset: SubsetSettings = field(default_factory=SubsetSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    protocol: ProtocolSettings = field(default_factory=ProtocolSettings)
    prompt: Prompt = field(default_factory=Prompt)
    metric: MetricSettings = field(default_factory=MetricSettings)
    tracking: TrackingSettings = field(default_factory=TrackingSettings)
    cache: CacheSettings = field(default_factory=CacheSettings)
    resume: bool = False

    def validate(self) -> None:
        """Refuse values that have the right type and still make no sense."""
        for key, valid, expected in self._rules():
            if not valid:
                group, name = key.split(".")
                value = getattr(getattr(self, group), name)
                raise MedqaError(f"{key}={value!r} is not valid: it must be {expected}.")
        self.prompt.validate()

    def _rules(self) -> Iterator[tuple[str, object, str]]:
        data, model, protocol, metric = self.dataset, self.model, self.protocol, self.metric
        for key, count in {
            "subset.n_test": self.subset.n_test,
            "subset.n_train": self.subset.n_train,
            "model.max_length": model.max_length,
            "metric.resamples": metric.resamples,
        }.items():
            yield key, count is None or count > 0, "1 or more"
        for key, text in {
            "dataset.name": data.name,
            "model.id": model.id,
            "tracking.experiment": self.tracking.experiment,
        }.items():
            yield key, 0 < len(text.strip()) <= 500, "1 to 500 characters long"
        for key, names in {
            "dataset.aliases": data.aliases,
            "model.trained_on": model.trained_on,
        }.items():
            valid = all(isinstance(name, str) and name.strip() for name in as_list(names))
            yield key, valid, "a name or a list of names"
        yield "dataset.answer_base", data.answer_base in (None, 0, 1), "0 or 1"
        yield "dataset.encoding", _is_encoding(data.encoding), "an encoding, such as cp1252"
        yield "model.dtype", model.dtype in DTYPES, "one of " + ", ".join(DTYPES)
        device = re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", model.device)
        yield "model.device", device, "auto, cpu, mps, cuda or cuda:N"
        yield "protocol.C", 0 < protocol.C < math.inf, "a positive number"
        yield "protocol.shots", protocol.shots >= 0, "0 or more"
        known = protocol.normalize in NORMALIZERS
        yield "protocol.normalize", known, "one of " + ", ".join(NORMALIZERS)
        yield "metric.confidence", 0 < metric.confidence < 1, "between 0 and 1, such as 0.95"
        yield "metric.seed", metric.seed >= 0, "0 or more"


def _is_encoding(name: str | None) -> bool:
    try:
        "".encode(codecs.lookup(name or "utf-8").name)
    except LookupError:
        return False
    return True


def as_list(value: Any) -> list[Any]:
    """A setting that takes one value or several, as a list."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def digest(*parts: Any) -> str:
    """A SHA-256 of JSON values. JSON keeps the parts apart, whatever they contain."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
