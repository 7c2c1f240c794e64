"""Every path of the engine against one text at a time."""

from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from gpu_stand_ins import Counting, documented_varlen
from tiny_models import (
    DEVICE,
    ENCODER_DECODERS,
    ENCODERS,
    SLIDING,
    log_probs,
    make_network,
    mean_vector,
    slow_but,
)

from medqa_exp import MedqaError
from medqa_exp.models.hf.scoring import attention, cpu
from medqa_exp.models.hf.scoring.architectures import MASKING, SHAREABLE, WRAPPERS
from medqa_exp.models.hf.scoring.prefix_tree import PrefixTree
from medqa_exp.models.hf.scoring.tuning import Trial, tuned_engine

UNSHARED = ("bloom", "mamba", "gpt_neo", "llama4_text", "llama4")


def branching(seed, count=14):
    """Sequences that share prefixes, contain one another and repeat."""
    rng = np.random.default_rng(seed)
    sequences = [rng.integers(4, 600, 45)]
    for _ in range(count):
        parent = sequences[rng.integers(len(sequences))]
        tail = rng.integers(4, 600, rng.choice([0, 4, 15]))
        sequences.append(np.concatenate([parent[: rng.integers(5, 46)], tail]))
    return [x.astype(np.int32) for x in (*sequences, sequences[3], rng.integers(4, 600, 45))]


def gathered(batches):
    pairs = [pair for batch in batches for pair in batch]
    assert sorted(index for index, _ in pairs) == list(range(len(pairs)))
    return np.array([value for _, value in sorted(pairs, key=lambda pair: pair[0])])


def check(engine, plain, batch_tokens=23):
    """Returns why the plain path ran, if it did."""
    sequences = branching(0)
    engine.batch_tokens = batch_tokens if engine.never_shared is None else batch_tokens * 5
    vectors = gathered(engine.embed(sequences))
    np.testing.assert_allclose(
        vectors, [mean_vector(plain, x.tolist()) for x in sequences], atol=1e-4
    )
    assert (vectors[3] == vectors[-2]).all()
    if plain.can_generate():
        splits = [(x[: -1 - i % 4], x[-1 - i % 4 :]) for i, x in enumerate(sequences)]
        inputs = [x[:-1] for x in sequences]
        if plain.config.is_encoder_decoder:  # and some contexts have several continuations
            splits += [(splits[i][0], x[:n]) for i in (0, 5) for n, x in enumerate(inputs[:3], 1)]
            inputs = [head for head, _ in splits]
        found = gathered(engine.score(inputs, [tail for _, tail in splits]))
        expected = log_probs(plain, [(head.tolist(), tail.tolist()) for head, tail in splits])
        np.testing.assert_allclose(found, expected, atol=1e-3)
    return engine.why_not_shared(sequences)


def engine_and_reference(kind, device=DEVICE, **changes):
    engine = tuned_engine(make_network(kind, **changes).to(device), with_head=kind not in ENCODERS)
    assert engine.warnings == []
    return engine, make_network(kind, **changes)


@pytest.mark.parametrize("kind", slow_but(SHAREABLE | WRAPPERS, "gpt2", "llama"))
def test_the_shared_path(kind):
    assert check(*engine_and_reference(kind)) is None


@pytest.mark.parametrize("kind", slow_but(SLIDING, "gemma2"))
def test_texts_longer_than_a_sliding_window_share_too(kind):
    engine, plain = engine_and_reference(kind, **SLIDING[kind])
    assert check(engine, plain) is None
    text = branching(0)[0].tolist()
    assert abs(mean_vector(plain, text) - mean_vector(make_network(kind), text)).max() > 1e-3


@pytest.mark.parametrize(
    "kind", slow_but([*UNSHARED, *ENCODERS, *ENCODER_DECODERS], "bloom", "bert", "t5")
)
def test_the_plain_path(kind, monkeypatch):
    monkeypatch.setattr("medqa_exp.models.hf.scoring.engine._PADDING", {"cpu": 0.6, "gpu": 0.6})
    engine, plain = engine_and_reference(kind)
    assert check(engine, plain) is not None
    assert engine.pads == (kind != "longt5")
    assert {*ENCODERS, *ENCODER_DECODERS} >= MASKING


def test_the_plain_path_batches_texts_of_unequal_length():
    engine, shapes = engine_and_reference("bloom")[0], []
    engine.network.transformer.h[0].register_forward_pre_hook(
        lambda _, x: shapes.append(x[0].shape)
    )
    gathered(engine.embed([np.arange(4, 4 + n, dtype=np.int32) for n in (100, 40, 98, 96, 39)]))
    assert [shape[:2] for shape in shapes] == [(3, 100), (2, 40)]


