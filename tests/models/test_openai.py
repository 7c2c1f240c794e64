"""model=openai against a scripted server, which can show every fault."""

import json
import re
import signal
import threading
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import cli, finish, read_jsonl, results, run, scores, start, stored_runs, wait_for
from scripted_server import chat, error, scripted
from services import free_port
from tiny_models import Plain

from medqa_exp import MedqaError, evaluate
from medqa_exp.cli import report

KEY = "sk-not-a-real-key-0123456789"


@pytest.fixture
def served(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    with scripted() as server:
        yield server


def ask(server, protocol="generate", track=False, prompt="reference", **keys):
    keys = {key.replace("_", ".", 1): x for key, x in keys.items()}
    keys = {"model.id": "m", "model.base_url": server.url, "model.retries": 0} | keys
    groups = {"dataset": "demo", "subset": "smoke", "prompt": prompt, "track": track}
    return evaluate("openai", protocol, overrides=keys, **groups)


def command(server, *more):
    model = ["model=openai", "model.id=m", f"model.base_url={server.url}"]
    return [*model, "dataset=demo", "subset=smoke", "protocol=cot", *more]


def letters(result):
    return "".join(line["prediction"] or "-" for line in result.predictions)


def failing_after(n, answer):
    calls = count()
    return lambda _: chat(answer) if next(calls) < n else error(503, "down")


def test_each_sample_is_a_request_with_a_seed_of_its_own(served):
    served.answer = lambda body: chat("ABCD"[body["seed"] % 4])
    result = ask(
        served,
        protocol_samples=3,
        model_extra_body={"top_k": 20},
        prompt="chat",
        prompt_system="Be brief.",
    )
    assert len({body["seed"] for body in served.bodies}) == len(result.replies) == 24
    assert {json.dumps(x | {"seed": 0, "messages": x["messages"][0]}) for x in served.bodies} == {
        '{"model": "m", "messages": {"role": "system", "content": "Be brief."}, '
        '"temperature": 0.7, "seed": 0, "max_tokens": 32, "top_k": 20}'
    }
    assert (result.metrics["tokens_prompt"], result.metrics["tokens_generated"]) == (1200, 72)
    assert served.keys == {f"Bearer {KEY}"}
    assert result.tags["served_as"] == "m-1"


def test_requests_overlap_up_to_the_concurrency(served):
    together, active, seen = threading.Barrier(4, timeout=60), set(), []

    def answer(_):
        active.add(me := threading.get_ident())
        together.wait()
        seen.append(len(active))
        active.remove(me)
        return chat("A")

    served.answer = answer
    assert letters(ask(served, model_concurrency=4)) == "A" * 8
    assert max(seen) == 4


@pytest.mark.parametrize(
    ("answer", "expected", "reasoning"),
    [
        (chat("B", reasoning="Answer: A"), "B", "Answer: A"),
        (chat("B", reasoning_content="Answer: A"), "B", "Answer: A"),
        (chat("<think>Answer: A</think>\nB"), "B", "Answer: A"),
        (chat([{"thinking": [{"text": "Answer: A"}]}, {"text": "B"}]), "B", "Answer: A"),
        (chat(None, "length", reasoning="Answer: A"), None, "Answer: A"),
        (chat(None, refusal="I cannot help."), None, None),
        (chat("B \ud83d"), "B", None),
        (error(400, "Filtered.", param="prompt", code="content_filter"), None, None),
    ],
)
def test_the_forms_of_an_answer(served, answer, expected, reasoning):
    served.answer = lambda _: answer
    result = ask(served, subset_n_test=1)
    assert [(x["prediction"], x["reasoning"]) for x in result.replies] == [(expected, reasoning)]


def test_a_reasoning_model_that_refuses_max_tokens_and_a_temperature(served):
    def answer(body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if "temperature" in body:
            return error(400, "Unsupported value: 'temperature' does not support 0.0.")
        return chat("C")

    served.answer = answer
    for n_computed in (8, 0):
        result = ask(served, model_revision="r")
        assert (letters(result), result.metrics["n_computed"]) == ("C" * 8, n_computed)
        assert "protocol.temperature had no effect" in result.warnings[0]
    assert served.bodies[-1]["max_completion_tokens"] == 32


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (
            error(401, f"Incorrect API key: {KEY}"),
            r"HTTP 401: Incorrect API key: \*\*\*. Check the",
        ),
        (error(404, "No such model"), "No such model. Check model.id"),
        (error(400, "temperature must be at most 2"), "temperature must be at most 2"),
        (error(400, "This model has no chat template"), "protocol.raw=true"),
        (error(500, "Out of memory"), "Out of memory.*resume=true"),
        ((200, "<html>Sign in</html>", {"Content-Type": "text/html"}), "no completion: <html>"),
        ((200, '{"choices": [', {}), "gave no answer"),
        ({"error": {"message": "Upstream failed"}}, "no completion.*Upstream failed"),
        (chat("The answer is A", "abort"), "no completion"),
    ],
)
@pytest.mark.parametrize("protocol", ["generate", "zero_shot"])
def test_a_fault_fails_the_cell_and_sends_no_more(served, answer, message, protocol):
    served.answer = lambda _: answer
    with pytest.raises(MedqaError, match=f"^failed: .*{message}"):
        ask(served, protocol, model_concurrency=1)
    assert len(served.bodies) <= 2


