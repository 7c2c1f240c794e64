"""Which runs are steps of one training."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import PurePath

from medqa_exp.models.checkpoints import step_in_name
from medqa_exp.tracking.store import StoredRun


@dataclass(frozen=True)
class Track:
    """A series, and all that is held equal along its steps."""

    series: str
    dataset: str
    protocol: str
    prompt: str
    templates: str  # their fingerprint
    dtype: str
    quantization: str
    window: str

    @property
    def method(self) -> tuple[str, ...]:
        """What a dev run and a test run must share, for one to speak for the other."""
        return self.series, self.dataset, self.protocol, self.templates

    def name_among(self, tracks: Sequence["Track"]) -> str:
        """The series, with what tells this one from the others."""
        columns = zip(fields(self), astuple(self), *map(astuple, tracks), strict=True)
        told = {key.name: own for key, own, *others in columns if set(others) - {own}}
        if "templates" in told and not told.keys() & {"protocol", "prompt"}:
            told["prompt"] = self.templates[:6]
        shown = (x for key, x in told.items() if key not in ("series", "templates"))
        return ", ".join(filter(None, [self.series, *shown]))


def checkpoint_of(run: StoredRun) -> tuple[str, int] | None:
    """Its series and step. The first release tagged none, so there the folder's name tells."""
    if "step" in run.tags:
        return run.tags["series"], int(run.tags["step"])
    folder = PurePath(run.params["model.id"])
    if "pool" not in run.tags and PurePath(run.tags["model_source"]).is_absolute():
        step = step_in_name(folder.name)
        return None if step is None else (folder.parent.as_posix(), step)
    return None
