from dataclasses import asdict, replace
from operator import attrgetter
from pathlib import Path

import pytest
from helpers import REPO, cli

from medqa_exp import MedqaError
from medqa_exp.config.compose import compose
from medqa_exp.config.overrides import check_syntax, quoted
from medqa_exp.config.schema import PromptSettings
from medqa_exp.data.questions import Item
from medqa_exp.models.hf.backend import HuggingFace
from medqa_exp.prompts import Prompt

OPTIONS = [f"{x.parent.name}={x.stem}" for x in sorted((REPO / "conf").glob("*/*.yaml"))]
ITEM = Item("x", "Is {question} or ${oc.env:HOME} {0} text?", ("{mark}", "${a}"))


@pytest.mark.parametrize("option", OPTIONS)
def test_every_option_composes(option):
    required = {"model=hf": ["model.id=a/b"], "dataset=files": ["dataset.test_file=x"]}
    required["model=saved"] = ["model.id=a.csv"]
    required["condition=declared"] = ["condition.name=rag"]
    required["condition=edited"] = required["condition=passages"] = ["condition.file=a.csv"]
    required["model=openai"] = ["model.id=a", "model.base_url=http://localhost:8000/v1"]
    required["subset=saved"] = ["model=saved", "model.id=a.csv"]
    required["condition=no_options"] = ["protocol=cot", "judge=gpt2"]
    required["protocol=medprompt"] = ["embedder=minilm"]
    required["experiment=medprompt_ablation"] = ["protocol=medprompt"]
    settings = compose([option, *required.get(option, []), "subset.seed=3"])
    assert settings.as_config()["subset"]["seed"] == 3


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model=nope", "distilgpt2"),
        ("model.idd=x", "Known keys: id, revision"),
        ("+model.idd=x", "model.idd is not a setting"),
        ("model=hf", "model.id needs a value"),
        ("subset.n_test=many", "could not be converted to Integer"),
        ("subset.n_test=0", "1 or more"),
        ("metric.confidence=95", "between 0 and 1"),
        ("protocol=cloze protocol.normalize=bytes", "chars, none, tokens, pmi"),
        ("model.dtype=int4", "bfloat16"),
        ("dataset.encoding=klingon", "an encoding"),
        ("+metric.functions.mine=no.where", "cannot be imported"),
        ("prompt.letters='{stem}'", r"\{stem\}. Known fields: \{question\}, \{options\}"),
        ("prompt.letters='{question.__class__}'", "unknown field"),
        ("prompt.letters='{'", "not a valid template"),
        ("prompt.pair='{question}'", "the same for every option"),
        ("prompt.system=Hello", "prompt=chat"),
        ("protocol=few_shot protocol.shots=-1", "0 or more"),
        ("protocol=probe protocol.C=big", "a positive number, or cv"),
        ("protocol.shot=1", "protocol.shot is not a setting"),
        ("protocol=cloze protocol.shots=3", "no effect: it belongs to protocol=cot and few_shot"),
        ("protocol.shots=5", "no effect"),
        ("protocol.C=1", "belongs to protocol=probe"),
        ("protocol=cloze protocol.standardize=false", "belongs to protocol=probe"),
        ("protocol=probe protocol.normalize=pmi", "belongs to protocol=cloze"),
        ("protocol.samples=5", "belongs to protocol=cot and generate"),
        ("model.concurrency=4", "model.concurrency is not a setting"),
        ("protocol=cloze prompt.letters='{question}'", "not read under cloze"),
        ("protocol=cot prompt.continuation='{mark}'", "not read under cot"),
        ("protocol=probe prompt=chat prompt.system=Hello", "not read under probe"),
        ("metric.resamples=1000000000", "at most 10,000,000"),
        ("protocol.name=cloze", "write protocol=cloze"),
        ("protocol._target_=medqa_exp.protocols.rotated.Rotated", "only relabel Rotated"),
        ("prompt.name=numbers", "write prompt=numbers"),
        ("dataset.splits.test=validation", "no effect: that pool is the file"),
        ("+dataset.splits.tset=validation", "the pools are test, dev, train"),
        ("dataset.config=en", "no effect"),
        ("dataset.published=mmlu", "medmcqa, medqa_5, medxpertqa"),
        ("dataset.encoding=cp1252", "no effect"),
        ("dataset=medmcqa dataset.splits.dev=train", "no effect"),
        ("dataset=pubmedqa dataset.config=pqa_artificial", "no effect"),
        ("dataset.folder=data dataset.id=other/exam", "dataset.id would have no effect"),
        ("dataset.folder=data dataset.revision=main", "dataset.revision would have no effect"),
        ("dataset=demo dataset.id=other/exam", "dataset.id would have no effect"),
        ("dataset=files dataset.test_file=x dataset.splits.test=dev", "no dataset.id"),
        ("dataset=files dataset.test_file=x dataset.folder=data", "names no file in it"),
        ("model=a/b model.id=c/d", "both name the model"),
    ],
)
def test_mistakes_are_named(override, message):
    with pytest.raises(MedqaError, match=message):
        compose(override.split())


@pytest.mark.parametrize("name", ["org/name", "./gpt2", "../x", "/abs/x", "~/x y", "folder"])
def test_a_hub_id_or_a_folder_in_place_of_a_preset(name):
    Path("folder").mkdir()
    assert compose([f"model={quoted(name)}"]) == compose(["model=hf", f"model.id={quoted(name)}"])


