"""evaluate() on a model that the caller holds."""

import copy

import numpy as np
import peft
import pytest
import torch
from helpers import briefly, run, scores
from tiny_models import make_network, make_tokenizer

from medqa_exp import MedqaError, evaluate


def held(model, protocol="zero_shot", style="bytes", overrides=None, track=False):
    groups = {"dataset": "demo", "subset": "smoke", "track": track}
    keys = briefly(protocol, samples=2) | (overrides or {})
    return evaluate(model, protocol, tokenizer=make_tokenizer(style), overrides=keys, **groups)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "style", "protocol"),
    [("gpt2", "bytes", "zero_shot"), ("llama", "pieces", "cot"), ("bert", "both", "probe")],
)
def test_it_equals_its_saved_folder(tiny, kind, style, protocol):
    found, expected = (
        held(make_network(kind).train(), protocol, style),
        run(tiny(kind), protocol, briefly(protocol, samples=2)),
    )
    np.testing.assert_allclose(scores(found), scores(expected), atol=1e-3)
    assert found.replies == expected.replies
    assert found.model.endswith("(in memory)")


def test_training_goes_on_as_if_nothing_had_happened():
    def trained(between):
        model = make_network("gpt2").train()
        model.transformer.h[0].eval()
        model.gradient_checkpointing_enable()
        optimizer, ids = torch.optim.SGD(model.parameters(), 0.1), torch.arange(4, 24)[None]
        for _ in range(2):
            model(ids, labels=ids).loss.backward()
            between(model)
            optimizer.step()
        layers = [(type(x), x.training, len(x._forward_hooks)) for x in model.modules()]
        return layers, model.config.to_dict(), [x.tolist() for x in model.parameters()]

    tokenizer = copy.deepcopy(make_tokenizer("bytes"))
    tokenizer.truncation_side = "left"

    def evaluated(model):
        for protocol in ("zero_shot", "generate"):
            evaluate(
                model,
                protocol,
                tokenizer=tokenizer,
                dataset="demo",
                overrides=briefly(protocol, samples=2) | {"subset.n_test": 2},
                track=False,
            )

    assert trained(evaluated) == trained(lambda _: None)
    assert tokenizer.truncation_side == "left"


def test_no_change_meets_a_stale_value(store):
    config = peft.LoraConfig(
        target_modules=["c_attn"], init_lora_weights=False, fan_in_fan_out=True
    )
    model, runs = peft.get_peft_model(make_network("gpt2"), config), []

    def note():
        runs.append(held(model, overrides={"resume": True}, track=True))

    note()
    with model.disable_adapter():
        note()
    model.get_input_embeddings().weight.data[300:] *= 2  # past autograd's count of changes
    note()
    # This hook leaves short texts alone, so no fingerprint can show it.
    model.lm_head.register_forward_hook(lambda _, __, y: y if y.shape[1] == 8 else -y)
    note()
    assert len({str(scores(x)) for x in runs}) == len({x.mlflow_run_id for x in runs}) == 4
    assert len({x.tags["identity"] for x in runs}) == 3
    assert {x.metrics["n_cached"] for x in runs} == {0}


def test_a_trainers_autocast_is_noticed():
    model = make_network("llama")
    model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
    tags = held(model, "generate", "pieces").tags
    assert (tags["dtype"], tags["engine"]) == ("bfloat16", "merged")


def test_what_cannot_run_is_refused_and_left_as_it_was(tiny):
    model = make_network("gpt2").train()
    soft = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    for call, message in (
        (lambda: evaluate(model), "needs its tokenizer"),
        (lambda: held(tiny()), "goes with a model in memory"),
        (lambda: held(torch.nn.Linear(1, 1)), "A Linear is no model"),
        (lambda: held(model, overrides={"model.dtype": "float16"}), "dtype is not a setting"),
        (lambda: held(model.transformer), "^skipped: .*without a language-model head"),
        (lambda: held(peft.get_peft_model(make_network("gpt2"), soft)), "soft prompt"),
    ):
        with pytest.raises(MedqaError, match=message):
            call()
    assert all(layer.training for layer in model.modules())
