"""Where a network runs, and in what precision. torch is imported only when it is needed."""

import os
import platform
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from medqa_exp.base.errors import MedqaError, expect

DTYPES = {"float32": 4, "float64": 8, "bfloat16": 2, "float16": 2}  # and their bytes
QUANTIZATIONS = {"8bit": 1, "4bit": 0.5}
WAYS_TO_FIT = (
    "Set model.device_map=auto to spread it over all GPUs, memory and disk; "
    "model.quantization=8bit or 4bit; or model.dtype=bfloat16 in place of float32. "
    "Or serve it, and use model=openai."
)
_STRATEGIES = ("auto", "balanced", "balanced_low_0", "sequential")
_DEVICE = r"cpu|mps|cuda(:\d+)?"
_LARGE = 10**9  # parameters
_OVERFLOWING = ("gemma", "glm", "gpt_oss", "t5", "mt5", "umt5", "longt5")  # in float16


@dataclass(frozen=True)
class Placement:
    """The `model.*` keys that say where a network runs, and in what precision."""

    device: str
    dtype: str
    device_map: str | dict[str, Any] | None
    quantization: str | None

    def __post_init__(self) -> None:
        device, device_map, bits = self.device, self.device_map, self.quantization
        is_known = re.fullmatch(f"auto|{_DEVICE}", device)
        expect(is_known, "model.device", device, "auto, cpu, mps, cuda or cuda:N")
        dtypes = ("auto", *DTYPES)
        expect(self.dtype in dtypes, "model.dtype", self.dtype, "one of " + ", ".join(dtypes))
        expect(bits in (None, *QUANTIZATIONS), "model.quantization", bits, "8bit, 4bit or null")
        if device_map is None or device_map in _STRATEGIES:
            return
        places = [re.fullmatch(rf"{_DEVICE}|disk|\d+", str(x)) for x in self._by_layer.values()]
        forms = "a device, or a mapping from layers to devices, such as {model: 0, lm_head: disk}"
        is_valid = len(places) > 0 and all(places)
        expect(is_valid, "model.device_map", device_map, f"{', '.join(_STRATEGIES)}, {forms}")
        expect(device == "auto", "model.device", device, "auto when model.device_map names devices")

    @cached_property
    def devices(self) -> list[str]:
        """The devices that compute. With a GPU among them, the CPU only holds weights."""
        if named := self._by_layer.values():
            gpus = {f"cuda:{x}" if isinstance(x, int) else x for x in named} - {"cpu", "disk"}
            return sorted(_available("model.device_map", x) for x in gpus) or ["cpu"]
        if self.device != "auto":
            device = _available("model.device", self.device)
            return _gpus() if self.device == "cuda" and self.device_map else [device]
        gpus_here = _gpus()
        if self.device_map or not gpus_here:
            return gpus_here or ["cpu"]
        # Workers on one machine take the GPUs in turn.
        return [gpus_here[int(os.environ.get("MEDQA_WORKER", 0)) % len(gpus_here)]]

    def dtype_for(self, parameters: int, saved_in: str, architecture: str) -> str:
        if self.dtype != "auto":
            return self.dtype
        if parameters < _LARGE or DTYPES.get(saved_in) != 2 or self.devices == ["cpu"]:
            return "float32"
        if any(map(_emulates_bfloat16, self.devices)) and not architecture.startswith(_OVERFLOWING):
            return "float16"
        return saved_in

    def hardware(self) -> str:
        """The kind of device, such as `NVIDIA H100 80GB HBM3`. Each rounds in its own way."""
        if not self.devices[0].startswith("cuda"):
            return f"{self.devices[0]} {platform.machine()}"
        import torch

        return ", ".join(sorted(set(map(torch.cuda.get_device_name, self.devices))))

    def refuse_unless_it_fits(self, name: str, parameters: int, dtype: str) -> None:
        """Refuse weights that are too large, before they are downloaded or the system kills us."""
        size = parameters * QUANTIZATIONS.get(self.quantization or "", DTYPES[dtype])
        if self.device_map is None and size > (room := _memory(self.devices[0])):
            raise MedqaError(
                f"{name} does not fit: its weights take {size / 1e9:.1f} GB in "
                f"{self.quantization or dtype}, and {self.devices[0]} has {room / 1e9:.1f} GB. "
                + WAYS_TO_FIT
            )

    def refuse_unless_it_covers(self, network: Any) -> None:
        """transformers passes over a mistyped layer, and leaves a forgotten one on the CPU."""
        if not (named := self._by_layer):
            return
        weights = [name for name, _ in network.named_parameters()]
        known = {*weights, *dict(network.named_modules()), *dict(network.named_buffers())}
        faults = [f"names no layer with {x!r}" for x in named if x not in known]
        prefixes = tuple(f"{x}." if x else "" for x in named)
        faults += [f"leaves out {x}" for x in weights if not f"{x}.".startswith(prefixes)]
        if faults:
            raise MedqaError(f"model.device_map {faults[0]}. Correct it, or use device_map=auto.")

    def arguments(self, dtype: str) -> dict[str, Any]:
        """The keyword arguments of `from_pretrained` that place the network."""
        import torch
        import transformers

        found: dict[str, Any] = {"dtype": getattr(torch, dtype)}
        found["device_map"] = self._by_layer or self.device_map or self.devices[0]
        if self.device_map in _STRATEGIES and self.device != "auto":
            from accelerate.utils import get_max_memory

            allowed = {"cpu", *self.devices}
            memory = get_max_memory().items()  # where a GPU goes by its number
            found["max_memory"] = {x: n for x, n in memory if {x, f"cuda:{x}"} & allowed}
        if self.quantization:
            found["quantization_config"] = transformers.BitsAndBytesConfig(
                load_in_8bit=self.quantization == "8bit",
                load_in_4bit=self.quantization == "4bit",
                bnb_4bit_quant_type="nf4",
                bnb_4bit_compute_dtype=found["dtype"],
            )
        return found

    @property
    def _by_layer(self) -> dict[str, Any]:
        if self.device_map is None or self.device_map in _STRATEGIES:
            return {}
        return self.device_map if isinstance(self.device_map, dict) else {"": self.device_map}


def is_offloaded(network: Any) -> bool:
    """Whether some of the network's weights are fetched anew at every use."""
    return any(weight.is_meta for weight in network.parameters())


def is_out_of_memory(error: BaseException) -> bool:
    import torch

    # CUDA has an error class of its own; the CPU and MPS allocators only have their words.
    words = ("out of memory", "can't allocate memory", "not enough memory")
    typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return typed or any(word in str(error) for word in words)


def _gpus() -> list[str]:
    import torch

    if torch.cuda.is_available():
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["mps"] if torch.backends.mps.is_available() else []


def _emulates_bfloat16(device: str) -> bool:
    """Cards before Ampere, such as the T4 and the V100, have fast kernels for float16 alone."""
    import torch

    return device.startswith("cuda") and torch.cuda.get_device_capability(device) < (8, 0)


def _available(key: str, device: str) -> str:
    full = "cuda:0" if device == "cuda" else device
    if full != "cpu" and full not in _gpus():
        raise MedqaError(f"{key}: {device} is not available here. Use {key}=auto.")
    return full


def _memory(device: str) -> int:
    """A GPU's free memory. Of the main memory all counts, since the system may free some."""
    import psutil
    import torch

    if device.startswith("cuda"):
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    return psutil.virtual_memory().total + psutil.swap_memory().total