def test_only_the_texts_that_change_the_position_encoding_leave_the_shared_path():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4}
    changes = {"rope_parameters": rope, "original_max_position_embeddings": 30}
    engine, plain = engine_and_reference("phi3", **changes)
    assert "over 30 tokens" in check(engine, plain)
    text, engine.tokens_computed = branching(0)[0], 0
    gathered(engine.embed([text, text[:30], text[:20]]))
    assert engine.tokens_computed == 45 + 30


def test_the_trial_says_why_the_shared_path_failed():
    def shift(_, x, keys):
        return x, keys | ({"position_ids": 2 * keys["position_ids"]} if "branches" in keys else {})

    def refuse(_, x, keys):
        if "branches" in keys:
            raise KeyError("no kernel for this")

    for hook, why in (
        (shift, "gave other numbers, by"),
        (refuse, "KeyError: 'no kernel for this'"),
    ):
        network = make_network("llama")
        network.model.register_forward_pre_hook(hook, with_kwargs=True)
        engine = tuned_engine(network, with_head=True)
        assert why in check(engine, make_network("llama"))
        assert [why in warning and "slower" in warning for warning in engine.warnings] == [True]
        assert type(network.model.norm).__name__ == "LlamaRMSNorm"


def test_a_network_that_depends_on_a_rows_length_is_not_padded():
    def scaled_by_length():
        network = make_network("bloom")
        network.transformer.h[0].mlp.register_forward_hook(lambda _, x, y: y + x[0].shape[1] * x[0])
        return network

    engine = tuned_engine(scaled_by_length(), with_head=True)
    assert (engine.pads, "a trial of padding gave other" in str(engine.warnings)) == (False, True)
    check(engine, scaled_by_length())


def test_the_trial_allows_for_the_rounding_of_a_deep_network():
    network = make_network("llama", num_hidden_layers=24, initializer_range=0.4).bfloat16()
    network.set_attn_implementation("eager")  # kernels that round otherwise, as on a GPU
    engine = tuned_engine(network, with_head=True)
    plain, shared = Trial(engine).plain[:, -6:], Trial(engine).shared()
    assert (shared - plain).norm() > 0.05 * plain.norm()
    assert engine.never_shared is None


@pytest.mark.parametrize("kind", ["gpt2", "gemma3_text", "gemma2"])
def test_what_flash_attention_is_asked_for(kind, monkeypatch):
    monkeypatch.setattr(attention, "has_flash", lambda *_: True)
    monkeypatch.setattr(attention, "varlen_attn", documented_varlen)
    network, plain = (make_network(kind, **SLIDING.get(kind, {})) for _ in range(2))
    engine = tuned_engine(network, with_head=True)
    assert (engine.flash, check(engine, plain)) == (kind != "gemma2", None)  # it caps its scores


@pytest.mark.skipif(not attention.has_flash(torch.device(DEVICE), torch.float16), reason="no GPU")
@pytest.mark.parametrize("kind", sorted((SHAREABLE | WRAPPERS) - {"gemma2", "gpt_oss"}))
def test_flash_attention_itself(kind):
    network, plain = (make_network(kind, **SLIDING.get(kind, {})) for _ in range(2))
    engine = tuned_engine(network.to(DEVICE, torch.float16), with_head=True)
    assert (engine.flash, engine.warnings) == (True, [])
    engine.batch_tokens, sequences = 23, branching(0)
    found = gathered(engine.score([x[:-1] for x in sequences], [x[-1:] for x in sequences]))
    expected = log_probs(plain, [(x[:-1].tolist(), x[-1:].tolist()) for x in sequences])
    np.testing.assert_allclose(found, expected, atol=0.05)


@pytest.mark.parametrize("fault", ["is missing", "ignores the window"])
def test_flash_attention_that_fails_its_trial_is_left_out(fault, monkeypatch):
    monkeypatch.setattr(attention, "has_flash", lambda *_: True)  # a CPU has no such kernel
    if fault == "ignores the window":
        monkeypatch.setattr(
            attention,
            "varlen_attn",
            lambda *x, **keys: documented_varlen(*x, **keys | {"window_size": (-1, 0)}),
        )
    engine = tuned_engine(make_network("llama"), with_head=True)
    assert "Flash attention is not used" in str(engine.warnings)
    assert (engine.flash, check(engine, make_network("llama"))) == (False, None)


