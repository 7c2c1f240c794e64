"""Every way of generating against one text at a time, read whole and with no cache."""

import hashlib
import math
import struct
from collections import Counter

import numpy as np
import pytest
import torch
from gpu_stand_ins import Counting, documented_varlen
from scipy.stats import chisquare
from tiny_models import DEVICE, ENCODER_DECODERS, SLIDING, greedy, make_network, slow_but

from medqa_exp import MedqaError
from medqa_exp.models.hf.generation import limits, pages
from medqa_exp.models.hf.generation.decoding import Decoder
from medqa_exp.models.hf.generation.merged import MergedRows
from medqa_exp.models.hf.generation.rows import Path
from medqa_exp.models.hf.generation.samples import Sample, extend
from medqa_exp.models.hf.scoring import attention
from medqa_exp.models.hf.scoring.architectures import SHAREABLE, WRAPPERS, rope_switch
from medqa_exp.models.hf.scoring.tuning import tuned_engine

RNG = np.random.default_rng(0)
PROMPTS = [RNG.integers(4, 600, n).astype(np.int32) for n in (30, 7, 18, 18, 25, 1)]


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setitem(pages._PAGE, False, 4)


def decoder_of(kind, **changes):
    decoder = Decoder(tuned_engine(make_network(kind, **changes).to(DEVICE), with_head=True))
    decoder.engine.batch_tokens = 50  # so that prompts are read in several groups
    return decoder


def drawing_as_on(kind, decoder):
    decoder.engine.kind = kind if DEVICE == "cpu" else "gpu"
    return decoder


def completed(decoder, samples, window=1024):
    done = [place for places in decoder.complete(samples, window) for place in places]
    assert sorted(done) == list(range(len(samples)))
    return [sample.tokens for sample in samples]


@torch.no_grad()
def likeliest(network, sample):
    """The likeliest token at each place of a reply. They equal it only if it is the greedy one."""
    prompt = sample.prompt.tolist()
    if network.config.is_encoder_decoder or rope_switch(network.config):
        return greedy(network, prompt, sample.limit)
    logits = network(torch.tensor([prompt + sample.tokens]), use_cache=False).logits[0]
    return logits[len(prompt) - 1 : -1].argmax(-1).tolist()


def check(decoder, plain, window=1024):
    """Rows end at different steps, and one prompt has two."""
    lengths = [3, 9, 1, 6, 9, 4, 7]
    samples = list(map(Sample, [*PROMPTS, PROMPTS[2]], lengths))
    replies = completed(decoder, samples, window)
    assert list(map(len, replies)) == lengths
    assert replies == [likeliest(plain, sample) for sample in samples]
    return decoder.path


@pytest.mark.parametrize("kind", slow_but(SHAREABLE | WRAPPERS, "gpt2", "llama"))
def test_the_merged_path(kind):
    assert check(decoder_of(kind), make_network(kind)) is Path.MERGED


@pytest.mark.parametrize("kind", slow_but(SLIDING, "gemma2"))
def test_texts_longer_than_a_sliding_window(kind):
    decoder, plain = decoder_of(kind, **SLIDING[kind]), make_network(kind, **SLIDING[kind])
    assert check(decoder, plain) is Path.MERGED
    decoder.path = Path.PADDED
    check(decoder, plain)


@pytest.mark.parametrize("kind", slow_but(ENCODER_DECODERS, "t5"))
def test_an_encoder_decoder(kind, monkeypatch):
    # Replies outlast their chunk, and are read again.
    monkeypatch.setattr("medqa_exp.models.hf.generation.samples._FIRST_CHUNK", 2)
    path = check(decoder_of(kind), make_network(kind))
    assert path is (Path.UNPADDED if kind == "longt5" else Path.PADDED)


@pytest.mark.parametrize("kind", slow_but(["bloom", "gpt_neo", "llama4_text", "mamba"], "bloom"))
def test_other_architectures_keep_a_cache(kind):
    assert check(decoder_of(kind), make_network(kind)) in (Path.PADDED, Path.UNPADDED)


def test_padding_never_passes_the_window():
    small = {"max_position_embeddings": 35}
    check(decoder_of("gpt_neo", **small), make_network("gpt_neo", **small), window=35)


def test_a_reply_that_crosses_into_long_positions():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4}
    changes = {
        "rope_parameters": rope | {"rope_theta": 1e4},
        "original_max_position_embeddings": 20,
    }
    check(decoder_of("phi3", **changes), make_network("phi3", **changes))


