from collections import Counter
from pathlib import Path

import pytest
from helpers import DEMO, read, write_jsonl

from medqa_exp import MedqaError
from medqa_exp.config.schema import DatasetSettings, SubsetSettings
from medqa_exp.data.questions import Item, Pool, Question, fingerprint, question_key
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


def test_the_train_pool_is_opened_only_when_needed():
    dataset = DatasetSettings(test_file=exam_file("test.jsonl", ["One?"]))
    assert load_exam(dataset, SubsetSettings(), Path.cwd(), 0).train == []
    with pytest.raises(MedqaError, match=r"dataset\.train_file"):
        load_exam(dataset, SubsetSettings(), Path.cwd(), None)


def test_a_pool_is_a_value():
    exam_file("held.jsonl", ["One?"])
    dataset = DatasetSettings(name="x", folder=".", files={"dev": "held.jsonl"})
    dataset.train_file = exam_file("train.jsonl", ["One?", "Two?"])
    exam = load_exam(dataset, SubsetSettings(), Path.cwd(), None, Pool("dev", 3))
    assert [one.item.id for one in exam.test + exam.train] == ["x-dev-000", "x-train-00001"]


def test_a_fingerprint_follows_content_and_not_order():
    a, b = Question(Item("a", "q", ("x", "y")), 0), Question(Item("b", "q", ("x", "y")), 0)
    assert fingerprint([a, b]) == fingerprint([b, a]) != fingerprint([a, Question(b.item, 1)])


def test_the_demo_questions_are_balanced_and_distinct():
    pools = [read(DEMO / name).questions for name in ("test.jsonl", "train.jsonl")]
    assert [Counter(x.answer for x in pool) for pool in pools] == [dict.fromkeys(range(4), 8)] * 2
    assert len({question_key(x.item) for pool in pools for x in pool}) == 64
