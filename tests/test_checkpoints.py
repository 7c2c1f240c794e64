import json
import shutil
from pathlib import Path

import pytest
from helpers import cli, client, on_demo, results, run, stored_runs

from medqa_exp import MedqaError
from medqa_exp.models.checkpoints import checkpoint_in, step_in_name
from medqa_exp.sweep.axes import cells_of


@pytest.mark.parametrize(
    ("name", "step"),
    [
        *[
            (x, 500)
            for x in ("checkpoint-500", "global_step500", "iter_0000500", "ckpt_500", "500")
        ],
        *[(x, 500) for x in ("epoch=1-step=500", "step500-tokens2B", "Checkpoint-500-merged")],
        *[("step10k", 10_000), ("epoch-3", 3), ("checkpoint-0", 0)],
        *[(x, None) for x in ("gpt2", "run1", "llama-3", "final", "step-7b", "epoch-0.5", "2-8b")],
        ("jupiter-5", None),
    ],
)
def test_a_step_in_a_name(name, step):
    assert step_in_name(name) == step


def model_at(path, step=None, first_loss=None):
    Path(path).mkdir(parents=True, exist_ok=True)
    Path(path, "config.json").write_text("{}")
    if step is not None:
        state = {"global_step": step, "log_history": [{"loss": first_loss}] if first_loss else []}
        Path(path, "trainer_state.json").write_text(json.dumps(state))
    return Path(path).absolute()


def place_of(folder, root=None):
    found = checkpoint_in(folder, root or Path.cwd(), "medqa")
    return found and (found.series, found.step)


def test_the_trainers_state_comes_before_the_name():
    root = Path.cwd()
    assert place_of(model_at("a/b/checkpoint-1", 40)) == ("a/b", 40)
    assert place_of(model_at("a/b", 50)) == ("a/b", 50)
    assert place_of(model_at("a/plain")) is None
    Path("latest").symlink_to("a/b/checkpoint-1")
    assert place_of(root / "latest", root / "x") == (f"{root}/a/b", 40)


@pytest.mark.parametrize("names", [("slow", "fast"), ("1", "2")])
def test_finished_trainings_side_by_side_are_a_series_each(names):
    folders = [model_at(f"runs/{name}", 500) for name in names]
    assert list(map(place_of, folders)) == [(f"runs/{name}", 500) for name in names]


def test_a_final_model_belongs_to_the_checkpoints_whose_log_it_continues():
    model_at("run1/checkpoint-10", 10, first_loss=2.5)
    assert place_of(model_at("run1/final", 25, first_loss=2.5)) == ("run1", 25)
    assert place_of(model_at("run1/other", 25, first_loss=3.5)) == ("run1/other", 25)


def test_a_glob_gives_folders_in_natural_order():
    for name in ("checkpoint-100", "checkpoint-20", "checkpoint-3", "best, ${x}"):
        model_at(f"my run/{name}")
    Path("my run/notes.txt").touch()
    cells = cells_of(['model.id=glob("my run/*", exclude=*-20)'], lambda _: [])
    names = [r"best, \${x}", "checkpoint-3", "checkpoint-100"]
    assert cells == [[f'model.id="my run/{name}"'] for name in names]


@pytest.mark.parametrize("key", ["model", "model.id"])
def test_labels_go_with_their_models(key):
    cells = cells_of(["model.label=Base,Ours", f"{key}=a,b", "prompt=x,y"], lambda _: [])
    pairs = [("a", "Base"), ("b", "Ours")]
    assert cells == [
        [f"{key}={model}", f"model.label={label}", f"prompt={prompt}"]
        for model, label in pairs
        for prompt in "xy"
    ]


def test_a_folder_of_checkpoints_says_what_to_type():
    for step in (5, 10):
        model_at(f"run1/checkpoint-{step}")
    with pytest.raises(
        MedqaError, match=r"checkpoint-5, checkpoint-10.*glob\(run1/checkpoint-\*\)"
    ):
        run("run1")
    with pytest.raises(MedqaError, match=r"-m 'model.id=glob\(run1/c\*\)'"):
        run("run1/c*")


def test_a_sweep_over_checkpoints_on_both_pools(tiny, store):
    for seed, step in enumerate((100, 20)):
        shutil.copytree(tiny("gpt2", seed), f"run1/checkpoint-{step}")
    cli("-m", *on_demo("glob(run1/checkpoint-*)"), "subset.pool=dev,test", "model.label=Early,Late")
    found = [(x["model"], *map(x["tags"].get, ("series", "step", "pool"))) for x in results()]
    steps = {"Early": "20", "Late": "100"}
    assert found == [(k, "run1", x, pool) for k, x in steps.items() for pool in ("dev", "test")]
    first = stored_runs()[0]
    for name, step in {"accuracy_by_step": 20, "accuracy": 0}.items():
        [point] = client().get_metric_history(first.id, name)
        assert (point.step, point.value) == (step, first.metrics["accuracy"])
    assert (first.params["step"], first.tags["exam"]) == ("20", "demo dev (8)")
    assert "pool" in first.tags["off_reference"]
    [used] = client().get_run(first.id).inputs.dataset_inputs
    assert used.dataset.name == "demo-dev (8)"
    shown = cli("show", "--item", "demo-dev-0031", "model=run1/checkpoint-20")
    assert "number needed to treat" in shown
