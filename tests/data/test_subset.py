from collections import Counter
from pathlib import Path

import pytest
from helpers import DEMO, read, write_jsonl

from medqa_exp import MedqaError
from medqa_exp.config import reference
from medqa_exp.config.compose import compose
from medqa_exp.config.schema import DatasetSettings, SubsetSettings
from medqa_exp.data.pools import open_pool
from medqa_exp.data.questions import DEV, Item, Question, fingerprint, question_key
from medqa_exp.data.subset import load_exam, shuffled


def test_the_order_of_the_real_train_ids():
    pool = [Question(Item(f"medqa-train-{n:05d}", "", ()), 0) for n in range(10178)]
    order = shuffled(pool, 20261006)
    assert (order[289].item.id, order[355].item.id) == ("medqa-train-02958", "medqa-train-06974")


def exam_file(name, questions):
    return write_jsonl(
        name, [{"question": x, "options": ["a", "b"], "answer": "B"} for x in questions]
    )


def test_train_questions_from_anywhere_in_the_test_pool_are_passed_over(caplog):
    test = exam_file("test.jsonl", ["First one?", "Second?"])
    train = exam_file("train.jsonl", ["\ufb01rst   ONE?", "second?\n", "Third?"])
    dataset = DatasetSettings(test_file=test, train_file=train)
    exam = load_exam(dataset, SubsetSettings(n_test=1), Path.cwd(), None)
    assert [one.item.id for one in exam.train] == ["files-train-00002"]
    assert "the pool has 1" in caplog.text
    assert [record.code for record in caplog.records] == ["small_pool"]


def test_the_train_pool_is_opened_only_when_needed():
    dataset = DatasetSettings(test_file=exam_file("test.jsonl", ["One?"]))
    assert load_exam(dataset, SubsetSettings(), Path.cwd(), 0).train == []
    with pytest.raises(MedqaError, match=r"dataset\.train_file"):
        load_exam(dataset, SubsetSettings(), Path.cwd(), None)


@pytest.mark.parametrize(
    ("pool", "named", "kept"),
    [
        ("dev", ["dev", "test"], ["Other?"]),
        ("test", ["dev", "test"], ["Other?"]),
        ("dev", ["dev"], ["Other?", "Test?"]),
        ("test", ["test"], ["Dev?", "Other?"]),
    ],
)
def test_train_questions_leave_out_the_dev_and_the_test_pool(pool, named, kept):
    files = {f"{x}_file": exam_file(f"{x}.jsonl", [f"{x}?"]) for x in named}
    dataset = DatasetSettings(train_file=exam_file("t.jsonl", ["Dev?", "Test?", "Other?"]), **files)
    exam = load_exam(dataset, SubsetSettings(pool=pool), Path.cwd(), None)
    assert [one.item.id for one in exam.test] == [f"files-{pool}-0000"]
    assert sorted(one.item.question for one in exam.train) == kept


def test_a_dev_file_in_the_data_folder_does_not_move_a_test_run():
    files = {x: exam_file(f"{x}.jsonl", [f"{x}?"]) for x in ("test", "dev")}
    files["train"] = exam_file("train.jsonl", ["Dev?", "Test?", "Other?"])
    dataset = DatasetSettings(folder=".", files=files)
    exams = [load_exam(dataset, SubsetSettings(pool=x), Path.cwd(), None) for x in ("test", "dev")]
    assert [len(exam.train) for exam in exams] == [2, 1]


def test_the_real_dev_pool_is_known_in_the_layout_of_the_hub_too(shared, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", Path.cwd() / "hf")
    folder = shared / "data/medqa"
    pool = open_pool(compose([], values={"dataset.folder": folder}).dataset, DEV, Path.cwd())
    assert (pool.origin.sha256, pool.warnings) == (reference.SHA256["dev"], [])
    assert (len(pool.questions), pool.questions[0].item.id) == (1272, "medqa-dev-0000")
    rows = [
        {"sent1": x.item.question, "sent2": "", "label": x.answer}
        | {f"ending{n}": option for n, option in enumerate(x.item.options)}
        for x in pool.questions
    ]
    for name, records in {"same": rows, "reordered": rows[::-1]}.items():
        Path(name).mkdir()
        write_jsonl(f"{name}/dev.json", records)
        found = open_pool(compose([f"dataset.dev_id={name}"]).dataset, DEV, Path.cwd())
        assert (found.questions[5].item == pool.questions[5].item) == (name == "same")
        expected = [] if name == "same" else [True]
        assert ["differs from the pinned" in x for x in found.warnings] == expected


def test_a_fingerprint_follows_content_and_not_order():
    a, b = Question(Item("a", "q", ("x", "y")), 0), Question(Item("b", "q", ("x", "y")), 0)
    assert fingerprint([a, b]) == fingerprint([b, a]) != fingerprint([a, Question(b.item, 1)])


def test_the_demo_questions_are_balanced_and_distinct():
    pools = [read(DEMO / f"{name}.jsonl").questions for name in ("test", "dev", "train")]
    assert [Counter(x.answer for x in pool) for pool in pools] == [dict.fromkeys(range(4), 8)] * 3
    assert len({question_key(x.item) for pool in pools for x in pool}) == 96
