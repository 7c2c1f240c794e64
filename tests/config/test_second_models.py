"""`judge` and `embedder` as config groups, and as parts of a run's record."""

from pathlib import Path

import pytest
from examinees import exam, judges, speaks, with_judge
from helpers import cli, results, stored_runs
from scripted_server import KEY, scripted

from medqa_exp import MedqaError, evaluate
from medqa_exp.config.compose import compose

SERVED = ["model=openai", "model.id=m", "model.base_url=http://h:1/v1", "protocol=cot"]
FREE = "protocol=cot condition=no_options judge=gpt2"
JUDGE = ["judge=openai", "judge.id=j", "judge.base_url=http://h:2/v1"]


def test_it_takes_any_option_of_the_model_group():
    model = compose(["model=qwen3_8b"]).model
    judge = compose(["protocol=cot", "judge=qwen3_8b"]).second_models["judge"]
    assert (judge.used, judge.preset) == (model.used, "qwen3_8b")
    assert compose(["protocol=cot", "judge=org/name"]).second_models["judge"].id == "org/name"
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/tuned.yaml").write_text("id: ./tuned\nmax_length: 99\n")
    embedder = compose(["protocol=medprompt", "embedder=tuned"], "mine").second_models["embedder"]
    assert (embedder.id, embedder.used["max_length"], embedder.preset) == ("./tuned", 99, "tuned")


def test_there_is_none_by_default():
    assert compose(["protocol=cot", "judge=none"]) == compose(["protocol=cot"])
    assert "judge" not in compose(["protocol=cot"]).as_config()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("judge=gpt2", "judge would have no effect"),
        ("protocol=cot embedder=minilm", "embedder would have no effect"),
        ("protocol=cot protocol.select=nearest", "add protocol.shots"),
        ("protocol=cot protocol.shots=1 protocol.select=near", "first or nearest"),
        ("protocol=medprompt", "add embedder=minilm"),
        ("protocol=cot condition=no_options", "add judge=NAME"),
        (f"{FREE} prompt.cot='{{letters}}'", "Set condition.cot in its place"),
        (f"{FREE} condition.generate='{{question}}'", "not read under cot"),
        ("protocol=cot judge=none judge.id=x", "judge.id would have no effect"),
        ("protocol=cot judge=openai judge.id=x", "judge.base_url needs a value"),
        ("protocol=cot judge=hf", "judge.id needs a value"),
        ("protocol=cot judge=gpt2 judge.colour=red", "judge.colour is not a setting"),
        ("protocol=cot judge=gpt2 judge.dtype=int3", "judge.dtype='int3'"),
        ("protocol=cot judge=gpt2 judge.max_new_tokens=many", "judge.max_new_tokens='many'"),
        ("protocol=cot judge=gpt2 judge.trained_on=MedQA", "only the model gets the flag"),
        ("protocol=cot judge=gpt2 judge.template='{options}'", "lacks {reply}"),
        ("protocol=cot judge=gpt2 judge.template='{answer}'", "unknown field {answer}"),
        ("protocol=cot judge=saved judge.id=x.csv", "cannot be the judge"),
        (
            "protocol=cot judge=openai judge.id=j judge.base_url=http://u:pw@h",
            "no password.*judge.api_key_",
        ),
        (" ".join([*SERVED, *JUDGE, "+judge.extra_body.api_key=sk-1"]), "takes no secret"),
    ],
)
def test_mistakes(words, message):
    with pytest.raises(MedqaError, match=message):
        compose(words.split())


