"""Reading a checkpoint's tokenizer and weights with transformers."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import transformers

from medqa_exp.errors import MedqaError, explain
from medqa_exp.models.hf import tensors
from medqa_exp.models.hf.adapters import add_adapter
from medqa_exp.models.hf.checkpoint import ADAPTER_CONFIG, Checkpoint
from medqa_exp.models.hf.sources import ADAPTER_WEIGHTS, FULL_WEIGHTS, Source

# What transformers says while loading reaches the user, unless it cannot bear on a score.
_HARMLESS = re.compile(
    r"LOAD REPORT"  # tensors.py judges what it lists
    r"|[Gg]eneration (flags|config)|deprecated|_token_id|fast path|[Ff]alling back to|use_cache"
)


@lru_cache(maxsize=1)
def load_tokenizer(checkpoint: Checkpoint) -> tuple[Any, list[str]]:
    """The tokenizer, and the warnings that came with it."""
    source = checkpoint.tokenizer
    with reading(source) as warnings:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            str(source.folder), trust_remote_code=checkpoint.trust_remote_code
        )
        if not tokenizer.chat_template and source.has("chat_template.json"):  # a processor's
            tokenizer.chat_template = source.read_json("chat_template.json")["chat_template"]
    return tokenizer, warnings


def choose_device(wanted: str) -> str:
    """The torch device for `model.device`."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    has_mps = torch.backends.mps.is_available()
    if wanted == "auto":
        if gpus:  # workers on one machine take the GPUs in turn
            return f"cuda:{int(os.environ.get('MEDQA_WORKER', 0)) % gpus}"
        return "mps" if has_mps else "cpu"
    kind, _, index = wanted.partition(":")
    if (kind == "cuda" and int(index or 0) >= gpus) or (kind == "mps" and not has_mps):
        raise MedqaError(f"model.device={wanted} is not available here. Use model.device=auto.")
    return wanted


def load_network(
    checkpoint: Checkpoint, *, with_head: bool, dtype: str, device: str
) -> tuple[Any, list[str]]:
    """The network with its adapter, and the warnings that came with it."""
    auto = transformers.AutoModelForCausalLM if with_head else transformers.AutoModel
    source = checkpoint.weights
    # Layers are drawn at random before they are filled, which must not move the caller's seed.
    with torch.random.fork_rng(devices=[]):
        with reading(source) as warnings:
            config = source.read_json("config.json")
            _refuse_unknown_quantisation(source, config.get("quantization_config"))
            if config.get("is_encoder_decoder") and "t5" in config.get("model_type", ""):
                auto = transformers.AutoModelForTextEncoding  # may be saved without its decoder
            source.fetch_weights(FULL_WEIGHTS)
            with _without_adapter(source) as folder:
                network, report = auto.from_pretrained(
                    str(folder),
                    trust_remote_code=checkpoint.trust_remote_code,
                    dtype=getattr(torch, dtype),
                    output_loading_info=True,
                    ignore_mismatched_sizes=True,  # to refuse them below, by name
                )
            unfilled = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
            tensors.refuse_unfilled(source.name, unfilled)
            warnings += tensors.judge_unused(source.name, network, report["unexpected_keys"])
            _take_off_disk(network.to(device), source)
        if adapter := checkpoint.adapter:
            with reading(adapter) as more:
                adapter.fetch_weights(ADAPTER_WEIGHTS)
                warnings += add_adapter(network, adapter) + more
    if network.config.is_encoder_decoder:
        network = network.get_encoder()
    return network.eval(), warnings


def _refuse_unknown_quantisation(source: Source, settings: dict[str, Any] | None) -> None:
    if settings and not transformers.quantizers.AutoHfQuantizer.supports_quant_method(settings):
        raise MedqaError(
            f"{source.name} has the quantization method {settings.get('quant_method')!r}, which "
            "transformers does not know, so it would run without its scales. Use the model that it "
            "was made from."
        )


@contextmanager
def _without_adapter(source: Source) -> Iterator[Path]:
    """transformers itself would load an adapter that lies beside the weights, if peft is there."""
    if not source.has(ADAPTER_CONFIG):
        yield source.folder
        return
    with tempfile.TemporaryDirectory() as view:
        for path in source.folder.iterdir():
            if path.name != ADAPTER_CONFIG:
                Path(view, path.name).symlink_to(path)
        yield Path(view)


def _take_off_disk(network: Any, source: Source) -> None:
    """Loaded weights are a map of their file, and would change with it. The hub's never change."""
    if not source.on_hub and network.device.type == "cpu":
        for tensor in chain(network.parameters(), network.buffers()):
            tensor.data = tensor.data.clone()


class _Collector(logging.Handler):
    def __init__(self, name: str) -> None:
        super().__init__(logging.WARNING)
        self.about, self.warnings = name, list[str]()

    def emit(self, record: logging.LogRecord) -> None:
        text = " ".join(record.getMessage().split())
        if not _HARMLESS.search(text):
            self.warnings.append(f"transformers warns of {self.about}: {text[:600]}")


@contextmanager
def reading(source: Source) -> Iterator[list[str]]:
    """Yield the warnings that matter. Name the source in errors, and refuse it if it changed."""
    logger, collector = transformers.logging.get_logger(), _Collector(source.name)
    handlers, level, propagate = logger.handlers, logger.level, logger.propagate
    shown = handlers if os.environ.get("MEDQA_DEBUG") else []  # shown, but not stored in the cache
    logger.handlers, logger.propagate = [collector, *shown], False
    logger.setLevel(logging.WARNING)
    bars = transformers.logging.set_tqdm_hook(lambda bar, x, keys: bar(*x, **keys | {"disable": 1}))
    try:
        yield collector.warnings
    except MedqaError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise MedqaError(
                f"{source.name} needs its own Python code. If you trust it, set "
                "model.trust_remote_code=true."
            ) from error
        raise MedqaError(f"{source.name} cannot be loaded: {explain(error)}") from error
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)
        transformers.logging.set_tqdm_hook(bars)
        source.refuse_if_changed()  # the better reason, too, for an error in a half-written file
