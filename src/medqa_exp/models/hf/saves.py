"""Hearing from transformers' `Trainer` that it has saved a checkpoint."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

from medqa_exp.base.errors import MedqaError


class SaveListener(transformers.TrainerCallback):
    """Calls `prepare` before the first step and `saved` after each save, in one process."""

    def prepare(self, tokenizer: Any) -> None: ...

    def saved(self, folder: Path, model: Any, tokenizer: Any) -> None: ...

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if args.save_strategy == "no":
            raise MedqaError('Nothing is evaluated under save_strategy="no": choose "steps".')
        if _is_sharded(args):
            raise MedqaError(
                "No one process holds a sharded model, so none can evaluate it. Remove the "
                "callback, and afterwards run -m model=hf 'model.id=glob(FOLDER/checkpoint-*)'."
            )
        if state.is_world_process_zero:
            with _same_random_numbers():
                self.prepare(parts.get("processing_class"))

    def on_save(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if state.is_world_process_zero:
            folder = Path(args.output_dir, f"{PREFIX_CHECKPOINT_DIR}-{state.global_step}")
            with _same_random_numbers():
                self.saved(folder, parts["model"], parts.get("processing_class"))


def _is_sharded(args: Any) -> bool:
    from accelerate.state import AcceleratorState
    from transformers.integrations import is_deepspeed_zero3_enabled

    if args.fsdp or is_deepspeed_zero3_enabled():
        return True
    return AcceleratorState().distributed_type in ("FSDP", "MEGATRON_LM")  # by `accelerate launch`


@contextmanager
def _same_random_numbers() -> Iterator[None]:
    """A collator may draw from these, and so do libraries. `InMemory` keeps torch's."""
    own, numpys = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(own)
        np.random.set_state(numpys)
