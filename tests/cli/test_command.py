import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import DEMO, REPO, cli, on_demo, read_jsonl, results, stored_runs, write_jsonl
from tiny_models import save_always_a

pytestmark = pytest.mark.slow


def test_a_grid_with_a_skipped_cell(tiny):
    save_always_a("a/checkpoint-500")
    shutil.copytree(tiny("bert"), "b/checkpoint-500")
    grid = [*on_demo("a/checkpoint-500", "b/checkpoint-500"), "protocol=zero_shot,probe"]
    output = cli("-m", *grid, "hydra.job.chdir=true", fresh=True)
    assert [x["status"] for x in results()] == ["finished", "finished", "skipped", "finished"]
    runs = stored_runs()
    assert [run.id for run in runs] == [x["mlflow_run_id"] for x in results() if x["metrics"]]
    assert len({run.tags["mlflow.runName"] for run in runs}) == 3
    assert [run.tags["engine"] for run in runs] == ["shared", "shared", "plain"]
    assert len(list(Path("mlruns").rglob("result.json"))) == 3
    assert re.search(r"a/checkpoint-500 +zero_shot +reference +0.125 \[.*0.375 +A100 B0", output)
    assert "100% of the predictions are A" in output
    assert "skipped: b/checkpoint-500 lacks score.options" in output
    assert ("not for clinical use" in output, "legal confirmation" in output) == (True, False)
    assert not re.search("INFO|WARNING|HYDRA|it/s", output)


def test_bad_cells_fail_and_the_others_run(tiny, store):
    rows = read_jsonl(DEMO / "test.jsonl")
    write_jsonl("good.jsonl", rows)
    write_jsonl("no_option.jsonl", [*rows[:2], rows[2] | {"answer_idx": "F"}])
    Path("broken.jsonl").write_text(Path("good.jsonl").read_text()[:-9])
    files = "dataset.test_file=gone.jsonl,broken.jsonl,no_option.jsonl,good.jsonl"
    output = cli("-m", *on_demo(tiny()), files, status=1)
    for text in (
        "gone.jsonl cannot be read",
        "line 32: not valid JSON",
        "line 3: field 'answer_idx'",
    ):
        assert text in output
    assert "as JSON Lines; question: question" in output
    runs = stored_runs()
    assert [(x.status, bool(x.metrics)) for x in runs] == [("FAILED", False)] * 3 + [
        ("FINISHED", True)
    ]
    assert len({run.tags["mlflow.runName"] for run in runs}) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "model=gpt2,nope"], "Could not find 'model/nope'"),
        (["-m", "subset.n_test=1,0"], "must be 1 or more"),
        (["-m", "protocol=zero_shot,probe", "protocol.shot=1"], "protocol.shot is not a setting"),
        (["-m", "model=hf", "model.id=glob(run1/ckpt-*)"], "matches no path from"),
        (["-m", "protocol=glob(x*)"], "matches no option of protocol"),
        (["-m", "model=hf", "model.id=glob(~/a/*)"], """'model.id=glob("~/a/*")'"""),
        (["-m", "model=gpt2,minilm", "model.label=a,b,c"], "one label for each model"),
        (["-m", "subset.pool=dev,train"], "it must be test or dev"),
        (["--config-path", "outputs/gone"], "the folder of one run"),
        (["reprot"], "see --help"),
        (["subset.size=1"], "Known keys: seed"),
        (["-m", "model=hf", "model.id=~/a,b"], """'model.id="~/a","b"'"""),
        (["-m", "hydra/launcher=submitit_slurm"], "MLFLOW_TRACKING_URI=http"),
    ],
)
def test_a_mistake_stops_the_command_before_any_cell(arguments, message):
    assert message in cli(*arguments, "dataset=demo", status=1)
    assert not list(Path().iterdir())


def test_a_lone_skipped_cell_is_an_error(tiny, store):
    assert "skipped" in cli(*on_demo(tiny("bert")), "hydra.run.dir=here", status=1)
    assert ([x["status"] for x in results("here")], stored_runs()) == (["skipped"], [])


def test_an_unwritable_folder():
    Path("outputs").touch()
    assert "Cannot write to" in cli("dataset=demo", status=1)


def test_a_preset_is_one_command(tiny, store):
    cli("experiment=letter_bias", *on_demo(tiny()))
    assert [x["protocol"] for x in results()] == ["zero_shot", "rotated", "cloze"]
    assert all("chance_p_value" in x["metrics"] for x in results())


def test_the_script_is_the_same_program():
    Path("mine.py").write_text("def one(_): return 1")
    script = [Path(sys.executable).with_name("medqa-exp")]
    shown = subprocess.run([*script, "--help"], capture_output=True, text=True, check=True).stdout
    assert shown == cli("--help")
    assert all(f"medqa-exp {name} " in shown for name in ("report", "show", "check", "sync"))
    check = ["check", DEMO / "test.jsonl", "+metric.functions.one=mine.one"]
    assert subprocess.check_output([*script, *check], text=True) == cli(*check)


