"""From a free-answer run, through a review, to a corrected interval."""

import csv
import io
import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import openpyxl
import pytest
from examinees import case_in, exam, is_asked_freely, judges, speaks, with_judge
from helpers import cli, read_jsonl
from scripted_server import chat, scripted
from studies import report_in

from medqa_exp.cli.review import main as review

ODD = {2: "=1+1 β-blocker, “rest”\nand fluids", 5: "1/2", 8: "0.50"}


def model(body):
    case = case_in(body)
    return chat(ODD[case]) if is_asked_freely(body) and case in ODD else speaks(body)


def strict(body):
    """It rejects half of the right paraphrases, and fails on one."""
    case = case_in(body)
    return chat("Hm" if case == 4 else "None") if case % 2 == 0 else judges(body)


def run(answer, judge, *more):
    with scripted(answer) as ours, scripted(judge, "j") as theirs:
        ours.names.append("other")
        theirs.names.append("k")
        keys = {"model.id": "m", "model.base_url": ours.url} | exam(90)
        keys |= with_judge(ours, theirs) if judge else {}
        groups = ["model=openai", "dataset=files", "subset=full", "protocol=generate"]
        words = [f"{key}={value}" for key, value in keys.items()]
        return cli(*groups, *words, *(["judge=openai"] if judge else []), *more)


@pytest.fixture(scope="module")
def study(tmp_path_factory, empty_store):
    """Its second cell has the judge j, and its fourth the judge k, which is as strict."""
    with chdir(folder := tmp_path_factory.mktemp("judged")):
        shutil.copy(empty_store, ".")
        grid = ["judge.id=j,k", "condition=none,no_options", "hydra.sweep.dir=outputs/grid"]
        Path("output.txt").write_text(run(model, strict, "-m", *grid))
    return folder


def sample(study, *flags, cell="1"):
    out = Path("sample.csv").absolute()
    out.unlink(missing_ok=True)
    with chdir(study):
        review([f"outputs/grid/{cell}", "--out", str(out), *flags])
    return list(csv.DictReader(io.StringIO(out.read_bytes().decode("utf-8-sig"))))


def filled(rows, most=None):
    def verdict(row):
        return "yes" if row["key"].split()[1] in row["reply"] else "no"

    return [row | {"right": verdict(row)} for row in rows[:most]] + rows[most or len(rows) :]


def save(rows, name="filled.csv", encoding="utf-8", **dialect):
    with Path(name).open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return Path(name).absolute()


def reviewed(study, *files, flags=("--judge", "j")):
    [board] = report_in(study, "--reviews", *files, *flags)["boards"]
    return [entry["reviewed"] for entry in board["entries"] if entry["condition"] == "no_options"]


def test_without_a_review_every_figure_says_that_it_is_unaudited(study, capsys):
    output = (study / "output.txt").read_text()
    assert "The judge is unaudited." in output
    assert "review outputs/grid/1 --n 100" in output
    files = {f"--{x}": Path(f"report.{x}").absolute() for x in ("html", "markdown", "latex", "csv")}
    flags = [word for pair in files.items() for word in pair]
    [board] = report_in(study, *flags, "--plots", Path("plots").absolute())["boards"]
    [plot] = Path("plots").glob("*-conditions.svg")
    assert all("unaudited" in file.read_text() for file in [*files.values(), plot])
    assert "does not move" not in board["headline"]  # with the options, no judge read anything
    assert "unaudited" in capsys.readouterr().out
    assert "from 1.000 to 0.506 under no_options" in board["headline"]
    assert (board["n_test"], board["headline"].count("The judge is unaudited")) == (90, 2)
    pairs = [x for x in board["contrasts"] if x["axis"] == "condition"]
    assert {x["held"]["judge"]: x["comparisons"][0]["n"] for x in pairs} == {"j": 89, "k": 89}


