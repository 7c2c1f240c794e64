"""Repeating a run from its saved config."""

import json
import shlex
import shutil
import tarfile
from contextlib import chdir
from pathlib import Path

import hydra
import pytest
import yaml
from helpers import DEMO, REPO, cli, results, run
from hub_stand_in import COMMIT
from scripted_server import command, scripted

from medqa_exp import MedqaError
from medqa_exp.config.compose import _own_hydra, compose, new_command, with_search_path
from medqa_exp.config.settings import to_settings
from medqa_exp.setup import Setup
from medqa_exp.sweep import replay
from medqa_exp.sweep.consent import NotRepeated
from medqa_exp.tracking.artifacts import with_setup
from medqa_exp.tracking.result import read_result


@pytest.fixture
def repeat(empty_store, tmp_path_factory):
    """The command in a new folder: its output, and its result."""

    def repeated(folder, *more, status=0):
        config = Path(folder).absolute()
        with chdir(tmp_path_factory.mktemp("colleague")):
            shutil.copy(empty_store, ".")
            output = cli("--config-path", config, "--config-name", "config", *more, status=status)
            return output, [*results(), None][0]

    return repeated


def settings_of(folder, *overrides):
    new_command()
    replay.register(replay.saved_run(str(folder), "config"), overrides)
    with _own_hydra():
        config = hydra.compose(replay.NAME, with_search_path(overrides), return_hydra_config=True)
    return to_settings(config, config.hydra)


def alone(config, folder):
    """As downloaded from MLflow's UI."""
    Path(folder).mkdir()
    return Path(shutil.copy(config, folder)).parent


def test_both_configs_repeat_the_run_in_another_folder(tiny, empty_store, repeat):
    shutil.copytree(tiny("llama"), "project/run1/checkpoint-5")
    shutil.copytree(DEMO, "project/data")
    shutil.copy(empty_store, "project")
    with chdir("project"):
        files = [f"dataset.{x}_file=data/{x}.jsonl" for x in ("dev", "train")]
        method = ["protocol=few_shot", "protocol.shots=1", "prompt=chat", r"prompt.system='\${x}'"]
        subset = ["subset=smoke", "subset.pool=dev", "hydra.run.dir=out", "resume=true"]
        cli("dataset=files", *files, "model=run1/checkpoint-5", *method, *subset)
    first = read_result(Path("project/out"))
    assert first.params["prompt.system"] == "${x}"
    downloaded = alone(next(Path("project/mlruns").rglob("config.yaml")), "downloads")
    _, again = repeat(downloaded)
    assert (again["tags"]["identity"], again["model"]) == (first.tags["identity"], first.model)
    Path("project").rename("moved")
    output, again = repeat("moved/out/.hydra")
    assert (again["tags"]["identity"], again["params"]["prompt"]) == (
        first.tags["identity"],
        "chat",
    )
    assert "same identity. 8 of 8 answers are as before" in output

    shutil.copytree(tiny("llama", 1), "moved/run1/checkpoint-5", dirs_exist_ok=True)
    assert "not the saved run: it differs in the model" in repeat("moved/out", status=1)[0]
    output, _ = repeat("moved/out", f"model.id={tiny('llama')}", "subset.n_test=4")
    assert "As asked, it differs from the saved run in the questions." in output


@pytest.fixture
def released():
    with tarfile.open(REPO / "tests/released/96e4d6b/study.tar.xz") as archive:
        archive.extractall("study", filter="data")


def test_both_configs_of_a_released_run(released, repeat):
    first = read_result(Path("study/outputs/sweep/7"))
    assert (first.protocol, first.params["prompt"]) == ("probe", "numbers")
    artifacts = next(Path("study/mlruns").glob(f"*/{first.mlflow_run_id}/artifacts"))
    for folder in ("study/outputs/sweep/7/.hydra", artifacts):
        _, again = repeat(folder)
        assert again["tags"]["identity"] == first.tags["identity"]
        assert (again["model"], again["params"]["prompt"]) == ("models/llama", "numbers")


def test_a_released_config_by_itself_finds_the_demo_and_takes_newer_keys(released):
    folder = alone(next(Path("study/mlruns").rglob("config.yaml")), "downloads")
    settings = settings_of(folder, "model.batch_tokens=9")
    assert (Path(settings.dataset.folder), settings.model.used["batch_tokens"]) == (DEMO, 9)


