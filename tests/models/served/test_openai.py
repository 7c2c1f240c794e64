"""model=openai against a scripted server, which can show every fault."""

import json
import re
import threading
import time
from pathlib import Path

import pytest
from helpers import cli, results
from scripted_server import KEY, ask, chat, command, error, letters, scripted
from services import free_port

from medqa_exp import MedqaError
from medqa_exp.cli import report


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
        '"temperature": 0.7, "seed": 0, "max_tokens": 32, '
        '"chat_template_kwargs": {"enable_thinking": false, "thinking": false}, "top_k": 20}'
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


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (
            error(401, f"Incorrect API key: {KEY}"),
            r"HTTP 401: Incorrect API key: \$OPENAI_API_KEY. Check the",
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
    assert times[1] - times[0] >= 1


def test_a_request_that_hangs(served):
    served.answer = lambda _, never=threading.Event(): never.wait(30) or chat("A")  # noqa: B008
    with pytest.raises(MedqaError, match=r"ReadTimeout.*model\.timeout"):
        ask(served, model_timeout=0.2)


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
    report.main(["--no-comparisons", "--all"])
    rows = re.findall(r"\d +m \[model_revision=(\S+)\] +(\S+)", capsys.readouterr().out)
    assert sorted(rows) == [(x, x) for x in ("2026-12-01", "2026-12-24", "unpinned")]
