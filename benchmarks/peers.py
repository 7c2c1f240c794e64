"""Scoring and embedding beside the peers, on the CPU. `peers.py ROW ...` runs only those rows."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from comparing import Bench, questions
from contenders import open_model
from measuring import measure, report, report_machine

from medqa_exp.config.compose import compose
from medqa_exp.prompts import Prompt


def cached_and_large():
    cold, small = CPU.product("model=distilgpt2", "cache.dir=cache")
    warm, _ = CPU.product("model=distilgpt2", "cache.dir=cache")
    ratio = cold.seconds / warm.seconds
    figures = f"{warm.seconds:.1f} s against {cold.seconds:.1f} s cold: {ratio:.1f}x"
    report("a cached cell, distilgpt2", figures)

    full, large = CPU.first_run("distilgpt2", "zero_shot", 1273)
    pace = [
        1000 * x.metrics["seconds_model"] / x.metrics["tokens_computed"] for x in (large, small)
    ]
    report(
        f"{len(large.predictions)} against {len(small.predictions)} questions, distilgpt2",
        f"{pace[0]:.2f} against {pace[1]:.2f} ms a token; "
        f"{full.megabytes:.0f} against {cold.megabytes:.0f} MB",
    )


def start_up():
    for argument, status in (("--help", 0), ("model=nope", 1), ("subset.n_test=0", 1)):
        runs = [
            measure("-m", "medqa_exp", argument, cwd=CPU.scratch, status=status) for _ in range(5)
        ]
        seconds = statistics.median(run.seconds for run in runs)
        report(argument, f"{seconds:.2f} s, median of 5")


def profile():
    """Where the engine's time goes, and its rate beside torch's own bare matrix product's."""
    import torch

    operations = []

    def count(layer, inputs, output):
        if type(layer).__name__ in ("Linear", "_OneDnnLinear", "Conv1D"):
            operations.append(2 * output.numel() * inputs[0].shape[-1])

    requests = [Prompt().ask_letters(x.item) for x in questions(8).test]
    for name in ("distilgpt2", "smollm2_135m"):
        model = open_model(compose([f"model={name}"]).model.used)
        model.score(requests[:1])
        operations.clear()
        with torch.nn.modules.module.register_module_forward_hook(count):
            model.score(requests)
        left, right = torch.rand(1024, 768), torch.rand(768, 3072)
        bare = 20 * 2 * 1024 * 768 * 3072 / _seconds(lambda: [left @ right for _ in range(20)])  # noqa: B023
        rate = sum(operations) / _seconds(lambda: model.score(requests))  # noqa: B023
        with torch.profiler.profile() as profiler:
            model.score(requests)
        times = {event.key: event.self_cpu_time_total for event in profiler.key_averages()}
        top = sorted(times, key=times.get, reverse=True)[:4]
        report(
            f"profile, {name}",
            f"{rate / 1e9:.0f} of a bare product's {bare / 1e9:.0f} GFLOP/s ({rate / bare:.0%}); "
            + ", ".join(f"{key} {times[key] / sum(times.values()):.0%}" for key in top),
        )


def _seconds(work):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


ROWS = {
    "start_up": start_up,
    "zero_shot": lambda: CPU.scoring("zero_shot", "distilgpt2", 100, [1, 4], 8),
    "zero_shot_smollm2": lambda: CPU.scoring("zero_shot", "smollm2_135m", 100, [1, 4], 8),
    "cloze": lambda: CPU.scoring("cloze", "distilgpt2", 25, [1, 4, 8], 2),
    "few_shot": lambda: CPU.scoring("few_shot", "smollm2_135m", 20, [1, 2], 2),
    "sliding_window": lambda: CPU.scoring("zero_shot", CPU.shaped("gemma3"), 50, [1, 4], 8),
    "plain_path": lambda: CPU.scoring("zero_shot", CPU.shaped("gpt_neo"), 50, [1, 4], 8),
    "flan_t5": lambda: CPU.scoring("zero_shot", "flan_t5_base", 20, [1, 4], 4),
    "flan_t5_cloze": lambda: CPU.scoring("cloze", "flan_t5_base", 20, [1, 4], 4),
    "probe": lambda: CPU.embedding("distilgpt2", "plain_batches", 25, [1, 4, 8], 8),
    "minilm": lambda: CPU.embedding("minilm", "sentence_transformers", 100, [2, 4, 8, 32], 64),
    "cached_and_large": cached_and_large,
    "profile": profile,  # last: it loads torch here, and later children would inherit the peak
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        CPU = Bench(Path(scratch))
        report_machine()
        # Models are downloaded, and the tracking store is made, before any clock runs.
        for preset in ("distilgpt2", "smollm2_135m", "minilm", "flan_t5_base"):
            CPU.first_run(preset, "probe", 1, "subset.n_train=1")
        for name in [x for x in sys.argv[1:] if "=" not in x] or ROWS:
            ROWS[name]()
