"""A back end and a protocol from outside the package: the very ones that the docs show."""

import json
import re
import sys
from pathlib import Path

import pytest
from helpers import REPO, cli, read_jsonl, results, scores, smoke_exam, stored_runs
from scripted_server import chat, scripted

from medqa_exp import MedqaError, evaluate
from medqa_exp.config.compose import compose


@pytest.fixture(autouse=True)
def examples(monkeypatch, own_folder):
    page = (REPO / "docs/how-to/extending.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    forget()


def forget():
    for name in ("my_model", "my_protocol", "my_condition", "my_metrics"):
        sys.modules.pop(name, None)


def edit(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new))
    forget()


def run(protocol="zero_shot", metric="reference", **overrides):
    where = {"dataset": "demo", "subset": "smoke", "config_dir": "my-conf", "track": False}
    return evaluate("overlap", protocol, metric=metric, overrides=overrides, **where)


def words_shared():
    return [
        [len({*x.lower().split()} & {*one.item.question.lower().split()}) for x in one.item.options]
        for one in smoke_exam().test
    ]


@pytest.mark.slow
def test_they_run_in_a_sweep_and_reach_the_report(tiny, store):
    grid = ["dataset=demo", "subset=smoke", f"model=overlap,{tiny()}", "-m", "metric=full"]
    grid += ["--config-dir", "my-conf", "protocol=zero_shot,abstain,probe", "protocol.margin=0.2"]
    output = cli(*grid, "model.weight=2")
    assert [x["status"] for x in results()] == ["finished"] * 2 + ["skipped"] + ["finished"] * 3
    plain, abstaining, _, theirs, *_ = results()
    assert {"model.weight": "2.0", "model._target_": "my_model.Overlap"}.items() <= {
        *plain["params"].items()
    }
    assert not {"model.weight", "protocol.margin"} & theirs["params"].keys()
    assert abstaining["tags"]["protocol_label"] == "abstain(margin=0.2)"
    open_ones = int(abstaining["metrics"]["n_unanswered"])
    assert 0 < open_ones < 8
    lines = read_jsonl(next(Path("outputs").glob("*/1/predictions.jsonl")))
    assert [x["prediction"] for x in lines].count(None) == open_ones
    assert f"{open_ones} test questions got no answer" in output
    assert [run.status for run in stored_runs()] == ["FINISHED"] * 5

    report = cli("report", "--json", "r.json", "--html", "r.html", "--csv", "r.csv")
    assert f"{open_ones} test questions got no answer" in report
    [board] = json.loads(Path("r.json").read_text())["boards"]
    [entry] = [x for x in board["entries"] if x["run_id"] == abstaining["mlflow_run_id"]]
    assert entry["predicted_shares"]["none"] == open_ones / 8
    assert sum(entry["predicted_shares"].values()) == 1
    assert 'class="none"' in Path("r.html").read_text()
    shown = cli("show", "--config-dir", "my-conf", "dataset=demo", "model=overlap")
    assert '"continuations"' in shown


def test_the_scores_are_the_back_ends_and_the_cache_wraps_it():
    first, again = run(metric="mine"), run()
    expected = [[0.5 * n - 99 for n in counts] for counts in words_shared()]
    assert scores(first) == scores(again) == expected
    assert [x.metrics["n_computed"] for x in (first, again)] == [8, 0]
    assert first.accuracy <= first.metrics["top_two"]
    assert (first.model, first.tags["training_overlap"]) == ("overlap", "unknown")


def test_keys_code_and_version_are_in_the_identity_and_the_cache_key():
    runs = [run(), run(**{"model.weight": 3})]
    edit("my_model.py", "- 99", "- 9")
    runs.append(run())
    assert [x.metrics["n_computed"] for x in runs] == [8, 8, 8]
    runs += [run("abstain"), run("abstain", **{"protocol.margin": 1})]
    edit("my_protocol.py", ">= self", "> self")
    runs.append(run("abstain"))
    sys.modules["my_protocol"].Abstain.version = 2
    runs.append(run("abstain"))
    assert len({x.tags["identity"] for x in runs}) == len(runs)
    assert run("abstain", **{"protocol.margin": 0.5}).tags["identity"] == runs[-1].tags["identity"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model=overlap", "model.wieght=1"], "model.wieght is not a setting. Known keys: weight"),
        (["model=overlap", "model.dtype=float16"], "model.dtype is not a setting"),
        (["model=overlap", "model.weight=heavy"], "model.weight='heavy'.*converted to Float"),
        (["model=gpt2", "model.weight=1"], "model.weight is not a setting"),
        (["protocol=abstain", "+protocol.margn=1"], "Known keys: margin"),
        (["model=overlap", "model._target_=my_model.Gone"], "cannot be imported"),
        (["model=overlap", "model._target_=json.JSONDecoder"], "is no dataclass"),
        (["model=overlap", "model._target_=my_protocol.Abstain"], "lacks `open`"),
    ],
)
def test_a_mistake_is_named(overrides, message):
    with pytest.raises(MedqaError, match=message):
        compose(overrides, "my-conf")


def test_a_key_mistyped_in_the_file_is_named():
    edit("my-conf/model/overlap.yaml", "weight:", "wait:")
    with pytest.raises(MedqaError, match=r"model\.wait is not a setting"):
        run()


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("my_model.py", "enumerate(requests)", "enumerate(requests[1:])", "left 1 of 8 inputs out"),
        ("my_model.py", "for x in shared]", "for x in shared[1:]]", "one score for each contin"),
        ("my_model.py", "- 99", "- 1e999", "not finite"),
        ("my_protocol.py", "scores=[reply.log_probs", "scores=[[0, 1]", "each option"),
        ("my_protocol.py", "scores=[reply.log_probs", "scores=[[-1e999] * 4", "not finite"),
        ("my_protocol.py", "in ranked]", "in ranked[1:]]", "`answered` does not have an entry"),
    ],
)
def test_answers_that_do_not_fit_the_questions_fail_the_cell(file, old, new, message):
    edit(file, old, new)
    with pytest.raises(MedqaError, match=f"failed: .*{message}"):
        run("abstain")


def test_the_condition_changes_what_the_model_sees():
    with scripted(lambda _: chat("A")) as server:
        keys = {"model.id": server.names[0], "model.base_url": server.url}
        where = {"dataset": "demo", "subset": "smoke", "config_dir": "my-conf", "track": False}
        result = evaluate("openai", "generate", condition="urgent", overrides=keys, **where)
    asked = [body["messages"][-1]["content"] for body in server.bodies]
    for one in smoke_exam().test:
        assert sum(f"Quick, there is no time! {one.item.question}" in x for x in asked) == 1
    assert result.params["condition"] == "urgent"
