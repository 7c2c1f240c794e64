"""Conditions in a report: which runs pair, real figures, false alarms, and exams that repeat."""

import os
from dataclasses import replace

import numpy as np
import pytest
from helpers import DEMO, read_jsonl, run, write_jsonl
from scipy import stats
from studies import Shelf, board_of, report_of, rows, with_component

from medqa_exp import evaluate
from medqa_exp.report.build import Options, build_report
from medqa_exp.report.render.data import as_csv
from medqa_exp.report.render.html import as_html
from medqa_exp.report.render.latex import as_latex
from medqa_exp.report.render.markdown import as_markdown
from medqa_exp.report.render.plots import as_plots
from medqa_exp.report.study.answers import answers_of
from medqa_exp.report.study.selection import Selection

ROWS, OTHERS = read_jsonl(DEMO / "test.jsonl"), read_jsonl(DEMO / "train.jsonl")
STUDIES = int(os.environ.get("MEDQA_STUDIES", 100))


def saved(path, right, condition="none", label="ours", **keys):
    """Replies to the demo that are right on these places."""
    replies = [
        {"item_id": f"demo-test-{n:04}", "reply": row["answer_idx"] if n in right else ""}
        for n, row in enumerate(ROWS)
    ]
    keys = {f"condition.{key}": value for key, value in keys.items()}
    keys |= {"model.id": write_jsonl(path, replies), "model.label": label}
    return evaluate(
        "saved", "cot", dataset="demo", condition=condition, overrides=keys, track=False
    )


def edited(places):
    versions = [ROWS[n] | {"item_id": f"demo-test-{n:04}"} for n in places]
    return write_jsonl(f"edited{places.start}.jsonl", versions)


def test_a_pair_is_on_the_questions_that_both_hold():
    plain = saved("a.jsonl", range(20))
    part = saved("b.jsonl", range(18, 23), "edited", file=edited(range(10, 26)))
    board = board_of(plain, part, saved("c.jsonl", range(12, 32), "declared", name="rag"))
    one, other = board["contrasts"][0]["comparisons"]
    assert [one[x] for x in ("value", "n", "accuracy", "baseline_accuracy", "changed")] == [
        *("edited", 16, 5 / 16, 10 / 16, 11 / 16)
    ]
    assert one["p"] == pytest.approx(stats.binomtest(3, 11).pvalue)
    assert (other["value"], other["n"], other["difference"]) == ("rag", 32, 0)
    [whole] = board["robustness"]
    assert (whole["n"], whole["accuracy"], whole["accuracy_under_all"]) == (16, 10 / 16, 2 / 16)
    assert (board["n_test"], [x["n"] for x in rows(board)]) == (32, [32, 32, 16])
    assert "0.125 of its 0.625 under every condition, on the 16 questions" in board["headline"]
    apart = saved("d.jsonl", (), "edited", file=edited(range(4)), name="other")
    assert "no question that all its conditions" in board_of(plain, part, apart)["headline"]


@pytest.mark.parametrize(("right", "is_said"), [(9, True), (24, False)])
def test_a_score_near_chance_is_not_said_to_hold_up_without_a_word(right, is_said):
    runs = saved("a.jsonl", range(right)), saved("b.jsonl", range(right), "declared", name="rag")
    assert ("not shown to beat chance" in board_of(*runs)["headline"]) == is_said


def test_a_condition_without_its_plain_run_is_shown_and_not_compared():
    rag = saved("b.jsonl", range(9), "declared", label=None, name="rag")
    board = board_of(saved("a.jsonl", range(20), label=None), rag)
    assert (board["contrasts"], board["robustness"]) == ([], [])
    assert "Saved files need one model.label" in board["notes"][-1]
    report = report_of(rag, with_questions=True)
    assert "Add a run with condition=none" in report.boards[0].headline
    assert report.exam_table.rows == []
    for text in (as_html(report), as_latex(report), as_markdown(report), as_csv(report)[""]):
        assert "0.281" in text
    assert len(as_plots(report)) == 2


def test_a_conditions_seeds_are_one_row(tiny):
    runs = [run(tiny(), overrides={"condition.seed": x}, condition="shuffled") for x in (1, 2, 3)]
    board = board_of(run(tiny()), *runs)
    [one] = board["contrasts"][0]["comparisons"]
    mean = pytest.approx(np.mean([x.accuracy for x in runs]))
    assert (one["value"], one["accuracy"]) == ("shuffled", mean)
    assert "not shown to beat chance" in board["headline"]