def test_flags_may_stand_anywhere(tiny, store):
    shutil.copytree(tiny("llama"), "a=b/ckpt")
    shutil.copytree(tiny("llama"), "ckpt")
    cli("dataset=demo", "-cd", "a=b", f"model={tiny()},./ckpt", "-m", "subset=smoke")
    assert [(x["model"], x["status"]) for x in results()] == [
        (str(tiny()), "finished"),
        ("./ckpt", "finished"),
    ]
    assert "n_test: 8" in cli("dataset=demo", "--cfg", "job", "subset=smoke")


def test_show_needs_no_weights(tiny):
    shutil.copytree(tiny("llama"), "model", ignore=shutil.ignore_patterns("*.safetensors"))
    settings = [*on_demo("model"), "subset=full", "prompt=chat", "prompt.system=Hello"]
    output = cli("show", *settings, "--item", "demo-test-0002")
    assert "<s>[system]\nHello\n[user]\nQuestion: A 27-year-old man is found" in output
    assert "Answer:\n[assistant]\n\n" in output
    assert 'D  "D"' in output


def test_the_wheel_runs_from_any_folder():
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()]
    subprocess.run(build, cwd=REPO, check=True, capture_output=True)
    zipfile.ZipFile(next(Path().glob("*.whl"))).extractall("site")
    env = {"PYTHONPATH": str(Path("site").resolve())}
    assert "site/medqa_exp/data/demo" in cli(
        "dataset=demo", "--cfg", "job", "--resolve", env=env, fresh=True
    )
    assert "site/medqa_exp/conf" in cli("--info", "searchpath", env=env, fresh=True)
    for name in ("medqa_exp/report/render/page/explorer.js", "hydra_plugins/medqa_exp_sweeper.py"):
        assert Path("site", name).exists()
    assert "medqa-exp = " in next(Path("site").glob("*/entry_points.txt")).read_text()
    output = cli("--help", env=env | {"PYTHONPROFILEIMPORTTIME": "1"}, fresh=True)
    assert (
        "protocol: cloze, cot, few_shot, generate, medprompt, probe, rotated, zero_shot" in output
    )
    assert not re.search(r"\| +(torch|mlflow|numpy)$", output, re.MULTILINE)


def test_a_mistake_is_answered_without_heavy_imports():
    output = cli("model.idd=x", env={"PYTHONPROFILEIMPORTTIME": "1"}, fresh=True, status=1)
    assert "Known keys: id" in output
    assert not re.search(r"\| +(torch|mlflow|numpy|huggingface_hub)$", output, re.MULTILINE)


def test_a_launcher_comes_with_its_defaults():
    """In a fresh interpreter: the forks have already loaded Hydra's plugins."""
    assert "n_jobs: 2\n" in cli("hydra/launcher=joblib", "--cfg", "hydra", fresh=True)


def test_every_documented_command_composes(monkeypatch):
    from hydra.core.override_parser.overrides_parser import OverridesParser

    from medqa_exp.config.compose import compose

    pages = [*REPO.glob("*.md"), *REPO.glob("docs/**/*.md"), REPO / "src/medqa_exp/cli/help.py"]
    text = "\n".join(page.read_text() for page in pages).replace("\\\n", " ")
    commands = re.findall(
        r"^\s+medqa-exp (?!report|review|gap|show|check|leaks|sync|\{)([^#\n]*)", text, re.MULTILINE
    )
    assert len(commands) > 15
    for variable in ("PROVIDER_KEY", "GATEWAY_KEY", "JUDGE_KEY"):
        monkeypatch.setenv(variable, "a-key")
    for command in commands:
        if "--config-" not in command and "glob(" not in command:
            words = [x for x in shlex.split(command) if x[0] != "-" and not x.startswith("hydra")]
            lasts = [
                f"{x.get_key_element()}={[*x.sweep_string_iterator()][-1]}"
                if x.is_sweep_override()
                else x.input_line
                for x in OverridesParser.create().parse_overrides(words)
            ]
            if "experiment=medprompt_ablation" in lasts:  # the last cell of its own grid
                lasts.append("protocol=medprompt")
            assert compose(lasts).model.id, command


def test_a_glob_lists_the_shipped_options_and_the_users(tiny, store):
    Path("mine/prompt").mkdir(parents=True)
    Path("mine/prompt/numerals.yaml").write_text("marks: numbers")
    cli("-m", "-cd", "mine", *on_demo(tiny()), "prompt=glob(num*)")
    assert sorted(x["params"]["prompt"] for x in results()) == ["numbers", "numerals"]
