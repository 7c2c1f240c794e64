"""Which runs are one model, and a component that the report has never heard of."""

import csv
import io
import json
from pathlib import Path

import pytest
from helpers import DEMO, cli, read_jsonl, write_jsonl
from studies import board_of, cell, report_of, rows, with_component

from medqa_exp import MedqaError, evaluate
from medqa_exp.config.keys import Role
from medqa_exp.report.render.data import as_csv, as_json
from medqa_exp.report.render.html import as_html
from medqa_exp.report.render.latex import as_latex
from medqa_exp.report.render.markdown import as_markdown
from medqa_exp.setup import Key

QUESTIONS = read_jsonl(DEMO / "test.jsonl")


def retrieving(result, name, strictness=1, seed=0):
    keys = {"retriever.strictness": Key(strictness), "retriever.seed": Key(seed, Role.SEED)}
    fingerprint = f"{name} {strictness} {seed}"
    return with_component(result, "retriever", name=name, keys=keys, fingerprint=fingerprint)


def test_a_further_component_is_a_factor_like_the_others(tiny):
    a, b = (lambda right, n=n: cell(tiny(seed=n), range(right), label="ab"[n]) for n in (0, 1))
    runs = [
        a(10),
        retrieving(a(30), "kind"),
        retrieving(a(20), "kind", 2),
        retrieving(b(5), "kind"),
    ]
    runs += [retrieving(b(n), "wary", seed=n) for n in (1, 3)]
    board = board_of(*runs)
    assert [
        (x["model"], x["components"]["retriever"], x["accuracy"] * 32) for x in rows(board)
    ] == [
        ("a", "kind [retriever.strictness=1]", 30),
        ("a", "kind [retriever.strictness=2]", 20),
        ("a", "none", 10),
        ("b", "kind [retriever.strictness=1]", 5),
        ("b", "wary", 2),
    ]
    assert [(x["axis"], x["baseline"], len(x["comparisons"])) for x in board["contrasts"]] == [
        ("model", "a", 1),
        ("retriever", "none", 2),
        ("retriever", "kind [retriever.strictness=1]", 1),
    ]
    assert "(0.938 to 0.156 under zero_shot, retriever kind [" in board["headline"]
    assert "The retriever matters" in board["headline"]
    [contrast] = board_of(*runs, axes=["retriever.strictness"])["contrasts"]
    assert [(x["value"], x["difference"]) for x in contrast["comparisons"]] == [("2", -10 / 32)]
    report = report_of(*runs)
    assert len(report.exam_table.rows) == 5
    assert all("wary" in render(report) for render in (as_html, as_latex, as_markdown))
    assert "wary" in [x["retriever"] for x in csv.DictReader(io.StringIO(as_csv(report)[""]))]
    assert len(rows(board_of(*runs, filters={"retriever": ["kind"]}))) == 3


def saved(file, exam, right, label=None, prompt="reference", first=0, **more):
    """A file of replies to an exam of 16 questions, right on so many."""
    questions = QUESTIONS[first : first + 16]
    Path(file).parent.mkdir(exist_ok=True)
    replies = [
        {"item_id": f"{exam}-test-{n:04}", "reply": x["answer"] if n < right else ""}
        for n, x in enumerate(questions)
    ]
    keys = {"model.id": write_jsonl(file, replies), "model.label": label, "dataset.name": exam}
    keys["dataset.test_file"] = write_jsonl(f"{exam}-{first}.jsonl", questions)
    groups = {"dataset": "files", "subset": "full", "prompt": prompt, "track": False}
    return evaluate("saved", "generate", overrides=keys | more, **groups)


def table_of(*runs):
    return {x.model: x.accuracy for x in report_of(*runs).exam_table.rows}


def test_files_without_a_label_are_never_one_model():
    runs = [saved("llama/out.jsonl", "one", 4), saved("gpt/out.jsonl", "two", 12, first=16)]
    assert {name.partition(",")[0]: x for name, x in table_of(*runs).items()} == {
        "out [model.id=llama/out.jsonl": [0.25, None],
        "out [model.id=gpt/out.jsonl": [None, 0.75],
    }


