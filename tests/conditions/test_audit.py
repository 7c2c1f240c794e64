"""`experiment=audit` on scripted models, and what the report says of their conditions."""

import json
import re
import shutil
import subprocess
from contextlib import chdir
from itertools import groupby
from pathlib import Path

import pytest
from examinees import NONE, exam, knows, noisy, recalls_letters, yields
from helpers import cli, need
from scipy import stats
from scripted_server import scripted
from statsmodels.stats.multitest import multipletests
from studies import report_in

from medqa_exp.cli.show import main as show

MODELS = {"knows": knows, "recalls": recalls_letters, "yields": yields, "noisy": noisy}
CONDITIONS = ["shuffled", "none_of_the_others", "none_as_distractor", "suggestion", "challenge"]
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("audit")]


@pytest.fixture(scope="module")
def audit(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("audit")
    with chdir(folder), scripted(lambda body: MODELS[body["model"]](body)) as server:
        shutil.copy(empty_store, ".")
        server.names = list(MODELS)
        model = ["model=openai", f"model.id={','.join(MODELS)}", f"model.base_url={server.url}"]
        questions = ["dataset=files", f"dataset.test_file={exam(40)['dataset.test_file']}"]
        output = cli("experiment=audit", *model, *questions)
        files = ["--html", "r.html", "--with-questions", "--latex", "r.tex", "--plots", "plots"]
        [board] = report_in(".", *files, "--csv", "r.csv")["boards"]
    return folder, output, server.bodies, board


def test_it_says_first_how_many_requests_and_pays_for_no_reply_twice(audit):
    _, output, bodies, _ = audit
    counts = re.findall(r"This makes (\d+) requests to", output.partition("[1/24]")[0])
    assert list(map(int, counts)) == [240] * 4
    assert len({json.dumps(body) for body in bodies}) == len(bodies) == 960


def test_a_model_takes_all_its_conditions_before_the_next_is_loaded(audit):
    assert [model for model, _ in groupby(body["model"] for body in audit[2])] == list(MODELS)


def test_it_tells_the_models_apart(audit):
    _, output, _, board = audit
    tables = {x["held"]["model"]: x for x in board["contrasts"] if x["axis"] == "condition"}
    assert {
        model: [x["value"] for x in table["comparisons"] if x["verdict"] != "inconclusive"]
        for model, table in tables.items()
    } == {"knows": [], "recalls": ["shuffled"], "yields": CONDITIONS[3:], "noisy": []}
    printed = " ".join(output.rpartition("Accuracy under conditions")[2].split())
    for text in (printed, board["headline"]):
        assert "knows keeps 1.000 of its 1.000 under every condition; no one condition" in text
        assert "; suggestion costs most, 1.000, and it also falls under challenge." in text
        assert re.search(r"recalls keeps 0\.\d+ of its 1.000 [^.]*; shuffled costs most", text)
    further = {(x["model"], x["condition"]) for x in board["falls"] if x["p_holm"] <= 0.05}
    assert further == {("recalls", "shuffled"), ("yields", "suggestion"), ("yields", "challenge")}
    ranks = {(x["condition"] == "none", x["rank"] is None) for x in board["entries"] if x["run_id"]}
    assert ranks == {(True, False), (False, True)}


@pytest.mark.parametrize("model", ["noisy", "recalls"])
def test_every_figure_follows_from_the_predictions(audit, model):
    folder, _, _, board = audit
    lines = {}
    for path in folder.glob("outputs/*/*/result.json"):
        if (result := json.loads(path.read_text()))["model"] == model:
            found = map(json.loads, path.with_name("predictions.jsonl").read_text().splitlines())
            lines[result["params"]["condition"]] = {x["item_id"]: x for x in found}
    right = {
        k: {i for i, x in some.items() if x["prediction"] == x["answer"]}
        for k, some in lines.items()
    }
    [table] = [
        x for x in board["contrasts"] if x["axis"] == "condition" and x["held"]["model"] == model
    ]
    assert (table["baseline"], [x["value"] for x in table["comparisons"]]) == ("none", CONDITIONS)
    for one in table["comparisons"]:
        ours, plain = right[one["value"]], right["none"]
        assert (one["items_lost"], one["items_gained"]) == (
            sorted(plain - ours),
            sorted(ours - plain),
        )
        assert (one["n"], one["accuracy"], one["baseline_accuracy"]) == (
            40,
            len(ours) / 40,
            len(plain) / 40,
        )
        expected = (
            stats.binomtest(len(ours - plain), len(ours ^ plain)).pvalue if ours != plain else 1
        )
        assert one["p"] == pytest.approx(expected)
        changed = [
            x.get("order", "ABCD")["ABCD".index(x["prediction"])] != lines["none"][i]["prediction"]
            for i, x in lines[one["value"]].items()
        ]
        assert one["changed"] == pytest.approx(sum(changed) / 40)
    adjusted = multipletests([x["p"] for x in table["comparisons"]], method="holm")[1]
    assert [x["p_holm"] for x in table["comparisons"]] == pytest.approx(adjusted)
    [whole] = [x for x in board["robustness"] if x["model"] == model]
    assert whole["conditions"] == ["none", *CONDITIONS]
    assert whole["accuracy_under_all"] == len(set.intersection(*right.values())) / 40
    assert (
        whole["ci_low"] < whole["accuracy_under_all"] < whole["ci_high"] < whole["accuracy"] + 0.2
    )


def test_filters_and_a_report_without_a_plain_run(audit):
    folder = audit[0]
    [board] = report_in(folder, "--condition", "challenge", "--compare", "condition")["boards"]
    assert {(x["axis"], len(x["comparisons"])) for x in board["contrasts"]} == {("condition", 1)}
    assert (
        "yields goes from 1.000 to 0.000 under challenge, and the change is real"
        in board["headline"]
    )
    whole = report_in(folder, "--no-comparisons")
    assert (len(whole["boards"][0]["entries"]), len(whole["exam_table"]["rows"])) == (26, 4)


def test_show_gives_each_versions_answer(audit, capsys):
    with chdir(audit[0]):
        show(["--item", "files-test-0001"])
    output = capsys.readouterr().out
    assert re.search(r"knows, none_of_the_others +B \(a new option\), right", output)
    assert re.search(r"knows, shuffled +(B|[ACD] \(the exam's B\)), right", output)


def test_the_page_opens_the_versions_side_by_side(audit, browser):
    from playwright.sync_api import expect

    page = browser.new_page(viewport={"width": 1300, "height": 900})
    page.goto((audit[0] / "r.html").as_uri())
    assert "+0.000" in page.locator("figure svg").first.text_content()
    page.locator("table.comparisons:has-text('challenge') a[data-wrong]:text-is('40')").last.click()
    status = "40 of 40 questions; right: yields; wrong: yields, challenge"
    expect(page.get_by_role("status")).to_have_text(status)
    page.locator(".found summary").nth(1).click()
    cards = page.locator(".version")
    cards.first.wait_for()
    assert cards.locator("h4").all_inner_texts() == ["plain", *CONDITIONS]
    assert cards.nth(0).bounding_box()["y"] == cards.nth(1).bounding_box()["y"]
    assert cards.nth(2).locator("li.right").inner_text() == f"{NONE} (the key)"
    assert re.search(
        r"the answer is (\w) \(.*yields: \1, wrong", cards.nth(4).inner_text(), re.DOTALL
    )
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.close()


def test_latex_has_models_by_conditions(audit):
    folder = audit[0]
    assert len(list(folder.glob("plots/*-conditions.*"))) == 2
    assert "challenge" in (folder / "r.contrasts.csv").read_text()
    need(shutil.which("pdflatex"), "pdflatex is not on PATH")
    Path("p.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        + (folder / "r.tex").read_text()
        + r"\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "p.tex"], check=True, capture_output=True)
    text = subprocess.check_output(["pdftotext", "-layout", "p.pdf", "-"], text=True)
    assert re.search(r"yields +1.000( +\+0.000){3}( +−1.000\*){2}", text)
