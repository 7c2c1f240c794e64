"""medqa_exp beside lm-eval on one GPU: bfloat16, Llama 3 8B's shape, all 1,273 questions.

`gpu.py ROW ...` runs only those rows. `gpu.py rehearse` tries the script itself, on a CPU.
"""

import sys
import tempfile
import time
from pathlib import Path

import torch
from comparing import Bench
from measuring import report, report_machine
from shapes import SHAPES

IS_REHEARSAL = "rehearse" in sys.argv
DEVICE, SHAPE, N_TEST = ("cpu", "llama3_toy", 4) if IS_REHEARSAL else ("cuda", "llama3_8b", 1273)


def zero_shot():
    metrics = GPU.scoring("zero_shot", MODEL, N_TEST, [8, 16, 32, 64], 256).metrics
    shape = SHAPES[SHAPE]
    width, share = shape["hidden_size"], shape["num_key_value_heads"] / shape["num_attention_heads"]
    attention, mlp = (2 + 2 * share) * width**2, 3 * width * shape["intermediate_size"]
    weights = shape["num_hidden_layers"] * (attention + mlp) - mlp  # the last MLP is skipped
    rate = 2 * weights * metrics["tokens_computed"] / metrics["seconds_model"]
    bare = sustained_rate()
    report(
        "linear layers",
        f"{rate / 1e12:.3g} of a sustained {bare / 1e12:.3g} TFLOP/s: {rate / bare:.0%}",
    )


def sustained_rate():
    """The FLOP/s of bare matrix products over five seconds, in which a card may slow down."""
    size = 512 if IS_REHEARSAL else 8192
    matrix = torch.randn(size, size, dtype=torch.bfloat16, device=DEVICE)
    (matrix @ matrix)[0, 0].item()
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < 5:
        [matrix @ matrix for _ in range(20)][-1][0, 0].item()
        count += 20
    return count * 2 * size**3 / (time.perf_counter() - began)


ROWS = {
    "zero_shot": zero_shot,
    "cloze": lambda: GPU.scoring("cloze", MODEL, N_TEST, [16, 32, 64], 128),
    "few_shot": lambda: GPU.scoring("few_shot", MODEL, N_TEST, [2, 4, 8, 16], 64),
    "cot": lambda: GPU.generation(
        "cot", MODEL, N_TEST, {"lm_eval_generate": [128, 256]}, max_new_tokens=256
    ),
}

if __name__ == "__main__":
    if not (IS_REHEARSAL or torch.cuda.is_available()):
        sys.exit("torch finds no GPU. `rehearse` tries this script on a CPU.")
    with tempfile.TemporaryDirectory() as scratch:
        GPU = Bench(Path(scratch), DEVICE, "bfloat16")
        report_machine()
        rehearsal = "a rehearsal: no figure means anything"
        report("device", rehearsal if IS_REHEARSAL else torch.cuda.get_device_name())
        MODEL = GPU.shaped(SHAPE)
        GPU.first_run(GPU.shaped("llama3_toy"), "zero_shot", 1)  # makes the tracking store
        for name in [x for x in sys.argv[1:] if "=" not in x and x != "rehearse"] or ROWS:
            ROWS[name]()
