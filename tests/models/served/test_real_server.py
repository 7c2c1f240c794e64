"""model=openai against `transformers serve`, beside the same weights run here."""

import json

import pytest
from helpers import run
from services import transformers_server

from medqa_exp import MedqaError, evaluate

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("transformers serve")]


@pytest.fixture(scope="module")
def ask(tiny, tmp_path_factory):
    with transformers_server(tmp_path_factory.mktemp("serve"), tiny("llama")) as url:

        def ask(protocol, keys=None):
            keys = {"model.id": tiny("llama"), "model.base_url": url} | (keys or {})
            groups = {"dataset": "demo", "subset": "smoke", "track": False}
            return evaluate("openai", protocol, overrides=keys, **groups)

        yield ask


@pytest.mark.parametrize("raw", [False, True])
def test_greedy_replies_equal_the_local_ones(ask, tiny, raw):
    keys = {"protocol.max_new_tokens": 12, "protocol.raw": raw}
    served, local = ask("cot", keys), run(tiny("llama"), "cot", keys)
    for name in ("reply", "finish_reason"):
        assert [x[name].strip() for x in served.replies] == [x[name].strip() for x in local.replies]
    for name in ("tokens_prompt", "tokens_generated"):
        assert served.metrics[name] == local.metrics[name]


@pytest.mark.parametrize("do_sample", [False, True])
def test_samples_and_the_warning_that_they_are_all_the_same(ask, do_sample):
    """Unless its config says do_sample, this server ignores the temperature."""
    keys = {"protocol.samples": 3, "protocol.max_new_tokens": 4, "subset.n_test": 4}
    config = {"generation_config": json.dumps({"do_sample": do_sample})}
    result = ask("generate", keys | {"model.extra_body": config})
    assert [x["sample"] for x in result.replies] == [0, 1, 2] * 4
    assert len({(x["item_id"], x["reply"]) for x in result.replies}) == (12 if do_sample else 4)
    assert ("all the same" in str(result.warnings)) is not do_sample


def test_it_has_no_likelihoods(ask):
    with pytest.raises(MedqaError, match=r"^skipped"):
        ask("zero_shot")


@pytest.mark.parametrize("protocol", ["generate", "zero_shot"])
def test_a_wrong_name(ask, protocol):
    with pytest.raises(MedqaError, match=r"^failed: .*HTTP 4.*model\.id"):
        ask(protocol, {"model.id": "another"})
