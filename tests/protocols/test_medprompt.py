"""Nearest examples, and Medprompt's steps together."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from examinees import asked, exam, knows
from helpers import cli, open_model, read_jsonl, results, smoke_exam, write_jsonl
from scripted_server import chat, scripted

from medqa_exp import MedqaError, evaluate
from medqa_exp.cli.show import main as show

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TEST, TRAIN = range(8), range(8, 300)


def vector(case):
    draw = random.Random(case)
    length = draw.uniform(0.1, 10)  # so that a dot product would rank otherwise
    return [length * draw.gauss(0, 1) for _ in range(4)]


def embeds(body):
    cases = [int(re.search(r"\d+", text)[0]) for text in body["input"]]
    rows = [{"index": n, "embedding": vector(case)} for n, case in enumerate(cases)]
    return {"model": "e-1", "data": rows[::-1]}


def by_cosine(case):
    def cosine(other):
        a, b = vector(case), vector(other)
        return np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)

    return sorted(TRAIN, key=cosine, reverse=True)


def reasons(body):
    """Wrong on every third case."""
    case, mark = asked(body)[0], knows(body)["choices"][0]["message"]["content"]
    return chat(
        f"I see {case}.\nFinal answer: {mark if case % 3 else 'ABCDA'['ABCD'.index(mark) + 1]}"
    )


def settings(model, embedder):
    rows = read_jsonl(exam(300, "all.jsonl")["dataset.test_file"])
    keys = {"dataset.train_file": write_jsonl("train.jsonl", rows[8:]), **exam(8)}
    keys |= {"model.id": "m", "model.base_url": model.url}
    return keys | {"embedder.id": "e", "embedder.base_url": embedder.url, "embedder.retries": 0}


def medprompt(model=reasons, embedder=embeds, more=None):
    groups = {"dataset": "files", "subset": "full", "embedder": "openai", "track": False}
    with scripted(model) as ours, scripted(embedder, "e") as theirs:
        keys = settings(ours, theirs) | (more or {})
        return evaluate("openai", "medprompt", overrides=keys, **groups), ours.bodies, theirs.bodies


def examples_in(body):
    return [int(re.search(r"I see (\d+)", x["content"])[1]) for x in body["messages"][1::2]]


def test_its_examples_are_the_nearest_that_the_model_solves():
    result, bodies, embedded = medprompt()
    expected = {case: [x for x in by_cosine(case) if x % 3][:5] for case in TEST}
    votes = [body for body in bodies if asked(body)[0] in TEST]
    assert len(votes) == 8 * 5
    assert all(examples_in(body) == expected[asked(body)[0]][::-1] for body in votes)
    assert len({str(asked(body)[1]) for body in votes}) > 30  # shuffled
    needed = {x for y in TEST for x in by_cosine(y)[: by_cosine(y).index(expected[y][-1]) + 1]}
    assert sorted(asked(x)[0] for x in bodies if x not in votes) == sorted(needed)
    assert result.metrics["tokens_generated_examples"] == 3 * len(needed)
    for line in result.predictions:
        cases = expected[int(line["item_id"][-4:])][::-1]
        assert line["examples"] == [f"files-train-{case - 8:05d}" for case in cases]
    assert (result.accuracy, result.tags["protocol_label"]) == (5 / 8, "medprompt")
    assert not any(re.search(r"drug \d", text) for body in embedded for text in body["input"])


def test_a_ranking_goes_on_beyond_its_first_places():
    far = set(by_cosine(0)[-5:])
    _, bodies, _ = medprompt(
        lambda x: reasons(x) if asked(x)[0] not in TRAIN else solves_only(far, x)
    )
    assert {frozenset(examples_in(x)) for x in bodies if asked(x)[0] in TEST} == {frozenset(far)}


def test_a_limit_that_cuts_off_the_reasoning_stops_the_search_early():
    cases = []

    def rambles(body):
        cases.append(asked(body)[0])
        return chat("Step 1: the patient", "length")

    with pytest.raises(MedqaError, match=r"were cut off.*Raise protocol\.max_new_tokens"):
        medprompt(rambles)
    assert 40 <= len(cases) < len(TRAIN)


def solves_only(cases, body):
    case, mark = asked(body)[0], knows(body)["choices"][0]["message"]["content"]
    return chat(f"I see {case}.\nFinal answer: {mark}" if case in cases else "No idea, sorry.")


def demo(tiny, train=None, embedder=None, **more):
    keys = {"protocol.shots": 3, "protocol.select": "nearest", "protocol.max_new_tokens": 2}
    keys |= {"dataset.train_file": train} if train else {}
    groups = {"dataset": "demo", "subset": "smoke", "track": False}
    groups["embedder"] = embedder or tiny("bert")
    return evaluate(tiny("llama"), "generate", overrides=keys | more, **groups)


def test_a_local_embedder_against_a_plain_computation(tiny):
    result, whole, encoder = demo(tiny), smoke_exam(), open_model(tiny("bert"))

    def unit(question):
        [found] = encoder.embed([question.item.question]).vectors
        return found / np.linalg.norm(found)

    for line, question in zip(result.predictions, whole.test, strict=True):
        nearest = sorted(whole.train, key=lambda x, own=question: unit(x) @ unit(own))[-3:]
        assert line["examples"] == [x.item.id for x in nearest][3 - line["shots"] :]
    assert demo(tiny, **{"subset.n_test": 1}).predictions == result.predictions[:1]
    others = [demo(tiny, embedder=tiny("bert", 1)), result]
    assert len({x.tags["identity"] for x in others}) == 2


def test_no_copy_of_a_test_question_is_its_example(tiny):
    whole, target = smoke_exam(), smoke_exam().test[0]
    rows = [
        {"question": text, "options": one.item.options, "answer": "ABCD"[one.answer]}
        for one, text in [
            (target, target.item.question.upper()),
            (target, target.item.question.replace(" ", " , ", 1) + " Choose one."),
            *((one, one.item.question) for one in whole.train[:4]),
        ]
    ]
    result = demo(tiny, write_jsonl("train.jsonl", rows), **{"protocol.shots": 5})
    assert min(result.predictions[0]["examples"]) > "demo-train-00001"
    assert any("demo-train-00001" in line["examples"] for line in result.predictions[1:])
    assert f"never their examples: {target.item.id}." in str(result.warnings)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda _: {"data": [{"index": 0, "embedding": [1.0]}]}, "one vector of numbers for each"),
        (lambda x: {"data": [{"index": n, "embedding": "AAA="} for n in range(16)]}, "numbers"),
        (lambda _: (404, {}, {}), "Check embedder.id, and embedder.base_url"),
    ],
)
def test_a_server_that_gives_no_vectors(answer, message):
    with pytest.raises(MedqaError, match=f"^failed: The embedder: .*{message}"):
        medprompt(embedder=answer)


def test_the_probe_takes_no_servers_vectors():
    keys = {"model.id": "e", "model.base_url": "http://127.0.0.1:9/v1"}
    with pytest.raises(MedqaError, match=r"^skipped: .*how it pools"):
        evaluate("openai", "probe", dataset="demo", overrides=keys, track=False)


def test_one_sweep_gives_the_ablation(store):
    with scripted(reasons) as model, scripted(embeds, "e") as embedder:
        keys = [f"{key}={value}" for key, value in settings(model, embedder).items()]
        groups = ["model=openai", "embedder=openai", "dataset=files"]
        output = cli("experiment=medprompt_ablation", *groups, *keys)
    assert f"train questions without their options are sent to {embedder.url}." in output
    assert len(model.bodies) == len({json.dumps(body) for body in model.bodies})
    steps = [
        "generate",
        "generate(shots=5)",
        "cot(shots=5)",
        "cot(shots=5, select=nearest)",
        "medprompt",
    ]
    assert set(steps) <= {x["tags"]["protocol_label"] for x in results()}
    cli("report", "--json", "report.json")
    [board] = json.loads(Path("report.json").read_text())["boards"]
    [contrast] = [x for x in board["contrasts"] if x["axis"] == "protocol"]
    assert set(steps) <= {contrast["baseline"], *(x["value"] for x in contrast["comparisons"])}


def test_show_takes_the_examples_from_the_cache(tiny, capsys):
    keys = ["protocol.shots=3", "protocol.select=nearest", "dataset=demo", "subset=smoke"]
    words = [f"model={tiny('llama')}", f"embedder={tiny('bert')}", "protocol=generate", *keys]
    show(words)
    assert "[one of the nearest train questions]" in capsys.readouterr().out
    nearest = demo(tiny).predictions[0]["examples"][-1]
    show(words)
    [question] = [one.item.question for one in smoke_exam().train if one.item.id == nearest]
    assert question in capsys.readouterr().out
