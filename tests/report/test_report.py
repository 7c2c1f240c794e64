import csv
import json
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import run
from scipy import stats
from services import mlflow_server

from medqa_exp.cli.report import main
from medqa_exp.metrics.intervals import bootstrap
from medqa_exp.report.comparisons import families, prompt_sweeps
from medqa_exp.report.leaderboard import Board, Entry
from medqa_exp.tracking.connection import runs_page

pytestmark = pytest.mark.xdist_group("report")
HOSTILE = "=1+1 <script>document.title='run'</script> | [red]x"
PROMPTS = ("reference", "numbers", "options_only")


@pytest.fixture(scope="module")
def study(tmp_path_factory, tiny, empty_store):
    """A real store: three models under three prompts, one of them twice, and a smaller exam."""
    folder = tmp_path_factory.mktemp("study")
    with chdir(folder):
        shutil.copy(empty_store, ".")
        cells = {}
        for name, kind in {"a": "gpt2", "b": "llama", "c": "gpt_neox"}.items():
            model = shutil.copytree(tiny(kind), f"{name}/checkpoint-500")
            settings = {"cache.dir": "cache", "model.label": HOSTILE if name == "c" else None}
            for prompt in (*PROMPTS, "reference") if name == "a" else PROMPTS:
                options = {"prompt": prompt, "subset": "full", "track": True}
                cells[name, prompt] = run(model, overrides=settings, **options)
        run(tiny(), "cloze", {"cache.dir": "cache", "tracking.experiment": "other"}, track=True)
    return folder, cells


@pytest.fixture
def report(capsys, tmp_path):
    def call(folder, *arguments):
        with chdir(folder):
            main([*arguments, "--json", str(tmp_path / "r.json")])
        return capsys.readouterr().out, json.loads((tmp_path / "r.json").read_text())["boards"]

    return call


def test_an_empty_store(report):
    output, boards = report(".")
    assert ("no results yet" in output, boards) == (True, [])
    assert not Path("mlflow.db").exists()


def test_the_leaderboard(study, report, monkeypatch):
    monkeypatch.setattr("medqa_exp.tracking.store.PAGE_SIZE", 2)
    output, (small, large) = report(study[0])
    assert (small["n_test"], large["n_test"]) == (8, 32)
    runs = [entry for entry in large["entries"] if entry["run_id"]]
    assert {x["run_id"] for x in runs} == {x.mlflow_run_id for x in study[1].values()}
    ranked = [entry for entry in runs if entry["prompt"] != "options_only"]
    assert [x["rank"] for x in ranked] == list(
        stats.rankdata([-x["accuracy"] for x in ranked], "min")
    )
    assert [entry["rank"] for entry in runs if entry["control"]] == [None] * 3
    for text in (HOSTILE, "a/checkpoint-500", "majority baseline", "picked on these same", "legal"):
        assert text in output
    assert "Off the reference protocol" in output


def test_filters(study, report):
    def count(*arguments):
        return sum(bool(x["run_id"]) for b in report(study[0], *arguments)[1] for x in b["entries"])

    assert count("--experiment", "other") == count("--protocol", "cloze") == 1
    assert (
        count("--sweep", "latest") == count("--sweep", study[1]["b", "numbers"].tags["sweep"]) == 1
    )
    assert (count("--model", "b/checkpoint-500"), count("--model", "nobody")) == (3, 0)
    assert count("--protocol", "cloze,zero_shot") == 10
    for name, message in {"nobody": "none of the report's", "checkpoint-500": "several"}.items():
        with pytest.raises(SystemExit, match=message):
            count("--baseline", name)


def test_comparisons_come_from_the_stored_predictions(study, report):
    _, [board] = report(study[0], "--experiment", "medqa", "--baseline", "a/checkpoint-500")
    [family] = [one for one in board["families"] if one["prompt"] == "numbers"]
    [found] = [one for one in family["comparisons"] if one["model"] == "b/checkpoint-500"]
    a, b = (
        {
            x["item_id"]
            for x in study[1][name, "numbers"].predictions
            if x["answer"] == x["prediction"]
        }
        for name in "ab"
    )
    assert a != b
    assert (found["items_gained"], found["items_lost"]) == (sorted(b - a), sorted(a - b))
    assert found["p"] == pytest.approx(stats.binomtest(len(b - a), len(a ^ b)).pvalue)
    assert [sweep["formats"] for sweep in board["prompt_sweeps"]] == [["reference", "numbers"]]


