from itertools import product

import pytest
from helpers import client, run, stored_runs

from medqa_exp import MedqaError
from medqa_exp.config.compose import compose
from medqa_exp.tracking.naming import run_names

SHOWN = 20  # characters of a name, in MLflow's table at 1280 px
MODELS = ["model=smollm2_135m_instruct", "model=smollm2_360m_instruct"]


@pytest.mark.parametrize(
    "grid",
    [
        [MODELS, ["prompt=trailing_space", "prompt=options_only", "prompt=chat"]],
        [MODELS, ["protocol=few_shot"], ["protocol.shots=0", "protocol.shots=5"]],
        [["model=./runs/first/checkpoint-500", "model=./runs/second/checkpoint-500"]],
        [["dataset=demo", "dataset=medqa"], ["protocol=zero_shot", "protocol=probe"]],
    ],
)
def test_a_sweeps_names_differ_where_the_ui_shows_them(grid):
    cells = [compose(overrides) for overrides in product(*grid)]
    names = run_names(cells, [[]] * len(cells))
    assert len({name[:SHOWN] for name in names}) == len(cells)
    for cell, name in zip(cells, names, strict=True):
        assert all(x in name for x in (cell.model.id, cell.prompt.name, cell.dataset.name))


def test_other_exams_and_settings_give_other_names():
    exams = (["dataset=demo"], [], ["subset=full"], ["dataset=files", "dataset.test_file=a/b.csv"])
    names = [run_names([compose(exam)], [[]])[0].split(" | ")[3] for exam in exams]
    assert names == ["demo (100)", "medqa (100)", "medqa", "b.csv (100)"]
    seeds = run_names(
        [compose([])] * 2, [["dataset=medqa", f"subset.train_seed={n}"] for n in (1, 2)]
    )
    assert seeds[1].startswith("train_seed=2 | SmolLM2-135M | zero_shot")


def test_the_description_sums_a_run_up_and_warns(tiny, store):
    result = run(tiny(), overrides={"subset.n_test": 99}, track=True)
    summary, *more = (
        client().get_run(result.mlflow_run_id).data.tags["mlflow.note.content"].split("\n\n")
    )
    assert summary.startswith(f"Accuracy {result.accuracy:.3f} (95% CI ")
    assert more[:-1] == [f"Warning: {x}" for x in result.warnings] != []
    assert "not for clinical use" in more[-1]
    with pytest.raises(MedqaError):
        run("./gone", track=True)
    assert stored_runs()[-1].tags["mlflow.note.content"].startswith("Failed: ./gone, zero_shot")
