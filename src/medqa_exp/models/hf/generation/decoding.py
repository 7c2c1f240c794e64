"""Generating tokens, for many samples at once, in the fastest way that passes a trial.

The loops are ours, so nothing in a checkpoint's `generation_config` can bear on a token.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import torch

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError
from medqa_exp.models.hf.generation.limits import Limits
from medqa_exp.models.hf.generation.lockstep import Lockstep
from medqa_exp.models.hf.generation.refilling import Refilling
from medqa_exp.models.hf.generation.rows import Path
from medqa_exp.models.hf.generation.samples import Sample
from medqa_exp.models.hf.loading.placement import WAYS_TO_FIT, is_out_of_memory
from medqa_exp.models.hf.scoring.encoder_decoder import EncoderDecoder
from medqa_exp.models.hf.scoring.engine import Engine
from medqa_exp.models.hf.scoring.tuning import Trial, centred

_MOST_ROWS = {"cpu": 128, "gpu": 512}


class Decoder:
    """Generation with one engine's network."""

    def __init__(self, engine: Engine, most_tokens: int | None = None) -> None:
        """`most_tokens` is the user's own limit on what goes through the network at once."""
        self.engine = engine
        self.limits = Limits(min(_MOST_ROWS[engine.kind], engine.batch_tokens), most_tokens)
        self.why_slower = ""  # than the fastest way that the architecture is known to allow
        self._refilling = Refilling(engine, self.limits)
        in_lockstep = (Path.PADDED, Path.UNPADDED, Path.UNCACHED)
        self._lockstep = {path: Lockstep(engine, self.limits, path) for path in in_lockstep}

    @cached_property
    def path(self) -> Path:
        """The fastest way to run that agrees, in a trial, with reading each whole text alone."""
        engine, wanted, trial = self.engine, self._trial(Path.UNCACHED), Trial(self.engine)
        paths = [Path.MERGED] if engine.never_shared is None else []
        if why := self._refilling.why_no_flash:
            self.why_slower = f"a trial of flash attention on pages {why}"
        if engine.pads or not isinstance(engine, EncoderDecoder):
            paths.append(Path.PADDED)
        for path in [*paths, Path.UNPADDED]:
            if (why := trial.failure(partial(self._trial, path), wanted)) is None:
                return path
            self.why_slower = f"a trial of the {path.value} way {why}"
        return Path.UNCACHED

    @property
    def has_flash(self) -> bool:
        return self.path is Path.MERGED and self._refilling.flash

    def complete(self, samples: Sequence[Sample], window: int) -> Iterator[list[int]]:
        """Yield the places of the samples that each step has finished."""
        way = self.path.value  # its trials set `why_slower`
        if self.why_slower:
            way = "without flash attention" if self.path is Path.MERGED else way
            warn("slow_path", f"The model generates {way}, which is slower: {self.why_slower}.")
        places = {sample: place for place, sample in enumerate(samples)}
        while paused := [sample for sample in samples if sample.finish_reason is None]:
            try:
                for done in self._run(paused, window):
                    yield [places[sample] for sample in done]
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if self.limits.rows_at_work == 1:
                    raise MedqaError(
                        f"{self.engine.device} ran out of memory on one reply. Lower "
                        f"protocol.max_new_tokens. {WAYS_TO_FIT}"
                    ) from error
                self.limits.most_rows = self.limits.rows_at_work // 2

    def _run(self, samples: list[Sample], window: int) -> Iterator[list[Sample]]:
        if self.path is not Path.MERGED:
            return self._lockstep[self.path].run(samples, window)
        if taken := [sample for sample in samples if self._refilling.takes(sample)]:
            return self._refilling.run(taken)
        self._trial(Path.UNPADDED)  # which measures its cache
        return self._lockstep[Path.UNPADDED].run(samples, window)

    def _trial(self, path: Path) -> torch.Tensor:
        ids = np.linspace(0, self.engine.vocabulary or 100, 19, dtype=np.int32)[1:-1]
        way = self._refilling if path is Path.MERGED else self._lockstep[path]
        return centred(way.trial([ids[:9], ids[9:14]], ids[14:].tolist()))
