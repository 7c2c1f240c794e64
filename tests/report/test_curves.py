import json
import re
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from studies import HOSTILE, cell, report_of, rows

from medqa_exp import MedqaError
from medqa_exp.report.render.data import as_json
from medqa_exp.report.render.html import as_html
from medqa_exp.report.render.latex import as_latex
from medqa_exp.report.render.markdown import as_markdown
from medqa_exp.report.render.plots import as_plots
from medqa_exp.tracking.upgrade import setup_of


@pytest.fixture
def step(tiny):
    """A run of a checkpoint that is right on so many questions."""

    def made(number, pool, right, series="run1", weights=0, **settings):
        folder = f"{series}/checkpoint-{number}"
        shutil.copytree(tiny(), folder, dirs_exist_ok=True)
        Path(folder, "mark.txt").write_text(f"{folder} {weights}")
        return cell(folder, range(right), subset__pool=pool, **settings)

    return made


@pytest.fixture
def study(step):
    """Dev peaks at steps 20 and 100, and test at step 5."""
    right = {100: (24, 16), 5: (8, 28), 20: (24, 20)}
    return [step(n, p, x[i]) for i, p in enumerate(("dev", "test")) for n, x in right.items()]


def data(*results, **options):
    return json.loads(as_json(report_of(*results, **options)))


def test_pools_get_a_board_and_a_curve_each_and_the_best_on_test_is_flattered(study):
    report = data(*study)
    curves = [(x["series"], x["pool"], x["steps"], x["accuracy"]) for x in report["curves"]]
    assert curves == [
        ("run1", "test", [5, 20, 100], [0.875, 0.625, 0.5]),
        ("run1", "dev", [5, 20, 100], [0.25, 0.75, 0.75]),
    ]
    test, dev = report["boards"]
    assert (test["pool"], dev["pool"], report["selected"]) == ("test", "dev", [])
    assert ["best of 3 steps" in str(x["warnings"]) for x in rows(test)] == [True, False, False]
    assert ("flattered" in test["headline"], "flattered" in str(dev)) == (True, False)
    assert [x["n_test"] for x in report["exam_table"]["exams"]] == [32]


@pytest.mark.parametrize("compare", [True, False])
def test_the_step_is_chosen_on_dev_alone(study, step, tiny, compare):
    others = [cell(tiny(), range(9), label="base"), *(step(n, "test", n, "other") for n in (1, 2))]
    report = data(*study, *others, select_on_dev=True, compare=compare)
    [chosen] = report["selected"]
    assert [chosen[x] for x in ("series", "step", "dev_run_id", "test_run_id")] == [
        *("run1", 20, "run2", "run5")
    ]
    ranked = {x["model"]: "flattered" in str(x["warnings"]) for x in rows(report["boards"][0])}
    assert ranked == {
        "run1/checkpoint-20": False,
        "base": False,
        "other/checkpoint-2": True,
        "other/checkpoint-1": False,
    }


def test_no_other_step_or_weights_stand_in_for_a_missing_test_run(study, step):
    for more, said in [
        ([], "has no test run"),
        ([step(20, "test", 30, weights=1)], "other weights"),
    ]:
        report = report_of(*study[:5], *more, select_on_dev=True)
        assert json.loads(as_json(report))["selected"][0]["test_run_id"] is None
        assert [one.board.pool for one in report.boards] == ["dev"]
        assert said in as_markdown(report)
    with pytest.raises(MedqaError, match=r"subset\.pool=dev"):
        report_of(*study[3:], select_on_dev=True)


def test_each_prompt_chooses_for_itself(study, step):
    runs = [(5, "dev", 30), (20, "dev", 1), (5, "test", 7)]
    report = data(*study, *(step(*x, prompt="numbers") for x in runs), select_on_dev=True)
    chosen = {x["prompt"]: (x["step"], x["test_accuracy"]) for x in report["selected"]}
    assert chosen == {"reference": (20, 20 / 32), "numbers": (5, 7 / 32)}


def test_a_folder_that_was_trained_into_again(study, step):
    report = report_of(*study[:3], step(20, "dev", 4, weights=1))
    assert json.loads(as_json(report))["curves"][0]["accuracy"] == [0.25, 0.125, 0.75]
    assert "weights of step 20 changed" in as_markdown(report)