def test_the_sample_is_blind_seeded_and_grows(study):
    rows = sample(study, "--n", "20")
    assert list(rows[0]) == ["item_id", "question", "key", "reply", "right"]
    for row in rows:
        case = int(row["item_id"][-4:])
        assert row["question"] == f"Case {case}: which drug is best?"
        assert (row["key"], row["right"]) == (f"drug {case}.{case % 4}", "")
    whole = sample(study, "--n", "500")
    assert (whole[:20], len(whole)) == (rows, 89)
    assert sample(study, "--n", "20", cell="3") == rows != sample(study, "--n", "20", "--seed", "1")
    assert "'" + ODD[2] in [row["reply"] for row in whole]


def test_a_reply_that_saw_options_is_shown_with_them(study):
    [row] = sample(study, "--n", "1", cell="0")
    assert row["key"].startswith(f"{row['reply']}. drug")
    assert f"\n{row['key']}" in row["question"]


def test_a_review_of_the_plain_run_is_not_taken_for_the_shuffled_ones(store):
    grid = ["condition=none,shuffled", "hydra.sweep.dir=outputs/grid"]
    run(lambda _: chat("The first, surely"), lambda _: chat("None"), "-m", *grid)
    rows = [x | {"right": "yes" if x["key"][0] == "A" else "no"} for x in sample(".", cell="0")]
    [board] = report_in(".", "--reviews", save(rows))["boards"]
    found = {x["condition"]: x["reviewed"] for x in board["entries"] if x["run_id"]}
    assert (found["none"]["accuracy"], found["shuffled"]) == (pytest.approx(23 / 90), None)
    assert "Corrected by 90 reviews, m scores 0.256 [" in board["headline"]


def test_every_sample_is_shown_and_a_seeds_correction_reaches_the_headline(store):
    def varying(body):
        return chat(f"I would give medicine {case_in(body)}.{body['seed'] % 4} now")

    grid = ["condition=none,no_options", "protocol.seed=1,2", "hydra.sweep.dir=outputs/grid"]
    run(varying, judges, "-m", "protocol.samples=3", "subset.n_test=12", *grid)
    rows = sample(".", cell="2")
    lines = read_jsonl("outputs/grid/2/replies.jsonl")
    for row in rows:
        own = [x["reply"] for x in lines if x["item_id"] == row["item_id"]]
        assert row["reply"] == "\n\n".join(f"[Reply {n}]\n{x}" for n, x in enumerate(own, 1))
    [board] = report_in(".", "--reviews", save(filled(rows, 1)))["boards"]
    assert re.search(r"Corrected by 1 review, it scores [^A-Z]* with seed 1", board["headline"])


def test_a_review_corrects_a_strict_judge(study):
    rows = sample(study)
    [board] = report_in(study, "--reviews", save(filled(rows)), "--judge", "j")["boards"]
    [entry] = [x for x in board["entries"] if x["reviewed"]]
    expected = {"n": 89, "agreement": 75 / 89, "accuracy": 59 / 89}
    assert {key: entry["reviewed"][key] for key in expected} == pytest.approx(expected)
    assert (entry["accuracy"], entry["warning_codes"][0]) == (45 / 89, "reviewed")
    assert "unaudited" not in json.dumps(board)
    assert "Corrected by 89 reviews, it scores 0.663 [" in board["headline"]
    [change] = board["contrasts"][0]["comparisons"]
    assert change["reviewed"]["difference"] == pytest.approx(59 / 89 - 1)
    first, second = reviewed(study, save(filled(rows, 40)), flags=())
    assert first == second  # both judges read the same replies
    assert (first["n"], first["ci_low"] < 59 / 89 < first["ci_high"]) == (40, True)