def test_a_wrong_address(served):
    with pytest.raises(MedqaError, match=r"ConnectError.*Check model\.base_url"):
        ask(served, model_base_url=f"http://127.0.0.1:{free_port()}/v1", model_retries=50)
    with pytest.raises(MedqaError, match="usually ends in /v1"):
        ask(served, model_base_url=served.url.removesuffix("/v1"))


def test_a_name_that_the_server_does_not_list(served):
    with pytest.raises(MedqaError, match=r"answers to any name.*lists m\."):
        ask(served, model_id="typo")
    assert "Question" not in str(served.bodies)
    served.answer = lambda x: chat("A") if x["model"] == "alias" else error(404, "No such model")
    assert letters(ask(served, model_id="alias")) == "A" * 8
    with pytest.raises(MedqaError, match=r"No such model.*lists m\."):
        ask(served, model_id="typo")


def test_questions_reach_no_other_address(served, monkeypatch):
    with scripted() as other:
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        monkeypatch.delenv("NO_PROXY", raising=False)
        assert letters(ask(served)) == "B" * 8
        served.answer = lambda _: (307, {}, {"Location": other.url + "/chat/completions"})
        with pytest.raises(MedqaError, match="Redirects are not followed"):
            ask(served)
        assert other.bodies == []


def test_retry_after_is_waited_for(served):
    times = []

    def answer(_):
        times.append(time.monotonic())
        return chat("D") if times[1:] else error(429, "Slow down", {"Retry-After": "1"})

    served.answer = answer
    assert letters(ask(served, subset_n_test=1, model_retries=1)) == "D"
    assert times[1] - times[0] >= 1  # the client's own first pause is half of that


def test_a_request_that_hangs(served):
    served.answer = lambda _, never=threading.Event(): never.wait(30) or chat("A")  # noqa: B008
    with pytest.raises(MedqaError, match=r"ReadTimeout.*model\.timeout"):
        ask(served, model_timeout=0.2)


def test_replies_are_reused_only_with_a_revision_or_resume(served):
    def cost(**keys):
        served.bodies.clear()
        ask(served, **keys)
        return len(served.bodies)

    assert [cost(), cost(), cost(resume=True, model_concurrency=2)] == [8, 8, 0]
    assert [cost(model_revision=x) for x in ("1", "1", "2")] == [8, 0, 8]
    assert cost(model_revision="1", model_extra_body={"top_p": 0.5}) == 8
    assert [cost(model_revision="1", protocol_samples=n) for n in (2, 3)] == [16, 8]
    with scripted(lambda _: chat("C")) as other:
        assert letters(ask(other, model_revision="1")) == "C" * 8


def test_resume_continues_the_latest_run_and_not_one_of_older_weights(served, store):
    assert letters(ask(served, track=True)) == "B" * 8
    for answers in (0, 3):
        served.answer = failing_after(answers, "C")
        with pytest.raises(MedqaError, match="HTTP 503"):
            ask(served, track=True, model_concurrency=1)
        if not answers:  # a run that got nothing has lost nothing
            assert letters(ask(served, resume=True)) == "B" * 8
    served.answer = lambda _: chat("D")
    assert letters(ask(served, track=True, resume=True)) == "CCCDDDDD"


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_after_a_kill_resume_pays_only_for_what_is_missing(served, store, ending):
    calls, released = count(), threading.Event()
    served.answer = lambda _: (
        chat(f"Final answer: B. {KEY}") if next(calls) < 5 or released.wait(300) else None
    )
    env, stored = {"OPENAI_API_KEY": KEY}, Path("xdg/medqa_exp/cache-v1.sqlite")
    process = start(*command(served, "cache.dir=xdg/medqa_exp"), env=env)
    wait_for(
        lambda: (
            len(served.bodies) == 8 and stored.exists() and stored.read_bytes().count(b"Final") >= 5
        )
    )
    wait_for(lambda: not stored.with_name("cache-v1.sqlite-journal").exists())
    process.send_signal(ending)
    finish(process, -9 if ending == signal.SIGKILL else 130)
    released.set()
    output = cli(
        *command(served, "cache.dir=xdg/medqa_exp", "resume=true", "tracking.replies=true"), env=env
    )
    assert len(served.bodies) == 11
    assert f"Questions are sent to {served.url}" in output
    assert sorted(x.status for x in stored_runs()) == ["FINISHED", "KILLED"]
    assert len(read_jsonl(next(Path("outputs").rglob("replies.jsonl")))) == 8
    assert KEY not in output
    assert [x for x in Path().rglob("*") if x.is_file() and KEY.encode() in x.read_bytes()] == []