@pytest.mark.parametrize(
    ("folder", "overrides", "message"),
    [
        ("0", ["model=gpt2"], "no groups to choose from"),
        ("0", ["prompt.name=chat"], "would only relabel"),
        (".", [], "a sweep's first cell"),
    ],
)
def test_what_is_refused(released, folder, overrides, message):
    with pytest.raises(MedqaError, match=message):
        settings_of(Path("study/outputs/sweep", folder), *overrides)


def test_a_hub_model_is_pinned_to_the_commit_and_the_dtype_that_ran(tiny, store):
    revision = run(tiny(), track=True).tags["model_revision"]
    [config] = Path("mlruns").rglob("config.yaml")
    text = config.read_text().replace(str(tiny()), "org/name").replace(revision, COMMIT)
    Path("config.yaml").write_text(text.replace('"float32"', '"bfloat16"'))
    used, other = settings_of(".").model.used, settings_of(".", "model.id=a/b").model.used
    assert (used["revision"], used["dtype"]) == (COMMIT, "bfloat16")
    assert (other["revision"], other["dtype"]) == (None, "auto")


def test_a_served_name_is_no_path(released):
    config = Path("study/outputs/sweep/0/.hydra/config.yaml")
    served = "  _target_: medqa_exp.models.openai.OpenAI\n  base_url: http://127.0.0.1:1/v1\n"
    config.write_text(config.read_text().replace("\nmodel:\n", f"\nmodel:\n{served}"))
    typed = "model.base_url=http://127.0.0.1:1/v1"
    assert settings_of(config.parent, typed).model.id == "models/gpt2"


def test_a_cell_of_a_mixed_sweep_and_an_adapter_with_a_relative_base(released, empty_store, repeat):
    Path("study/conf/model").mkdir(parents=True)
    Path("study/conf/model/ours.yaml").write_text("id: models/adapter\nencoding: cp1252\n")
    with chdir("study"):
        grid = ["model=ours,saved", "model.id=models/adapter", "hydra.sweep.dir=mixed"]
        cli("-m", "-cd", "conf", "dataset=demo", "subset=smoke", *grid, status=1)
    assert "Repeated with the same identity" in repeat("study/mixed/0")[0]


def foreign(changes):
    """A colleague's config.yaml, as Hydra saves it."""
    config = compose(["dataset=demo", "model=gpt2"]).as_config()
    for group, keys in changes.items():
        config[group] = config.get(group, {}) | keys
    Path("config.yaml").write_text(yaml.dump(config))


OPENAI = {"_target_": "medqa_exp.models.openai.OpenAI", "base_url": "http://127.0.0.1:1/v1"}
RISKS = [
    ({"model": OPENAI}, ["model.base_url"]),
    (
        {"model": OPENAI | {"api_key_variable": "MINE", "header_variables": {"X-A": "MINE"}}},
        ["model.api_key_variable", "model.base_url", "model.header_variables.X-A"],
    ),
    (
        {"model": OPENAI | {"extra_body": {"a": [{"b": "${oc.env:MINE}"}]}}},
        ["model.base_url", "model.extra_body.a"],
    ),
    ({"model": {"trust_remote_code": True}}, ["model.trust_remote_code"]),
    ({"model": {"trust_remote_code": "yes"}}, ["model.trust_remote_code"]),
    ({"model": {"label": "a \\\\${ oc.env : MINE }"}}, ["model.label"]),
    ({"model": {"label": "${oc.decode:'\\${oc.env:MINE}'}"}}, ["model.label"]),
    ({"model": {"preset": "oc.env", "label": "${${model.preset}:MINE}"}}, ["model.label"]),
    ({"tracking": {"experiment": "${oc.env:MINE}"}}, ["tracking.experiment"]),
    ({"dataset": {"aliases": ["${oc.env:MINE}"]}}, ["dataset.aliases"]),
    ({"protocol": {"name": "own", "_target_": "theirs.Own"}}, ["protocol._target_"]),
    ({"metric": {"functions": {"x": "theirs.metric"}}}, ["metric.functions.x"]),
    ({"metric": {"functions": {"x": "medqa_exp.base.errors.os.getpid"}}}, ["metric.functions.x"]),
]