def test_released_runs_of_checkpoints_have_no_tags_and_still_make_a_curve(study):
    newer = ("pool", "series", "step")
    old = []
    for result in study[3:]:
        tags = {name: x for name, x in result.tags.items() if name not in newer}
        old.append(replace(result, setup=setup_of(result.params, tags, "medqa")))
    [curve] = data(*old)["curves"]
    assert (curve["series"], curve["steps"]) == ("run1", [5, 20, 100])


def test_the_curves_in_every_format(study, browser):
    for result in study:
        result.setup = replace(
            result.setup, checkpoint=replace(result.setup.checkpoint, series=HOSTILE)
        )
    report = report_of(*study, select_on_dev=True)
    assert "20 (chosen) & 0.750" in as_latex(report)
    assert sum(name.startswith("curve-") for name in as_plots(report)) == 2
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.set_content(as_html(report))
    assert HOSTILE in page.inner_text("#training")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    ticks = page.locator("#training [id^=ytick]").evaluate_all(
        "all => all.map(x => [x.querySelector('use').y.baseVal.value, Number(x.textContent)])"
    )
    accuracy_at = np.poly1d(np.polyfit(*np.transpose(ticks), 1))
    line = page.locator("#training path[style*='#ff7f0e'][style*='fill: none']").first
    x, y = np.reshape(re.findall(r"[\d.]+", line.get_attribute("d")), (3, 2)).astype(float).T
    assert (x - x[0]) / np.ptp(x) == pytest.approx([0, 15 / 95, 1], abs=0.001)
    assert accuracy_at(y) == pytest.approx([0.875, 0.625, 0.5], abs=0.001)
    assert "chosen on dev: 20" in page.locator("#training svg").last.text_content()
    page.close()


def curves_of(*results):
    return sorted((x["series"], x["steps"]) for x in data(*results)["curves"] if x["pool"] == "dev")


def test_two_projects_trainings_of_one_name_stay_apart(step):
    runs = []
    for project, steps in {"a": (10, 20), "b": (30, 40)}.items():
        Path(project).mkdir()
        with chdir(project):
            runs += [step(n, pool, n // 2) for n in steps for pool in ("dev", "test")]
    assert curves_of(*runs) == [("a/run1", [10, 20]), ("b/run1", [30, 40])]
    chosen = data(*runs, select_on_dev=True)["selected"]
    assert {x["series"]: x["test_accuracy"] for x in chosen} == {
        "a/run1": 10 / 32,
        "b/run1": 20 / 32,
    }


def test_one_path_in_two_experiments_is_one_training_only_with_equal_weights(step):
    ours = [step(n, "dev", 5) for n in (10, 20)]
    theirs = [step(n, "dev", 5, weights=1, tracking__experiment="theirs") for n in (20, 30)]
    assert curves_of(*ours, *theirs) == [("run1 in medqa", [10, 20]), ("run1 in theirs", [20, 30])]
    later = [step(n, "dev", 5, tracking__experiment="later") for n in (20, 30)]
    assert curves_of(*ours, *later) == [("run1", [10, 20, 30])]


def test_a_training_that_has_moved_keeps_its_curve(step):
    Path("old").mkdir()
    with chdir("old"):
        before = [step(n, "dev", n) for n in (10, 20)]
    [chosen] = data(*before, step(20, "test", 8), select_on_dev=True)["selected"]
    assert (chosen["series"], chosen["step"], chosen["test_accuracy"]) == ("run1", 20, 0.25)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("sft-step5 sft-step9 dpo-step7", {"runs/sft-*": [5, 9], "runs/dpo-*": [7]}),
        ("step5-lr1 step5-lr3 step9-lr3", {"runs/*-lr1": [5], "runs/*-lr3": [5, 9]}),
        ("ckpt-5 ckpt-9 ckpt-9-merged", {"runs": [5, 9], "runs/*-merged": [9]}),
        ("step5-tokens2B step9-tokens4B", {"runs": [5, 9]}),
        ("epoch=0-step=5-loss=0.9 epoch=1-step=9-loss=0.45", {"runs": [5, 9]}),
    ],
)
def test_trainings_that_share_a_folder(tiny, names, expected):
    runs = []
    for name in names.split():
        Path(shutil.copytree(tiny(), f"runs/{name}"), "name.txt").write_text(name)
        runs.append(cell(f"runs/{name}", range(3), subset__pool="dev"))
    assert dict(curves_of(*runs)) == expected