def test_it_reads_as_people_save_it(study):
    rows = filled(sample(study), 85)
    expected = reviewed(study, save(rows))
    words = {"yes": ["Yes ", "Y", "TRUE", "1", "ja"], "no": ["NO", "n", "FALSE", "0", "Nein"]}
    retyped = [
        x | {"right": words[x["right"]][n % 5] if x["right"] else " ", "notes": "so"}
        for n, x in enumerate(rows)
    ]
    converted = {"1/2": "02-Jan", "0.50": "0.5"}
    book = openpyxl.Workbook()
    book.active.append(["Review by the ward"])
    book.active.append([name.title() for name in rows[0]])
    for row in rows:
        cells = row | {"right": {"yes": True, "no": False}.get(row["right"])}
        book.active.append([0.5 if x == "0.50" else x for x in cells.values()])
    book.save("filled.xlsx")
    for files in (
        [save(retyped[::-1], "a.csv", "cp1252", delimiter=";")],
        [save([x | {"reply": converted.get(x["reply"], x["reply"])} for x in rows], "b.csv")],
        [save([{"item_id": x["item_id"], "right": x["right"]} for x in rows], "c.csv")],
        [save(rows[:50], "d.csv", "utf-16", delimiter="\t"), save(rows[40:], "e.csv")],
        [Path("filled.xlsx").absolute()],
    ):
        assert reviewed(study, *files) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: [x[0] | {"right": "maybe"}, *x[1:]], r"row 2: .*'maybe'. Write yes or no"),
        (lambda x: [{"item_id": y["item_id"], "grade": "yes"} for y in x], "a column right"),
        (lambda x: [y | {"right": ""} for y in x], "has no verdict yet"),
        (lambda x: [x[0] | {"reply": "Surgery, at once"}, *x[1:]], "row 2: .*another key or reply"),
        (lambda x: [y | {"reply": "7"} for y in x], "another key or reply"),
        (lambda x: [*x, x[0] | {"item_id": "files-test-0999"}], "not among the run's questions"),
        (lambda x: [y | {"item_id": "other-1"} for y in x], "none of the report's judged runs"),
        (lambda x: [x[0] | {"right": "no"}, x[0] | {"right": "yes"}], "the other verdict"),
    ],
)
def test_a_review_that_cannot_be_trusted_is_refused(study, change, message):
    with pytest.raises(SystemExit, match=message):
        reviewed(study, save(change(filled(sample(study, "--n", "10")))))


def test_verdicts_are_never_overwritten(study):
    file = save(filled(sample(study)), "sample.csv")
    before = file.read_bytes()
    with chdir(study), pytest.raises(SystemExit, match="may hold verdicts"):
        review(["outputs/grid/1", "--out", str(file)])
    for flags in (["--csv", file], ["--reviews", file, "--markdown", file]):
        with pytest.raises(SystemExit, match="holds reviews"):
            report_in(study, *flags)
    assert file.read_bytes() == before
    for folder, message in {"outputs/grid": "several judged runs", "x": "holds no run"}.items():
        with chdir(study), pytest.raises(SystemExit, match=message):
            review([folder])


def test_a_review_goes_to_its_own_model_and_a_plain_run_needs_no_judge(store):
    def both(body):
        is_off = body["model"] == "other" and is_asked_freely(body) and case_in(body) % 9 == 1
        return chat("Rest and fluids") if is_off else speaks(body)

    grid = ["-m", "model.id=m,other", "condition=none,no_options", "judge=none,openai"]
    with scripted(both) as ours, scripted(judges, "j") as theirs:
        ours.names.append("other")
        keys = [f"{key}={x}" for key, x in (with_judge(ours, theirs) | exam(90)).items()]
        groups = ["model=openai", "dataset=files", "subset=full", "protocol=generate"]
        cli(*groups, *keys, *grid, "hydra.sweep.dir=outputs/grid")
    for cell in Path("outputs/grid").glob("*/result.json"):
        params = json.loads(cell.read_text())["params"]
        if (params["condition"], "judge" in params) == ("none", True):
            shutil.rmtree(cell.parent)
    rows = filled(sample(Path.cwd(), cell="3"))
    [board] = report_in(".", "--from", "outputs", "--reviews", save(rows))["boards"]
    free = {x["model"]: x["reviewed"] for x in board["entries"] if x["condition"] == "no_options"}
    assert (free["m"]["agreement"], free["other"]) == (1, None)
    assert [x["conditions"] for x in board["robustness"]] == [["none", "no_options"]] * 2
    ids = save([{"item_id": x["item_id"], "right": x["right"]} for x in rows])
    with pytest.raises(SystemExit, match="lacks the columns key and reply"):
        report_in(".", "--reviews", ids)
