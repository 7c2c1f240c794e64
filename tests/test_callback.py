"""transformers' real Trainer, on tiny models."""

import random
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import torch
import transformers
from helpers import REPO, cli, run, scores, stored_runs
from studies import report_in
from tiny_models import make_network, make_tokenizer

from medqa_exp import DevCallback, MedqaError


def collate(examples):
    """It draws from every generator, as a collator that masks or shuffles does."""
    ids = torch.tensor(examples)
    ids[:, 0], ids[:, 1] = random.randrange(500), np.random.randint(500)
    return {"input_ids": ids, "labels": ids}


def trained(folder, *callbacks, model=None, tokenizer=True, **changes):
    options = {"max_steps": 6, "save_steps": 2, "learning_rate": 0.01, "disable_tqdm": True}
    trainer = transformers.Trainer(
        model or make_network("gpt2"),
        transformers.TrainingArguments(folder, use_cpu=True, **options | changes),
        data_collator=collate,
        train_dataset=[list(range(n, n + 9)) for n in range(40)],
        processing_class=make_tokenizer("bytes") if tokenizer else None,
        callbacks=list(callbacks),
    )
    trainer.train()
    return trainer.model


def on_demo(protocol="zero_shot", **overrides):
    return DevCallback(protocol, dataset="demo", subset="smoke", overrides=overrides)


def test_each_save_is_evaluated_and_the_training_is_bit_for_bit_the_same(store):
    sampling = on_demo("generate", **{"protocol.samples": 2, "protocol.max_new_tokens": 2})
    model, alone = trained("run1", scoring := on_demo(), sampling), trained("alone")
    assert all(map(torch.equal, model.parameters(), alone.parameters()))
    assert list(scoring.results) == list(sampling.results) == [2, 4, 6]
    assert {(x.tags["series"], x.tags["pool"]) for x in stored_runs()} == {("run1", "dev")}
    saved = run("run1/checkpoint-4", overrides={"subset.pool": "dev"})
    np.testing.assert_allclose(scores(scoring.results[4]), scores(saved), atol=1e-3)
    assert scoring.results[4].tags["model_revision"] == saved.tags["model_revision"]
    assert not np.allclose(scores(scoring.results[2]), scores(saved), atol=1e-3)


def test_an_adapter_whose_older_checkpoints_are_deleted(tiny, store):
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny())
    model = peft.get_peft_model(base, peft.LoraConfig(fan_in_fan_out=True))
    trained("run1", callback := on_demo(), model=model, save_total_limit=1, max_steps=4)
    saved = run("run1/checkpoint-4", overrides={"subset.pool": "dev"})
    assert list(callback.results) == [2, 4]
    np.testing.assert_allclose(scores(callback.results[4]), scores(saved), atol=1e-3)


@pytest.mark.parametrize(
    ("overrides", "changes", "message"),
    [
        ({"dataset.dev_file": "gone.jsonl"}, {}, "gone.jsonl cannot be read"),
        ({"protocol.shot": 1}, {}, "protocol.shot is not a setting"),
        ({}, {"save_strategy": "no"}, "Nothing is evaluated"),
        ({}, {"tokenizer": False}, "processing_class"),
    ],
)
def test_a_mistake_stops_the_training_before_its_first_step(overrides, changes, message):
    with pytest.raises(MedqaError, match=message):
        trained("run1", on_demo(**overrides), **changes)
    assert not list(Path("run1").glob("checkpoint-*"))


def test_a_sharded_model_is_refused():
    arguments = SimpleNamespace(save_strategy="steps", fsdp=True)
    with pytest.raises(MedqaError, match="sharded"):
        on_demo().on_train_begin(arguments, None, None)


def test_a_later_failure_warns_and_the_training_goes_on(store):
    with pytest.warns(UserWarning, match="checkpoint-2 was not evaluated.*chat template"):
        trained("run1", DevCallback(dataset="demo", prompt="chat"), max_steps=4)
    assert Path("run1/checkpoint-4").is_dir()


def test_the_documented_walk_through(tiny, store):
    page = (REPO / "docs/how-to/training.md").read_text().split("\n## ")[1]
    script = re.search("```python\n(.*?)```", page, re.DOTALL)[1]
    script = script.replace("distilbert/distilgpt2", str(tiny())).replace("<|endoftext|>", "</s>")
    exec(script.replace("max_steps=100", "max_steps=4").replace("steps=20", "steps=2"), {})
    [before] = report_in(".", "--select-on", "dev")["selected"]
    assert before["test_run_id"] is None
    for command in re.findall(r"^    medqa-exp (.*)", page, re.MULTILINE):
        output = cli(
            *shlex.split(re.sub(r"checkpoint-\d+", f"checkpoint-{before['step']}", command))
        )
    assert re.search(r"all \(n = 32\) +exact \(n = 8\) +none \(n = 24\)", output)
    report = report_in(".", "--select-on", "dev")
    assert [(x["pool"], len(x["steps"])) for x in report["curves"]] == [("test", 1), ("dev", 2)]
    assert report["selected"][0]["test_run_id"] == stored_runs()[-1].id