def test_a_yaml_file_comes_before_a_hub_id_or_a_folder():
    for name in ("family/small", "mine"):
        Path(name).mkdir(parents=True)
        Path("conf/model", name).parent.mkdir(parents=True, exist_ok=True)
        Path(f"conf/model/{name}.yaml").write_text("id: me/model\nrevision: step5")
        assert compose([f"model={name}"], "conf").model.id == "me/model"
    assert compose(["model=mine", "model.id=me/other"], "conf").model.used["revision"] == "step5"


def test_a_presets_commit_and_name_go_with_its_own_id():
    default = compose([]).model
    commit = default.used["revision"]
    assert (len(commit), default.preset) == (40, "smollm2_135m")
    assert compose([f"model.id={default.id}"]).model == default
    for model in (compose(["model.id=a/b"]).model, compose([], values={"model.id": "a/b"}).model):
        assert (model.used["revision"], model.preset) == (None, None)
    assert (
        compose(["model.id=a/mirror", f"model.revision={commit}"]).model.used["revision"] == commit
    )


@pytest.mark.parametrize("path", ["exam (1).csv", "考试.jsonl", "~/ckpt", 'a "b" (c)\\'])
def test_a_path_that_hydra_rejects_gets_a_form_that_works(path):
    working = f"dataset.test_file={quoted(path)}"
    with pytest.raises(MedqaError) as error:
        check_syntax([f"dataset.test_file={path}"])
    assert f"'{working}'" in str(error.value)
    assert compose([working]).dataset.test_file == path


def test_values_from_python_stay_text():
    assert compose([], values={"model.label": r"${a} \${b}"}).model.label == r"${a} \${b}"


def test_one_file_adds_a_model_or_a_prompt():
    for name, text in {
        "model/mine": "id: me/model",
        "prompt/terse": "letters: '{question}?'",
    }.items():
        Path("my conf", name).parent.mkdir(parents=True)
        Path(f"my conf/{name}.yaml").write_text(text)
    settings = compose(["model=mine", "prompt=terse"], "my conf")
    assert settings.model.id == "me/model"
    assert settings.prompt == PromptSettings(name="terse", letters="{question}?")


def test_the_reference_files_equal_the_defaults():
    assert replace(compose([]).prompt, name=None) == PromptSettings()
    assert compose(["model=hf", "model.id=x"]).model.used == asdict(HuggingFace("x"))


def test_braces_in_a_question_stay_text():
    assert Prompt().ask_letters(ITEM).context == (
        "Question: Is {question} or ${oc.env:HOME} {0} text?\nA. {mark}\nB. ${a}\nAnswer:"
    )


def test_the_shipped_formats_all_differ_and_the_control_hides_the_question():
    prompts = [Prompt.of(compose([x]).prompt) for x in OPTIONS if x.startswith("prompt=")]
    assert len({prompt.ask_letters(ITEM) for prompt in prompts}) == len(prompts) >= 8
    [control] = [prompt for prompt in prompts if prompt.control]
    texts = [
        control.ask_letters(ITEM).context,
        control.ask_cloze(ITEM).context,
        *control.pairs(ITEM),
    ]
    assert not any("text?" in text for text in texts)


OWN_FILES = {
    "dataset/medqa": ("name: mine\ntest_file: x.csv", "dataset.name", "mine"),
    "dataset/pubmedqa": ("name: mine\ntest_file: x.csv", "dataset.id", None),
    "subset/reference": ("n_test: 7", "subset.n_test", 7),
    "model/smollm2_135m": ("id: me/model", "model.id", "me/model"),
    "protocol/few_shot": (
        "name: few_shot\n_target_: medqa_exp.protocols.rotated.Rotated",
        "protocol._target_",
        "medqa_exp.protocols.rotated.Rotated",
    ),
    "prompt/numbers": ("option: '{mark}: {option}'", "prompt.marks", "letters"),
    "metric/full": ("resamples: 9", "metric.resamples", 9),
    "experiment/reference": ("# @package _global_\nsubset: {seed: 4}", "subset.seed", 4),
}


@pytest.mark.parametrize("name", OWN_FILES)
def test_a_users_file_replaces_the_shipped_one_of_its_name(name):
    text, key, value = OWN_FILES[name]
    Path("mine", name).parent.mkdir(parents=True)
    Path(f"mine/{name}.yaml").write_text(text)
    Path("mine/config.yaml").write_text("this: is not read")
    assert attrgetter(key)(compose([name.replace("/", "=")], "mine")) == value


def test_a_users_preset_keeps_its_commit_and_cannot_build_on_its_own_name():
    commit = compose(["model=gpt2"]).model.used["revision"]
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/gpt2.yaml").write_text(f"id: a/mirror\nrevision: '{commit}'")
    model = compose(["model=gpt2"], "mine").model
    assert (model.used["revision"], model.preset) == (commit, "gpt2")
    Path("mine/model/gpt2.yaml").write_text("defaults: [gpt2]")
    with pytest.raises(MedqaError, match="give yours another name"):
        compose(["model=gpt2"], "mine")


@pytest.mark.slow
def test_the_command_searches_every_folder_of_the_users_first():
    for folder, name, text in [("a", "subset/smoke", "n_test: 7"), ("b", "metric/full", "seed: 9")]:
        Path(folder, name).parent.mkdir(parents=True)
        Path(folder, f"{name}.yaml").write_text(text)
    Path("a/study.yaml").write_text("defaults: [config, _self_]\nhydra: {searchpath: ['file://b']}")
    for more in (["--config-name", "study"], ["hydra.searchpath=[file://b]"]):
        output = cli("-cd", "a", *more, "subset=smoke", "metric=full", "--cfg", "job")
        assert "n_test: 7\n" in output
        assert "seed: 9\n" in output