def made_up(right):
    """A board of 100 questions, from the questions that each (model, prompt) gets right."""
    entry = Entry("", 0, protocol="zero_shot")
    entries = [
        replace(entry, model=model, prompt=prompt, run_id=model + prompt, accuracy=len(items) / 100)
        for (model, prompt), items in right.items()
    ]
    outcomes = {m + p: {f"{i:02}": i in x for i in range(100)} for (m, p), x in right.items()}
    return Board("x", "", 100, {}, sorted(entries, key=lambda x: -x.accuracy)), outcomes


def test_only_the_adjusted_test_gives_the_verdict():
    sizes = {"base": 40, "far": 60, "near": 46, "same": 40, "poor": 10}
    board, outcomes = made_up({(model, "p"): range(n) for model, n in sizes.items()})
    [family] = families(board, {"basep"}, outcomes)
    found = {one.model: one for one in family.comparisons}
    assert (found["near"].p, found["near"].p_holm) == pytest.approx((1 / 32, 2 / 32))
    assert {model: one.verdict for model, one in found.items()} == {
        "far": "better than the baseline",
        "near": "inconclusive",
        "same": "inconclusive",
        "poor": "worse than the baseline",
    }
    assert next(families(board, None, outcomes)).baseline == "far"


def test_repeating_a_format_does_not_narrow_the_interval():
    board, outcomes = made_up({(m, p): range(n) for m, n in (("a", 30), ("b", 40)) for p in "pqrs"})
    [sweep] = prompt_sweeps(board, {"a" + p for p in "pqrs"}, outcomes)
    gain = np.array([30 <= i < 40 for i in range(100)])
    assert sweep.models[0].gain == dict.fromkeys("pqrs", 0.1)
    assert (sweep.models[0].ci_low, sweep.models[0].ci_high) == bootstrap(
        gain, 1000, 0.95, 20261006
    )


def test_names_stay_text_in_csv_and_markdown(study, report, tmp_path):
    report(study[0], "--csv", str(tmp_path / "r.csv"), "--markdown", str(tmp_path / "r.md"))
    for name in ("r.csv", "r.comparisons.csv"):
        cells = [cell for row in csv.reader(Path(name).read_text().splitlines()) for cell in row]
        assert "'" + HOSTILE in cells
        assert not any(cell.startswith("=") for cell in cells)
    assert "demo-test-00" in Path("r.comparisons.csv").read_text()
    assert (
        r"=1+1 &lt;script\>document.title='run'&lt;/script\> \| [red]x" in Path("r.md").read_text()
    )


def test_the_page_in_a_browser(study, report, browser, tmp_path):
    report(study[0], "--experiment", "medqa", "--html", str(tmp_path / "r.html"))
    page, requests = browser.new_context(offline=True).new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "r.html").as_uri())
    assert (len(requests), page.locator("script").count()) == (1, 0)
    assert page.locator(".board td", has_text=HOSTILE).count() == 3
    dots = [dot.bounding_box()["x"] for dot in page.locator(".board circle").all()]
    assert len(dots) == 11
    assert dots == sorted(dots, reverse=True) != sorted(dots)
    assert page.locator(".heat td[style]").count() == 9
    assert page.locator(".comparisons .interval").count() == 6
    assert page.locator(".letters .shares").count() == 10
    assert "legal confirmation" in page.locator("footer").inner_text()


def test_comparing_two_runs_in_mlflows_ui(study, browser):
    from playwright.sync_api import expect

    pair = [study[1]["b", prompt] for prompt in ("reference", "numbers")]
    with mlflow_server(study[0]) as url:
        page = browser.new_page(viewport={"width": 1600, "height": 1200})
        page.set_default_timeout(60_000)
        page.goto(runs_page(url, "1"))
        for result in pair:
            name = page.get_by_text(result.name, exact=True)
            page.get_by_role("row").filter(has=name).get_by_role("checkbox").first.click()
        page.get_by_role("button", name="Compare", exact=True).click()
        expect(page.get_by_text("Comparing 2 Runs")).to_be_visible(timeout=60_000)
        for text in (pair[0].mlflow_run_id, pair[1].mlflow_run_id, "prompt.marks"):
            expect(page.get_by_text(text).first).to_be_attached(timeout=60_000)
        page.close()
