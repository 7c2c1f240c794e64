"""Every path of the engine against one text at a time."""

import numpy as np
import pytest
import torch
from tiny_models import ENCODERS, log_prob, make_network, mean_vector

from medqa_exp import MedqaError
from medqa_exp.models.hf.architectures import SHAREABLE
from medqa_exp.models.hf.engine import Engine
from medqa_exp.models.hf.prefix_tree import PrefixTree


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


def check(engine, plain, budget=23):
    """Returns why the plain path ran, if it did."""
    sequences = branching(0)
    engine.budgets = {True: budget, False: budget * 5}
    vectors = gathered(engine.embed(sequences))
    np.testing.assert_allclose(
        vectors, [mean_vector(plain, x.tolist()) for x in sequences], atol=1e-4
    )
    assert (vectors[3] == vectors[-2]).all()
    if hasattr(plain, "generate"):
        splits = [(x[: -1 - i % 4], x[-1 - i % 4 :]) for i, x in enumerate(sequences)]
        found = gathered(engine.score([x[:-1] for x in sequences], [tail for _, tail in splits]))
        expected = [log_prob(plain, head.tolist(), tail.tolist()) for head, tail in splits]
        np.testing.assert_allclose(found, expected, atol=1e-3)
    return engine.why_not_shared(sequences)


def engine_and_twin(kind, **changes):
    engine = Engine(make_network(kind, **changes), causal=kind not in ENCODERS)
    return engine, make_network(kind, **changes)


@pytest.mark.parametrize("kind", sorted(SHAREABLE))
def test_the_shared_path(kind):
    assert check(*engine_and_twin(kind)) is None


@pytest.mark.parametrize("kind", ["mistral", "gemma2", "gemma3_text", "qwen2"])
def test_texts_longer_than_a_sliding_window(kind):
    on = {"use_sliding_window": True, "max_window_layers": 0} if kind == "qwen2" else {}
    assert "sliding window" in check(*engine_and_twin(kind, sliding_window=16, **on))


@pytest.mark.parametrize("kind", ["bloom", "mamba", "gpt_neo", "opt", *ENCODERS])
def test_the_plain_path(kind):
    assert check(*engine_and_twin(kind)) is not None


def test_positions_that_depend_on_the_longest_text():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4}
    changes = {"rope_parameters": rope, "original_max_position_embeddings": 30}
    assert "longest text" in check(*engine_and_twin("phi3", **changes))


def test_a_network_that_ignores_the_mask_is_caught():
    network = make_network("llama")
    network.model.register_forward_pre_hook(
        lambda _, args, kwargs: (args, kwargs | {"attention_mask": None}), with_kwargs=True
    )
    assert "trial" in check(Engine(network, causal=True), make_network("llama"))


@pytest.mark.parametrize("seed", range(20))
def test_each_distinct_prefix_is_one_node(seed):
    sequences = branching(seed)
    tree = PrefixTree(sequences, [len(x) for x in sequences], share=True)
    assert tree.size == len({tuple(x[: n + 1]) for x in sequences for n in range(len(x))})
    for sequence, path in zip(sequences, tree.tails, strict=True):
        assert (tree.tokens[path] == sequence).all()
        assert (np.flatnonzero(tree.sees(path[-1:], np.arange(tree.size))) == path).all()


def test_letters_take_one_pass_and_one_row_of_logits():
    engine, rows = engine_and_twin("gpt2")[0], []
    engine.network.lm_head.register_forward_hook(lambda *hook: rows.append(hook[2].shape[1]))
    gathered(engine.score([branching(0)[0]] * 4, [np.array([letter]) for letter in range(4)]))
    assert (engine.tokens_computed, rows) == (45, [1])


@pytest.mark.parametrize(("kind", "room"), [("gpt2", 9), ("bloom", 60)])
def test_the_batch_is_halved_when_memory_runs_out(kind, room):
    engine, plain = engine_and_twin(kind)

    def allocate(_layer, inputs):  # in the last layer, when the earlier ones have done their work
        if inputs[0].shape[:2].numel() > room:
            raise torch.OutOfMemoryError

    engine.network.transformer.h[-1].register_forward_pre_hook(allocate)
    check(engine, plain, budget=500)
    assert engine.budgets[kind == "gpt2"] < 100
    room = 0
    with pytest.raises(MedqaError, match="smallest batch"):
        gathered(engine.embed(branching(0)))
