"""Make this folder's fixtures with a release: `PYTHON_OF_THE_RELEASE make.py EMPTY_FOLDER`.

They stand for what users have stored, so a later release adds its own and never renews these.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent
GPT2, LLAMA, BERT = ({"model.id": f"models/{kind}"} for kind in ("gpt2", "llama", "bert"))
CELLS = [
    ({}, GPT2),
    ({"metric": "full", "subset": "full"}, GPT2),
    ({"prompt": "numbers"}, GPT2),
    ({"prompt": "options_only"}, GPT2),
    ({"prompt": "trailing_space"}, LLAMA),
    ({"prompt": "chat"}, LLAMA | {"prompt.system": "Be brief."}),
    ({"protocol": "few_shot", "prompt": "chat"}, LLAMA | {"protocol.shots": 2}),
    ({"protocol": "few_shot"}, GPT2 | {"subset.train_seed": 1, "model.max_length": 400}),
    ({"protocol": "few_shot"}, GPT2 | {"protocol.name": "one_shot", "protocol.shots": 1}),
    ({"protocol": "cloze"}, GPT2),
    ({"protocol": "cloze"}, LLAMA | {"protocol.normalize": "pmi"}),
    ({"protocol": "rotated"}, GPT2),
    ({"protocol": "probe"}, BERT),
    ({"protocol": "probe"}, GPT2 | {"protocol.C": 2, "protocol.standardize": False}),
    ({}, GPT2 | {"model.dtype": "float64", "subset.seed": 1}),
    ({}, GPT2 | {"model.tokenizer": "models/llama"}),
    ({}, {"model.id": "models/adapter"}),
    ({"model": "distilgpt2"}, {}),
]
SWEEP = [
    *("-m", "dataset=demo", "subset=smoke", "cache.dir=cache", "hydra.sweep.dir=outputs/sweep"),
    *("model=hf", "model.id=models/gpt2,models/llama,models/bert,./gone"),
    *("protocol=zero_shot,probe", "prompt=reference,numbers"),
]


def save_models():
    import peft
    from tiny_models import make_network, save_model

    for kind in ("gpt2", "llama", "bert"):
        save_model(f"models/{kind}", kind, hidden_size=8, num_attention_heads=2)
    base = make_network("llama", hidden_size=8, num_attention_heads=2)
    adapted = peft.get_peft_model(base, peft.LoraConfig(init_lora_weights=False))
    adapted.peft_config["default"].base_model_name_or_path = "models/llama"
    adapted.save_pretrained("models/adapter", save_embedding_layers=False)


def pin(groups, overrides):
    from medqa_exp import evaluate

    groups = {"model": "hf", "dataset": "demo", "subset": "smoke"} | groups
    for folder in ("cache", "alone"):
        result = evaluate(**groups, overrides=overrides | {"cache.dir": folder}, track=False)
    answers = "SELECT key FROM entries WHERE CAST(substr(value, 1, 2) AS TEXT) = '[{'"
    keys = sorted(key for (key,) in sqlite3.connect("alone/cache-v1.sqlite").execute(answers))
    shutil.rmtree("alone")
    pinned = {name: getattr(result, name) for name in ("tags", "params", "metrics", "predictions")}
    return {"groups": groups, "overrides": overrides, "cache_keys": keys[:4], **pinned}


if __name__ == "__main__":
    import medqa_exp

    sys.path.insert(0, str(Path(medqa_exp.__file__).parents[2] / "tests"))
    warnings.simplefilter("ignore")
    os.chdir(sys.argv[1])
    save_models()
    subprocess.run([sys.executable, "-m", "medqa_exp", *SWEEP], check=False)  # one model fails
    report = [sys.executable, "-m", "medqa_exp.report", "--json", HERE / "report.json"]
    subprocess.run(report, check=True)
    head = {"versions": {name: version(name) for name in ("torch", "transformers")}, "sweep": SWEEP}
    lines = [head, *(pin(*cell) for cell in CELLS)]
    (HERE / "cells.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    shutil.make_archive(str(HERE / "study"), "xztar")
