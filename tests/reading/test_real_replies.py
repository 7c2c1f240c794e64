"""Real models' replies, and the shared cases."""

import random
import re
from functools import cache

import pytest
from helpers import read, read_jsonl
from readings import letter

from medqa_exp import evaluate
from medqa_exp.data.questions import LETTERS


def readings_of(path):
    for row in read_jsonl(path):
        marks = row.get("marks", LETTERS)
        yield letter(row["reply"], row["options"], marks, question=row["question"]), row["expected"]


def test_one_reply_of_each_kind(shared):
    found, expected = zip(*readings_of(shared / "cases/readings.jsonl"), strict=True)
    assert found == expected


def test_the_hard_set(shared):
    pairs = list(readings_of(shared / "data/replies/labelled.jsonl"))
    errors = [found for found, expected in pairs if found != expected]
    assert len(pairs) == 205
    assert errors.count(None) <= 6
    assert len(errors) - errors.count(None) <= 1


@pytest.mark.parametrize("name", ["foreign-verdict", "boxed-formula", "stripped-channels"])
def test_files_of_right_replies(shared, name):
    keys = {"model.id": str(shared / f"cases/field/{name}.jsonl")}
    result = evaluate("saved", "cot", dataset="demo", subset="full", track=False, overrides=keys)
    assert result.accuracy == 1


@cache
def real_readings(shared, model):
    """MedQA's test questions, this model's replies to them, and the letters that are read."""
    questions = read(shared / "data/medqa/phrases_no_exclude_test.jsonl").questions
    replies = [x["reply"] for x in read_jsonl(shared / f"data/replies/{model}_cot.jsonl")]
    found = [letter(x, one.item.options) for x, one in zip(replies, questions, strict=True)]
    return questions, replies, found


@pytest.mark.xdist_group("real replies")
@pytest.mark.parametrize(("model", "right", "none"), [("gpt-4", 1055, 28), ("gpt-3.5", 819, 32)])
def test_real_replies(shared, model, right, none):
    questions, replies, found = real_readings(shared, model)
    assert sum(x == LETTERS[y.answer] for x, y in zip(found, questions, strict=True)) == right
    assert found.count(None) == none
    for reply, one in zip(replies, found, strict=True):
        assert one is None or re.search(f'"answer_choice": "{one}', reply)


@pytest.mark.xdist_group("real replies")
def test_real_replies_that_are_cut_off_seldom_give_another_letter(shared):
    rng, others = random.Random(0), 0
    for one, reply, whole in zip(*real_readings(shared, "gpt-4"), strict=True):
        ends = [word.end() for word in re.finditer(r"\w+", reply)]
        cuts = set(rng.choices(ends or [0], k=3))
        parts = {letter(reply[:end], one.item.options, cut_off=True) for end in cuts}
        others += len(parts - {None, whole})
    assert others <= 3  # a reply may change its mind, or add a second option