def test_one_key_goes_to_two_addresses_only_if_both_name_it(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    named = [f"{role}.api_key_variable=OPENAI_API_KEY" for role in ("model", "judge")]
    for some in ([], named[:1], named[1:]):
        with pytest.raises(MedqaError, match="would be sent to h:1 and to h:2"):
            compose([*SERVED, *JUDGE, *some])
    for some in (named, ["judge.api_key_variable=null"], ["judge.base_url=http://h:1/v1"]):
        assert compose([*SERVED, *JUDGE, *some]).second_models


def words(model, judge):
    keys = with_judge(model, judge) | exam(12)
    groups = ["model=openai", "dataset=files", "subset=full", "protocol=generate"]
    return [*groups, *(f"{key}={value}" for key, value in keys.items())]


def test_a_sweep_sends_each_address_its_own_texts_and_key(store):
    env = {"OPENAI_API_KEY": KEY, "JUDGE_KEY": "the-judges-secret", "GATE": "the-gates-secret"}
    keys = ["judge.api_key_variable=JUDGE_KEY", 'judge.extra_body={token:"${oc.env:GATE}"}']
    with scripted(speaks) as model, scripted(judges, "j") as judge:
        grid = ["-m", "judge=none,openai", "condition=none,no_options"]
        output = cli(*grid, *words(model, judge), *keys, env=env)
    assert (model.keys, judge.keys) == ({f"Bearer {KEY}"}, {"Bearer the-judges-secret"})
    assert f"Questions are sent to {model.url}.\n" in output
    assert f"the model's replies, but never the answer key, are sent to {judge.url}.\n" in output
    assert [x["status"] for x in results()] == ["finished", "skipped", "finished", "finished"]
    assert [x["tags"]["variant"] for x in results()] == ["judge=none"] * 2 + ["judge=openai"] * 2
    assert len({x["tags"].get("identity") for x in results()}) == 4
    assert len(model.bodies) == 24
    stored = b"".join(x.read_bytes() for x in Path().rglob("*") if x.is_file())
    assert not any(secret.encode() in stored for secret in env.values())


def test_a_new_judge_reads_the_cached_replies_and_resume_asks_nobody(store):
    with scripted(speaks) as model, scripted(judges, "j") as judge:
        judge.names.append("k")
        command = [*words(model, judge), "judge=openai", "condition=no_options", "resume=true"]
        counts = []
        for more in ([], ["judge.id=k"], [], ["judge.max_new_tokens=9"]):
            cli(*command, *more)
            counts.append((len(model.bodies), len(judge.bodies)))
    assert counts == [(12, 16), (12, 32), (12, 32), (12, 48)]
    assert len({run.tags["identity"] for run in stored_runs()}) == len(stored_runs()) == 3


@pytest.mark.parametrize("copy", ["outputs/*", "mlruns/*/*/artifacts"])
def test_a_replay_contacts_the_judge_only_if_its_address_is_typed(store, copy):
    with scripted(speaks) as model, scripted(judges, "j") as judge:
        cli(*words(model, judge), "judge=openai", "condition=no_options")
        [folder] = Path().glob(copy)
        replay = ["--config-path", folder, f"model.base_url={model.url}"]
        assert "gets the questions and the replies" in cli(*replay, status=1)
        assert len(judge.bodies) == 16
        assert "same identity. 12 of 12" in cli(*replay, f"judge.base_url={judge.url}")


def test_a_replay_with_local_second_models_and_an_idle_one(store, tiny):
    models = [f"model={tiny('llama')}", f"judge={tiny('llama', 8)}", f"embedder={tiny('bert')}"]
    keys = ["protocol.shots=1", "protocol.select=nearest", "protocol.max_new_tokens=2"]
    keys += ["judge.max_new_tokens=2", "subset.n_test=2", "dataset=demo"]
    cli("-m", "protocol=generate,zero_shot", *models, *keys)
    for folder in sorted(Path("outputs").glob("*/[01]")):
        assert "same identity. 2 of 2" in cli("--config-path", folder)


def test_a_judge_that_cannot_write_fails_before_the_model_is_asked(store, tiny):
    with scripted(speaks) as model:
        served = ["model=openai", "model.id=m", f"model.base_url={model.url}", "protocol=cot"]
        output = cli(*served, "dataset=demo", f"judge={tiny('bert')}", status=1)
    assert ("writes no text, so take another judge" in output, model.bodies) == (True, [])


def test_an_option_among_the_overrides_names_its_argument():
    with pytest.raises(MedqaError, match="Pass judge= as an argument"):
        evaluate("gpt2", "cot", overrides={"judge": "gpt2"})
