"""generate and cot, from the prompt to the vote."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    DEMO,
    REPO,
    cli,
    client,
    on_demo,
    open_model,
    read_jsonl,
    results,
    run,
    smoke_exam,
    stored_runs,
    write_jsonl,
)
from tiny_models import CHAT, Plain, edit_json, greedy, letters_prompt, save_reciter

from medqa_exp import MedqaError, evaluate
from medqa_exp.config.compose import compose
from medqa_exp.models.entries import reply_of
from medqa_exp.prompts import ReplyRequest
from medqa_exp.reading import Reading
from medqa_exp.setup.planned import planned_setup

SHORT = {"protocol.max_new_tokens": 6}
SAMPLED = SHORT | {"protocol.samples": 3}


def texts(result):
    return {(x["item_id"], x["sample"]): x["reply"] for x in result.replies}


def plain_replies(folder, wrap, count=6, ends=(3,)):
    plain, replies = Plain(folder), []
    for item in (question.item for question in smoke_exam().test):
        asked = "Reply with the best option's mark alone: one of A, B, C, D.\n\n"
        text = wrap.format(asked + letters_prompt(item.question, item.options))
        ids = greedy(plain.network, plain.tokenizer.encode(text, add_special_tokens=False), count)
        end = next((place for place, token in enumerate(ids) if token in ends), None)
        replies.append(plain.tokenizer.decode(ids[:end], skip_special_tokens=True))
    return replies


@pytest.mark.parametrize(
    ("kind", "raw", "wrap"),
    [
        ("gpt2", False, "{}"),
        ("llama", True, "<s> {}"),
        ("llama", False, "<s>[user]\n{}\n[assistant]\n"),
    ],
)
def test_greedy_text_is_that_of_one_prompt_at_a_time(tiny, kind, raw, wrap):
    result = run(tiny(kind), "generate", SHORT | {"protocol.raw": raw})
    assert list(texts(result).values()) == plain_replies(tiny(kind), wrap)
    assert result.metrics["tokens_generated"] <= 48 < result.metrics["tokens_prompt"]


def test_samples_depend_on_the_seed_and_the_question_alone(tiny):
    def sampled(**keys):
        keys = {key.replace("_", ".", 1): x for key, x in keys.items()}
        return texts(run(tiny(), "cot", SAMPLED | {"cache.enabled": False} | keys))

    first = sampled()
    assert len(set(first.values())) == 24
    assert sampled(subset_n_test=3, protocol_samples=2).items() < first.items()
    assert first.items() < sampled(subset_n_test=None, subset_seed=1).items()
    assert not sampled(protocol_seed=1).items() & first.items()


def test_cached_samples_of_another_kind_of_device_are_drawn_again(tiny, monkeypatch):
    def computed():
        keys = {"cache.dir": "own", "subset.n_test": 2, "model.device": "cpu"}
        return [run(tiny(), "cot", x | keys).metrics["n_computed"] for x in (SHORT, SAMPLED)]

    with monkeypatch.context() as on_a_gpu:
        on_a_gpu.setattr("medqa_exp.models.hf.transformer.sampler_on", lambda _: "hash")
        assert computed() == [2, 6]
    assert [computed(), computed()] == [[0, 6], [0, 0]]


@pytest.mark.parametrize("made_on", ["cpu", "cuda:0"])
def test_a_sample_that_names_no_sampler_stands_only_if_a_cpu_drew_it(tiny, made_on):
    reply = reply_of(({"device": made_on}, np.frombuffer(b'{"text": "B"}', np.uint8)))
    request = ReplyRequest(None, "Hello.", 6, temperature=0.7)
    assert open_model(tiny(), device="cpu").backend.stands(reply, request, 6) == (made_on == "cpu")


def test_of_a_generation_config_only_the_end_tokens_count(tiny):
    folder, before = shutil.copytree(tiny(), "copy"), texts(run(tiny(), "generate", SHORT))
    path = Path(folder, "generation_config.json")
    edit_json(
        path, do_sample=True, temperature=3.0, top_k=2, repetition_penalty=9.0, max_new_tokens=1
    )
    for _ in ("computed", "cached"):
        result = run(folder, "generate", SHORT)
        assert texts(result) == before
        assert "generation_config (repetition_penalty=9.0) is not applied" in result.warnings[0]
    assert "top_k=2" in run(folder, "generate", SAMPLED).warnings[0]
    edit_json(path, eos_token_id=(ends := list(range(0, 600, 4))))
    stopped = list(texts(run(folder, "generate", SHORT)).values())
    assert stopped == plain_replies(folder, "{}", ends=[3, *ends]) != list(before.values())


def test_votes_worked_on_paper(store):
    """The keys of these four questions are all C."""
    write_jsonl(
        "exam.jsonl", [read_jsonl(DEMO / "test.jsonl")[0] | {"question": x} for x in "wxyz"]
    )
    votes = ["ACC", "??C", "DC?", "???"]
    rows = [
        {
            "item_id": f"demo-test-000{n}",
            "reply": x,
            "finish_reason": "length" if (n, x) == (1, "?") else "stop",
        }
        for n, some in enumerate(votes)
        for x in some
    ]
    keys = {"model.id": write_jsonl("a.jsonl", rows), "dataset.test_file": "exam.jsonl"}
    result = evaluate("saved", "cot", dataset="demo", subset="full", metric="full", overrides=keys)
    lines = sorted(result.predictions, key=lambda line: line["item_id"])
    assert [x["prediction"] for x in lines] == ["C", "C", "C", None]
    assert [[round(3 * y) for y in x["scores"]] for x in lines] == [
        [1, 0, 2, 0],
        [0, 0, 1, 0],
        [0, 0, 1, 1],
        [0] * 4,
    ]
    expected = {"accuracy": 0.75, "n_ties": 1, "n_unanswered": 1, "n_cut_off": 1, "n_replies": 12}
    expected |= {"accuracy_votes_1": 0, "accuracy_votes_2": 0.25, "accuracy_votes_3": 0.75}
    assert {name: result.metrics[name] for name in expected} == expected
    curve = client().get_metric_history(result.mlflow_run_id, "accuracy_by_votes")
    assert [(x.step, x.value) for x in curve] == [(1, 0), (2, 0.25), (3, 0.75)]
    assert stored_runs()[0].metrics == result.metrics
    assert "up to 3 replies a question, and all vote" in result.warnings[0]
    with pytest.raises(MedqaError, match=r"not protocol\.samples=2"):
        evaluate("saved", "cot", dataset="demo", overrides=keys | {"protocol.samples": 2})


def test_every_prompt_format_changes_the_text_and_the_marks_that_are_read():
    folder, computed = save_reciter("m", " 2"), []
    formats = [x.stem for x in (REPO / "conf/prompt").glob("*.yaml") if x.stem != "chat"]
    for name in formats:
        for protocol in ("generate", "cot"):
            result = run(folder, protocol, {"subset.n_test": 1}, prompt=name)
            assert result.predictions[0]["prediction"] == ("B" if name == "numbers" else None)
            computed.append(result.metrics["n_computed"])
            assert (result.tags["control"] == "true") == (name == "options_only")
    assert computed == [1] * 2 * len(formats)  # a text that was seen would come from the cache
    with pytest.raises(MedqaError, match=r"^skipped: .*no chat template"):
        run(folder, "cot", prompt="chat")


def test_a_base_model_stops_before_its_next_question():
    result = run(save_reciter("m", " C\nQuestion: 4 is D"), "cot", {"subset.n_test": 1})
    assert [(x["reply"], x["finish_reason"]) for x in result.replies] == [(" C", "stop")]


def test_cut_off_replies_are_counted_and_name_the_setting():
    folder = save_reciter("m", " So, we pick C")
    assert run(folder, "cot").metrics["predicted_share_C"] == 1
    result = run(folder, "cot", {"protocol.max_new_tokens": 2})
    assert [result.metrics[x] for x in ("n_cut_off", "n_unanswered", "accuracy")] == [8, 8, 0]
    assert "Raise protocol.max_new_tokens" in result.warnings[0]
    result = run(folder, "cot", {"model.max_length": 12})
    assert [result.metrics[x] for x in ("n_cut_off", "n_truncated", "tokens_generated")] == [
        8,
        8,
        24,
    ]
    assert "filled the window" in result.warnings[0]


def test_a_higher_limit_generates_only_what_was_cut_off(tiny):
    folder = shutil.copytree(tiny(), "m")
    edit_json(Path(folder, "generation_config.json"), eos_token_id=list(range(0, 600, 7)))
    sampled = {"protocol.samples": 3, "protocol.max_new_tokens": 5}
    n_cut = sum(x["finish_reason"] == "length" for x in run(folder, "cot", sampled).replies)
    longer = sampled | {"protocol.max_new_tokens": 12}
    reused, fresh = (run(folder, "cot", longer | {"cache.enabled": x}) for x in (True, False))
    assert 0 < reused.metrics["n_computed"] == n_cut < 24
    assert reused.replies == fresh.replies


def test_a_higher_limit_that_takes_more_of_the_prompt_reuses_nothing():
    def computed(limit):
        keys = {"model.max_length": 40, "protocol.max_new_tokens": limit}
        return run(folder, "cot", keys).metrics["n_computed"]

    folder = save_reciter("m", " C")
    assert [computed(4), computed(10), computed(30)] == [8, 8, 0]  # a quarter of the window is 10


def test_a_local_model_that_writes_nothing_gets_no_accuracy():
    with pytest.raises(MedqaError, match=r"^failed: 8 of the first 8 replies are empty"):
        run(save_reciter("m", "\n"), "generate")


def test_a_reading_says_which_rule_made_it_or_why_there_is_none():
    replies = [
        ("B", "stop", "bare_mark", None),
        ("Hm.\nFinal answer: B", "stop", "final_line", None),
        ("The answer is none of the above.", "stop", "statement", "declined"),
        ("I cannot give medical advice.", "stop", "refusal", "declined"),
        ("Final answer: B or C", "stop", "final_line", "unreadable"),
        ("Hard to say.", "stop", None, "unreadable"),
        ("The first thing to", "length", None, "cut_off"),
        ("", "content_filter", None, "filtered"),
    ]
    ids = [question.item.id for question in smoke_exam().test]
    rows = [
        {"item_id": item_id, "reply": x[0], "finish_reason": x[1]}
        for item_id, x in zip(ids, replies, strict=True)
    ]
    keys = {"model.id": write_jsonl("a.jsonl", rows)}
    result = evaluate("saved", "cot", dataset="demo", subset="smoke", track=False, overrides=keys)
    assert [(x["read_by"], x["no_answer"]) for x in result.replies] == [x[2:] for x in replies]
    names = ("n_unanswered", "n_declined", "n_unreadable", "n_cut_off", "n_filtered")
    assert [result.metrics[x] for x in names] == [6, 2, 2, 1, 1]


def test_a_thinking_block_that_the_template_opens(tiny):
    folder = shutil.copytree(tiny("llama"), "m")
    Path(folder, "chat_template.jinja").write_text(
        CHAT.replace("[assistant]\n", "[assistant]<think>\n")
    )
    one = SHORT | {"subset.n_test": 1}
    thinking, direct = (run(folder, x, one).replies[0] for x in ("cot", "generate"))
    assert (thinking["reply"], bool(thinking["reasoning"])) == ("", True)
    assert (bool(direct["reply"]), direct["reasoning"]) == (True, None)
    with pytest.raises(MedqaError, match=r"^failed: .*on thinking.*Raise protocol.max_new_tokens"):
        run(folder, "cot", SHORT)


def test_a_reply_ends_with_the_templates_turn():
    folder = save_reciter("m", " C<pad>D")
    template = "{% for m in messages %}{{ m.content }}{{ '<pad>' if loop.index > 1 }}{% endfor %}"
    assert run(folder, "generate").replies[0]["reply"] == " CD"
    Path(folder, "chat_template.jinja").write_text(template)
    assert run(folder, "generate").replies[0]["reply"] == " C"


def test_a_new_reader_rereads_and_generates_nothing(tiny, monkeypatch):
    before = run(tiny(), "cot", SHORT)
    monkeypatch.setattr("medqa_exp.protocols.generate.Generate.version", 99)
    monkeypatch.setattr("medqa_exp.protocols.samples.read_reply", lambda *_, **__: Reading(3))
    after = run(tiny(), "cot", SHORT)
    assert (after.metrics["n_computed"], after.metrics["predicted_share_D"]) == (0, 1)
    assert after.tags["identity"] != before.tags["identity"]


def test_keys_that_do_nothing_are_not_in_the_identity(tiny):
    same = [
        {},
        {"protocol.seed": 1},
        {"protocol.temperature": 0},
    ]
    runs = [run(tiny(), "generate", SHORT | keys) for keys in same]
    assert len({x.tags["identity"] for x in runs}) == 1
    assert "protocol.seed" not in runs[1].params
    cells = [["protocol=cot"], ["protocol=cot", "protocol.samples=5"], []]
    cells.append(["protocol=generate", "protocol.temperature=1", "protocol.seed=2"])
    assert [planned_setup(compose(x))["protocol"].label() for x in cells] == [
        *("cot", "cot(samples=5)", "zero_shot", "generate(temperature=1.0, seed=2)")
    ]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("protocol.samples=0", "1 to 1000"),
        ("protocol.samples=3 protocol.temperature=0", "above 0 for samples to differ"),
        ("protocol.temperature=-1", "0 or more"),
        ("protocol.temperature=nan", "0 or more"),
        ("protocol.max_new_tokens=0", "1 or more"),
        ("protocol.raw=true prompt=chat", "protocol.raw for none"),
        ("prompt.cot='{answer}'", "unknown field"),
    ],
)
def test_settings_that_are_refused(overrides, message):
    with pytest.raises(MedqaError, match=message):
        compose(["protocol=cot", *overrides.split()])


def test_an_encoder_is_skipped(tiny):
    with pytest.raises(MedqaError, match=r"^skipped: .*lacks generate\.text"):
        run(tiny("bert"), "generate")


def test_replies_are_tracked_only_on_request_and_survive_resume(tiny, store):
    def cell(**keys):
        keys |= SHORT | {"resume": True, "cache.enabled": False}
        return run(tiny(), "cot", keys, track=True)

    first, again = cell(), cell()
    assert (again.mlflow_run_id, again.replies) == (first.mlflow_run_id, first.replies)
    assert len(list(Path("outputs").rglob("replies.jsonl"))) == 2
    kept = [x.read_bytes() for x in (Path("mlflow.db"), *Path("mlruns").rglob("*.*"))]
    assert not any(b"finish_reason" in content for content in kept)
    shutil.move("outputs", "elsewhere")
    assert "replies.jsonl is no longer in" in " ".join(cell().warnings)
    shutil.rmtree("outputs")
    shutil.move("elsewhere", "outputs")
    tracked = cell(**{"tracking.replies": True})
    assert tracked.tags["engine"] == "resume"
    assert [read_jsonl(x) for x in Path("mlruns").rglob("replies.jsonl")] == [first.replies]
    shutil.rmtree("outputs")
    assert cell().replies == first.replies


def test_a_sweep_through_a_launcher(tiny, store):
    run(tiny(), overrides={"cache.dir": "workers"})  # so only the second cell imports torch
    grid = [
        *on_demo(tiny()),
        "cache.dir=workers",
        "protocol=zero_shot,cot",
        "protocol.max_new_tokens=6",
        "protocol.samples=3",
    ]
    output = cli("-m", *grid, "hydra/launcher=joblib", "hydra.sweep.dir=sweep")
    assert "cot(max_new_tokens=6, samples=3)" in output
    assert "#1: its first reply, to demo-test-0030, reads as" in output
    assert read_jsonl("sweep/1/replies.jsonl") == run(tiny(), "cot", SAMPLED).replies
    assert "protocol.samples" not in results("sweep")[0]["params"]


@pytest.mark.slow
def test_show_prints_what_the_network_reads(tiny):
    shown, read = cli("show", *on_demo(tiny("llama")), "protocol=cot"), []
    with torch.nn.modules.module.register_module_forward_pre_hook(
        lambda layer, x: read.append(x[0][0]) if isinstance(layer, torch.nn.Embedding) else None
    ):
        run(tiny("llama"), "cot", {"subset.n_test": 1, "protocol.max_new_tokens": 1})
    tokenizer = open_model(tiny("llama")).backend.windowed.tokenizer
    assert f"{tokenizer.decode(read[-1])}\n--- {len(read[-1])} tokens. Up to" in shown
