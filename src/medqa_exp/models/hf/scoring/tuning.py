"""Choosing an engine's fast ways. Each must first agree with the plain one, in a short trial."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from medqa_exp.base.errors import MedqaError, explain
from medqa_exp.models.hf.loading.placement import WAYS_TO_FIT, is_offloaded
from medqa_exp.models.hf.scoring import architectures, attention, cpu, kernels
from medqa_exp.models.hf.scoring.encoder_decoder import EncoderDecoder
from medqa_exp.models.hf.scoring.engine import Batch, Engine
from medqa_exp.models.hf.scoring.prefix_tree import PrefixTree

_READ = 6  # positions at the end of each text of a trial
# In bfloat16, other kernels move logits by up to `Trial._amplified_rounding`, and wrong positions
# by three times that or more.
_MARGIN = 2


def tuned_engine(
    network: Any, *, with_head: bool, borrowed: bool = False, precision: torch.dtype | None = None
) -> Engine:
    """An engine with each fast way that passes its trial. A `borrowed` network is not changed."""
    is_encoder_decoder = with_head and network.config.is_encoder_decoder
    engine = (EncoderDecoder if is_encoder_decoder else Engine)(network, precision)
    if engine.kind == "cpu":
        cpu.keep_freed_memory()
        if not borrowed and cpu.prefers_onednn():
            cpu.swap_linear_layers(network)
    engine.pads = architectures.masks_padding(network)
    if is_offloaded(network):
        warning = "Some weights are offloaded and fetched for every batch, which is slow."
        engine.warnings.append(warning)
    if not with_head:
        return engine
    trial = Trial(engine)
    engine.sees_the_future = trial.sees_the_future()
    if not (is_encoder_decoder or engine.sees_the_future):
        engine.is_causal = True
        engine.never_shared = architectures.why_not_shared(network) or _try_sharing(trial, borrowed)
        engine.pads = engine.never_shared is None or _try_padding(trial)
    engine.tokens_computed = 0
    return engine


class Trial:
    """Three made-up texts with common beginnings, and the rounding that their logits show."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        ids = np.linspace(0, engine.vocabulary or 100, 29, dtype=np.int32)[1:-1]
        self.texts = ids[[np.r_[:12], np.r_[:6, 12:18], np.r_[:3, 18:27]]]
        # Quantised layers round their inputs about as coarsely as bfloat16 does.
        is_quantised = getattr(engine.network, "is_quantized", False)
        self._step = torch.finfo(torch.bfloat16 if is_quantised else engine.precision).eps

    @cached_property
    def plain(self) -> torch.Tensor:
        return self.logits(self.texts)

    def logits(self, texts: np.ndarray) -> torch.Tensor:
        """The logits at every position, as the network gives them without the engine."""
        network, tokens = self.engine.network, self.engine.tensor(texts)
        arguments = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        if network.config.is_encoder_decoder:
            context = tokens[:1].repeat(len(tokens), 1)
            arguments |= {"input_ids": context, "decoder_input_ids": tokens}
        try:
            with kernels.inference():
                found = network(**arguments, **self.engine.without_cache).logits
        except torch.OutOfMemoryError as error:
            raise MedqaError(f"The model leaves no memory to run in. {WAYS_TO_FIT}") from error
        return centred(kernels.at_least_float32(found).to(self.engine.device))

    def shared(self) -> torch.Tensor:
        """The shared path's last logits of each text. Its second batch begins within a text."""
        tree = PrefixTree(list(self.texts), [_READ] * len(self.texts), share=True)
        nodes, row_of = np.unique(tree.tails, return_inverse=True)

        def forward(batch: Batch) -> torch.Tensor:
            return self.engine.logits_at(batch, nodes[batch.holds(nodes)])

        self.engine.batch_tokens = 15
        try:
            found = torch.cat([x for _, x in self.engine.walk(tree, forward)])
        finally:
            self.engine.batch_tokens = self.engine.usual_batch_tokens
        return centred(found[self.engine.tensor(row_of)])

    def failure(self, compute: Callable[[], torch.Tensor], wanted: torch.Tensor) -> str | None:
        """How a way to compute something fails to give what is wanted, or None."""
        try:
            gap = _gap(compute(), wanted)
        except MedqaError:
            raise
        except Exception as error:  # an architecture or a kernel can raise anything
            return f"raised {explain(error)}"
        usual = 1e-4 if self._step < 1e-6 else 5e-2
        if gap <= usual or gap <= _MARGIN * self._amplified_rounding:
            return None
        return f"gave other numbers, by {gap:.1e} of their size"

    def flash_failure(self, sample: Callable[[bool], torch.Tensor]) -> str | None:
        """How a sample of attention fails to be the same with flash attention as without."""
        try:
            with kernels.inference():  # or the reference might be cuDNN's
                found, wanted = sample(True), sample(False)
        except Exception as error:  # a kernel can raise anything
            return f"raised {explain(error)}"
        return self.failure(lambda: found, wanted)

    def sees_the_future(self) -> bool:
        """Do the logits of a text's first half move when its second half changes?"""
        one, other = self.plain[:2, :6]  # of one batch: 8-bit layers round by all that it holds
        # Not zero: a mixture of experts rounds differently when its experts get other tokens.
        return _gap(other, one) > max(3e-5, 4 * torch.finfo(self.engine.precision).eps)

    @cached_property
    def _amplified_rounding(self) -> float:
        """How far the logits move when each embedding moves by its last bit.

        That grows with a network's depth and width, so no fixed tolerance fits all.
        """

        def nudge(_layer: Any, _inputs: Any, states: torch.Tensor) -> torch.Tensor:
            signs = torch.randn(states.shape, generator=torch.Generator().manual_seed(0)).sign()
            return states + states * (self._step * signs).to(states)

        plain = self.plain
        with self.engine.network.get_input_embeddings().register_forward_hook(nudge):
            return _gap(self.logits(self.texts), plain)


