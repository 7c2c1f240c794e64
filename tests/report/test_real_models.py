"""Ten real models' answers to MedQA, and the physicians' review of its questions."""

import csv
import re
import shutil
from collections import Counter
from contextlib import chdir
from pathlib import Path

import pytest
from helpers import cli, read_jsonl, results
from scipy import stats
from studies import report_in, rows

THREE = ["--model", "o3-mini", "DeepSeek-R1", "gpt-4o"]


def column(path, name):
    return [row[name] for row in csv.DictReader(path.read_text().splitlines())]


@pytest.fixture(scope="module")
def real(shared, empty_store, tmp_path_factory):
    """The study's folder, the key, each model's letters, and the review's file."""
    files, medqa = list((shared / "data/answers").glob("*.csv")), shared / "data/medqa"
    with chdir(folder := tmp_path_factory.mktemp("real")):
        shutil.copy(empty_store, ".")
        Path("torch.py").write_text("raise SystemExit('torch was imported')")
        grid = ["-m", "model=saved", "model.id=" + ",".join(map(str, files)), "protocol=cot"]
        cli(*grid, "subset=full", env={"MEDQA_DATA_DIR": str(medqa)}, fresh=True)
    key = [x["answer_idx"] for x in read_jsonl(medqa / "phrases_no_exclude_test.jsonl")]
    letters = {file.stem: column(file, "reply") for file in files}
    return folder, key, letters, medqa / "physician_review.csv"


def test_the_ranking_and_its_slices(real):
    folder, key, letters, review = real
    right = {model: sum(map(str.__eq__, given, key)) for model, given in letters.items()}
    found = {
        x["model"]: round(x["metrics"]["accuracy"] * 1273) for x in results(folder / "outputs")
    }
    assert found == right
    [board] = report_in(folder, "--slices", review)["boards"]
    lead = r"o3-mini leads DeepSeek-R1 by 0.007 .* could be chance \(p = 0.397\); o3-mini does beat"
    assert re.match(lead, board["headline"])
    assert board["contrasts"][0]["comparisons"][1]["p"] == pytest.approx(0.001065, rel=1e-3)
    assert [x["groups"] for x in rows(board)[:3]] == [[1], [1, 2], [2, 3]]
    slices = {x["value"]: (x["n"], round(x["runs"][0]["accuracy"], 3)) for x in board["slices"]}
    assert (slices["not_flagged"], slices["disputed_key"]) == ((1120, 0.94), (58, 0.724))
    assert slices["step1"][0] + slices["step2&3"][0] == 1273


def test_the_gain_is_tested_on_the_clean_questions(real):
    flags = ["--slices", real[3], "--baseline", "o3-mini", "--csv", Path("r.csv").absolute()]
    [board] = report_in(real[0], *THREE, *flags)["boards"]
    [clean] = [x for x in board["slices"] if x["value"] == "not_flagged"]
    close, far = clean["contrasts"][0]["comparisons"]
    assert (len(close["items_lost"]), len(close["items_gained"])) == (38, 34)
    assert (close["p"], close["p_holm"]) == (pytest.approx(stats.binomtest(34, 72).pvalue), 1)
    assert far["p_holm"] == pytest.approx(far["p"] * 2 * 4)  # two rows, in each of four slices
    assert "not_flagged" in column(Path("r.slice_contrasts.csv"), "slice")


def test_a_margin_gives_the_verdict_equivalent(real):
    def verdicts(margin):
        [board] = report_in(real[0], *THREE, "--margin", margin)["boards"]
        return [x["verdict"] for x in board["contrasts"][0]["comparisons"]], board["headline"]

    assert verdicts("0.01")[0] == ["inconclusive", "worse than the baseline"]
    found, headline = verdicts("0.03")
    assert found == ["equivalent", "worse than the baseline"]
    assert "DeepSeek-R1 is equivalent to o3-mini within 0.03" in headline
    with pytest.raises(SystemExit, match="--margin would have no effect"):
        report_in(real[0], "--model", "o3-mini", "--margin", "0.02")


def test_suspect_keys_find_a_third_of_those_that_physicians_dispute(real):
    folder, key, letters, review = real
    strong = [x for x in letters.values() if sum(map(str.__eq__, x, key)) >= 0.625 * 1273]
    others = [Counter(x[n] for x in strong if x[n] in set("ABCD") - {y}) for n, y in enumerate(key)]
    votes = {n: max(x.values()) for n, x in enumerate(others) if x}
    [board] = report_in(folder)["boards"]
    found = {int(x["item_id"][-4:]): x["votes"] for x in board["suspects"]}
    assert found == {n: count for n, count in votes.items() if 2 * count > len(strong)}
    assert list(found.values()) == sorted(found.values(), reverse=True)
    views = column(review, "physician_review")
    disputed = [views[n] == "disputed_key" for n in found]
    assert (len(found), sum(disputed)) == (89, 19)
    assert (sum(x >= 8 for x in found.values()), sum(disputed[:34])) == (34, 12)


def test_the_terminal_says_little_unless_it_is_asked(real, capsys):
    report_in(real[0], *THREE)
    brief = capsys.readouterr().out
    lines = [x for x in brief.splitlines() if not x.startswith("Wrote ")]
    assert (len(lines) <= 32, max(map(len, lines)) <= 100) == (True, True), brief
    assert brief.count("reference benchmark") == 1
    report_in(real[0], *THREE, "--all")
    whole = capsys.readouterr().out
    for words in ("medqa-test-0", "step2&3", "McNemar"):
        assert (words in brief, words in whole) == (False, True)


def test_the_exams_terms_are_a_comment_in_latex(real):
    report_in(real[0], *THREE, "--latex", Path("t.tex").absolute())
    lines = [x for x in Path("t.tex").read_text().splitlines() if "legal" in x]
    assert {line[0] for line in lines} == {"%"}