def test_a_reference_that_fails_in_the_flash_trial_fails_no_cell(monkeypatch):
    def sample(_device, _precision, flash):
        if not flash:
            raise RuntimeError("cuDNN has no plan")
        return torch.ones(1)

    monkeypatch.setattr(attention, "has_flash", lambda *_: True)
    monkeypatch.setattr(attention, "windowed_sample", sample)
    engine = tuned_engine(make_network("llama"), with_head=True)
    assert "cuDNN has no plan" in str(engine.warnings)
    assert (engine.flash, check(engine, make_network("llama"))) == (False, None)


@pytest.mark.parametrize("kind", ["llama", "gemma2"])
@pytest.mark.parametrize("size", [1, 5, 16])
def test_attention_in_blocks_of_any_size(kind, size, monkeypatch):
    monkeypatch.setattr(attention, "_BLOCK", {"cpu": size, "gpu": size})
    assert check(*engine_and_reference(kind, **SLIDING.get(kind, {})), batch_tokens=70) is None


def test_more_branches_take_no_more_operations():
    def counts(branches):
        texts = [np.r_[4:20, [20 + n] * (40 // branches)].astype(np.int32) for n in range(branches)]
        with Counting() as counting:
            gathered(engine.score(texts, [np.array([5])] * branches))
        return counting.counts

    engine = engine_and_reference("llama")[0]
    assert counts(2) == counts(40)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("kind", ["gpt2", "qwen2", "bert"])
@pytest.mark.parametrize("is_large", [True, False])
def test_products_by_onednn(kind, is_large, monkeypatch):
    monkeypatch.setattr(cpu, "prefers_onednn", lambda: True)
    monkeypatch.setattr(cpu, "_FEWEST_PRODUCTS", 1 if is_large else 2**40)
    network = make_network(kind)
    for name, weight in network.named_parameters():
        weight.data += 0.1 * name.endswith("bias") * torch.randn_like(weight)
    plain, engine = deepcopy(network), tuned_engine(network, with_head=kind != "bert")
    check(engine, plain)
    with torch.profiler.profile() as profiler:
        gathered(engine.embed(branching(0)[:1]))
    calls = {event.key: event.count for event in profiler.key_averages()}
    assert (calls.get("aten::mkldnn_linear", 0) >= 8) == is_large  # four or more in each layer


def test_float32_stays_float32_where_the_process_allows_less(request):
    engine, seen = engine_and_reference("llama")[0], []
    products = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, products, "fp32_precision", products.fp32_precision))
    products.fp32_precision = "tf32"
    engine.network.model.register_forward_hook(lambda *_: seen.append(products.fp32_precision))
    gathered(engine.embed(branching(0)[:1]))
    assert (seen, products.fp32_precision) == (["ieee"], "tf32")


def test_results_are_handed_on_while_the_work_goes_on(monkeypatch):
    monkeypatch.setattr("medqa_exp.models.hf.scoring.batches._SECONDS", 0)
    engine, plain = engine_and_reference("llama")
    check(engine, plain)
    assert len(list(engine.embed(branching(0)))) > 3


@pytest.mark.parametrize("seed", range(20))
def test_each_distinct_prefix_is_one_node(seed):
    sequences = branching(seed)
    tree = PrefixTree(sequences, [len(x) for x in sequences], share=True)
    assert tree.size == len({tuple(x[: n + 1]) for x in sequences for n in range(len(x))})
    for sequence, path in zip(sequences, tree.tails, strict=True):
        assert (tree.tokens[path] == sequence).all()
        assert (np.flatnonzero(tree.sees(path[-1:], np.arange(tree.size))) == path).all()


def test_letters_take_one_pass_and_one_row_of_logits():
    engine, rows = engine_and_reference("gpt2")[0], []
    engine.network.lm_head.register_forward_hook(lambda *hook: rows.append(hook[2].shape[1]))
    gathered(engine.score([branching(0)[0]] * 4, [np.array([letter]) for letter in range(4)]))
    assert (engine.tokens_computed, rows) == (45, [1])


@pytest.mark.parametrize(("kind", "room"), [("gpt2", 9), ("bloom", 60)])
def test_the_batch_is_halved_when_memory_runs_out(kind, room):
    engine, plain = engine_and_reference(kind)

    def allocate(_layer, inputs):  # in the last layer, when the earlier ones have done their work
        if inputs[0].shape[:2].numel() > room:
            raise torch.OutOfMemoryError

    engine.network.transformer.h[-1].register_forward_pre_hook(allocate)
    check(engine, plain, batch_tokens=500)
    assert engine.batch_tokens < 100
    room = 0
    with pytest.raises(MedqaError, match="smallest batch"):
        gathered(engine.embed(branching(0)))