def centred(logits: torch.Tensor) -> torch.Tensor:
    """The logits without each row's mean, which no probability depends on."""
    return logits - logits.mean(-1, keepdim=True)


def _gap(found: torch.Tensor, wanted: torch.Tensor) -> float:
    return float((found - wanted).norm() / wanted.norm().clamp(min=1e-30))


def _try_sharing(trial: Trial, borrowed: bool) -> str | None:
    """Why the shared path cannot be taken, or None."""
    engine, plain = trial.engine, trial.plain[:, -_READ:]
    taken = {} if borrowed else kernels.swap_layers(engine.network)
    if engine.kind == "cpu" and not borrowed:
        taken |= cpu.join_linear_layers(engine.network)
    if attention.has_flash(engine.device, engine.precision):
        engine.flash = True
        sample = partial(attention.windowed_sample, engine.device, engine.precision)
        why = trial.flash_failure(sample) or trial.failure(trial.shared, plain)
        if why is None:
            return None
        engine.flash = False
        engine.warnings.append(f"Flash attention is not used, which is slower: its trial {why}.")
    if (why := trial.failure(trial.shared, plain)) is None:
        return None
    for name, layer in taken.items():
        engine.network.set_submodule(name, layer)
    reason = f"a trial of the shared path {why}"
    engine.warnings.append(f"The model takes the plain path, which is slower: {reason}.")
    return reason


def _try_padding(trial: Trial) -> bool:
    """Whether padding changes nothing. Even a causal network may depend on a row's length."""
    longer = np.hstack([trial.texts, trial.texts[:, :8]])
    if why := trial.failure(lambda: trial.logits(longer)[:, :-8], trial.plain):
        slower = "Only texts of one length are batched, which is slower"
        trial.engine.warnings.append(f"{slower}: a trial of padding {why}.")
    return why is None