def test_the_real_runs_with_and_without_retrieval(shared, tiny):
    exam = {"dataset.test_file": shared / "data/medqa/phrases_no_exclude_test.jsonl"}
    folder, runs = shared / "data/conditions", []
    for model in ("gpt-4", "gpt-3.5"):
        for kind, condition in {"plain": "none", "rag": "declared"}.items():
            keys = exam | {"model.id": folder / f"{model}_{kind}.csv", "model.label": model}
            keys |= {"condition.name": kind} if kind == "rag" else {}
            runs.append(
                evaluate(
                    "saved", "cot", subset="full", condition=condition, overrides=keys, track=False
                )
            )
    tables = [x for x in board_of(*runs)["contrasts"] if x["axis"] == "condition"]
    four, three = (table["comparisons"][0] for table in tables)
    assert [
        round(x[key] * 1273) for x in (four, three) for key in ("baseline_accuracy", "accuracy")
    ] == [*(1056, 1043, 820, 835)]
    assert (four["only_baseline_right"], four["only_model_right"]) == (74, 61)
    assert (round(four["p"], 2), round(three["p"], 2)) == (0.30, 0.41)
    keys = exam | {
        "model.id": folder / "gpt-4_plain.csv",
        "condition.file": folder / "brand_names.jsonl",
    }
    brands = evaluate(
        "saved", "cot", subset="full", condition="edited", overrides=keys, track=False
    )
    assert (brands.metrics["n_test"], brands.metrics["n_not_applicable"]) == (378, 895)


@pytest.mark.slow
def test_models_that_are_merely_noisy_seldom_fall(tiny):
    """Each keeps what it knows under every condition, and the two differ in how much that is."""
    names = ("none", "shuffled", "none_of_the_others", "none_as_distractor", "suggestion")
    cells = [run(tiny(), condition=name) for name in names]
    cells.append(with_component(cells[-1], "condition", name="challenge", fingerprint="challenge"))
    shelf = Shelf(with_component(x, "model", name=m, source=m) for m in "ab" for x in cells)
    n, rng, alarms = 400, np.random.default_rng(0), np.zeros(2)
    ids, blank = [f"demo-test-{x:04}" for x in range(n)], answers_of(cells[0])
    blank = replace(blank, item_ids=ids, key="A" * n, confidences=np.zeros(n), item_hashes=None)
    for _ in range(STUDIES):
        knowledge = rng.normal(size=n) + rng.normal([[0.2], [1.4]], 0.6, (2, n))
        right = knowledge.repeat(6, axis=0) + rng.normal(0, 0.5, (12, n)) > 0
        choices = ["".join(np.where(x, "A", "B")) for x in right]
        drawn = [replace(blank, choices=x, exam_choices=x) for x in choices]
        shelf.fetch_all = lambda *_, drawn=drawn, **__: drawn
        runs = [
            replace(one, metrics=one.metrics | {"accuracy": x.mean(), "n_test": n})
            for one, x in zip(shelf.search(), right, strict=True)
        ]
        report = build_report(shelf, Selection(runs, []), Options(axes=["condition"])).boards[0]
        _, first, _, last = report.sentences
        alarms += ("costs most" in first or "rises" in first, "falls further" in last)
    print("a condition matters; a model falls further:", alarms / STUDIES)
    assert alarms.max() <= stats.binom.ppf(0.95, STUDIES, 0.05)


def reworded(row):
    return row | {"question": "In brief: " + row["question"].replace(" the ", " a ", 1).lower()}


COPIES = {
    "shuffled": lambda n, x: (
        x
        | {
            "options": dict(zip("ABCD", [*x["options"].values()][::-1], strict=True)),
            "answer_idx": "DCBA"["ABCD".index(x["answer_idx"])],
        }
    ),
    "reworded": lambda n, x: x | {"question": f"Question {n}, in other words?"},
    "new options": lambda n, x: {
        "question": reworded(x)["question"],
        "options": ["y", "n"],
        "answer": "A",
    },
    "translated": lambda n, x: {
        "item_id": f"demo-test-{n:04}",
        "question": f"¿{n}?",
        "options": ["s", "n"],
        "answer": "A",
    },
}


@pytest.mark.parametrize("kind", COPIES)
@pytest.mark.parametrize("compare", [True, False])
def test_a_file_that_repeats_an_exam_is_never_averaged_with_it(tiny, kind, compare):
    copies = [COPIES[kind](n, row) for n, row in enumerate(ROWS)]
    files = {"copy": copies[4:], "other": OTHERS}
    runs = [
        run(
            tiny(),
            overrides={"dataset.test_file": write_jsonl(f"{x}.jsonl", rows)},
            dataset="files",
        )
        for x, rows in files.items()
    ]
    report = report_of(*runs, run(tiny()), compare=compare)
    assert [exam.name for exam in report.exam_table.exams] == ["demo", "other.jsonl"]
    [note] = report.exam_table.notes
    assert note.startswith("copy.jsonl repeats the questions of demo")
    assert "condition=edited" in as_markdown(report_of(runs[0], run(tiny()), compare=compare))


@pytest.mark.parametrize(("first", "n_exams"), [(100, 2), (4, 1)])
def test_exams_from_one_template_repeat_each_other_only_word_for_word(tiny, first, n_exams):
    def exam(start):
        rows = [
            {"question": f"Case {n}: which drug is best?", "options": ["x", "y"], "answer": "A"}
            for n in range(start, start + 16)
        ]
        keys = {"dataset.test_file": write_jsonl(f"from{start}.jsonl", rows)}
        return run(tiny(), overrides=keys, dataset="files")

    assert len(report_of(exam(0), exam(first)).exam_table.exams) == n_exams