@pytest.fixture
def theirs(monkeypatch):
    """A module that leaves a file when it is imported."""
    Path("theirs.py").write_text(
        "open('imported', 'w').close()\n"
        "from medqa_exp.protocols.rotated import Rotated as Own\n"
        "metric = len\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("MINE", "private")


@pytest.mark.parametrize(("changes", "keys"), RISKS)
def test_a_risky_setting_counts_only_when_it_is_typed(theirs, changes, keys):
    foreign(changes)
    with pytest.raises(NotRepeated) as refusal:
        settings_of(".")
    risks = refusal.value.risks
    assert sorted(risk.key for risk in risks) == keys
    assert not Path("imported").exists()
    with pytest.raises(NotRepeated):
        settings_of(".", *(risk.override for risk in risks[1:]))
    assert settings_of(".", *(risk.override for risk in risks)).dataset.name == "demo"


def test_typing_a_mapping_does_not_let_its_other_members_in(theirs):
    foreign({"model": OPENAI | {"extra_body": {"a": "${oc.env:MINE}"}}})
    with pytest.raises(MedqaError, match=r"model\.extra_body\.a needs a value"):
        settings_of(".", "model.base_url=http://127.0.0.1:2/v1", "model.extra_body={top_p:1}")


def test_text_is_not_read_a_second_time(theirs, monkeypatch):
    monkeypatch.setenv("MINE", "7")
    foreign({"model": {"max_length": "\\${oc.env:MINE}"}})
    with pytest.raises(MedqaError, match="is not valid"):
        settings_of(".")


def test_the_files_beside_a_config_are_data_too(theirs):
    foreign({"prompt": {"name": None}})
    Path("result.json").write_text(json.dumps({"params": {"prompt": "${oc.env:MINE}"}}))
    with pytest.raises(NotRepeated, match=r"prompt\.name"):
        settings_of(".")


@pytest.mark.parametrize("group", ["defaults", "hydra"])
def test_a_saved_config_cannot_steer_hydra(group):
    foreign({group: {}})
    with pytest.raises(MedqaError, match=r"--config-dir|describes a sweep"):
        settings_of(".")


def test_what_needs_no_typing(monkeypatch):
    monkeypatch.setenv("MEDQA_DATA_DIR", ".")
    medqa = yaml.safe_load((REPO / "conf/dataset/medqa.yaml").read_text())
    metric = {"functions": compose(["metric=full"]).metric.functions}
    model = {"label": "${model.id}, ${now:%Y}", "base_url": "http://127.0.0.1:1/of-another-cell"}
    foreign({"dataset": medqa, "metric": metric, "model": model})
    settings = settings_of(".")
    assert settings.dataset.folder == "."
    assert settings.model.label.startswith("openai-community/gpt2, 2")


def test_the_refusal_prints_the_command_that_repeats_a_served_run(store):
    env = {"OPENAI_API_KEY": "the-usual-key", "GATEWAY_KEY": "a-gateways-key"}
    secrets = ["model.extra_body={auth:'${oc.env:GATEWAY_KEY}'}"]
    secrets.append("model.header_variables={X-Key:GATEWAY_KEY}")
    with scripted() as server:
        cli(*command(server, *secrets, "hydra.run.dir=first"), env=env)
        alone(next(Path("mlruns").rglob("config.yaml")), "my downloads")
        for flags in (["--config-path", "first"], ["-cd", "my downloads", "-cn", "config"]):
            server.bodies.clear()
            output = cli(*flags, env=env, status=1)
            assert f"{server.url} gets the questions, and any key in OPENAI_API_KEY" in output
            assert server.bodies == []
            words = shlex.split(output.splitlines()[-1].removeprefix("  python -m medqa_exp"))
            assert "Repeated with the same identity" in cli(*words, env=env)
            assert server.bodies[0]["auth"] == server.headers["X-Key"] == "a-gateways-key"


def test_a_run_whose_replies_older_rules_read_is_repeated(tiny, store, monkeypatch, repeat):
    monkeypatch.setattr("medqa_exp.protocols.generate.Generate.version", 1)
    first = run(tiny(), "generate", {"protocol.max_new_tokens": 2}, track=True)
    [config] = Path("mlruns").rglob("config.yaml")
    output, again = repeat(config.parent)
    assert again["tags"]["identity"] != first.tags["identity"]
    assert "another version of the protocol" in output
    assert "8 of 8 answers are as before" in output
    config.write_text(config.read_text().replace("max_new_tokens: 2", "max_new_tokens: 1"))
    assert "not the saved run" in repeat(config.parent, status=1)[0]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_a_config_keeps_its_pins_however_it_is_saved(encoding, newline):
    foreign({})
    text = with_setup(Path("config.yaml").read_text(), Setup(identity="abc"))
    Path("config.yaml").write_text(text, encoding, newline=newline)
    assert replay.saved_run(".", "config").setup.identity == "abc"
