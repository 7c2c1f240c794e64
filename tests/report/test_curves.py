import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from studies import HOSTILE, cell, report_of, rows

from medqa_exp import MedqaError
from medqa_exp.report.render.data import as_json
from medqa_exp.report.render.html import as_html
from medqa_exp.report.render.latex import as_latex
from medqa_exp.report.render.markdown import as_markdown
from medqa_exp.report.render.plots import as_plots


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


def data(*results, **wishes):
    return json.loads(as_json(report_of(*results, **wishes)))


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
    old = [replace(x, tags={k: y for k, y in x.tags.items() if k not in newer}) for x in study[3:]]
    [curve] = data(*old)["curves"]
    assert (curve["series"], curve["steps"]) == ("run1", [5, 20, 100])


def test_the_curves_in_every_format(study, browser):
    for result in study:
        result.tags["series"] = HOSTILE
    report = report_of(*study, select_on_dev=True)
    assert "20 (chosen) & 0.750" in as_latex(report)
    assert sum(name.startswith("curve-") for name in as_plots(report)) == 2
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.set_content(as_html(report))
    assert HOSTILE in page.inner_text("#training")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    low, _, high = map(float, page.locator(".frame .y").all_inner_texts())
    points = page.get_attribute(".k1 polyline", "points").split()
    drawn = [float(x) for point in points for x in point.split(",")]
    assert drawn[::2] == pytest.approx([0, 100 * 15 / 95, 100], abs=0.01)
    accuracy = [high - y / 100 * (high - low) for y in drawn[1::2]]
    assert accuracy == pytest.approx([0.875, 0.625, 0.5], abs=0.001)
    page.close()
