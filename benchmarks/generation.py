"""Generation beside llama.cpp and lm-eval, on the CPU. `generation.py ROW ...` runs only those."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from comparing import Bench
from measuring import report, report_machine

CHAT = "smollm2_135m_instruct"
LLAMA_CPP, LM_EVAL = "llama_cpp", "lm_eval_generate"


def half_precision():
    """In turns, since a shared machine's speed drifts."""
    for protocol, *keys in (("zero_shot",), ("cot", "protocol.max_new_tokens=256")):
        metrics = [
            replace(CPU, dtype=dtype).first_run(CHAT, protocol, 48, *keys)[1].metrics
            for dtype in ("float32", "bfloat16")
        ]
        whole, half = (x["seconds_model"] for x in metrics)
        tokens = " and ".join(f"{x['tokens_computed']:.0f}" for x in metrics)
        report(
            f"{protocol}, {CHAT}, 48 questions",
            f"bfloat16 {half:.1f} s against float32 {whole:.1f} s: {whole / half:.2f}x; "
            f"{tokens} tokens computed",
        )


ROWS = {
    "cot": lambda: CPU.generation(
        "cot", CHAT, 48, {LLAMA_CPP: [16, 48], "llama_cpp_float32": [16]}, max_new_tokens=256
    ),
    "uneven": lambda: CPU.generation("cot", CHAT, 200, {LLAMA_CPP: [16]}, max_new_tokens=1024),
    "examples": lambda: CPU.generation(
        "generate", CHAT, 32, {LLAMA_CPP: [2, 4], LM_EVAL: [4]}, shots=5
    ),
    "five_samples": lambda: CPU.generation("generate", CHAT, 16, {LM_EVAL: [20]}, samples=5),
    "flan_t5": lambda: CPU.generation(
        "cot", "flan_t5_base", 20, {LM_EVAL: [5, 20]}, max_new_tokens=64
    ),
    "bfloat16": half_precision,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        CPU = Bench(Path(scratch))
        report_machine()
        # Models are downloaded, and the tracking store is made, before any clock runs.
        for preset in (CHAT, "flan_t5_base"):
            CPU.first_run(preset, "zero_shot", 1)
        for name in [x for x in sys.argv[1:] if "=" not in x] or ROWS:
            ROWS[name]()
