"""`protocol.shots` and `protocol.shuffle` under `generate` and `cot`."""

import pytest
from examinees import asked, exam, knows
from helpers import read_jsonl, run, write_jsonl
from scripted_server import chat, scripted

from medqa_exp import MedqaError, evaluate
from medqa_exp.cli.show import main as show


def served(server, protocol, condition="none", explained=(), **keys):
    rows = read_jsonl(exam(40, "all.jsonl")["dataset.test_file"])
    train = [
        x | {"explanation": f"Because {n}." if n in explained else None} for n, x in enumerate(rows)
    ]
    keys = {f"protocol.{key}": value for key, value in keys.items()}
    keys |= {"model.id": "m", "model.base_url": server.url, **exam(20)}
    keys["dataset.train_file"] = write_jsonl("train.jsonl", train[20:])
    groups = {"dataset": "files", "subset": "full", "condition": condition, "track": False}
    return evaluate("openai", protocol, overrides=keys, **groups)


def examples_in(body):
    """Each example's number, and the model's turn after it."""
    *earlier, _ = body["messages"]
    assert [turn["role"] for turn in earlier] == ["user", "assistant"] * (len(earlier) // 2)
    return [
        (asked({"messages": [x]})[0], y["content"])
        for x, y in zip(earlier[::2], earlier[1::2], strict=True)
    ]


def test_generate_shows_each_examples_letter():
    with scripted(knows) as server:
        found = served(server, "generate", shots=3)
    [examples] = {tuple(examples_in(body)) for body in server.bodies}
    assert [reply for _, reply in examples] == ["ABCD"[case % 4] for case, _ in examples]
    assert (len(examples), found.metrics["shots_mean"], found.accuracy) == (3, 3, 1)


def test_cot_shows_an_explanation_or_else_its_own_reasoning_if_that_was_right():
    def reasons(body):
        case = asked(body)[0]
        return chat(
            f"<think>x</think>I see {case}.\nFinal answer: {'ABCD'[(case + (case % 2)) % 4]}"
        )

    with scripted(reasons) as server:
        found = served(server, "cot", explained=range(20, 40, 3), shots=6)
    examples, tried = examples_in(server.bodies[-1]), [asked(x)[0] for x in server.bodies[:-20]]
    assert len(examples) == 6
    assert any(case % 2 for case in tried)
    for case, reply in examples:
        reasoning = f"Because {case}." if case in range(20, 40, 3) else f"I see {case}."
        assert reply == f"{reasoning}\nFinal answer: {'ABCD'[case % 4]}"
    assert {case for case in tried if case % 2 == 0} == {
        case for case, x in examples if "I see" in x
    }
    with scripted(reasons) as other:
        assert (
            served(other, "cot", shots=6).setup["protocol"].which != found.setup["protocol"].which
        )


def test_a_model_that_solves_too_few_examples():
    with scripted(lambda _: chat("I cannot answer.")) as server:
        with pytest.raises(MedqaError, match="key of none of the 20 train questions"):
            served(server, "cot", shots=2)
        found = served(server, "cot", explained=[25], shots=2)
    assert "key of only 1 of 20 train questions" in found.warnings[0]


@pytest.mark.parametrize("condition", ["none", "shuffled"])
def test_shuffled_votes_go_to_the_option_and_cancel_a_taste_for_one_letter(condition):
    def fond_of_a(body):
        """It says A, unless the right option stands at B or C."""
        right = knows(body)["choices"][0]["message"]["content"]
        return chat(right if right in "BC" else "A")

    with scripted(knows) as server:
        found = served(server, "generate", condition, samples=4, shuffle=True, temperature=0)
        assert all(x["votes"] == [x["answer"]] * 4 for x in found.predictions)
        assert len({line["prediction"] for line in found.replies[:8]}) > 1
        server.answer = fond_of_a
        alone = served(server, "generate", condition).accuracy
        assert (
            alone < 0.9 < served(server, "generate", condition, samples=15, shuffle=True).accuracy
        )


@pytest.mark.parametrize("raw", [False, True])
def test_a_local_model_loses_its_earliest_examples_and_never_the_question(tiny, capsys, raw):
    keys = {"protocol.shots": 12, "protocol.max_new_tokens": 2, "protocol.raw": raw}
    found = run(tiny("llama"), "generate", keys | {"subset.n_test": 2})
    assert (found.metrics["n_shots_dropped"], found.metrics["n_truncated"]) == (2, 0)
    words = [f"model={tiny('llama')}", "dataset=demo", "subset=smoke", "protocol=generate"]
    show([*words, *(f"{key}={value}" for key, value in keys.items())])
    shown, count = capsys.readouterr().out, found.predictions[0]["shots"]
    assert 1 < shown.count("\nQuestion: ") == count + 1
    assert f"without {12 - count} of its examples" in shown
