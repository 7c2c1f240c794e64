"""The engine's scores on this machine's GPU, against transformers reading one text at a time.

`parity.py` exits 1 on a miss. It takes `model=` (a preset, a hub id or an absolute path),
`model.device=` and `dataset.*` settings.
"""

import sys
import tempfile
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
import transformers
from comparing import SETTINGS, Bench, documents, raw_scores
from measuring import report

from medqa_exp.config.compose import compose
from medqa_exp.models.hf.generation.decoding import Decoder
from medqa_exp.models.hf.generation.merged import MergedRows, one_token
from medqa_exp.models.hf.generation.pages import Pages
from medqa_exp.models.hf.scoring.tuning import tuned_engine

STEPS = 32
QUESTIONS = {"zero_shot": 40, "cloze": 20, "few_shot": 6}
NAME = dict(x.split("=", 1) for x in SETTINGS).get("model", "smollm2_135m_instruct")
MODEL = compose([f"model={NAME}", *(x for x in SETTINGS if x.startswith("model."))]).model
SOURCE = {"pretrained_model_name_or_path": MODEL.id, "revision": MODEL.used["revision"]}


@torch.inference_mode()
def plain_scores(device, dtype):
    tokenizer = transformers.AutoTokenizer.from_pretrained(**SOURCE)
    network = transformers.AutoModelForCausalLM.from_pretrained(**SOURCE, dtype=dtype).to(device)

    @lru_cache(maxsize=1)  # the letters of a question have one input
    def log_probs(ids, count):
        logits = network(torch.tensor([ids], device=device), logits_to_keep=count).logits
        return logits[0].float().log_softmax(-1)

    def score(context, choice):
        head, whole = tokenizer([context, f"{context} {choice}"])["input_ids"]
        tail = whole[len(head) :]
        return log_probs(tuple(whole[:-1]), len(tail))[range(len(tail)), tail].sum().item()

    return {
        protocol: np.array(
            [[score(x["context"], one) for one in x["choices"]] for x in documents(protocol, n)]
        )
        for protocol, n in QUESTIONS.items()
    }


@torch.inference_mode()
def stepping(device):
    """The attention that generation takes in bfloat16, and its error beside transformers' own.

    The last tokens of some prompts are given one at a time, as if the model had chosen them.
    """
    tokenizer = transformers.AutoTokenizer.from_pretrained(**SOURCE)
    texts = tokenizer([x["context"] for x in documents("zero_shot", 12)])["input_ids"]

    def load(device, dtype):
        return transformers.AutoModelForCausalLM.from_pretrained(**SOURCE, dtype=dtype).to(device)

    def whole(network):
        rows = (torch.tensor([x], device=network.device) for x in texts)
        return torch.cat([network(x, logits_to_keep=STEPS).logits for x in rows]).float().cpu()

    exact, theirs = whole(load("cpu", "float32")), whole(network := load(device, "bfloat16"))
    decoder = Decoder(engine := tuned_engine(network, with_head=True))
    merged = MergedRows(engine, Pages(one_token(engine), 200, decoder.has_flash))
    rows = [merged.add(np.array(x[:-STEPS], np.int32)) for x in texts]
    merged.read(rows)
    ours = torch.stack([merged.step(rows, [x[n] for x in texts]) for n in range(-STEPS, 0)], 1)
    likeliest = exact.topk(4).indices
    exact, *rounded = (
        x.cpu().gather(2, likeliest).flatten(0, 1).numpy() for x in (exact, ours, theirs)
    )
    way = [decoder.path.value, "flash" if decoder.has_flash else "usual"]
    return way, *(errors(x, exact)[1] for x in rounded)


def errors(found, exact):
    """In all, and without what a question's options have in common, which moves no prediction."""
    error = found - exact
    return np.sqrt(np.mean(error**2)), np.sqrt(error.var(axis=1).mean())


def checks(scratch, device):
    """Each one's name, its figures, and whether it holds."""

    def run(protocol, n_test, dtype, device=device, *settings):
        return Bench(scratch, device, dtype).first_run(NAME, protocol, n_test, *settings)[1]

    exact, rounded = plain_scores("cpu", "float32"), plain_scores(device, "bfloat16")
    for protocol, n_test in QUESTIONS.items():
        whole, half = (run(protocol, n_test, dtype) for dtype in ("float32", "bfloat16"))
        gap = np.abs(raw_scores(whole) - exact[protocol]).max()
        yield f"{protocol}, float32", f"within {gap:.0e} of the CPU", gap < 1e-3
        ours, theirs = (errors(x, exact[protocol]) for x in (raw_scores(half), rounded[protocol]))
        figures = "RMS error {:.3f} against {:.3f}".format
        yield (
            f"{protocol}, bfloat16, between options",
            figures(ours[1], theirs[1]),
            ours[1] <= theirs[1],
        )
        # Most of this is one draw for each question: transformers' own kernels differ by as much.
        yield (
            f"{protocol}, bfloat16, in all",
            figures(ours[0], theirs[0]),
            ours[0] <= 1.3 * theirs[0],
        )
        paths = [whole.tags["engine"], half.tags["engine"], half.tags["engine_attention"]]
        fastest = ["shared", "shared", "flash" if device.startswith("cuda") else "usual"]
        yield f"{protocol}, paths", ", ".join(paths), paths == fastest
    here, there = (
        run("cot", 8, "float32", x, "protocol.max_new_tokens=24") for x in ("cpu", device)
    )
    yield (
        "cot, float32",
        f"the CPU's replies, {there.tags['engine']}",
        here.replies == there.replies,
    )
    way, ours, theirs = stepping(device)
    yield "steps, bfloat16, between tokens", figures(ours, theirs), ours <= 1.3 * theirs
    yield "steps, paths", ", ".join(way), way == ["merged", fastest[-1]]


if __name__ == "__main__":
    device = "cuda" if MODEL.used["device"] == "auto" else MODEL.used["device"]
    if device.startswith("cuda") and not torch.cuda.is_available():
        sys.exit("torch finds no GPU. Give model.device=cpu or model.device=mps.")
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        for name, figures, holds in checks(Path(scratch), device):
            report(name, f"{figures}: {'holds' if holds else 'MISSED'}")
            missed = missed or not holds
    sys.exit(1 if missed else 0)
