"""The command, on real stores."""

import csv
import errno
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import DEMO, need, read_jsonl, run, stored_runs, write_jsonl
from scipy import special, stats
from studies import HOSTILE, report_in, rows

from medqa_exp import MedqaError, evaluate
from medqa_exp.cli.show import main as show
from medqa_exp.report.render.latex import escaped

pytestmark = pytest.mark.xdist_group("report")


def test_an_empty_store_replaces_no_report(capsys):
    assert report_in(".")["boards"] == report_in(".")["boards"] == []
    assert "no results yet" in capsys.readouterr().out
    assert not Path("mlflow.db").exists()
    Path("r.json").write_text("good")
    with pytest.raises(SystemExit, match="left as it is"):
        report_in(".")
    assert Path("r.json").read_text() == "good"


def test_the_leaderboard(study, monkeypatch, capsys):
    monkeypatch.setattr("medqa_exp.tracking.store.PAGE_SIZE", 2)
    small, large = report_in(study[0])["boards"]
    assert (small["n_test"], large["n_test"]) == (8, 32)
    assert {x["run_id"] for x in rows(large)} == {x.mlflow_run_id for x in study[1].values()}
    ranked = [entry for entry in rows(large) if entry["prompt"] != "options_only"]
    expected = stats.rankdata([-x["accuracy"] for x in ranked], "min")
    assert [x["rank"] for x in ranked] == list(expected)
    assert [entry["rank"] for entry in rows(large) if entry["control"]] == [None] * 3
    output = " ".join(capsys.readouterr().out.split())
    for text in (HOSTILE, large["headline"], "majority baseline", "clinical"):
        assert text in output
    assert "CC-BY" not in output


def test_filters(study):
    def count(*arguments):
        return sum(len(rows(board)) for board in report_in(study[0], *arguments)["boards"])

    assert count("--experiment", "other") == count("--protocol", "cloze") == 1
    assert (
        count("--sweep", "latest") == count("--sweep", study[1]["b", "numbers"].tags["sweep"]) == 1
    )
    assert count("--model", "b/checkpoint-500") == count("--prompt", "numbers") == 3
    assert count("--protocol", "cloze,zero_shot") == count("--dataset", "demo") == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model nobody", "Known: .*a/checkpoint-500"),
        ("--protocol cloze,zeroshot", "--protocol zeroshot .*Known: cloze; .*zero_shot"),
        ("--prompt number", "Known: .*numbers"),
        ("--dataset medqa", "Known: demo"),
        ("--experiment medqa mdqa", "Known: .*other"),
        ("--sweep 2001", "Known: 20"),
        ("--protocol cloze --prompt numbers", "passes --protocol and --prompt"),
        ("--baseline nobody", "none of the report's"),
        ("--baseline checkpoint-500", "several"),
        ("--compare promt", "compared: model; prompt"),
        ("--slices gone.csv", "Check --slices"),
    ],
)
def test_a_mistake_names_the_fix_and_writes_nothing(study, arguments, message):
    Path("r.json").write_text("good")
    with pytest.raises(SystemExit, match=message):
        report_in(study[0], *arguments.split())
    assert Path("r.json").read_text() == "good"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--with-questions", "--with-questions is for the HTML page: add --html FILE"),
        ("--no-comparisons --compare prompt", "--no-comparisons does not go with --compare"),
    ],
)
def test_options_that_do_not_go_together(capsys, arguments, message):
    Path("r.json").write_text("good")
    with pytest.raises(SystemExit, match=r"^2$"):
        report_in(".", *arguments.split())
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert Path("r.json").read_text() == "good"


def test_the_latest_sweep_is_the_last_command(tiny, store):
    def latest():
        [board] = report_in(".", "--sweep", "latest")["boards"]
        return [entry["run_id"] for entry in rows(board)]

    first, second = (run(tiny(), protocol, track=True) for protocol in ("zero_shot", "cloze"))
    assert latest() == [second.mlflow_run_id]
    run(tiny(), overrides={"resume": True}, track=True)
    assert latest() == [first.mlflow_run_id]
    with pytest.raises(MedqaError):
        run("./gone", track=True)
    with pytest.raises(SystemExit, match="has no finished run"):
        latest()