def test_a_network_that_ignores_its_mask_or_its_cache_takes_a_slower_path():
    for dropped, path in (("attention_mask", Path.UNPADDED), ("cache", Path.UNCACHED)):
        decoder = decoder_of("gpt_neo")
        decoder.engine.network.register_forward_pre_hook(
            lambda _, x, keys, dropped=dropped: (x, keys | {dropped: None}), with_kwargs=True
        )
        assert check(decoder, make_network("gpt_neo")) is path


def sampled(places, seeds=range(4)):
    return [Sample(PROMPTS[i], 6 + seed, 0.9, 100 * i + seed) for i in places for seed in seeds]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_sample_does_not_depend_on_its_batch(device):
    together = completed(decoder := drawing_as_on(device, decoder_of("llama")), sampled(range(5)))
    assert len({tuple(x[:6]) for x in together}) == 20
    for decoder.limits.most_rows in (1, 3, 9):
        assert completed(decoder, sampled([3, 1])) == together[12:16] + together[4:8]


def long_and_short():
    return [Sample(PROMPTS[n // 4], limit, 0.9, n) for n, limit in enumerate([2, 2, 2, 40] * 2)]


@pytest.mark.parametrize("path", [Path.MERGED, Path.PADDED])
def test_the_long_replies_of_two_batches_go_on_together(path):
    decoder, rows = decoder_of("llama"), []
    expected = completed(decoder, long_and_short())
    head = decoder.engine.network.lm_head
    head.register_forward_hook(lambda _, __, y: rows.append(y.shape[:2].numel()))
    decoder.limits.most_rows, decoder.path = 4, path
    assert completed(decoder, long_and_short()) == expected
    assert max(rows) <= 4
    assert len(rows) < 60  # passes: each of the two would take 40 in its own batch


def test_the_batch_is_refilled_as_replies_end(monkeypatch):
    decoder, rows, step = decoder_of("llama"), [], MergedRows.step
    assert decoder.path is Path.MERGED
    monkeypatch.setattr(MergedRows, "step", lambda *x: rows.append(len(x[1])) or step(*x))
    decoder.limits.most_rows = 4
    completed(decoder, [Sample(PROMPTS[1], limit) for limit in [30, 5, 9, 3, 4, 6, 3, 7, 8, 5]])
    assert sum(rows) == 80 - 10
    assert len(rows) == 29  # all the others fit beside the first


def related_prompts(rng):
    """They share beginnings of any length, contain one another and repeat."""
    prompts = [rng.integers(4, 600, 25)]
    for _ in range(11):
        beginning = prompts[rng.integers(len(prompts))][: rng.integers(26)]
        prompts.append(np.r_[beginning, rng.integers(4, 600, rng.choice([0, 1, 9]))])
    return [x.astype(np.int32) for x in prompts if len(x)]


@pytest.mark.parametrize("seed", range(12))
def test_any_room_gives_the_replies_of_one_prompt_at_a_time(seed, monkeypatch):
    """With little memory, rows wait, are put back, and outgrow all the pages."""
    rng, kind = np.random.default_rng(seed), ["llama", "gemma3_text", "gpt_oss"][seed % 3]
    decoder, plain = (make(kind, **SLIDING.get(kind, {})) for make in (decoder_of, make_network))
    assert decoder.path is Path.MERGED
    room = int(rng.choice([1, 60, 120, 1000]))
    monkeypatch.setattr("medqa_exp.models.hf.generation.refilling.tokens_that_fit", lambda _: room)
    monkeypatch.setattr("medqa_exp.models.hf.generation.samples._FIRST_CHUNK", 2)
    empty = pages.Pages._empty
    monkeypatch.setattr(pages.Pages, "_empty", lambda *x: [y.fill_(torch.nan) for y in empty(*x)])
    decoder.limits.most_rows, decoder.engine.batch_tokens = (
        rng.choice([1, 3, 20]),
        rng.choice([7, 50]),
    )
    samples = [Sample(prompt, int(rng.integers(1, 20))) for prompt in related_prompts(rng)]
    assert completed(decoder, samples) == [likeliest(plain, sample) for sample in samples]


def test_a_generous_limit_takes_no_memory_from_other_replies(monkeypatch):
    decoder, counts, init = decoder_of("llama"), [], pages.Pages.__init__
    assert decoder.path is Path.MERGED
    monkeypatch.setattr(pages.Pages, "__init__", lambda *x: counts.append(x[2]) or init(*x))
    monkeypatch.setattr(limits, "_CACHE_BYTES", 4000 * 256)  # a token takes 256 bytes
    samples = [Sample(x, 10**9, has_ended=lambda tokens: len(tokens) == 3) for x in PROMPTS]
    assert [len(done) for done in decoder.complete(samples, 1024)] == [0, 0, len(PROMPTS)]
    assert counts == [4000 // 4]


@pytest.mark.parametrize(("most_rows", "read_again"), [(20, 0), (10, 5)])
def test_a_prompt_is_read_once_for_all_its_samples(most_rows, read_again):
    (decoder := decoder_of("llama")).limits.most_rows = most_rows
    assert decoder.path is Path.MERGED
    decoder.engine.tokens_computed = 0
    replies = completed(decoder, sampled(range(5)))
    read = sum(map(len, PROMPTS[:5])) + sum(len(x) - 1 for x in replies)
    # Where a prompt's samples start at two times, its last token is read again for its logits.
    assert read <= decoder.engine.tokens_computed <= read + read_again


@pytest.mark.parametrize("most_rows", [1, 2, 4])
def test_what_prompts_begin_with_is_read_once(most_rows):
    (decoder := decoder_of("llama")).limits.most_rows = most_rows
    assert decoder.path is Path.MERGED
    decoder.engine.tokens_computed = 0
    samples = [Sample(np.concatenate([PROMPTS[0], *PROMPTS[1:n]]), 4) for n in (1, 2, 5)]
    samples.append(Sample(np.concatenate([PROMPTS[0], PROMPTS[4]]), 4))
    assert completed(decoder, samples) == [likeliest(make_network("llama"), x) for x in samples]
    assert decoder.engine.tokens_computed == (30 + 7 + 18 + 18 + 25) + 25 + 4 * 3


def test_what_prompts_begin_with_is_stored_once(monkeypatch):
    decoder, examples = decoder_of("llama"), RNG.integers(4, 600, 200)
    assert decoder.path is Path.MERGED
    monkeypatch.setattr(limits, "_CACHE_BYTES", 400 * 256)  # too few tokens for two whole prompts
    samples = [Sample(np.r_[examples, x].astype(np.int32), 2) for x in PROMPTS]
    assert [len(done) for done in decoder.complete(samples, 1024)] == [0, len(PROMPTS)]


@pytest.mark.parametrize("kind", ["gpt2", "gemma3_text"])
def test_what_flash_attention_is_asked_for(kind, monkeypatch):
    monkeypatch.setattr(attention, "has_flash", lambda *_: True)
    monkeypatch.setattr(attention, "varlen_attn", documented_varlen)
    decoder, plain = (make(kind, **SLIDING.get(kind, {})) for make in (decoder_of, make_network))
    assert (check(decoder, plain), decoder.has_flash) == (Path.MERGED, True)
    decoder.engine.batch_tokens, long = 768, RNG.integers(4, 600, 300).astype(np.int32)
    samples = [Sample(long[:n], 5) for n in (254, 258, 300)]
    assert completed(decoder, samples) == [likeliest(plain, sample) for sample in samples]


def test_flash_attention_that_misreads_its_pages_is_left_out(monkeypatch):
    def in_order(*arguments, block_table=None, **options):
        table = None if block_table is None else block_table.sort().values
        return documented_varlen(*arguments, block_table=table, **options)

    monkeypatch.setattr(attention, "has_flash", lambda *_: True)
    monkeypatch.setattr(attention, "varlen_attn", in_order)
    decoder = decoder_of("llama")
    assert (check(decoder, make_network("llama")), decoder.has_flash) == (Path.MERGED, False)
    assert "on pages gave other numbers" in decoder.why_slower


@pytest.mark.skipif(not attention.has_flash(torch.device(DEVICE), torch.float16), reason="no GPU")
def test_flash_attention_itself():
    decoder = Decoder(tuned_engine(make_network("llama").to(DEVICE).half(), with_head=True))
    assert (decoder.has_flash, decoder.why_slower) == (True, "")


def test_a_seed_gives_these_tokens_on_every_gpu():
    """Worked out token by token, from the hash alone."""
    logits = np.random.default_rng(1).normal(size=14)  # three whole lines of four, and a half
    samples = [Sample(PROMPTS[0], 1, 0.7, seed) for seed in range(40)]
    engine = drawing_as_on("gpu", decoder_of("llama")).engine
    extend(engine, samples, engine.tensor(np.tile(logits, (40, 1))))
    for sample in samples:
        hashed = hashlib.shake_128(f"{sample.seed} 0".encode()).digest(32)
        uniform = [(x // 512 + 0.5) / 2**23 for (x,) in struct.iter_unpack("<I", hashed)]
        waits = [-math.log(x) for x in uniform]  # the first of several exponential clocks wins
        lines = [np.exp(logits[start : start + 4] / 0.7) for start in range(0, 14, 4)]
        line = min(range(4), key=lambda n: waits[n] / lines[n].sum())
        token = min(range(len(lines[line])), key=lambda n: waits[4 + n] / lines[line][n])
        assert sample.tokens == [4 * line + token]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_tiny_temperature_is_greedy_and_greedy_rows_stay_so_beside_samples(device):
    samples = [Sample(PROMPTS[0], 5, temperature, 1) for temperature in (0, 1e-50, 1e-6, 2.0)]
    greedy_reply, *others = completed(drawing_as_on(device, decoder_of("llama")), samples)
    assert greedy_reply == likeliest(make_network("llama"), samples[0])
    assert [x == greedy_reply for x in others] == [True, True, False]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_samples_follow_the_tempered_distribution(device):
    decoder = drawing_as_on(device, decoder_of("gpt2", vocab_size=11))
    prompt = np.array([4, 5, 6], np.int32)
    drawn = Counter(
        x for [x] in completed(decoder, [Sample(prompt, 1, 0.6, n) for n in range(3000)])
    )
    logits = make_network("gpt2", vocab_size=11)(torch.tensor([[4, 5, 6]])).logits[0, -1].detach()

    def fit(temperature):
        expected = 3000 * (logits.double() / temperature).softmax(-1).numpy()
        return chisquare([drawn[x] for x in range(11)], expected).pvalue

    assert fit(0.6) > 0.01 > 1e-6 > fit(0.8)


def test_a_batch_is_halved_when_memory_runs_out(monkeypatch):
    decoder, step = decoder_of("llama"), MergedRows.step
    expected = completed(decoder, sampled(range(3)))

    def short_of_memory(merged, rows, tokens):
        if len(rows) > most:
            raise torch.OutOfMemoryError
        return step(merged, rows, tokens)

    monkeypatch.setattr(MergedRows, "step", short_of_memory)
    most = 2
    assert completed(decoder, sampled(range(3))) == expected
    most = 0
    with pytest.raises(MedqaError, match="out of memory on one reply"):
        completed(decoder, sampled([0]))


def test_logits_that_are_not_finite_give_no_reply():
    decoder = decoder_of("llama")
    decoder.engine.network.lm_head.weight.data[17] = torch.nan
    with pytest.raises(MedqaError, match="not finite"):
        completed(decoder, [Sample(PROMPTS[0], 2)])


@pytest.mark.parametrize("temperature", [0, 0.7])
@pytest.mark.parametrize("kind", ["llama", "gemma3_text", "bloom", "t5"])
def test_a_step_takes_no_more_operations_for_more_rows_and_one_wait(kind, temperature):
    def counts(rows):
        """Of a step that follows the end of half of the rows."""
        samples = [Sample(PROMPTS[2 + n % 2], 2 + 2 * (n % 2), temperature, n) for n in range(rows)]
        steps = decoder.complete(samples, 1024)
        assert [len(next(steps)), len(next(steps))] == [0, rows // 2]
        with Counting() as counting:
            next(steps)
        return counting.counts

    decoder = drawing_as_on("gpu", decoder_of(kind, **SLIDING.get(kind, {})))
    assert counts(4) == counts(40)
    assert counts(40)["reads"] == 1 or decoder.path is not Path.MERGED


def test_the_cache_is_sized_by_the_device_with_the_least_room(monkeypatch):
    first, second = torch.device("cuda:0"), torch.device("cuda:1")
    monkeypatch.setattr(torch.cuda, "mem_get_info", {first: (8000, 0), second: (500, 0)}.get)
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 150)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 50)
    assert limits.tokens_that_fit({first: 10, second: 5}) == (500 + 100) // 2 // 5


@pytest.mark.parametrize("kind", ["llama", "gpt_neo"])
def test_a_batch_has_no_more_rows_than_fit(kind, monkeypatch):
    decoder, plain = decoder_of(kind), make_network(kind)
    assert decoder.path is (Path.MERGED if kind == "llama" else Path.PADDED)
    bytes_a_token = 256 if kind == "llama" else 512
    monkeypatch.setattr(limits, "_CACHE_BYTES", 3 * (18 + 2) * bytes_a_token)
    samples = [Sample(np.roll(PROMPTS[2], n), 2) for n in range(7)]
    assert max(map(len, decoder.complete(samples, 1024))) == 3
    assert [x.tokens for x in samples] == [likeliest(plain, x) for x in samples]
