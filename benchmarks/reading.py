"""How well and how fast replies are read: every figure that the docs give for the reader.

python benchmarks/reading.py [FOLDER]    # of real data; by default $MEDQA_TEST_DATA
"""

import json
import os
import random
import re
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from measuring import report, report_machine

from medqa_exp.data.questions import LETTERS, Item
from medqa_exp.models.thinking import split_thinking
from medqa_exp.reading import read_reply

DRUGS = Item("", "Which?", ("Aspirin", "Heparin", "Aspirin and heparin", "a" * 200))
LOOPS = [
    *' \n*({<\\"aA1#:?.-选',
    *("A, ", "A, A. ", "A.\n", "is\nA ", "<think>", "a\u0301\u0316", "answer ", "answer is not "),
    *("if the answer is A ", "A, A is correct in ", "~~a", "Question: Which?\n", "aspirin or "),
    *("best is ", "Wait, ", "**A** ", "\\boxed{", "Final answer: ", "Why?\nA. a\nB. b\n", "[1]"),
    *("not the answer:\nA ", "References\n1. a\n", ", so ", "Question: x\n", "<reasoning>"),
]


def rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def letter(reply, item, marks=None, cut_off=False):
    marks = marks or LETTERS[: len(item.options)]
    option = read_reply(split_thinking(reply)[1], item, marks, cut_off=cut_off).option
    return None if option is None else LETTERS[option]


def tally(work, pairs):
    """Each pair is a reading and the expected one."""
    counts = Counter("same" if a == b else "missed" if a is None else "wrong" for a, b in pairs)
    report(
        f"{counts.total()} {work}",
        f"{counts['same']} as expected, {counts['missed']} missed, {counts['wrong']} wrong",
    )


def hard_set(folder):
    for row in rows(folder / "data/replies/labelled.jsonl"):
        item = Item("", row["question"], tuple(row["options"]))
        yield letter(row["reply"], item, row.get("marks")), row["expected"]


def json_replies(folder):
    """GPT-4's and GPT-3.5's, each with its question and the one letter that its field names."""
    questions = rows(folder / "data/medqa/phrases_no_exclude_test.jsonl")
    for model in ("gpt-4", "gpt-3.5"):
        for row, one in zip(
            rows(folder / f"data/replies/{model}_cot.jsonl"), questions, strict=True
        ):
            field = re.search(
                r'"answer_choice": "([A-D])\b(?!/|.* (?:and|or) [A-D]\. )', row["reply"]
            )
            item = Item("", one["question"], tuple(one["options"].values()))
            yield row["reply"], item, field[1] if field else None


def reasoning_alone(replies):
    for reply, item, expected in replies:
        with suppress(ValueError, KeyError):
            yield letter(json.loads(reply)["step_by_step_thinking"], item), expected


def cut_anywhere(replies):
    rng = random.Random(0)
    for reply, item, expected in replies:
        end = rng.choice([word.end() for word in re.finditer(r"\w+", reply)] or [0])
        yield letter(reply[:end], item, cut_off=True), expected


def seconds_each(pairs):
    began = time.perf_counter()
    for reply, item in pairs:
        letter(reply, item)
    return (time.perf_counter() - began) / len(pairs)


def looping():
    def seconds(stretch, length):
        return seconds_each([(stretch * (length // len(stretch)), DRUGS)])

    times = {x: (seconds(x, 10**4), seconds(x, 10**5)) for x in LOOPS}
    slowest = max(times, key=lambda x: times[x][1])
    report(
        f"the slowest of {len(LOOPS)} looping replies, {slowest!r}",
        "{:.2f} s for 10,000 characters and {:.1f} s for 100,000".format(*times[slowest]),
    )


if __name__ == "__main__":
    if not (given := sys.argv[1:] or os.environ.get("MEDQA_TEST_DATA", "").splitlines()):
        sys.exit(__doc__)
    report_machine()
    replies = list(json_replies(Path(given[0])))
    tally("hard replies", hard_set(Path(given[0])))
    tally("replies in JSON", ((letter(reply, item), x) for reply, item, x in replies))
    tally("of them without that field", reasoning_alone(replies))
    tally("of them cut off after a random word", cut_anywhere(replies))
    report("a bare letter", f"{1e6 * seconds_each([('B', x[1]) for x in replies]):.0f} µs")
    report("a reply in JSON", f"{1e3 * seconds_each([x[:2] for x in replies]):.1f} ms")
    looping()