def test_comparisons_come_from_the_stored_predictions(study):
    [board] = report_in(study[0], "--experiment", "medqa", "--baseline", "a/checkpoint-500")[
        "boards"
    ]
    [family] = [one for one in board["families"] if one["prompt"] == "numbers"]
    [found] = [one for one in family["comparisons"] if one["model"] == "b/checkpoint-500"]
    lines = (study[1][name, "numbers"].predictions for name in "ab")
    a, b = ({x["item_id"] for x in some if x["answer"] == x["prediction"]} for some in lines)
    assert a != b
    assert (found["items_gained"], found["items_lost"]) == (sorted(b - a), sorted(a - b))
    assert found["p"] == pytest.approx(stats.binomtest(len(b - a), len(a ^ b)).pvalue)
    assert [sweep["formats"] for sweep in board["prompt_sweeps"]] == [["reference", "numbers"]]
    assert [x["axis"] for x in board["contrasts"]] == ["model"] * 3 + ["prompt"] * 3


def test_names_stay_text_and_warnings_reach_every_format(two_exams, capsys):
    files = [
        x
        for kind in ("csv", "markdown", "latex", "html")
        for x in (f"--{kind}", Path.cwd() / f"r.{kind}")
    ]
    report_in(two_exams, *files)
    for name in ("r.csv", "r.comparisons.csv", "r.contrasts.csv", "r.slices.csv"):
        cells = [cell for row in csv.reader(Path(name).read_text().splitlines()) for cell in row]
        assert "'" + HOSTILE in cells
        assert not any(cell.startswith("=") for cell in cells)
    assert "demo-test-00" in Path("r.comparisons.csv").read_text()
    in_markdown = r"=1+1 &lt;script\>document.title='run'&lt;/script\> \| [red]x"
    assert in_markdown in Path("r.markdown").read_text()
    warning = "of the predictions are A"
    assert re.search(f"always .*\n +warning: 100% {warning}", capsys.readouterr().out)
    question = read_jsonl(DEMO / "test.jsonl")[3]["question"][:30]
    for path in Path().glob("r.*"):
        text = path.read_text()
        assert (warning in text) == (path.name not in ("r.slices.csv", "r.confidence.csv"))
        assert ("not for clinical use" in text) == (".slice" not in path.name)
        assert (question in text, "Thought" in text) == (False, False)
    report_in(two_exams, "--csv", Path.cwd() / "r.csv", "--no-comparisons")
    assert [path.name for path in Path().glob("*.csv")] == ["r.csv"]


def test_the_papers_table_compiles(two_exams):
    need(shutil.which("pdflatex") and shutil.which("pdftotext"), "pdflatex or pdftotext is missing")
    table = report_in(two_exams, "--latex", Path.cwd() / "tables.tex")["exam_table"]
    assert [exam["name"] for exam in table["exams"]] == ["demo", "own.jsonl"]
    best = table["rows"][0]
    assert (best["model"], best["average"]) == ("good", pytest.approx((30 / 32 + 18 / 20) / 2))
    every = escaped("".join(map(chr, range(0x250))) + "\\input{gone} ^^5cgone \u2028 😀")
    for packages in ("booktabs", "booktabs,graphicx"):
        body = rf"\begin{{document}}\input{{tables}}\clearpage {every}\end{{document}}"
        Path("paper.tex").write_text(rf"\documentclass{{article}}\usepackage{{{packages}}}{body}")
        latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
        done = subprocess.run(latex, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True)
    assert re.search(rf"good .* 0.938 +0.900 +0.919 \[{best['ci_low']:.3f}, ", text)
    assert re.search(r"=1\+1 <script>.*\[red\]x \$.*\[U\+8003\]", text)