@pytest.mark.slow
def test_show_prints_what_is_sent(served):
    shown = cli("show", *command(served, "protocol.temperature=0.5"))
    assert served.bodies == []
    ask(served, "cot", subset_n_test=1, protocol_temperature=0.5)
    assert f"POST {served.url}/chat/completions" in shown
    assert [json.loads(shown[shown.index("{") :])] == served.bodies


@pytest.mark.parametrize(
    "setting", [f"+model.api_key={KEY}", f"model.base_url=http://me:{KEY}@localhost/v1"]
)
def test_a_key_on_the_command_line_is_refused_before_it_is_written(served, store, setting):
    output = cli(*command(served), setting, status=1)
    assert "OPENAI_API_KEY" in output
    assert KEY not in output
    assert results() == list(Path().rglob("*.yaml")) == []


def echoing(plain, offsets=True):
    """As vLLM answers, or without offsets as SGLang does, from a real network."""

    @torch.no_grad()
    def answer(body):
        ids = plain.tokenizer(body["prompt"])["input_ids"]
        log_probs = plain.network(torch.tensor([ids])).logits[0].log_softmax(-1)
        ids.append(log_probs[-1].argmax().item())
        tokens = [plain.tokenizer.decode([x]) for x in ids]
        values = [None, *(log_probs[i, x].item() for i, x in enumerate(ids[1:]))]
        places = np.cumsum([0, *map(len, tokens[:-1])]).tolist() if offsets else [-1] * len(ids)
        logprobs = {"tokens": tokens, "token_logprobs": values, "text_offset": places}
        return {"choices": [{"logprobs": logprobs}], "usage": {"completion_tokens": 1}}

    return answer


@pytest.mark.parametrize(
    ("kind", "protocol"), [("gpt2", "zero_shot"), ("llama", "cloze"), ("llama", "few_shot")]
)
def test_likelihoods_equal_the_local_ones(served, tiny, kind, protocol):
    served.answer = echoing(Plain(tiny(kind)), offsets=kind == "gpt2")
    found = ask(served, protocol, protocol_shots=1, model_concurrency=1)
    expected = run(tiny(kind), protocol, {"protocol.shots": 1})
    np.testing.assert_allclose(scores(found), scores(expected), atol=1e-3)


@pytest.mark.parametrize(
    "answer",
    [
        {"choices": [{"text": " six", "logprobs": None}]},
        {"choices": [{"logprobs": {"content": [{"token": " six", "logprob": -1.0}]}}]},
        {"choices": [{"logprobs": {"tokens": [" six"], "token_logprobs": [-1.0]}}]},
        error(400, "echo and logprobs cannot be combined"),
        error(404, "This is a chat model"),
    ],
)
def test_likelihoods_are_skipped_without_an_echo(served, answer):
    served.answer = lambda body: answer if "prompt" in body else chat("Hello")
    with pytest.raises(MedqaError, match=r"^skipped: m lacks score\.options: in a trial"):
        ask(served, "zero_shot")
    assert "Question" not in str(served.bodies)


def test_an_echo_that_is_one_token_short_is_skipped(served, tiny):
    """llama-cpp-python's, for a model without a start token: each value is its neighbour's."""

    def shifted(body, honest=echoing(Plain(tiny()))):  # noqa: B008
        logprobs = (answer := honest(body))["choices"][0]["logprobs"]
        del logprobs["tokens"][-1], logprobs["token_logprobs"][1]
        return answer

    served.answer = shifted
    with pytest.raises(MedqaError, match=r"^skipped: .*in a trial"):
        ask(served, "zero_shot")


def test_no_score_is_made_up(served, tiny):
    honest = served.answer = echoing(Plain(tiny()))
    for prompt, why in (("trailing_space", "spans"), ("chat", "chat turns")):
        with pytest.raises(MedqaError, match=f"^skipped: .*{why}"):
            ask(served, "zero_shot", prompt=prompt, model_concurrency=1)

    def without_d(body):
        answer = honest(body)
        if re.search(": D$", body["prompt"]):
            answer["choices"][0]["logprobs"]["token_logprobs"][-2] = -9999.0
        return answer

    served.answer = without_d
    with pytest.raises(MedqaError, match=r"^failed: .*did not return"):
        ask(served, "zero_shot", model_concurrency=1)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("model_base_url", "localhost:8000", "such as http://"),
        ("model_base_url", "https://host/v1?key=1", "no password or query"),
        ("model_extra_body", {"n": 5}, "protocol.samples does"),
        ("model_extra_body", "top_p=1", "a mapping"),
        ("model_concurrency", 0, "1 to 1000"),
        ("model_dtype", "float16", "not a setting"),
    ],
)
def test_settings_that_are_refused(served, key, value, message):
    with pytest.raises(MedqaError, match=message):
        ask(served, **{key: value})


def test_the_report_spells_out_a_served_revision(served, store, capsys):
    for revision in ("2026-12-01", "2026-12-24", None):
        ask(served, track=True, model_revision=revision)
    report.main(["--no-comparisons"])
    rows = re.findall(r"\* +m \[model_revision=(\S+)\] +(\S+)", capsys.readouterr().out)
    assert sorted(rows) == [(x, x) for x in ("2026-12-01", "2026-12-24", "unpinned")]