def test_a_labelled_file_that_is_corrected_replaces_its_run():
    runs = [saved("a.jsonl", "one", 4, "ours"), saved("b.jsonl", "two", 8, "ours", first=16)]
    runs.append(saved("a.jsonl", "one", 12, "ours"))
    assert table_of(*runs) == {"ours": [0.75, 0.5]}
    runs.append(saved("c.jsonl", "one", 16, "ours"))  # another file may be another model's
    assert table_of(*runs) == {"ours": [1, 0.5], "ours [model.id=a.jsonl]": [0.75, None]}


def test_a_labels_files_are_one_model_across_prompts():
    runs = [saved("a.jsonl", "one", 4, "ours"), saved("b.jsonl", "one", 12, "ours", "numbers")]
    [contrast] = board_of(*runs)["contrasts"]
    assert (contrast["axis"], contrast["comparisons"][0]["difference"]) == ("prompt", 0.5)


@pytest.fixture
def sharing_ids():
    """Runs on two exams whose ids are both files-test-0000 and so on."""
    return [saved("a.jsonl", "files", 4, "ours"), saved("b.jsonl", "files", 8, "ours", first=16)]


def sliced(*runs, **options):
    boards = json.loads(as_json(report_of(*runs, slices=[Path("kinds.jsonl")], **options)))[
        "boards"
    ]
    return {x["label"]: {y["value"]: y["n"] for y in x["slices"]} for x in boards}


def test_a_table_with_hashes_goes_to_its_own_exam(sharing_ids):
    first, second = sharing_ids
    lines = [{"item_id": x["item_id"], "item_hash": x["item_hash"]} for x in first.replies]
    write_jsonl("kinds.jsonl", [x | {"kind": "hard"} for x in lines[:5]])
    expected = {"files-0.jsonl": {"hard": 5, "(none)": 11}, "files-16.jsonl": {}}
    assert sliced(first, second) == expected
    first.item_hashes = second.item_hashes = None  # then the questions are read
    assert sliced(first, second) == expected
    with pytest.raises(MedqaError, match=r"about other questions.*again for files-16\.jsonl"):
        sliced(second)


def test_a_bare_table_that_fits_two_exams_needs_one_named(sharing_ids):
    write_jsonl(
        "kinds.jsonl", [{"item_id": f"files-test-{n:04}", "kind": "hard"} for n in range(16)]
    )
    with pytest.raises(MedqaError, match=r"files-16\.jsonl and files-0\.jsonl share.*--dataset"):
        sliced(*sharing_ids)
    named = sliced(*sharing_ids, filters={"dataset": ["files-0.jsonl"]})
    assert named == {"files-0.jsonl": {"hard": 16}}
    subset = saved("a.jsonl", "files", 4, "ours", **{"subset.n_test": 8})
    assert len(report_of(sharing_ids[0], subset, slices=[Path("kinds.jsonl")]).boards) == 2


def test_a_runs_replies_are_refused_by_another_exam(sharing_ids):
    write_jsonl("replies.jsonl", sharing_ids[0].replies)
    keys = {"model.id": "replies.jsonl", "dataset.test_file": "files-16.jsonl"}
    with pytest.raises(MedqaError, match=r"another text .* line 1, files-test-\d+"):
        evaluate("saved", "generate", dataset="files", overrides=keys, track=False)


def test_a_sweep_gives_a_bare_table_to_one_exam(sharing_ids, store):
    exams = ["dataset=files", "dataset.test_file=files-0.jsonl,files-16.jsonl", "subset=full"]
    output = cli("-m", "model=saved", "model.id=a.jsonl", "protocol=cot", *exams, status=1)
    assert "files-0.jsonl and files-16.jsonl share their ids" in output
    assert not list(Path().rglob("result.json"))