def test_plots(two_exams):
    report_in(two_exams, "--plots", Path.cwd() / "plots")
    svg, pdf = ({x.stem for x in Path("plots").glob(f"*.{kind}")} for kind in ("svg", "pdf"))
    assert svg == pdf
    assert {re.sub(r".*-[0-9a-f]{8}-", "", x) for x in svg} == {
        "leaderboard",
        "by-model",
        "slices-subject",
        "risk-coverage",
        "exams",
    }
    assert all(path.read_bytes().startswith(b"%PDF") for path in Path("plots").glob("*.pdf"))
    texts = [x.text for x in ElementTree.parse("plots/exams.svg").findall(".//{*}text")]
    assert HOSTILE + ", cot" in texts


def test_show_finds_an_id_in_any_subset_with_its_answers(two_exams, study, tiny, capsys):
    with chdir(two_exams):
        show(["--item", "files-test-0002"])
    output, question = capsys.readouterr().out, read_jsonl(DEMO / "train.jsonl")[2]
    assert f"{question['answer_idx']}. {question['answer']} (the key)" in output
    assert re.search(rf"good +{question['answer_idx']}, right", output)
    assert (output.count(", wrong") >= 2, output.count("Thought 2")) == (True, 4)
    smoke = {x["item_id"] for x in run(tiny()).predictions}
    line = next(x for x in study[1]["b", "numbers"].predictions if x["item_id"] not in smoke)
    with chdir(study[0]):
        show(["--item", line["item_id"], "subset=smoke", f"model={tiny()}"])
    sure = special.softmax(line["scores"]).max()
    output = capsys.readouterr().out
    assert "Continuations" in output
    assert re.search(
        rf"b/checkpoint-500, numbers +{line['prediction']}, \w+ +probability {sure:.2f}", output
    )


def test_no_file_holds_a_terminals_escape_codes(store):
    codes = "\x1b[31mred\x1b]0;title\x07\x9b0m"
    ids = [f"demo-test-{n:04}" for n in range(32)]
    write_jsonl("slices.jsonl", [{"item_id": x, codes: codes} for x in ids[:4]])
    write_jsonl("ours.jsonl", [{"item_id": x, "reply": f"A {codes}"} for x in ids])
    settings = {"model.id": "ours.jsonl", "model.label": codes, "dataset.label": codes}
    evaluate("saved", "cot", dataset="demo", overrides=settings)
    flags = [x for kind in ("markdown", "csv", "html", "latex") for x in (f"--{kind}", f"r.{kind}")]
    report_in(".", "--slices", "slices.jsonl", "--with-questions", *flags)
    texts = [path.read_text() for path in Path().glob("r.*")]
    texts.append(stored_runs()[0].tags["mlflow.note.content"])
    assert len(texts) == 7
    assert all("[31mred" in text.replace("{[}", "[") for text in texts)
    assert not any(code in text for text in texts for code in "\x1b\x07\x9b")


def test_a_full_disk_leaves_every_earlier_file_of_a_report(study, monkeypatch):
    files = [Path.cwd() / name for name in ("r.html", "r.md", "r.json")]
    for path in files:
        path.write_text("good")
    room = iter([None, None])

    def fsync(_):
        if next(room, "full"):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    with pytest.raises(SystemExit, match=r"Cannot write .*r\.md: No space"):
        report_in(study[0], "--html", files[0], "--markdown", files[1])
    assert {path: path.read_text() for path in Path.cwd().iterdir()} == dict.fromkeys(files, "good")


def test_a_report_keeps_its_link_and_its_permissions(study):
    Path("private.md").touch(0o600)
    Path("r.md").symlink_to("private.md")
    report_in(study[0], "--markdown", Path.cwd() / "r.md")
    assert Path("private.md").read_text().startswith("# medqa_exp report")
    assert Path("private.md").stat().st_mode & 0o777 == 0o600
